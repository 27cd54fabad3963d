from foreplan import Retry, tool


@tool(effect="read")
def vet(ctx, to: str) -> bool:
    if ctx.attempt == 1:
        raise Retry("busy", after=0.01)
    return True


@tool(undo=lambda output, **args: None)
def pay(to: str, amount: int) -> str:
    if to == "lost":
        raise ConnectionError("no reply")
    return f"paid {to}"
