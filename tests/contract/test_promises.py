"""Promises that span the whole product, tried through its public surface only."""

import asyncio
import cProfile
import pstats

import pytest
from support.cli import Cli
from support.repos import fingerprint, git, make_repo, write
from support.runs import go, plan, step

from foreplan import Blocked, Project, tool
from foreplan.testing import ScriptedPlanner


@tool(effect="read")
async def echo(value: object = None) -> object:
    return value


@pytest.mark.parametrize("needs", [lambda n: [f"s{n - 1}"], lambda n: ["s0"]], ids=["chain", "fan"])
def test_ten_times_the_steps_take_the_same_work_for_each(tmp_path, needs):
    """Calls are counted, since a clock would measure the machine."""

    def calls_for_each(count):
        steps = plan(*(step(f"s{n}", "echo", needs=needs(n) if n else []) for n in range(count)))
        with Project(tmp_path, tools=[echo]) as project, cProfile.Profile() as profile:
            project.approve(steps, by="tester")
            result = asyncio.run(project.arun(steps))
        assert result.state == "done"
        return pstats.Stats(profile).total_calls / count

    calls_for_each(2)  # pays for the imports
    assert calls_for_each(1000) < 1.25 * calls_for_each(100)


@pytest.mark.parametrize("limited", [False, True])
def test_a_revision_that_repeats_a_finished_call_never_passes_unseen(tmp_path, limited):
    paid = []

    @tool
    def pay(invoice: str) -> None:
        paid.append(invoice)

    @tool(effect="read")
    def look() -> None:
        raise Blocked("the ledger is closed")

    first = step("pay", "pay", args={"invoice": "A-1"})
    again = plan(first, first | {"id": "again"}, step("look", "echo", needs=["again"]))
    policy = [{"tool": "pay", "max_calls": 1}] * limited
    planner = ScriptedPlanner(*[again] * 3)
    with Project(
        tmp_path, tools=[pay, look, echo], planner=planner, auto_approve="all", policy=policy
    ) as project:
        result = go(project, plan(first, step("look", "look", needs=["pay"])))
    assert (paid, result.version) == (["A-1"], 1)
    if limited:
        assert result.state == "failed" and "max_calls" in result.reason + result.steps["look"].reason
        return
    assert [prompt.kind for prompt in result.prompts] == ["revision"]
    cli = Cli(tmp_path)
    cli.write("foreplan.toml", 'tools = ["tools.py"]')
    cli.write(
        "tools.py",
        """
        from foreplan import tool
        @tool
        def pay(invoice: str) -> None: ...
        @tool(effect="read")
        def echo(value: object = None) -> object: ...
        """,
    )
    diff = cli("diff", result.run, "--json").json["diff"]
    assert not diff["small"] and "repeats a call" in diff["risks"][0]


def test_no_way_of_starting_a_run_takes_an_edit_for_the_approved_plan(tmp_path):
    text = "# Greet\n## Inputs\n- who: Whom.\n## Steps\n### greet\n- run: `echo {} >> log`\n- confirm: yes\n"
    cli = Cli(tmp_path)
    cli.write("p.md", text.format("approved"))
    cli.write("rows.csv", "who\nann\nbob\n")
    cli("run", "p.md", "--yes", "--input", "who=ann", "--id", "first", code=3)
    cli("answer", "first", "greet", "--yes")
    cli.write("p.md", text.replace("- confirm: yes\n", "").format("edited"))
    for words in (
        "run p.md --inputs rows.csv",
        "run p.md --input who=ann --id first --again",
        "run p.md --input who=ann --id first",
        "resume --all",
    ):
        cli(*words.split(), code=3)
        assert not (tmp_path / "log").exists(), words


def test_a_command_agent_does_a_whole_job_and_no_command_touches_the_checkout(tmp_path):
    agent = """
        case $FOREPLAN_ROLE in
          planner) printf '%s\\n' '# Greet' '## Steps' '### greet' \\
            '- writes: hello' '- check: `test -f hello`' '- accept: It is kind.';;
          executor) echo "$FOREPLAN_STEP $FOREPLAN_ATTEMPT" > hello;;
          reviewer) echo '{"ok": true, "findings": []}';;
        esac
    """
    config = '[roles]\nplanner = "mine"\n[agents.mine]\ncommand = ["sh", "agent.sh"]\n'
    root = make_repo(tmp_path / "repo", {"agent.sh": agent, "foreplan.toml": config, "a": "", "b": ""})
    write(root, {"a": "staged"})
    git(root, "add", "a")
    write(root, {"b": "unstaged", "c": "untracked"})
    cli, before, file = Cli(root), fingerprint(root), "plans/greet.md"
    for words in (
        f"plan greet -o {file}",
        f"check {file} --try",
        f"approve {file}",
        f"run {file}",
        "undo greet",
        "clean",
    ):
        cli(*words.split())
        assert {name: data for name, data in fingerprint(root).items() if name != file} == before, words
    assert git(root, "show", "foreplan/greet:hello") == "greet 1"
    assert git(root, "stash", "list") == ""
