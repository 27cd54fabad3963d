"""Calling git. All writes use plumbing commands, so the user's hooks, aliases and index play no part."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from foreplan import processes
from foreplan.errors import ForeplanError

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.filesRefLockTimeout=5000",
    "core.fsync=committed,reference",  # the journal must not name a commit that a power cut can lose
    "submodule.recurse=false",
)
GIT = ("git", *(part for setting in _SETTINGS for part in ("-c", setting)))


class GitError(ForeplanError):
    """Git is missing, or refused."""


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()

    def run(self, *args: str, stdin: str = "", ok: Collection[int] = (0,)) -> tuple[int, str]:
        env = processes.environment()
        try:
            done = subprocess.run(
                [*GIT, *self.options, *args],
                cwd=self.folder,
                env={**env, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self.env},
                input=os.fsencode(stdin),
                capture_output=True,
                start_new_session=True,  # Ctrl-C must not cut a save short
            )
        except OSError as error:
            raise GitError(f"cannot run git in {self.folder}: {error.strerror}") from None
        if done.returncode not in ok:
            cause = done.stderr.decode(errors="replace").strip()
            raise GitError(f"git {args[0]} failed in {self.folder}: {cause}")
        return done.returncode, os.fsdecode(done.stdout)

    def __call__(self, *args: str, stdin: str = "") -> str:
        return self.run(*args, stdin=stdin)[1].removesuffix("\n")

    def split(self, *args: str) -> list[str]:
        """The fields of a command that was given `-z`."""
        return self.run(*args)[1].split("\0")[:-1]

    def holds(self, *args: str) -> bool:
        """The answer of a command that exits 0 for yes and 1 for no."""
        return self.run(*args, ok=(0, 1))[0] == 0

    def lookup(self, *args: str) -> str:
        """What a command prints, for a command that exits 1 when it finds nothing."""
        return self.run(*args, ok=(0, 1))[1].strip()

    def resolve(self, name: str) -> str | None:
        return self.lookup("rev-parse", "-q", "--verify", name) or None

    def status(self, *options: str) -> list[tuple[str, str]]:
        """The two-letter state and the path of each entry of `git status`."""
        fixed = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
        return [(entry[:2], entry[3:]) for entry in self.split("status", *fixed, *options)]

    def stage(self, paths: Iterable[str]) -> str:
        """Bring these paths of the index up to date with the disk, and give its tree."""
        top = self.folder.resolve()
        orders = {"--force-remove": list[str](), "--remove": list[str]()}
        for path in paths:
            # Git refuses to look at a file whose folder has become a link.
            folder = (top / path).parent
            orders["--remove" if os.path.realpath(folder) == str(folder) else "--force-remove"].append(path)
        for order, listed in orders.items():
            if listed:
                self("update-index", "--add", "--replace", order, "-z", "--stdin", stdin="\0".join(listed))
        return self("write-tree", "--missing-ok")  # or a partial clone would fetch every file

    def using(self, **env: str | Path) -> Git:
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def configured(self, settings: Mapping[str, str]) -> Git:
        options = (part for name, value in settings.items() for part in ("-c", f"{name}={value}"))
        return replace(self, options=(*self.options, *options))
