import asyncio
import itertools
import subprocess
import threading
import uuid
from typing import Any

import pytest
from support.runs import go, plan, python, states, step, until, wait_until

from foreplan import ABSENT, Failed, ForeplanError, Outcome, PlanError, Project, Retry, tool
from foreplan.testing import ScriptedApprover, ScriptedExecutor, ScriptedPlanner


class Bank:
    """Tools with real effects, counted apart from the journal."""

    def __init__(self):
        self.paid, self.refunded, self.trouble = [], [], {}

        def mishap(what):
            if error := self.trouble.pop(what, None):
                raise error

        def pay(to: str):
            mishap(f"before {to}")
            self.paid.append(to)
            mishap(f"after {to}")
            return {"to": to}

        def refund(output, to):
            mishap(f"before refund {to}")
            self.refunded.append(to)
            mishap(f"after refund {to}")

        def find(to):
            mishap(f"probe {to}")
            return {"to": to} if to in self.paid else ABSENT

        def vet(to: str):
            return {"clear": to != "crook"}

        self.tools = [
            tool(undo=refund)(pay),
            tool(name="pay_probed", undo=refund, probe=find)(pay),
            tool(name="post")(pay),
            tool(effect="read")(vet),
        ]


@pytest.fixture
def bank():
    return Bank()


def pay(id, tool="pay", to=None, **fields):
    return step(id, tool, args={"to": to or id}, **fields)


@pytest.mark.parametrize(
    ("verdict", "paid"), [("done", ["a", "b"]), ("retry", ["a", "a", "b"]), ("failed", ["a"])]
)
def test_a_tool_that_acts_and_then_raises_is_in_doubt_until_a_person_says(tmp_path, bank, verdict, paid):
    bank.trouble["after a"] = ConnectionError("reset")
    project = Project(tmp_path, tools=bank.tools)
    run = go(project, plan(pay("a"), pay("b", needs=["a"]))).run
    result = project.resume(run)
    assert (result.state, states(result), bank.paid) == ("waiting", {"a": "in_doubt", "b": "pending"}, ["a"])
    project.resolve(run, "a", verdict, output={"to": "a"} if verdict == "done" else None, by="lead")
    assert project.resume(run).state == ("failed" if verdict == "failed" else "done")
    assert bank.paid == paid


def test_a_blanket_yes_settles_no_doubt(tmp_path, bank):
    bank.trouble["after a"] = ConnectionError()
    result = Project(tmp_path, tools=bank.tools, approver=ScriptedApprover()).run(plan(pay("a")))
    assert (result.steps["a"].state, bank.paid) == ("in_doubt", ["a"])


@pytest.mark.parametrize(("when", "attempts", "settled_by"), [("before", 2, None), ("after", 1, "probe")])
def test_a_probe_settles_doubt_either_way(tmp_path, bank, when, attempts, settled_by):
    bank.trouble[f"{when} a"] = ConnectionError()
    project = Project(tmp_path, tools=bank.tools)
    result = go(project, plan(pay("a", "pay_probed")))
    assert (result.state, result.steps["a"].attempts, bank.paid) == ("done", attempts, ["a"])
    assert [receipt.settled_by for receipt in project.receipts(result.run)] == [settled_by]


@pytest.mark.parametrize(
    ("returns", "found", "state"),
    [(int, None, "in_doubt"), (int, False, "in_doubt"), (Any, None, "in_doubt"), (None, None, "done")],
)
def test_a_probes_none_is_a_finding_only_if_the_tool_could_have_given_it(tmp_path, returns, found, state):
    @tool(probe=lambda: found)
    def pay() -> returns:
        raise ConnectionError

    assert go(Project(tmp_path, tools=[pay]), plan(step("a", "pay"))).steps["a"].state == state


def test_a_service_probes_and_undoes_on_its_own_loop(tmp_path):
    loops = {}

    def noting(phase, result):
        async def call():
            loops[phase] = asyncio.get_running_loop()
            if isinstance(result, Exception):
                raise result

        return call

    lost = noting("probe", ConnectionError())
    pay = tool(name="pay", undo=noting("undo", None), probe=lost)(noting("act", ConnectionError()))
    project = Project(tmp_path, tools=[pay], approver=ScriptedApprover())

    async def service():
        await project.arun(plan(step("a", "pay")), id="r")
        await project.aresolve("r", "a", "done")
        assert (await project.acancel("r")).state == "cancelled"
        assert (await project.aundo("r")).state == "undone"
        assert loops == dict.fromkeys(["act", "probe", "undo"], asyncio.get_running_loop())

    asyncio.run(service())


def test_an_undo_claims_only_the_receipt_that_it_was_given(tmp_path):
    project = Project(tmp_path)
    add = 'echo x >> log; grep -c x log; test "$FOREPLAN_ATTEMPT" = 2'
    run = go(project, plan(step("a", run=add, undo='echo "$FOREPLAN_OUTPUT" >> undone'))).run
    project.resolve(run, "a", "retry")
    project.resume(run)
    result = project.undo(run)
    assert result.state == "undone" and "Cannot be undone: a (attempt 1)" in result.reason
    assert [receipt.undone_at is not None for receipt in project.receipts(run)] == [False, True]
    assert (tmp_path / "undone").read_text().split() == ["2"]


def test_a_probe_that_cannot_tell_leaves_the_doubt_and_is_tried_again_on_resume(tmp_path, bank):
    bank.trouble |= {"after a": ConnectionError(), "probe a": OSError("down")}
    project = Project(tmp_path, tools=bank.tools)
    result = go(project, plan(pay("a", "pay_probed")))
    assert result.steps["a"].state == "in_doubt"
    assert (project.resume(result.run).state, bank.paid) == ("done", ["a"])


def test_a_once_tool_that_hangs_is_in_doubt_and_not_repeated(tmp_path):
    release, calls = threading.Event(), []

    @tool
    def hang():
        calls.append(1)
        release.wait(60)

    project = Project(tmp_path, tools=[hang])
    result = go(project, plan(step("a", "hang", timeout=0.3)))
    assert (project.resume(result.run).steps["a"].state, calls) == ("in_doubt", [1])
    release.set()


def test_a_once_tool_whose_process_is_killed_is_in_doubt(tmp_path):
    (tmp_path / "foreplan.toml").write_text('tools = ["t.py"]')
    (tmp_path / "t.py").write_text(
        "import os\nfrom foreplan import tool\n@tool\ndef act():\n"
        "    open('log', 'a', buffering=1).write('x\\n')\n    os.kill(os.getpid(), 9)\n"
    )
    plan(step("a", "act")).save(tmp_path / "p.md")
    project = Project(tmp_path)
    project.approve(tmp_path / "p.md")
    assert python(tmp_path, "import foreplan; foreplan.Project().run('p.md')").wait() == -9
    assert (project.status("p").state, project.status("p").steps["a"].state) == ("interrupted", "in_doubt")
    project.resolve("p", "a", "done", output=7)
    assert project.resume("p").steps["a"].output == 7
    assert (tmp_path / "log").read_text() == "x\n"


def test_a_receipt_is_final_so_a_retry_repeats_only_the_checks(tmp_path, bank):
    project = Project(tmp_path, tools=bank.tools, approver=ScriptedApprover())
    result = go(project, plan(pay("a", check=["test -e ok"], confirm=True)))
    assert result.state == "failed"
    project.resolve(result.run, "a", "done")
    assert project.resume(result.run).state == "failed"
    (tmp_path / "ok").touch()
    project.resolve(result.run, "a", "retry")
    assert (project.resume(result.run).state, bank.paid) == ("done", ["a"])
    (receipt,) = project.receipts(result.run)
    assert (receipt.tool, receipt.args, receipt.output, receipt.version) == (
        "pay",
        {"to": "a"},
        {"to": "a"},
        1,
    )
    assert (receipt.approved_by, receipt.confirmed_by) == ("tester", "script")


def test_a_once_command_that_exits_non_zero_leaves_a_receipt_and_is_not_retried(tmp_path):
    project = Project(tmp_path)
    result = go(project, plan(step("a", run="echo x >> log; exit 3")))
    assert (result.state, (tmp_path / "log").read_text()) == ("failed", "x\n")
    assert [receipt.ok for receipt in project.receipts(result.run)] == [False]


@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_three_gates_answered_in_any_order_across_restarts(tmp_path, bank, order):
    run = go(Project(tmp_path, tools=bank.tools), plan(*(pay(id, confirm=True) for id in "abc"))).run
    for id in order:
        Project(tmp_path).answer(run, id, id != "b")
        with pytest.raises(ForeplanError, match="already answered"):
            Project(tmp_path).answer(run, id, True)
        result = Project(tmp_path, tools=bank.tools).resume(run)
    assert states(result) == {"a": "done", "b": "failed", "c": "done"}
    assert bank.paid == [id for id in order if id != "b"]


def test_a_confirmation_is_void_once_the_arguments_change(tmp_path, bank):
    project = Project(tmp_path, tools=bank.tools)
    shown = go(project, plan(pay("a", to="ann", confirm=True)), id="r").prompts[0]
    project.answer("r", "a", True)
    result = go(project, plan(pay("a", to="bob", confirm=True)), id="r")
    assert (result.state, result.prompts[0].args, bank.paid) == ("waiting", {"to": "bob"}, [])
    with pytest.raises(ForeplanError, match="have changed"):
        project.answer("r", "a", True, digest=shown.digest)


def test_a_refusal_is_never_replanned(tmp_path, bank):
    planner = ScriptedPlanner()
    project = Project(tmp_path, tools=bank.tools, planner=planner, approver=ScriptedApprover({"a": False}))
    assert (go(project, plan(pay("a", confirm=True))).state, planner.requests) == ("failed", [])


RULE = {
    "tool": "pay",
    "after": ["vet"],
    "require": "after.vet.clear",
    "never_after": ["post"],
    "same": ["to"],
}


def test_policy_is_checked_before_approval_and_on_the_real_arguments(tmp_path, bank):
    project = Project(tmp_path, tools=bank.tools, policy=[RULE])
    with pytest.raises(PlanError, match="vet"):
        project.approve(plan(pay("a")))
    who = "{{ inputs.who }}"
    steps = plan(pay("v", "vet", who), pay("a", to=who, needs=["v"]), inputs=[{"name": "who"}])
    go(project, plan(pay("spurned", "post")))
    results = {who: go(project, steps, inputs={"who": who}).state for who in ("ann", "crook", "spurned")}
    assert results == {"ann": "done", "crook": "failed", "spurned": "failed"}
    assert bank.paid == ["spurned", "ann"]


def test_a_step_marked_done_by_hand_satisfies_no_policy(tmp_path, bank):
    @tool(effect="read")
    def vet(to: str):
        raise Failed("the service is gone")

    project = Project(tmp_path, tools=[*bank.tools[:3], vet], policy=[RULE])
    run = go(project, plan(pay("v", "vet", "a"), pay("a", needs=["v"]))).run
    project.resolve(run, "v", "done", output={"clear": True})
    assert (project.resume(run).steps["a"].state, bank.paid) == ("failed", [])


def test_a_call_that_did_not_happen_is_not_counted_but_one_in_doubt_or_undone_is(tmp_path, bank):
    bank.trouble |= {"before a": Retry(after=0), "before b": Failed(), "after c": OSError()}
    project = Project(tmp_path, tools=bank.tools, policy=[{"tool": "pay", "max_calls": 1, "same": ["to"]}])
    project.undo(go(project, plan(pay("a"), pay("b"))).run)
    go(project, plan(pay("c")))
    result = go(project, plan(pay("a"), pay("b"), pay("c"), goal="Try them all again."))
    assert states(result) == {"a": "failed", "b": "done", "c": "failed"}


def test_max_calls_holds_across_renamed_plans_new_runs_and_racing_processes(tmp_path):
    rule = '[[policy]]\ntool = "offer"\nmax_calls = 1\nsame = ["who"]\n'
    (tmp_path / "foreplan.toml").write_text(f'tools = ["t.py"]\n{rule}')
    (tmp_path / "t.py").write_text(
        "from foreplan import tool\n@tool\ndef offer(who: int | str):\n"
        "    with open('log', 'a') as log:\n        print(who, file=log)\n"
    )
    project = Project(tmp_path)
    for n in range(4):
        steps = (step(f"s{who}", "offer", args={"who": str(who) if n % 2 else who}) for who in range(20))
        plan(*steps, goal=f"Plan {n}.").save(tmp_path / f"p{n}.md")
        project.approve(tmp_path / f"p{n}.md")
    code = "import sys, foreplan; p = foreplan.Project(); print(flush=True); input(); p.run(sys.argv[1])"
    racers = [
        python(tmp_path, code, f"p{n}.md", stdin=subprocess.PIPE, stdout=subprocess.PIPE) for n in range(4)
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert [racer.communicate() and racer.returncode for racer in racers] == [0] * 4
    assert project.run(tmp_path / "p0.md", again=True).state == "failed"
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(20))


def test_a_failure_rolls_back_in_reverse_order_after_the_always_steps(tmp_path, bank):
    bank.trouble["before c"] = Failed("declined")
    chain = [pay("a"), pay("mail", "post", needs=["a"]), pay("b", needs=["mail"]), pay("c", needs=["b"])]
    rest = [pay("d", needs=["c"]), pay("tidy", "post", after=["d"], always=True)]
    project = Project(tmp_path, tools=bank.tools)
    result = go(project, plan(*chain, *rest, on_failure="undo"))
    assert (result.state, bank.paid, bank.refunded) == ("undone", ["a", "mail", "b", "tidy"], ["b"])
    assert "Cannot be undone: mail, tidy\nKept, because mail depended on it: a" in result.reason
    assert (project.undo(result.run, force=True).state, bank.refunded) == ("undone", ["b", "a"])


def test_undo_stops_upstream_of_one_that_fails_and_can_be_asked_for_again(tmp_path, bank):
    bank.trouble["before refund b"] = Failed("closed")
    project = Project(tmp_path, tools=bank.tools, lanes=1)
    run = go(project, plan(pay("other"), pay("a"), pay("b", needs=["a"]), pay("c", needs=["b"]))).run
    result = project.undo(run)
    assert (result.state, bank.refunded) == ("failed", ["c", "other"])
    assert "Not undone: a, b" in result.reason
    assert (project.undo(run).state, bank.refunded) == ("undone", ["c", "other", "b", "a"])
    assert project.undo(run).state == "undone"
    assert len(bank.refunded) == 4


def test_an_undo_in_doubt_is_not_repeated_though_the_probe_still_finds_the_payment(tmp_path, bank):
    bank.trouble["after refund b"] = ConnectionError()
    project = Project(tmp_path, tools=bank.tools)
    run = go(project, plan(pay("a"), pay("b", "pay_probed", needs=["a"]))).run
    assert (states(project.undo(run)), bank.refunded) == ({"a": "done", "b": "in_doubt"}, ["b"])
    with pytest.raises(ForeplanError, match="in doubt"):
        project.undo(run)
    project.resolve(run, "b", "done")
    assert (project.resume(run).state, bank.refunded) == ("undone", ["b", "a"])


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_stopping_ends_repeatable_steps_and_lets_once_calls_finish(tmp_path, how):
    started, stopped = [], asyncio.Event()

    @tool
    async def send():
        started.append("send")
        await stopped.wait()

    @tool(effect="read")
    async def think():
        started.append("think")
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    project = Project(tmp_path, tools=[send, think])
    steps = plan(step("a", "send"), step("b", "think"), step("c", "send", needs=["a"]))
    project.approve(steps)

    async def main():
        task = asyncio.create_task(project.arun(steps, id="r"))
        await until(lambda: len(started) == 2)
        with pytest.raises(ForeplanError, match="is running"):
            await project.aundo("r")
        await project.acancel("r") if how == "cancel" else task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    result = project.status("r")
    assert result.state == {"cancel": "cancelled", "interrupt": "interrupted"}[how]
    assert (states(result), len(started)) == ({"a": "done", "b": "pending", "c": "pending"}, 2)


def test_after_a_cancel_checks_finish_and_an_undo_covers_a_step_that_was_cut_off(tmp_path):
    drain = "echo drain >> log; test $FOREPLAN_ATTEMPT = 2 || sleep 60"
    send = "touch sending; while ! grep -q drain log || ! test -e go; do sleep 0.02; done"
    steps = plan(
        step("drain", run=drain, effect="idempotent", undo="sleep 0.1; echo restore >> log"),
        step("send", run=send, check=["sleep 0.1"]),
        assumptions=[{"text": "So.", "check": ["true"]}],
    )
    project = Project(tmp_path)
    project.approve(steps)

    async def main():
        task = asyncio.create_task(project.arun(steps, id="r"))
        await until(lambda: (tmp_path / "log").exists() and (tmp_path / "sending").exists())
        await project.acancel("r")
        (tmp_path / "go").touch()
        return await task

    assert states(asyncio.run(main())) == {"drain": "pending", "send": "done"}
    assert project.undo("r").state == "undone"
    assert (tmp_path / "log").read_text().split() == ["drain", "drain", "restore"]


def test_a_receipts_output_cannot_be_replaced_to_satisfy_a_policy(tmp_path, bank):
    project = Project(tmp_path, tools=bank.tools)
    run = go(project, plan(pay("a", expect=["output.to == 'b'"]))).run
    with pytest.raises(ForeplanError, match="final"):
        project.resolve(run, "a", "done", output={"to": "b"})


def test_a_tool_whose_output_is_refused_is_not_called_again(tmp_path):
    calls = []
    project = Project(tmp_path, tools=[tool(name="send")(lambda: calls.append(1) or "x" * (2**26 + 1))])
    result = go(project, plan(step("a", "send")))
    project.resolve(result.run, "a", "retry")
    assert (result.state, project.resume(result.run).state, calls) == ("failed", "done", [1])


def test_a_cancelled_run_names_its_step_in_doubt(tmp_path, bank):
    bank.trouble["after a"] = OSError()
    project = Project(tmp_path, tools=bank.tools)
    assert 'step "a" is in doubt' in project.cancel(go(project, plan(pay("a"))).run).reason


@pytest.mark.parametrize(
    ("reply", "state"), [(True, "done"), (3, "waiting"), (asyncio.CancelledError(), "waiting")]
)
def test_odd_values_from_a_tool_or_an_approver_harm_no_run(tmp_path, bank, reply, state):
    class Approver:
        async def decide(self, prompt):
            if isinstance(reply, BaseException):
                raise reply
            return reply

    bank.trouble |= {"before a": Retry(after="0.01"), "before b": Retry(after="soon")}
    project = Project(tmp_path, tools=bank.tools, approver=Approver())
    result = go(project, plan(pay("a"), pay("b"), pay("c", confirm=True)))
    assert states(result) == {"a": "done", "b": "done", "c": state}


def test_a_run_can_be_undone_while_its_notifications_are_still_going_out(tmp_path, bank):
    notify = ["sh", "-c", "test -e first && exit; touch first; while ! test -e go; do sleep 0.02; done"]
    project, steps = Project(tmp_path, tools=bank.tools, notify=notify), plan(pay("a"))
    project.approve(steps)

    async def main():
        task = asyncio.create_task(project.arun(steps, id="r"))
        await until((tmp_path / "first").exists)
        result = await project.aundo("r")
        (tmp_path / "go").touch()
        await task
        return result

    assert (asyncio.run(main()).state, bank.refunded) == ("undone", ["a"])


def test_a_call_that_ends_after_its_timeout_is_not_repeated_on_an_earlier_verdict(tmp_path):
    release, paid = threading.Event(), []

    @tool
    def slow():
        release.wait(60)
        paid.append(1)
        return "paid"

    def nothing_yet(prompt):
        release.set()
        return "retry"

    project = Project(tmp_path, tools=[slow], approver=ScriptedApprover({"doubt": nothing_yet}))
    result = go(project, plan(step("a", "slow", timeout=0.3)))
    assert (result.steps["a"].output, paid, len(project.receipts(result.run))) == ("paid", [1], 1)


def test_nobody_may_say_that_a_call_did_not_happen_while_it_still_runs(tmp_path):
    release = threading.Event()
    project = Project(tmp_path, tools=[tool(name="slow")(lambda: release.wait(60))])
    run = go(project, plan(step("a", "slow", timeout=0.3))).run
    for verdict in ("retry", "failed"):
        with pytest.raises(ForeplanError, match="still running"):
            Project(tmp_path).resolve(run, "a", verdict)
    release.set()
    wait_until(lambda: not any((tmp_path / ".foreplan/threads").iterdir()))
    Project(tmp_path).resolve(run, "a", "failed")


def test_a_policy_counts_one_uuid_however_it_is_spelt(tmp_path):
    offers, who = [], "8f14e45f-ceea-467f-a0e6-1b2c3d4e5f60"

    @tool
    def offer(to: uuid.UUID):
        offers.append(to)

    project = Project(tmp_path, tools=[offer], policy=[{"tool": "offer", "max_calls": 1, "same": ["to"]}])
    for spelling in (who, who.upper(), who.replace("-", ""), f"{{{who}}}", f"urn:uuid:{who}"):
        go(project, plan(step("a", "offer", args={"to": spelling})))
    assert offers == [uuid.UUID(who)]


def test_a_rollback_names_a_repeatable_command_that_failed_half_way(tmp_path):
    half = step("a", run="touch made; false", effect="idempotent", undo="rm made", retries=0)
    result = go(Project(tmp_path), plan(half, on_failure="undo"))
    assert "May have acted, and not undone: a" in result.reason


def test_a_cancelled_run_stays_cancelled_when_its_doubt_is_settled(tmp_path):
    project = Project(tmp_path, executor=ScriptedExecutor({"a": ConnectionError()}))
    run = go(project, plan(step("a", run="true"))).run
    project.cancel(run)
    project.resolve(run, "a", "done")
    result = project.status(run)
    assert (result.state, states(result)) == ("cancelled", {"a": "done"})


def test_doubt_about_an_undo_is_not_taken_for_doubt_about_a_later_attempt(tmp_path):
    undos = []

    class Losing:
        async def execute(self, attempt):
            if attempt.phase == "undo":
                undos.append(attempt.id)
            elif attempt.number == 1:
                return Outcome("exited")
            raise ConnectionError

    project = Project(tmp_path, executor=Losing())
    run = go(project, plan(step("a", run="true", undo="true"))).run
    project.resolve(run, "a", "retry")
    project.resume(run)
    project.resolve(run, "a", "failed")
    assert "whether it acted" in project.undo(run).prompts[0].text
    project.resolve(run, "a", "done")
    assert "its undo may or may not" in project.resume(run).prompts[0].text
    project.resolve(run, "a", "done")
    assert (project.resume(run).state, undos, len(project.receipts(run))) == ("undone", ["a"], 1)


def test_an_approvers_reply_that_does_not_fit_is_noted(tmp_path):
    ask = step("n", ask="How many?", returns={"type": "integer"})
    result = Project(tmp_path, approver=ScriptedApprover()).run(plan(ask))
    assert result.state == "waiting" and "does not fit" in result.notes[0]
