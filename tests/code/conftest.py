import os
import shlex
import textwrap
from contextlib import suppress

import psutil
import pytest
from support.cli import until
from support.forked import Forked
from support.repos import commit, git, make_repo

from foreplan.errors import ForeplanError
from foreplan.workspace import sandbox

BRANCH = "foreplan/work"

# Runs the script named for the planner, the judge of `accept`, or the step.
AGENT = """\
BRIEF=$(cat)
MARKS=$1/../marks
told() { case $BRIEF in *"$1"*) ;; *) echo "the brief lacks: $1" >&2; exit 9 ;; esac; }
await() { until [ -e "$MARKS/$1" ]; do sleep 0.02; done; }
mark() { echo "${2-}" >"$MARKS/.$1"; mv "$MARKS/.$1" "$MARKS/$1"; }
name=${FOREPLAN_STEP##*/}
[ "$FOREPLAN_ROLE" = planner ] && name=planner
case $BRIEF in "You are the reviewer of"*) name=judge ;; esac
set -e
. "$1/$name"
"""


class Shop(Forked):
    """A repository with the plan `plans/work.md`, whose agents are shell scripts kept outside it."""

    def __init__(self, base):
        super().__init__(base / "my projéct", SHOP=str(base))
        self.scripts, self.marks = base / "scripts", base / "marks"
        for folder in (self.scripts, self.marks):
            folder.mkdir()
        self.agents(agent=AGENT)
        command = f'["sh", "{self.scripts}/agent", "{self.scripts}"]'
        self.toml = f'[roles]\nplanner = "script"\n[agents.script]\ncommand = {command}\n'
        make_repo(self.folder)
        self.configure()

    def configure(self, top="", workspace="", roles=None):
        text = f"{top}\n{roles or self.toml}\n[workspace]\n{workspace}\n"
        commit(self.folder, {"foreplan.toml": text}, "Configure")

    def agents(self, **scripts):
        for name, text in scripts.items():
            (self.scripts / name).write_text(textwrap.dedent(text))

    def plan(self, steps, on_failure="stop", **scripts):
        self.agents(**scripts)
        self.write(
            "plans/work.md", f"# Work\n\n- on_failure: {on_failure}\n\n## Steps\n{textwrap.dedent(steps)}"
        )

    def run(self, code=0):
        return self("run", "plans/work.md", "--yes", "--json", code=code).json

    def running(self):
        return self.start("run", "plans/work.md", "--yes")

    def step(self, id, run="work"):
        """How `status` shows a step; empty until the run exists."""
        ran = self("status", run, "--json", code=None)
        return {} if ran.code else next(step for step in ran.json["steps"] if step["id"] == id)

    def marked(self, name):
        until((self.marks / name).exists)
        return (self.marks / name).read_text().strip()

    def git(self, line):
        return git(self.folder, *shlex.split(line))

    def landed(self, branch=BRANCH):
        """The steps that have a commit on the branch, oldest first."""
        return self.git(
            f"log --reverse '--format=%(trailers:key=Foreplan-Step,valueonly)' main..{branch}"
        ).split()

    def read(self, path, ref=BRANCH):
        return self.git(f"show {ref}:{path}")

    def saved(self, path):
        """Every version of a file that a ref of Foreplan's holds."""
        refs = self.git("for-each-ref --format=%(objectname) refs/foreplan/").split()
        return {self.read(path, ref) for ref in refs if self.git(f"ls-tree {ref} {path}")}


@pytest.fixture
def bubblewrap(clean_environment):
    try:
        sandbox.require()
    except ForeplanError as error:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)(str(error))


@pytest.fixture
def shop(tmp_path):
    yield Shop(tmp_path)
    for process in psutil.process_iter():  # what this test started, if it failed before they ended
        with suppress(psutil.Error):
            if process.environ().get("SHOP") == str(tmp_path):
                process.kill()
