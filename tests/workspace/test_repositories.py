"""Lanes in repositories as people really have them."""

import asyncio
import os
import shutil
from types import SimpleNamespace

import pytest
from support.repos import IDENTITY, Bench, commit, git, make_repo, write

from foreplan.executors.trial import try_checks
from foreplan.plan.plan import Plan
from foreplan.temporal.commits import Commits

GIT = f"git {' '.join(IDENTITY)}"


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") else pytest.skip)(f"{program} is not installed")


def landed(bench):
    return git(bench.root, "diff", "--name-only", bench.start.base, bench.tip()).split()


@pytest.mark.parametrize("rule", ["text", "text eol=crlf", "text eol=lf", "filter=upper"])
def test_a_file_that_is_older_than_its_attributes_is_not_the_agents_change(repo, rule):
    git(repo, "config", "filter.upper.clean", "tr a-z A-Z")
    commit(repo, {"go.bat": "one\r\ntwo\n"})
    write(repo, {".gitattributes": f"*.bat {rule}\n"})
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "-m", "Rule")
    bench = Bench(repo)
    assert "changed nothing" in bench.step("touch go.bat", writes=["**"]).reason
    assert bench.step("touch go.bat new", writes=["new"]).result == "ok" and landed(bench) == ["new"]
    assert "go.bat" in bench.step("echo more >> go.bat", writes=["new"]).reason


def test_a_stale_file_that_a_tool_refreshes_is_not_the_agents_change(repo):
    commit(repo, {"uv.lock": "stale", "pyproject.toml": "", "gen.py": "stale"})
    refresh = "echo fresh | tee uv.lock gen.py"
    bench = Bench(repo, setup=refresh)
    assert "changed nothing" in bench.step(refresh, writes=["**"]).reason
    assert bench.step(f"{refresh}; echo other > uv.lock; touch new", writes=["new"]).result == "ok"
    assert (
        landed(bench) == ["new"] and "uv.lock" in bench.trace.notes[-1] and "other" in bench.saved("uv.lock")
    )
    assert "uv.lock" in bench.step("echo x | tee pyproject.toml uv.lock", writes=["*.toml"]).reason
    assert bench.step("echo fresh > uv.lock", writes=["uv.lock"]).result == "ok"
    assert bench.read("uv.lock") == "fresh"


@pytest.mark.parametrize(("manifest", "lock"), [("package.json", "yarn.lock"), ("Cargo.toml", "Cargo.lock")])
def test_the_lock_file_of_a_workspace_lands_with_a_members_manifest(repo, manifest, lock):
    commit(repo, {lock: "", manifest: "", f"apps/shop/{manifest}": ""})
    bench = Bench(repo / "apps/shop")
    assert f"../../{manifest}" in bench.step(f"echo x > ../../{manifest}", writes=["**"]).reason
    assert bench.step(f"echo x | tee {manifest} ../../{lock}", writes=[manifest]).result == "ok"
    assert set(landed(bench)) == {lock, f"apps/shop/{manifest}"}


@pytest.mark.parametrize(
    ("manifest", "text", "path"),
    [
        ("package.json", '{"dependencies": {"kit": "file:../kit"}}', "../kit"),
        ("go.mod", "replace kit => ../../libs/kit\n", "../../libs/kit"),
        ("app/Cargo.toml", 'kit = { path = "../../kit" }', "../kit"),
        ("requirements-dev.txt", "-e ../kit[test]\r\n", "../kit"),
    ],
)
def test_a_dependency_beside_the_checkout_is_beside_the_lanes_too(tmp_path, manifest, text, path):
    repo = make_repo(tmp_path / "code/project", {manifest: text})
    write(repo, {f"{path}/kit.txt": "kit", "../private/x": ""})
    bench, there = Bench(repo), f"grep kit {path}/kit.txt && test ! -e ../private"
    assert bench.step(f"{there} && touch new", writes=["new"], check=[there]).result == "ok"
    bench.workspace.clean()
    assert (repo / path / "kit.txt").exists()


def test_git_crypt(repo):
    need("git-crypt")
    git(repo, "crypt", "init")
    commit(repo, {".gitattributes": "vault filter=git-crypt diff=git-crypt\n", "vault": "some plain text\n"})
    bench = Bench(repo)
    script = "echo more >> vault && git add vault && git cat-file --filters :vault | grep more"
    outcome = bench.step(script, writes=["vault"], check=["grep plain vault", "grep more vault"])
    assert outcome.result == "ok", outcome.reason
    assert git(repo, "cat-file", "--filters", f"{bench.tip()}:vault") == "some plain text\nmore"
    assert git(repo, "grep", "-ac", "GITCRYPT", bench.tip(), "--", "vault")


def test_a_sparse_partial_clone_fetches_only_what_a_step_names(repo, tmp_path):
    commit(repo, {"far/big": "big", "near/edit": "edit\n", "near/drop": "drop"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--sparse", "--filter=blob:none", repo.as_uri(), clone := tmp_path / "clone")
    bench = Bench(clone)
    script = "git status && echo more >> near/edit && rm near/drop && touch new"
    outcome = bench.step(script, writes=["near", "new"], check=["test ! -e far", "grep more near/edit"])
    assert outcome.result == "ok", outcome.reason
    assert bench.files() == [".gitignore", "a.txt", "b.txt", "far/big", "near/edit", "new"]
    missing = git(clone, "rev-list", "--objects", "--missing=print", "HEAD")
    assert f"?{git(repo, 'rev-parse', 'HEAD:far/big')}" in missing


def test_large_files_travel_to_a_worker_and_back(repo, tmp_path):
    need("git-lfs")
    git(tmp_path, "lfs", "install", "--skip-repo")
    commit(repo, {".gitattributes": "*.bin filter=lfs -text\n"})
    git(tmp_path, "clone", "--bare", repo, remote := tmp_path / "remote.git")
    git(tmp_path, "clone", repo, worker := tmp_path / "worker")
    ends = []
    for folder in (repo, worker):
        git(folder, "remote", "add", "hub", remote.as_uri())
        settings = SimpleNamespace(config=SimpleNamespace(temporal=SimpleNamespace(remote="hub")))
        bench = Bench(folder)
        ends.append((bench, Commits(SimpleNamespace(settings=settings, workspace=bench.workspace), "token")))
    for (sender, out), (receiver, back), name in ((*ends, "tip"), (*reversed(ends), "result")):
        assert sender.step(f"echo {name} >> data.bin", writes=["data.bin"]).result == "ok"
        asyncio.run(out.send(**{name: sender.tip()}))
        asyncio.run(back.receive(**{name: f"refs/heads/{receiver.code.branch}"}))
    assert "git-lfs" in receiver.read("data.bin")
    shutil.rmtree(remote), shutil.rmtree(worker)
    assert receiver.act(receiver.attempt("cat data.bin")).output == "tip\nresult"


@pytest.mark.parametrize(
    "merge",
    [
        f"{GIT} merge main",
        f"{GIT} merge --no-commit main",
        f"{GIT} rebase main",
        f"{GIT} pull --no-rebase OTHER main",
    ],
)
def test_a_merge_that_a_step_makes_is_kept(repo, tmp_path, merge):
    bench = Bench(repo)
    bench.step("echo run > a.txt", writes=["a.txt"])
    git(tmp_path, "clone", repo, other := tmp_path / "other")
    theirs = commit(other if "OTHER" in merge else repo, {"b.txt": "main\n"})
    first = bench.act(bench.attempt(merge.replace("OTHER", str(other)), writes=["**"]))
    again = bench.attempt("touch mended", writes=["**"], work=first.commit)
    acted = bench.act(again)
    tip = bench.step("touch meanwhile", writes=["meanwhile"]).commit
    assert bench.verify(again, acted).result == "ok"
    assert git(repo, "log", "-1", "--format=%P", bench.tip()).split() == [tip, theirs]
    assert landed(bench) == ["a.txt", "b.txt", "meanwhile", "mended"]


def test_a_candidate_outlives_the_collection_of_garbage(repo):
    bench = Bench(repo)
    check = f"git -C {repo} gc -q --prune=now"
    assert bench.step("echo x > a.txt", writes=["a.txt"], check=[check]).result == "ok"
    assert bench.read("a.txt") == "x"


def test_a_project_that_moves_during_an_attempt_loses_no_work(repo, tmp_path):
    before, moved = Bench(repo), tmp_path / "moved"
    attempt = before.attempt(f"echo work > a.txt; mv {repo} {moved}", writes=["a.txt"])
    assert before.act(attempt).result == "unknown"
    bench = Bench(moved, branch=before.code)
    assert bench.read("a.txt", asyncio.run(bench.executor.recover(attempt)).commit) == "work"


@pytest.mark.parametrize("kind", ["shallow", "worktree", "submodule", "blobless"])
def test_git_works_in_the_lane_of_any_kind_of_checkout(repo, tmp_path, kind):
    commit(repo, {"b.txt": "newer\n"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    project = tmp_path / "outer/inner"
    if kind == "worktree":
        git(repo, "worktree", "add", "--detach", project)
    elif kind == "submodule":
        git(make_repo(project.parent), "-c", "protocol.file.allow=always", "submodule", "add", repo, "inner")
    else:
        option = "--depth=1" if kind == "shallow" else "--filter=blob:none"
        git(tmp_path, "clone", option, repo.as_uri(), project)
    bench = Bench(project)
    script = f"git log -p && echo x > a.txt && {GIT} commit -am Mine && git reset --hard"
    outcome = bench.step(script, writes=["a.txt"], check=["git log -p", "git diff --exit-code HEAD"])
    assert outcome.result == "ok", outcome.reason
    assert bench.read("a.txt") == "x" and (project / "a.txt").read_text() == "one\n"


@pytest.mark.parametrize(
    ("check", "writes", "cause"),
    [
        ("python3 -c 'import pkg'", "**", "_version.py is in your checkout"),
        ("python3 -c 'import inner'", "**", "src/inner/__init__.py is there"),
        ("python3 -c 'import declared_kit'", "**", "declared_kit is not installed"),
        ("python3 -c 'import unheard_of'", "pkg.py", "unheard_of is not installed"),
        ("python3 -S -m flake8", "**", "flake8 is not installed"),
        ("sh -c 'no-linter .' || exit 1", "**", "no-linter is not installed"),
        ("printf '\\033[31m'; python3 -c 'import pkg' 2>&1 || { seq 5000; exit 2; }", "**", "_version"),
        ("python3 -c 'import fresh'", "fresh.py", None),
        ("python3 -c 'import fresh'", "src", None),
        ("python3 -c 'import unheard_of'", "pyproject.toml", None),
        ("cd src; python3 -c 'import inner.fresh'", "src/inner", None),
        ("cd src; python3 -c 'from inner import fresh'", "src/inner", None),
        ("echo 'user 7: not found'; exit 1", "pkg.py", None),
    ],
)
def test_a_trial_tells_a_broken_lane_from_a_red_test(repo, check, writes, cause):
    project = {"pyproject.toml": '[project]\nname = "fresh"\ndependencies = ["declared-kit>=1"]\n'}
    project |= {".gitignore": "_version.py", "_version.py": "", "pkg.py": "import _version"}
    commit(repo, {**project, "src/inner/__init__.py": ""})
    bench = Bench(repo, branch=False)
    plan = Plan(title="Try", steps=[{"id": "s", "writes": [writes], "check": [check]}])
    [trial] = asyncio.run(try_checks(plan, bench.workspace, bench.config))
    assert (trial.verdict, trial.ok) == (("unrunnable", False) if cause else ("red", True))
    assert (cause or "") in "".join(trial.evidence.splitlines()[-2:]) and "\x1b" not in trial.evidence
