"""What a confined program may write, read and inherit."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from foreplan.core.config import WorkspaceConfig
from foreplan.core.protocols import Limits, Place
from foreplan.workspace import caches, logins, sandbox

_DATABASE_SOCKETS = (".s.PGSQL.5432", "mysql.sock")  # where servers that are built from source put them


@dataclass(frozen=True, kw_only=True)
class Confiner:
    """Confines the programs of one attempt."""

    config: WorkspaceConfig
    root: Path  # the project's folder, from which the configuration's paths start
    git: Path | None  # the repository's own folder
    lane: Path | None
    tmp: Path
    cache: Path
    writable: Sequence[Path]
    hidden: Sequence[Path]
    read_only: Sequence[Path] = ()  # exceptions within `writable`
    shown: Sequence[Path] = ()  # readable even if a folder above them is hidden
    links: Mapping[Path, Path] = field(default_factory=dict)
    withheld: Collection[str] = ()  # variables, besides those of the usual credentials
    commands: Sequence[str] = ()  # the commands known to run, searched for the paths in /tmp that they need

    def apply(self, place: Place, *, now: bool, agent: bool) -> Place:
        """Give the place a `confine` hook for agents to call. With `now`, also confine it at once.

        With `agent`, the program is a command agent. That may start any installed agent, so it gets all their
        logins.
        """
        place = replace(place, confine=self._for_agent)
        return self._confined(place, logins.installed() if agent else []) if now else place

    def _for_agent(self, place: Place, command: Sequence[str], model: str) -> Place:
        known = logins.agent_in(command)
        return self._confined(place, [known] if known else [], command, model)

    def _confined(
        self, place: Place, agents: Sequence[str], command: Sequence[str] = (), model: str = ""
    ) -> Place:
        access, config = logins.access(agents, model), self.config
        place = replace(place, withheld=tuple({*access.variables, *self.withheld} - {*config.sandbox_env}))
        read, write = (
            [self.root / os.path.expanduser(path) for path in paths]
            for paths in (config.sandbox_read, config.sandbox_write)
        )
        opened = {path.resolve() for path in (*read, *write)}
        hidden = [path for path in (*access.hidden, *self.hidden) if path.resolve() not in opened]
        variables = caches.variables(self.cache) | {"TMPDIR": str(self.tmp)}
        if config.sandbox == "auto" and sandbox.problem():
            unread = tuple(path for path in hidden if not (self.git and self.git.is_relative_to(path)))
            return replace(place, limits=Limits((self.tmp, self.cache, *write), unread, variables))
        for agent in agents:
            logins.prepare(agent)
        if "XDG_RUNTIME_DIR" in os.environ and Path(os.environ["XDG_RUNTIME_DIR"]).resolve() not in opened:
            variables["XDG_RUNTIME_DIR"] = str(self.tmp)
        inherited = (value for name, value in os.environ.items() if name not in place.withheld)
        texts = (*command, *self.commands, *inherited, *place.env.values())
        programs = [*_programs(command, self.root), *_toolchains(), self.root / ".venv", *self.links.values()]
        folder = self.lane or place.folder
        wrapper = sandbox.wrapper(
            tmp=self.tmp,
            writable=[*self.writable, self.cache, *access.writable, *write],
            readable=[*([self.git] if self.git else []), *access.readable, *self.read_only],
            hidden=hidden,
            needed=[
                folder,
                *read,
                *self.shown,
                *programs,
                *_in_tmp((*texts, *map(str, (self.root, *programs)))),
            ],
            stand_ins=logins.stand_ins(self.git, self.cache.with_name(f"{self.cache.name}.git"), opened),
            links=self.links,
            variables=variables,
        )
        return replace(place, wrapper=wrapper)


def _programs(command: Sequence[str], checkout: Path) -> Iterator[Path]:
    """An agent's program and script, and Foreplan's own Python and files, for its bridge and plugin."""
    if not command:
        return
    if (program := shutil.which(command[0])) and os.path.isabs(program):
        yield Path(program).resolve()
    files = (Path(word) for word in command[1:] if os.path.isabs(word) and os.path.isfile(word))
    yield from (file for file in files if not file.resolve().is_relative_to(checkout))
    yield from (Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[1])


def _toolchains() -> Iterator[Path]:
    """Folders on PATH, each with its environment if it is part of one."""
    for folder in map(Path, filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep))):
        above = folder.resolve().parent
        yield folder
        if above.name == "node_modules" or any(
            os.path.exists(above / it) for it in ("pyvenv.cfg", "conda-meta")
        ):
            yield above


def _in_tmp(texts: Iterable[str]) -> Iterator[Path]:
    """The entries of the real /tmp that these texts name. They stay visible in the program's private /tmp."""
    names = {*_DATABASE_SOCKETS}
    for text in (it for it in texts if "/tmp/" in it):
        names.update(
            re.findall(r"(?<![\w.])/tmp/([^/\s:;,'\"|&<>)]+)", text), re.findall(r"^/tmp/([^/]+)", text)
        )
    # Never expose the folders that hold the sockets of ssh and tmux.
    return (sandbox.TMP / name for name in names if not re.match(r"(ssh|tmux)-|\.\.?$", name))
