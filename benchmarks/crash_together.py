"""Kills runs that use many features at once, while a scripted person steers them.

    python benchmarks/crash_together.py code --kills 200 [--journal postgresql://...]
    python benchmarks/crash_together.py policy --kills 200

`code` has agents in a `for_each` under `overlap: merge`, with a question, messages, a revision, a redo, a
signal and sometimes a cancel. `policy` has batches that crash and are forgotten before a policy counts them.
A process dies when it has used a seeded amount of CPU, so a busy machine changes little. For every other
batch that is counted from a seeded payment, so that even a slow machine has made calls to count.
"""

import itertools
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from crash_queue import CHECK, git
from crash_world import isolate
from crashes import Breach, campaign_options, report, warm

from foreplan import Failed, ForeplanError, Plan, Project, tool

ENDED = ("done", "failed", "cancelled")
LIVES = 10  # of a trial, that may be killed
AGENT = """
brief=$(cat); me=$FOREPLAN_STEP
if [ $FOREPLAN_ROLE = reviewer ]; then echo '{"ok": true, "findings": []}'; exit; fi
case $me:$brief in fix.c:*French*) ;; fix.c:*) echo "QUESTION: Which language?"; exit;; esac
sed -i '/^[<=>]\\{7\\}/d' shared.txt
grep -qx "@$me" shared.txt || sed -i "1a @$me" shared.txt
if [ $me = fix.b ] && [ ! -s $me.txt ]; then echo BROKEN > $me.txt; else echo sound > $me.txt; fi
case $brief in *"Dear $me"*) echo told >> $me.txt;; esac
"""


def require(holds: object, breach: str) -> None:
    if not holds:
        raise Breach(breach)


class Trial:
    def __init__(self, base: Path, seed: str, journal: str | None, tally: Counter[str]) -> None:
        self.base, self.folder, self.rng, self.tally = base, base / "project", random.Random(seed), tally
        self.journal = {"journal": f"{journal}#{base.name}"} if journal else {}
        self.after_payment: Callable[[], object] = lambda: None
        self.folder.mkdir()
        (base / "ledger").touch()

    def project(self, **config: Any) -> Project:
        def pay(to: str) -> None:
            if to.endswith("7"):
                raise Failed("no such account")
            with (self.base / "ledger").open("a") as ledger:
                ledger.write(f"{to}\n")
            self.after_payment()
            time.sleep(0.002)

        return Project(self.folder, tools=[tool(pay)], **self.journal, **config)

    def paid(self) -> list[str]:
        paid = (self.base / "ledger").read_text().split()
        require(len(paid) == len(set(paid)), f"repeated: {paid}")
        return paid

    def live(self, work: Callable[[], object], seconds: float, payments: int = 0) -> None:
        """Give the work a process, with so much CPU time once it has made so many payments; 0 is no limit."""
        if (child := os.fork()) == 0:
            try:
                signal.alarm(200)
                made = itertools.count()

                def count() -> None:
                    if next(made) == payments:
                        signal.setitimer(signal.ITIMER_PROF, seconds)

                self.after_payment = count
                count()
                work()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        require(status in (0, -signal.SIGPROF), f"a process hung or broke, with status {status}")
        self.tally["kills"] += status != 0

    def attend(self, project: Project, run: str) -> None:
        while project.status(run).state == "running":  # by a program that is between fork and exec
            time.sleep(0.005)
        result = project.status(run)
        line = project.lookup(run)
        require(line and line.state == result.state, f"the index disagrees with the events of {run}")
        for prompt in result.prompts:
            if prompt.kind == "ask":
                project.answer(run, prompt.id, "French")
            elif prompt.kind == "doubt":
                acted = (prompt.args or {}).get("to") in self.paid()
                project.resolve(run, prompt.id, "done" if acted else "retry")


def code_plan(revised: bool) -> Plan:
    agent = {"writes": ["*.txt"], "check": [CHECK], "retries": 3}
    each = {"for_each": "['a', 'b', 'c']"}
    steps = [
        {"id": "fix", **each, **agent},
        {"id": "go", **each, "needs": ["fix"], "wait": "1h", "signal": "go"},
        {"id": "pay", **each, "needs": ["go"], "tool": "pay", "args": {"to": "{{ item }}"}},
        *[{"id": "more", **agent}] * revised,
    ]
    return Plan.from_dict({"title": "Together", "overlap": "merge", "on_failure": "stop", "steps": steps})


def landed(folder: Path, branch: str | None) -> list[str]:
    steps: list[str] = []
    for commit in git(folder, "rev-list", "--reverse", f"HEAD..{branch}").split():
        steps.append(git(folder, "log", "-1", "--format=%(trailers:key=Foreplan-Step,valueonly)", commit))
        require(not git(folder, "grep", "-e", "BROKEN", "-e", "^<<<<<<<", commit), f"red: {steps[-1]}")
        lines = git(folder, "show", f"{commit}:shared.txt").split()
        require(sorted(it[1:] for it in lines if it[0] == "@") == sorted({*steps}), f"lost: one of {steps}")
    return steps


def code(trial: Trial) -> None:
    folder, file, rng = trial.folder, trial.folder / "run.json", trial.rng
    (folder / "shared.txt").write_text("first\nlast\n")
    for command in (["init"], ["add", "--all"], ["commit", "--message", "Start"]):
        git(folder, *command)
    (folder / "shared.txt").write_text("uncommitted\n")
    config = {"agents": {"script": {"command": ["sh", "-c", AGENT]}}, "roles": {"executor": "script"}}
    code_plan(False).save(file)
    head, told, cancels = git(folder, "rev-parse", "HEAD"), set[str](), rng.random() < 0.25

    def steer(project: Project, wish: str) -> None:
        step = f"fix.{rng.choice('abc')}"
        if wish == "revisions":
            code_plan(True).save(file)
            project.approve(file)
        elif wish == "messages":
            project.tell("run", step, f"Dear {step}")
            told.add(step)
        elif wish == "redos":
            project.redo("run", step)
        elif wish == "cancels":
            project.cancel("run", wait=False)
        else:
            project.signal("run", "go")

    wishes = [*rng.sample(["revisions", "messages"], 2), "redos", "cancels" if cancels else "signals"]
    with trial.project(**config) as project:
        project.approve(file)
        for life in itertools.count():
            require(life < 60, f"deadlock: {wishes} are refused, or the run never ends")
            trial.live(lambda: trial.project(**config).run(file), rng.uniform(0.03, 0.15) * (life < LIVES))
            if not project.runs():
                continue
            trial.attend(project, "run")
            if (result := project.status("run")).state in ENDED:
                break
            if wishes[:1] == ["messages"] and result.steps["fix"].state == "done":
                wishes.pop(0)
            with suppress(ForeplanError, IndexError):  # it is too early for that, or all is said
                steer(project, wishes[0])
                trial.tally[wishes.pop(0)] += 1
        paid = [receipt.args["to"] for receipt in project.receipts("run")]
    steps = landed(folder, result.branch)
    require(result.state == ("cancelled" if cancels else "done"), f"blamed: {result.reason}")
    require(sorted(paid) == sorted(trial.paid()), f"hidden: only {paid} have receipts")
    if not cancels:
        require(len(paid) == 3 and sorted(steps) == ["fix.a", "fix.b", "fix.c", "more"], f"lost: {steps}")
        for step in told:
            require("told" in git(folder, "show", f"{result.branch}:{step}.txt"), f"unheard: {step}")
    checkout = git(folder, "rev-parse", "HEAD"), (folder / "shared.txt").read_text()
    require(checkout == (head, "uncommitted\n"), "the checkout has changed")


def policy(trial: Trial) -> None:
    def payments(*ids: str) -> Plan:
        steps = [
            {"id": id, "tool": "pay", "args": {"to": id + "{{ inputs.n }}"}, "after": ids[:at]}
            for at, id in enumerate(ids)
        ]
        return Plan.from_dict(
            {"title": "Pay", "on_failure": "stop", "inputs": [{"name": "n"}], "steps": steps}
        )

    # Counts span the journal, so each trial has accounts of its own.
    numbers = [f"{trial.base.name}-{number}" for number in range(8 * LIVES)]
    chain, rng, unsure = payments("a", "b", "c"), trial.rng, set[str]()
    with trial.project() as project:
        project.approve(chain)
        for life in range(LIVES):
            rows = [{"n": number} for number in numbers[life::LIVES]]
            limit = (
                (rng.uniform(0.001, 0.01), rng.randint(1, 12)) if life % 2 else (rng.uniform(0.01, 0.06), 0)
            )
            trial.live(lambda rows=rows: trial.project(lanes=2).batch(chain, rows), *limit)  # type: ignore[misc]
        for batch in project.batches():
            if rng.random() < 0.3:
                project.cancel_batch(batch.batch)
        for run in project.overview().runs:
            steps = project.status(run.id).steps
            unsure |= {id + run.inputs["n"] for id in steps if steps[id].state == "in_doubt"}
            trial.tally["runs left crashed"] += run.state == "interrupted"
            if run.state in ENDED and rng.random() < 0.2:
                with suppress(ForeplanError):  # its batch is unfinished
                    trial.tally["forgotten"] += len(project.forget(run.id).runs)
    counted, again = {*trial.paid(), *unsure}, payments("a")
    with trial.project(policy=[{"tool": "pay", "max_calls": 1, "same": ["to"]}]) as project:
        project.approve(again)
        for row in project.batch(again, [{"n": number} for number in numbers]).rows:
            account, refused = f"a{row.inputs['n']}", row.result and "max_calls" in row.result.reason
            require(refused == (account in counted), f"miscounted: {account}, refused: {refused}")
            trial.tally["refused"] += bool(refused)
    trial.paid()


def main() -> int:
    parser = campaign_options(__doc__, kills=200)
    parser.add_argument("kind", choices=["code", "policy"])
    parser.add_argument("--journal", help="the address of a Postgres database; SQLite by default")
    options = parser.parse_args()
    isolate()
    warm()
    tally, breach = Counter[str](), None
    while breach is None and tally["kills"] < options.kills:
        with tempfile.TemporaryDirectory(prefix="foreplan-together-", ignore_cleanup_errors=True) as base:
            os.environ["XDG_CACHE_HOME"] = f"{base}/cache"
            trial = Trial(Path(base), f"{options.seed} {tally['trials']}", options.journal, tally)
            try:
                (code if options.kind == "code" else policy)(trial)
            except Breach as error:
                breach = str(error)
            tally["trials"] += 1
    return report(tally, breach)


if __name__ == "__main__":
    sys.exit(main())
