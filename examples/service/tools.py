"""A stand-in for a payment provider: a folder with a file for each payment, named by its idempotency key."""

from pathlib import Path

from pydantic import PositiveInt

from foreplan import ABSENT, Context, tool

PAYMENTS = Path(__file__).with_name("payments")


def find_refund(ctx: Context) -> object:
    return ctx.key if (PAYMENTS / ctx.key).exists() else ABSENT


@tool(probe=find_refund)
def refund(order: str, customer: str, amount: PositiveInt, ctx: Context) -> str:
    """Pay a customer back, and give the payment's reference."""
    PAYMENTS.mkdir(exist_ok=True)
    (PAYMENTS / ctx.key).write_text(f"{amount} euros to {customer} for order {order}\n")
    return ctx.key
