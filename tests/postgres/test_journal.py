"""Replicas as one project, the ways in which a server is set up, and moving a journal to it."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.cli import Cli
from support.runs import go, plan, states, step, wait_until

from foreplan import Context, Decision, ForeplanError, Plan, Project, tool
from foreplan.core import events as ev
from foreplan.journal.branches import Branch
from foreplan.journal.starts import Batch, Scope
from foreplan.plan.model import Input
from foreplan.project.batches.recording import BatchDraft
from foreplan.project.naming import Request
from foreplan.project.rows import given_rows

ODD = {"text": "a\0b \\x00 é", "large": "x" * 300_000}


@tool(effect="once")
def pay(to: str, ctx: Context) -> dict:
    ctx.log("paying\0now")
    return ODD


def paying(to="ann", **fields):
    return plan(step("a", "pay", args={"to": to}, **fields))


ONCE_EACH = [{"tool": "pay", "max_calls": 1, "same": ["to"]}]


def git(folder, *words):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True)


def test_checkouts_anywhere_are_one_project_and_share_no_disk(site, monkeypatch):
    monkeypatch.setenv("PGHOST", "a variable that runs keep a hash of")
    git(site.checkout("repository"), "init")
    (site.checkout("repository/shop") / "foreplan.toml").touch()
    first, second = site.project("repository/shop", tools=[pay]), site.project("image", tools=[pay])
    first.approve(paying(confirm=True), by="ann")
    assert second.run(paying(confirm=True), id="r").state == "waiting"
    first.answer("r", "a", True, by="bob")
    assert first.resume("r").state == "done"
    assert second.status("r").steps["a"].output == ODD
    assert "paying\0now" in second.watch("r").printed("a")
    assert not [*site.folder.rglob("journal.db"), *site.folder.rglob("blobs"), *site.folder.rglob("logs")]
    assert site.project("other", journal=f"{site.url}#blog").runs() == []
    assert second.lookup("r\0more") is None


def test_an_answer_from_elsewhere_reaches_a_live_run(site):
    gate = threading.Event()
    tools = [pay, tool(name="slow", effect="read")(lambda: gate.wait())]
    owner, other = site.project(tools=tools), site.project("there")
    work = plan(step("a", "pay", args={"to": "ann"}, confirm=True), step("b", "slow"))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(go, owner, work, id="r")
        try:
            wait_until(other.inbox)
            other.answer("r", "a", True, by="bob")
            wait_until(lambda: states(other.status("r")) == {"a": "done", "b": "running"})
        finally:
            gate.set()
    assert result.result().state == "done"


def test_a_policy_holds_across_replicas(site):
    first, second = (site.project(name, tools=[pay], policy=ONCE_EACH) for name in "ab")
    assert [go(it, paying(), id=id).state for it, id in ((first, "x"), (second, "y"))] == ["done", "failed"]


def overlap(site, journal, first, second):
    """Has `second` begin while the transaction of `first` is open. Gives what `second` does."""
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with ThreadPoolExecutor() as pool:
        with journal.transaction():
            first()
            journal.count()  # which sends all that has been written
            other = pool.submit(second)
            wait_until(lambda: other.done() or int(site.sql(f"{waiting} AND datname = current_database()")))
        return other.result()


class TestProjectsAtTheSameMoment:
    @pytest.fixture
    def journal(self, site):
        return site.project(tools=[pay])._components.journal

    @pytest.fixture
    def blog(self, site):
        blog = site.project("blog", journal=f"{site.url}#blog", tools=[pay])
        blog.approve(paying(), by="ann")
        return blog

    def test_each_starts_a_run_with_the_same_id(self, site, journal, blog):
        start = ev.RunStarted(digest=paying().digest, nonce="n")
        ours, theirs = lambda: journal.add_run("r", "r", None, start), lambda: blog.run(paying(), id="r")
        assert overlap(site, journal, ours, theirs).state == "done"
        assert len(journal.events("r")) == 1

    def test_each_records_a_batch(self, site, journal, blog):
        blog.approve(work := paying("{{inputs.to}}").model_copy(update={"inputs": (Input(name="to"),)}))
        batch = Batch(key="k", digest=work.digest, path=None, source=None, again=False, scope=Scope())
        ours, theirs = lambda: journal.add_batch(batch, []), lambda: blog.batch(work, [{"to": "ann"}])
        assert overlap(site, journal, ours, theirs).batch == "batch/2"

    def test_one_forgets_the_plan_that_the_other_starts(self, site, journal, blog):
        go(site.projects[0], paying(), id="old")
        ours, theirs = lambda: journal.forget(journal.load("old"), "ann"), lambda: blog.run(paying(), id="r")
        overlap(site, journal, ours, theirs)
        assert site.project("later", journal=f"{site.url}#blog").status("r").state == "done"


def test_runs_that_end_at_once_are_all_counted_and_none_waits(site):
    ours, theirs = (site.project(name, tools=[pay]) for name in "ab")
    go(ours, paying(), id="first")
    go(ours, paying(confirm=True), id="ours")
    go(theirs, paying("bob", confirm=True), id="theirs")
    stores = [it._components.journal for it in (ours, theirs)]
    leases = [stores[0].own("ours"), stores[1].own("theirs")]
    with stores[0].turn(), stores[1].turn():
        for store, id in zip(stores, ("ours", "theirs"), strict=True):
            store.append(store.load(id), ev.RunStopped(state="cancelled"))
            assert store.count(ended=True) == 2
    assert ours.overview(last=0).older == 3
    for lease in leases:
        lease.release()


def test_whoever_has_lost_a_branch_cannot_save_it(site):
    ours, theirs = (site.project(name)._components.journal for name in "ab")
    lease = ours.own_branch("work")
    site.sql("DELETE FROM foreplan.tenures")  # as a takeover does
    with theirs.transaction():
        theirs.save_branch(Branch(name="work", pushed="new"))
    with pytest.raises(ForeplanError, match="another has taken over"), ours.transaction():
        ours.save_branch(Branch(name="work", pushed="old"))
    lease.release()
    assert theirs.branch("work").pushed == "new"


def test_many_first_uses_at_once_make_the_tables_once_and_beside_the_users_own(site):
    site.sql("CREATE TABLE events (theirs text)")
    urls = [f"{site.url}&application_name=r{n}" for n in range(5)]
    projects = [site.project(f"r{n}", journal=url, tools=[pay]) for n, url in enumerate(urls)]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda project: project.approve(paying(), by="ann"), projects))
    assert site.sql("SELECT count(*) FROM foreplan.journal") == "1"
    assert projects[0].run(paying()).state == "done" and site.sql("SELECT count(*) FROM events") == "0"


def test_a_new_journal_finds_a_run_without_reading_the_others(site):
    """It has no statistics yet, by which to choose an index."""
    with site.project(tools=[pay]) as project:
        project.approve(paying(), by="ann")
        for n in range(40):
            project.run(paying(), id=f"r{n}")
    others = """SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'foreplan'"""
    site.sql(others.replace("*", "pg_terminate_backend(pid)"))  # a session reports its reads as it ends
    wait_until(lambda: site.sql(others) == "0")
    read = """SELECT seq_tup_read + (
        SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'runs')
        FROM pg_stat_user_tables WHERE relname = 'runs'"""
    assert 40 < int(site.sql(read)) < 40 * 15


def test_a_newer_format_is_refused(site):
    site.project(journal=site.linked).migrate()
    site.sql("UPDATE foreplan.journal SET format = 99")
    with pytest.raises(ForeplanError, match="written by a newer Foreplan"):
        site.project().runs()


def test_a_role_that_cannot_create_tables_works_once_they_are_made(site):
    role = f"role_{site.database}"
    site.sql(f"CREATE ROLE {role} LOGIN")
    project = site.project(journal=site.link.url(site.database, role), tools=[pay], policy=ONCE_EACH)
    with pytest.raises(ForeplanError, match=r'permission denied.*\n.*"foreplan migrate"'):
        project.approve(paying(), by="ann")
    assert site.project("admin").migrate() is None
    manual = (Path(__file__).parents[2] / "docs/many-machines.md").read_text()
    site.sql("".join(line for line in manual.splitlines() if line.startswith("GRANT")).replace("app", role))
    assert go(project, paying(uses=["bank"]), id="r").state == "done"
    assert "paying" in project.watch("r").printed("a")


@pytest.fixture
def pooler(site):
    """The address of pgbouncer, which lends one of two sessions to each transaction."""
    folder = site.server.folder
    program = Path(os.environ["FOREPLAN_TEST_POSTGRES"], "pgbouncer")
    (folder / "users").write_text('"postgres" ""\n')
    (folder / "pooler.ini").write_text(
        f"[databases]\n* = host={folder}\n[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
        f"auth_type = trust\nauth_file = {folder}/users\npool_mode = transaction\ndefault_pool_size = 2\n"
        "min_pool_size = 2\nserver_round_robin = 1\n"
    )
    user = "nobody" if os.geteuid() == 0 else None
    with subprocess.Popen([program.resolve(), "-q", "pooler.ini"], cwd=folder, user=user) as process:
        try:
            wait_until((folder / ".s.PGSQL.6432").exists)
            yield f"{site.url}&port=6432"
        finally:
            process.terminate()


def test_it_works_through_transaction_pooling(site, pooler, caplog):
    work = plan(step("a", "pay", args={"to": "{{inputs.to}}"}, uses=["bank"]), inputs=[{"name": "to"}])
    projects = [site.project(name, journal=pooler, tools=[pay], policy=ONCE_EACH) for name in "abc"]
    projects[0].approve(work, by="ann")
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda n: projects[n % 3].run(work, {"to": f"p{n // 2}"}, id=f"r{n}"), range(8))
        assert sorted(result.state for result in results) == ["done"] * 4 + ["failed"] * 4
    assert not caplog.text


def test_a_password_comes_from_a_variable_whatever_its_characters(site, monkeypatch):
    role, rules = f"guarded_{site.database}", site.server.folder / "data/pg_hba.conf"
    site.sql(f"CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'p@ss/w#rd%41'")
    rules.write_text(f"local all {role} scram-sha-256\n{rules.read_text()}")
    site.sql("SELECT pg_reload_conf()")
    url = site.url.replace("postgres@", f"{role}:${{DB_PASSWORD}}@")
    with pytest.raises(ForeplanError, match="needs DB_PASSWORD, which is not set"):
        site.project(journal=url).runs()
    monkeypatch.setenv("DB_PASSWORD", "not-the-password")
    with pytest.raises(ForeplanError, match="password authentication failed") as refusal:
        site.project(journal=url).runs()
    assert "not-the-password" not in str(refusal.value)
    monkeypatch.setenv("DB_PASSWORD", "p@ss/w#rd%41")
    assert go(site.project(journal=url, tools=[pay]), paying()).state == "done"
    monkeypatch.setenv("FOREPLAN_JOURNAL", url)
    assert go(site.project(journal=None), plan(step("a", run="printenv DB_PASSWORD"))).state == "done"
    assert site.sql("SELECT count(*) FROM foreplan.events WHERE body LIKE '%p@ss/w#rd%'").strip() == "0"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"journal": "mysql://me:hunter2@db/x"}, "not a Postgres URL"),
        ({"journal": "postgresql://me:hunter2/x@/db?host=FOLDER"}, 'has a "#", a "/" or an "@"'),
        ({"journal": "postgresql://me:x@hunter2@/db?host=FOLDER"}, 'has a "#", a "/" or an "@"'),
        ({"journal": "postgresql://me:hunter2/x?y@/db?host=FOLDER"}, 'has a "#", a "/" or an "@"'),
        ({"journal": "postgresql:///db?host=FOLDER&user=me@corp&password=hunter2"}, "the server is up"),
        ({"journal": "postgresql://me:hunter2%zz@/db?host=FOLDER"}, "cannot use the journal"),
        ({"journal": "postgresql://me:hunter2@/db?host=FOLDER"}, "Make sure that the server is up"),
        ({"lease": "10ms"}, "too short"),
        ({"lease": "soon"}, "not a duration"),
    ],
)
def test_a_bad_setting_is_named_and_shows_no_password(tmp_path, options, complaint):
    with pytest.raises(ForeplanError, match=complaint) as refusal:
        Project(tmp_path, **{key: it.replace("FOLDER", str(tmp_path)) for key, it in options.items()}).runs()
    assert "hunter2" not in str(refusal.value)


def test_a_run_with_a_branch_stays_with_its_clone(site):
    git(home := site.checkout("a"), "init")
    git(home, "commit", "--allow-empty", "-m", "Begin")
    git(site.folder, "clone", "a", "b")
    first, second = site.project("a"), site.project("b")
    work = plan(step("a", run="echo hi > x.txt", writes=["x.txt"], confirm=True))
    assert go(first, work, id="r").state == "waiting"
    second.answer("r", "a", True, by="bob")
    with pytest.raises(ForeplanError, match="a git branch that this clone does not have"):
        second.resume("r")
    second.resume_all()
    assert states(second.status("r")) == {"a": "pending"}
    assert first.resume("r").state == "done"
    assert any("foreplan clean" in place for place in second.forget("r").remains)


class TestAnOlderFileInAnotherCheckout:
    def checkouts(self, site):
        old, new = site.project("old", tools=[pay]), site.project("new", tools=[pay])
        for project, to in ((old, "ann"), (new, "bob")):
            paying(to, confirm=True).save(project.folder / "pay.json")
        old.approve(old.folder / "pay.json")
        return old, new

    def paid(self, project):
        project.resume("r")
        project.answer("r", "a", True)
        assert project.resume("r").state == "done"
        return [receipt.args["to"] for receipt in project.receipts("r")]

    def test_is_no_edit_of_a_newer_run(self, site):
        old, new = self.checkouts(site)
        new.approve(new.folder / "pay.json")
        new.run(new.folder / "pay.json", id="r")
        assert self.paid(old) == ["bob"]

    def test_is_offered_no_wider_approval_than_it_gave(self, site):
        project, file = site.project("a", tools=[pay]), site.folder / "a" / "pay.json"
        for to in ("ann", "bob"):
            Plan.from_dict(paying(to, confirm=True).to_dict() | {"inputs": [{"name": "n"}]}).save(file)
            project.approve(file, inputs={"n": "1"})
        project.run(file, {"n": "1"})
        Plan.from_dict(paying("ann", confirm=True).to_dict() | {"inputs": [{"name": "n"}]}).save(file)
        [told] = project.decide(file, Decision(True, "start-up"), inputs={"n": "1"}).runs
        assert "--input n=1 --digest" in told.reason

    def test_revises_no_run_when_it_is_approved_again(self, site):
        old, new = self.checkouts(site)
        old.run(old.folder / "pay.json", id="before")
        new.approve(new.folder / "pay.json")
        new.run(new.folder / "pay.json", id="r")
        told = old.decide(old.folder / "pay.json", Decision(True, "start-up")).runs
        assert [(it.outcome, "--digest" in it.reason) for it in told] == [("unchanged", True)]
        assert self.paid(old) == ["bob"]
        assert old.resume("before").prompts[0].args["to"] == "bob"
        assert old.run(old.folder / "pay.json", id="after").prompts[0].args["to"] == "ann"

    @pytest.mark.parametrize("how", ["by its digest", "after a rejection"])
    def test_takes_runs_back_when_that_is_meant(self, site, how):
        old, new = self.checkouts(site)
        new.approve(new.folder / "pay.json")
        new.run(new.folder / "pay.json", id="r")
        if how == "by its digest":
            old.approve(file := old.folder / "pay.json", digest=old.load(file).digest)
        else:
            new.reject(new.folder / "pay.json", "the wrong person")
            old.approve(old.folder / "pay.json")
        new.resume("r")
        assert self.paid(old) == ["ann"]

    def test_is_not_what_the_rows_of_a_newer_batch_start_with(self, site):
        old, new = site.project("old", tools=[pay]), site.project("new", tools=[pay])
        for project, to in ((old, "ann"), (new, "bob")):
            paying = plan(step("a", "pay", args={"to": to}), inputs=[{"name": "n"}])
            paying.save(project.folder / "pay.json")
            project.approve(project.folder / "pay.json")
        request = Request(new.load(new.folder / "pay.json"))
        BatchDraft(new._components, request, given_rows([{"n": "1"}], request.document.plan)).record()
        (row,) = old.resume_all().rows
        assert [receipt.args["to"] for receipt in old.receipts(row.run)] == ["bob"]

    @pytest.mark.parametrize("approved_in", ["new", "old"])
    def test_takes_no_edit_back(self, site, approved_in):
        old, new = self.checkouts(site)
        old.run(old.folder / "pay.json", id="r")
        if approved_in == "new":
            new.approve(new.folder / "pay.json")
        else:
            new.resume("r")
            old.approve("r")
        assert self.paid(old) == ["bob"]


class TestMoving:
    def test_a_journal_is_moved_whole_and_the_old_one_is_closed(self, site, monkeypatch):
        monkeypatch.setenv("PGHOST", "a variable that runs keep a hash of")
        old = site.project(journal=None, tools=[pay], policy=ONCE_EACH)
        rows = plan(step("a", "pay", args={"to": "{{inputs.to}}"}), inputs=[{"name": "to"}])
        go(old, paying(), id="done")
        go(old, paying("bob", confirm=True), id="waiting")
        old.approve(rows, by="ann")
        old.batch(rows, [{"to": "cat"}, {"to": "dan"}])
        before = [(old.status(id), old.log(id, "a"), old.receipts(id), old.lookup(id)) for id in old.runs()]
        with pytest.raises(ForeplanError, match="Move them there with: foreplan migrate"):
            site.project(tools=[pay]).run(paying())
        assert "Moved 4 runs" in Cli(old.folder)("migrate", FOREPLAN_JOURNAL=site.url).out

        new = site.project("elsewhere", tools=[pay], policy=ONCE_EACH)
        assert [
            (new.status(id), new.log(id, "a"), new.receipts(id), new.lookup(id)) for id in new.runs()
        ] == before
        assert new.overview(last=1).older == 2
        new.answer("waiting", "a", True, by="ann")
        assert (new.resume("waiting").state, new.run(paying(), id="again").state) == ("done", "failed")
        assert [row.outcome for row in new.batch(rows, [{"to": "cat"}, {"to": "eve"}]).rows] == [
            "ended_before",
            "run_now",
        ]
        assert (site.project().migrate(), len(site.project().runs())) == (None, 6)
        for stale in (old, site.project(journal=None, tools=[pay])):
            with pytest.raises(ForeplanError, match="moved to Postgres"):
                go(stale, paying("fay"))

    def test_journals_are_never_merged(self, site):
        go(site.project("there", tools=[pay]), paying(), id="theirs")
        go(old := site.project(journal=None, tools=[pay]), paying(), id="ours")
        with pytest.raises(ForeplanError, match="never merged"):
            site.project().migrate()
        assert (old.runs(), site.project("there").runs()) == (["ours"], ["theirs"])

    def test_a_move_that_was_cut_off_between_its_commits_is_finished(self, site):
        with site.project(journal=None, tools=[pay]) as old:
            go(old, paying(), id="r")
        shutil.copytree(site.folder / "here", site.folder / "copy")
        assert site.project().migrate() == site.project("copy").migrate() == 1
        assert site.project("copy").runs() == ["r"]

    def test_a_live_run_is_not_moved(self, site):
        old = site.project(journal=None, tools=[tool(name="move", effect="read")(lambda: new.migrate())])
        new = site.project()
        assert "a run is live" in go(old, plan(step("a", "move", retries=0))).reason
