"""Several proposals that are open at once, driven by hand."""

import random

import pytest
from support.runs import go, plan, states, step

from foreplan import ForeplanError, Project
from foreplan.core import proposals
from foreplan.plan.merge import merge
from foreplan.testing import ScriptedExecutor, ScriptedPlanner

GATE = step("gate", ask="Go?")
A, B = step("a", needs=["gate"]), step("b", needs=["gate"])
NEW = {"instructions": "New."}


def started(folder, *replies, **options):
    """A run in which each of two steps has asked for new instructions. Those are then its output."""
    script = dict.fromkeys("ab", lambda attempt: attempt.step.instructions or "old")
    project = Project(folder, executor=ScriptedExecutor(script), planner=ScriptedPlanner(*replies), **options)
    plan(GATE, A, B).save(folder / "p.md")
    go(project, folder / "p.md")
    run = project._components.find("p")
    with project._components.writing(run) as emit:
        for node in (run.nodes["a"], run.nodes["b"]):
            proposals.propose_step(run, emit, node, node.step.model_copy(update=NEW), "it asked")
    project.answer("p", "gate", True)
    return project


def outputs(result):
    return [result.steps[id].output for id in "ab"]


@pytest.mark.parametrize("resumed_between", [False, True])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_approving_one_carries_the_other_over(tmp_path, order, resumed_between):
    project = started(tmp_path, auto_approve="all")
    assert [prompt.id for prompt in project.resume("p").prompts] == ["a", "b"]
    with pytest.raises(ForeplanError, match="p/a, p/b"):
        project.approve("p")
    before = project.show(f"p/{order[1]}").digest
    project.approve(f"p/{order[0]}")
    if resumed_between:
        assert [states(project.resume("p"))[id] for id in order] == ["done", "pending"]
    assert project.diff("p").diff.changed == [order[1]]
    with pytest.raises(ForeplanError, match="Look at it again"):
        project.approve("p", digest=before)
    project.approve("p")
    result = Project(tmp_path, executor=project._components.own_executor).resume("p")
    assert (result.version, outputs(result)) == (3, ["New.", "New."])
    assert project.load(tmp_path / "p.md").digest == result.digest


def test_rejecting_one_leaves_the_other_open(tmp_path):
    project = started(tmp_path)
    project.reject("p/a", "no")
    project.approve("p")
    assert outputs(project.resume("p")) == ["old", "New."]


def test_an_approved_edit_withdraws_only_the_proposal_that_it_clashes_with(tmp_path):
    project = started(tmp_path)
    plan(GATE, A | {"instructions": "Mine."}, B).save(tmp_path / "p.md")
    project.approve(tmp_path / "p.md")
    assert [prompt.id for prompt in project.resume("p").prompts] == ["b"]
    project.approve("p")
    assert outputs(project.resume("p")) == ["Mine.", "New."]


def test_an_approval_is_void_once_its_base_is_rejected(tmp_path):
    project = started(tmp_path)
    plan(GATE, A, B, step("c")).save(tmp_path / "p.md")
    project.approve(tmp_path / "p.md")
    project.approve("p/a")
    project.reject(tmp_path / "p.md", "on second thoughts")
    result = project.resume("p")
    assert (result.version, sorted(prompt.id for prompt in result.prompts)) == (1, ["a", "b"])
    assert project.diff("p/a").diff.changed == ["a"] and not project.diff("p/a").diff.added


def test_replanning_takes_an_approved_edit_out_of_what_was_carried_over_it(tmp_path):
    project = started(tmp_path)
    plan(GATE, A, B, step("c")).save(tmp_path / "p.md")
    project.approve(tmp_path / "p.md")
    project.replan("p", "do without c", wait=False)
    assert [it.id for it in project.show("p/a").plan.steps] == ["gate", "a", "b"]


def test_an_edit_that_awaits_approval_is_carried_over_too(tmp_path):
    project = started(tmp_path)
    plan(GATE, A, B, step("c")).save(tmp_path / "p.md")
    project.resume("p")
    project.approve("p/a")
    project.reject("p/b", "no")
    project.resume("p")
    assert (project.diff("p").diff.added, project.diff("p").diff.changed) == (["c"], [])
    project.approve("p")
    result = project.resume("p")
    assert (outputs(result), states(result)["c"]) == (["New.", "old"], "done")


@pytest.mark.parametrize("seed", range(12))
def test_in_any_order_exactly_the_approved_changes_are_made(tmp_path, seed):
    r, ids = random.Random(seed), "abcd"
    project = Project(
        tmp_path, executor=ScriptedExecutor(dict.fromkeys(ids, lambda it: it.step.instructions))
    )
    go(project, plan(GATE, *(step(id, needs=["gate"], instructions="old") for id in ids)), id="p")
    wanted, asked = dict.fromkeys(ids, "old"), {}
    for turn in range(16):
        id = r.choice(ids)
        if id in asked and r.random() < 0.6:
            assert project.diff(f"p/{id}").diff.changed == [id]
            project.approve(f"p/{id}")
            wanted[id] = asked.pop(id)
        elif asked.pop(id, None):
            project.reject(f"p/{id}", "no")
        else:
            project.resume("p")  # as a step that asks again has run with what was approved
            run, asked[id] = project._components.find("p"), f"change {turn}"
            revised = run.nodes[id].step.model_copy(update={"instructions": asked[id]})
            with project._components.writing(run) as emit:
                proposals.propose_step(run, emit, run.nodes[id], revised, "it asked")
    for id in asked:
        project.reject(f"p/{id}", "no")
    project.answer("p", "gate", True)
    result = project.resume("p")
    assert {id: result.steps[id].output for id in ids} == wanted


C, D = step("c"), step("d")


@pytest.mark.parametrize(
    ("changed", "onto", "merged"),
    [
        (plan(GATE, C, A, B), plan(GATE, A, B, D), plan(GATE, C, A, B, D)),
        (plan(GATE, B), plan(GATE, A, B | NEW), plan(GATE, B | NEW)),
        (plan(GATE, B, A), plan(GATE, A, C, B), plan(GATE, B, A, C)),
        (plan(GATE, A, B, goal="G"), plan(GATE, A | NEW, B), plan(GATE, A | NEW, B, goal="G")),
        (plan(GATE, A | NEW, B), plan(GATE, A | NEW, B, C), plan(GATE, A | NEW, B, C)),
        (plan(GATE, A | NEW, B), plan(GATE, A | {"confirm": True}, B), None),
        (plan(GATE, B), plan(GATE, A | NEW, B), None),
        (plan(GATE, A, B, C), plan(GATE, A, B, C | NEW), None),
        (plan(GATE, A, B, goal="G"), plan(GATE, A, B, goal="H"), None),
    ],
)
def test_changes_merge_unless_they_differ_on_one_step_or_field(changed, onto, merged):
    assert merge(plan(GATE, A, B), changed, onto) == merged
