"""Runs that are killed, interrupted and cancelled while an agent is at work."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest
from support.cli import until

ONE = "### one: Write one\n- writes: one.txt\n- check: `test -s one.txt`\n"

# The first attempt leaves work, and grandchildren that are hard to end. The next looks for both.
STUBBORN = """
    if [ ! -e "$MARKS/pids" ]; then
      echo half > one.txt
      deaf=$(sh -c 'trap "" TERM; sleep 600 >/dev/null 2>&1 & echo $!')
      gone=$(python -c 'from subprocess import *
print(Popen(["sleep", "600"], start_new_session=True, stdout=DEVNULL, stderr=DEVNULL).pid)')
      mark pids "$$ $deaf $gone"
      sleep 600
    fi
    mark alive "$(ps -o stat= -p "$(tr ' ' , < "$MARKS/pids")" | grep -v Z || true)"
    told 'This step was begun before'
    echo whole >> one.txt
""".replace("\n    ", "\n")


def lives(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield
        survived = process.poll() is None
        process.kill()
    assert survived


def begin(shop):
    pids = [int(pid) for pid in shop.marked("pids").split()]
    assert all(map(lives, pids))
    return pids


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_resumed_step_has_its_earlier_work_and_none_of_its_processes(shop, bystander, how):
    shop.plan(ONE + "- retries: 0\n", one=STUBBORN)
    with shop.running() as process:
        pids = begin(shop)
        os.killpg(process.pid, how)
        assert process.wait() == (-how if how == signal.SIGKILL else 130)
    assert any(map(lives, pids)) == (how == signal.SIGKILL)
    shop("clean")
    shop("resume", "work")
    assert shop.marked("alive") == "" and not any(map(lives, pids))
    assert shop.read("one.txt") == "half\nwhole" and shop.landed() == ["one"]


@pytest.mark.parametrize("crashed", [False, True])
def test_a_cancelled_step_keeps_its_work_through_clean_and_none_of_its_processes(shop, bystander, crashed):
    shop.plan(ONE, one=STUBBORN)
    with shop.running() as process:
        pids = begin(shop)
        if crashed:
            process.kill()
            process.wait()
        shop("cancel", "work")
        assert process.wait() == (-signal.SIGKILL if crashed else 1)
    assert not any(map(lives, pids))
    assert shop("status", "work", "--json").json["state"] == "cancelled"
    shop("clean")
    shop.git("gc -q --prune=now")
    assert len(shop.git("worktree list").splitlines()) == 1
    assert shop.saved("one.txt") == {"half"} and shop.landed() == []


def test_work_that_clean_saved_after_a_crash_is_resumed(shop):
    shop.plan(
        ONE,
        one="[ -e one.txt ] || { echo half > one.txt; mark pid $$; await go; exit; }; echo whole >> one.txt",
    )
    with shop.running():
        pid = int(shop.marked("pid"))
    (shop.marks / "go").touch()
    until(lambda: not lives(pid))
    shop("clean")
    assert len(shop.git("worktree list").splitlines()) == 1
    shop("resume", "work")
    assert shop.read("one.txt") == "half\nwhole"


@pytest.mark.parametrize("moved, then", [(False, "resume"), (True, "resume"), (True, "cancel")])
def test_a_kill_as_the_branch_moves_lands_the_step_exactly_once(shop, tmp_path, moved, then):
    """Git is the real one, behind a script that kills its caller at the move."""
    (fuse := tmp_path / "bin/git").parent.mkdir()
    fuse.write_text(f"""#!/bin/sh
        case "$*" in *update-ref*--stdin) [ -e '{shop.marks}/acted' ] && armed=1 ;; esac
        [ "$armed" ] || exec '{shutil.which("git")}' "$@"
        {f"'{shutil.which('git')}'" if moved else ":"} "$@"
        kill -9 $PPID
    """)
    fuse.chmod(0o755)
    two = "### two: Copy it\n- run: `cp one.txt two.txt`\n- needs: one\n- writes: two.txt\n"
    shop.plan(f"{ONE}\n{two}", one='echo 1 >> one.txt; echo once >> "$MARKS/acted"')
    path = f"{fuse.parent}{os.pathsep}{os.environ['PATH']}"
    shop("run", "plans/work.md", "--yes", code=-signal.SIGKILL, PATH=path)
    assert shop.landed() == ["one"] * moved and shop.step("one")["state"] != "done"
    shop(then, "work")
    assert shop.landed() == (["one", "two"] if then == "resume" else ["one"])
    assert shop.read("one.txt") == "1" and shop.marked("acted") == "once"
    assert shop.step("one")["state"] == "done"
    assert shop.step("one")["commit"] == shop.git("rev-list main..foreplan/work").split()[-1]
