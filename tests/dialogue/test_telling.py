"""Messages to agents. The agents are scripts."""

import asyncio
import json

import pytest
from support.by_hand import ByHand
from support.runs import go, plan, until
from support.scripted import writer

from foreplan import ForeplanError, Outcome, Project
from foreplan.core import telling


def tell(run, id, text="Use tabs."):
    telling.tell(run.run, run.emit, run.run.nodes[id], text, "ann")
    run.decide()


def stack(run, id, parent="base"):
    built = {"parent": parent, "paths": [f"{id}.txt"], "conflicts": [], "flagged": False}
    run.finish(id, output=built, commit=f"{id}-on-{parent}")


def test_a_running_agent_is_stopped_and_goes_on_from_its_work_and_the_reviewer_is_told_too(site):
    script = """
        case $WHO$N in
        executor-a1) echo half > a.txt; echo Reading the parser >&2; await never;;
        executor-a2) echo rest >> a.txt;;
        *) accept;;
        esac
    """
    project, work, seen = site.open(script), plan(writer("a", accept=["Good."])), []

    async def main():
        running = asyncio.create_task(project.arun(work, id="r"))
        await until(lambda: seen and [it.latest for it in seen[-1].running_steps()] == ["Reading the parser"])
        with Project(site.root) as other:
            other.tell("r", "a", "Use tabs.", by="ann")
        return await running

    project.approve(work)
    with project.subscribe(seen.append):
        site.result = asyncio.run(main())
    assert site.result.state == "done" and site.read("a.txt") == "half\nrest"
    assert (
        "ann: Use tabs." in site.briefs("executor-a")[1] and "ann: Use tabs." in site.briefs("reviewer-a")[0]
    )


def test_a_step_that_has_not_started_gets_it_in_its_brief_and_keeps_its_gate(site):
    child = json.dumps({"title": "Child", "steps": [{"id": "x", "role": "researcher"}]})
    steps = {"id": "a", "confirm": True}, {"id": "p", "role": "planner", "needs": ["a"]}
    site.run(f"echo '{child}'", *steps)
    site.project.tell("r", "a", "Use tabs.")
    site.project.tell("r", "p", "Keep it small.")
    assert [prompt.kind for prompt in site.resume().prompts] == ["confirm"]
    site.project.answer("r", "a", True)
    site.resume()
    assert "Use tabs." in site.briefs("executor-a")[0] and "Keep it small." in site.briefs("planner-p")[0]


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("result", ["ok", "rejected", "stopped"])
@pytest.mark.parametrize("phase", ["act", "verify", "review"])
def test_no_result_counts_until_the_agent_has_heard_and_no_attempt_is_spent(phase, result, crash):
    run = ByHand({"id": "a", "retries": 0, "check": ["true"], "accept": ["Good."]})
    while run.running["a"] != phase:
        run.finish("a")
    tell(run, "a")
    assert run.scheduler.unwanted == [run.jobs["a"]]
    if crash:
        run.resume()
    run.finish("a", result)
    assert run.running == {"a": "act"}
    for _ in range(3):
        run.finish("a")
    assert run.ending == "done"


@pytest.mark.parametrize("checked", [False, True])
def test_a_message_evicts_the_candidate_and_those_behind_it_are_stacked_again(checked):
    run = ByHand(*(writer(id, check=["true"]) for id in "abc"), overlap="merge")
    for id, parent in zip("abc", ["base", "a-on-base", "b-on-a-on-base"], strict=True):
        run.finish(id, commit=f"{id}-work")
        stack(run, id, parent)
    if checked:
        run.finish("b")
    tell(run, "b")
    assert [node.id for node in run.run.queue.chain] == ["a"]
    for id in {job.node.id for job in run.scheduler.unwanted}:
        run.finish(id, "stopped")
    assert run.running == {"a": "verify", "b": "act", "c": "stack"}
    run.finish("a")
    with pytest.raises(ForeplanError, match="is landing"):
        tell(run, "a")


@pytest.mark.parametrize(
    ("id", "text", "why"),
    [
        ("command", "x", "not an agent's"),
        ("person", "x", "not an agent's"),
        ("over", "x", "too late"),
        ("nobody", "x", "has no step"),
        ("later", " ", "empty"),
        ("later", "x" * 60_000, "Keep to"),
    ],
)
def test_what_cannot_be_told_is_refused(site, id, text, why):
    steps = [{"id": "person", "ask": "Go?"}, {"id": "over"}, {"id": "later", "needs": ["person"]}]
    site.run("echo ok", *steps, {"id": "command", "run": "true", "needs": ["person"]})
    with pytest.raises(ForeplanError, match=why):
        site.project.tell("r", id, text)


def test_a_step_cannot_tell_or_retry(site, monkeypatch):
    site.run("echo 'BLOCKED: no'", {"id": "a"})
    monkeypatch.setenv("FOREPLAN_STEP", "b")
    for call in (
        lambda: site.project.tell("r", "a", "x", by="ann"),
        lambda: site.project.retry("r", by="ann"),
    ):
        with pytest.raises(ForeplanError, match="that is for a person"):
            call()


@pytest.mark.parametrize("listed", [False, True])
def test_a_message_for_a_repeated_step_reaches_each_item(site, listed):
    each = {"id": "a", "role": "researcher", "for_each": '["x", "y"]'}
    gate = {"confirm": True} if listed else {"needs": ["go"]}
    result = site.run("echo ok", {"id": "go", "ask": "Go?"}, each | gate)
    site.project.tell("r", "a", "Use tabs.")
    for prompt in result.prompts:
        site.project.answer("r", prompt.id, True)
    assert site.resume().state == "done"
    briefs = [path.read_text() for path in site.out.glob("brief-*")]
    assert [brief.count("Use tabs.") for brief in briefs] == [1, 1]


@pytest.mark.parametrize("takes", [True, False])
def test_an_agent_that_listens_is_stopped_only_if_it_does_not_take_the_message(tmp_path, takes):
    class Listener:
        async def execute(self, attempt):
            briefs.append(list(attempt.briefing.messages))
            if len(briefs) == 1:
                attempt.trace.listen(deliver)
                project.tell("r", "a", "Use tabs.", by="ann")
                await until(lambda: takes and heard)
            return Outcome(output="ok")

    async def deliver(text):
        heard.append(text)
        return takes

    briefs, heard = [], []
    project = Project(tmp_path, executor=Listener())
    assert go(project, plan({"id": "a", "retries": 0}), id="r").state == "done"
    assert heard == ["ann: Use tabs."] and briefs == ([[]] if takes else [[], heard])
