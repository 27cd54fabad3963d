"""The merge queue over a model of git, with failing candidates, conflicts, clashing checks and crashes."""

import itertools
import random
from collections import Counter
from typing import NamedTuple

from support.by_hand import ByHand

from foreplan.core import events as ev
from foreplan.core import merging, steering

SUITE = "the workspace's check"


class Work(NamedTuple):
    step: str
    base: frozenset  # the works that it was written on top of
    files: frozenset
    lines: frozenset  # two works that edit one line conflict, unless one was written on the other
    broken: bool


class Commit(NamedTuple):
    parent: str | None
    works: frozenset


class World:
    def __init__(self, seed):
        self.random = r = random.Random(seed)
        self.merges, self.red = r.random() < 0.8, r.random() < 0.15
        self.shared_port, self.crashes = r.random() < 0.2, r.choice([0, 0, 0.05])
        self.faults, self.lanes = r.choice([0, 0.15, 0.4]), r.choice([1, 2, 4, 8])
        steps = []
        for number in range(r.randint(2, 9)):
            needs = r.sample([it["id"] for it in steps], min(len(steps), r.choice([0, 0, 0, 1])))
            extras = {"accept": ["Good."], "uses": ["db"]}
            steps.append(
                {"id": f"s{number}", "writes": ["**"], "check": ["own"], "needs": needs, "retries": 9}
            )
            steps[-1] |= {name: value for name, value in extras.items() if r.random() < 0.15}
        self.files = {it["id"]: frozenset(r.sample("abcdef", r.randint(1, 2))) for it in steps}
        self.commits, self.tip, self.ids = {"base": Commit(None, frozenset())}, "base", itertools.count()
        self.works, self.green, self.ends, self.bases, self.crowded = {}, set(), {}, {}, set()
        self.broken, self.tried_bases = Counter(), Counter()
        self.hand = ByHand(*steps, lanes=self.lanes, overlap="merge" if self.merges else "hold")

    def name(self):
        return f"c{next(self.ids)}"

    def act(self, node, job):
        r, files = self.random, self.files[node.id]
        broken = r.random() < self.faults and self.broken[node.id] < 3
        self.broken[node.id] += broken
        lines = frozenset(file for file in sorted(files) if r.random() < 0.3)
        self.works[name := self.name()] = Work(
            node.id, self.commits[self.bases[job]].works, files, lines, broken
        )
        return {"commit": name}

    def stack(self, node, job):
        work, parent, known = self.works[node.work.saved], job.intent.parent or self.tip, node.work.candidate
        under = self.commits[parent].works
        conflicts = sorted({line for other in under - work.base for line in other.lines & work.lines})
        commit = known.commit if known and known.commit and known.parent == parent else self.name()
        self.commits[commit] = Commit(parent, under | {work})
        built = {"parent": parent, "paths": sorted(work.files), "conflicts": conflicts, "flagged": False}
        return {"output": built, "commit": None if conflicts else commit}

    def verify(self, node, job):
        commit = node.work.candidate.commit
        if node.work.candidate.outdated and self.random.random() < 0.5:
            return {"result": "stopped"}
        works, waived = self.commits[commit].works, SUITE in self.hand.run.queue.waived
        if any(work.broken for work in works) or (self.shared_port and job in self.crowded):
            return {"result": "rejected", "reason": "red"}
        if self.red and not waived:
            return {"result": "rejected", "reason": "red", "output": SUITE}
        self.green.add(commit)
        return {}

    def base(self, node, job):
        assert node.work.candidate.parent == self.tip or node not in self.hand.run.queue.chain
        self.tried_bases[node.work.candidate.parent] += 1
        return {"result": "rejected", "reason": "red"}

    def review(self, node, job):
        assert node.work.candidate.commit in self.green and node not in self.hand.run.queue.chain
        return {}

    def land(self, node, job):
        commit = node.work.landing
        if self.commits[commit].parent == self.tip:
            assert commit in self.green and (node.work.reviewed or not node.step.accept)
            self.tip = commit
        return {"commit": commit} if self.tip == commit else {"result": "moved"}

    def started(self, job):
        node, phase, run = job.node, job.intent.phase, self.hand.run
        self.ends[job] = self.hand.now + (
            self.random.choice([1, 2, 30]) if phase in ("act", "verify") else 0.1
        )
        self.bases[job] = self.tip
        if phase == "verify" and not job.recover:
            others = [other for other in self.hand.jobs.values() if other.intent.phase == "verify"]
            self.crowded.update(others if len(others) > 1 else ())
            candidate, work = node.work.candidate, self.works[node.work.saved]
            newer = self.commits[candidate.parent].works - work.base
            sharers = {other.step for other in newer if other.files & work.files}
            assert sharers <= {other.id for other in merging.neighbours(run, node)}
        if phase == "act" and node.work.conflicts and not job.recover:
            assert not any(self.files[other.id] & self.files[node.id] for other in run.queue.chain)

    def play(self):
        hand, r = self.hand, self.random
        for _ in range(3000):
            for job in hand.jobs.values():
                if job not in self.ends:
                    self.started(job)
            while hand.scheduler.unwanted:
                self.ends[hand.scheduler.unwanted.pop()] = hand.now
            assert len(hand.jobs) <= self.lanes and (self.merges or len(hand.run.queue.chain) <= 1)
            if r.random() < self.crashes:
                for job in hand.jobs.values():
                    if job.intent.phase == "land" and r.random() < 0.5:
                        self.land(job.node, job)
                hand.resume()
            elif hand.prompts and (not hand.jobs or r.random() < 0.2):
                kind, id = hand.prompts[0]
                if kind == "doubt":  # it has crashed too often
                    steering.resolve(hand.run, hand.emit, id, "retry", "me")
                else:
                    steering.answer(hand.run, hand.emit, "base", "waive", "me", hand.now)
                hand.decide()
            elif hand.jobs:
                self.end(min(hand.jobs.values(), key=self.ends.get))
            else:
                return hand.ending
        raise AssertionError("the run never ends")

    def end(self, job):
        hand, node = self.hand, job.node
        if (wake := hand.scheduler.wake_at) is not None and wake < self.ends[job]:
            hand.wait(max(wake - hand.now, 1e-6))
            return
        hand.now = max(hand.now, self.ends[job])
        if job.recover:
            landed = node.work.landing is not None and node.work.landing == self.tip
            hand.finish(node.id, **({"commit": self.tip} if landed else {"result": "stopped"}))
        else:
            hand.finish(node.id, **getattr(self, job.intent.phase)(node, job))


def check(seed):
    world = World(seed)
    ending, run = world.play(), world.hand.run
    assert ending == "done"
    landed = world.commits[world.tip].works
    assert sorted(work.step for work in landed) == sorted(world.files), "each step lands exactly once"
    assert not any(work.broken for work in landed)
    for node in run.steps():
        if world.merges or not world.shared_port:  # under hold, checks before a review may still meet
            assert node.attempts.spent <= world.broken[node.id], f"{node.id} was blamed for another's fault"
        assert node.work.conflicts <= 1 + world.broken[node.id], f"{node.id} is starved"
    assert max(world.tried_bases.values(), default=0) <= 1
    return {type(event).__name__ for event in world.hand.events}


def test_every_commit_is_green_each_step_lands_once_and_none_is_blamed_for_another():
    seen = set()
    for seed in range(600):
        try:
            seen |= check(seed)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    reached = (ev.Conflicted, ev.Overtaken, ev.ChecksTakeTurns, ev.BaseAnswered)
    assert {kind.__name__ for kind in reached} <= seen
