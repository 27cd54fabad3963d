"""Runs the real `foreplan` program in a folder, with pipes or on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import textwrap
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("foreplan"))
PATIENCE = 120


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """`Cli(folder)("run", "plan.md", code=3)` also asserts the exit code, unless `code` is None."""

    def __init__(self, folder, **env):
        self.folder, self.env = Path(folder), env

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def __call__(self, *words, code=0, stdin="", **env):
        with self.start(*words, stdin=subprocess.PIPE, env=env) as process:
            out, err = process.communicate(stdin, timeout=PATIENCE)
        assert "Traceback (most recent call last)" not in err, err
        assert code in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return Ran(process.returncode, out, err)

    @contextmanager
    def start(self, *words, env=None, **options):
        """The program in the background. It is killed if it outlives the block."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            [PROGRAM, *map(str, words)],
            cwd=self.folder,
            env=os.environ | self.env | (env or {}),
            text=True,
            start_new_session=True,
            **pipes | options,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def terminal(self, *words, **env):
        """The program on an 80 by 24 pseudo-terminal."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        try:
            with self.start(
                *words,
                env={"TERM": "xterm-256color"} | env,
                stdin=theirs,
                stdout=theirs,
                stderr=theirs,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            ) as process:
                yield Terminal(process, ours)
        finally:
            os.close(ours)
            os.close(theirs)


class Terminal:
    def __init__(self, process, fd):
        self.process, self.fd, self.raw, self._seen = process, fd, b"", 0

    @property
    def text(self):
        """All that was printed, without colours and cursor movements."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw.decode(errors="ignore"))

    def _read(self):
        ready = select.select([self.fd], [], [], 0.02)[0]
        self.raw += os.read(self.fd, 65536) if ready else b""
        return bool(ready)

    def expect(self, text):
        """Wait for this text, after whatever was last expected."""
        deadline = time.monotonic() + PATIENCE
        while (found := self.text.find(text, self._seen)) < 0:
            over = self.process.poll() is not None
            assert (self._read() or not over) and time.monotonic() < deadline, f"no {text!r} in:\n{self.text}"
        self._seen = found + len(text)

    def send(self, keys):
        os.write(self.fd, keys.encode())

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            self._read()
            assert time.monotonic() < deadline, self.text
        while self._read():
            pass
        assert "Traceback" not in self.text, self.text
        return self.process.returncode


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
