"""What a run must keep to when its plan, its settings or a person's mind change along the way."""

import asyncio
import subprocess

import pytest
from support.repos import make_repo
from support.runs import events, go, plan, python, states, step, until, wait_until

from foreplan import Blocked, ForeplanError, PlanError, Project, tool
from foreplan.core import events as ev
from foreplan.testing import ScriptedApprover, ScriptedExecutor, ScriptedPlanner

GATE = step("gate", ask="Go?")
PAY = step("pay", run="echo paid >> log", needs=["gate"])
WHO = [{"name": "who"}]


def saved(folder, *steps, **fields):
    plan(*steps, **fields).save(folder / "p.md")
    return folder / "p.md"


def test_a_changed_default_makes_no_new_run(tmp_path):
    def file(default):
        return saved(
            tmp_path, step("pay", run="echo paid >> log"), inputs=[*WHO, {"name": "note", "default": default}]
        )

    project = Project(tmp_path)
    go(project, file("old"), inputs={"who": "17"})
    with pytest.raises(ForeplanError, match="--again"):
        go(project, file("new"), inputs={"who": "17"})
    assert (tmp_path / "log").read_text() == "paid\n"
    assert project.run(file("new"), {"who": "17"}, again=True).state == "done"


def test_the_id_of_a_repeat_is_not_taken_for_a_new_request(tmp_path):
    project, steps = Project(tmp_path), plan(step("a", run="true"))
    go(project, steps, id="order")
    project.run(steps, id="order", again=True)
    with pytest.raises(ForeplanError, match="is a repeat of order"):
        project.run(steps, id="order-2")


def test_an_approved_edit_for_later_inputs_strands_no_waiting_run(tmp_path):
    project = Project(tmp_path)
    run = go(project, saved(tmp_path, step("a", run="true"), GATE, inputs=WHO), inputs={"who": "17"}).run
    project.approve(saved(tmp_path, step("a", run="true", title="Reworded"), GATE, inputs=WHO))
    project.answer(run, "gate", True)
    result = project.resume(run)
    assert (result.state, result.version, len(result.notes)) == ("done", 1, 1)


def test_one_run_s_revision_does_not_reach_another_run_of_the_file(tmp_path):
    planner = ScriptedPlanner(plan(GATE, step("extra", ask="More?")))
    project, file = Project(tmp_path, planner=planner, auto_approve="all"), saved(tmp_path, GATE)
    for id in "ab":
        go(project, file, id=id)
    assert project.replan("a", "ask more").version == 2
    assert [prompt.kind for prompt in project.resume("b").prompts] == ["ask"]


def test_a_narrower_allow_holds_while_a_revision_is_pending(tmp_path):
    project = Project(tmp_path, planner=ScriptedPlanner(plan(step("a", run="true"), GATE, PAY)))
    run = go(project, plan(step("a", run="false", effect="read", retries=0), GATE, PAY)).run
    project.answer(run, "gate", True)
    with pytest.raises(PlanError, match="does not allow"):
        Project(tmp_path, allow=["ask"]).resume(run)
    assert not (tmp_path / "log").exists()


def test_a_rejection_stops_a_run_that_auto_approve_has_since_revised(tmp_path):
    planner = ScriptedPlanner(plan(GATE, PAY | {"effort": "1m"}, inputs=WHO))
    project, file = (
        Project(tmp_path, planner=planner, auto_approve="all"),
        saved(tmp_path, GATE, PAY, inputs=WHO),
    )
    run = go(project, file, inputs={"who": "17"}).run
    assert project.replan(run, "add an estimate").version == 2
    project.reject(file, "do not pay")
    project.answer(run, "gate", True)
    assert "do not pay" in project.resume(run).reason


def test_an_answer_lapses_with_its_question_and_a_new_question_holds_a_child_plan(tmp_path):
    def file(text):
        return saved(tmp_path, step("s", role="planner"), questions=[{"id": "ok", "text": text}])

    project = Project(tmp_path, planner=ScriptedPlanner(plan(GATE, PAY)))
    go(project, file("Pay the test account?"))
    project.answer("p", "ok", True)
    project.resume("p")
    project.approve("p/s")
    project.resume("p")
    project.answer("p", "s/gate", True)
    result = go(project, file("Pay every customer?"))
    assert [prompt.text for prompt in result.prompts] == ["Pay every customer?"]
    assert not (tmp_path / "log").exists()
    project.answer("p", "ok", True)
    assert project.resume("p").state == "done"


def test_a_verdict_of_failed_survives_a_revision_and_can_be_corrected(tmp_path):
    calls = []

    @tool(undo=lambda output, **args: calls.append("undo"))
    def offer(who: str):
        calls.append("offer")
        raise ConnectionError

    call, rule = step("a", "offer", args={"who": "17"}), {"tool": "offer", "max_calls": 1, "same": ["who"]}
    planner = ScriptedPlanner(plan(call, GATE | {"effort": "1m"}))
    project = Project(tmp_path, tools=[offer], policy=[rule], planner=planner, auto_approve="all")
    run = go(project, plan(call, GATE)).run
    project.resolve(run, "a", "failed")
    assert project.replan(run, "add an estimate").version == 2
    assert (project.resume(run).steps["a"].state, calls) == ("failed", ["offer"])
    project.resolve(run, "a", "done", output="offered")
    assert "max_calls" in go(project, plan(call)).reason
    assert (project.undo(run).state, calls) == ("undone", ["offer", "undo"])


def test_in_a_rollback_an_always_step_waits_for_all_that_is_before_it(tmp_path):
    order = []

    async def migrate(attempt):
        await until(lambda: events(project, attempt.run, ev.UndoRequested))
        await asyncio.sleep(0.05)
        order.append("migrated")

    script = {"migrate": migrate, "bad": Blocked("no"), "unlock": lambda _: order.append("unlocked")}
    project = Project(tmp_path, executor=ScriptedExecutor(script))
    steps = [step("migrate"), step("smoke", needs=["migrate"]), step("unlock", after=["smoke"], always=True)]
    assert go(project, plan(*steps, step("bad"), on_failure="undo")).state == "undone"
    assert order == ["migrated", "unlocked"]


def test_a_changed_tool_is_not_called_to_finish_a_step_for_an_undo(tmp_path):
    calls = []

    def project(effect):
        async def act():
            calls.append(effect)
            await asyncio.Event().wait()

        return Project(
            tmp_path, tools=[tool(effect=effect, undo=lambda output: None)(act)], approver=ScriptedApprover()
        )

    async def main():
        task = asyncio.create_task(project("idempotent").arun(plan(step("a", "act")), id="r"))
        await until(lambda: calls)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert "May have acted, and not undone: a" in project("once").undo("r").reason
    assert calls == ["idempotent"]


def test_a_command_is_undone_where_it_ran_though_the_run_has_since_gained_a_branch(tmp_path):
    root = make_repo(tmp_path / "app", {"a.txt": "a"})
    project, first = Project(root), step("on", run="touch flag", undo="rm -f flag")
    go(project, saved(root, first, GATE))
    project.answer("p", "gate", True)
    assert go(project, saved(root, first, GATE, step("w", run="echo b > b", writes=["b"]))).branch
    assert (project.undo("p").state, (root / "flag").exists()) == ("undone", False)


def test_nothing_lands_after_a_cancel_and_a_checked_out_branch_does_not_hold_it_up(tmp_path):
    root = make_repo(tmp_path / "app", {"a.txt": "a"})
    project = Project(root)
    go(project, saved(root, step("w", run="echo b > b", writes=["b"], confirm=True)))
    subprocess.run(["git", "checkout", "-q", "foreplan/p"], cwd=root, check=True)
    project.answer("p", "w", True)

    async def main():
        task = asyncio.create_task(project.aresume("p"))
        await until(lambda: "checked out" in project.status("p").steps["w"].reason)
        await project.acancel("p")
        return await task

    result = asyncio.run(main())
    assert (result.state, result.steps["w"].commit) == ("cancelled", None)


def test_a_step_that_a_kill_cut_off_can_be_edited(tmp_path):
    project = Project(tmp_path)
    project.approve(saved(tmp_path, step("a", run="touch up; sleep 60", effect="idempotent")))
    engine = python(tmp_path, "import foreplan; foreplan.Project().run('p.md')")
    wait_until((tmp_path / "up").exists)
    engine.kill()
    engine.wait()
    assert states(go(project, saved(tmp_path, step("a", run="true", effect="idempotent")))) == {"a": "done"}


def test_an_edit_that_is_approved_and_then_rejected_does_not_run(tmp_path):
    project = Project(tmp_path)
    go(project, saved(tmp_path, GATE))
    project.answer("p", "gate", True)
    file = saved(tmp_path, GATE, PAY)
    project.resume("p")
    project.approve(file)
    project.reject(file, "on second thoughts")
    assert (states(project.resume("p")), (tmp_path / "log").exists()) == ({"gate": "done"}, False)


def test_a_rejection_holds_a_run_whose_revision_was_approved_before_it(tmp_path):
    project = Project(tmp_path, planner=ScriptedPlanner(plan(GATE, PAY | {"effort": "1m"})))
    go(project, file := saved(tmp_path, GATE, PAY))
    project.answer("p", "gate", True)
    project.replan("p", "add an estimate")
    project.approve("p")
    project.reject(file, "do not pay")
    assert ("do not pay" in project.resume("p").reason, (tmp_path / "log").exists()) == (True, False)


def test_a_rejection_withdraws_the_approval_of_a_child_plan(tmp_path):
    project = Project(tmp_path, planner=ScriptedPlanner(plan(GATE, PAY)))
    go(project, saved(tmp_path, step("s", role="planner")))
    project.approve("p/s")
    project.resume("p")
    project.reject(tmp_path / "plans/p/s.md", "do not pay")
    project.answer("p", "s/gate", True)
    assert ("do not pay" in project.resume("p").reason, (tmp_path / "log").exists()) == (True, False)
    project.approve("p")
    assert project.resume("p").state == "done"


def test_a_run_in_doubt_is_cancelled_though_its_tools_no_longer_load(tmp_path):
    (tmp_path / "t.py").write_text("from foreplan import tool\n@tool\ndef act(): raise ConnectionError")
    run = go(Project(tmp_path, tools=["t.py"]), plan(step("a", "act"))).run
    (tmp_path / "t.py").write_text("import gone")
    assert Project(tmp_path, tools=["t.py"]).cancel(run).state == "cancelled"


def test_a_revision_whose_tools_do_not_load_here_does_not_end_the_engine(tmp_path):
    (tmp_path / "t.py").write_text("import gone")
    slow = step("slow", run="touch up; while ! test -e go; do sleep 0.02; done")
    service, other = Project(tmp_path, tools=["t.py"]), Project(tmp_path, tools=[tool(name="act")(lambda: 1)])
    service.approve(file := saved(tmp_path, slow))

    async def main():
        task = asyncio.create_task(service.arun(file))
        await until((tmp_path / "up").exists)
        other.approve(saved(tmp_path, slow, step("a", "act")))
        (tmp_path / "go").touch()
        return await task

    assert states(asyncio.run(main())) == {"slow": "done"}


def test_a_run_that_went_stale_goes_on_with_an_edit_that_fits_the_new_tool(tmp_path):
    def old(who: str): ...
    def new(name: str): ...

    def project(function, **options):
        return Project(tmp_path, tools=[tool(name="act")(function)], **options)

    go(project(old), saved(tmp_path, GATE, step("a", "act", args={"who": "17"}, needs=["gate"])))
    assert "stale" in project(new).resume("p").reason
    saved(tmp_path, GATE, step("a", "act", args={"name": "17"}, needs=["gate"]))
    assert project(new, approver=ScriptedApprover()).resume("p").state == "done"


@pytest.mark.timeout(20)
def test_assumptions_are_not_tried_for_ever_when_the_run_s_branch_cannot_be_made(tmp_path):
    root = make_repo(tmp_path / "app", {"a.txt": "a"})
    subprocess.run(["git", "branch", "foreplan"], cwd=root, check=True)
    project, so = Project(root), [{"text": "So", "check": ["true"]}]
    go(project, saved(root, GATE, assumptions=so))
    project.answer("p", "gate", True)
    result = go(project, saved(root, GATE, step("w", run="echo b > b", writes=["b"]), assumptions=so))
    assert result.state == "failed"
    assert "is in the way" in result.steps["w"].reason
