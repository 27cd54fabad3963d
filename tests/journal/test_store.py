"""What every store must do. Nothing here looks behind the protocol: a new store adds itself to `stores`."""

import itertools
import os
import random
import threading
from dataclasses import replace
from decimal import Decimal

import psutil
import pytest
from msgspec import structs
from support.runs import plan, step, wait_until

from foreplan import ForeplanError
from foreplan.core import events as ev
from foreplan.core import views
from foreplan.core.config import Config
from foreplan.journal import PlanRecord, open_store
from foreplan.journal.branches import Branch, CheckVerdict, FollowUp, Resolution
from foreplan.plan.catalogue import Rule, matches
from foreplan.plan.policy import Call, Limit, folded
from foreplan.settings import Settings

PLAN = plan(step("a", "pay", uses=["db"]), step("b", "pay"), step("ask", ask="Well?", timeout="1h"))


@pytest.fixture(params=["sqlite", "postgres"])
def stores(tmp_path, request):
    """Opens one more store on the same journal, for the named project."""
    opened, url = [], None
    if request.param == "postgres":
        server = request.getfixturevalue("postgres")
        url = server.url(server.database())

    def open(project=""):
        settings = Settings(
            tmp_path / project, tmp_path / "state", Config(), False, project, url and f"{url}#{project}"
        )
        opened.append(open_store(settings))
        return opened[-1]

    yield open
    for store in opened:
        store.close()


@pytest.fixture
def store(stores):
    return stores()


def begin(store, id, *events, family=None, alias=None, **start):
    with store.transaction():
        started = ev.RunStarted(digest=store.save_plan(PLAN), nonce=f"{store.project}/{id}", **start)
        run = store.add_run(id, family or id, alias, started)
        for event in events:
            store.append(run, event)
    return run


def add(store, run, *events):
    with store.transaction():
        store.catch_up(run)
        for event in events:
            store.append(run, event)


def stop(state="done", **fields):
    return ev.RunStopped(state=state, **fields)


def call(key, tool="pay", step="b", **args):
    intent = ev.AttemptStarted(step=step, effect="once", tool=tool, key=key, args=args, counted=True)
    return [intent, ev.AttemptEnded(step=step, result="unknown", then="act")]


def limit(most=1, tool="pay", **about):
    about = {name: folded(value) for name, value in about.items()}
    return Limit(tool=tool, about=about, most=most, rule=Rule(tool=tool), call=Call(tool, {}))


def counted(store, run, limit, but=""):
    with store.transaction():
        return store.counted(limit, run, but)


def ids(summaries):
    return [summary.id for summary in summaries]


def test_an_empty_journal_is_read_without_being_made(store, tmp_path):
    assert store.runs() == store.summaries() == store.plan_records() == list(store.results()) == []
    assert (store.load("x"), store.count(), store.live("x"), store.read_log("x", "a")) == (None, 0, False, "")
    assert store.changes()[0] == store.due(1e12) == store.claims("db") == []
    assert not list(tmp_path.iterdir())


def test_events_come_back_whole_and_another_store_catches_up(stores):
    ours, theirs = stores(), stores()
    outputs = [{"amount": Decimal("0.10"), "text": "a\0b"}, "x" * 300_000]
    run = begin(ours, "r")
    ownership = theirs.own("r")
    copy, news = theirs.load("r"), theirs.news()
    events = [ev.Produced(step="b", output=output) for output in outputs]
    add(ours, run, *events)
    assert theirs.news() != news
    ownership.release()
    assert theirs.catch_up(copy) == theirs.events("r", 1) == events
    assert (copy.length, theirs.catch_up(copy), theirs.plan(run.start.digest)) == (3, [], PLAN)


def test_a_transaction_that_fails_leaves_nothing(store):
    run = begin(store, "r")
    with pytest.raises(KeyError), store.transaction():
        for event in (*call("k", step="a")[:1], stop()):
            store.append(run, event)
        store.add_record(PlanRecord(kind="approved", digest="d", by="me"))
        assert store.stopped_as("r") == "done" and store.counted(limit(), run, "") == [{}]
        raise KeyError
    assert (len(store.events("r")), store.stopped_as("r"), store.count(ended=True)) == (1, None, 0)
    assert store.plan_records() == store.claims("db") == counted(store, store.load("r"), limit()) == []


def test_appending_touches_no_file(store, tmp_path):
    def files():
        return {path: path.stat().st_size for path in tmp_path.rglob("*")}

    run = begin(store, "r")
    with store.transaction():
        before = files()
        for event in (*call("k", step="a"), ev.Produced(step="b", output="x" * 300_000), stop()):
            store.append(run, event)
        assert files() == before and run.ended


def test_verdicts_are_found_by_digest_path_and_kind(store):
    said = [("drafted", "1", "p"), ("approved", "1", "p"), ("rejected", "1", None), ("drafted", "1", "q")]
    verdicts = [PlanRecord(kind=kind, digest=digest, path=path, by="me") for kind, digest, path in said]
    with store.transaction():
        for verdict in verdicts:
            store.add_record(verdict)
    assert store.plan_records(digest="1") == verdicts[::-1]
    assert store.plan_records(path="p", last=1) == [verdicts[1]]
    assert store.plan_records(kind="drafted") == [verdicts[3], verdicts[0]]
    assert (store.decision("1"), store.decision("2")) == (verdicts[2], None)


def test_projects_share_no_run_verdict_owner_log_or_branch(stores):
    shop, blog = stores("apps/shop"), stores("blog")
    begin(shop, "deploy", stop())
    with shop.transaction():
        shop.add_record(PlanRecord(kind="approved", digest="d", by="me"))
    owned = shop.own("deploy")
    shop.write_log("deploy", "a", "the shop's")
    assert (blog.runs(), blog.load("deploy"), blog.decision("d"), blog.count()) == ([], None, None, 0)
    assert (blog.live("deploy"), blog.read_log("deploy", "a"), blog.changes(0)[0]) == (False, "", [])
    name = blog.unique_name("deploy")
    begin(blog, "deploy")
    assert (shop.unique_name("deploy"), blog.unique_name("deploy")) == ("deploy", name) != (name, name)
    assert (shop.stopped_as("deploy"), blog.stopped_as("deploy")) == ("done", None)
    assert shop.unique_name(name) != name
    owned.release()


def test_two_projects_that_race_for_a_branch_do_not_both_get_it(stores):
    begin(stores("shop"), "fix", ev.BranchOpened(branch="foreplan/fix", base="0"))
    with pytest.raises(ForeplanError, match="just taken the branch"):
        begin(blog := stores("blog"), "fix", ev.BranchOpened(branch="foreplan/fix", base="0"))
    assert blog.runs() == []


def test_runs_are_listed_by_family_path_and_end(store):
    begin(store, "p", stop(), path="p.md", alias="short")
    begin(store, "p-2", stop("failed"), family="p", path="p.md")
    begin(store, "q", stop("cancelled"))
    begin(store, "r")
    assert (store.runs(), store.runs(last=2)) == (["p", "p-2", "q", "r"], ["q", "r"])
    assert store.runs(family="p") == store.runs(path="p.md") == ["p", "p-2"]
    assert store.runs(family="p-2") == store.runs(family="p", last=1) == ["p-2"]
    assert store.runs(path="p.md", unfinished=True) == store.runs(family="p", unfinished=True) == ["p-2"]
    assert store.runs(unfinished=True) == ids(store.summaries(ended=False)) == ["p-2", "r"]
    assert ids(store.summaries(ended=True, last=1)) == ["q"]
    assert (store.latest("none", "short"), store.family("p-2"), store.family("none")) == ("p", "p", None)
    assert [store.count(ended=ended) for ended in (None, True, False)] == [4, 2, 2]


def test_the_index_agrees_with_the_events_at_every_point_of_a_runs_life(stores):
    store, reader = stores(), stores()
    run = begin(store, "r", inputs={"amount": Decimal("12.50")}, path="p.md")
    usage = {"calls": 1, "input_tokens": 5, "cached_tokens": 0, "output_tokens": 2, "usd": 0.5}
    life = [
        ev.EngineStarted(lanes=1),
        ev.GateOpened(step="b", digest="g", args={"amount": Decimal("12.50")}),
        stop("waiting", reason="b awaits"),
        ev.Answered(step="b", value=True, by="me", digest="g"),
        ev.EngineStarted(lanes=1),
        *call("k"),
        ev.ModelCalled(step="b", usage=usage),
        ev.StepEnded(step="b"),
        stop(output=Decimal("1.10")),
        ev.UndoRequested(by="me"),
        ev.EngineStarted(lanes=1),
        stop("undone"),
    ]
    for event, live in itertools.product(life, (True, False)):
        owned = store.own("r") if live else None
        if live:
            add(store, run, event)
        summary, result = reader.summary("r"), views.result(run, live)
        same = ("state", "reason", "version", "digest", "usage", "prompts")
        assert [getattr(summary, name) for name in same] == [getattr(result, name) for name in same]
        states = [step.state for step in result.steps.values()]
        assert summary.counts == {state: states.count(state) for state in states}
        assert (summary.title, summary.inputs, summary.updated_at) == ("Test", run.start.inputs, run.clock)
        assert bool(summary.owner) == (live and run.stop is None)
        assert (reader.count(ended=True), list(reader.results())) == (run.ended, [result.to_dict()])
        if owned:
            owned.release()


def test_changes_give_what_was_written_since_the_mark_and_all_that_goes_on(stores):
    store, reader = stores(), stores()
    begin(store, "old", stop())
    waiting, going = begin(store, "waiting", stop("waiting")), begin(store, "going")
    found, mark = reader.changes()
    assert (ids(found), ids(reader.changes(mark)[0])) == (["waiting", "going"], ["going"])
    add(store, going, stop())
    add(store, waiting, ev.CancelRequested(by="me"))
    found, mark = reader.changes(mark)
    assert (ids(found), reader.changes(mark)[0]) == (["waiting", "going"], [])


def test_a_run_is_abandoned_if_it_has_neither_stopped_nor_an_owner(store):
    owned = store.own("going")
    for id, events in {"going": [], "left": [], "waiting": [stop("waiting")]}.items():
        begin(store, id, *events)
    assert store.abandoned() == ["left"]
    owned.release()
    assert store.abandoned() == ["going", "left"]


def test_a_run_that_waits_only_for_an_answer_is_not_restless(store):
    asked = begin(store, "asked", ev.GateOpened(step="b", digest="g"), stop("waiting"))
    begin(store, "doubted", *call("k"), ev.StepInDoubt(step="b", reason="", about="act"), stop("waiting"))
    begin(store, "done", stop())
    assert store.restless() == ["doubted"]
    add(store, asked, ev.Answered(step="b", value=True, by="me", digest="g"))
    assert store.restless() == ["asked", "doubted"]


def test_a_stopped_run_is_due_at_its_deadline(store):
    run = begin(store, "r", gate := ev.GateOpened(step="ask", digest="g"), stop("waiting"))
    assert store.summary("r").wake_at == gate.at + 3600
    assert (store.due(gate.at + 3599), store.due(gate.at + 3600)) == ([], ["r"])
    add(store, run, ev.Answered(step="ask", value="yes", by="me", digest="g"))
    assert (store.due(gate.at - 1), store.due(run.clock)) == ([], ["r"]), "an answer makes it due at once"


def test_calls_count_across_projects_once_each_and_as_spelt(stores):
    shop, blog = stores("shop"), stores("blog")
    first, second = begin(shop, "r", *call("k", to="Ann"), *call("k", to="Ann")), begin(blog, "r")
    assert counted(blog, second, limit(to="ANN")) == [{"to": "Ann"}]
    assert counted(blog, second, limit(2, to="ann")) == counted(blog, second, limit(to="bob")) == []
    assert counted(blog, second, limit(to="ann"), but="k") == []
    assert (counted(shop, first, limit()), counted(blog, second, limit())) == ([{"to": "Ann"}], [])
    add(shop, first, ev.CallVoided(step="b", tool="pay", serial=2))
    assert counted(blog, second, limit(to="ann")), "the first try may have happened"
    add(shop, first, ev.CallVoided(step="b", tool="pay", serial=1))
    assert counted(blog, second, limit(to="ann")) == counted(shop, first, limit()) == []


@pytest.mark.parametrize("then", ["nothing", "stop", "take over and stop"])
def test_calls_from_before_a_policy_count_whatever_has_become_of_their_run(stores, then):
    shop, blog = stores("shop"), stores("blog")
    first, asker = begin(shop, "r", *call("k", to="Ann"), *call("l", to="Bob")), begin(blog, "r")
    assert counted(blog, asker, limit(tool="mail", to="bob")) == []
    if then == "take over and stop":
        first = (shop := stores("shop")).load("r")
        add(shop, first, ev.EngineStarted(lanes=1))
    add(shop, first, ev.CallVoided(step="b", tool="pay", serial=2), *call("m", to="Cy"))
    if then != "nothing":
        add(shop, first, stop())
    found = [counted(blog, asker, limit(to=name)) for name in ("ann", "bob", "cy")]
    assert found == [[{"to": "Ann"}], [], [{"to": "Cy"}]]


@pytest.mark.parametrize("own", [True, False])
def test_an_engine_that_has_seen_no_counter_notices_a_new_one(stores, own):
    shop, blog = stores("shop"), stores("blog")
    run, asker = begin(shop, "r"), begin(blog, "r")
    owner = shop.own("r")
    for name in ("Ann", "Bob", "Cy"):
        with shop.turn():
            shop.news()
            for event in call(name, to=name):
                shop.append(run, event)
        if name == "Bob":
            assert counted(*((shop, run) if own else (blog, asker)), limit(to="ann"))
    assert counted(blog, asker, limit(to="cy")) == [{"to": "Cy"}]
    owner.release()


@pytest.mark.parametrize(("seed", "asking"), [(0, 1), (1, 1), (2, 1), (3, 0.1), (4, 0.1), (5, 0.1)])
def test_counts_agree_with_looking_at_every_call(stores, seed, asking):
    """Where it is seldom asked, most calls are made before any counter covers them."""
    chance, writers = random.Random(seed), [stores("shop"), stores("blog")]
    runs, made = [begin(store, "r") for store in writers], {}

    def arguments():
        return {name: chance.choice(["x", "X", "y", 1]) for name in "abc" if chance.random() < 0.7}

    for key in map(str, range(80)):
        which, tool, args = chance.randrange(2), chance.choice(["pay", "pay_out", "mail"]), arguments()
        store, run = writers[which], runs[which]
        asked = limit(chance.randint(1, 8), chance.choice(["pay", "pay*", "*"]), **arguments())
        but = str(chance.randrange(80))
        with store.transaction():
            for event in call(key, tool, **args):
                store.append(run, event)
            made[key] = (which, tool, args)
            if chance.random() < 0.2:
                serial = sum(isinstance(event, ev.AttemptStarted) for event in store.events("r"))
                store.append(run, ev.CallVoided(step="b", tool=tool, serial=serial))
                del made[key]
            if chance.random() < 0.1:
                store.append(run, ev.EngineStarted(lanes=1) if run.stop else stop("waiting"))
            if chance.random() >= asking:
                continue
            found = store.counted(asked, run, but)
        covered = [
            args
            for key, (whose, tool, args) in made.items()
            if key != but
            and matches(tool, asked.tool)
            and asked.covers(args)
            and (asked.about or whose == which)
        ]
        assert len(found) == (asked.most if len(covered) >= asked.most else 0)
        assert all(found.count(args) <= covered.count(args) for args in found)


def test_of_many_writers_only_as_many_as_the_limit_get_a_call(stores):
    writers, granted = [stores() for _ in range(6)], []
    runs, gate = [begin(store, f"r{n}") for n, store in enumerate(writers)], threading.Barrier(6)

    def reserve(store, run):
        gate.wait()
        with store.transaction():
            if not store.counted(limit(2, to="ann"), run, run.id):
                store.append(run, call(run.id, to="ann")[0])
                granted.append(run.id)

    threads = [threading.Thread(target=reserve, args=pair) for pair in zip(writers, runs, strict=True)]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert len(granted) == 2


def test_a_claim_lasts_until_its_attempt_is_over_or_it_is_dropped(stores):
    shop, blog = stores("shop"), stores("blog")
    started, ended = call("k", step="a")
    run, owned = begin(shop, "r", started), shop.own("r")
    (claim,) = blog.claims("db")
    assert (claim.project, claim.run, claim.step, claim.live) == ("shop", "r", "a", True)
    owned.release()
    add(shop, run, structs.replace(ended, alive=True))
    assert blog.claims("db") == [replace(claim, live=False)]
    add(shop, run, ev.AttemptGone(step="a"))
    assert blog.claims("db") == []
    add(shop, run, structs.replace(started))
    with blog.transaction():
        blog.drop_claim(claim)
        (later,) = blog.claims("db")
        blog.drop_claim(later)
    assert shop.claims("db") == []


def test_a_run_has_one_owner_and_costs_no_descriptor(stores):
    store, other = stores(), stores()
    first = store.own("r")
    assert (store.own("r"), other.own("r"), other.live("r")) == (None, None, True)
    before = psutil.Process().num_fds()
    many = [store.own(f"r{n}") for n in range(300)]
    wait_until(
        lambda: psutil.Process().num_fds() <= before
    )  # an earlier test's heartbeat connects as it ends
    first.release()
    second = other.own("r")
    first.release()
    assert store.live("r")
    for owned in (second, *many):
        owned.release()
    assert not store.live("r")


def in_child(work):
    """Gives a function that waits for the child, and gives its exit code."""
    if (child := os.fork()) == 0:
        try:
            os._exit(work() or 0)
        finally:
            os._exit(99)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestForks:
    def test_a_child_neither_has_nor_ends_its_parents_ownership(self, store):
        owned = store.own("r")
        assert in_child(lambda: owned.release() or store.own("r") is not None)() == 0
        assert store.live("r")
        owned.release()

    def test_ownership_dies_with_its_process_though_its_child_lives_on(self, store):
        (held, release), (born, announce) = os.pipe(), os.pipe()

        def own_and_die():
            store.own("r")
            in_child(lambda: os.close(release) or (os.write(announce, b"!") and os.read(held, 1)))
            os.read(born, 1)

        assert in_child(own_and_die)() == 0
        assert not store.live("r")
        store.own("r").release()
        for fd in (held, release, born, announce):
            os.close(fd)

    def test_one_of_many_takes_over_from_a_dead_owner(self, store):
        names = [f"r{n}" for n in range(60)]
        assert in_child(lambda: not all(map(store.own, names)))() == 0
        (held, release), (tried, announce) = os.pipe(), os.pipe()

        def compete():
            os.close(release)
            try:
                return sum(store.own(name) is not None for name in names)
            finally:
                os.write(announce, b"!")
                os.read(held, 1)

        children = [in_child(compete) for _ in range(4)]
        for _ in children:
            os.read(tried, 1)
        for fd in (held, release, tried, announce):
            os.close(fd)
        assert sum(wait() for wait in children) == len(names)


def test_a_log_is_read_by_another_store(stores):
    begin(stores(), "r")
    for line in ("one\n", "two"):
        stores().write_log("r", "a/b", line)
    assert (stores().read_log("r", "a/b"), stores().read_log("r", "a")) == ("one\ntwo\n", "")


def test_a_branch_keeps_its_runs_its_record_and_one_owner(stores):
    store, name = stores(), "foreplan/fix"
    assert (store.runs_on(name), store.branch(name)) == ([], Branch(name=name))
    for id, branch in (("fix", name), ("other", "foreplan/other"), ("again", name)):
        begin(store, id, ev.BranchOpened(branch=branch, base="0"))
    record = Branch(name=name, made={"b": ["a"]}, pull=("https://example.com/a/b", 7))
    record.verdicts, record.resolutions = [CheckVerdict("true", True)], [Resolution("Fix", ["é"], "+\0")]
    for pushed in ("a", "b"):
        with store.transaction():
            store.save_branch(record := replace(record, pushed=pushed))
    assert (stores().runs_on(name), stores().branch(name)) == (["fix", "again"], record)
    owner = store.own_branch("fix")
    assert stores().own_branch("fix") is None and not store.live("fix")
    owner.release()
    stores().own_branch("fix").release()


def test_a_follow_up_is_found_by_its_path_and_then_by_its_digest(stores):
    store = stores()
    assert store.follow_up("a.md", "1") is None
    first = FollowUp(branch="x", path="a.md", digest="1", remarks=["k"])
    second, third = replace(first, path="b.md", digest="2"), replace(first, branch="y", digest="3")
    with store.transaction():
        for it in (first, second, third):
            store.add_follow_up(it)
    assert stores().follow_ups("x") == [first, second]
    found = [store.follow_up(*key) for key in (("a.md", "2"), ("moved.md", "2"), (None, "1"), ("c.md",))]
    assert found == [third, second, first, None] and stores("blog").follow_up("a.md", "1") is None
