"""What the page can ask for. Each decision names the digest that the person had before them."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps

from foreplan import Decision, Project
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.plan.words import BOOLEANS
from foreplan.web.forms import Form
from foreplan.web.state import ServerState


class NotResumed(ForeplanError):
    """A decision was recorded, and then its run could not go on."""


def review(state: ServerState, form: Form) -> dict[str, Json]:
    project = state.current()
    if form.run:
        return project.show((form.run, form.step or None)).to_dict() | {"last": None}
    document = project.load(file := form.file(project))
    path = os.path.relpath(file, project.folder)
    last = None
    with suppress(ForeplanError):  # its name is taken by another plan's run, as starting it will say
        if not document.plan.inputs and (id := project.locate(document, env=form.env)):
            last = project.lookup(id)
    return project.show(document, env=form.env).to_dict() | {
        "target": path,
        "last": last and {"run": last.id, "ended": last.ended},
    }


def _decision(record: Callable[[Project, Form], None]) -> Callable[[ServerState, Form], Awaitable[None]]:
    """An action that records a person's decision, and then has the run go on, if there is one."""

    @wraps(record)
    async def action(state: ServerState, form: Form) -> None:
        await state.in_thread(lambda: record(state.current(), form))
        try:
            if form.run:
                await state.resume(form.run)
        except (ForeplanError, OSError) as error:
            raise NotResumed(str(error)) from None

    return action


@_decision
def approve(project: Project, form: Form) -> None:
    _decide(project, form, Decision(True))


@_decision
def reject(project: Project, form: Form) -> None:
    _decide(project, form, Decision(False, why=_reason(form)))


def _reason(form: Form) -> str:
    if not form.text.strip():
        raise ForeplanError("the reason is empty\n  Say what is wrong, or what should change.")
    return form.text


def _decide(project: Project, form: Form, decision: Decision) -> None:
    target = (form.run, form.step or None) if form.run else form.document(project)
    project.decide(target, decision, digest=form.digest, snapshot=form.snapshot, env=form.env)


async def revise(state: ServerState, form: Form) -> None:
    feedback = _reason(form)
    if form.run:
        await _replan(state, form)
        return
    project = await state.in_thread(state.current)
    document = await state.in_thread(form.document, project)
    draft = await state.spawn(project, project.aredraft(document, feedback))
    if draft.path != document.file:
        aside = os.path.relpath(draft.path, project.folder)
        raise ForeplanError(
            f"the file was edited while the planner worked\n  Your edit stands. The revision is {aside}."
        )


@_decision
def _replan(project: Project, form: Form) -> None:
    project.replan(form.run, form.text, digest=form.digest, wait=False)


async def try_checks(state: ServerState, form: Form) -> None:
    project = await state.in_thread(state.current)
    await state.spawn(
        project, project.atry_checks(await state.in_thread(form.document, project), env=form.env)
    )


async def start(state: ServerState, form: Form) -> dict[str, Json]:
    project = await state.in_thread(state.current)
    document = await state.in_thread(form.document, project)
    await state.in_thread(project.check, document)  # loads the tools, which can take seconds
    launched = await state.launch(
        project, project.launch(document, form.inputs, again=form.again, env=form.env)
    )
    if not launched.begun:
        raise ForeplanError(f"{launched.result.reason}\n  Look at the plan again, and approve it.")
    return {"run": launched.run, "joined": launched.result.joined}


async def resume(state: ServerState, form: Form) -> None:
    await state.resume(form.run)


@_decision
def retry(project: Project, form: Form) -> None:
    """Only while that is the run's own remedy, which it is if no effect could be repeated."""
    if all(it.verb != "retry" for it in project.status(form.run).remedies):
        raise ForeplanError(
            "the run has changed since it was shown\n  Nothing was recorded. Look at it again."
        )
    project.retry(form.run, wait=False)


async def interrupt(state: ServerState, form: Form) -> None:
    state.interrupt(form.run)


@_decision
def cancel(project: Project, form: Form) -> None:
    project.cancel(form.run, wait=False)


@_decision
def answer(project: Project, form: Form) -> None:
    prompts = project.status(form.run).prompts
    question = any(prompt.id == form.step and prompt.kind == "question" for prompt in prompts)
    digest = None if question and not form.digest else form.digest  # only a question may come with none
    project.answer(form.run, form.step, _answer(form), digest=digest)


def _answer(form: Form) -> bool | str:
    """What was typed means what it does on the terminal."""
    if isinstance(form.value, bool):
        return form.value
    if not (text := form.value.strip()):
        raise ForeplanError("the answer is empty\n  Type one, or press Yes or No.")
    return BOOLEANS.get(text.lower(), text)


@_decision
def resolve(project: Project, form: Form) -> None:
    if not (verdict := form.verdict) or form.serial is None:
        raise ForeplanError('a step is resolved as "done", "retry" or "failed", with its attempt\'s serial')
    given = {"output": form.data("the output")} if verdict == "done" and form.text.strip() else {}
    project.resolve(form.run, form.step, verdict, serial=form.serial, **given)


ACTIONS = {
    action.__name__: action
    for action in (
        approve,
        reject,
        revise,
        try_checks,
        start,
        resume,
        retry,
        interrupt,
        cancel,
        answer,
        resolve,
    )
}
