"""Questions, requests, messages and crashes in any order, against the real scheduler and merge queue."""

import random
from contextlib import suppress

import pytest
from support.by_hand import ByHand
from support.scripted import writer

from foreplan import ForeplanError
from foreplan.core import events as ev
from foreplan.core import prompts, proposals, telling


def finish(run, id, rng):
    job = run.jobs[id]
    node, phase, fresh = job.node, job.intent.phase, f"{id}-{len(run.events)}"
    if job.recover or (job in run.scheduler.unwanted and rng.random() < 0.7):
        run.finish(id, "stopped")
    elif phase == "stack":
        landed = run.run.queue.landed
        parent = job.intent.parent or (landed[-1].commit if landed else "base")
        built = {"parent": parent, "paths": [f"{id}.txt"], "conflicts": [], "flagged": False}
        run.finish(id, output=built, commit=fresh)
    elif phase == "land":
        run.finish(id, commit=node.work.landing)
    elif phase != "act":
        run.finish(id)
    elif (luck := rng.random()) < 0.25 and node.dialogue.questions < 3:
        run.finish(id, "asked", reason="Which?", commit=fresh)
    elif luck < 0.5 and node.dialogue.requests < 3:
        run.finish(id, "scope", reason="More.", commit=fresh, **{rng.choice(["changed", "denied"]): [fresh]})
    else:
        run.finish(id, commit=fresh)


def settle(run, prompt, rng):
    if prompt.kind == "ask":
        run.answer(prompt.id, "So.")
        return
    proposal, run.facts.pins[prompt.digest] = proposals.find(run.run, prompt.id), {}
    if rng.random() < 0.7:
        proposals.approve(run.run, run.emit, proposal, "ann", {}, 0)
    else:
        proposals.reject(run.run, run.emit, proposal, "ann", "No.")
    run.decide()


@pytest.mark.parametrize("overlap", ["hold", "merge"])
def test_every_step_lands_once_having_heard_everything_and_spent_nothing(overlap):
    seen = set()
    for seed in range(60):
        rng = random.Random(seed)
        judged = {"check": ["test -e x"], "accept": ["Good."]}
        steps = [writer(id, **judged) for id in "abc"] + [writer("d", needs=["a"])]
        run = ByHand(*steps, overlap=overlap, lanes=rng.choice([1, 2, 4]))
        while run.jobs or run.prompts:
            luck, open = rng.random(), prompts.open(run.run)
            if luck < 0.08:
                with suppress(ForeplanError):  # it is too late
                    telling.tell(run.run, run.emit, run.run.nodes[rng.choice("abcd")], "Hello.", "ann")
                run.decide()
            elif luck < 0.1:
                run.resume()
            elif open and (luck < 0.3 or not run.jobs):
                settle(run, rng.choice(open), rng)
            else:
                finish(run, rng.choice(list(run.jobs)), rng)
        assert run.ending == "done", seed
        assert sorted(it.node.id for it in run.run.queue.landed) == list("abcd"), seed
        for node in run.run.steps():
            assert not node.dialogue.unheard and not node.attempts.spent, seed
        assert not [it for it in run.events if isinstance(it, ev.VersionRejected) and it.by != "ann"], seed
        seen |= {type(event) for event in run.events}
    assert seen >= {ev.Asked, ev.Told, ev.VersionAdopted, ev.VersionRejected}
