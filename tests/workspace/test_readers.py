"""An agent that only reads is not blamed for what its reading leaves behind."""

import sqlite3
import sys
from contextlib import closing

import pytest
from support.repos import git, make_repo
from support.runs import go, plan, step

from foreplan import Project

# It exits without closing the database, so SQLite's two other files stay.
AGENT = """import os, sqlite3, sys
db = sqlite3.connect("shop.db", isolation_level=None)
print(db.execute(sys.argv[1]).fetchall(), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("in_git", [False, True])
@pytest.mark.parametrize(("sql", "state"), [("SELECT * FROM t", "done"), ("DELETE FROM t", "failed")])
def test_querying_a_database_is_no_change_and_writing_to_it_is(tmp_path, in_git, sql, state):
    (script := tmp_path / "agent.py").write_text(AGENT)
    (home := tmp_path / "home").mkdir()
    config = f"[roles]\nexecutor = 'a'\n[agents.a]\ncommand = {[sys.executable, str(script), sql]}\n"
    (home / "foreplan.toml").write_text(config)
    with closing(sqlite3.connect(home / "shop.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    if in_git:
        make_repo(home, {"README": ""})
        git(home, "add", "-A")
    with Project(home) as project:
        result = go(
            project, plan(step("look", role="researcher", title="Look", retries=0), on_failure="stop")
        )
    assert result.state == state
    assert ("it changed shop.db-wal" in result.steps["look"].reason) == (state == "failed")
