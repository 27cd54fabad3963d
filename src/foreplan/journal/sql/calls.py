"""The calls that policies count, in all the journal's projects.

A counter stands for one question: which calls of these tools have given values for these arguments?
It is made when that question is first asked, and every writer updates it from then on. It files each call
under a subject: a mask that says which of the arguments the call has, and a hash of their values. A call
that lacks an argument could be about any value, so a question looks up one subject for each known mask.

A call that no counter covers is entered only when its run stops, or when a counter is made, so that
it costs its step's commit nothing. Until then it is in the run's events.

A run's environment is filed as one more argument. So a call that was made in none counts in all of them.

A forgotten call keeps only a keyed hash of each argument. Its subjects are made from those hashes, and
their masks are marked, so that a question knows to hash its own values when it looks them up.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from foreplan.core import events as ev
from foreplan.core.state import Run
from foreplan.journal import codec
from foreplan.journal.sql.runs import Appended, Runs
from foreplan.plan.model import Json
from foreplan.plan.policy import Limit, folded, matches

SCHEMA = """
CREATE TABLE calls (
    tool TEXT, run TEXT, step TEXT, serial INTEGER, key TEXT NOT NULL, args TEXT NOT NULL,
    PRIMARY KEY (tool, run, step, serial)
) WITHOUT ROWID;
CREATE TABLE counters (id INTEGER PRIMARY KEY, tools TEXT NOT NULL, names TEXT NOT NULL);
CREATE TABLE subjects (
    counter INTEGER, subject TEXT, key TEXT, tool TEXT NOT NULL, run TEXT NOT NULL, step TEXT NOT NULL,
    PRIMARY KEY (counter, subject, key)
) WITHOUT ROWID;
CREATE TABLE tallies (  -- of the subjects, kept by each store's triggers
    counter INTEGER, subject TEXT, calls INTEGER NOT NULL, PRIMARY KEY (counter, subject)
) WITHOUT ROWID;
"""
Args = dict[str, Json]
Made = tuple[str, str, str, int, str, Args]  # a row of `calls`
_ENVIRONMENT = "\0environment"  # no tool has such an argument
_FORGOTTEN = "\0forgotten"
_KEYED = "k"


class Calls(Runs):
    _counter_rows: Sequence[Any] = ()  # all the counters, as last read
    _counters_read = False  # in this transaction

    @cached_property
    def _reached(self) -> dict[tuple[object, ...], list[Args]]:
        """Caches the calls that have used up a limit, since one turn may refuse many steps over it."""
        return {}

    @cached_property
    def _watching(self) -> dict[str, list[tuple[int, list[str]]]]:
        """Caches each tool's counters among `_counter_rows`."""
        return {}

    def _reset(self) -> None:
        self._reached.clear()
        self._counters_read = False
        super()._reset()

    def _forget_counters(self) -> None:
        """This transaction is making a counter."""
        self._counters_read = False

    def _all_counters(self) -> Sequence[Any]:
        if not self._counters_read:
            if (rows := self._counters()) != self._counter_rows:
                self._counter_rows = rows
                self._watching.clear()
            self._counters_read = True
        return self._counter_rows

    def _write_calls(self, name: str, run: Run, appended: Appended) -> None:
        if len(run.calls) > appended.calls and self._all_counters():
            self._enter(name, run, appended.calls, covered=True)
        if run.stop is not None or run.history.calls > appended.calls_at_stop:
            self._enter(name, run, appended.calls_at_stop, covered=False)

    def _enter(self, name: str, run: Run, since: int, covered: bool) -> None:
        """Write the run's calls that some counter covers, or if not `covered`, the others. Safe to repeat."""
        calls = run.calls[since:]
        tools = {tool for tool in {call.tool for call in calls} if bool(self._counters_of(tool)) == covered}
        if not tools:
            return
        where = {_ENVIRONMENT: run.start.environment} if run.start.environment else {}
        made: list[Made] = []
        for call in calls:
            if call.tool not in tools:
                continue
            if isinstance(call, ev.CallVoided):
                self._add_calls(made)
                self._void(call.tool, name, call.step, call.serial)
                made = []
            else:
                intent = call.intent
                made.append(
                    (call.tool, name, intent.step, call.serial, intent.key, (intent.args or {}) | where)
                )
        self._add_calls(made)

    def _add_calls(self, calls: Sequence[Made]) -> None:
        if calls:
            self._insert("calls", [(*call[:-1], codec.dumps(call[-1])) for call in calls], if_new=True)
        for tool, run, step, _, key, args in calls:
            for counter, names in self._counters_of(tool):
                self._file(counter, _subject_of(names, run, args), key, tool, run, step)

    def _file(self, *row: object) -> None:
        self._execute("INSERT OR IGNORE INTO subjects VALUES (?, ?, ?, ?, ?, ?)", *row)

    def _void(self, tool: str, run: str, step: str, serial: int) -> None:
        self._reached.clear()
        same_step = "FROM calls WHERE tool = ? AND run = ? AND step = ?"
        sql = f"DELETE {same_step} AND serial = ? RETURNING key, args"
        for key, args in self._execute(sql, tool, run, step, serial):
            if self._execute(f"SELECT 1 {same_step} AND key = ?", tool, run, step, key):
                continue  # another try of the same call may have happened
            self._unfile(tool, run, key, codec.loads(args))

    def _unfile(self, tool: str, run: str, key: str, args: Args) -> None:
        for counter, names in self._counters_of(tool):
            where = (counter, _subject_of(names, run, args))
            self._execute("DELETE FROM subjects WHERE counter = ? AND subject = ? AND key = ?", *where, key)
            self._execute("DELETE FROM tallies WHERE counter = ? AND subject = ? AND calls = 0", *where)

    def _forget_calls(self, run: str, renamed: str, tools: Iterable[str]) -> None:
        for tool in tools:
            sql = "DELETE FROM calls WHERE tool = ? AND run = ? RETURNING serial, key, args"
            calls = [(serial, key, codec.loads(args)) for serial, key, args in self._execute(sql, tool, run)]
            for _, key, args in calls:
                self._unfile(tool, run, key, args)
            for serial, key, args in calls:
                hidden = {name: self.hide(folded(value)) for name, value in args.items()}
                # The key replaces the step's id, which may hold an item. The key is safe to keep: it is a
                # hash with the run's nonce, which is erased.
                self._add_calls([(tool, renamed, key, serial, key, hidden | {_FORGOTTEN: ""})])

    def _counters_of(self, tool: str) -> list[tuple[int, list[str]]]:
        rows = self._all_counters()
        if tool not in self._watching:
            self._watching[tool] = [(id, json.loads(names)) for id, names, of in rows if matches(tool, of)]
        return self._watching[tool]

    def _counters(self) -> Sequence[Any]:
        self._reserve(exclusive=False)
        return self._execute("SELECT id, names, tools FROM counters")

    def _counter(self, tools: str, names: list[str], asking: Run) -> int:
        values = (tools, json.dumps(names))
        for id, its_names, its_tools in self._all_counters():
            if (its_tools, its_names) == values:
                return int(id)
        for project, id, name in self._execute("SELECT project, id, name FROM runs WHERE state IS NULL"):
            if (project, id) == (self.project, asking.id):
                run = asking
            else:
                self._fold(run := Run(id), self._events(project, id, 0))
            self._enter(name, run, run.history.calls, covered=False)
        self._forget_counters()
        ((counter,),) = self._execute("INSERT INTO counters VALUES (NULL, ?, ?) RETURNING id", *values)
        for (tool,) in self._execute("SELECT DISTINCT tool FROM calls"):
            if matches(tool, tools):
                sql = "SELECT run, step, key, args FROM calls WHERE tool = ?"
                for run, step, key, args in self._execute(sql, tool):
                    self._file(counter, _subject_of(names, run, codec.loads(args)), key, tool, run, step)
        return int(counter)

    def counted(self, limit: Limit, run: Run, but_key: str) -> list[Args]:
        self._reserve(exclusive=True)
        self._flush()
        about, environment = dict(limit.about), run.start.environment
        if about and environment:
            about[_ENVIRONMENT] = folded(environment)
        names = sorted(about)
        counter = self._counter(limit.tool, names, run)
        if names:
            subjects = [_subject(names, self._spelt(about, mask), mask) for mask in self._masks(counter)]
        else:
            subjects = [self.unique_name(run.id)]
        total = own = 0
        for subject in subjects:
            where = "WHERE counter = ?1 AND subject = ?2"
            sql = f"SELECT calls, (SELECT count(*) FROM subjects {where} AND key = ?3) FROM tallies {where}"
            for calls, ours in self._execute(sql, counter, subject, but_key):
                total, own = total + calls, own + ours
        if total - own < limit.most:
            return []
        question = (counter, limit.most, but_key if own else None, *subjects)
        if question not in self._reached:
            self._reached[question] = self._arguments(counter, subjects, but_key, limit.most)
        return self._reached[question]

    def _spelt(self, about: dict[str, str], mask: str) -> dict[str, str]:
        return {name: self.hide(value) for name, value in about.items()} if _KEYED in mask else about

    def _masks(self, counter: int) -> Iterator[str]:
        """Each combination of arguments that the counter's calls have, found by skipping along the index."""
        sql = "SELECT subject FROM tallies WHERE counter = ? AND subject > ? ORDER BY subject LIMIT 1"
        after = ""
        while rows := self._execute(sql, counter, after):
            yield (mask := rows[0][0].partition(":")[0])
            after = f"{mask};"  # the character after ":"

    def _arguments(self, counter: int, subjects: list[str], but_key: str, most: int) -> list[Args]:
        sql = """SELECT (
                SELECT args FROM calls c WHERE (c.tool, c.run, c.step, c.key) = (s.tool, s.run, s.step, s.key)
                LIMIT 1
            ) FROM subjects s WHERE counter = ? AND subject = ? AND key != ? LIMIT ?"""
        found: list[Args] = []
        for subject in subjects:
            rows = self._execute(sql, counter, subject, but_key, most - len(found))
            found += [codec.loads(args) for (args,) in rows]
        shown = ({} if _FORGOTTEN in args else args for args in found)
        return [{name: value for name, value in args.items() if name != _ENVIRONMENT} for args in shown]


def _subject_of(names: list[str], run: str, args: Args) -> str:
    """The subject under which a call is filed. A counter with no argument names counts within each run."""
    keyed = _FORGOTTEN in args
    values = {name: args[name] if keyed else folded(args[name]) for name in names if name in args}
    mask = _KEYED * keyed + "".join("01"[name in args] for name in names)
    return _subject(names, values, mask) if names else run


def _subject(names: list[str], values: Mapping[str, str], mask: str) -> str:
    bits = zip(names, mask.removeprefix(_KEYED), strict=True)
    given = json.dumps([values[name] for name, bit in bits if bit == "1"])
    return f"{mask}:{hashlib.sha256(given.encode()).hexdigest()[:32]}"
