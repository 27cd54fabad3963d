"""Calling again after a transient fault."""

import asyncio

import pytest

from foreplan.errors import Failed, Retry
from foreplan.processes.retries import with_retries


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
