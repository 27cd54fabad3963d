"""An approval is for one version on one base, and reaches every run that it fits."""

import asyncio
import itertools
import time

import pytest
from support.cli import Cli
from support.runs import events, go, plan, states, step, until

from foreplan import Blocked, Decision, ForeplanError, PlanError, Project, tool
from foreplan.core import events as ev
from foreplan.planning import briefs
from foreplan.planning.survey import Means
from foreplan.testing import ScriptedExecutor, ScriptedPlanner

GATE = step("gate", ask="Go?")
PAY = step("pay", run="echo paid >> log", needs=["gate"])
NOTE = step("note", run="echo noted >> log", needs=["gate"])
WHO = [{"name": "who"}]


def saved(folder, *steps, **fields):
    plan(*steps, **fields).save(folder / "p.md")
    return folder / "p.md"


def log(folder):
    return sorted((folder / "log").read_text().splitlines()) if (folder / "log").exists() else []


def outcomes(project, file):
    return {it.run: it.outcome for it in project.decide(file, Decision(True, "me")).runs}


def awaited(result):
    return [(prompt.kind, prompt.id) for prompt in result.prompts]


@pytest.mark.parametrize("inputs", [[], WHO], ids=["no inputs", "inputs"])
@pytest.mark.parametrize("auto_approve", ["none", "all"])
def test_an_old_approval_of_an_edit_does_not_undo_a_later_revision(tmp_path, inputs, auto_approve):
    """The edit changes a running step, so it is not taken up. The planner then adds a gate."""
    slow, mail = step("slow"), step("mail", needs=["gate"])
    planner = ScriptedPlanner(plan(slow, GATE, mail | {"confirm": True}, inputs=inputs))
    executor = ScriptedExecutor({"slow": lambda attempt: attempt.step.instructions or asyncio.Event().wait()})
    project = Project(tmp_path, planner=planner, executor=executor, auto_approve=auto_approve)
    project.approve(file := saved(tmp_path, slow, GATE, mail, inputs=inputs))

    async def main():
        task = asyncio.create_task(project.arun(file, {"who": "a"} if inputs else {}, id="r"))
        await until(lambda: executor.attempts)
        saved(tmp_path, slow | {"instructions": "Hurry."}, GATE, mail, inputs=inputs)
        (told,) = project.decide(file, Decision(True, "me")).runs
        assert told.outcome == "unchanged" and 'step "slow" is running' in told.reason
        await project.areplan("r", "ask first")
        await until(lambda: events(project, "r", ev.VersionProposed))
        if auto_approve == "none":
            project.approve("r")
        await until(lambda: events(project, "r", ev.VersionAdopted))
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    project.answer("r", "gate", True)
    if auto_approve == "none":
        assert ("revision", "") in awaited(project.resume("r"))
        assert project.diff("r").diff.changed == ["slow"]
        project.approve("r")
    result = project.resume("r")
    assert (states(result)["slow"], awaited(result)) == ("done", [("confirm", "mail")])
    assert awaited(project.resume("r")) == [("confirm", "mail")]


def test_approve_names_each_run_and_what_the_edit_means_for_it(tmp_path):
    extra = step("extra", ask="More?")
    planner = ScriptedPlanner(
        plan(GATE, PAY, extra, inputs=WHO), plan(GATE, PAY | {"effort": "1m"}, inputs=WHO)
    )
    project, last = Project(tmp_path, planner=planner), step("last", ask="Close?", needs=["pay"])
    file = saved(tmp_path, GATE, PAY, inputs=WHO)
    for id in ("fits", "revised", "clashes", "ended"):
        go(project, file, inputs={"who": id}, id=id)
    for id in ("revised", "clashes"):
        project.replan(id, "change it")
        project.approve(id)
        project.resume(id)
    project.cancel("ended")
    saved(tmp_path, GATE, PAY | {"confirm": True}, last, inputs=WHO)
    assert outcomes(project, file) == {"fits": "revised", "revised": "proposed", "clashes": "unchanged"}
    project.approve("revised")
    assert [set(project.resume(id).steps) - {"gate", "pay"} for id in ("fits", "revised", "clashes")] == [
        {"last"},
        {"last", "extra"},
        set(),
    ]


@pytest.mark.parametrize("inputs", [[], WHO], ids=["no inputs", "inputs"])
def test_a_gate_that_is_added_to_a_live_run_applies(tmp_path, inputs):
    go_on, steps = asyncio.Event(), [step("build"), step("mail", needs=["build"])]
    executor = ScriptedExecutor({"build": lambda _: go_on.wait()})
    project = Project(tmp_path, executor=executor)
    project.approve(file := saved(tmp_path, *steps, inputs=inputs))

    async def main():
        task = asyncio.create_task(project.arun(file, {"who": "a"} if inputs else {}, id="r"))
        await until(lambda: executor.attempts)
        saved(tmp_path, steps[0], steps[1] | {"confirm": True}, inputs=inputs)
        assert outcomes(project, file) == {"r": "revised"}
        go_on.set()
        return await task

    assert awaited(asyncio.run(main())) == [("confirm", "mail")]


def test_a_second_edit_reaches_a_run_that_has_not_yet_adopted_the_first(tmp_path):
    project = Project(tmp_path)
    go(project, saved(tmp_path, GATE, inputs=WHO), inputs={"who": "a"}, id="r")
    for steps in ([PAY], [NOTE]):
        assert outcomes(project, saved(tmp_path, GATE, *steps, inputs=WHO)) == {"r": "revised"}
    project.answer("r", "gate", True)
    assert (project.resume("r").state, log(tmp_path)) == ("done", ["noted"])


@pytest.mark.parametrize("approved", ["before the run began", "since"])
def test_a_plan_with_no_file_revises_only_the_version_that_the_run_had_at_its_approval(tmp_path, approved):
    project, paying = Project(tmp_path), plan(GATE, PAY)
    project.approve(paying)
    go(project, plan(GATE), id="r")
    if approved == "since":
        project.approve(paying)
    assert project.run(paying, id="r").version == (2 if approved == "since" else 1)


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_rejection_and_a_new_approval_hold_whatever_the_clock_says(tmp_path, monkeypatch, jump):
    project, now = Project(tmp_path), time.time
    go(project, file := saved(tmp_path, GATE, PAY))
    project.answer("p", "gate", True)
    monkeypatch.setattr(time, "time", lambda: now() + jump)
    project.reject(file, "not today")
    assert ("not today" in project.resume("p").reason, log(tmp_path)) == (True, [])
    monkeypatch.setattr(time, "time", lambda: now() - 2 * abs(jump))
    project.approve(file)
    assert project.resume("p").state == "done"


def test_a_review_is_out_of_date_once_the_version_that_it_replaces_has_changed(tmp_path):
    project = Project(
        tmp_path, planner=ScriptedPlanner(plan(GATE, PAY | {"confirm": True})), auto_approve="all"
    )
    go(project, saved(tmp_path, GATE, PAY))
    seen = project.show(file := saved(tmp_path, GATE, PAY, NOTE))
    assert project.replan("p", "ask first").version == 2
    with pytest.raises(ForeplanError, match="the version that this replaces has changed"):
        project.decide(file, Decision(True, "me"), digest=seen.digest, snapshot=seen.snapshot)


@pytest.mark.parametrize("since", ["an edit", "a rejection of the file", "a rejection of the run's plan"])
def test_a_review_of_a_revision_is_out_of_date_after(tmp_path, since):
    project = Project(tmp_path)
    go(project, saved(tmp_path, GATE))
    file = saved(tmp_path, GATE, PAY)
    project.resume("p")
    seen = project.show("p")
    if since == "an edit":
        saved(tmp_path, GATE, NOTE)
    else:
        project.reject(file if "file" in since else plan(GATE), "no")
    with pytest.raises(ForeplanError):
        project.decide("p", Decision(True, "me"), digest=seen.digest, snapshot=seen.snapshot)
    assert not events(project, "p", ev.VersionApproved)


def amount(**fields):
    return [{"name": "amount", "type": "number", **fields}]


@pytest.mark.parametrize(
    ("change", "words"), [({"default": 900}, "new default"), ({"choices": [900]}, "not among the choices")]
)
def test_a_revision_may_not_promise_another_value_than_the_run_has(tmp_path, change, words):
    project = Project(tmp_path)
    go(project, saved(tmp_path, GATE, PAY, inputs=amount(default=9000)), id="r")
    file = saved(tmp_path, GATE, PAY, inputs=amount(**change))
    with pytest.raises(PlanError, match=words):
        project.resume("r")
    (told,) = project.decide(file, Decision(True, "me")).runs
    assert (told.outcome, words in told.reason, project.resume("r").version) == ("unchanged", True, 1)


def test_a_review_shows_the_inputs_that_a_revision_or_a_child_will_get(tmp_path):
    child = plan(PAY, GATE, inputs=[*amount(default=1), {"name": "memo", "default": "hello"}])
    project, steps = Project(tmp_path, planner=ScriptedPlanner(child)), [step("s", role="planner")]
    go(project, saved(tmp_path, *steps, inputs=amount(default=9000)), inputs={"amount": 50}, id="r")
    assert project.show("r/s").inputs == {"amount": 50, "memo": "hello"}
    saved(tmp_path, *steps, inputs=amount(default=900))
    project.resume("r")
    assert (project.show("r").kind, project.show("r").inputs) == ("revision", {"amount": 50})


@pytest.mark.parametrize("first", ["written", "given"])
def test_a_changed_answer_reopens_all_that_the_old_one_skipped(tmp_path, first):
    def file(**answer):
        return saved(
            tmp_path,
            step("refund", run="echo refunded >> log", when="answers.how == 'refund'", confirm=True),
            step("replace", run="echo replaced >> log", when="answers.how == 'replace'"),
            step("ship", run="echo shipped >> log", needs=["replace"]),
            step("close", run="echo closed >> log", after=["refund", "ship"]),
            questions=[{"id": "how", "text": "Refund or replace?", **answer}],
        )

    project = Project(tmp_path)
    go(project, file(answer="refund") if first == "written" else file())
    if first == "given":
        project.answer("p", "how", "refund")
    assert states(project.resume("p"))["ship"] == "skipped"
    result = go(project, file(answer="replace"))
    assert (states(result)["refund"], log(tmp_path)) == ("skipped", ["closed", "replaced", "shipped"])


def test_a_changed_default_of_a_child_applies_and_reopens_what_the_old_one_skipped(tmp_path):
    def child(default):
        note = step("note", run="echo noted >> log", when="inputs.amount > 5")
        return plan(GATE, note, inputs=amount(default=default))

    project = Project(tmp_path, planner=ScriptedPlanner(child(1)))
    go(project, saved(tmp_path, step("s", role="planner")))
    project.approve("p/s")
    assert states(project.resume("p"))["s/note"] == "skipped"
    child(9).save(tmp_path / "plans/p/s.md")
    project.approve(tmp_path / "plans/p/s.md")
    assert states(project.resume("p"))["s/note"] == "done"


def test_a_child_plan_runs_only_in_its_parent(tmp_path):
    project = Project(tmp_path, planner=ScriptedPlanner(plan(step("pay", run="echo paid 100 >> log"))))
    go(project, saved(tmp_path, step("s", role="planner")))
    edited = plan(step("pay", run="echo paid 90 >> log"))
    edited.save(file := tmp_path / "plans/p/s.md")
    assert "Go on with: foreplan resume p\n" in Cli(tmp_path)("approve", "plans/p/s.md").out
    for again in (False, True):
        with pytest.raises(ForeplanError, match="runs only there"):
            project.run(file, again=again)
    assert "only as a part of run p" in project.run(edited).reason
    assert (project.resume("p").state, log(tmp_path)) == ("done", ["paid 90"])


def test_the_planner_and_the_approver_are_told_of_each_call_that_the_run_has_made(tmp_path):
    @tool
    def pay(amount: int): ...

    def child(amount):
        return plan(
            step("pay", "pay", args={"amount": amount}),
            inputs=[{"name": "sum", "type": "number", "default": 100}],
        )

    again = plan(step("second", role="planner"))
    planner = ScriptedPlanner(child("{{ inputs.sum }}"), again, child(100))
    project = Project(tmp_path, tools=[pay], planner=planner)
    go(project, plan(step("first", role="planner", check=["false"], retries=0)), id="r")
    for target in ("r/first", "r"):
        project.approve(target)
        project.resume("r")
        assert [(it.step, it.args) for it in project.show("r").calls_made] == [("first/pay", {"amount": 100})]
    assert [[it.step for it in request.calls_made] for request in planner.requests] == [
        [],
        *[["first/pay"]] * 2,
    ]
    for request in planner.requests[1:]:
        assert 'first/pay: pay with {"amount": 100}' in briefs.prompt(
            request, Means.of(request.catalogue), {}
        )
    assert 'repeats a call that step "r/first/pay" has already made' in project.diff("r").diff.risks[0]
    assert "first/pay" in Cli(tmp_path)("show", "r/second", code=None).out


def test_the_planner_step_of_a_child_that_was_rolled_back_makes_way_for_another(tmp_path):
    child = plan(
        step("on", run="touch flag", undo="rm flag"), step("bad", needs=["on"], retries=0), on_failure="undo"
    )
    last = step("last", needs=["t"])
    planner = ScriptedPlanner(child, plan(step("t"), last))

    def bad(attempt):
        raise Blocked("no")

    project = Project(tmp_path, planner=planner, executor=ScriptedExecutor({"s/bad": bad}))
    go(project, plan(step("s", role="planner"), last | {"needs": ["s"]}), id="r")
    project.approve("r/s")
    result = project.resume("r")
    assert (states(result)["s/on"], states(result)["s"], awaited(result)) == (
        "undone",
        "failed",
        [("revision", "")],
    )
    request = planner.requests[-1]
    assert request.calls_made == []
    assert [it.code for it in request.check(request.base)] == ["spent-step"]
    project.approve("r")
    assert states(project.resume("r")) == {"t": "done", "last": "done"}


@pytest.mark.parametrize("where", ["memory", "file"])
def test_the_work_of_a_request_does_not_grow_with_earlier_approvals(tmp_path, where):
    """Counted in steps of SQLite's machine, with runs that stay unfinished."""
    waiting = plan(GATE, inputs=WHO)
    target = waiting if where == "memory" else saved(tmp_path, GATE, inputs=WHO)
    project, numbers = Project(tmp_path), itertools.count()

    def work():
        steps, connection = [], project._components.journal._connect()
        connection.set_progress_handler(lambda: bool(steps.append(1)), 1)
        go(project, target, inputs={"who": str(next(numbers))})
        connection.set_progress_handler(None)
        return len(steps)

    early = [work() for _ in range(3)][-1]
    for _ in range(30):
        work()
    assert 0 < work() <= early + 10


def test_the_approval_of_one_child_s_file_does_not_cover_the_same_plan_of_another_step(tmp_path):
    paying = plan(step("pay", run="echo paid >> log"))
    project = Project(tmp_path, planner=ScriptedPlanner(paying, paying))
    go(project, saved(tmp_path, step("a", role="planner"), step("b", role="planner")))
    project.approve(tmp_path / "plans/p/a.md")
    assert (awaited(project.resume("p")), log(tmp_path)) == ([("child", "b")], ["paid"])


def test_an_old_approval_of_an_edit_does_not_displace_a_revision_that_has_yet_to_be_adopted(tmp_path):
    slow, mail = step("slow"), step("mail", needs=["gate"])
    executor = ScriptedExecutor({"slow": lambda _: len(executor.attempts) > 1 or asyncio.Event().wait()})
    planner = ScriptedPlanner(plan(slow, GATE, mail | {"confirm": True}))
    project = Project(tmp_path, planner=planner, executor=executor)
    project.approve(file := saved(tmp_path, slow, GATE, mail))

    async def main():
        task = asyncio.create_task(project.arun(file))
        await until(lambda: executor.attempts)
        assert outcomes(project, saved(tmp_path, slow | {"title": "Slow"}, GATE, mail)) == {"p": "unchanged"}
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    project.replan("p", "ask first")
    project.approve("p")
    project.answer("p", "gate", True)
    assert awaited(project.resume("p")) == [("confirm", "mail")]
