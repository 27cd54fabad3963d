"""A project that 0.2.0 saved (see write_format_2.py) opens whole, and each of its runs goes on."""

import json
import re
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest
from support.documents import assert_holds

from foreplan import ForeplanError, Project

SAMPLE = Path(__file__).with_name("format-2")
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())


def git(*words, stdin=None):
    return subprocess.run(["git", *words], input=stdin, check=True, capture_output=True).stdout.decode()


def ledger():
    return Path("ledger").read_text().splitlines() if Path("ledger").exists() else []


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git("init", "-q", "-b", "main")
    git("fast-import", stdin=(SAMPLE / "repository.export").read_bytes())
    git("reset", "--hard")
    state = tmp_path / ".git/foreplan"
    state.mkdir()
    with closing(sqlite3.connect(state / "journal.db")) as db:
        db.executescript((SAMPLE / "journal.sql").read_text())
    (state / "variables.key").write_bytes(bytes.fromhex((SAMPLE / "key.hex").read_text()))
    for name, text in json.loads((SAMPLE / "logs.json").read_text()).items():
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(text)
    with Project(tmp_path) as project:
        yield project


def test_every_run_reads_as_it_did(project):
    assert project.runs() == list(EXPECTED)
    for run, expected in EXPECTED.items():
        assert_holds(project.status(run).to_dict(), expected["status"], run)
        assert_holds([asdict(receipt) for receipt in project.receipts(run)], expected["receipts"], run)
        assert project.log(run).entries
    assert "built" in project.log("release@staging", "build").printed
    assert {prompt.kind for prompt in project.inbox()} == {"confirm", "ask"}


def test_a_list_that_waits_goes_on_and_reminds_nobody_twice(project):
    assert not project.signal("chase@staging", "paid-A1", {"amount": 1})
    assert project.signal("chase@staging", "paid-C3", {"amount": 7.1})
    assert project.resume("chase@staging").output == 19.6
    assert ledger() == []


def test_a_revised_run_goes_on_in_its_environment(project):
    project.answer("release@staging", "publish", True)
    result = project.resume("release@staging")
    assert (result.state, result.version, ledger()) == ("done", 2, ["published to staging"])


def test_code_work_goes_on_from_its_commit_and_its_saved_work(project):
    landed = EXPECTED["greet@staging"]["status"]["steps"][0]["commit"]
    project.answer("greet@staging", "bye", "French")
    result = project.resume("greet@staging")
    assert result.state == "done" and git("rev-parse", f"{result.branch}~").strip() == landed
    assert git("show", f"{result.branch}:bye.txt") == "Bye\nSalut\n"


def test_its_confirmations_approvers_and_receipts_still_hold(project):
    assert project.resume("confirmed@staging").state == "done"
    (row,) = [prompt for prompt in project.inbox() if prompt.args and prompt.args.get("invoice") == "row"]
    with pytest.raises(ForeplanError, match="ann or cy"):
        project.answer(row.run, "pay", True, by="bob")
    assert project.undo("paid@staging").state == "undone"
    assert re.fullmatch(r"paid confirmed 12\.50 \S+", ledger()[0])
    assert ledger()[1:] == ["refunded paid 12.50"]


@pytest.mark.parametrize("invoice", ["paid", "undone", "forgotten", "new"])
def test_its_approval_starts_new_runs_and_its_calls_still_count(project, invoice):
    result = project.run("plans/pay.md", {"invoice": invoice}, "again", env="staging")
    if invoice == "new":
        assert [prompt.kind for prompt in result.prompts] == ["confirm"]
    else:
        assert "max_calls" in result.steps["pay"].reason
    assert ledger() == []
