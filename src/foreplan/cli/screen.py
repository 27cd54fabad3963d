"""The terminal during a run: lines that scroll, a footer that is redrawn, and one question under it.

Without a terminal there is no footer and no question, and lines go straight to stderr.
"""

from __future__ import annotations

import asyncio
import codecs
import os
import re
import sys
import termios
import tty
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING, Any

from foreplan.cli import output
from foreplan.cli.output import Line, Piece
from foreplan.plan.words import BOOLEANS

if TYPE_CHECKING:
    from rich.live import Live

_SPECIAL_KEYS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.)?")  # arrows and their like


def attended() -> bool:
    """Whether a person is at the keyboard: a job in the background must not read it."""
    if not (os.isatty(0) and os.isatty(2)):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # a terminal, though not the controlling one
        return True


class Screen:
    def __init__(self) -> None:
        self.attended = attended()
        self.footer: Callable[[int], list[Line]] = lambda rows: []
        self.live: Live | None = None
        self._unprinted: deque[Line] = deque()  # tools add to it from their threads
        self._drawn: list[Line] = []
        self._question: Line | None = None
        self._about: Sequence[Line] = ()  # what the question is about, as it was printed before it
        self._buried = False  # other lines have been printed since
        self._typed = ""
        self._undo = ExitStack()

    def open(self) -> None:
        if not self.attended or os.environ.get("TERM") in ("dumb", "unknown"):
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False, force_interactive=True)
        self.live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._undo.callback(termios.tcsetattr, 0, termios.TCSANOW, termios.tcgetattr(0))
        tty.setcbreak(0)
        self._undo.enter_context(self.live)
        for redirect, stream in ((redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr)):
            if stream.isatty():
                relay: Any = _Relay(self, stream)
                self._undo.callback(relay.finish)
                self._undo.enter_context(redirect(relay))

    def close(self) -> None:
        with suppress(OSError, termios.error):  # the terminal may have gone
            self._undo.close()
        self.live = None
        while self._unprinted:
            output.tell(*self._unprinted.popleft())

    def resume(self) -> None:
        """After Ctrl-Z, the shell has put its own settings on the terminal."""
        if self.live is not None and attended():
            tty.setcbreak(0)

    def print(self, *line: Piece) -> None:
        if self.live is None:
            output.tell(*line)
        else:
            self._unprinted.append(line)

    def show(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self.print(*line)

    def draw(self) -> None:
        if self.live is None:
            return
        from rich.console import Group
        from rich.text import Text

        console = self.live.console
        fresh = [self._unprinted.popleft() for _ in range(len(self._unprinted))]
        self._buried = self._buried or bool(fresh)
        asking: list[Line] = []
        if self._question:
            about = self._about[: console.height // 2] if self._buried else ()
            asking = [*about, [*self._question, " ", self._typed, (" ", "reverse")]]
        lines = self.footer(max(console.height // 4 if asking else console.height - 6, 3))
        if not fresh and lines + asking == self._drawn:
            return
        self._drawn = lines + asking
        cropped = (Text.assemble(*output.spans(line), no_wrap=True, overflow="ellipsis") for line in lines)
        self.live.update(Group(*cropped, *(Text.assemble(*output.spans(line)) for line in asking)))
        with suppress(OSError), console:  # one write, so that it does not flicker
            if fresh:
                text = Text("\n").join(Text.assemble(*output.spans(line)) for line in fresh)
                console.print(text, soft_wrap=True)
            self.live.refresh()

    async def ask(self, *question: Piece, about: Sequence[Line] = ()) -> str | None:
        """A line from the person, or None at Ctrl-D. Cancelling takes the question off the screen."""
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[str | None] = loop.create_future()
        with suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)  # keys meant for something else must not answer this
        loop.add_reader(0, self._read, reply, codecs.getincrementaldecoder("utf-8")(errors="ignore"))
        self.draw()
        self._question, self._about, self._typed, self._buried = question, about, "", False
        if self.live is None:
            output.tell(*question)
        self.draw()
        try:
            text = await reply
        finally:
            loop.remove_reader(0)
            self._question = None
        if self.live is not None:
            self.print(*question, " ", text or "")
        return text

    def confirms(self, question: str) -> bool:
        """Yes or no, for a command that has no event loop. Ctrl-D is a no."""
        words = BOOLEANS | {"y": True, "n": False}
        while (text := asyncio.run(self.ask((question, "bold"), " [y]es [n]o:"))) is not None:
            if text.lower() in words:
                return words[text.lower()]
        return False

    def _read(self, reply: asyncio.Future[str | None], decoder: codecs.IncrementalDecoder) -> None:
        try:
            data = os.read(0, 4096)
        except OSError:
            data = b""
        for key in _SPECIAL_KEYS.sub("", decoder.decode(data)) if data else "\x04":
            if reply.done():
                return
            if key in "\r\n":
                reply.set_result(self._typed.strip())
            elif key == "\x04" and not (data and self._typed):
                reply.set_result(None)
            elif key in _ERASERS:
                self._typed = re.sub(_ERASERS[key], "", self._typed)
            elif key.isprintable():
                self._typed += key
        self.draw()


_ERASERS = {"\x7f": r".$", "\b": r".$", "\x17": r"\S+\s*$", "\x15": r".+"}  # backspace, Ctrl-W, Ctrl-U


class _Relay:
    """Stands in for stdout or stderr, so that what a tool prints scrolls above the footer."""

    def __init__(self, screen: Screen, stream: Any) -> None:
        self._screen, self._stream, self._rest = screen, stream, ""

    def write(self, text: str) -> int:
        if self._screen.live is None:  # someone, such as a log handler, has kept hold of it
            return int(self._stream.write(text))
        *lines, self._rest = (self._rest + text).split("\n")
        self._screen.show([line] for line in lines)
        return len(text)

    def finish(self) -> None:
        if self._rest:
            self._screen.print(self._rest)

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
