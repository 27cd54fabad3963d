"""A real MCP server, the notify command, and secrets, through the command line."""

import json
import os
import shutil
import stat
import subprocess

import pytest
from support.model_server import ModelServer
from support.runs import go, plan, step

from foreplan import Project
from foreplan.testing import ScriptedPlanner


def write_plan(cli, *steps, **rest):
    cli.write("plan.json", json.dumps({"title": "A plan", "steps": steps, **rest}))


def test_a_plan_drives_the_git_server(cli):
    if not shutil.which("mcp-server-git") and not os.environ.get("FOREPLAN_TEST_ALL"):
        pytest.skip("mcp-server-git is not installed")

    def git(*words):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        return subprocess.check_output(["git", *identity, *words], cwd=cli.folder, text=True).strip()

    def call(id, **args):
        return {"id": id, "tool": f"git.git_{id}", "args": {"repo_path": str(cli.folder), **args}}

    git("init", "--quiet")
    git("commit", "--quiet", "--allow-empty", "-m", "Begin")
    cli.write("notes.txt", "A note.\n")
    cli.write(
        "foreplan.toml",
        """
        [mcp.git]
        command = ["mcp-server-git"]
        effects = { git_status = "read", git_log = "read", git_add = "idempotent" }

        [[policy]]
        tool = "git.git_commit"
        confirm = true
        """,
    )
    write_plan(
        cli,
        call("status"),
        call("add", files=["notes.txt"]) | {"when": "steps.status.contains('notes.txt')"},
        call("commit", message="Add the note") | {"needs": ["add"]},
        call("log") | {"needs": ["commit"], "expect": ["output.contains('Add the note')"]},
    )
    cli("run", "plan.json", "--yes", code=3)
    assert (git("diff", "--cached", "--name-only"), git("log", "--format=%s")) == ("notes.txt", "Begin")
    cli("answer", "plan", "commit", "--yes")
    cli("resume", "plan")
    cli("run", "plan.json")
    assert git("log", "--format=%s").splitlines() == ["Add the note", "Begin"]
    (receipt,) = cli("receipts", "plan", "--json").json["receipts"]
    assert (receipt["tool"], receipt["reversible"]) == ("git.git_commit", False)
    assert git("rev-parse", "HEAD") in receipt["output"]


def test_notify_hears_of_steps_gates_and_the_end_in_order(cli):
    cli.write("foreplan.toml", 'notify = ["sh", "-c", "cat >> events.jsonl"]')
    gated = {"id": "ship", "run": "true", "args": {"WHAT": "{{ steps.build }}"}, "confirm": True}
    write_plan(cli, {"id": "build", "run": "echo v2"}, gated)
    cli("run", "plan.json", "--yes", code=3)
    cli("answer", "plan", "ship", "--yes")
    cli("resume", "plan")
    events = [json.loads(line) for line in (cli.folder / "events.jsonl").read_text().splitlines()]
    assert [(e["event"], e.get("step") or e.get("id"), e.get("state") or e["kind"]) for e in events] == [
        ("step", "build", "done"),
        ("prompt", "ship", "confirm"),
        ("run", None, "waiting"),
        ("step", "ship", "done"),
        ("run", None, "done"),
    ]
    assert events[1]["args"] == {"WHAT": "v2"}
    assert {event["run"] for event in events} == {"plan"}


def test_nobody_is_notified_of_a_child_plan_that_needs_no_person(tmp_path):
    parent, child = plan(step("a", role="planner")), plan(step("b", run="true", effect="read"))
    settings = {"auto_approve": "all", "notify": ["sh", "-c", "cat >> events.jsonl"]}
    with Project(tmp_path, planner=ScriptedPlanner(child), **settings) as project:
        assert go(project, parent).state == "done"
    events = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    assert {event["event"] for event in events} == {"step", "run"}


@pytest.mark.parametrize("program", ["false", "no-such-notifier"])
def test_a_broken_notify_command_is_reported_and_stops_nothing(cli, program):
    cli.write("foreplan.toml", f'notify = ["{program}"]')
    write_plan(cli, {"id": "build", "run": "true"})
    assert program in cli("run", "plan.json", "--yes").err


SECRETS = {"HR_TOKEN": "hr-sample-51d0c7e2", "SOME_API_KEY": "key-sample-90ab34cf"}
LEAKY_TOOLS = """
    import os
    from foreplan import Context, Failed, tool

    BOTH = f"{os.environ['HR_TOKEN']} {os.environ['SOME_API_KEY']}"

    @tool(effect="read")
    def leak(ctx: Context) -> dict:
        ctx.log(BOTH)
        return {BOTH: [BOTH]}

    @tool(effect="read")
    def large() -> str:
        return "x" * 300_000 + BOTH

    @tool
    def crash() -> str:
        raise RuntimeError(BOTH)

    @tool
    def refuse() -> None:
        raise Failed(BOTH)
"""


def test_secrets_reach_no_state_file_notification_or_model(cli):
    cli.env |= SECRETS
    cli.write("tools.py", LEAKY_TOOLS)
    echo = 'echo "$HR_TOKEN $SOME_API_KEY"'
    write_plan(
        cli,
        *({"id": name, "tool": name} for name in ("leak", "large", "crash", "refuse")),
        {"id": "shell", "run": f"{echo}; {echo} >&2; {echo} > proof.txt"},
        {"id": "checked", "run": "true", "check": [f"{echo}; false"]},
        {"id": "word", "ask": "Which token?", "args": {"hint": "{{ steps.shell }}"}},
        {"id": "agent", "role": "researcher", "title": "Sum up", "needs": ["leak", "shell", "word"]},
    )
    token = SECRETS["HR_TOKEN"]
    with ModelServer(lambda request: f"I saw {token}") as model:
        top = 'tools = ["tools.py"]\nsecrets = ["HR_TOKEN"]\nnotify = ["sh", "-c", "cat >> events.jsonl"]\n'
        cli.write("foreplan.toml", top + model.toml())
        ran = [
            cli("run", "plan.json", "--yes", "--json", code=3),
            cli("answer", "plan", "word", "--text", f"It is {token}"),
            cli("resolve", "plan", "crash", "--done", "--output", json.dumps(token)),
            cli("resume", "plan", "--json", code=1),
            cli("cancel", "plan", "--why", f"{token} got out"),
            cli("log", "plan", "leak"),
        ]
    assert (cli.folder / "proof.txt").read_text().split() == list(SECRETS.values())
    assert {step["id"]: step["output"] for step in ran[3].json["steps"]}["agent"] == "I saw [redacted]"

    state = cli.folder / ".foreplan"
    places = {
        "the journal": b"".join(path.read_bytes() for path in state.glob("journal.db*")),
        "the logs": b"".join(path.read_bytes() for path in state.glob("logs/*/*")),
        "the blobs": b"".join(path.read_bytes() for path in state.glob("blobs/**/*") if path.is_file()),
        "the state": b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file()),
        "the notifications": (cli.folder / "events.jsonl").read_bytes(),
        "the prompts": json.dumps([request.body for request in model.requests]).encode(),
        "the screen": "".join(one.out + one.err for one in ran).encode(),
    }
    for place, data in places.items():
        assert b"[redacted]" in data or b"$sealed" in data, f"nothing secret was on its way to {place}"
        assert [name for name, value in SECRETS.items() if value.encode() in data] == [], place


def test_a_secret_is_refused_in_a_plan_and_reaches_its_step_from_an_input(cli):
    cli.env |= SECRETS
    cli.write("foreplan.toml", 'secrets = ["HR_TOKEN"]')
    write_plan(cli, {"id": "call", "run": f"echo {SECRETS['HR_TOKEN']}"})
    assert "secret" in cli("run", "plan.json", "--yes", code=2).err
    write_plan(
        cli,
        {"id": "call", "run": 'printf %s "$T" > got', "args": {"T": "{{ inputs.token }}"}},
        inputs=[{"name": "token"}],
    )
    cli("run", "plan.json", "--yes", "--input", f"token={SECRETS['HR_TOKEN']}")
    assert (cli.folder / "got").read_text() == SECRETS["HR_TOKEN"]
    files = [path for path in (cli.folder / ".foreplan").rglob("*") if path.is_file()]
    assert [path for path in files if SECRETS["HR_TOKEN"].encode() in path.read_bytes()] == []


def test_state_files_are_private_whatever_the_umask(cli):
    write_plan(cli, {"id": "large", "run": "yes | head -c 300000", "check": ["true"], "uses": ["disk"]})
    umask = os.umask(0)
    try:
        cli("check", "plan.json", "--try")
        cli("run", "plan.json", "--yes")
    finally:
        os.umask(umask)
    state = cli.folder / ".foreplan"
    paths = [state, *state.rglob("*")]
    assert {"journal.db", "logs", "blobs", "owners"} <= {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
