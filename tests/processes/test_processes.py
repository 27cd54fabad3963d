import asyncio
import gc
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from support.attempts import cancelled, lives, until
from support.runs import wait_until

from foreplan import processes
from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError

# Each escapes in its own way: a new session, no environment, both, and deafness to SIGTERM.
FAMILY = f"""
leave() {{ {sys.executable} -S -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])' "$@"; }}
stay='echo $$ >> pids; exec /bin/sleep 300'
(leave sh -c "$stay" &)
(env -i /bin/sh -c "$stay" &)
leave env -i /bin/sh -c "$stay" &
sh -c "trap '' TERM; $stay" &
wait
"""


@pytest.fixture(autouse=True)
def short_graces(monkeypatch):
    monkeypatch.setattr(processes.marks, "TERM_GRACE", 0.2)
    monkeypatch.setattr(processes.child, "RESULT_GRACE", 0.2)


@pytest.fixture
def place(tmp_path):
    place = Place(folder=tmp_path, marker=os.urandom(8).hex())
    yield place
    asyncio.run(processes.reap(place.marker))


@pytest.fixture
def bystander():
    with subprocess.Popen(["/bin/sleep", "300"], start_new_session=True) as process:
        yield process
        process.kill()


def run(command, place, **options):
    return asyncio.run(processes.run(command, place, **options))


async def family(folder):
    pids = folder / "pids"
    await until(lambda: pids.exists() and len(pids.read_text().split()) == 4)
    return pids.read_text().split()


def engine(command, place, **options):
    """A process that runs the command, for a test to kill."""
    script = (
        "import asyncio, pathlib; from foreplan import processes; from foreplan.core.protocols import Place\n"
        f"place = Place(folder=pathlib.Path({str(place.folder)!r}), marker={place.marker!r})\n"
        f"asyncio.run(processes.run({command!r}, place, **{options!r}))"
    )
    return subprocess.Popen([sys.executable, "-c", script])


def test_streams_status_and_log(place):
    log = []
    done = run(r"printf 'a'; printf 'b\nc\377'; echo oops >/dev/stderr; exit 3", place, log=log.append)
    assert (
        done == processes.Finished(3, "ab\nc\ufffd", "oops\n", done.flaw)
        and "line 2 has the byte 0xFF" in done.flaw
    )
    assert sorted("\n".join(log).split("\n")) == ["ab", "c\ufffd", "oops"]


def test_the_tail_keeps_the_end_of_both_streams():
    tail = processes.Finished(1, "x" * 9000 + "summary\n", "y" * 9000 + "cause\n").tail(str)
    assert "summary" in tail and tail.endswith("cause") and len(tail) < 4100


def test_environment_folder_and_wrapper(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "1")
    monkeypatch.setenv("SHOWN", "2")
    place = Place(folder=tmp_path, env={"OWN": "3"}, wrapper=("env", "WRAPPED=4"))
    seen = set(run(["env"], place, hide=["HIDDEN"]).stdout.splitlines())
    assert {"SHOWN=2", "OWN=3", "WRAPPED=4", f"PWD={tmp_path}"} <= seen and "HIDDEN=1" not in seen


def test_what_cannot_start_is_refused(place):
    with pytest.raises(ForeplanError, match='"no-such-program": there is no such program'):
        run(["no-such-program"], place)
    with pytest.raises(ForeplanError, match="no such folder"):
        run("true", Place(folder=place.folder / "gone"))
    with pytest.raises(ForeplanError, match="larger than the system allows"):
        run("true", Place(folder=place.folder, env={"BIG": "x" * 2**23}))


def test_a_program_that_hangs_after_its_result_is_ended(place):
    done = run("echo result; sleep 300", place, on_line=lambda line: line == "result")
    assert done.code == 0 and not processes.find(place.marker)


def test_its_grace_ends_though_a_busy_machine_pauses_us_as_it_begins(place, monkeypatch):
    set_timer = asyncio.BaseEventLoop.call_at

    def then_pause(*args, **options):
        timer = set_timer(*args, **options)
        time.sleep(0.02)
        return timer

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_at", then_pause)
    call = processes.run("echo result; sleep 300", place, on_line=lambda line: True)
    assert asyncio.run(asyncio.wait_for(call, 30)).code == 0


def test_a_child_that_keeps_stdout_open_does_not_hold_the_command(place):
    done = run("sleep 300 & printf $!", place)
    assert done.code == 0 and not lives(done.stdout)


def test_silence_ends_nothing(place):
    async def main():
        command = "touch started; until [ -e go ]; do sleep 0.02; done; echo result"
        task = asyncio.create_task(processes.run(command, place, on_line=lambda line: True))
        await until((place.folder / "started").exists)
        loop = asyncio.get_running_loop()
        clock = loop.time
        loop.time = lambda: clock() + 1800  # every timer of the next half hour falls due
        await asyncio.wait([task], timeout=0.3)
        assert not task.done()
        (place.folder / "go").touch()
        return await task

    assert asyncio.run(main()).code == 0


def test_a_long_brief_and_a_long_line_arrive_whole(place):
    brief, lines = "é" * 200_000, []
    assert run(["cat"], place, stdin=brief).stdout == brief
    assert run("true", place, stdin=brief).code == 0
    run(["cat"], place, stdin="é" * 2**20 + "\n\nlast", on_line=lines.append)
    assert lines == ["é" * 2**20, "", "last"]


@pytest.mark.parametrize(("command", "options"), [("yes", {}), ("cat /dev/zero", {"on_line": bool})])
def test_output_without_end_is_a_clear_failure(place, command, options):
    done = run(command, place, **options)
    assert done.code not in (0, 1) and "64 MiB" in done.tail(str) and not processes.find(place.marker)


def test_an_error_in_a_callback_reaches_the_caller(place):
    with pytest.raises(ValueError, match="word"):
        run("echo word; sleep 300", place, on_line=int)
    assert not processes.find(place.marker)


def test_cancelling_ends_grandchildren_and_spares_a_bystander(place, bystander):
    async def main():
        task = asyncio.create_task(processes.run(FAMILY, place, keep_children=True))
        pids = await family(place.folder)
        task.cancel()
        await asyncio.sleep(0)
        await cancelled(task)  # a second Ctrl-C must not cut the clean-up short
        assert not any(map(lives, pids))

    asyncio.run(main())
    assert bystander.poll() is None


def test_after_a_crash_the_marker_finds_grandchildren_and_spares_a_bystander(place, bystander):
    with engine(FAMILY, place) as parent:
        pids = asyncio.run(family(place.folder))
        parent.kill()
    assert all(map(lives, pids)) and not processes.find(place.marker + "x") and not processes.find("")
    assert asyncio.run(processes.reap(place.marker))
    assert not any(map(lives, pids)) and bystander.poll() is None


def test_a_command_can_go_on_printing_after_a_crash(place):
    command = (
        "set -e; touch started; until [ -e go ]; do sleep 0.02; done; seq 99999; seq 99999 >&2; touch end"
    )
    with engine(command, place, keep_children=True) as parent:
        asyncio.run(
            until(
                lambda: (place.folder / "started").exists() and psutil.Process(parent.pid).num_threads() > 1
            )
        )
        parent.kill()
    (place.folder / "go").touch()
    assert asyncio.run(processes.reap(place.marker, patience=60))
    assert (place.folder / "end").exists()


def test_a_daemon_outlives_only_a_command_that_succeeds(place):
    daemon = "(until [ -e go ]; do sleep 0.02; done; seq 99999 && touch served) & printf $!"
    assert not lives(run(f"{daemon}; exit 1", place, keep_children=True).stdout)
    assert lives(run(daemon, place, keep_children=True).stdout)
    (place.folder / "go").touch()
    asyncio.run(until((place.folder / "served").exists))


def test_commands_of_one_attempt_end_separately(place):
    async def main():
        slow = asyncio.create_task(processes.run("until [ -e go ]; do sleep 0.02; done", place))
        await processes.run("true", place)
        (place.folder / "go").touch()
        return await slow

    assert asyncio.run(main()).code == 0


def test_nothing_leaks(place, request):
    request.addfinalizer(gc.enable)
    gc.disable()  # or it could close what has leaked
    me = psutil.Process()
    files, children, threads = me.num_fds(), set(me.children()), set(threading.enumerate())
    for _ in range(10):
        run("cat", place, stdin="x", keep_children=True)
    # The heartbeat of an earlier test's journal may have a connection open for a moment.
    wait_until(lambda: set(threading.enumerate()) <= threads and me.num_fds() <= files)
    assert set(me.children()) <= children
