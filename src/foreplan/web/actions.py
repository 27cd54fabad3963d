"""What the page can ask for. Each decision names the digest that the person had before them."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, StrictBool

from foreplan import Decision, Document, Project
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.web.state import ServerState


class Form(BaseModel, extra="forbid"):
    """What the page sends. It is about a plan file, by `path`, or about a run and one of its steps."""

    path: str = ""
    run: str = ""
    step: str = ""
    digest: str = ""
    snapshot: str = ""
    text: str = ""
    value: StrictBool | str = ""
    verdict: Literal["done", "retry", "failed", ""] = ""
    serial: int | None = None  # of the attempt that a verdict is about
    inputs: dict[str, str] = {}
    again: bool = False
    env: str | None = None


def _plan_file(project: Project, name: str) -> Path:
    """The only way from a request to a file. Links are followed first, so none leads out."""
    root, folder = project.folder, project.config.plans_dir
    with suppress(OSError, ValueError, RuntimeError):
        file = (root / name).resolve()
        inside = file.is_relative_to(root) and file.suffix in (".md", ".json") and file.is_file()
        if inside and (file.is_relative_to((root / folder).resolve()) or project.runs(plan=file, last=1)):
            return file
    raise ForeplanError(f'"{name}" is not a plan file of this project\n  Plans are kept in {folder}/.')


def _document(project: Project, form: Form) -> Document:
    document = project.load(_plan_file(project, form.path))
    if document.digest != form.digest:
        raise ForeplanError(
            "the plan has changed since this page showed it\n  Nothing was recorded. Look at it again."
        )
    return document


def review(state: ServerState, form: Form) -> dict[str, Json]:
    project = state.current()
    if form.run:
        return project.show((form.run, form.step or None)).to_dict() | {"last": None}
    document = project.load(file := _plan_file(project, form.path))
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
        if form.run:
            await state.resume(form.run)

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
    target = (form.run, form.step or None) if form.run else _document(project, form)
    project.decide(target, decision, digest=form.digest, snapshot=form.snapshot, env=form.env)


async def revise(state: ServerState, form: Form) -> None:
    feedback = _reason(form)
    if form.run:
        await _replan(state, form)
        return
    project = await state.in_thread(state.current)
    document = await state.in_thread(_document, project, form)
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
        project, project.atry_checks(await state.in_thread(_document, project, form), env=form.env)
    )


async def start(state: ServerState, form: Form) -> dict[str, Json]:
    project = await state.in_thread(state.current)
    document = await state.in_thread(_document, project, form)
    await state.in_thread(project.check, document)  # loads the tools, which can take seconds
    launched = await state.launch(
        project, project.launch(document, form.inputs, again=form.again, env=form.env)
    )
    if not launched.begun:
        raise ForeplanError(f"{launched.result.reason}\n  Look at the plan again, and approve it.")
    return {"run": launched.run, "joined": launched.result.joined}


async def resume(state: ServerState, form: Form) -> None:
    await state.resume(form.run)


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
    project.answer(form.run, form.step, form.value, digest=digest)


@_decision
def resolve(project: Project, form: Form) -> None:
    if not (verdict := form.verdict) or form.serial is None:
        raise ForeplanError('a step is resolved as "done", "retry" or "failed", with its attempt\'s serial')
    try:
        given = {"output": values.loads(form.text)} if verdict == "done" and form.text.strip() else {}
    except ValueError as error:
        raise ForeplanError(f"the output is not JSON: {error}\n  Put text in double quotes.") from None
    project.resolve(form.run, form.step, verdict, serial=form.serial, **given)


ACTIONS = {
    action.__name__: action
    for action in (approve, reject, revise, try_checks, start, resume, interrupt, cancel, answer, resolve)
}
