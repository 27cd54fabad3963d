"""Gives an attempt a lane of its own, and saves what it did there however it ends."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from foreplan import processes
from foreplan.agents.builtin import BuiltinAgent
from foreplan.agents.protocol import Agent
from foreplan.agents.roster import Roster
from foreplan.core.protocols import Attempt, Code, Executor, Outcome, lane_code
from foreplan.core.results import UNSAVED
from foreplan.errors import ForeplanError
from foreplan.executors import brief, diffs, scope
from foreplan.plan.words import listing, paragraphs
from foreplan.processes import off_loop
from foreplan.processes.threads import to_the_end
from foreplan.workspace import environment
from foreplan.workspace.checkout import Look
from foreplan.workspace.lane import Lane, Saved
from foreplan.workspace.manifests import in_scope
from foreplan.workspace.repository import ref_part
from foreplan.workspace.workspace import NotReadOnly, Workspace


def work_ref(attempt: Attempt) -> str:
    name = ref_part(f"{attempt.number}-{attempt.phase}-{attempt.token}")
    return f"refs/foreplan/work/{ref_part(attempt.run)}/{ref_part(attempt.id)}/{name}"


def out_of_scope(paths: Collection[str], writes: Collection[str]) -> str:
    if not writes:
        return f"the step has no writes, so it may only read, but it changed {listing(paths)}"
    return (
        f"the step changed files outside its writes ({', '.join(writes)}): {listing(paths)}\n"
        "A further attempt starts without those changes."
    )


def cannot_write(agent: Agent) -> bool:
    """Whether an agent that is given no `writes` has no means to write, and so needs no watching."""
    return isinstance(agent, BuiltinAgent)


class LaneExecutor:
    """Wraps the executor `inner`. `roster` is where `inner` gets its agents, if it uses a roster."""

    def __init__(self, inner: Executor, workspace: Workspace, roster: Roster | None = None) -> None:
        self._inner, self._workspace, self._roster = inner, workspace, roster

    async def execute(self, attempt: Attempt) -> Outcome:
        step, workspace = attempt.step, self._workspace
        try:
            if code := lane_code(attempt):
                return await self._in_lane(attempt, code)
            if (role := step.agent_role) and not step.writes:
                trusted = self._roster is not None and cannot_write(self._roster.agent(role, step.owner))
                async with workspace.view(attempt.place, None, attempt.trace, trusted=trusted) as place:
                    return await self._inner.execute(replace(attempt, place=place))
            writes = step.writes or ("**",)
            with workspace.in_place(attempt.place, writes=writes, agent=role is not None) as place:
                return await self._inner.execute(replace(attempt, place=place))
        except NotReadOnly as error:
            return Outcome("rejected", reason=str(error))
        except ForeplanError as error:
            return Outcome.of(error)

    def alive(self, attempt: Attempt) -> bool:
        return hasattr(self._inner, "alive") and bool(self._inner.alive(attempt))

    async def recover(self, attempt: Attempt) -> Outcome:
        outcome: Outcome
        if hasattr(self._inner, "recover"):
            outcome = await self._inner.recover(attempt)
        else:
            outcome = Outcome("stopped", alive=not await processes.reap(attempt.place.marker))
        if outcome.alive or not (code := lane_code(attempt)):
            return outcome
        if code.landing:
            # Settled here, since a cancelled run would never try to land it again.
            landed = await off_loop(self._workspace.repository.contains, code.branch, code.landing)
            return Outcome(commit=code.landing) if landed else outcome
        try:
            work = await off_loop(self._workspace.pool.rescue, work_ref(attempt))
        except (ForeplanError, OSError) as error:
            attempt.trace.note(f"{UNSAVED}, and stays in its lane until a resume can: {error}")
            return replace(outcome, alive=_has_work(attempt))
        return replace(outcome, commit=work) if _has_work(attempt) else outcome

    async def _in_lane(self, attempt: Attempt, code: Code) -> Outcome:
        workspace, step, trace = self._workspace, attempt.step, attempt.trace
        tip = await off_loop(workspace.repository.tip, code.branch)
        commands, agent = (step.run or "", *step.check), step.action == "role"
        # An agent's conversation can be resumed only in the same folder.
        last = attempt.briefing.conversation.get("folder", "")
        lending = workspace.lane(
            "work", tip, attempt.place, trace, commands=commands, writes=step.writes, agent=agent, prefer=last
        )
        async with lending as (lane, place):
            # A command starts afresh, or it would do its work twice. Its probe must see that work, though.
            earlier = code.work if step.writes and (agent or attempt.phase == "probe") else None
            inside = replace(attempt, place=place)
            if earlier:
                await off_loop(self._lay_on, lane, earlier, inside)
            if step.role == "reviewer" and code.base:
                diff = await off_loop(diffs.between, workspace.repository, code.base, tip)
                inside.briefing = replace(attempt.briefing, diff=diff)
            before = await off_loop(workspace.checkout.recent_look)
            await trace.begin()
            lane.begin(work_ref(attempt), step.writes)
            try:
                outcome = await self._inner.execute(inside)
            except Exception as error:
                outcome = Outcome.of(error)
            except BaseException:
                with suppress(ForeplanError, OSError):  # `recover` tries again, and says why it cannot
                    await off_loop(self._save, attempt, lane)
                raise
            # The outcome is known, so a deadline or a cancellation that comes now is too late.
            return await to_the_end(self._finish, attempt, lane, outcome, before)

    def _finish(self, attempt: Attempt, lane: Lane, outcome: Outcome, before: Look | None) -> Outcome:
        checkout = self._workspace.checkout
        try:
            # In parallel, since each waits for git to scan a whole folder.
            with ThreadPoolExecutor(1) as beside:
                reported = beside.submit(checkout.report, before, attempt.trace)
                saved = self._save(attempt, lane)
            reported.result()
            for site in environment.repointed(lane):
                attempt.trace.note(
                    f"An editable install in your environment {site} now leads to a lane. "
                    "Install the project there again, from your checkout."
                )
            return self._judge(attempt, outcome, saved)
        except (ForeplanError, OSError) as error:
            # The result is "unknown", since "refused" would say that nothing happened.
            reason = f"the work in {lane.folder} could not be saved: {error}"
            return Outcome("unknown", reason=reason, alive=_has_work(attempt))

    def _save(self, attempt: Attempt, lane: Lane) -> Saved:
        if attempt.step.tool and self.alive(attempt):
            # The tool's thread cannot be ended, so it keeps the lane, and `recover` later saves what it
            # wrote.
            lane.occupied = lambda: self.alive(attempt)
            return Saved()
        return lane.save(always=attempt.code is not None and attempt.code.work is not None)

    def _lay_on(self, lane: Lane, work: str, attempt: Attempt) -> None:
        """Put a step's earlier work on the tip, and add to the attempt what its agent must be told."""
        repository = self._workspace.repository
        outside = repository.changes_outside(work, attempt.step.writes)
        work = repository.without(work, outside)
        tree, conflicts = repository.replay(work, lane.record.commit)
        lane.put(tree)
        lane.record.merged = repository.merged(work, lane.record.commit)
        if outside:
            files = listing([repository.local(it.path) for it in outside], 100)
            note = f"Your changes to {files} were outside the scope, and have been taken out."
            attempt.briefing = replace(attempt.briefing, notes=[*attempt.briefing.notes, note])
        if conflicts:
            told = brief.conflicts("Your earlier work", conflicts, theirs=lane.record.commit, ours=work)
            attempt.feedback = paragraphs(attempt.feedback, told)

    def _judge(self, attempt: Attempt, outcome: Outcome, saved: Saved) -> Outcome:
        repository, step, ref = self._workspace.repository, attempt.step, work_ref(attempt)
        changes = repository.changed_by(saved.commit) if saved.commit else []
        outside = [path for path in changes if not in_scope(step.writes, path)]
        ignored = listing([repository.local(path) for path in saved.ignored])
        if refreshed := listing([repository.local(path) for path in saved.refreshed]):
            attempt.trace.note(
                f"A tool rewrote {refreshed}, which is out of date in the repository. That is not the step's "
                f"change, and will not land. A copy is at {ref}-aside."
            )
        if ignored:
            attempt.trace.note(f"Git ignores {ignored}, which will not land. A copy is at {ref}-aside.")
        if attempt.phase != "act":
            return outcome
        if step.writes:
            outcome = replace(outcome, commit=saved.commit)
        elif step.action != "role":
            if outside:
                attempt.trace.note(f"The step has no writes, so {listing(outside)} will not land. See {ref}.")
            return outcome

        if outcome.result == "scope" and not saved.foreign:
            return scope.with_changes(repository, step, outcome, outside)
        if outside and outcome.result != "scope":
            reason = out_of_scope(outside, step.writes)
        elif saved.foreign:
            reason = f"the step changed files of a submodule, which cannot land: {listing(saved.foreign)}"
        elif ignored and not changes and step.action == "role":
            reason = f"the step changed only files that git ignores, which cannot land: {ignored}"
        else:
            return outcome
        return (
            replace(outcome, result="rejected", reason=reason)
            if outcome.result in ("ok", "scope")
            else outcome
        )


def _has_work(attempt: Attempt) -> bool:
    """Whether the attempt may leave work. If so it counts as alive until that is saved, so none is lost."""
    return attempt.phase == "act" and bool(attempt.step.writes)
