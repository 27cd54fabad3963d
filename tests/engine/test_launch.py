"""Starting a run in the background, and learning whether it is a new one."""

import asyncio

import pytest
from support.runs import plan, step, until

from foreplan import ForeplanError, Project

HELD = step("a", run='echo "$N" >> effects; until test -e release; do sleep 0.01; done', args={"N": "x"})


@pytest.fixture
def project(tmp_path):
    (tmp_path / "foreplan.toml").write_text("")
    with Project(tmp_path) as project:
        yield project
        (tmp_path / "release").touch()


def saved(project, path, *steps, **fields):
    plan(*steps, **fields).save(path)
    project.approve(path)
    return path


@pytest.mark.parametrize("detach", [False, True])
def test_a_launch_names_its_run_and_says_when_it_joined_one(project, tmp_path, detach):
    file = saved(project, tmp_path / "p.md", HELD)

    async def scenario():
        first = await project.launch(file, detach=detach)
        assert (first.run, first.result.state, first.result.joined) == ("p", "running", None)
        assert (first.task is None) == detach
        for second in (await project.launch(file), await project.relaunch("p")):
            assert (second.run, second.result.joined, second.task) == ("p", "unfinished", None)
        (tmp_path / "release").touch()
        await until(lambda: project.status("p").state == "done")
        assert (await project.launch(file, detach=detach)).result.to_dict()["joined"] == "ended"

    asyncio.run(scenario())
    assert (tmp_path / "effects").read_text() == "x\n"


@pytest.mark.parametrize("detach", [False, True])
def test_a_launch_is_refused_another_plan_s_run(project, tmp_path, detach):
    (tmp_path / "other").mkdir()
    project.run(saved(project, tmp_path / "p.md", step("a", run="true")))
    other = saved(project, tmp_path / "other/p.md", step("b", run="false"))
    with pytest.raises(ForeplanError, match="belongs to another plan"):
        asyncio.run(project.launch(other, detach=detach))


def test_an_unapproved_plan_launches_nothing(project):
    launched = asyncio.run(project.launch(plan(HELD)))
    assert (launched.begun, launched.result.state, project.runs()) == (False, "waiting", [])


def test_a_changed_default_joins_the_earlier_run_and_says_so(project, tmp_path):
    ask = step("a", ask="Well?")
    file = saved(project, tmp_path / "p.md", ask, inputs=[{"name": "n", "default": "1"}])
    assert project.locate(file) is None
    first = project.run(file)
    saved(project, file, ask, inputs=[{"name": "n", "default": "2"}])
    second = asyncio.run(project.launch(file)).result
    assert (first.joined, second.joined) == (None, "unfinished")
    assert project.locate(file) == second.run == first.run
