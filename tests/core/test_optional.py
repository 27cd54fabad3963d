import pytest
from support.by_hand import TOOLS, ByHand

from foreplan.core import steering
from foreplan.core.conclusion import conclusion
from foreplan.errors import ForeplanError
from foreplan.plan.catalogue import Catalogue, Rule

SMS = {"id": "sms", "tool": "mail", "optional": True}
POST = {"id": "post", "tool": "pay", "when": "failed('sms')"}
COMMAND = {"id": "sms", "run": "send", "optional": True}


@pytest.mark.parametrize("on_failure", ["stop", "undo", "replan"])
def test_the_run_goes_on_falls_back_and_lists_the_failure(on_failure):
    it = ByHand(SMS, POST, {"id": "log", "tool": "look", "needs": ["sms"]}, on_failure=on_failure)
    it.facts.planner = True
    it.finish("sms", "failed", reason="no such number")
    assert it.running == {"post": "act"} and it.step("log").state == "skipped"
    it.finish("post")
    it.resume()
    end = conclusion(it.run, interrupted=False)
    assert (end.state, end.reason, it.step("sms").state) == ("done", "Optional, and failed: sms", "failed")


def test_after_a_success_there_is_no_fallback():
    it = ByHand(SMS, POST)
    it.finish("sms")
    assert it.step("post").state == "skipped" and it.ending == "done"


def test_a_doubt_is_not_covered():
    it = ByHand(SMS, POST)
    it.finish("sms", "unknown")
    assert it.prompts == [("doubt", "sms")] and it.running == {}


def test_a_step_that_holds_a_receipt_is_not_covered():
    it = ByHand(SMS | {"expect": ["output == 1"]}, POST)
    it.finish("sms", output=2)
    assert it.ending == "failed"


@pytest.mark.parametrize(
    "step",
    [SMS | {"confirm": True}, {"id": "sms", "ask": "Go?"}, {"id": "sms", "ask": "Go?", "expect": ["output"]}],
)
def test_a_persons_no_is_not_covered(step):
    it = ByHand(step | {"optional": True}, POST)
    it.answer("sms", False)
    assert it.ending == "failed"


def test_an_ask_that_nobody_answers_is_covered():
    it = ByHand({"id": "sms", "ask": "Go?", "timeout": "1h", "optional": True}, POST)
    it.wait(3600)
    assert it.running == {"post": "act"}


@pytest.mark.parametrize("rule", [Rule(tool="mail", require="false"), Rule(tool="pay", after=("mail",))])
def test_a_refusal_is_not_covered_and_a_covered_failure_satisfies_no_policy(rule):
    it = ByHand({"id": "first", "tool": "look"}, SMS | {"needs": ["first"]}, POST)
    it.facts.catalogue = Catalogue(tools=TOOLS, rules=[rule])
    it.finish("first")
    if "sms" in it.jobs:
        it.finish("sms", "failed")
    refused = [node.step.tool for node in it.run.steps() if node.result.cause == "refused"]
    assert refused == [rule.tool] and it.ending == "failed"


@pytest.mark.parametrize(("finding", "running"), [("absent", {"post": "act"}), ("ok", {}), ("unknown", {})])
def test_a_failed_command_is_covered_if_its_probe_says_that_it_did_not_act(finding, running):
    it = ByHand(COMMAND | {"probe": "look"}, POST)
    it.finish("sms", "exited")
    it.finish("sms", finding)
    assert it.running == running


def test_with_no_probe_a_person_is_asked():
    it = ByHand(COMMAND, POST, on_failure="undo")
    it.finish("sms", "exited")
    assert it.prompts == [("doubt", "sms")] and it.running == {}
    steering.resolve(it.run, it.emit, "sms", "failed", "me")
    it.decide()
    assert it.running == {"post": "act"}


def test_a_retry_decides_again_what_followed_unless_that_has_acted():
    it = ByHand(SMS, POST | {"confirm": True}, {"id": "log", "tool": "look", "needs": ["sms"]})
    it.finish("sms", "failed")
    steering.resolve(it.run, it.emit, "sms", "retry", "me")
    it.decide()
    it.finish("sms")
    assert it.step("post").state == "skipped" and it.running == {"log": "act"}

    it = ByHand(SMS, POST)
    it.finish("sms", "failed")
    it.finish("post")
    with pytest.raises(ForeplanError, match='gone on without "sms"'):
        steering.resolve(it.run, it.emit, "sms", "retry", "me")


def test_outside_its_group_failed_asks_about_any_copy():
    it = ByHand(SMS | {"for_each": "[1, 2]", "args": {"to": "{{ item }}"}}, POST)
    it.finish("sms.1")
    it.finish("sms.2", "failed")
    assert it.running == {"post": "act"}
