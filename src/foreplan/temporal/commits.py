"""An attempt's commits, on their way through the git remote under refs of its own."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path

from foreplan import processes
from foreplan.core.hashing import fingerprint
from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError
from foreplan.processes import off_loop
from foreplan.temporal.messages import Host
from foreplan.temporal.server import Unavailable
from foreplan.workspace.git import GIT

PATIENCE = 900.0  # seconds for one push or fetch


class Commits:
    def __init__(self, host: Host, token: str) -> None:
        config = host.settings.config.temporal
        if not (config and config.remote):
            raise ForeplanError(
                "work on code reaches other machines through a git remote, and none is configured\n"
                '  Add one that every machine can push to under [temporal], like remote = "origin".'
            )
        self._remote, self._repository = config.remote, host.workspace.repository
        name = fingerprint(token)[:24]
        self._refs, self.branch = f"refs/foreplan/transit/{name}", f"foreplan-attempt/{name}"

    async def send(self, **commits: str | None) -> None:
        refs = [f"+{commit}:{self._refs}/{name}" for name, commit in commits.items() if commit]
        await self._large_files("push", [commit for commit in commits.values() if commit])
        await self._push(*refs)

    async def receive(self, **refs: str) -> None:
        options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--refmap=")
        await self._git("fetch", *options, refs=[f"+{self._refs}/{name}:{ref}" for name, ref in refs.items()])
        await self._large_files("fetch", list(refs.values()))

    async def check_out(self, work: bool) -> None:
        """On a worker: fetch the run's tip, as a branch for this attempt alone, and any earlier work."""
        await self.receive(tip=f"refs/heads/{self.branch}", **({"work": self._refs} if work else {}))

    async def check_in(self) -> None:
        """On a worker: delete the refs that `check_out` made."""
        with suppress(ForeplanError):
            orders = f"delete refs/heads/{self.branch}\ndelete {self._refs}\n"
            await off_loop(lambda: self._repository.git("update-ref", "--stdin", stdin=orders))

    async def tidy(self) -> None:
        """Delete the attempt's refs from the remote, if it answers soon."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(10):
                await self._push(*(f":{self._refs}/{name}" for name in ("tip", "work", "result")))

    async def _push(self, *refs: str) -> None:
        await self._git("push", "--no-follow-tags", "--no-signed", refs=list(refs))

    async def _large_files(self, verb: str, commits: list[str]) -> None:
        """Push or fetch Git LFS files. LFS does that from hooks, which Foreplan turns off."""
        search = ("grep", "-qF", "filter=lfs", *commits, "--", ":(glob)**/.gitattributes")
        repository = self._repository
        if await off_loop(
            lambda: "filter.lfs.clean" in repository.settings and repository.git.holds(*search)
        ):
            await _run(repository.top, f"lfs {verb}", ["lfs", verb, self._remote, *commits])

    async def _git(self, *args: str, refs: list[str]) -> None:
        words = [*args, "--quiet", "--no-recurse-submodules", "--", self._remote, *refs]
        await _run(self._repository.top, args[0], words)


async def reach(top: Path, remote: str) -> None:
    """Raises Unavailable unless this clone can read from the remote."""
    await _run(top, "ls-remote", ["ls-remote", "--", remote, "HEAD"])


async def _run(top: Path, name: str, args: list[str]) -> None:
    # Unlike other calls of git, these can hang on a network, so they must be possible to end.
    place = Place(folder=top, env={"GIT_TERMINAL_PROMPT": "0"})
    try:
        async with asyncio.timeout(PATIENCE):
            done = await processes.run([*GIT, *args], place)
    except TimeoutError:
        raise Unavailable(f"git {name} gets no answer from the remote under [temporal]") from None
    if done.code:
        cause = " ".join(done.stderr.split())[:500]
        raise Unavailable(f"git {name} fails with the remote under [temporal]: {cause}")
