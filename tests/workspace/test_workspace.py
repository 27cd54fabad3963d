import asyncio
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.repos import Bench, commit, fingerprint, git, make_repo, write

from foreplan.errors import ForeplanError
from foreplan.executors.trial import try_checks
from foreplan.plan.plan import Plan
from foreplan.workspace.detect import Guess, guess
from foreplan.workspace.repository import ref_part


def test_a_repository_with_no_commit_is_refused_with_the_remedy(tmp_path):
    git(tmp_path, "init", "-q")
    assert Bench(tmp_path, branch=False).workspace.head() is None
    with pytest.raises(ForeplanError, match=r"no commit yet(.|\n)*git commit"):
        Bench(tmp_path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"setup": "pip install -e ."}, "your own Python environment"),
        ({"copy": ["a.txt"]}, "git tracks a.txt"),
        ({"copy": ["../secrets"]}, "outside the project"),
    ],
)
def test_harmful_settings_are_refused_before_the_branch_exists(repo, settings, cause):
    with pytest.raises((ForeplanError, ValueError), match=cause):
        Bench(repo, **settings)
    assert git(repo, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize("name", ["foreplan", "foreplan/demo"])
def test_a_branch_in_the_way_is_never_taken_over(repo, name):
    git(repo, "branch", name)
    commit(repo, {})
    with pytest.raises(ForeplanError, match="in the way"):
        Bench(repo)


def test_a_project_that_git_ignores_is_refused(repo):
    (repo / "out").mkdir()
    with pytest.raises(ForeplanError, match="git ignores"):
        Bench(repo / "out")


def test_a_deleted_branch_comes_back_on_resume_but_not_for_a_new_run(repo):
    bench = Bench(repo)
    landed = bench.step("echo x > a.txt", writes=["a.txt"]).commit
    git(repo, "branch", "-D", bench.code.branch)
    assert "is gone" in bench.step(writes=["a.txt"]).reason
    for _ in range(2):
        Bench(repo, branch=bench.code).workspace.open_branch(bench.code.branch, bench.code.base)
        assert bench.tip() == landed
    git(repo, "branch", "-D", bench.code.branch)
    assert Bench(repo).tip() == bench.start.base


@pytest.mark.parametrize("lost", ["cache", "repository"])
def test_lanes_outlive_the_loss_of_either_half(repo, lost):
    bench = Bench(repo)
    bench.step("echo x > a.txt", writes=["a.txt"])
    shutil.rmtree(bench.workspace.pool.folder if lost == "cache" else repo)
    make_repo(repo)
    assert Bench(repo, run="next").step("echo y > a.txt", writes=["a.txt"]).result == "ok"


def test_gits_own_variables_cannot_aim_foreplan_at_the_users_index(repo, monkeypatch):
    before = fingerprint(repo)
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo / ".git/index"))
    assert Bench(repo).step("echo x > a.txt", writes=["a.txt"]).result == "ok"
    assert fingerprint(repo) == before


def test_changed_since_and_conflicts(repo):
    benches = [Bench(repo, run=run) for run in "xyz"]
    for bench, name in zip(benches, ("a.txt", "a.txt", "b.txt"), strict=True):
        bench.step(f"echo {bench.run} > {name}", writes=[name])
    workspace, base = benches[0].workspace, benches[0].start.base
    branches = [bench.code.branch for bench in benches]
    assert workspace.conflicts(branches) == [("foreplan/x", "foreplan/y", ["a.txt"])]
    commit(repo, {"src/new.py": "", "b.txt": "changed"})
    assert workspace.changed_since(base, ["src", "a.txt"]) == ["src/new.py"]


@settings(max_examples=40)
@given(st.text(max_size=300), st.text(max_size=5))
def test_any_id_maps_to_a_ref_of_its_own(name, other):
    git("/", "check-ref-format", f"refs/foreplan/{ref_part(name)}")
    assert "/" not in ref_part(name) and len(ref_part(name)) < 80
    assert (ref_part(name).lower() == ref_part(other).lower()) == (name == other)


@pytest.mark.parametrize("in_git", [True, False])
def test_checks_are_tried_on_a_throwaway_copy(repo, in_git):
    if not in_git:
        shutil.rmtree(repo / ".git")
    before, bench = fingerprint(repo), Bench(repo, branch=False, check=["rm a.txt", "exit 1"])
    expected = {
        "rm a.txt": ("green", True),
        "exit 1": ("red", False),
        "grep one a.txt": ("green", False),
        "grep new a.txt": ("red", True),
        "The tests pass": ("unrunnable", False),
        "It doesn't crash": ("unrunnable", False),
        "./bin/new.sh": ("red", True),
        "./other/new.sh": ("unrunnable", False),
    }
    plan = Plan(title="Try", steps=[{"id": "s", "writes": ["bin"], "check": list(expected)[2:]}])
    trials = asyncio.run(try_checks(plan, bench.workspace, bench.config))
    assert {trial.command: (trial.verdict, trial.ok) for trial in trials} == expected
    assert [trial.step for trial in trials[:3]] == [None, None, "s"]
    assert fingerprint(repo) == before


def test_a_plan_with_no_branch_is_tried_on_the_checkout_as_it_stands(repo):
    write(repo, {"new.txt": "x"})
    bench = Bench(repo, branch=False)
    plan = Plan(title="Try", assumptions=[{"text": "So.", "check": ["rm new.txt"]}], steps=[])
    [trial] = asyncio.run(try_checks(plan, bench.workspace, bench.config))
    assert (trial.verdict, trial.ok) == ("green", True) and (repo / "new.txt").exists()


def test_a_trial_reports_a_broken_setup(repo):
    bench = Bench(repo, branch=False, setup="exit 7")
    plan = Plan(title="Try", steps=[{"id": "s", "writes": ["a.txt"], "check": ["true"]}])
    [trial] = asyncio.run(try_checks(plan, bench.workspace, bench.config))
    assert (trial.command, trial.verdict, trial.ok) == ("exit 7", "unrunnable", False)


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        ({}, None, []),
        ({"package.json": '{"scripts": {"test": "jest"}}', "package-lock.json": ""}, "npm ci", ["npm test"]),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None, []),
        (
            {"package.json": '{"packageManager": "pnpm@9.1.0", "workspaces": ["a"]}'},
            "pnpm install --no-lockfile",
            [],
        ),
        ({"package.json": "[broken"}, None, []),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv sync --frozen", ["uv run --frozen pytest"]),
        ({"tests/test_a.py": "def test_a(): ..."}, None, ["pytest"]),
        ({"tests/test_a.py": "import unittest"}, None, ["python3 -m unittest discover -s tests"]),
        ({"go.mod": "", "Cargo.toml": ""}, None, ["cargo test", "go test ./..."]),
        ({"Makefile": "test: all\n"}, None, ["make test"]),
    ],
)
def test_the_set_up_and_test_commands_are_guessed(tmp_path, files, setup, check):
    write(tmp_path, files)
    assert guess(tmp_path) == Guess(setup, check, [])


def test_a_package_json_with_a_byte_order_mark_is_read_as_npm_reads_it(tmp_path):
    (tmp_path / "package.json").write_text('{"scripts": {"test": "jest"}}', "utf-8-sig")
    assert guess(tmp_path).check == ["npm test"]


def test_only_ignored_settings_are_guessed_as_copies(repo):
    write(repo, {".env": "", ".env.test": ""})
    assert guess(repo).copy == [".env"]


@pytest.mark.parametrize("kind", ["worktree", "shallow", "sparse", "sha256", "crlf"])
def test_other_kinds_of_checkout(repo, tmp_path, kind):
    other = tmp_path / "other"
    commit(repo, {"deep/c.txt": "three\n"})
    if kind == "worktree":
        git(repo, "worktree", "add", "--detach", other)
    elif kind == "sha256":
        git(tmp_path, "init", "--object-format=sha256", other)
        commit(other, {"a.txt": "one\n", "deep/c.txt": "three\n"})
    else:
        option = {"shallow": "--depth=1", "sparse": "--sparse", "crlf": "--config=core.autocrlf=true"}[kind]
        git(tmp_path, "clone", option, repo.as_uri(), other)
    bench = Bench(other)
    outcome = bench.step("cp deep/c.txt a.txt", writes=["a.txt"], check=["cmp a.txt deep/c.txt"])
    assert outcome.result == "ok", outcome.reason
    assert bench.read("a.txt") == "three" and bench.start.notes == bench.trace.notes == []
