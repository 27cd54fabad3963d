"""Agents that ask for files outside their `writes`. The agents are scripts."""

import json

import pytest
from support.runs import states
from support.scripted import writer

STRAYS = """
echo $N >> $FOREPLAN_STEP.txt
grep -q 'Keep out' $BRIEF && exit
echo export-$FOREPLAN_STEP > $FOREPLAN_STEP-init.txt
printf 'Added.\\nSCOPE: it is registered as base.txt says'
"""


def granted(result):
    return {p.id: next(s.writes for s in p.plan.steps if s.id == p.id.split("/")[-1]) for p in result.prompts}


def test_finished_work_goes_on_to_its_checks_once_a_person_approves_exactly_its_files(site):
    step = writer("a", check=["test -e a-init.txt"])
    result = site.run(STRAYS, step, config={"auto_approve": "all"})
    assert result.state == "waiting" and granted(result) == {"a": ("a.txt", "a-init.txt")}
    assert "it is registered" in result.prompts[0].text and "+export-a" in result.prompts[0].text
    assert [it.command.split()[1] for it in result.remedies] == ["approve", "reject", "resume"]
    site.reopen().approve("r")
    result = site.resume()
    assert (result.state, result.version, result.steps["a"].output) == ("done", 2, "Added.")
    assert site.files() == ["a-init.txt", "a.txt"] and len(site.briefs("executor-a")) == 1


def test_approval_skips_no_check(site):
    site.run(STRAYS, writer("a", check=["false"]))
    site.project.approve("r")
    assert site.resume().state == "failed" and site.files() == []


def test_a_denied_agent_goes_on_working(site):
    script = """
        [ $N = 1 ] && { echo half > a.txt; echo 'SCOPE: I was denied base.txt and `new/b.py`.'; exit; }
        echo new > base.txt
    """
    assert granted(site.run(script, writer("a"))) == {"a": ("a.txt", "base.txt", "new/b.py")}
    site.project.approve("r")
    assert site.resume().state == "done" and site.files() == ["a.txt", "base.txt"]
    assert "Your request was approved" in site.briefs("executor-a")[1]


def test_a_rejection_gives_another_try_within_the_old_scope(site):
    site.run(STRAYS, writer("a"))
    site.project.reject("r", why="Keep out.")
    assert site.resume().state == "done" and site.files() == ["a.txt"] and site.read("a.txt") == "1\n2"
    assert "a-init.txt were outside the scope, and have been taken out" in site.briefs("executor-a")[1]


def test_what_was_refused_cannot_be_asked_for_again(site):
    site.run(STRAYS, writer("a"))
    site.project.reject("r", why="No.")
    result = site.resume()
    assert result.state == "failed" and "already said no to a-init.txt" in result.steps["a"].reason


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("touch a.txt b.txt; echo Done.", "outside its writes"),
        ("touch a.txt; echo 'SCOPE: more'", "named none"),
    ],
)
def test_without_the_line_or_without_a_file_the_work_is_refused(site, script, reason):
    result = site.run(script, writer("a"))
    assert result.prompts == [] and reason in result.steps["a"].reason


def test_two_requests_at_once_do_not_void_each_other(site):
    assert set(granted(site.run(STRAYS, writer("a"), writer("b")))) == {"a", "b"}
    site.project.approve("r/b")
    assert states(site.resume())["b"] == "done"
    site.project.approve("r")
    assert site.resume().state == "done" and len(site.files()) == 4
    assert len(site.briefs("executor-a")) == len(site.briefs("executor-b")) == 1


@pytest.mark.parametrize(("ceiling", "state"), [(["a.txt"], "failed"), (["a*"], "waiting")])
def test_a_request_keeps_within_the_parent_s_ceiling(site, ceiling, state):
    child = json.dumps({"title": "Child", "steps": [writer("a")]})
    script = f"""
        [ $FOREPLAN_ROLE = planner ] && {{ echo '{child}'; exit; }}
        touch a.txt a-init.txt; echo 'SCOPE: it is registered there'
    """
    site.run(script, {"id": "p", "role": "planner", "writes": ceiling})
    site.project.approve("r")
    result = site.resume()
    assert result.state == state
    if state == "failed":
        assert "may write only a.txt" in result.steps["p/a"].reason
    else:
        site.project.approve("r/p/a")
        assert site.resume().state == "done" and site.files() == ["a-init.txt", "a.txt"]


def test_a_message_sends_approved_work_back_to_its_agent(site):
    site.run(STRAYS, writer("a"))
    site.project.tell("r", "a", "Keep out of the rest.")
    site.project.approve("r")
    assert site.resume().state == "done" and site.read("a.txt") == "1\n2"


def test_one_item_cannot_widen_the_scope_of_all(site):
    result = site.run("touch a.txt b.txt; echo 'SCOPE: more'", writer("a", for_each='["x"]'))
    assert result.state == "failed" and result.prompts == []
    assert any("its item also needs b.txt" in step.reason for step in result.steps.values())
