"""What a candidate in the merge queue means for the steps behind it."""

import pytest
from support.by_hand import ByHand

from foreplan.core import events as ev
from foreplan.core import proposals
from foreplan.plan.plan import Plan


def writer(id, **fields):
    return {"id": id, "writes": ["**"], "check": ["true"], "retries": 0} | fields


def stack(run, id, parent, conflicts=()):
    assert run.running[id] == "stack" and (run.jobs[id].intent.parent or "base") == parent
    built = {"parent": parent, "paths": ["shared.txt"], "conflicts": list(conflicts), "flagged": False}
    run.finish(id, output=built, commit=None if conflicts else f"{id}-on-{parent}")


def revise(it, *steps):
    run = it.run
    digest = proposals.keep(run, Plan.from_dict(it.plan.to_dict() | {"steps": list(steps)}))
    it.facts.pins[digest] = {}
    proposal = ev.VersionProposed(digest=digest, base=run.root.digest, cause="edit", edited=True)
    proposals.propose(run, it.emit, proposal)
    proposals.approve(run, it.emit, proposal, "me", {}, record=0)
    it.decide()
    assert run.root.digest == digest


@pytest.mark.parametrize("lands", [True, False])
def test_a_conflict_with_a_candidate_calls_no_model_unless_that_candidate_lands(lands):
    run = ByHand(writer("a", retries=1), writer("b"), overlap="merge")
    run.finish("a", commit="a-work")
    stack(run, "a", "base")
    run.finish("b", commit="b-work")
    stack(run, "b", "a-on-base", conflicts=["shared.txt"])
    assert run.running == {"a": "verify"}
    if lands:
        run.finish("a")
        assert run.running == {"a": "land"}
        run.finish("a", commit="a-on-base")
        stack(run, "b", "base", conflicts=["shared.txt"])
    else:
        run.finish("a", "rejected", reason="red")
        stack(run, "b", "base")
    assert run.running["b"] == ("act" if lands else "verify")


@pytest.mark.parametrize("revised", [[writer("b", check=["stricter"])], []], ids=["changed", "removed"])
def test_a_revision_evicts_the_candidate_and_those_behind_it_are_stacked_again(revised):
    run = ByHand(*map(writer, "abc"), overlap="merge")
    for id, parent in zip("abc", ["base", "a-on-base", "b-on-a-on-base"], strict=True):
        run.finish(id, commit=f"{id}-work")
        stack(run, id, parent)
    run.finish("b")
    run.finish("c")
    revise(run, writer("a"), *revised, writer("c"))
    assert [node.id for node in run.run.queue.chain] == ["a"]
    assert "stack" in run.running.values() and run.run.nodes["c"].work.candidate.outdated
