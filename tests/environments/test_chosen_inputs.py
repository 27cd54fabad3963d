"""An approval for some inputs only, and inputs that an agent chose."""

import asyncio
import getpass

import pytest
from support.runs import plan, step

from foreplan import ForeplanError, Project

INPUTS = [{"name": "where", "default": "staging"}, {"name": "size", "type": "number", "default": 1}]
WHERE = {"args": {"W": "{{ inputs.where }}"}}
ACT, LOOK = step("act", run="true"), step("look", run="true", effect="read")
PURGE = plan(ACT | WHERE, inputs=INPUTS)


def by_agent(project, job, **inputs):
    async def start():
        launched = await project.launch(job, inputs, agent="the bot")
        return await launched.task if launched.task else launched.result

    return asyncio.run(start())


def test_an_approval_can_be_limited_to_a_value(tmp_path):
    project = Project(tmp_path)
    project.approve(PURGE, inputs={"size": "2.0"})
    project.approve(PURGE, inputs={"size": 3, "where": "prod"})
    asked = [{"size": 2}, {"size": 2, "where": "x"}, {"size": 3, "where": "prod"}, {"size": 3}, {}]
    assert [project.run(PURGE, it).state for it in asked] == ["done"] * 3 + ["waiting"] * 2
    assert project.approval(PURGE, inputs={"size": 2}).state == "approved"
    assert project.approval(PURGE).state == "awaited"


def test_a_batch_starts_only_if_every_row_is_covered(tmp_path):
    project, rows = Project(tmp_path), [{"where": "a"}, {"where": "b"}]
    project.approve(PURGE, inputs=rows[0])
    project.batch(PURGE, rows)
    assert not project.runs()
    project.approve(PURGE, inputs=rows[1])
    assert [row.result.state for row in project.batch(PURGE, rows).rows] == ["done", "done"]


@pytest.mark.parametrize(
    ("inputs", "said"), [({"wher": "a"}, 'no input "wher"'), ({"where": "c"}, "its choices are a and b")]
)
def test_a_limit_that_no_run_could_meet_is_refused(tmp_path, inputs, said):
    job = plan(ACT | WHERE, inputs=[{"name": "where", "choices": ["a", "b"]}])
    with pytest.raises(ForeplanError, match=said):
        Project(tmp_path).approve(job, inputs=inputs)


@pytest.mark.parametrize(
    "steps",
    [
        [ACT | WHERE],
        [ACT | WHERE | {"undo": "true"}],
        [ACT | {"when": "inputs.where == 'prod'"}],
        [step("host", value="inputs.where + '.db'"), ACT | {"args": {"X": "{{ steps.host }}"}}],
        [ACT | {"for_each": "[inputs.where]", "args": {"X": "{{ item }}"}}],
        [LOOK | WHERE, ACT | {"args": {"X": "{{ steps.look }}"}}],
        [LOOK | WHERE | {"effect": "idempotent"}, ACT | {"needs": ["look"]}],
    ],
)
def test_a_person_approves_what_an_agent_aims_a_once_step_at(tmp_path, steps):
    project, job = Project(tmp_path), plan(*steps, inputs=INPUTS)
    project.approve(job, by="ann")
    project.approve(job, by="ann", inputs={"where": "test"})
    held = by_agent(project, job, where="prod", size=2)
    assert (held.state, held.prompts[0].args, project.runs()) == ("waiting", {"where": "prod"}, [])
    project.approve(job, by="bob", inputs=held.prompts[0].args)
    project.approve(job, by="ann")
    (receipt,) = (
        it for it in project.receipts(by_agent(project, job, where="prod").run) if it.step != "look"
    )
    assert (receipt.approved_by, receipt.inputs_by) == ("bob", "the bot")
    project.reject(job, "no more")
    assert by_agent(project, job, where="test").state == "waiting"


def test_an_agent_is_free_where_its_choice_reaches_no_once_step(tmp_path):
    project = Project(tmp_path)
    for job, where in ((plan(LOOK | WHERE, ACT, inputs=INPUTS), "prod"), (PURGE, "staging")):
        project.approve(job)
        assert by_agent(project, job, where=where).state == "done"


def test_an_agent_of_a_run_is_known_for_one_without_saying_so(tmp_path, monkeypatch):
    project = Project(tmp_path)
    project.approve(PURGE)
    monkeypatch.setenv("FOREPLAN_ROLE", "executor")
    assert project.run(PURGE, {"where": "prod"}).state == "waiting"


def test_a_receipt_names_the_person_who_chose_the_inputs(tmp_path):
    project = Project(tmp_path)
    project.approve(PURGE, by="ann")
    runs = [
        project.run(PURGE),
        project.run(PURGE, {"where": "a"}),
        project.batch(PURGE, [{"where": "b"}]).rows[0],
    ]
    assert [project.receipts(it.run)[0].inputs_by for it in runs] == [None, *[getpass.getuser()] * 2]
