"""A run's notes, as its result gives them."""

from support.by_hand import ByHand

from foreplan.core import events as ev
from foreplan.core import views


def test_a_note_that_several_steps_share_is_given_once():
    run = ByHand({"id": "a"}, {"id": "b"})
    run.run.notes += [ev.Noted(step=id, text=text) for id, text in ("aX", "bX", "aX", "bY")]
    assert views.result(run.run, live=True).notes == ["a and b: X", "b: Y"]
