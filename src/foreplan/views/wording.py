"""How every face writes a command, a count, a cost, a digest or a value."""

from __future__ import annotations

import shlex

from foreplan.core.state import Spending
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask

SHORTEST_DIGEST = len("v1:") + 12


def command(*words: object) -> str:
    """A command line that can be pasted into a shell."""
    return shlex.join(["foreplan", *map(str, words)])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def cost(spent: Spending) -> str:
    """A call with no price is never shown as free."""
    if spent.unpriced and not spent.usd:
        return "unknown"
    dollars = f"${spent.usd:,.{4 if 0 < spent.usd < 0.1 else 2}f}"
    return f"over {dollars}" if spent.unpriced else dollars


def short(digest: str | None) -> str:
    """As much of a digest as `approve --digest` needs."""
    return (digest or "")[:SHORTEST_DIGEST]


def literal(value: Json) -> str:
    return mask(values.dumps(value))


def as_text(value: Json) -> str:
    return mask(values.text(value))


def shortened(text: str, most: int) -> str:
    more = len(text) - most
    return f"{text[:most]}… ({more:,} more characters)" if more > 0 else text
