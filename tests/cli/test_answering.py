import pytest

from foreplan import Project
from foreplan.cli.commands.steering import answer
from foreplan.journal.sql import runs


@pytest.fixture
def folded(monkeypatch):
    """The names of the events that this process folds."""
    seen, apply = [], runs.fold.apply
    monkeypatch.setattr(
        runs.fold, "apply", lambda run, it: (seen.append(type(it).__name__), apply(run, it))[1]
    )
    return seen


def test_each_answer_reads_its_run_once(cli, folded, monkeypatch):
    cli.plan("".join(f"### {id}\n- run: `echo {id}`\n- confirm: yes\n" for id in "abc"))
    cli("run", "p.md", "--yes", code=3)
    monkeypatch.chdir(cli.folder)
    for id in "abc":
        folded.clear()
        answer("p", id, yes=True)
        assert folded.count("RunStarted") == 1
    cli("resume", "p")


def test_a_run_that_was_kept_for_answers_is_not_shown_once_it_is_forgotten(cli):
    cli.plan("### a\n- run: `echo private-$((6 * 7))`\n### b\n- run: `true`\n- needs: a\n- confirm: yes")
    cli("run", "p.md", "--yes", code=3)
    with Project(cli.folder) as project:
        project.answer("p", "b", True)
        cli("resume", "p")
        cli("forget", "p", "--yes")
        assert "private-42" not in str(project.watch("p").status().to_dict())
