import pytest
from support.by_hand import ByHand

from foreplan.core import steering, views, waiting
from foreplan.core.conclusion import conclusion
from foreplan.errors import ForeplanError

DAY = 86400
REPLY = {"id": "reply", "wait": "1d", "signal": "paid"}
LOOK = {"id": "look", "tool": "look"}
TIMED_OUT = {"timed_out": True, "data": None}


def send(it, name, data=None):
    """As another process would: nothing is decided."""
    return waiting.signal(it.run, it.emit, name, data, "me", it.now)


def stop(it):
    it.emit(conclusion(it.run, interrupted=False))
    return views.result(it.run, live=False)


def test_a_wait_holds_no_lane_and_ends_at_its_time_whatever_happens_to_the_process():
    it = ByHand({"id": "nap", "wait": "30s"}, LOOK, lanes=1)
    it.finish("look")
    it.wait(29)
    it.resume()
    assert (it.step("nap").state, it.scheduler.idle, it.scheduler.wake_at) == ("waiting", False, 31)
    it.wait(1)
    assert it.step("nap").output == TIMED_OUT and it.ending == "done"


@pytest.mark.parametrize(("length", "stays"), [("60s", True), ("61s", False)])
def test_no_process_stays_for_a_wait_of_over_a_minute(length, stays):
    assert ByHand({"id": "nap", "wait": length}).scheduler.idle is not stays


def test_a_signal_marks_a_stopped_run_resumable_and_due():
    it = ByHand(REPLY)
    result = stop(it)
    assert (result.state, result.wake_at) == ("waiting", 1 + DAY) and '"paid"' in result.reason
    it.now = 50
    send(it, "paid")
    assert it.run.stop.ready and views.result(it.run, live=False).wake_at == 50


def test_arrival_decides_and_not_the_time_of_the_resume():
    it = ByHand(REPLY)
    stop(it)
    it.now += DAY - 1
    send(it, "paid", {"sum": 5})
    it.now += 30 * DAY
    it.resume()
    assert it.step("reply").output == {"timed_out": False, "data": {"sum": 5}}


@pytest.mark.parametrize("resumed", [False, True])
def test_a_late_signal_is_refused(resumed):
    it = ByHand(REPLY, LOOK)
    it.now += DAY + 1
    if resumed:
        it.decide()
    with pytest.raises(ForeplanError, match="too late"):
        send(it, "paid")
    it.decide()
    assert it.step("reply").output == TIMED_OUT


def test_an_early_signal_is_kept_the_first_wins_and_a_repeat_is_ignored():
    it = ByHand(LOOK, REPLY | {"after": ["look"]})
    assert [send(it, "paid", 1), send(it, "paid", 2)] == [True, False]
    it.finish("look")
    assert it.step("reply").output == {"timed_out": False, "data": 1} and stop(it).state == "done"
    assert send(it, "paid", 3) is False and it.run.ended


def test_a_name_that_no_wait_can_match_is_refused():
    each = {
        "id": "reply",
        "for_each": "steps.look",
        "wait": "1d",
        "signal": "paid-{{ item }}",
        "after": ["slow"],
    }
    first = {"id": "first", "for_each": "steps.look", "value": "1"}
    it = ByHand(LOOK, LOOK | {"id": "slow"}, first, each)
    with pytest.raises(ForeplanError, match="no wait"):
        send(it, "payed-a")
    assert send(it, "paid-a")  # the items are not yet known
    it.finish("look", output=["a", "b"])
    with pytest.raises(ForeplanError, match="paid-b"):
        send(it, "paid-c")
    it.finish("slow")
    assert (it.step("reply.a").state, it.step("reply.b").state) == ("done", "waiting")


def test_a_cancel_ends_the_waiting():
    it = ByHand(REPLY)
    steering.cancel(it.run, it.emit, "me", "")
    it.decide()
    result = stop(it)
    assert (result.state, result.wake_at) == ("cancelled", None)
    with pytest.raises(ForeplanError, match="no longer waits"):
        send(it, "paid")


@pytest.mark.parametrize(
    "time", ["1970-01-02T00:00:00Z", "1970-01-02T09:00:00+09:00", "1970-01-01 19:00-05:00"]
)
def test_a_time_is_one_instant_in_any_zone(time):
    assert stop(ByHand({"id": "nap", "wait": time})).wake_at == DAY


@pytest.mark.parametrize(
    ("value", "until"),
    [("duration('2h')", 7201), ("'PT2H'", 7201), ("90.5", 91.5), ("now() + duration('1d')", DAY + 1)],
)
def test_the_time_may_be_computed(value, until):
    assert stop(ByHand({"id": "v", "value": value}, {"id": "nap", "wait": "{{ steps.v }}"})).wake_at == until


@pytest.mark.parametrize(
    ("value", "words"), [("date(now())", "no time zone"), ("null", "neither"), ("true", "neither")]
)
def test_a_computed_time_that_is_none_fails_the_step(value, words):
    step = ByHand({"id": "v", "value": value}, {"id": "nap", "wait": "{{ steps.v }}"}).step("nap")
    assert step.state == "failed" and words in step.reason


def test_what_was_read_before_a_wait_is_read_again_before_an_effect():
    pay = {"id": "pay", "tool": "pay", "needs": ["look"], "after": ["reply"]}
    it = ByHand(LOOK, REPLY | {"after": ["look"]}, pay)
    it.finish("look")
    it.wait(DAY)
    assert it.running == {"pay": "recheck"}


def test_copies_share_what_was_read_again_for_a_minute_and_each_is_judged_by_it():
    each = {"id": "pay", "tool": "pay", "for_each": "steps.look", "args": {"to": "{{ item }}"}}
    each |= {"after": ["reply"], "when": "item in steps.look"}
    it = ByHand(LOOK, REPLY | {"after": ["look"]}, each, lanes=1)
    it.finish("look", output=["a", "b", "c", "d"])
    it.wait(DAY)
    it.finish("pay.a", output=[{"output": ["a", "c", "d"]}])
    it.finish("pay.a")
    assert (it.running, it.prompts) == ({"pay.c": "act"}, [("confirm", "pay.b")])
    it.wait(61)
    it.finish("pay.c")
    assert it.running == {"pay.d": "recheck"}


SHIP = {"id": "ship", "tool": "pay", "needs": ["reply"], "confirm": True}


@pytest.mark.parametrize("redone", ["look", "reply"])
def test_a_redone_wait_takes_only_a_new_signal(redone):
    it = ByHand(LOOK, REPLY | {"needs": ["look"]}, SHIP)
    it.finish("look")
    send(it, "paid", "first")
    it.decide()
    steering.redo(it.run, it.emit, redone, "me")
    it.resume()
    if redone == "look":
        it.finish("look")
    assert (it.step("reply").state, it.prompts) == ("waiting", [])
    assert [send(it, "paid", "second"), send(it, "paid", "third")] == [True, False]
    it.decide()
    assert (it.step("reply").output["data"], it.prompts) == ("second", [("confirm", "ship")])


def test_a_redo_voids_an_early_signal_of_the_waits_that_follow_and_of_no_other():
    slow, other = LOOK | {"id": "slow"}, REPLY | {"id": "other", "signal": "signed", "needs": ["slow"]}
    it = ByHand(LOOK, slow, REPLY | {"needs": ["look", "slow"]}, other)
    it.finish("look")
    send(it, "paid")
    send(it, "signed")
    steering.redo(it.run, it.emit, "look", "me")
    it.decide()
    it.finish("look")
    it.finish("slow")
    assert (it.step("reply").state, it.step("other").state) == ("waiting", "done")


def test_a_wait_whose_signal_failed_its_check_takes_a_new_one_on_a_retry():
    it = ByHand(REPLY | {"expect": ["output.data == 'green'"]})
    send(it, "paid", "red")
    it.decide()
    assert it.step("reply").state == "failed"
    steering.resolve(it.run, it.emit, "reply", "retry", "me")
    it.decide()
    assert send(it, "paid", "green")
    it.decide()
    assert it.ending == "done"
