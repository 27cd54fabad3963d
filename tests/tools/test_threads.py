"""Many sync tools that block at once."""

import threading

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
