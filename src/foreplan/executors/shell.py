"""`run` steps, with their undo and probe. Data reaches a command only as environment variables."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping
from dataclasses import replace

from foreplan import processes
from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json, command_of
from foreplan.plan.shell import mentions
from foreplan.processes import Finished
from foreplan.processes.muting import hides_errors
from foreplan.processes.strict import COMPLAINT
from foreplan.tools.text import output_of, text_of

_VARIABLE_LIMIT = 128_000  # Linux starts no program with a variable of 128 KiB
_JOINS_STREAMS = re.compile(r"2>\s*(&1|/dev/stdout)|\|&")  # in such a command, errors may appear on stdout
_MUTED = (
    "it exited 1 with its errors hidden, which an outage or a crash would do too. "
    "Let errors through, also in its script: no `2>`, and `curl -sS` for `curl -s`. "
    "Or have the probe search what the program prints, as in `list | grep -q NAME`."
)
_OUTPUT = "FOREPLAN_OUTPUT"
# Stands for an unknown output. It is not empty, since a script's `rm -r "releases/$FOREPLAN_OUTPUT"` would
# then remove every release.
_UNKNOWN = "foreplan-unknown-output"


async def run_command(attempt: Attempt) -> Outcome:
    step, phase = attempt.step, attempt.phase
    command = command_of(step, phase if phase in ("undo", "probe") else "run")
    if command is None:
        raise ForeplanError(f'step "{attempt.id}" has no {phase}')
    env, stdin = variables(attempt.args), None
    if phase == "undo":
        env[_OUTPUT] = output = _output_to_undo(attempt, command)
        if not _fits(output):  # an effect must not become irreversible by printing a lot
            env[_OUTPUT], stdin = "(on stdin)", output
    finished = await processes.run(
        processes.shell(command, "probe" if phase == "probe" else "run"),
        replace(attempt.place, env={**env, **attempt.place.env}),
        stdin=stdin,
        log=attempt.trace.log,
        keep_children=phase != "probe",
        end_on_flood=phase == "probe" or (phase == "act" and attempt.effect != "once"),
        final=True,
    )
    return _probed(attempt, finished) if phase == "probe" else _acted(attempt, finished)


def variables(args: Mapping[str, Json]) -> dict[str, str]:
    """A command's or a check's `args`, as its environment."""
    env = {name: text_of(value) for name, value in args.items() if name.isascii() and name.isidentifier()}
    for name, value in env.items():
        if not _fits(value):
            raise ForeplanError(
                f'the argument "{name}" cannot be an environment variable: it is over '
                f"{_VARIABLE_LIMIT:,} bytes, or holds a NUL\n  Put the value in a file, and pass its path."
            )
    return env


def _output_to_undo(attempt: Attempt, command: str) -> str:
    if attempt.output_known:
        return text_of(attempt.output)
    if mentions(command, _OUTPUT):
        raise ForeplanError(f"the undo reads {_OUTPUT}, but the step's output is not known")
    return _UNKNOWN


def _acted(attempt: Attempt, finished: Finished) -> Outcome:
    known = not finished.flaw
    output = output_of(finished.stdout.removesuffix("\n")) if known else None
    if finished.code == 0:
        if known or attempt.phase == "undo":  # nothing reads an undo's output
            return Outcome("ok", output)
        return Outcome(
            "rejected", reason=f"the command ran, but its output {finished.flaw}", output_known=False
        )
    reason = f"the command {_ending(attempt, finished)}"
    if _signal(finished.code):
        return Outcome("unknown", reason=reason)
    return Outcome("exited", output, reason, output_known=known)


def _probed(attempt: Attempt, finished: Finished) -> Outcome:
    if finished.code == 0 and not any(line.startswith(COMPLAINT) for line in finished.stderr.split("\n")):
        if finished.flaw or not finished.stdout.strip():
            return Outcome("ok", output_known=False)
        return Outcome("ok", output_of(finished.stdout.removesuffix("\n")))
    # Python, Node and the sandbox also exit 1 when they crash, but never quietly.
    joined = finished.stdout and _JOINS_STREAMS.search(attempt.step.probe or "")
    if finished.code == 1 and not (finished.stderr or joined):
        if hides_errors(attempt.step.probe or "", attempt.place.folder):
            return Outcome("unknown", reason=_MUTED)
        return Outcome("absent")
    noisy = "wrote to stderr and " if finished.code in (0, 1) else ""
    return Outcome("unknown", reason=f"it {noisy}{_ending(attempt, finished)}")


def _signal(code: int) -> int | None:
    """The signal that ended a command. A shell reports a program's signal as 128 plus its number."""
    number = -code if code < 0 else code - 128
    return number if 0 < number < signal.NSIG else None


def _ending(attempt: Attempt, finished: Finished) -> str:
    number = _signal(finished.code)
    ending = f"died of signal {number}" if number else f"exited with status {finished.code}"
    return f"{ending}\n{finished.tail(attempt.trace.redact)}".rstrip()


def _fits(value: str) -> bool:
    return len(value.encode(errors="replace")) <= _VARIABLE_LIMIT and "\0" not in value
