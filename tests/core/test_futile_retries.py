"""A retry is offered only where it could end otherwise."""

import pytest
from support.by_hand import ByHand

from foreplan.core import steering, views, waiting
from foreplan.core.conclusion import conclusion

LOOK = {"id": "look", "tool": "look"}
USE = {"id": "use", "value": "steps.look.sum"}


def remedies(it):
    it.emit(conclusion(it.run, interrupted=False))
    return views.result(it.run, live=False).remedies


@pytest.mark.parametrize(
    "fields",
    [
        {"value": "steps.look.sum"},
        {"value": "has(steps.look.sum)", "expect": ["output"]},
        {"wait": "{{ steps.look.sum }}"},
        {"value": "1", "when": "steps.look.sum > 1"},
        {"value": "item", "for_each": "[steps.look.sum]"},
    ],
)
def test_a_failure_on_recorded_values_is_offered_a_redo_of_their_source(fields):
    it = ByHand(LOOK, {"id": "use"} | fields)
    it.finish("look", output={})
    offered = remedies(it)
    assert not any("retry" in remedy.command for remedy in offered)
    assert [remedy.command.split()[-1] for remedy in offered if remedy.verb == "redo"] == ["look"]
    steering.redo(it.run, it.emit, "look", "me")
    it.resume()
    it.finish("look", output={"sum": 2})
    it.wait(2)
    assert it.ending == "done"


def test_a_value_that_reads_the_clock_may_be_retried():
    it = ByHand({"id": "late", "value": "now() > timestamp('2100-01-01T00:00:00Z')", "expect": ["output"]})
    assert "retry" in [remedy.verb for remedy in remedies(it)]


def test_a_redo_that_is_offered_names_the_signal_that_it_would_void():
    it = ByHand(LOOK, {"id": "reply", "wait": "1d", "signal": "paid", "needs": ["look"]}, USE)
    it.finish("look", output={})
    waiting.signal(it.run, it.emit, "paid", None, "me", it.now)
    it.decide()
    [redo] = [remedy for remedy in remedies(it) if remedy.verb == "redo"]
    assert redo.does.endswith("wait anew for paid")
