"""The scheduler on plans of two and three steps, one decision at a time. Read these first."""

import pytest
from support.by_hand import ByHand
from support.runs import step

from foreplan.core import events as ev
from foreplan.core import lifecycle, steering


def test_a_step_starts_when_what_it_needs_is_done():
    run = ByHand(step("a", "look"), step("b", "look", needs=["a"]))
    assert run.running == {"a": "act"}
    run.finish("a")
    assert run.running == {"b": "act"}
    run.finish("b")
    assert run.ending == "done"


def test_nothing_waits_for_a_step_that_it_does_not_need():
    run = ByHand(step("slow", "look"), step("quick", "look"), step("next", "look", needs=["quick"]))
    run.finish("quick")
    assert run.running == {"slow": "act", "next": "act"}


def test_the_longest_path_gets_a_lane_first():
    run = ByHand(
        step("a", "look", effort=1), step("b", "look", effort=2), step("c", "look", effort=3), lanes=2
    )
    assert run.running == {"c": "act", "b": "act"}
    assert run.step("a").reason == "waits for a free lane"


def test_steps_that_use_one_resource_take_turns():
    run = ByHand(step("a", "look", uses=["db"]), step("b", "look", uses=["db"]))
    assert run.step("b").reason == 'the resource "db" is in use'
    run.finish("a")
    assert run.running == {"b": "act"}


def test_a_false_condition_skips_its_step_and_all_that_needs_it():
    run = ByHand(step("a", "look"), step("b", "look", when="steps.a > 5"), step("c", "look", needs=["b"]))
    run.finish("a", output=3)
    assert (run.step("b").state, run.step("c").state, run.ending) == ("skipped", "skipped", "done")


def test_a_gate_holds_no_lane():
    run = ByHand(step("a", "pay", confirm=True), step("b", "look"), lanes=1)
    assert (run.prompts, run.running) == ([("confirm", "a")], {"b": "act"})
    run.finish("b")
    run.answer("a", True)
    assert run.running == {"a": "act"}


def test_checks_take_a_lane_as_any_work_does():
    run = ByHand(step("a", "look", check=["true"]), step("b", "look"), lanes=1)
    run.finish("a")
    assert run.running == {"a": "verify"}
    run.finish("a")
    assert run.running == {"b": "act"}


def test_a_transient_failure_is_tried_again_after_a_pause():
    run = ByHand(step("a", "look"), step("b", "look", needs=["a"]))
    run.finish("a", "retry", reason="busy")
    assert (run.running, run.step("a").reason) == ({}, "will try again: busy")
    run.wait(0.5)
    assert (run.running, run.step("a").attempts) == ({"a": "act"}, 2)


def test_an_agent_whose_work_fails_its_check_tries_again_with_the_evidence():
    run = ByHand(step("a", check=["pytest"]), step("b", needs=["a"]))
    run.finish("a")
    run.finish("a", "rejected", reason="1 failed")
    assert (run.running, run.run.nodes["a"].attempts.feedback) == ({"a": "act"}, "1 failed")


@pytest.mark.parametrize(("finding", "then"), [("ok", {"b": "act"}), ("absent", {"a": "act"})])
def test_after_a_crash_a_once_call_is_probed_before_anything_else(finding, then):
    run = ByHand(step("a", "pay"), step("b", "look", needs=["a"]))
    run.resume()
    run.finish("a", "stopped")
    assert (run.running, run.step("a").state) == ({"a": "probe"}, "in_doubt")
    run.finish("a", finding)
    assert run.running == then


def test_with_no_probe_a_doubt_goes_to_a_person():
    run = ByHand(step("a", "mail"), step("b", "look", needs=["a"]))
    run.finish("a", "unknown", reason="no reply")
    assert (run.prompts, run.ending) == ([("doubt", "a")], "waiting")


def test_a_rollback_goes_latest_first():
    steps = step("a", "pay"), step("b", "pay", needs=["a"]), step("c", "look", needs=["b"])
    run = ByHand(*steps, on_failure="undo")
    run.finish("a")
    run.finish("b")
    run.finish("c", "failed")
    assert run.running == {"b": "undo"}
    run.finish("b")
    assert run.running == {"a": "undo"}
    run.finish("a")
    assert run.ending == "undone"


def test_a_clean_up_runs_after_a_cancel():
    steps = (
        step("rent", "pay"),
        step("go", ask="Go?", needs=["rent"]),
        step("free", "mail", after=["go"], always=True),
    )
    run = ByHand(*steps)
    run.finish("rent")
    steering.cancel(run.run, run.emit, "me", "")
    run.decide()
    assert run.running == {"free": "act"}
    run.finish("free")
    assert run.ending == "cancelled"


def test_a_verdict_names_the_attempt_and_the_version_that_it_judged():
    run = ByHand(step("a", expect=["output == 'right'"]), step("b", "look"))
    run.run.version = 3
    run.finish("a", output="wrong")
    assert run.run.nodes["a"].result.verdicts == ()  # the second attempt has begun, and has none yet
    run.finish("a", output="right")
    verdicts = [(it.ok, it.attempt, it.version) for it in run.events if isinstance(it, ev.Checked)]
    assert verdicts == [(False, 1, 3), (True, 2, 3)]
    assert {
        it.version for it in run.events if isinstance(it, ev.AttemptStarted) and it.phase == "verify"
    } == {3}


def test_a_move_that_is_not_in_the_table_is_refused():
    run = ByHand(step("a", "look"), step("b", "look"))
    with pytest.raises(lifecycle.IllegalMove, match='step "a" is running, and cannot skip'):
        run.emit(ev.StepEnded(step="a", state="skipped"))


def test_a_step_that_overtakes_one_which_is_not_running_goes_on():
    steps = ({"id": id, "writes": [id], "check": ["true"]} for id in "ab")
    it = ByHand(*steps, overlap="merge")
    for id, parent in (("a", "base"), ("b", "on-a")):
        it.finish(id, commit=f"saved-{id}")
        it.finish(
            id, output={"parent": parent, "paths": [id], "conflicts": [], "flagged": False}, commit=f"on-{id}"
        )
    it.finish("b")
    it.now += 10
    it.finish("a", "stopped")
    assert it.running == {"b": "stack"}
