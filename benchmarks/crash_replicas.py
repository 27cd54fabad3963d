"""Three replicas on one Postgres, under kills, pauses, partitions, cut connections and server restarts.

    .ci/install-postgres /tmp/postgres
    FOREPLAN_TEST_POSTGRES=/tmp/postgres python benchmarks/crash_replicas.py [--faults 2000] [--seed 0]

Each replica has a checkout and a network link of its own, starts runs, and watches for others'. Effects go
to a ledger that Foreplan knows nothing of, and a trigger notes which process wrote each event. A scripted
person confirms gates, and settles by the ledger those doubts that no probe has.

A campaign mostly waits, so a long one is shared among several sites, each with a server and three replicas.
Progress goes to stderr, and the figures to stdout as JSON.
"""

import argparse
import asyncio
import itertools
import json
import logging
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil

from foreplan import ABSENT, Context, ForeplanError, Plan, Project, tool
from foreplan.core import events as ev
from foreplan.errors import JournalError, JournalLost

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.network import COMMITTED, Link
from support.postgres import Server

LEASE, LONGEST_FAULT, TIMEOUT = 1, 3, 6  # seconds. A call that is paused past its timeout may be repeated.
OPEN_RUNS, PATIENCE = 60, 120
FAULTS = {"kills": 5, "pauses": 5, "partitions": 5, "cuts": 2, "cuts after a commit": 2, "restarts": 1}
LEAST_EFFECTS = 3  # for each fault
# Only on request: a call is paused before its effect until another replica has probed for it, however busy
# the machine is. That is sure to show a fault in fencing, but may outlast the timeout.
AIMED = "aimed pauses"
PACE = 1.5  # the longest wait between two faults, and between a replica's starts
AUDIT = """CREATE TABLE owners (run text PRIMARY KEY, process text);
CREATE TABLE intruders (event text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE writer text := current_setting('application_name');
BEGIN
    IF new.kind = 'EngineStarted' THEN
        INSERT INTO owners VALUES (new.run, writer) ON CONFLICT (run) DO UPDATE SET process = writer;
    ELSIF new.kind LIKE 'Attempt%' THEN
        INSERT INTO intruders SELECT run || ' ' || new.number FROM owners
        WHERE run = new.run AND process != writer;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER noted AFTER INSERT ON foreplan.events FOR EACH ROW EXECUTE FUNCTION note()"""

# The world


def note(file, line):
    with open(file, "a") as opened:
        opened.write(f"{line}\n")


def lines(file):
    return file.read_text().splitlines() if file.exists() else []


def within(seconds, condition):
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return found


def made(folder, run, step):
    """What each call of the step has returned."""
    return lines(folder / "ledger" / f"{run}.{step}")


def act(ctx: Context, order: str) -> str:
    for wanted in (
        "pause",
        f"pause-{ctx.step}",
    ):  # the campaign waits for a call, to pause it before its effect
        with suppress(FileNotFoundError):
            (ctx.folder / wanted).unlink()
            note(calling := ctx.folder / "calling", f"{ctx.run}.{ctx.step}")
            within(2 * LEASE, lambda: not calling.exists())
    time.sleep(random.uniform(0, 0.15))
    note(ctx.folder.parent / "ledger" / f"{ctx.run}.{ctx.step}", number := f"no. {os.urandom(6).hex()}")
    if len(made(ctx.folder.parent, ctx.run, ctx.step)) > 1:  # so that nobody need search the ledger meanwhile
        note(ctx.folder.parent / "repeats", f"{ctx.run}.{ctx.step}")
    time.sleep(random.uniform(0, 0.1))
    return number


def find(ctx: Context):
    found = next(iter(made(ctx.folder.parent, ctx.run, ctx.step)), ABSENT)
    (ctx.folder.parent / "probed" / f"{ctx.run}.{ctx.step}").touch()
    return found


async def look() -> None:
    await asyncio.sleep(random.uniform(0, 0.2))


TOOLS = [tool(name="pay", probe=find)(act), tool(name="mail")(act), tool(effect="read")(look)]
ONCE = {"args": {"order": "{{inputs.order}}"}, "timeout": TIMEOUT, "retries": 20}
STEPS = [
    {"id": "check", "tool": "look"},
    {"id": "charge", "tool": "pay", "needs": ["check"], **ONCE},
    {"id": "recheck", "tool": "look", "needs": ["charge"]},
    {"id": "reserve", "tool": "pay", "needs": ["charge"], "uses": ["stock"], **ONCE},
    {"id": "tell", "tool": "mail", "needs": ["recheck"], **ONCE},
    {"id": "ship", "tool": "pay", "needs": ["recheck"], "confirm": True, **ONCE},
]
PLAN = Plan.from_dict({"title": "Order", "inputs": [{"name": "order"}], "steps": STEPS})
EFFECTS = [step["id"] for step in STEPS if step["tool"] != "look"]


def open_project(folder, url):
    folder.mkdir(exist_ok=True)
    os.environ["PGAPPNAME"] = str(os.getpid())
    policy = [{"tool": "mail", "max_calls": 1, "same": ["order"]}]
    options = {"lanes": 16, "resources": {"stock": 12}, "policy": policy, "model": "none"}
    return Project(folder, tools=TOOLS, journal=url, lease=LEASE, **options)


# A replica


def replica(folder, url, sabotage):
    exec(sabotage, {})
    world, project = folder.parent, open_project(folder, url)
    errors = logging.FileHandler(world / "errors", delay=True)
    errors.setLevel(logging.ERROR)
    logging.getLogger("foreplan").addHandler(errors)

    def report(error):
        """A lost journal and a run that another has are the order of the day."""
        if not any(words in str(error) for words in ("already running", "is up", "Nothing was recorded")):
            note(world / "errors", " ".join(str(error).split()))

    async def start(orders):
        try:
            if len(orders) == 1:
                launch = await project.launch(PLAN, {"order": orders[0]})
                note(world / "accepted", orders[0])
                await (launch.task or asyncio.sleep(0))
            else:

                def accept(result):
                    for order in orders if result.batch else ():
                        note(world / "accepted", order)

                await project.abatch(PLAN, [{"order": order} for order in orders], watch=accept)
        except Exception as error:
            report(error)

    async def serve():
        tasks = [asyncio.create_task(project.aresume_forever(lambda row: row.error and report(row.error)))]
        while not tasks[0].done():
            await asyncio.sleep(random.uniform(0, PACE))
            if (world / "wanted").exists():
                orders = [os.urandom(6).hex() for _ in range(random.choice([1, 1, 1, 3]))]
                tasks.append(asyncio.create_task(start(orders)))
        note(world / "errors", f"the watcher ended: {tasks[0].exception()!r}")

    asyncio.run(serve())


class Machine:
    _forking = threading.Lock()  # multiprocessing is not safe across threads

    def __init__(self, campaign, name):
        self._campaign, self._folder, self.link = campaign, campaign.world / name, Link(campaign.server)
        self.busy = threading.Lock()  # with a fault
        self.boot()

    def boot(self):
        campaign = self._campaign
        given = (self._folder, self.link.url(campaign.database), campaign.sabotage)
        with self._forking:
            self.process = campaign.forks.Process(target=replica, args=given)
            self.process.start()

    def end(self):
        with self._forking:
            self.process.kill()
            self.process.join()

    def _await_a_call(self, wish, seconds):
        self._folder.mkdir(exist_ok=True)
        (calling := self._folder / "calling").unlink(missing_ok=True)
        (self._folder / wish).touch()
        calls = within(seconds, lambda: lines(calling))
        (self._folder / wish).unlink(missing_ok=True)
        return calls[0] if calls else None

    def _pause(self, seconds, over):
        with suppress(psutil.NoSuchProcess):
            (process := psutil.Process(self.process.pid)).suspend()
            (self._folder / "calling").unlink(missing_ok=True)
            within(seconds, over)
            process.resume()

    def suffer(self, fault, seconds):
        try:
            self._suffer(fault, seconds)
        finally:
            self.busy.release()

    def _suffer(self, fault, seconds):
        with self._forking:
            code = self.process.exitcode
        if code is not None:  # a crash is a breach, but someone else's kill is just one more
            if code != -signal.SIGKILL:
                note(self._campaign.world / "errors", f"a replica ended by itself, with {code}")
            self._campaign.figures["kills from outside"] += 1
            self.boot()
        if fault == "kills":
            self.end()
            time.sleep(seconds)  # back soon, it finds its own dead. Back late, the others have its runs.
            self.boot()
        elif fault == "pauses":
            if random.random() < 0.5:
                self._await_a_call("pause", 2 * LEASE)
            self._pause(seconds, lambda: False)
        elif fault == AIMED:
            if call := self._await_a_call("pause-charge", PATIENCE / 4):
                self._pause(PATIENCE / 4, (self._campaign.world / "probed" / call).exists)
        elif fault == "partitions":
            self.link.partition()
            time.sleep(seconds)
            self.link.heal()
        elif fault == "cuts":
            self.link.cut()
        else:
            done = threading.Event()
            self.link.cut_if = lambda data, _: COMMITTED in data and not done.is_set() and not done.set()
            if not done.wait(seconds):
                self._campaign.figures.update({fault: -1, "cuts": 1})
                self.link.cut()
            self.link.cut_if = lambda *_: False
        time.sleep(0.3)


# The campaign


class Breach(Exception):
    pass


class Campaign:
    def __init__(self, server, world, sabotage):
        self.server, self.database, self.world, self.sabotage = server, server.database(), world, sabotage
        self.figures, self.over, self._since = Counter(), threading.Event(), {}
        self._told = time.monotonic()
        self.forks = multiprocessing.get_context("forkserver")
        late = ["project.watcher", "journal.postgres", "executors.local", "executors.lanes", "project.launch"]
        self.forks.set_forkserver_preload([*(f"foreplan.{name}" for name in late), "jsonschema"])
        (world / "ledger").mkdir()
        (world / "probed").mkdir()
        self.project = open_project(world / "person", server.url(self.database))
        self.project.approve(PLAN, by="person")
        server.sql(self.database, AUDIT)

    def attend(self):
        """The person, who also keeps enough work in the system."""
        while not self.over.wait(0.3):
            with suppress(JournalError):
                wanted = self.world / "wanted"
                room = self.feeding and len(self.project.overview(0).runs) < OPEN_RUNS
                wanted.touch() if room else wanted.unlink(missing_ok=True)
                for prompt in self.project.inbox():
                    with suppress(ForeplanError):  # a replica was quicker, or the journal is away
                        self.decide(prompt)

    def decide(self, prompt):
        if prompt.kind == "confirm":
            self.project.answer(prompt.run, prompt.id, True, by="person")
            return
        attempts = self.project._components.find(prompt.run).nodes[prompt.id].attempts
        since = self._since.setdefault((prompt.run, prompt.id, attempts.count), time.monotonic())
        if (
            prompt.id not in EFFECTS or time.monotonic() > since + TIMEOUT + 3
        ):  # by when a probe has had its say
            found = made(self.world, prompt.run, prompt.id)
            verdict = {"verdict": "done", "output": found[0]} if found else {"verdict": "retry"}
            self.project.resolve(prompt.run, prompt.id, by="person", serial=attempts.serial, **verdict)
            self.figures["doubts put to a person"] += 1

    def run(self, faults, seed, kinds):
        chance, self.feeding = random.Random(seed), True
        machines, threads = [Machine(self, name) for name in "abc"], [threading.Thread(target=self.attend)]
        threading.excepthook = self._thread_failed
        threads[0].start()
        try:
            self.wait_until(lambda: None if lines(self.world / "accepted") else "no order was accepted")
            for count, fault in enumerate(
                chance.choices(kinds, [FAULTS.get(it, 1) for it in kinds], k=faults)
            ):
                # The first few are one of each kind, so that the shortest campaign has them all.
                fault = kinds[count] if count < len(kinds) else fault
                seconds = chance.choice([chance.uniform(0, LEASE), chance.uniform(2 * LEASE, LONGEST_FAULT)])
                time.sleep(chance.uniform(0, PACE))
                if fault == "restarts":
                    self.server.stop()
                    time.sleep(seconds / 2)
                    self.server.start()
                else:
                    order = itertools.cycle(chance.sample(machines, 3))
                    machine = next(it for it in order if it.busy.acquire(timeout=0.02))
                    threads.append(threading.Thread(target=machine.suffer, args=(fault, seconds)))
                    threads[-1].start()
                    if fault == AIMED:  # the others are left well enough to take over
                        threads[-1].join()
                self.figures.update([fault, "faults"])
                self.check_so_far()
                self.tell(f"{count + 1} of {faults} faults")
                if self.behind():
                    self.wait_until(self.behind)
            self.feeding = False
            for thread in threads[1:]:
                thread.join()
            for _ in range(3):  # a replica may be just about to start an order
                self.wait_until(self.unfinished)
        finally:
            self.over.set()
            for thread in threads:
                thread.join()
            for machine in machines:
                machine.end()
                machine.link.close()
        self.check_so_far()
        self.check_the_end()

    def _thread_failed(self, failure):
        traceback.print_exception(failure.exc_value)
        note(self.world / "failures", repr(failure.exc_value))

    def tell(self, news):
        if time.monotonic() > self._told + 15:
            self._told = time.monotonic()
            print(f"{self.world.name}: {news}, {self.effects()} effects", file=sys.stderr, flush=True)

    def wait_until(self, obstacle):
        """Until `obstacle` names none."""
        deadline = time.monotonic() + PATIENCE
        while True:
            time.sleep(0.3)
            self.check_so_far()
            if not (found := obstacle()):
                return
            if time.monotonic() > deadline:
                raise Breach(f"stuck: {found}")
            self.tell(f"waiting, since {found}")

    def behind(self):
        """On a busy machine, faults could come so fast that they met no work."""
        wanted = LEAST_EFFECTS * (self.figures["faults"] - 20)
        return "the faults have outrun the effects" if self.effects() < wanted else None

    def effects(self):
        return len(os.listdir(self.world / "ledger"))

    def unfinished(self):
        try:
            runs, batches = self.project.overview(0).runs, self.project.batches()
        except JournalLost:
            return "the journal is away"
        if runs:
            return f"{runs[0].id} is {runs[0].state}: {runs[0].reason}"
        if batches:
            return f"{batches[0].id} is open"
        return "orders are still wanted" if (self.world / "wanted").exists() else None

    def check_so_far(self):
        """Its cost must not grow: no fault is made meanwhile, so work would pile up ever faster."""
        repeats = lines(self.world / "repeats")  # told second, since an intruder may be the cause
        if intruder := self.server.sql(self.database, "SELECT event FROM intruders LIMIT 1"):
            raise Breach(f"unfenced: a process that no longer owned the run wrote the event {intruder}")
        if repeats:
            raise Breach(f"repeated: {repeats[0]}")
        if failures := lines(self.world / "failures"):
            raise Breach(f"the campaign itself failed: {failures[0]}")
        if not self.sabotage and (errors := lines(self.world / "errors")):
            print(*errors, sep="\n", file=sys.stderr)
            raise Breach(f"error: {errors[-1]}")

    def check_the_end(self):
        project, figures, orders = self.project, self.figures, set()
        for file in (self.world / "ledger").iterdir():
            if len(lines(file)) > 1:
                raise Breach(f"repeated: {file.name}")
        for summary in project.overview().runs:
            id, receipts = summary.id, {it.step: it for it in project.receipts(summary.id)}
            orders.add(summary.inputs["order"])
            for step in EFFECTS:
                if summary.state != "done" or not made(self.world, id, step):
                    raise Breach(f"lost: {step} of {id}, which is {summary.state}")
                if step not in receipts or [receipts[step].output] != made(self.world, id, step):
                    raise Breach(f"hidden: {step} of {id} has no receipt, or that of another call")
                figures["effects found by a probe"] += receipts[step].settled_by == "probe"
            events = project._components.journal.events(id)
            engines = [(n, it.process) for n, it in enumerate(events) if isinstance(it, ev.EngineStarted)]
            stops = [n for n, it in enumerate(events) if isinstance(it, ev.RunStopped)]
            for (first, earlier), (second, later) in itertools.pairwise(engines):
                if not any(first < stop < second for stop in stops):
                    figures["takeovers" if earlier != later else "runs held through an outage"] += 1
            figures.update({"runs": 1, "once effects": len(EFFECTS)})
        if missing := set(lines(self.world / "accepted")) - orders:
            raise Breach(f"lost: the order {missing.pop()} was accepted, and has no run")
        if self.effects() != figures["once effects"]:
            raise Breach("hidden: an effect belongs to no run")


def campaign(kinds, sabotage, faults, seed):
    """At one site. `sabotage` is code that each replica runs first, to break itself."""
    logging.getLogger("foreplan").setLevel(logging.ERROR)
    with ExitStack() as stack:
        stack.callback((server := Server()).remove)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=f"seed-{seed}-"))
        one = Campaign(server.start(), Path(folder), sabotage)
        stack.callback(one.project.close)
        try:
            one.run(faults, seed, kinds)
        except Breach as breach:
            print(f"{one.world.name}: {breach}", file=sys.stderr, flush=True)
            return one.figures, str(breach)
    return one.figures, None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the first site; the others take the next")
    parser.add_argument("--sites", type=int, help="by default 3, or 1 for up to 200 faults")
    parser.add_argument(
        "--only", nargs="+", choices=[*FAULTS, AIMED], default=[*FAULTS], help="kinds of fault"
    )
    parser.add_argument("--sabotage", default="", help=argparse.SUPPRESS)
    options, began = parser.parse_args(), time.monotonic()
    sites = options.sites or (3 if options.faults > 200 else 1)
    shares = [len(range(site, options.faults, sites)) for site in range(sites)]
    with ProcessPoolExecutor(sites, multiprocessing.get_context("fork")) as pool:
        at_site = partial(campaign, options.only, options.sabotage)
        figures, breaches = zip(*pool.map(at_site, shares, itertools.count(options.seed)), strict=True)
    breach, seconds = next(filter(None, breaches), None), round(time.monotonic() - began)
    print(json.dumps({**sum(figures, Counter()), "seconds": seconds, "breach": breach}, indent=1))
    return breach is not None


if __name__ == "__main__":
    sys.exit(main())
