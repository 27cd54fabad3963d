"""Foreplan against LangGraph and DBOS, each at its best durable setting: SQLite, WAL, synchronous=FULL.

    pip install -e . --group peers
    python benchmarks/peers.py [--steps 2000] [--rounds 5] [--fresh]

The engines take turns, since a disk's commit rate drifts. Each measurement has a process and a database
of its own, and follows a small warm-up. Only the run is timed: not imports, nor building the workflow.
"""

import argparse
import asyncio
import itertools
import json
import math
import operator
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Annotated, TypedDict

# A graph maps each step to its parents and the seconds that it sleeps, parents first.


def chain(size, seed):
    return {f"s{n}": ([f"s{n - 1}"] if n else [], 0) for n in range(size)}


def fan_out(size, seed):
    return {f"s{n}": ([], 0) for n in range(size)}


def skewed(size, seed):
    """Six layers of ten log-normal sleeps with a mean of 0.1 s, each with one or two parents."""
    draw, graph = random.Random(seed), {}
    for layer, n in itertools.product(range(6), range(10)):
        parents = [f"s{layer - 1}_{p}" for p in draw.sample(range(10), draw.randint(1, 2))] if layer else []
        graph[f"s{layer}_{n}"] = (parents, draw.lognormvariate(math.log(0.1) - 0.5, 1))
    return graph


def critical_path(graph):
    ends = {}
    for id, (parents, seconds) in graph.items():
        ends[id] = seconds + max((ends[parent] for parent in parents), default=0)
    return max(ends.values())


# An engine takes a graph and a folder, and gives the function to time. `done` counts what really ran.

done = []
SHORT_WAL = "PRAGMA wal_autocheckpoint = 128"  # as Foreplan sets it, so every engine gets it


async def work(seconds: float) -> None:
    if seconds:
        await asyncio.sleep(seconds)
    done.append(1)


def work_sync(seconds: float) -> None:
    if seconds:
        time.sleep(seconds)
    done.append(1)


async def count(number: int) -> int:
    done.append(1)
    return number + 1


def durable(folder):
    db = sqlite3.connect(folder / "db", isolation_level=None, check_same_thread=False)
    db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {SHORT_WAL}")
    return db


def bare_commits(graph, folder):
    db = durable(folder)
    db.execute("CREATE TABLE steps (id)")
    return lambda: [(db.execute("INSERT INTO steps VALUES (?)", [id]), work_sync(0)) for id in graph]


def foreplan(graph, folder, function=work):
    from foreplan import Plan, Project, tool

    steps = [
        {"id": id, "tool": "work", "args": {"seconds": seconds}, "needs": parents}
        for id, (parents, seconds) in graph.items()
    ]
    plan = Plan.from_dict({"title": "Benchmark", "steps": steps})
    project = Project(folder, tools=[tool(name="work")(function)], model="none", lanes=256)
    project.approve(plan, by="benchmark")
    return lambda: project.run(plan)


def foreplan_guarded(graph, folder):
    """Each step takes its argument from the last, has a condition on it, and passes a policy that counts."""
    from foreplan import Plan, Project, tool

    steps = [
        {
            "id": id,
            "tool": "count",
            "args": {"number": f"{{{{ steps.{last[0]} }}}}"},
            "when": f"steps.{last[0]} > 0",
        }
        if last
        else {"id": id, "tool": "count", "args": {"number": n * 2 * len(graph)}}
        for n, (id, (last, _)) in enumerate(graph.items())
    ]
    plan = Plan.from_dict({"title": "Benchmark", "steps": steps})
    policy = [{"tool": "count", "require": "args.number >= 0", "max_calls": 1, "same": ["number"]}]
    project = Project(folder, tools=[tool(count)], model="none", lanes=256, policy=policy)
    project.approve(plan, by="benchmark")
    return lambda: project.run(plan)


def langgraph_functional(graph, folder):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task

    @task
    def step(seconds):
        work_sync(seconds)

    @task
    def step_after(parents, seconds):
        for parent in parents:
            futures[parent].result()
        work_sync(seconds)

    futures, sleeps = {}, any(seconds for _, seconds in graph.values())

    @entrypoint(checkpointer=SqliteSaver(durable(folder)))
    def flow(_):
        for id, (parents, seconds) in graph.items():
            if sleeps:  # a dataflow: each task waits for its own parents
                futures[id] = step_after(parents, seconds)
                continue
            for parent in parents:
                futures[parent].result()
            futures[id] = step(seconds)
        for future in futures.values():
            future.result()

    config = {"configurable": {"thread_id": "1"}} | ({"max_concurrency": 256} if sleeps else {})
    return lambda: flow.invoke(0, config, durability="sync")


def langgraph_static(graph, folder):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    class State(TypedDict):
        count: Annotated[int, operator.add]

    builder, sleeps = StateGraph(State), any(seconds for _, seconds in graph.values())
    if not any(parents for parents, _ in graph.values()):  # Send is its quickest way to fan out
        builder.add_node("step", lambda state: work_sync(0))
        builder.add_conditional_edges(START, lambda state: [Send("step", state) for _ in graph])
    else:
        for id, (parents, seconds) in graph.items():
            builder.add_node(id, partial(lambda seconds, state: work_sync(seconds), seconds))
            builder.add_edge(parents if len(parents) > 1 else parents[0] if parents else START, id)
    flow = builder.compile(checkpointer=SqliteSaver(durable(folder)))
    config = {"configurable": {"thread_id": "1"}, "recursion_limit": len(graph) + 10}
    config |= {"max_concurrency": 256} if sleeps else {}
    return lambda: flow.invoke({"count": 0}, config, durability="sync")


def dbos(graph, folder):
    from dbos import DBOS
    from sqlalchemy import Engine, event

    event.listen(Engine, "connect", lambda db, record: db.execute(SHORT_WAL))
    DBOS.destroy(destroy_registry=True)
    durable(folder).close()  # WAL stays with the file, and FULL is SQLite's default
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{folder}/db", "log_level": "ERROR"})
    step, step_sync = DBOS.step()(work), DBOS.step()(work_sync)

    @DBOS.workflow()
    def in_turn():
        for _ in graph:
            step_sync(0)

    @DBOS.workflow()
    async def dataflow():
        async def after(parents, seconds, place):
            await asyncio.gather(*(tasks[parent] for parent in parents))
            await place.run_async(None, step, seconds)

        tasks = {}
        for id, (parents, seconds) in graph.items():
            tasks[id] = asyncio.create_task(after(parents, seconds, DBOS.reserve_step()))
        await asyncio.gather(*tasks.values())

    DBOS.launch()
    is_chain = sum(not parents for parents, _ in graph.values()) == 1
    return in_turn if is_chain else lambda: asyncio.run(dataflow())


ENGINES = {
    "Foreplan, async tools": foreplan,
    "Foreplan, sync tools": partial(foreplan, function=work_sync),
    "Foreplan, guarded steps": foreplan_guarded,
    "LangGraph, functional API": langgraph_functional,
    "LangGraph, static graph": langgraph_static,
    "DBOS": dbos,
    "One bare commit a step": bare_commits,
}
SHAPES = {"chain": chain, "fan-out": fan_out, "skewed": skewed}


def measure(engine, shape, size, seed, fresh=False):
    warm_up = [] if fresh else [chain(5, 0), fan_out(5, 0)]
    for graph in (*warm_up, SHAPES[shape](size, seed)):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            run = ENGINES[engine](graph, Path(folder))
            done.clear()
            began = time.perf_counter()
            run()
            seconds = time.perf_counter() - began
        assert len(done) == len(graph), f"{engine} ran {len(done)} of {len(graph)} steps"
    return seconds / critical_path(graph) if shape == "skewed" else len(graph) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5, help="each gives the skewed graph a new seed")
    parser.add_argument("--only", default="", help="measure the engines whose names start with this")
    parser.add_argument("--fresh", action="store_true", help="no warm-up, so that late imports count")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(measure(*json.loads(options.one)), flush=True)
        return
    engines, found = [engine for engine in ENGINES if engine.startswith(options.only)], {}
    for shape in options.shapes:
        for seed, engine in itertools.product(range(options.rounds), engines):
            if shape == "chain" or ENGINES[engine] not in (bare_commits, foreplan_guarded):
                command = [
                    sys.executable,
                    __file__,
                    "--one",
                    json.dumps([engine, shape, options.steps, seed, options.fresh]),
                ]
                value = float(subprocess.check_output(command).split()[-1])
                found.setdefault((engine, shape), []).append(value)
                print(f"{shape:8} {engine:28} {value:10.3f}", file=sys.stderr)
    print("| Engine | Chain, steps/s | Fan-out, steps/s | Skewed, time / critical path |\n|---|--:|--:|--:|")
    for engine in engines:
        cells = [
            f"{statistics.median(found[engine, shape]):{form}}" if (engine, shape) in found else ""
            for shape, form in zip(SHAPES, (",.0f", ",.0f", ".3f"), strict=True)
        ]
        print(f"| {engine} | {' | '.join(cells)} |")
    peers = [engine for engine in engines if engine.startswith(("LangGraph", "DBOS"))]
    if not options.only:
        print("\nTimes the fastest peer of the same round: the median, the lowest and the highest.")
        for ours, shape in [*itertools.product(engines[:2], ("chain", "fan-out")), (engines[2], "chain")]:
            if shape not in options.shapes:
                continue
            rounds = zip(*(found[engine, shape] for engine in (ours, *peers)), strict=True)
            ratios = sorted(rate / max(theirs) for rate, *theirs in rounds)
            print(f"{ours}, {shape}: {statistics.median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})")


if __name__ == "__main__":
    main()
