"""What the crash campaign runs: seeded random plans, their tools, and the outside world that they act on."""

import asyncio
import os
import random
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from foreplan import ABSENT, Context, Failed, Plan, PlanRequest, Retry, tool

Ending = Literal["done", "revision", "rollback", "undo"]
ENDINGS: tuple[Ending, ...] = ("done", "revision", "rollback", "undo")
KINDS = ("once", "once", "once", "once", "command", "idempotent", "idempotent", "read", "ask")


class Entry(NamedTuple):
    what: str  # act, undo, or a person's word: approved, confirmed
    name: str
    output: str = "-"
    key: str = "-"
    seen: str = "-"  # the outputs of its prerequisites, as the step was handed them


class Store:
    """The outside world: a file that Foreplan knows nothing of. One append is one effect."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "world.log"
        self.path.touch()

    def add(self, entry: Entry) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{' '.join(entry)}\n".encode())

    def entries(self) -> list[Entry]:
        return [Entry(*line.split()) for line in self.path.read_text().split("\n")[:-1]]

    def find(self, what: str, name: str) -> list[Entry]:
        return [entry for entry in self.entries() if entry[:2] == (what, name)]


@dataclass(frozen=True)
class Spec:
    """What a step is meant to do. Its name is unique in the run, and is also its id."""

    name: str
    kind: str
    needs: tuple[str, ...] = ()
    probe: bool = False
    undo: bool = False
    confirm: bool = False
    quirk: str = ""  # "busy" asks for a retry; "mute" acts, then raises; "slow" outlasts a failure
    within: str | None = None  # the planner step whose child plan holds it

    @property
    def once(self) -> bool:
        return self.kind in ("once", "command")

    @property
    def tool(self) -> str:
        return self.kind + "_probe" * self.probe + "_undo" * self.undo


class Scenario:
    """A plan, the way its run must end, and the scripted planner that writes its children and revision."""

    def __init__(self, seed: str, ending: Ending) -> None:
        self.seed, self.ending, self._random = seed, ending, random.Random(seed)
        self.lanes = self._random.choice((1, 2, 4, 8))
        self.attended, self.policed = self._random.random() < 0.5, self._random.random() < 0.5
        self.specs: dict[str, Spec] = {}
        self._grow(None, self._random.randint(5, 10))
        self.fix: str | None = None  # the step that a revision puts in the place of the broken one
        top = self._top()
        if ending in ("revision", "rollback"):
            needs = tuple(self._random.sample(top, 2))
            self.specs["broken"] = Spec("broken", "broken", needs)
            kind = self._random.choice(("once", "idempotent"))
            self.specs["beside"] = Spec("beside", kind, needs, undo=True, quirk="slow")
            self.specs["later"] = self._draw("later", ("broken",), None)
            if ending == "revision":
                self.fix = "fix"
                self.specs["fix"] = self._draw("fix", needs, None)

    def _top(self) -> list[str]:
        return [name for name, spec in self.specs.items() if spec.within is None]

    def _grow(self, within: str | None, count: int) -> None:
        rng, earlier = self._random, list[str]()
        for index in range(count):
            name = f"{within or 's'}{index}"
            needs = tuple(rng.sample(earlier, rng.randint(0, min(2, len(earlier)))))
            if len(name) < 4 and rng.random() < 0.1:
                self.specs[name] = Spec(name, "planner", needs, within=within)
                self._grow(name, rng.randint(2, 4))
            else:
                self.specs[name] = self._draw(name, needs, within)
            earlier.append(name)

    def _draw(self, name: str, needs: tuple[str, ...], within: str | None) -> Spec:
        rng = self._random
        kind = rng.choice(KINDS)
        return Spec(
            name,
            kind,
            needs,
            probe=kind in ("once", "command") and rng.random() < 0.5,
            undo=kind in ("once", "command", "idempotent") and rng.random() < 0.7,
            confirm=kind != "ask" and rng.random() < 0.15,
            quirk=rng.choice(("", "", "", "", "busy", "mute")) if kind == "once" else "",
            within=within,
        )

    def needs(self, spec: Spec) -> list[str]:
        return [self.fix or name if name == "broken" else name for name in spec.needs]

    def sources(self, spec: Spec) -> list[str]:
        """The prerequisites whose outputs the step takes as an argument."""
        return [name for name in self.needs(spec) if self.specs[name].kind not in ("planner", "ask")]

    def written(self, within: str | None = None, revised: bool = False) -> Plan:
        absent = "broken" if revised else "fix"
        specs = [spec for spec in self.specs.values() if spec.within == within and spec.name != absent]
        plan: dict[str, Any] = {
            "title": within or "Crashes",
            "steps": [self._step(s, revised) for s in specs],
        }
        if self.ending == "rollback":
            plan["on_failure"] = "undo"
        return Plan.from_dict(plan)

    def _step(self, spec: Spec, revised: bool) -> dict[str, Any]:
        early = spec.name == "later" and not revised
        needs = list(spec.needs) if early else self.needs(spec)
        step: dict[str, Any] = {"id": spec.name, "title": spec.name, "needs": needs}
        if spec.kind == "planner":
            return step | {"role": "planner"}
        if spec.kind == "ask":
            return step | {"ask": "What is your word?"}
        seen = ",".join(f"{{{{ steps.{name} }}}}" for name in (needs if early else self.sources(spec)))
        step |= {"args": {"name": spec.name, "seen": seen or "-"}, "confirm": spec.confirm}
        if spec.kind != "command":
            return step | {"tool": spec.tool}
        step["run"] = (
            'sleep 0.01; echo "act $name $name:$$ $FOREPLAN_KEY $seen" >> world.log; echo "$name:$$"'
        )
        if spec.undo:
            step["undo"] = 'echo "undo $name $FOREPLAN_OUTPUT" >> world.log; sleep 0.01'
        if spec.probe:
            step["probe"] = (
                'grep -q "^act $name " world.log && ! grep -q "^undo $name " world.log'
                ' && grep "^act $name " world.log | cut -d " " -f 3'
            )
        return step

    async def plan(self, request: PlanRequest) -> Plan:
        await asyncio.sleep(pause())
        if request.base is not None:
            return self.written(revised=True)
        assert request.step is not None
        return self.written(request.step.id)

    def policy(self) -> list[dict[str, Any]]:
        """A limit that a sound run never meets, unless a crash leaves a call counted that did not happen."""
        names = {spec.tool for spec in self.specs.values() if spec.kind == "once" and self.policed}
        return [{"tool": name, "max_calls": 1, "same": ["name"]} for name in sorted(names)]

    def tools(self, store: Store) -> list[Any]:
        def act(ctx: Context, name: str, seen: str) -> str:
            spec = self.specs[name]
            time.sleep(pause())
            if spec.kind == "broken":
                raise Failed("this step never works")
            if spec.quirk == "busy" and not store.find("busy", name):
                store.add(Entry("busy", name))
                raise Retry("busy", after=0)
            output = f"{name}:{secrets.token_hex(4) if spec.once else ctx.key[:8]}"
            store.add(Entry("act", name, output, ctx.key, seen))
            time.sleep(pause() + 0.03 * (spec.quirk == "slow"))
            if spec.quirk == "mute":
                raise ConnectionError("the reply was lost")
            return output

        def undo(output: str, name: str, **args: str) -> None:
            time.sleep(pause())
            store.add(Entry("undo", name, output))
            time.sleep(pause())

        def probe(name: str, **args: str) -> object:
            time.sleep(pause())
            acts = store.find("act", name)
            return acts[0].output if acts and not store.find("undo", name) else ABSENT

        shapes = {s.tool: s for s in self.specs.values() if s.kind not in ("command", "ask", "planner")}
        return [
            tool(
                act,
                name=name,
                effect="read"
                if spec.kind == "read"
                else "idempotent"
                if spec.kind == "idempotent"
                else "once",
                undo=undo if spec.undo else None,
                probe=probe if spec.probe else None,
            )
            for name, spec in shapes.items()
        ]


_pauses = random.Random()


def pause() -> float:
    """Steps take a random time, so that they finish in a different order in each process."""
    return _pauses.uniform(0, 0.004)


def reseed(seed: str) -> None:
    _pauses.seed(seed)


def isolate() -> None:
    """No model, and no state folder but the scenario's own."""
    os.environ["FOREPLAN_MODEL"] = "none"
    os.environ.pop("FOREPLAN_STATE", None)
