"""The crash campaign, on a plan that computes, repeats, falls back and waits.

    python benchmarks/crash_lists.py --kills 1000

Each run chases seeded invoices, and is killed as in `crashes.py`. Its source gives the rows in another order
each time that it is read. Some runs need a revision when they are halfway, and some are undone.
"""

import itertools
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from crash_world import ENDINGS, Ending, Entry, Store, isolate, pause
from crashes import KILLS_A_RUN, RUN, Breach, Kill, campaign_options, killed, report, warm

from foreplan import ABSENT, Failed, Plan, PlanRequest, Project, tool

EFFECTS = ("sms", "post", "fee")


class Chase:
    """The invoices, their plan and its tools. It is also the planner, which mends the step `fee`."""

    def __init__(self, seed: str, ending: Ending) -> None:
        rng, self.ending = random.Random(seed), ending
        self.lanes = rng.choice((1, 2, 8))
        self.days = {f"i{n}": rng.choice((10, 40, 40, 90)) for n in range(rng.randint(2, 6))} | {"z": 50}
        self.late = sorted(id for id, days in self.days.items() if days > 30)
        self.no_phone = {id for id in self.late if rng.random() < 0.4}
        self.paying = {id for id in self.late if id != "z" and rng.random() < 0.5}
        self.broken = "z" if ending in ("revision", "rollback") else None

    def written(self, mended: bool = False) -> Plan:
        each, to = {"for_each": "steps.late"}, {"to": "{{ item.id }}"}
        # Those who will pay get all the time that they need, so that the outcome does not depend on speed.
        patience = f"item.id in {sorted(self.paying)} ? '14d' : '0.02s'"
        steps = [
            {"id": "all", "tool": "invoices"},
            {"id": "late", "value": "steps.all.filter(i, i.days > 30)"},
            {"id": "sms", **each, "tool": "sms", "args": to, "optional": True},
            {"id": "post", **each, "tool": "post", "args": to, "when": "failed('sms')"},
            {"id": "term", **each, "value": patience},
            {
                "id": "reply",
                **each,
                "after": ["post"],
                "wait": "{{ steps.term }}",
                "signal": "paid-{{ item.id }}",
            },
            {
                "id": "fee",
                **each,
                "tool": "fee",
                "args": to | {"mended": mended},
                "when": "steps.reply.timed_out",
            },
            {"id": "paid", "value": "steps.reply.filter(r, !r.timed_out).map(r, r.data).sort()"},
        ]
        on_failure = "undo" if self.ending == "rollback" else None
        return Plan.from_dict(
            {"title": "Chase", "output": "{{ steps.paid }}", "on_failure": on_failure, "steps": steps}
        )

    async def plan(self, request: PlanRequest) -> Plan:
        return self.written(mended=True)

    def tools(self, store: Store) -> list[Any]:
        def invoices() -> list[dict[str, Any]]:
            return [
                {"id": id, "days": self.days[id]}
                for id in random.Random().sample(list(self.days), len(self.days))
            ]

        def effect(kind: str) -> Any:
            def act(to: str, mended: bool = False) -> str:
                time.sleep(pause())
                if (kind == "sms" and to in self.no_phone) or (
                    kind == "fee" and to == self.broken and not mended
                ):
                    raise Failed("it was refused")
                store.add(Entry("act", f"{kind}.{to}"))
                time.sleep(pause())
                return f"{kind}.{to}"

            def undo(output: str, to: str, mended: bool = False) -> None:
                store.add(Entry("undo", output))
                time.sleep(pause())

            def probe(to: str, mended: bool = False) -> object:
                name = f"{kind}.{to}"
                return name if store.find("act", name) and not store.find("undo", name) else ABSENT

            return tool(act, name=kind, effect="once", undo=undo, probe=None if kind == "post" else probe)

        return [tool(invoices, effect="read"), *map(effect, EFFECTS)]


def live(chase: Chase, folder: Path, rng: random.Random) -> None:
    store = Store(folder)
    project = Project(folder, tools=chase.tools(store), planner=chase, lanes=chase.lanes)
    for _ in range(200):
        result = project.resume(RUN) if project.runs() else project.run(chase.written(), id=RUN)
        if result.state == "done" and chase.ending == "undo":
            result = project.undo(RUN, by="script")
        if result.state in ("done", "undone", "failed", "cancelled"):
            return
        prompt = rng.choice(result.prompts) if result.prompts else None
        if prompt is None and chase.paying and result.wake_at is not None:
            for id in rng.sample(sorted(chase.paying), rng.randint(1, len(chase.paying))):  # perhaps again
                project.signal(RUN, f"paid-{id}", id, by="script")
        elif prompt is not None and prompt.kind == "doubt":
            undoing = any(receipt.step == prompt.id for receipt in project.receipts(RUN))
            found = store.find("undo" if undoing else "act", prompt.id)
            output = prompt.id if found and not undoing else None
            project.resolve(RUN, prompt.id, "done" if found else "retry", output=output, by="script")
        elif prompt is not None:
            target = prompt.plan if prompt.kind == "plan" and prompt.plan else RUN
            project.approve(target, digest=prompt.digest, by="script")
    raise Breach(f"deadlock: the run stays {result.state}: {result.reason}")


def audit(chase: Chase, folder: Path) -> None:
    entries = Counter(entry[:2] for entry in Store(folder).entries())
    if repeated := [entry for entry, count in entries.items() if count > 1]:
        raise Breach(f"repeated: {repeated}")
    with Project(folder) as project:
        result, receipts = project.status(RUN), {receipt.step for receipt in project.receipts(RUN)}
    acted, undone = ({name for what, name in entries if what == kind} for kind in ("act", "undo"))
    due = {f"{'post' if id in chase.no_phone else 'sms'}.{id}" for id in chase.late}
    due |= {f"fee.{id}" for id in chase.late if id not in chase.paying}
    wanted = "done" if chase.ending in ("done", "revision") else "undone"
    if result.state != wanted:
        raise Breach(f"the run should be {wanted}, but is {result.state}: {result.reason}")
    if acted != receipts or acted - due or (chase.ending != "rollback" and due - acted):
        raise Breach(
            f"misplaced: {sorted(due)} were due, {sorted(acted)} acted, {sorted(receipts)} have receipts"
        )
    if undone != (acted if wanted == "undone" else set()):
        raise Breach(f"lost: {sorted(acted)} acted, and {sorted(undone)} were undone")
    if wanted == "done" and result.output != sorted(chase.paying):
        raise Breach(f"lost: {sorted(chase.paying)} paid, and the run says {result.output}")


def main() -> int:
    options = campaign_options(__doc__, kills=1000).parse_args()
    isolate()
    warm()
    with tempfile.TemporaryDirectory() as scratch:  # so that CEL is loaded before the forks too
        Project(scratch, tools=(chase := Chase("", "done")).tools(Store(Path(scratch)))).check(
            chase.written()
        )
    tally, breach = Counter[str](), None
    for number in itertools.count():
        if breach is not None or tally["kills"] >= options.kills:
            break
        folder, seed = Path(tempfile.mkdtemp(prefix="foreplan-crash-")), f"{options.seed} {number}"
        (folder / "foreplan.toml").touch()
        chase, rng = Chase(seed, ENDINGS[number % len(ENDINGS)]), random.Random(f"kills {seed}")
        try:
            for life in itertools.count():
                late = life >= KILLS_A_RUN // 2 and chase.ending in ("rollback", "undo")
                when = rng.choice(("before", "after", "random"))
                kill = Kill(when, rng.randint(1, 4 if late else 10), rng.uniform(0, 0.01), late)
                if not killed(
                    partial(live, chase), folder, kill if life < KILLS_A_RUN else None, f"{seed} {life}", 120
                ):
                    break
                tally.update(["kills", *["kills during an undo"] * late])
            audit(chase, folder)
        except Breach as error:
            breach = f"{error} (run {number}, kept in {folder})"
        else:
            tally[f"runs: {chase.ending}"] += 1
            shutil.rmtree(folder)
    return report(tally, breach)


if __name__ == "__main__":
    sys.exit(main())
