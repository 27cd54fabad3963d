"""What a person can do to a run: answer, resolve, replan, cancel and undo.

Each records the request. If no process is carrying out the run, `_act_on` then does what was asked.
"""

from __future__ import annotations

from typing import Literal

from foreplan.core import steering, views
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.project.parts import Parts
from foreplan.views.wording import command


def answer(parts: Parts, id: str, step: str, value: bool | str, by: str | None, digest: str | None) -> None:
    if not isinstance(value, bool | str):
        raise ForeplanError(f"an answer is True, False or text, not {type(value).__name__}")
    by, run = parts.person(by), parts.find(id)
    with parts.writing(run) as emit:
        if any(prompt.id == step and prompt.kind == "doubt" for prompt in views.prompts(run)):
            raise ForeplanError(
                f'step "{step}" is in doubt\n  Settle it with: {command("resolve", id, step)} --help'
            )
        steering.answer(run, emit, step, parts.scrub(value) if isinstance(value, str) else value, by, digest)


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
    from foreplan.engine.outputs import plain
    from foreplan.journal import token

    if verdict not in steering.VERDICTS:
        raise ForeplanError(f'a step is resolved as "done", "retry" or "failed", not {verdict!r}')
    try:
        output = plain(output, parts.redact)
    except ValueError as error:
        raise ForeplanError(f"the output {error}") from None
    by = parts.person(by)
    # "It did not happen", said of an earlier attempt, must not repeat a later one that did.
    if serial is not None and steering.step_of(parts.find(id), step).serial != serial:
        raise ForeplanError(
            "the step has changed since it was shown\n  Nothing was recorded. Look at it again."
        )
    await _recover(parts, id)
    run = parts.find(id)
    with parts.writing(run) as emit:
        node = steering.step_of(run, step)
        unsettled = node.state == "in_doubt" and node.alive and verdict != "done"
        if unsettled and parts.lanes.alive(traced(id, step, token(run, node))):
            raise ForeplanError(
                f'the call of step "{step}" is still running, and may yet act\n'
                "  Wait for it, or end its process. Then look again at what it did."
            )
        steering.resolve(run, emit, step, verdict, by, output)
    if run.cancel and not run.undo:  # nobody would resume it
        await _act_on(parts, id)


async def replan(
    parts: Parts, id: str, why: str, by: str | None, digest: str | None, wait: bool
) -> RunResult:
    by, run = parts.person(by), parts.find(id)
    terms = parts.terms(run)
    with parts.writing(run) as emit:
        if digest is not None:
            steering.proposing(run, "", digest)
        steering.replan(run, emit, terms, by, parts.scrub(why))
    return await _act_on(parts, id) if wait else parts.result(run)


async def cancel(parts: Parts, id: str, why: str, by: str | None, wait: bool) -> RunResult:
    by, run = parts.person(by), parts.find(id)
    with parts.writing(run) as emit:
        steering.cancel(run, emit, by, parts.scrub(why))
    return await _act_on(parts, id) if wait else parts.result(run)


async def undo(parts: Parts, id: str, by: str | None) -> RunResult:
    from foreplan.project import approvals

    by = parts.person(by)
    await _recover(parts, id)
    run = parts.find(id)
    stale = any(node.unsure for node in run.nodes.values()) and bool(approvals.lapse(parts, run))
    with parts.writing(run) as emit:
        steering.undo(run, emit, by, stale)
    return await _act_on(parts, id)


async def _recover(parts: Parts, id: str) -> None:
    if parts.find(id).active:  # a crash may have left attempts open
        await _act_on(parts, id)


async def _act_on(parts: Parts, id: str) -> RunResult:
    from foreplan.project import runs

    await runs.tidy(parts, id)
    return parts.result(parts.find(id))
