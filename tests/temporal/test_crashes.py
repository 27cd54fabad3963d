"""Workers, the coordinator and the server are killed or cut off, and no `once` effect repeats."""

import signal

from support.attempts import lives
from support.repos import git
from support.runs import events, plan, step
from support.temporal import Link, Server, until

from foreplan import Project
from foreplan.core.events import AttemptEnded, EngineStarted
from foreplan.journal.sqlite import SqliteStore


def test_a_plan_of_tools_and_code_outlives_each_kind_of_kill(make_site, owned, tmp_path):
    server = owned(Server(tmp_path)).start()
    site = make_site(server, git=True, lease="12s")

    def stage(name, needs):
        """A payment, and code that builds on the last stage's. Both wait to be interrupted."""
        site.gate(name, f"{name}-code")
        write = f"touch {name}.txt; cat *.txt >{name}.new; echo {name} >>{name}.new; mv {name}.new {name}.txt"
        return (
            step(name, "pay", args={"name": name}, needs=needs),
            step(
                f"{name}-code",
                run=f"{write}; {site.pause(f'{name}-code')}",
                effect="idempotent",
                writes=[f"{name}.txt"],
                check=[f"grep {name} {name}.txt"],
                needs=needs,
            ),
        )

    def go_on(name):
        site.open(name), site.open(f"{name}-code")

    first = site.start("one", "worker")
    coordinator = site.run(*stage("a", []), *stage("b", ["a", "a-code"]), *stage("c", ["b", "b-code"]))
    assert site.reached("a") == first.popen.pid
    orphan = site.reached("a-code")
    site.worker("two")
    first.kill()
    until(lambda: not lives(orphan))
    go_on("a")

    site.reached("b"), site.reached("b-code")
    site.start("one", "worker")
    coordinator.kill()
    go_on("b")
    site.edit("coordinator", "foreplan.toml", '"12s"', '"2m"')  # so that the server is back within the lease
    coordinator = site.run()

    site.reached("c"), site.reached("c-code")
    server.kill()
    go_on("c")
    until(lambda: "cannot reach" in site.status("c").reason)
    server.start()

    assert coordinator.wait() == 0
    assert [line for line in site.effects if line.startswith("pay")] == ["pay a", "pay b", "pay c"]
    assert [line for line in site.effects if line.startswith("probe")] == ["probe a"]
    assert [found.attempts for found in site.status().steps.values()] == [1, 2, 1, 1, 1, 1]
    assert git(site.root, "show", "foreplan/plan:c.txt").split() == ["a", "a", "b", "c"]
    assert git(site.root, "rev-list", "--count", "main..foreplan/plan") == "3"


def test_a_replica_takes_over_an_attempt_that_is_on_a_worker(make_site, postgres):
    site = make_site(settings=f'journal = "{postgres.url(postgres.database())}"\nlease = "2s"')
    site.gate("a")
    site.start("one", "worker")
    coordinator = site.run(step("a", "pay", args={"name": "a"}))
    site.reached("a")
    coordinator.kill()
    site.start("replica", "resume", "--all", "--watch")
    with Project(site.root) as project:
        until(lambda: len(events(project, "plan", EngineStarted)) > 1)
    site.open("a")
    until(lambda: site.status().state == "done")
    assert [line for line in site.effects if line.startswith(("pay", "probe"))] == ["pay a"]


def test_workers_that_are_cut_off_or_frozen_are_dead_before_anything_is_tried_again(make_site, owned, server):
    site, link = make_site(lease="12s"), owned(Link(server))
    for name in ("cut", "stuck"):
        site.edit(name, "foreplan.toml", server.address, link.address)
    names = ("cut", "stuck", "frozen")
    workers = {name: site.start(name, "worker", "--queue", f"{site.queue}-{name}") for name in names}
    site.gate(*names, "mail")
    coordinator = site.run(
        step("cut", run=site.pause("cut"), effect="read", queue=f"{site.queue}-cut"),
        step("stuck", "pay", args={"name": "stuck", "early": False}, queue=f"{site.queue}-stuck"),
        step("frozen", run=site.pause("frozen"), effect="read", queue=f"{site.queue}-frozen"),
        step("mail", "send", args={"name": "mail"}, queue=f"{site.queue}-frozen"),
    )
    pids = {name: site.reached(name) for name in (*names, "mail")}
    link.cut = True
    workers["frozen"].signal(signal.SIGSTOP)

    def given_up():
        with Project(site.root) as project:
            lost = {event.step for event in events(project, "plan", AttemptEnded)}
        assert not [id for id in lost if lives(pids[id])]
        return len(lost) == len(pids)

    until(given_up)
    assert workers["cut"].popen.poll() is None  # it could end its own attempt, so it may serve on
    assert "outlived its lease" in workers["stuck"].said
    link.cut = False
    for name in names:
        site.open(name)
    for name in ("stuck", "frozen"):
        site.start(name, "worker", "--queue", f"{site.queue}-{name}")
    assert coordinator.wait() == 3
    states = {id: found.state for id, found in site.status().steps.items()}
    assert states == {"cut": "done", "stuck": "done", "frozen": "done", "mail": "in_doubt"}
    assert "was lost" in site.status("mail").reason
    assert site.effects == ["send mail", "probe stuck", "pay stuck"]


def test_what_a_worker_took_but_never_began_is_not_in_doubt(make_site):
    site = make_site(lease="6s")
    coordinator = site.run(step("mail", "send", args={"name": "x"}, retries=0))
    site.server.take(site.queue)
    site.start("worker", "worker")
    assert (coordinator.wait(), site.effects) == (0, ["send x"])


def test_an_attempt_that_the_server_has_forgotten_is_in_doubt(make_site):
    site = make_site(lease="6s")
    site.gate("x")
    site.start("worker", "worker")
    coordinator = site.run(step("mail", "send", args={"name": "x"}))
    site.reached("x")
    coordinator.kill()
    site.open("x")
    site.server.forget(site.queue)
    mail = Project(site.root).resume("plan").steps["mail"]
    assert (mail.state, site.effects) == ("in_doubt", ["send x"])
    assert "no record" in mail.reason


def test_a_dead_coordinators_attempt_keeps_its_resource_and_its_log_is_relayed_once(site):
    site.gate("first")
    site.start("worker", "worker")
    first = step(
        "first", run=f"echo early; {site.pause('first')}; {site.mark('first')}; echo late", uses=["db"]
    )
    coordinator = site.run(first)
    until(lambda: SqliteStore(site.root / ".foreplan", site.root).read_log("plan", "first"))
    until(lambda: any(path.read_text() == "1" for path in site.root.glob(".foreplan/flights/*")))
    coordinator.kill()
    plan(step("second", run=site.mark("second"), uses=["db"])).save(site.root / "other.json")
    other = site.start("coordinator", "run", "other.json", "--yes")
    with Project(site.root) as project:
        until(lambda: "other" in project.runs() and "db" in project.status("other").steps["second"].reason)
        site.open("first")
        assert other.wait() == 0
        assert project.resume("plan").state == "done"
    assert site.effects == ["first", "second"]
    assert SqliteStore(site.root / ".foreplan", site.root).read_log("plan", "first") == "early\nlate\n"
