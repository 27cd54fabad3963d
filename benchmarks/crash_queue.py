"""Kills runs of code work with SIGKILL while the merge queue is busy, and audits the branch with git alone.

    python benchmarks/crash_queue.py --kills 200

Each run has five steps that share files, under `overlap: merge`. Some of their first attempts fail the
check, and some conflict. The agents are scripts. Kills fall as in crashes.py.
"""

import itertools
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from crash_world import isolate
from crashes import RUN, Breach, Kill, arm, campaign_options, report, warm

from foreplan import Plan, Project

STEPS, KILLS_A_RUN = 5, 8
CHECK = "! grep -r BROKEN -- *.txt"
# It goes on from its earlier work, as an agent does: it resolves a conflict, and mends what it broke.
AGENT = """
cat > /dev/null; me=$FOREPLAN_STEP
sed -i '/^[<=>]\\{7\\}/d' shared.txt
grep -qx $me shared.txt || sed -i "${LINE}a $me" shared.txt
if [ -n "$FAULTY" ] && [ ! -s $me.txt ]; then echo BROKEN > $me.txt; else echo sound > $me.txt; fi
"""


def git(folder: Path, *args: str) -> str:
    identity = ("-c", "user.name=Campaign", "-c", "user.email=campaign@example.com")
    return subprocess.run(
        ["git", *identity, *args], cwd=folder, text=True, capture_output=True
    ).stdout.strip()


def live(folder: Path, seed: str) -> None:
    rng = random.Random(seed)
    traits = "".join(
        f"s{n}) LINE={rng.choice((1, 1, 20, 40))}; FAULTY={rng.choice(('', '', 'yes'))};; "
        for n in range(STEPS)
    )
    agents = {"script": {"command": ["sh", "-c", f"case $FOREPLAN_STEP in {traits} esac{AGENT}"]}}
    steps = [{"id": f"s{n}", "writes": ["*.txt"], "check": [CHECK], "retries": 1} for n in range(STEPS)]
    plan = Plan.from_dict({"title": "Queue", "overlap": "merge", "on_failure": "stop", "steps": steps})
    project = Project(folder, agents=agents, roles={"executor": "script"}, lanes=rng.choice((2, 5)))
    if not project.runs():
        project.approve(plan, by="script")
    while (result := project.run(plan, id=RUN)).prompts:  # it has crashed so often that it asks
        project.resolve(RUN, result.prompts[0].id, "retry", by="script")
    if result.state != "done":
        raise Breach(f"blamed: the run is {result.state}: {result.reason}")


def killed(folder: Path, seed: str, kill: Kill | None) -> bool:
    """Give the run one process. False if it reached its end before the kill."""
    ear, alarm = os.pipe()
    if (child := os.fork()) == 0:
        try:
            if kill:
                arm(kill, alarm)
            live(folder, seed)
            os._exit(0)
        except BaseException:
            (folder.parent / "error").write_text(traceback.format_exc())
        finally:
            os._exit(1)
    os.close(alarm)
    hung = not select.select([ear], [], [], 120)[0]
    if hung or (kill and os.read(ear, 1) and not select.select([ear], [], [], kill.delay)[0]):
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(ear)
    if hung or status == 1:
        raise Breach("deadlock" if hung else (folder.parent / "error").read_text())
    with Project(folder) as project:
        while project.runs() and project.status(RUN).state == "running":  # a child between fork and exec
            time.sleep(0.005)
    return status != 0


def audit(folder: Path) -> list[str]:
    """The steps that have landed. Each commit must be green, and hold the lines of all before it."""
    landed = []
    for commit in git(folder, "rev-list", "--reverse", f"HEAD..foreplan/{RUN}").split():
        step = git(folder, "log", "-1", "--format=%(trailers:key=Foreplan-Step,valueonly)", commit)
        if step in landed:
            raise Breach(f"repeated: {step} landed twice")
        landed.append(step)
        if git(folder, "grep", "-e", "BROKEN", "-e", "^<<<<<<<", commit):
            raise Breach(f"red: the commit of {step} fails its check, or holds a conflict")
        lines = git(folder, "show", f"{commit}:shared.txt").split("\n")
        if sorted(line for line in lines if line.startswith("s")) != sorted(landed):
            raise Breach(f"lost: the commit of {step} does not hold just the lines of {landed}")
    return landed


def trial(folder: Path, seed: str, most: int, tally: Counter[str]) -> None:
    folder.mkdir()
    (folder / "shared.txt").write_text("".join(f"line {number}\n" for number in range(60)))
    for command in (["init"], ["add", "--all"], ["commit", "--message", "Start"]):
        git(folder, *command)
    rng = random.Random(f"kills {seed}")
    for life in itertools.count():
        kill = Kill(
            rng.choice(("before", "after", "random")), rng.randint(3, 14), rng.uniform(0, 0.05), False
        )
        if not killed(folder, seed, kill if life < most else None):
            break
        tally["kills"] += 1
        audit(folder)
    if len(audit(folder)) != STEPS:
        raise Breach("lost: the run is done, and a step has not landed")
    with Project(folder) as project:
        story = [entry.text for entry in project.log(RUN).entries]
    tally["runs"] += 1
    tally["conflicts"] += sum(text.startswith("the work conflicts") for text in story)
    tally["failed checks"] += sum(text.startswith("check failed") for text in story)


def main() -> int:
    options = campaign_options(__doc__, kills=200).parse_args()
    isolate()
    warm()
    tally, breach = Counter[str](), None
    while breach is None and (left := options.kills - tally["kills"]) > 0:
        with tempfile.TemporaryDirectory(prefix="foreplan-queue-", ignore_cleanup_errors=True) as base:
            os.environ["XDG_CACHE_HOME"] = f"{base}/cache"
            try:
                trial(Path(base, "project"), f"{options.seed} {tally['runs']}", min(left, KILLS_A_RUN), tally)
            except Breach as error:
                breach = str(error)
    return report(tally, breach)


if __name__ == "__main__":
    sys.exit(main())
