"""Foreplan's side, through the public API, with the task's rules as its policy."""

import inspect
import tempfile
from typing import Annotated, Any

from pydantic import WithJsonSchema

from foreplan import ABSENT, ForeplanError, Project, tool
from foreplan.testing import ScriptedApprover

from .world import Args, Json, Tool, World

OPTIONAL = object()


async def solve(world: World, agent: Args) -> str:
    """Plan, approve unread, and run. Returns how it ended."""
    # Nobody vets a plan or a revision, and nobody settles a doubt: the reactive loop has no person either.
    person = ScriptedApprover(
        {"revision": True, "confirm": True, "question": "Follow the goal as written."}, default=None
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        Project(
            folder,
            tools=[_function(world, spec) for spec in world.task.tools],
            approver=person,
            allow=["tool:*"],
            roles={"planner": "model"},
            agents={"model": agent},
            policy=[_rule(spec) for spec in world.task.tools if world.facts and spec.effect == "once"],
        ) as project,
    ):
        try:
            plan = await project.aplan(world.task.goal)
        except ForeplanError as error:
            return f"no plan: {error}"
        project.approve(plan, by="benchmark")
        result = await project.arun(plan)
        return f"{result.state}: {result.reason}".removesuffix(": ")


def _rule(spec: Tool) -> Args:
    conditions = [
        f"after.{other}.{condition[0]}" + ("" if condition[1] is True else f" >= {condition[1]}")
        for other, condition in spec.after.items()
        if condition
    ]
    rule = {"tool": spec.name, "after": list(spec.after), "never_after": list(spec.never_after)}
    rule |= {"require": " && ".join(conditions)} if conditions else {}
    return rule | {"max_calls": 1, "same": [spec.subject]}


def _function(world: World, spec: Tool) -> Any:
    """A tool with the very schema that the reactive loop is given."""

    async def act(**args: Json) -> Json:
        return world.call(spec.name, args)

    async def probe(**args: Json) -> Json:
        return world.done(args[spec.subject]).get(spec.name, ABSENT)  # what the history tool shows

    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=Annotated[Any, WithJsonSchema(schema)],
            default=inspect.Parameter.empty if name in spec.parameters.get("required", ()) else OPTIONAL,
        )
        for name, schema in spec.parameters["properties"].items()
    ]
    fields = {name: {"type": kind} for name, kind in spec.returns.items()}
    shape = WithJsonSchema({"type": "object", "properties": fields, "required": list(fields)})
    returns = Annotated[Any, shape] if fields else Any
    vars(act)["__signature__"] = inspect.Signature(parameters, return_annotation=returns)
    act.__doc__ = spec.description
    if spec.effect == "read":
        return tool(act, name=spec.name, effect="read")
    return tool(act, name=spec.name, probe=probe if world.facts else None)
