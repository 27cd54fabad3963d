"""Connections that break at the worst moment, and servers that go away."""

import asyncio
import itertools
import threading
import time
from contextlib import nullcontext

import pytest
from support.network import COMMITTED
from support.runs import go, plan, step, until, wait_until
from support.shipping import Team, adds

from foreplan import Decision, ForeplanError, tool
from foreplan.core import events as ev
from foreplan.errors import JournalLost
from foreplan.journal.postgres import session
from foreplan.project import waking

CHAIN = plan(*(step(f"s{n}", "pay", args={"n": n}, needs=[f"s{n - 1}"] if n else []) for n in range(3)))


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(effect="once")
    def pay(n: int) -> int:
        paid.append(n)
        return n

    return pay


def kinds(project, run):
    return [type(event) for event in project._components.journal.events(run)]


def test_a_connection_that_is_cut_just_after_commit_leaves_one_event_and_the_same_owner(site, pay, paid):
    project, cuts = site.project(journal=site.linked, tools=[pay]), []
    go(project, CHAIN, id="calm")
    site.link.cut_if = lambda data, from_server: from_server and COMMITTED in data and not cuts.append(1)
    assert project.run(CHAIN, id="cut").state == "done"
    assert len(cuts) >= 5 and paid == [0, 1, 2] * 2
    assert kinds(project, "cut") == kinds(project, "calm")


def test_a_commit_that_arrives_after_its_repeat_has_begun_counts_once(site):
    """The first try is held up in the network, with its events already written and its lock still held."""
    store = (project := site.project(journal=site.linked, lease="1h"))._components.journal
    project.approve(work := plan(step("a", ask="Well?")), by="ann")
    run = store.load(project.run(work).run)

    def delay(data, from_server):
        site.link.cut_if = lambda *_: False
        site.link.cut()
        wait_until(lambda: site.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0")

    with store.transaction():
        store.append(run, ev.Noted(step="", text="once"))
        assert len(store.events(run.id)) == run.length
        site.link.cut_if = delay
    assert kinds(project, run.id).count(ev.Noted) == 1


def test_a_transaction_that_is_overtaken_while_it_is_cut_off_records_nothing(site):
    ours, theirs = (site.project(name, journal=url) for name, url in (("a", site.linked), ("b", site.url)))
    ours.approve(work := plan(step("a", ask="Well?")), by="ann")
    store = ours._components.journal
    run = store.load(ours.run(work).run)
    with pytest.raises(ForeplanError, match="Nothing was recorded"), store.transaction():
        store.append(run, ev.Noted(step="", text="too late"))
        store.events(run.id)
        site.link.cut()
        theirs.answer(run.id, "a", True, by="bob")
    assert kinds(theirs, run.id)[-1] is ev.Answered


def test_a_release_that_is_lost_is_made_up_for(site):
    ours, theirs = (site.project(name, journal=site.linked, lease="2s")._components.journal for name in "ab")
    kept, freed = ours.own("kept"), ours.own("freed")
    site.link.cut()
    freed.release()
    wait_until(lambda: not theirs.live("freed"))
    assert theirs.live("kept")
    kept.release()


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize("from_server", [False, True])
def test_a_run_outlives_a_cut_at_any_packet(site, pay, paid, from_server, ahead, monkeypatch):
    monkeypatch.setattr(session, "QUICK", 60 * ahead)
    monkeypatch.setattr(session, "STREAK", 1)
    rules = [] if ahead else [{"tool": "pay", "max_calls": 3}]
    project = site.project(journal=site.linked, tools=[pay], policy=rules)
    go(project, CHAIN, id="calm")
    for nth in itertools.count():
        packets = itertools.count()
        site.link.cut_if = lambda _, sender: sender == from_server and next(packets) == nth  # noqa: B023
        paid.clear()
        assert (project.run(CHAIN, id=f"r{nth}").state, paid) == ("done", [0, 1, 2])
        if next(packets) <= nth:
            break
        site.link.cut_if = lambda *_: False
        assert kinds(project, f"r{nth}") == kinds(project, "calm")
    assert nth > 10


def test_an_outage_holds_a_run_and_loses_no_outcome_and_never_blocks_the_host(site, caplog):
    calls = []

    @tool(effect="once")
    async def pay(n: int) -> int:
        calls.append((n, asyncio.get_running_loop()))
        if n == 1:
            site.link.go_down()
        return n

    async def host():
        run = asyncio.create_task(project.arun(CHAIN, id="r"))
        await until(lambda: "Run r is held" in caplog.text)  # which a blocked loop could not heal
        assert not run.done()
        site.link.heal()
        return await run, asyncio.get_running_loop()

    project = site.project(journal=site.linked, tools=[pay], lease="1s")
    project.approve(CHAIN, by="ann")
    result, loop = asyncio.run(host())
    assert (result.state, calls) == ("done", [(0, loop), (1, loop), (2, loop)])
    assert result.joined is None
    assert not {ev.StepInDoubt, ev.Noted} & set(kinds(project, "r"))


def test_the_hosts_loop_turns_while_the_network_is_silent(site, pay):
    async def host():
        site.link.partition()
        run = asyncio.create_task(project.arun(CHAIN))
        for _ in range(20):
            await asyncio.sleep(0.001)
        site.link.heal()
        return await run

    project = site.project(journal=site.linked, tools=[pay], lease="1h")
    project.approve(CHAIN, by="ann")
    assert asyncio.run(host()).state == "done"


def test_a_watcher_tells_of_an_outage_once(caplog, monkeypatch):
    wordings = ["refused", "starting up", "refused"]

    def look(_):
        if wordings:
            raise JournalLost(wordings.pop())
        yield "r"

    monkeypatch.setattr(waking._Lookout, "look", look)
    monkeypatch.setattr(waking, "LOOK", 0)
    assert asyncio.run(asyncio.wait_for(anext(waking.wakeful(None, recover=True)), 60)) == "r"
    assert caplog.text.count("Still watching") == 1


def test_a_held_run_can_be_interrupted(site, caplog):
    @tool(effect="read")
    async def look() -> None:
        site.link.go_down()

    async def host():
        run = asyncio.create_task(project.arun(work, id="r"))
        await until(lambda: "Run r is held" in caplog.text)
        run.cancel()
        await asyncio.wait([run])
        return run.cancelled()

    project = site.project(journal=site.linked, tools=[look], lease="1s")
    project.approve(work := plan(step("a", "look")), by="ann")
    assert asyncio.run(host())


def test_a_restart_of_the_server_is_ridden_out(site, paid):
    @tool(effect="once")
    def pay(n: int) -> int:
        paid.append(n)
        if n == 1:
            site.server.stop()
            restart.start()
        return n

    restart, project = threading.Thread(target=site.server.start), site.project(tools=[pay])
    assert (go(project, CHAIN, id="r").state, paid) == ("done", [0, 1, 2])
    restart.join()
    assert kinds(project, "r").count(ev.EngineStarted) == 1


@pytest.mark.parametrize("api", ["sync", "async"])
def test_a_tool_that_blocks_the_loop_for_two_leases_causes_no_takeover(site, api):
    refusals = []

    @tool(effect="once")
    async def hog() -> None:
        time.sleep(4)
        refusals.append(other._components.journal.own("r"))

    project, other = site.project(tools=[hog], lease="2s"), site.project("there", lease="2s")
    project.approve(work := plan(step("a", "hog")), by="ann")
    result = project.run(work, id="r") if api == "sync" else asyncio.run(project.arun(work, id="r"))
    assert (result.state, refusals) == ("done", [None])


def test_the_lease_is_checked_just_before_a_call(site, paid):
    """The host's loop is busy from before the call's intent until the run has been taken over."""

    @tool(effect="once")
    async def pay(n: int) -> None:
        paid.append(n)

    async def host():
        launch = await project.launch(plan_, id="r")
        gate.set()
        wait_until(lambda: other.status("r").steps["b"].state == "running")
        site.link.go_down()
        taken = wait_until(lambda: other._components.journal.own("r"))
        await asyncio.sleep(0)
        site.link.heal()
        assert (await launch.task).state == "running"
        taken.release()

    gate = threading.Event()
    first = tool(name="first", effect="read")(lambda: gate.wait())
    project = site.project(journal=site.linked, tools=[first, pay], lease="1s")
    other = site.project("there", lease="1s")
    project.approve(plan_ := plan(step("a", "first"), step("b", "pay", args={"n": 1}, needs=["a"])), by="ann")
    asyncio.run(host())
    assert paid == []


def test_what_is_the_hosts_runs_on_its_loop(site, pay):
    threads = set()

    class Approver:
        async def decide(self, prompt):
            threads.add(("approver", threading.current_thread()))
            return Decision(value=True, by="ann")

    async def host():
        with project.subscribe(lambda _: threads.add(("listener", threading.current_thread()))):
            work = plan(
                step("a", "pay", args={"n": "{{inputs.n}}"}, confirm=True),
                inputs=[{"name": "n", "type": "number"}],
            )
            await project.abatch(
                work, [{"n": 1}], watch=lambda _: threads.add(("watch", threading.current_thread()))
            )
        return [entry async for entry in project.afollow(project.runs()[0])]

    project = site.project(tools=[pay], approver=Approver())
    assert asyncio.run(host())[-1].text == "done"
    assert threads == {(who, threading.current_thread()) for who in ("approver", "listener", "watch")}


def test_the_hosts_answer_to_shipping_comes_back_from_its_loop(site):
    threads = []

    async def confirm(shipment):
        threads.append(threading.current_thread())
        return True

    team = Team(site.folder)
    team.project = site.project(team.folder.name)
    team.add_remote()
    run = team.run(adds("a"))
    assert asyncio.run(team.project.aship(run, confirm=confirm)).state == "shipped"
    assert threads == [threading.current_thread()]


def test_cancelling_a_launch_interrupts_its_run(site):
    @tool(effect="read")
    async def sleep() -> None:
        await asyncio.Event().wait()

    async def host():
        launch = await project.launch(work, id="r")
        launch.task.cancel()
        await asyncio.wait([launch.task])

    project = site.project(tools=[sleep])
    project.approve(work := plan(step("a", "sleep")), by="ann")
    asyncio.run(host())
    assert project.status("r").reason == "it was interrupted"


def test_looking_answering_and_signalling_never_block_the_host(site):
    project = site.project(journal=site.linked)
    project.approve(work := plan(step("a", ask="Well?"), step("b", wait="1d", signal="go")))
    project.run(work, id="r")

    async def scene():
        site.link.partition()
        looks = [project.astatus("r"), project.alookup("r"), project.ainbox()]
        calls = asyncio.gather(*looks, project.aanswer("r", "a", "yes"), project.asignal("r", "go"))
        await asyncio.sleep(0.05)
        assert not calls.done()
        site.link.heal()
        return await calls

    status, summary, inbox, _, first = asyncio.run(scene())
    assert (status.state, summary.state, [it.id for it in inbox], first) == (
        "waiting",
        "waiting",
        ["a"],
        True,
    )
    assert project.resume("r").state == "done"


@pytest.mark.parametrize(("ours", "theirs"), [(3600, 0), (0, 3600)])
def test_the_databases_clock_decides_whether_an_answer_or_a_signal_is_late(site, monkeypatch, ours, theirs):
    project = site.project()
    project.approve(work := plan(step("a", ask="Well?", timeout="10m"), step("b", wait="10m", signal="go")))
    project.run(work, id="r")
    server, clock = project._components.journal._server, time.time
    monkeypatch.setattr(time, "time", lambda: clock() + ours)
    monkeypatch.setattr(server, "skew", theirs - ours)
    assert len(project.status("r").prompts) == len(project.watch("r").status().prompts) == (not theirs)
    for give in (lambda: project.answer("r", "a", "yes"), lambda: project.signal("r", "go")):
        with pytest.raises(ForeplanError) if theirs else nullcontext():
            give()
