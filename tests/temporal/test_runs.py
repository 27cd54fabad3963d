"""Whole runs on workers, when nothing is killed."""

import json
import signal
import ssl
import subprocess
import sys
import time

import pytest
from support.attempts import lives
from support.model_server import Call, ModelServer
from support.network import free_port
from support.repos import git
from support.runs import go, plan, step
from support.temporal import Link, Server, until

from foreplan import ForeplanError, Project


def test_queues_route_steps_and_an_assumptions_tool_runs_on_a_worker(site):
    workers = [site.start("a", "worker"), site.start("b", "worker", "--queue", f"{site.queue}-gpu")]
    here = {"text": "It is on a worker.", "tool": "where", "expect": ["output.folder.endsWith('/a')"]}
    steps = [step("one", "where"), step("two", "where", queue=f"{site.queue}-gpu")]
    with Project(site.root) as project:
        result = go(project, plan(*steps, step("bill", "pay", args={"name": "x"}), assumptions=[here]))
        assert result.state == "done"
        folders = [result.steps[id].output["folder"] for id in ("one", "two")]
        assert folders == [str(site.folder / "a"), str(site.folder / "b")]
        assert project.undo(result.run).state == "undone"
    assert site.effects == ["pay x", "refund x"]
    assert "bill (undo 1): ok" in workers[0].said


def test_without_temporal_the_queue_is_ignored(tmp_path):
    result = go(Project(tmp_path), plan(step("one", run="pwd", queue="gpu")))
    assert (result.state, result.steps["one"].output) == ("done", str(tmp_path))


def test_lanes_bound_what_is_in_flight(make_site):
    site = make_site(settings="lanes = 2")
    site.gate("a", "b")
    site.start("worker", "worker", "--lanes", "8")
    coordinator = site.run(*(step(id, "send", args={"name": id}) for id in "abc"))
    site.reached("a"), site.reached("b")
    assert site.status("c").state == "pending"
    site.open("a"), site.open("b")
    assert coordinator.wait() == 0


def test_a_worker_that_differs_from_the_approval_refuses(make_site):
    site = make_site(settings='[agents.mine]\ncommand = ["cat"]\n[workspace]\nsetup = "true"', git=True)
    site.edit("odd", "tools.py", "def send(name: str)", "def send(name: str, cc: str)")
    site.edit("odd", "foreplan.toml", '["cat"]', '["tac"]')
    site.edit("odd", "foreplan.toml", '"true"', '"false"')
    site.start("odd", "worker")
    steps = [step("tool", "send", args={"name": "x"}), step("agent", owner="mine"), step("same", "echo")]
    result = go(Project(site.root), plan(*steps, step("code", run="touch a", writes=["a"])))
    for id, what in {"tool": 'the tool "send"', "agent": 'the agent "mine"', "code": "workspace's"}.items():
        assert result.steps[id].state == "failed"
        assert "refuses the step" in result.steps[id].reason and what in result.steps[id].reason
    assert (result.steps["same"].state, site.effects) == ("done", [])


def test_a_step_with_no_worker_holds_and_is_never_in_doubt(site):
    def held():
        return f"foreplan worker --queue {site.queue}" in site.status("mail").reason

    coordinator = site.run(step("mail", "send", args={"name": "x"}, timeout="1s"))
    until(held)
    coordinator.signal(signal.SIGINT)
    assert coordinator.wait() == 130
    assert (site.status("mail").state, site.status("mail").attempts) == ("pending", 0)

    coordinator = site.run()
    until(held)
    coordinator.kill()
    with Project(site.root) as project:
        assert project.cancel("plan").state == "cancelled"
        site.start("late", "worker")
        assert go(project, plan(step("other", "echo"))).state == "done"
    assert (site.status("mail").state, site.effects) == ("pending", [])


def test_doctor_asks_the_server_what_a_run_would(site):
    def found():
        with Project(site.root) as project:
            return next(it for it in project.doctor().findings if it.subject == "temporal")

    assert found().state == "ok"
    site.edit("coordinator", "foreplan.toml", "[temporal]\n", '[temporal]\nnamespace = "absent"\n')
    assert 'has no namespace "absent"' in found().summary


def test_doctor_tries_the_remote_that_code_would_travel_through(make_site):
    site = make_site(git=True)

    def found():
        with Project(site.root) as project:
            return next(it for it in project.doctor().findings if it.subject == "temporal")

    assert found().state == "ok"
    site.edit("coordinator", "foreplan.toml", 'remote = "origin"', 'remote = "orign"')
    misspelt = found()
    assert misspelt.state == "warning" and "orign" in misspelt.summary and "[temporal]" in misspelt.remedy


def test_a_missing_server_holds_and_a_crash_meanwhile_leaves_no_doubt(site):
    nowhere = f"127.0.0.1:{free_port()}"
    site.edit("coordinator", "foreplan.toml", site.server.address, nowhere)
    coordinator = site.run(step("mail", "send", args={"name": "x"}))
    until(lambda: f"cannot reach the Temporal server at {nowhere}" in site.status("mail").reason)
    coordinator.kill()
    site.edit("coordinator", "foreplan.toml", nowhere, site.server.address)
    site.start("worker", "worker")
    assert Project(site.root).resume("plan").state == "done"
    assert site.effects == ["send x"]


def test_an_unfit_server_is_named(make_site, owned, tmp_path):
    site = make_site(owned(Server(tmp_path, "activity.enableStandalone=false")).start())
    site.edit("lost", "foreplan.toml", "[temporal]", '[temporal]\nnamespace = "nope"')
    worker, lost = site.start("worker", "worker"), site.start("lost", "worker")
    site.run(step("mail", "send", args={"name": "x"}))
    until(lambda: "activity.enableStandalone" in site.status("mail").reason)
    assert worker.wait() == lost.wait() == 2
    assert "no standalone activities" in worker.said and 'no namespace "nope"' in lost.said


def test_a_timeout_is_kept_by_the_worker_and_a_thread_is_not_probed_while_it_lives(site):
    site.gate("x", "slow")
    site.start("worker", "worker")
    late = step("bill", "pay", args={"name": "x", "early": False}, timeout="2s")
    coordinator = site.run(late, step("slow", run=site.pause("slow"), effect="read", timeout="1s", retries=0))
    until(lambda: site.status("bill").state == "in_doubt" and site.status("slow").state == "failed")
    assert "timeout of 1s" in site.status("slow").reason
    assert site.effects == []
    site.open("x")
    coordinator.wait()
    assert Project(site.root).resume("plan").steps["bill"].state == "done"
    assert site.effects == ["pay x"]  # its late result settles the doubt, so no probe is needed
    assert [receipt.settled_by for receipt in Project(site.root).receipts("plan")] == ["its late result"]


def test_an_interrupted_worker_finishes_what_it_has_begun(site):
    site.gate("x")
    worker, coordinator = site.start("worker", "worker"), site.run(step("mail", "send", args={"name": "x"}))
    site.reached("x")
    worker.signal(signal.SIGTERM)
    until(lambda: "Finishing" in worker.said)
    site.open("x")
    assert (coordinator.wait(), worker.wait(), site.effects) == (0, 130, ["send x"])


def test_tls_and_the_api_key_are_used_and_secrets_stay_out_of_payloads(make_site, owned, server, tmp_path):
    from h2.config import H2Configuration
    from h2.connection import H2Connection
    from h2.events import RequestReceived

    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(cert, key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    link = owned(Link(server, context))
    site = make_site(link, settings='secrets = ["HR_TOKEN"]')
    secure = f'tls_ca = "{cert}"\ntls_cert = "{cert}"\ntls_key = "{key}"\napi_key_env = "DOOR"\n'
    for name in ("coordinator", "worker"):
        site.edit(name, "foreplan.toml", "[temporal]\n", f"[temporal]\n{secure}")
    site.env |= {"DOOR": "open-sesame", "HR_TOKEN": "hush-hush"}
    site.start("worker", "worker")
    leak = step("leak", run='echo "$HR_TOKEN $DOOR"')
    assert site.run(leak).wait() == 0
    assert site.status("leak").output == "[redacted] [redacted]"

    peer = H2Connection(H2Configuration(client_side=False))
    heard = peer.receive_data(bytes(link.streams[0][:2000]))
    first = next(event for event in heard if isinstance(event, RequestReceived))
    assert dict(first.headers)[b"authorization"] == b"Bearer open-sesame"

    def kept():
        return server.payloads(site.queue)

    assert "[redacted] [redacted]" in until(kept) and "hush-hush" not in kept() and "sesame" not in kept()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"address": "http://127.0.0.1:1"}, "HOST:PORT"),
        ({"lease": "1s"}, "lease"),
        ({"lease": "soon"}, "soon"),
        ({"tls_cert": "cert.pem"}, "tls_key"),
        ({"tls_ca": "absent.pem"}, "cannot read .*absent.pem"),
        ({"api_key_env": "UNSET"}, "is not set"),
    ],
)
def test_bad_settings_refuse_the_run(installed, tmp_path, settings, words):
    with pytest.raises(ForeplanError, match=words):
        go(Project(tmp_path, temporal={"address": "127.0.0.1:1", **settings}), plan(step("a", run="true")))


def test_a_missing_extra_or_table_is_named(tmp_path):
    def without_extra(*args):
        code = "import sys; sys.modules['temporalio'] = None; from foreplan.cli import main; sys.exit(main())"
        done = subprocess.run(
            [sys.executable, "-c", code, *args], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 2
        return done.stderr

    assert "Add [temporal]" in without_extra("worker")
    (tmp_path / "foreplan.toml").write_text('[temporal]\naddress = "127.0.0.1:1"')
    (tmp_path / "plan.json").write_text(json.dumps(plan(step("a", run="true")).to_dict()))
    assert "foreplan[temporal]" in without_extra("worker")
    assert "foreplan[temporal]" in without_extra("run", "plan.json", "--yes")


def test_an_agents_work_follows_it_to_its_next_attempt_and_a_missing_remote_holds(make_site):
    agent = '["sh", "-c", "echo $FOREPLAN_ATTEMPT >> notes.txt"]'
    site = make_site(settings=f'[roles]\nexecutor = "mine"\n[agents.mine]\ncommand = {agent}', git=True)
    site.start("worker", "worker")
    (remote := site.folder / "remote.git").rename(away := site.folder / "away.git")
    coordinator = site.run(step("write", writes=["notes.txt"], check=["grep 2 notes.txt"]))
    until(lambda: "git push fails" in site.status("write").reason)
    away.rename(remote)
    assert coordinator.wait() == 0
    assert git(site.root, "show", "foreplan/plan:notes.txt") == "1\n2"
    for folder in (remote, site.folder / "worker"):
        assert git(folder, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/foreplan/transit") == (
            "refs/heads/main"
        )


def test_the_budget_stops_an_agent_on_a_worker(make_site):
    def reply(request):
        time.sleep(0.2)
        return Call("where")

    with ModelServer(reply) as model:
        site = make_site(settings=f"[budget]\ntokens = 300\n{model.toml()}")
        site.env |= model.env()
        site.start("worker", "worker")
        assert site.run(step("ponder", role="researcher")).wait() == 3
    assert "budget.tokens" in site.status("ponder").reason
    assert site.status().usage.input_tokens == 100 * len(model.requests) >= 300


@pytest.mark.parametrize(
    ("git", "words"), [(False, "only git can bring files back"), (True, 'like remote = "origin"')]
)
def test_code_needs_git_and_a_remote(make_site, git, words):
    site = make_site(git=git)
    site.edit("coordinator", "foreplan.toml", 'remote = "origin"', "")
    result = go(Project(site.root), plan(step("code", run="touch a", writes=["a"])))
    assert result.state == "failed" and words in result.steps["code"].reason


def test_one_interrupt_spares_a_once_step_and_a_second_cuts_it_off(site):
    site.gate("x")
    site.start("worker", "worker")
    coordinator = site.run(step("migrate", run=site.pause("x")))
    pid = site.reached("x")
    coordinator.signal(signal.SIGINT)
    until(lambda: "withdrawn" in site.server.payloads(site.queue))
    assert lives(pid)
    coordinator.signal(signal.SIGINT)
    assert (coordinator.wait(), site.status("migrate").state) == (130, "in_doubt")
    until(lambda: not lives(pid))


def test_an_agent_on_a_worker_asks_and_requests_scope(make_site):
    script = (
        "if grep -q 'answered: Teal'; then touch b.txt; echo 'SCOPE: it is needed'; "
        "else touch a.txt; echo 'QUESTION: Which colour?'; fi"
    )
    agent = json.dumps(["sh", "-c", script])
    site = make_site(settings=f'[roles]\nexecutor = "mine"\n[agents.mine]\ncommand = {agent}', git=True)
    site.start("worker", "worker")
    with Project(site.root) as project:
        result = go(project, plan(step("write", writes=["a.txt"], retries=0)), id="r")
        assert [prompt.text for prompt in result.prompts] == ["Which colour?"]
        project.answer("r", "write", "Teal")
        assert "asks to change b.txt" in project.resume("r").prompts[0].text
        project.approve("r")
        assert project.resume("r").state == "done"
    assert git(site.root, "diff", "--name-only", "HEAD", result.branch).split() == ["a.txt", "b.txt"]
