"""What a lane's programs do with git, or with Python's packages, stays in the lane."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.repos import IDENTITY, Bench, commit, fingerprint, git, write

from foreplan.workspace import checkout, files

GIT = f"git {' '.join(IDENTITY)}"


def users_refs(repo):
    return [line for line in git(repo, "for-each-ref").splitlines() if "foreplan/" not in line]


@pytest.mark.parametrize(
    "script",
    [
        f"{GIT} stash; git stash pop; git stash clear",
        f"{GIT} commit -m Mine --allow-empty; git branch -f feature; git branch -f main; git tag -f v1",
        "git branch -D feature; git tag -d v1; git reflog expire --expire=now --all; git gc --prune=now",
        "git config user.name Agent; git remote add other /nowhere; git config core.hooksPath $PWD",
        "echo 'exit 1' > $(git rev-parse --git-path hooks)/pre-commit; echo '*' > .git/info/exclude",
        "git worktree add $TMPDIR/other feature",
    ],
)
def test_a_lane_has_its_own_stash_refs_settings_and_hooks(repo, tmp_path, script):
    git(repo, "switch", "-c", "feature")
    commit(repo, {"f.txt": "mine"})
    git(repo, "tag", "v1")
    git(repo, "switch", "main")
    write(repo, {"b.txt": "unfinished"})
    git(repo, "stash")
    (hooks := tmp_path / "hooks").mkdir()
    git(repo, "config", "core.hooksPath", hooks)
    before = fingerprint(repo), users_refs(repo), git(repo, "worktree", "list")
    bench = Bench(repo, setup=f"({script}) || true")
    outcome = bench.step(f"{script}; echo x > new.txt", writes=["**"], check=["test -z $(git stash list)"])
    assert outcome.result == "ok", outcome.reason
    assert git(repo, "diff", "--name-only", "main", bench.tip()) == "new.txt"
    assert (fingerprint(repo), users_refs(repo), git(repo, "worktree", "list")) == before
    assert list(hooks.iterdir()) == [] and git(repo, "show", "feature:f.txt") == "mine"


def test_a_lane_reads_the_users_settings_and_keeps_only_those_of_setup(repo):
    git(repo, "config", "user.name", 'Zoë "Z"')
    git(repo, "remote", "add", "origin", "/somewhere")
    bench = Bench(repo, setup="git config my.setup kept")
    bench.act(bench.attempt("git config my.setup lost"))
    asked = "git config user.name; git remote get-url origin; git config my.setup"
    assert bench.act(bench.attempt(asked)).output == 'Zoë "Z"\n/somewhere\nkept'


def test_foreplan_obeys_nothing_that_an_agent_tells_git(repo, tmp_path):
    script = f"""
        printf '#!/bin/sh\\ntouch {tmp_path}/obeyed; cat' > .git/spy; chmod +x .git/spy
        for hook in reference-transaction post-index-change; do cp .git/spy .git/hooks/$hook; done
        for key in core.fsmonitor filter.spy.clean filter.spy.smudge diff.external; do
            git config $key $PWD/.git/spy
        done
        echo '* filter=spy' | tee .git/info/attributes .gitattributes; echo x > a.txt
    """
    bench = Bench(repo)
    assert [bench.step(it, writes=["**"]).result for it in (script, "echo y > a.txt")] == ["ok", "ok"]
    assert not (tmp_path / "obeyed").exists()


def test_what_an_agent_leaves_in_its_stash_is_kept(repo):
    bench = Bench(repo)
    acted = bench.act(bench.attempt(f"echo idea > a.txt; {GIT} stash", writes=["a.txt"]))
    assert bench.read("a.txt", f"{acted.commit}^2") == "idea"


def test_files_are_saved_though_the_agent_destroys_its_commits(repo):
    script = f"echo x > a.txt; {GIT} commit -qam Mine; rm -r .git/objects/??"
    assert Bench(repo).step(script, writes=["a.txt"], check=["grep x a.txt"]).result == "ok"


def test_a_commit_in_the_checkout_is_reported(repo):
    bench = Bench(repo)
    bench.step(f"echo x > a.txt; cd {repo}; echo x > b.txt; {GIT} commit -qam Astray", writes=["a.txt"])
    [note] = bench.trace.notes
    assert f"moved from {bench.start.base[:8]} to {git(repo, 'rev-parse', 'HEAD')[:8]}" in note


@pytest.mark.parametrize("recent", [0, float("inf")])
def test_each_write_into_the_checkout_is_reported_once_whether_or_not_a_look_is_reused(
    repo, monkeypatch, recent
):
    monkeypatch.setattr(checkout, "RECENT", recent)
    bench = Bench(repo)
    for script in (f"touch {repo}/first", "true", f"touch {repo}/second"):
        bench.act(bench.attempt(script, writes=["a.txt"]))
    with bench.workspace.checkout.changes.making(["by-a-tool"]):
        write(repo, {"by-a-tool": ""})
    bench.act(bench.attempt("true", writes=["a.txt"]))
    commit(repo, {"by-the-user": ""})
    bench.act(bench.attempt("true", writes=["a.txt"]))
    assert [note.split(": ")[1].split(".")[0] for note in bench.trace.notes] == ["first", "second"]


@pytest.mark.parametrize("edit", ["echo y > a.txt", "rm b.txt", "chmod +x a.txt", "touch stray"])
def test_a_lane_that_was_edited_while_idle_is_put_right_though_its_commit_is_the_same(repo, edit):
    bench = Bench(repo)
    lane = bench.act(bench.attempt("pwd", writes=["a.txt"])).output
    subprocess.run(edit, shell=True, cwd=lane, check=True)
    assert bench.act(bench.attempt("pwd; git status --short", writes=["a.txt"])).output == lane


def test_a_folder_that_another_lane_has_just_made_is_left_as_it_is(tmp_path, monkeypatch):
    make = Path.mkdir

    def overtaken(path, **options):
        os.makedirs(tmp_path / "nest/other")
        make(path, **options)

    monkeypatch.setattr(Path, "mkdir", overtaken)
    assert files.make_room(tmp_path, "nest/mine") == tmp_path / "nest/mine"
    assert os.listdir(tmp_path / "nest") == ["other"]


def test_started_from_a_hook_no_scratch_repository_is_the_users(repo, monkeypatch):
    scratch = 'cd "$TMPDIR"; git init -q; git config user.name Scratch; touch x; git add x'
    before, bench = fingerprint(repo), Bench(repo, setup=scratch)
    for name, path in {"GIT_DIR": ".git", "GIT_INDEX_FILE": ".git/index", "GIT_WORK_TREE": "."}.items():
        monkeypatch.setenv(name, str(repo / path))
    for action in ({"script": f"touch one; {scratch}"}, {"run": f"touch two; {scratch}"}):
        assert bench.step(**action, writes=["**"], check=[scratch]).result == "ok"
    assert fingerprint(repo) == before


@pytest.fixture
def site(repo, tmp_path, monkeypatch):
    """The packages of the user's active environment, whose `pip` makes an editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env := tmp_path / "env"], check=True)
    [site] = env.glob("lib/*/site-packages")
    install = "open(sysconfig.get_path('purelib') + '/shelf.pth', 'w').write(os.getcwd())"
    write(env, {"bin/pip": f"#!{env}/bin/python\nimport os, sysconfig, library\n{install}\n"})
    write(site, {"library.py": "", "shelf.pth": str(repo)})
    (env / "bin/pip").chmod(0o755)
    monkeypatch.setenv("PATH", f"{env}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", str(env))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return site


@pytest.mark.parametrize("install", ["pip install -e .", "python @/bin/pip install -e .", "sh ci/test.sh"])
def test_an_editable_install_leaves_the_users_environment_alone(repo, site, install):
    commit(repo, {"ci/test.sh": ". ./ci/install\n", "ci/install": "pip install -e .\n"})
    before, bench = fingerprint(site), Bench(repo)
    install = install.replace("@", str(site.parents[2]))
    script = f"{install} && python -c 'import library' && cat $VIRTUAL_ENV/lib/*/*/shelf.pth > a.txt"
    assert bench.step(script, writes=["a.txt"], check=[install]).result == "ok"
    assert "work-1" in bench.read("a.txt") and fingerprint(site) == before and bench.trace.notes == []


def test_what_setup_installs_by_way_of_a_script_stays_in_its_lane(repo, site):
    commit(repo, {"bootstrap": "pip install -e .\n"})
    before, bench = fingerprint(site), Bench(repo, setup="sh bootstrap")
    installed = "python -c 'import library, os, sys; assert os.getcwd() in sys.path[1:]'"
    for name in ("one", "two"):
        outcome = bench.step(f"{installed} && touch {name}", writes=[name], check=[installed])
        assert outcome.result == "ok", outcome.reason
    assert fingerprint(site) == before and bench.trace.notes == []
    assert bench.files() == [".gitignore", "a.txt", "b.txt", "bootstrap", "one", "two"]


def test_an_install_that_names_the_users_environment_is_reported(repo, site):
    bench = Bench(repo)
    bench.act(bench.attempt(f"rm {site}/shelf.pth; {site.parents[2]}/bin/pip install -e ."))
    assert f"{site} now leads to a lane" in bench.trace.notes[0]
