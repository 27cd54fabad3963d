"""Random runbooks meet random mishaps, and a person follows only the remedies that Foreplan prints.

For more seeds: FOREPLAN_TEST_SEEDS=0:5000 pytest tests/runbooks/test_model.py -k safe
"""

import os
import random
import shlex
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest
from support.runbooks import MISHAPS, Breach, World, output_of

from foreplan import ForeplanError, Project, tool
from foreplan.core import cleanup, evidence, outcomes, readiness, remedies, undo
from foreplan.core import events as ev
from foreplan.core.adoption import Revisions
from foreplan.core.phases import Phases
from foreplan.journal.sqlite import SqliteStore

RUN = "run"
SEEDS = range(*map(int, os.environ.get("FOREPLAN_TEST_SEEDS", "0:70").split(":")))


class Crash(Exception):
    """Stands for the death of the process: nothing more reaches the journal."""


@tool(effect="read")
def calm() -> bool:
    raise AssertionError("the world stands in for it")


class Person:
    """Looks at the world only to learn whether the condition of a remedy is true."""

    def __init__(self, project, world):
        self.project, self.world, self.rng = project, world, random.Random(f"person {world.seed}")
        self.skipped_cleanups, self.diary = False, []

    def approve(self, target):
        review = self.project.show(target)
        self.world.reviewed |= {(it.step.id, it.step.run, it.step.undo, it.effect) for it in review.steps}
        self.project.approve(target, digest=review.digest, by="person")

    def see_through(self):
        world, plan = self.world, self.world.runbook.written()
        self.approve(plan)
        self._attempt(lambda: self.project.run(plan, id=RUN))
        for _ in range(150):
            result = self.project.status(RUN)
            self.diary.append(f"  {result.state}: {result.reason}")
            if result.state == "waiting" and self.rng.random() < 0.5:
                world.let_rows_arrive()
            if self.rng.random() < (0.7 if result.state in ("done", "cancelled") else 0.08):
                self._attempt(lambda result=result: self._interfere(result))
            elif remedy := self._choose(result):
                self._attempt(lambda remedy=remedy: self._follow(remedy))
            else:
                return result
        raise Breach("endless: the remedies lead nowhere")

    def _attempt(self, action):
        with suppress(Crash):
            action()
        self.world.dead = False
        self.world.audit()

    def _interfere(self, result):
        """Foreplan may refuse these, since it did not advise them."""
        what = self.rng.choice(("cancel", "cancel", "cancel --now", "undo", "undo", "undo", "redo", "redo"))
        step = self.rng.choice(list(result.steps))
        if any(it.about == "undo" for it in result.remedies):  # to ask again is to force a second try
            return
        self.diary.append(f"unadvised: {what} {step * (what == 'redo')}")
        with suppress(ForeplanError):
            if what == "redo":
                self.project.redo(RUN, step, by="person")
            elif what == "undo":
                self.project.undo(RUN, by="person")
            else:
                self.skipped_cleanups |= what != "cancel"
                self.project.cancel(RUN, by="person", now=what != "cancel")
            self.world.met[what] += 1

    def _choose(self, result):
        acting = [
            it for it in result.remedies if it.command.split()[1] not in ("log", "show", "diff", "replan")
        ]
        right = [it for it in acting if self._holds(it)]
        if result.state == "waiting" and not [it for it in right if it.about != "run"]:
            raise Breach(f"stranded: no remedy is right, though {result.reason}")
        if result.state == "failed" and self.rng.random() < 0.15:
            return None  # gives up
        weights = [0.15 if {"--no", "--failed"} & set(it.command.split()) else 1 for it in right]
        return self.rng.choices(right, weights)[0] if right else None

    def _holds(self, remedy):
        world, id = self.world, remedy.step.rpartition("/")[2]
        acted, undone = id in world.acted, id in world.undone
        owed = id.removeprefix("release_") in world.rented  # though it may have run before the renting
        return {
            "": True,
            remedies.MENDED: True,
            remedies.ACTED: acted,
            remedies.COMPLETE: acted and not (owed or id.startswith("verify")),  # that would force it
            remedies.DID_NOT: not acted,
            remedies.REVERSED: undone,
            remedies.STANDS: not undone,
            remedies.HARMLESS: False,
            remedies.IN_PLACE: True,  # no step of this world needs what was rented
            remedies.SPARE: world.old.keys() == world.rows.keys(),
        }[remedy.when]

    def _follow(self, remedy):
        project, (_, verb, target, *words) = self.project, shlex.split(remedy.command)
        id = remedy.step.rpartition("/")[2]
        self.diary.append(remedy.command)
        self.world.met[remedy.about] += 1
        try:
            match verb, *words:
                case ("resume",):
                    project.resume(target)
                case "retry", *step:
                    project.retry(target, *step, by="person")
                case "approve", *_:
                    self.approve(target)
                case "answer", step, word, "--digest", digest:
                    if "a second time" in next(p.text for p in project.status(RUN).prompts if p.id == step):
                        self.world.acted.discard(id)
                    project.answer(target, step, word == "--yes", by="person", digest=digest)
                case "resolve", step, *_:
                    output = {"output": output_of(id)} if remedy.takes_output else {}
                    project.resolve(target, step, remedy.verdict, by="person", **output)
                case "redo", step:
                    self.world.met["catching up"] += 1
                    project.redo(target, step, by="person")
                case "undo", *flags:
                    project.undo(target, force=flags == ["--force"], by="person")
                case _:
                    raise Breach(f"unusable: {remedy.command}")
        except ForeplanError as error:
            raise Breach(f"unusable: {remedy.command}: {error}") from None

    def account_for_rentals(self, result):
        world = self.world
        standing = [
            it.step for it in self.project.receipts(RUN) if it.undone_at is None and it.acted is not False
        ]
        for thing, rent in world.rented.items():
            release = next(
                (step for id, step in result.steps.items() if id.endswith(f"release_{thing}")), None
            )
            if release is None:  # only an undo gives it back
                said = rent in (result.reason if result.state == "undone" else " ".join(standing))
            else:
                said = release.id in result.reason.partition("Not cleaned up: ")[2]
                if release.state == "pending" and not self.skipped_cleanups:
                    raise Breach(f"rented: {release.id} never had its turn")
            if not (said or any(rent in it.id for it in result.prompts)):
                raise Breach(f"rented: {thing} still is, and the run does not say so")


@pytest.fixture
def play(tmp_path, monkeypatch):
    transaction, worlds = SqliteStore.transaction, []

    @contextmanager
    def mortal(store):
        if worlds[-1].dead:
            raise Crash
        with transaction(store):
            yield

    def play(seed):
        worlds.append(world := World(seed))
        (folder := tmp_path / str(seed)).mkdir()
        lanes = 1 + seed % 3
        with Project(folder, tools=[calm], executor=world, planner=world.runbook, lanes=lanes) as project:
            person = Person(project, world)
            try:
                person.account_for_rentals(result := person.see_through())
            except Exception as error:
                error.add_note("\n".join((f"seed {seed}", *person.diary)))
                raise
        return world.met + Counter([result.state])

    monkeypatch.setattr(SqliteStore, "transaction", mortal)
    return play


@pytest.mark.timeout(300 + len(SEEDS))
def test_runbooks_are_safe_whatever_goes_wrong(play):
    met = sum(map(play, SEEDS), Counter())
    wanted = [*MISHAPS, "a probe crashes", "storm", "cancel", "cancel --now", "undo"]
    wanted += ["child", "revision", "doubt", "failure", "cleanup"]
    wanted += ["catching up", "done", "failed", "cancelled", "undone"]
    assert [what for what in wanted if not met[what]] == []


def reading(phase, result, as_):
    """The engine takes one result of an attempt for another."""
    settle = outcomes.Outcomes.settle

    def misread(self, node, outcome):
        wrong = (node.attempts.running.phase, outcome.result) == (phase, result)
        settle(self, node, replace(outcome, result=as_) if wrong else outcome)

    return outcomes.Outcomes, "settle", misread


def approving(advance):
    def approve(self, stream):
        if stream.proposal and not stream.approval:
            self._emit(
                ev.VersionApproved(stream=stream.id, digest=stream.proposal.digest, by="nobody", pins={})
            )
        advance(self, stream)

    return approve


# Each gives a seed from which the search is short, the breach, and what to put in the place of what.
FAULTS = {
    "undoes past an irreversible step": (20, "lost", undo, "_lasting", lambda *_: []),
    "trusts stale evidence": (4, "lost", evidence, "stale", lambda *_: []),
    "takes a killed command for one that did nothing": (105, "twice", *reading("act", "unknown", "failed")),
    "takes a probe's crash for a no": (12, "twice", *reading("probe", "unknown", "absent")),
    "undoes without knowing what a step did": (58, "unfounded", Phases, "_may_undo", lambda *_: True),
    "reads an output that nobody knows": (51, "unfounded", readiness.Readiness, "knows", lambda *_: True),
    "skips clean-ups when it winds down": (3, "rented", cleanup, "is_owed", lambda _: False),
    "does not clean up after a retry": (129, "rented", cleanup, "is_outdated", lambda _: False),
    "adopts a plan that nobody has seen": (
        0,
        "unreviewed",
        Revisions,
        "advance",
        approving(Revisions.advance),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_model_catches_an_engine_that(play, monkeypatch, fault):
    first, breach, *patch = FAULTS[fault]
    monkeypatch.setattr(*patch)
    for seed in range(first, first + 300):
        try:
            play(seed)
        except Breach as error:
            if str(error).startswith(breach):
                return
    pytest.fail("no seed shows the fault")
