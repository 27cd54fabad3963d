"""What a command's ending says of its effect, and of its output."""

import asyncio
import os
import subprocess
import sys

import pytest
from support.attempts import attempt, executor

from foreplan.core.protocols import Outcome, Trace
from foreplan.plan.secrets import Secrets

SECRET = "tok_ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class Redacting(Trace):
    def __init__(self):
        self.redact, self.lines = Secrets({"TOKEN": SECRET}).redact, []

    def log(self, text):
        self.lines.append(self.redact(text)[-100:])


def execute(folder, step, **fields):
    return asyncio.run(executor(folder).execute(attempt(folder, step, **fields)))


@pytest.mark.parametrize("phase", ["act", "undo"])
def test_a_failed_backup_keeps_the_original(tmp_path, phase):
    (tmp_path / "live").touch()
    command = "cat live | gzip > backups/live.gz\nrm live"
    assert execute(tmp_path, {"run": command, "undo": command}, phase=phase).result == "exited"
    assert (tmp_path / "live").exists()


@pytest.mark.parametrize(
    "command",
    ["kill -9 $$", "sh -c 'kill -9 $$'; true", "sh -c 'kill -9 $$' | cat", "x=$(sh -c 'kill -9 $$')"],
)
def test_a_command_that_a_signal_ends_may_have_acted(tmp_path, command):
    outcome = execute(tmp_path, {"run": command})
    assert outcome.result == "unknown" and "died of signal 9" in outcome.reason


@pytest.mark.parametrize("status", [1, 127, 128, 255])
def test_other_statuses_are_the_commands_own(tmp_path, status):
    assert execute(tmp_path, {"run": f"exit {status}"}).result == "exited"


CRASH = "sh -c 'echo no route >&2; exit 1'"


@pytest.mark.parametrize(
    "probe",
    ["grep -q a /dev/null 2>/dev/null", "cat ledger 2>/dev/null", "true 2>/dev/null | grep a", "false >out"],
)
def test_a_probe_may_hide_what_could_not_pass_for_a_no(tmp_path, probe):
    assert execute(tmp_path, {"run": "true", "probe": probe}, phase="probe").result == "absent"


@pytest.mark.parametrize(
    "probe",
    [
        *(f"{sys.executable} -S -c '1/0' {joined}" for joined in ("", "2>&1", "2>&1 | tail -1")),
        *(f"{sys.executable} -S -c '1/0' {hidden}" for hidden in ("2>/dev/null", ">/dev/null 2>&1", "2>&-")),
        *(f"{{ {CRASH}; }} 2>errors", f"echo a | {CRASH} 2>/dev/null", f"{CRASH} 2>/dev/null || exit 1"),
        *(f"exec 2>/dev/null; {CRASH}", f"{CRASH} 2>/dev/null | grep -q a"),
        *("echo >&2; exit 1", "false\ngrep -q a /dev/null", "! false | grep a"),
    ],
)
def test_a_probe_that_breaks_cannot_tell(tmp_path, probe):
    assert execute(tmp_path, {"run": "true", "probe": probe}, phase="probe").result == "unknown"


@pytest.mark.parametrize(
    ("script", "result"),
    [
        (f"{CRASH} 2>/dev/null", "unknown"),
        (f"{CRASH} 2>/dev/null | grep -q paid", "unknown"),
        (f"{CRASH} 2>&1 | grep -q paid", "unknown"),
        (f'test -n "$({CRASH} 2>/dev/null)"', "unknown"),
        ("curl() { return 7; }\ncurl \\\n -fs shop | grep -q paid", "unknown"),
        ("curl() { echo due; }\ncurl -fsS shop | grep -q paid", "absent"),
        ("command -v grep >/dev/null 2>&1\ncat ledger 2>/dev/null | grep -q paid", "absent"),
        ("test $# = 1 && exit 1\n./paid.sh again", "absent"),
    ],
)
@pytest.mark.parametrize("probe", ["./paid.sh", "A=1 sh -u 'paid.sh'", "sh outer", "sh -c ./paid.sh"])
def test_a_probes_script_says_no_only_if_an_outage_would_be_heard(tmp_path, probe, script, result):
    (tmp_path / "outer").write_text("./paid.sh")
    (tmp_path / "paid.sh").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "paid.sh").chmod(0o755)
    assert execute(tmp_path, {"run": "true", "probe": probe}, phase="probe").result == result


def test_a_script_that_comes_through_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    probe = "echo 'exit 1' > pipe & sh ./pipe"
    assert execute(tmp_path, {"run": "true", "probe": probe}, phase="probe").result == "absent"


@pytest.mark.parametrize("probe", ["true", "echo", "echo a warning >&2", r"printf '\351'"])
def test_a_probe_that_only_says_yes_leaves_the_output_unknown(tmp_path, probe):
    outcome = execute(tmp_path, {"run": "true", "probe": probe}, phase="probe")
    assert outcome == Outcome("ok", output_known=False)


def test_an_undo_never_takes_an_unknown_output_for_an_empty_one(tmp_path):
    (release := tmp_path / "releases/1").mkdir(parents=True)
    (tmp_path / "undo.sh").write_text(remove := 'rm -rf "releases/$FOREPLAN_OUTPUT"')
    unknown = {"phase": "undo", "output_known": False}
    assert execute(tmp_path, {"run": "true", "undo": remove}, **unknown).result == "refused"
    assert execute(tmp_path, {"run": "true", "undo": "sh undo.sh"}, **unknown).result == "ok"
    assert release.exists()


@pytest.mark.parametrize("flood", ["yes 'restoring a row'", "cat /dev/zero"])
def test_a_flood_on_stderr_is_trimmed(tmp_path, flood):
    command = f"{flood} | head -c 70000000 >&2; echo id; printf '\\ncause' >&2; exit 3"
    outcome = execute(tmp_path, {"run": command})
    assert (outcome.result, outcome.output) == ("exited", "id") and outcome.reason.endswith("\ncause")


@pytest.mark.parametrize(
    ("printing", "cause"),
    [("yes | head -c 70000000", "64 MiB"), (r"printf 'a\nJos\351'", "line 2 has the byte 0xE9")],
)
def test_output_that_cannot_be_kept_is_unknown_once_the_command_has_finished(tmp_path, printing, cause):
    step = {"run": f"{printing}; touch finished", "undo": printing}
    outcome = execute(tmp_path, step, effect="once")
    assert (outcome.result, outcome.output, outcome.output_known) == ("rejected", None, False)
    assert cause in outcome.reason and (tmp_path / "finished").exists()
    assert execute(tmp_path, step, phase="undo").result == "ok"


def test_a_repeatable_command_that_prints_without_end_is_ended(tmp_path):
    assert "64 MiB" in execute(tmp_path, {"run": "yes"}, effect="read").reason


@pytest.mark.parametrize(
    "printing",
    [
        f"echo {SECRET}; printf %3985s x",
        f"printf {SECRET[:12]}; echo wake >&2; sleep 0.05; echo {SECRET[12:]}",
        f"yes {SECRET} | head -n 300000 >&2",
        f"yes {SECRET} | head -n 300000 | tr -d '\\n' >&2",
    ],
)
def test_no_cut_leaves_part_of_a_secret(tmp_path, printing):
    made = attempt(tmp_path, {"run": f"{printing}; exit 1"})
    made.trace = trace = Redacting()
    outcome = asyncio.run(executor(tmp_path).execute(made))
    said = "".join([outcome.reason, *trace.lines])
    assert outcome.result == "exited" and SECRET[:5] not in said and SECRET[-3:] not in said


def test_a_command_started_from_a_git_hook_leaves_that_repository_alone(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path / "users"], check=True)
    before = (tmp_path / "users/.git/config").read_text()
    for name, path in {"GIT_DIR": "", "GIT_INDEX_FILE": "index", "GIT_OBJECT_DIRECTORY": "objects"}.items():
        monkeypatch.setenv(name, str(tmp_path / "users/.git" / path))
    command = "git init -q; git config user.name Fixture; echo f > f; git add f"
    assert execute(tmp_path, {"run": command}).result == "ok"
    assert (tmp_path / "users/.git/config").read_text() == before
    assert sorted(os.listdir(tmp_path / "users/.git/objects")) == ["info", "pack"]
    assert (tmp_path / ".git/index").exists()
