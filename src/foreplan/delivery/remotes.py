"""Where a branch goes: the remote to push to, the branch to merge into, and the commits there now."""

from __future__ import annotations

import asyncio
import re
import shlex
from dataclasses import dataclass, replace

from foreplan import forges, processes
from foreplan.delivery.context import ShipContext
from foreplan.errors import ForeplanError
from foreplan.forges.addresses import GITHUB
from foreplan.plan.model import DEFAULT_TIMEOUT
from foreplan.plan.secrets import mask
from foreplan.plan.words import command
from foreplan.workspace.git import Git, GitError

# These options keep git from touching the user's refs, tags and submodules.
_FETCH = ("--quiet", "--no-tags", "--no-prune", "--refmap=", "--no-write-fetch-head", "--no-auto-gc")
_PUSH = ("--porcelain", "--no-follow-tags")

_SIGNING_IN = re.compile(r"authenticat|password|username|permission denied|prompts disabled", re.I)


@dataclass(frozen=True)
class Remote:
    name: str
    url: str  # as git will use it; it may hold a password
    address: forges.Address | None
    via: str  # the name or URL to give git, to read from `url`

    @property
    def shown(self) -> str:
        return self.address.page if self.address else mask(self.url)


@dataclass(frozen=True)
class Route:
    branch: str  # to merge into
    commit: str  # its tip
    base: Remote | None = None  # where that branch is, and the pull request opens
    push: Remote | None = None

    @property
    def label(self) -> str:
        return f"{self.base.name}/{self.branch}" if self.base else self.branch


class Remotes:
    def __init__(self, context: ShipContext) -> None:
        self._context, self._git = context, context.repository.git
        self.names = self._git("remote").split()

    async def route(self, source: str) -> Route:
        """Find the branch to merge into, and fetch it. `source` is a local branch, or REMOTE/BRANCH."""
        git, run = self._git, self._context.runs[-1].id
        elsewhere = f" the branch to merge into: {command('ship', run, '--onto', 'BRANCH')}"
        local = git.resolve(f"refs/heads/{source}")
        if not self.names:
            if local is None:
                raise ForeplanError(f'there is no branch "{source}" to merge into\n  Name{elsewhere}')
            return Route(source, local)
        push, tracked = self.push_remote(source), _setting(git, f"branch.{source}.remote")
        if (named := source.partition("/"))[0] in self.names and named[2] and local is None:
            places = [(named[0], named[2])]
        else:
            # A fork's own main tracks the fork, though its work is meant for upstream.
            order = [tracked, "upstream", push] if tracked != push else ["upstream", push]
            places = [(name, source) for name in order]
            places.append((tracked, _setting(git, f"branch.{source}.merge").removeprefix("refs/heads/")))
        for name, branch in dict.fromkeys(place for place in places if place[0] in self.names and place[1]):
            if commit := await self.fetch(base := remote_of(git, name), f"refs/heads/{branch}", "base"):
                return Route(branch, commit, base, remote_of(git, push, push=True))
        raise ForeplanError(
            f'no remote has the branch "{source}", which this work would merge into\n  '
            + (f"Push it: {shlex.join(['git', 'push', push, source])}\n  Or name" if local else "Name")
            + elsewhere
        )

    def push_remote(self, source: str) -> str:
        chosen = (f"branch.{source}.pushRemote", "remote.pushDefault")
        order = [*(_setting(self._git, key) for key in chosen), "origin"]
        order += [_setting(self._git, f"branch.{source}.remote"), *self.names[:1] * (len(self.names) == 1)]
        if found := next((name for name in order if name in self.names), None):
            return found
        raise ForeplanError(
            f"it is not clear which remote to push to: {', '.join(self.names)}\n"
            "  Choose one: git config remote.pushDefault NAME"
        )

    async def tip(self, remote: Remote, ref: str) -> str | None:
        listed = await self._call(remote, "ls-remote", remote.via, ref)
        return next((line.split()[0] for line in listed.splitlines() if line.split()[1:] == [ref]), None)

    async def fetch(self, remote: Remote, ref: str, keep_as: str) -> str | None:
        """The commit of a remote's ref, or None if it has no such ref."""
        if (commit := await self.tip(remote, ref)) is None:
            return None
        kept = self._context.ref("fetched", keep_as)
        if self._git.resolve(kept) != commit:
            await self._call(
                remote, "fetch", *_FETCH, "--recurse-submodules=no", remote.via, f"+{ref}:{kept}"
            )
        return self._git.resolve(kept)

    async def push(self, remote: Remote, commit: str, branch: str, expected: str | None) -> bool:
        """False if the remote's branch is no longer at `expected`. The user's pre-push hook runs."""
        ref = f"refs/heads/{branch}"
        lease = f"--force-with-lease={ref}:{expected or ''}"
        try:
            await self._call(
                remote, "push", *_PUSH, "--recurse-submodules=no", lease, remote.name, f"{commit}:{ref}"
            )
        except GitError:
            if (now := await self.tip(remote, ref)) == expected:
                raise
            return now == commit
        return True

    async def _call(self, remote: Remote, *args: str) -> str:
        context = self._context
        place = replace(context.place, env={**context.place.env, "GIT_TERMINAL_PROMPT": "0"})
        try:
            async with asyncio.timeout(DEFAULT_TIMEOUT):
                done = await processes.run(
                    ["git", "-c", f"remote.{remote.name}.mirror=false", *args],
                    place,
                )
        except TimeoutError:
            raise GitError(f"{remote.shown} gave no answer to git {args[0]}\n  Try again.") from None
        if done.code:
            said = mask(done.tail(context.trace.redact))
            hint = "Git cannot ask for a password here. " * bool(_SIGNING_IN.search(said))
            raise GitError(
                f"git {args[0]} failed for {remote.name} ({remote.shown})\n{said}\n"
                f"  {hint}When that is put right: {command('ship', context.runs[-1].id)}"
            )
        return done.stdout


async def fast_forward(context: ShipContext) -> None:
    """Fast-forward the branch to its tip on the remote, if possible. Shipping handles any other case."""
    record, repository, remotes = context.record, context.repository, Remotes(context)
    if not remotes.names or repository.checked_out_in(record.name):
        return
    remote = remote_of(repository.git, remotes.push_remote(source_of(context)), push=True)
    try:
        theirs = await remotes.fetch(remote, f"refs/heads/{record.head}", "head")
    except GitError:
        context.announce(f"{remote.name} cannot be reached, so what others may have pushed is not seen")
        return
    tip = repository.git.resolve(f"refs/heads/{record.name}")
    if theirs and tip and theirs != tip and not repository.git("rev-list", "-1", tip, f"^{theirs}"):
        record.tips = list(dict.fromkeys([*record.tips, theirs]))
        context.save()
        repository.move(record.name, theirs, tip)


def remote_of(git: Git, name: str, push: bool = False) -> Remote:
    fetched = git("remote", "get-url", name)
    url = git("remote", "get-url", "--push", name) if push else fetched
    # `insteadOf` may lead to a mirror, or to an alias that only ssh knows.
    written = (push and _setting(git, f"remote.{name}.pushurl")) or _setting(git, f"remote.{name}.url")
    meant, used = forges.address_of(written), forges.address_of(url)
    address = meant if used is None or (meant and meant.host == GITHUB) else used
    return Remote(name, url, address, name if url == fetched else url)


def source_of(context: ShipContext) -> str:
    """The branch to merge into: a person's choice, or the one that the first run began from."""
    opened, git = context.runs[0].branch, context.repository.git
    assert opened is not None
    if chosen := context.record.onto or opened.source:
        return chosen
    listed = git("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", opened.base, "refs/heads/")
    if len(found := [name for name in listed.split() if not name.startswith("foreplan/")]) == 1:
        return found[0]
    raise ForeplanError(
        f"run {context.runs[0].id} did not begin from a known branch\n"
        f"  Name the one to merge into: {command('ship', context.runs[-1].id, '--onto', 'BRANCH')}"
    )


def _setting(git: Git, key: str) -> str:
    return git.lookup("config", "--get", key)
