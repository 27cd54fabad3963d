"""What a person can do to a run: answer, resolve, replan, cancel and undo.

Each records the request. If no process is carrying out the run, `_act_on` then does what was asked.
"""

from __future__ import annotations

import time
from typing import Literal

from foreplan.core import steering
from foreplan.core.state import Run
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan import schemas
from foreplan.plan.model import Json, Step
from foreplan.project.parts import Parts
from foreplan.views.wording import command


def answer(parts: Parts, id: str, step: str, value: bool | str, by: str | None, digest: str | None) -> None:
    if not isinstance(value, bool | str):
        raise ForeplanError(f"an answer is True, False or text, not {type(value).__name__}")
    by, run = parts.person(by), parts.find(id)
    with parts.writing(run) as emit:
        if step in run.nodes and run.nodes[step].state == "in_doubt":
            raise ForeplanError(
                f'step "{step}" is in doubt\n  Settle it with: {command("resolve", id, step)} --help'
            )
        steering.answer(run, emit, step, parts.secrets.seal(value), by, time.time(), digest)


async def resolve(
    parts: Parts,
    id: str,
    step: str,
    verdict: Literal["done", "retry", "failed"],
    output: Json,
    by: str | None,
    serial: int | None,
) -> None:
    from foreplan.engine.attempts import traced
    from foreplan.engine.outputs import given_output
    from foreplan.journal import token

    if verdict not in steering.VERDICTS:
        raise ForeplanError(f'a step is resolved as "done", "retry" or "failed", not {verdict!r}')
    by, node = parts.person(by), steering.step_of(parts.find(id), step)
    if output is None and not _may_give_null(parts, node.step):
        output = steering.UNKNOWN
    elif output is not steering.UNKNOWN:
        output = await given_output(parts, node.step, output)
    # "It did not happen", said of an earlier attempt, must not repeat a later one that did.
    if serial is not None and node.attempts.serial != serial:
        raise ForeplanError(
            "the step has changed since it was shown\n  Nothing was recorded. Look at it again."
        )
    await _recover(parts, id)
    run = parts.find(id)
    with parts.writing(run) as emit:
        node = steering.step_of(run, step)
        unsettled = node.state == "in_doubt" and node.attempts.alive and verdict != "done"
        if unsettled and parts.lanes.alive(traced(id, step, token(run, node))):
            raise ForeplanError(
                f'the call of step "{step}" is still running, and may yet act\n'
                "  Wait for it, or end its process. Then look again at what it did."
            )
        steering.resolve(run, emit, step, verdict, by, output)
    if run.cancel and not run.undo:  # nobody would resume it
        await _act_on(parts, id)


def _may_give_null(parts: Parts, step: Step) -> bool:
    spec = parts.catalogue.tools.get(step.tool) if step.tool else None
    return spec is not None and spec.returns is not None and not schemas.mismatch(spec.returns, None)


async def redo(parts: Parts, id: str, step: str, by: str | None) -> RunResult:
    by = parts.person(by)
    await _recover(parts, id)
    run = parts.find(id)
    with parts.writing(run) as emit:
        steering.redo(run, emit, step, by)
    return parts.result(run)


async def replan(
    parts: Parts, id: str, why: str, by: str | None, digest: str | None, wait: bool
) -> RunResult:
    by, run = parts.person(by), parts.find(id)
    facts = parts.facts(run)
    with parts.writing(run) as emit:
        if digest is not None:
            steering.proposing(run, "", digest)
        steering.replan(run, emit, facts, by, parts.scrub(why))
    return await _act_on(parts, id) if wait else parts.result(run)


async def cancel(parts: Parts, id: str, why: str, by: str | None, wait: bool, now: bool = False) -> RunResult:
    by, run = parts.person(by), parts.find(id)
    now = now or (run.cleanups and _lapsed(parts, run))  # nothing unapproved runs, not even a clean-up
    with parts.writing(run) as emit:
        steering.cancel(run, emit, by, parts.scrub(why), now)
    return await _act_on(parts, id) if wait else parts.result(run)


async def undo(parts: Parts, id: str, by: str | None, force: bool) -> RunResult:
    by = parts.person(by)
    await _recover(parts, id)
    run = parts.find(id)
    stale = (run.cleanups or any(n.action and n.action.unsure for n in run.nodes.values())) and _lapsed(
        parts, run
    )
    with parts.writing(run) as emit:
        steering.undo(run, emit, by, stale, force)
    return await _act_on(parts, id)


def _lapsed(parts: Parts, run: Run) -> bool:
    from foreplan.project import approvals

    try:
        return approvals.lapse(parts, run) is not None
    except ForeplanError:  # its tools no longer load
        return True


async def _recover(parts: Parts, id: str) -> None:
    if parts.find(id).active:  # a crash may have left attempts open
        await _act_on(parts, id)


async def _act_on(parts: Parts, id: str) -> RunResult:
    from foreplan.project import runs

    await runs.tidy(parts, id)
    return parts.result(parts.find(id))
