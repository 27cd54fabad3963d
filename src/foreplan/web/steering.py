"""What the page can ask of a run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import wraps

from foreplan import Project
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.web.forms import Form
from foreplan.web.heading import receipt
from foreplan.web.state import ServerState

_CHANGED = "the run has changed since it was shown\n  Nothing was recorded. Look at it again."


class NotResumed(ForeplanError):
    """A decision was recorded, and then its run could not go on."""


def decision(record: Callable[[Project, Form], Json]) -> Callable[[ServerState, Form], Awaitable[Json]]:
    """An action that records a person's decision, and then has the run go on, if there is one."""

    @wraps(record)
    async def action(state: ServerState, form: Form) -> Json:
        reply = await state.in_thread(lambda: record(state.current(), form))
        try:
            if form.run:
                await state.resume(form.run)
        except (ForeplanError, OSError) as error:
            raise NotResumed(str(error)) from None
        return reply

    return action


async def resume(state: ServerState, form: Form) -> None:
    await state.resume(form.run)


async def interrupt(state: ServerState, form: Form) -> None:
    state.interrupt(form.run)


@decision
def cancel(project: Project, form: Form) -> None:
    project.cancel(form.run, wait=False)


@decision
def retry(project: Project, form: Form) -> None:
    """Retry the failed steps, but only while the run offers that: when no effect could be repeated."""
    if all(it.verb != "retry" for it in project.status(form.run).remedies):
        raise ForeplanError(_CHANGED)
    project.retry(form.run, wait=False)


@decision
def answer(project: Project, form: Form) -> None:
    prompts = project.status(form.run).prompts
    question = any(prompt.id == form.step and prompt.kind == "question" for prompt in prompts)
    digest = None if question and not form.digest else form.digest  # only a question may come with none
    project.answer(form.run, form.step, form.answer, digest=digest)


@decision
def answer_all(project: Project, form: Form) -> int:
    """Answer the gates that are still as they were shown, and give their number. Their runs become due."""
    shown = set(form.gates)
    found = (
        gate for run in dict.fromkeys(it[0] for it in form.gates) for gate in project.gates(run, form.step)
    )
    return len(project.answer_all([it for it in found if (it.run, it.id, it.digest) in shown], form.answer))


@decision
def resolve(project: Project, form: Form) -> None:
    if not (verdict := form.verdict) or form.serial is None:
        raise ForeplanError('a step is resolved as "done", "retry" or "failed", with its attempt\'s serial')
    given = {"output": form.data("the output")} if verdict == "done" and form.text.strip() else {}
    project.resolve(form.run, form.step, verdict, serial=form.serial, **given)


@decision
def signal(project: Project, form: Form) -> bool:
    return project.signal(form.run, form.name, form.data("the data") if form.text.strip() else None)


@decision
def redo(project: Project, form: Form) -> None:
    project.redo(form.run, form.step)


async def tell(state: ServerState, form: Form) -> None:
    """Send a message to an agent. Unlike a decision, it does not resume a run that was interrupted."""
    await state.in_thread(lambda: state.current().tell(form.run, form.step, form.text))


def preview_undo(state: ServerState, form: Form) -> dict[str, Json]:
    found = state.current().preview_undo(form.run, force=form.force)
    receipts = {name: list(map(receipt, getattr(found, name))) for name in ("undone", "kept", "irreversible")}
    return vars(found) | receipts | {"digest": found.digest}


async def undo(state: ServerState, form: Form) -> dict[str, Json]:
    project = await state.in_thread(state.current)
    await state.in_thread(project.capabilities)  # loads the tools, which can take seconds
    if (await state.in_thread(preview_undo, state, form))["digest"] != form.digest:
        raise ForeplanError(_CHANGED)
    result = await state.spawn(project, project.aundo(form.run, force=form.force))
    return {"state": result.state}


ACTIONS = (resume, interrupt, cancel, retry, answer, answer_all, resolve, signal, redo, tell, undo)
