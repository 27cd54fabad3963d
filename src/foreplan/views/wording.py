"""How every interface writes a command, a count, a cost, a digest or a value."""

from __future__ import annotations

from foreplan.core.state import Spending
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.plan.words import SHORTEST_DIGEST, command, count, short

__all__ = ["SHORTEST_DIGEST", "as_text", "command", "cost", "count", "literal", "short", "shortened"]


def cost(spent: Spending) -> str:
    """A cost in words. A call with no price is never shown as free."""
    if spent.unpriced and not spent.usd:
        return "unknown"
    dollars = f"${spent.usd:,.{4 if 0 < spent.usd < 0.1 else 2}f}"
    dollars += " (estimated)" * bool(spent.estimated_usd)
    return f"over {dollars}" if spent.unpriced else dollars


def literal(value: Json) -> str:
    return mask(values.dumps(value))


def as_text(value: Json) -> str:
    return mask(values.text(value))


def shortened(text: str, most: int) -> str:
    more = len(text) - most
    return f"{text[:most]}… ({more:,} more characters)" if more > 0 else text
