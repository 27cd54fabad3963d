"""The planner through the real built-in agent and a real command agent. Only the replies are scripted."""

import asyncio
import json
import re
import subprocess
import sys

import jsonschema
import pytest
from support.model_server import Call, ModelServer, Reply

from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Place, PlanRequest, Trace
from foreplan.errors import Diagnostic, ForeplanError, PlanError, Retry
from foreplan.plan.catalogue import Catalogue, Rule, ToolSpec
from foreplan.plan.cel.functions import FUNCTIONS, MACROS
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.planning import briefs, prompts, survey
from foreplan.planning.drafts import read_reply
from foreplan.planning.planner import AgentPlanner
from foreplan.planning.schema import reply_schema
from foreplan.tools.define import tool
from foreplan.tools.toolbox import Toolbox


@tool(effect="read")
def get_candidate(candidate: str) -> dict:
    """Look up a candidate."""
    return {"name": f"Number {candidate}"}


@tool(effect="read")
def background_check(candidate: str) -> dict:
    return {"clear": True}


@tool
def send_offer(candidate: str, salary: int) -> None:
    """Send a job offer."""
    raise AssertionError("planning must not act")


TOOLS = [get_candidate, background_check, send_offer]
POLICY = [Rule(tool="send_offer", after=("background_check",))]
SCREEN = {"id": "screen", "title": "Screen", "tool": "background_check", "args": {"candidate": "17"}}
UNGATED = {"id": "offer", "title": "Offer", "tool": "send_offer", "args": {"candidate": "17", "salary": 9}}
OFFER = UNGATED | {"needs": ["screen"], "when": "steps.screen.clear", "confirm": True}
MISTYPED = OFFER | {"args": {"candidate": "17", "pay": 9}}


def draft(*steps, **rest):
    return {"title": "Hire", "goal": "17 is hired.", "steps": list(steps), **rest}


def without(step, *fields):
    return {field: value for field, value in step.items() if field not in fields}


def look_up(name):
    return Reply(calls=[Call("look_up", tool=name, args={"candidate": "17"})])


GOOD = draft(SCREEN, OFFER)


class Notes(Trace):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)

    def redact(self, text):
        return text.replace("hunter2-hunter2", "[secret]")


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def plan(server, tmp_path):
    def plan(*replies, allow=Catalogue.allow, rules=(), config=None, **request):
        server.script = replies
        config = config or server.config(allow=allow, policy=rules)
        toolbox = Toolbox(tmp_path, config, TOOLS)
        catalogue = Catalogue(tools=toolbox.specs(), rules=rules, allow=allow, agents=["deep"])
        defaults = {"goal": "Hire 17", "check": lambda plan: validate(plan, catalogue), "trace": Notes()}
        request = PlanRequest(catalogue=catalogue, place=Place(folder=tmp_path), **defaults | request)
        return asyncio.run(AgentPlanner(Roster(config), toolbox).plan(request))

    return plan


@pytest.fixture
def project(tmp_path):
    files = {
        ".gitignore": "private/\n",
        ".env": "KEY=env-value",
        "private/notes.md": "private-value",
        "README.md": "# Shop\nSells teapots. hunter2-hunter2\n",
        "pyproject.toml": "[tool.pytest.ini_options]\n",
        "tests/test_cart.py": "",
        "src/cart.py": "def total(): ...\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "AGENTS.md").symlink_to("private/notes.md")
    return tmp_path


def test_a_valid_draft_is_the_plan_and_a_server_of_ones_own_gets_a_schema_to_enforce(plan, server):
    assert plan(GOOD).to_dict() == GOOD
    [request] = server.requests
    offer = OFFER | {"effort": "5s"}
    for right in (
        offer,
        offer | {"when": None, "args": {"candidate": "1", "salary": "{{ steps.a.b }}"}},
        {"for_each": ["a"], "in_turn": False, "steps": [offer]},
    ):
        jsonschema.validate(draft(right), request.schema)
    for wrong in (
        {"args": MISTYPED["args"]},
        {"tool": "teleport"},
        {"args": {"candidate": "1", "salary": "x"}},
        {"when": "screen.clear"},
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(draft(offer | wrong), request.schema)
    assert not request.body["response_format"]["json_schema"].get("strict")


@pytest.mark.parametrize("model", ["openai:gpt-6.1-sol", "anthropic:claude-sonnet-5-5"])
def test_a_provider_is_sent_neither_the_schema_which_it_would_bill_nor_strict_tools(
    plan, server, monkeypatch, model
):
    for name, value in server.env().items():
        monkeypatch.setenv(name, value)
    assert plan(GOOD, config=Config(roles={"planner": model})).to_dict() == GOOD
    body = json.dumps(server.requests[0].body)
    assert '"strict": true' not in body and "maxItems" not in body


@pytest.mark.parametrize("wrap", ["{}", "Here it is.\n\n{}", "Here:\n````markdown\n{}````\nGood luck."])
def test_a_markdown_reply_is_read(plan, wrap):
    step = {"id": "note", "role": "researcher", "instructions": 'Find:\n\n```json\n{"a": 1}\n```'}
    wanted = Plan.from_dict(draft(SCREEN, OFFER, step))
    assert plan(wrap.format(wanted.to_markdown())) == wanted


def test_a_command_agent_plans_and_repairs(plan, tmp_path):
    script = f"""import os, sys
assert os.environ["FOREPLAN_ROLE"] == "planner"
repairing = "Its problems" in sys.stdin.read()
print({Plan.from_dict(GOOD).to_markdown()!r} if repairing else {json.dumps(draft(SCREEN, MISTYPED))!r})
"""
    agents = {"mine": {"command": [sys.executable, "-c", script]}}
    assert plan(config=Config(roles={"planner": "mine"}, agents=agents)).to_dict() == GOOD


def scripted(folder, *replies):
    """A command agent that gives these replies in turn, and keeps its briefs."""
    script = f"""import pathlib, sys
turn = len(list(pathlib.Path({str(folder)!r}).glob("brief*")))
pathlib.Path({str(folder)!r}, f"brief{{turn}}").write_text(sys.stdin.read())
print({[json.dumps(reply) for reply in replies]!r}[min(turn, {len(replies) - 1})])
"""
    agents = {"mine": {"command": [sys.executable, "-c", script]}}
    return Config(
        roles={"planner": "mine"}, agents=agents, policy=[Rule(tool="background_check", max_calls=9)]
    )


def test_a_command_agent_looks_things_up_by_its_reply_and_can_call_nothing_else(plan, tmp_path):
    calls = [
        {"id": "one", "tool": "get_candidate", "args": {"candidate": "17 hunter2-hunter2"}},
        {
            "tool": "get_candidate",
            "for_each": "steps.one.name.split(' ')",
            "args": {"candidate": "{{ item }}!"},
        },
        {"id": "bad", "tool": "get_candidate", "args": {"candidate": "{{ steps.one.age }}"}},
        {"id": "unfit", "tool": "get_candidate"},
        UNGATED,
        SCREEN,
    ]
    assert plan(config=scripted(tmp_path, {"look_up": calls}, draft(MISTYPED), GOOD)).to_dict() == GOOD
    first, second, repair = ((tmp_path / f"brief{turn}").read_text() for turn in range(3))
    assert "You may call: get_candidate." in first and repair.startswith(second)
    for found in ('"Number Number!"', '"Number 17!"', "bad -> not called", "get_candidate({}) -> failed"):
        assert found in second
    assert second.count("`tool` must be one of get_candidate") == 2 and "hunter2" not in second


def test_looking_up_is_bounded(plan, tmp_path):
    each = {
        "tool": "get_candidate",
        "for_each": list(map(str, range(60))),
        "args": {"candidate": "{{ item }}"},
    }
    with pytest.raises(PlanError, match="no valid plan"):
        plan(config=scripted(tmp_path, {"look_up": [each]}))
    last = (tmp_path / "brief4").read_text()
    assert last.count('-> {"name"') == 100 and "limit on looking up" in last and prompts.PLAN_NOW in last


def test_a_plan_that_computes_repeats_and_waits_fits_the_schema_and_is_taken(plan, server):
    usual = {"title": "t", "needs": [], "when": None, "effort": "1s"}
    each = usual | {"for_each": "steps.pool", "max_items": 5}
    reply = draft(
        usual | {"id": "pool", "value": "[{'id': '17', 'pay': 9}]"},
        each | SCREEN | {"args": {"candidate": "{{ item.id }}"}, "optional": True},
        each | {"id": "hear", "wait": "3d", "signal": "ok-{{ item.id }}", "when": "failed('screen')"},
        output="{{ steps.hear }}",
    )
    assert [step.times for step in plan(reply).steps] == [1, 5, 5]
    jsonschema.validate(reply, server.requests[0].schema)


def test_the_shortest_instructions_name_every_field_that_a_reply_may_have():
    means = survey.Means([ToolSpec(name="ping", returns={"type": "boolean"})], [], False, False, [])
    told, reply = briefs.instructions(means), reply_schema(means, revision=False)["properties"]
    fields = {*reply, *(name for kind in reply["steps"]["items"]["anyOf"] for name in kind["properties"])}
    assert fields - set(re.findall(r"\w+", told)) == {"max_items"}  # whose default fails loudly
    assert len(told) < 1800 and prompts.LISTS in briefs.repair("", "", means).values()


@pytest.mark.parametrize(
    ("returns", "told"),
    [
        ({"type": "object", "properties": {"ok": {"type": "boolean"}}}, False),
        ({"type": "null"}, False),
        ({"type": "object", "properties": {"rows": {"type": "array"}}}, True),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, True),
        ({"anyOf": [{"type": "null"}, {"type": "object"}]}, True),
        (None, True),
    ],
)
def test_lists_are_explained_where_a_tool_may_give_one(returns, told):
    means = survey.Means([ToolSpec(name="look", returns=returns)], [], False, False, [])
    assert (prompts.LISTS in briefs.instructions(means)) == told


def test_a_model_on_the_users_own_server_gets_worked_examples(plan, server):
    plan(GOOD, allow=["tool:*"])
    assert "Tend the roses" in server.requests[0].text


def test_every_function_that_the_planner_is_told_of_exists():
    told = re.findall(r"(\w+)\((?!default)", prompts.STEPS + prompts.LISTS)
    assert set(told) - {*FUNCTIONS, *MACROS} == {"failed"}


@pytest.mark.parametrize("git", [True, False])
def test_the_survey_shows_the_project_but_nothing_ignored_or_secret(plan, server, project, git):
    if git:
        subprocess.run(["git", "init", "-q", project], check=True)
    plan(Call("read_file", path="src/cart.py"), look_up("get_candidate"), GOOD, rules=POLICY)
    prompt, last = server.requests[0].prompt, server.requests[-1]
    for wanted in ("src/: cart.py", "Sells teapots", "pytest", "must come after a step that calls", "deep"):
        assert wanted in prompt
    assert "send_offer(candidate: string, salary: integer) [once] Send a job offer." in prompt
    for hidden in (".env", "env-value", "private", "hunter2"):
        assert hidden not in last.text
    assert "def total" in last.results[0] and "Number 17" in last.results[1]
    assert "send_offer" not in last.tools


def test_allow_bounds_the_survey_the_tools_and_the_actions(plan, server, project):
    plan(draft(SCREEN), allow=["tool:background_check"], rules=POLICY)
    [request] = server.requests
    assert request.tools == ["look_up"]
    for hidden in ("cart.py", "teapots", "send_offer", "get_candidate", '"run"', '"role"', '"ask"', "`run`"):
        assert hidden not in request.text + json.dumps(request.schema)


@pytest.mark.parametrize("name", ["background_check", "send_offer"])
def test_neither_an_effect_nor_a_read_tool_under_a_policy_is_called_while_planning(plan, server, name):
    plan(look_up(name), GOOD, allow=["tool:*"], rules=[Rule(tool="background_check", max_calls=1)])
    assert server.requests[1].results == [f"Error: tool: '{name}' is not one of ['get_candidate']"]


def test_nothing_allowed_is_refused_before_any_call(plan, server):
    with pytest.raises(ForeplanError, match="widen `allow`"):
        plan(allow=["tool:other"])
    assert not server.requests


def test_only_the_end_of_the_prompt_changes(plan, server, project):
    plan(GOOD, goal="First goal")
    plan(draft(SCREEN, MISTYPED), GOOD, goal="Other goal")
    first, second, repair = (request.text for request in server.requests)
    assert first.removesuffix("First goal") == second.removesuffix("Other goal")
    assert repair.startswith(second)


def test_the_examples_are_valid_plans():
    for _, reply in (prompts.CODE_EXAMPLE, *prompts.TOOL_EXAMPLES):
        plan, found = read_reply(reply, None)
        found += validate(plan, Catalogue(), warnings=False)
        assert [problem for problem in found if problem.code != "unknown-tool"] == []


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (draft(SCREEN, MISTYPED), "pay"),
        (draft(SCREEN | {"tool": "background_chek"}, OFFER), "background_chek"),
        (draft(SCREEN, without(OFFER, "confirm") | {"confrim": True}), "confrim"),
        ("I would check the candidate first.", "no JSON"),
        ([SCREEN], "a list"),
        ('{"title": "Hire", "steps": [{"id": "a"},', "not valid"),
    ],
)
def test_a_faulty_draft_is_repaired(plan, server, reply, said):
    assert plan(reply, GOOD).to_dict() == GOOD
    assert said in server.requests[1].prompt.partition("## Its problems")[2]


def test_repair_is_bounded_and_ends_with_the_problems(plan, server):
    with pytest.raises(PlanError, match=r"(?s)pay.*no valid plan in 3 tries"):
        plan(*[draft(SCREEN, MISTYPED, title=title) for title in "ABC"])
    assert len(server.requests) == 3


def test_a_repair_that_changes_nothing_is_not_asked_for_again(plan, server):
    with pytest.raises(PlanError, match="no valid plan in 2 tries"):
        plan(draft(SCREEN, MISTYPED), draft(SCREEN, MISTYPED), GOOD)


def test_policy_is_checked_again_after_each_repair(plan):
    excused = draft(UNGATED, decisions=["screen is slow, so offer goes at once."])
    with pytest.raises(PlanError, match="background_check"):
        plan(draft(SCREEN, MISTYPED), excused, excused, rules=POLICY)


@pytest.mark.parametrize(
    ("repair", "lost"),
    [
        (draft(UNGATED | {"confirm": True}), 'step "screen"'),
        (draft(SCREEN, without(OFFER, "confirm")), "`confirm`"),
        (draft(SCREEN, without(OFFER, "when")), "`when`"),
        (draft(SCREEN, without(OFFER, "needs") | {"when": "true"}), 'wait for "screen"'),
        (draft(SCREEN, without(OFFER, "confirm") | {"id": "renamed"}), "`confirm`"),
    ],
)
def test_a_repair_may_not_drop_a_safeguard_and_keep_the_effect(plan, repair, lost):
    with pytest.raises(PlanError, match=f"dropped.*{lost}"):
        plan(draft(SCREEN, MISTYPED), repair, repair)
    assert plan(draft(SCREEN, MISTYPED), repair, GOOD).to_dict() == GOOD


@pytest.mark.parametrize(
    "faulty",
    [
        {"for_each": "1,2", "steps": [UNGATED | {"confirm": True}]},
        {"for_each": ["1", "2"], "steps": [UNGATED], "confirm": True},
    ],
)
def test_the_repair_of_a_group_may_not_drop_its_gate(plan, faulty):
    ungated = draft({"for_each": ["1", "2"], "steps": [UNGATED]})
    with pytest.raises(PlanError, match=r"dropped.*`confirm`"):
        plan(draft(faulty), ungated, ungated)


def test_braces_that_would_stay_as_text_are_queried(plan, server):
    group = {"for_each": ["1", "2"], "steps": [SCREEN | {"args": {"candidate": "{{ candidate }}"}}]}
    plan(draft(group), draft(SCREEN))
    assert "{{ candidate }}, which is not a reference" in server.requests[1].prompt


def test_a_repair_may_not_drop_the_acceptance(plan):
    with pytest.raises(PlanError, match="acceptance checks"):
        plan(draft(SCREEN, MISTYPED, acceptance={"check": ["true"]}), GOOD, GOOD)


def test_only_a_decision_about_the_acceptance_excuses_dropping_it(plan):
    faulty = draft(SCREEN, MISTYPED, acceptance={"check": ["true"]})
    other = GOOD | {"decisions": ["Pay the usual salary."]}
    with pytest.raises(PlanError, match="acceptance checks"):
        plan(faulty, other, other)
    [told] = plan(faulty, GOOD | {"decisions": ["Acceptance tested nothing."]}).sections
    assert "acceptance checks" in told.text


@pytest.mark.parametrize(
    ("extra", "repair"),
    [
        ({"tool": "teleport"}, GOOD),
        ({"tool": "get_candidate"}, GOOD | {"decisions": ["extra adds nothing."]}),
    ],
)
def test_what_a_repair_may_drop_is_told_to_the_approver(plan, extra, repair):
    trace = Notes()
    [section] = plan(draft(SCREEN, OFFER, {"id": "extra", **extra}), repair, trace=trace).sections
    assert 'step "extra"' in section.text and trace.notes == [section.text]


def test_breaking_a_cycle_or_renaming_a_step_loses_nothing(plan):
    assert plan(draft(SCREEN | {"needs": ["offer"]}, OFFER), GOOD).to_dict() == GOOD
    old = MISTYPED | {"needs": ["s"], "when": "steps.s.clear"}
    assert plan(draft(SCREEN | {"id": "s"}, old), GOOD).to_dict() == GOOD


def test_a_guessed_output_key_is_queried_but_may_stand(plan, server):
    typed = SCREEN | {"returns": {"properties": {"clear": {"type": "boolean"}}}}
    guess = draft(typed, OFFER | {"when": "steps.screen.passed"})
    assert plan(guess, draft(typed, OFFER)).steps[1].when == "steps.screen.clear"
    assert "declares no such key" in server.requests[1].prompt
    assert plan(guess, guess, guess).to_dict() == guess


def test_a_condition_may_move_to_the_step_that_it_should_guard(plan):
    misplaced = draft(SCREEN | {"when": "steps.nobody.clear"}, without(OFFER, "when"))
    assert plan(misplaced, GOOD).steps == Plan.from_dict(GOOD).steps


def test_a_truncated_reply_is_never_taken_for_a_plan_and_is_asked_for_again(plan):
    truncated = Reply(json.dumps(draft(SCREEN)), stop="length")
    assert plan(truncated, GOOD).steps == Plan.from_dict(GOOD).steps
    with pytest.raises(Retry, match="cut short"):
        plan(truncated, truncated, truncated)


def test_a_revision_is_merged_into_its_base_and_keeps_what_it_leaves_out(plan, server):
    assumptions = [{"id": "band", "text": "Up to 9."}, {"text": "Old."}]
    base = draft(SCREEN, OFFER, {"id": "tell", "ask": "Told?"}, assumptions=assumptions, decisions=["A"])
    args, look = {"candidate": "17", "salary": 8}, SCREEN | {"id": "look", "tool": "get_candidate"}
    change = {
        "steps": [{"id": "offer", "args": args}, look],
        "assumptions": [{"id": "band", "text": "Up to 8."}],
        "remove": ["tell", "Old."],
        "decisions": ["B"],
    }
    revised = plan(change, base=Plan.from_dict(base), affected=["offer", "tell"], feedback="over the band")
    assert revised.to_dict() == draft(
        SCREEN, OFFER | {"args": args}, look, assumptions=change["assumptions"], decisions=["A", "B"]
    )
    [request] = server.requests
    assert "over the band" in request.prompt and "only these steps: offer, tell" in request.prompt
    jsonschema.validate(change, request.schema)


def test_a_revision_can_clear_a_field_or_change_the_action(plan):
    change = {"steps": [{"id": "offer", "ask": "Send it by hand?", "when": "", "confirm": None}]}
    step = plan(change, base=Plan.from_dict(GOOD)).to_dict()["steps"][1]
    assert step == without(OFFER, "tool", "args", "when") | {"ask": "Send it by hand?"}


def test_a_revision_may_be_a_whole_plan(plan):
    assert plan(draft(SCREEN), base=Plan.from_dict(GOOD)).to_dict() == draft(SCREEN)


def test_a_whole_plan_changes_overlap_only_by_saying_so(plan):
    base = Plan.from_dict(GOOD | {"overlap": "merge"})
    assert plan(draft(SCREEN), base=base).to_dict() == draft(SCREEN, overlap="merge")
    assert plan(draft(SCREEN, overlap="hold"), base=base).overlap == "hold"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"remove": ["ofer"]}, "ofer"),
        ({"steps": "offer"}, "must be a list"),
        ({"steps": [{"id": "offer"}, {"id": "offer"}]}, "same id"),
        ({"steps": [{"id": "screen", "confirm": True}]}, "is finished"),
    ],
)
def test_a_faulty_revision_is_repaired_against_the_base(plan, server, change, said):
    base, added = Plan.from_dict(GOOD), {"id": "tell", "ask": "Told?"}

    def check(plan):
        return [] if plan.steps[:2] == base.steps else [Diagnostic(code="locked", message="it is finished")]

    assert plan(change, {"steps": [added]}, base=base, affected=(), check=check).to_dict() == draft(
        SCREEN, OFFER, added
    )
    assert "You may only add steps" in server.requests[0].prompt
    assert said in server.requests[1].prompt.partition("## Its problems")[2]


def test_a_long_run_is_revised_from_a_short_prompt(plan, server):
    steps = [SCREEN | {"id": f"s{n}"} for n in range(2000)]
    outputs = {step["id"]: "hunter2-hunter2" * 300 for step in steps} | {"screen": {"clear": "the cause"}}
    base = Plan.from_dict(draft(*steps, SCREEN, OFFER))
    change = {"steps": [{"id": "offer", "effort": "1m"}]}
    feedback = "x" * 100_000 + "the last line"
    revised = plan(
        change, base=base, affected=["offer"], outputs=outputs, feedback=feedback, allow=["tool:*"]
    )
    assert revised.steps[:-1] == base.steps[:-1] and revised.steps[-1].effort == "1m"
    prompt = server.requests[0].prompt
    assert len(prompt) < 24_000 and "hunter" not in prompt
    assert all(
        part in prompt for part in ("the cause", "the last line", json.dumps(SCREEN, separators=(",", ":")))
    )


def test_a_child_plan_is_told_of_its_parent(plan, server):
    stream = {"id": "api", "role": "planner", "instructions": "Build the API.", "writes": ["src/api"]}
    parent = Plan.from_dict(draft(stream, {"id": "web", "title": "The pages"}, decisions=["Use REST."]))
    plan(GOOD, parent=parent, step=parent.steps[0], outputs={"research": "Three endpoints."})
    for part in (
        "17 is hired",
        "Use REST",
        "Build the API",
        "only within: src/api",
        "Three end",
        "The pages",
    ):
        assert part in server.requests[0].prompt


def test_a_planner_sees_no_password_and_may_not_copy_its_mask(plan, server):
    copied = SCREEN | {"args": {"candidate": "db://app:[redacted]@host"}}
    assert plan(draft(copied), GOOD, inputs={"dsn": "db://app:sample-password@host"}).to_dict() == GOOD
    first, repair = (json.dumps(request.body) for request in server.requests)
    assert "db://app:[redacted]@host" in first and "sample-password" not in first + repair
    assert "only stands for a hidden value" in repair
