"""Values that are stored, or sent to other systems, and then worked out again. None may ever change."""

import dataclasses
import decimal
import json
import sys

import pytest
from pydantic import BaseModel
from support.runs import go, plan, step

from foreplan import Plan, Project, tool
from foreplan.core.config import Config
from foreplan.plan import policy
from foreplan.plan.catalogue import ToolSpec
from foreplan.project import runs
from foreplan.project.pins import pins
from foreplan.testing import ScriptedExecutor


@dataclasses.dataclass
class Offer:
    salary: decimal.Decimal
    days: tuple[int, str] | None = None


class Team(BaseModel):
    teams: dict[str, "Team"]


@tool
def send(offer: Offer, urgent: bool = False) -> Team | None: ...


def test_run_ids_keys_and_confirmations(tmp_path, monkeypatch):
    monkeypatch.setattr(runs.secrets, "token_hex", lambda size: "ab" * size)
    pay = step("pay", run="true", args={"to": "{{ inputs.to }}", "sum": 1.5}, confirm=True)
    project = Project(tmp_path)
    result = go(project, plan(pay, inputs=[{"name": "to"}]), inputs={"to": "Zoë"})
    project.answer(result.run, "pay", True)
    project.resume(result.run)
    assert result.run == "plan-e5bad9473f69-28ff2bee3e"
    assert result.prompts[0].digest == "9ca81eb2a13b02e286d2724a43c2f926"
    assert project.receipts(result.run)[0].key == "a6a20057b556b3065e55a12707e4a119"


def test_pins(tmp_path):
    settings = {
        "roles": {"executor": "mine", "reviewer": "codex"},
        "agents": {"mine": {"command": ["agent", "--fast"]}},
        "workspace": {"setup": "make", "copy": [".env"], "check": ["make test"]},
        "mcp": {"git": {"command": ["server"], "env": {"TOKEN": "${TOKEN}"}}},
    }
    log = ToolSpec(name="git.log", parameters={"properties": {"count": {"type": "integer", "maximum": 9}}})
    tools = {"send": Project(tmp_path, tools=[send]).capabilities().tools[0], "git.log": log}
    steps = step("a", "send"), step("b", "git.log"), step("c", writes=["src"], accept=["It works."])
    assert pins(plan(*steps, step("d", owner="mine")), Config(**settings), tools) == {
        "agent:mine": "775f444d04d0bb8bd58956634bec701e",
        "role:executor": "775f444d04d0bb8bd58956634bec701e",
        "role:reviewer": "e25eaf648dc7039953915d93cac78cc2",
        "sandbox": "456e2e3fa05ee1e2f4e529558008ce16",
        "tool:git.log": "c67ab6e218a0b07b349590df10ad9684",
        "tool:send": "24667d82cc9d7c9d343b0a88c813d1d5",
        "workspace": "6a43dbce05fe2b97e13e1d75a70c42a8",
    }


def test_the_pin_of_a_tool_whose_default_is_infinite():
    limit = {"type": "number", "default": float("inf")}
    tools = {"find": ToolSpec(name="find", parameters={"properties": {"limit": limit}})}
    assert pins(plan(step("a", "find")), Config(), tools) == {"tool:find": "e7ab4c1f7b23e5d7a0610af09234cda5"}


@pytest.mark.parametrize("workspace", [{}, {"sandbox": False}, {"sandbox_read": ["data"]}])
def test_pins_from_before_the_sandbox_was_the_default(workspace):
    found = pins(plan(step("c", writes=["src"])), Config(workspace=workspace), {})
    assert (found["sandbox"], found["workspace"]) == (
        "456e2e3fa05ee1e2f4e529558008ce16",
        "e10808d43975dc400731053386849f86",
    )


@pytest.mark.parametrize(
    ("value", "identity"),
    [
        (" 17.0 ", "17"),
        (True, "true"),
        ("{ABCDEF00123456789ABCDEF012345678}", "abcdef00-1234-5678-9abc-def012345678"),
        ({"b": [1.0], "a": None}, '{"a":"null","b":"[\\"1\\"]"}'),
    ],
)
def test_what_a_policy_counts_a_value_as(value, identity):
    assert policy.identity(value) == identity


def test_the_digest_of_prose_that_has_no_section_of_its_own():
    text = "# T\nFirst.\n## Questions\nSecond.\n## Steps\nThird.\n### a: A\nModel: User, in models.py\n"
    assert (
        Plan.from_markdown(text).digest
        == "v1:edbb4742e0d701b902ea72cb58852d0cb49a1ac0d56e181cad3f0bc62a16e2bb"
    )


def test_defaults_and_what_notify_is_told(tmp_path):
    executor = ScriptedExecutor({"a": TimeoutError()})
    notify = [sys.executable, "-c", "import sys; open('told', 'a').write(sys.stdin.read())"]
    steps = step("a", run="true", effect="read"), step("b", ask="Well?")
    go(Project(tmp_path, executor=executor, notify=notify), plan(*steps))
    assert [attempt.timeout for attempt in executor.attempts] == [3600] * 3
    told = {it["event"]: set(it) for it in map(json.loads, (tmp_path / "told").read_text().splitlines())}
    assert told["step"] >= {"run", "at", "step", "state", "reason"}
    assert told["prompt"] >= {"run", "at", "kind", "id", "text", "args"}
    assert told["run"] >= {"run", "at", "state", "reason"}
