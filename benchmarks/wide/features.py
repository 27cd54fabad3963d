"""What is timed. A feature is a generator: it sets a project up, yields, is timed, yields, and is checked.

It gets the interface to use as `ask`, and the size. What it sets up or checks goes through the API.
"""

import json
import os
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from foreplan import Plan, Project

from .interfaces import PLAN, RUN

TOOLS = """
from pathlib import Path
from foreplan import Failed, tool

async def reverse(n: int) -> None: ...

@tool(undo=reverse)
async def act(n: int) -> int:
    return n

@tool(effect="read")
async def look(n: int) -> int:
    return n

@tool(effect="read")
async def rows(n: int) -> list[dict]:
    return [{"id": i, "days": 40, "note": "Lorem ipsum " * 8} for i in range(n)]

@tool(effect="read")
async def flaky(n: int) -> int:
    if not Path("mended").exists():
        raise Failed("not yet")
    return n
"""
CHILD = {"title": "Child", "goal": "Look.", "steps": [{"id": "look", "tool": "look", "args": {"n": 1}}]}
CONFIG = f"""
tools = ["tools.py"]
lanes = 16
auto_approve_effort = "1000h"
roles = {{planner = "script", executor = "append"}}
agents.script.command = ["sh", "-c", {json.dumps(f"cat >/dev/null; echo '{json.dumps(CHILD)}'")}]
agents.append.command = ["sh", "-c", 'cat >/dev/null; echo changed >>"$FOREPLAN_STEP.txt"']
"""


@dataclass
class Feature:
    scene: Callable
    large: int
    unit: str
    requests: list[str]  # that an interface must offer
    real: str | None  # the folder of other people's files that it reads


FEATURES: dict[str, Feature] = {}


def feature(large, unit, requests, real=None):
    def add(scene):
        FEATURES[scene.__name__.strip("_")] = Feature(scene, large, unit, requests.split(), real)
        return scene

    return add


def configure(more=""):
    Path("tools.py").write_text(TOOLS)
    Path("foreplan.toml").write_text(CONFIG + more)


def write(steps, config="", approved=True, **rest):
    configure(config)
    Plan.from_dict({"title": "Job", "on_failure": "stop", "steps": steps, **rest}).save(PLAN)
    if approved:
        api("approve", PLAN)


def api(method, *args):
    with Project() as project:
        return getattr(project, method)(*args)


def calls(size, tool="act", **more):
    return [{"id": f"s{n}", "tool": tool, "args": {"n": n}, **more} for n in range(size)]


def graph(size, tool="act"):
    """Each step but the first needs up to three of the fifty before it, and reads one."""
    chance, steps = random.Random(int(os.environ["SEED"])), calls(size, tool)
    for n, step in enumerate(steps[1:], 1):
        needs = [f"s{chance.randrange(max(0, n - 50), n)}" for _ in range(3)]
        step |= {"needs": sorted(set(needs)), "args": {"n": f"{{{{ steps.{needs[0]} }}}}"}}
    return steps


def items(size, **step):
    listed = {"id": "rows", "tool": "rows", "args": {"n": size}}
    return [listed, {"id": "each", "for_each": "steps.rows", "max_items": size, **step}]


def stopped(state, steps, **rest):
    write(steps, **rest)
    assert api("run", PLAN).state == state


def done_steps():
    return sum(step.state == "done" for step in api("status", RUN).steps.values())


def running(ask, steps, config="", state="done", **rest):
    write(steps, config, **rest)
    yield
    assert ask.run() == state
    yield


ACT_ON_ITEM = {"tool": "act", "args": {"n": "{{ item.id }}"}}


@feature(200, "steps", "check")
def check(ask, size):
    write(graph(size), approved=False)
    yield
    ask.check()
    yield


@feature(200, "steps", "show approve")
def review(ask, size):
    write(graph(size), approved=False)
    yield
    ask.show()
    ask.approve()
    yield
    assert api("plans")[0].state == "approved"


@feature(100, "changed steps", "diff")
def diff(ask, size):
    write(graph(size))
    write(graph(size, "look"), approved=False)
    yield
    ask.diff()
    yield


@feature(100, "steps", "run")
def steps(ask, size):
    yield from running(ask, graph(size))


@feature(100, "steps", "run", real="dags")
def real_graphs(ask, size):
    """Recorded workflows, side by side, cut off at the size."""
    files = sorted(Path(os.environ["DATA"], "dags").glob("*-*.json"))
    random.Random(int(os.environ["SEED"])).shuffle(files)
    tasks = [(file, task) for file in files for task in json.loads(file.read_text())][:size]
    ids = {(file, task["id"]): f"s{n}" for n, (file, task) in enumerate(tasks)}
    needs = [[ids[file, it] for it in task["parents"] if (file, it) in ids] for file, task in tasks]
    yield from running(ask, [step | {"needs": it} for step, it in zip(calls(size), needs, strict=False)])


@feature(100, "calls", "run")
def policies(ask, size):
    policy = '[[policy]]\ntool = "act"\nafter = ["look"]\nrequire = "args.n >= after.look"\n'
    policy += f'max_calls = {size}\n[[policy]]\ntool = "act"\nmax_calls = 1\nsame = ["n"]\n'
    first = {"id": "first", "tool": "look", "args": {"n": 0}}
    yield from running(ask, [first, *calls(size, needs=["first"])], policy)


@feature(100, "gates", "run")
def open_gates(ask, size):
    yield from running(ask, calls(size, confirm=True), state="waiting")


@feature(100, "gates", "answer resume")
def one_answer(ask, size):
    stopped("waiting", calls(size, confirm=True))
    yield
    ask.answer("s1")
    assert ask.resume() == "waiting"
    yield
    assert done_steps() == 1


@feature(100, "gates", "attend")
def gates(ask, size):
    write(calls(size, confirm=True))
    yield
    assert ask.attend() == "done"
    yield


@feature(100, "questions", "attend")
def questions(ask, size):
    write(
        calls(size), questions=[{"id": f"q{n}", "text": "Which?", "blocks": [f"s{n}"]} for n in range(size)]
    )
    yield
    assert ask.attend() == "done"
    yield


@feature(100, "gates", "answer_all resume")
def bulk_gates(ask, size):
    stopped("waiting", items(size, confirm=True, **ACT_ON_ITEM))
    yield
    ask.answer_all("each")
    assert ask.resume() == "done"
    yield


@feature(100, "items", "run")
def for_each(ask, size):
    total = {"id": "total", "value": "steps.each.sum()"}
    yield from running(ask, [*items(size, when="item.days > 30", **ACT_ON_ITEM), total])


@feature(1000, "rows", "run")
def values(ask, size):
    value = "steps.rows.filter(r, r.days > 30).sortBy(r, -r.id).map(r, r.id).distinct().sum()"
    yield from running(ask, [items(size)[0], {"id": "total", "value": value}])


@feature(100, "waits", "signal resume")
def waits(ask, size):
    write(items(size, wait="14d", signal="paid"))
    yield
    assert ask.run() == "waiting"
    ask.signal("paid")
    assert ask.resume() == "done"
    yield


@feature(10, "child plans", "run")
def children(ask, size):
    planners = [{"id": f"c{n}", "role": "planner", "instructions": "Look."} for n in range(size)]
    yield from running(ask, planners, 'auto_approve = "all"\n')


@feature(100, "changed steps", "approve resume")
def revisions(ask, size):
    gate = {"id": "gate", "tool": "look", "args": {"n": 0}, "confirm": True}
    stopped("waiting", [gate, *calls(size, needs=["gate"])])
    write([gate | {"confirm": False}, *calls(size, "look", needs=["gate"])], approved=False)
    assert api("run", PLAN).state == "waiting"
    yield
    ask.approve(RUN)
    assert ask.resume() == "done"
    yield


@feature(100, "failed steps", "retry")
def retry(ask, size):
    stopped("failed", calls(size, "flaky"))
    Path("mended").touch()
    yield
    assert ask.retry() == "done"
    yield


@feature(100, "steps", "redo resume")
def redo(ask, size):
    stopped("done", graph(size, "look"))
    yield
    ask.redo("s0")
    assert ask.resume() == "done"
    yield


@feature(100, "gates", "cancel")
def cancel(ask, size):
    stopped("waiting", calls(size, confirm=True))
    yield
    ask.cancel()
    yield
    assert api("status", RUN).state == "cancelled"


@feature(50, "receipts", "undo")
def undo(ask, size):
    stopped("done", graph(size))
    yield
    ask.undo()
    yield
    assert sum(bool(receipt.undone_at) for receipt in api("receipts", RUN)) == size


def table(size):
    write(
        [{"id": "s", "tool": "act", "args": {"n": "{{ inputs.n }}"}}],
        inputs=[{"name": "n", "type": "number"}],
    )
    Path("rows.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(size)))


@feature(20, "rows", "batch")
def batches(ask, size):
    table(size)
    yield
    ask.batch("rows.csv")
    yield
    assert [run.state for run in api("overview").runs] == ["done"] * size


@feature(3, "goals", "queue")
def queue(ask, size):
    configure()
    Path("goals.txt").write_text("".join(f"Look at {n}\n" for n in range(size)))
    yield
    ask.queue("goals.txt")
    yield
    assert [run.state for run in api("overview").runs] == ["done"] * size


@feature(2, "commits", "attend")
def landing(ask, size):
    changes = [{"id": f"s{n}", "writes": [f"s{n}.txt"], "check": ["true"]} for n in range(size)]
    write(changes, approved=False)
    who = "-c user.name=Benchmark -c user.email=benchmark@example.com"
    subprocess.run(f"git init -q && git add -A && git {who} commit -qm Start", shell=True, check=True)
    yield
    assert ask.attend() == "done"
    yield


@feature(100, "tasks", "import_")
def import_(ask, size):
    chance = random.Random(int(os.environ["SEED"]))
    lines = [
        f"- [ ] T{n:04} {chance.choice(['[P] ', ''])}Add part {n} in src/part{chance.randrange(size)}.py"
        + (f" (depends on T{chance.randrange(1, n):04})" if n > 1 and chance.random() < 0.3 else "")
        for n in range(1, size + 1)
    ]
    configure()
    Path("tasks.md").write_text("\n".join(["# Tasks\n\n## Phase 1: All\n", *lines]))
    yield
    ask.import_("tasks.md")
    yield
    assert len(Plan.load(next(Path("plans").iterdir())).steps) == size


@feature(4, "files", "import_", real="plans")
def real_imports(ask, size):
    """The same four lists again and again, so that the job grows with the size."""
    files = sorted(Path(os.environ["DATA"], "plans").glob("[fkos]*/*.md"))
    files = random.Random(int(os.environ["SEED"])).sample(files, 4)
    configure()
    yield
    for n in range(size):
        ask.import_(str(files[n % 4]))
    yield
    assert len(list(Path("plans").iterdir())) == size


@feature(100, "steps", "status log")
def status(ask, size):
    stopped("done", graph(size))
    yield
    ask.status()
    ask.log("s1")
    yield


@feature(100, "receipts", "receipts")
def receipts(ask, size):
    stopped("done", graph(size))
    yield
    ask.receipts()
    yield


@feature(100, "steps", "report")
def reports(ask, size):
    stopped("done", graph(size))
    yield
    ask.report(RUN)
    yield


@feature(20, "runs", "overview")
def history(ask, size):
    table(size)
    api("batch", PLAN, "rows.csv")
    yield
    ask.overview()
    if hasattr(ask, "report"):
        ask.report()
    yield
