"""How `format-1-typed` and `format-1-projects` got their journals. Only Foreplan 0.1.0 may write them.

python write_samples.py PATH/TO/0.1.0/bin/foreplan
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent


def foreplan(folder, *words):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "FOREPLAN_MODEL": "none", "LOGNAME": "approver"}
    done = subprocess.run([sys.argv[1], *words, "--json"], cwd=folder, env=env, capture_output=True)
    return json.loads(done.stdout or "{}")


def typed(folder):
    runs = {}
    for to, amount in {
        "done": "12.50",
        "long": "0.10",
        "confirmed": "7.10",
        "open": "3",
        "lost": "1e2",
    }.items():
        inputs = ["--input", f"to={to}", "--input", f"amount={amount}"]
        run = runs[to] = foreplan(folder, "run", "plans/pay.md", "--yes", *inputs)["run"]
        if to != "open":
            foreplan(folder, "answer", run, "pay", "--yes")
        if to not in ("open", "confirmed"):
            foreplan(folder, "resume", run)
    (folder / "crash").touch()
    foreplan(folder, "run", "plans/book.md", "--yes")
    foreplan(folder, "run", "plans/export.md", "--yes")
    keys = dict(map(str.split, (folder / "ledger").read_text().splitlines()))
    facts = {"runs": runs, "keys": keys | {"book": (folder / "key").read_text()}}
    (HERE / folder.name / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
    return folder / ".foreplan"


def projects(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    for plan in ("deploy", "release"):
        foreplan(folder / "shop", "run", f"{plan}.md", "--yes")
        foreplan(folder / "shop", "answer", plan, "go", "--yes")
    foreplan(folder / "blog", "run", "post.md", "--yes")
    foreplan(folder / "blog", "approve", "release.md")
    return folder / ".git/foreplan"


def save(state, sample):
    with closing(sqlite3.connect(state / "journal.db")) as db:
        names = ("application_id", "user_version", "journal_mode")
        head = [f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        (sample / "journal.sql").write_text("\n".join([*head, *db.iterdump(), ""]))
    files = [*state.glob("blobs/*"), *state.glob("logs/*/*")]
    # The large output is left for the tests to fill in.
    texts = {
        str(path.relative_to(state)): path.read_text().replace("row\\n" * 100_000, "<ROWS>") for path in files
    }
    (sample / "files.json").write_text(json.dumps(texts, indent=2).replace(f"{state.parent}/", "") + "\n")


if __name__ == "__main__":
    for write in (typed, projects):
        with tempfile.TemporaryDirectory() as scratch:
            sample = HERE / f"format-1-{write.__name__}"
            save(write(shutil.copytree(sample, Path(scratch, sample.name))), sample)
