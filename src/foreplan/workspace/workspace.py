"""What the rest of Foreplan asks of the project's files: a branch, a lane, a read-only view."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from foreplan import processes
from foreplan.core.config import WorkspaceConfig
from foreplan.core.protocols import Code, Place, Trace
from foreplan.errors import ForeplanError
from foreplan.plan.globs import covers
from foreplan.plan.secrets import Secrets
from foreplan.plan.words import listing
from foreplan.processes import off_loop
from foreplan.workspace import caches, environment, files, logins, manifests, sandbox
from foreplan.workspace.changes import Changes
from foreplan.workspace.checkout import Checkout, Mirror
from foreplan.workspace.confinement import Confiner
from foreplan.workspace.detect import feeds_setup
from foreplan.workspace.git import GitError
from foreplan.workspace.lane import NEST, Kind, Lane
from foreplan.workspace.pool import LanePool, release_later
from foreplan.workspace.repository import Repository
from foreplan.workspace.start import Start, find_base, find_start


class SetupFailed(ForeplanError):
    """A lane could not be made usable."""


class NotReadOnly(ForeplanError):
    """An agent that may only read has changed files."""


class Workspace:
    def __init__(
        self,
        root: Path,
        state: Path,
        config: WorkspaceConfig,
        plans_dir: str = "plans",
        secrets: Secrets | None = None,
        withheld: Collection[str] = (),
        hidden: Collection[Path] = (),
        guarded: Collection[str] = (),
        changes: Changes | None = None,
    ) -> None:
        """`root` is the project's folder, and `state` the folder of its journal.

        No commit may hold the `secrets`. Confined programs get no `withheld` variable or `hidden` path.
        `guarded` files are later run outside the sandbox, so a step with no lane may change one only if its
        `writes` names it.
        """
        self._guarded = guarded
        self._secrets, self._withheld, self._hidden = secrets or Secrets(), withheld, hidden
        self.root, self.state, self.config = root.resolve(), state.resolve(), config
        self.checkout = Checkout(self.root, self.state, self.root / plans_dir, changes or Changes())
        self._fresh: set[str] = set()  # branches that `prepare` found to be new

    @property
    def repository(self) -> Repository:
        return self.checkout.repository

    @cached_property
    def pool(self) -> LanePool:
        return LanePool(self.repository, self._folder, self._secrets)

    @property
    def _cache(self) -> Path:
        return self._folder.parent / "packages" / self._folder.name

    @cached_property
    def _folder(self) -> Path:
        from platformdirs import user_cache_path

        key = hashlib.sha256(bytes(self.root)).hexdigest()[:10]
        # Plain letters, and few: scripts break on odd paths, and sockets in TMPDIR on long ones.
        name = re.sub(r"[^A-Za-z0-9]+", "-", self.root.name)[:16].strip("-") or "project"
        return user_cache_path("foreplan").resolve() / f"{name}-{key}"

    @cached_property
    def _siblings(self) -> dict[Path, Path]:
        """Links to make beside the lanes, to the dependencies that are beside the checkout."""
        repository, commands = self.repository, (self.config.setup or "", *self.config.check)
        paths = manifests.siblings(repository.git, commands, repository.prefix)
        links = {Path(os.path.normpath(self.pool.folder / NEST / "lane" / path)): path for path in paths}
        return {
            link: (repository.top / path).resolve()
            for link, path in links.items()
            if self.pool.folder in link.parents and not re.match(r"_$|(work|check|view)-\d", link.name)
        }

    def head(self) -> str | None:
        return self.checkout.head()

    def changed_since(self, commit: str, patterns: Collection[str], head: str | None = None) -> list[str]:
        """The files matching `patterns` that changed from `commit` to `head`, by default the checkout's."""
        if not patterns or (head := head or self.head()) in (None, commit):
            return []
        repository = self.repository
        # history was rewritten, and git has pruned the commit
        if repository.git.resolve(f"{commit}^{{commit}}") is None:
            return list(patterns)
        return [path for path in repository.paths(commit, str(head)) if covers(patterns, path)]

    def base(self) -> str:
        """The commit that code work would start from. Raises if there can be no such work here."""
        return find_base(self.checkout, self.config)

    def prepare(self, run: str) -> Start:
        """Where a run would start, or why it cannot. Changes nothing."""
        start = find_start(self.checkout, self.config, run)
        self._fresh.add(start.branch)
        return start

    def open_branch(self, branch: str, base: str) -> None:
        repository = self.repository
        repository.refresh()
        self.checkout.forget_look()
        vars(self).pop("_siblings", None)
        if branch in self._fresh:  # an older run of the same name may have left its backup
            self._fresh.discard(branch)
            repository.git("update-ref", repository.backup_ref(branch), base)
        if repository.git.resolve(f"refs/heads/{branch}") is None:
            repository.move(branch, repository.git.resolve(repository.backup_ref(branch)) or base, None)

    def diff(self, commit: str, renames: bool = False) -> str:
        return self.repository.patch(self.repository.parent(commit), commit, renames=renames)

    def conflicts(self, branches: Iterable[str]) -> list[tuple[str, str, list[str]]]:
        """The pairs of branches that would not merge, and in which files."""
        tips = {
            branch: tip for branch in branches if (tip := self.repository.git.resolve(f"refs/heads/{branch}"))
        }
        pairs = itertools.combinations(tips, 2)
        return [(a, b, paths) for a, b in pairs if (paths := self.repository.merge(tips[a], tips[b])[1])]

    def clean(self) -> list[str]:
        return self.pool.clean() if self.checkout.found else []

    @asynccontextmanager
    async def lane(
        self,
        kind: Kind,
        commit: str,
        place: Place,
        trace: Trace,
        *,
        commands: Sequence[str] = (),
        writes: Collection[str] = (),
        agent: bool = False,
        prefer: str = "",
        linked: bool = False,
        shown: Sequence[Path] = (),
    ) -> AsyncIterator[tuple[Lane, Place]]:
        """Lend a lane that is at `commit` and set up, with the place in which to run programs there.

        `commands` are those that will run. With `linked`, the caller will add links to files in the checkout.
        The paths in `shown` stay readable in the sandbox.
        """
        place = replace(place, marker=place.marker or os.urandom(8).hex())
        setup = "" if kind == "view" else self.config.setup or ""
        guarded = self._confines(place, checks=True)
        # A confined setup uses other caches, so it counts as another command, and lanes are set up anew.
        recipe = f"{setup}\n# confined" if setup and guarded else setup

        def enter(lane: Lane, shielded: bool, now: bool, agent: bool) -> Place:
            env = {**place.env, **environment.variables(lane, commands, trace, shielded=shielded)}
            if recipe != setup and not now and not sandbox.problem():
                env |= caches.variables(self._cache)
            inside = replace(place, folder=lane.project, env=env)
            if not self.config.sandbox:
                return inside
            # With `sandbox = true`, a view may be for a command agent, which may build there.
            viewed = kind == "view" and self.config.sandbox == "auto"
            writable = [] if viewed else [lane.folder]
            top = self.repository.top
            hidden = [self.pool.folder, *(logins.dotenvs(self.root, top) if viewed and linked else [top])]
            confiner = self._confiner(lane, lane.tmp, writable, hidden, (setup, *commands))
            return replace(confiner, shown=[top, *shown]).apply(inside, now=now, agent=agent)

        with ExitStack() as stack:
            try:
                lane = await off_loop(self.pool.take, kind, stack, prefer)
                await off_loop(self._fill, lane, commit, place.marker, recipe, writes)
            except OSError as error:
                raise ForeplanError(
                    f"cannot make a lane in {self.pool.folder}: {error}\n"
                    "  Free some space there, or set XDG_CACHE_HOME to another folder."
                ) from None
            if recipe != lane.record.setup:
                environment.require_isolated(setup)
                trace.log(f"Setting up {lane.folder}: {setup}")
                await off_loop(environment.shield_setup, lane)
                inside = await off_loop(enter, lane, False, guarded, False)
                done = await processes.run(
                    processes.shell(setup, "run"), inside, log=trace.log, hide=environment.ACTIVE_ENVIRONMENT
                )
                if done.code:
                    raise SetupFailed(
                        f"the workspace's setup `{setup}` exited {done.code}\n{done.tail(trace.redact)}\n"
                        "  It must work in a fresh clone. Correct [workspace] in foreplan.toml."
                        + processes.sandbox_hint(inside, done.stderr + done.stdout)
                    )
                await off_loop(lane.note_setup, recipe)
            try:
                shielded = agent or environment.may_install_editable(commands, lane.project)
                now = self._confines(place, checks=kind == "check")
                yield lane, await off_loop(enter, lane, shielded, now, agent)
            finally:
                # A command may leave a server running, which then keeps the lane and its ports.
                if not lane.record.ref and (agent or kind != "work"):
                    lane.record.marker = ""
                    lane.store()
                if lane.occupied:
                    release_later(stack.pop_all(), lane.occupied)

    @asynccontextmanager
    async def view(
        self,
        place: Place,
        code: Code | None,
        trace: Trace,
        *,
        commit: str | None = None,
        trusted: bool = False,
    ) -> AsyncIterator[Place]:
        """A place for an agent that may only read. Raises `NotReadOnly` if it does more.

        It shows `commit`, else the run's branch, else the project's folder as it stands. A `trusted`
        agent has no means to write.
        """
        mirror = None
        if commit is None and code is not None:
            commit = await off_loop(self.repository.tip, code.branch)
        elif commit is None and trusted:
            yield place
            return
        elif commit is None and (mirror := await off_loop(self.checkout.mirror)):
            commit = mirror.head
        if commit is None:
            with self.in_place(place, agent=True, read_only=True) as inside:
                async with self.checkout.watch() as changed:
                    yield inside
        else:
            lending = self.lane("view", commit, place, trace, agent=True, linked=mirror is not None)
            async with lending as (lane, inside):
                if mirror:
                    await off_loop(self._copy_checkout, lane, mirror)
                before = await off_loop(self.checkout.look)
                lane.begin(ref := f"refs/foreplan/views/{os.urandom(8).hex()}", ())
                try:
                    yield inside
                finally:
                    changed = await off_loop(self._written, lane, mirror.tree if mirror else commit, ref)
                await off_loop(self.checkout.report, before, trace)
        if changed:
            raise NotReadOnly(f"the agent may only read, but it changed {listing(changed)}")

    @contextmanager
    def in_place(
        self,
        place: Place,
        *,
        writes: Collection[str] = (),
        checks: Sequence[str] = (),
        agent: bool = False,
        read_only: bool = False,
    ) -> Iterator[Place]:
        """The place for programs that run with no lane. `writes` is what they may change."""
        now = self._confines(place, checks=bool(checks))
        with self.checkout.changes.making(writes):
            if not (now or (agent and self.config.sandbox)):
                yield place
                return
            with TemporaryDirectory(prefix="foreplan-", ignore_cleanup_errors=True) as tmp:
                writable = [] if read_only else [place.folder]
                hidden = logins.dotenvs(self.root) if read_only else []
                guarded = [it for it in self._guarded if it not in writes and (agent or place.agent_work)]
                confiner = replace(
                    self._confiner(None, Path(tmp), writable, hidden, checks),
                    read_only=[self.root / it for it in guarded],
                    shown=[self.checkout.found.top] if self.checkout.found else [],
                )
                yield confiner.apply(place, now=now, agent=agent)

    def _confines(self, place: Place, *, checks: bool) -> bool:
        """Whether commands are confined. An agent asks for that itself, through `Place.confine`."""
        return self.config.sandbox is True or (self.config.sandbox == "auto" and checks and place.agent_work)

    def _confiner(
        self,
        lane: Lane | None,
        tmp: Path,
        writable: Sequence[Path],
        hidden: Sequence[Path],
        commands: Sequence[str],
    ) -> Confiner:
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)  # only what exists can be hidden
        found = self.checkout.found
        others = logins.other_checkouts(found.common, found.top) if found else []
        return Confiner(
            config=self.config,
            root=self.root,
            git=found.common if found else None,
            lane=lane.folder if lane else None,
            tmp=tmp,
            cache=self._cache,
            writable=writable,
            hidden=[self.state, *self._hidden, *others, *hidden],
            links=self._siblings if lane else {},
            withheld=self._withheld,
            commands=commands,
        )

    def _fill(self, lane: Lane, commit: str, marker: str, setup: str, writes: Collection[str]) -> None:
        lane.renew(self.root, self.pool.owner)
        record, repository = lane.record, self.repository
        stale = record.setup != setup
        if setup and not stale and record.setup_commit != commit:
            try:
                stale = any(
                    feeds_setup(path, setup) for path in repository.paths(record.setup_commit, commit)
                )
            except GitError:  # that commit never landed, and git has collected it
                stale = True
        entries = () if lane.kind == "view" else self.config.copy_
        copies = [path for entry in entries for path in self.checkout.copies(entry)]
        copies += [path for path in self.checkout.instructions() if path not in copies]
        names = [path.relative_to(repository.top).as_posix() for path in copies]
        lane.lay(commit, marker, names, writes, bare=stale)
        for link, target in self._siblings.items():
            if link.is_symlink() and link.readlink() != target:
                link.unlink(missing_ok=True)
            with suppress(FileExistsError):  # all lanes share it
                link.symlink_to(target)
        for path, name in zip(copies, names, strict=True):
            files.copy(path.resolve(), files.make_room(lane.folder, name))

    def _copy_checkout(self, lane: Lane, mirror: Mirror) -> None:
        """Make a lane look like the checkout. Ignored files can be huge, so they are linked."""
        lane.put(mirror.tree)
        for path in mirror.left_out:
            files.remove(link := files.make_room(lane.folder, path))
            link.symlink_to(self.repository.top / path)
        lane.record.copied = mirror.left_out

    def _written(self, lane: Lane, before: str, ref: str) -> list[str]:
        saved, repository = lane.save(), self.repository
        paths = [*repository.paths(before, lane.record.tree or before), *map(repository.local, saved.foreign)]
        if saved.commit and not paths:  # it holds only the user's own uncommitted changes
            repository.git("update-ref", "-d", ref)
        return paths
