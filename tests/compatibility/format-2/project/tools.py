from decimal import Decimal

from foreplan import tool


def note(*words):
    with open("ledger", "a") as ledger:
        print(*words, file=ledger)


@tool(effect="read")
def invoices() -> list[dict]:
    return [{"id": id, "due": Decimal(due)} for id, due in (("A1", "12.50"), ("B2", "0"), ("C3", "7.10"))]


@tool
def remind(invoice: str) -> None:
    note("reminded", invoice)


@tool(undo=lambda output, **args: note("refunded", args["invoice"], output))
def pay(ctx, invoice: str, amount: Decimal) -> Decimal:
    note("paid", invoice, amount, ctx.key)
    return amount
