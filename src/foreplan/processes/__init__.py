"""Running a program without losing track of any process that it starts. `marks.py` explains how."""

import asyncio
import errno
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Sequence

from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError
from foreplan.plan.shell import GIT_REPOSITORY
from foreplan.processes.child import Child
from foreplan.processes.marks import GATE, MARKS, Witness, find, kill, mark_of, reap
from foreplan.processes.streams import Finished
from foreplan.processes.strict import Purpose, script
from foreplan.processes.threads import off_loop

__all__ = ["Finished", "environment", "find", "off_loop", "reap", "run", "sandbox_hint", "shell"]


def environment(hide: Collection[str] = ()) -> dict[str, str]:
    """The variables that a program inherits from Foreplan."""
    hidden = GIT_REPOSITORY.union(hide)
    return {name: value for name, value in os.environ.items() if name not in hidden}


def shell(command: str, purpose: Purpose) -> list[str]:
    """The program that runs a shell command, and stops at its first failure."""
    return ["/bin/sh", "-c", script(command, purpose)]


def sandbox_hint(place: Place, said: str) -> str:
    """A line for the failure of a confined program, if what it said points to the sandbox."""
    if place.wrapper and re.search(r"\bE40[13]\b|ENEEDAUTH|YN0041|FETCH_40[13]|replace env in config", said):
        return "\n  The sandbox hid npm's login. [workspace] sandbox_read and sandbox_env give it back."
    if not (place.wrapper and re.search(r"read-only file system|permission denied|EROFS|EACCES", said, re.I)):
        return ""
    return "\n  It ran in the sandbox. [workspace] sandbox_read and sandbox_write open further paths."


async def run(
    command: str | Sequence[str],
    place: Place,
    *,
    stdin: str | Iterable[str] | None = None,
    log: Callable[[str], None] | None = None,
    on_line: Callable[[str], bool] | None = None,
    hide: Collection[str] = (),
    keep_children: bool = False,
    end_on_flood: bool = True,
    final: bool = False,
) -> Finished:
    """Run a program in a session of its own. A string is a check, for the shell.

    `stdin` may come in pieces, which a thread waits for: the caller must see that they end.
    `log` gets whole lines of both streams, one or more at a time. `on_line` gets each line of stdout,
    which is then not kept, and returns True once the result is in: a program that lingers after that
    is ended, and counts as having exited 0. No process outlives the call, unless `keep_children` is
    set and the command succeeds.

    If the call is cancelled when the program has already exited, its result is returned all the same.
    The cancellation then comes at the caller's next wait, unless the caller says that this program is
    its `final` piece of work.
    """
    task = asyncio.current_task()
    assert task is not None
    earlier = task.cancelling()
    own = os.urandom(8).hex()  # the commands of one attempt share its marker, but end separately
    argv = shell(command, "check") if isinstance(command, str) else list(command)
    env = environment((*hide, *place.withheld))
    marks = [*env.get(MARKS, "").split(), *(mark_of(marker) for marker in (place.marker, own) if marker)]
    process = _spawn(argv, place, env | {**place.env, MARKS: " ".join(marks)})
    child = Child(process, stdin, log, on_line, end_on_flood)
    finished, witness, keep, cancelled = None, None, False, False
    try:
        witness = Witness(marks, process, drain=keep_children)
        try:
            finished = await child.finish()
        except asyncio.CancelledError:
            if not child.exited():
                raise
            finished, cancelled = child.result(), True
        keep = keep_children and finished.code == 0
    finally:
        try:
            if not keep:
                await off_loop(kill, own, process.pid)
        except asyncio.CancelledError:
            if finished is None:
                raise
            cancelled = True
        finally:
            child.close()
            if witness:
                witness.release(keep)
    if cancelled and not final:
        task.get_loop().call_soon(_cancel_again, task, earlier)
    return finished


def _cancel_again(task: asyncio.Task[object], earlier: int) -> None:
    """Repeat a cancellation, unless it came from a timeout whose block the task has left meanwhile."""
    if task.cancelling() > earlier and task.cancel():
        task.uncancel()  # don't count the repeat as a second cancellation


def _spawn(argv: list[str], place: Place, env: dict[str, str]) -> subprocess.Popen[bytes]:
    folder = os.path.abspath(place.folder)
    if not os.path.isdir(folder):
        raise ForeplanError(f"cannot run a command in {folder}: there is no such folder")
    # Look the program up here: `GATE` starts it through a shell, where it would only give an exit status.
    program = os.path.join(folder, argv[0]) if "/" in argv[0] else argv[0]
    if not shutil.which(program, path=env.get("PATH")):
        raise ForeplanError(
            f'cannot run "{argv[0]}": there is no such program, or it is not executable\n'
            "  Install it and put it on PATH, or correct the command."
        )
    try:
        return subprocess.Popen(
            [*GATE, *place.wrapper, *argv],
            cwd=folder,
            env={**env, "PWD": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno == errno.E2BIG:
            raise ForeplanError(
                "the command and its variables are larger than the system allows\n"
                "  Put large values in a file, and pass its path."
            ) from None
        raise ForeplanError(f'cannot run "{argv[0]}": {error}') from None
