"""From format 1 to the present one, in one transaction.

The old tables are renamed, the present ones are made, and each of `STEPS` fills some of them. Every run
is replayed through the store's own writer, which rebuilds the index, the counted calls and the claims.
To change old events, add to `REWRITES`. To fill a new table, add to `STEPS`.
"""

from __future__ import annotations

import bisect
import itertools
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from foreplan.core import events as ev
from foreplan.core.state import ENDED, Run
from foreplan.errors import JournalError
from foreplan.journal import codec
from foreplan.journal.records import PlanRecord, RunSummary
from foreplan.journal.sqlite import logs
from foreplan.journal.sqlite.database import OlderRunLive
from foreplan.journal.sqlite.placement import Homes, Projects
from foreplan.journal.sqlite.tables import Tables
from foreplan.locks import is_locked
from foreplan.plan.model import Json
from foreplan.settings.location import slug

Stored = tuple[str, dict[str, Json]]  # an event's kind, and those of its fields that are not defaults


def _complete_doubts_and_cancels(events: list[Stored]) -> list[Stored]:
    """A doubt of format 1 did not say what it was about, nor a cancel whether clean-ups should run."""
    last: dict[str, str] = {}  # each step's latest phase, other than a probe
    for kind, fields in events:
        if kind == "AttemptStarted" and (phase := fields.get("phase", "act")) != "probe":
            last[fields["step"]] = phase
        elif kind == "StepInDoubt" and last.get(fields["step"]) == "undo":
            fields["about"] = "undo"
        elif kind == "CancelRequested":  # a cancel ran no clean-up then, and nobody expects one now
            fields["now"] = True
    return events


# Each takes all of one run's events, as format 1 stored them, and gives them as they are now.
REWRITES: list[Callable[[list[Stored]], list[Stored]]] = [_complete_doubts_and_cancels]

DAMAGE = (JournalError, OSError, ValueError, LookupError, AssertionError, AttributeError, TypeError)
COPIES = 1 << 20  # numbers set aside for each old record, which may be copied to several projects
OLD_TABLES = ("verdicts", "runs", "events", "calls", "claims")


def from_format_1(store: Tables) -> None:
    _require_idle(store)
    for (index,) in store._execute("SELECT name FROM sqlite_master WHERE type = 'index' AND sql NOT NULL"):
        store._execute(f"DROP INDEX {index}")
    for table in OLD_TABLES:
        store._execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    store._execute(store.SCHEMA)
    files = store._execute("SELECT path FROM old_runs UNION SELECT path FROM old_verdicts")
    projects = Projects(store.state, store.root, store.project, [path for (path,) in files])
    for step in STEPS:
        step(store, projects)
    for table in OLD_TABLES:
        store._execute(f"DROP TABLE old_{table}")


def _require_idle(store: Tables) -> None:
    """An older Foreplan locks a run before it opens the journal to drive it, so none can start meanwhile."""
    if held := next(filter(is_locked, store.state.glob("locks/*")), None):
        ids = (id for (id,) in store._execute("SELECT id FROM runs") if slug(id) == held.name)
        raise OlderRunLive(
            f"an older Foreplan is running {next(ids, 'a plan')}, so {store.path} cannot be upgraded yet\n"
            "  Let that run end, or interrupt it, then try again. Nothing was changed."
        )


def _move_runs(store: Tables, projects: Projects) -> None:
    times = list(itertools.accumulate((record.at for record in _old_records(store)), max))
    for id, family, alias, path in store._execute("SELECT * FROM old_runs ORDER BY rowid"):
        run, damage = Run(id), None
        try:
            for event in _old_events(store, id):
                if isinstance(event, ev.RunStarted | ev.VersionApproved | ev.Reapproved):
                    # Format 1 compared the times of events and records. Their order now says the same.
                    event.record = bisect.bisect_right(times, event.at) * COPIES
                store._load_plan(run, event)
                store.append(run, event, event.at)
            appended = store._buffer.pop(run)
        except DAMAGE as error:
            store._buffer.clear()
            damage = error
        homes = projects.homes(path, run.digests)
        if not (damage or _harmless(run)):
            homes = replace(homes, likely=None)
        for project in homes.possible:
            sql = "INSERT INTO runs (project, id, name, family, alias, path, disputed, root_digest)"
            values = (project, id, id, family, alias, path, project != homes.chosen)
            store._execute(
                f"{sql} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *values, None if damage else run.start.digest
            )
        if damage is None:
            store._write(id, run, appended)
        else:
            _keep_damaged(store, id, path, damage)
        _copy_logs(store, id, homes)
        projects.remember(path, run.digests, homes)


def _old_events(store: Tables, id: str) -> Iterator[ev.Event]:
    stored: list[Stored] = []
    for number, kind, body in store._execute(
        "SELECT number, kind, body FROM old_events WHERE run = ? ORDER BY number", id
    ):
        if number != len(stored):
            raise ValueError("some of its events are missing")
        fields = json.loads(body)
        if isinstance(fields, str):
            fields = json.loads(codec.read_blob(fields, store._blobs))
        stored.append((kind, fields))
    for rewrite in REWRITES:
        stored = rewrite(stored)
    return (ev.KINDS[kind](**fields) for kind, fields in stored)


def _harmless(run: Run) -> bool:
    """Whether the run is safe in the wrong project: it has ended, or has no commands or agents.

    Its tools are pinned, so the wrong project could not run them.
    """
    if run.stop is not None and run.stop.state in ENDED:
        return True
    return all(node.step.run is None and node.step.agent_role is None for node in run.steps())


def _keep_damaged(store: Tables, id: str, path: str | None, damage: Exception) -> None:
    """Copy a run that cannot be replayed, so the others still open. It stays refused, and its calls count."""
    store._execute("INSERT INTO events SELECT *, 1 FROM old_events WHERE run = ?", id)
    for *call, args in store._execute("SELECT * FROM old_calls WHERE run = ?", id):
        tool, run, step, serial, key = call
        store._add_calls([(tool, run, step, serial, key, json.loads(args))])
    reason = f"its record is damaged: {damage}".partition("\n")[0]
    blank = RunSummary(
        id=id, title="", path=path, inputs={}, state="failed", digest="", started_at=0, updated_at=0
    )
    store._set_row(id, replace(blank, reason=reason), None)


def _copy_logs(store: Tables, id: str, homes: Homes) -> None:
    """Files are outside the transaction, so this is safe to stop and to repeat."""
    old = logs.folder_of(store.state, "", id)
    with suppress(OSError):
        for project in filter(None, homes.possible):
            shutil.copytree(old, logs.folder_of(store.state, project, id), dirs_exist_ok=True)
        if "" not in homes.possible:
            shutil.rmtree(old)


def _move_verdicts(store: Tables, projects: Projects) -> None:
    """Copy a rejection or a draft to every project that may have made it, but an approval to one at most."""
    for index, record in enumerate(_old_records(store)):
        homes = projects.homes(record.path, {record.digest})
        chosen = [homes.chosen] if record.kind == "approved" else homes.possible
        for copy, project in enumerate(chosen):
            store._add_record(project, record, (index + 1) * COPIES - copy)


def _old_records(store: Tables) -> Iterator[PlanRecord]:
    """The plan records of format 1. They name no base, so an approval is for the version a run had then."""
    for (body,) in store._execute("SELECT body FROM old_verdicts ORDER BY id"):
        try:
            yield PlanRecord(**json.loads(body))
        except (ValueError, TypeError) as error:
            raise store._damaged(f"a verdict on a plan cannot be read: {error}") from error


STEPS: list[Callable[[Tables, Projects], None]] = [_move_runs, _move_verdicts]
