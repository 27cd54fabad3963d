"""A project saved in format version 1 opens whole, and its JSON documents keep every field."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.cli import Cli
from support.documents import assert_holds

from foreplan import Project

SAMPLE = Path(__file__).with_name("format-1")
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())  # what each command printed with --json


def restore(folder):
    shutil.copytree(SAMPLE, folder, dirs_exist_ok=True)
    (folder / ".foreplan").mkdir()
    with closing(sqlite3.connect(folder / ".foreplan/journal.db")) as db:
        db.executescript((SAMPLE / "journal.sql").read_text())


@pytest.mark.parametrize("command", EXPECTED)
def test_each_command_reads_it_as_it_did(tmp_path, command):
    restore(tmp_path)
    assert_holds(Cli(tmp_path)(*command.split(), "--json").json, EXPECTED[command], command)


def test_its_approvals_gates_doubts_and_policy_counts_still_hold(tmp_path):
    restore(tmp_path)
    project, plan = Project(tmp_path), tmp_path / "plans/pay.md"
    project.answer("waiting", "pay", True)
    project.resolve("lost", "pay", "done", output="paid lost")
    for run in ("waiting", "lost"):
        assert project.resume(run).prompts[0].kind == "child"
        project.approve(run)
        assert project.resume(run).output == {"receipt": f"paid {run}", "memo": "Thanks"}
    project.run(plan, {"to": "done"}, "twice")
    project.answer("twice", "memo", "Again")
    assert "max_calls" in project.resume("twice").steps["pay"].reason


def test_its_ended_runs_can_be_forgotten(tmp_path):
    restore(tmp_path)
    with Project(tmp_path) as project:
        before = project.overview().runs
        stubs = project.forget(older_than="0s").runs
        assert stubs and set(stubs) == {run.id for run in before if run.ended}
        assert [run.state for run in project.overview().runs] == [run.state for run in before]
        assert all(project.status(id).forgotten for id in stubs.values())
        assert all(project.status(run.id).steps for run in before if not run.ended)
