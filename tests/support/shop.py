"""A plan's steps as commands, as tools or inside a child plan, run by the real engine in a folder."""

import os
import signal
import subprocess
from functools import partial

from support.runs import go, plan, python, step, wait_until

from foreplan import ABSENT, Context, Project, tool
from foreplan.testing import ScriptedApprover, ScriptedPlanner

# Put in a command, it kills Foreplan the first time that it is reached.
CRASH = '{ [ -e crashed ] || { touch crashed; kill -9 "$(cat pid)"; }; }'


def _shell(ctx, command, output=""):
    env = os.environ | {"FOREPLAN_OUTPUT": str(output)}
    return subprocess.run(command, shell=True, cwd=ctx.folder, env=env, capture_output=True, text=True)


def _act(ctx: Context, run: str, undo: str = "", probe: str = "", given: str | None = "") -> str:
    done = _shell(ctx, f"given='{given}'; {run}")
    done.check_returncode()
    return done.stdout.strip()


def _undo(ctx: Context, undo: str, output: str, **args):
    _shell(ctx, undo, output).check_returncode()


def _probe(ctx: Context, probe: str, **args):
    found = _shell(ctx, probe)
    return ABSENT if found.returncode else found.stdout.strip() or True


def _name(effect, undo, probe):
    return effect + "_undo" * bool(undo) + "_probe" * bool(probe)


TOOLS = [
    tool(_act, name=_name(effect, undo, probe), effect=effect, undo=undo, probe=probe)
    for effect, undos, probes in (
        ("once", (None, _undo), (None, _probe)),
        ("idempotent", (None, _undo), (None,)),
        ("read", (None,), (None,)),
    )
    for undo in undos
    for probe in probes
]


def sh(id, run=None, **fields):
    """A step that runs a command. By default it only notes that it ran."""
    return step(id, run=run or f"echo {id} >> log", **{"retries": 0} | fields)


def _as_tool(step):
    if "run" not in step:
        return step
    args = {name: step.pop(name) for name in ("run", "undo", "probe") if name in step} | step.get("args", {})
    return step | {
        "tool": _name(step.pop("effect", "once"), args.get("undo"), args.get("probe")),
        "args": args,
    }


def _as_tools(steps):
    return [{k: v for k, v in _as_tool(dict(it)).items() if k != "effect"} for it in steps]


class Shop:
    """`form` says how the steps are given: as "commands", as "tools", or as commands in a "child" plan."""

    def __init__(self, folder, form):
        self.folder, self.form, self.run = folder, form, "run"
        self.prefix = "part/" if form == "child" else ""
        self.project = Project(folder, tools=TOOLS)
        self.status = partial(self.project.status, "run")

    def start(self, *steps, given=None, **fields):
        if self.form != "child":
            steps = _as_tools(steps) if self.form == "tools" else steps
            return self._start(plan(*steps, **{"on_failure": "stop"} | fields), given)
        child, approver = plan(*steps, **fields), ScriptedApprover({"child": True}, default=None)
        self.project = Project(self.folder, planner=ScriptedPlanner(child), approver=approver)
        top = plan(step("part", role="planner", title="Plan it"), on_failure="stop", inputs=child.inputs)
        return self._start(top, given)

    def _start(self, top, given):
        return go(self.project, top, inputs=given, id="run")

    def resume(self):
        return self.project.resume("run")

    def answer(self, id, value=True):
        self.project.answer("run", self.prefix + id, value)
        return self.resume()

    def resolve(self, id, verdict, **output):
        self.project.resolve("run", self.prefix + id, verdict, **output)
        return self.resume()

    def redo(self, id):
        self.project.redo("run", self.prefix + id)
        return self.resume()

    def crash(self, call="resume('run')"):
        """Make the call in a process of its own, which a step is to kill."""
        code = f"""
            import os, sys
            sys.path.insert(0, sys.argv[1])
            from support.shop import TOOLS, Project
            with open("pid", "w") as file:
                file.write(str(os.getpid()))
            Project(tools=TOOLS).{call}"""
        process = python(self.folder, code, os.path.dirname(os.path.dirname(__file__)))
        assert process.wait(60) == -signal.SIGKILL
        wait_until(lambda: self.status().state == "interrupted")

    def state(self, id):
        return self.status().steps[self.prefix + id].state

    @property
    def asks(self):
        """The kind and the step of each open prompt."""
        return [(it.kind, it.id.removeprefix(self.prefix)) for it in self.status().prompts]

    @property
    def reason(self):
        return self.status().reason.replace("part/", "")

    @property
    def log(self):
        return self.read("log").split()

    def read(self, name):
        return (self.folder / name).read_text() if self.has(name) else ""

    def has(self, name):
        return (self.folder / name).exists()

    def write(self, name, text=""):
        (self.folder / name).write_text(text)
