"""Which runs can be forgotten, the files that go with them, and what stays out of Foreplan's reach."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from foreplan.core import prompts
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal.records import Erased
from foreplan.plan.durations import seconds
from foreplan.plan.model import Duration
from foreplan.plan.words import command, listing
from foreplan.project import edits, failover, review
from foreplan.project.components import Components
from foreplan.settings import location
from foreplan.views.forgetting import Forgetting

AT_ONCE = 50  # runs per transaction; kept small, since live runs wait for each transaction


def forget(
    components: Components, ids: Sequence[str], older_than: Duration | None, by: str | None, dry_run: bool
) -> Forgetting:
    by, journal, done = components.person(by), components.journal, Forgetting()
    if bool(ids) == (older_than is not None):
        raise ForeplanError("name the runs to forget, or give an age such as --older-than 90d, but not both")
    moment = None if older_than is None else _moment(components, older_than)
    files = [name for name in ids if _never_ran(components, name)]
    ids = [name for name in ids if name not in files]
    chosen = dict.fromkeys(ids if moment is None else journal.ended_before(moment))
    for id in ids:  # so that a mistake in the list leaves all of it alone
        if why := _obstacle(components, components.find(id), chosen):
            raise ForeplanError(f"cannot forget run {id}: {why}")
    traces, queue = _Traces(components), list(chosen)
    for start in range(0, len(queue), AT_ONCE):
        runs, erased = [components.find(id) for id in queue[start : start + AT_ONCE]], []
        with journal.transaction():
            for run in runs:
                journal.catch_up(run)
                if journal.family(run.id) is None or run.forgotten:
                    done.runs[run.id] = run.id
                elif why := _obstacle(components, run, chosen):
                    done.kept[run.id] = why.replace("\n  ", ". ")
                else:
                    traces.note_batches(run)
                    erased.append((run, None if dry_run else journal.forget(run, by)))
        for run, what in erased:
            done.runs[run.id] = what.id if what else run.id
            traces.note(run, what)
            if what is not None:
                edits.remove_child_files(components, run, what.digests)
                for digest in what.digests:
                    review.forget_trials(components, digest)
    done.plans = [] if moment is None else journal.unused_plans(moment)
    for path in (components.relative(Path(file)) for file in files):
        done.plans += journal.unused_plans(math.inf, path)
        traces.files[path] = None
    if not dry_run and (components.settings.journal or location.has_journal(components.settings.state)):
        with journal.transaction():
            done.plans = sorted(journal.forget_plans(done.plans))
            if moment is not None:
                journal.forget_limits(moment)
            journal.forget_unstarted_batches()
        for digest in done.plans:
            review.forget_trials(components, digest)
        if traces.branches:
            components.workspace.clean()
        journal.scrub()  # even with no runs, since an earlier `forget` may have been cut off before this
    done.remains = list(traces.remains()) if done.runs or done.plans else []
    return done


def _never_ran(components: Components, name: str) -> bool:
    """Whether `name` is no run, but the file of a plan that never ran. The file may be gone."""
    journal, path = components.journal, components.relative(Path(name))
    if journal.family(name) is not None or journal.runs(path=path, last=1):
        return False
    return bool(journal.plan_records(path=path, last=1))


def _moment(components: Components, age: Duration) -> float:
    if isinstance(age, str) and age.strip().replace(".", "").isdigit():  # 90 would be seconds, and not days
        raise ForeplanError(f'the age "{age}" has no unit\n  Write it like "90d" or "12h".')
    try:
        return components.journal.now() - seconds(age)
    except ValueError:
        raise ForeplanError(f'"{age}" is not an age\n  Write it like "90d" or "12h".') from None


def _obstacle(components: Components, run: Run, together: Collection[str]) -> str | None:
    journal = components.journal
    if run.stop is not None and run.stop.state == "failed":
        return f"it has failed, and can still be retried\n  End it with: {command('cancel', run.id)}"
    if not run.ended or journal.live(run.id):
        return f"it has not ended\n  Let it finish, or end it with: {command('cancel', run.id)}"
    if any(it.kind == "doubt" for it in prompts.open(run)) or any(
        n.attempts.alive for n in run.nodes.values()
    ):
        return (
            f"nobody knows yet what one of its steps did\n  Settle it first. See: {command('status', run.id)}"
        )
    for id in journal.batches_of(run.id):
        if (batch := journal.batch(id)) and batch.open:
            return f"it is a row of {id}, which is unfinished\n  Resume that, or: {command('cancel', id)}"
    if run.branch is not None:
        others = [id for id in journal.runs_on(run.branch.branch) if id != run.id]
        if any(id not in together or not components.find(id).ended for id in others):
            return (
                f"it shares its branch with {listing(others)}\n  Forget them together, once all have ended."
            )
        if journal.live(f"branch/{run.branch.branch}"):
            return "its branch is being shipped\n  Try again when that has ended."
    return None


@dataclass
class _Traces:
    """What the forgotten runs leave beyond the reach of `forget`, so that the user can be told."""

    components: Components
    files: dict[str, None] = field(default_factory=dict)
    branches: dict[str, None] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)
    plans: set[str] = field(default_factory=set)  # digests that are kept because other runs use them
    models: bool = False
    other_clone: bool = False

    def note_batches(self, run: Run) -> None:
        journal = self.components.journal
        batches = filter(None, map(journal.batch, journal.batches_of(run.id)))
        self.files |= dict.fromkeys(batch.source for batch in batches if batch.source)

    def note(self, run: Run, erased: Erased | None) -> None:
        components = self.components
        files = (edits.file_of(components, run, stream) for stream in run.streams.values())
        self.files |= dict.fromkeys(components.relative(file) for file in files if file)
        if run.branch is not None:
            self.branches[run.branch.branch] = None
            self.other_clone |= failover.in_another_clone(components, run)
        self.ids.append(run.id)
        self.models |= run.start.planned or any(
            node.kind.model and node.attempts.serial for node in run.nodes.values()
        )
        if erased is not None:
            self.chosen += [run.id] * erased.chosen_id
            self.plans = (self.plans | erased.digests) - erased.plans

    def remains(self) -> Iterator[str]:
        components = self.components
        if files := [file for file in self.files if (components.root / file).exists()]:
            yield f"Your files, and their names in the stubs: {', '.join(files)}"
        if self.plans:
            yield "In the journal: plans that other runs use"
        if self.chosen:
            yield f"In the stubs, the ids that you chose: {listing(self.chosen)}"
        if refs := self._refs() or list(self.branches):  # the branches may be in another clone
            yield f"In git, with any remote or pull request that has their commits: {', '.join(refs)}"
        if self.other_clone:
            yield f"In the lanes of the clone that has the branch, until you run there: {command('clean')}"
        if (temporal := components.config.temporal) is not None:
            yield f"In Temporal: arguments, outputs and logs, for the retention of {temporal.namespace}"
        if self.models:
            yield "With model providers, and in coding agents' own histories: what they were sent"
        if components.settings.journal is not None:
            yield "In Postgres: deleted rows until their space is reused, and its WAL, archives and standbys"
            yield "On other replicas' disks: lanes, child plans' files, and what checks printed under --try"
            if location.has_journal(components.settings.state):
                yield f"In the journal that was moved to Postgres: {components.settings.state}"
        yield "In backups, and wherever tools, notify and telemetry sent it"

    def _refs(self) -> list[str]:
        if not (self.branches and self.components.settings.in_git):
            return []
        from foreplan.workspace.repository import ref_part

        names = {ref_part(it.removeprefix("foreplan/")) for it in (*self.ids, *self.branches)}
        listed = self.components.workspace.repository.git(
            "for-each-ref", "--format=%(refname)", "refs/foreplan", "refs/heads/foreplan"
        )
        return [ref for ref in listed.splitlines() if not names.isdisjoint(ref.split("/")[3:5])]
