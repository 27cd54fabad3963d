"""Runs the project in `format-2/project`, and saves its journal and its repository beside it.

    python tests/compatibility/write_format_2.py

Only Foreplan 0.2.0 may write the sample. Later versions must open it as it is.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from foreplan import Project

SAMPLE = Path(__file__).resolve().with_name("format-2")
CHECKOUT = SAMPLE.parents[2]
STAGING = {"env": "staging", "by": "bob"}


def git(*words):
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout


def act(project):
    """Leaves runs that have ended in each way, and others at a gate, a wait and a question."""
    for plan in ("chase", "pay", "greet"):
        project.approve(f"plans/{plan}.md", **STAGING)

    project.run("plans/chase.md", id="chase", **STAGING)
    project.signal("chase@staging", "paid-A1", {"amount": 12.5}, by="bank")
    project.resume("chase@staging")

    for invoice in ("paid", "undone", "forgotten", "confirmed"):
        run = project.run("plans/pay.md", {"invoice": invoice}, invoice, **STAGING).run
        project.answer(run, "pay", True, by="ann")
        if invoice != "confirmed":
            project.resume(run)
    project.undo("undone@staging", by="ann")
    project.forget("forgotten@staging", by="ann")
    project.batch("plans/pay.md", [{"invoice": "row"}], **STAGING)

    release = Path("plans/release.md")
    mended = release.read_text()
    for text in (mended.replace("echo built", "false"), mended):
        release.write_text(text)
        project.approve(release, **STAGING)
        project.run(release, **STAGING)

    project.run("plans/greet.md", **STAGING)
    project.tell("greet@staging", "bye", "Be brief", by="bob")


def read(project):
    """What a program can learn of each run, which later versions must give too."""
    return {
        run: {
            "status": project.status(run).to_dict(),
            "receipts": [asdict(receipt) for receipt in project.receipts(run)],
        }
        for run in project.runs()
    }


def saved(state):
    with closing(sqlite3.connect(state / "journal.db")) as db:
        names = ("application_id", "user_version", "journal_mode")
        head = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        journal = "\n".join([*head, *db.iterdump(), ""])
    logs = {str(path.relative_to(state)): path.read_text() for path in sorted(state.glob("logs/*/*"))}
    return {
        "journal.sql": journal,
        "logs.json": json.dumps(logs, indent=2) + "\n",
        "key.hex": (state / "variables.key").read_bytes().hex() + "\n",
        "repository.export": git("fast-export", "--all"),
    }


def write(scratch):
    os.environ.clear()
    os.environ.update(PATH="/usr/bin:/bin", HOME=str(scratch), FOREPLAN_MODEL="none", GIT_CONFIG_NOSYSTEM="1")
    os.chdir(shutil.copytree(SAMPLE / "project", scratch / "shop", ignore=shutil.ignore_patterns("__*")))
    git("init", "-q", "-b", "main")
    git("add", ".")
    git("-c", "user.name=Bob", "-c", "user.email=bob@example.com", "commit", "-qm", "Start")
    with Project() as project:
        act(project)
        expected = json.dumps(read(project), indent=2) + "\n"
    for name, text in (saved(Path(".git/foreplan")) | {"expected.json": expected}).items():
        text = text.replace(str(scratch), "/scratch")
        assert sys.prefix not in text and str(CHECKOUT) not in text, f"{name} names this machine"
        (SAMPLE / name).write_text(text)


if __name__ == "__main__":
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert version == "0.2.0", "only 0.2.0 may write this sample"
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder).resolve())
