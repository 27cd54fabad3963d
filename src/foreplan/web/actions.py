"""What the page can ask of a plan. Each decision names the digest that the person had before them."""

from __future__ import annotations

import os
from contextlib import suppress

from foreplan import Decision, Project
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.web.forms import Form
from foreplan.web.state import ServerState
from foreplan.web.steering import decision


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
        "from_pull_request": project.from_pull_request(document),
        "last": last and {"run": last.id, "ended": last.ended},
    }


@decision
def approve(project: Project, form: Form) -> None:
    _decide(project, form, Decision(True))


@decision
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


@decision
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


ACTIONS = (approve, reject, revise, try_checks, start)
