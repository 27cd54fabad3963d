import asyncio
import subprocess
import sys
import uuid

import pytest
from pydantic import Field, create_model
from support import mcp_tools_server
from support.runs import go, plan, states, step, until

from foreplan import ForeplanError, Plan, PlanError, Project, tool
from foreplan.testing import ScriptedExecutor

PLAN = """# Two steps

## Steps

### 1. [ ] gate: Ask
- ask: Go on?

### 2. [ ] one: First
- run: `echo one >> log`
- after: gate
- check: `true`

Do it well.

### 3. [ ] two: Second
- run: `echo two >> log`
- after: gate
"""
EDITS = {
    "instructions": ("Do it well.", "Do it badly."),
    "edge": ("- run: `echo two >> log`\n", "- run: `echo two >> log`\n- needs: one\n"),
    "check": ("- check: `true`\n", ""),
    "writes": ("- check: `true`\n", "- check: `true`\n- writes: log\n"),
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "p.md").write_text(PLAN)
    return tmp_path / "p.md"


def log(file):
    return sorted((file.parent / "log").read_text().split()) if (file.parent / "log").exists() else []


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_voids_the_approval_before_the_run_starts(file, edit):
    project = Project(file.parent)
    project.approve(file)
    file.write_text(PLAN.replace(*EDITS[edit]))
    for result in (project.run(file), project.run(Plan.load(file)), project.run(file, id="x", again=True)):
        assert (result.state, result.prompts[0].kind) == ("waiting", "plan")
    assert project.runs() == []


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("target", ["file", "run"])
def test_an_edit_holds_an_unfinished_run_until_it_is_approved(file, edit, target):
    project = Project(file.parent)
    go(project, file)
    project.answer("p", "gate", True)
    file.write_text(PLAN.replace(*EDITS[edit]))
    for result in (project.resume("p"), project.run(file), project.status("p")):
        assert (result.state, result.version, result.prompts[0].kind) == ("waiting", 1, "revision")
    assert log(file) == []
    project.approve(file if target == "file" else "p")
    result = project.resume("p")
    assert (result.state, result.version, result.digest) == ("done", 2, Plan.load(file).digest)
    assert log(file) == ["one", "two"]


@pytest.mark.parametrize("how", ["reject", "restore"])
def test_a_run_keeps_its_version_when_an_edit_is_rejected_or_taken_back(file, how):
    project = Project(file.parent)
    go(project, file)
    project.answer("p", "gate", True)
    file.write_text(PLAN.replace("echo two", "echo evil"))
    assert project.run(file).state == "waiting"
    if how == "reject":
        project.reject("p", "no")
    else:
        file.write_text(PLAN)
    assert (project.run(file).version, log(file)) == (1, ["one", "two"])


def test_a_finished_step_cannot_be_edited(file):
    project = Project(file.parent)
    file.write_text(PLAN.replace("- after: gate\n- check", "- check"))
    go(project, file)
    file.write_text(file.read_text().replace("echo one", "echo uno"))
    with pytest.raises(PlanError, match=r'p.md:8: error: step "one" is done'):
        project.run(file)


def test_ticks_line_endings_and_a_byte_order_mark_change_nothing(file):
    project = Project(file.parent)
    project.approve(file)
    file.write_bytes(b"\xef\xbb\xbf" + PLAN.replace("[ ] one", "[x] one").replace("\n", "\r\n").encode())
    before = file.read_bytes()
    project.run(file, again=True)  # since a tick may mean that the step was done elsewhere
    project.answer("p", "gate", True)
    assert (project.run(file).state, log(file)) == ("done", ["one", "two"])
    assert file.read_bytes() == before.replace(b"[ ]", b"[x]")


def test_an_edit_made_while_the_run_goes_on_survives_and_is_not_run(file):
    edited = PLAN.replace("echo two", "echo evil")
    executor = ScriptedExecutor({"one": lambda _: file.write_text(edited)})
    project = Project(file.parent, executor=executor, lanes=1)
    go(project, file)
    project.answer("p", "gate", True)
    assert project.run(file).state == "done"
    assert file.read_text() == edited
    assert executor.attempts[-1].step.run == "echo two >> log"


def test_approving_an_edit_reaches_a_live_run(file):
    file.write_text(PLAN + "\n### slow: Wait\n- run: `true`\n")
    release = asyncio.Event()
    project = Project(file.parent, executor=ScriptedExecutor({"slow": lambda _: release.wait()}))
    project.approve(file)

    async def main():
        task = asyncio.create_task(project.arun(file))
        await until(project.runs)
        file.write_text(file.read_text() + "\n### extra: More\n- run: `true`\n")
        Project(file.parent).approve(file)
        await until(lambda: states(project.status("p")).get("extra") == "done")
        release.set()
        return await task

    assert asyncio.run(main()).version == 2


def test_an_ended_run_is_only_reported_and_an_edit_names_again(file):
    project = Project(file.parent)
    file.write_text("# T\n## Steps\n### a: A\n- run: `echo a >> log`\n")
    assert go(project, file).state == project.run(file).state == "done"
    assert log(file) == ["a"]
    file.write_text(file.read_text().replace("echo a", "echo b"))
    project.approve(file)
    with pytest.raises(ForeplanError, match="--again"):
        project.run(file)
    assert project.run(file, again=True).run == project.run(file).run == "p-2"
    assert log(file) == ["a", "b"]


def test_each_set_of_inputs_has_its_own_run_and_the_file_is_left_alone(file):
    text = '# T\n## Inputs\n- who: Who.\n## Steps\n### [ ] a: A\n- run: `echo $W >> log`\n- args: `{"W": "{{ inputs.who }}"}`\n'  # noqa: E501
    file.write_text(text)
    project = Project(file.parent)
    project.approve(file)
    ids = [project.run(file, {"who": who}).run for who in ("007", "7", "007")]
    assert ids[0] == ids[2] != ids[1]
    assert (log(file), file.read_text()) == (["007", "7"], text)
    with pytest.raises(ForeplanError, match="other inputs"):
        project.run(file, {"who": "8"}, id=ids[0])


def test_a_changed_tool_makes_the_approval_stale_before_and_during_a_run(tmp_path):
    def project(effect):
        return Project(tmp_path, tools=[tool(effect=effect, name="act")(lambda: None)])

    steps = plan(step("gate", ask="Go?"), step("a", "act", needs=["gate"]))
    project("read").approve(steps)
    assert 'the tool "act" changed' in project("once").run(steps).reason
    run = project("read").run(steps).run
    project("read").answer(run, "gate", True)
    result = project("once").resume(run)
    assert (result.state, result.prompts[0].kind, result.steps["a"].attempts) == ("waiting", "plan", 0)
    project("once").approve(run, by="second")
    assert project("once").resume(run).state == "done"
    assert project("once").receipts(run)[0].approved_by == "second"


def test_an_approval_rests_on_a_tools_shape_and_not_on_its_wording(tmp_path):
    def project(doc="An offer.", kind=int, most=9, bonus=0, currency="EUR"):
        fields = {"salary": (kind, Field(le=most)), "bonus": (int, bonus), "id": (uuid.UUID, uuid.uuid4())}
        offer = create_model(f"Offer{len(doc)}", __doc__=doc, **fields)

        def send(offer: offer, currency: str = currency) -> list[offer]: ...

        return Project(tmp_path, tools=[tool(send)])

    one = plan(step("a", "send", args={"offer": {"salary": 1}}))
    project().approve(one)
    for change in ({"kind": float}, {"most": 99}, {"bonus": 1}, {"currency": "USD"}):
        assert "stale" in project(**change).run(one).reason, change
    assert project(doc="Reworded at length.").run(one).state == "done"


def test_pointing_a_server_elsewhere_makes_the_approval_stale(tmp_path):
    def project(stage):
        server = {"command": [sys.executable, mcp_tools_server.__file__], "env": {"STAGE": stage}}
        return Project(tmp_path, mcp={"t": server})

    steps = plan({"id": "a", "tool": "t.who"})
    with project("test") as staging, project("live") as production:
        staging.approve(steps)
        assert 'the tool "t.who" changed' in production.run(steps).reason


def test_a_commit_to_a_file_in_writes_makes_the_approval_stale(tmp_path):
    def commit(name):
        (tmp_path / name).write_text(name)
        script = (
            f"git init -q && git add {name} && git -c user.name=t -c user.email=t@example.com commit -qm x"
        )
        subprocess.run(script, shell=True, cwd=tmp_path, check=True)

    commit("first")
    project, steps = Project(tmp_path), plan(step("a", run="echo x > mine", writes=["mine"]))
    project.approve(steps)
    commit("unrelated")
    assert project.run(steps).state == "done"
    commit("mine")
    assert "have changed mine" in project.run(steps, again=True).reason


def test_a_rejection_withdraws_an_approval_even_from_an_unfinished_run(file):
    project = Project(file.parent)
    go(project, file)
    project.answer("p", "gate", True)
    project.reject(file, "too risky", by="lead")
    assert (
        project.run(file, again=True).reason
        == project.resume("p").reason
        == "lead rejected the plan: too risky"
    )
    assert log(file) == []
    project.approve(file)
    assert project.resume("p").state == "done"


def test_approval_by_digest_refuses_any_other_plan(file):
    project, digest = Project(file.parent), Plan.load(file).digest
    file.write_text(PLAN.replace("well", "badly"))
    with pytest.raises(ForeplanError, match="has changed"):
        project.approve(file, digest=digest)
    assert project.run(file).state == "waiting"


def test_changing_a_plan_object_after_approval_voids_it(tmp_path):
    project, steps = Project(tmp_path), plan(step("a", run="true", args={"N": 1}))
    project.approve(steps)
    steps.steps[0].args["N"] = 2
    assert project.run(steps).state == "waiting"


def test_a_step_cannot_approve_or_answer(file):
    code = "import foreplan; foreplan.Project().answer('p', 'gate', True)"
    file.write_text(PLAN + f'\n### sly: Cheat\n- run: `python -c "{code}"`\n')
    result = go(Project(file.parent), file)
    assert (result.steps["gate"].state, result.steps["sly"].state) == ("waiting", "failed")
    assert "that is for a person" in result.steps["sly"].reason


def test_a_rejection_with_no_reason_is_still_a_rejection(file):
    project = Project(file.parent)
    project.reject(file, None)
    assert "rejected" in project.run(file).reason
