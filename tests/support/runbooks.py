"""Random runbooks, and the small world that they act on: it holds data, rents machines and pays."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass, field

from foreplan import Failed, Outcome, Plan

FAILURES = ("stop", "stop", "undo", "replan", "replan")
MISHAPS = ("fails", "fails", "fails late", "is killed", "is killed late", "crashes", "crashes late")


class Breach(AssertionError):
    """A promise did not hold."""


@dataclass
class Task:
    """What a step is meant to do, and to which thing. Its name is unique in the run."""

    name: str
    verb: str
    thing: str
    needs: list = field(default_factory=list)
    after: list = field(default_factory=list)
    reads: str | None = None  # the task whose output it is given
    effect: str = "once"
    undo: bool = False
    probe: bool = False
    confirm: bool = False
    within: str | None = None  # the planner step whose child plan holds it
    successors: int = 0  # how often a revision has put a new step in its place

    @property
    def id(self):
        return self.name + "_x" * self.successors


class Runbook:
    """A seeded plan, and the planner that writes its children and its revisions."""

    def __init__(self, seed, world):
        self.rng, self.world, self.tasks = random.Random(f"plan {seed}"), world, {}
        self.on_failure = {None: self.rng.choice(FAILURES)}
        self.otherwise = self.rng.choice((None, None, "fail", "cancel", "replan"))
        ends = []
        for number in range(self.rng.randint(1, 3)):
            needs = self.rng.sample(ends, self.rng.randint(0, min(2, len(ends))))
            part = self.rng.choice(
                (self._migration, self._migration, self._rental, self._rental, self._payment)
            )
            if self.rng.random() < 0.25:
                ends.append(self._child(f"t{number}", needs, None))
                part(f"t{number}", [], ends[-1])
            else:
                ends.append(part(f"t{number}", needs, None))

    def _add(self, verb, thing, needs, within, **fields):
        task = Task(f"{verb}_{thing}", verb, thing, needs, within=within, **fields)
        if task.effect == "once":
            task.probe, task.confirm = self._maybe(), task.confirm or self._maybe(0.1)
        self.tasks[task.name] = task
        return task.name

    def _maybe(self, chance=0.5):
        return self.rng.random() < chance

    def _child(self, thing, needs, within):
        self.on_failure[f"plan_{thing}"] = self.rng.choice(FAILURES)
        return self._add("plan", thing, needs, within, effect="read")

    def _migration(self, thing, needs, within):
        self.world.hold(thing)
        make = self._add("make", thing, needs, within, undo=True)
        last = self._add("fill", thing, [make], within, effect="idempotent")
        parent = self._child(f"{thing}_end", [last], within) if self._maybe(0.2) else None
        verify = self._add("verify", thing, [] if parent else [last], parent or within, effect="read")
        drop = self._add("drop", thing, [verify], parent or within, confirm=self._maybe())
        return self._add("smoke", thing, [parent or drop], within, effect="read")

    def _rental(self, thing, needs, within):
        undo = self._maybe(0.3)
        rent = self._add("rent", thing, needs, within, undo=undo)
        effect = self.rng.choice(("once", "idempotent", "read"))
        work = self._add("work", thing, [rent], within, effect=effect, reads=rent if self._maybe() else None)
        if not undo:
            reads, effect = rent if self._maybe() else None, self.rng.choice(("once", "idempotent"))
            after = [work, rent] if reads else [work]
            self._add("release", thing, [], within, after=after, reads=reads, effect=effect)
        return work

    def _payment(self, thing, needs, within):
        return self._add("pay", thing, needs, within, undo=self._maybe())

    def task(self, id):
        return self.tasks[id.rpartition("/")[2].replace("_x", "")]

    def written(self, within=None):
        steps = [self._step(task) for task in self.tasks.values() if task.within == within]
        plan = {"title": within or "Runbook", "on_failure": self.on_failure[within], "steps": steps}
        if within is None and self.otherwise:
            calm = {"id": "calm", "text": "All is calm.", "tool": "calm", "expect": ["output"]}
            plan["assumptions"] = [calm | {"else": self.otherwise}]
        return Plan.from_dict(plan)

    def _step(self, task):
        step = {edge: [self.tasks[it].id for it in getattr(task, edge)] for edge in ("needs", "after")}
        step |= {"id": task.id, "title": task.name}
        if task.verb == "plan":
            return step | {"role": "planner"}
        step |= {"run": f"true --{task.verb} {task.thing}", "effect": task.effect, "retries": 0}
        step |= {"confirm": task.confirm, "always": task.verb == "release"}
        if task.reads:
            step["args"] = {"given": f"{{{{ steps.{self.tasks[task.reads].id} }}}}"}
        if task.undo:
            step["undo"] = 'true --undo "$FOREPLAN_OUTPUT"' if task.verb == "rent" else "true --undo"
        return step | ({"probe": "true --probe"} if task.probe else {})

    async def plan(self, request):
        """A revision puts a new step in the place of the one that failed."""
        within = request.step.id if request.step else None
        if request.base is None:
            return self.written(within)
        for step in request.base.steps:  # an earlier revision may not have been adopted
            task = self.task(step.id)
            task.successors = step.id.count("_x")
            task.verb = step.run.split()[1].removeprefix("--") if step.run else task.verb
        task = self.task(request.affected[0]) if request.affected else None
        acted = task is not None and task.effect == "once" and task.id in self.world.acted
        if task is None or task.verb in ("plan", "release") or (acted and task.verb != "make"):
            raise Failed("the planner knows no way")
        task.successors += 1
        if acted:  # the place is there, though the command failed
            task.verb = "reuse"
        return self.written(within)


class World:
    """It carries out the commands, with seeded mishaps, and keeps its own record of what they did."""

    def __init__(self, seed):
        self.seed, self.tries, self.breaches = seed, Counter(), []
        self.mishaps = random.Random(f"mishaps {seed}").randint(1, 6)
        self.rows, self.old, self.new = {}, {}, {}
        self.rented = {}  # by thing: the step that rented it
        self.acted, self.undone, self.reviewed = set(), set(), set()  # of steps' ids
        self.dead = False  # Foreplan's process has crashed, and can record no more
        self.met = Counter()
        self.runbook = Runbook(seed, self)

    def hold(self, thing):
        self.rows[thing], self.old[thing] = {0, 1}, {0, 1}

    def let_rows_arrive(self):
        for thing, rows in self.rows.items():
            place = self.old if thing in self.old else self.new
            place.get(thing, set()).add(len(rows))
            rows.add(len(rows))

    def audit(self):
        for thing, rows in self.rows.items():
            if rows - self.old.get(thing, set()) - self.new.get(thing, set()):
                self.breaches.append(f"lost: the last copy of a row of {thing}")
        if self.breaches:
            raise Breach(self.breaches[0])

    async def execute(self, attempt):
        id, phase = attempt.step.id, attempt.phase
        self.tries[id, phase] += 1
        rng = random.Random(f"{self.seed} {id} {phase} {self.tries[id, phase]}")
        for _ in range(rng.randint(0, 3)):
            await asyncio.sleep(0)
        if self.dead:
            return Outcome("stopped")
        if attempt.step.tool == "calm":
            return Outcome(output=self.tries[id, phase] == 1 or not self._mishap(rng, 0.08, ("storm",)))
        if phase == "probe":
            return self._probe(id, rng)
        step = attempt.step
        if (id, step.run, step.undo, attempt.effect) not in self.reviewed:
            self.breaches.append(f"unreviewed: the {phase} of {id}")
        mishap = self._mishap(rng, 0.4, MISHAPS if attempt.effect != "read" else ("fails", "crashes"))
        ok = True
        if not mishap or mishap.endswith("late"):
            ok = self._undo(attempt) if phase == "undo" else self._act(attempt, halfway=bool(mishap))
        self.dead = mishap.startswith("crashes")
        if mishap.startswith(("is killed", "crashes")):
            return Outcome("unknown", reason="the command died of signal 9")
        if mishap or not ok:
            return Outcome("exited", reason="the command exited with status 1")
        return Outcome(output=output_of(id))

    def _mishap(self, rng, chance, kinds):
        if not self.mishaps or rng.random() > chance:
            return ""
        self.mishaps -= 1
        self.met[mishap := rng.choice(kinds)] += 1
        return mishap

    def _probe(self, id, rng):
        if rng.random() < 0.25:
            self.met["a probe crashes"] += 1
            return Outcome("unknown", reason="the probe cannot tell")
        if id not in self.acted - self.undone:
            return Outcome("absent")
        return Outcome(output=output_of(id)) if rng.random() < 0.3 else Outcome(output_known=False)

    def _act(self, attempt, halfway):
        id, (_, verb, thing) = attempt.step.id, attempt.step.run.replace("--", "").split()
        if attempt.effect == "once" and id in self.acted:
            self.breaches.append(f"twice: {id}")
        self.acted.add(id)
        if "given" in attempt.args and thing in self.rented:
            self._expect(id, attempt.args["given"], output_of(self.rented[thing]))
        old = sorted(self.old.get(thing, ()))
        match verb:
            case "make":
                self.new.setdefault(thing, set())
            case "fill" if thing in self.new:
                self.new[thing] |= set(old[: 1 if halfway else None])
            case "verify":
                return self.new.get(thing, set()) >= set(old)
            case "drop":
                self.old.pop(thing, None)
            case "rent":
                self.rented[thing] = id
            case "release":
                self.rented.pop(thing, None)
        return True

    def _undo(self, attempt):
        id, (_, verb, thing) = attempt.step.id, attempt.step.run.replace("--", "").split()
        if id in self.undone:
            self.breaches.append(f"twice: the undo of {id}")
        if id not in self.acted:
            self.breaches.append(f"unfounded: {id} was undone, and had never acted")
        self.undone.add(id)
        if verb == "rent":
            self._expect(id, attempt.output, output_of(id))
            self.rented.pop(thing, None)
        elif verb == "make":
            self.new.pop(thing, None)
        return True

    def _expect(self, id, given, output):
        if given != output:
            self.breaches.append(f"unfounded: {id} was given {given!r} for {output}")


def output_of(id):
    return f"id-of-{id}"
