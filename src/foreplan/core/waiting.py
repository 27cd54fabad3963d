"""Waits and signals. A signal counts by when it arrived, however much later the run is resumed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from foreplan.core import events as ev
from foreplan.core.facts import Emit
from foreplan.core.lifecycle import OPEN
from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan import references, values, waits
from foreplan.plan.model import Json
from foreplan.plan.words import clip, suggest

FIRST_LOOK = 2.0  # seconds before a call that another machine may still be making is probed again
_BRACES = re.compile(r"\{\{[^{}]*\}\}")


def output(run: Run, wait: ev.WaitBegan, now: float) -> Json:
    """The output of a `wait` step, or None while it is still waiting."""
    signal = run.signals.get(wait.signal or "")
    if signal is not None and signal.arrived <= wait.until:
        return {"timed_out": False, "data": signal.data}
    return {"timed_out": True, "data": None} if now >= wait.until else None


def in_words(wait: ev.WaitBegan) -> str:
    return "waits " + f'for the signal "{wait.signal}", ' * bool(wait.signal) + f"until {spelt(wait.until)}"


def spelt(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def wake_at(run: Run) -> float | None:
    """When the run next has something to do by itself. After a signal or an answer, that time has passed."""
    if run.stop is not None and run.stop.ready:
        return run.stop.at
    if run.stop is not None and run.stop.state != "waiting":
        return None
    times = [gate.due for node in run.attention if (gate := node.open_gate) and gate.due]
    for node in run.steps():
        if (unseen := node.attempts.unseen) and unseen.until > run.engine.at:
            # The call may take effect at any time, so probe again, ever less often.
            if node.doubt and node.doubt.probed:
                times.append(min(unseen.until, run.clock + max(run.clock - unseen.at, FIRST_LOOK)))
            elif node.attempts.alive:
                times.append(unseen.until)
        if node.state != "pending" or node.hold == "stuck":
            continue
        if (pause := node.attempts.pause) and pause.wait:
            times.append(pause.at + pause.wait)
        elif (wait := node.wait) and node.hold == "wait":
            times.append(wait.until)
        elif wait and node.hold is None and not node.edges.unmet and wait.signal in run.signals:
            times.append(run.signals[wait.signal].arrived)
    return min(times, default=None)


def standstill(run: Run) -> str | None:
    """Why the run waits, if it has waits and nothing else that could go on."""
    found = [(node, node.wait) for node in run.steps() if node.hold == "wait" and node.wait]
    ready = (it for it in run.steps() if it.state == "pending" and it.hold in (None, "lane"))
    if not found or any(not node.edges.unmet for node in ready):
        return None
    first, wait = min(found, key=lambda pair: pair[1].until)
    return f'the step "{first.id}" {in_words(wait)}' + f" (and {len(found) - 1:,} more)" * (len(found) > 1)


def signal(run: Run, emit: Emit, name: str, data: Json, by: str, now: float) -> bool:
    """Deliver a signal. False if it is a repeat, which changes nothing."""
    if name in run.signals:
        return False
    begun = [(node, it) for node in run.listeners.get(name, ()) if (it := node.wait) and it.signal == name]
    if any(_may_hear(run, node) and now <= wait.until for node, wait in begun) or _may_come(run, name, now):
        emit(ev.Signalled(name=name, arrived=now, by=by, data=data))
        return True
    if begun:
        node, wait = begun[-1]
        why = f"waited until {spelt(wait.until)}" if now > wait.until else "no longer waits"
        raise ForeplanError(
            f'the signal "{name}" is too late: step "{node.id}" {why}\n  Nothing was recorded.'
        )
    open = (it for it in run.steps() if it.step.signal and not it.copies and _may_hear(run, it))
    names = [it.wait.signal if it.wait else _foreseen(run, it) for it in open]
    remedy = suggest(name, [*filter(None, names)], "signals") if names else "It awaits no signal."
    raise ForeplanError(f'no wait of run {run.id} can take the signal "{clip(name)}"\n  {remedy}')


def voiding(run: Run, nodes: Iterable[Node]) -> list[ev.SignalVoided]:
    """For steps that are to be done again: a signal that has come for one spoke of the earlier work."""
    listening = (it for it in nodes if it.step.signal and it.copies is None)
    names = (it.wait.signal if it.wait else _foreseen(run, it).strip() for it in listening)
    return [ev.SignalVoided(name=name) for name in dict.fromkeys(names) if name in run.signals]


def _may_hear(run: Run, node: Node) -> bool:
    goes_on = not run.ended and (run.goes_on(node.stream) or bool(node.step.always))
    return goes_on and node.state in OPEN and node.next == "act" and not node.retired and not node.step.waive


def _may_come(run: Run, name: str, now: float) -> bool:
    """Whether a wait that has not begun may turn out to be for this name."""
    for node in run.steps():
        if node.kind.plans and not (node.child and node.child.adopted):
            if not node.edges.ended and run.goes_on(node.stream):
                return True  # nobody knows yet what its plan will wait for
        elif node.step.signal and node.wait is None and _may_hear(run, node):
            parts = _BRACES.split(_foreseen(run, node).strip())
            if _fits(parts, name) and not _past(node, now):
                return True
    return False


def _past(node: Node, now: float) -> bool:
    with suppress(ValueError):  # a time that is still a reference cannot be judged yet
        return waits.end(node.step.wait, now) < now
    return False


def _foreseen(run: Run, node: Node) -> str:
    """The name of its signal, with only those references left whose values are not yet known."""
    names = node.stream.names((it for it in node.before if it.state == "done"), run.start.inputs, None)
    if node.item is not None:
        names[references.ITEM] = node.item.value

    def known(found: re.Match[str]) -> str:
        with suppress(references.BadReference):
            return values.text(references.resolve(found[0], names))
        return found[0]

    return _BRACES.sub(known, node.step.signal or "")


def _fits(parts: list[str], name: str) -> bool:
    """Whether the name is these parts, with any text between them."""
    if len(parts) == 1 or not name.startswith(parts[0]):
        return parts == [name]
    rest = name[len(parts[0]) :]
    for part in parts[1:-1]:
        if part not in rest:
            return False
        rest = rest[rest.index(part) + len(part) :]
    return rest.endswith(parts[-1])
