"""Policies on real tools: their names, their wildcards, and what is known of a call before it is made."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pytest
from pydantic import AfterValidator, StringConstraints

from foreplan import Plan, PlanError, Project, tool
from foreplan.core.config import Config
from foreplan.plan import policy, values
from foreplan.plan.catalogue import Catalogue, Rule
from foreplan.plan.identity import folded, identical
from foreplan.plan.validate import validate
from foreplan.planning import survey
from foreplan.testing import ScriptedApprover
from foreplan.tools.toolbox import Toolbox


@tool(effect="read")
def screen(candidate_id: str) -> dict:
    return {"clear": candidate_id != "13"}


@tool(effect="read")
def office_open() -> bool:
    return True


@tool
def send_offer(who: str) -> str:
    return who


@tool
def send_rejection(who: str) -> str:
    return who


@tool
def pay(
    invoice: str,
    amount: Decimal = Decimal(5000),
    currency: Annotated[str, StringConstraints(to_upper=True)] = "EUR",
) -> str:
    return invoice


@tool
def tip(amount: Annotated[int, AfterValidator(lambda amount: min(amount, 10))]) -> int:
    return amount


TOOLS = [screen, office_open, send_offer, send_rejection, pay, tip]


def plan(*calls):
    """Each call needs the one before it."""
    steps = [
        {"id": f"s{at}", "tool": name, "args": args, "needs": [f"s{at - 1}"] * (at > 0)}
        for at, (name, args) in enumerate(calls)
    ]
    return Plan.from_dict({"title": "T", "inputs": [{"name": "x", "default": "13"}], "steps": steps})


@pytest.fixture
def approver():
    return ScriptedApprover()


@pytest.fixture
def project(tmp_path, approver):
    return lambda *rules: Project(tmp_path, tools=TOOLS, policy=list(rules), approver=approver)


def errors(project, plan):
    return [problem for problem in project.check(plan).diagnostics if problem.severity == "error"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"tool": "send-offer"}, 'Did you mean "send_offer"'),
        ({"tool": "mail_*"}, "matches no tool"),
        ({"after": ["scren"]}, 'Did you mean "screen"'),
        ({"never_after": ["send_reject"]}, 'Did you mean "send_rejection"'),
        ({"same": ["whom"]}, 'Did you mean "who"'),
        ({"require": "!has(args.whom)"}, "send_offer does not take"),
        ({"tool": "send_*", "require": "args['to'] != ''"}, "none of those tools takes"),
        ({"after": ["screen"], "same": ["who"]}, 'same_as.screen.who = "NAME"'),
        (
            {"after": ["screen"], "same": ["who"], "same_as": {"screen": {"who": "id"}}},
            "screen does not take",
        ),
        ({"same": ["who"], "same_as": {"screen": {"who": "candidate_id"}}}, "not in after or never_after"),
        ({"after": ["screen"], "same_as": {"screen": {"who": "candidate_id"}}}, "but not in same"),
    ],
)
def test_a_wrong_name_stops_any_plan_from_being_checked_approved_or_run(project, rule, words):
    opened, unrelated = project({"tool": "send_offer"} | rule), plan(("office_open", {}))
    [problem] = errors(opened, unrelated)
    assert problem.code == "bad-policy" and words in str(problem)
    for act in (opened.approve, opened.run):
        with pytest.raises(PlanError, match="the policy for"):
            act(unrelated)


def test_a_wildcard_confirms_orders_and_counts(project, approver):
    opened = project(
        {"tool": "send_*", "after": ["*_open"], "confirm": True, "max_calls": 1, "same": ["who"]}
    )
    assert "before *_open" in str(*errors(opened, plan(("send_offer", {"who": "a"}))))
    calls = [("office_open", {}), ("send_offer", {"who": "a"}), ("send_rejection", {"who": "A"})]
    assert "already number 1" in str(*errors(opened, plan(*calls)))
    assert opened.run(plan(*calls[:2])).state == "done"
    assert [prompt.kind for prompt in approver.prompts] == ["plan", "confirm"]
    assert "send_* has already been called once" in opened.run(plan(calls[0], calls[2])).steps["s1"].reason


@pytest.mark.parametrize(("who", "state"), [("13", "failed"), ("17", "done"), ("19", "failed")])
def test_one_candidate_is_not_cleared_by_the_check_of_another(project, who, state):
    rule = {"tool": "send_offer", "after": ["screen", "office_open"], "require": "after.screen.clear"}
    opened = project(rule | {"same": ["who"], "same_as": {"screen": {"who": "candidate_id"}}})
    checks = [("screen", {"candidate_id": id}) for id in ("13", "17")]
    offer = plan(("office_open", {}), *checks, ("send_offer", {"who": "{{ inputs.x }}"}))
    assert opened.run(offer, inputs={"x": who}).steps["s3"].state == state


def test_an_earlier_call_that_does_not_say_whom_it_is_about_clears_nobody():
    def refusal(args, **more):
        rule = Rule(tool="offer", after=["screen"], same=["job", "who"], **more)
        earlier = [policy.Call("screen", args)]
        return policy.refusal([rule], "offer", {"job": 1, "who": 2}, ancestors=lambda tool: earlier)

    assert refusal({}) is refusal({"job": 1}) is None
    assert "same_as.screen.who" in refusal({"job": 1, "id": 3})
    assert refusal({"job": 1, "id": 3}, same_as={"screen": {"who": ""}}) is None


@pytest.mark.parametrize(
    ("first", "again", "both"),
    [
        ("ann@example.com", "Ann@Example.com", ['"ann@example.com"', '"Ann@Example.com"']),
        ("Jos\xe9", "Jose\u0301", ["Jose\u0301", r'"Jos\xe9"']),
    ],
)
def test_counting_ignores_spelling_and_a_refusal_shows_both(project, first, again, both):
    rule = {"tool": "send_offer", "same": ["who"]}
    opened = project(
        rule | {"max_calls": 1}, {**rule, "tool": "send_rejection", "never_after": ["send_offer"]}
    )
    assert opened.run(plan(("send_offer", {"who": first}))).state == "done"
    for name in ("send_offer", "send_rejection"):
        reason = opened.run(plan((name, {"who": again}))).steps["s0"].reason
        assert all(spelling in reason for spelling in both), reason


ID = UUID(int=0xABC)
ONE_THING = [
    [Decimal("12.50"), 12.5, "12.50", " 12.5", values.loads("12.500"), "+12.5"],
    [1000, 1e3, "1000.0", Decimal("1E+3"), "1E+3"],
    [0.00005, "0.00005", "5e-05"],
    [10**50, Decimal(10**50), str(10**50)],
    [10**50 + 1],
    [7, "7", "７"],
    ["007"],
    ["0e1234"],
    ["0e4321"],
    ["Straße", "STRASSE"],
    [str(ID), ID.hex.upper()],
    [datetime(2030, 1, 1, 9, tzinfo=UTC), "2030-01-01T09:00:00Z", "2030-01-01 10:00+01:00"],
    [date(2030, 1, 1), "2030-01-01"],
    [timedelta(seconds=5), "PT5S"],
    [{"to": ["Ann", 1]}, {"to": ["ann", "1.0"]}],
]


def test_what_counts_as_one_thing():
    found = [set(map(folded, spellings)) for spellings in ONE_THING]
    assert all(len(one) == 1 for one in found) and len(set.union(*found)) == len(found)


def test_after_is_strict():
    assert identical(Decimal("12.50"), "12.50") and identical(17, "17") and identical(12.5, Decimal("12.50"))
    assert not any(identical(*pair) for pair in [("Ann", "ann"), ("1.10", "1.1"), ("007", 7), (True, 1)])


@pytest.mark.parametrize(
    ("require", "name", "args", "sure"),
    [
        ("args.amount <= 1000", "pay", {"invoice": "A"}, True),
        ("args.amount <= 1000", "pay", {"invoice": "{{ inputs.x }}"}, True),
        ("args.amount <= 1000", "pay", {"invoice": "{{ inputs.x }}", "amount": "1000.01"}, True),
        ("args.amount <= 1000", "pay", {"invoice": "A", "amount": "{{ inputs.x }}"}, False),
        ("args.amount <= 9000", "pay", {"invoice": "A"}, False),
        ("args.currency == 'EUR'", "pay", {"invoice": "{{ inputs.x }}", "currency": "eur"}, False),
        ("has(args.invoice) && args.amount < 5", "pay", {"invoice": "{{ inputs.x }}"}, True),
        ("!has(args.invoice) || args.amount < 5", "pay", {"invoice": "{{ inputs.x }}"}, False),
        ("args.amount <= 10", "tip", {"amount": 50}, False),
    ],
)
def test_only_a_sure_breach_is_reported_before_approval(project, require, name, args, sure):
    found = errors(project({"tool": name, "require": require}), plan((name, args)))
    assert [problem.code for problem in found] == ["policy"] * sure


def test_a_default_may_be_what_calls_are_counted_by(project):
    opened = project({"tool": "pay", "same": ["currency"], "max_calls": 1})
    first = ("pay", {"invoice": "A"})
    assert errors(opened, plan(first, ("pay", {"invoice": "B", "currency": "USD"}))) == []
    assert "more than once" in str(*errors(opened, plan(first, ("pay", {"invoice": "B", "currency": "eur"}))))


def test_a_child_plan_is_told_of_and_held_to_a_rule_whose_after_is_met(tmp_path):
    rule = Rule(tool="pay", after=["office_*"], require="after['office_*'] && args.amount <= 1000")
    catalogue = Catalogue(tools=Toolbox(tmp_path, Config(), TOOLS).specs(), rules=[rule])
    child = replace(catalogue, upstream={"office_open"})
    small, large = (plan(("pay", {"invoice": "A", "amount": amount})) for amount in (5, 5000))
    assert validate(small, catalogue, warnings=False) and not validate(small, child, warnings=False)
    assert "<= 1000` is false" in str(*validate(large, child, warnings=False))
    told = survey.of_catalogue(child, survey.Means.of(child))["Policy"]
    assert "<= 1000" in told and "An earlier step has called office_*" in told


def test_a_wrong_name_stops_a_run_from_going_on_but_not_from_being_cancelled(tmp_path):
    waiting = plan(("send_offer", {"who": "a"}))
    with Project(tmp_path, tools=TOOLS, policy=[{"tool": "send_*", "confirm": True}]) as opened:
        opened.approve(waiting)
        assert opened.run(waiting, id="r").state == "waiting"
    with Project(tmp_path, tools=TOOLS, policy=[{"tool": "snd_*", "confirm": True}]) as opened:
        with pytest.raises(PlanError, match="matches no tool"):
            opened.resume("r")
        opened.cancel("r")
        assert opened.status("r").state == "cancelled"
