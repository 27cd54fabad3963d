"""SQLite's own locks are lost when the process closes the journal's files anywhere."""

import fcntl
import gc
import signal

import psutil
import pytest
from support.runs import plan, python, step

from foreplan import Project
from foreplan.journal.sqlite import SqliteStore

TOOLS = """
import os, pathlib, signal, subprocess, sys
from foreplan import tool

@tool(effect="read")
def read_everything() -> None:
    for path in filter(os.path.isfile, pathlib.Path().rglob("*")):
        path.read_bytes()
    subprocess.run([sys.executable, "-m", "foreplan", "status"], check=True)  # as from another terminal

@tool
def pay() -> None:
    with open("paid", "a") as file:
        file.write("x")

@tool(effect="read")
def crash() -> None:
    if not os.path.exists("crashed"):
        pathlib.Path("crashed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(not hasattr(fcntl, "F_OFD_SETLK"), reason="needs locks that belong to a descriptor")
def test_a_tool_that_reads_the_journals_files_loses_no_receipt(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "foreplan.toml").write_text('tools = ["tools.py"]')
    steps = [step("b", tool="pay", needs=["a"]), step("c", tool="crash", needs=["b"])]
    plan(step("a", tool="read_everything"), *steps).save(tmp_path / "p.md")
    with Project(tmp_path) as project:
        project.approve(tmp_path / "p.md")
    run = "import foreplan; assert foreplan.Project().run('p.md').state == 'done'"
    assert python(tmp_path, run).wait() == -signal.SIGKILL
    assert python(tmp_path, run).wait() == 0
    assert (tmp_path / "paid").read_text() == "x"


def test_the_last_connection_leaves_one_file_and_no_descriptor(tmp_path):
    first, second = (SqliteStore(tmp_path, tmp_path / "project") for _ in range(2))
    first.create()
    second.create()
    first.close()
    first.close()
    assert (tmp_path / "journal.db-wal").exists()
    del second
    gc.collect()
    assert [path.name for path in tmp_path.glob("journal*")] == ["journal.db"]
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]
