"""The SDK's own client drives the real `foreplan mcp`."""

import asyncio
import json
import os
import shlex
import subprocess
from contextlib import asynccontextmanager

import psutil
import pytest
from mcp import Client, StdioServerParameters
from support.cli import PROGRAM, Cli, until
from support.repos import make_repo

from foreplan import Project

PLAN = """\
# Greet

## Inputs
- who: A name.
- extra: Anything.
  - type: json

## Steps

### greet: Say hello
- run: `echo "hello $WHO $EXTRA"`
- args: `{"WHO": "{{ inputs.who }}", "EXTRA": "{{ inputs.extra }}"}`

### send: Send it
- needs: greet
- run: `echo sent >> sent.txt`
- confirm: yes
"""
INPUTS = {"who": "a=b $(x)", "extra": [1]}


@asynccontextmanager
async def connected(folder):
    program = StdioServerParameters(command=PROGRAM, args=["mcp"], cwd=folder, env=dict(os.environ))
    async with Client(program) as client:

        async def call(tool, refused=False, **args):
            result = await client.call_tool(tool, args)
            assert bool(result.is_error) == refused, result.content
            return result.structured_content or result.content[0].text

        call.client = client
        yield call


def test_an_agent_writes_starts_and_follows_a_plan_and_a_person_decides(tmp_path):
    person = Project(tmp_path)
    tools = 'from foreplan import tool\nprint("noise")\n@tool\ndef pay(sum: int) -> None: ...\n'
    Cli(tmp_path).write("tools.py", tools)

    async def session():
        async with connected(tmp_path) as call:
            offered = {tool.name for tool in (await call.client.list_tools()).tools}
            reads = {"plan_format", "describe_project", "check_plan", "show_plan", "follow_run", "read_log"}
            assert offered == {"write_plan", "draft_followup", "start_run", "read_receipts", *reads}
            assert (await call("plan_format")).startswith("# Foreplan plans")
            (tmp_path / "foreplan.toml").write_text('tools = ["tools.py"]')
            assert [tool["name"] for tool in (await call("describe_project"))["tools"]] == ["pay"]

            wrong = await call("write_plan", name="greet.md", text=PLAN.replace("confirm", "confrim"))
            assert [d["line"] for d in wrong["diagnostics"] if d["severity"] == "error"] == [17]
            assert not wrong["ok"] and not (tmp_path / "plans").exists()
            written = await call("write_plan", name="greet.md", text=PLAN)
            path = written["path"]
            assert (tmp_path / path).read_text() == PLAN and path == "plans/greet.md"
            assert (await call("check_plan", path=path))["digest"] == written["digest"]
            shown = await call("show_plan", target=path)
            assert shown["approval"]["state"] == "awaited" and shown["steps"][1]["gate"]

            held = await call("start_run", path=path, inputs=INPUTS)
            assert held["run"] is None and person.runs() == []
            look, approve = held["for_the_person"][0]["commands"]
            assert look == f"foreplan show {path} --input 'who=a=b $(x)' --input 'extra=[1]'"
            assert written["digest"][:15] in approve
            Cli(tmp_path)(*shlex.split(approve)[1:])
            assert '"who"' in await call("start_run", path=path, refused=True)
            run = (await call("start_run", path=path, inputs=INPUTS))["run"]
            waiting = await call("follow_run", run=run, wait=120)
            assert waiting["state"] == "waiting" and not (tmp_path / "sent.txt").exists()
            assert waiting["for_the_person"][0]["commands"][0].startswith(f"foreplan answer {run} send")
            assert "hello a=b $(x) [1]" in (await call("read_log", run=run, step="greet"))["printed"]
            assert (await call("show_plan", target=run))["approval"]["state"] == "approved"

            person.answer(run, "send", True)
            await call("start_run", path=path, inputs=INPUTS)
            assert (await call("follow_run", run=run, wait=120))["counts"] == {"done": 2}
            until(lambda: person.status(run).state == "done")
            assert (await call("start_run", path=path, inputs=INPUTS))["state"] == "done"
            assert (tmp_path / "sent.txt").read_text() == "sent\n"

            edit = PLAN.replace("- confirm: yes\n", "")
            await call("write_plan", name=path, text=edit, replaces=written["digest"])
            assert "--again" in await call("start_run", path=path, inputs=INPUTS, refused=True)
            assert person.runs() == [run]

    asyncio.run(session())


def test_it_writes_only_plans_in_plans_dir_and_never_over_an_edit(tmp_path):
    folder, cli = tmp_path / "project", Cli(tmp_path)
    theirs, outside = cli.write("project/plans/theirs.md", PLAN), cli.write("outside.md", PLAN)
    (folder / "plans/link.md").symlink_to(outside)
    (folder / "plans/up").symlink_to(tmp_path)
    before, text = sorted(tmp_path.rglob("*")), PLAN.replace("Greet", "Other")
    digest = Project(folder).check(theirs).digest
    names = ["../a.md", "./a.md", str(tmp_path / "a.md"), "plans/../a.md", "plans/up/a.md", "plans/run/a.md"]

    async def session():
        async with connected(folder) as call:
            for name in [*names, "link.md", "tools.py", "", "a\0.md"]:
                said = await call("write_plan", name=name, text=text, replaces=digest, refused=True)
                assert "is not a plan's name" in said
            for replaces in ("", "v1:old"):
                said = await call("write_plan", name="theirs.md", text=text, replaces=replaces, refused=True)
                assert "exists" in said
            for path in ("../outside.md", "plans/link.md"):
                assert "outside the project" in await call("check_plan", path=path, refused=True)
            assert "there is no run" in await call("follow_run", run="none", refused=True)

    asyncio.run(session())
    assert sorted(tmp_path.rglob("*")) == before and theirs.read_text() == outside.read_text() == PLAN


@pytest.fixture
def release(tmp_path):
    yield tmp_path / "go"
    (tmp_path / "go").touch()  # so that no run outlives a failed test


def test_a_run_outlives_its_client(tmp_path, release):
    step = "touch began; until test -e go; do sleep 0.05; done; echo once >> effect"
    person = Project(tmp_path)
    person.approve(Cli(tmp_path).write("plans/p.md", f"# Wait\n\n## Steps\n\n### wait\n- run: `{step}`\n"))

    async def session():
        async with connected(tmp_path) as call:
            for _ in range(2):
                assert (await call("start_run", path="plans/p.md"))["state"] == "running"
            until((tmp_path / "began").exists)
            assert (await call("follow_run", run="p", wait=0.2))["counts"] == {"running": 1}
            # Some clients end every descendant of their server.
            family = [c.as_dict(["cmdline"])["cmdline"] or [] for c in psutil.Process().children(True)]
            assert any("mcp" in words for words in family) and not any("run" in words for words in family)

    asyncio.run(session())
    release.touch()
    until(lambda: person.status("p").state != "running")
    assert person.status("p").state == "done" and (tmp_path / "effect").read_text() == "once\n"


def test_a_start_names_the_run_that_it_joined_after_a_default_has_changed(tmp_path):
    text = "# Ask\n\n## Inputs\n- word: A word.\n  - default: {}\n\n## Steps\n\n### who\n- ask: Who?\n"
    person, file = Project(tmp_path), Cli(tmp_path).write("p.md", text.format("old"))
    person.approve(file)

    async def session():
        async with connected(tmp_path) as call:
            first = await call("start_run", path="p.md")
            assert first["joined"] is None
            until(lambda: (run := person.lookup(first["run"])).state == "waiting" and not run.live)
            person.answer(first["run"], "who", "Ann")
            file.write_text(text.format("new"))
            person.approve(file)
            second = await call("start_run", path="p.md")
            assert (second["run"], second["joined"]) == (first["run"], "unfinished")
            assert (await call("follow_run", run=first["run"], wait=120))["state"] == "done"
            # The run kept the old default, so it is not a run of the file as that now stands.
            assert "--again" in await call("start_run", path="p.md", refused=True)
            file.write_text(text.format("old"))
            assert (await call("start_run", path="p.md"))["joined"] == "ended"
            assert person.runs() == [first["run"]]

    asyncio.run(session())


def test_an_agent_chooses_neither_the_environment_nor_what_a_once_step_acts_on(tmp_path):
    cli, path = Cli(tmp_path), "plans/greet.md"
    cli.write("foreplan.toml", '[environments.staging]\nvariables = { AT = "s" }\n[environments.production]')
    cli.write(path, PLAN.replace("hello $WHO", "$AT $WHO"))
    cli("approve", path, "--env", "staging", "--by", "ann")

    async def session():
        async with connected(tmp_path) as call:
            assert (await call("describe_project"))["environments"] == ["staging", "production"]
            shown = await call("show_plan", target=path, env="staging")
            assert (shown["approval"]["state"], shown["environment"]["variables"]) == (
                "approved",
                {"AT": "s"},
            )
            assert "needs an environment" in await call("start_run", path=path, inputs=INPUTS, refused=True)
            held = await call("start_run", path=path, inputs=INPUTS, env="staging")
            assert held["run"] is None and "that an agent chose" in held["reason"]
            cli(*shlex.split(held["for_the_person"][0]["commands"][1])[1:], "--by", "bob")
            for inputs, env in ((INPUTS, "production"), (INPUTS | {"who": "all"}, "staging")):
                assert (await call("start_run", path=path, inputs=inputs, env=env))["run"] is None
            run = (await call("start_run", path=path, inputs=INPUTS, env="staging"))["run"]
            assert (await call("follow_run", run=run, wait=120))["environment"] == "staging"
            return run

    (receipt,) = Project(tmp_path).receipts(asyncio.run(session()))
    assert (receipt.approved_by, receipt.inputs_by) == ("bob", "an MCP client")
    assert receipt.output.startswith("s a=b")


def test_an_agent_sees_the_work_and_leaves_signals_gates_and_shipping_to_a_person(tmp_path):
    folder, go = tmp_path / "project", tmp_path / "go"
    steps = f"""# Job
## Steps
### code
- run: `touch a.txt`
- writes: a.txt
- check: `until test -f {go}; do sleep 0.02; done`
### mail
- run: `echo mailed`
- confirm: yes
- approvers: ann
### reply
- wait: 1d
- signal: paid
"""
    files = {
        "plans/job.md": steps,
        "reply.txt": "# More\n## Steps\n### b\n- run: `touch b.txt`\n- writes: b.txt\n",
        "foreplan.toml": '[roles]\nplanner = "p"\n[agents.p]\ncommand = ["cat", "reply.txt"]\n',
    }
    person = Project(make_repo(folder, files))
    person.approve(folder / "plans/job.md")

    async def session():
        async with connected(folder) as call:
            await call("start_run", path="plans/job.md")
            try:
                until(lambda: [it.doing for it in person.watch("job").at_work()] == ["checking"])
                seen = await call("follow_run", run="job")
            finally:
                go.touch()
            assert [(it["step"], it["stage"]) for it in seen["merge_queue"]] == [("code", "checking")]
            assert [it["id"] for it in seen["at_work"]] == ["code"]
            assert [it["for"] for it in seen["for_the_person"]] == ["ann"]
            assert [it["the_person_may_send"] for it in seen["waits"]] == ["foreplan signal job paid"]
            until(lambda: not person.watch("job").live)
            person.answer("job", "mail", True, by="ann")
            person.signal("job", "paid")
            assert (await person.aresume("job")).state == "done"
            seen = await call("follow_run", run="job")
            assert [it["commands"] for it in seen["for_the_person"]] == [["foreplan ship job"]]
            receipts = (await call("read_receipts", run="job"))["receipts"]
            assert [it["confirmed_by"] for it in receipts if it["step"] == "mail"] == ["ann"]
            draft = await call("draft_followup", run="job", goal="There is a b.")
            assert "adds to the branch foreplan/job" in (folder / draft["path"]).read_text()
            assert (await call("start_run", path=draft["path"]))["run"] is None

    with person:
        asyncio.run(session())


def test_what_a_tool_file_prints_never_reaches_the_client(tmp_path):
    Cli(tmp_path).write(
        "tools.py", 'from foreplan import tool\nprint("noise")\n@tool\ndef pay() -> None: ...\n'
    )
    Cli(tmp_path).write("foreplan.toml", 'tools = ["tools.py"]')
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    requests = [("initialize", hello), ("tools/call", {"name": "describe_project", "arguments": {}})]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([PROGRAM, "mcp"], cwd=tmp_path, text=True, **pipes) as server:
        for id, (method, params) in enumerate(requests):
            request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            print(json.dumps(request), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline())["id"] == id
        out, err = server.communicate(timeout=60)
    assert out == "" and "noise" in err
