"""The phases that follow a step's work, from stacking to landing. The scheduler decides when each runs."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Code, Outcome
from foreplan.executors import candidates, diffs, overlaps
from foreplan.executors.candidates import Rejected, lands
from foreplan.executors.checks import Checker
from foreplan.executors.lanes import cannot_write
from foreplan.executors.review import judge
from foreplan.plan.model import ACCEPTANCE
from foreplan.processes import off_loop
from foreplan.workspace.workspace import NotReadOnly, Workspace

POLL = 0.25  # seconds between looks at a branch that someone has checked out
NOT_WEAKENED = "The tests are not weakened, and no other step's work is lost, beyond what the step calls for."
NEEDS_NO_CHANGE = "The step changed nothing, and rightly: its task is done in the project as it stands."


class Judge:
    def __init__(self, workspace: Workspace, roster: Roster, config: Config) -> None:
        self._workspace, self._roster, self._config = workspace, roster, config
        self._checker = Checker(workspace, config)

    async def execute(self, attempt: Attempt) -> Outcome:
        phases = {"stack": self._stack, "base": self._base, "review": self._review, "land": self._land}
        try:
            return await phases.get(attempt.phase, self._verify)(attempt)
        except Rejected as error:
            return Outcome("rejected", error.workspace_check, str(error))

    async def _change(self, attempt: Attempt) -> candidates.SavedWork | None:
        if attempt.code is None or not lands(attempt.step):
            return None
        return await off_loop(candidates.examine, self._workspace, attempt, attempt.code.work)

    async def _parent(self, code: Code) -> str:
        return code.parent or await off_loop(self._workspace.repository.tip, code.branch)

    def _idle(self, attempt: Attempt, change: candidates.SavedWork | None) -> bool:
        """Whether an agent has changed nothing, and only the reviewer can tell if that is right."""
        step = attempt.step
        if change is not None or not (lands(step) and step.agent_role and attempt.code):
            return False
        if attempt.code.redone and attempt.briefing.messages:
            return True
        if step.verifies or attempt.code.redone:
            return not (step.check or attempt.landing_checks or self._config.workspace.check)
        return step.task is not None

    async def _stack(self, attempt: Attempt) -> Outcome:
        assert attempt.code is not None
        change, parent = await self._change(attempt), await self._parent(attempt.code)
        commit, conflicts, flags = None, list[str](), change.flags if change else []
        if change is not None or attempt.step.task:
            commit, conflicts = await off_loop(candidates.build, self._workspace, attempt, change, parent)
        if change is not None:
            repository, others = self._workspace.repository, attempt.code.neighbours
            for note in (
                *flags,
                *await off_loop(overlaps.same_edits, repository, change.commit, change.paths, others),
            ):
                attempt.trace.note(note)
        flagged, paths = bool(flags) and "reviewer" in self._config.roles, change.paths if change else []
        flagged |= self._idle(attempt, change)
        built = {"parent": parent, "paths": paths, "conflicts": conflicts, "flagged": flagged}
        return Outcome(output=built, commit=commit)

    async def _verify(self, attempt: Attempt) -> Outcome:
        if (code := attempt.code) is None:
            await self._checker.in_place(attempt)
        else:
            await self._checker.on_commit(attempt, code.candidate or await self._parent(code))
        return Outcome()

    async def _base(self, attempt: Attempt) -> Outcome:
        assert attempt.code is not None
        await self._checker.on_base(attempt, await self._parent(attempt.code), attempt.code.doubted)
        return Outcome()

    async def _review(self, attempt: Attempt) -> Outcome:
        code, commit = attempt.code, None
        change = await self._change(attempt)
        diff, flags = "", change.flags if change else []
        if code is not None:
            repository = self._workspace.repository
            commit = code.candidate or await off_loop(repository.tip, code.branch)
            if change is not None:
                diff = await off_loop(diffs.between, repository, f"{change.commit}^", change.commit)
            elif code.base and attempt.id.rpartition("/")[2] == ACCEPTANCE:
                diff = await off_loop(diffs.between, repository, code.base, commit)
        criteria = [*attempt.step.accept, *([NOT_WEAKENED] if flags else [])]
        criteria += [NEEDS_NO_CHANGE] if self._idle(attempt, change) else []
        agent = self._roster.agent("reviewer")
        place = replace(attempt.place, env={**attempt.place.env, "FOREPLAN_ROLE": "reviewer"})
        view = self._workspace.view(place, None, attempt.trace, commit=commit, trusted=cannot_write(agent))
        try:
            async with view as place:
                verdict = await judge(agent, replace(attempt, place=place), criteria, diff, flags)
            ok, findings = verdict.ok, verdict.findings
        except NotReadOnly as error:
            ok, findings = False, [f"The review is void: {error}"]
        evidence = "\n".join(f"- {finding}" for finding in findings)
        for criterion in criteria:
            attempt.trace.checked(criterion, ok, evidence)
        if not ok:
            raise Rejected(f"the reviewer did not accept the work:\n{evidence}")
        return Outcome()

    async def _land(self, attempt: Attempt) -> Outcome:
        """Move the branch to the journalled commit, if the branch is still at that commit's parent."""
        code = attempt.code
        assert code is not None and code.landing is not None
        await self._wait_until_free(attempt, code.branch)
        landed = await off_loop(self._swap, code.branch, code.landing)
        return Outcome(commit=code.landing) if landed else Outcome("moved")

    def _swap(self, branch: str, commit: str) -> bool:
        repository = self._workspace.repository
        parent = repository.parent(commit)
        if repository.checked_out_in(branch) is None and repository.move(branch, commit, parent):
            return True
        return repository.contains(branch, commit)  # it may have landed before a crash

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
