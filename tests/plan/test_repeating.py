"""`for_each`, `optional` and `wait` in a plan that has yet to run."""

import pytest

from foreplan.plan.catalogue import Catalogue, Rule, ToolSpec
from foreplan.plan.diff import compare
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.planning.groups import expand

INVOICE = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "days": {"type": "integer"}, "tags": {"type": "array"}},
    "additionalProperties": False,
}
ROWS = {"type": "array", "items": {"$ref": "#/$defs/Invoice"}, "$defs": {"Invoice": INVOICE}}
TO = {"type": "object", "properties": {"to": {"type": "string"}}}
TOOLS = {
    "invoices": ToolSpec(name="invoices", effect="read", returns=ROWS),
    "sms": ToolSpec(name="sms", parameters=TO, returns=INVOICE),
    "fee": ToolSpec(name="fee", parameters=TO),
}
CATALOGUE = Catalogue(tools=TOOLS)
START = [{"id": "all", "tool": "invoices"}, {"id": "late", "value": "steps.all.filter(i, i.days > 30)"}]
SMS = {"id": "sms", "for_each": "steps.late", "tool": "sms", "args": {"to": "{{ item.id }}"}}
WAIT = {"id": "reply", "for_each": "steps.late", "wait": "14d", "signal": "paid-{{ item.id }}"}


def plan(*steps):
    return Plan.from_dict({"title": "t", "steps": [*START, *steps]})


def test_the_fields_read_back_from_markdown():
    fallback = SMS | {"id": "post", "when": "failed('sms')", "max_items": 5}
    written = plan(SMS | {"optional": True, "max_items": 5}, fallback, WAIT, {"id": "nap", "wait": 90})
    assert validate(written, CATALOGUE, warnings=False) == []
    assert Plan.from_markdown(written.to_markdown()).digest == written.digest


def test_instructions_that_open_like_the_fields_stay_prose():
    [step] = Plan.from_markdown("# T\n## Steps\n### a\n- For each: file, add a header\n").steps
    assert (step.for_each, step.instructions) == (None, "- For each: file, add a header")


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([SMS | {"args": {"to": "{{ item.di }}"}}], 'reads "di" in args'),
        ([SMS | {"args": {"to": "{{ item }}"}}], 'is an object, and "to" takes text'),
        ([SMS | {"args": {"to": "{{ item.id | upper }}"}}], "not a reference"),
        ([SMS | {"when": "item.dayz > 1"}], 'reads "dayz" in when'),
        ([SMS | {"for_each": "steps.late.map(i, {'name': i.id})"}], 'reads "id" in args'),
        ([SMS | {"for_each": "size(steps.late)"}], "gives a number, and not a list"),
        ([SMS | {"for_each": "steps.late.first()"}], "gives an object, and not a list"),
        ([SMS | {"for_each": "item.tags"}], 'reads "item" in for_each'),
        ([{"id": "v", "value": "steps.all.sortBy(i, i.dys)"}], 'reads "dys" in value'),
        ([{"id": "v", "value": "item"}], "not defined"),
        ([SMS, {"id": "v", "value": "steps.sms.id"}], "that is a list"),
        (
            [{"id": "fee", "tool": "fee", "args": {"to": "{{ steps.late }}"}}],
            'is a list, and "to" takes text',
        ),
        ([WAIT, SMS | {"when": "steps.reply.timedout"}], 'reads "timedout"'),
        ([{"id": "v", "value": "1", "max_items": 3}], 'no "for_each"'),
        ([{"id": "fix", "for_each": "steps.late", "writes": ["{{ item.id }}"]}], "stays as text"),
        ([{"id": "x", "for_each": "steps.late", "run": "echo {{ item.id }}"}], "stays as text"),
        ([SMS, {"id": "v", "value": "failed('sms')"}], "would never run"),
        ([SMS | {"optional": True}, {"id": "v", "value": "failed('sms')", "needs": ["sms"]}], "never run"),
        ([{"id": "v", "value": "failed('nobody')"}], "no such step"),
        ([{"id": "v", "value": "failed(1 + 1)"}], "calls failed() wrongly"),
        ([{"id": "p", "role": "planner", "optional": True}], "cannot be optional"),
        ([{"id": "w", "wait": "soon"}], "neither a duration nor a time"),
        ([{"id": "w", "wait": "2030-01-31 09:00"}], "no time zone"),
        ([{"id": "w", "wait": "1d", "timeout": "1h"}], 'both "wait" and "timeout"'),
        ([{"id": "w", "wait": "1d", "signal": "{{ inputs.x }}"}], "no such input"),
        ([WAIT | {"signal": "{{ item }}"}], "is an object"),
        ([SMS | {"signal": "x"}], 'cannot have "signal"'),
    ],
)
def test_a_mistake_is_found_before_approval(steps, words):
    [error] = validate(plan(*steps), CATALOGUE, warnings=False)
    assert words in error.message and error.remedy


def test_a_paired_step_sees_one_output_and_any_other_the_list():
    steps = SMS, SMS | {"id": "b", "when": "steps.sms.days > 1"}, {"id": "v", "value": "steps.sms[0].days"}
    assert validate(plan(*steps), CATALOGUE, warnings=False) == []


@pytest.mark.parametrize(
    ("same", "for_each", "errors"), [((), "steps.late", 0), ((), "steps.all", 1), (("to",), "steps.all", 0)]
)
def test_a_policy_that_no_copy_could_meet_is_reported(same, for_each, errors):
    catalogue = Catalogue(tools=TOOLS, rules=[Rule(tool="fee", after=("sms",), same=same)])
    fee = SMS | {"id": "fee", "tool": "fee", "needs": ["sms"], "for_each": for_each}
    assert len(validate(plan(SMS, fee), catalogue, warnings=False)) == errors


@pytest.mark.parametrize(
    ("old", "change", "words"),
    [
        (SMS, {"for_each": "steps.all"}, "now runs for each of `steps.all`, up to 100 times"),
        (SMS, {"max_items": 101}, "up to 101 times, and not 100"),
        (SMS, {"optional": True}, "is now optional"),
        (WAIT, {"wait": "1s"}, "no longer waits for the same"),
    ],
)
def test_a_riskier_change_is_for_a_person_to_approve(old, change, words):
    diff = compare(plan(old), plan(old | change), CATALOGUE)
    assert diff.guarded and any(words in risk for risk in diff.risks)


def test_a_lower_limit_or_another_spelling_is_no_risk():
    assert compare(plan(SMS), plan(SMS | {"max_items": 5, "for_each": "steps .late"}), CATALOGUE).risks == []


def test_a_wider_value_behind_a_for_each_is_a_risk():
    wider = Plan.from_dict({"title": "t", "steps": [START[0], {"id": "late", "value": "steps.all"}, SMS]})
    assert compare(plan(SMS), wider, CATALOGUE).guarded


def test_a_planners_group_over_an_expression_becomes_paired_steps():
    inner = {name: value for name, value in SMS.items() if name != "for_each"}
    group = {"for_each": "steps.late", "max_items": 7, "steps": [inner]}
    assert expand({"steps": [group, WAIT]}) == ({"steps": [SMS | {"max_items": 7}, WAIT]}, [])
