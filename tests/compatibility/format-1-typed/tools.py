import os
import signal
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

from foreplan import tool


@tool(effect="read")
def quote(to: str) -> dict:
    return {"fee": Decimal("0.50"), "rate": 1.1, "at": datetime(2026, 3, 1, 9, 30, tzinfo=UTC)}


@tool
def pay(ctx, to: str, amount: Decimal, due: date, fee: Decimal, rate: float, currency: str = "EUR") -> str:
    with open("ledger", "a") as ledger:
        print(to, ctx.key, file=ledger)
    if to == "lost":
        raise ConnectionError("no reply")
    return f"paid {to}"


@tool(effect="idempotent")
def book(ctx, amount: Decimal, due: date, copies: int = 2) -> str:
    if Path("crash").exists():
        Path("crash").unlink()
        Path("key").write_text(ctx.key)
        os.kill(os.getpid(), signal.SIGKILL)
    return ctx.key


@tool(effect="read")
def export() -> str:
    return "row\n" * 100_000
