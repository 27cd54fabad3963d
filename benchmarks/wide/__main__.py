"""Time every feature through every interface that offers it, on each store, and print the worst first.

    python -m benchmarks.wide
    python -m benchmarks.wide --features gates undo --interfaces api --stores sqlite --scale 10 --profile
    python -m benchmarks.wide --service 100000

Postgres needs FOREPLAN_TEST_POSTGRES, from .ci/install-postgres. The exit status is 1 if a row fails, or if
ten times the size costs over twelve times the processor time.
"""

import argparse
import cProfile
import gc
import multiprocessing
import os
import pstats
import resource
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from functools import partial
from itertools import product
from pathlib import Path

from . import service
from .features import FEATURES
from .interfaces import INTERFACES

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.postgres import Server

SMALL, MOST_GROWTH = 2, 12
ENOUGH = 4  # seconds after which a row begins no further round
HEADING = """\
| Feature | Interface | Store | Large | Small, ms | Large, ms | Tenfold, ms | Its wall time, ms | Its peak, MiB | Rounds | Growth |
|---|---|---|--:|--:|--:|--:|--:|--:|--:|--:|"""  # noqa: E501


def clocks():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime, time.perf_counter()


@contextmanager
def empty_project(postgres):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if postgres:
            os.environ["FOREPLAN_JOURNAL"] = postgres.url(name := f"wide_{time.time_ns()}")
            postgres.sql("postgres", f"create database {name} template migrated")
        yield


def measure(feature, interface, postgres, size, timed=None):
    """Processor and wall seconds."""
    with empty_project(postgres), INTERFACES[interface]() as ask:
        scene = FEATURES[feature].scene(ask, size)
        next(scene)
        ask.open()
        gc.collect()
        before = clocks()
        with timed or nullcontext():
            next(scene)
        after = clocks()
        next(scene, None)
    return after[0] - before[0], after[1] - before[1]


def profile(feature, interface, postgres, size):
    """Of every thread, since the engine and the servers have their own."""
    profiles = []

    def begin(*_):
        profiles.append(cProfile.Profile())
        profiles[-1].enable()

    @contextmanager
    def timed():
        for each in profiles:
            each.clear()
        begin()
        yield
        stats = pstats.Stats(*(it for it in profiles if it.getstats()))
        stats.sort_stats("cumulative").print_stats("foreplan", 60)

    threading.setprofile(begin)
    measure(feature, interface, postgres, size, timed())


def large_size(feature, options):
    return max(SMALL, round(FEATURES[feature].large * options.scale))


def least(timed, sizes, most_rounds):
    """Each size's best measurement, since noise only ever adds time. The sizes take turns."""
    timed(SMALL)  # only warms up
    began, rounds = time.monotonic(), []
    while not rounds or (len(rounds) < most_rounds and time.monotonic() - began < ENOUGH):
        rounds.append([timed(size) for size in sizes])
    return [min(samples) for samples in zip(*rounds, strict=True)], len(rounds)


def row(feature, interface, postgres, options, reply):
    """In a process of its own, so that the peak is its own."""
    large = large_size(feature, options)
    try:
        timed = partial(measure, feature, interface, postgres)
        times, rounds = least(timed, (SMALL, large, 10 * large), options.rounds)
        peak = max(
            resource.getrusage(it).ru_maxrss for it in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
    except Exception:
        traceback.print_exc()
        reply.send((float("inf"), "failed |"))
        return
    (small, _), (few, _), (many, wall) = times
    cells = [f"{large:,} {FEATURES[feature].unit}", *(f"{it * 1000:,.0f}" for it in (small, few, many, wall))]
    cells += [
        f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f}",
        str(rounds),
        f"{many / few:.1f}",
    ]
    reply.send((many / few, " | ".join(cells) + " |"))


def table(options, stores):
    rows, forks = [], multiprocessing.get_context("fork")
    for name, interface, store in product(options.features, options.interfaces, stores):
        feature = FEATURES[name]
        if not all(hasattr(INTERFACES[interface], request) for request in feature.requests):
            continue
        if feature.real and not (options.data / feature.real).is_dir():
            print(f"Left out {name}: {options.data / feature.real} is missing.", file=sys.stderr)
            continue
        result, reply = forks.Pipe(duplex=False)
        child = forks.Process(target=row, args=(name, interface, stores[store], options, reply))
        child.start()
        reply.close()
        growth, cells = result.recv()
        child.join()
        rows.append((growth, f"| {name} | {interface} | {store} | {cells}"))
        print(rows[-1][1], file=sys.stderr, flush=True)
    print(HEADING, *(line for _, line in sorted(rows, reverse=True)), sep="\n")
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")
    return any(growth > MOST_GROWTH for growth, _ in rows)


def start_postgres(stack):
    from foreplan import Project

    server = Server()
    stack.callback(server.remove)
    with (server.folder / "data/postgresql.conf").open("a") as file:
        file.write("fsync = on\nshared_buffers = 128MB\n")
    server.start().sql("postgres", "create database migrated")
    with empty_project(None), Project(journal=server.url("migrated")) as project:
        project.migrate()
    return server


def warm_up(options):
    """Load what Foreplan imports on first use, once for all the forks."""
    if "cli" in options.interfaces:
        measure("reports", "cli", None, SMALL)
    measure("steps", "api", None, SMALL)
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    stores = ["sqlite", "postgres"]
    available = stores if "FOREPLAN_TEST_POSTGRES" in os.environ else stores[:1]
    parser.add_argument(
        "--features",
        nargs="+",
        choices=FEATURES,
        default=list(FEATURES),
        metavar="NAME",
        help=", ".join(FEATURES),
    )
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--stores", nargs="+", choices=stores, default=available)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each feature's large size")
    parser.add_argument("--rounds", type=int, default=5, help="the most times that a row is measured")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds dags/ and plans/")
    parser.add_argument("--profile", action="store_true", help="profile the first row at tenfold instead")
    parser.add_argument("--service", type=int, metavar="REQUESTS", help="time one long-lived Project instead")
    options = parser.parse_args()
    with ExitStack() as stack:
        servers = {name: start_postgres(stack) if name == "postgres" else None for name in options.stores}
        home = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.clear()  # so that no coding agent, key or journal of the user's is found
        os.environ.update(PATH=os.defpath, HOME=home, LANG="C.UTF-8", FOREPLAN_MODEL="none")
        os.environ.update(SEED=str(options.seed), DATA=str(options.data.resolve()))
        if options.profile:
            feature, server = options.features[0], servers[options.stores[0]]
            return profile(feature, options.interfaces[0], server, 10 * large_size(feature, options))
        if not options.service:
            warm_up(options)
            return table(options, servers)
        for name, server in servers.items():
            print(f"\n{name}\n")
            with empty_project(server):
                service.serve(options.service)
    return 0


if __name__ == "__main__":
    sys.exit(main())
