"""Replicas as processes, each in a checkout of its own, which are killed, paused and cut off."""

import os
import signal

import pytest
from msgspec.structs import replace
from support.cli import Cli
from support.replicas import TOOLS, lines
from support.runs import plan, states, step, wait_until

from foreplan import ForeplanError
from foreplan.core import events as ev
from foreplan.errors import JournalLost


@pytest.fixture
def here(site):
    return site.project(tools=TOOLS, lease="1s")


def stalled(site, here, *steps, name="a", **options):
    """The owner of run "r", in the middle of its first call."""
    here.approve(work := plan(*steps), by="ann")
    (site.checkout(name) / "stall").touch()
    owner = site.replica(name, "run", work, None, "r", **options)
    wait_until(lambda: lines(site.folder, "began"))
    return owner


def lapse(here):
    wait_until(lambda: not here.lookup("r").live)


def told(site, name="a"):
    wait_until((site.folder / name / "told").exists)
    return (site.folder / name / "told").read_text()


def stored(here, kind=object):
    return [event for event in here._components.journal.events("r") if isinstance(event, kind)]


def test_a_watcher_takes_over_from_a_killed_owner(site, here):
    owner = stalled(site, here, step("a", "look"), step("b", "pay", needs=["a"]))
    site.replica("b", "resume_forever")
    owner.kill()
    wait_until(lambda: here.status("r").state == "done")
    assert (here.status("r").steps["a"].output, lines(site.folder)) == ("b", ["b"])


def test_a_live_owner_keeps_its_run(site, here):
    stalled(site, here, step("a", "look"), lease="30s")
    with pytest.raises(ForeplanError, match="already running"):
        here.resume("r")


@pytest.mark.parametrize("fault", ["pause", "partition"])
def test_an_owner_that_comes_back_records_nothing_and_calls_nothing(site, here, fault):
    owner = stalled(site, here, step("a", "look"), step("b", "pay", needs=["a"]), journal=site.linked)
    os.kill(owner.pid, signal.SIGSTOP) if fault == "pause" else site.link.partition()
    lapse(here)
    assert here.resume("r").state == "done"
    before = stored(here)
    (site.folder / "a/stall").unlink()
    os.kill(owner.pid, signal.SIGCONT) if fault == "pause" else site.link.heal()
    assert "done" in told(site)
    assert (stored(here), lines(site.folder)) == (before, ["here"])


def test_a_probe_that_finds_nothing_does_not_repeat_a_call_that_may_be_under_way(site, here):
    owner = stalled(site, here, step("a", "pay"))
    os.kill(owner.pid, signal.SIGSTOP)
    lapse(here)
    result = here.resume("r")
    assert states(result) == {"a": "in_doubt"} and "may be making the call until" in result.steps["a"].reason
    assert (lines(site.folder, "probed"), lines(site.folder)) == (["here"], [])
    site.replica("b", "resume_forever")
    (site.folder / "a/stall").unlink()
    os.kill(owner.pid, signal.SIGCONT)
    wait_until(lambda: here.status("r").state == "done")
    assert lines(site.folder) == ["a"]
    assert [receipt.settled_by for receipt in here.receipts("r")] == ["probe"]


@pytest.mark.parametrize(("retried", "words"), [(False, "Do not retry it"), (True, "ACTED TWICE")])
def test_a_call_that_succeeds_after_a_takeover_is_not_hidden(site, here, retried, words):
    owner = stalled(site, here, step("a", "pay"))
    os.kill(owner.pid, signal.SIGSTOP)
    lapse(here)
    here.resume("r")
    if retried:
        here.resolve("r", "a", "retry")
        here.resume("r")
    held = here._components.journal.own("r")
    (site.folder / "a/stall").unlink()
    os.kill(owner.pid, signal.SIGCONT)
    assert words in told(site) and "already running" not in told(site)
    held.release()
    assert lines(site.folder) == ["here"] * retried + ["a"]
    assert [words in note.text for note in stored(here, ev.Noted)] == [True]
    assert words in " ".join(Cli(here.folder)("status", FOREPLAN_JOURNAL=site.url).out.split())


def test_finding_nothing_counts_once_the_timeout_has_passed(site, here):
    stalled(site, here, step("a", "pay", timeout="3s")).kill()
    site.replica("b", "resume_forever")
    wait_until(lambda: here.status("r").state == "done")
    (unseen,), acts = (
        stored(here, ev.CallUnseen),
        [e for e in stored(here, ev.AttemptStarted) if e.phase == "act"],
    )
    assert lines(site.folder) == ["b"] and acts[-1].at >= unseen.until >= acts[0].at + 3


def test_an_owner_that_is_known_to_be_dead_is_not_waited_for(site, here):
    owner = stalled(site, here, step("a", "pay"), name="here", lease="1h")
    owner.kill()
    owner.join()
    (site.folder / "here/stall").unlink()
    assert (here.resume("r").state, lines(site.folder)) == ("done", ["here"])


@pytest.mark.parametrize("uses", [[], ["ledger"]])
def test_a_person_can_settle_it_sooner(site, here, uses):
    stalled(site, here, step("a", "pay", uses=uses)).kill()
    lapse(here)
    assert states(here.resume("r")) == {"a": "in_doubt"}
    here.resolve("r", "a", "retry", by="ann")
    assert (here.resume("r").state, lines(site.folder)) == ("done", ["here"])


def test_a_call_that_may_be_under_way_keeps_its_resources(site, here):
    stalled(site, here, step("a", "pay", uses=["ledger"])).kill()
    lapse(here)
    here.approve(other := plan(step("x", "look", uses=["ledger"])), by="ann")
    site.replica("b", "run", other, None, "other")
    wait_until(lambda: here.lookup("other") and "r (a)" in here.status("other").steps["x"].reason)
    assert here.resume("r").wake_at == stored(here, ev.CallUnseen)[0].until
    assert lines(site.folder, "began") == ["a"]
    here.resolve("r", "a", "failed", by="ann")
    here.resume("r")
    assert "done" in told(site, "b")


def test_it_keeps_them_for_its_timeout_from_the_takeover(site, here):
    stalled(site, here, step("a", "pay", uses=["ledger"])).kill()
    lapse(here)
    site.sql("UPDATE foreplan.claims SET until = 0")  # as when the timeout is shorter than the lease
    here.resume("r")
    assert [claim.live for claim in here._components.journal.claims("ledger")] == [True]


def test_a_step_that_kills_its_process_does_not_kill_every_replica(site, here):
    here.approve(work := plan(step("a", "crash")), by="ann")
    site.replica("a", "run", work, None, "r").join()
    watchers = [site.replica(name, "resume_forever") for name in "bcd"]
    wait_until(lambda: states(here.status("r")) == {"a": "in_doubt"} and not here.lookup("r").live)
    assert "died 2 times" in here.status("r").steps["a"].reason
    assert (len(lines(site.folder, "died")), sum(it.is_alive() for it in watchers)) == (2, 2)


def test_other_steps_that_go_well_do_not_let_it_kill_more(site, here):
    steps = [step(f"s{n}", "look", needs=[f"s{n - 1}"] * bool(n)) for n in range(40)]
    here.approve(work := plan(step("a", "crash", args={"after": 2}), *steps), by="ann")
    for name in "abc":
        site.replica(name, "run", work, None, "r").join()
        lapse(here)
    assert (lines(site.folder, "died"), states(here.status("r"))["a"]) == (["a", "b"], "in_doubt")


def test_an_owner_that_has_lost_its_batch_leaves_it_as_the_new_owner_has(site, here):
    here.approve(work := plan(step("a", "look"), inputs=[{"name": "n", "type": "number"}]), by="ann")
    (site.checkout("a") / "stall").touch()
    owner = site.replica("a", "batch", work, [{"n": n} for n in range(70)], lanes=1)
    wait_until(lambda: lines(site.folder, "began"))
    os.kill(owner.pid, signal.SIGSTOP)
    wait_until(lambda: not here.batches()[0].live)
    here.resume_all()
    site.sql("UPDATE foreplan.batches SET digest = 'later'")
    (site.folder / "a/stall").unlink()
    os.kill(owner.pid, signal.SIGCONT)
    assert "dropped" not in told(site)
    assert (site.sql("SELECT digest, open FROM foreplan.batches"), len(here.runs())) == ("later|0", 70)


def test_a_batch_cannot_be_changed_by_an_owner_that_has_lost_it(site, here):
    here.approve(work := plan(step("a", "look"), inputs=[{"name": "n"}]), by="ann")
    journal = here._components.journal
    batch = journal.batch(here.batch(work, [{"n": "1"}]).batch)
    ownership = journal.own(batch.id)
    site.sql("DELETE FROM foreplan.tenures")
    with pytest.raises(JournalLost), journal.transaction():
        journal.update_batch(replace(batch, open=True))
    ownership.release()
    assert not here.batches()


def test_a_watcher_starts_the_rows_that_a_dead_batch_left(site, here):
    work = plan(step("a", "look"), inputs=[{"name": "n", "type": "number"}])
    here.approve(work, by="ann")
    (site.checkout("a") / "stall").touch()
    owner = site.replica("a", "batch", work, [{"n": n} for n in range(70)], lanes=1)
    wait_until(lambda: lines(site.folder, "began"))
    owner.kill()
    assert len(here.runs()) < 70
    site.replica("b", "resume_forever")
    wait_until(lambda: not here.batches() and not here.overview(0).runs)
    assert [here.status(id).steps["a"].output for id in here.runs()] == ["b"] * 70


def test_a_signal_wakes_a_run_though_every_connection_is_cut(site, here):
    """Nothing rests on notifications, which are lost with a connection."""
    here.approve(work := plan(step("w", wait="1h", signal="paid"), step("a", "look", needs=["w"])), by="ann")
    assert here.run(work, id="r").state == "waiting"
    site.replica("b", "resume_forever", journal=site.linked)
    wait_until(lambda: site.link._ends)
    site.link.go_down()
    here.signal("r", "paid", by="bank")
    site.link.heal()
    wait_until(lambda: here.status("r").state == "done")


def test_an_owner_that_is_deposed_as_it_starts_a_run_is_told_so(site):
    project = site.project(tools=TOOLS, lease="10m")
    project.approve(work := plan(step("a", "pay")), by="ann")
    ownership = project._components.journal.own("another")
    site.sql("DELETE FROM foreplan.tenures")  # as a takeover does, after the owner last looked at its clock
    with pytest.raises(JournalLost, match="another has taken over"):
        project.run(work, id="r")
    ownership.tenure.safe_until = 0  # its clock shows the pause by now
    ownership.release()
    assert project.runs() == [] and not lines(site.folder)
    assert project.run(work, id="r").state == "done"
