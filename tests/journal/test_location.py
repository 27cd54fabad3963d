"""Which journal a folder gets, and that git never rolls it back."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import apsw
import pytest
from support.runs import go, plan, step

from foreplan import ForeplanError, Project, settings, tool
from foreplan.journal import open_store


def git(folder, *words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@t", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, *forced):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    if forced:
        git(folder, "add", "-f", *forced)
    git(folder, "commit", "-q", "--allow-empty", "-m", "Work")


@pytest.fixture
def top(tmp_path):
    (tmp_path / "top").mkdir()
    return tmp_path / "top"


@pytest.fixture
def pay(tmp_path):
    """Run a plan by name from a folder. Gives all the effects so far, each with its folder."""

    def pay(folder, name):
        with Project(folder) as project:
            paying = plan(step("pay", run=f'echo {name} "${{PWD##*/}}" >> {tmp_path}/effects'))
            assert go(project, paying, id=name).state == "done"
        return (tmp_path / "effects").read_text().splitlines()

    return pay


def project_in(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "foreplan.toml").touch()
    return folder


def test_with_no_git_and_no_configuration_a_subfolder_has_the_same_project(top, pay):
    (top / "plans").mkdir()
    pay(top, "a")
    assert pay(top / "plans", "a") == ["a top"]
    assert pay(top / "plans", "b") == ["a top", "b top"]


@pytest.mark.parametrize("shared", ["home", "sticky"])
def test_a_journal_in_a_folder_of_many_jobs_captures_none_of_them(top, pay, monkeypatch, shared):
    monkeypatch.setenv("HOME", str(top)) if shared == "home" else top.chmod(0o1777)
    (top / "job").mkdir()
    pay(top, "a")
    assert pay(top / "job", "b") == ["a top", "b job"]


def test_git_ignores_the_state_which_then_moves_out_of_its_reach(top, pay):
    pay(top, "a")
    commit(top)
    assert git(top, "ls-files") == git(top, "status", "--short") == ""
    pay(top, "b")
    git(top, "clean", "-fdxq")
    assert pay(top, "a") == pay(top, "b") == ["a top", "b top"]
    assert settings.load(top, {}).state == top / ".git/foreplan"


def test_several_journals_move_into_one_repository_and_all_its_worktrees(top, pay):
    folders = [project_in(top / "shop"), project_in(top / "apps/blog"), top / "bare", top]
    (top / "bare/inner").mkdir(parents=True)
    for folder in folders:
        effects = pay(folder, "a")
    commit(top)
    for _ in range(2):
        assert [pay(folder, "a") for folder in (*folders, top / "bare/inner")] == [effects] * 5
        assert not list(top.rglob(".foreplan"))
    git(top, "worktree", "add", "-q", "../linked")
    assert pay(top / "../linked/shop", "a") == effects and len(effects) == 4


@pytest.mark.parametrize("use", ["connected", "owning"])
def test_a_journal_that_is_in_use_moves_later(top, pay, use):
    pay(top, "a")
    with closing(open_store(settings.load(top, {}))) as store:
        owned = store.own("live")
        store.close() if use == "owning" else owned.release()
        commit(top)
        assert pay(top, "a") == ["a top"] and (top / ".foreplan/journal.db").exists()
        owned.release()
    assert pay(top, "a") == ["a top"] and not (top / ".foreplan").exists()


def test_a_service_that_was_idle_while_its_journal_moved_follows_it(top, pay):
    calls, paying = [], plan(step("pay", "charge"))
    with Project(top, tools=[tool(name="charge")(lambda: calls.append(1))]) as service:
        go(service, paying, id="first")
        service.close()
        commit(top)
        pay(top, "a")
        assert [go(service, paying, id=id).state for id in ("first", "second")] == ["done"] * 2
    with Project(top) as project:
        assert (project.runs(), calls) == (["first", "a", "second"], [1, 1])
    assert git(top, "status", "--short") == ""


def test_an_old_copy_that_git_brings_back_is_passed_over(top, pay):
    pay(top, "a")
    commit(top, ".foreplan")
    pay(top, "b")
    git(top, "stash", "-q")
    assert (top / ".foreplan/journal.db").exists()
    assert pay(top, "b") == ["a top", "b top"]
    assert git(top, "status", "--short") == ""


@pytest.mark.parametrize("moved", [True, False])
def test_a_second_journal_with_effects_of_its_own_is_refused(top, pay, tmp_path, monkeypatch, moved):
    (other := tmp_path / "other").mkdir()
    pay(other, "theirs")
    for act in [lambda: pay(top, "ours"), lambda: commit(top)][:: 1 if moved else -1]:
        act()
    pay(top, "ours")
    shutil.copytree(other / ".foreplan", top / ".foreplan")
    with pytest.raises(ForeplanError, match="second journal, and knows more of run theirs"):
        Project(top)
    monkeypatch.setenv("FOREPLAN_STATE", str(top / ".foreplan"))
    assert pay(top, "theirs") == ["theirs other", "ours top"]


def test_projects_in_one_repository_have_their_own_runs_which_survive_a_move(top, pay):
    for name in ("shop", "blog"):
        project_in(top / name)
    commit(top)
    pay(top / "shop", "deploy")
    assert pay(top / "blog", "deploy") == ["deploy shop", "deploy blog"]
    moved = top.rename(top.with_name("moved"))
    assert pay(moved / "shop", "deploy") == ["deploy shop", "deploy blog"]


def test_runs_of_one_name_land_on_branches_of_their_own(top):
    folders = [project_in(top / name) for name in ("shop", "blog")]
    commit(top)
    for folder, branch in zip(folders, ["foreplan/fix", "foreplan/fix-blog"], strict=True):
        with Project(folder) as project:
            result = go(project, plan(step("a", run="touch made", writes=["made"])), id="fix")
        assert (result.state, result.branch) == ("done", branch)
        assert git(top, "diff", "--name-only", "main", branch) == f"{folder.name}/made\n"


def test_a_chosen_state_keeps_its_runs_when_a_repository_grows_around_the_project(top, pay, monkeypatch):
    monkeypatch.setenv("FOREPLAN_STATE", str(top.parent / "state"))
    pay(project_in(top / "shop"), "a")
    commit(top)
    assert pay(top / "shop", "a") == ["a shop"]
    assert pay(project_in(top / "blog"), "a") == ["a shop", "a blog"]


@pytest.mark.parametrize(("state", "seen"), [("state", ""), ("data", "data/journal.db")])
def test_a_chosen_state_is_ignored_unless_it_holds_other_files(top, pay, monkeypatch, state, seen):
    project_in(top / "data")
    commit(top)
    monkeypatch.setenv("FOREPLAN_STATE", str(top / state))
    pay(top, "a")
    assert git(top, "ls-files", "--others", "--exclude-standard", "*.db").strip() == seen


def test_the_journal_is_written_by_an_sqlite_without_the_wal_race(top, pay):
    pay(top, "a")
    written_by = int.from_bytes((top / ".foreplan/journal.db").read_bytes()[96:100])
    assert written_by == apsw.SQLITE_VERSION_NUMBER >= 3_051_003


def test_pythons_own_sqlite_in_the_same_process_does_not_take_the_wal_away(top):
    @tool(effect="read")
    def peek() -> None:
        with closing(sqlite3.connect(top / ".foreplan/journal.db")) as db:
            db.execute("SELECT * FROM events").fetchall()
        assert (top / ".foreplan/journal.db-wal").exists()

    with Project(top, tools=[peek]) as project:
        assert go(project, plan(step("a", "peek"))).state == "done"
