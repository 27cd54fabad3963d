"""Tools that act on files beside the replicas' checkouts, and the process of a replica."""

import multiprocessing
import os
import signal
import time

from foreplan import ABSENT, Context, ForeplanError, Project, tool

FORKS = multiprocessing.get_context("forkserver")


def lines(folder, name="paid"):
    return (folder / name).read_text().split() if (folder / name).exists() else []


def _add(ctx, name):
    with (ctx.folder.parent / name).open("a") as file:
        file.write(f"{ctx.folder.name}\n")


def _stall(ctx):
    """For as long as its checkout has a file "stall"."""
    _add(ctx, "began")
    while (ctx.folder / "stall").exists():
        time.sleep(0.01)


def find_payment(ctx: Context):
    _add(ctx, "probed")
    return "paid" if lines(ctx.folder.parent) else ABSENT


@tool(effect="once", probe=find_payment)
def pay(ctx: Context) -> str:
    _stall(ctx)
    _add(ctx, "paid")
    return "paid"


@tool(effect="read")
def look(ctx: Context) -> str:
    _stall(ctx)
    return ctx.folder.name


@tool(effect="read")
def crash(ctx: Context, after: int = 0) -> None:
    """`after` so many other calls have begun on its replica."""
    while lines(ctx.folder.parent, "began").count(ctx.folder.name) < after:
        time.sleep(0.001)
    _add(ctx, "died")
    os.kill(os.getpid(), signal.SIGKILL)


TOOLS = [pay, look, crash]


def serve(folder, environment, options, call, args):
    os.environ.clear()
    os.environ.update(environment)
    try:
        told = getattr(Project(folder, tools=TOOLS, **options), call)(*args)
    except ForeplanError as error:
        told = error
    (folder / "told.new").write_text(str(told))
    (folder / "told.new").rename(folder / "told")
