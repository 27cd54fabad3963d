"""Many processes on one new project, and a clock that jumps under one."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

PROCESSES = int(os.environ.get("FOREPLAN_TEST_PROCESSES", "8"))

TOOLS = """
import os
import time

from foreplan import Context, tool


@tool
def book(ctx: Context, seat: str) -> None:
    with open("booked", "a") as file:
        file.write(ctx.run + "\\n")


@tool
def migrate(ctx: Context) -> None:
    os.mkdir("inside")  # raises if two hold the resource
    time.sleep(0.05)
    with open("migrated", "a") as file:
        file.write(ctx.run + "\\n")
    os.rmdir("inside")
"""

CLOCK = """
import os
import time

real = time.time_ns
time.time_ns = lambda: real() + int(os.readlink("days")) * 86400 * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


def test_processes_that_start_together_share_one_journal_one_resource_and_one_policy(cli):
    cli.write("tools.py", TOOLS)
    cli.write(
        "foreplan.toml", 'tools = ["tools.py"]\n[[policy]]\ntool = "book"\nmax_calls = 2\nsame = ["seat"]\n'
    )
    cli.plan(
        "p.json",
        {"id": "migrate", "tool": "migrate", "uses": ["database"]},
        {"id": "book", "tool": "book", "args": {"seat": "1A"}, "needs": ["migrate"]},
    )
    runs = [f"r{number}" for number in range(PROCESSES - PROCESSES // 4)]
    commands = [("run", "p.json", "--yes", "--id", run) for run in runs] + [("status",)] * (PROCESSES // 4)
    with ThreadPoolExecutor(PROCESSES) as pool:
        results = list(pool.map(lambda words: cli(*words, "--json", code=None), commands))

    ended = dict(zip(runs, results, strict=False))
    assert {result.code for result in results[len(runs) :]} == {0}
    assert sorted((cli.folder / "migrated").read_text().split()) == sorted(runs)
    booked = (cli.folder / "booked").read_text().split()
    assert len(booked) == 2
    assert {run: result.code for run, result in ended.items()} == {
        run: int(run not in booked) for run in runs
    }
    assert all("max_calls is 2" in ended[run].out for run in runs if run not in booked)


def test_of_answers_and_resumes_that_race_one_counts(cli):
    cli.plan(
        "p.json",
        {"id": "who", "ask": "Who?"},
        {"id": "tell", "run": 'echo "$WHO" >> told', "args": {"WHO": "{{ steps.who }}"}},
    )
    cli("run", "p.json", "--yes", code=3)
    names = [f"name{number}" for number in range(max(PROCESSES // 4, 3))]
    with ThreadPoolExecutor(len(names)) as pool:
        answers = list(
            pool.map(lambda name: cli("answer", "p", "who", "--text", name, code=None).code, names)
        )
        resumes = list(pool.map(lambda _: cli("resume", "p", code=None).code, names))
    assert sorted(answers) == [0] + [2] * (len(names) - 1)
    assert 0 in resumes and set(resumes) <= {0, 2}
    assert (cli.folder / "told").read_text().split() == [names[answers.index(0)]]


@pytest.mark.parametrize("days", [-400, 400])
def test_a_clock_that_jumps_and_jumps_back_ends_no_attempt_and_spends_no_budget(cli, days):
    cli.env["PYTHONPATH"] = str(cli.write("clock/sitecustomize.py", CLOCK).parent)
    (cli.folder / "days").symlink_to("0")
    flaky = "test -e {0} || {{ touch {0}; ln -s -- {1} next; mv -T next days; exit 1; }}"
    cli.plan(
        "p.json",
        {"id": "a", "run": flaky.format("a", days), "effect": "idempotent"},
        {"id": "b", "run": flaky.format("b", 0), "effect": "idempotent", "needs": ["a"], "confirm": True},
    )
    cli("run", "p.json", "--yes", code=3)
    cli("answer", "p", "b", "--yes")
    assert [step["attempts"] for step in cli("resume", "p", "--json").json["steps"]] == [2, 2]
    times = [entry["at"] for entry in cli("log", "p", "--json").json["entries"]]
    cli("report", "p")
    assert max(times) - min(times) > 399 * 86400  # the program did see the jump
