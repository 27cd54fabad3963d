"""A run keeps to its target, whichever shell takes it up."""

import json
import shutil

import pytest
from support.cli import Cli
from support.runs import events, go, plan, states, step

from foreplan import ForeplanError, Project
from foreplan.core import events as ev
from foreplan.testing import ScriptedApprover, ScriptedPlanner

NOTE = 'echo "$TARGET" >> acted'
GATE = step("gate", run="true", confirm=True)
URL = "postgres://app:{}@{}/shop"


def acted(folder):
    return (folder / "acted").read_text().split() if (folder / "acted").exists() else []


def confirmed(project, *steps, **fields):
    run = go(project, plan(GATE, *steps, **fields)).run
    project.answer(run, "gate", True)
    return run


def put(monkeypatch, name, value):
    monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("name", "before", "after", "stops"),
    [
        ("TARGET", "staging", "prod", True),
        ("TARGET", None, "prod", True),
        ("TARGET", "staging", None, True),
        *((name, "a", "b", True) for name in ("PGHOST", "PGDATABASE", "AWS_PROFILE", "KUBECONFIG")),
        ("PGHOST", None, "prod", True),
        ("PGHOST", "staging", None, True),
        ("DATABASE_URL", URL.format("one", "staging"), URL.format("one", "prod"), True),
        ("DATABASE_URL", URL.format("one", "staging"), URL.format("t@o", "staging"), False),
        ("DATABASE_URL", "host=a password=one", "host=a password=two", False),
        ("SECRET_URL", URL.format("one", "staging"), URL.format("two", "prod"), True),
        ("SECRET_URL", URL.format("one", "staging"), URL.format("two", "staging"), False),
        ("TOKEN", "first-token", "second-token", False),
        ("TOKEN", "first-token", None, True),
        ("PGPASSWORD", "one", "two", False),
        *((name, "/a", "/b", False) for name in ("HOME", "PWD", "TMPDIR", "UNNAMED", "OWN", "GIVEN")),
    ],
)
def test_which_changes_stop_a_run(tmp_path, monkeypatch, name, before, after, stops):
    text = 'OWN=1; echo "$TARGET$TOKEN$SECRET_URL$HOME$PWD$TMPDIR$OWN$GIVEN" > acted'
    put(monkeypatch, name, before)
    config = {"secrets": ["TOKEN", "SECRET_URL"]}
    run = confirmed(Project(tmp_path, **config), step("act", run=text, args={"GIVEN": 1}, needs=["gate"]))
    put(monkeypatch, name, after)
    if stops:
        with pytest.raises(ForeplanError, match=f"(?s){name} (has changed|is now).*foreplan retarget {run}"):
            Project(tmp_path, **config).resume(run)
        assert not (tmp_path / "acted").exists()
        put(monkeypatch, name, before)
    assert Project(tmp_path, **config).resume(run).state == "done"


@pytest.mark.parametrize(
    "fields",
    [{"steps": [step("a", run="true", **{field: 'test "$TARGET"'})]} for field in ("undo", "probe")]
    + [
        {"steps": [step("a", run="true", check=['test "$TARGET"'])]},
        {"assumptions": [{"text": "It is set.", "check": ['test "$TARGET"']}]},
        {"acceptance": {"check": ['test "$TARGET"']}},
        {"check": ['test "$TARGET"']},
    ],
)
def test_every_kind_of_command_is_read_for_its_variables(tmp_path, monkeypatch, fields):
    monkeypatch.setenv("TARGET", "staging")
    project, rest = Project(tmp_path), {key: it for key, it in fields.items() if key != "steps"}
    run = confirmed(project, *fields.get("steps", []), **rest)
    monkeypatch.setenv("TARGET", "prod")
    with pytest.raises(ForeplanError, match="TARGET has changed"):
        project.resume(run)


def test_a_variable_that_an_edit_brings_in_is_kept_to_as_well(tmp_path, monkeypatch):
    project, file = Project(tmp_path), tmp_path / "job.json"
    for steps in ([GATE], [GATE, step("act", run=NOTE, needs=["gate"])]):
        file.write_text(json.dumps(plan(*steps).to_dict()))
        monkeypatch.setenv("TARGET", "staging")
        assert go(project, file).state == "waiting"
    project.answer("job", "gate", True)
    monkeypatch.setenv("TARGET", "prod")
    for call in (lambda: project.resume("job"), lambda: project.run(file)):
        with pytest.raises(ForeplanError, match="TARGET has changed"):
            call()


@pytest.mark.parametrize("way", ["undo", "cancel"])
def test_no_undo_or_clean_up_runs_on_another_target_or_is_left_to(tmp_path, monkeypatch, way):
    monkeypatch.setenv("TARGET", "staging")
    project = Project(tmp_path)
    last = {"undo": step("up", run="true", undo=NOTE)}
    last["cancel"] = step("up", run=NOTE, always=True, after=["first", "gate"])
    run = go(project, plan(step("first", run="true", undo="true"), GATE, last[way])).run
    monkeypatch.setenv("TARGET", "prod")
    length = len(events(project, run))
    with pytest.raises(ForeplanError, match="TARGET has changed"):
        getattr(project, way)(run)
    assert not acted(tmp_path) and len(events(project, run)) == length
    monkeypatch.setenv("TARGET", "staging")
    getattr(project, way)(run)
    assert acted(tmp_path) == ["staging"]


@pytest.mark.parametrize("always", [False, True])
def test_a_cancel_that_runs_nothing_works_from_any_shell(tmp_path, monkeypatch, always):
    project = Project(tmp_path)
    steps = [step("first", run="true"), GATE, step("up", run=NOTE, always=always, after=["first", "gate"])]
    run = go(project, plan(*steps)).run
    monkeypatch.setenv("TARGET", "prod")
    assert project.cancel(run, now=always).state == "cancelled" and not acted(tmp_path)


def test_after_a_crash_no_way_in_probes_another_target(tmp_path, monkeypatch):
    crash = step("pay", run="kill -9 $(cat pid)", probe=NOTE)
    (tmp_path / "job.json").write_text(
        json.dumps(
            plan(
                step("wait", run="until [ -s pid ]; do :; done", effect="read"), crash | {"needs": ["wait"]}
            ).to_dict()
        )
    )
    with Cli(tmp_path, TARGET="staging").start("run", "job.json", "--yes") as process:
        (tmp_path / "pid").write_text(str(process.pid))
        assert process.wait(120) == -9
    monkeypatch.setenv("TARGET", "prod")
    project = Project(tmp_path)
    for call in (
        project.resume,
        project.undo,
        project.cancel,
        lambda run: project.cancel(run, now=True),
        lambda run: project.resolve(run, "pay", "retry"),
        lambda run: project.redo(run, "wait"),
    ):
        with pytest.raises(ForeplanError, match="TARGET has changed"):
            call("job")
    monkeypatch.setenv("TARGET", "staging")
    assert project.resume("job").state == "done" and acted(tmp_path) == ["staging"]


def test_resuming_all_goes_on_with_the_other_runs(tmp_path, monkeypatch):
    project, runs = Project(tmp_path), []
    for target in ("staging", "prod"):
        monkeypatch.setenv("TARGET", target)
        runs.append(confirmed(project, step(target, run=f"{NOTE} # {target}", needs=["gate"])))
    refused, resumed = project.resume_all().rows
    assert "TARGET has changed" in refused.error and resumed.result.state == "done"
    assert acted(tmp_path) == ["prod"]


def test_rows_that_have_yet_to_start_keep_to_their_batchs_target(tmp_path, monkeypatch):
    class Stop(Exception):
        pass

    def watch(result):
        if result.finished:
            raise Stop

    monkeypatch.setattr("foreplan.project.batches.driving.SPARE_RUNS", 0)
    monkeypatch.setenv("TARGET", "staging")
    project, rows = Project(tmp_path, lanes=1), [{"n": str(n)} for n in range(4)]
    job = plan(step("act", run=NOTE, args={"N": "{{ inputs.n }}"}), inputs=[{"name": "n"}])
    project.approve(job)
    with pytest.raises(Stop):
        project.batch(job, rows, watch=watch)
    monkeypatch.setenv("TARGET", "prod")
    for result in (project.resume_all(), project.batch(job, rows)):
        assert "TARGET has changed" in result.rows[-1].error
    monkeypatch.setenv("TARGET", "staging")
    project.resume_all()
    assert acted(tmp_path) == ["staging"] * 4


def test_a_person_can_move_a_run_and_must_then_confirm_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TARGET", "old")
    project = Project(tmp_path)
    run = confirmed(project, step("act", run=NOTE, needs=["gate"]))
    assert project.retarget(run) == []
    monkeypatch.setenv("TARGET", "new")
    monkeypatch.setenv("FOREPLAN_STEP", "inside")
    with pytest.raises(ForeplanError, match="that is for a person"):
        project.retarget(run)
    monkeypatch.delenv("FOREPLAN_STEP")
    assert project.retarget(run, by="ann") == ["TARGET has changed"]
    assert states(project.resume(run)) == {"gate": "waiting", "act": "pending"}
    project.answer(run, "gate", True)
    assert project.resume(run).state == "done" and acted(tmp_path) == ["new"]
    assert any("ann let it go on" in entry.text for entry in project.log(run).entries)


def test_a_host_that_an_environment_takes_from_a_secret_does_not_rotate(tmp_path, monkeypatch):
    config = {"environments": {"a": {"variables": {"PGHOST": "${DB_SERVER}"}}}}
    monkeypatch.setenv("DB_SERVER", "staging.internal")
    project, job = Project(tmp_path, **config), plan(GATE)
    project.approve(job, env="a")
    run = project.run(job, env="a").run
    monkeypatch.setenv("DB_SERVER", "prod.internal")
    with pytest.raises(ForeplanError, match="PGHOST has changed"):
        Project(tmp_path, **config).resume(run)


def test_the_journal_neither_holds_a_value_nor_lets_a_guess_be_tested(tmp_path, monkeypatch):
    monkeypatch.setenv("PGHOST", "db-7.internal")
    (ours := tmp_path / "ours").mkdir()
    with Project(ours) as project:
        runs = [confirmed(project, step(id, run=f"true {id}")) for id in "ab"]
        assert len({events(project, run, ev.RunStarted)[0].variables["PGHOST"] for run in runs}) == 2
    assert not any(b"db-7" in file.read_bytes() for file in ours.rglob("*") if file.is_file())
    shutil.copytree(ours, tmp_path / "journal", ignore=shutil.ignore_patterns("variables.key"))
    with pytest.raises(ForeplanError, match="PGHOST"):  # even the right guess does not fit
        Project(tmp_path / "journal").resume(runs[0])
    shutil.copytree(ours, tmp_path / "whole")
    assert Project(tmp_path / "whole").resume(runs[0]).state == "done"


@pytest.mark.parametrize(
    "act", [step("act", run="sh deploy.sh"), step("act", run="A=1 ./deploy.sh"), step("act", "deploy")]
)
def test_a_target_that_a_script_or_a_tool_file_names_is_kept_too(tmp_path, monkeypatch, act):
    (tmp_path / "deploy.sh").write_text('#!/bin/sh\necho "$SHOP_URL" >> acted; echo "$JAVA_HOME"')
    (tmp_path / "deploy.sh").chmod(0o755)
    (tmp_path / "acts.py").write_text(
        "import os\nfrom foreplan import tool\n@tool\ndef deploy(ctx) -> None:\n"
        "    (ctx.folder / 'acted').write_text(os.environ['SHOP_URL'])"
    )
    (tmp_path / "foreplan.toml").write_text('tools = ["acts.py"]')
    monkeypatch.setenv("SHOP_URL", "staging")
    with Project(tmp_path) as project:
        run = confirmed(project, act | {"needs": ["gate"]})
        monkeypatch.setenv("SHOP_URL", "prod")
        with pytest.raises(ForeplanError, match="SHOP_URL has changed"):
            project.resume(run)
        monkeypatch.setenv("SHOP_URL", "staging")
        monkeypatch.setenv("JAVA_HOME", "elsewhere")
        assert (project.resume(run).state, acted(tmp_path)) == ("done", ["staging"])


@pytest.mark.parametrize(("name", "command"), [("TARGET", NOTE), ("SHOP_URL", "sh act.sh")])
def test_a_child_plan_adds_the_variables_that_it_uses(tmp_path, monkeypatch, name, command):
    (tmp_path / "act.sh").write_text('echo "$SHOP_URL" >> acted')
    child = plan(GATE, step("act", run=command, needs=["gate"]))
    approver = ScriptedApprover({"confirm": None})
    project = Project(tmp_path, planner=ScriptedPlanner(child), approver=approver)
    monkeypatch.setenv(name, "staging")
    run = go(project, plan(step("sub", role="planner", instructions="Act."))).run
    project.answer(run, "sub/gate", True)
    monkeypatch.setenv(name, "prod")
    with pytest.raises(ForeplanError, match=f"{name} has changed"):
        project.resume(run)
    monkeypatch.setenv(name, "staging")
    assert (project.resume(run).state, acted(tmp_path)) == ("done", ["staging"])
