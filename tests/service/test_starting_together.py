"""Starts of one moment share a transaction, and each ends as it would have alone."""

import asyncio
import threading

import pytest
from support.runs import plan, step

from foreplan import Plan, tool
from foreplan.project import runs, together
from foreplan.project.naming import NameTaken, Request
from foreplan.project.repeats import WouldRepeat

ONE = plan(step("a", tool="pay"))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def project(shop, paid):
    @tool(effect="once")
    async def pay(to: str = "") -> None:
        paid.append(to)

    project = shop.open(tools=[pay], model="none")
    project.approve(ONE, by="ann")
    return project


@pytest.fixture
def sizes(monkeypatch):
    """Of the transactions that were tried."""
    found, commit = [], together.commit
    monkeypatch.setattr(
        together, "commit", lambda store, some: found.append(len(some)) or commit(store, some)
    )
    return found


def start(project, given, **options):
    """On the caller's loop with either store, so that the order of the tasks is certain."""
    return asyncio.create_task(runs.start(project._components, Request(project.load(given), **options)))


def at_once(make):
    async def gather():
        return await asyncio.gather(*make(), return_exceptions=True)

    return asyncio.run(gather())


def test_many_starts_make_few_transactions(project, paid, sizes, monkeypatch):
    monkeypatch.setattr(together, "MOST", 3)
    results = at_once(lambda: [start(project, ONE, id=f"r{n}") for n in range(7)])
    assert [it.state for it in results] == ["done"] * 7
    assert (sizes, len(paid)) == ([3, 3, 1], 7)


def test_a_repeat_among_them_is_refused_and_the_others_run(project, shop, paid, sizes):
    for name in ("a.md", "b.md"):
        ONE.save(shop.folder / name)
        project.approve(name, by="ann")
    first, copy, other = at_once(
        lambda: [start(project, "a.md"), start(project, "b.md"), start(project, ONE, id="other")]
    )
    assert (first.state, type(copy), other.state) == ("done", WouldRepeat, "done")
    assert (sizes[0], len(paid)) == (3, 2)


def test_one_id_with_other_inputs_is_refused(project, paid):
    steps = [{"id": "a", "tool": "pay", "args": {"to": "{{ inputs.to }}"}}]
    paying = Plan.from_dict({"title": "Pay", "inputs": [{"name": "to"}], "steps": steps})
    project.approve(paying, by="ann")
    first, second = at_once(lambda: [start(project, paying, id="r", inputs={"to": to}) for to in "xy"])
    assert (first.state, type(second), paid) == ("done", NameTaken, ["x"])


def test_each_start_with_again_gets_a_run(project, paid):
    results = at_once(lambda: [start(project, ONE, id="r", again=True) for _ in range(3)])
    assert ([it.run for it in results], len(paid)) == (["r", "r-2", "r-3"], 3)


def test_a_rejection_stops_the_starts_that_wait_for_their_transaction(project, paid):
    async def reject():
        project.reject(ONE, "not today", by="ann")

    *results, _ = at_once(lambda: [start(project, ONE, id="x"), start(project, ONE, id="y"), reject()])
    assert ([it.state for it in results], paid) == (["waiting"] * 2, [])
    assert project._components.journal.runs() == []


@pytest.mark.parametrize("committed", [False, True])
def test_a_cancelled_start_leaves_no_run_or_an_interrupted_one(project, paid, committed):
    two = plan(step("a", tool="pay"), step("b", tool="pay", needs=["a"]))
    project.approve(two, by="ann")

    async def cancel(tasks):
        while committed and not project._components.journal.family("cancelled"):
            await asyncio.sleep(0)
        tasks[-1].cancel()

    def make():
        tasks = [start(project, ONE, id="kept")]
        between = [asyncio.create_task(cancel(tasks))] if committed else []
        tasks.append(start(project, two, id="cancelled"))
        return [*tasks, *(between or [cancel(tasks)])]

    kept, cancelled, _ = at_once(make)
    assert (kept.state, type(cancelled)) == ("done", asyncio.CancelledError)
    journal = project._components.journal
    assert not journal.live("cancelled") and not together._waiting
    assert journal.stopped_as("cancelled") == ("interrupted" if committed else None)
    assert len(paid) <= 1 + committed


def test_more_runs_at_once_make_no_more_round_trips(project, monkeypatch):
    if project._components.settings.journal is None:
        pytest.skip("only a server has round trips")
    from foreplan.journal.postgres.connection import Connection

    trips, send = [], Connection.send

    def counted(self, *args):
        trips.append(threading.current_thread())
        return send(self, *args)

    def cost(name, runs):
        trips.clear()
        results = at_once(lambda: [start(project, ONE, id=f"{name}{n}") for n in range(runs)])
        assert [it.state for it in results] == ["done"] * runs
        return trips.count(threading.current_thread())

    monkeypatch.setattr(Connection, "send", counted)
    monkeypatch.setattr("foreplan.engine.engine.POLL", 60)
    cost("warm", 1)
    lanes = project.config.lanes
    assert lanes > 1 and cost("many", lanes) <= cost("one", 1)
