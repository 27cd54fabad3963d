"""A repository with a remote and a colleague, and a project whose planner and agents are scripted."""

import os
import textwrap
from pathlib import Path

from support.repos import commit, git, make_repo

from foreplan import Plan, Project

# Runs the script named for the planner, the reviewer, or the step, and keeps each brief.
AGENT = """\
name=$FOREPLAN_STEP
case $FOREPLAN_ROLE in planner | reviewer) name=$FOREPLAN_ROLE ;; esac
cat >"$1/$name.brief"
echo "$name" >>"$1/calls"
set -e
. "$1/$name"
"""
FILES = {"app.txt": "one\ntwo\nthree\n", "README.md": "Hello\n", ".gitignore": "plans/\n"}


def step(id, script, *writes, **fields):
    """A command that changes files."""
    return {"id": id, "title": f"Do {id}", "run": script, "effect": "idempotent", "writes": writes, **fields}


def adds(name, **fields):
    return step(name, f"echo {name} >{name}.txt", f"{name}.txt", **fields)


def plan(*steps, title="Work", **fields):
    return Plan.model_validate({"title": title, "on_failure": "stop", "steps": steps, **fields})


class Team:
    def __init__(self, base, files=None, settings=""):
        self.base, self.folder, self.scripts = base, base / "my projéct", base / "scripts"
        self.scripts.mkdir()
        self.script(agent=AGENT, calls="")
        command = f'["sh", "{self.scripts}/agent", "{self.scripts}"]'
        toml = f'{settings}\n[roles]\nplanner = "script"\n[agents.script]\ncommand = {command}\n'
        make_repo(self.folder, FILES | {"foreplan.toml": toml} | (files or {}))
        self.git("config", "user.name", "Ada")
        self.git("config", "user.email", "ada@example.com")
        self.project, self.remote = Project(self.folder), None

    def git(self, *args):
        return git(self.folder, *args)

    def script(self, **scripts):
        for name, text in scripts.items():
            (self.scripts / name).write_text(textwrap.dedent(text))

    def will_plan(self, *steps, **fields):
        (self.scripts / "reply").write_text(plan(*steps, **fields).text)
        self.script(planner=f'cat "{self.scripts}/reply"')

    def brief(self, name):
        return (self.scripts / f"{name}.brief").read_text()

    def calls(self):
        return (self.scripts / "calls").read_text().split()

    def hook(self, name, text, folder=".git/hooks"):
        path = self.folder / folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{textwrap.dedent(text)}")
        path.chmod(0o755)

    def add_remote(self, name="origin", url=None):
        """A bare repository, unless `url` is given. The first is the one that the colleague uses."""
        if url is None:
            git(self.base, "init", "-q", "--bare", "-b", "main", url := self.base / f"{name}.git")
        self.git("remote", "add", name, url)
        self.git("push", "-q", *["-u"] * (self.remote is None), name, "main")
        self.remote = self.remote or url
        return url

    def run(self, *steps, state="done", name="work", **fields):
        """Gives the id of a run on the branch foreplan/NAME."""
        path = self.folder / f"plans/{name}.md"
        path.parent.mkdir(exist_ok=True)
        plan(*steps, **fields).save(path)
        return self.carry_out(path, state)

    def follow(self, *steps, state="done", **fields):
        self.will_plan(*steps, **{"title": "More"} | fields)
        return self.carry_out(self.project.followup(self.project.runs()[0], "Do more").draft.path, state)

    def carry_out(self, path, state="done"):
        self.project.approve(path)
        result = self.project.run(path)
        assert result.state == state, result
        return result.run

    def colleague(self, branch="main"):
        """Their clone, at the remote's branch."""
        clone = self.base / "colleague"
        if not clone.exists():
            git(self.base, "clone", "-q", self.remote, clone)
        git(clone, "fetch", "-q")
        git(clone, "checkout", "-q", "--detach", f"origin/{branch}")
        return clone

    def push_as_colleague(self, files, branch="main", start=None):
        made = commit(clone := self.colleague(start or branch), files, "A colleague's change")
        git(clone, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return made

    def on_remote(self, branch="foreplan/work", remote=None):
        listed = self.git("ls-remote", remote or self.remote, f"refs/heads/{branch}")
        return listed.split()[0] if listed else None


def tool(name):
    """A file that .ci/install-forges provides."""
    path = Path(os.environ.get("FOREPLAN_TEST_FORGES", ""), name).absolute()
    if not (os.environ.get("FOREPLAN_TEST_FORGES") and path.exists()):
        raise LookupError("run .ci/install-forges DIR, and set FOREPLAN_TEST_FORGES=DIR")
    return path
