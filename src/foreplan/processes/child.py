"""A running program. asyncio's subprocesses won't do: they wait until every holder of the pipes exits."""

import asyncio
import itertools
import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from foreplan.processes import marks
from foreplan.processes.streams import KEPT, OUTPUT_LIMIT, Finished, OutputPipe

RESULT_GRACE = 2.0  # seconds for a program to exit once its result is in
PIPE_GRACE = 0.5  # seconds for its children to finish writing once it has exited


class Child:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        stdin: str | Iterable[str] | None,
        log: Callable[[str], None] | None,
        on_line: Callable[[str], bool] | None,
        end_on_flood: bool,
    ) -> None:
        self._process, self._stdin, self._log, self._on_line = process, stdin, log, on_line
        self._end_on_flood = end_on_flood
        self._out = OutputPipe(process.stdout, OUTPUT_LIMIT, keep=on_line is None)
        self._err = OutputPipe(process.stderr, 2 * KEPT)
        self._open = {self._out, self._err}
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._answered = self._fed = False
        self._error: Exception | None = None
        threading.Thread(target=self._wait, daemon=True).start()

    async def finish(self) -> Finished:
        """Let the program start (see `marks.GATE`), and wait for its result."""
        process = self._process
        for stream in self._open:
            self._loop.add_reader(stream.pipe, self._read, stream)
        self._fed = True
        if self._stdin is None:
            self._feed(marks.GO)
        else:
            rest = [self._stdin] if isinstance(self._stdin, str) else self._stdin
            threading.Thread(target=self._feed, args=(marks.GO_WITH_INPUT, rest), daemon=True).start()
        await self._until(lambda: self._answered or process.returncode is not None, None)
        await self._until(lambda: process.returncode is not None, RESULT_GRACE)
        await self._until(lambda: not self._open, PIPE_GRACE)
        return self.result()

    def exited(self) -> bool:
        """Whether the program has exited. After a suspend, our waiting thread may lag, so ask the system."""
        if self._process.returncode is None and not marks.pid_lives(self._process.pid):
            self._process.wait()
        return self._process.returncode is not None

    def result(self) -> Finished:
        for stream in tuple(self._open):
            (ready := select.poll()).register(stream.pipe, select.POLLIN)
            if ready.poll(0):  # one read takes all that a pipe can hold
                self._take(stream, os.read(stream.pipe.fileno(), 2**20))
            self._take(stream, b"")
        (stdout, flaw), (stderr, _) = self._out.text(), self._err.text()
        if self._flooded():
            return Finished(-signal.SIGTERM, "", f"Foreplan ended the command: its output {flaw}", flaw)
        return Finished(self._process.returncode or 0, stdout, stderr, flaw)

    def close(self) -> None:
        for stream in (self._out, self._err):
            self._loop.remove_reader(stream.pipe)
            stream.pipe.close()
        if not self._fed:
            self._feed("")

    def _flooded(self) -> bool:
        return self._end_on_flood and self._out.trimmed

    async def _until(self, condition: Callable[[], bool], patience: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not (condition() or self._flooded() or self._error):
                    self._changed.clear()
                    await self._changed.wait()
        if self._error:
            raise self._error

    def _read(self, stream: OutputPipe) -> None:
        try:
            self._take(stream, os.read(stream.pipe.fileno(), 2**20))
        except Exception as error:  # a callback's error belongs to the caller, not to the event loop
            self._error = error
        if self._flooded() or self._error or stream not in self._open:
            self._loop.remove_reader(stream.pipe)
        self._changed.set()

    def _take(self, stream: OutputPipe, chunk: bytes) -> None:
        if not chunk:
            self._open.discard(stream)
        if (lines := stream.add(chunk)) is None:
            return
        if self._log:
            self._log(lines)
        if self._on_line and stream is self._out:
            for line in lines.split("\n"):
                self._answered |= bool(self._on_line(line))

    def _wait(self) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._changed.set)

    def _feed(self, first: str, rest: Iterable[str] = ()) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # the program need not read its input
            for text in itertools.chain([first], rest):
                pipe.write(text.encode(errors="replace"))
                pipe.flush()
