"""The guard against doing finished work again under another name, in another folder or in another clone.

It is asked before every new run that has neither `again` nor an id of its own. A *twin* is an earlier run of
the same work (see `plan/work.py`) with the same inputs and scope, whatever its name.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property

from foreplan import settings
from foreplan.core.effects import once_calls
from foreplan.core.graph import lineage
from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.errors import ForeplanError, JournalError
from foreplan.journal import Store, open_store
from foreplan.journal.starts import Scope
from foreplan.plan import values
from foreplan.plan.model import Json, Step
from foreplan.plan.references import mentions
from foreplan.plan.work import actions_of, work_of
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.settings import Settings, location
from foreplan.views.wording import command

_ANYWAY = "For a new run all the same, add --again."


class WouldRepeat(ForeplanError):
    pass


class RepeatGuard:
    """Checks each new run of one plan for repeats."""

    def __init__(self, components: Components, document: Document) -> None:
        self._components, self._document = components, document

    def check(self, inputs: Mapping[str, Json], scope: Scope) -> None:
        """Raises WouldRepeat. This may load tools and read files."""
        self.check_journal(inputs, scope)
        self._check_home(inputs, scope)
        if self._unexplained_tick is not None:
            raise WouldRepeat(
                f'step "{self._unexplained_tick}" is ticked in {self._document.file}, but no run of this '
                "plan is known here\n  It may have been done in another clone or folder: go on from there. "
                "To do it once more, clear the ticks, or add --again."
            )

    def check_journal(self, inputs: Mapping[str, Json], scope: Scope) -> None:
        """Refuse if there is a twin. Repeat this in the transaction that adds the run, to settle a race."""
        if found := self._twin(self._components.journal, inputs, scope):
            run, step = found
            name = run.start.path or "a plan in memory"
            if run.start.path is not None and run.start.path == self._path:
                name = f"run {run.id}"
            if step is None:
                raise WouldRepeat(
                    f"this plan has been started as {name}, and both runs would make the same calls\n"
                    f"  Go on with that one: {command('resume', run.id)}\n"
                    f"  Or end it first: {command('cancel', run.id)}\n  {_ANYWAY}"
                )
            raise WouldRepeat(
                f'this plan has been run as {name}, and a new run would repeat step "{step}"\n'
                f"  That run goes on under its own id. See: {command('status', run.id)}\n  {_ANYWAY}"
            )

    def _twin(
        self, journal: Store, inputs: Mapping[str, Json], scope: Scope
    ) -> tuple[Run, str | None] | None:
        """A twin and its `once` step that has acted. The step is None if the twin has yet to act, but may."""
        if not self._has_once:
            return None
        ids = journal.twins(self._work, inputs, scope)
        if (sealed := self._components.secrets.seal(inputs)) != inputs:
            ids = journal.twins(self._work, sealed, scope) + ids
        if not values.is_plain(inputs):  # format 1 has runs whose inputs were rounded to floats
            rounded = values.mapped(inputs, lambda v: float(v) if type(v) is values.Number else v)
            ids = ids or journal.twins(self._work, rounded, scope)

        def stopped(step: Step) -> bool:
            return journal is self._components.journal and self._limited(step)

        for run in filter(None, map(journal.load, ids)):
            if run.forgotten and run.forgotten.acted:
                return run, run.forgotten.acted[0]
            repeated = (
                n for n in self._acted(run) if not (n.action and n.action.intent.counted and stopped(n.step))
            )
            step = next((node.id for node in repeated), None)
            over = run.ended or run.cancel or run.undo or (run.stop and run.stop.state == "failed")
            if step is not None or (not over and not all(map(stopped, self._once()))):
                return run, step
        return None

    def _acted(self, run: Run) -> Iterable[Node]:
        """The run's `once` calls, except those whose steps this plan waives."""
        theirs = actions_of(run.root.plan) if self._waived else {}
        for node in once_calls(run):
            *_, top = lineage(node)
            if theirs.get(top.id) not in self._waived:
                yield node

    def _limited(self, step: Step) -> bool:
        """Whether a policy is sure to refuse this step's call a second time, so that the guard need not."""
        args = step.args or {}
        fixed = {name for name in args if all(root == "inputs" for root, _ in mentions(args[name]))}
        rules = (it for it in self._components.config.policy if it.max_calls == 1 and it.same and not it.when)
        return any(rule.governs(step.tool) and fixed.issuperset(rule.same) for rule in rules)

    def _check_home(self, inputs: Mapping[str, Json], scope: Scope) -> None:
        """From the wrong folder, a plan would meet a journal that knows nothing of what it has done."""
        file, home = self._document.file, self._home
        if file is None or home is None:
            return
        with closing(open_store(home)) as theirs:
            path = file.resolve().relative_to(home.root).as_posix()
            new_here = not self._components.journal.runs(path=self._path, last=1)
            try:
                ran = (new_here and theirs.runs(path=path, last=1)) or self._twin(theirs, inputs, scope)
            except JournalError as error:
                raise WouldRepeat(
                    f"cannot tell whether {file.name} has been run: {error}\n  {_ANYWAY}"
                ) from None
        if ran:
            raise WouldRepeat(
                f"{file.name} has been run in {home.root}, which is another project\n"
                "  Go on with it from that folder. For a new run here, add --again."
            )

    @cached_property
    def _home(self) -> Settings | None:
        """The settings of the project that holds the plan's file, if that is not this project."""
        if (file := self._document.file) is None:
            return None
        folder, ours = file.resolve().parent, self._components.settings
        repository = location.find_repository(folder)
        root = location.find_root(folder, repository)
        state, project = location.find_state(root, repository)
        if root == ours.root or (state, project) == (ours.state, ours.project):
            return None
        journal = None
        with suppress(ForeplanError):
            journal = settings.load(root, {}, conditions=False).journal
        if journal is not None and journal == ours.journal:
            return None
        return replace(ours, root=root, state=state, project=project, journal=journal)

    @cached_property
    def _unexplained_tick(self) -> str | None:
        source, journal = self._document.source, self._components.journal
        tick = next((it.id for it in self._once() if it.id in source.ticked), None) if source else None
        if tick is None or journal.runs(path=self._path, last=1) or journal.has_run(self._work):
            return None
        return tick

    @cached_property
    def _path(self) -> str | None:
        return self._document.path_in(self._components)

    @cached_property
    def _work(self) -> str:
        return work_of(self._document.plan, self._document.digest)

    @cached_property
    def _has_once(self) -> bool:
        return next(self._once(), None) is not None

    def _once(self) -> Iterator[Step]:
        """The steps that may make a `once` call, themselves or in a child plan."""
        effect = self._components.catalogue.effect
        steps = (step for step in self._document.plan.steps if step.waive is None)
        return (step for step in steps if step.kind.plans or effect(step) == "once")

    @cached_property
    def _waived(self) -> set[str]:
        steps = self._document.plan.steps
        if all(step.waive is None for step in steps):
            return set()
        actions = actions_of(self._document.plan)
        return set(actions.values()) - {actions[step.id] for step in steps if step.waive is None}
