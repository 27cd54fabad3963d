"""What an irreversible step rests on is looked at again: evidence, assumptions, and work that is redone."""

import asyncio
import time
from functools import partial

import pytest
from support.runs import go, plan, step, until
from support.shop import CRASH, sh

from foreplan import ForeplanError, Project, tool
from foreplan.core import evidence
from foreplan.testing import ScriptedApprover

BACKFILL = sh("backfill", "cp old new", effect="idempotent")
VERIFY = sh("verify", "echo verify >> log; cmp old new", effect="read", needs=["backfill"])
CONTRACT = sh("contract", "rm old", needs=["verify"], confirm=True)


@pytest.fixture
def gated(shop):
    shop.write("old", "1\n")
    shop.start(BACKFILL, VERIFY, CONTRACT)
    return shop


def test_evidence_that_still_holds_asks_nobody(gated):
    assert (gated.answer("contract").state, gated.log) == ("done", ["verify", "verify"])


def test_rows_that_arrive_at_the_gate_stop_the_drop_until_they_are_copied(gated):
    gated.write("old", "1\n2\n")
    result = gated.answer("contract")
    assert gated.has("old") and "fails now" in result.prompts[0].text
    assert result.remedies[0].command == f"foreplan redo run {gated.prefix}backfill"
    assert (gated.redo("backfill").state, gated.asks) == ("waiting", [("confirm", "contract")])
    assert (gated.answer("contract").state, gated.read("new")) == ("done", "1\n2\n")


@pytest.mark.parametrize(("word", "state"), [(True, "done"), (False, "failed")])
def test_a_person_has_the_last_word_on_changed_evidence(gated, word, state):
    gated.write("old", "1\n2\n")
    gated.answer("contract")
    assert (gated.answer("contract", word).state, gated.has("old")) == (state, not word)


@pytest.mark.parametrize(
    ("look", "drop"),
    [
        ({"expect": ['output == "idle"']}, {}),
        ({"returns": {"enum": ["idle"]}}, {}),
        ({"check": ["grep idle state"]}, {}),
        ({}, {"when": 'steps.look == "idle"'}),
    ],
)
def test_every_kind_of_verdict_is_tried_again_after_any_wait(shop, look, drop):
    shop.write("state", "idle")
    steps = sh("look", "cat state", effect="read", **look), step("go", ask="Go on?", needs=["look"])
    shop.start(*steps, sh("drop", needs=["look", "go"], **drop))
    shop.write("state", "busy")
    result = shop.answer("go")
    assert (shop.asks, shop.log) == ([("confirm", "drop")], [])
    assert result.steps[f"{shop.prefix}look"].output == "idle"


def test_recorded_outputs_and_confirmed_arguments_stay(shop):
    shop.write("due", "ten")
    pay = sh("pay", 'echo "$given" >> log', args={"given": "{{ steps.due }}"}, confirm=True)
    shop.start(sh("due", "cat due", effect="read"), pay)
    shop.write("due", "ninety")
    assert "would now have {" in shop.answer("pay").prompts[0].text and shop.log == []
    assert (shop.answer("pay").state, shop.log) == ("done", ["ten"])


def test_the_policy_judges_the_fresh_result(tmp_path):
    clear, paid = [True, False], []
    tools = [tool(lambda: clear.pop(0), name="vet", effect="read"), tool(lambda: paid.append(1), name="pay")]
    rule = {"tool": "pay", "after": ["vet"], "require": "after.vet"}
    project = Project(tmp_path, tools=tools, policy=[rule])
    run = go(project, plan(step("vet", "vet"), step("pay", "pay", needs=["vet"], confirm=True))).run
    project.answer(run, "pay", True)
    assert (project.resume(run).state, clear, paid) == ("failed", [], [])


@pytest.mark.parametrize(("fresh_for", "reads"), [(60, 1), (0, 2)])
def test_within_one_process_only_a_long_wait_counts(plain, monkeypatch, fresh_for, reads):
    monkeypatch.setattr(evidence, "FRESH_FOR", fresh_for)
    plain.write("old")
    plain.project.approver = ScriptedApprover()
    assert (plain.start(BACKFILL, VERIFY, CONTRACT).state, len(plain.log)) == ("done", reads)


def test_the_time_for_which_a_crashed_run_lay_still_counts(plain, monkeypatch):
    plain.write("old", "1\n")
    pause = sh("pause", CRASH, effect="read", needs=["verify"])
    contract = sh("contract", "rm old", needs=["verify"], after=["pause"])
    plain.start(BACKFILL | {"confirm": True}, VERIFY, pause, contract)
    plain.project.answer("run", "backfill", True)
    plain.crash()
    plain.write("old", "1\n2\n")
    monkeypatch.setattr(time, "time", partial(float, time.time() + 3600))
    assert (plain.resume().state, plain.asks) == ("waiting", [("confirm", "contract")])


def test_a_crash_while_evidence_is_read_again_puts_nothing_in_doubt(shop):
    shop.start(
        sh("verify", f"[ ! -e pid ] || {CRASH}", effect="read"), CONTRACT | {"run": "echo drop >> log"}
    )
    shop.project.answer("run", f"{shop.prefix}contract", True)
    shop.crash()
    assert (shop.resume().state, shop.log) == ("done", ["drop"])


def test_redo_reopens_what_follows_and_nothing_else(shop):
    a, b, aside = (sh(id, effect="idempotent") for id in ("a", "b", "aside"))
    shop.start(aside, a | {"needs": ["aside"]}, b | {"needs": ["a"]})
    assert (shop.redo("a").state, shop.log) == ("done", ["aside", "a", "b", "a", "b"])


def test_redo_keeps_the_key(shell):
    shell.start(sh("a", 'echo "$FOREPLAN_KEY" >> log', effect="idempotent"))
    shell.redo("a")
    assert len(shell.log) == 2 and len(set(shell.log)) == 1


def test_redo_voids_a_confirmation_that_was_given(gated):
    gated.project.answer("run", f"{gated.prefix}contract", True)
    assert (gated.redo("verify").state, gated.asks) == ("waiting", [("confirm", "contract")])


@pytest.mark.parametrize("run", ["true", "false", "kill -9 $$"])
def test_redo_is_refused_once_an_irreversible_step_may_have_acted(shop, run):
    shop.start(sh("a", effect="idempotent"), sh("pay", run, needs=["a"]))
    before = shop.status()
    with pytest.raises(ForeplanError, match="pay may not happen twice"):
        shop.redo("a")
    assert shop.status() == before


def test_a_redone_step_that_fails_is_run_by_its_retry(shop):
    shop.start(sh("a", "test ! -e down && echo a >> log", effect="idempotent", undo="true"))
    shop.write("down")
    assert shop.redo("a").state == "failed"
    (shop.folder / "down").unlink()
    assert (shop.resolve("a", "retry").state, shop.log) == ("done", ["a", "a"])


@pytest.mark.parametrize(("target", "state"), [("staging", "done"), ("busy", "failed"), ("bad", "failed")])
def test_the_checks_of_assumptions_and_the_acceptance_get_their_inputs(shell, target, state):
    args = {"TARGET": "{{ inputs.TARGET }}"}
    result = shell.start(
        sh("drop"),
        inputs=[{"name": "TARGET"}],
        given={"TARGET": target},
        assumptions=[{"text": "It is idle.", "check": ['test "${TARGET:-busy}" != busy'], "args": args}],
        acceptance={"check": ['test "$TARGET" = staging'], "args": args},
    )
    assert (result.state, shell.log) == (state, [] if target == "busy" else ["drop"])


def quiet(**fields):
    return {"id": "quiet", "text": "It is quiet.", "check": ["test -e quiet"], "else": "hold"} | fields


def test_hold_waits_for_a_quiet_moment_while_other_steps_go_on(shop):
    aside = sh("aside", "echo aside >> log; touch quiet", effect="idempotent")
    first = quiet(affects=["drop"], check=["test -e tried || { touch tried; false; }", "test -e quiet"])
    assert (shop.start(sh("drop"), aside, assumptions=[first]).state, shop.log) == ("done", ["aside", "drop"])


def test_hold_fails_its_steps_at_the_deadline(shop):
    assert (shop.start(sh("drop"), assumptions=[quiet(timeout="0.1s")]).state, shop.log) == ("failed", [])
    assert "did not come to hold" in shop.status().steps[f"{shop.prefix}drop"].reason
    shop.write("quiet")
    assert (shop.resolve("drop", "retry").state, shop.log) == ("done", ["drop"])


def test_hold_is_shown_and_ends_when_the_run_is_cancelled(plain):
    held = plan(sh("drop"), assumptions=[quiet()])
    plain.project.approve(held, by="tester")

    async def cancel():
        launch = await plain.project.launch(held, id="run")
        await until(lambda: "does not hold yet" in plain.status().steps["drop"].reason)
        await plain.project.acancel("run")
        return await launch.task

    assert (asyncio.run(cancel()).state, plain.log) == ("cancelled", [])


def test_the_deadline_of_a_hold_survives_a_crash(plain, monkeypatch):
    plain.write("quiet")
    check = f"test -e quiet || {{ test ! -e tried || {CRASH}; touch tried; false; }}"
    plain.start(sh("drop", confirm=True), assumptions=[quiet(check=[check], timeout="1h")])
    (plain.folder / "quiet").unlink()
    plain.project.answer("run", "drop", True)
    plain.crash()
    monkeypatch.setattr(time, "time", partial(float, time.time() + 3601))
    assert (plain.resume().state, plain.log) == ("failed", [])
