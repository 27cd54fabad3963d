"""A program gets from `Project` what the commands print, under the same guards."""

import asyncio
import json
import sys
import threading
from pathlib import Path

import pytest
from support.forked import Forked
from support.runs import go, plan, step

from foreplan import Decision, ForeplanError, Project, ReadOnlyProject, tool
from foreplan.journal.sqlite import SqliteStore
from foreplan.testing import ScriptedPlanner

GREET = "# Greet\n\n## Steps\n\n### hello\n- run: `echo hello`\n- effect: read\n- check: `test -e made`\n"
ASK = "# Ask\n\n## Steps\n\n### who\n- ask: Who?\n\n### tell\n- needs: who\n- run: `echo {}`\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Project() as opened:
        yield opened


def test_each_result_is_what_its_command_prints(project, tmp_path):
    cli = Forked(tmp_path)

    def same(result, *words):
        assert json.loads(json.dumps(result.to_dict())) == cli(*words, "--json").json

    cli.write("p.md", GREET)
    same(project.check("p.md"), "check", "p.md")
    tried, printed = project.try_checks("p.md").to_dict(), cli("check", "p.md", "--try", "--json").json
    assert tried["trials"][0].pop("at") <= printed["trials"][0].pop("at")
    assert json.loads(json.dumps(tried)) == printed
    same(project.show("p.md").plan, "show", "p.md")
    cli.write("made", "")
    project.approve("p.md")
    assert project.run("p.md").state == project.run("p.md", again=True).state == "done"
    cli.write("p.md", GREET.replace("echo hello", "echo bye"))
    assert project.diff("p.md").to_dict()["diff"]["changed"] == ["hello"]
    same(project.diff("p.md"), "diff", "p.md")
    same(project.log("p", "hello"), "log", "p", "hello")
    same(project.report("p"), "report", "p")
    same(project.overview(), "status")
    same(project.overview(last=1), "status", "--last", "1")
    assert [run["run"] for run in project.overview(last=1).to_dict()["runs"]] == ["p-2"]
    assert Project.init().written
    same(Project.init(), "init")


def test_a_draft_awaits_approval_until_someone_decides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(planner=ScriptedPlanner(ASK.format("a"), ASK.format("b")))
    draft = project.draft("Ask someone")
    revised = project.redraft(draft.path, "Say b")
    assert (revised.path, project.load(draft.path).digest) == (draft.path, revised.digest)
    assert project.overview().plans == [draft.path]
    with pytest.raises(ForeplanError, match="already exists"):
        project.draft("Ask again", draft.path)
    record = project.decide(draft.path, Decision(False, "ann", "too short"))
    assert (record.decision, record.by, record.digest) == ("rejected", "ann", revised.digest)
    assert project.overview().plans == []
    assert [(plan.state, plan.reason) for plan in project.plans()] == [("rejected", "ann: too short")]


def test_a_run_is_followed_live_from_another_project(tmp_path):
    release = threading.Event()

    @tool(effect="read")
    def slow():
        return release.wait(60)

    project, waiting = Project(tmp_path, tools=[slow]), plan(step("a", "slow"))
    project.approve(waiting)

    async def main():
        launched, kinds = await project.launch(waiting), []
        async for entry in ReadOnlyProject(tmp_path).afollow(launched.run):
            kinds.append(entry.kind)
            if entry.kind == "started":
                release.set()
        await launched.task
        return launched.run, kinds

    run, kinds = asyncio.run(main())
    assert "done" in kinds
    assert (
        kinds == [entry.kind for entry in project.follow(run)] == [e.kind for e in project.log(run).entries]
    )


def test_an_answer_is_no_verdict_on_a_doubt(tmp_path):
    @tool
    def lose():
        raise ConnectionError("the line dropped")

    project = Project(tmp_path, tools=[lose])
    run = go(project, plan(step("a", "lose"))).run
    with pytest.raises(ForeplanError, match=r"in doubt\n.*foreplan resolve"):
        project.answer(run, "a", True)


@pytest.fixture
def revised(project):
    """A run whose planner has proposed a revision."""
    Path("p.md").write_text(ASK.format("first"))
    with Project(planner=ScriptedPlanner(ASK.format("planned"))) as planning:
        planning.approve("p.md")
        planning.run("p.md")
        assert "revision" in [prompt.kind for prompt in planning.replan("p", "Say more").prompts]
        yield planning


@pytest.mark.parametrize("with_digest", [True, False])
def test_a_revision_is_not_approved_once_its_file_has_been_edited(revised, with_digest):
    digest = revised.show("p").digest if with_digest else None
    before = Path("p.md").read_text()
    Path("p.md").write_text(ASK.format("edited"))
    with pytest.raises(ForeplanError, match=r"p\.md has changed"):
        revised.approve("p", digest=digest)
    assert revised.show("p").approval.state == "awaited"
    Path("p.md").write_text(before)
    revised.approve("p", digest=digest)
    revised.answer("p", "who", "Ann")
    assert revised.resume("p").steps["tell"].output == "planned"


def test_an_empty_digest_matches_no_revision(revised):
    with pytest.raises(ForeplanError, match="digest is empty"):
        revised.approve("p", digest="")
    assert revised.show("p").approval.state == "awaited"


@pytest.mark.parametrize("later", ["first", "third"])
def test_an_edit_is_not_approved_once_it_is_taken_back_or_replaced(project, later):
    Path("p.md").write_text(ASK.format("first"))
    project.approve("p.md")
    project.run("p.md")
    Path("p.md").write_text(ASK.format("second"))
    project.resume("p")
    shown = project.show("p")
    assert shown.approval.state == "awaited"
    Path("p.md").write_text(ASK.format(later))
    with pytest.raises(ForeplanError, match=r"p\.md has changed"):
        project.approve("p", digest=shown.digest)
    project.resume("p")  # as the refusal advises
    assert project.show("p").plan.steps[1].run == f"echo {later}"


@pytest.mark.parametrize("target", ["p.md", "p"])
def test_a_yes_to_an_old_review_does_not_override_a_newer_no(project, target):
    Path("p.md").write_text(ASK.format("first"))
    project.approve("p.md")
    project.run("p.md")
    project.reject("p.md", "not yet", by="ann")
    project.resume("p")
    old = project.show(target)
    project.reject("p.md", "never", by="bob")
    with pytest.raises(ForeplanError, match="bob has rejected the plan since it was shown: never"):
        project.decide(target, Decision(True), digest=old.digest[:15], snapshot=old.snapshot)
    assert project.show(target).approval.state != "approved"
    project.decide(target, Decision(True), digest=old.digest, snapshot=project.show(target).snapshot)
    assert project.show(target).approval.state == "approved"


def test_listing_and_the_inbox_cost_the_same_however_many_runs_have_ended(tmp_path, monkeypatch):
    @tool(effect="read")
    def look():
        return 1

    quick = plan(step("a", "look"))
    project = Project(tmp_path, tools=[look], planner=ScriptedPlanner(*[quick] * 30))
    waiting = go(project, plan({"id": "who", "ask": "Who?"})).run
    project.approve(quick)

    def calls_after(numbers):
        """Calls into Python are counted, since they follow the rows that are read, and time would vary."""
        for number in numbers:
            project.run(project.plan("Look"), id=f"r{number}")
        calls = []
        with monkeypatch.context() as patch, ReadOnlyProject(tmp_path) as reader:
            patch.setattr(SqliteStore, "events", None)  # no run is read
            reader.inbox()
            sys.setprofile(lambda frame, event, arg: calls.append(event))
            try:
                overview, inbox = reader.overview(last=2), reader.inbox()
            finally:
                sys.setprofile(None)
        assert [run.id for run in overview.runs] == [waiting, f"r{number - 1}", f"r{number}"]
        assert (overview.older, [(p.run, p.id) for p in inbox]) == (number - 1, [(waiting, "who")])
        return calls.count("call")

    assert calls_after(range(3)) == calls_after(range(3, 30))
