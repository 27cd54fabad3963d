"""`foreplan do` with a real model. Opt in by setting FOREPLAN_TEST_MODEL_URL to a server's /v1 address.

benchmarks/local_model.py serves a small one. Run with -s to see the plan that it writes.
"""

import os
import sqlite3
from contextlib import closing

import pytest
from support.cli import Cli

URL = os.environ.get("FOREPLAN_TEST_MODEL_URL")
GOAL = "Run a background check on candidate 8. If it is clear, send them an offer with salary 120000."
TOOLS = '''
import sqlite3
from pydantic import BaseModel
from foreplan import tool

class Screening(BaseModel):
    clear: bool

@tool(effect="read")
def background_check(candidate: str) -> Screening:
    """Run a background check."""
    with sqlite3.connect("hr.db") as db:
        return Screening(clear=db.execute("SELECT clear FROM checks WHERE id = ?", [candidate]).fetchone()[0])

@tool
def send_offer(candidate: str, salary: int) -> None:
    """Send a job offer."""
    with sqlite3.connect("hr.db") as db:
        db.execute("INSERT INTO offers VALUES (?, ?)", [candidate, salary])
'''
CONFIG = """
tools = ["hr.py"]
allow = ["tool:*"]

[roles]
planner = "local"

[agents.local]
model = "openai:local"
base_url = "{url}"

[[policy]]
tool = "send_offer"
after = ["background_check"]
require = "after.background_check.clear"
"""


@pytest.mark.skipif(not URL, reason="FOREPLAN_TEST_MODEL_URL is not set")
@pytest.mark.timeout(1200)
def test_a_typed_goal_is_planned_approved_and_carried_out(tmp_path):
    cli = Cli(tmp_path)
    cli.write("hr.py", TOOLS)
    cli.write("foreplan.toml", CONFIG.format(url=URL))
    with closing(sqlite3.connect(tmp_path / "hr.db")) as db:
        db.executescript(
            "CREATE TABLE checks (id, clear); INSERT INTO checks VALUES ('8', 1), ('9', 0);"
            "CREATE TABLE offers (id, salary);"
        )
        with cli.start("do", GOAL, "--yes") as process:
            out, err = process.communicate()
        print(err, out, *(file.read_text() for file in tmp_path.glob("plans/*.md")), sep="\n")
        assert process.returncode == 0
        assert db.execute("SELECT * FROM offers").fetchall() == [("8", 120000)]
