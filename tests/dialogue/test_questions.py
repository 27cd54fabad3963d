"""Agents that ask. The agents are scripts."""

import pytest
from support.by_hand import ByHand
from support.runs import states
from support.scripted import writer

from foreplan import Decision, ForeplanError
from foreplan.core.dialogue import MOST_QUESTIONS
from foreplan.executors import replies

ASKS = """
case $WHO$N in
executor-a1) echo half > a.txt; printf 'The first half is in.\\nQUESTION: Tabs or spaces?';;
executor-a2) echo rest >> a.txt;;
executor-*) echo x > $FOREPLAN_STEP.txt;;
*) accept;;
esac
"""


def test_the_answer_goes_to_the_next_try_on_top_of_the_work_and_to_later_steps(site):
    steps = writer("a", accept=["Good."]), writer("free"), writer("later", after=["a"])
    result = site.run(ASKS, *steps, config={"lanes": 1})
    assert states(result) == {"a": "waiting", "free": "done", "later": "pending"}
    assert [(p.kind, p.id, p.text) for p in result.prompts] == [("ask", "a", "Tabs or spaces?")]
    assert result.remedies[0].command == "foreplan answer r a --text ANSWER"
    assert site.resume().state == "waiting" and len(site.briefs("executor-a")) == 1
    with pytest.raises(ForeplanError, match="empty"):
        site.project.answer("r", "a", " ")
    site.project.answer("r", "a", "Always tabs.", by="ann")
    assert site.resume().state == "done" and site.read("a.txt") == "half\nrest"
    for who in ("executor-a", "reviewer-a", "executor-later"):
        assert "Tabs or spaces?" in site.briefs(who)[-1] and "Always tabs." in site.briefs(who)[-1]
    assert "The first half is in." in site.briefs("executor-a")[-1]
    assert "ann answered: Always tabs." in [entry.text for entry in site.project.log("r").entries]


def test_an_approver_answers_and_an_agent_that_echoes_its_brief_does_not_ask_again(site):
    class Person:
        async def decide(self, prompt):
            return Decision("So.\nQUESTION: Really?", "ann")

    script = "[ $N = 1 ] && echo 'QUESTION: How?' || cat $BRIEF"
    result = site.run(script, {"id": "a", "role": "researcher", "retries": 0}, config={"approver": Person()})
    assert result.state == "done" and len(site.briefs("researcher-a")) == 2


def test_questions_are_bounded_and_only_those_beyond_the_bound_spend_attempts():
    run = ByHand({"id": "a", "retries": 1})
    for _ in range(MOST_QUESTIONS):
        run.finish("a", "asked", reason="Which?")
        run.resume()
        assert (run.running, run.prompts) == ({}, [("ask", "a")])
        run.answer("a", False)
    run.finish("a", "asked", reason="Which?")
    assert (run.running, run.prompts) == ({"a": "act"}, [])
    run.finish("a", "asked", reason="Which?")
    assert run.ending == "failed"


def test_a_question_leaves_the_confirmation_standing_and_its_answer_need_not_fit_returns():
    run = ByHand({"id": "a", "confirm": True, "returns": {"type": "integer"}})
    run.answer("a", True)
    run.finish("a", "asked", reason="Which?")
    run.answer("a", "The first.")
    assert run.running == {"a": "act"}
    with pytest.raises(ForeplanError, match="already answered"):
        run.answer("a", "The second.")


def test_a_cancelled_run_asks_nothing(site):
    site.run(ASKS, writer("a"))
    result = site.project.cancel("r")
    assert (result.state, result.prompts) == ("cancelled", [])


@pytest.mark.parametrize(
    "question",
    [
        "Red or blue?\nI would take red.",
        "Which colour?\n1. red\n2. blue",
        "Which colour?\n\n- red\n- blue\n\nI would take red.",
        "\nRed or blue?",
        "Red or blue?\n\nQUESTION: Matt or gloss?",
    ],
)
def test_a_question_may_take_several_lines(question):
    reply = replies.read(f"Half is in.\n\nQUESTION: {question}", None, replies.KEYS, admissions=True)
    assert (reply.output, reply.caveat) == ("Half is in.", "")
    assert reply.question.split() == question.replace("QUESTION:", "").split()


@pytest.mark.parametrize("rest", ["\n\nI took red, and it is done.", "\nANSWER: Red.", "\n## Changes\n- red"])
def test_a_question_that_the_reply_moves_on_from_stops_nothing_and_is_reported(rest):
    reply = replies.read(f"QUESTION: Red or blue?{rest}", None, replies.KEYS, admissions=True)
    assert not reply.question and "Red or blue?" in reply.caveat
