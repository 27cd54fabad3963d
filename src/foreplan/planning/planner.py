"""The planner: survey, draft, and repair within bounds, on any agent."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from foreplan.agents.protocol import Agent, ReadTool, Task
from foreplan.agents.roster import Roster
from foreplan.core.protocols import PlanRequest
from foreplan.errors import Diagnostic, ForeplanError, PlanError, Retry, errors_in
from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.model import Section
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.plan.values import REDACTED, dumps
from foreplan.planning import briefs, lookups, prompts, survey
from foreplan.planning.drafts import read_reply
from foreplan.planning.losses import Loss, losses
from foreplan.planning.schema import reply_schema
from foreplan.processes.retries import with_retries
from foreplan.tools.toolbox import Toolbox

DRAFTS = 3  # the first, and two repairs
GUESSES = ("unknown-key", "not-a-reference", "not-resolved")
PAUSES = (0.5, 2.0)  # seconds before asking again, when no whole reply came
LONGEST_WAIT = 120.0  # seconds in all, if the provider asks for longer pauses


class AgentPlanner:
    """Writes new plans, child plans and revisions with the agent of the planner role."""

    def __init__(
        self, roster: Roster, toolbox: Toolbox, checks: Sequence[str] = (), plans_dir: str = "plans"
    ) -> None:
        """`checks` are the workspace's."""
        self._roster, self._toolbox, self._checks = roster, toolbox, checks
        self._plans_dir = plans_dir

    async def plan(self, request: PlanRequest) -> Plan:
        agent = self._roster.agent("planner", request.step.owner if request.step else None)
        means = survey.Means.of(request.catalogue)
        task = await self._task(request, means, small=getattr(agent, "may_be_small", False))
        ask = self._asker(agent, task, request)
        repair: dict[str, str] = {}
        drafts: list[Plan] = []
        reply = None
        for number in range(1, DRAFTS + 1):
            earlier, reply = reply, await ask(repair)
            last = number == DRAFTS or reply == earlier  # asked the same again, it would say the same
            plan, problems = read_reply(reply, request.base)
            lost: dict[str, Loss] = {}
            if plan is not None:
                plan = _with_overlap(plan, request)
                # Against every draft, so that nothing slips out over two rounds.
                for old in drafts:
                    lost |= {loss.text: loss for loss in losses(old, plan, request.catalogue, request.base)}
                problems = [*problems, *request.check(plan), *(_dropped(x) for x in lost.values() if x.grave)]
                problems += _copied_masks(plan, request.base)
                problems += [] if last else _guesses(plan, request)
                drafts.append(plan)
            errors = list(dict.fromkeys(errors_in(problems)))
            if plan is not None and not errors:
                return _disclose(plan, list(lost), request)
            report = "\n".join(map(str, errors))
            request.trace.log(f"Draft {number} of at most {DRAFTS} is not valid:\n{report}")
            if last:
                break
            repair = briefs.repair(reply, report, means)
        summary = Diagnostic(
            code="planner",
            message=f"the planner ({agent.name}) wrote no valid plan in {number} tries",
            remedy="Reword the request, name a stronger planner, or write the plan by hand.",
        )
        raise PlanError([*(replace(error, path=None, line=None) for error in errors), summary])

    def _asker(
        self, agent: Agent, task: Task, request: PlanRequest
    ) -> Callable[[dict[str, str]], Awaitable[str]]:
        """Gives a draft for the task and these further sections, after any look-ups that are asked for."""
        found = None
        if task.tools and not getattr(agent, "calls_tools", False):
            [lent] = task.tools
            names = lent.spec.parameters["properties"]["tool"]["enum"]
            found = lookups.LookUps(
                names, lambda tool, args: lent.call({"tool": tool, "args": args}), request.trace.redact
            )

        async def ask(sections: dict[str, str]) -> str:
            while True:
                more = briefs.render((found.section() if found else {}) | sections)
                reply = await _ask(agent, replace(task, prompt=f"{task.prompt}\n\n{more}") if more else task)
                if (
                    found is None
                    or found.rounds >= lookups.ROUNDS
                    or (calls := lookups.wanted(reply)) is None
                ):
                    return reply
                request.trace.log("Looking up what the planner has asked for")
                await found.make(calls)

        return ask

    async def _task(self, request: PlanRequest, means: survey.Means, small: bool) -> Task:
        if not (means.tools or means.roles or means.run or means.ask):
            raise ForeplanError(
                "there is nothing to plan with: `allow` permits no action that this project has\n"
                "  In foreplan.toml, widen `allow` or list your tools under `tools`."
            )
        overview = survey.of_catalogue(request.catalogue, means)
        if means.files:
            # The run's child plans say nothing of the project, and each would be listed for all later ones.
            run = request.place.env.get("FOREPLAN_RUN")
            children = f"{PurePosixPath(self._plans_dir, run)}/" if run else ""
            files = await asyncio.to_thread(
                survey.of_files, request.place.folder, request.catalogue, request.trace.redact, children
            )
            overview = files | overview | {prompts.WORKSPACE_CHECKS: "\n".join(self._checks)}
        lendable = await asyncio.to_thread(self._toolbox.lendable)
        examples = briefs.examples(request, means, small)
        return Task(
            role="planner",
            instructions=briefs.instructions(means, bool(examples)),
            prompt=briefs.prompt(request, means, overview),
            place=request.place,
            trace=request.trace,
            grammar=reply_schema(
                means, revision=request.base is not None, longest_list=briefs.most_items(request)
            ),
            examples=examples,
            tools=[self._look_up([tool.name for tool in lendable], request)] if lendable else [],
            survey=means.files,
        )

    def _look_up(self, names: list[str], request: PlanRequest) -> ReadTool:
        """One tool for them all, since the prompt has already described each."""
        fields = {"tool": {"type": "string", "enum": names}, "args": {"type": "object"}}
        parameters = {"type": "object", "properties": fields, "required": list(fields)}
        spec = ToolSpec(name="look_up", description=prompts.LOOK_UP, parameters=parameters)
        return ReadTool(spec, lambda given: self._toolbox.read(given["tool"], given["args"], request.place))


async def _ask(agent: Agent, task: Task) -> str:
    """Planning is not always a step, so it cannot count on a step's `retries` for a transient fault."""
    return await with_retries(
        partial(agent.work, task),
        Retry,
        pauses=PAUSES,
        before_pause=lambda error, _: task.trace.log(f"Asking again: {error}"),
        longest_wait=LONGEST_WAIT,
    )


def _with_overlap(plan: Plan, request: PlanRequest) -> Plan:
    """New code work merges, unless it is part of a plan whose steps count on taking turns."""
    if request.base is not None:  # a revision that says nothing of it keeps what the plan had
        kept = plan.overlap is None and request.base.overlap
        return plan.model_copy(update={"overlap": kept}) if kept else plan
    if request.parent is not None and request.parent.overlap != "merge":
        return plan.model_copy(update={"overlap": None})
    merges = plan.overlap is None and request.catalogue.in_git and any(step.writes for step in plan.steps)
    return plan.model_copy(update={"overlap": "merge"}) if merges else plan


def _guesses(plan: Plan, request: PlanRequest) -> list[Diagnostic]:
    """Undeclared keys, and braces that hold no reference. From a model, these are most likely mistakes."""
    standing = {step.id: step for step in request.base.steps} if request.base else {}
    written = {step.id for step in plan.steps if step != standing.get(step.id)}
    found = validate(plan, request.catalogue)
    return [replace(x, severity="error") for x in found if x.code in GUESSES and x.step in written]


def _copied_masks(plan: Plan, base: Plan | None) -> list[Diagnostic]:
    """A planner that copies a value from its brief would hand a step the mask instead of the secret."""
    standing = {step.id: step for step in base.steps} if base else {}
    return [
        Diagnostic(
            code="redacted",
            message=f'step "{step.id}" holds {REDACTED}, which only stands for a hidden value',
            remedy="Pass the value in args by a reference, such as {{ inputs.NAME }}.",
            step=step.id,
        )
        for step in plan.steps
        if step != standing.get(step.id) and REDACTED in dumps([step.args, step.run])
    ]


def _dropped(loss: Loss) -> Diagnostic:
    return Diagnostic(
        code="dropped",
        message=f"the repair dropped {loss.text}, and kept a step that acts once",
        remedy="Put it back, corrected, or name it in `decisions` and say why it has to go.",
        step=loss.step,
    )


def _disclose(plan: Plan, lost: list[str], request: PlanRequest) -> Plan:
    """Tell whoever approves the plan what its repair took out."""
    if not lost:
        return plan
    text = f"While repairing its draft, the planner dropped {'; '.join(lost)}."
    request.trace.note(text)
    told = plan.model_copy(
        update={"sections": (*plan.sections, Section(title="Dropped in repair", text=text))}
    )
    # A revision may be bound to its affected steps.
    return plan if errors_in(request.check(told)) else told
