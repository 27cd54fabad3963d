"""Whatever an attempt returns passes through here: it becomes plain JSON, within limits, without secrets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pydantic_core import from_json, to_json

from foreplan.core.protocols import Outcome
from foreplan.plan.model import Json

LARGEST = 64 * 2**20
DEEPEST = 100
LONGEST_REASON = 20_000


def admit(outcome: Outcome, redact: Callable[[str], str] | None) -> Outcome:
    if not isinstance(outcome, Outcome):
        return Outcome("unknown", reason=f"the executor returned {type(outcome).__name__}, not an Outcome")
    output, reason = outcome.output, outcome.reason
    if not reason and (output is None or type(output) in (bool, int)):
        return outcome
    try:
        output = plain(output, redact)
    except ValueError as error:
        result = "rejected" if outcome.result == "ok" else outcome.result
        outcome, output, reason = replace(outcome, result=result), None, f"its output {error}"
    reason = redact(reason) if redact else reason
    if len(reason) > LONGEST_REASON:
        reason = f"{reason[: LONGEST_REASON // 2]}\n…\n{reason[-LONGEST_REASON // 2 :]}"
    return replace(outcome, output=output, reason=reason)


def plain(value: Json, redact: Callable[[str], str] | None) -> Json:
    """A copy that is the same before and after the journal. ValueError says what is wrong with it."""
    try:
        data = to_json(value, inf_nan_mode="null")
    except ValueError as error:
        raise ValueError(f"is not JSON, or is nested more than {DEEPEST} deep: {error}") from None
    if len(data) > LARGEST:
        raise ValueError(f"is larger than the limit of {LARGEST >> 20} MiB; write it to a file instead")
    try:
        value = from_json(data)
    except ValueError:
        raise ValueError(f"is nested more than {DEEPEST} deep") from None
    shallow = data.count(b"[") + data.count(b"{") <= DEEPEST
    return value if shallow and redact is None else _walk(value, redact or str, DEEPEST)


def _walk(value: Json, redact: Callable[[str], str], room: int) -> Json:
    if isinstance(value, str):
        return redact(value)
    if not isinstance(value, dict | list):
        return value
    if not room:
        raise ValueError(f"is nested more than {DEEPEST} deep")
    if isinstance(value, list):
        return [_walk(item, redact, room - 1) for item in value]
    return {redact(key): _walk(item, redact, room - 1) for key, item in value.items()}
