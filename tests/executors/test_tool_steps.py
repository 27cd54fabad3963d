import asyncio
import subprocess
import sys
import threading
from datetime import date
from pathlib import Path

import pytest
from pydantic import BaseModel
from support.attempts import attempt, cancelled, executor, until

from foreplan.core.config import Config
from foreplan.core.protocols import Outcome
from foreplan.errors import Blocked, Failed, ForeplanError, Retry
from foreplan.executors import tool as tool_steps
from foreplan.tools.define import ABSENT, Context, tool
from foreplan.tools.toolbox import Toolbox

STEP = {"tool": "t"}


class Offer(BaseModel):
    id: int
    starts: date


@pytest.fixture(params=["sync", "async"])
def call(request, tmp_path):
    def call(body, effect="once"):
        async def coroutine():
            return body()

        made = tool(body if request.param == "sync" else coroutine, name="t", effect=effect)
        call.attempt = attempt(tmp_path, STEP)
        return asyncio.run(executor(tmp_path, made).execute(call.attempt))

    return call


@pytest.mark.parametrize("value", [[], {}, 0, False, None, ""])
def test_an_empty_result_is_a_success(call, value):
    outcome = call(lambda: value)
    assert outcome == Outcome("ok", value) and type(outcome.output) is type(value)


def test_results_become_values(call):
    outcome = call(lambda: (Offer(id=1, starts=date(2027, 1, 4)), {2: {3}}, float("inf")))
    assert outcome.output == [{"id": 1, "starts": date(2027, 1, 4)}, {"2": [3]}, float("inf")]


def test_a_tool_that_acted_succeeds_whatever_it_returns(call):
    outcome = call(lambda: {"id": 7, "handle": threading.Lock()})
    assert outcome.result == "ok" and outcome.output["id"] == 7 and "not JSON" in call.attempt.trace.notes[0]
    loop = []
    loop.append(loop)
    assert str(call(lambda: loop).output[0]) == "<list>"
    for value in (b"\xff", "\ud800"):
        assert str(call(lambda value=value: value).output) == repr(value)
    assert call(object, effect="read").result == "failed"


@pytest.mark.parametrize(
    ("error", "result"),
    [
        (Retry("x"), "retry"),
        (Failed("x"), "failed"),
        (Blocked("x"), "blocked"),
        *((kind("x"), "unknown") for kind in (KeyError, TimeoutError, SystemExit, StopIteration)),
        (asyncio.CancelledError(), "unknown"),
        (ForeplanError("x"), "unknown"),
    ],
)
def test_only_three_exceptions_say_that_nothing_happened(call, error, result):
    def body():
        raise error

    assert call(body).result == result
    assert ("in body" in "".join(call.attempt.trace.logs)) == (result == "unknown")


def test_arguments_are_validated_first_and_typed(tmp_path):
    seen = []

    @tool
    def t(ctx: Context, offer: Offer, count: int, loose=None):
        ctx.log("hello")
        loose.append("changed")
        seen.append((ctx, offer, count))

    local = executor(tmp_path, t)
    args = {"offer": {"id": 1, "starts": "2027-01-04"}, "count": "17", "loose": []}
    for wrong in ({"count": "many"}, {"count": "007"}, {"count": True}, {"extra": 1}, {"offer": {}}):
        outcome = asyncio.run(local.execute(attempt(tmp_path, STEP, args=args | wrong)))
        assert outcome.result == "failed" and next(iter(wrong)) in outcome.reason
    good = attempt(tmp_path, STEP, args=args, key="k", number=2)
    assert asyncio.run(local.execute(good)).result == "ok"
    context = Context(key="k", run="r", step="s", attempt=2, folder=tmp_path)
    assert seen == [(context, Offer(**args["offer"]), 17)]
    assert good.trace.logs == ["hello"] and args["loose"] == []


def test_undo_and_probe_get_what_the_tool_saw(tmp_path):
    sent, undone = {}, []

    def find(ctx, who):
        return sent.get((ctx.key, who), ABSENT)

    async def withdraw(output, **args):
        undone.append((output, args))

    @tool(undo=withdraw, probe=find)
    def t(ctx, who: int, tags: tuple[str, ...] = ("new",)) -> Offer:
        return sent.setdefault((ctx.key, who), Offer(id=who, starts=date(2027, 1, 4)))

    def phase(name, **fields):
        made = attempt(tmp_path, STEP, key="k", phase=name, **{"args": {"who": "7"}} | fields)
        return asyncio.run(executor(tmp_path, t).execute(made))

    args, form = asyncio.run(Toolbox(tmp_path, Config(), [t]).prepare("t", {"who": "7"}))
    assert phase("probe", args=args, form=form) == Outcome("absent")
    done = phase("act")
    assert phase("probe") == done
    assert phase("undo", output=done.output).result == "ok"
    assert undone == [(sent["k", 7], {"who": 7, "tags": ("new",)})]


def test_threads_are_not_capped_and_are_reused(tmp_path):
    barrier = threading.Barrier(100, timeout=60)
    local = executor(tmp_path, tool(lambda: (barrier.wait(), threading.get_native_id())[1], name="t"))

    async def wave():
        outcomes = await asyncio.gather(*(local.execute(attempt(tmp_path, STEP)) for _ in range(100)))
        return {outcome.output for outcome in outcomes}

    assert len(asyncio.run(wave())) == 100
    before = {thread.native_id for thread in threading.enumerate()}
    assert asyncio.run(wave()) <= before


def test_a_thread_outlives_its_timeout_and_its_late_result_is_kept(tmp_path, monkeypatch):
    started, release = threading.Event(), threading.Event()
    slow = tool(lambda: started.set() or release.wait(60), name="t")
    local, other, made = executor(tmp_path, slow), executor(tmp_path), attempt(tmp_path, STEP)

    async def main():
        task = asyncio.create_task(local.execute(made))
        await until(started.is_set)
        await cancelled(task)
        assert local.alive(made) and other.alive(made)
        with monkeypatch.context() as patch:
            patch.setattr(tool_steps, "PATIENCE", 0)
            assert (await local.recover(made)).alive
        release.set()
        assert await local.recover(made) == Outcome("ok", True)
        assert (await other.recover(made)).result == "stopped" and not other.alive(made)

    asyncio.run(main())


def test_a_hung_thread_shows_in_other_processes_and_does_not_block_exit(tmp_path):
    script = """
import asyncio, pathlib, sys, threading
from support.attempts import *
from foreplan.tools.define import tool

async def main(folder, started):
    hang = tool(lambda: started.set() or threading.Event().wait(), name="t")
    task = asyncio.create_task(executor(folder, hang).execute(attempt(folder, {"tool": "t"}, token="a/b")))
    await until(started.is_set)
    await cancelled(task)

asyncio.run(main(pathlib.Path(sys.argv[1]), threading.Event()))
print(flush=True)
sys.stdin.read()
"""
    local, made = executor(tmp_path), attempt(tmp_path, STEP, token="a/b")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[1], **pipes
    ) as it:
        it.stdout.readline()
        assert local.alive(made)
    assert it.returncode == 0 and not local.alive(made)
    assert not list((tmp_path / "state" / "threads").iterdir())
