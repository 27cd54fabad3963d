import json
import shlex
import subprocess

import pytest
from support.model_server import Call, Error, ModelServer

BOTH = [("C1", "offer", 95000), ("C2", "rejection", None)]


def letters(cli, folder="foreplan-demo"):
    query = "SELECT candidate, kind, salary FROM letters WHERE NOT revoked ORDER BY candidate"
    return cli.sql(f"{folder}/hiring.db", query)


def test_it_runs_its_saved_plan_and_its_suggestions_work(cli):
    out = cli("demo", "--yes").out
    assert "uses its saved plan" in out
    assert "confirmed by demo --yes" in out
    assert "C1 (Sample candidate 1): an offer of 95,000" in out
    assert letters(cli) == BOTH

    lines = out.partition("Try next\n")[2].partition("\n\n")[0].splitlines()
    enter, log, again, undo, _serve = (shlex.split(line, comments=True) for line in lines)
    cli.folder /= enter[1]
    entries = cli(*log[1:], "--json").json["entries"]
    checks = [entry["step"] for entry in entries if entry["step"] in ("check_1", "check_2")]
    assert set(checks[:2]) == {"check_1", "check_2"}  # both began before either ended
    assert "max_calls is 1" in cli(*again[1:], "--json", code=1).json["reason"]
    assert letters(cli, ".") == BOTH
    cli(*undo[1:])
    assert letters(cli, ".") == BOTH[1:]


def test_on_a_terminal_it_asks_and_other_steps_go_on_at_the_gate(cli):
    with cli.terminal("demo") as terminal:
        terminal.expect("Approve?")
        assert not (cli.folder / "foreplan-demo" / "hiring.db").exists()
        terminal.send("y\n")
        terminal.expect("✓ reject_2")
        terminal.expect("Go ahead with offer_1?")
        assert letters(cli) == BOTH[1:]
        terminal.send("y\n")
        assert terminal.wait() == 0
    assert letters(cli) == BOTH


def test_with_no_terminal_it_runs_nothing_and_says_how_to_go_on(cli):
    out = cli("demo", "my demo", code=3).out
    assert "foreplan approve plans/hire.md" in out
    assert "cd 'my demo'" in out
    assert not (cli.folder / "my demo" / "hiring.db").exists()


def test_a_second_demo_keeps_all_of_the_first(cli):
    cli("demo", "--yes")
    edited, own = (
        cli.write("foreplan-demo/hiring.py", "my edit"),
        cli.write("foreplan-demo/notes.txt", "mine"),
    )
    cli("demo", "--yes")
    assert (edited.parent / "earlier" / "1" / "hiring.py").read_text() == "my edit"
    assert own.read_text() == "mine"
    assert letters(cli) == letters(cli, "foreplan-demo/earlier/1") == BOTH


def test_it_leaves_a_running_demo_alone(cli):
    with cli.terminal("demo") as terminal:
        terminal.expect("Approve?")
        terminal.send("y\n")
        terminal.expect("Go ahead")
        assert "still running" in cli("demo", "--yes", code=2).err
    assert not (cli.folder / "foreplan-demo" / "earlier").exists()


@pytest.mark.parametrize("target", ["mine", "mine/hiring.py", "mine/hiring.py/below"])
def test_it_never_writes_among_someones_files(cli, target):
    own = cli.write("mine/hiring.py", "mine")
    assert target in cli("demo", target, "--yes", code=2).err
    assert list(own.parent.iterdir()) == [own]
    assert own.read_text() == "mine"


def test_it_keeps_out_of_the_state_of_a_project_around_it(cli):
    subprocess.run(["git", "init", "--quiet"], cwd=cli.folder, check=True)
    out = cli("demo", "--yes", FOREPLAN_STATE=str(cli.folder / "state")).out
    assert "unset FOREPLAN_STATE" in out
    assert not (cli.folder / "state").exists()
    assert letters(cli) == BOTH
    cli("demo", "--yes")  # with the first one's journal, the policy would refuse the letters
    assert letters(cli) == BOTH
    assert not (cli.folder / ".git" / "foreplan").exists()


def test_with_a_model_it_plans_from_the_goal(cli):
    steps = [
        {"id": "check", "tool": "background_check", "args": {"candidate": "C3"}},
        {"id": "offer", "tool": "send_offer", "args": {"candidate": "C3", "salary": 1}, "needs": ["check"]},
    ]
    with ModelServer([json.dumps({"title": "Scripted", "steps": steps})]) as model:
        out = cli("demo", "--yes", "--model", "openai:scripted", **model.env()).out
    assert "candidates C1 and C2" in model.requests[0].prompt
    assert "uses its saved plan" not in out
    assert letters(cli) == [("C3", "offer", 1)]


def test_if_the_model_fails_it_says_why_and_uses_its_saved_plan(cli):
    with ModelServer(lambda request: Error(401)) as model:
        out = cli("demo", "--yes", "--model", "openai:scripted", **model.env()).out
    assert "Planning failed" in out
    assert "uses its saved plan" in out
    assert letters(cli) == BOTH


def git(folder, *words):
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_the_code_demo_lands_checked_commits_whatever_git_is_set_to(cli):
    hook = cli.write("hooks/pre-commit", "#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    settings = f"[user]\nuseConfigOnly = true\n[commit]\ngpgSign = true\n[core]\nhooksPath = {hook.parent}\n"
    config = str(cli.write("gitconfig", settings))
    out = cli("demo", "--code", "--yes", GIT_CONFIG_GLOBAL=config, GIT_DIR=str(cli.folder / "mine")).out
    assert "Its agents are scripted" in out and "5 agent calls" in out
    assert not (cli.folder / "mine").exists()

    lines = out.partition("Try next\n")[2].partition("\n\n")[0].splitlines()
    enter, log, diff, _serve = (shlex.split(line, comments=True) for line in lines)
    cli.folder /= enter[1]
    entries = [entry for entry in cli(*log[1:], "--json").json["entries"] if entry["step"]]
    assert {entry["step"] for entry in entries[:3]} == {"discount", "postage", "money"}
    assert any("ten items get no discount" in entry["text"] for entry in entries)
    assert "quantity >= 10" in git(cli.folder, *diff[1:])
    assert git(cli.folder, "rev-list", "--count", "main..foreplan/pricing") == "4\n"
    assert git(cli.folder, "show", "foreplan/pricing:CHANGELOG.md").count("\n- ") == 4
    assert git(cli.folder, "status", "--porcelain", "--", "cart.py", "CHANGELOG.md") == ""

    cli("demo", ".", code=3)
    assert git(cli.folder / "earlier" / "1", "rev-list", "--count", "main..foreplan/pricing") == "4\n"
    own = cli.write("cart.py", "mine")
    assert "cart.py is in the way" in cli("demo", ".", "--code", code=2).err
    assert own.read_text() == "mine" and (cli.folder / "hiring.py").exists()


def test_with_a_model_the_code_demo_plans_and_builds_with_it(cli):
    step = {"id": "note", "title": "Add a note", "writes": ["note.txt"], "check": ["test -s note.txt"]}
    script = [
        json.dumps({"title": "Note", "steps": [step]}),
        Call("write_file", path="note.txt", content="from the server\n"),
        "Done.",
    ]
    with ModelServer(script) as model:
        out = cli("demo", "--code", "--yes", "--model", "openai:stub", **model.env()).out
    assert "postage free" in model.requests[0].prompt
    assert "saved plan." not in out and "scripted" not in out
    assert "+from the server" in git(cli.folder / "foreplan-demo", "log", "--patch", "--branches")
