import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support.repos import Bench, fingerprint, write

from foreplan.errors import ForeplanError
from foreplan.workspace import sandbox


@pytest.fixture
def bubblewrap(clean_environment):
    try:
        sandbox.require()
    except ForeplanError as error:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") else pytest.skip)(str(error))


def test_agents_setup_and_checks_are_confined_to_their_lane(repo, tmp_path, bubblewrap):
    write(repo, {".git/foreplan/journal": "events", "private.txt": "secret"})
    denied = [
        f"touch {repo}/a.txt",
        f"cat {repo}/private.txt",
        f"cat {repo}/.git/foreplan/journal",
        f"touch {repo}/.git/foreplan/journal",
        f"touch {tmp_path}/elsewhere",
        "touch $HOME/.profile",
        f"git --git-dir={repo}/.git update-ref refs/heads/other HEAD",
        "ls ../../../*.lock",
    ]
    confined = " && ".join(f"! {command}" for command in denied) + " && touch $TMPDIR/x && git status -s"
    before, bench = fingerprint(repo), Bench(repo, sandbox=True, setup=confined.replace("a.txt", "c"))
    outcome = bench.step(f"{confined} && echo x > a.txt", writes=["a.txt"], check=[confined])
    assert outcome.result == "ok", outcome.reason
    assert bench.read("a.txt") == "x" and fingerprint(repo) == before


def test_programs_on_path_inside_the_checkout_still_run(repo, monkeypatch, bubblewrap):
    write(repo, {"out/bin/tool": "#!/bin/sh\necho works\n"})
    (repo / "out/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo}/out/bin:{os.environ['PATH']}")
    bench = Bench(repo, sandbox=True)
    assert bench.act(bench.attempt("tool")).output == "works"


def test_in_place_a_command_has_the_folder_but_not_the_journal_and_a_reader_has_neither(tmp_path, bubblewrap):
    write(tmp_path, {".foreplan/journal": "events"})
    bench = Bench(tmp_path, branch=False, sandbox=True)
    assert bench.step(run="touch made && ! cat .foreplan/journal", produces=["made"]).result == "ok"
    assert bench.step("! rm made", role="researcher").result == "ok"


def test_without_bubblewrap_nothing_runs(repo, tmp_path, monkeypatch):
    code = Bench(repo).code
    (tmp_path / "bin").mkdir()
    for name in ("git", "sh", "touch"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(ForeplanError, match="not installed"):
        Bench(repo, sandbox=True)
    for branch in (code, False):
        assert Bench(repo, branch=branch, sandbox=True).step(run=f"touch {tmp_path}/ran").result == "refused"
    assert not (tmp_path / "ran").exists()


def test_a_sandbox_that_fails_to_start_is_not_a_probes_no(tmp_path, bubblewrap):
    bench = Bench(tmp_path, branch=False)
    probe = replace(bench.attempt(run="true", probe="true"), phase="probe")
    broken = (sandbox.require(), "--ro-bind", str(tmp_path / "gone"), "/", "--")
    assert bench.act(replace(probe, place=replace(probe.place, wrapper=broken))).result == "unknown"


@pytest.mark.parametrize(
    ("program", "path"), [("codex", ".codex/hooks.json"), ("claude", ".claude/skills/mine/SKILL.md")]
)
def test_an_agent_cannot_change_what_the_users_own_sessions_load(
    repo, monkeypatch, bubblewrap, program, path
):
    write(home := Path.home(), {path: "mine", f"bin/{program}": ""})
    (home / "bin" / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    script = f"echo changed > ~/{path}; touch ~/.{program}/session a.txt; echo x > a.txt"
    assert Bench(repo, sandbox=True).step(script, writes=["a.txt"]).result == "ok"
    assert (home / path).read_text() == "mine" and (home / f".{program}/session").exists()
