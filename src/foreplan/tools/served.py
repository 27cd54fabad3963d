"""One tool of an MCP server: values to its arguments, and its reply to an output."""

from __future__ import annotations

import json
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import TypeAlias

from mcp import types

from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import Failed, ForeplanError
from foreplan.plan import values
from foreplan.plan.catalogue import Prepared, Rule, ToolSpec
from foreplan.plan.model import Json
from foreplan.plan.schemas import mismatch
from foreplan.plan.words import clip
from foreplan.tools.counting import counter
from foreplan.tools.deferred import ToolError
from foreplan.tools.functions import Strayed
from foreplan.tools.text import output_of

Send: TypeAlias = Callable[[dict[str, Json]], Awaitable[types.CallToolResult]]


class Reported(ToolError):
    """The server has answered a call, with an error."""

    def __init__(self, tool: str, said: str) -> None:
        super().__init__(f"{tool} reported an error: {said}")
        self.said = said


class ServerTool:
    def __init__(self, spec: ToolSpec, send: Send, rules: Sequence[Rule]) -> None:
        self.spec, self._send, self._rules = replace(spec, bind=self._bind), send, rules

    async def prepare(self, args: dict[str, Json]) -> Prepared:
        return self._bind(args)

    async def returned(self, value: Json) -> Json:
        """Raises ValueError if the tool could not have given this output."""
        if self.spec.returns and (fault := mismatch(self.spec.returns, values.public(value))):
            raise ValueError(fault)
        return value

    async def call(
        self,
        args: dict[str, Json],
        attempt: Attempt | None = None,
        strayed: Strayed | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Outcome:
        if attempt is not None and attempt.phase in ("undo", "probe"):
            raise ForeplanError(f'tool "{self.spec.name}" has no {attempt.phase}')
        if attempt is None or (form := attempt.form) is None:
            self._bind(args)
            form = {}
        result = await self._send(self._completed(values.public(form.get("sent", args)), attempt))
        texts = [part.text for part in result.content if isinstance(part, types.TextContent)]
        if (structured := result.structured_content) is not None:
            # The SDK has rounded numbers to floats, so read the text instead.
            with suppress(ValueError, RecursionError):
                if len(texts) == 1 and isinstance(structured, dict) and json.loads(texts[0]) == structured:
                    structured = output_of(texts[0])
            return Outcome("ok", structured)
        if len(texts) == len(result.content):
            return self._from_blocks(texts, attempt)
        parts = [part.model_dump(mode="json", by_alias=True, exclude_none=True) for part in result.content]
        return Outcome("ok", parts)

    def _completed(self, sent: dict[str, Json], attempt: Attempt | None) -> dict[str, Json]:
        return sent

    def _bind(self, args: dict[str, Json]) -> Prepared:
        schema = self.spec.parameters
        try:
            if fault := mismatch(schema, values.mapped(args, _sendable)):
                raise ValueError(fault)
        except ValueError as error:
            raise Failed(f'wrong arguments for tool "{self.spec.name}": {error}') from None
        shown = _with_defaults(args, schema, schema)
        # As when two defaults exclude each other.
        if shown != args and mismatch(schema, values.public(shown)):
            return Prepared(args, {})
        # Nested defaults are shown but not sent, since the server may treat an omitted field differently.
        sent = shown | args
        return Prepared(shown, {} if sent == shown else {"sent": sent})

    def _from_blocks(self, texts: list[str], attempt: Attempt | None) -> Outcome:
        """The Python SDK sends a list as one block for each item, and nothing in the reply says so.

        One block may thus be a list of one, and several texts may be a list or the parts of one text.
        """
        declared = (attempt.step.returns or {}).get("type") if attempt else None
        items = [output_of(text) for text in texts]
        if len(items) == 1 and isinstance(items[0], list):
            return Outcome("ok", items[0])
        if declared is not None:
            return Outcome("ok", items if declared == "array" else output_of("\n".join(texts)))
        if len(items) != 1 and not any(isinstance(item, str) for item in items):
            return Outcome("ok", items)
        if attempt and (condition := counter(attempt, self._rules)):
            problem = (
                f'tool "{self.spec.name}" does not say whether it gives a list, '
                f"and `{condition}` counts on it\n"
                '  Give the step `returns: {"type": "array"}`, or "object" or "string" if it gives one.'
            )
            if self.spec.effect == "read":
                raise Failed(problem)
            attempt.trace.note(f"{problem}\n  It answered: {clip(' '.join(texts), 2000)}")
            return Outcome("ok", output_known=False)
        return Outcome("ok", items[0] if len(items) == 1 else output_of("\n".join(texts)))


def _sendable(value: Json) -> Json:
    value = values.public(value)
    if isinstance(value, Decimal) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"{clip(values.text(value))} cannot be sent exactly as a number: give it as text")
    return value


def _with_defaults(value: Json, schema: Json, root: Json) -> Json:
    """A value with the defaults that its schema states, and that fit there."""
    schema = _sole(schema, root)
    if isinstance(value, list):
        return [_with_defaults(item, schema.get("items"), root) for item in value]
    if not isinstance(value, dict) or not isinstance(known := schema.get("properties"), dict):
        return value
    filled = {key: _with_defaults(item, known.get(key), root) for key, item in value.items()}
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    for key, part in known.items():
        stated = key not in value and isinstance(part, dict) and "default" in part
        if stated and not mismatch(definitions | part, part["default"]):
            filled[key] = values.copy(part["default"])
    return filled


def _sole(schema: Json, root: Json) -> dict[str, Json]:
    """The schema behind a reference, or the one that an optional value has when it is not null."""
    for _ in range(10):  # references may go in a circle
        if not isinstance(schema, dict):
            break
        options = schema.get("anyOf") or schema.get("allOf")
        options = [it for it in options if it != {"type": "null"}] if isinstance(options, list) else []
        if isinstance(reference := schema.get("$ref"), str):
            schema = root
            for name in reference.split("/")[1:]:
                schema = schema.get(name) if isinstance(schema, dict) else None
        elif len(options) == 1 and "properties" not in schema:
            schema = options[0]
        else:
            return schema
    return {}
