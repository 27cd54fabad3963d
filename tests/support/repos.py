"""Real git repositories, and a bench that takes steps through lanes and the merge queue without an engine."""

import asyncio
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Code, Outcome, Place, Trace
from foreplan.executors.judging import Judge
from foreplan.executors.lanes import LaneExecutor
from foreplan.executors.local import LocalExecutor
from foreplan.executors.placing import PlacingExecutor
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan
from foreplan.tools.toolbox import Toolbox
from foreplan.workspace.workspace import Workspace

IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.com")


def git(folder, *args):
    done = subprocess.run(["git", *IDENTITY, *map(str, args)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, files, message="Change"):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def make_repo(folder, files=None):
    """A repository on the branch `main`, with one commit and no identity."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    commit(folder, {"README.md": "Hello\n"} if files is None else files, "Start")
    return folder


def fingerprint(folder):
    """Every byte of a checkout, with its index and HEAD."""
    paths = [path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts]
    paths += [folder / ".git/index", folder / ".git/HEAD", folder / ".git/config"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Recording(Trace):
    def __init__(self):
        self.notes, self.holds, self.checks, self.landings = [], [], [], []

    def note(self, text):
        self.notes.append(text)

    def hold(self, reason):
        self.holds.append(reason)

    def checked(self, check, ok, evidence):
        self.checks.append((check, ok))


class Bench:
    """The agent of each step is a shell script. `reviewer` is one too; other keywords are [workspace]."""

    def __init__(self, root, *, run="demo", branch=True, reviewer=None, tools=(), secrets=None, **workspace):
        self.root, self.run, self.trace = root, run, Recording()
        agents = {"script": {"command": ["sh", "-c", 'eval "$SCRIPT"']}}
        roles = {"executor": "script"}
        if reviewer:
            agents["judge"], roles["reviewer"] = {"command": ["sh", "-c", reviewer]}, "judge"
        self.config = Config.model_validate({"workspace": workspace, "agents": agents, "roles": roles})
        tops = [folder for folder in (root, *root.parents) if (folder / ".git").is_dir()]
        self.state = tops[0] / ".git/foreplan" if tops else root / ".foreplan"
        self.workspace = Workspace(root, self.state, self.config.workspace, secrets=secrets)
        roster = Roster(self.config)
        local = LocalExecutor(Toolbox(root, self.config, tools), roster, self.config, self.state)
        lanes = LaneExecutor(local, self.workspace, roster)
        self.executor = PlacingExecutor(local, self.workspace.checkout.changes, lambda: lanes)
        self.judge = Judge(self.workspace, roster, self.config)
        self.code = branch if isinstance(branch, Code) else None
        if branch is True:
            self.start = self.workspace.prepare(run)
            self.workspace.open_branch(self.start.branch, self.start.base)
            self.code = Code(branch=self.start.branch, base=self.start.base)

    def attempt(self, script="", *, id="step", work=None, needs=None, token=None, timeout=60, **fields):
        step = Step(id=id.rpartition("/")[2], **fields)
        token = token or os.urandom(8).hex()
        return Attempt(
            run=self.run,
            id=id,
            step=step,
            plan=Plan(title="Demo", steps=(step,)),
            token=token,
            timeout=timeout,
            needs=needs or {},
            code=self.code and replace(self.code, work=work),
            place=Place(folder=Path(self.root), env={"SCRIPT": script}, marker=token),
            trace=self.trace,
        )

    async def phase(self, attempt, phase, **code):
        return await self.judge.execute(
            replace(attempt, phase=phase, code=attempt.code and replace(attempt.code, **code))
        )

    async def judged(self, attempt, acted):
        """Take the work through the phases that the scheduler would, from stacking to landing."""
        attempt, code, reviewed = replace(attempt, output=acted.output), {"work": acted.commit}, False
        while True:
            built = {}
            if attempt.code and attempt.step.writes:
                if (stacked := await self.phase(attempt, "stack", work=acted.commit)).result != "ok":
                    return stacked
                built, code["candidate"] = stacked.output, stacked.commit
            if built.get("conflicts"):
                return Outcome("rejected", reason=f"it conflicts with what has landed: {built['conflicts']}")
            if (checked := await self.phase(attempt, "verify", **code)).result != "ok":
                return replace(checked, output=None)
            if (attempt.step.accept or built.get("flagged")) and not reviewed:
                reviewed = await self.phase(attempt, "review", **code)
                if reviewed.result != "ok":
                    return reviewed
            if not code.get("candidate"):
                return Outcome()
            self.trace.landings.append(code["candidate"])
            if (landed := await self.phase(attempt, "land", landing=code["candidate"])).result != "moved":
                return landed

    async def carry(self, attempt):
        acted = await self.executor.execute(attempt)
        return await self.judged(attempt, acted) if acted.result == "ok" else acted

    def act(self, attempt):
        return asyncio.run(self.executor.execute(attempt))

    def verify(self, attempt, acted):
        return asyncio.run(self.judged(attempt, acted))

    def step(self, script="", **fields):
        """Act, then verify."""
        return asyncio.run(self.carry(self.attempt(script, **fields)))

    def tip(self):
        return git(self.root, "rev-parse", f"refs/heads/{self.code.branch}")

    def commits(self):
        """The id and the step of each commit that the branch has gained, oldest first."""
        shape = "--format=%H %(trailers:key=Foreplan-Step,valueonly,separator=%x2C)"
        lines = git(self.root, "log", "--reverse", shape, f"{self.code.base}..{self.tip()}").splitlines()
        return [line.partition(" ")[::2] for line in lines]

    def files(self, commit=None):
        listed = git(self.root, "ls-tree", "-r", "-z", "--name-only", "--full-tree", commit or self.tip())
        return listed.split("\0")[:-1]

    def read(self, path, commit=None):
        return git(self.root, "show", f"{commit or self.tip()}:{path}")

    def saved(self, path):
        """Every version of a file that a ref of Foreplan's holds."""
        refs = git(self.root, "for-each-ref", "--format=%(objectname)", "refs/foreplan/").split()
        return {self.read(path, ref) for ref in refs if path in self.files(ref)}
