"""An `always` step runs however the run ends, and again if what it cleans up comes back."""

import asyncio

import pytest
from support.runs import step, until
from support.shop import CRASH, sh

from foreplan import ForeplanError

CLOSE, GO = sh("close"), step("go", ask="Go on?", needs=["close"])
MIGRATE = sh("migrate", needs=["go"])


def reopen(**fields):
    return sh("reopen", **{"after": ["migrate"], "always": True} | fields)


@pytest.mark.parametrize(("how", "state"), [("cancel", "cancelled"), ("undo", "undone")])
def test_it_runs_though_the_steps_in_its_after_never_began(shop, how, state):
    shop.start(CLOSE, GO, MIGRATE, reopen())
    assert (getattr(shop.project, how)("run").state, shop.log) == (state, ["close", "reopen"])


def test_it_does_not_run_if_nothing_had_begun(shop):
    shop.start(CLOSE | {"confirm": True}, GO, MIGRATE, reopen())
    assert (shop.project.cancel("run").state, shop.log) == ("cancelled", []) and "reopen" not in shop.reason


def test_cancel_now_skips_it_and_names_it(shop):
    shop.start(CLOSE, GO, MIGRATE, reopen())
    assert (shop.project.cancel("run", now=True).state, shop.log) == ("cancelled", ["close"])
    assert "Not cleaned up: reopen" in shop.reason


def test_its_gate_holds_a_cancelled_run_open(shop):
    shop.start(CLOSE, GO, MIGRATE, reopen(confirm=True))
    assert (shop.project.cancel("run").state, shop.asks) == ("waiting", [("confirm", "reopen")])
    assert (shop.answer("reopen").state, shop.log) == ("cancelled", ["close", "reopen"])


def test_one_that_fails_in_a_cancelled_run_is_named_and_can_be_retried(shop):
    shop.start(CLOSE, GO, MIGRATE, reopen(run="test -e up", effect="idempotent"))
    assert shop.project.cancel("run").state == "cancelled" and "Not cleaned up: reopen" in shop.reason
    shop.write("up")
    assert shop.resolve("reopen", "retry").state == "cancelled" and "Not cleaned" not in shop.reason


def test_a_crash_in_the_clean_up_does_not_lose_it(shop):
    shop.start(CLOSE, GO, MIGRATE, reopen(run=CRASH, effect="idempotent"))
    shop.crash("cancel('run')")
    assert (shop.resume().state, shop.state("reopen")) == ("cancelled", "done")


@pytest.mark.parametrize(
    "otherwise", [{}, {"else": "fail"}, {"else": "cancel"}, {"else": "hold", "timeout": "0.1s"}]
)
@pytest.mark.parametrize("on_failure", ["replan", "stop", "undo"])
def test_a_broken_assumption_stops_the_work_and_not_the_clean_up(shell, otherwise, on_failure):
    healthy = {"text": "The replica is healthy.", "check": ["test ! -e log"]} | otherwise
    steps = CLOSE, sh("migrate", needs=["close"]), reopen()
    assert shell.start(*steps, assumptions=[healthy], on_failure=on_failure).state != "done"
    assert shell.log == ["close", "reopen"]


UP = sh("up", "test -e quota && echo up >> log", effect="idempotent")


def down(**fields):
    return sh("down", **{"after": ["work"], "always": True, "effect": "idempotent"} | fields)


def test_a_retry_reopens_it(shop):
    shop.start(UP, sh("work", needs=["up"]), down())
    assert f"The clean-up {shop.prefix}down has run since" in shop.status().remedies[0].problem
    shop.write("quota")
    assert (shop.resolve("up", "retry").state, shop.log) == ("done", ["down", "up", "work", "down"])


def test_a_reopened_clean_up_has_a_new_key(shell):
    shell.start(UP, sh("work", "true", needs=["up"]), down(run='echo "$FOREPLAN_KEY" >> keys'))
    shell.write("quota")
    shell.resolve("up", "retry")
    assert len(set(shell.read("keys").split())) == 2


@pytest.mark.parametrize(("word", "state", "last"), [(True, "done", "down"), (False, "failed", "work")])
def test_a_once_clean_up_is_put_to_a_person_the_second_time(shop, word, state, last):
    shop.start(UP, sh("work", needs=["up"]), down(effect="once"))
    shop.write("quota")
    assert (shop.resolve("up", "retry").state, shop.asks) == ("waiting", [("confirm", "down")])
    assert (shop.answer("down", word).state, shop.log[-1]) == (state, last)
    assert ("Not cleaned up: down" in shop.reason) != word


@pytest.mark.parametrize(
    "idle",
    [{"when": "steps.up != null", "after": ["up", "work"]}, {"run": "test -e log && echo down >> log"}],
)
def test_one_that_was_skipped_or_failed_for_want_of_anything_to_clean_is_reopened(shop, idle):
    shop.start(UP, sh("work", needs=["up"]), down(**idle))
    shop.write("quota")
    assert (shop.resolve("up", "retry").state, shop.log) == ("done", ["up", "work", "down"])


def test_a_retry_that_only_reads_reopens_nothing(shop):
    shop.start(sh("work", "test -e quota", effect="read"), down())
    shop.write("quota")
    assert (shop.resolve("work", "retry").state, shop.log) == ("done", ["down"])


def test_a_retry_that_is_settled_after_a_crash_reopens_it(shell):
    up = sh("work", f"test -e quota; touch there; {CRASH}", probe="test -e there && echo it")
    shell.start(up, down())
    shell.write("quota")
    shell.project.resolve("run", f"{shell.prefix}work", "retry")
    shell.crash()
    with pytest.raises(ForeplanError, match="is done"):  # its probe has said so first
        shell.project.resolve("run", f"{shell.prefix}work", "done")
    assert (shell.resume().state, shell.log) == ("done", ["down", "down"])


def test_a_retry_that_is_interrupted_does_not_end_the_run_as_done(plain):
    hold = "test -e quota; touch there; until [ -e on ]; do sleep 0.01; done"
    plain.start(sh("work", hold), down())
    plain.write("quota")
    plain.project.resolve("run", "work", "retry")

    async def interrupt():
        task = asyncio.create_task(plain.project.aresume("run"))
        await until(lambda: plain.has("there"))
        task.cancel()
        await asyncio.sleep(0)
        plain.write("on")
        await asyncio.wait([task])

    asyncio.run(interrupt())
    assert plain.status().state == "interrupted"
    assert (plain.resume().state, plain.log) == ("done", ["down", "down"])


RELEASE = sh(
    "release", 'echo "rm-$given" >> log', args={"given": "{{ steps.rent }}"}, after=["rent"], always=True
)


def test_it_gets_the_output_of_a_step_that_acted_and_failed_its_checks(shop):
    shop.start(sh("rent", "echo m1", check=["false"]), RELEASE)
    assert shop.log == ["rm-m1"]


def test_it_is_not_given_nothing_for_a_command_that_may_have_acted(shell):
    shell.start(sh("rent", "false"), RELEASE)
    assert (shell.asks, shell.log) == ([("doubt", "rent")], [])
    assert (shell.resolve("rent", "done", output="m1").state, shell.log) == ("failed", ["rm-m1"])


WORK = sh("work", "test -e quota && echo work >> log", effect="idempotent", needs=["close"])


def test_a_retry_does_not_work_without_the_set_up_that_the_clean_up_took_down(shop):
    shop.start(CLOSE | {"effect": "idempotent"}, WORK, down())
    shop.write("quota")
    result = shop.resolve("work", "retry")
    assert (shop.asks, shop.log) == ([("confirm", "work")], ["close", "down"])
    assert result.remedies[0].command == f"foreplan redo run {shop.prefix}close"
    assert (shop.redo("close").state, shop.log[2:]) == ("done", ["close", "work", "down"])


def test_a_person_vouches_for_the_set_up_once_for_each_clean_up(shop):
    shop.start(CLOSE, WORK, sh("more", needs=["work", "close"]), down(after=["more"]))
    shop.resolve("work", "retry")
    assert shop.answer("work").state == "failed"
    shop.write("quota")
    assert shop.resolve("work", "retry").remedies[0].when == "if all that it needs is in place"
    assert (shop.answer("work").state, shop.log) == (
        "done",
        ["close", "down", "down", "work", "more", "down"],
    )


def test_a_step_that_an_edit_puts_in_place_of_the_failed_one_is_asked_about_too(plain):
    plain.start(CLOSE, WORK, down())
    plain.start(CLOSE, sh("work", needs=["close"]), down())
    assert (plain.asks, plain.log) == ([("confirm", "work")], ["close", "down"])
