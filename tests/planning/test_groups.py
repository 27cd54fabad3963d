"""Steps that a planner writes once, for several items."""

import json

import pytest

from foreplan.plan import graph
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.validate import validate
from foreplan.planning.drafts import read_reply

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
        zip(["screen_1", "screen_2"], items, strict=True)
    )


@pytest.mark.parametrize(
    ("group", "said"),
    [
        ({"for_each": "{{ steps.budget.people }}", "steps": [SCREEN]}, "write a group as"),
        ({"for_each": [], "steps": [SCREEN]}, "write a group as"),
        ({"for_each": ["a"], "steps": [SCREEN], "confirm": True}, "write a group as"),  # a gate is never lost
        ({"for_each": ["a"], "steps": [SCREEN], "in_turn": "no"}, "write a group as"),
        ({"for_each": ["a"], "steps": [{"for_each": ["b"], "steps": [SCREEN]}]}, "write a group as"),
        (SCREEN | {"for_each": ["a"]}, "write a group as"),
        ({"for_each": list(range(50_001)), "steps": [SCREEN, OFFER]}, "limit of 100,000 steps"),
    ],
)
def test_a_faulty_group_is_sent_back(group, said):
    found, [problem] = read_reply(reply(group), None)
    assert found is None and said in problem.message


def test_an_item_outside_any_group_is_sent_back():
    found, [problem] = read_reply(reply(SCREEN), None)
    assert found is None and "outside" in problem.message
