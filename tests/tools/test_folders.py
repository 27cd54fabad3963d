"""Users' code works in its project's folder, and the host program stays where it is."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator
from support.attempts import attempt, executor

from foreplan import Plan, Project
from foreplan.core.config import Config
from foreplan.project import blocking
from foreplan.tools import folders
from foreplan.tools.define import ABSENT, tool
from foreplan.tools.toolbox import Toolbox


@pytest.fixture(autouse=True, params=["own folders", "one folder for the process"])
def threads_apart(request, monkeypatch):
    if request.param != "own folders":
        monkeypatch.setattr(folders, "_libc", lambda: None)
        # Earlier threads have folders of their own.
        monkeypatch.setattr(folders.threads, "_threads", folders.threads._Threads())
    elif not folders.start("/", lambda: hasattr(folders._thread, "alone")).result():
        pytest.skip("a thread cannot have a current folder of its own here")
    return request.param == "own folders"


@pytest.fixture
def places(tmp_path, monkeypatch):
    made = [tmp_path / name for name in ("host", "north", "south")]
    for folder in made:
        folder.mkdir()
    monkeypatch.chdir(made[0])
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield [str(folder) for folder in made]
    assert os.getcwd() == str(made[0])


def call(folder, made, **fields):
    return executor(Path(folder), made).execute(attempt(Path(folder), {"tool": "t"}, **fields))


async def later():
    await asyncio.sleep(0)
    return os.getcwd()


async def in_a_task():
    return (await asyncio.gather(asyncio.wait_for(later(), 60)))[0]


async def in_a_thread():
    return await asyncio.to_thread(os.getcwd)


def in_a_process():
    return subprocess.check_output(["pwd", "-P"], text=True).strip()


@pytest.mark.parametrize("phase", ["act", "probe", "undo"])
@pytest.mark.parametrize("where", [lambda: os.getcwd(), later, in_a_task, in_a_thread, in_a_process])
def test_a_tool_its_probe_and_its_undo_work_in_the_projects_folder(places, where, phase):
    made = tool(where, name="t", probe=where, undo=where)
    assert asyncio.run(call(places[1], made, phase=phase)).output == places[1]


def test_so_do_validators_and_the_import_of_a_tool_file(places):
    def t(where: Annotated[str, AfterValidator(os.path.abspath)]): ...

    north = Path(places[1])
    (north / "t.py").write_text(
        "import os\nfrom foreplan import tool\nAT = os.getcwd()\nos.chdir('/')\n"
        "at = tool(lambda: AT, name='at', effect='read')"
    )
    toolbox = Toolbox(north, Config(tools=("t.py",)), [t])
    assert toolbox.specs() and asyncio.run(toolbox.read("at", {})) == places[1]
    assert asyncio.run(toolbox.prepare("t", {"where": "."})).args == {"where": places[1]}


def wander():
    os.chdir("/")
    return os.getcwd()


async def wander_later():
    os.chdir("/")
    return await later()


@pytest.mark.parametrize("first", [wander, wander_later])
@pytest.mark.parametrize("second", [lambda: os.getcwd(), later])
@pytest.mark.parametrize("project", [0, 1], ids=["the host's folder", "another"])
def test_one_tools_chdir_moves_only_itself(places, first, second, project):
    async def both():
        return [(await call(places[project], tool(it, name="t"))).output for it in (first, second)]

    assert asyncio.run(both()) == ["/", places[project]]


def test_on_the_command_line_two_projects_on_one_loop_do_not_wait_for_each_other(places, monkeypatch):
    monkeypatch.setattr(folders, "_is_command_line", lambda: True)

    async def main():
        barrier = asyncio.Barrier(2)

        async def t():
            await barrier.wait()
            return await later()

        return await asyncio.gather(*(call(folder, tool(t)) for folder in places[1:]))

    assert [outcome.output for outcome in asyncio.run(main())] == places[1:]


def test_async_tools_of_two_projects_interleave_with_their_host(places):
    async def main():
        barrier, loop = asyncio.Barrier(3), asyncio.get_running_loop()
        run_in_executor = loop.run_in_executor

        async def t():
            seen = set()
            for _ in range(3):
                await barrier.wait()
                seen.add(await asyncio.create_task(later()))
            return list(seen)

        host, *outcomes = await asyncio.gather(t(), *(call(folder, tool(t)) for folder in places[1:]))
        assert loop.get_task_factory() is None and loop.run_in_executor == run_in_executor
        return [host, *(outcome.output for outcome in outcomes)]

    assert asyncio.run(main()) == [[place] for place in places]


def test_sync_tools_of_two_projects_each_get_their_folder(places, threads_apart):
    barrier = threading.Barrier(3 if threads_apart else 1, timeout=60)  # or else they take turns

    def t():
        barrier.wait()
        here = os.getcwd()
        barrier.wait()
        return here

    async def main():
        host = [asyncio.to_thread(t)] if threads_apart else []
        return await asyncio.gather(*(call(folder, tool(t)) for folder in places[1:]), *host)

    north, south, *host = asyncio.run(main())
    assert [north.output, south.output] == places[1:] and host == places[:1] * threads_apart


def test_a_tool_can_run_a_plan_of_another_project(places):
    plan = Plan.from_dict({"title": "Where", "steps": [{"id": "s", "tool": "t"}]})

    def t():
        with Project(places[2], tools=[tool(later, name="t")]) as inner:
            inner.approve(plan, by="me")
            return inner.run(plan).steps["s"].output, os.getcwd()

    assert asyncio.run(call(places[1], tool(t))).output == [places[2], places[1]]


def test_a_project_whose_folder_is_gone_calls_nothing(places):
    os.rmdir(places[1])
    for where in (os.getcwd, later):
        outcome = asyncio.run(call(places[1], tool(lambda where=where: where(), name="t")))
        assert outcome.result == "refused" and places[1] in outcome.reason


@pytest.mark.parametrize(
    ("form", "traced", "result"), [(None, True, "ok"), (None, False, "unknown"), ({}, True, "absent")]
)
def test_a_call_by_the_release_is_also_looked_for_in_the_folder_where_it_ran(places, form, traced, result):
    def t() -> str: ...

    def find():
        return "paid" if os.path.exists("ledger") else ABSENT

    if traced:
        Path(places[0], "ledger").touch()
    assert asyncio.run(call(places[1], tool(t, probe=find), phase="probe", form=form)).result == result


def test_the_sync_api_stays_with_the_host_though_a_tool_was_first_to_use_it(places, monkeypatch):
    monkeypatch.setattr(blocking, "_loops", [])
    made = tool(lambda: blocking.wait(asyncio.sleep(0)), name="t")
    assert asyncio.run(call(places[1], made)).result == "ok"
    assert blocking.wait(later()) == places[0]


def test_a_process_that_a_tool_forks_can_use_the_sync_api(places):
    def t() -> int | None:
        child = multiprocessing.get_context("fork").Process(target=lambda: blocking.wait(asyncio.sleep(0)))
        child.start()
        child.join(30)
        code = child.exitcode
        child.kill()
        return code

    assert asyncio.run(call(places[1], tool(t))).output == 0
