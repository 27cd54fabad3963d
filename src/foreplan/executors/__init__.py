"""Ways to carry out one attempt of one step.

`local.py` runs a tool, a command or an agent, and `judging.py` runs the phases that check and land its work.
Here a lane is the git worktree that an attempt is lent (`lanes.py`). A step's scope is its `writes`, and
strays are the files that it changed outside them. `core/__init__.py` defines the other words.
"""
