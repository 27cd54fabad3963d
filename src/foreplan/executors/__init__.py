"""Ways to carry out one attempt of one step.

`local.py` runs a tool, a command or an agent, and `judging.py` runs the phases that check and land its work.
Here a lane is the working folder that an attempt is lent (`lanes.py`). A step's scope is its `writes`.
`core/__init__.py` defines the other words.
"""
