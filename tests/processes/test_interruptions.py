"""Commands whose Foreplan dies, sleeps or is cancelled."""

import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest
from support.attempts import lives, until

from foreplan import processes
from foreplan.core.protocols import Place

WAIT = "echo $$ > pid.new; mv pid.new pid; until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def place(tmp_path):
    place = Place(folder=tmp_path, marker=os.urandom(8).hex())
    yield place
    asyncio.run(processes.reap(place.marker))


@pytest.fixture(params=["empty", "denied"])
def hidden_environments(request, monkeypatch):
    def environ(process):
        if request.param == "denied":
            raise psutil.AccessDenied
        return {}

    monkeypatch.setattr(psutil.Process, "environ", environ)


def engine(command, place, before=""):
    script = (
        "import asyncio, os, pathlib; from foreplan import processes\n"
        "from foreplan.core.protocols import Place\n"
        f"place = Place(folder=pathlib.Path({str(place.folder)!r}), marker={place.marker!r})\n{before}\n"
        f"asyncio.run(processes.run({command!r}, place, keep_children=True))"
    )
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)


async def started(place):
    await until((place.folder / "pid").exists)
    return int((place.folder / "pid").read_text())


@pytest.mark.parametrize(
    "command", [WAIT, f"exec env -i sh -c '{WAIT}'", f"sh -c '{WAIT}' >/dev/null 2>&1 &"]
)
def test_survivors_are_found_where_environments_are_hidden(place, hidden_environments, command):
    with engine(command, place) as parent:
        pid = asyncio.run(started(place))
        parent.kill()
    assert pid in [process.pid for process in processes.find(place.marker)]
    assert not processes.find(place.marker + "x")
    assert asyncio.run(processes.reap(place.marker)) and not lives(pid)


def test_a_command_never_starts_before_it_can_be_found(place):
    crash = "processes.Witness = lambda _, command, drain: (print(command.pid, flush=True), os._exit(1))"
    with engine("touch ran", place, before=crash) as parent:
        pid = int(parent.stdout.readline())
    asyncio.run(until(lambda: not lives(pid)))
    assert not (place.folder / "ran").exists()


def finish_unheard(place, pid):
    """The command ends while the event loop stands still, as it does under SIGSTOP."""
    (place.folder / "go").touch()
    while lives(pid):
        time.sleep(0.005)


@pytest.mark.parametrize("status", [0, 3])
def test_a_result_wins_over_a_deadline_that_passed_meanwhile(place, status):
    async def main():
        async def oversleep():
            finish_unheard(place, await started(place))
            deadline.reschedule(0)

        async with asyncio.timeout(None) as deadline:
            sleeper = asyncio.create_task(oversleep())
            done = await processes.run(f"{WAIT}; echo id; exit {status}", place)
        await sleeper
        await asyncio.sleep(0)  # no cancellation is left over
        return done

    assert asyncio.run(main()) == processes.Finished(status, "id\n", "")


@pytest.mark.parametrize("final", [True, False])
def test_a_cancellation_still_stops_what_would_come_next(place, final):
    results = []

    async def work():
        results.append((await processes.run(f"{WAIT}; echo id", place, final=final)).stdout)
        await asyncio.sleep(0.01)

    async def main():
        task = asyncio.create_task(work())
        finish_unheard(place, await started(place))
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main()) is not final
    assert results == ["id\n"]
