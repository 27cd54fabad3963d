"""Steps that a planner writes once, for several items."""

import json

import pytest

from foreplan.plan import conditions, graph
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.validate import validate
from foreplan.planning.drafts import read_reply
from foreplan.planning.groups import expand

SCREEN = {"id": "screen", "title": "Screen", "run": "./screen", "args": {"who": "{{ item }}"}}
OFFER = {
    "id": "offer",
    "title": "Write to {{item}}",
    "run": "./offer",
    "args": {"text": "Dear {{ item }}: {{ steps.screen.pay }} of {{ steps.budget.total }}"},
    "when": "steps['screen'].clear",
}
BUDGET = {"id": "budget", "run": "./budget"}


def reply(*steps, **rest):
    return json.dumps({"title": "Hire", "steps": [BUDGET, *steps], **rest})


def plan(*steps, **rest):
    found, problems = read_reply(reply(*steps, **rest), None)
    assert problems + validate(found, Catalogue(), warnings=False) == []
    return found


def test_each_copy_is_about_its_own_item_and_waits_only_for_its_own_steps():
    made = plan({"for_each": [17, "a b"], "steps": [SCREEN, OFFER]})
    assert [(step.title, step.args, step.when) for step in made.steps[1:]] == [
        ("Screen (17)", {"who": 17}, None),
        (
            "Write to 17",
            {"text": "Dear 17: {{ steps.screen_17.pay }} of {{ steps.budget.total }}"},
            "steps['screen_17'].clear",
        ),
        ("Screen (a b)", {"who": "a b"}, None),
        (
            "Write to a b",
            {"text": "Dear a b: {{ steps.screen_a_b.pay }} of {{ steps.budget.total }}"},
            "steps['screen_a_b'].clear",
        ),
    ]
    edges = graph.edges(made.steps)
    assert (edges["screen_a_b"], edges["offer_a_b"]) == ((), ("screen_a_b", "budget"))


def test_in_turn_every_step_follows_all_those_of_the_item_before_even_if_they_are_skipped():
    alone = {"id": "note", "run": "./note"}
    made = plan({"for_each": ["a", "b"], "in_turn": True, "steps": [SCREEN, OFFER, alone]})
    for name in ("screen_b", "offer_b", "note_b"):
        assert graph.reach(graph.edges(made.steps), [name]) >= {"screen_a", "offer_a", "note_a"}
    assert graph.skippable(made.steps) == {"offer_a", "offer_b"}


def test_outside_its_group_an_id_stands_for_every_copy():
    made = plan(
        {"for_each": ["a", "b"], "steps": [SCREEN, OFFER]},
        {"id": "report", "run": "./report", "after": ["offer"]},
        questions=[{"id": "go", "text": "Send them?", "blocks": ["offer"]}],
    )
    assert made.steps[-1].after == made.questions[0].blocks == ("offer_a", "offer_b")


@pytest.mark.parametrize("items", [["a.b", "a-b"], ["東京", "大阪"], ["x" * 30 + "1", "x" * 30 + "2"]])
def test_items_that_make_no_distinct_ids_are_numbered(items):
    made = plan({"for_each": items, "steps": [SCREEN]})
    assert {step.id: step.args["who"] for step in made.steps[1:]} == dict(
        zip(["screen_item1", "screen_item2"], items, strict=True)
    )


def test_commands_and_paths_are_copied_as_they_are():
    step = {"id": "py", "run": "wc src/steps.py", "writes": ["src/steps.py"], "args": {"f": "src/steps.py"}}
    assert plan({"for_each": ["a"], "steps": [step]}).to_dict()["steps"][1] == step | {"id": "py_a"}


@pytest.mark.parametrize(
    ("group", "said"),
    [
        ({"for_each": "{{ steps.budget.people }}", "steps": [SCREEN]}, "list of texts"),
        ({"for_each": [], "steps": [SCREEN]}, "list of texts"),
        ({"for_each": ["2", "3", 2], "steps": [SCREEN]}, "an item twice"),
        ({"for_each": ["a"], "steps": [SCREEN], "confirm": True}, "cannot have `confirm`"),
        ({"for_each": ["a"], "steps": [SCREEN], "in_turn": "no"}, "true or false"),
        ({"for_each": ["a"], "steps": [{"for_each": ["b"], "steps": [SCREEN]}]}, "do not nest"),
        ({"for_each": ["a"], "steps": [SCREEN | {"id": "budget"}]}, "used outside the group"),
        ({"for_each": ["a b"], "steps": [SCREEN | {"run": "rm {{ item }}"}]}, "in `run`"),
        ({"for_each": ["a"], "steps": [SCREEN | {"args": {"who": "{{ item.id }}"}}]}, "in `args`"),
        ({"for_each": list(range(50_001)), "steps": [SCREEN, OFFER]}, "limit of 100,000 steps"),
        ({"id": "all", "for_each": ["a"], "steps": [SCREEN]}, "cannot have `id`"),
        (SCREEN, "outside any group"),
    ],
)
def test_a_faulty_group_is_sent_back(group, said):
    _, [problem] = read_reply(reply(group), None)
    assert problem.severity == "error" and problem.message.startswith("entry 2") and said in problem.message


def test_a_list_on_one_step_is_that_steps_own_for_each():
    items = [{"id": 'a"é', "n": 1.5}, {"id": "b", "n": None}]
    assert conditions.evaluate(plan(SCREEN | {"for_each": items}).steps[1].for_each, {}) == items


def test_a_group_in_a_revision_changes_no_step_that_exists():
    group = {"for_each": ["a"], "steps": [SCREEN]}
    _, [problem] = read_reply(json.dumps({"steps": [group]}), plan(group))
    assert "used outside the group" in problem.message


def test_a_value_and_a_wait_in_a_group_are_about_their_own_item():
    steps = [
        {"id": "look", "tool": "look", "args": {"who": "{{ item }}"}},
        {"id": "pay", "value": "steps.look.asking * 2"},
        {"id": "hear", "wait": "{{ steps.look.due }}", "signal": "yes-{{ item }}"},
    ]
    draft, problems = expand({"steps": [{"for_each": ["a", "b"], "steps": steps}]})
    *_, pay, hear = draft["steps"]
    assert not problems and pay["value"] == "steps.look_b.asking * 2"
    assert (hear["wait"], hear["signal"]) == ("{{ steps.look_b.due }}", "yes-b")
