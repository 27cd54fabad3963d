"""The review is made from what will run, and leaves nothing out unawares."""

import json
import re
from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest
from support import every_field
from support.repos import make_repo
from support.runs import go, plan, step

from foreplan import Plan, Project, tool
from foreplan.cli import plans
from foreplan.plan import model
from foreplan.testing import ScriptedPlanner

# Prose, which the terminal only names under "Not shown".
NAMED = {"zzabout", "zzscope", "zzdecision", "zzprose", "zzinstructions"}


def printed(review):
    rows = ("".join(it if isinstance(it, str) else it[0] for it in line) for line in plans.view(review))
    return re.sub(r"v1:\w+", "", " ".join(" ".join(rows).split()))


@pytest.fixture
def project(tmp_path):
    make_repo(tmp_path, {"tools.py": every_field.TOOLS})
    with Project(tmp_path, tools=["tools.py"], model="none") as opened:
        yield opened


def test_every_field_of_the_model_changes_the_review(project):
    parts = {it for it in model.Part.__subclasses__() if it.__module__ in (model.__name__, Plan.__module__)}
    assert set(every_field.PARTS) == parts

    def shown(data):
        review = project.show(Plan.model_validate(data))
        # Only the plan's own words count: not a warning or a prediction that it happens to change.
        return printed(type(review)(**vars(review) | {"diagnostics": [], "prediction": None, "kept": []}))

    whole = shown(every_field.PLAN)
    assert {word for word in re.findall(r"zz\w+", json.dumps(every_field.PLAN)) if word not in whole} == NAMED
    for part, places in every_field.PARTS.items():
        for name, field in zip(model.field_names(part), part.model_fields.values(), strict=True):
            setting = [place for place in places if name in reduce(getitem, place, every_field.PLAN)]
            assert setting, f"set {part.__name__}.{name} in every_field.PLAN, and show it in the review"
            if not field.is_required() and (part, name) != (model.Section, "text"):
                del reduce(getitem, setting[0], without := deepcopy(every_field.PLAN))[name]
                assert name == "type" or shown(without) != whole, f"the review omits {part.__name__}.{name}"
    assert "zzname (number)" in whole


@tool
def pay(to: str, amount: int, currency: str = "EUR") -> str:
    return "paid"


@tool(effect="read")
def screen(to: str) -> bool:
    return True


INPUTS = [{"name": "to", "default": "staging"}, {"name": "amount", "type": "number"}]
PAY = step("pay", "pay", args={"to": "{{ inputs.to }}", "amount": "{{ inputs.amount }}"})


def test_inputs_are_filled_in_only_once_they_are_settled(tmp_path):
    with Project(tmp_path, tools=[pay]) as project:
        paying = plan(PAY, inputs=INPUTS)
        open, given = printed(project.show(paying)), printed(project.show(paying, inputs={"amount": "9"}))
    assert '{"to": "{{ inputs.to }}", "amount": "{{ inputs.amount }}"}' in open
    assert 'to = "staging" unless a run gives another' in open and 'by default: {"currency": "EUR"}' in open
    assert '{"to": "{{ inputs.to }}", "amount": 9}' in given


def test_the_prompt_before_a_run_shows_its_values(cli):
    head = "## Inputs\n- env: Where.\n  - default: staging\n- who: Whom."
    cli.plan('### a\n- tool: offer\n- args: `{"who": "{{ inputs.who }} in {{ inputs.env }}"}`', head=head)
    with cli.terminal("run", "p.md", "--input", "who=Ada") as terminal:
        terminal.expect("Approve?")
        terminal.send("l\n")
        assert terminal.wait() == 3
    assert "Ada in staging" in terminal.text


def test_a_child_plan_shows_its_parent_s_values_and_its_stricter_word(tmp_path):
    planner = ScriptedPlanner(plan(PAY, inputs=INPUTS))
    with Project(tmp_path, tools=[pay], planner=planner) as project:
        parent = plan(step("sub", role="planner"), inputs=INPUTS, on_failure="undo")
        result = go(project, parent, inputs={"to": "production", "amount": 9000})
        shown = printed(project.show(result.run))
    assert '{"amount": 9000, "to": "production"}' in shown and "staging" not in shown
    assert "On failure undo" in shown


def test_a_revision_predicts_only_what_is_left(tmp_path):
    first, ask = step("first", run="true", effort="3h"), step("wait", ask="Go?", needs=["first"])
    revised = plan(first, ask, step("more", run="echo", effort="5m", needs=["wait"]))
    with Project(tmp_path, planner=ScriptedPlanner(revised)) as project:
        run = go(project, plan(first, ask)).run
        project.replan(run, "add a step")
        review = project.show(run)
    assert (review.kind, review.prediction.seconds) == ("revision", 300)
    assert [it.finished for it in review.steps] == [True, False, False]


def test_planner_steps_take_no_turns(project):
    review = project.show(plan(*(step(id, role="planner", writes=["src/**"], effort="1m") for id in "ab")))
    assert (review.collisions, review.prediction.seconds) == ([], 60)


def test_each_policy_is_shown_with_the_steps_that_it_governs(tmp_path):
    rules = [
        {"tool": "p*", "after": ["screen"], "same": ["to"], "require": "args.amount < 10", "max_calls": 1},
        {"tool": "screen", "never_after": ["pay"], "confirm": True},
    ]
    with Project(tmp_path, tools=[pay, screen], policy=rules) as project:
        steps = step("look", "screen", args={"to": "{{ inputs.to }}"}), PAY | {"needs": ["look"]}
        shown = printed(project.show(plan(*steps, inputs=INPUTS)))
    assert (
        "pay: only after screen with the same to; only if args.amount < 10; at most 1 call for the same to"
        in shown
    )
    assert "look: never after pay; confirmed by a person" in shown


def test_what_the_review_says_an_undo_keeps_is_what_it_keeps(tmp_path):
    steps = (
        *(step(id, run="true", undo="true") for id in ("expand", "apart")),
        step("fill", run="true", undo="true", needs=["expand"]),
        step("contract", run="true", after=["fill"]),
        step("tidy", run="true", after=["apart"], always=True),
    )
    with Project(tmp_path) as project:
        assert "keeps expand and fill once contract has acted" in printed(project.show(plan(*steps)))
        found = project.preview_undo(go(project, plan(*steps)).run)
    assert [it.step for it in found.kept] == ["fill", "expand"]


def test_the_environment_is_named_in_the_review_the_gate_its_notification_and_the_receipt(cli):
    notify = 'notify = ["sh", "-c", "cat >> events.jsonl"]\n'
    cli.write("foreplan.toml", notify + '[environments.live]\nvariables = { HOST = "db1" }\nconfirm = true\n')
    cli.plan("### drop\n- run: `true`")
    assert "In live  HOST=db1 · confirms: drop" in cli("show", "p.md", "--env", "live").out
    out = cli("run", "p.md", "--env", "live", "--yes", code=3).out
    assert "drop awaits confirmation · live" in out
    events = (cli.folder / "events.jsonl").read_text().splitlines()
    assert {json.loads(event)["environment"] for event in events} == {"live"}
    cli.follow(cli.follow(out, "answer").out, "resume")
    assert re.search(r"In +live", cli("receipts", "p.md").out)


@pytest.mark.parametrize(
    ("overlap", "shared", "turns", "seconds"),
    [("merge", [("NEWS.md", ("a", "b", "c")), ("src/b.py", ("a", "b"))], 1, 120), ("hold", [], 3, 180)],
)
def test_files_are_shared_under_merge_and_resources_still_take_turns(
    project, overlap, shared, turns, seconds
):
    steps = [
        step("a", run="true", writes=["NEWS.md", "src/**"], effort="1m"),
        step("b", run="true", writes=["NEWS.md", "src/b.py"], uses=["db"], effort="1m"),
        step("c", run="true", writes=["NEWS.md", "**/c.txt"], uses=["db"], effort="1m"),
    ]
    review = project.show(plan(*steps, overlap=overlap))
    assert [(it.files, it.steps) for it in review.shared] == shared
    assert (len(review.collisions), review.prediction.seconds) == (turns, seconds)
    assert ("Shared a, b and c write NEWS.md" in printed(review)) == (overlap == "merge")
