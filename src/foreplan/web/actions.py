"""What the page can ask for. Each decision names the digest that the person had before them."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, StrictBool

from foreplan.core import steering
from foreplan.core.hashing import fingerprint
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json, Plan
from foreplan.project import approvals, documents, drafting, runs
from foreplan.project import review as reviews
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.web.desk import Desk
from foreplan.web.inbox import plan_file

_CHANGED = "{} changed since this page showed it\n  Nothing was recorded. Look at it again."


class Ask(BaseModel, extra="forbid"):
    """A plan file by `path`, or a run and one of its steps."""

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


def _document(parts: Parts, ask: Ask) -> Document:
    document = documents.load(parts, plan_file(parts, ask.path))
    if document.digest != ask.digest:
        raise ForeplanError(_CHANGED.format("the plan has"))
    return document


def _pins(parts: Parts, plan: Plan) -> str:
    return fingerprint(parts.pins(plan))


def review(desk: Desk, ask: Ask) -> dict[str, Json]:
    parts = desk.fresh()
    document = None if ask.run else documents.load(parts, plan_file(parts, ask.path))
    found = reviews.review(parts, document or (parts.find(ask.run), ask.step or None))
    path = parts.relative(document.file) if document and document.file else None
    last = [] if path is None or found.plan.inputs else parts.journal.runs(path=path)[-1:]
    return found.to_dict() | {
        "target": path or found.target,
        "pins": _pins(parts, found.plan),
        "last": next(({"run": id, "ended": parts.find(id).ended} for id in last), None),
    }


async def approve(desk: Desk, ask: Ask) -> None:
    await _judge(desk, ask, None)


async def reject(desk: Desk, ask: Ask) -> None:
    await _judge(desk, ask, _said(ask))


def _said(ask: Ask) -> str:
    if not ask.text.strip():
        raise ForeplanError("the reason is empty\n  Say what is wrong, or what should change.")
    return ask.text


async def _judge(desk: Desk, ask: Ask, why: str | None) -> None:
    def record() -> None:
        parts = desk.fresh()
        run = parts.find(ask.run) if ask.run else None
        if run is not None and ask.digest not in run.digests:
            raise ForeplanError(_CHANGED.format("the plan has"))
        document = Document.of(run.plans(ask.digest)) if run else _document(parts, ask)
        if why is None and ask.pins != _pins(parts, document.plan):
            raise ForeplanError(_CHANGED.format("a tool, an agent or a setting of this plan has"))
        if run is None or (why is not None and run.stale and ask.digest == run.root.digest):
            approvals.judge(parts, document, parts.person(None), why=why)
        else:
            approvals.judge_run(parts, run, ask.step or None, parts.person(None), why, ask.digest)

    await desk.do(record)
    if ask.run:
        await desk.resume(ask.run)


async def revise(desk: Desk, ask: Ask) -> None:
    why, parts = _said(ask), await desk.do(desk.fresh)
    if not ask.run:
        await desk.spawn(parts, _redraft(desk, parts, ask))
        return

    def record() -> None:
        run = parts.find(ask.run)
        with parts.writing(run) as emit:
            steering.proposing(run, "", ask.digest)
            steering.replan(run, emit, parts.terms(run), parts.person(None), parts.scrub(why))

    await desk.do(record)
    await desk.resume(ask.run)


async def _redraft(desk: Desk, parts: Parts, ask: Ask) -> None:
    document = await desk.do(_document, parts, ask)
    plan = await drafting.revise(parts, document, ask.text)
    try:
        _document(parts, ask)
    except ForeplanError:
        aside = parts.relative(drafting.save(parts, plan))
        message = (
            f"the file was edited while the planner worked\n  Your edit stands. The revision is {aside}."
        )
        raise ForeplanError(message) from None
    drafting.save(parts, plan, document.file)


async def try_checks(desk: Desk, ask: Ask) -> None:
    parts = await desk.do(desk.fresh)
    await desk.spawn(parts, reviews.try_checks(parts, await desk.do(_document, parts, ask)))


async def start(desk: Desk, ask: Ask) -> str:
    parts = await desk.do(desk.fresh)
    document = await desk.do(_document, parts, ask)
    await desk.do(documents.require_valid, parts, document)  # loads the tools, which can take seconds
    family = runs.name(document, bind(document.plan, ask.inputs))

    def newest() -> str:
        return (parts.journal.runs(family=family) or [family])[-1]

    async with desk.starting:
        if not ask.again and await desk.held(newest()):
            return newest()
        return await desk.drive(parts, runs.start(parts, document, ask.inputs, None, ask.again), newest)


async def resume(desk: Desk, ask: Ask) -> None:
    await desk.resume(ask.run)


async def interrupt(desk: Desk, ask: Ask) -> None:
    desk.interrupt(ask.run)


async def cancel(desk: Desk, ask: Ask) -> None:
    def record() -> None:
        parts = desk.fresh()
        with parts.writing(run := parts.find(ask.run)) as emit:
            steering.cancel(run, emit, parts.person(None), parts.scrub(ask.text))

    await desk.do(record)
    await desk.resume(ask.run)


async def answer(desk: Desk, ask: Ask) -> None:
    def record() -> None:
        project = desk.project()
        node = desk.parts.find(ask.run).nodes.get(ask.step)
        bound = ask.digest or ("" if node and node.gate else None)  # only a question has no digest
        project.answer(ask.run, ask.step, ask.value, digest=bound)

    await desk.do(record)
    await desk.resume(ask.run)


async def resolve(desk: Desk, ask: Ask) -> None:
    if not (verdict := ask.verdict):
        raise ForeplanError('a step is resolved as "done", "retry" or "failed"')
    try:
        output = values.loads(ask.text) if verdict == "done" and ask.text.strip() else None
    except ValueError as error:
        raise ForeplanError(f"the output is not JSON: {error}\n  Put text in double quotes.") from None

    def record() -> None:
        project = desk.project()
        # "It did not happen", said of an earlier attempt, must not repeat a later one that did.
        if steering.step_of(desk.parts.find(ask.run), ask.step).serial != ask.serial:
            raise ForeplanError(_CHANGED.format("the step has"))
        project.resolve(ask.run, ask.step, verdict, output=output)

    await desk.do(record)
    await desk.resume(ask.run)


ACTIONS = {
    action.__name__: action
    for action in (approve, reject, revise, try_checks, start, resume, interrupt, cancel, answer, resolve)
}
