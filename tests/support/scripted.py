"""A git project in which one shell script plays every role, driven through the API."""

import textwrap

from support.repos import git, make_repo
from support.runs import go, plan

from foreplan import Project

# The script sees $WHO, which is ROLE-STEP, and $N, which counts that one's calls from 1.
PRELUDE = """
WHO=$FOREPLAN_ROLE-$(echo $FOREPLAN_STEP | tr / _); N=$(($(ls "$OUT" | grep -c "^brief-$WHO-[0-9]*$") + 1))
cat > "$OUT/.$WHO"; mv "$OUT/.$WHO" "$OUT/brief-$WHO-$N"; BRIEF="$OUT/brief-$WHO-$N"
await() { while [ ! -e "$OUT/$1" ]; do sleep 0.02; done; }
accept() { echo '{"ok": true, "findings": []}'; exit; }
"""


class Scripted:
    def __init__(self, folder, files=()):
        self.root, self.out = make_repo(folder / "app", {"base.txt": "base\n", **dict(files)}), folder / "out"
        self.out.mkdir()

    def open(self, script, **config):
        (self.out / "agent.sh").write_text(f"OUT='{self.out}'{PRELUDE}{textwrap.dedent(script)}")
        agents = {"script": {"command": ["sh", str(self.out / "agent.sh")]}}
        self.config = {"agents": agents, "roles": {"planner": "script"}, **config}
        return self.reopen()

    def reopen(self):
        """As a new process would."""
        self.project = Project(self.root, **self.config)
        return self.project

    def run(self, script, *steps, config=(), **fields):
        self.result = go(
            self.open(script, **dict(config)), plan(*steps, **{"on_failure": "stop"} | fields), id="r"
        )
        return self.result

    def resume(self):
        self.result = self.reopen().resume("r")
        return self.result

    def briefs(self, who):
        found = sorted(self.out.glob(f"brief-{who}-*"), key=lambda it: int(it.name.rpartition("-")[2]))
        return [path.read_text() for path in found]

    def files(self):
        """Those that differ on the run's branch."""
        return git(self.root, "diff", "--name-only", "HEAD", self.result.branch).splitlines()

    def read(self, path):
        return git(self.root, "show", f"{self.result.branch}:{path}")


def writer(id, **fields):
    return {"id": id, "writes": [f"{id}.txt"], "retries": 0} | fields
