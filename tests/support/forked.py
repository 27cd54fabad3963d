"""Runs `foreplan` in a process of its own, forked from one that has already loaded the program."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from support.cli import PATIENCE, Cli, Ran

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "pytest",
        "lark",
        "jsonschema",
        "foreplan.cli.commands.planning",
        "foreplan.executors.local",
        "foreplan.executors.verify",
    ]
)


class Forked(Cli):
    """A call that sets variables starts the program afresh, as `start` and `terminal` always do."""

    def __call__(self, *words, code=0, stdin="", **env):
        if env:
            return super().__call__(*words, code=code, stdin=stdin, **env)
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("in", "out", "err")]
            files[0].write_text(stdin)
            given = ([*map(str, words)], self.folder, os.environ | self.env, files)
            process = _FORKS.Process(target=_main, args=given)
            process.start()
            try:
                process.join(PATIENCE)
            finally:
                process.kill()
            ran = Ran(process.exitcode, files[1].read_text(), files[2].read_text())
        assert "Traceback (most recent call last)" not in ran.err, ran.err
        assert ran.code is not None and code in (None, ran.code), f"exit {ran.code}\n{ran.out}\n{ran.err}"
        return ran


def _main(words, folder, env, files):
    from foreplan.cli import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for fd, file in enumerate(files):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT if fd else os.O_RDONLY), fd)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.exit(main(words))
