"""What can be wrong with the probe or the undo of an MCP server's tool, short of asking the server."""

from collections.abc import Iterator

from foreplan.core.config import Config, McpTool
from foreplan.plan import references
from foreplan.plan.conditions import flaw, variables
from foreplan.plan.durations import seconds
from foreplan.plan.model import Json
from foreplan.plan.words import listing

ROOTS = ("args", "key", "output", "reply")
Problem = tuple[tuple[str, ...], str, str]


def problems(config: Config, conditions: bool) -> Iterator[Problem]:
    for server, table in config.mcp.items():
        for name, tool in table.tools.items():
            for key, what, remedy in _of_tool(tool, conditions):
                place = ("mcp", server, "tools", name, *key)
                yield place, f'"{".".join(place)}" {what}', remedy


def references_in(value: Json) -> list[references.Reference]:
    found = (it for text in references.templates(value) for it in references.scan(text, ROOTS))
    return [it for it in found if isinstance(it, references.Reference)]


def _of_tool(tool: McpTool, conditions: bool) -> Iterator[Problem]:
    if tool.undo:
        yield from _of_template(("undo", "args"), tool.undo.args, ("args", "output", "key"))
    if (probe := tool.probe) is None:
        return
    yield from _of_template(("probe", "args"), probe.args, ("args", "key"))
    yield from _of_template(("probe", "output"), probe.output, ("reply", "args", "key"))
    try:
        seconds(probe.settle)
    except ValueError:
        yield ("probe", "settle"), "is not a duration", 'Write it like "10s" or "2m".'
    seen = ["reply", "args", "key"]
    for key, condition, known in (("found", probe.found, seen), ("absent", probe.absent, [*seen, "error"])):
        if condition == "?":  # it is missing
            continue
        if conditions and (fault := flaw(condition)):
            yield ("probe", key), f"is not a condition: {fault}", 'Write it in CEL, like "size(reply) == 0".'
        elif other := sorted({name for name, _ in variables(condition)}.difference(known)):
            yield ("probe", key), f'reads "{other[0]}", which it cannot see', f"It has {listing(known)}."


def _of_template(key: tuple[str, ...], value: Json, known: tuple[str, ...]) -> Iterator[Problem]:
    for text in references.templates(value):
        for found in references.scan(text, ROOTS) or [text]:
            if not (isinstance(found, references.Reference) and found.root in known):
                remedy = f"It can refer to {listing(known)}, as in {{{{ args.NAME }}}}."
                yield key, f'cannot be filled in: "{text}"', remedy
                break
