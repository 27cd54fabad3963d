"""Events, the state they fold into, and the decisions that follow. No I/O, clock or randomness.

Read `lifecycle.py` first. These words are used throughout the package:

- fold: to apply events, in order, to the state of a run (`fold/`).
- node: the state of one step in a run (`node.py`).
- stream: one plan in a run, with its nodes: the run's own plan, or the child plan of a planner step.
- chore: a hidden step that each stream has, to recheck its assumptions or to revise its plan.
- head, copy: the node of a step with `for_each`, and the node for one of its items (`copies.py`).
- clean-up: a step with `always`, which runs even when the run fails or is cancelled (`cleanup.py`).
- hold: the recorded reason why a step cannot go on yet (`events/steps.py` lists them).
- gate: the point at which a step waits for a person's confirmation or answer.
- lane: one of an engine's limited places for a running attempt (`pool.py`).
- ticket: a step's request for a lane, its `writes` and its resources, and the record of what it was given.
- intent: the `AttemptStarted` event, which is on disk before the attempt does anything.
- receipt: the record of an effect on the outside world, from which an undo works.
- probe: a tool's or command's way to find out whether an interrupted call had its effect.
- candidate: a step's work as a commit that is checked before it lands (`merge_queue.py`).
- facts: the configuration, tools and secrets that decisions need besides the events (`facts.py`).
- pin: a hash of a tool, agent or setting as it was at approval. If it changes, the approval is stale.
"""
