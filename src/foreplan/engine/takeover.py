"""A `once` call that an earlier owner began on another machine, where nobody can see whether it has ended.

That owner may only be paused or cut off. So until the step's timeout has passed, the call counts as under
way: a probe may find its effect, but finding nothing proves nothing.
"""

from __future__ import annotations

from dataclasses import replace

from foreplan.core import events as ev
from foreplan.core.jobs import Job
from foreplan.core.node import Node
from foreplan.core.protocols import Outcome
from foreplan.core.results import CUT_OFF
from foreplan.core.waiting import spelt
from foreplan.engine.recorder import Recorder

PAUSE = 0.5  # seconds between looks at such a call that holds resources, while its run has other work


def under_way(recorder: Recorder, node: Node) -> ev.CallUnseen | None:
    unseen, journal = node.attempts.unseen, recorder.services.journal
    return unseen if unseen and journal.now() < unseen.until and not journal.can_see(unseen.process) else None


def recovered(recorder: Recorder, job: Job, outcome: Outcome) -> Outcome:
    """Adjust a recovery's outcome, which covers only this machine, for a call begun on another."""
    node, intent, journal = job.node, job.intent, recorder.services.journal
    once = intent.effect == "once" and intent.phase in ("act", "undo") and not intent.staged
    if not once or outcome.result not in CUT_OFF or journal.can_see(node.attempts.process):
        return outcome
    if node.attempts.unseen is None:
        # Count from now, since the call may have begun at any moment of its owner's lease.
        until = journal.now() + node.step.deadline
        recorder.record(ev.CallUnseen(step=node.id, process=node.attempts.process, until=until))
    elif not under_way(recorder, node):
        return outcome
    # `alive` makes the step keep its resources.
    return replace(outcome, alive=True) if node.step.uses else outcome


def inconclusive(unseen: ev.CallUnseen) -> Outcome:
    """The outcome that replaces a probe's ABSENT while the call may still be under way."""
    who, until = unseen.process.partition("/")[0], spelt(unseen.until)
    return Outcome(
        "failed", reason=f"it finds nothing, but process {who} may be making the call until {until}"
    )
