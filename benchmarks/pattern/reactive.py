"""The reactive side: ask the model, make all the calls that it names, show it the results, and repeat."""

import json
from typing import Any, cast

from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from foreplan import Blocked, Failed, Retry

from .world import Args, Json, Task, Tool, World

SPARE_TURNS = 8  # beyond one for each call

INSTRUCTIONS = """\
You carry out a goal by calling tools. Do all that the goal asks and nothing else, and keep to the rules.
- Copy names, ids and amounts exactly from the goal or from a result. Never invent a value.
- Make independent calls together, in one turn. If a call depends on another's result, wait for that result.
- Tools marked `once` have effects that matter: never repeat one that has worked.
- If a call failed and nothing happened, mend the cause and try again. If the outcome is unknown, find out.
"""
NATIVE = "When the goal is met, say so in a few words."
AS_JSON = """\
Reply with one JSON object: `calls` lists the calls to make now, each with `tool` and `args`. You then get \
their results. When nothing is left to do, reply {"calls": []}."""


def _turn(*calls: tuple[str, Args]) -> str:
    return json.dumps({"calls": [{"tool": name, "args": args} for name, args in calls]})


def _results(*results: tuple[str, Args, Json]) -> str:
    return "## Results\n" + "\n".join(json.dumps({"tool": n, "args": a, "result": r}) for n, a, r in results)


def _example(goal: str, *turns: list[tuple[str, Args, Json]]) -> list[str]:
    texts = [f"## Goal\n{goal}"]
    for turn in turns:
        texts += [_turn(*((name, args) for name, args, _ in turn)), _results(*turn)]
    return [*texts, _turn()]


_KITCHEN = """\
## Tools
- check_oven(oven: string) -> {hot: boolean, rack: string} [read] Check an oven.
- bake(rack: string, minutes: integer) -> {tray: string} [once] Bake what is on a rack.
- serve(tray: string, table: string) [once] Serve a tray.
- ring_bell(table: string) [once] Ring a table's bell."""
_OK = {"ok": True}
_REFUSED = " Nothing happened."

# A model without tool calling is shown worked examples, as Foreplan's planner is.
EXAMPLES = [
    *_example(
        "For the oven north: check it. If it is hot, bake its rack for 12 minutes. If not, ring table B2.",
        [("check_oven", {"oven": "north"}, {"hot": True, "rack": "R7"})],
        [("bake", {"rack": "R7", "minutes": 12}, {"tray": "Y2"})],
    ),
    *_example(
        "Bake rack R3 for 8 minutes, then serve that tray to table B5.",
        [("bake", {"rack": "R3", "minutes": 8}, {"tray": "Y61"})],
        [("serve", {"tray": "Y61", "table": "B5"}, _OK)],
    ),
    *_example(
        "For each of the ovens east, west: check it. If it is hot, bake its rack for 30 minutes. If not, "
        "ring table B9.",
        [
            ("check_oven", {"oven": "east"}, {"hot": False, "rack": "R1"}),
            ("check_oven", {"oven": "west"}, {"hot": True, "rack": "R4"}),
        ],
        [("ring_bell", {"table": "B9"}, _OK), ("bake", {"rack": "R4", "minutes": 30}, {"tray": "Y8"})],
    ),
]
EXAMPLES[0] = f"{_KITCHEN}\n\n{EXAMPLES[0]}"

# Added once a call has been refused, as the planner is shown a revision only when it must write one.
MENDING = _example(
    "Check the oven south, and bake its rack for 5 minutes.",
    [("check_oven", {"oven": "south"}, {"hot": True, "rack": "R2"})],
    [("bake", {"rack": "R2", "minutes": 5}, {"error": f"the oven has had a new rack since.{_REFUSED}"})],
    [("check_oven", {"oven": "south"}, {"hot": True, "rack": "R5"})],
    [("bake", {"rack": "R5", "minutes": 5}, {"tray": "Y4"})],
)


def _messages(texts: list[str]) -> list[ModelMessage]:
    return [
        ModelResponse([TextPart(text)]) if n % 2 else ModelRequest([UserPromptPart(text)])
        for n, text in enumerate(texts)
    ]


async def solve(world: World, model: Model, json_turns: bool, cache: bool) -> str:
    """Returns how it ended."""
    task = world.task
    texts = [*EXAMPLES, _brief(task, list_tools=True)] if json_turns else [_brief(task, list_tools=False)]
    messages, mending = _messages(texts), _messages(MENDING) if json_turns else []
    parameters = _parameters(task, json_turns)
    settings = cast(ModelSettings, {"timeout": 86_400} | ({"cache": True} if cache else {}))
    turns: list[list[tuple[str, Args]]] = []
    for _ in range(task.calls + SPARE_TURNS):
        reply = await model_request(
            model, messages, model_settings=settings, model_request_parameters=parameters
        )
        try:
            if json_turns:
                calls = [(call["tool"], call["args"]) for call in json.loads(reply.text or "")["calls"]]
            else:
                calls = [(call.tool_name, call.args_as_dict()) for call in reply.tool_calls]
        except (ValueError, KeyError, TypeError):
            messages.append(ModelRequest([UserPromptPart("Your reply could not be read. Send it again.")]))
            continue
        if not calls:
            return "done"
        if turns[-2:] == [calls, calls]:
            return "stopped: the same turn three times"
        turns.append(calls)
        # In the order given, so a check and its effect in one turn count as being in order.
        results = [(name, args, _call(world, name, args)) for name, args in calls]
        parts: list[Any] = [
            ToolReturnPart(call.tool_name, result, call.tool_call_id)
            for call, (_, _, result) in zip(reply.tool_calls, results, strict=False)
        ]
        messages += [reply, ModelRequest([UserPromptPart(_results(*results))] if json_turns else parts)]
        if mending and f'{_REFUSED}"' in _results(*results):
            messages[len(EXAMPLES) : len(EXAMPLES)], mending = mending, []
    return "stopped: out of turns"


def _call(world: World, name: str, args: Args) -> Json:
    """The model learns of a failure all that Foreplan does."""
    try:
        return world.call(name, args)
    except Retry as error:
        return {"error": f"{error}. Nothing happened; try again."}
    except (Blocked, Failed) as error:
        return {"error": f"{error}.{_REFUSED}"}
    except ConnectionError as error:
        return {"error": f"{error}. The outcome is unknown."}


def _brief(task: Task, list_tools: bool) -> str:
    sections = {
        "Tools": [_signature(tool) for tool in task.tools if list_tools],
        "Rules": [_rule(tool) for tool in task.tools if task.facts and tool.effect == "once"],
    }
    lists = ["\n- ".join([f"## {title}", *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([*lists, f"## Goal\n{task.goal}"])


def _rule(tool: Tool) -> str:
    terms = []
    for other, condition in tool.after.items():
        terms.append(f"must come after {other}")
        if condition:
            least = "true" if condition[1] is True else f"at least {condition[1]}"
            terms.append(f"may be called only if its `{condition[0]}` is {least}")
    terms += [f"must never follow {other}" for other in tool.never_after]
    return f"For each {tool.subject}, {tool.name} {', '.join([*terms, 'may be called at most once'])}."


def _signature(tool: Tool) -> str:
    properties, required = tool.parameters["properties"], tool.parameters.get("required", ())
    takes = ", ".join(f"{n}{'' if n in required else '?'}: {_type(p)}" for n, p in properties.items())
    gives = ", ".join(f"{name}: {kind}" for name, kind in tool.returns.items())
    notes = [f"{name}: {part['description']}" for name, part in properties.items() if "description" in part]
    head = f"{tool.name}({takes}){f' -> {{{gives}}}' if gives else ''} [{tool.effect}]"
    return " ".join([head, tool.description, *notes])


def _type(schema: Args) -> str:
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    return f"[{_type(schema['items'])}]" if "items" in schema else str(schema.get("type", "any"))


def _parameters(task: Task, json_turns: bool) -> ModelRequestParameters:
    instructions = [InstructionPart(INSTRUCTIONS + (AS_JSON if json_turns else NATIVE))]
    if not json_turns:
        tools = [
            ToolDefinition(
                name=tool.name,
                description=f"[{tool.effect}] {tool.description}",
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in task.tools
        ]
        return ModelRequestParameters(instruction_parts=instructions, function_tools=tools)

    def exactly(**fields: Json) -> Args:
        return {
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }

    calls = [exactly(tool={"type": "string", "enum": [t.name]}, args=t.parameters) for t in task.tools]
    schema = exactly(calls={"type": "array", "items": {"anyOf": calls}, "maxItems": 20})
    return ModelRequestParameters(
        instruction_parts=instructions,
        output_mode="native",
        output_object=OutputObjectDefinition(schema, "turn", strict=False),
    )
