"""`retry`, `tell`, and commands that are given no run."""

import pytest
from support.repos import make_repo

MENDABLE = "### {0}\n- run: `echo {0} >> effects.txt; test -e mended`\n- effect: idempotent\n- retries: 0\n"
ASKS = """
case "$(cat)" in
*'answered: Teal'*'Use tabs'*) echo 'Painted. I did not do the door.';;
*'answered: Teal'*) echo 'Painted.';;
*) echo 'QUESTION: Which colour?';;
esac
"""


def with_agent(cli, script):
    agent = cli.write("../agent.sh", script)
    cli.write("foreplan.toml", f'[roles]\nexecutor = "a"\n[agents.a]\ncommand = ["sh", "{agent}"]\n')


def test_a_failure_ends_with_the_command_that_goes_on(cli):
    cli.plan(MENDABLE.format("a") + MENDABLE.format("b"))
    last = cli("run", "p.md", "--yes", code=1).out.splitlines()[-1]
    assert last.endswith("foreplan retry p")
    cli.write("mended", "")
    assert [step["state"] for step in cli("retry", "a", "--json", code=1).json["steps"]] == ["done", "failed"]
    cli.follow(last, "retry")
    assert sorted(cli.effects()) == ["a", "a", "b", "b"]
    assert "is done" in cli("retry", "p", code=2).err


def test_retry_repeats_a_command_that_may_have_acted_only_if_it_is_named(cli):
    cli.plan("### pay\n- run: `echo pay >> effects.txt; test -e mended`")
    cli("run", "p.md", "--yes", code=1)
    cli.write("mended", "")
    refusal = cli("retry", code=2).err
    assert "may have acted" in refusal and cli.effects() == ["pay"]
    cli.follow(refusal, "retry")
    assert cli.effects() == ["pay", "pay"]


def test_retry_never_settles_a_doubt(cli):
    cli.plan(MENDABLE.format("a") + "### pay\n- tool: lost")
    assert "foreplan retry" not in cli("run", "p.md", "--yes", code=3).out
    cli.write("mended", "")
    assert "is in doubt" in cli("retry", "p", "pay", code=2).err
    cli("retry", code=3)
    assert "is in doubt" in cli("retry", code=2).err
    assert sorted(cli.effects()) == ["a", "a", "lost"]


def test_a_whole_trip_needs_no_run_s_id(cli):
    with_agent(cli, ASKS)
    cli.plan("### paint")
    assert "Which colour?" in cli("run", "p.md", "--yes", code=3).out
    assert cli("answer", "paint", "--text", "Teal").out.splitlines()[-1].endswith("foreplan resume p")
    assert cli("tell", "paint", "Use tabs", "--json").json["run"] == "p"
    assert "I did not do the door." in cli("resume").out
    assert "told it: Use tabs" in cli("log", "paint").out and "no receipts" in cli("receipts").out


def test_the_run_is_implied_only_where_one_could_be_meant(cli):
    assert "no run" in cli("resume", code=2).err
    for name in "pq":
        cli.plan(f"### {name}1\n- ask: Go?\n### both\n- ask: Go on?", name=f"{name}.md")
        cli("run", f"{name}.md", "--yes", code=3)
    for words in (["resume"], ["cancel"], ["undo"], ["log"], ["retry"], ["answer", "both", "--yes"]):
        assert "several could be meant" in cli(*words, code=2).err
    assert "needs STEP and TEXT" in cli("tell", "p", "both", code=2).err
    assert "needs STEP and TEXT" in cli("tell", "both", code=2).err
    assert cli("answer", "q1", "--yes", "--json").json["run"] == "q"
    cli("cancel", "q")
    assert cli("cancel", "--json").json["run"] == "p"


def test_a_request_for_scope_is_shown_with_its_diff_and_approved_with_no_id(cli):
    with_agent(cli, "echo a > a.txt; echo exported > b.txt; echo 'SCOPE: it has to be exported'")
    cli.plan("### a\n- writes: a.txt")
    make_repo(cli.folder)
    assert "+exported" in cli("run", "p.md", "--yes", code=3).out
    assert "+exported" in cli("diff").out
    cli.follow(cli("approve").out, "resume")
    assert "b.txt" in (cli.folder / "p.md").read_text()


@pytest.mark.parametrize("asks", [True, False])
def test_on_a_terminal_an_agent_is_answered_in_the_live_view(cli, asks):
    with_agent(cli, "touch a.txt\n" + (ASKS if asks else "touch b.txt; echo 'SCOPE: it is needed'"))
    cli.plan("### a\n- writes: a.txt")
    make_repo(cli.folder)
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("Answer a" if asks else "Approve?")
        terminal.send("Teal\n" if asks else "y\n")
        assert terminal.wait() == 0
