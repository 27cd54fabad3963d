"""Puts the prompts and a request together. What changes least comes first, for providers' caches."""

from collections.abc import Mapping

from foreplan.core.briefing import DATA_LIMIT, too_long
from foreplan.core.protocols import PlanRequest
from foreplan.plan.graph import links
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask
from foreplan.plan.values import dumps
from foreplan.plan.words import fenced, paragraphs
from foreplan.planning import prompts
from foreplan.planning.survey import Means, cut

OUTLINE_SIZE = 6000  # characters, as below
CALLS_SIZE = 2500  # of a plan of tool calls, whose steps say less of each other than agents' instructions do
EVIDENCE_SIZE = 8000
OUTPUTS_SIZE = 6000
CALL_SIZE = 1000
REPORTS_SIZE = 40_000  # where agents write the outputs, and a plan may rest on their every line


def instructions(means: Means, with_examples: bool = False) -> str:
    offered = {"tool": means.tools, "ask": means.ask, "run": means.run, "role": means.roles}
    actions = [text for action, text in prompts.ACTIONS.items() if offered[action]]
    if means.roles:
        actions[-1] += f" Roles allowed here: {', '.join(means.roles)}."
    work = [prompts.PROJECT_WORK] if means.files else []
    work += [prompts.AGENT_WORK] if means.roles else []
    work += [prompts.FINDINGS] if set(means.roles) - {"planner"} else []
    work += [prompts.STREAMS] if "planner" in means.roles else []
    lists = [prompts.LISTS] if means.lists else []
    lists += [prompts.RETURNS] if means.roles or means.run or means.ask else []
    parts = ([prompts.PURPOSE, *actions, prompts.STEPS], lists, work, [prompts.EXAMPLES] * with_examples)
    return paragraphs(*map("\n".join, parts))


def examples(request: PlanRequest, means: Means, small: bool) -> list[tuple[str, str]]:
    """Any model writes tool steps from the instructions alone, unless it is a `small` one."""
    tools = small and means.tools
    if request.base is not None:
        return [prompts.REVISION_EXAMPLE] if tools else []
    code = [prompts.CODE_EXAMPLE] if means.run and "executor" in means.roles else []
    return [*code, *(prompts.TOOL_EXAMPLES if tools else ())]


def repair(reply: str, report: str, means: Means) -> dict[str, str]:
    """The sections that send a draft back, with what its planner has not been told yet."""
    return {
        "More on CEL and lists": "" if means.lists else prompts.LISTS,
        "Your reply": reply,
        "Its problems": f"{cut(report, 6000)}\n\n{prompts.REPAIR}",
    }


def prompt(request: PlanRequest, means: Means, overview: Mapping[str, str]) -> str:
    sections, closing = {**overview, **request.context}, []
    sections["The plans around the larger one, whose terms hold too"] = "\n".join(
        _json(_terms(plan) | {"its step that you are part of": step.instructions or step.title or step.id})
        for plan, step in request.briefing.parents
    )
    if request.parent is not None:
        sections["The larger plan"] = _json(_terms(request.parent))
        sections["Its steps"] = _outline(request.parent, set(), request)
    if request.step is not None:
        sections["The step to plan"] = _json(request.step.to_data())
        writes = ", ".join(request.step.writes)
        closing += [prompts.CHILD, prompts.CEILING.format(writes=writes) if writes else prompts.NO_WRITES]
    if request.base is not None:
        sections |= _base(request.base, request, means)
        closing.append(prompts.REVISION)
        if request.affected is not None:
            steps = ", ".join(request.affected)
            closing.append(prompts.ONLY_AFFECTED.format(steps=steps) if steps else prompts.ONLY_ADD)
    sections["The run's inputs"] = _values(request.inputs, OUTPUTS_SIZE, request)
    sections["Answers"] = _values(request.answers, OUTPUTS_SIZE, request)
    sections["Outputs of finished steps"] = _outputs(request, means)
    # However many there are: one that is left out here may be made twice.
    calls = [f"- {cut(request.trace.redact(str(call)), CALL_SIZE)}" for call in request.calls_made]
    calls += [prompts.YET_TO_START] if calls and request.base is not None else []
    sections["Calls that this run has already made, and that your steps must not repeat"] = "\n".join(calls)
    sections["Goal"] = request.goal
    feedback = mask(request.trace.redact(request.feedback))
    # A person's wishes, which come with no `affected`, are never cut.
    sections["Why it must change" if request.base else "Feedback"] = (
        feedback if request.affected is None else cut(feedback, EVIDENCE_SIZE)
    )
    messages = mask(request.trace.redact("\n".join(request.briefing.messages)))
    sections["What people have told you, which stands above the step's instructions"] = messages
    sections["Your task"] = "\n".join(closing)
    return render(sections)


def render(sections: Mapping[str, str]) -> str:
    return "\n\n".join(f"## {heading}\n{text}" for heading, text in sections.items() if text)


def most_items(request: PlanRequest) -> int:
    """The longest list that a child plan may have to repeat its steps for."""
    return max(map(_longest, _given(request)), default=0) if request.base is None else 0


def _given(request: PlanRequest) -> list[Json]:
    return [*request.outputs.values(), request.step.args if request.step else None]


def _longest(value: Json) -> int:
    if isinstance(value, dict):
        return max([len(value), *map(_longest, value.values())])
    if isinstance(value, list):
        return max([len(value), *map(_longest, value)])
    return value.count("\n") + 1 if isinstance(value, str) else 0


def _json(part: Json) -> str:
    """A part of a plan, written as in the examples: spaces would be a tenth of it."""
    return dumps(part, compact=True, in_order=True)


def _terms(plan: Plan) -> dict[str, Json]:
    whole = plan.model_copy(update={"steps": ()}).to_data()
    shared = ("title", "goal", "assumptions", "questions", "out_of_scope", "decisions", "sections")
    return {key: whole[key] for key in shared if key in whole}


def _outputs(request: PlanRequest, means: Means) -> str:
    """What a child plan's step needs comes whole, since part of a list would pass for all of it."""
    needed = set(links(request.step).needs) if request.step and request.base is None else set()
    whole, rest = [], {}
    for name, value in _nearest_first(request).items():
        if name.rpartition("/")[2] not in needed:
            rest[name] = value
        elif len(text := mask(request.trace.redact(dumps(value)))) > DATA_LIMIT:
            raise too_long(f'the output of "{name}"', len(text))
        else:
            whole.append(f"- {name}: {text}")
    others = _values(rest, REPORTS_SIZE if means.files else OUTPUTS_SIZE, request)
    text = "\n".join(filter(None, [*whole, others]))
    return text and f"{prompts.DATA}\n{fenced(text)}"


def _neighbours(request: PlanRequest) -> set[str]:
    """The steps that the affected ones wait for."""
    affected = set(request.affected or ())
    edges = [links(step) for step in (request.base.steps if request.base else ()) if step.id in affected]
    return {id for edge in edges for id in (*edge.needs, *edge.after)}


def _base(base: Plan, request: PlanRequest, means: Means) -> dict[str, str]:
    """The plan to revise; of a long one, only the steps that matter are given whole."""
    whole = base.to_data()
    if whole.get("goal") == request.goal:  # which has a section of its own
        del whole["goal"]
    if request.affected is None or len(dumps(whole)) <= (OUTLINE_SIZE if means.files else CALLS_SIZE):
        return {"The plan": _json(whole)}
    near = {*request.affected, *_neighbours(request)}
    whole["steps"] = [step for step in whole["steps"] if step["id"] in near]
    return {"The plan": _json(whole), "Its other steps": _outline(base, near, request)}


def _outline(plan: Plan, omit: set[str], request: PlanRequest) -> str:
    lines = (f"- {s.id}: {s.title} {' '.join(s.writes)}".rstrip() for s in plan.steps if s.id not in omit)
    return cut(request.trace.redact("\n".join(lines)), OUTLINE_SIZE)


def _nearest_first(request: PlanRequest) -> dict[str, Json]:
    near = _neighbours(request)
    return dict(sorted(request.outputs.items(), key=lambda item: item[0] not in near))


def _values(values: Mapping[str, Json], size: int, request: PlanRequest) -> str:
    lines: list[str] = []
    for name, value in values.items():
        if size < 100:
            lines.append(f"({len(values) - len(lines)} more are left out)")
            break
        # Redacted first, or a cut could leave half a secret that is no longer recognised.
        share = size // min(len(values) - len(lines), 4)
        lines.append(f"- {name}: {cut(mask(request.trace.redact(dumps(value))), share)}")
        size -= len(lines[-1])
    return "\n".join(lines)
