"""What a person can do to a run: answer, tell, retry, resolve, replan, cancel and undo.

Each records the request. If no process is carrying out the run, `_act_on` then does what was asked.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from foreplan.core import confirmation, proposals, retrying, steering, telling, waiting
from foreplan.core.state import Run
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan import schemas, waits
from foreplan.plan.model import Json, Step
from foreplan.project.components import Components
from foreplan.views.wording import command

if TYPE_CHECKING:
    from foreplan.views.undo import UndoPreview


def answer(
    components: Components, id: str, step: str, value: bool | str, by: str | None, digest: str | None
) -> None:
    require_answer(value)
    signature = components.signature(by)
    with components.answering(id) as (run, emit):
        if step in run.nodes and run.nodes[step].state == "in_doubt":
            raise ForeplanError(
                f'step "{step}" is in doubt\n  Settle it with: {command("resolve", id, step)} --help'
            )
        node = run.nodes.get(step)
        if digest is not None and node is not None and (gate := node.open_gate):
            if not confirmation.matches(node, gate, digest):
                raise ForeplanError(
                    f'the details of "{step}" have changed since you saw them, or --digest is not theirs\n'
                    f"  Nothing was recorded. Look again: {command('status', id)}"
                )
            digest = None
        steering.answer(
            run, emit, step, components.secrets.seal(value), signature, components.journal.now(), digest
        )


def require_answer(value: object) -> None:
    if not isinstance(value, bool | str):
        raise ForeplanError(f"an answer is True, False or text, not {type(value).__name__}")


def signal(components: Components, id: str, name: str, data: Json, by: str | None) -> bool:
    from foreplan.engine.outputs import plain

    by, run = components.person(by), components.find(id)
    try:
        name = components.secrets.redact(waits.name(name))
    except ValueError as error:
        raise ForeplanError(str(error)) from None
    try:
        data = plain(data, components.secrets)
    except ValueError as error:
        raise ForeplanError(f"the signal's data {error}") from None
    with components.writing(run) as emit:
        return waiting.signal(run, emit, name, data, by, components.journal.now())


def tell(components: Components, id: str, step: str, text: str, by: str | None) -> None:
    if not isinstance(text, str):
        raise ForeplanError(f"a message is text, not {type(text).__name__}")
    by, run = components.person(by), components.find(id)
    with components.writing(run) as emit:
        telling.tell(run, emit, steering.step_of(run, step), components.scrub(text), by)


async def retry(components: Components, id: str, step: str | None, by: str | None) -> None:
    by = components.person(by)
    await _recover(components, id)
    run = components.find(id)
    _require_target(components, run)
    with components.writing(run) as emit:
        retrying.retry(run, emit, step, by)


async def resolve(
    components: Components,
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
    signature, node = components.signature(by), steering.step_of(components.find(id), step)
    if output is None and not _may_give_null(components, node.step):
        output = steering.UNKNOWN
    elif output is not steering.UNKNOWN:
        output = await given_output(components, node.step, output)
    # "It did not happen", said of an earlier attempt, must not repeat a later one that did.
    if serial is not None and node.attempts.serial != serial:
        raise ForeplanError(
            "the step has changed since it was shown\n  Nothing was recorded. Look at it again."
        )
    await _recover(components, id)
    run = components.find(id)
    if run.cancel and not run.undo:
        _require_target(components, run)
    node = steering.step_of(run, step)
    attempt = token(run, node)
    unsettled = node.state == "in_doubt" and node.attempts.alive and verdict != "done"
    if unsettled and components.placing_executor.alive(traced(id, step, attempt)):
        raise ForeplanError(
            f'the call of step "{step}" is still running, and may yet act\n'
            "  Wait for it, or end its process. Then look again at what it did."
        )
    with components.writing(run) as emit:
        if token(run, node) != attempt:
            raise ForeplanError(f'step "{step}" has just been tried again\n  Look at it again.')
        name = steering.settler(run, step, verdict, signature, components.config)
        steering.resolve(run, emit, step, verdict, name, output)
    if run.cancel and not run.undo:  # nobody will resume a cancelled run, so finish it now
        await _act_on(components, id)


def _may_give_null(components: Components, step: Step) -> bool:
    spec = components.catalogue.tools.get(step.tool) if step.tool else None
    return spec is not None and spec.returns is not None and not schemas.mismatch(spec.returns, None)


async def redo(components: Components, id: str, step: str, by: str | None) -> RunResult:
    by = components.person(by)
    await _recover(components, id)
    run = components.find(id)
    with components.writing(run) as emit:
        steering.redo(run, emit, step, by)
    return components.result(run)


async def replan(
    components: Components, id: str, why: str, by: str | None, digest: str | None, wait: bool
) -> RunResult:
    by, run = components.person(by), components.find(id)
    facts = components.facts(run)
    if wait:
        _require_target(components, run)
    with components.writing(run) as emit:
        if digest is not None:
            proposals.find(run, "", digest)
        steering.replan(run, emit, facts, by, components.scrub(why))
    return await _act_on(components, id) if wait else components.result(run)


async def cancel(
    components: Components, id: str, why: str, by: str | None, wait: bool, now: bool = False
) -> RunResult:
    by, run = components.person(by), components.find(id)
    now = now or (run.cleanups and _lapsed(components, run))  # nothing unapproved runs, not even a clean-up
    _require_target(components, run, cancelling=True, now=now)
    with components.writing(run) as emit:
        steering.cancel(run, emit, by, components.scrub(why), now)
    return await _act_on(components, id) if wait else components.result(run)


async def undo(components: Components, id: str, by: str | None, force: bool) -> RunResult:
    by = components.person(by)
    await _recover(components, id)
    run = components.find(id)
    stale = _stale(components, run)
    _require_target(components, run)
    with components.writing(run) as emit:
        steering.undo(run, emit, by, stale, force)
    return await _act_on(components, id)


def preview_undo(components: Components, id: str, force: bool) -> UndoPreview:
    from foreplan.views.undo import preview

    steering.refuse_if_forgotten(run := components.find(id))
    return preview(run, force, _stale(components, run))


def _stale(components: Components, run: Run) -> bool:
    """Whether an undo would first have to run steps whose approval has lapsed."""
    acts = run.cleanups or any(node.action and node.action.unsure for node in run.nodes.values())
    return acts and _lapsed(components, run)


def retarget(components: Components, id: str, by: str | None) -> list[str]:
    from foreplan.project import targets

    by, run = components.person(by), components.find(id)
    if (ownership := components.journal.own(id)) is None:
        raise ForeplanError(f"run {id} is running, with the variables that it has\n  Interrupt it first.")
    try:
        components.journal.catch_up(run)
        if event := targets.retargeted(components.hasher, run, by):
            with components.writing(run) as emit:
                emit(event)
    finally:
        ownership.release()
    return event.changes if event else []


def _require_target(components: Components, run: Run, cancelling: bool = False, now: bool = False) -> None:
    """Refuse, before the request is recorded, if this process's variables would change the run's target.

    A live run is exempt, since its own process has the right variables and will do the work.
    """
    from foreplan.project import targets

    harmless = cancelling and not targets.has_loose_ends(run, cleaning=not now)
    if not (harmless or components.live(run.id)):
        targets.require_same(components.hasher, run)


def _lapsed(components: Components, run: Run) -> bool:
    from foreplan.project import standing

    try:
        return standing.lapse(components, run) is not None
    except ForeplanError:  # its tools no longer load
        return True


async def _recover(components: Components, id: str) -> None:
    if components.find(id).active:  # a crash may have left attempts open
        await _act_on(components, id)


async def _act_on(components: Components, id: str) -> RunResult:
    from foreplan.project import runs

    await runs.tidy(components, id)
    return components.result(components.find(id))
