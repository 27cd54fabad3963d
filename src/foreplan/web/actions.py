"""What the page can ask for. Each decision names the digest that the person had before them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Literal

from pydantic import BaseModel, StrictBool

from foreplan.core import steering
from foreplan.core.hashing import fingerprint
from foreplan.core.protocols import Decision
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json, Plan
from foreplan.project import approvals, documents, drafting, naming, runs
from foreplan.project import review as reviews
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.web.desk import Desk
from foreplan.web.inbox import plan_file

_CHANGED = "{} changed since this page showed it\n  Nothing was recorded. Look at it again."


class Form(BaseModel, extra="forbid"):
    """What the page sends. It is about a plan file, by `path`, or about a run and one of its steps."""

    path: str = ""
    run: str = ""
    step: str = ""
    digest: str = ""
    pins: str = ""
    text: str = ""
    value: StrictBool | str = ""
    verdict: Literal["done", "retry", "failed", ""] = ""
    serial: int | None = None  # of the attempt that a verdict is about
    inputs: dict[str, str] = {}
    again: bool = False


def _document(parts: Parts, form: Form) -> Document:
    document = documents.load(parts, plan_file(parts, form.path))
    if document.digest != form.digest:
        raise ForeplanError(_CHANGED.format("the plan has"))
    return document


def _pins(parts: Parts, plan: Plan) -> str:
    return fingerprint(parts.pins(plan))


def review(desk: Desk, form: Form) -> dict[str, Json]:
    parts = desk.fresh()
    document = None if form.run else documents.load(parts, plan_file(parts, form.path))
    found = reviews.review(parts, document or (parts.find(form.run), form.step or None))
    path = parts.relative(document.file) if document and document.file else None
    last = [] if path is None or found.plan.inputs else parts.journal.runs(path=path)[-1:]
    return found.to_dict() | {
        "target": path or found.target,
        "pins": _pins(parts, found.plan),
        "last": next(({"run": id, "ended": parts.find(id).ended} for id in last), None),
    }


def _decision(record: Callable[[Desk, Form], None]) -> Callable[[Desk, Form], Awaitable[None]]:
    """An action that records a person's decision, and then has the run go on, if there is one."""

    @wraps(record)
    async def action(desk: Desk, form: Form) -> None:
        await desk.in_thread(record, desk, form)
        if form.run:
            await desk.resume(form.run)

    return action


@_decision
def approve(desk: Desk, form: Form) -> None:
    _judge(desk.fresh(), form, Decision(True))


@_decision
def reject(desk: Desk, form: Form) -> None:
    _judge(desk.fresh(), form, Decision(False, why=_said(form)))


def _said(form: Form) -> str:
    if not form.text.strip():
        raise ForeplanError("the reason is empty\n  Say what is wrong, or what should change.")
    return form.text


def _judge(parts: Parts, form: Form, decision: Decision) -> None:
    run = parts.find(form.run) if form.run else None
    if run is not None and form.digest not in run.digests:
        raise ForeplanError(_CHANGED.format("the plan has"))
    document = Document.of(run.plans(form.digest)) if run else _document(parts, form)
    if decision.value and form.pins != _pins(parts, document.plan):
        raise ForeplanError(_CHANGED.format("a tool, an agent or a setting of this plan has"))
    if run is None or (not decision.value and run.stale and form.digest == run.root.digest):
        approvals.judge(parts, document, decision)
    else:
        approvals.judge(parts, (run, form.step or None), decision, form.digest)


async def revise(desk: Desk, form: Form) -> None:
    _said(form)
    if form.run:
        await _replan(desk, form)
    else:
        parts = await desk.in_thread(desk.fresh)
        await desk.spawn(parts, _redraft(desk, parts, form))


@_decision
def _replan(desk: Desk, form: Form) -> None:
    parts = desk.fresh()
    with parts.writing(run := parts.find(form.run)) as emit:
        steering.proposing(run, "", form.digest)
        steering.replan(run, emit, parts.terms(run), parts.person(None), parts.scrub(form.text))


async def _redraft(desk: Desk, parts: Parts, form: Form) -> None:
    document = await desk.in_thread(_document, parts, form)
    plan = await drafting.revise(parts, document, form.text)
    if not documents.unedited(parts, document):
        aside = parts.relative(drafting.save(parts, plan))
        message = (
            f"the file was edited while the planner worked\n  Your edit stands. The revision is {aside}."
        )
        raise ForeplanError(message)
    drafting.save(parts, plan, document.file)


async def try_checks(desk: Desk, form: Form) -> None:
    parts = await desk.in_thread(desk.fresh)
    await desk.spawn(parts, reviews.try_checks(parts, await desk.in_thread(_document, parts, form)))


async def start(desk: Desk, form: Form) -> str:
    parts = await desk.in_thread(desk.fresh)
    document = await desk.in_thread(_document, parts, form)
    await desk.in_thread(documents.require_valid, parts, document)  # loads the tools, which can take seconds
    family = naming.family(document, bind(document.plan, form.inputs))

    def newest() -> str:
        return (parts.journal.runs(family=family) or [family])[-1]

    async with desk.starting:
        if not form.again and await desk.held(newest()):
            return newest()
        return await desk.drive(
            parts, runs.start(parts, naming.Request(document, form.inputs, None, form.again)), newest
        )


async def resume(desk: Desk, form: Form) -> None:
    await desk.resume(form.run)


async def interrupt(desk: Desk, form: Form) -> None:
    desk.interrupt(form.run)


@_decision
def cancel(desk: Desk, form: Form) -> None:
    parts = desk.fresh()
    with parts.writing(run := parts.find(form.run)) as emit:
        steering.cancel(run, emit, parts.person(None), "")


@_decision
def answer(desk: Desk, form: Form) -> None:
    project = desk.project()
    node = desk.parts.find(form.run).nodes.get(form.step)
    bound = form.digest or ("" if node and node.gate else None)  # only a question may come with no digest
    project.answer(form.run, form.step, form.value, digest=bound)


@_decision
def resolve(desk: Desk, form: Form) -> None:
    if not (verdict := form.verdict):
        raise ForeplanError('a step is resolved as "done", "retry" or "failed"')
    try:
        output = values.loads(form.text) if verdict == "done" and form.text.strip() else None
    except ValueError as error:
        raise ForeplanError(f"the output is not JSON: {error}\n  Put text in double quotes.") from None
    project = desk.project()
    # "It did not happen", said of an earlier attempt, must not repeat a later one that did.
    if steering.step_of(desk.parts.find(form.run), form.step).serial != form.serial:
        raise ForeplanError(_CHANGED.format("the step has"))
    project.resolve(form.run, form.step, verdict, output=output)


ACTIONS = {
    action.__name__: action
    for action in (approve, reject, revise, try_checks, start, resume, interrupt, cancel, answer, resolve)
}
