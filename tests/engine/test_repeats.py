"""Finished work is not done again by accident, whatever the plan is called and wherever it is run from."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.repos import git, make_repo
from support.runs import go, plan, step

from foreplan import ForeplanError, Plan, Project, tool
from foreplan.plan.work import work_of

MAIL = """# Mail

## Steps

### [ ] list: Find the customers
- run: `echo everyone`
- effect: read

### [ ] send: Mail them
- run: `echo "$TO" >> "$EFFECTS"`
- args: `{"TO": "{{ steps.list }}"}`
"""


@pytest.fixture
def effects(tmp_path, monkeypatch):
    (file := tmp_path / "effects").touch()
    monkeypatch.setenv("EFFECTS", str(file))
    return lambda: file.read_text().split()


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "home").mkdir()
    (folder / "foreplan.toml").touch()
    return folder


@pytest.fixture
def project(home):
    with Project(home) as project:
        yield project


def write(path, text=MAIL):
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    "text",
    [
        MAIL,
        MAIL.replace("# Mail", "# Mailing\n\nGoal: They have heard.").replace("Mail them", "Tell them"),
        MAIL.replace("send", "tell").replace("list", "whom").replace("{{ steps.whom }}", "{{steps['whom']}}"),
        MAIL + "- timeout: 5m\n- retries: 0\n- effort: 1m\n\nBe polite.\n",
        "# Mail\n\n## Steps\n\n###" + "\n###".join(reversed(MAIL.split("###")[1:])),
    ],
    ids=["copied", "retitled", "other ids", "other limits", "another order"],
)
def test_the_same_work_under_another_name_needs_again_or_an_id(project, home, effects, text):
    go(project, write(home / "mail.md"))
    copy = write(home / "copy.md", text)
    for given in (copy, Plan.load(copy)):
        with pytest.raises(ForeplanError, match=r'run as mail.md, and a new run would repeat step "send"'):
            go(project, given)
    assert (effects(), project.runs()) == (["everyone"], ["mail"])
    assert project.run(copy, again=True).state == project.run(copy, id="own").state == "done"
    assert len(effects()) == 3


@pytest.mark.parametrize("detach", [False, True])
def test_the_guard_is_under_a_launch_too(project, home, effects, detach):
    go(project, Plan.from_markdown(MAIL), id="named")
    with pytest.raises(ForeplanError, match="run as a plan in memory"):
        asyncio.run(project.launch(write(home / "mail.md"), detach=detach))
    assert effects() == ["everyone"]


def test_other_work_and_other_inputs_are_let_through(project, home, effects):
    go(project, write(home / "mail.md"))
    go(project, write(home / "staff.md", MAIL.replace("everyone", "staff")))
    go(project, write(home / "late.md", MAIL + "- when: `steps.list == 'nobody'`\n"))
    two = MAIL.replace("everyone", "both") + "{}\n### other\n- run: `true`\n- when: `false`\n"
    go(project, write(home / "whole.md", two.replace("{}\n", "\n")))
    go(project, write(home / "rest.md", two.replace("{}\n", "- waive: Sent already.\n\n")))
    text = MAIL.replace("steps.list", "inputs.to").replace("## Steps", "## Inputs\n- to: Whom.\n\n## Steps")
    go(project, write(home / "one.md", text), inputs={"to": "ann"})
    go(project, write(home / "two.md", text), inputs={"to": "bo"})
    assert effects() == ["everyone", "staff", "both", "ann", "bo"]


def test_work_that_is_safe_to_repeat_or_was_undone_is_let_through(project, home, effects):
    for name in ("a.md", "b.md"):
        assert go(project, write(home / name, MAIL + "- effect: idempotent\n")).state == "done"
    undoable = MAIL.replace("everyone", "staff") + "- undo: `true`\n"
    project.undo(go(project, write(home / "c.md", undoable)).run)
    assert go(project, write(home / "d.md", undoable)).state == "done"


def test_a_copy_is_refused_while_the_first_run_may_still_act(project, home, effects):
    gated = MAIL + "- confirm: yes\n"
    go(project, write(home / "mail.md", gated))
    with pytest.raises(ForeplanError, match=r"(?s)started as mail.md.*foreplan cancel mail"):
        go(project, write(home / "copy.md"))
    project.cancel("mail")
    assert project.run(home / "copy.md").state == "done"
    assert effects() == ["everyone"]


def test_a_copy_of_a_revised_plan_is_known(project, home, effects):
    assert (
        go(project, write(home / "mail.md", MAIL.replace("echo everyone`", "false`\n- retries: 0"))).state
        == "failed"
    )
    assert go(project, write(home / "mail.md")).version == 2
    with pytest.raises(ForeplanError, match="would repeat"):
        go(project, write(home / "copy.md"))


def test_of_copies_that_start_at_once_only_one_runs(project, home, effects):
    copies = [write(home / f"copy-{number}.md") for number in range(6)]
    project.approve(copies[0])

    def start(file):
        with Project(home) as own:
            try:
                return asyncio.run(own.arun(file)).state
            except ForeplanError:
                return "refused"

    with ThreadPoolExecutor(len(copies)) as pool:
        assert sorted(pool.map(start, copies)) == ["done", *["refused"] * 5]
    assert effects() == ["everyone"]


def test_a_plan_is_not_run_afresh_from_another_project(project, home, tmp_path, effects):
    go(project, file := write(home / "mail.md", MAIL.replace("[ ] ", "")))
    (inner := home / "inner").mkdir()
    (inner / "foreplan.toml").touch()
    shutil.copy(file, renamed := home / "renamed.md")
    with Project(inner) as other:
        for given in (file, renamed):
            with pytest.raises(ForeplanError, match=f"has been run in {home}, which is another project"):
                go(other, given)
        go(other, theirs := write(inner / "staff.md", file.read_text().replace("everyone", "staff")))
    with pytest.raises(ForeplanError, match=f"has been run in {inner}"):
        go(project, theirs)
    assert effects() == ["everyone", "staff"]


def test_ticks_stop_a_second_clone(home, tmp_path, effects):
    make_repo(home)
    with Project(home) as project:
        go(project, write(home / "mail.md"))
    git(home, "add", "-A")
    git(home, "commit", "-m", "Mail them")
    git(tmp_path, "clone", str(home), "clone")
    with Project(tmp_path / "clone") as project:
        with pytest.raises(ForeplanError, match=r'step "send" is ticked in .*mail.md'):
            go(project, tmp_path / "clone/mail.md")
        assert effects() == ["everyone"]
        only_read = MAIL.replace("[ ] list", "[x] list")
        assert go(project, write(tmp_path / "clone/mail.md", only_read)).state == "done"


def test_each_environment_has_its_own_ids_and_its_own_guard(home, effects):
    def start(name, environment):
        with Project(home) as project:
            project.approve(write(home / name), env=environment)
            return project.run(home / name, env=environment).run

    assert start("p.md", None) == "p"
    with (home / "foreplan.toml").open("a") as file:
        file.write("\n[environments.staging]\n[environments.production]\n")
    places = ("staging", "production", "staging")
    assert [start("p.md", place) for place in places] == ["p@staging", "p@production", "p@staging"]
    with pytest.raises(ForeplanError, match="status p@production"):
        start("copy.md", "production")
    assert len(effects()) == 3


@pytest.mark.parametrize("sure", [True, False])
def test_the_guard_leaves_a_call_to_a_policy_only_if_that_is_sure_to_refuse_it(home, sure):
    calls = []

    @tool
    def pay(who: str) -> None:
        calls.append(who)

    who = "ann" if sure else "{{ steps.pick }}"
    steps = step("pick", run="echo $$", effect="read"), step("pay", "pay", args={"who": who})
    with Project(home, tools=[pay], policy=[{"tool": "pay", "max_calls": 1, "same": ["who"]}]) as project:
        go(project, plan(*steps))
        if sure:
            assert "max_calls" in go(project, plan(*steps, goal="Again.")).reason
        else:
            with pytest.raises(ForeplanError, match="would repeat"):
                go(project, plan(*steps, goal="Again."))
    assert len(calls) == 1


def test_agents_with_other_instructions_do_other_work():
    plans = [plan(step("a", instructions=text), step("ship", run="make")) for text in ("Add x.", "Add y.")]
    assert len({work_of(one, one.digest) for one in plans}) == 2
