"""The real scheduler on random plans, with random outcomes, orders, answers, revisions and crashes.

The rules are checked against the plans as written, not against the scheduler's own bookkeeping.
"""

import itertools
import random
from collections import Counter
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core import fold, prompts, proposals, revisions, steering, views
from foreplan.core.conclusion import conclusion
from foreplan.core.config import Config
from foreplan.core.dispatcher import Dispatcher
from foreplan.core.facts import Facts
from foreplan.core.graph import ancestors
from foreplan.core.lifecycle import JUDGING
from foreplan.core.node import Stream
from foreplan.core.people import Decision
from foreplan.core.pool import Pool
from foreplan.core.prompt_watch import PromptWatch, key_of
from foreplan.core.protocols import Outcome
from foreplan.core.scheduler import Scheduler
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import codec
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.plan import Plan

TOOLS = {
    "look": ToolSpec(name="look", effect="read"),
    "put": ToolSpec(name="put", effect="idempotent", undo=True),
    "send": ToolSpec(name="send"),
    "pay": ToolSpec(name="pay", undo=True, probe=True),
}
RESOURCES = {"db": 2, "gpu": 1}
WRITES = ["a/**", "a/x", "b/**", "c"]
OVERLAPS = {("a/**", "a/x"), ("a/x", "a/**"), *((pattern, pattern) for pattern in WRITES)}
OVER = {"done", "skipped", "waived"}


def borrowed(node):
    """A `once` step also holds the resources of the `read` steps that it may have to try again."""
    reads = [before for before in node.edges.needs if before.step.tool == "look"]
    return (
        {name for before in reads for name in before.step.uses}
        if node.step.tool in ("send", "pay")
        else set()
    )


class World:
    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.watched, self.fresh = seed % 4 == 0, []
        self.ids = (f"s{n}" for n in itertools.count())
        self.trouble = r.choice([0, 0.1, 0.35])
        self.config = Config(
            lanes=r.choice([1, 2, 3, 8]),
            resources=RESOURCES,
            recheck_every=2,
            auto_approve=r.choice(["none", "small", "all"]),
        )
        self.facts = Facts(config=self.config, catalogue=Catalogue(tools=TOOLS), planner=r.random() < 0.7)
        self.plans, self.rows, self.now = {}, [], 0.0
        self.jobs, self.effects, self.undone, self.finished = [], Counter(), Counter(), set()
        self.retried, self.landed = False, set()
        self.disproved = set()  # steps whose own recheck said no, under the current version
        self.run = Run("r", self.plans)
        self.emit(ev.RunStarted(digest=self.store(self.plan(r.randint(1, 14), 0)), nonce="n"))
        self.emit(ev.BranchOpened(branch="b", base="base"))
        self.tip, self.parents, self.commits = "base", {}, (f"c{n}" for n in itertools.count())
        self.resume()

    def store(self, plan):
        self.plans[plan.digest], self.facts.pins[plan.digest] = plan, {}
        return plan.digest

    def step(self, earlier, depth):
        r, step = self.random, {"id": next(self.ids), "effort": self.random.randint(1, 9)}
        kind = r.choices(["tool", "agent", "ask", "planner"], [10, 4, 1, 2 if depth < 2 else 0])[0]
        if kind == "tool":
            step["tool"] = r.choice(list(TOOLS))
        elif kind == "agent":
            step["writes"] = r.sample(WRITES, r.randint(0, 2))
        else:
            step |= {"ask": "Well?"} if kind == "ask" else {"role": "planner", "writes": ["**"]}
        parents = r.sample(earlier, min(len(earlier), r.randint(0, 3)))
        cut = r.randint(0, len(parents))
        step |= {"needs": parents[:cut], "after": parents[cut:]}
        extras = {"when": "false", "waive": "by hand"}
        if step["after"]:
            extras["always"] = True
        if kind in ("tool", "agent"):
            extras |= {"confirm": True, "retries": 0, "check": ["true"], "expect": ["output == 1"]}
            extras |= {"accept": ["It is good."]}
            step["uses"] = r.sample(list(RESOURCES), r.choice([0, 0, 1, 2]))
        return step | {name: value for name, value in extras.items() if r.random() < 0.15}

    def plan(self, size, depth):
        r, steps = self.random, []
        for _ in range(size):
            steps.append(self.step([step["id"] for step in steps], depth))
        r.shuffle(steps)
        plan = {"title": "t", "steps": steps, "on_failure": r.choice([None, None, None, "stop", "undo"])}
        plan["overlap"] = r.choice([None, None, "merge"])
        some = [r.choice(steps)["id"]]
        if r.random() < 0.3:
            otherwise = r.choice([None, None, "fail", "cancel"])
            plan["assumptions"] = [
                {"text": "so", "check": ["true"], "affects": r.choice([[], some]), "else": otherwise}
            ]
        if r.random() < 0.2:
            plan["questions"] = [{"id": "q", "text": "Which?", "blocks": r.choice([[], some])}]
        if r.random() < 0.3:
            plan["acceptance"] = {"check": ["true"]}
        return Plan.from_dict(plan)

    def emit(self, event):
        self.fresh.append(event)
        if isinstance(event, ev.AttemptStarted) and event.phase == "act":
            self.check_start(self.run.nodes[event.step])
        if isinstance(event, ev.AttemptStarted) and event.phase == "undo":
            self.check_undo(self.run.nodes[event.step])
        if isinstance(event, ev.StepEnded) and event.state == "done":
            self.finished.add(event.step)
            node = self.run.nodes[event.step]
            assert node.child is None or all(
                it.state in OVER or it.excused for it in node.child.nodes.values()
            )
        if isinstance(event, ev.AttemptStarted) and event.phase == "act":
            assert event.step not in self.disproved
        if isinstance(event, ev.StepReopened):
            assert self.run.nodes[event.step].step.always
            self.finished.discard(event.step)  # it may also have failed, or been skipped
            self.landed.discard(event.step)
        if isinstance(event, ev.VersionAdopted):
            self.disproved.clear()
        self.record(event)

    def record(self, event):
        event.at = self.now
        self.rows.append((type(event).__name__, codec.encode(event, Path())))
        fold.apply(self.run, event)

    def resume(self):
        """As after SIGKILL: only the stored events survive."""
        before = views.result(self.run, live=True).to_dict()
        self.run = Run("r", self.plans)
        for kind, body in self.rows:
            fold.apply(self.run, codec.decode(kind, body, Path()))
        assert views.result(self.run, live=True).to_dict() == before
        self.jobs, self.pool = [], Pool(self.config.lanes, RESOURCES)
        self.emit(ev.EngineStarted(lanes=self.config.lanes))
        self.dispatcher = Dispatcher(self.pool)
        self.scheduler = self.dispatcher.schedulers["r"] = Scheduler(
            self.run, self.facts, self.pool, self.emit
        )

    def check_start(self, node):
        step, siblings = node.step, node.stream.nodes
        assert node.id not in self.finished and node.attempts.running is None and not node.attempts.alive
        assert step.waive is None and step.when is None
        assert not self.run.cancel or (self.run.undo and node.attempts.count) or step.always
        assert all(siblings[id].state in ("done", "waived") for id in step.needs)
        for id in step.after:
            gave_up = siblings[id].state == "failed" or siblings[id].hold == "stuck"
            assert siblings[id].state in OVER or (step.always and gave_up)
        if step.always and node.attempts.count == 0 and self.run.version == 1 and not self.retried:
            assert not any(earlier.attempts.running for earlier in ancestors(node))
        assert not step.confirm or node.gate.reply.value is True
        assert node not in node.stream.held or not self.run.goes_on(node.stream)
        for question in node.stream.plan.questions:
            assert question.id in node.stream.given or (question.blocks and step.id not in question.blocks)

    def check_undo(self, node):
        for other in node.stream.nodes.values():
            if node.step.id in other.step.needs and other.receipt and other.receipt.intent.undoable:
                assert other.state == "undone"
        for receipt in self.run.receipts:
            if not (receipt.intent.undoable or receipt.step.always):
                assert node not in ancestors(receipt.node), "it undoes what an irreversible step depended on"

    def check_limits(self):
        busy = [node for node in self.run.nodes.values() if node.attempts.running]
        holding = [node for node in self.run.nodes.values() if node.attempts.running or node.attempts.alive]
        judged = [node for node in self.run.steps() if node.state == "pending" and node.next in JUDGING]
        used = Counter(name for node in holding for name in node.step.uses)
        assert len(busy) <= self.config.lanes
        assert sum(node.attempts.running.phase == "land" for node in busy) <= 1
        assert all(used[name] <= RESOURCES[name] for name in used)
        for one, other in itertools.combinations(holding, 2):
            merged = one.stream.merges or other.stream.merges
            assert merged or not OVERLAPS & set(itertools.product(one.writes, other.writes))
        # A step keeps what it holds while it waits for its checks or its turn to land.
        written = [pattern for node in holding + judged for pattern in node.writes]
        used.update(name for node in judged for name in node.step.uses)
        used.update(name for node in holding + judged for name in borrowed(node) - set(node.step.uses))
        for node in self.run.steps():
            shown = views.step_result(node, live=True)
            assert shown.reason or shown.state not in ("pending", "waiting", "in_doubt", "failed")
            if node.state != "pending" or len(busy) == self.config.lanes:
                continue
            # A lane is free, so the reason must be a true one.
            if node.hold in (None, "lane"):
                assert any(not other.edges.ended for other in node.before), node.id
            elif node.hold == "landing":
                assert any(other.next in JUDGING and other is not node for other in busy + judged)
            elif node.hold in ("writes", "resource", "assumption"):
                assert (
                    OVERLAPS & set(itertools.product(node.writes, written))
                    or any(used[name] >= RESOURCES[name] for name in {*node.step.uses, *borrowed(node)})
                    or any(stream.recheck.attempts.running for stream in self.run.streams.values())
                ), node.id

    def outcome(self, job):
        r, node, phase = self.random, job.node, job.intent.phase
        unlucky = r.random() < self.trouble
        if job.intent.staged and node.attempts.running and not job.recover:
            if unlucky and r.random() < 0.2:
                return Outcome("unknown", reason="its set-up ran past the timeout")
            self.emit(ev.AttemptBegan(step=node.id))
        if phase == "land" and node.attempts.running:
            return self.land(node, "stopped" if job.recover and r.random() < 0.5 else None)
        if job.recover:
            result = "stopped"
        elif phase == "probe":
            there = self.effects[self.call(node)] > self.undone[self.call(node)]
            return Outcome("unknown" if unlucky else "ok" if there else "absent", 1)
        elif phase == "recheck":
            fresh = [{"output": r.choice([1, 1, 0]) if self.trouble else 1} for _ in job.evidence]
            current = job.intent.version == self.run.version
            (self.disproved.add if unlucky and current and job.assumptions else self.disproved.discard)(
                node.id
            )
            return Outcome(output=["no" if unlucky else None for _ in job.assumptions] + fresh)
        elif phase == "stack":
            self.parents[candidate := next(self.commits)] = parent = job.intent.parent or self.tip
            built = {"parent": parent, "paths": list(node.writes), "conflicts": [], "flagged": False}
            return Outcome("rejected", reason="no") if unlucky else Outcome(output=built, commit=candidate)
        elif phase in ("verify", "review"):
            return Outcome("rejected", reason="no") if unlucky else Outcome()
        elif unlucky:
            result = r.choice(["retry", "limit", "blocked", "failed", "refused", "unknown", "unknown"])
        elif node.step.role == "planner":
            return self.planned(job)
        else:
            result = "ok"
        happened = result == "ok" or (result in ("unknown", "stopped") and r.random() < 0.5)
        if (
            happened
            and job.intent.effect == "once"
            and node.attempts.running
            and not node.attempts.running.staged
        ):
            tally = self.undone if phase == "undo" else self.effects
            tally[self.call(node)] += 1
            assert tally[self.call(node)] == 1, f"{phase} of {node.id} happened twice"
        alive = result == "unknown" and r.random() < 0.3
        return Outcome(result, r.choice([1, 1, 1, 0]) if self.trouble else 1, "why", alive=alive)

    def call(self, node):
        """A clean-up that is reopened makes a new call, and a person has confirmed it if it is `once`."""
        key = (
            node.receipt
            if node.undo_unsettled or (node.state == "running" and node.attempts.running.phase == "undo")
            else node.action
        ).intent.key
        assert not node.result.round or node.step.always
        return node.id, key

    def land(self, node, result):
        commit = node.work.landing
        if result is None and self.parents[commit] == self.tip:  # so it was checked on this very tip
            assert node.id not in self.landed and (node.work.reviewed or not node.step.accept)
            self.tip = commit
            self.landed.add(node.id)
            return Outcome(commit=commit)
        return Outcome(result or "moved")

    def planned(self, job):
        node, only = job.node, None
        if job.intent.phase == "act":
            stream, plan = Stream(node), self.plan(self.random.randint(1, 4), node.id.count("/") + 1)
        else:
            stream, only = node.stream, revisions.affected(node.stream, job.requests)
            plan = self.revised(stream, only)
        if revisions.problems(self.run, stream, plan, self.facts.catalogue, only):
            return Outcome("failed", reason="invalid")
        return Outcome(output=self.store(plan))

    def revised(self, stream, free):
        r, plan = self.random, stream.plan.to_dict()
        added = self.step([step["id"] for step in plan["steps"] if step["id"] not in free], 2)
        gone = {id for id in free if r.random() < 0.3 or stream.nodes[id].locked}
        plan["steps"] = [step for step in plan["steps"] if step["id"] not in gone]
        for step in plan["steps"]:
            if step["id"] in free:
                step["needs"] = [id for id in step.get("needs", []) if id not in gone]
                step["after"] = [*(id for id in step.get("after", []) if id not in gone), added["id"]]
        plan["steps"].append(added)
        if r.random() < 0.5:
            plan.pop("assumptions", None)
        return Plan.from_dict(plan)

    def reply(self, prompt):
        value = self.random.random() >= self.trouble
        if prompt.kind == "doubt":
            node = self.run.nodes[prompt.id]
            tally = self.undone if node.undo_unsettled else self.effects
            value = (
                "done" if node.action and tally[self.call(node)] else self.random.choice(["retry", "failed"])
            )
        if prompt.kind in ("revision", "child"):
            proposals.decide(self.run, self.emit, self.facts, prompt, Decision(value), record=0)
            return
        steering.decide(
            self.run,
            self.emit,
            self.facts,
            prompt,
            Decision(value, output=1 if value == "done" and not node.acted else None),
            self.now,
        )

    def meddle(self):
        r, run = self.random, self.run
        failed = [node.id for node in run.steps() if node.state == "failed"]
        try:
            match r.choice(["crash"] * 6 + ["retry", "retry", "edit", "edit", "replan", "cancel", "undo"]):
                case "crash":
                    self.resume()
                case "retry" if failed:
                    steering.resolve(run, self.emit, r.choice(failed), "retry", "me")
                    self.retried = True
                case "edit" if not (run.cancel or run.undo):
                    free = [id for id, node in run.root.nodes.items() if not node.locked and r.random() < 0.5]
                    plan = self.revised(run.root, free)
                    if not revisions.problems(run, run.root, plan, self.facts.catalogue):
                        base, digest = run.root.digest, self.store(plan)
                        self.emit(ev.VersionProposed(digest=digest, base=base, cause="edit", edited=True))
                case "replan":
                    steering.replan(run, self.emit, self.facts, "me", "again")
                case "cancel" if r.random() < 0.3:
                    steering.cancel(run, self.emit, "me", "")
                case "undo":
                    steering.undo(run, self.emit, "me")
        except ForeplanError:
            pass

    def check_watch(self, open):
        """Following the changes gives what looking at everything gives."""
        if not self.run.watchers:  # it has a new scheduler
            self.watch = PromptWatch(self.run)
        self.watch.update(self.fresh)
        self.fresh.clear()
        assert {key: it for key, it in self.watch.open.items() if it.kind != "budget"} == {
            key_of(it): it for it in open if it.kind != "budget"
        }
        assert all(map(self.watch.stands, open))

    def play(self):
        r = self.random
        for _ in range(3000):
            self.dispatcher.decide_alone(self.now)
            self.jobs += self.scheduler.launch
            self.scheduler.launch.clear()
            self.check_limits()
            open = prompts.open(self.run)
            if self.watched:
                self.check_watch(open)
            if r.random() < self.trouble / 2:
                self.meddle()
            elif open and (r.random() < 0.3 or self.scheduler.idle):
                self.reply(r.choice(open))
            elif self.jobs:
                self.now += r.random()
                for job in r.sample(self.jobs, r.randint(1, min(2, len(self.jobs)))):
                    self.jobs.remove(job)
                    self.scheduler.finish(job, self.outcome(job), self.now)
            elif self.scheduler.wake_at is not None:
                self.now = max(self.now, self.scheduler.wake_at)
            else:
                assert self.scheduler.idle, "deadlock"
                return conclusion(self.run, interrupted=False)
        raise AssertionError("the run never ends")


def check(seed):
    world = World(seed)
    end, run = world.play(), world.run
    assert end.state in ("done", "failed", "cancelled", "undone"), end
    assert world.pool.free == world.config.lanes
    assert run.replans <= world.config.budget.replans
    receipts = {(it.node.id, it.intent.key) for it in run.receipts if it.intent.effect == "once"}
    assert receipts == set(+world.effects)
    if end.state == "done":
        assert world.landed >= {node.id for node in run.steps() if node.writes and node.state == "done"}
        assert all(node.state in OVER for node in run.steps())
    if end.state == "undone":
        final = [it.node for it in run.receipts if not (it.intent.undoable or it.step.always)]
        for receipt in run.receipts:
            if receipt.intent.undoable and receipt is receipt.node.receipt:
                assert (receipt.undone is None) == (receipt.node in ancestors(*final))
    if not world.trouble:
        assert end.state == "done"
    return end.state, run.version > 1


def test_no_step_starts_early_or_twice_no_limit_is_passed_and_none_idles_without_reason():
    seen = Counter()
    for seed in range(2000):
        try:
            seen[check(seed)] += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    # The seeds must reach every way of ending, with and without a change of plan.
    assert len(seen) == 8, seen
