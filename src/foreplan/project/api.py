"""`Project`: plans, approvals and runs, for programs."""

from __future__ import annotations

import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from foreplan import settings
from foreplan.core import steering, views
from foreplan.core.protocols import Approver, Decision, Executor, Planner
from foreplan.core.views import Receipt, RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json, Plan
from foreplan.project.parts import Parts

if TYPE_CHECKING:
    from foreplan.project.documents import Checked, Given
    from foreplan.project.launch import Launch
    from foreplan.project.naming import Request

_T = TypeVar("_T")

# The methods import what they need as they are called, so that `status` does not load the engine.


class Project:
    """A folder with its configuration, tools and journal.

    `tools` are functions marked with `@tool`, or the files and modules that hold them. Other keywords
    override foreplan.toml. Methods raise `ForeplanError` for invalid input and refused requests; how a
    run went is in its result. Where a plan is wanted, a `Plan` or the path of its file will do.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        *,
        tools: Sequence[Callable[..., Any] | str | os.PathLike[str]] | None = None,
        model: str | None = None,
        planner: Planner | None = None,
        executor: Executor | None = None,
        approver: Approver | None = None,
        **config: Any,
    ) -> None:
        functions = [tool for tool in tools or () if callable(tool)]
        if tools is not None:
            config["tools"] = [tool for tool in tools if not callable(tool)]
        self._parts = Parts(
            settings.load(Path(folder), config), functions, model, planner, executor, approver
        )

    def close(self) -> None:
        """End the MCP servers that were started."""
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def plan(self, goal: str) -> Plan:
        """Have the planner write a valid plan. It is neither saved nor approved."""
        return _wait(self.aplan(goal))

    async def aplan(self, goal: str) -> Plan:
        from foreplan.project import drafting

        return await drafting.draft(self._parts, goal)

    def revise(self, plan: Given, feedback: str) -> Plan:
        """Have the planner change a plan. The result is neither saved nor approved."""
        return _wait(self.arevise(plan, feedback))

    async def arevise(self, plan: Given, feedback: str) -> Plan:
        from foreplan.project import documents, drafting

        return await drafting.revise(self._parts, documents.load(self._parts, plan), feedback)

    def check(self, plan: Given) -> Checked:
        """Every problem of a plan. Runs nothing."""
        from foreplan.project import documents

        return documents.check(self._parts, plan)

    def approve(self, plan: Given, *, by: str | None = None, digest: str | None = None) -> str:
        """Approve a plan, or, given a run's id, what awaits approval in it. Returns the digest.

        With `digest`, refuses anything else.
        """
        return self._judge(plan, Decision(True, by or ""), digest)

    def reject(self, plan: Given, why: str, *, by: str | None = None, digest: str | None = None) -> str:
        return self._judge(plan, Decision(False, by or "", why), digest)

    def _judge(self, plan: Given, decision: Decision, digest: str | None) -> str:
        from foreplan.project import approvals

        return approvals.judge(self._parts, approvals.identify(self._parts, plan), decision, digest).digest

    def run(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        again: bool = False,
    ) -> RunResult:
        """Start the plan's run or go on with it. Returns when it has ended or awaits a person."""
        return _wait(self.arun(plan, inputs, id, again=again))

    async def arun(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        again: bool = False,
    ) -> RunResult:
        """Cancelling interrupts the run, once its `once` calls have finished."""
        from foreplan.project import runs

        return await runs.start(self._parts, self._request(plan, inputs, id, again))

    def resume(self, run: str) -> RunResult:
        return _wait(self.aresume(run))

    async def aresume(self, run: str) -> RunResult:
        from foreplan.project import runs

        return await runs.resume(self._parts, self._parts.find(run))

    async def launch(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        again: bool = False,
        detach: bool = False,
    ) -> Launch:
        """As `arun`, but returns once the run is under way. With `detach`, it gets a process of its own."""
        from foreplan.project import detached, launch, runs

        parts, request = self._parts, self._request(plan, inputs, id, again)
        if detach:
            return await detached.start(parts, request)
        return await launch.launch(parts, partial(runs.start, parts, request))

    async def relaunch(self, run: str) -> Launch:
        """As `aresume`, but returns once the run is under way."""
        from foreplan.project import launch, runs

        return await launch.launch(self._parts, partial(runs.resume, self._parts, self._parts.find(run)))

    def locate(
        self, plan: Given, inputs: Mapping[str, Json] | None = None, id: str | None = None
    ) -> str | None:
        """The id of the run that `run` would go on with, or None if it would make one."""
        from foreplan.project import naming

        return naming.latest(
            self._parts.journal, naming.identify(self._parts, self._request(plan, inputs, id))
        )

    def _request(
        self, plan: Given, inputs: Mapping[str, Json] | None, id: str | None, again: bool = False
    ) -> Request:
        from foreplan.project import documents, naming

        return naming.Request(documents.load(self._parts, plan), inputs or {}, id, again)

    def runs(self) -> list[str]:
        """The ids of all runs, oldest first."""
        return self._parts.journal.runs()

    def status(self, run: str) -> RunResult:
        return self._parts.result(self._parts.find(run))

    def receipts(self, run: str) -> list[Receipt]:
        return views.receipts(self._parts.find(run))

    def answer(
        self, run: str, id: str, value: bool | str, *, by: str | None = None, digest: str | None = None
    ) -> None:
        """Answer a `confirm`, an `ask` or a question. A run that is not live goes on when it is resumed.

        With the prompt's `digest`, refuses if the arguments are no longer those that were shown.
        """
        parts = self._parts
        if not isinstance(value, bool | str):
            raise ForeplanError(f"an answer is True, False or text, not {type(value).__name__}")
        by, found = parts.person(by), parts.find(run)
        with parts.writing(found) as emit:
            steering.answer(
                found, emit, id, parts.scrub(value) if isinstance(value, str) else value, by, digest
            )

    def resolve(
        self,
        run: str,
        step: str,
        verdict: Literal["done", "retry", "failed"],
        *,
        output: Json = None,
        by: str | None = None,
    ) -> None:
        """Settle a step that is in doubt or has failed. As "done", it still has to pass its checks."""
        _wait(self.aresolve(run, step, verdict, output=output, by=by))

    async def aresolve(
        self,
        run: str,
        step: str,
        verdict: Literal["done", "retry", "failed"],
        *,
        output: Json = None,
        by: str | None = None,
    ) -> None:
        from foreplan.engine.attempts import traced
        from foreplan.engine.outputs import plain
        from foreplan.journal import token

        parts = self._parts
        if verdict not in steering.VERDICTS:
            raise ForeplanError(f'a step is resolved as "done", "retry" or "failed", not {verdict!r}')
        try:
            output = plain(output, parts.redact)
        except ValueError as error:
            raise ForeplanError(f"the output {error}") from None
        by = parts.person(by)
        await self._recover(run)
        found = parts.find(run)
        with parts.writing(found) as emit:
            node = steering.step_of(found, step)
            unsettled = node.state == "in_doubt" and node.alive and verdict != "done"
            if unsettled and parts.lanes.alive(traced(run, step, token(found, node))):
                raise ForeplanError(
                    f'the call of step "{step}" is still running, and may yet act\n'
                    "  Wait for it, or end its process. Then look again at what it did."
                )
            steering.resolve(found, emit, step, verdict, by, output)
        if found.cancel and not found.undo:  # nobody would resume it
            await self._tidy(run)

    def replan(self, run: str, why: str, *, by: str | None = None) -> RunResult:
        """Have the planner revise what is left of a run. The revision then awaits approval."""
        return _wait(self.areplan(run, why, by=by))

    async def areplan(self, run: str, why: str, *, by: str | None = None) -> RunResult:
        parts = self._parts
        by, found = parts.person(by), parts.find(run)
        with parts.writing(found) as emit:
            steering.replan(found, emit, parts.terms(found), by, parts.scrub(why))
        return await self._tidy(run)

    def cancel(self, run: str, why: str = "", *, by: str | None = None) -> RunResult:
        """Start nothing new, stop repeatable steps, and let `once` calls finish."""
        return _wait(self.acancel(run, why, by=by))

    async def acancel(self, run: str, why: str = "", *, by: str | None = None) -> RunResult:
        parts = self._parts
        by, found = parts.person(by), parts.find(run)
        with parts.writing(found) as emit:
            steering.cancel(found, emit, by, parts.scrub(why))
        return await self._tidy(run)

    def undo(self, run: str, *, by: str | None = None) -> RunResult:
        """Reverse every receipt that has an undo, latest first."""
        return _wait(self.aundo(run, by=by))

    async def aundo(self, run: str, *, by: str | None = None) -> RunResult:
        from foreplan.project import approvals

        parts = self._parts
        by = parts.person(by)
        await self._recover(run)
        found = parts.find(run)
        stale = any(node.unsure for node in found.nodes.values()) and bool(approvals.lapse(parts, found))
        with parts.writing(found) as emit:
            steering.undo(found, emit, by, stale)
        return await self._tidy(run)

    async def _recover(self, run: str) -> None:
        if self._parts.find(run).active:  # a crash may have left attempts open
            await self._tidy(run)

    async def _tidy(self, run: str) -> RunResult:
        from foreplan.project import runs

        await runs.tidy(self._parts, run)
        return self.status(run)


def parts_of(project: Project) -> Parts:
    """For Foreplan's own faces, which show more than the public API does."""
    return project._parts


def _wait(work: Coroutine[Any, Any, _T]) -> _T:
    from foreplan.project import blocking

    return blocking.wait(work)
