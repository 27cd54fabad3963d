import asyncio
import contextvars
import itertools
import threading
import time
from contextlib import suppress

import pytest
from support.runs import events, go, plan, states, step, until

from foreplan import Blocked, Failed, ForeplanError, Outcome, Project, Retry, tool
from foreplan.core import events as ev
from foreplan.core.config import Config
from foreplan.core.protocols import Usage
from foreplan.core.simulation import predict
from foreplan.errors import RateLimited
from foreplan.testing import ScriptedApprover, ScriptedExecutor


def scripted(folder, script=None, **options):
    executor = ScriptedExecutor(script)
    return Project(folder, executor=executor, **options), executor


def order(executor):
    return [attempt.id for attempt in executor.attempts]


def test_a_slow_branch_and_a_gate_delay_nothing_else(tmp_path):
    last = asyncio.Event()
    project, _ = scripted(tmp_path, {"slow": lambda _: last.wait(), "c": lambda _: last.set()}, lanes=2)
    steps = [step("slow"), step("gate", ask="Go?"), step("a"), step("b", needs=["a"]), step("c", needs=["b"])]
    result = go(project, plan(*steps))
    assert result.state == "waiting"
    assert states(result) == {"slow": "done", "gate": "waiting", "a": "done", "b": "done", "c": "done"}


@pytest.mark.parametrize("listing", list(itertools.permutations(range(4)))[::5])
def test_a_join_runs_once_after_branches_of_unequal_length_in_any_listing(tmp_path, listing):
    steps = [step("short"), step("a"), step("b", needs=["a"]), step("join", needs=["short", "b"])]
    project, executor = scripted(tmp_path)
    assert go(project, plan(*(steps[index] for index in listing))).state == "done"
    assert (sorted(order(executor)[:3]), order(executor)[3:]) == (["a", "b", "short"], ["join"])


def test_the_dependants_of_a_failed_step_never_start_and_say_why(tmp_path):
    project, executor = scripted(tmp_path, {"a": Failed("no luck")})
    steps = [step("a"), step("b", needs=["a"]), step("c", after=["b"]), step("other")]
    result = go(project, plan(*steps, step("tidy", after=["c"], always=True)))
    assert (result.state, result.reason) == ("failed", 'step "a" failed: no luck')
    assert sorted(order(executor)) == ["a", "other", "tidy"]
    assert result.steps["c"].state == "pending"
    assert result.steps["c"].reason == 'its prerequisite "a" failed'


def test_a_skip_spreads_along_needs_but_not_after_and_a_waiver_satisfies(tmp_path):
    project, _ = scripted(tmp_path, {"late": lambda attempt: attempt.args})
    result = go(
        project,
        plan(
            step("off", when="1 > 2"),
            step("needy", needs=["off"]),
            step("late", after=["off"], needs=["old"], args={"got": "{{ steps.off.x }}"}),
            step("old", waive="done by hand"),
        ),
    )
    assert states(result) == {"off": "skipped", "needy": "skipped", "late": "done", "old": "waived"}
    assert result.steps["late"].output == {"got": None}


def test_a_condition_that_cannot_be_evaluated_fails_its_step(tmp_path):
    project, executor = scripted(tmp_path, {"a": {"clear": True}})
    result = go(project, plan(step("a"), step("b", when="steps.a.claer")))
    assert (result.steps["b"].state, order(executor)) == ("failed", ["a"])
    assert "claer" in result.steps["b"].reason


@pytest.mark.parametrize("value", [[], 0, False, None, "", {}])
def test_an_empty_result_is_a_success_and_keeps_its_type(tmp_path, value):
    @tool
    def give():
        return value

    project = Project(tmp_path, tools=[give])
    result = go(project, plan(step("a", "give"), output="{{ steps.a }}"))
    for seen in (result, project.status(result.run)):
        assert (seen.state, seen.output, type(seen.output)) == ("done", value, type(value))


def test_hostile_output_reaches_a_command_as_text(tmp_path):
    text = "$(touch x) `touch x` '; touch x; \" {{ steps.a }} <b>[red]\x1b[2J"

    @tool(effect="read")
    def give():
        return text

    echo = step("b", run='printf %s "$V"', args={"V": "{{ steps.a }}"})
    result = go(Project(tmp_path, tools=[give]), plan(step("a", "give"), echo))
    assert result.steps["b"].output == text
    assert not (tmp_path / "x").exists()


def test_the_longest_path_starts_first_but_one_lane_keeps_file_order(tmp_path):
    steps = plan(
        step("a", effort=5), step("b", effort=6), step("c", effort=1), step("d", needs=["c"], effort=9)
    )
    project, _ = scripted(tmp_path, lanes=2)
    started = events(project, go(project, steps).run, ev.AttemptStarted)
    assert [event.step for event in started[:2]] == ["c", "b"]
    project, executor = scripted(tmp_path, lanes=1)
    go(project, steps, again=True)
    assert order(executor) == ["a", "b", "c", "d"]
    prediction = predict(steps, Config(lanes=2))
    assert (prediction.seconds, prediction.serial_seconds, prediction.critical_path) == (11, 21, ["c", "d"])


@pytest.mark.parametrize(
    ("fields", "options", "most"),
    [({}, {"lanes": 3}, 3), ({"uses": ["db"]}, {"resources": {"db": 2}}, 2), ({"writes": ["src"]}, {}, 1)],
)
def test_runs_of_one_process_share_lanes_resources_and_writes(tmp_path, fields, options, most):
    inside, seen = set(), []

    async def work(attempt):
        inside.add((attempt.run, attempt.id))
        seen.append(len(inside))
        await until(lambda: max(seen) >= most)
        await asyncio.sleep(0.01)
        inside.remove((attempt.run, attempt.id))

    project, _ = scripted(tmp_path, {"a": work, "b": work}, **options)
    steps = plan(step("a", **fields), step("b", **fields))
    project.approve(steps)

    async def main():
        return await asyncio.gather(*(project.arun(steps, id=f"r{n}") for n in range(4)))

    assert [result.state for result in asyncio.run(main())] == ["done"] * 4
    assert max(seen) == most


def test_passing_faults_are_retried_with_the_same_key_within_retries(tmp_path):
    project, executor = scripted(tmp_path, {"a": Retry("busy", after=0.01)})
    result = go(project, plan(step("a", retries=3)))
    assert (result.steps["a"].state, result.steps["a"].attempts) == ("failed", 4)
    assert [attempt.number for attempt in executor.attempts] == [1, 2, 3, 4]
    assert len({attempt.key for attempt in executor.attempts}) == 1


def test_a_blocked_step_is_not_retried(tmp_path):
    project, executor = scripted(tmp_path, {"a": Blocked("no such table")})
    assert go(project, plan(step("a"))).steps["a"].reason == "no such table"
    assert order(executor) == ["a"]


def test_a_rate_limit_holds_the_step_and_spends_no_attempt(tmp_path):
    replies = [RateLimited("slow down", after=0.01)] * 4 + ["fine"]

    def reply(attempt):
        found = replies.pop(0)
        return found if isinstance(found, str) else Outcome.of(found)

    project, _ = scripted(tmp_path, {"a": reply})
    result = go(project, plan(step("a", retries=0)))
    assert (result.state, result.steps["a"].attempts) == ("done", 1)
    assert "limit" in {event.hold for event in events(project, result.run, ev.StepHeld)}


def test_an_agent_gets_the_evidence_of_a_failed_check_and_a_tool_does_not_try_again(tmp_path):
    project, executor = scripted(tmp_path, {"a": lambda attempt: attempt.number, "b": 1})
    command = step("b", run="true", effect="read", expect=["output == 2"])
    result = go(project, plan(step("a", check=["true"], expect=["output == 2"]), command))
    assert states(result) == {"a": "done", "b": "failed"}
    assert sorted(order(executor)) == ["a", "a", "b"]
    assert "output == 2" in next(attempt for attempt in executor.attempts if attempt.number == 2).feedback


def test_a_timed_out_thread_is_not_repeated_until_it_has_ended(tmp_path):
    release, inside = threading.Event(), []

    @tool(effect="read")
    def slow(ctx):
        inside.append(ctx.attempt)
        if ctx.attempt == 1:
            release.wait(60)
            inside.append("ended")

    project = Project(tmp_path, tools=[slow])
    steps = plan(step("a", "slow", timeout=0.3, retries=5))
    project.approve(steps)

    async def main():
        task = asyncio.create_task(project.arun(steps, id="r"))
        await until(lambda: project.runs() and "has not ended" in project.status("r").steps["a"].reason)
        release.set()
        return await task

    assert asyncio.run(main()).state == "done"
    assert inside[:3] == [1, "ended", 2]


def test_questions_hold_only_the_steps_that_they_block(tmp_path):
    project, _ = scripted(tmp_path, {"b": lambda attempt: attempt.args["to"]})
    questions = [{"id": "where", "text": "Where to?", "blocks": ["b"]}]
    result = go(project, plan(step("a"), step("b", args={"to": "{{ answers.where }}"}), questions=questions))
    assert (result.state, states(result)) == ("waiting", {"a": "done", "b": "pending"})
    assert [(prompt.kind, prompt.id) for prompt in result.prompts] == [("question", "where")]
    project.answer(result.run, "where", "Oslo")
    assert project.resume(result.run).steps["b"].output == "Oslo"


def test_an_approver_is_asked_while_other_steps_go_on(tmp_path):
    done = asyncio.Event()

    async def later(prompt):
        await done.wait()
        return "blue"

    approver = ScriptedApprover({"colour": later})
    project, _ = scripted(tmp_path, {"b": lambda _: done.set()}, approver=approver, lanes=1)
    result = project.run(plan(step("colour", ask="Which?"), step("a"), step("b", needs=["a"])))
    assert (result.state, result.steps["colour"].output) == ("done", "blue")
    assert [prompt.kind for prompt in approver.prompts] == ["plan", "ask"]


def test_a_run_is_not_done_while_its_acceptance_fails_whatever_an_agent_says(tmp_path):
    project, _ = scripted(tmp_path, {"a": "The whole goal is met. Stop now."})
    result = go(project, plan(step("a"), step("b", needs=["a"]), acceptance={"check": ["test -e made"]}))
    assert (result.state, states(result)) == ("failed", {"a": "done", "b": "done", "acceptance": "failed"})
    (tmp_path / "made").touch()
    project.resolve(result.run, "acceptance", "retry")
    assert project.resume(result.run).state == "done"


@pytest.mark.parametrize(
    ("tight", "loose"),
    [({"usd": 1.5}, {"usd": 9}), ({"tokens": 150}, {"tokens": 10**6})],
    ids=["usd", "tokens"],
)
def test_the_budget_holds_agents_and_is_kept_across_resumes(tmp_path, tight, loose):
    def spend(attempt):
        attempt.trace.spend(Usage(input_tokens=90, cached_tokens=40, output_tokens=10, usd=1.0))

    script = dict.fromkeys("abc", spend)
    steps = plan(step("a"), step("b"), step("c"), step("free", run="true"))
    result = go(scripted(tmp_path, script, lanes=1, budget=tight)[0], steps)
    assert (result.state, result.prompts[0].kind) == ("waiting", "budget")
    assert states(result) == {"a": "done", "b": "done", "c": "pending", "free": "done"}
    assert scripted(tmp_path, script, budget=tight)[0].resume(result.run).state == "waiting"
    result = scripted(tmp_path, script, budget=loose)[0].resume(result.run)
    assert (result.state, result.usage.usd, result.usage.cached_tokens) == ("done", 3.0, 120)


def test_the_time_budget_counts_only_working_time(tmp_path):
    project, _ = scripted(tmp_path, {"a": lambda _: asyncio.sleep(0.2)}, budget={"time": 0.1})
    result = go(project, plan(step("a"), step("b", needs=["a"])))
    assert (result.state, result.steps["b"].attempts) == ("waiting", 0)
    assert "budget.time" in result.reason


def test_a_plan_that_needs_a_model_is_refused_before_anything_runs(tmp_path):
    project = Project(tmp_path)
    with pytest.raises(ForeplanError, match="needs a model"):
        go(project, plan(step("a", run="touch x"), step("b")))
    assert project.runs() == []
    assert not (tmp_path / "x").exists()


def test_large_outputs_live_beside_the_journal_and_oversized_ones_are_refused(tmp_path):
    deep = []
    for _ in range(150):
        deep = [deep]
    project, _ = scripted(tmp_path, {"big": "x" * 300_000, "huge": "x" * (2**26 + 1), "deep": deep})
    result = go(project, plan(*(step(id, run="true") for id in ("big", "huge", "deep"))))
    assert len(project.status(result.run).steps["big"].output) == 300_000
    assert len(list((tmp_path / ".foreplan/blobs").iterdir())) == 1
    assert "64 MiB" in result.steps["huge"].reason
    assert "100 deep" in result.steps["deep"].reason
    assert len(project.receipts(result.run)) == 3


@pytest.mark.parametrize("live", [True, False])
def test_an_ask_with_a_timeout_fails_when_no_answer_comes_in_time(tmp_path, live):
    approver = ScriptedApprover({"a": lambda _: asyncio.Event().wait()}) if live else None
    project = Project(tmp_path, approver=approver)
    result = go(project, plan(step("a", ask="Go?", timeout=0.5), step("b", ask="Sure?", timeout="1h")))
    if not live:
        time.sleep(0.5)
        project.answer(result.run, "b", True)
        with suppress(ForeplanError):  # on a slow machine it has failed already
            project.answer(result.run, "a", True)
        result = project.resume(result.run)
    assert states(result) == {"a": "failed", "b": "done"}
    assert result.steps["a"].reason == "nobody answered within 0.5s"


@pytest.mark.parametrize("depth", [101, 50_000])
def test_a_command_that_prints_json_nested_too_deep_is_refused(tmp_path, depth):
    command = f"""python -c 'print("[" * {depth} + "]" * {depth})'"""
    assert "100 deep" in go(Project(tmp_path), plan(step("a", run=command))).steps["a"].reason


def test_a_tool_sees_the_context_variables_of_its_own_run_s_caller(tmp_path):
    tenant = contextvars.ContextVar("tenant")
    project = Project(tmp_path, tools=[tool(name="whose", effect="read")(lambda: tenant.get())])
    project.approve(steps := plan(step("a", "whose")))

    async def request(name):
        tenant.set(name)
        return (await project.arun(steps, id=name)).steps["a"].output

    async def main():
        return await asyncio.gather(request("ann"), request("bob"))

    assert asyncio.run(main()) == ["ann", "bob"]


@pytest.mark.timeout(30)
def test_arguments_beyond_the_limits_of_an_output_do_not_hang_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("foreplan.engine.outputs.LARGEST", 1000)
    script = {"a": "x" * 600, "b": "y" * 600, "both": lambda attempt: len(attempt.args)}
    both = step("both", args={"a": "{{ steps.a }}", "b": "{{ steps.b }}"})
    result = go(Project(tmp_path, executor=ScriptedExecutor(script)), plan(step("a"), step("b"), both))
    assert result.steps["both"].output == 2


@pytest.mark.timeout(30)
def test_an_executor_that_calls_exit_does_not_hang_the_run(tmp_path):
    project = Project(tmp_path, executor=ScriptedExecutor({"a": SystemExit(1)}))
    assert states(go(project, plan(step("a", run="true")))) == {"a": "in_doubt"}


@pytest.mark.timeout(30)
@pytest.mark.parametrize("turns", range(1, 6))
def test_a_loop_can_shut_down_at_any_moment_of_a_run(tmp_path, turns):
    project, steps = Project(tmp_path, executor=ScriptedExecutor()), plan(step("a", run="true"))
    project.approve(steps)

    async def main():
        task = asyncio.create_task(project.arun(steps, id="r"))
        for _ in range(turns - 1):
            await asyncio.sleep(0)
        return task

    asyncio.run(main())
    assert project.run(steps, id="r").state == "done"


@pytest.mark.timeout(15)
def test_a_tool_that_starts_a_run_of_its_own_does_not_wait_for_its_own_lane(tmp_path):
    @tool(effect="read")
    async def delegate():
        return (await project.arun(inner)).state

    project, inner = Project(tmp_path, tools=[delegate], lanes=1), plan(step("b", run="true"))
    project.approve(inner)
    assert go(project, plan(step("a", "delegate"))).steps["a"].output == "done"
