"""A short crash campaign, and the same campaign against engines that were broken on purpose."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def campaign(tmp_path):
    def run(*options, fault="", module="crashes"):
        script = f"import sys, crashes, {module}\n{fault}\nsys.exit({module}.main())"
        env = {**os.environ, "PYTHONPATH": str(BENCHMARKS), "TMPDIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", script, *options], env=env, capture_output=True, text=True
        )
        assert done.stdout, done.stderr
        figures = json.loads(done.stdout)
        assert done.returncode == (figures["breach"] is not None)
        return figures

    return run


def test_no_kill_repeats_loses_or_hides_an_effect(campaign):
    figures = campaign("--kills", "200")
    assert figures["breach"] is None
    assert figures["kills"] == 200
    reached = (
        *(f"kills: {when}" for when in ("before", "after", "random")),
        *(f"runs: {ending}" for ending in ("done", "revision", "rollback", "undo")),
        "runs with a child plan",
        "kills during an undo",
        "doubts put to a person",
        "effects found by a probe",
    )
    assert [what for what in reached if not figures.get(what)] == []


def reading(result, as_, phase):
    """A fault: the engine takes one result of an attempt for another."""
    return f"""
from foreplan.core.outcomes import Outcome, Outcomes
settle = Outcomes.settle
Outcomes.settle = lambda self, node, outcome: settle(
    self, node, Outcome({as_!r}, after=0)
    if (outcome.result, node.attempts.running.phase) == ({result!r}, {phase!r})
    and node.attempts.running.effect == "once" else outcome
)"""


SKIPS_UNDOS = """
from foreplan.executors.local import LocalExecutor, Outcome
execute = LocalExecutor.execute
async def idle(self, attempt):
    return Outcome() if attempt.phase == "undo" else await execute(self, attempt)
LocalExecutor.execute = idle"""

HIDES_DOUBT = """
from foreplan.core import views
step_result = views.step_result
views.step_result = lambda node, live: step_result(node, True)"""

MIXES_OUTPUTS = """
from foreplan.core.outcomes import Outcome, Outcomes
settle, outputs = Outcomes.settle, []
def mixed(self, node, outcome):
    if outcome.result == "ok" and node.step.tool and node.attempts.running.phase == "act":
        outputs.append(outcome.output)
        outcome = Outcome(output=outputs[0])
    settle(self, node, outcome)
Outcomes.settle = mixed"""

SKIPS_GATES = """
from foreplan.plan.catalogue import Catalogue
Catalogue.confirms = lambda *_: False"""

NEVER_RECOVERS = """
from foreplan.core.scheduler import Scheduler
Scheduler._recover = lambda self, node: setattr(self, "_active", 1)"""


@pytest.mark.parametrize(
    ("fault", "breach"),
    [
        pytest.param(reading("stopped", "unsent", "act"), "repeated", id="repeats a call that was cut off"),
        pytest.param(reading("stopped", "unsent", "undo"), "repeated", id="repeats an undo that was cut off"),
        pytest.param(SKIPS_UNDOS, "lost", id="records an undo that it never made"),
        pytest.param(HIDES_DOUBT, "unreported", id="does not report doubt"),
        pytest.param(MIXES_OUTPUTS, "misplaced", id="gives a step another's output"),
        pytest.param(SKIPS_GATES, "unapproved", id="skips gates"),
    ],
)
def test_the_campaign_catches_an_engine_that(campaign, fault, breach):
    for seed in "1234":  # a kill may fall so that the fault first breaks another guarantee
        found = campaign("--seed", seed, fault=fault)["breach"]
        assert found
        if found.startswith(breach):
            break
    assert found.startswith(breach)


def test_the_campaign_catches_a_deadlock(campaign):
    assert (campaign("--patience", "3", fault=NEVER_RECOVERS)["breach"] or "").startswith("deadlock")


def test_no_kill_repeats_or_loses_an_items_effect_or_a_signal(campaign):
    figures = campaign("--kills", "60", module="crash_lists")
    assert figures["breach"] is None
    assert all(figures[f"runs: {ending}"] for ending in ("done", "revision", "rollback", "undo"))


def test_the_campaign_catches_copies_that_are_named_by_their_place(campaign):
    fault = "from foreplan.core import repeating\n"
    fault += "repeating.keys_of = lambda items: list(map(str, range(len(items))))"
    assert campaign(module="crash_lists", fault=fault)["breach"]
