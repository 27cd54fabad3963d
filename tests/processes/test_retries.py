"""Calling again after a transient fault."""

import asyncio

import pytest

from foreplan import ForeplanError, Project
from foreplan.errors import Failed, RateLimited, Retry
from foreplan.processes.retries import with_retries
from foreplan.testing import ScriptedPlanner


def tried(errors, **options):
    """How a call ends that raises these errors in turn, and the pauses on the way."""
    left, pauses = list(errors), []

    async def call():
        if left:
            raise left.pop(0)
        return "ok"

    work = with_retries(
        call, Retry, pauses=(0.001, 0.002), before_pause=lambda _, seconds: pauses.append(seconds), **options
    )
    try:
        return asyncio.run(work), pauses
    except Exception as error:
        return str(error), pauses


@pytest.mark.parametrize(
    ("errors", "end", "pauses"),
    [
        ([], "ok", []),
        ([Retry("a"), Retry("b")], "ok", [0.001, 0.002]),
        ([Retry("a"), Retry("b"), Retry("c")], "c", [0.001, 0.002]),
        ([Retry("a"), Failed("b")], "b", [0.001]),
        ([Retry("a", after=0), Retry("b", after=0.003)], "ok", [0, 0.003]),
    ],
)
def test_a_call_is_made_again_after_each_pause(errors, end, pauses):
    assert tried(errors) == (end, pauses)


def test_no_pause_is_begun_that_would_outlast_the_longest_wait():
    assert tried([Retry("a", after=0.003), Retry("b", after=0.003)], longest_wait=0.005) == ("b", [0.003])


def test_drafting_waits_out_a_short_rate_limit_and_reports_a_long_one(tmp_path):
    plan = {"title": "Sum", "steps": [{"id": "sum", "value": "1 + 1"}]}
    planner = ScriptedPlanner(RateLimited("busy", after=0), plan, RateLimited("busy", after=600))
    with Project(tmp_path, planner=planner) as project:
        assert project.plan("Add").title == "Sum"
        with pytest.raises(ForeplanError, match=r"busy\n  Try again in 10m\."):
            project.plan("Add")
    assert len(planner.requests) == 3
