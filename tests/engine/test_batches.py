"""Every row of a batch runs once, or is accounted for."""

import asyncio
import signal

import pytest
from support.runs import plan, python, step, wait_until

from foreplan import ForeplanError, Project

TOOLS = """
import asyncio, os, signal
from pathlib import Path
from foreplan import tool

HERE = Path(__file__).parent

@tool(effect="read")
async def pause(who: str) -> None:
    '''Where a test steps in: the row that "kill" names ends the process, and that in "hold" waits.'''
    if (HERE / "kill").exists() and (HERE / "kill").read_text() == who:
        (HERE / "kill").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    while (HERE / "hold").exists():
        (HERE / "held").touch()
        await asyncio.sleep(0.01)

@tool
async def pay(who: str) -> None:
    if who == "bad":
        raise ValueError("no such account")
    with open(HERE / "paid", "a") as file:
        print(who, file=file)
"""
ARGS = {"who": "{{ inputs.who }}"}
STEPS = (step("pause", "pause", args=ARGS), step("pay", "pay", args=ARGS, needs=["pause"]))
NAMES = [f"n{number:02}" for number in range(80)]  # more than are open at once
BATCH = "import sys, foreplan; foreplan.Project().batch('pay.md', 'rows.csv', again=sys.argv[1] == 'True')"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "foreplan.toml").write_text('tools = ["tools.py"]\nlanes = 1')
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "paid").touch()
    write(tmp_path / "rows.csv", "who", *NAMES)
    with Project(tmp_path) as project:
        project.approve(save(tmp_path / "pay.md", *STEPS))
        yield project


@pytest.fixture
def paid(tmp_path):
    return lambda: sorted((tmp_path / "paid").read_text().split())


@pytest.fixture
def crash(project, tmp_path):
    def crash(again=False):
        (tmp_path / "kill").write_text(NAMES[5])
        assert python(tmp_path, BATCH, again).wait() == -signal.SIGKILL
        (batch,) = project.batches()
        assert 0 < batch.unstarted < batch.rows == len(NAMES)
        return batch

    return crash


def save(path, *steps):
    plan(*steps, inputs=[{"name": "who"}]).save(path)
    return path


def write(path, *lines):
    path.write_text("\n".join(lines))
    return path


def counts(result):
    assert sum(result.counts.values()) == len(result.rows) == len(result.to_dict()["rows"])
    return {outcome: number for outcome, number in result.counts.items() if number}


@pytest.mark.parametrize("again", [False, True])
def test_resume_all_finishes_a_killed_batch_though_its_files_are_gone(project, tmp_path, crash, paid, again):
    if again:
        project.batch("pay.md", "rows.csv")
    crash(again)
    before = len(paid()) - len(NAMES) * again
    (tmp_path / "rows.csv").unlink()
    (tmp_path / "pay.md").unlink()
    result = project.resume_all()
    assert paid() == sorted(NAMES * (1 + again))
    assert (result.counts["ended_before"], result.counts["run_now"]) == (before, len(NAMES) - before)
    assert [row.inputs["who"] for row in result.rows] == NAMES
    assert project.batches() == [] and project.resume_all().rows == []


@pytest.mark.parametrize("again", [False, True])
def test_the_same_call_finishes_a_killed_again_batch(project, crash, paid, again):
    project.batch("pay.md", "rows.csv")
    batch = crash(again=True)
    assert project.batch("pay.md", "rows.csv", again=again).batch == batch.batch
    assert paid() == sorted(NAMES * 2)
    assert counts(project.batch("pay.md", "rows.csv")) == {"ended_before": len(NAMES)}


def test_processes_that_resume_at_once_run_no_row_twice(project, tmp_path, crash, paid):
    crash(again=True)
    (tmp_path / "hold").touch()
    others = [python(tmp_path, "import foreplan; foreplan.Project().resume_all()") for _ in range(2)]
    try:
        wait_until((tmp_path / "held").exists)
        with pytest.raises(ForeplanError, match="already running, as batch/1"):
            project.batch("pay.md", "rows.csv")
    finally:
        (tmp_path / "hold").unlink()
        project.resume_all()
        assert [process.wait() for process in others] == [0, 0]
    assert paid() == NAMES and project.batches() == []


def test_each_row_is_counted_as_what_became_of_it(project, tmp_path, paid):
    project.approve(file := save(tmp_path / "p.md", STEPS[1] | {"needs": [], "check": ["test ! -e stop"]}))
    project.run(file, {"who": "old"})
    (tmp_path / "stop").touch()
    project.run(file, {"who": "failed"})
    (tmp_path / "stop").unlink()
    project.run(file, {"who": "twin"}, id="by-hand")
    result = project.batch(file, [{"who": who} for who in ("old", "new", "bad", "failed", "twin")])
    assert [row.outcome for row in result.rows] == ["ended_before", "run_now", "waiting", "failed", "failed"]
    assert "would repeat" in result.rows[-1].error and result.to_dict()["runs"][0]["joined"] == "ended"
    assert paid() == ["failed", "new", "old", "twin"] and project.batches() == []


def test_an_interruption_leaves_the_counts_true(project, tmp_path, paid):
    seen = []

    async def scenario():
        def watch(result):
            seen.append(result)
            if result.finished == 3:
                task.cancel()

        task = asyncio.create_task(project.abatch("pay.md", "rows.csv", watch=watch))
        await asyncio.wait([task])

    asyncio.run(scenario())
    assert 3 <= len(paid()) < len(NAMES)
    assert counts(seen[0]) == {"run_now": len(paid()), "waiting": len(NAMES) - len(paid())}


@pytest.mark.parametrize(
    ("name", "january", "february", "cause"),
    [
        ("a.csv", "month,who\nJan,ann\nJan,bo", "month,who\nFeb,cy\nFeb,ann", ':3: .*column "month", "Feb"'),
        ("a.csv", "who\nann\nbo", "who,month\nann,Feb\ncy,Feb", ':2: .*column "month"'),
        ("a.csv", "January\nwho,n\nann,1\nbo,1", "February\nwho,n\nann,1\ncy,1", ':3: .*title, "February"'),
        ("a.jsonl", '{"who":"ann","m":1}\n{"who":"bo"}', '{"who":"ann","m":2}\n{"who":"cy"}', ':1: .*"m"'),
    ],
)
def test_rows_that_differ_only_outside_the_inputs_start_nothing(
    project, tmp_path, paid, name, january, february, cause
):
    project.batch("pay.md", file := write(tmp_path / name, january))
    assert counts(project.batch("pay.md", file)) == {"ended_before": 2}
    with pytest.raises(ForeplanError, match=rf"(?s){cause}.*--again.*--every"):
        project.batch("pay.md", write(file, february))
    assert paid() == ["ann", "bo"] and project.batches() == []
    assert counts(project.batch("pay.md", file, again=True)) == {"run_now": 2}


def test_a_file_that_has_grown_runs_only_its_new_rows(project, tmp_path, paid):
    project.batch("pay.md", file := write(tmp_path / "a.csv", "who,note", "ann,x"))
    result = project.batch("pay.md", write(file, "who,note", "bo,y", "ann,x"))
    assert [row.outcome for row in result.rows] == ["run_now", "ended_before"] and paid() == ["ann", "bo"]


def test_a_corrected_file_waits_until_the_old_rows_are_finished_or_dropped(project, tmp_path, crash, paid):
    batch = crash().batch
    write(tmp_path / "rows.csv", "who", *NAMES[:-1], "corrected")
    with pytest.raises(ForeplanError, match=f"(?s)resume --all.*cancel {batch}"):
        project.batch("pay.md", "rows.csv")
    before = paid()
    project.cancel_batch(batch)
    assert project.resume_all().rows == [] and paid() == before
    project.batch("pay.md", "rows.csv")
    assert paid() == sorted([*NAMES[:-1], "corrected"])


def test_an_unapproved_batch_is_not_kept_for_later(project, paid):
    project.reject("pay.md", "not yet")
    assert counts(project.batch("pay.md", "rows.csv")) == {"waiting": len(NAMES)}
    project.approve("pay.md")
    assert project.resume_all().rows == [] == paid()


def steered(project, act):
    """A batch, during which someone acts once the first row is done."""
    return project.batch("pay.md", "rows.csv", watch=lambda result: result.finished == 1 and act(result))


def test_a_rejection_holds_the_remaining_rows_until_it_is_approved(project, paid):
    result = steered(project, lambda _: project.reject("pay.md", "wrong account"))
    assert result.rows[-1].run is None and "wrong account" in result.rows[-1].result.reason
    assert project.resume_all().rows[-1].outcome == "waiting" and NAMES[-1] not in paid()
    project.approve("pay.md")
    project.resume_all()
    assert paid() == NAMES


def test_an_approved_edit_applies_to_the_remaining_rows(project, tmp_path, paid):
    gated = STEPS[0], STEPS[1] | {"confirm": True}
    result = steered(project, lambda _: project.approve(save(tmp_path / "pay.md", *gated)))
    assert result.rows[-1].result.prompts[0].kind == "confirm" and NAMES[-1] not in paid()


def test_after_a_crash_the_rows_wait_for_an_edit_to_be_approved(project, tmp_path, crash, paid):
    crash()
    before = paid()
    file = save(tmp_path / "pay.md", *STEPS, step("also", run="true"))
    assert not project.resume_all().counts["run_now"] and paid() == before
    project.approve(file)
    assert "also" in project.resume_all().rows[-1].result.steps and paid() == NAMES
    assert counts(project.batch(file, "rows.csv")) == {"ended_before": len(NAMES)}


def test_cancelling_a_live_batch_stops_its_remaining_rows(project, tmp_path, paid):
    (tmp_path / "hold").touch()
    with python(tmp_path, BATCH, False) as process:
        try:
            wait_until((tmp_path / "held").exists)
            project.cancel_batch("batch/1", "the wrong file")
        finally:
            (tmp_path / "hold").unlink()
        assert process.wait() == 0
    assert project.resume_all().rows == [] == paid()
