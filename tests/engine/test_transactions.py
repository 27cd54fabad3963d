"""No I/O but the journal's in a transaction. conftest.py checks that after every test of the suite."""

import os
import subprocess

import pytest
from support import transactions
from support.repos import make_repo
from support.runs import go, plan, python, step, wait_until

from foreplan import Project
from foreplan.project.components import Components

TOOLS = "from foreplan import tool\n@tool\ndef pay(amount: int): ...\n"
GATE = step("gate", ask="Go?")


@pytest.fixture(autouse=True)
def looks_at_files_count_too(monkeypatch):
    for name in ("stat", "lstat"):
        monkeypatch.setattr(os, name, transactions.announced(getattr(os, name)))


@pytest.mark.parametrize(
    "io",
    [
        lambda components: components.catalogue.tools.get("pay"),
        lambda components: components.catalogue.has_program("true"),
        lambda components: components.workspace.head(),
    ],
    ids=["a tool is loaded", "a program is looked for", "git is run"],
)
def test_the_watch_sees_io_in_a_transaction(tmp_path, monkeypatch, io):
    root = make_repo(tmp_path / "app", {"t.py": TOOLS})
    project, writing = Project(root, tools=["t.py"]), Components.writing
    run = go(project, plan(GATE)).run

    def slow(self, run):
        with self.journal.transaction():
            io(self)
        return writing(self, run)

    monkeypatch.setattr(Components, "writing", slow)
    project.cancel(run, wait=False)
    assert transactions.found
    transactions.found.clear()


@pytest.mark.parametrize("target", ["p", "file"])
def test_deciding_on_an_edit_and_renewing_do_their_io_first(tmp_path, target):
    root = make_repo(tmp_path / "app", {"t.py": TOOLS})
    file = root / "p.md"

    def fresh():  # so that nothing is loaded yet
        return Project(root, tools=["t.py"], policy=[{"tool": "pay", "max_calls": 2}])

    plan(GATE).save(file)
    go(fresh(), file)
    pay = step("pay", "pay", args={"amount": 1}, needs=["gate"])
    plan(GATE, pay, step("w", run="touch b", writes=["b"], needs=["gate"])).save(file)
    fresh().resume("p")
    fresh().approve(file if target == "file" else target)
    assert fresh().resume("p").version == 2
    (root / "t.py").write_text(TOOLS.replace("int", "float"))
    assert "stale" in fresh().resume("p").reason
    fresh().approve(file if target == "file" else target)
    fresh().answer("p", "gate", True)
    assert (fresh().resume("p").state, transactions.found) == ("done", [])


def test_starting_a_batch_does_its_io_first(tmp_path):
    pay = step("pay", run="true", args={"WHO": "{{ inputs.who }}"})
    plan(pay, inputs=[{"name": "who"}]).save(file := tmp_path / "p.md")
    (project := Project(tmp_path)).approve(file)
    project.batch(file, [{"who": "a"}, {"who": "b"}])
    assert (len(project.runs()), transactions.found) == (2, [])


def test_the_attempt_of_a_dead_engine_is_looked_for_outside_a_transaction(tmp_path):
    plan(step("a", run="touch up; until test -e go; do sleep .02; done", uses=["db"])).save(tmp_path / "p.md")
    (project := Project(tmp_path)).approve(tmp_path / "p.md")
    engine = python(tmp_path, "import foreplan; foreplan.Project().run('p.md')", stderr=subprocess.DEVNULL)
    wait_until((tmp_path / "up").exists)
    engine.kill()
    engine.wait()
    (tmp_path / "go").touch()
    assert go(project, plan(step("b", run="true", uses=["db"]))).state == "done"
    project.resolve("p", "a", "retry")
    assert transactions.found == []
