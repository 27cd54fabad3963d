"""Having the planner find an imported plan's real order, scopes and checks."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

from foreplan.core.protocols import PlanRequest
from foreplan.errors import Diagnostic, ForeplanError, errors_in
from foreplan.importers.verification import unchecked
from foreplan.plan import graph
from foreplan.plan.diff import compare
from foreplan.plan.model import Acceptance, Step
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.plan.words import command, listing
from foreplan.planning.survey import cut
from foreplan.project import drafting, importing
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.views.drafts import Draft

BATCH = 50  # steps in one request, so that the reply fits any model's limit
TEXT_SIZE = 120_000  # characters of instructions in one request
CONTEXT_SIZE = 20_000

_REFINE = """\
This plan was converted from {source}. Most of its `needs` only follow the order in which the tasks were \
listed, so steps wait that could run side by side. Read the project's code, and any design that stands \
beside the list, and find the real order.

Reply with an entry for each of these steps, and no other: {steps}.
- `needs`: every step whose result it builds on: code that it imports, calls, edits or tests, a file or a \
package that it expects, behaviour that it documents. This replaces the old list, and nothing else orders \
the steps, so a missing edge makes a step fail, and a needless one only makes it wait. Write [] for none. \
Sharing a file is no reason for an edge, since git merges the work, unless one step creates the file or \
both rewrite the same lines. A step with `verifies` needs all the work that it verifies.
- `effort`: an estimate, such as "10m".
- `check`: further commands that fail now and pass once this step is done, where you can name them. A step \
that writes tests which are meant to fail must not have to pass them.
- `writes`: only if the step must change files that it does not cover yet, or it is `**` and you know \
them all, tests included.
- `uses`: only for work that cannot be merged, such as numbered migrations.
You may add checks to the acceptance. Change nothing else, and add, remove or rename no step.{stated}"""


async def refine(components: Components, document: Document, progress: drafting.Progress) -> Draft:
    plan, path = document.plan, drafting.file_of(document)
    written, trace = path.read_bytes(), drafting.PlanningTrace(components, progress)
    stated = _stated(components, plan)
    left = [step.id for step in plan.steps if not step.waive]
    refined, answered, strayed = plan, set[str](), False
    try:
        for first in range(0, len(left), BATCH):
            batch = _Batch(components, refined, left[first : first + BATCH], stated)
            proposed = await drafting.ask_planner(components, batch.request(), trace, batch.problems)
            refined = batch.taken(proposed)
            answered |= batch.answered(proposed)
            strayed = strayed or batch.strayed(proposed)
        if path.read_bytes() != written:
            raise ForeplanError("the file was edited while the planner worked")
    except ForeplanError as error:
        kept = f"{path} is kept, unrefined. To go on with it: {command('show', path)}"
        raise ForeplanError(f"{error}\n  {kept}") from None
    passed_over = [id for id in left if id not in answered]
    closing = [step.id for step in plan.steps[-1:] if step.verifies and step.id in answered]
    refined = _keep_order(plan, refined, passed_over + closing)
    drafting.save(components, refined, path)
    bare = unchecked(refined.steps)
    notes = {
        "unchecked": bare and f"no check or criterion of its own covers {bare}",
        "changes-left-out": strayed
        and "the planner's other changes are left out: refining keeps every task and its text",
        "not-refined": passed_over
        and f"the planner passed over {listing(passed_over)}, so the file's order stands there",
    }
    return Draft(
        path=path,
        plan=refined,
        usage=trace.spending,
        diagnostics=[
            Diagnostic(severity="warning", code=code, message=str(text), path=str(path))
            for code, text in notes.items()
            if text
        ],
        diff=compare(plan, refined, components.catalogue),
    )


def _stated(components: Components, plan: Plan) -> dict[str, list[str]]:
    """The edges that the task list states, which must stay. Importing it again shows which were inferred."""
    files = [components.root / file for file in importing.sources(plan)]
    tasks = {step.id: step.task for step in plan.steps}
    inferred: set[tuple[str | None, str | None]] = set()
    for subtasks in (False, True) if files else ():
        with suppress(ForeplanError):
            again = importing.convert(components, files[0] if len(files) == 1 else files[0].parent, subtasks)
            theirs = {step.id: step.task for step in again.plan.steps}
            if set(tasks.values()) - {None} <= set(theirs.values()):
                inferred = {(theirs[step], theirs[need]) for step, need in again.inferred}
                break
    return {
        step.id: [need for need in step.needs if files and (step.task, tasks.get(need)) not in inferred]
        for step in plan.steps
    }


class _Batch:
    """One request: some steps to refine, with the others in outline."""

    def __init__(
        self, components: Components, plan: Plan, ids: Sequence[str], stated: dict[str, list[str]]
    ) -> None:
        self._components, self._plan, self._ids, self._stated = components, plan, ids, stated
        sections = [
            it.model_copy(update={"text": cut(it.text, CONTEXT_SIZE).strip()}) for it in plan.sections
        ]
        self._shown = plan.model_copy(
            update={"steps": tuple(map(self._brief, plan.steps)), "sections": tuple(sections)}
        )
        self._faults = {_identity(fault) for fault in self._errors(plan)}

    def _brief(self, step: Step) -> Step:
        if step.id in self._ids:
            return step.model_copy(
                update={"instructions": cut(step.instructions, TEXT_SIZE // len(self._ids)), "task": None}
            )
        gist = "" if step.waive else cut(step.instructions, TEXT_SIZE // 2 // len(self._plan.steps))
        bare: dict[str, object] = {"instructions": gist, "task": None, "accept": (), "check": ()}
        return step.model_copy(update=bare | ({"writes": (), "needs": ()} if step.waive else {}))

    def request(self) -> PlanRequest:
        edges = "".join(
            f"\n- {id} needs {', '.join(self._stated[id])}" for id in self._ids if self._stated[id]
        )
        stated = edges and f"\n\nThe list itself states these edges, which stay whatever you reply:{edges}"
        feedback = _REFINE.format(
            source=listing(importing.sources(self._plan), 3) or "a task list",
            steps=", ".join(self._ids),
            stated=stated,
        )
        return PlanRequest(goal=self._plan.goal or self._plan.title, base=self._shown, feedback=feedback)

    def problems(self, proposed: Plan) -> list[Diagnostic]:
        """The reply's errors, except those that the plan already had, such as a missing program."""
        return [fault for fault in self._errors(self.taken(proposed)) if _identity(fault) not in self._faults]

    def _errors(self, plan: Plan) -> list[Diagnostic]:
        return errors_in(validate(plan, self._components.catalogue, warnings=False))

    def answered(self, proposed: Plan) -> set[str]:
        shown = {step.id: step for step in self._shown.steps}
        return {step.id for step in proposed.steps if step.id in self._ids and step != shown[step.id]}

    def strayed(self, proposed: Plan) -> bool:
        def fixed(plan: Plan) -> object:
            return plan.title, [(step.id, step.title, step.instructions, step.waive) for step in plan.steps]

        return fixed(proposed) != fixed(self._shown)

    def taken(self, proposed: Plan) -> Plan:
        """Copy from the reply only the fields that refining is for, so no task, text or check is lost."""
        plan = self._plan
        theirs, ours = {step.id: step for step in proposed.steps}, {step.id for step in plan.steps}
        steps = tuple(
            self._refined(step, theirs[step.id], ours, theirs)
            if step.id in self._ids and step.id in theirs
            else step
            for step in plan.steps
        )
        acceptance = plan.acceptance
        if proposed.acceptance is not None and proposed.acceptance.check:
            acceptance = acceptance or Acceptance()
            acceptance = acceptance.model_copy(
                update={"check": _joined(acceptance.check, proposed.acceptance.check)}
            )
        return plan.model_copy(update={"steps": steps, "acceptance": acceptance})

    def _refined(self, step: Step, other: Step, ours: Collection[str], theirs: Collection[str]) -> Step:
        # Where the planner's order rests on steps that it added or dropped, the file's order stands too.
        sound = all(id in ours for id in (*other.needs, *other.after))
        kept = [id for id in step.needs if not sound or id not in theirs]
        fields: dict[str, object] = {
            "needs": tuple(id for id in _joined(other.needs, kept, self._stated[step.id]) if id in ours),
            "after": tuple(id for id in _joined(step.after, other.after) if id in ours),
            "effort": other.effort or step.effort,
        }
        if step.writes:
            named = () if step.writes == ("**",) and other.writes and not step.verifies else step.writes
            fields["writes"] = _joined(named, other.writes)
            fields |= {"check": _joined(step.check, other.check), "uses": _joined(step.uses, other.uses)}
        return step.model_copy(update=fields)


def _keep_order(before: Plan, plan: Plan, ids: Sequence[str]) -> Plan:
    """Add edges so that the steps `ids` still wait for all that they waited for before refining."""
    old, new = graph.edges(before.steps), graph.edges(plan.steps)
    is_open = [step.id for step in plan.steps if not step.waive]
    added: dict[str, list[str]] = {id: [] for id in ids}
    for id in ids:
        # No order passes through a waived step.
        live = dict.fromkeys(new, ()) | {name: new[name] for name in is_open}
        wanted, reached = graph.reach(old, [id]), graph.reach(live, [id])
        later = graph.reach(graph.reverse(new), [id])
        for other in reversed(is_open):
            if other in wanted and other not in reached and other not in later:
                added[id].append(other)
                reached |= graph.reach(live, [other])
        new[id] += tuple(added[id])
    steps = (step.model_copy(update={"needs": (*step.needs, *added.get(step.id, ()))}) for step in plan.steps)
    return plan.model_copy(update={"steps": tuple(steps)})


def _joined(*lists: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _identity(fault: Diagnostic) -> tuple[str, str]:
    return fault.code, fault.message
