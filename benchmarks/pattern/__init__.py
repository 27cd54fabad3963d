"""The same tasks through Foreplan and through a reactive loop. Run `python -m benchmarks.pattern --help`."""
