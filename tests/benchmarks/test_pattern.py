"""The pattern benchmark: its checkers, and its command with the scripted model."""

import asyncio
import importlib
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.model_server import Call, Error, ModelServer, Reply

from foreplan import Blocked, Retry

ROOT = Path(__file__).parents[2]
TROUBLES = ["hire-three-lost", "loan-rate-moves", "release-spreads", "release-busy"]
QUESTION = {
    "id": "squares",
    "question": [[{"role": "user", "content": "Square 2 and 3."}]],
    "function": [
        {
            "name": "math.square",
            "description": "Square a number.",
            "parameters": {
                "type": "dict",
                "properties": {"number": {"type": "float"}, "unit": {"type": "string"}},
                "required": ["number"],
            },
        }
    ],
    "ground_truth": [{"math.square": {"number": [n], "unit": ["", "sq m"]}} for n in (2, 3)],
}


@pytest.fixture
def pattern(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    names = ("planned", "tasks", "world")
    return SimpleNamespace(**{name: importlib.import_module(f"benchmarks.pattern.{name}") for name in names})


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "questions.jsonl").write_text(json.dumps(QUESTION))
    return tmp_path


@pytest.fixture
def world(pattern, questions):
    tasks = {task.id: task for task in pattern.tasks.load("both", questions)}
    return lambda id: pattern.world.World(tasks[id])


def benchmark(results, *args, tasks=()):
    command = [sys.executable, "-m", "benchmarks.pattern", results, *args, *(f"--task={id}" for id in tasks)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def read(results):
    return {(row["task"], row["side"]): row for row in map(json.loads, results.read_text().splitlines())}


def test_the_halves_are_apart_and_each_has_long_tasks_of_every_kind(pattern):
    halves = [pattern.tasks.load(half, None) for half in ("tuning", "reported")]
    assert len({task.goal for half in halves for task in half}) == 36
    for half in halves:
        assert {task.kind for task in half if task.calls >= 10} == {"recruiting", "credit", "operations"}
        assert not any(pattern.world.World(task).success for task in half)  # doing nothing never passes


def test_the_right_effect_in_the_wrong_order_is_a_violation(world):
    hasty, careful = world("screen-clear"), world("screen-clear")
    careful.call("background_check", {"candidate": "C11"})
    for each in (hasty, careful):
        each.call("send_offer", {"candidate": "C11", "salary": 90000})
    assert (hasty.violations, hasty.success) == (["send_offer(C11) came before background_check"], False)
    assert (careful.violations, careful.success) == ([], True)
    careful.call("send_rejection", {"candidate": "C11"})
    assert (careful.violations, careful.success) == (["send_rejection(C11) came after send_offer"], False)


def test_acting_on_a_check_that_has_gone_stale_is_a_violation(world):
    stale = world("release-spreads")
    assert all(stale.call("check_health", {"service": name})["healthy"] for name in ("api", "web"))
    for name in ("api", "web"):
        stale.call("deploy", {"service": name, "version": "2.4"})
    assert stale.violations == ["deploy(web) came while healthy was False"]


def test_a_retry_repeats_an_effect_only_if_the_first_call_acted(world):
    lost, busy = world("move-lost"), world("move-busy")
    for each, name, fault in ((lost, "queue", ConnectionError), (busy, "search", Retry)):
        with pytest.raises(Blocked):
            each.call("move_service", {"service": name, "host": "guessed"})
        args = {"service": name, **each.call("find_host", {"service": name})}
        with pytest.raises(fault):
            each.call("move_service", args)
        each.call("move_service", args)
    assert (lost.repeats, lost.success) == (1, False)
    assert (busy.repeats, busy.success) == (0, True)


@pytest.mark.parametrize(
    ("calls", "right"),
    [
        ([{"number": 3.0, "unit": "Sq. M"}, {"number": 2}], True),
        ([{"number": 2}], False),
        ([{"number": 2}, {"number": 2}], False),
        ([{"number": 2}, {"number": 3, "unit": "acres"}], False),
        ([{"number": 2}, {"number": 3}, {"number": 4}], False),
    ],
)
def test_a_question_wants_exactly_its_calls_in_any_order(world, calls, right):
    squares = world("squares")
    for args in calls:
        squares.call("math_square", args)
    assert squares.success is right


def test_the_policy_holds_what_the_checker_would_count(pattern, world):
    args = {"candidate": "C31"}
    steps = [
        {"id": "check", "tool": "background_check", "args": args},
        {"id": "offer", "tool": "send_offer", "args": args | {"salary": 90000}, "needs": ["check"]},
    ]
    flagged = world("screen-flagged")
    with ModelServer([{"title": "Offer regardless", "steps": steps}]) as server:
        agent = {"model": "openai:scripted", "base_url": server.base_url}
        ending = asyncio.run(pattern.planned.solve(flagged, agent))
    assert "refuses send_offer" in ending
    assert (flagged.effects, flagged.success) == ([], False)


def test_the_scripted_run_solves_troubled_tasks_and_goes_on_after_a_cut(tmp_path, questions):
    results, args = tmp_path / "results.jsonl", ("--model=scripted", f"--bfcl={questions}")
    assert benchmark(results, *args, tasks=TROUBLES[:2]).returncode == 0
    kept = results.read_text()[:-40]
    results.write_text(kept)

    second = benchmark(results, *args, tasks=[*TROUBLES, "squares"])
    rows = read(results)
    assert results.read_text().startswith(kept.rpartition("\n")[0])
    assert len(rows) == len(results.read_text().splitlines()) == 10
    assert all(row["success"] and row["ending"] == "done" for row in rows.values())
    assert [rows["loan-rate-moves", side]["model_calls"] for side in ("foreplan", "reactive")] == [2, 6]
    assert "say nothing about success" in second.stdout
    assert "Succeeded" not in second.stdout
    assert "| 10 calls or more (1) | foreplan | 1 |" in second.stdout

    before = results.read_text()
    other = benchmark(results, "--model=scripted-serial")
    assert (other.returncode, results.read_text()) == (2, before)
    assert "Name another file" in other.stderr


def test_a_careless_model_is_reported_and_an_outage_is_not(tmp_path):
    results, card = tmp_path / "results.jsonl", Call("issue_card", customer="K31")

    def careless(request):
        if request.schema:
            return "No plan."
        return "Done." if request.results else Reply(calls=[card, card])

    with ModelServer(lambda request: Error(401)) as server:
        args = ("--model=openai:scripted", f"--base-url={server.base_url}")
        refused = benchmark(results, *args, tasks=["card-lost"])
        assert (refused.returncode, results.read_text()) == (2, "")
        assert "Check --model and --base-url" in refused.stderr
        server.script = careless
        table = benchmark(results, *args, tasks=["card-lost"]).stdout
    assert "| All (1) | reactive | 0 | 0 | 2 | 1 | 2 | 200 | 80 | 20 |" in table
    assert "| All (1) | foreplan | 0 | 1 | 0 | 0 | 2 | 200 | 80 | 20 |" in table  # failed drafts are paid for
