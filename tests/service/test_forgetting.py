"""Values are planted wherever a run can hold one, and then looked for in every byte that Foreplan keeps.

Each starts with "canary": a shorter mark turns up by chance in random keys, such as that of pg_dump.
"""

import hashlib
import json
import re
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest
from support.repos import make_repo
from support.runs import go, plan, python, step
from support.scripted import writer

from foreplan import Context, Decision, ForeplanError, Project, tool
from foreplan.core.hashing import fingerprint
from foreplan.journal.branches import Branch, FollowUp
from foreplan.journal.folder import OWN_FILES
from foreplan.journal.sql.tables import SCHEMA
from foreplan.testing import ScriptedPlanner

sqlite = pytest.mark.parametrize("shop", ["sqlite"], indirect=True)
ONCE_EACH = [{"tool": "pay", "max_calls": 1, "same": ["to"]}]
paid, released, entered = [], threading.Event(), threading.Event()


def take_back(to: str) -> None:
    paid.remove(to)


@tool(undo=take_back)
def pay(to: str, ctx: Context, size: int = 1) -> str:
    ctx.log(f"paying {to}")
    paid.append(to)
    return f"paid {to} " * size


@tool
def lose() -> None:
    raise ConnectionError("the line dropped")


@tool(effect="read")
def hold() -> None:
    entered.set()
    released.wait(60)


@pytest.fixture(autouse=True)
def afresh():
    paid.clear()
    entered.clear()
    released.clear()


def paying(title="Pay"):
    return plan(step("a", "pay", args={"to": "{{ inputs.to }}"}), inputs=[{"name": "to"}], title=title)


def refused(match):
    return pytest.raises(ForeplanError, match=match)


def rows(shop, state):
    """The number of rows in each shared table."""
    tables = re.findall(r"CREATE TABLE (?:IF NOT EXISTS )?(\w+)", SCHEMA)
    sql = " UNION ALL ".join(f"SELECT count(*) FROM {'foreplan.' * bool(shop.server)}{it}" for it in tables)
    if shop.server:
        return dict(zip(tables, map(int, shop.server.sql(shop.database, sql).split()), strict=True))
    with closing(sqlite3.connect(state / "journal.db")) as db:
        return dict(zip(tables, (count for (count,) in db.execute(sql)), strict=True))


def stored(shop, state):
    """Every file's name and bytes, and all of the database."""
    found = {
        str(it): str(it).encode() + (it.read_bytes() if it.is_file() else b"") for it in state.rglob("*")
    }
    if shop.server:
        dump = [shop.server.bin / "pg_dump", shop.server.url(shop.database)]
        text = subprocess.run(dump, capture_output=True, check=True).stdout
        found["postgres"] = text + b"".join(
            bytes.fromhex(it.decode()) for it in re.findall(rb"\\x(\w+)", text)
        )
    return found


def holding(found, needles):
    return sorted(
        (place, it) for place, data in found.items() for it in needles if it.encode() in data.lower()
    )


def test_no_byte_of_a_forgotten_run_is_left(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("FOREPLAN_STATE", str(state := tmp_path / "state"))
    make_repo(shop.folder, {"base.txt": "base\n"})
    whole = plan(
        step("each", "pay", for_each="['canaryitem']", args={"to": "{{ item }}", "size": 30_000}),
        step("gate", "pay", args={"to": "{{ inputs.to }}"}, confirm=True, uses=["bank"]),
        step("ask", ask="canaryquestion", title="canarytitle"),
        step("wait", wait="1d", signal="canarysignal"),
        step("child", role="planner", instructions="canaryinstructions"),
        step(
            "say",
            run='echo "canaryprinted $TO"',
            args={"TO": "{{ inputs.to }}"},
            check=["echo canarychecked"],
        ),
        writer("code", run="echo canaryfile > code.txt"),
        inputs=[{"name": "to"}],
        goal="canarygoal",
        output="{{ steps.gate }}",
    )
    child = plan(step("inner", "pay", args={"to": "canarychild"}))
    planner = ScriptedPlanner(whole.model_copy(update={"goal": "canarydraft"}), whole, child)
    policy = [*ONCE_EACH, {"tool": "pay", "max_calls": 9}]
    project = shop.open(tools=[pay], planner=planner, policy=policy, environments={"live": {}})
    file = project.draft("canarywish", shop.folder / "job.md").path
    project.reject(file, "canaryreason")
    project.redraft(file, "canaryfeedback")
    given = {"to": "canaryinput"}
    project.try_checks(file, given, env="live")
    project.approve(file, env="live", inputs=given)
    id = project.run(file, given, env="live", every="month").run
    project.answer(id, "gate", True, by="ann")
    project.answer(id, "ask", "canaryanswer", by="bob")
    project.signal(id, "canarysignal", {"canarykey": "canarydata"})
    project.approve(shop.folder / "plans" / id / "child.md", by="cy")
    done = project.resume(id)
    assert done.state == "done", done.reason
    journal = project._components.journal
    with journal.transaction():
        journal.save_branch(Branch(name=done.branch, stopped="canaryshipping"))
        journal.add_follow_up(
            FollowUp(branch=done.branch, path="more.md", digest="", remarks=["canaryremark"])
        )
    project.approve(paying("canarybatch"), env="live")
    table = shop.write("rows.csv", "to,note\ncanaryrow,canarycell\n")
    (row,) = project.batch(paying("canarybatch"), table, env="live").rows
    unfinished = plan(step("a", "pay", args={"to": "canarycancelled"}, confirm=True))
    project.approve(unfinished, env="live")
    project.cancel(project.run(unfinished, id="third", env="live").run, "canarywhy")

    # Hashes without a key, from which a value could be guessed.
    hashes = [fingerprint(it)[:10] for it in (given, {"to": "canaryrow"}, "canarycell")]
    hashes.append(hashlib.sha256(json.dumps(["live", "canaryinput"]).encode()).hexdigest()[:32])
    before = stored(shop, state)
    assert {it for _, it in holding(before, hashes)} == set(hashes)
    # So that a new table or folder can't go unsearched, each has to be filled here, or be excused.
    assert [table for table, count in rows(shop, state).items() if not count] == [
        "claims"
    ]  # ended runs hold none
    if not shop.server:
        assert OWN_FILES - {it.name for it in state.iterdir()} <= {
            "flights",
            "threads",
            "locks",
            ".gitignore",
        }  # of live attempts

    forgotten = project.forget(id, row.run, "third@live", by="dee")
    assert holding(stored(shop, state), ["canary" + it for it in planted(before)] + hashes) == []
    assert not [*(shop.folder / "plans").rglob("*")]
    remains = "\n".join(forgotten.remains)
    for kept in ("job.md", "rows.csv", f"refs/heads/{done.branch}", "third", "backups"):
        assert kept in remains
    log = [(it.step, it.text) for it in project.log(forgotten.runs[id]).entries]
    assert {("gate", "ann confirmed it"), ("ask", "bob answered"), (None, "dee had it forgotten")} <= set(log)
    assert any(text.startswith("cy approved the version") for _, text in log)
    assert project.run(file, given, env="live", every="month").run == forgotten.runs[id]
    assert project.report().to_dict() and len(project.overview().runs) == 3


def planted(found):
    words = {it.decode() for data in found.values() for it in re.findall(rb"canary([a-z]{3,})", data)}
    assert words >= {"item", "input", "answer", "data", "child", "printed", "goal", "draft", "reason", "why"}
    return {it for it in words if len(it) > 3 or it in ("key", "row", "why")}


def test_policies_and_the_guard_still_count_what_was_forgotten(shop):
    project, ann = shop.open(tools=[pay], policy=ONCE_EACH), {"to": "Ann"}
    first = go(project, paying(), inputs=ann).run
    go(project, paying(), inputs={"to": "bob"}, id="chosen")
    stub = project.forget(first, "chosen").runs[first]
    assert stub != first and project.lookup(first) is None
    with refused(f"Its stub is {stub}"):
        project.status(first)

    again = project.run(paying(), ann)
    assert (again.run, again.state, again.joined, again.forgotten) == (stub, "done", "ended", True)
    assert "has already been called once" in project.run(paying(), {"to": " ANN"}, id="x").steps["a"].reason
    later = shop.open(tools=[pay], policy=[{"tool": "p*", "max_calls": 1, "same": ["size", "to"]}])
    assert later.run(paying(), ann, id="y").state == "failed"  # a policy that is new since
    with refused("would repeat step"):
        go(shop.open(tools=[pay]), paying("A copy"), inputs=ann)
    with refused("other inputs"):
        project.run(paying(), {"to": "cy"}, id="chosen")
    assert project.run(paying(), {"to": "bob"}, id="chosen").joined == "ended"
    assert paid == ["Ann", "bob"]

    unlimited = shop.open(tools=[pay])  # its approval stands, though its plan was erased
    second = unlimited.run(paying(), ann, again=True)
    assert second.state == "done" and unlimited.forget(second.run).runs[second.run] != stub


def test_a_forgotten_run_cannot_be_undone_and_an_unfinished_one_is_not_forgotten(shop):
    project = shop.open(tools=[pay])
    go(project, paying(), inputs={"to": "ann"}, id="r")
    go(project, plan(step("a", ask="Well?")), id="open")
    with refused("cannot forget run open: it has not ended"):
        project.forget("r", "open")
    assert project.forget("r", dry_run=True).runs == {"r": "r"} and project.status("r").steps
    project.forget("r")
    for act in (project.undo, project.preview_undo, project.ship, lambda id: project.redo(id, "a")):
        with refused("had run r forgotten"):
            act("r")
    assert project.forget("r").runs == {"r": "r"} and paid == ["ann"]


@sqlite
def test_what_other_runs_use_stays(shop):
    project, file = shop.open(tools=[pay]), shop.folder / "pay.md"
    paying().save(file)
    project.decide(file, Decision(False, "cy", "canarydebts"), inputs={"to": "ann"})
    project.approve(file, inputs={"to": "ann"})
    project.approve(file, inputs={"to": "bob"})
    one, other = (project.run(file, {"to": to}).run for to in ("ann", "bob"))
    assert "plans that other runs use" in str(project.forget(one).remains)
    assert not holding(stored(shop, shop.folder / ".foreplan"), ["canarydebts"])
    assert shop.open(tools=[pay]).undo(other).state == "undone"
    assert [project.approval(file, inputs={"to": to}).state for to in ("ann", "cy")] == [
        "approved",
        "awaited",
    ]
    project.forget(other)
    assert shop.open(tools=[pay]).show(file).diff is None


@sqlite
def test_runs_that_share_a_branch_are_forgotten_together(shop):
    make_repo(shop.folder, {"base.txt": "base\n"})
    more = plan(writer("b", run="echo b > b.txt"))
    project = shop.open(planner=ScriptedPlanner(more))
    go(project, plan(writer("a", run="echo a > a.txt")), id="first")
    second = go(project, project.followup("first", "more").draft.path).run
    with refused(f"shares its branch with {second}"):
        project.forget("first")
    assert list(project.forget(older_than="0s").runs) == ["first", second]


@sqlite
def test_a_run_whose_effect_is_in_doubt_is_kept(shop):
    project = shop.open(tools=[lose])
    go(project, plan(step("a", "lose")), id="r")
    project.cancel("r")
    with refused("cannot forget run r"):
        project.forget("r")
    assert project.forget(older_than="0s").runs == {}
    project.resolve("r", "a", "failed")
    assert project.forget("r").runs == {"r": "r"}


def test_rows_are_neither_repeated_nor_mistaken_once_forgotten(shop):
    project = shop.open(tools=[pay])
    project.approve(paying())
    table = shop.write("rows.csv", "to,month\nann,may\nbob,may\n")
    project.batch(paying(), table)
    assert len(project.forget(older_than="0s").runs) == 2
    assert [row.outcome for row in project.batch(paying(), table).rows] == ["ended_before"] * 2
    with refused('differs only in the column "month"'):
        project.batch(paying(), shop.write("rows.csv", "to,month\nann,june\n"))
    assert sorted(paid) == ["ann", "bob"]


def test_rows_that_no_remembered_run_has_do_not_stay(shop):
    project = shop.open(tools=[pay])
    project.approve(paying())
    project.batch(paying(), [{"to": "zanzibar"}])
    project.forget(older_than="0s")
    grown = project.batch(paying(), [{"to": "zanzibar"}, {"to": "bob"}])
    assert [row.outcome for row in grown.rows] == ["ended_before", "run_now"]
    project.approve(renamed := paying("The same work"))
    assert "bob" in project.batch(renamed, [{"to": "bob"}]).rows[0].error  # refused, so it has no run
    project.forget(older_than="0s")
    assert holding(stored(shop, shop.folder / ".foreplan"), ["zanzibar", '"bob"']) == []
    assert paid == ["zanzibar", "bob"]


def test_an_age_lists_the_failed_runs_that_it_leaves(shop):
    project = shop.open(tools=[pay], policy=ONCE_EACH)
    for id in ("first", "second"):
        go(project, paying(), inputs={"to": "ann"}, id=id)
    done = project.forget(older_than="0s")
    assert list(done.runs) == ["first"] and done.kept["second"].endswith("foreplan cancel second")
    project.cancel("second")
    assert list(project.forget(older_than="0s").runs) == ["second"]


@sqlite
def test_without_its_key_the_journal_refuses_rather_than_repeat(shop):
    project = shop.open(tools=[pay])
    project.forget(go(project, paying(), inputs={"to": "ann"}).run)
    (shop.folder / ".foreplan/variables.key").unlink()
    with refused("Restore variables.key"):
        shop.open(tools=[pay]).run(paying(), {"to": "ann"})


def test_the_commands(shop):
    go(shop.open(tools=[pay]), paying(), inputs={"to": "ann"}, id="r")
    assert "would erase 1 run for good: r" in shop("forget", "r", code=2)
    assert "has no unit" in shop("forget", "--older-than", "90", "--yes", code=2)
    assert "is not an age" in shop("forget", "--older-than", "old", "--yes", code=2)
    assert "name the runs" in shop("forget", "--yes", code=2)
    assert "Forgot 0 runs" in shop("forget", "--older-than", "90d")
    assert "Copied 1 run" in shop("backup", "copy")
    assert "a backup replaces nothing" in shop("backup", "copy", code=2)
    assert shop("forget", "--older-than", "0s", "--yes", "--json")["runs"] == {"r": "r"}
    for words in (
        ["status"],
        ["status", "r"],
        ["log", "r"],
        ["show", "r"],
        ["receipts", "r"],
        ["report", "r"],
    ):
        assert "ann" not in shop(*words).replace("lann", "")
    assert "forgotten" in shop("undo", "r", code=2)


def test_a_backup_of_live_runs_is_a_whole_journal(shop, monkeypatch, tmp_path):
    project = shop.open(tools=[pay, hold], policy=ONCE_EACH)
    project.forget(go(project, paying(), inputs={"to": "ann"}).run)
    live = plan(step("a", "pay", args={"to": "bob", "size": 40_000}), step("b", "hold", needs=["a"]))
    runner = threading.Thread(target=go, args=(project, live), kwargs={"id": "live"})
    runner.start()
    try:
        assert entered.wait(60)
        project.log("live", "a")
        made = project.backup(tmp_path / "copy")
        with refused("has not ended"):
            project.forget("live")
        assert project.forget(older_than="0s").runs == {}  # which rewrites the file under the live run
    finally:
        released.set()
        runner.join()
    assert project.status("live").state == "done"
    assert made.runs == 2 and (tmp_path / "copy").stat().st_mode & 0o077 == 0

    monkeypatch.setenv("FOREPLAN_STATE", made.path)
    if shop.server:
        monkeypatch.setenv("FOREPLAN_JOURNAL", shop.server.url(shop.server.database()))
    with Project(shop.folder, tools=[pay, hold], policy=ONCE_EACH) as restored:
        assert not shop.server or restored.migrate() == 2
        assert restored.status("live").state == "interrupted"
        assert len(restored.resume("live").steps["a"].output) == 9 * 40_000
        assert "paying bob" in restored.watch("live").printed("a")
        assert [restored.run(paying(), {"to": to}, id=to).state for to in ("ann", "bob")] == ["failed"] * 2
    assert paid == ["ann", "bob"]


def test_an_answer_never_goes_by_what_its_project_saw_of_a_forgotten_run(shop):
    file = shop.write("ask.md", "# Ask\n\n## Steps\n\n### a: A\n- ask: A?\n\n### b: B\n- ask: B?\n")
    mine, other = shop.open(), shop.open()
    other.approve(file)
    run = other.run(file).run
    mine.answer(run, "a", "first")
    other.cancel(run)
    other.forget(run)
    with pytest.raises(ForeplanError, match="forgotten"):
        mine.answer(run, "b", "second")


def test_an_answer_sees_those_that_others_gave_since_the_last(shop):
    file = shop.write("ask.md", "# Ask\n\n## Steps\n\n### a: A\n- ask: A?\n\n### b: B\n- ask: B?\n")
    mine, other = shop.open(), shop.open()
    other.approve(file)
    run = other.run(file).run
    mine.answer(run, "a", "mine")
    other.answer(run, "b", "theirs")
    with pytest.raises(ForeplanError):
        mine.answer(run, "b", "mine")
    assert [step.output for step in other.resume(run).steps.values()] == ["mine", "theirs"]


class TestPlansThatNeverRan:
    def drafted(self, shop):
        drafts = [
            plan(step("a", "pay", args={"to": to}), goal="canarygoal")
            for to in ("canaryfirst", "canarysecond")
        ]
        project = shop.open(tools=[pay], planner=ScriptedPlanner(*drafts))
        file = project.draft("pay canarygoal").path
        project.redraft(file, "canaryfeedback")
        project.reject(file, "canaryreason")
        return project, file

    @pytest.mark.parametrize("by_age", [True, False])
    def test_no_byte_is_left(self, shop, by_age):
        (project, file), state = self.drafted(shop), shop.folder / ".foreplan"
        assert (
            len({it for _, it in holding(stored(shop, state), ["canarygoal", "canaryfirst", "canaryreason"])})
            == 3
        )
        assert not project.forget(older_than="1h").plans
        chosen = ["--older-than", "0s"] if by_age else [file]
        assert "would erase 2 plans that never ran" in shop("forget", *chosen, code=2)
        assert "Forgot 2 plans that never ran" in shop("forget", *chosen, "--yes")
        assert not holding(stored(shop, state), ["canary"])
        assert "rejected" in project.run(file).reason

    def test_an_approval_outlives_its_plan_and_the_inputs_that_it_names(self, shop):
        project, unused = shop.open(tools=[pay]), paying("Other")
        used = plan(step("a", "pay", args={"to": "{{ inputs.to }}"}, confirm=True), inputs=[{"name": "to"}])
        for work, to in ((used, "kim"), (used, "canaryperson"), (unused, "canaryperson")):
            project.approve(work, inputs={"to": to})
        project.run(used, {"to": "kim"}, id="waits")
        assert project.forget(older_than=0).plans == [unused.digest]
        assert not holding(stored(shop, shop.folder / ".foreplan"), ["canary"])
        project.answer("waits", "a", True)
        states = [project.run(unused, {"to": to}).state for to in ("canaryperson", "lee")]
        assert (project.resume("waits").state, states) == ("done", ["done", "waiting"])


def test_forgetting_waits_for_another_writers_checkpoint(tmp_path, monkeypatch):
    project, journal = Project(tmp_path), tmp_path / ".foreplan/journal.db"
    run = go(project, plan(step("a", value="1"))).run
    hold = """
        import fcntl, sys
        fcntl.lockf(file := open(sys.argv[1], "r+"), fcntl.LOCK_EX, 1, 121)
        input("held\\n")
    """
    with closing(sqlite3.connect(journal)) as db:
        db.execute("SELECT * FROM runs").fetchall()  # keeps the WAL, whose byte 121 is the checkpoint's lock
        with python(tmp_path, hold, f"{journal}-shm", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            monkeypatch.setattr("foreplan.journal.sqlite.upkeep.time.sleep", lambda _: other.kill())
            assert list(project.forget(run).runs) == [run]
