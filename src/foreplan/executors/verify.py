"""Decides whether a step is done, and lands its work: the merge queue."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from foreplan import processes
from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Code, Outcome, Place
from foreplan.executors.lanes import cannot_write, out_of_scope
from foreplan.executors.review import judge
from foreplan.plan.globs import covers, root
from foreplan.plan.model import ACCEPTANCE, Step
from foreplan.plan.words import listing
from foreplan.processes import off_loop
from foreplan.tools.text import text_of
from foreplan.workspace import NotReadOnly, SetupFailed, Workspace, files, leaks, weakening
from foreplan.workspace.detect import feeds_setup
from foreplan.workspace.lane import Lane

POLL = 0.25  # seconds between looks at a branch that someone has checked out
NOT_WEAKENED = "The tests are not weakened, beyond what the step calls for."


class Rejected(Exception):
    """The work is not good enough. The message is the evidence."""


@dataclass(frozen=True)
class Work:
    commit: str
    paths: list[str]
    diff: str
    flags: list[str]


class Verifier:
    def __init__(self, workspace: Workspace, roster: Roster, config: Config) -> None:
        self._workspace, self._roster, self._config = workspace, roster, config
        # One engine owns a run, and so its branch. The compare-and-swap guards against everyone else.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def verify(self, attempt: Attempt) -> Outcome:
        try:
            if attempt.code is None:
                await self._check_in_place(attempt)
                await self._review(attempt, None, "")
            elif _lands(attempt.step):
                return Outcome(commit=await self._land(attempt, attempt.code))
            else:
                await self._verify_tip(attempt, attempt.code)
        except Rejected as error:
            return Outcome("rejected", reason=str(error))
        return Outcome()

    async def _verify_tip(self, attempt: Attempt, code: Code) -> None:
        repository, diff = self._workspace.repository, ""
        tip = await off_loop(repository.tip, code.branch)
        await self._check_commit(attempt, tip)
        if attempt.step.accept and code.base and attempt.id.rpartition("/")[2] == ACCEPTANCE:
            diff = await off_loop(repository.patch, code.base, tip)
        await self._review(attempt, tip, diff)

    async def _land(self, attempt: Attempt, code: Code) -> str | None:
        repository, trace, branch = self._workspace.repository, attempt.trace, code.branch
        landed: bool = bool(code.landing) and await off_loop(repository.contains, branch, code.landing)
        if landed:
            return code.landing
        if (work := await off_loop(self._examine, attempt, code)) is None:
            await self._verify_tip(attempt, code)
            return None
        for flag in work.flags:
            trace.note(f"The tests may have been weakened. {flag}")

        async def candidate(tip: str) -> str:
            commit = await off_loop(self._candidate, attempt, work, tip)
            await self._check_commit(attempt, commit, work.paths)
            return commit

        checked: dict[str, str] = {}  # the commit that passed, by the tip that it is on
        if attempt.step.accept or (work.flags and "reviewer" in self._config.roles):
            # A review is slow and costs money: it holds up no other step, and comes after the checks.
            tip = await off_loop(repository.tip, branch)
            checked[tip] = await candidate(tip)
            await self._review(attempt, checked[tip], work.diff, work.flags)

        queue = self._queues.setdefault(branch, asyncio.Lock())
        if queued := queue.locked():
            trace.hold(f"in the merge queue for {branch}")
        async with queue:
            if queued:
                trace.hold("")
            while True:
                tip = await off_loop(repository.tip, branch)
                commit = checked[tip] = checked.get(tip) or await candidate(tip)
                if commit == tip:  # another step has made the very same change
                    return None
                await self._wait_until_free(attempt, branch)
                await trace.landing(commit)
                if await off_loop(self._swap, branch, commit, tip):
                    return commit

    def _examine(self, attempt: Attempt, code: Code) -> Work | None:
        """The step's work, if it may go on to the checks; None if it rightly changed nothing."""
        repository, step, commit = self._workspace.repository, attempt.step, code.work
        paths = repository.paths(f"{commit}^", commit) if commit else []
        if not (commit and paths):
            if step.action == "role" and not _nothing_to_fix(attempt):
                raise Rejected(f"the step changed nothing in its writes ({', '.join(step.writes)})")
            return None
        if strays := [path for path in paths if not covers(step.writes, path)]:
            raise Rejected(out_of_scope(strays, step.writes))
        if leak := leaks.refusal(repository, commit):
            raise Rejected(leak)
        diff = self._workspace.diff(commit)
        if unresolved := repository.unresolved(commit):
            raise Rejected(f"conflict markers remain in {listing(unresolved)}")
        return Work(commit, paths, diff, weakening.flags(diff))

    def _candidate(self, attempt: Attempt, work: Work, tip: str) -> str:
        repository, step = self._workspace.repository, attempt.step
        tree, conflicts = repository.replay(work.commit, tip)
        if conflicts:
            raise Rejected(f"the work conflicts with what has landed since it began, in {listing(conflicts)}")
        if not (paths := repository.paths(tip, tree)):
            return tip
        if strays := [path for path in paths if not covers(step.writes, path)]:  # a merge follows renames
            raise Rejected(
                f"the step's files have moved outside its writes since it began: {listing(strays)}"
            )
        flagged = "".join(f"\n- {flag}" for flag in work.flags)
        paragraphs = (
            " ".join(step.title.split()) or attempt.id,
            flagged and f"Flagged for review:{flagged}",
            f"Foreplan-Run: {attempt.run}\nForeplan-Step: {attempt.id}\n"
            f"Foreplan-Version: {attempt.version}\n",
        )
        return repository.commit(tree, attempt.trace.redact("\n\n".join(filter(None, paragraphs))), tip)

    async def _wait_until_free(self, attempt: Attempt, branch: str) -> None:
        told = None
        while folder := await off_loop(self._workspace.repository.checked_out_in, branch):
            if folder != told:
                attempt.trace.hold(
                    f"{branch} is checked out in {folder}; switch to another branch there to go on"
                )
                told = folder
            await asyncio.sleep(POLL)
        if told:
            attempt.trace.hold("")

    def _swap(self, branch: str, commit: str, tip: str) -> bool:
        repository = self._workspace.repository
        return repository.checked_out_in(branch) is None and repository.move(branch, commit, tip)

    def _commands(self, attempt: Attempt) -> list[str]:
        shared = self._config.workspace.check if _lands(attempt.step) else ()
        return list(dict.fromkeys((*attempt.step.check, *shared)))

    async def _check_in_place(self, attempt: Attempt) -> None:
        commands = self._commands(attempt)
        with self._workspace.in_place(attempt.place, writes=("**",) if commands else ()) as place:
            await self._check(attempt, place, commands, None)

    async def _check_commit(self, attempt: Attempt, commit: str, changed: Sequence[str] = ()) -> None:
        commands, setup = self._commands(attempt), self._config.workspace.setup or ""
        if not (commands or attempt.step.produces):
            return
        async with AsyncExitStack() as stack:
            lending = self._workspace.lane("check", commit, attempt.place, attempt.trace, commands=commands)
            try:
                async with asyncio.timeout(attempt.timeout if setup else None):
                    lane, place = await stack.enter_async_context(lending)
            except TimeoutError:
                raise Rejected(f"the workspace's setup `{setup}` ran past {attempt.timeout:g}s") from None
            except SetupFailed as error:
                if any(feeds_setup(path, setup) for path in changed):
                    raise Rejected(str(error)) from None
                raise
            await self._check(attempt, place, commands, lane)

    async def _check(
        self, attempt: Attempt, place: Place, commands: Sequence[str], lane: Lane | None
    ) -> None:
        for pattern in attempt.step.produces:
            found = await off_loop(_exists, place.folder, pattern)
            where = " in the commit: it was not made, git ignores it, or it is outside writes" if lane else ""
            _record(
                attempt, f"produces {pattern}", found, "" if found else f"{pattern} does not exist{where}"
            )
        if attempt.step.action == "run":  # its checks get its variables, as its probe and undo do
            variables = {name: text_of(value) for name, value in attempt.args.items()}
            place = replace(place, env={**variables, **place.env})
        for index, command in enumerate(commands):
            if lane and index:  # a formatter's fixes must not help the next check
                await off_loop(lane.put, lane.record.commit)
            attempt.trace.log(f"$ {command}")
            try:
                async with asyncio.timeout(attempt.timeout):
                    done = await processes.run(command, place, log=attempt.trace.log)
            except TimeoutError:
                _record(attempt, command, False, f"the check `{command}` ran past {attempt.timeout:g}s")
            else:
                failure = f"the check `{command}` exited {done.code}\n" if done.code else ""
                _record(
                    attempt, command, not done.code, f"{failure}{done.tail(attempt.trace.redact)}".strip()
                )

    async def _review(
        self, attempt: Attempt, commit: str | None, diff: str, flags: Sequence[str] = ()
    ) -> None:
        if not (criteria := [*attempt.step.accept, *([NOT_WEAKENED] if flags else [])]):
            return
        agent = self._roster.agent("reviewer")
        place = replace(attempt.place, env={**attempt.place.env, "FOREPLAN_ROLE": "reviewer"})
        trusted = cannot_write(agent)
        try:
            async with self._workspace.view(
                place, None, attempt.trace, commit=commit, trusted=trusted
            ) as place:
                verdict = await judge(agent, replace(attempt, place=place), criteria, diff, flags)
            ok, findings = verdict.ok, verdict.findings
        except NotReadOnly as error:
            ok, findings = False, [f"The review is void: {error}"]
        evidence = "\n".join(f"- {finding}" for finding in findings)
        for criterion in criteria:
            attempt.trace.checked(criterion, ok, evidence)
        if not ok:
            raise Rejected(f"the reviewer did not accept the work:\n{evidence}")


def _lands(step: Step) -> bool:
    """A planner step's `writes` is only a ceiling: its child's steps do the landing."""
    return bool(step.writes) and step.role != "planner"


def _nothing_to_fix(attempt: Attempt) -> bool:
    """Whether the step follows reviews, and none of them had findings."""
    outputs = (output for output in attempt.needs.values() if isinstance(output, dict))
    findings = [output["findings"] for output in outputs if {"ok", "findings"} <= output.keys()]
    return bool(findings) and not any(findings)


def _record(attempt: Attempt, check: str, ok: bool, evidence: str) -> None:
    attempt.trace.checked(check, ok, evidence)
    if not ok:
        raise Rejected(evidence)


def _exists(folder: Path, pattern: str) -> bool:
    if os.path.exists(folder / pattern):
        return True
    paths = files.walk(folder, "/".join(root(pattern)))
    return any(covers([pattern], path) and os.path.exists(folder / path) for path in paths)
