"""Running the runs' checks and acceptance again, on the very commit that will be pushed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from foreplan.core.hashing import fingerprint
from foreplan.core.node import Node
from foreplan.core.protocols import Attempt, Code, Outcome
from foreplan.core.state import Run
from foreplan.delivery.context import ShipContext, Stopped
from foreplan.delivery.history import landed
from foreplan.engine.briefing import brief
from foreplan.errors import ForeplanError
from foreplan.executors.candidates import Rejected
from foreplan.executors.checks import Checker
from foreplan.journal.branches import CheckVerdict
from foreplan.plan import kinds, references
from foreplan.plan.model import ACCEPTANCE, Json, Step
from foreplan.plan.secrets import mask
from foreplan.plan.words import clip, suggest

WAIVED = "a person waived it"
OUTDATED = "later steps of its own plan had already made it fail"


@dataclass(frozen=True)
class _Check:
    text: str
    run: Run
    node: Node | None = None  # None for a check of the workspace, or of a plan as a whole
    args: dict[str, Json] = field(default_factory=dict)


class Checks:
    def __init__(self, context: ShipContext, runs: Sequence[Run]) -> None:
        """`runs` are those whose work the branch carries."""
        self._context, self._last = context, runs[-1]
        self._checker = Checker(context.workspace, context.config)
        done = [run for run in reversed(runs) if run.stop and run.stop.state == "done"]
        # As when a step lands, the plans' checks come first: they may install what the others need.
        commands = [_Check(text, run) for run in done for text in _of_plans(run)]
        commands += (_Check(text, self._last) for text in context.config.workspace.check)
        self._criteria: list[_Check] = []
        for run in done:
            for node in _steps_to_recheck(run):
                commands += (_Check(text, run, node, self._args(run, node)) for text in node.step.check)
                if node.kind is kinds.ACCEPTANCE:
                    self._criteria += (_Check(text, run, node) for text in node.step.accept)
        distinct: dict[str, _Check] = {}
        for check in sorted(commands, key=_is_of_step):
            distinct.setdefault(fingerprint([check.text, check.args]), check)
        self._commands = list(distinct.values())
        self._excused = {text for run in done for text in run.queue.waived}

    @property
    def waivable(self) -> list[str]:
        """The checks that a person may waive.

        A follow-up may rightly undo what an earlier run promised, and the base itself may be broken.
        """
        found = (*self._commands, *self._criteria)
        return [it.text for it in found if it.run is not self._last or not it.node or it.node.result.by_hand]

    def waive(self, texts: Sequence[str]) -> None:
        record = self._context.record
        for text in texts:
            if text not in self.waivable:
                raise ForeplanError(
                    f'"{clip(text)}" is not a check of the workspace or of an earlier run, so it cannot be '
                    f"waived\n  {suggest(text, self.waivable, 'checks that can be waived')}"
                )
        record.waived = list(dict.fromkeys([*record.waived, *texts]))

    async def on(self, commit: str, base: str) -> list[CheckVerdict]:
        """Run the checks, stopping at the first failure. A commit that has passed is not checked again."""
        context, record = self._context, self._context.record
        asked = [[check.text, context.secrets.redact(str(check.args))] for check in self._commands]
        key = fingerprint([commit, asked, [check.text for check in self._criteria], record.waived])
        if record.checked == key:
            return record.verdicts
        record.checked, record.verdicts = "", []
        try:
            for check in self._commands:
                await self._command(check, commit)
            for node in dict.fromkeys(check.node for check in self._criteria):
                await self._review([check for check in self._criteria if check.node is node], commit, base)
            record.checked = key
        finally:
            context.save()
        return record.verdicts

    async def _command(self, check: _Check, commit: str) -> None:
        context, excuse = self._context, ""
        context.announce(f"Checking: {clip(check.text)}")
        if fault := await self._fault(check, commit):
            if check.text in context.record.waived or (check.node is None and check.text in self._excused):
                excuse = WAIVED
            elif await self._outdated(check):
                excuse = OUTDATED
        context.record.verdicts.append(CheckVerdict(check.text, not fault, mask(fault), excuse))
        if fault and not excuse:
            raise Stopped(fault, f"make the check `{check.text}` pass")

    async def _outdated(self, check: _Check) -> bool:
        """Whether a later step broke the check: it passes after its own step, but not at the run's end."""
        if check.node is None or not _is_of_step(check) or check.run.branch is None:
            return False
        until, end = landed(check.run, until=check.node), landed(check.run)
        if until == end or not await self._fault(check, end[-1]):
            return False
        return not await self._fault(check, until[-1] if until else check.run.branch.base)

    async def _fault(self, check: _Check, commit: str) -> str:
        own = check.node.step if check.node else Step(id="check")
        step = Step.model_construct(id=own.id, check=(check.text,), timeout=own.deadline)
        attempt = self._attempt(step, check)
        place = replace(attempt.place, env={**self._context.variables(check.run), **attempt.place.env})
        try:
            await self._checker.on_commit(replace(attempt, args=check.args, place=place), commit)
        except Rejected as refusal:
            return str(refusal)
        return ""

    async def _review(self, criteria: list[_Check], commit: str, base: str) -> None:
        context, verdicts = self._context, self._context.record.verdicts
        texts = tuple(check.text for check in criteria if check.text not in context.record.waived)
        verdicts += (CheckVerdict(it.text, False, "", WAIVED) for it in criteria if it.text not in texts)
        if not texts:
            return
        context.announce("Having the reviewer judge the acceptance")
        step = Step.model_construct(id=ACCEPTANCE, title="Check the whole result", accept=texts)
        code = Code(branch=context.record.name, candidate=commit, base=base)
        run, node = criteria[0].run, criteria[0].node
        assert node is not None
        attempt = replace(self._attempt(step, criteria[0]), code=code, phase="review")
        brief(run, node, attempt)  # brief the reviewer as in the run; the evidence is replaced below
        passed = [(it.check, "") for it in verdicts if it.ok]
        briefing = replace(attempt.briefing, passed=passed, findings="")
        try:
            outcome = await context.judge(replace(attempt, briefing=briefing, feedback=""))
        except Exception as error:
            outcome = Outcome.of(error)
        if outcome.result not in ("ok", "rejected"):
            raise Stopped(f"the reviewer gave no verdict: {outcome.reason}")
        verdicts += (CheckVerdict(text, outcome.result == "ok", mask(outcome.reason)) for text in texts)
        if outcome.result != "ok":
            raise Stopped(outcome.reason, f"meet the acceptance: {'; '.join(texts)}")

    def _attempt(self, step: Step, check: _Check) -> Attempt:
        stream = check.node.stream if check.node else check.run.root
        attempt = self._context.attempt(step, check.run, stream.plan)
        return replace(attempt, phase="verify")

    def _args(self, run: Run, node: Node) -> dict[str, Json]:
        reveal, stream = self._context.secrets.reveal, node.stream
        if not (node.step.check and node.step.args):
            return {}
        if node.action is not None:
            return reveal(node.action.intent.args or {})  # type: ignore[no-any-return]
        names = stream.names(stream.nodes.values(), run.start.inputs, references.SKIPPED)
        return references.resolve(node.step.args, reveal(names))  # type: ignore[no-any-return]


def _steps_to_recheck(run: Run) -> Iterator[Node]:
    """The steps whose checks test the code, and so can be rerun. A deployment's checks, say, cannot."""
    for node in run.steps():
        if (
            node.state == "done"
            and node.copies is None
            and (node.step.writes or node.kind is kinds.ACCEPTANCE)
        ):
            yield node


def _of_plans(run: Run) -> Iterator[str]:
    """What the run's plan and its child plans ask of every commit."""
    for stream in dict.fromkeys(node.stream for node in _steps_to_recheck(run)):
        yield from stream.plan.check


def _is_of_step(check: _Check) -> bool:
    return check.node is not None and check.node.kind is not kinds.ACCEPTANCE
