"""What an attempt did: it happened, it did not, or nobody knows; and its output is known or not."""

import os
import signal
import time
from multiprocessing import get_context

import pytest
from support.runs import go, plan, step
from support.shop import CRASH, sh

from foreplan import ABSENT, Decision, ForeplanError, Outcome, Project, tool
from foreplan.core.crashes import MOST_CRASHES
from foreplan.testing import ScriptedApprover, ScriptedExecutor, ScriptedPlanner

PAY, PAID = "echo pay >> log", "test -e log"
ONCE_KILLED = "[ -e killed ] || { touch killed; kill -9 $$; }"
GO = step("go", ask="Go on?")


@pytest.mark.parametrize("death", ["kill -9 $$", "kill -TERM $$", "sh -c 'kill -9 $$' 2>/dev/null"])
def test_a_command_that_a_signal_kills_is_in_doubt(shell, death):
    assert shell.start(sh("pay", f"{PAY}; {death}")).state == "waiting"
    assert shell.resume().state == "waiting" and shell.asks == [("doubt", "pay")]
    assert (shell.resolve("pay", "done").state, shell.log) == ("done", ["pay"])


@pytest.mark.parametrize("run", [f"{PAY}; {ONCE_KILLED}", f"{ONCE_KILLED}; {PAY}"])
def test_a_probe_settles_a_killed_step_either_way(shop, run):
    assert (shop.start(sh("pay", run, probe=PAID, retries=1)).state, shop.log) == ("done", ["pay"])


def test_a_failed_command_whose_probe_finds_the_effect_is_not_run_again(shell):
    assert shell.start(sh("pay", f"{PAY}; false", probe=PAID)).state == "failed"
    assert (shell.resolve("pay", "retry").state, shell.log) == ("failed", ["pay"])
    assert (shell.resolve("pay", "done").state, shell.log) == ("done", ["pay"])
    assert [it.acted for it in shell.project.receipts("run")] == [True]


def test_a_failed_command_whose_probe_finds_nothing_leaves_no_receipt(shell):
    assert shell.start(sh("pay", f"test -e open; {PAY}", probe=PAID)).state == "failed"
    assert shell.project.receipts("run") == []
    shell.write("open")
    assert (shell.resolve("pay", "retry").state, shell.log) == ("done", ["pay"])


@pytest.mark.parametrize("redone", [False, True])
def test_a_persons_retry_is_probed_first(shell, redone):
    pay = sh("pay", f"{PAY}; {ONCE_KILLED}", probe=f"test -e up || exit 2; {PAID}", needs=["look"])
    shell.start(sh("look", "true", effect="read"), pay)
    shell.project.resolve("run", f"{shell.prefix}pay", "retry")
    shell.write("up")
    assert ((shell.redo("look") if redone else shell.resume()).state, shell.log) == ("done", ["pay"])


def cut(**fields):
    """Killed after it has acted, with a probe that says only yes."""
    return sh("cut", f"touch r3; {ONCE_KILLED}; echo r3", probe="test -e r3", **fields)


@pytest.mark.parametrize(
    "reader",
    [
        {"args": {"given": "{{ steps.cut }}"}},
        {"args": {"given": "releases/{{ steps.cut }}"}},
        {"when": 'steps.cut == "r3"'},
        {"expect": ['steps.cut == "r3"']},
    ],
)
def test_what_reads_an_unknown_output_waits_for_a_person_to_give_it(shop, reader):
    shop.start(
        cut(), sh("use", 'echo "use$given" >> log', **reader), sh("other", "touch other", needs=["cut"])
    )
    assert (shop.resume().state, shop.asks, shop.log) == ("waiting", [("output", "cut")], [])
    assert shop.has("other")
    with pytest.raises(ForeplanError, match="--output"):
        shop.resolve("cut", "done")
    assert shop.resolve("cut", "done", output="r3").state == "done"
    assert shop.log == ["use" + reader.get("args", {}).get("given", "").replace("{{ steps.cut }}", "r3")]


def test_an_unknown_output_that_nothing_reads_holds_nothing(shop):
    assert shop.start(cut(), sh("next", needs=["cut"])).state == "done"


@pytest.mark.parametrize("own", [{"expect": ['output == "r3"']}, {"returns": {"type": "string"}}])
def test_a_step_is_not_judged_on_an_unknown_output(shop, own):
    shop.start(cut(**own))
    assert shop.asks == [("output", "cut")]
    assert shop.resolve("cut", "done", output="r3").state == "done"


@pytest.mark.parametrize(
    "reader",
    [
        {"output": "{{ steps.cut }}"},
        {"acceptance": {"check": ['test "$it" = r3'], "args": {"it": "{{ steps.cut }}"}}},
    ],
)
def test_a_plan_does_not_end_on_an_unknown_output(shop, reader):
    assert (shop.start(cut(), **reader).state, shop.asks) == ("waiting", [("output", "cut")])
    assert shop.resolve("cut", "done", output="r3").state == "done"


def test_a_parent_waits_for_an_unknown_output_of_its_child(tmp_path):
    approver = ScriptedApprover({"child": True, "output": Decision("done", output="r3")})
    project = Project(tmp_path, planner=ScriptedPlanner(plan(cut())), approver=approver)
    use = sh("use", 'echo "$it"', args={"it": "{{ steps.part.cut }}"})
    assert go(project, plan(step("part", role="planner", title="Cut"), use)).steps["use"].output == "r3"


def test_an_undo_waits_for_the_output_that_it_reads(shop):
    shop.start(cut(undo='echo "rm-$FOREPLAN_OUTPUT" >> log'))
    for _ in ("asked", "asked again"):
        assert (shop.project.undo("run").state, shop.asks, shop.log) == ("waiting", [("output", "cut")], [])
    assert (shop.resolve("cut", "done", output="r3").state, shop.log) == ("undone", ["rm-r3"])


def test_an_output_lost_in_a_crash_is_asked_for(shop):
    lost = sh("cut", f"touch r3; {CRASH}", probe="test -e r3", needs=["go"])
    shop.start(GO, lost, sh("use", 'echo "$given" >> log', args={"given": "{{ steps.cut }}"}))
    shop.project.answer("run", f"{shop.prefix}go", True)
    shop.crash()
    assert [it.command for it in shop.status().remedies] == ["foreplan resume run"]
    assert (shop.resume().state, shop.asks) == ("waiting", [("output", "cut")])
    assert (shop.resolve("cut", "done", output="r3").state, shop.log) == ("done", ["r3"])


@tool
def book() -> dict[str, int]:
    raise ConnectionError


@pytest.mark.parametrize(
    ("given", "refusal"), [({}, "--output"), ({"output": None}, "--output"), ({"output": "B-1"}, "book")]
)
def test_done_by_hand_needs_an_output_of_the_right_type_if_it_is_read(tmp_path, given, refusal):
    project = Project(tmp_path, tools=[book])
    run = go(
        project, plan(step("book", "book"), sh("mail", 'echo "$n"', args={"n": "{{ steps.book.n }}"}))
    ).run
    with pytest.raises(ForeplanError, match=refusal):
        project.resolve(run, "book", "done", **given)
    project.resolve(run, "book", "done", output={"n": 7})
    assert project.resume(run).steps["mail"].output == "7"


def test_an_output_that_does_not_fit_returns_is_refused_before_it_is_final(shell):
    shell.start(sh("count", "kill -9 $$", returns={"type": "integer"}))
    with pytest.raises(ForeplanError, match="returns"):
        shell.resolve("count", "done", output="many")
    assert shell.resolve("count", "done", output=3).state == "done"


def die(*args, **fields):
    with open("deaths", "a") as file:
        file.write("x")
    os.kill(os.getpid(), signal.SIGKILL)


def doomed():
    die()


def fine():
    return "fine"


def lost():
    raise ConnectionError


DOOMED = {
    "a read": (tool(doomed, name="it", effect="read"), {}),
    "an idempotent call": (tool(doomed, name="it", effect="idempotent"), {}),
    "a call that its probe never finds": (tool(doomed, name="it", probe=lambda: ABSENT), {}),
    "a probe": (tool(lost, name="it", probe=doomed), {}),
    "a check": (tool(fine, name="it", probe=fine), {"check": ["printf x >> deaths; kill -9 $(cat pid)"]}),
}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("what", DOOMED)
def test_what_keeps_killing_the_process_is_put_to_a_person(tmp_path, what):
    it, fields = DOOMED[what]

    def start():
        (tmp_path / "pid").write_text(str(os.getpid()))
        go(Project(tmp_path, tools=[it]), plan(step("s", "it", **fields)), id="run")

    for _ in range(MOST_CRASHES + 3):
        (process := get_context("fork").Process(target=start)).start()
        process.join(60)
    with Project(tmp_path, tools=[it]) as project:
        result = project.status("run")
        assert len(project.receipts("run")) == (what == "a check")
    assert (result.state, [it.kind for it in result.prompts]) == ("waiting", ["doubt"])
    assert len((tmp_path / "deaths").read_text()) == MOST_CRASHES


@pytest.mark.parametrize("no", [False, "no", " No "])
def test_a_no_that_nothing_reads_fails_its_step(shell, no):
    shell.start(GO, sh("deploy", needs=["go"]))
    assert (shell.answer("go", no).state, shell.state("go"), shell.log) == ("failed", "failed", [])
    assert shell.resolve("go", "retry").state == "waiting"
    assert (shell.answer("go").state, shell.log) == ("done", ["deploy"])


@pytest.mark.parametrize(
    ("own", "reader", "top"),
    [
        ({}, {"when": "steps.go"}, {}),
        ({}, {"args": {"it": "{{ steps.go }}"}}, {}),
        ({"expect": ["true"]}, {}, {}),
        ({}, {}, {"output": "{{ steps.go }}"}),
    ],
)
def test_a_no_that_is_read_is_an_answer(shell, own, reader, top):
    shell.start(GO | own, sh("next", needs=["go"], **reader), **top)
    assert shell.answer("go", False).state == "done"


@pytest.mark.parametrize(("more", "state"), [([], "done"), ([sh("deploy", needs=["go"])], "failed")])
def test_a_parent_reads_a_no_too_late_for_the_steps_of_its_child(tmp_path, more, state):
    approver = ScriptedApprover({"child": True, "ask": False})
    project = Project(tmp_path, planner=ScriptedPlanner(plan(GO, *more)), approver=approver)
    top = plan(step("part", role="planner", title="Ask"), output="{{ steps.part }}", on_failure="stop")
    assert go(project, top).state == state and not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    ("follower", "state"),
    [
        (sh("ship", needs=["judge"]), "failed"),
        (sh("ship", when="steps.judge.ok"), "done"),
        (step("mend", role="executor", title="Mend it", needs=["judge"]), "done"),
    ],
)
def test_a_reviewers_no_fails_with_its_findings_unless_it_is_taken_up(tmp_path, follower, state):
    executor = ScriptedExecutor({"judge": Outcome(output={"ok": False, "findings": ["It is not fixed."]})})
    judge = step("judge", role="reviewer", title="Judge it")
    result = go(Project(tmp_path, executor=executor), plan(judge, follower, on_failure="stop"))
    assert result.state == state and "ship" not in [it.id for it in executor.attempts]
    assert ("It is not fixed." in result.steps["judge"].reason) == (state == "failed")


def test_an_answer_after_the_deadline_is_refused(shell):
    shell.start(GO | {"timeout": "1h"}, sh("ship", needs=["go"]))
    later = shell.status().prompts[0].expires + 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        assert (shell.asks, shell.state("go")) == ([], "failed") and "expired" in shell.reason
        with pytest.raises(ForeplanError, match="nobody answered within 1h"):
            shell.answer("go")
        assert (shell.resume().state, shell.log) == ("failed", [])


def test_an_answer_in_time_counts_however_late_the_run_resumes(shell, monkeypatch):
    shell.start(GO | {"timeout": "1h"}, sh("ship", needs=["go"]))
    later = shell.status().prompts[0].expires + 1
    shell.project.answer("run", f"{shell.prefix}go", True)
    monkeypatch.setattr(time, "time", lambda: later)
    assert (shell.resume().state, shell.log) == ("done", ["ship"])
