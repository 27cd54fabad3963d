import asyncio
import json

import pytest
from support.attempts import attempt, executor, until

from foreplan.core.protocols import Outcome


def execute(folder, step, **fields):
    return asyncio.run(executor(folder).execute(attempt(folder, step, **fields)))


@pytest.mark.parametrize(
    ("printed", "output"),
    [
        ('{"a": [1]}\n', {"a": [1]}),
        (" []", []),
        ("007\n", "007"),
        ("true", "true"),
        ("", ""),
        ("a\n\n", "a\n"),
        ("[INFO] done\n", "[INFO] done"),
        ("[NaN]", "[NaN]"),
    ],
    ids=range(8),
)
def test_stdout_is_the_output(tmp_path, printed, output):
    step = {"run": 'printf %s "$text"; echo noise >&2'}
    assert execute(tmp_path, step, args={"text": printed}) == Outcome("ok", output)


def test_arguments_are_variables_and_never_code(tmp_path):
    text = "$(touch made) `touch made`; '\" {{ steps.x }} \x1b[2J"
    args = {"text": text, "data": {"é": [1, None, True]}, "FOREPLAN_STEP": "other"}
    outcome = execute(
        tmp_path, {"run": 'printf "%s|" "$text" "$data" "$FOREPLAN_STEP" "{{ text }}"'}, args=args
    )
    assert outcome.output == text + '|{"é": [1, null, true]}|s|{{ text }}|'
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("value", ["x" * 200_000, "a\0b"], ids=["long", "nul"])
def test_an_argument_that_cannot_be_a_variable_is_refused_by_name(tmp_path, value):
    outcome = execute(tmp_path, {"run": "touch made"}, args={"body": value})
    assert outcome.result == "refused" and '"body"' in outcome.reason and not (tmp_path / "made").exists()


def test_a_failure_keeps_its_output_and_evidence(tmp_path):
    outcome = execute(tmp_path, {"run": "echo '[1]'; echo cause >&2; exit 4"})
    assert outcome == Outcome("exited", [1], "the command exited with status 4\n[1]\ncause")


def test_undo_gets_the_output_however_long(tmp_path):
    step = {"run": "false", "undo": 'printf "$who $FOREPLAN_OUTPUT"; cat'}
    assert execute(tmp_path, step, phase="undo", args={"who": "a"}, output={"id": 1}).output == 'a {"id": 1}'
    long = ["x" * 200_000]
    assert execute(tmp_path, step, phase="undo", output=long).output == " (on stdin)" + json.dumps(long)


@pytest.mark.parametrize(
    ("probe", "result", "output"),
    [("echo '[1]'", "ok", [1]), ("exit 1", "absent", None)]
    + [(probe, "unknown", None) for probe in ("exit 2", "no-such-program", "kill -9 $$")],
)
def test_a_probe_answers_by_its_status(tmp_path, probe, result, output):
    outcome = execute(tmp_path, {"run": "false", "probe": probe}, phase="probe")
    assert (outcome.result, outcome.output) == (result, output)


@pytest.mark.parametrize(
    ("fields", "finishes"),
    [
        ({"effect": "once"}, True),
        ({"effect": "idempotent", "phase": "undo"}, True),
        ({"effect": "once", "timeout": 0}, False),
        ({"effect": "idempotent"}, False),
    ],
)
def test_recovery_waits_only_for_what_must_not_stop_halfway(tmp_path, fields, finishes):
    command = "touch started; until [ -e go ]; do sleep 0.02; done; touch end"
    made, successor = attempt(tmp_path, {"run": command, "undo": command}, **fields), executor(tmp_path)

    async def main():
        orphan = asyncio.create_task(executor(tmp_path).execute(made))
        await until((tmp_path / "started").exists)
        assert successor.alive(made)
        recovery = asyncio.create_task(successor.recover(made))
        if finishes:
            await asyncio.wait([recovery], timeout=0.3)
            (tmp_path / "go").touch()
        outcome = await recovery
        assert (outcome.result, outcome.alive, successor.alive(made)) == ("stopped", False, False)
        await orphan

    asyncio.run(main())
    assert (tmp_path / "end").exists() == finishes
