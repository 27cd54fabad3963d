"""Work is not lost to a move, an upgrade or a late deadline."""

import asyncio
import json
import shutil
import threading
from contextlib import ExitStack

import pytest
from support.repos import Bench, git, until, write

from foreplan.executors.lanes import work_ref
from foreplan.workspace.lane import Lane


def crash(bench):
    """Leave a lane as a killed engine does."""
    attempt = bench.attempt(writes=["a.txt"])
    bench.act(bench.attempt("true"))
    with ExitStack() as stack:
        lane = bench.workspace.pool.take("work", stack)
        lane.begin(work_ref(attempt), ["a.txt"])
        write(lane.folder, {"a.txt": "an hour of work"})
    return attempt


def crash_in_a_worktree(bench):
    """The same, as the first release left it, with an agent's commit on the run's branch."""
    attempt, pool, base = bench.attempt(writes=["a.txt"]), bench.workspace.pool.folder, bench.start.base
    (own := pool / "work-1.d").mkdir(parents=True)
    git(bench.root, "worktree", "add", "--detach", folder := pool / "work-1")
    shutil.copy2((admin := bench.root / ".git/worktrees/work-1") / "index", own / "index")
    git(folder, "switch", bench.code.branch)
    git(folder, "commit", "--allow-empty", "-m", "Unchecked")
    write(folder, {"a.txt": "an hour of work"})
    record = {"admin": str(admin), "commit": base, "ref": work_ref(attempt), "writes": ["a.txt"]}
    write(own, {"record": json.dumps(record)})
    return attempt


def recovered(bench, attempt):
    return bench.read("a.txt", asyncio.run(bench.executor.recover(attempt)).commit)


@pytest.mark.parametrize("leave", [crash, crash_in_a_worktree])
@pytest.mark.parametrize("first", ["recover", "reuse", "clean"])
@pytest.mark.parametrize("moved", [False, True])
def test_unsaved_work_is_found_wherever_the_project_now_is(repo, tmp_path, leave, first, moved):
    attempt = leave(before := Bench(repo))
    bench = Bench(repo.rename(tmp_path / "moved") if moved else repo, branch=before.code)
    if first == "reuse":
        bench.act(bench.attempt("true"))
    elif first == "clean":
        assert len(bench.workspace.clean()) == 1
    assert recovered(bench, attempt) == "an hour of work" and bench.tip() == before.start.base
    assert bench.step("echo x > a.txt", writes=["a.txt"]).result == "ok"
    bench.workspace.clean()
    assert not list(before.workspace.pool.folder.rglob("a.txt"))
    assert len(git(bench.root, "worktree", "list").splitlines()) == 1


def test_a_copy_of_the_project_takes_nothing_from_the_original(repo, tmp_path):
    attempt = crash(bench := Bench(repo))
    copy = Bench(shutil.copytree(repo, tmp_path / "copy"), branch=bench.code)
    assert recovered(copy, attempt) == "an hour of work" and copy.workspace.clean() == []
    assert recovered(bench, attempt) == "an hour of work"


def test_a_new_repository_at_the_old_path_takes_nothing_either(repo, tmp_path):
    attempt = crash(bench := Bench(repo))
    git(tmp_path, "clone", moved := repo.rename(tmp_path / "moved"), repo)
    assert Bench(repo).step("echo x > a.txt", writes=["a.txt"]).result == "ok"
    assert recovered(Bench(moved, branch=bench.code), attempt) == "an hour of work"


def test_a_deadline_that_passes_while_work_is_saved_does_not_undo_the_outcome(repo, monkeypatch):
    bench, saving, late, save = Bench(repo), threading.Event(), threading.Event(), Lane.save

    def slow_save(*args, **options):
        saving.set()
        late.wait(60)
        return save(*args, **options)

    async def expire(deadline):
        await until(saving.is_set)
        deadline.reschedule(0)
        await until(deadline.expired)
        late.set()

    async def scenario():
        async with asyncio.TaskGroup() as group, asyncio.timeout(None) as deadline:
            group.create_task(expire(deadline))
            return await bench.executor.execute(bench.attempt(run="echo x > a.txt", writes=["a.txt"]))

    monkeypatch.setattr(Lane, "save", slow_save)
    outcome = asyncio.run(scenario())
    assert outcome.result == "ok" and bench.read("a.txt", outcome.commit) == "x"
