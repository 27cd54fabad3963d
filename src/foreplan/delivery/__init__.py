"""Taking a branch to its merge: rebase, hooks, checks, push and pull request. Start at `shipper.py`."""
