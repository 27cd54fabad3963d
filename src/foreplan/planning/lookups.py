"""Read tools for a planner that cannot call tools: it replies with the calls, and is asked again.

The calls are written as steps, and may build on one another, so that one round usually finds all it needs.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection

from foreplan.agents.protocol import find_json
from foreplan.plan import conditions, references, values
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.plan.words import fenced, listing
from foreplan.planning import prompts
from foreplan.planning.survey import cut

ROUNDS = 4
MOST_CALLS = 100  # in all rounds together
RESULTS_SIZE = 100_000  # characters, likewise


def wanted(reply: str) -> Json:
    """The calls that a reply asks for. None if it is no such reply."""
    try:
        found = find_json(reply)
    except ValueError:
        return None
    return found.get("look_up") if isinstance(found, dict) and "steps" not in found else None


class LookUps:
    def __init__(
        self,
        tools: Collection[str],
        read: Callable[[str, dict[str, Json]], Awaitable[Json]],
        redact: Callable[[str], str],
    ) -> None:
        self._tools, self._read, self._redact = tools, read, redact
        self._outputs: dict[str, Json] = {}
        self._lines: list[str] = []
        self._calls, self._room = 0, RESULTS_SIZE
        self.rounds = 0

    def section(self) -> dict[str, str]:
        """For the end of the planner's prompt."""
        results = "\n".join(self._lines)
        found = results and f"{prompts.DATA}\n{fenced(results)}"
        offer = prompts.LOOK_UP_BY_REPLY.replace("TOOLS", ", ".join(self._tools))
        return {
            "What you have looked up": found,
            "Looking up": offer if self.rounds < ROUNDS else prompts.PLAN_NOW,
        }

    async def make(self, entries: Json) -> None:
        self.rounds += 1
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, dict) or entry.get("tool") not in list(self._tools):
                self._note(
                    values.dumps(entry), f"not called: `tool` must be one of {listing(self._tools, 50)}"
                )
                continue
            id = str(entry.get("id") or entry["tool"])
            try:
                self._outputs[id] = await self._entry(id, entry)
            except ValueError as error:  # a bad expression or reference
                self._note(id, f"not called: {error}")

    async def _entry(self, id: str, entry: dict[str, Json]) -> Json:
        names, each = {"steps": self._outputs}, entry.get("for_each")
        if each is None:
            return await self._call(id, entry, names)
        items = values.of(conditions.evaluate(each, names)) if isinstance(each, str) else each
        if not isinstance(items, list):
            raise ValueError("`for_each` must give a list")
        if not items:
            self._note(id, "not called: `for_each` gave no items")
        return [await self._call(id, entry, names | {references.ITEM: item}) for item in items]

    async def _call(self, id: str, entry: dict[str, Json], names: dict[str, Json]) -> Json:
        if not isinstance(args := references.resolve(entry.get("args") or {}, names), dict):
            raise ValueError("`args` must be an object")
        if self._calls >= MOST_CALLS or self._room <= 0:
            raise ValueError("the limit on looking up is reached, so leave the rest to steps of the plan")
        self._calls += 1
        call = f"{id}: {entry['tool']}({values.dumps(args)})"
        try:
            output = await self._read(entry["tool"], args)
        except Exception as error:  # whatever a tool raises is for the planner to weigh
            self._note(call, f"failed: {str(error) or type(error).__name__}")
            return None
        self._note(call, values.dumps(output))
        return output

    def _note(self, call: str, result: str) -> None:
        # Redacted first, or a cut could leave half a secret.
        line = cut(mask(self._redact(f"- {call} -> {result}")), max(self._room, 400))
        self._lines.append(line)
        self._room -= len(line)
