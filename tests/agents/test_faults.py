"""What providers' errors mean, and what the budget makes of calls that nobody has priced or is billed for."""

from dataclasses import asdict

import pytest
from support.model_server import Error
from support.runs import events, go, plan

from foreplan import Plan, Project
from foreplan.agents.faults import Trouble
from foreplan.core import events as ev
from foreplan.core import outcomes
from foreplan.core.config import Budget
from foreplan.core.protocols import Usage
from foreplan.core.state import Spending
from foreplan.errors import Overloaded, RateLimited


@pytest.mark.parametrize(
    ("trouble", "fault"),
    [
        (Trouble("Selected model is at capacity. Please try a different model."), "busy"),
        (Trouble("", ["provider.quota"], 429), "credit"),
        (
            Trouble('429 {"details": {"error_code": "enforced_spend_limit_reached"}}', ["rate_limit"]),
            "credit",
        ),
        (Trouble("You hit your spend cap set in your workspace.", ["usageLimitExceeded"]), "credit"),
        (Trouble("You've hit your usage limit. Upgrade to Plus to continue, or try again later."), "limit"),
        (Trouble("Quota exceeded for metric: requests per minute", status=429), "limit"),
        (
            Trouble("Request too large for o in organization x on tokens per min (TPM)", status=429),
            "oversized",
        ),
        (Trouble("Request exceeds the maximum size", ["request_too_large"], 413), "context"),
        (Trouble("unexpected status 401 Unauthorized"), "login"),
        (Trouble("Error: 429 Slow down"), "limit"),
        (Trouble("I won't say that you are out of credits.", ["refusal"], quoted=True), "refusal"),
        (Trouble("read 429 bytes, then the connection closed"), "transient"),
    ],
)
def test_an_error_means_the_same_whoever_passes_it_on(trouble, fault):
    assert trouble.fault == fault


@pytest.mark.parametrize(("error", "state"), [(Overloaded, "failed"), (RateLimited, "done")])
def test_an_outage_holds_a_step_like_a_limit_but_not_for_ever(tmp_path, monkeypatch, error, state):
    class Provider:
        async def execute(self, attempt):
            numbers.append(attempt.number)
            if len(numbers) <= 3:
                raise error("busy", after=0)
            return outcomes.Outcome()

    numbers = []
    monkeypatch.setattr(outcomes, "MOST_OUTAGE_HOLDS", 2)
    project = Project(tmp_path, executor=Provider())
    assert go(project, plan({"id": "a", "retries": 0}, on_failure="stop"), id="r").state == state
    assert [it.result for it in events(project, "r", ev.AttemptEnded)][:2] == ["limit", "limit"]
    assert set(numbers) == {1}


def test_planning_sits_out_an_outage(tmp_path, server):
    server.script = [*[Error(529, retry_after=0)] * 4, {"title": "T", "steps": [{"id": "a", "run": "true"}]}]
    (tmp_path / "foreplan.toml").write_text(server.toml())
    assert isinstance(Project(tmp_path).plan("Do nothing"), Plan)


def spent(**usage):
    (spending := Spending()).add(asdict(Usage(**usage)))
    return spending


def test_a_subscribers_estimate_stops_a_run_only_if_usd_is_set():
    covered = spent(usd=500, subscription=True)
    assert covered.beyond(Budget()) is None
    assert "spent $500.00" in covered.beyond(Budget(usd=20))
    assert "spent $500.00" in spent(usd=500).beyond(Budget())


def test_tokens_of_unknown_price_cannot_cost_far_more_than_usd():
    assert spent(input_tokens=3_000_000).beyond(Budget()) is None
    assert "give the agent its price" in spent(input_tokens=3_000_000, output_tokens=200_000).beyond(Budget())
    assert spent(input_tokens=50_000_000).beyond(Budget(tokens=60_000_000)) is None
    assert spent(input_tokens=50_000_000, subscription=True).beyond(Budget()) is None
