"""Kills real runs with SIGKILL, resumes them, and compares the journal with what really happened.

    python benchmarks/crashes.py --kills 1000

Each run is of a seeded random plan, and is killed up to eight times: just before a commit of the journal,
just after one, or at a random moment. A scripted person approves, answers, and settles each doubt by looking
in the store. The seed fixes the plans and the kill points; the timing of threads and processes still varies.
"""

import argparse
import importlib
import itertools
import json
import os
import pkgutil
import random
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from crash_world import ENDINGS, Entry, Scenario, Store, isolate, reseed

from foreplan import Decision, Project, Prompt, RunResult
from foreplan.core.events import UndoRequested
from foreplan.journal.sqlite import SqliteStore

RUN = "run"
KILLS_A_RUN = 8


class Breach(Exception):
    """A guarantee did not hold."""


class Kill(NamedTuple):
    when: str  # "before" or "after" the commit, or "random": `delay` seconds after it
    commit: int
    delay: float
    late: bool  # commits count only once the run is being undone


def short(step: str) -> str:
    return step.rpartition("/")[2]


class Person:
    """Says yes to everything, and tells the store first, so that it shows what came before the word."""

    def __init__(self, store: Store) -> None:
        self.store = store

    async def decide(self, prompt: Prompt) -> Decision | None:
        return None if prompt.kind == "doubt" else Decision(self._agree(prompt), by="script")

    def _agree(self, prompt: Prompt) -> bool | str:
        for step in prompt.plan.steps if prompt.plan else ():
            self.store.add(Entry("approved", step.id))
        if prompt.kind == "confirm":
            self.store.add(Entry("confirmed", short(prompt.id)))
        return f"{short(prompt.id)}:word" if prompt.kind == "ask" else True

    def attend(self, project: Project, prompt: Prompt) -> None:
        name = short(prompt.id)
        if prompt.kind == "doubt":
            undoing = any(receipt.step == prompt.id for receipt in project.receipts(RUN))
            found = self.store.find("undo" if undoing else "act", name)
            self.store.add(Entry("resolved", name))
            output = found[0].output if found and not undoing else None
            project.resolve(RUN, prompt.id, "done" if found else "retry", output=output, by="script")
        elif prompt.kind in ("confirm", "ask"):
            project.answer(RUN, prompt.id, self._agree(prompt), by="script")
        else:
            self._agree(prompt)
            target = prompt.plan if prompt.kind == "plan" and prompt.plan else RUN
            project.approve(target, digest=prompt.digest, by="script")


def live(scenario: Scenario, folder: Path, rng: random.Random) -> None:
    """Take the run to its end from wherever it stands. This is all that a killed process was doing."""
    store = Store(folder)
    person = Person(store)
    project = Project(
        folder,
        tools=scenario.tools(store),
        planner=scenario,
        approver=person if scenario.attended else None,
        lanes=scenario.lanes,
        policy=scenario.policy(),
    )
    for _ in range(200):
        result = project.resume(RUN) if project.runs() else project.run(scenario.written(), id=RUN)
        if result.state == "done" and scenario.ending == "undo":
            result = project.undo(RUN, by="script")
        if result.state == "undone" and "Kept, because" in result.reason:
            store.add(Entry("forced", next(iter(scenario.specs))))
            result = project.undo(RUN, by="script", force=True)
        if result.prompts:
            person.attend(project, rng.choice(result.prompts))
        elif result.state in ("done", "undone", "failed", "cancelled"):
            return
    raise Breach(f"deadlock: the run stays {result.state}: {result.reason}")


def arm(kill: Kill, alarm: int) -> None:
    """Die at the chosen commit, or have the parent start its timer there."""
    transaction, commits = SqliteStore.transaction, itertools.count(1)

    @contextmanager
    def fatal(journal: SqliteStore) -> Iterator[None]:
        journal.create()
        events = (
            journal.events(RUN) if kill.late and journal._openings else []
        )  # else it is making its tables
        counts = not kill.late or any(isinstance(event, UndoRequested) for event in events)
        due = counts and next(commits) == kill.commit
        with transaction(journal):
            yield
            if due and kill.when == "before":
                os.kill(os.getpid(), signal.SIGKILL)
        if due and kill.when == "after":
            os.kill(os.getpid(), signal.SIGKILL)
        elif due:
            os.write(alarm, b"!")

    SqliteStore.transaction = fatal  # type: ignore[method-assign,assignment]


def killed(
    work: Callable[[Path, random.Random], None], folder: Path, kill: Kill | None, seed: str, patience: float
) -> bool:
    """Give the run one process. False if it reached its end before the kill."""
    ear, alarm = os.pipe()
    if (child := os.fork()) == 0:
        try:
            reseed(seed)
            if kill:
                arm(kill, alarm)
            work(folder, random.Random(seed))
            os._exit(0)
        except BaseException as error:
            (folder / "error").write_text(str(error) if isinstance(error, Breach) else traceback.format_exc())
        finally:
            os._exit(1)
    os.close(alarm)
    hung = not select.select([ear], [], [], patience)[0]
    if hung or (kill and os.read(ear, 1) and not select.select([ear], [], [], kill.delay)[0]):
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(ear)
    if hung:
        raise Breach(f"deadlock: a process got nowhere in {patience:g} s")
    if (folder / "error").exists():
        raise Breach((folder / "error").read_text())
    if status not in (0, -signal.SIGKILL):
        raise Breach(f"a process ended with status {status}")
    while SqliteStore(folder / ".foreplan", folder).live(RUN):  # by a command that is between fork and exec
        time.sleep(0.001)
    return status != 0


class Auditor:
    """Holds what Foreplan reports against the store."""

    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.scenario, self.folder, self.store = scenario, folder, Store(folder)
        self.finished: dict[str, int] = {}  # how often each step had acted when it was first seen done

    def look(self) -> RunResult | None:
        """What must hold at every moment."""
        entries = self.store.entries()
        with Project(self.folder) as project:
            result = project.status(RUN) if project.runs() else None
            receipts = {short(r.step): r for r in project.receipts(RUN)} if result else {}
        steps = {short(id): step for id, step in result.steps.items()} if result else {}
        self._repeats(entries)  # first, since a repeat may also look like another breach
        self._order(entries)
        evidence = self._evidence()
        for name, spec in self.scenario.specs.items():
            acts, undos = ([e for e in entries if e[:2] == (what, name)] for what in ("act", "undo"))
            step, receipt = steps.get(name), receipts.get(name)
            state = step.state if step else "unknown to the journal"
            undone = receipt is not None and receipt.undone_at is not None
            if len(acts) > self.finished.get(name, len(acts)):
                if name not in evidence:
                    raise Breach(f"repeated: {name} ran again after it was done")
                self.finished[name] = len(acts)
            if len({act.key for act in acts}) > 1:
                raise Breach(f"repeated: {name} ran under two keys")
            if spec.once and ((acts and not receipt) or (undos and not undone)) and state != "in_doubt":
                raise Breach(f"unreported: an effect of {name} has no receipt, and the step is {state}")
            if spec.kind in ("planner", "broken"):
                continue
            if (receipt or (state == "done" and spec.kind != "ask")) and not acts:
                raise Breach(f"lost: {name} is {state}, but never acted")
            if undone and not undos:
                raise Breach(f"lost: {name} is undone, but its undo never acted")
            own = acts[0].output if acts else f"{name}:word"
            outputs = [undo.output for undo in undos] + ([receipt.output] if receipt else [])
            if step and state == "done":
                self.finished.setdefault(name, len(acts))
                outputs.append(step.output)
            if stray := [output for output in outputs if output != own]:
                raise Breach(f"misplaced: {name} gave {own}, but has {stray[0]}")
        return result

    def _repeats(self, entries: list[Entry]) -> None:
        counts = Counter(entry[:2] for entry in entries)
        for name, spec in self.scenario.specs.items():
            acts, undos = counts["act", name], counts["undo", name]
            if spec.once and max(acts, undos) > 1:
                raise Breach(f"repeated: {name} acted {acts} times and was undone {undos} times")

    def _evidence(self) -> set[str]:
        """The `read` steps that may have been tried again since the last look, for a `once` step to come."""
        specs = self.scenario.specs
        once = (spec for spec in specs.values() if spec.once or spec.kind == "broken")  # its tool says so
        coming = [spec for spec in once if spec.name not in self.finished]
        needed = [name for spec in coming for name in self.scenario.needs(spec)]
        for name in needed:  # an `ask` stands for what it needs
            needed += self.scenario.needs(specs[name]) if specs[name].kind == "ask" else ()
        return {name for name in needed if specs[name].kind == "read"}

    def _order(self, entries: list[Entry]) -> None:
        scenario, before = self.scenario, dict[tuple[str, str], Entry]()
        for entry in entries:
            spec, name = scenario.specs[entry.name], entry.name
            if entry.what == "act":
                if ("approved", name) not in before or (spec.confirm and ("confirmed", name) not in before):
                    raise Breach(f"unapproved: {name} acted before a person's word")
                sources = [before.get(("act", source)) for source in scenario.sources(spec)]
                if entry.seen != (",".join(s.output if s else "nothing" for s in sources) or "-"):
                    raise Breach(f"misplaced: {name} was handed {entry.seen}")
            if entry.what in ("act", "undo") and (
                early := [source for source in scenario.needs(spec) if ("undo", source) in before]
            ):
                raise Breach(f"out of order: {early[0]} was undone before the {entry.what} of {name}")
            if entry.what == "undo" and not any(what == "forced" for what, _ in before):
                for final in scenario.specs.values():
                    acted = ("act", final.name) in before
                    if final.once and not final.undo and acted and name in scenario.needs(final):
                        raise Breach(f"lost: {name} was undone, though {final.name} needed it for good")
            before[entry.what, name] = entry

    def close(self) -> None:
        """What must hold at the end."""
        result, scenario = self.look(), self.scenario
        wanted = "done" if scenario.ending in ("done", "revision") else "undone"
        if result is None or result.state != wanted:
            raise Breach(f"the run should be {wanted}, but is {result and (result.state, result.reason)}")
        for name, spec in scenario.specs.items():
            acted, undone = bool(self.store.find("act", name)), bool(self.store.find("undo", name))
            if not acted and scenario.ending != "rollback" and spec.kind not in ("planner", "ask", "broken"):
                raise Breach(f"lost: {name} never acted")
            if undone != (acted and spec.undo and wanted == "undone"):
                raise Breach(f"lost: the run is {wanted}, and {name} was {'' if undone else 'not '}undone")


def trial(scenario: Scenario, folder: Path, most: int, patience: float, tally: Counter[str]) -> None:
    """One run, from its approval to its end, through at most this many kills."""
    (folder / "foreplan.toml").touch()
    rng, auditor = random.Random(f"kills {scenario.seed}"), Auditor(scenario, folder)
    reach = rng.choice((4, 10, 20))  # near kills fall within the recovery from the last
    early = rng.randint(0, KILLS_A_RUN // 2) if scenario.ending in ("rollback", "undo") else most
    for life in itertools.count():
        when, late = rng.choice(("before", "after", "random")), life >= early
        kill = Kill(when, rng.randint(1, 4 if late else reach), rng.uniform(0, 0.01), late)
        if not killed(
            partial(live, scenario),
            folder,
            kill if life < most else None,
            f"{scenario.seed} {life}",
            patience,
        ):
            break
        tally.update(("kills", f"kills: {kill.when}"))
        result = auditor.look()
        doubts = [step for step in result.steps.values() if step.state == "in_doubt"] if result else []
        tally["steps in doubt after a kill"] += len(doubts)
        tally["kills during an undo"] += late
    auditor.close()
    entries, specs = auditor.store.entries(), scenario.specs
    tally.update(("runs", f"runs: {scenario.ending}"))
    tally["runs with a child plan"] += any(e.what == "act" and bool(specs[e.name].within) for e in entries)
    tally["once effects"] += sum(entry.what == "act" and specs[entry.name].once for entry in entries)
    tally["undos"] += len({entry.name for entry in entries if entry.what == "undo"})
    tally["doubts put to a person"] += len({entry.name for entry in entries if entry.what == "resolved"})
    with Project(folder) as project:
        tally["effects found by a probe"] += sum(r.settled_by == "probe" for r in project.receipts(RUN))


def warm() -> None:
    """Import here what each process would, so that a kill costs a fork and not a start."""
    for name in ("core", "plan", "journal", "engine", "executors", "workspace", "project"):
        package = importlib.import_module(f"foreplan.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    scenario = Scenario("warm", "done")
    with (
        tempfile.TemporaryDirectory() as folder,
        Project(folder, tools=scenario.tools(Store(Path(folder)))) as p,
    ):
        p.check(scenario.written())


def campaign_options(about: str | None, kills: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=kills)
    parser.add_argument("--seed", type=int, default=1)
    return parser


def report(tally: Counter[str], breach: str | None, **more: int) -> int:
    """Print a campaign's figures, and give its exit status."""
    print(json.dumps({**dict(sorted(tally.items())), **more, "breach": breach}, indent=2))
    return 0 if breach is None else 1


def main() -> int:
    parser = campaign_options(__doc__, kills=1000)
    parser.add_argument("--first", type=int, default=0, help="the run to start from, to repeat a breach")
    parser.add_argument("--patience", type=float, default=120, help="seconds before a process counts as hung")
    options = parser.parse_args()
    isolate()
    warm()
    tally, began, breach = Counter[str](), time.monotonic(), None
    for number in itertools.count(options.first):
        if (left := options.kills - tally["kills"]) <= 0:
            break
        folder = Path(tempfile.mkdtemp(prefix="foreplan-crash-"))
        scenario = Scenario(f"{options.seed} {number}", ENDINGS[number % len(ENDINGS)])
        try:
            trial(scenario, folder, min(left, KILLS_A_RUN), options.patience, tally)
        except Breach as error:
            breach = str(error)
            print(
                f"{breach}\n  Kept in {folder}. Repeat: --seed {options.seed} --first {number}",
                file=sys.stderr,
            )
            break
        shutil.rmtree(folder)
    return report(tally, breach, seconds=round(time.monotonic() - began))


if __name__ == "__main__":
    sys.exit(main())
