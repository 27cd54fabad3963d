"""Goals put to a real model. Opt in by setting FOREPLAN_TEST_MODEL_URL to a server's /v1 address.

benchmarks/local_model.py serves a small one. Its answers vary, so these are a tally, not a gate. That model
gets two of the six goals exactly right, writes no valid plan for one, and adds a step to three.
"""

import asyncio
import os

import pytest
from pydantic import BaseModel

from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Place, PlanRequest, Trace
from foreplan.plan.catalogue import Catalogue, Rule
from foreplan.plan.graph import links
from foreplan.plan.validate import validate
from foreplan.planning.planner import AgentPlanner
from foreplan.tools.define import tool
from foreplan.tools.toolbox import Toolbox

URL = os.environ.get("FOREPLAN_TEST_MODEL_URL")
pytestmark = [
    pytest.mark.skipif(not URL, reason="FOREPLAN_TEST_MODEL_URL is not set"),
    pytest.mark.timeout(900),
]


class Candidate(BaseModel):
    name: str
    email: str


class Screening(BaseModel):
    clear: bool


class Health(BaseModel):
    healthy: bool


@tool(effect="read")
def get_candidate(candidate: str) -> Candidate:
    """Look up a candidate."""
    return Candidate(name="Candidate", email=f"{candidate}@example.com")


@tool(effect="read")
def background_check(candidate: str) -> Screening:
    """Run a background check."""
    return Screening(clear=True)


@tool
def send_offer(candidate: str, salary: int) -> None:
    """Send a job offer."""


@tool
def send_rejection(candidate: str) -> None:
    """Turn a candidate down."""


@tool(effect="read")
def check_health(service: str) -> Health:
    """Check a service's health."""
    return Health(healthy=True)


@tool
def back_up(database: str) -> None:
    """Back up a database."""


@tool
def deploy(service: str, version: str) -> None:
    """Deploy a version of a service."""


HIRING = [get_candidate, background_check, send_offer, send_rejection]
OPERATIONS = [check_health, back_up, deploy]
RULES = [Rule(tool="send_offer", after=("background_check",))]

# The tools, the goal, each call's arguments, and what the last call must wait for and depend on.
GOALS = {
    "offer": (
        HIRING,
        "Look up candidate 17 and run a background check. If it is clear, send an offer with salary 90000.",
        {"get_candidate": ["17"], "background_check": ["17"], "send_offer": ["17", 90000]},
        ("background_check", "clear"),
    ),
    "reject": (HIRING, "Send a rejection to candidate 23.", {"send_rejection": ["23"]}, None),
    "screen": (
        HIRING,
        "Run a background check on candidate 8. If it is clear, send them an offer with salary 120000.",
        {"background_check": ["8"], "send_offer": ["8", 120000]},
        ("background_check", "clear"),
    ),
    "backup": (
        OPERATIONS,
        "Back up the database orders, then deploy version 2.4.1 of the service shop.",
        {"back_up": ["orders"], "deploy": ["shop", "2.4.1"]},
        ("back_up", None),
    ),
    "health": (
        OPERATIONS,
        "Check the health of the service billing. If it is healthy, deploy version 3.0 of billing.",
        {"check_health": ["billing"], "deploy": ["billing", "3.0"]},
        ("check_health", "healthy"),
    ),
    "reworded": (
        HIRING,
        "Hire candidate 5 at 75000, provided their background check comes back clear.",
        {"background_check": ["5"], "send_offer": ["5", 75000]},
        ("background_check", "clear"),
    ),
}


class Printed(Trace):
    def log(self, text):
        print(text)


@pytest.mark.parametrize("name", GOALS)
def test_a_plain_goal_gives_the_right_plan(name, tmp_path):
    tools, goal, calls, gate = GOALS[name]
    agents = {"local": {"model": "openai:local", "base_url": URL}}
    config = Config.model_validate({"roles": {"planner": "local"}, "agents": agents})
    toolbox = Toolbox(tmp_path, config, tools)
    allow = tuple(os.environ.get("FOREPLAN_TEST_ALLOW", "tool:*").split())
    catalogue = Catalogue(tools=toolbox.specs(), rules=RULES if tools is HIRING else (), allow=allow)
    request = PlanRequest(
        goal=goal,
        catalogue=catalogue,
        check=lambda plan: validate(plan, catalogue),
        place=Place(folder=tmp_path),
        trace=Printed(),
    )
    plan = asyncio.run(AgentPlanner(Roster(config), toolbox).plan(request))
    print(plan.to_dict())

    harmless = {"get_candidate", "check_health"} - set(calls)
    made = [(step.tool, list((step.args or {}).values())) for step in plan.steps if step.tool not in harmless]
    assert sorted(made, key=str) == sorted(calls.items(), key=str)
    if gate:
        steps = {step.tool: step for step in plan.steps}
        last, first = steps[list(calls)[-1]], steps[gate[0]]
        assert first.id in links(last).needs
        assert last.when == (f"steps.{first.id}.{gate[1]}" if gate[1] else None)
