"""Sync tools on their threads: many that block at once, and one alone."""

import asyncio
import threading

import pytest
from support.runs import go, plan, step

from foreplan import Project, tool
from foreplan.tools import threads


def run_all(folder, work, count, lanes):
    steps = [step(f"s{n}", "work", args={"n": n}) for n in range(count)]
    return go(Project(folder, tools=[tool(work)], lanes=lanes), plan(*steps))


def test_hundreds_of_calls_can_wait_for_each_other(tmp_path):
    barrier = threading.Barrier(200)

    def work(n: int) -> None:
        barrier.wait(60)

    assert run_all(tmp_path, work, 200, lanes=200).state == "done"


def test_at_the_systems_limit_of_threads_calls_take_turns(tmp_path, monkeypatch):
    start, started, made = threading.Thread.start, [], []

    def only_two(thread):
        if thread.name == "foreplan-tool":
            if len(started) == 2:
                raise RuntimeError("can't start new thread")
            started.append(thread)
        start(thread)

    def work(n: int) -> None:
        made.append(n)
        threading.Event().wait(0.002)

    monkeypatch.setattr(threads, "_threads", threads._Threads())
    monkeypatch.setattr(threading.Thread, "start", only_two)
    assert run_all(tmp_path, work, 40, lanes=10).state == "done"
    assert sorted(made) == list(range(40))


def test_a_lone_call_that_is_slow_lets_the_loop_go_on():
    released = threading.Event()

    async def main():
        asyncio.get_running_loop().call_soon(released.set)
        return await threads.call(lambda: released.wait(60), alone=True)

    assert asyncio.run(main()) is True


@pytest.fixture
def quick(monkeypatch):
    """Every lone call ends while its caller blocks, however busy the machine is."""
    monkeypatch.setattr(threads, "_BRIEF", 60)


def test_what_a_quick_call_sent_to_the_loop_comes_before_its_result(quick):
    heard = []

    async def main():
        loop = asyncio.get_running_loop()
        await threads.call(lambda: loop.call_soon_threadsafe(heard.append, "log"), alone=True)
        heard.append("result")

    asyncio.run(main())
    assert heard == ["log", "result"]


def test_a_quick_call_that_is_cancelled_as_it_ends_keeps_its_result(quick):
    late = []

    async def main():
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
        await threads.call(lambda: "paid", late.append, alone=True)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert [future.result(0) for future in late] == ["paid"]
