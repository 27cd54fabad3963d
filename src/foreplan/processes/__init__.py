"""Running a program, so that nothing that it starts is lost track of."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError
from foreplan.processes.marks import MARKS, find, kill, mark_of, reap
from foreplan.processes.threads import off_loop

__all__ = ["Finished", "find", "off_loop", "reap", "run"]

OUTPUT_LIMIT = 64 * 2**20
RESULT_GRACE = 2.0  # for a program to exit once its result is in
PIPE_GRACE = 0.5  # for its children to finish writing once it has exited


@dataclass(frozen=True, slots=True)
class Finished:
    code: int
    stdout: str
    stderr: str
    flooded: bool = False  # it was ended for printing too much, as `stderr` says

    def tail(self, size: int = 4000) -> str:
        """The end of both streams, as evidence."""
        streams = [text for text in (self.stdout.rstrip(), self.stderr.rstrip()) if text]
        share = size // max(len(streams), 1)
        return "\n".join(text if len(text) <= share else "…" + text[-share:] for text in streams)


async def run(
    command: str | Sequence[str],
    place: Place,
    *,
    stdin: str | None = None,
    log: Callable[[str], None] | None = None,
    on_line: Callable[[str], bool] | None = None,
    hide: Collection[str] = (),
    keep_children: bool = False,
) -> Finished:
    """Run a command in a session of its own; a string runs in the shell.

    `log` gets whole lines of both streams, one or more at a time. `on_line` gets each line of stdout,
    which is then not kept, and returns True once the result is in: a program that lingers after that
    is ended, and counts as having exited 0. No process outlives the call, unless `keep_children` is
    set and the command succeeds.
    """
    own = os.urandom(8).hex()  # the commands of one attempt share its marker, but end separately
    child = _Child(_spawn(command, place, own, stdin is not None, hide), stdin, log, on_line)
    keep = False
    try:
        if keep_children:
            child.outlive_us()
        finished = await child.finish()
        keep = keep_children and finished.code == 0
        return finished
    finally:
        try:
            if not keep:
                await off_loop(kill, own, child.process.pid)
        finally:
            child.close()


def _spawn(
    command: str | Sequence[str], place: Place, own: str, feed: bool, hide: Collection[str]
) -> subprocess.Popen[bytes]:
    argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    folder = os.path.abspath(place.folder)
    env = {name: value for name, value in os.environ.items() if name not in hide}
    marks = [*env.get(MARKS, "").split(), *(mark_of(marker) for marker in (place.marker, own) if marker)]
    env |= {**place.env, "PWD": folder, MARKS: " ".join(marks)}
    if not os.path.isdir(folder):
        raise ForeplanError(f"cannot run a command in {folder}: there is no such folder")
    # Looked up here, since under a wrapper a missing program would be just another exit status.
    program = os.path.join(folder, argv[0]) if "/" in argv[0] else argv[0]
    if not shutil.which(program, path=env.get("PATH")):
        raise ForeplanError(
            f'cannot run "{argv[0]}": there is no such program, or it is not executable\n'
            "  Install it and put it on PATH, or correct the command."
        )
    try:
        return subprocess.Popen(
            [*place.wrapper, *argv],
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE if feed else subprocess.DEVNULL,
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


class _Stream:
    """One output pipe, cut into lines."""

    def __init__(self, pipe: IO[bytes] | None, keep: bool) -> None:
        assert pipe is not None
        self.pipe = pipe
        self.keep = keep
        self.data = bytearray()
        self.told = 0  # how much of `data` has been handed out as lines

    def add(self, chunk: bytes) -> str | None:
        """The lines that this chunk completes. An empty chunk is the end of the stream."""
        end = len(self.data) + chunk.rfind(b"\n") + 1
        self.data += chunk
        if end == self.told or (chunk and b"\n" not in chunk):
            return None
        lines = self.data[self.told : end].decode(errors="replace").removesuffix("\n")
        if self.keep:
            self.told = end
        else:
            del self.data[:end]
        return lines

    def text(self) -> str:
        return self.data.decode(errors="replace") if self.keep else ""


class _Child:
    """A running program. asyncio's own subprocesses would wait for whoever else holds its pipes."""

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        stdin: str | None,
        log: Callable[[str], None] | None,
        on_line: Callable[[str], bool] | None,
    ) -> None:
        self.process, self.stdin, self.log, self.on_line = process, stdin, log, on_line
        self.out = _Stream(process.stdout, keep=on_line is None)
        self.err = _Stream(process.stderr, keep=True)
        self.open = {self.out, self.err}
        self.loop = asyncio.get_running_loop()
        self.changed = asyncio.Event()
        self.answered = self.flooded = False
        self.error: Exception | None = None
        self.drain: subprocess.Popen[bytes] | None = None

    def outlive_us(self) -> None:
        """Have the pipes emptied once we stop reading, or die.

        Otherwise SIGPIPE would end a daemon, or after our crash a migration, at its next line of output.
        """
        self.drain = subprocess.Popen(
            ["/bin/sh", "-c", "read _; cat <&1 >/dev/null & cat <&2 >/dev/null; wait"],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=self.out.pipe,
            stderr=self.err.pipe,
            start_new_session=True,
        )

    async def finish(self) -> Finished:
        for stream in self.open:
            self.loop.add_reader(stream.pipe, self._read, stream)
        threading.Thread(target=self._wait, daemon=True).start()
        if self.stdin is not None:
            threading.Thread(target=self._feed, args=(self.stdin,), daemon=True).start()

        await self._until(lambda: self.answered or self.process.returncode is not None, None)
        await self._until(lambda: self.process.returncode is not None, RESULT_GRACE)
        await self._until(lambda: not self.open, PIPE_GRACE)
        if self.flooded:
            ended = f"Foreplan ended the command: its output passed the limit of {OUTPUT_LIMIT >> 20} MiB."
            return Finished(-signal.SIGTERM, "", f"{ended} Send large output to a file.", flooded=True)
        for stream in tuple(self.open):
            self._take(stream, b"")
        return Finished(self.process.returncode or 0, self.out.text(), self.err.text())

    def close(self) -> None:
        for stream in (self.out, self.err):
            self.loop.remove_reader(stream.pipe)
            stream.pipe.close()
        if self.drain:
            threading.Thread(target=self.drain.communicate, daemon=True).start()

    async def _until(self, condition: Callable[[], bool], patience: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not (condition() or self.flooded or self.error):
                    self.changed.clear()
                    await self.changed.wait()
        if self.error:
            raise self.error

    def _read(self, stream: _Stream) -> None:
        try:
            self._take(stream, os.read(stream.pipe.fileno(), 2**20))
        except Exception as error:  # a callback's error belongs to the caller, not to the event loop
            self.error = error
        self.flooded = len(self.out.data) + len(self.err.data) > OUTPUT_LIMIT
        if self.flooded or self.error or stream not in self.open:
            self.loop.remove_reader(stream.pipe)
        self.changed.set()

    def _take(self, stream: _Stream, chunk: bytes) -> None:
        if not chunk:
            self.open.discard(stream)
        if (lines := stream.add(chunk)) is None:
            return
        if self.log:
            self.log(lines)
        if self.on_line and stream is self.out:
            for line in lines.split("\n"):
                self.answered |= bool(self.on_line(line))

    def _wait(self) -> None:
        self.process.wait()
        with suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(self.changed.set)

    def _feed(self, text: str) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError), self.process.stdin as pipe:  # it need not read its input
            pipe.write(text.encode(errors="replace"))
