"""`run` steps, with their undo and probe. Data reaches a command only as environment variables."""

from __future__ import annotations

from dataclasses import replace

from foreplan import processes
from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import ForeplanError
from foreplan.tools.text import output_of, text_of

_VARIABLE_LIMIT = 128_000  # Linux starts no program with a variable of 128 KiB


async def run_command(attempt: Attempt) -> Outcome:
    step, phase = attempt.step, attempt.phase
    command = {"undo": step.undo, "probe": step.probe}.get(phase, step.run)
    if command is None:
        raise ForeplanError(f'step "{attempt.id}" has no {phase}')
    env = {name: text_of(value) for name, value in attempt.args.items()}
    stdin = None
    if phase == "undo":
        env["FOREPLAN_OUTPUT"] = output = text_of(attempt.output)
        if not _fits(output):  # an effect must not become irreversible by printing a lot
            env["FOREPLAN_OUTPUT"], stdin = "(on stdin)", output
    for name, value in env.items():
        if not _fits(value):
            raise ForeplanError(
                f'the argument "{name}" cannot be an environment variable: it is over '
                f"{_VARIABLE_LIMIT:,} bytes, or holds a NUL\n  Put the value in a file, and pass its path."
            )

    place = replace(attempt.place, env={**env, **attempt.place.env})
    finished = await processes.run(
        command, place, stdin=stdin, log=attempt.trace.log, keep_children=phase != "probe"
    )
    output = output_of(finished.stdout.removesuffix("\n"))
    if finished.code == 0:
        return Outcome("ok", output)
    # The sandbox also exits 1 when it cannot start, which must not pass for "it did not happen".
    if phase == "probe" and finished.code == 1 and not finished.stderr.startswith("bwrap: "):
        return Outcome("absent")
    ending = (
        f"exited with status {finished.code}" if finished.code > 0 else f"died of signal {-finished.code}"
    )
    if phase == "probe":
        return Outcome("unknown", reason=f"the probe cannot tell: it {ending}\n{finished.tail()}".rstrip())
    if finished.flooded:
        return Outcome("exited", output, finished.stderr)
    return Outcome("exited", output, f"the command {ending}\n{finished.tail()}".rstrip())


def _fits(value: str) -> bool:
    return len(value.encode(errors="replace")) <= _VARIABLE_LIMIT and "\0" not in value
