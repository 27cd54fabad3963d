"""Work grows no faster than its job. It is counted in function calls, which no load changes."""

import asyncio
import cProfile
import json
import random

import pytest
from support.by_hand import ByHand

from foreplan import Decision, Plan, Project, tool
from foreplan.core import fold
from foreplan.core.graph import Nearest, ancestors
from foreplan.project import notify, plan_writer
from foreplan.testing import ScriptedApprover
from foreplan.workspace import files


@tool
async def act(n: int) -> int:
    return n


@tool(effect="read")
async def look(n: int) -> int:
    return n


class OneAtATime:
    """Like a person, it answers each prompt in a turn of its own."""

    def __init__(self):
        self._busy = asyncio.Lock()

    async def decide(self, prompt):
        async with self._busy:
            for _ in range(3):
                await asyncio.sleep(0)
            return Decision(True)


class Planner:
    async def plan(self, request):
        return Plan.from_dict({"title": request.step.id, "steps": steps(1, tool="look")})


def steps(size, **more):
    return [{"id": f"s{n}", "tool": "act", "args": {"n": n}, **more} for n in range(size)]


def counted(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


@pytest.fixture
def calls_to_run(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(plan_writer, "SHORTEST_PAUSE", 3600)  # or the count would depend on time

    def count(plan, state="done", **config):
        folder = tmp_path_factory.mktemp("project")
        Plan.from_dict({"title": "Job", **plan}).save(file := folder / "job.md")
        with Project(folder, tools=[act, look], planner=Planner(), **config) as project:
            project.approve(file)

            def run():
                assert asyncio.run(project.arun(file)).state == state

            return counted(run)

    return count


def assert_linear(cost, size):
    """The last items of a job eight times as large cost what the first did."""
    cost(2)  # imports
    first, second, last = cost(size), cost(2 * size), cost(8 * size)
    assert (last - second) / 6 < 1.15 * (second - first)


def test_gates_that_are_answered_one_by_one(calls_to_run):
    assert_linear(lambda n: calls_to_run({"steps": steps(n, confirm=True)}, approver=OneAtATime()), 15)


def test_a_further_answer_from_outside_reads_only_what_is_new(tmp_path):
    def cost(size):
        plan = Plan.from_dict({"title": "Job", "steps": [*steps(size), *gates]})
        with Project(tmp_path, tools=[act]) as project:
            project.approve(plan)
            run = project.run(plan).run
            project.answer(run, "a", True)
            with cProfile.Profile() as profile:
                project.answer(run, "b", True)
        return sum(it.callcount for it in profile.getstats() if it.code is fold.apply.__code__)

    gates = [{"id": id, "tool": "act", "args": {"n": -1}, "confirm": True} for id in "ab"]
    assert cost(5) == cost(50) > 0


def test_questions_that_are_answered_one_by_one(calls_to_run):
    def cost(size):
        questions = [{"id": f"q{n}", "text": "Which?", "blocks": [f"s{n}"]} for n in range(size)]
        return calls_to_run({"steps": steps(size), "questions": questions}, approver=OneAtATime())

    assert_linear(cost, 15)


def test_notifications_while_gates_stand_open(calls_to_run, monkeypatch):
    async def discard(self):
        self._queue.clear()

    monkeypatch.setattr(notify.Notifier, "_send", discard)

    def cost(size):
        gates = [step | {"id": f"gate{n}"} for n, step in enumerate(steps(size, tool="look", confirm=True))]
        return calls_to_run({"steps": gates + steps(size)}, "waiting", notify=["true"], lanes=1)

    assert_linear(cost, 15)


def test_calls_under_a_limit(calls_to_run):
    assert_linear(lambda n: calls_to_run({"steps": steps(n)}, policy=[{"tool": "act", "max_calls": 999}]), 15)


def test_a_chain_whose_policy_looks_back_to_its_first_step(calls_to_run):
    def cost(size):
        chain = [step | {"needs": [f"s{n - 1}"]} for n, step in enumerate(steps(size))][1:]
        policy = [{"tool": "act", "after": ["look"], "require": "after.look == 0"}]
        return calls_to_run({"steps": [*steps(1, tool="look"), *chain]}, policy=policy)

    assert_linear(cost, 25)


def test_the_remembered_ancestors_are_those_of_a_walk_and_in_its_order():
    for seed in range(30):
        chance = random.Random(seed)
        listed = steps(40, tool="look")
        for n, step in enumerate(listed):
            step["needs"] = [f"s{it}" for it in chance.sample(range(n), min(n, chance.randint(1, 3)))]
        nodes = list(ByHand(*listed).run.steps())
        wanted = set(chance.sample(nodes, seed))
        nearest = Nearest(wanted.__contains__)
        for node in chance.sample(nodes, len(nodes)):
            assert list(nearest.of(node)) == [it for it in ancestors(node) if it in wanted]


def test_child_plans_in_files(calls_to_run):
    def cost(size):
        planners = [{"id": f"c{n}", "role": "planner"} for n in range(size)]
        return calls_to_run({"steps": planners}, approver=ScriptedApprover())

    assert_linear(cost, 8)


def test_a_planner_neither_lists_nor_watches_the_child_plans_before_its_own(tmp_path, monkeypatch):
    reply = json.dumps({"title": "Child", "goal": "Look.", "steps": steps(1, tool="look")})
    log, folder, seen = tmp_path / "briefs", tmp_path / "project", []
    agent = {"command": ["sh", "-c", f"cat >>'{log}'; echo '{reply}'"]}
    monkeypatch.setattr(files, "left_by_reading", lambda path: seen.append(path.name))
    planners = [{"id": "first", "role": "planner"}, {"id": "second", "role": "planner", "needs": ["first"]}]
    Plan.from_dict({"title": "Job", "steps": planners}).save(file := folder / "plans/job.md")
    (folder / "notes.txt").touch()
    config = {"agents": {"script": agent}, "roles": {"planner": "script"}}
    with Project(folder, tools=[look], approver=ScriptedApprover(), **config) as project:
        assert project.run(file).state == "done"
    assert (folder / "plans/job/first.md").exists()
    assert log.read_text().count("notes.txt") == 2 and "first.md" not in log.read_text()
    assert set(seen) == {"notes.txt"}


def test_a_request_costs_the_same_after_many_approvals_and_runs(tmp_path):
    step = {"id": "act", "tool": "act", "args": {"n": "{{ inputs.n }}"}}
    plan = Plan.from_dict({"title": "Job", "inputs": [{"name": "n", "type": "number"}], "steps": [step]})
    with Project(tmp_path, tools=[act], policy=[{"tool": "act", "max_calls": 1, "same": ["n"]}]) as project:

        def request(n):
            project.approve(plan)
            assert asyncio.run(project.arun(plan, {"n": n})).state == "done"

        costs = [counted(lambda n=n: request(n)) for n in range(60)]
    assert min(costs[-5:]) < 1.02 * min(costs[:5])
