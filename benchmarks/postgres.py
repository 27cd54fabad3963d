"""Foreplan's Postgres journal beside DBOS and LangGraph's Postgres saver, and what failover and waiting cost.

    pip install -e ".[postgres]" --group peers
    .ci/install-postgres /tmp/postgres
    FOREPLAN_TEST_POSTGRES=/tmp/postgres python benchmarks/postgres.py [speed] [failover] [idle] [--rounds 3]

It starts a server of its own, with fsync on, and reaches it through a socket. The engines take turns. Each
measurement has a process and a database of its own, and follows a warm-up. CPU is the client's alone.
"""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres import Server

done = []  # what really ran
CONNECTIONS = 20  # for the peers' pools


async def work() -> None:
    done.append(1)


def work_sync() -> None:
    done.append(1)


def chain(steps, tool="work"):
    from foreplan import Plan

    listed = [{"id": f"s{n}", "tool": tool, "needs": [f"s{n - 1}"] if n else []} for n in range(steps)]
    return Plan.from_dict({"title": "Benchmark", "steps": listed})


# An engine takes a database and a run's length. It gives a function that carries out the named runs at once.


def foreplan(url, steps, function=work):
    from foreplan import Project, tool

    plan, tools = chain(steps), [tool(name="work")(function)]
    project = Project(".", tools=tools, model="none", lanes=256, journal=url)
    project.approve(plan, by="benchmark")

    async def run(ids):
        await asyncio.gather(*(project.arun(plan, id=id) for id in ids))

    return lambda ids: asyncio.run(run(ids))


def foreplan_sync_api(url, steps):
    """For one run only. Its async tools share Foreplan's loop, so they make no hop."""
    from foreplan import Project, tool

    plan = chain(steps)
    project = Project(".", tools=[tool(work)], model="none", lanes=256, journal=url)
    project.approve(plan, by="benchmark")
    return lambda ids: project.run(plan, id=ids[0])


def open_dbos(url):
    from dbos import DBOS

    config = {"name": "bench", "system_database_url": url, "sys_db_pool_size": CONNECTIONS}
    DBOS(config=config | {"log_level": "ERROR"})
    return DBOS


def dbos(url, steps, threads):
    DBOS = open_dbos(url)
    step = DBOS.step()(work_sync)

    @DBOS.workflow()
    def flow():
        for _ in range(steps):
            step()

    DBOS.launch()
    return lambda ids: list(ThreadPoolExecutor(threads).map(lambda id: flow(), ids))


def dbos_async(url, steps):
    DBOS, loop = open_dbos(url), asyncio.new_event_loop()
    step = DBOS.step()(work)

    @DBOS.workflow()
    async def flow():
        for _ in range(steps):
            await step()

    async def run(ids):
        await asyncio.gather(*(flow() for _ in ids))

    DBOS.launch()
    return lambda ids: loop.run_until_complete(run(ids))


def langgraph(url, steps, threads):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.func import entrypoint, task
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    saver, step = PostgresSaver(ConnectionPool(url, max_size=CONNECTIONS, kwargs=options)), task(work_sync)
    saver.setup()

    @entrypoint(checkpointer=saver)
    def flow(_):
        for _ in range(steps):
            step().result()

    def run(id):
        flow.invoke(0, {"configurable": {"thread_id": id}}, durability="sync")

    return lambda ids: list(ThreadPoolExecutor(threads).map(run, ids))


ENGINES = {
    "Foreplan, `arun`, async tools": foreplan,
    "Foreplan, `arun`, sync tools": partial(foreplan, function=work_sync),
    "Foreplan, `run`, async tools": foreplan_sync_api,
    "DBOS, 2 threads": partial(dbos, threads=2),  # of 1, 2, 4, 8 and 20, the fastest on two cores
    "DBOS, 8 threads": partial(dbos, threads=8),
    "DBOS, async": dbos_async,
    "LangGraph, functional API, 2 threads": partial(langgraph, threads=2),
}
SHAPES = {"Chain of 2,000": (1, 2000), "1,000 runs of 5": (1000, 5)}


def measure(engine, url, runs, steps):
    run = ENGINES[engine](url, steps)
    run([f"warm-{n}" for n in range(min(runs, 20))])
    done.clear()
    began, used = time.perf_counter(), time.process_time()
    run([f"run-{n}" for n in range(runs)])
    seconds = [time.perf_counter() - began, time.process_time() - used]
    assert len(done) == runs * steps, f"{engine} ran {len(done)} steps"
    return seconds


def speed(server, folder, options):
    found, engines = {}, [engine for engine in ENGINES if options.only in engine]
    for shape, _, engine in itertools.product(SHAPES, range(options.rounds), engines):
        if SHAPES[shape][0] == 1 or ENGINES[engine] is not foreplan_sync_api:
            given = json.dumps([engine, server.url(server.database()), *SHAPES[shape]])
            printed = subprocess.check_output([sys.executable, __file__, "--one", given], cwd=folder)
            found.setdefault((engine, shape), []).append(json.loads(printed.splitlines()[-1]))
            print(shape, engine, found[engine, shape][-1], f"load {os.getloadavg()[0]:.1f}", file=sys.stderr)
    print(f"| Engine | {' | '.join(f'{shape}: s | CPU s' for shape in SHAPES)} |\n|---|--:|--:|--:|--:|")
    for engine in engines:
        columns = (zip(*found.get((engine, shape), [(0, 0)]), strict=True) for shape in SHAPES)
        cells = (statistics.median(column) for pair in columns for column in pair)
        print(f"| {engine} | {' | '.join(f'{cell:.2f}' if cell else '' for cell in cells)} |")
    for (ours, shape), times in found.items() if not options.only else ():
        if ours.startswith("Foreplan"):
            peers = [found[engine, shape] for engine in engines if not engine.startswith("Foreplan")]
            ratios = sorted(min(theirs)[0] / mine[0] for mine, *theirs in zip(times, *peers, strict=True))
            span = f"{statistics.median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})"
            print(f"{ours}, {shape}: {span} times the fastest peer of the same round")


def command(folder, url, *words):
    env = os.environ | {"FOREPLAN_JOURNAL": url, "FOREPLAN_MODEL": "none"}
    return psutil.Popen(
        [sys.executable, "-m", "foreplan", *words],
        cwd=folder,
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def wait_for(condition):
    while not condition():
        time.sleep(0.01)


def failover(server, folder, options):
    """From SIGKILL to the start of the step's next attempt, in another checkout."""
    from foreplan import Plan, Project

    steps = [{"id": "a", "run": "touch began && sleep $(cat pause)", "effect": "idempotent"}]
    for lease in (5, 30):
        seconds = []
        for round in range(options.rounds):
            url, (a, b) = server.url(server.database()), (folder / f"{it}{lease}-{round}" for it in "ab")
            for checkout, pause in ((a, 3 + lease / 4), (b, 0)):
                checkout.mkdir()
                (checkout / "foreplan.toml").write_text(f"lease = {lease}")
                (checkout / "pause").write_text(str(pause))
                Plan.from_dict({"title": "Benchmark", "steps": steps}).save(checkout / "plan.md")
            with Project(a, journal=url) as project:
                project.approve(a / "plan.md", by="benchmark")
            watcher, owner = command(b, url, "resume", "--all", "--watch"), command(a, url, "run", "plan.md")
            wait_for((a / "began").exists)  # its lease is new, which is the worst case
            owner.kill()
            killed = time.perf_counter()
            wait_for((b / "began").exists)
            seconds.append(time.perf_counter() - killed)
            watcher.terminate()
            psutil.wait_procs([owner, watcher])
        print(f"Failover with a lease of {lease} s: {', '.join(f'{it:.2f}' for it in seconds)} s")


def idle(server, folder, options):
    """One real run waits for a signal, and the database makes copies of it."""
    from foreplan import Plan, Project

    database, plan = (
        server.database(),
        {"title": "Benchmark", "steps": [{"id": "a", "wait": "30d", "signal": "go"}]},
    )
    with Project(folder, journal=server.url(database)) as project:
        project.approve(Plan.from_dict(plan), by="benchmark")
        project.run(Plan.from_dict(plan), id="original")
        columns, copies = "state, asleep, wake_at, root_digest", f"generate_series(2, {options.waiting}) n"
        server.sql(
            database,
            f"""INSERT INTO foreplan.runs (project, id, name, family, summary, {columns})
            SELECT project, 'r' || n, 'r' || n, 'r' || n, replace(summary, 'original', 'r' || n), {columns}
            FROM foreplan.runs, {copies};
            INSERT INTO foreplan.events SELECT 'r' || n, number, kind, body, format
            FROM foreplan.events, {copies}""",
        )
        watcher = command(folder, server.url(database), "resume", "--all", "--watch")
        postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
        time.sleep(10)
        backends = [it for it in postmaster.children() if f"postgres {database} " in " ".join(it.cmdline())]

        def used():
            return [sum(sum(it.cpu_times()[:2]) for it in group) for group in ([watcher], backends)]

        before = used()
        time.sleep(30)
        ours, servers = ((now - then) / 30 for now, then in zip(used(), before, strict=True))
        project.signal(last := f"r{options.waiting}", "go", by="benchmark")
        signalled = time.perf_counter()
        wait_for(lambda: project.lookup(last).ended)
        woken = time.perf_counter() - signalled
        watcher.terminate()
        watcher.wait()
    print(
        f"{options.waiting:,} waiting runs: the watcher takes {ours:.2%} of a core, its queries {servers:.2%}"
    )
    print(f"From a signal to the end of its run: {woken:.2f} s")


def main():
    parts = {part.__name__: part for part in (speed, failover, idle)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--waiting", type=int, default=100_000)
    parser.add_argument("--only", default="", help="measure the engines whose names hold this")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*json.loads(options.one))), flush=True)
        os._exit(0)  # the peers' pools would linger
    server = Server()
    with (server.folder / "data/postgresql.conf").open("a") as file:
        file.write("fsync = on\nshared_buffers = 128MB\n")
    try:
        server.start()
        for name in options.parts:
            with tempfile.TemporaryDirectory() as folder:
                parts[name](server, Path(folder), options)
            print(f"Load average: {os.getloadavg()[0]:.1f}\n", flush=True)
    finally:
        server.remove()


if __name__ == "__main__":
    main()
