"""Each metric, on a real run whose answer is known."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.cli import until
from support.forked import Forked
from support.model_server import ModelServer
from support.runs import events as stored

from foreplan import ABSENT, Blocked, Failed, Plan, Project, Retry, tool
from foreplan.core import events as ev
from foreplan.core.protocols import Usage
from foreplan.errors import RateLimited
from foreplan.testing import ScriptedApprover, ScriptedExecutor, ScriptedPlanner

HOSTILE = "<script>document.title = 'run'</script><img src=x> \x1b[2J [bold]"


def plan(*steps, **fields):
    return Plan.from_dict({"title": "Test", "steps": list(steps), **fields})


def read(id, **fields):
    return {"id": id, "run": "true", "effect": "read", **fields}


def run(project, what, **options):
    project.approve(what)
    return project.run(what, **options)


def metrics(project, id=None):
    return json.loads(json.dumps(project.report(id).to_dict()))


def first(error):
    """A script's line that raises on its first call only."""
    errors = [error]

    def line(attempt):
        if errors:
            raise errors.pop()

    return line


def test_the_success_rate_leaves_out_runs_that_may_go_on(tmp_path):
    project = Project(tmp_path)
    assert metrics(project)["success_rate"] is None
    run(project, plan(read("a")), id="good")
    run(project, plan({"id": "a", "run": "false"}), id="bad")
    for id in ("waits", "dropped"):
        run(project, plan(read("a"), {"id": "b", "ask": "Go?"}), id=id)
    project.cancel("dropped")
    found = metrics(project)
    assert found["success_rate"] == 1 / 3 and metrics(project, "good")["success_rate"] == 1
    assert [(r["run"], r["state"], r["steps_finished"], r["steps"]) for r in found["runs"]] == [
        ("good", "done", 1, 1),
        ("bad", "failed", 0, 1),
        ("waits", "waiting", 1, 2),
        ("dropped", "cancelled", 1, 2),
    ]


def test_failures_fall_into_classes(tmp_path):
    script = {"ok": {}, "cannot": Failed("no such thing"), "moved": Blocked("it has moved")}
    project = Project(tmp_path, executor=ScriptedExecutor(script), approver=ScriptedApprover(default=False))
    steps = [read("ok"), read("cannot"), read("moved"), read("denied", confirm=True), read("relies")]
    steps += [read("guess", args={"X": "{{ steps.ok.missing }}"}), read("red", check=["false"])]
    assumption = {
        "id": "sky",
        "text": "It is blue.",
        "check": ["false"],
        "affects": ["relies"],
        "else": "fail",
    }
    run(project, plan(*steps, assumptions=[assumption]))
    run(project, plan(read("ok"), acceptance={"check": ["false"]}))
    found = metrics(project)
    assert {row["step"]: row["class"] for row in found["failures"]} == {
        "cannot": "planning",
        "guess": "planning",
        "acceptance": "planning",
        "red": "execution",
        "moved": "outside_state",
        None: "outside_state",
        "denied": "refusal",
    }
    assert found["failures_by_class"] == {"planning": 3, "execution": 1, "outside_state": 2, "refusal": 1}
    assert found["stale_state"] == {"assumptions": 1, "blocked": 1, "approvals": 0}


def test_a_stale_approval_is_stale_state(tmp_path):
    run(Project(tmp_path), plan({"id": "go", "ask": "Go?"}, read("a", needs=["go"])), id="r")
    project = Project(tmp_path, workspace={"sandbox": True})
    project.resume("r")
    project.resume("r")
    assert metrics(project)["stale_state"]["approvals"] == 1


def test_replans_have_causes_and_outcomes(tmp_path):
    broken = plan({"id": "a", "run": "exit 1", "effect": "read", "retries": 0})
    project = Project(tmp_path, planner=ScriptedPlanner(plan(read("a"))), approver=ScriptedApprover())
    assert run(project, broken, id="mended").state == "done"
    assert run(project, broken, id="lost").state == "failed"
    found = metrics(project)
    assert [(r["run"], r["cause"], r["subject"], r["outcome"]) for r in found["replans"]] == [
        ("mended", "failure", "a", "adopted"),
        ("lost", "failure", "a", "abandoned"),
    ]
    assert found["recoveries"] == {"retry": 0, "revision": 1, "crash": 0, "probe": 0, "person": 0}
    assert [r["replans"] for r in found["runs"]] == [1, 1] and found["holds"]["revision"] > 0


def test_planning_counts_once_for_the_first_run_that_it_served(tmp_path):
    draft = {"title": "Look", "steps": [{"id": "look", "role": "researcher"}]}
    with ModelServer([draft, "Seen.", "Seen.", draft | {"title": "Never run"}]) as server:
        (tmp_path / "foreplan.toml").write_text(server.toml())
        project = Project(tmp_path)
        made = project.plan("Look around")
        run(project, made, id="one")
        run(project, made, id="two")
        project.plan("Look again")
    found = metrics(project)
    assert [(r["planning_calls"], r["usage"]["calls"]) for r in found["runs"]] == [(1, 2), (0, 1)]
    assert [metrics(project, r["run"])["runs"] for r in found["runs"]] == [[r] for r in found["runs"]]
    each = {
        "calls": 2,
        "input_tokens": 200,
        "cached_tokens": 80,
        "output_tokens": 20,
        "usd": 0,
        "unpriced": 2,
        "estimated_usd": 0,
        "assumed_usd": pytest.approx(0.00114),
    }
    assert found["usage_by_role"] == {"planner": each, "researcher": each}
    assert found["cache_hit_rate"] == 0.4
    assert "Cost: unknown" in Forked(tmp_path)("report").out


def test_an_unknown_cost_is_not_zero(tmp_path):
    def spend(attempt):
        attempt.trace.spend(Usage(role="executor", usd=0.25))
        attempt.trace.spend(Usage(role="reviewer"))

    project = Project(tmp_path, executor=ScriptedExecutor({"a": spend}))
    run(project, plan({"id": "a"}))
    assert {role: (u["usd"], u["unpriced"]) for role, u in metrics(project)["usage_by_role"].items()} == {
        "executor": (0.25, 0),
        "reviewer": (0, 1),
    }
    assert "Cost: over $0.25" in Forked(tmp_path)("report").out


def test_an_effect_is_repeated_only_if_it_may_have_happened(tmp_path):
    calls = []

    def call(name: str):
        calls.append(name)
        if calls.count(name) == 1:
            raise Retry(after=0) if name == "busy" else ConnectionError()

    def probed(name: str):
        call(name)

    def put(name: str):
        call(name)

    tools = [tool(call), tool(probe=lambda **args: ABSENT)(probed), tool(effect="idempotent")(put)]
    project = Project(tmp_path, tools=tools)
    uses = {"busy": "call", "lost": "call", "absent": "probed", "safe": "put"}
    run(project, plan(*({"id": id, "tool": name, "args": {"name": id}} for id, name in uses.items())), id="r")
    project.resolve("r", "lost", "retry")
    assert project.resume("r").state == "done" and len(calls) == 8
    found = metrics(project)
    assert [(r["step"], r["effect"]) for r in found["repeated_effects"]] == [
        ("safe", "idempotent"),
        ("lost", "once"),
    ]
    assert found["recoveries"] == {"retry": 2, "revision": 0, "crash": 0, "probe": 1, "person": 1}
    assert found["holds"]["doubt"] > 0


def test_a_crash_is_a_recovery_and_the_outage_is_no_work(tmp_path):
    die = 'test -e died || { touch died; kill -9 "$(cat engine)"; }'
    project = Project(tmp_path, lanes=1)
    plan({"id": "a", "run": die, "effect": "read", "effort": 1}, read("b")).save(tmp_path / "p.md")
    project.approve(tmp_path / "p.md")
    code = "import foreplan, os; print(os.getpid(), file=open('engine', 'w'), flush=True)"
    code += "; foreplan.Project(lanes=1).run('p.md')"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -9
    # A child that the engine was just starting shares its lock for a moment.
    until(lambda: metrics(project)["runs"][0]["state"] == "interrupted")
    assert project.resume("p").state == "done"
    events = stored(project, "p")
    resumed = [event.at for event in events if isinstance(event, ev.EngineStarted)]
    cut = max(event.at for event in events if event.at < resumed[1])
    found, driven = metrics(project), cut - resumed[0] + events[-1].at - resumed[1]
    assert found["recoveries"]["crash"] == 1
    assert 0 < found["estimates"][0]["actual"] <= driven + 0.001 and found["holds"]["lane"] <= 2 * driven


def test_evidence_is_the_last_verdict_of_each_acceptance_check(tmp_path):
    project = Project(tmp_path)
    check = "cat proof"
    run(project, plan(read("a", check=["true"]), read("b"), acceptance={"check": [check]}), id="r")
    assert [row["ok"] for row in metrics(project)["acceptance"]] == [False]
    (tmp_path / "proof").write_text("12 passed")
    project.resolve("r", "acceptance", "retry")
    project.resume("r")
    found = metrics(project)
    [row] = found["acceptance"]
    assert (row["check"], row["ok"]) == (check, True) and "12 passed" in row["evidence"]
    assert found["checks"] == {"passed": 2, "failed": 1, "unchecked_steps": 1}


def slow(attempt):
    time.sleep(0.1)


@pytest.mark.parametrize(
    ("hold", "steps", "config"),
    [
        ("lane", [read("slow"), read("held")], {"lanes": 1}),
        ("writes", [read("slow", writes=["a"], effort="1h"), read("held", writes=["a"])], {}),
        ("resource", [read("slow", uses=["db"], effort="1h"), read("held", uses=["db"])], {}),
        ("backoff", [read("held")], {}),
        ("limit", [read("held")], {}),
        ("gate", [read("held", confirm=True)], {}),
        ("question", [read("held")], {}),
    ],
)
def test_time_is_charged_to_the_hold_that_took_it(tmp_path, hold, steps, config):
    errors = {"backoff": Retry(after=0.1), "limit": RateLimited("slow down", after=0.1)}
    script = {"slow": slow, "held": first(errors[hold]) if hold in errors else None}
    project = Project(tmp_path, executor=ScriptedExecutor(script), **config)
    questions = [{"id": "q", "text": "Go?"}] if hold == "question" else []
    if run(project, plan(*steps, read("last", needs=["held"]), questions=questions), id="r").prompts:
        slow(None)
        project.answer("r", "q" if questions else "held", True)
        project.resume("r")
    events = stored(project, "r")
    own = [e for e in events if getattr(e, "step", None) == "held"]
    since = next((e.at for e in own if isinstance(e, ev.StepHeld | ev.GateOpened)), events[1].at)
    freed = next(e.at for e in own if e.at > since)
    lost = metrics(project)["holds"][hold]
    # The moment that it takes to start any other step is a wait for a lane too.
    slack = events[-1].at - freed + events[2].at - since if hold == "lane" else 0
    assert freed - since - 0.001 <= lost <= freed - since + slack + 0.001


def test_a_step_s_actual_time_covers_its_attempts(tmp_path):
    project = Project(tmp_path, executor=ScriptedExecutor({"a": slow}))
    run(project, plan(read("a", effort="2m"), read("b", needs=["a"])), id="r")
    events = stored(project, "r")
    began, ended = (e.at for e in events if type(e) in (ev.AttemptStarted, ev.AttemptEnded) and e.step == "a")
    [row] = metrics(project)["estimates"]
    assert row == {
        "run": "r",
        "step": "a",
        "estimate": 120,
        "actual": pytest.approx(ended - began, abs=0.001),
    }
    assert row["actual"] >= 0.1


@pytest.fixture
def hostile(tmp_path):
    project = Project(tmp_path, executor=ScriptedExecutor({"a": Failed(HOSTILE)}))
    run(project, plan(read("a")), id="<b>run")
    return Forked(tmp_path)


def test_the_command_gives_text_and_json(hostile):
    text = hostile("report").out
    assert "Failures: 1 planning." in text and "<script>" in text and "\x1b" not in text
    found = hostile("report", "<b>run", "--json").json
    assert found["failures"] == [{"run": "<b>run", "step": "a", "class": "planning", "reason": HOSTILE}]
    page = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    assert [name for name in (*found, *found["runs"][0]) if not re.search(f"`{name}`", page)] == []
    assert 'there is no run "other"' in hostile("report", "other", code=2).err


def test_the_text_fits_a_narrow_terminal_and_keeps_long_ids_whole(tmp_path):
    project = Project(tmp_path, executor=ScriptedExecutor({"a": Failed("It broke, " * 20)}))
    ids = [f"2030-01-02-add-password-login-to-the-admin-pages-{n}0f3a9c21b" for n in range(2)]
    for id in ids:
        run(project, plan(read("a")), id=id)
    with Forked(tmp_path).terminal("report") as terminal:
        assert terminal.wait() == 0
    assert max(map(len, terminal.text.splitlines())) <= 80
    for id in ids:
        assert re.search(rf"{id}\n +failed +0/1 ", terminal.text)
        assert re.search(rf"{id}\n +a +planning +It broke, It", terminal.text)
    assert re.search(rf"{ids[0]} +failed +0/1 ", Forked(tmp_path)("report").out)  # a pipe has no edge


def test_an_empty_project_is_reported_and_left_alone(tmp_path):
    assert "No plan has been run" in Forked(tmp_path)("report").out
    assert list(tmp_path.iterdir()) == []


def test_the_page_loads_nothing_and_shows_data_as_text(hostile):
    from playwright.sync_api import sync_playwright

    if not os.path.exists("/usr/bin/chromium"):
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)("chromium is missing")
    hostile("report", "<b>run", "--html", "out/report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        requests, colours = [], set()
        page.on("request", lambda request: requests.append(request.url))
        page.goto((hostile.folder / "out/report.html").as_uri())
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.title() == "Foreplan report: <b>run" and len(requests) == 1 and len(colours) == 2
        assert page.locator("script, img, b").count() == 0 and "<img src=x>" in page.inner_text("main")
