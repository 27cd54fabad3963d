import pytest
from support.by_hand import TOOLS, ByHand

from foreplan.core import events as ev
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import compare
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate

LOOK = {"id": "all", "tool": "look"}
PAY = {"id": "pay", "tool": "pay", "args": {"amount": "{{ steps.total }}"}}


def plan(*steps):
    return Plan.from_dict({"title": "t", "steps": list(steps)})


def test_a_value_needs_no_lane_and_makes_no_attempt():
    it = ByHand({"id": "busy", "tool": "look"}, {"id": "total", "value": "0.1 + 0.2"}, lanes=1)
    assert it.running == {"busy": "act"}
    assert (it.step("total").state, it.step("total").output, it.step("total").attempts) == ("done", 0.3, 0)


def test_it_waits_for_what_it_reads_and_feeds_a_call():
    it = ByHand(LOOK, {"id": "total", "value": "steps.all.sum()"}, PAY)
    it.finish("all", output=[1, 2])
    assert it.jobs["pay"].intent.args == {"amount": 3}


def test_the_time_is_read_once():
    it = ByHand({"id": "at", "value": "now() + duration('1d')"}, LOOK)
    it.now += 500
    it.resume()
    assert it.step("at").output == "1970-01-02T00:00:01Z"
    assert sum(type(event) is ev.Produced for event in it.events) == 1


@pytest.mark.parametrize(
    ("fields", "state", "words"),
    [
        ({"value": "1 / 0"}, "failed", "divides by zero"),
        ({"value": "2", "expect": ["output == 3"]}, "failed", "expected output == 3"),
        ({"value": "1 / 0", "when": "false"}, "skipped", "its condition is false"),
    ],
)
def test_it_fails_and_is_skipped_like_any_step(fields, state, words):
    step = ByHand({"id": "v", **fields}).step("v")
    assert step.state == state and words in step.reason


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"value": "{{ steps.all }}"}, "not valid CEL"),
        ({"value": "steps.al"}, "no such step"),
        ({"value": "output"}, "not defined"),
        ({"value": "1", "tool": "look"}, "more than one action"),
        ({"value": "1", "writes": ["a"]}, 'cannot have "writes"'),
        ({"value": "1", "when": "now() > timestamp(0)"}, "calls now() in when"),
    ],
)
def test_a_mistake_is_found_before_approval(fields, words):
    [error] = validate(plan(LOOK, {"id": "v", **fields}), Catalogue(tools=TOOLS), warnings=False)
    assert words in error.message


def test_it_needs_no_permission_effort_or_check():
    assert validate(plan({"id": "v", "value": "1"}), Catalogue(allow=())) == []


@pytest.mark.parametrize("user", [PAY, {"id": "pay", "tool": "pay", "when": "steps.total > 1"}])
def test_a_changed_value_that_feeds_an_effect_is_for_a_person_to_approve(user):
    old, new = (plan({"id": "n", "value": n}, {"id": "total", "value": "steps.n"}, user) for n in "12")
    diff = compare(old, new, Catalogue(tools=TOOLS))
    assert diff.guarded and diff.risks == ['step "n" computes another value, which step "pay" relies on']
    assert compare(*(plan({"id": "n", "value": n}) for n in "12"), Catalogue()).risks == []


def test_instructions_that_only_look_like_the_field_stay_prose():
    [step] = Plan.from_markdown("# T\n## Steps\n### a\n- (Value): the sum of it\n").steps
    assert (step.value, step.instructions) == (None, "- (Value): the sum of it")
