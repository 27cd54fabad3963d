"""Journals that 0.1.0 wrote (see write_samples.py) are migrated whole, and no effect is repeated."""

import fcntl
import json
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from support.cli import Cli
from support.runs import python

from foreplan import ForeplanError, Plan, Project, settings
from foreplan.journal import open_store
from foreplan.journal.sqlite import database, migration
from foreplan.settings.location import slug

HERE = Path(__file__).parent
FACTS = json.loads((HERE / "format-1-typed/facts.json").read_text())
RUNS, KEYS = FACTS["runs"], FACTS["keys"]
AMOUNTS = {"done": "12.50", "long": "0.10", "confirmed": "7.10", "open": "3", "lost": "1e2"}


def restore(sample, folder, state):
    shutil.copytree(HERE / sample, folder, dirs_exist_ok=True)
    state.mkdir()
    sql(state, (HERE / sample / "journal.sql").read_text())
    for name, text in json.loads((HERE / sample / "files.json").read_text()).items():
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(text.replace("<ROWS>", "row\\n" * 100_000))


def sql(state, script):
    with closing(sqlite3.connect(state / "journal.db")) as db:
        db.executescript(script)


def dump(state):
    with closing(sqlite3.connect(state / "journal.db")) as db:
        return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())


def lines(file):
    return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def typed(tmp_path, monkeypatch):
    restore("format-1-typed", tmp_path, tmp_path / ".foreplan")
    monkeypatch.chdir(tmp_path)
    with Project(tmp_path) as project:
        yield project


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    restore("format-1-projects", tmp_path, tmp_path / ".git/foreplan")
    return tmp_path


def store_of(folder):
    return closing(open_store(settings.load(folder, {})))


def pay(project, to, amount, **options):
    return project.run(Path("plans/pay.md"), {"to": to, "amount": amount}, **options)


@pytest.mark.parametrize("spell", [str, float, Decimal, lambda text: f"{Decimal(text):.3f}"])
def test_the_same_inputs_name_the_same_run_however_they_are_spelt(typed, spell):
    for to in ("done", "long", "open", "lost"):
        assert pay(typed, to, spell(AMOUNTS[to])).run == RUNS[to]
    assert typed.run(Path("plans/pay.md"), {"to": "done"}).run == RUNS["done"]
    assert lines(Path("ledger")) == []


def test_a_confirmation_and_an_open_gate_still_hold(typed):
    typed.answer(RUNS["open"], "pay", True)
    assert [typed.resume(RUNS[to]).state for to in ("confirmed", "open")] == ["done", "done"]
    assert [line.split()[0] for line in lines(Path("ledger"))] == ["confirmed", "open"]


def test_a_call_that_is_made_again_has_the_key_that_it_had(typed):
    assert typed.resume("book").steps["book"].output == KEYS["book"]
    assert typed.resume(RUNS["lost"]).steps["pay"].state == "in_doubt"
    typed.resolve(RUNS["lost"], "pay", "retry")
    typed.resume(RUNS["lost"])
    assert lines(Path("ledger")) == [f"lost {KEYS['lost']}"]


@pytest.mark.parametrize("to", ["done", "long", "lost"])
def test_a_policy_counts_the_calls_that_were_made_or_are_in_doubt(typed, to):
    assert "max_calls" in pay(typed, to, AMOUNTS[to], again=True).steps["pay"].reason
    assert pay(typed, to, "55.55").prompts[0].kind == "confirm"


def test_a_large_output_and_a_log_are_whole(typed):
    assert typed.status("export").steps["export"].output == "row\n" * 100_000
    with store_of(Path()) as store:
        assert "no reply" in store.read_log(RUNS["lost"], "pay")
        states = ["done", "done", "interrupted", "waiting", "waiting", "interrupted", "waiting"]
        assert [summary.state for summary in store.summaries()] == states


def test_it_is_migrated_as_it_moves_under_git(typed):
    subprocess.run(["git", "init", "-q"], check=True)
    with Project() as project:
        assert pay(project, "done", "12.5").run == RUNS["done"]
    assert not Path(".foreplan").exists() and not Path("ledger").exists()


@pytest.mark.parametrize("step", range(len(migration.STEPS)))
def test_a_kill_in_mid_migration_changes_nothing(typed, step):
    before = dump(Path(".foreplan"))
    code = f"""
        import os, foreplan
        from foreplan.journal.sqlite import migration
        def die(store, projects):
            store._db.cache_flush()
            os.kill(os.getpid(), {signal.SIGKILL:d})
        migration.STEPS.insert({step + 1}, die)
        foreplan.Project().runs()
    """
    assert python(Path(), code).wait() == -signal.SIGKILL
    assert dump(Path(".foreplan")) == before
    assert len(typed.status("export").steps["export"].output) == 400_000


def test_processes_that_upgrade_at_once_all_see_every_run(typed):
    processes = [python(Path(), "import foreplan; exit(len(foreplan.Project().runs()))") for _ in range(3)]
    assert [process.wait() for process in processes] == [7] * 3


def test_it_waits_for_an_older_foreplans_live_run(typed, monkeypatch):
    before, lock = dump(Path(".foreplan")), Path(".foreplan/locks", slug("book"))
    lock.parent.mkdir()
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        waiter = python(Path(), "import foreplan; foreplan.Project().runs()", stderr=subprocess.PIPE)
        assert "Waiting: an older Foreplan is running book" in waiter.stderr.readline()
        monkeypatch.setattr(database, "UPGRADE_SECONDS", -1)
        with pytest.raises(ForeplanError, match="Let that run end"):
            typed.runs()
        assert dump(Path(".foreplan")) == before
    waiter.communicate()
    assert (waiter.returncode, dump(Path(".foreplan"))[0]) == (0, (2,))


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO events VALUES ('book', 99, 'Noted', '{}')",
        "INSERT INTO runs VALUES ('new', 'new', NULL, NULL)",
        "INSERT INTO verdicts (digest, path, body) VALUES ('d', NULL, '{}')",
    ],
)
def test_an_older_foreplan_that_is_still_connected_can_write_nothing(typed, statement):
    typed.runs()
    with pytest.raises(sqlite3.Error):
        sql(Path(".foreplan"), statement)


def test_one_damaged_run_is_refused_alone_and_its_calls_still_count(typed):
    sql(Path(".foreplan"), f"DELETE FROM events WHERE run = '{RUNS['done']}' AND number = 2")
    with pytest.raises(ForeplanError, match="damaged"):
        typed.status(RUNS["done"])
    assert "max_calls" in pay(typed, "done", "12.50", id="another").steps["pay"].reason


@pytest.mark.parametrize("first", ["shop", "blog", "."])
def test_each_run_and_approval_goes_to_its_project_whoever_upgrades(repository, first):
    with store_of(repository / first) as store:
        store.create()
    with Project(repository / "shop") as shop, Project(repository / "blog") as blog:
        assert (shop.runs(), blog.runs()) == (["deploy", "release"], ["deploy", "post"])
        assert shop.resume("release").state == blog.run(repository / "blog/post.md").state == "done"
        assert blog.run(repository / "blog/release.md").prompts[0].kind == "confirm"
    assert [lines(repository / name / "effects") for name in ("shop", "blog")] == [["release"], []]
    with store_of(repository / "blog") as blog, store_of(repository) as top:
        assert (blog.read_log("post", "go"), top.read_log("post", "go"), top.runs()) == ("posted\n", "", [])


def test_a_run_that_either_project_may_have_made_goes_on_only_once_it_is_assigned(repository):
    with Project(repository / "shop") as shop, Project(repository / "blog") as blog:
        for project, name in ((shop, "shop"), (blog, "blog")):
            for act in (
                lambda: project.resume("deploy"),  # noqa: B023
                lambda: project.cancel("deploy"),  # noqa: B023
                lambda: project.run(repository / name / "deploy.md"),  # noqa: B023
            ):
                with pytest.raises(ForeplanError, match=r"(?s)blog and shop.*foreplan assign deploy"):
                    act()
        cli = Cli(repository / "shop")
        assert "may be another project's" in cli("status").out
        assert cli("assign", "--all", "--json").json == {"assigned": ["deploy"]}
        with store_of(repository / "shop") as store:
            assert store.decision(store.summary("deploy").digest).kind == "approved"
        assert shop.resume("deploy").state == "done"
        assert blog.run(repository / "blog/deploy.md").prompts[0].kind == "plan"
    assert [lines(repository / name / "effects") for name in ("shop", "blog")] == [["deploy"], []]


@pytest.mark.parametrize("change", ["edited", "deleted", "on another branch"])
def test_an_unfinished_run_whose_file_has_changed_is_given_to_nobody(repository, change):
    file = repository / "shop/release.md"
    if change == "on another branch":
        for words in ("add -A", "commit -qm Start", "rm -rq shop", "commit -qm Drop"):
            subprocess.run(
                f"git -c user.name=t -c user.email=t@t {words}".split(), cwd=repository, check=True
            )
        (repository / "blog/deploy.md").unlink()
    elif change == "deleted":
        file.unlink()
    else:
        file.write_text(file.read_text().replace("echo", "echo the"))
    with Project(repository / "blog") as blog, pytest.raises(ForeplanError, match=r"shop\n.*assign release"):
        blog.resume("release")


def test_a_service_that_is_its_repositorys_only_project_keeps_its_runs(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    restore("format-1-typed", tmp_path / "backend", state := tmp_path / ".git/foreplan")
    sql(state, "UPDATE runs SET path = NULL; UPDATE verdicts SET body = json_set(body, '$.path', NULL)")
    with Project(tmp_path) as top, pytest.raises(ForeplanError, match="assign"):
        top.resume(RUNS["confirmed"])
    monkeypatch.chdir(tmp_path / "backend")
    with Project() as backend:
        assert backend.resume(RUNS["confirmed"]).state == "done"
        assert pay(backend, "new", "1").prompts[0].kind == "confirm"


def test_the_guard_against_repeats_knows_its_runs(typed, tmp_path):
    copy = tmp_path / "copy.md"
    copy.write_text((tmp_path / "plans/pay.md").read_text().replace("Pay an invoice", "Settle up"))
    with Project(tmp_path, policy=[]) as project:
        project.approve(copy)
        for to, amount in [("done", "12.5"), ("lost", "100"), ("long", "0.1000000000000000000001")]:
            with pytest.raises(ForeplanError, match=f"(?s)would repeat.*status {RUNS[to]}"):
                project.run(copy, {"to": to, "amount": amount})


# 0.1.0 ordered approvals, rejections and runs by their times.
FILE, RUN = Path("plans/pay.md"), RUNS["open"]
BEFORE, AFTER = -100, 100  # seconds from the sample's first approval, soon after which the run began


@pytest.fixture
def unopened(tmp_path, monkeypatch):
    restore("format-1-typed", tmp_path, tmp_path / ".foreplan")
    monkeypatch.chdir(tmp_path)


def said(kind, when):
    """Add a verdict on the file as it stands, in the old format and in the order of time."""
    plan = Plan.load(FILE)
    with closing(sqlite3.connect(".foreplan/journal.db")) as db, db:
        first = json.loads(db.execute("SELECT body FROM verdicts WHERE id = 1").fetchone()[0])
        body = first | {"kind": kind, "digest": plan.digest, "at": first["at"] + when, "why": "not now"}
        db.execute(
            "INSERT INTO verdicts VALUES (?, ?, ?, ?)", (when, plan.digest, str(FILE), json.dumps(body))
        )
        db.execute("INSERT OR IGNORE INTO plans VALUES (?, ?)", (plan.digest, plan.text))


@pytest.mark.parametrize(
    ("verdicts", "awaited"),
    [
        ([("rejected", BEFORE)], "confirm"),
        ([("rejected", AFTER)], "plan"),
        ([("rejected", AFTER), ("approved", AFTER + 1)], "confirm"),
    ],
)
def test_a_rejection_stops_only_a_run_that_was_approved_before_it(unopened, verdicts, awaited):
    for verdict in verdicts:
        said(*verdict)
    assert Project().resume(RUN).prompts[0].kind == awaited


def test_a_rejection_after_the_upgrade_stops_an_older_run(unopened):
    (project := Project()).reject(FILE, "not now")
    assert "not now" in project.resume(RUN).reason


@pytest.mark.parametrize(("when", "version"), [(BEFORE, 1), (AFTER, 2)])
def test_an_approved_edit_revises_the_version_that_a_run_had_then(unopened, when, version):
    FILE.write_text(FILE.read_text().replace("Send the money", "Send it"))
    said("approved", when)
    assert Project().resume(RUN).version == version
