"""The commands. Each is a function whose docstring is its help.

It returns its exit code, or None for 0, and raises `ForeplanError` to refuse. It prints through `output`,
and under `--json` calls `emit` once.
"""
