import contextlib
import signal
import sqlite3
import subprocess

import pytest
from support.runs import events, go, plan, python, states, step, wait_until

from foreplan import ForeplanError, Project, tool
from foreplan.core import events as ev
from foreplan.testing import ScriptedExecutor

RUN = "import sys, foreplan; foreplan.Project().run(sys.argv[1])"
WAIT = "touch started; while ! test -e go; do sleep 0.02; done"


def saved(folder, name, *steps):
    plan(*steps).save(folder / f"{name}.md")
    Project(folder).approve(folder / f"{name}.md")
    return folder / f"{name}.md"


def database(folder):
    return contextlib.closing(sqlite3.connect(folder / ".foreplan/journal.db", isolation_level=None))


def test_a_second_run_is_refused_and_answers_from_many_processes_all_arrive(tmp_path):
    asks = [step(f"q{n}", ask="Well?") for n in range(8)]
    file = saved(tmp_path, "p", step("slow", run=WAIT), *asks)
    engine, project = python(tmp_path, RUN, file), Project(tmp_path)
    wait_until((tmp_path / "started").exists)
    with pytest.raises(ForeplanError, match="already running"):
        project.run(file)
    code = "import sys, foreplan; foreplan.Project().answer('p', sys.argv[1], sys.argv[1])"
    people = [python(tmp_path, code, ask["id"]) for ask in asks]
    assert [person.wait() for person in people] == [0] * 8
    wait_until(lambda: all(project.status("p").steps[ask["id"]].output == ask["id"] for ask in asks))
    assert project.status("p").state == "running"
    (tmp_path / "go").touch()
    assert (engine.wait(), project.status("p").state) == (0, "done")


def test_a_resource_is_held_across_processes_and_by_a_command_that_outlives_its_engine(tmp_path):
    first = saved(tmp_path, "first", step("a", run=f"{WAIT}; echo a >> log", uses=["db"]))
    second = saved(tmp_path, "second", step("b", run="echo b >> log", uses=["db"]))
    project, one = Project(tmp_path), python(tmp_path, RUN, first)
    wait_until((tmp_path / "started").exists)
    one.kill()
    one.wait()
    other = python(tmp_path, RUN, second)
    reason = 'the resource "db" is in use by first (a)'
    wait_until(lambda: "second" in project.runs() and project.status("second").steps["b"].reason == reason)
    (tmp_path / "go").touch()
    assert (other.wait(), (tmp_path / "log").read_text()) == (0, "a\nb\n")


def test_ctrl_c_waits_for_a_once_command_and_a_second_one_leaves_it_in_doubt(tmp_path):
    stopped = "trap 'touch stopped; exit' TERM; touch begun; while true; do sleep 0.02; done"
    file = saved(tmp_path, "p", step("a", run=WAIT), step("b", run=stopped, effect="read"))
    code = f"import signal; signal.signal(2, signal.default_int_handler); {RUN}"
    engine = python(tmp_path, code, file, stderr=subprocess.DEVNULL)
    wait_until(lambda: (tmp_path / "started").exists() and (tmp_path / "begun").exists())
    engine.send_signal(signal.SIGINT)
    wait_until(lambda: states(Project(tmp_path).status("p")) == {"a": "running", "b": "pending"})
    engine.send_signal(signal.SIGINT)
    assert engine.wait() == -signal.SIGINT
    result = Project(tmp_path).status("p")
    assert (result.state, states(result)) == ("interrupted", {"a": "in_doubt", "b": "pending"})


def test_the_intent_is_on_disk_before_the_effect_and_commits_are_shared(tmp_path):
    @tool
    async def look(ctx):
        with database(tmp_path) as db:
            return db.execute("SELECT count(*) FROM events WHERE body LIKE ?", [f"%{ctx.key}%"]).fetchone()[0]

    project, commits = Project(tmp_path, tools=[look], lanes=50), []
    chain = [step(f"c{n}", "look", needs=[f"c{n - 1}"] if n else []) for n in range(10)]
    with project.subscribe(commits.append):
        result = go(project, plan(*chain, *(step(f"f{n}", "look") for n in range(40))))
    assert {step.output for step in result.steps.values()} == {1}
    assert len(commits) == 11


def test_ten_times_the_steps_take_the_same_bytes_for_each(tmp_path):
    def size(count):
        project = Project(tmp_path, executor=ScriptedExecutor(), lanes=8)
        run = go(project, plan(*(step(f"s{n}", run="true", uses=["db"]) for n in range(count)))).run
        with database(tmp_path) as db:
            return (
                db.execute("SELECT sum(length(body)) FROM events WHERE run = ?", [run]).fetchone()[0] / count
            )

    assert size(500) < 1.05 * size(50)


def test_when_the_disk_fills_no_effect_starts_without_its_intent_and_the_run_resumes(tmp_path):
    (tmp_path / "foreplan.toml").write_text('tools = ["t.py"]')
    (tmp_path / "t.py").write_text(
        "import resource\nfrom foreplan import ABSENT, tool\nfrom pathlib import Path\n"
        "@tool(probe=lambda ctx: 1 if Path(ctx.step).exists() else ABSENT)\n"
        "def act(ctx):\n    Path(ctx.step).touch(exist_ok=False)\n"
        "    if ctx.step == 's9':\n        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))\n"
    )
    file = saved(tmp_path, "p", *(step(f"s{n}", "act", needs=[f"s{n - 1}"] if n else []) for n in range(100)))
    code = """
        import foreplan
        try:
            foreplan.Project().run("p.md")
        except foreplan.ForeplanError as error:
            print(error)
    """
    message = python(tmp_path, code, stdout=subprocess.PIPE).communicate()[0]
    assert "cannot use the journal" in message and "room" in message
    made = {path.name for path in tmp_path.glob("s*")}
    assert len(made) == 10
    assert made <= {event.step for event in events(Project(tmp_path), "p", ev.AttemptStarted)}
    assert python(tmp_path, RUN, file).wait() == 0
    assert Project(tmp_path).status("p").state == "done"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 99", "newer Foreplan"),
        ("UPDATE events SET kind = 'Novel' WHERE number = 2", "newer Foreplan"),
        ("UPDATE events SET body = json_set(body, '$.novel', 1) WHERE number = 2", "newer Foreplan"),
        ("UPDATE plan_records SET body = json_set(body, '$.novel', 1)", "newer Foreplan"),
        ("UPDATE events SET body = '{' WHERE number = 2", "damaged"),
        ("DELETE FROM events WHERE number = 2", "damaged"),
        ("UPDATE plans SET body = replace(body, 'echo b', 'echo c')", "damaged"),
        (None, "damaged"),
    ],
)
def test_a_damaged_or_newer_journal_is_refused_and_left_as_it_is(tmp_path, damage, message):
    gated = step("b", run="echo b >> log", confirm=True)
    with Project(tmp_path) as project:
        plan(step("a", run="echo a >> log"), gated).save(tmp_path / "p.md")
    assert python(tmp_path, "import foreplan; p = foreplan.Project(); p.approve('p.md'); p.run('p.md'); p.close()").wait() == 0  # fmt: skip # noqa: E501
    journal = tmp_path / ".foreplan/journal.db"
    with database(tmp_path) as db:
        db.execute(damage or "PRAGMA wal_checkpoint(TRUNCATE)")
    if damage is None:
        journal.write_bytes(b"garbage " * 20 + journal.read_bytes()[160:])
    before = journal.read_bytes()
    with project, pytest.raises(ForeplanError, match=message):
        project.run(tmp_path / "p.md")
    assert (journal.read_bytes(), (tmp_path / "log").read_text()) == (before, "a\n")


def test_looking_creates_no_state(tmp_path):
    project = Project(tmp_path)
    assert project.runs() == []
    assert project.check(plan(step("a", run="true"))).ok
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("jump", [-86400 * 30, 86400 * 30])
def test_a_clock_that_jumps_moves_no_deadline_and_spends_no_budget(tmp_path, monkeypatch, jump):
    import time

    from foreplan import Retry

    real, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])

    def work(attempt):
        if attempt.number == 1:
            offset[0] += jump
            raise Retry(after=0.05)

    project = Project(tmp_path, executor=ScriptedExecutor({"a": work, "b": work}))
    run = go(project, plan(step("a"), step("gate", ask="Go?"), step("b", needs=["a", "gate"]))).run
    project.answer(run, "gate", True)
    assert project.resume(run).state == "done"


def test_a_project_that_gains_a_repository_keeps_its_journal(tmp_path):
    file = saved(tmp_path, "p", step("a", run="echo a >> log"))
    Project(tmp_path).run(file)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert (Project(tmp_path).run(file).state, (tmp_path / "log").read_text()) == ("done", "a\n")


def test_a_project_that_was_used_before_a_fork_loses_nothing_after_it(tmp_path):
    plan(step("pay", run="echo paid >> log")).save(tmp_path / "p.md")
    server = """
        import os, time, foreplan
        project = foreplan.Project()
        project.approve("p.md")
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.01)
        if os.fork():
            wait_for("served")
            project.close()
            open("closed", "w")
            os._exit(os.wait()[1] != 0)
        else:
            project.run("p.md", id="first")
            open("served", "w")
            wait_for("closed")
            project.run("p.md", id="second")
            os._exit(0)
    """
    assert python(tmp_path, server).wait() == 0
    assert [Project(tmp_path).status(id).state for id in ("first", "second")] == ["done"] * 2
    assert (tmp_path / "log").read_text() == "paid\n" * 2


def test_a_fork_while_another_thread_opens_the_journal_blocks_nobody(tmp_path):
    program = """
        import os, signal, threading, foreplan
        from foreplan.journal.sqlite import SqliteStore
        from pathlib import Path
        signal.alarm(60)
        def use():
            journal = SqliteStore(Path("state"), Path())
            journal.create()
            journal.close()
        def churn():
            while True:
                use()
        use()
        threading.Thread(target=churn, daemon=True).start()
        held, release = os.pipe()
        for _ in range(25):
            if not os.fork():  # an idle worker of a pool, which ends with its parent
                os.close(release)
                os.read(held, 1)
                os._exit(0)
            use()
        os._exit(0)
    """
    assert python(tmp_path, program).wait() == 0
