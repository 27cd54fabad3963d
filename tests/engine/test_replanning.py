import asyncio
import subprocess
from collections import Counter

import pytest
from support.runs import events, go, plan, states, step, until

from foreplan import Blocked, ForeplanError, Plan, Project, Retry, tool
from foreplan.core import events as ev
from foreplan.testing import ScriptedApprover, ScriptedExecutor, ScriptedPlanner


def reworded(*ids, words="Try another way.", **changes):
    """A planner's reply: the base, with new instructions for these steps."""

    def reply(request):
        data = request.base.to_dict() | changes
        for entry in data["steps"]:
            if entry["id"] in (ids or request.affected):
                entry["instructions"] = words
        return data

    return reply


def until_reworded(attempt):
    if not attempt.step.instructions:
        raise Blocked("the table is gone")


def project_for(folder, script, *replies, **options):
    executor, planner = ScriptedExecutor(script), ScriptedPlanner(*replies)
    return Project(folder, executor=executor, planner=planner, **options), executor, planner


def test_a_blocked_step_is_replanned_locally_while_other_lanes_go_on(tmp_path):
    finished = asyncio.Event()

    async def slowly(request):
        await finished.wait()
        return reworded("b")(request)

    script = {"a": "found", "b": until_reworded, "y": lambda _: finished.set()}
    project, executor, planner = project_for(tmp_path, script, slowly)
    steps = [
        step("a"),
        step("b", needs=["a"]),
        step("c", needs=["b"]),
        step("x", needs=["a"]),
        step("y", needs=["x"]),
    ]
    plan(*steps).save(file := tmp_path / "p.md")
    result = go(project, file)
    assert (result.state, result.prompts[0].kind, result.steps["y"].state) == ("waiting", "revision", "done")
    (request,) = planner.requests
    assert (request.affected, request.outputs["a"]) == (["b", "c"], "found")
    assert "the table is gone" in request.feedback and "the table is gone" in result.prompts[0].text
    project.approve(file)
    assert project.run(file).state == "waiting"  # approving the file does not approve the revision
    project.approve("p", digest=result.prompts[0].digest)
    result = project.run(file)
    assert (result.state, result.version, Plan.load(file).digest) == ("done", 2, result.digest)
    assert [(a.id, a.version) for a in executor.attempts if a.id in "abc"] == [
        ("a", 1),
        ("b", 1),
        ("b", 2),
        ("c", 2),
    ]


def test_one_broken_assumption_in_fifty_steps_changes_only_the_steps_that_it_affects(tmp_path):
    (fact := tmp_path / "fact").touch()
    (tmp_path := tmp_path / "project").mkdir()
    steps = [step(f"s{n}", needs=[f"s{n - 5}"] if n >= 5 else []) for n in range(50)]
    assumption = {"id": "fact", "text": "It is so.", "check": ["test -e ../fact"], "affects": ["s37"]}
    script = {"s7": lambda _: fact.unlink()}
    project, executor, planner = project_for(
        tmp_path, script, reworded(assumptions=[]), approver=ScriptedApprover()
    )
    result = project.run(plan(*steps, assumptions=[assumption]))
    assert (result.state, result.version) == ("done", 2)
    assert planner.requests[0].affected == ["s37", "s42", "s47"]
    assert Counter(attempt.id for attempt in executor.attempts) == dict.fromkeys(result.steps, 1)
    assert {a.id for a in executor.attempts if a.step.instructions} == {"s37", "s42", "s47"}


@pytest.mark.parametrize(
    ("otherwise", "state"), [("fail", "failed"), ("cancel", "cancelled"), (None, "failed")]
)
def test_an_assumption_is_tried_after_the_confirmation_and_just_before_a_once_step(
    tmp_path, otherwise, state
):
    facts, sent = {"open": True}, []

    def withdraw(prompt):
        facts["open"] = False
        return True

    tools = [tool(name="look", effect="read")(lambda: facts), tool(name="send")(lambda: sent.append(1))]
    assumption = {"text": "It is open.", "tool": "look", "expect": ["output.open"], "else": otherwise}
    project = Project(tmp_path, tools=tools, approver=ScriptedApprover({"b": withdraw}))
    result = project.run(
        plan(step("a", "look"), step("b", "send", needs=["a"], confirm=True), assumptions=[assumption])
    )
    assert (result.state, result.steps["a"].state, sent) == (state, "done", [])
    assert "It is open." in result.reason + result.steps["b"].reason


def test_assumptions_are_tried_at_the_start_at_milestones_and_on_resume_only_while_they_matter(tmp_path):
    ids = ["a", "b", "c", "gate", "d", "e", "f"]
    steps = [step(id, needs=ids[n - 1 : n] if n else []) for n, id in enumerate(ids)]
    steps[3]["ask"] = "Go?"
    project = Project(tmp_path, executor=ScriptedExecutor(), recheck_every=2, lanes=1)
    run = go(project, plan(*steps, assumptions=[{"text": "So.", "check": ["true"], "affects": ["d"]}])).run
    assert len(events(project, run, ev.AssumptionTried)) == 2
    project.answer(run, "gate", True)
    assert project.resume(run).state == "done"
    assert len(events(project, run, ev.AssumptionTried)) == 3


def test_the_reviewer_judges_assumptions_in_words_every_so_often(tmp_path):
    reviewer = ["sh", "-c", """cat > /dev/null; echo '{"ok": false, "findings": ["They use tokens now."]}'"""]
    options = {"agents": {"judge": {"command": reviewer}}, "roles": {"reviewer": "judge"}}
    steps = plan(step("a"), step("b", needs=["a"]), assumptions=[{"text": "Logins are kept in a cookie."}])
    assert go(Project(tmp_path, executor=ScriptedExecutor(), **options), steps).state == "done"
    result = go(Project(tmp_path, executor=ScriptedExecutor(), review_every=1, **options), steps, again=True)
    assert states(result) == {"a": "done", "b": "failed"}
    assert "They use tokens now." in result.steps["b"].reason


@pytest.mark.parametrize(
    ("words", "reason"),
    [([""], "the same plan"), (["One.", "Two.", "One."], "a version that was tried before")],
)
def test_a_planner_that_repeats_itself_stops_the_run(tmp_path, words, reason):
    replies = [reworded(words=word) for word in words]
    options = {"approver": ScriptedApprover(), "budget": {"replans": 9}}
    project, _, planner = project_for(tmp_path, {"a": Blocked("no")}, *replies, **options)
    result = project.run(plan(step("a")))
    assert (result.state, len(planner.requests)) == ("failed", len(words))
    assert reason in result.steps["a"].reason


def test_neither_a_restart_nor_a_new_name_resets_attempts_or_replans(tmp_path):
    script, tries = dict.fromkeys("abcd", Retry(after=0)), []
    for name in "bcd":
        project, executor, _ = project_for(tmp_path, script, plan(step(name)), budget={"replans": 2})
        if name == "b":
            result = go(project, plan(step("a")))
        else:
            project.approve(result.run)
            result = project.resume(result.run)
        tries += [(attempt.id, attempt.number) for attempt in executor.attempts]
    assert tries == [("a", 1), ("a", 2), ("a", 3), ("b", 4), ("c", 5)]
    assert result.state == "failed"
    assert "used its 2 replans" in result.steps["c"].reason


@pytest.mark.parametrize(
    ("change", "auto_approve", "state"),
    [
        ({"instructions": "Other words."}, "none", "waiting"),
        ({"instructions": "Other words."}, "small", "done"),
        ({"instructions": "Other words.", "effort": "3h"}, "all", "waiting"),
        ({"instructions": "Other words.", "writes": ["src"]}, "small", "waiting"),
        ({"instructions": "Other words.", "writes": ["src"]}, "all", "done"),
        ({"instructions": "Other words.", "check": []}, "all", "waiting"),
        ({"waive": "Not needed."}, "all", "waiting"),
        ({"run": "true"}, "all", "waiting"),
    ],
)
def test_auto_approve_passes_small_drift_and_never_a_lost_safeguard(tmp_path, change, auto_approve, state):
    first = step("a", check=["true"], effort="5m")
    project, _, _ = project_for(
        tmp_path, {"a": until_reworded}, plan(first | change), auto_approve=auto_approve
    )
    assert go(project, plan(first)).state == state


def test_a_revision_may_not_touch_unaffected_steps_or_break_the_policy(tmp_path):
    @tool
    def send():
        return None

    rule = {"tool": "send", "max_calls": 1}
    steps = [step("sent", "send"), step("a", needs=["sent"]), step("gate", ask="Go?")]
    replies = {"not affected": reworded("gate"), "send": plan(*steps, step("again", "send", needs=["sent"]))}
    for number, (reason, reply) in enumerate(replies.items()):
        project, _, _ = project_for(tmp_path, {"a": Blocked("no")}, reply, tools=[send], policy=[rule])
        result = go(project, plan(*steps), id=f"r{number}")
        assert [prompt.kind for prompt in result.prompts] == ["ask"]
        assert reason in result.steps["a"].reason.partition("Not replanned")[2]


def test_a_failed_once_command_is_replaced_and_never_run_again(tmp_path):
    planner = ScriptedPlanner(plan(step("b", run="echo b >> log")))
    project = Project(tmp_path, planner=planner, approver=ScriptedApprover())
    result = project.run(plan(step("a", run="echo a >> log; false")))
    assert (result.state, (tmp_path / "log").read_text()) == ("done", "a\nb\n")
    assert [(receipt.step, receipt.version) for receipt in project.receipts(result.run)] == [
        ("a", 1),
        ("b", 2),
    ]


def test_after_a_failed_acceptance_the_planner_adds_steps_and_it_is_repeated(tmp_path):
    acceptance = {"check": ["test -e made"]}
    better = plan(step("a"), step("fix", writes=["made"]), acceptance=acceptance)
    script = {"fix": lambda _: (tmp_path / "made").touch()}
    project, _, planner = project_for(tmp_path, script, better, approver=ScriptedApprover())
    result = project.run(plan(step("a"), acceptance=acceptance))
    assert (result.state, planner.requests[0].affected) == ("done", [])


def test_a_rejected_revision_fails_the_run_and_replan_tries_again_without_starting_steps(tmp_path):
    project, executor, planner = project_for(
        tmp_path, {"a": until_reworded}, reworded(), reworded(words="Better.")
    )
    run = go(project, plan(step("a"))).run
    project.reject(run, "too vague", by="lead")
    result = project.resume(run)
    assert result.state == "failed"
    assert "lead rejected it: too vague" in result.steps["a"].reason
    assert project.replan(run, "be exact").prompts[0].kind == "revision"
    assert ("be exact" in planner.requests[1].feedback, len(executor.attempts)) == (True, 1)
    project.approve(run)
    assert project.resume(run).state == "done"
    with pytest.raises(ForeplanError, match="is done"):
        project.replan(run, "more")


@pytest.mark.parametrize("options", [{"on_failure": "stop"}, {}])
def test_stop_and_the_strict_style_never_call_the_planner(tmp_path, options):
    budget = {"replans": 3 if options else 0}
    project, _, planner = project_for(tmp_path, {"a": Blocked("no")}, budget=budget)
    assert states(go(project, plan(step("a"), step("b"), **options))) == {"a": "failed", "b": "done"}
    assert planner.requests == []


def test_one_stream_finishes_while_another_is_still_being_planned(tmp_path):
    first_done = asyncio.Event()

    async def child(request):
        if request.step.id == "second":
            await first_done.wait()
        return plan(step("x", args={"from": request.outputs["base"]}), step("y", needs=["x"]))

    script = {"base": "seed", "first/x": lambda attempt: attempt.args, "first/y": lambda _: first_done.set()}
    approver = ScriptedApprover({"second": None})
    project, _, _ = project_for(tmp_path, script, child, child, approver=approver)
    streams = [step(id, role="planner", needs=["base"]) for id in ("first", "second")]
    plan(step("base"), *streams, step("last", needs=["first"])).save(file := tmp_path / "p.md")
    result = project.run(file)
    assert [id for id, state in states(result).items() if state != "done"] == ["second"]
    assert result.steps["first"].output == {"x": {"from": "seed"}, "y": None}
    written = tmp_path / "plans/p/second.md"
    assert Plan.load(written).digest == result.prompts[0].digest
    written.write_text(written.read_text() + "\n### z: Added by a person\n")
    project.approve(written)
    result = project.resume("p")
    assert (result.state, result.steps["second/z"].state) == ("done", "done")


@pytest.mark.parametrize(
    ("child", "reason"),
    [(step("x", writes=["docs/**"]), "outside its planner step"), (step("x", run="true"), "allow")],
)
def test_a_child_plan_cannot_escape_its_parent(tmp_path, child, reason):
    project, executor, _ = project_for(tmp_path, {}, plan(child), allow=["role:*"], auto_approve="all")
    result = go(project, plan(step("p", role="planner", writes=["src/**"]), on_failure="stop"))
    assert (result.state, executor.attempts) == ("failed", [])
    assert reason in result.steps["p"].reason


def test_child_plans_nest_five_deep_at_most(tmp_path):
    again = plan(step("p", role="planner"), on_failure="stop")
    project, _, planner = project_for(tmp_path, {}, *[again] * 9, approver=ScriptedApprover())
    result = project.run(again)
    assert (result.state, len(planner.requests)) == ("failed", 5)
    assert "at most 5 deep" in result.reason


def test_a_queue_plans_only_a_little_ahead_and_an_unapproved_plan_delays_nothing(tmp_path):
    release = asyncio.Event()
    replies = [lambda request: plan(step("a"), step("b")).to_dict() | {"title": request.goal}] * 5
    approver = ScriptedApprover({"plan": lambda prompt: None if prompt.plan.title == "g0" else True})
    script = {"a": lambda _: release.wait()}
    project, executor, planner = project_for(tmp_path, script, *replies, approver=approver, lanes=1)

    async def main():
        task = asyncio.create_task(project.aqueue([f"g{n}" for n in range(5)]))
        await until(lambda: executor.attempts)
        await asyncio.sleep(0.3)
        assert len(planner.requests) == 2
        release.set()
        return await task

    assert [result.state for result in asyncio.run(main()).results] == ["waiting"] + ["done"] * 4


def test_a_queue_gives_each_plan_a_branch_and_names_those_that_conflict(tmp_path):
    script = "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m x"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    work = {"one": "same", "two": "same", "three": "other"}
    plans = [
        plan(step("a", run=f"echo {g} > {f}", writes=[f])).to_dict() | {"title": g} for g, f in work.items()
    ]
    project = Project(tmp_path, planner=ScriptedPlanner(*plans), approver=ScriptedApprover())
    queued = asyncio.run(project.aqueue(list(work)))
    assert [result.state for result in queued.results] == ["done"] * 3
    assert queued.conflicts == [(queued.results[0].branch, queued.results[1].branch, ["same"])]


def test_parallel_once_steps_all_stop_when_each_finds_the_assumption_broken(tmp_path):
    looks, sent = [], []

    @tool(effect="read")
    async def look():
        looks.append(1)
        if len(looks) == 1:
            return True
        await until(lambda: len(looks) >= 4)
        return False

    project = Project(tmp_path, tools=[look, tool(name="send")(lambda: sent.append(1))])
    assumption = {"text": "It is open.", "tool": "look", "expect": ["output"]}
    result = go(project, plan(*(step(id, "send", timeout=0.001) for id in "abc"), assumptions=[assumption]))
    assert (states(result), sent) == (dict.fromkeys("abc", "failed"), [])


def test_an_assumption_cannot_get_round_a_policy(tmp_path):
    tools = [tool(name="look", effect="read")(lambda: True)]
    project = Project(tmp_path, tools=tools, policy=[{"tool": "look", "confirm": True}])
    assumption = {"text": "It is so.", "tool": "look", "expect": ["output"]}
    assert not project.check(plan(step("a", run="true"), assumptions=[assumption])).ok


def test_a_planner_step_is_not_done_when_a_step_added_to_its_child_fails(tmp_path):
    plan(step("p", role="planner", check=["test -e x"]), step("ship", needs=["p"])).save(
        file := tmp_path / "r.md"
    )
    options = {"budget": {"replans": 0}, "approver": ScriptedApprover()}
    project, _, _ = project_for(tmp_path, {"p/d": Blocked("no")}, plan(step("c")), **options)
    assert project.run(file).state == "failed"
    plan(step("c"), step("d")).save(tmp_path / "plans/r/p.md")
    (tmp_path / "x").touch()
    assert states(project.resume("r")) == {"p": "pending", "p/c": "done", "p/d": "failed", "ship": "pending"}


def test_a_planner_step_that_is_edited_plans_afresh_and_an_old_file_is_kept_aside(tmp_path):
    plan(step("p", role="planner")).save(file := tmp_path / "r.md")
    project, _, _ = project_for(tmp_path, {}, plan(step("old")), plan(step("new")))
    go(project, file)
    project.approve("r/p")
    plan(step("p", role="planner", title="Differently")).save(file)
    assert go(project, file).prompts[0].plan.steps[0].id == "new"
    assert Plan.load(tmp_path / "plans/r/p.md").steps[0].id == "new"
    assert "old" in (tmp_path / "plans/r/p.md.1.old").read_text()


def test_resolving_a_failure_withdraws_the_revision_that_answered_it(tmp_path):
    project, _, _ = project_for(tmp_path, {"a": Blocked("no")}, reworded())
    run = go(project, plan(step("a"))).run
    project.resolve(run, "a", "done")
    result = project.resume(run)
    assert (result.state, result.version) == ("done", 1)


def test_a_failure_in_a_child_plan_rolls_back_a_parent_that_says_so(tmp_path):
    options = {"approver": ScriptedApprover({"doubt": "failed"})}
    project, _, _ = project_for(tmp_path, {"p/c": OSError()}, plan(step("c", run="true")), **options)
    steps = [step("a", run="true", undo="true"), step("p", role="planner", needs=["a"])]
    assert project.run(plan(*steps, on_failure="undo")).steps["a"].state == "undone"


@pytest.mark.parametrize("route", ["child", "replan"])
def test_neither_a_child_plan_nor_auto_approve_hides_a_changed_tool(tmp_path, route):
    steps = [step("gate", ask="Go?"), step("c", "act", needs=["gate"])]

    def project(effect, *replies):
        tools = [tool(name="act", effect=effect)(lambda: None)]
        return project_for(tmp_path, {}, *replies, tools=tools, auto_approve="all")[0]

    first = plan(step("p", role="planner")) if route == "child" else plan(*steps)
    result = go(project("read", plan(*steps)), first)
    changed = project("idempotent", reworded("c"))
    if route == "replan":
        assert changed.replan(result.run, "reword it").version == 2
    changed.answer(result.run, result.prompts[0].id, True)
    assert 'the tool "act" changed' in changed.resume(result.run).reason


@pytest.mark.parametrize("route", ["draft", "child", "rejected plan", "why"])
def test_no_secret_reaches_the_journal_in_a_plan_or_a_reason(tmp_path, monkeypatch, route):
    monkeypatch.setenv("TOKEN", secret := "sample-secret-value")
    leaky = plan(step("a", instructions=secret))
    project, _, _ = project_for(tmp_path, {}, plan(step("a")) if route == "why" else leaky, secrets=["TOKEN"])
    run = go(project, plan(step("p", role="planner" if route in ("child", "why") else None))).run
    if route == "draft":
        with pytest.raises(ForeplanError, match="secret"):
            project.plan("Anything")
    elif route != "child":
        project.reject(run if route == "why" else leaky, f"it holds {secret}")
    stored = b"".join(file.read_bytes() for file in (tmp_path / ".foreplan").glob("journal*"))
    assert b"RunStarted" in stored and secret.encode() not in stored


def test_a_replan_is_not_dropped_for_the_rejection_of_an_earlier_revision(tmp_path):
    planner = ScriptedPlanner(*(plan(step("a", instructions=words)) for words in ("One.", "Two.")))
    project = Project(tmp_path, executor=ScriptedExecutor({"a": Blocked("no")}), planner=planner)
    run = go(project, plan(step("a"))).run
    project.reject(run, "not that")
    project.resolve(run, "a", "retry")
    assert [prompt.kind for prompt in project.replan(run, "try this").prompts] == ["revision"]
