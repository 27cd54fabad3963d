"""Follow-ups, the branch's one owner, and the commands."""

import asyncio
from types import SimpleNamespace

import pytest
from support.forked import Forked
from support.repos import commit, until
from support.shipping import adds, step

from foreplan import ForeplanError
from foreplan.forges import Remark
from foreplan.project import followups


def test_the_planner_sees_the_first_plan_its_outputs_and_the_branch(team):
    team.run(step("a", "echo on-branch >a.txt; echo answer-42", "a.txt"), decisions=["Plain text, not YAML"])
    team.will_plan(
        step("b", "cp a.txt b.txt", "b.txt", check=["test -f b.txt", "test -f a.txt"]), title="More"
    )
    team.script(planner=f"cp a.txt {team.base}/seen; cat {team.scripts}/reply")
    draft = team.project.followup("work", "Copy it").draft
    assert (team.base / "seen").read_text() == "on-branch\n"
    assert all(text in team.brief("planner") for text in ("Plain text, not YAML", "work/a: ", "answer-42"))

    assert [trial.verdict for trial in team.project.try_checks(draft.path).trials] == ["red", "green"]
    assert team.project.run(draft.path).state == "waiting"
    (team.base / "seen").unlink()
    team.script(planner=f'cp a.txt {team.base}/seen; echo \'{{"goal": "Copy it well"}}\'')
    team.project.redraft(draft.path, "Do it well")
    assert (team.base / "seen").exists()
    later = team.project.status(team.carry_out(draft.path))
    assert (later.run, later.branch, list(later.steps)) == (draft.path.stem, "foreplan/work", ["b"])
    assert team.git("show", "foreplan/work:b.txt") == "on-branch"
    assert team.git("branch", "--format=%(refname:short)").split() == ["foreplan/work", "main"]


def test_a_follow_up_starts_from_what_others_have_pushed_to_the_branch(team):
    remote = team.add_remote()
    team.run(adds("a"))
    team.project.ship("work")
    theirs = team.push_as_colleague({"a.txt": "suggested\n"}, "foreplan/work")
    team.follow(step("more", "echo more >>a.txt", "a.txt"))
    shipment = team.project.ship("work")
    assert team.git("show", f"{team.on_remote()}:a.txt") == "suggested\nmore" and not shipment.resolutions
    assert team.git("rev-parse", f"{shipment.commit}^") == theirs
    remote.rename(team.base / "unreachable")
    team.follow(adds("b"))


def test_where_ship_can_open_no_pull_request_the_remedy_is_to_give_a_goal(team):
    team.add_remote()
    team.run(adds("a"))
    assert team.project.ship("work").state == "shipped"
    with pytest.raises(ForeplanError, match="foreplan followup work GOAL"):
        team.project.followup("work", from_pr=True)


def test_a_branch_has_one_owner_at_a_time(team):
    team.add_remote()
    team.run(adds("a"))
    started, go = team.base / "started", team.base / "go"
    team.will_plan(
        step("b", f"touch {started}; until [ -e {go} ]; do sleep 0.02; done; touch b.txt", "b.txt")
    )
    project, path = team.project, team.project.followup("work", "More").draft.path
    project.approve(path)

    async def meanwhile(shipment):
        for work in (project.aship("work"), project.arun(path), project.afollowup("work", "More")):
            with pytest.raises(ForeplanError, match="foreplan/work is being shipped"):
                await work
        return False

    async def main():
        assert (await project.aship("work", confirm=meanwhile)).state == "waiting"
        assert project.runs() == ["work"]
        running = asyncio.create_task(project.arun(path))
        await until(started.exists)
        with pytest.raises(ForeplanError, match=f"run {path.stem} is working on foreplan/work"):
            await project.aship("work")
        go.touch()
        assert (await running).state == "done"

    asyncio.run(main())
    assert project.ship("work").files == ["a.txt", "b.txt"]


def test_what_cannot_be_followed_up_is_refused_before_any_planning(team):
    team.run({"id": "look", "run": "true", "effect": "read"})
    with pytest.raises(ForeplanError, match="has no branch to follow up"):
        team.project.followup("work", "More")
    with pytest.raises(ForeplanError, match="give a goal, or --from-pr"):
        team.project.followup(team.run(adds("a"), name="code"), " ")
    assert not team.calls()


def test_the_commands_and_their_exit_codes(team):
    team.add_remote()
    foreplan = Forked(team.folder)
    team.will_plan(adds("a"))
    done = foreplan("do", "Add a", "--yes", "--ship", "--json").json
    run, branch = done["run"], done["branch"]
    assert (done["state"], done["shipment"]["state"]) == ("done", "shipped")
    assert team.on_remote(branch) == done["shipment"]["commit"]

    team.will_plan(adds("b", check=["test ! -e veto"]), title="More")
    waiting = foreplan("followup", "more", "--json", code=3).json
    foreplan("run", f"plans/{waiting['run']}.md", "--yes")
    shown = foreplan("ship", waiting["run"], code=3).out
    assert f"{branch} to origin" in shown and f"foreplan ship {waiting['run']} --yes" in shown
    assert team.on_remote(branch) == done["shipment"]["commit"]
    with foreplan.terminal("ship", run) as terminal:
        terminal.expect("Do b")
        terminal.expect("Push?")
        terminal.send("y\n")
        assert terminal.wait() == 0
    assert team.on_remote(branch) == team.git("rev-parse", branch) != done["shipment"]["commit"]
    team.push_as_colleague({"veto": ""})
    assert foreplan("ship", run, "--yes", "--json", code=1).json["checks"][0]["ok"] is False
    team.run(adds("c"), name="other")
    assert "several branches could be meant" in foreplan("ship", code=2).err


def test_a_follow_ups_approval_rests_on_its_branch_and_not_on_the_checkout(team):
    team.run(adds("a"))
    team.will_plan(step("edit", "echo more >>app.txt", "app.txt"))
    team.project.approve(path := team.project.followup("work", "More").draft.path)
    commit(team.folder, {"app.txt": "changed\n"})
    assert team.project.approval(path).state == "approved"
    team.project.ship("work")
    assert team.project.approval(path).state == "stale"


@pytest.mark.parametrize("remarks", [[], [Remark(id="7", kind="comment", author="eve", text="Add b")]])
def test_a_follow_up_that_is_renamed_and_edited_stays_what_it_was(team, monkeypatch, remarks):
    async def read(*_):
        return SimpleNamespace(url="https://forge.example/pull/1"), SimpleNamespace(
            remarks=remarks, ignored=[]
        )

    monkeypatch.setattr(followups, "_read_pull_request", read)
    team.run(adds("a"))
    team.will_plan(adds("b"))
    drafted = team.project.followup("work", "More", from_pr=True).draft.path
    path = drafted.with_name("mine.md")
    path.write_text(drafted.read_text().replace("Do b", "Make b"))
    drafted.unlink()
    assert team.project.from_pull_request(path) == bool(remarks)
    assert team.project.status(team.carry_out(path)).branch == "foreplan/work"
    assert team.project.followup("work", from_pr=True).draft is None
