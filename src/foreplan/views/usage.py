"""What model calls have cost, added up and in words."""

from collections.abc import Iterable
from dataclasses import astuple

from foreplan.core.state import Spending
from foreplan.views.wording import cost, count

__all__ = ["Spending", "spending", "total"]


def total(usages: Iterable[Spending]) -> Spending:
    return Spending(*map(sum, zip(*map(astuple, usages), strict=True)))


def spending(usage: Spending) -> str:
    if not usage.calls:
        return "no model calls"
    tokens = (
        f", {usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.output_tokens:,} out"
    )
    # An agent that reports no tokens may be a script.
    counted = usage.input_tokens or usage.output_tokens
    calls = count(usage.calls, "model call") + tokens if counted else count(usage.calls, "agent call")
    return f"{calls}, with no price" if usage.unpriced == usage.calls else f"{cost(usage)} for {calls}"
