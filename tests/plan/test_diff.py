import copy
import json

import pytest

from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.diff import compare
from foreplan.plan.plan import Plan

CATALOGUE = Catalogue(tools={"look": ToolSpec(name="look", effect="read"), "pay": ToolSpec(name="pay")})
BASE = {
    "title": "T",
    "assumptions": [{"text": "Open", "check": ["open"]}],
    "questions": [{"id": "q", "text": "Now?"}],
    "steps": [
        {"id": "sum", "role": "researcher", "instructions": "Add it up."},
        {"id": "gate", "ask": "Go?"},
        {
            "id": "pay",
            "tool": "pay",
            "args": {"n": "{{ steps.sum }}", "to": 1},
            "when": "steps.gate",
            "confirm": True,
        },
        {"id": "code", "needs": ["gate"], "writes": ["src"], "check": ["pytest"], "effort": "20m"},
        {"id": "db", "run": "migrate", "undo": "rollback"},
    ],
    "acceptance": {"check": ["all"]},
}


def revised(step=None, called=(), **fields):
    data = copy.deepcopy(BASE)
    target = data if step is None else next((s for s in data["steps"] if s["id"] == step), None)
    if target is None:
        data["steps"].append(target := {"id": step})
    elif not fields and step:
        data["steps"].remove(target)
    target.update(fields)
    return compare(Plan.from_dict(BASE), Plan.from_dict(data), CATALOGUE, called=called)


@pytest.mark.parametrize(
    "change",
    [
        {"step": "code", "check": ["pytest", "mypy"], "needs": ["gate", "db"]},
        {"step": "code", "instructions": "Be brief.", "retries": 5, "timeout": "2h", "effort": "1h"},
        {"step": "new", "tool": "look"},
        {"acceptance": {"check": ["all", "more"]}},
    ],
)
def test_small_revisions(change):
    diff = revised(**change)
    assert (diff.small, diff.guarded, diff.risks) == (True, False, [])
    assert diff.changes


@pytest.mark.parametrize(
    "change",
    [
        {"step": "sum", "instructions": "Double it."},
        {"step": "code", "writes": ["**"]},
        {"step": "new", "writes": ["docs"]},
        {"step": "new", "run": "ls", "effect": "read"},
        {"goal": "Something else"},
        {"steps": BASE["steps"][::-1]},
    ],
)
def test_revisions_that_are_neither_small_nor_guarded(change):
    diff = revised(**change)
    assert (diff.small, diff.guarded) == (False, False)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"step": "code", "check": ["true"]}, "loses its check `pytest`"),
        ({"step": "code", "when": "false"}, "now skipped"),
        ({"step": "code", "needs": [], "after": ["gate"]}, "no longer depends on gate"),
        ({"step": "code", "needs": ["gate", "pay"]}, "now skipped if pay is"),
        ({"step": "code", "waive": "Trust me"}, "is waived"),
        ({"step": "code"}, "is removed, with its check"),
        ({"step": "gate"}, "was a gate"),
        ({"step": "gate", "ask": "Nice day?"}, "same question"),
        ({"step": "pay", "confirm": False}, "no longer waits for confirmation"),
        ({"step": "pay", "when": "steps.gate || true"}, "no longer runs only when"),
        ({"step": "pay", "args": {"n": "{{ steps.sum }}", "to": True}}, "irreversible"),
        ({"step": "db", "effect": "idempotent"}, "may now be repeated"),
        ({"step": "db", "undo": None}, "loses its undo"),
        ({"step": "new", "tool": "pay"}, "irreversible"),
        ({"step": "new", "run": "migrate", "called": ["db"]}, 'step "db" has already made'),
        ({"step": "new", "run": "migrate", "effect": "read", "called": ["db"]}, "already made"),
        ({"acceptance": None}, "acceptance loses"),
        ({"questions": []}, "question"),
        ({"questions": [{"id": "q", "text": "Now?", "answer": True}]}, "answer"),
        ({"questions": [{"id": "q", "text": "Now?", "blocks": ["db"]}]}, "fewer steps"),
        ({"assumptions": [{"text": "Open"}]}, "assumption"),
    ],
)
def test_a_lost_safeguard_or_new_effect_needs_a_person_and_comes_first(change, words):
    diff = revised(**change)
    assert (diff.small, diff.guarded) == (False, True)
    assert diff.lines()[0].startswith("! ")
    assert words in diff.lines()[0]


def test_what_a_diff_holds():
    diff = revised("code", check=["pytest", "mypy"], instructions="\x1b[2J")
    assert (diff.added, diff.removed, diff.changed, diff.effort) == ([], [], ["code"], 1200)
    assert diff.lines() == [
        "~ step code: check",
        "    pytest",
        "+   mypy",
        "~ step code: instructions",
        "+   \\x1b[2J",
    ]
    first = {"step": "code", "field": "check", "old": ["pytest"], "new": ["pytest", "mypy"]}
    assert json.loads(json.dumps(diff.to_dict()))["changes"][0] == first
    assert revised().lines() == []


def test_a_child_plan_is_all_new():
    diff = compare(Plan(title="T", steps=[]), Plan.from_dict(BASE), CATALOGUE)
    assert (len(diff.added), diff.effort, diff.guarded) == (5, 1200, True)
