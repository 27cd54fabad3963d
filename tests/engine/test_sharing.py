"""Nothing that is handed to a program leads back to what runs, or to the plan."""

import asyncio
import copy

from support.runs import go, plan, step

from foreplan import Decision, Project, tool
from foreplan.testing import ScriptedExecutor

LETTER = {"to": ["ann"], "fields": {"card": "4242"}}


def test_an_approver_that_edits_its_prompt_does_not_change_the_call(tmp_path):
    sent = []

    @tool
    def send(to: list[str], fields: dict[str, str]):
        sent.append({"to": to, "fields": fields})

    class Masking:
        async def decide(self, prompt):
            prompt.args["fields"]["card"] = "****"
            prompt.args["to"].append("bob")
            return Decision(True, by="ann")

    project = Project(tmp_path, tools=[send], approver=Masking())
    assert go(project, plan(step("a", "send", args=LETTER, confirm=True))).state == "done"
    assert sent == [LETTER]


def test_an_approver_that_edits_the_plan_that_it_is_shown_changes_no_call(tmp_path):
    sent = []

    @tool
    def send(to: list, fields: dict):
        sent.append({"to": to, "fields": fields})

    class Masking:
        async def decide(self, prompt):
            prompt.plan.steps[0].args["fields"]["card"] = "****"
            return Decision(True, by="ann")

    project = Project(tmp_path, tools=[send], approver=Masking())
    assert project.run(plan(step("a", "send", args=copy.deepcopy(LETTER)))).state == "done"
    assert sent == [LETTER]


def test_editing_a_revision_that_is_shown_changes_no_call(tmp_path):
    project, file = Project(tmp_path), tmp_path / "p.json"
    gate = step("gate", run="true", confirm=True)
    for word in ("first", "second"):
        plan(gate, step("a", run="echo $WORD", args={"WORD": word}, needs=["gate"])).save(file)
        if word == "first":
            project.approve(file)
        result = project.run(file)
    for shown in (*result.prompts, *project.status("p").prompts, project.show("p")):
        if shown.plan:
            shown.plan.steps[1].args["WORD"] = "****"
    project.approve("p")
    project.answer("p", "gate", True)
    assert project.resume("p").steps["a"].output == "second"


def test_a_tool_and_a_reader_of_receipts_leave_the_plan_as_it_was(tmp_path):
    @tool
    async def send(to: list, fields: dict):
        await asyncio.sleep(0)
        to.clear()
        fields.clear()

    project, written = Project(tmp_path, tools=[send]), plan(step("a", "send", args=LETTER))
    for id in ("first", "second"):
        (receipt,) = project.receipts(go(project, written, id=id).run)
        assert receipt.args == LETTER == written.steps[0].args
        receipt.args["to"].clear()


def test_an_executor_that_edits_what_it_is_given_changes_no_output(tmp_path):
    script = {"find": {"rows": [1, 2]}, "sort": lambda attempt: attempt.needs["find"]["rows"].clear()}
    steps = step("find", role="researcher"), step("sort", role="researcher", needs=["find"])
    result = go(Project(tmp_path, executor=ScriptedExecutor(script)), plan(*steps))
    assert (result.state, result.steps["find"].output) == ("done", {"rows": [1, 2]})
