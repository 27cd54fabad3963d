"""What a long history costs: the same commands with 100 ended runs, and with 100,000.

    python benchmarks/history.py [--runs 100000]

Each journal also has three runs that wait at a gate. One ended run of five steps is made by the engine,
and the others are copies of its rows. Each figure is processor time, the least of several rounds,
and a command's includes its start-up.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import apsw

from foreplan import Plan, Project, settings
from foreplan.journal import open_store

COPY = """
BEGIN;
CREATE TEMP TABLE copies AS
    WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < :runs)
    SELECT printf('run%06d', i) AS id FROM n;
INSERT INTO runs (project, id, name, family, state, summary, result)
    SELECT project, c.id, c.id, c.id, state, replace(summary, name, c.id), replace(result, name, c.id)
    FROM runs, copies c;
UPDATE runs SET ended = 1, changed = serial;
INSERT INTO events SELECT id, number, kind, body, format FROM copies CROSS JOIN events;
COMMIT;
"""


def build(folder, runs):
    steps = [{"id": f"s{n}", "run": "true"} for n in range(5)]
    plans = [Plan.from_dict({"title": "Job", "steps": s}) for s in (steps, [{"id": "a", "ask": "Well?"}])]
    with Project(folder, model="none") as project:
        for plan in plans:
            project.approve(plan, by="benchmark")
        assert project.run(plans[0], id="run000001").state == "done"
        with closing(apsw.Connection(str(folder / ".foreplan/journal.db"))) as db:
            db.execute(COPY, {"runs": runs}).fetchall()
        for n in range(3):
            assert project.run(plans[1], id=f"waiting{n}").state == "waiting"


def processor_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least(work, rounds):
    times = []
    for _ in range(rounds):
        began = processor_time()
        work()
        times.append(processor_time() - began)
    return min(times) * 1000


def command(folder, *words):
    env = {"FOREPLAN_MODEL": "none", "HOME": str(folder)}
    done = subprocess.run(
        [sys.executable, "-m", "foreplan", *words], cwd=folder, env=env, capture_output=True
    )
    assert done.returncode in (0, 3), done.stderr


def measure(folder, runs):
    build(folder, runs)
    with closing(open_store(settings.load(folder, {}))) as store:
        assert store.count(ended=True) == runs
        mark = store.changes()[1]

        def listing():
            return store.summaries(ended=False), store.summaries(ended=True, last=50), store.count()

        return {
            "The index: all open runs, the last 50 ended, and a count": least(listing, 50),
            "The index: an idle look for changes": least(partial(store.changes, mark), 50),
            "`foreplan status`": least(partial(command, folder, "status"), 5),
            "`foreplan resume --all`": least(partial(command, folder, "resume", "--all"), 5),
            "`foreplan status --json`, which prints every run": least(
                partial(command, folder, "status", "--json"), 2
            ),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=100_000)
    most = parser.parse_args().runs
    os.environ.pop("FOREPLAN_STATE", None)
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        small, large = measure(Path(few), 100), measure(Path(many), most)
    print(f"| Milliseconds | 100 runs | {most:,} runs |\n|---|--:|--:|")
    for name in small:
        print(f"| {name} | {small[name]:,.2f} | {large[name]:,.2f} |")


if __name__ == "__main__":
    main()
