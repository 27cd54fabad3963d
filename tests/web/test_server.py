"""The server's guards, its settings and its life, through its own socket."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support.runs import go, plan, step

from foreplan import Project, tool

SEND = '### offer\n- tool: send\n- args: `{"to": "ann"}`\n'
GATE = SEND + "- confirm: yes\n"
WAIT = '### wait\n- tool: wait_for\n- args: `{"file": "go"}`\n'
SLOW = "### slow\n- run: `touch began; until test -f go; do sleep 0.05; done`\n\n" + SEND + "- needs: slow\n"


def heard(feed, field):
    return next(news[field] for news in feed if news.get(field))


def test_only_the_page_with_its_token_is_answered(served):
    path, token = served.plan(SEND), served.token
    review = served.get("review", path=path)
    body = json.dumps({"path": path, "digest": review["digest"], "snapshot": review["snapshot"]})
    for route in ("/", "/?token=", "/?token=%C3%A9", f"/?token={token[:-1]}", f"/events?token={token}"):
        assert served.request(route)[0] == 401
    for route in ("static/app.js", "events", "api/review", "api/approve"):
        assert served.request(f"/{route}")[0] == served.request(f"/wrong/{route}", body)[0] == 401
    for headers in (
        {"Host": "other.example"},
        {"Host": "localhost.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert served.request(f"/{token}/api/approve", body, headers)[0] == 403
    assert served.request(f"/{token}/api/approve?path={path}")[0] == 404
    assert served.request(f"/{token}/api/approve", "[1")[0] == 400
    assert served.get("review", path=path)["approval"]["state"] == "awaited"
    status, _, headers = served.request(f"/?token={token}")
    policy = headers["Content-Security-Policy"]
    assert (status, "default-src 'none'" in policy, "unsafe" in policy) == (200, True, False)


def test_only_plan_files_inside_the_project_are_reachable(served):
    served.plan(SEND, name="outside", file="../outside.md")
    served.plan(SEND, name="notes", file="notes.md")
    served.plan(SEND)
    served.write("plans/README.md", "Plans go here.")
    (served.root / "plans/link.md").symlink_to(served.root.parent / "outside.md")
    outside = str(served.root.parent / "outside.md")
    for path in ("../outside.md", outside, "plans/link.md", "notes.md", "foreplan.toml", "plans", "", "\0"):
        assert "is not a plan file" in served.get("review", path=path)["error"]
    assert "there is no run" in served.get("review", run="notes.md")["error"]
    listed = {plan["path"]: plan["state"] for plan in next(served.news())["plans"]}
    assert listed == {"plans/job.md": "unapproved", "plans/README.md": "invalid"}


def test_nothing_starts_or_is_confirmed_without_its_digest(served):
    path = served.plan(GATE)
    digest = served.get("review", path=path)["digest"]
    assert "awaits approval" in served.post("start", path=path, digest=digest)["error"]
    served.start()
    seen = served.reaches("waiting").prompts[0].digest
    served.plan(GATE.replace("ann", "eve"))
    assert "has changed" in served.post("start", path=path, digest=digest)["error"]
    served.start()
    served.until(lambda: [p.args for p in served.status().prompts] == [{"to": "eve"}])
    for stale in (seen, ""):
        assert "changed" in served.post("answer", run="job", step="offer", value=True, digest=stale)["error"]
    assert served.sent() == []
    served.post("answer", run="job", step="offer", value=True, digest=served.status().prompts[0].digest)
    served.reaches("done")
    assert served.sent() == ["eve"]


def test_a_run_is_sent_whole_and_then_as_deltas_whoever_steers_it(served):
    served.plan(f"{WAIT}\n### name\n- ask: Who?\n")
    served.start()
    served.until(lambda: [step.state for step in served.status().steps.values()] == ["running", "waiting"])
    feed = served.news(run="job")
    assert [step["id"] for step in next(feed)["shape"]] == ["wait", "name"]
    with Project(served.root) as project:
        project.answer("job", "name", "Ann")
    news = next(news for news in feed if news.get("changed", {}).get("name", [""])[0] == "done")
    assert "shape" not in news and "title" not in news and list(news["changed"]) == ["name"]
    served.post("cancel", run="job")
    served.write("go", "")
    served.reaches("cancelled")


def test_a_raised_budget_counts_on_resume_and_broken_settings_stop_all(served):
    agent = '[roles]\nexecutor = "a"\n[agents.a]\ncommand = ["echo", "done"]\n[budget]\nusd = '
    served.configure(agent + "0")
    served.plan("### think\n- role: researcher\n")
    served.start()
    assert [prompt.kind for prompt in served.reaches("waiting").prompts] == ["budget"]
    served.configure(agent + "lots")
    assert "foreplan.toml:7" in served.post("resume", run="job")["error"]
    news = next(served.news(run="job"))
    assert "foreplan.toml:7" in news["problem"] and news["state"] == "waiting"
    served.configure(agent + "5")
    assert served.post("resume", run="job") is None
    served.reaches("done")


def test_changed_tools_are_loaded_again_with_what_they_import(served):
    source = (
        "from foreplan import tool\nfrom lib import words\n@tool(effect={!r})\ndef word(): return words.WORD"
    )
    served.write("lib/words.py", "WORD = 'old'")
    served.write("tools.py", source.format("read"))
    path = served.plan("### say\n- tool: word\n")
    served.start()
    assert served.reaches("done").steps["say"].output == "old"
    served.write("lib/words.py", "WORD = 'newer'")
    assert served.reaches("done", served.start(again=True)).steps["say"].output == "newer"
    seen = served.get("review", path=path)
    served.write("tools.py", source.format("once"))
    assert (
        "a tool"
        in served.post("approve", path=path, digest=seen["digest"], snapshot=seen["snapshot"])["error"]
    )
    assert "stale" in served.post("start", path=path, digest=seen["digest"], again=True)["error"]


def test_a_lapsed_approval_is_renewed_and_a_refused_resume_is_told(served):
    served.plan(GATE)
    served.start()
    digest = served.reaches("waiting").prompts[0].digest
    served.plan(GATE + "- confrim: yes\n")
    refusal = served.post("answer", run="job", step="offer", value=True, digest=digest)["error"]
    assert refusal.startswith("plans/job.md:")
    assert next(served.news(run="job"))["fault"] == next(served.news())["runs"][0]["reason"] == refusal
    served.write("tools.py", (served.root / "tools.py").read_text().replace("to: object", "to: str"))
    # This goes behind any resume of the server's own that still has the old tools.
    assert served.post("resume", run="job")["error"] == refusal
    served.plan(GATE)  # only now, since the server resumes the run as soon as it can
    served.post("resume", run="job")
    review = served.get("review", run="job")
    assert (review["approval"]["state"], served.sent()) == ("stale", [])
    assert served.post("approve", run="job", digest=review["digest"], snapshot=review["snapshot"]) is None
    served.reaches("done")
    assert served.sent() == ["ann"]


def test_a_live_run_under_earlier_settings_is_named_until_it_is_resumed(served):
    served.plan("### wait\n- run: `until test -f go; do sleep 0.05; done`\n- effect: read\n")
    served.start()
    served.configure("lanes = 2")
    assert heard(served.news(), "outdated") == ["job"]
    served.post("interrupt", run="job")
    served.reaches("interrupted")
    served.post("resume", run="job")
    served.reaches("running")
    news = next(served.news(run="job"))
    assert (news["state"], news["outdated"]) == ("running", [])


def test_a_slow_review_holds_up_no_other_page(served):
    served.plan("### name\n- ask: Who?\n")
    served.start()
    digest = served.reaches("waiting").prompts[0].digest
    tools = (served.root / "tools.py").read_text()
    served.write("tools.py", tools + "Path('loading').touch()\nwait_for('go')\n")
    with ThreadPoolExecutor(1) as pool:
        review = pool.submit(served.get, "review", path=served.plan(SEND, name="slow"))
        try:
            served.until((served.root / "loading").exists)
            assert next(served.news())["runs"][0]["state"] == "waiting"
            assert served.post("answer", run="job", step="name", value="Ann", digest=digest) is None
            assert any(news.get("state") == "done" for news in served.news(run="job"))
            assert not review.done()
        finally:
            served.write("go", "")
    assert review.result()["ok"]


def test_a_verdict_on_an_earlier_attempt_does_not_repeat_a_later_one(served):
    served.plan("### call\n- tool: lose\n")
    served.start()
    served.reaches("waiting")
    verdict = {"run": "job", "step": "call", "verdict": "retry"}
    seen = heard(served.news(run="job"), "prompts")[0]["serial"]
    assert served.post("resolve", **verdict, serial=seen) is None
    served.until(
        lambda: (result := served.status()).state == "waiting" and result.steps["call"].attempts == 2
    )
    assert "has changed" in served.post("resolve", **verdict, serial=seen)["error"]
    step = served.status().steps["call"]
    assert (step.state, step.attempts) == ("in_doubt", 2)


def test_the_planner_revises_a_file_but_never_over_an_edit(served):
    served.configure(planner=True)
    path = served.plan(SEND)
    served.plan(GATE, file="reply.txt")
    digest = served.get("review", path=path)["digest"]
    assert "empty" in served.post("revise", path=path, digest=digest, text=" ")["error"]
    assert served.post("revise", path=path, digest=digest, text="Add a gate.") is None
    review = served.get("review", path=path)
    assert (review["steps"][0]["gate"], review["approval"]["state"]) == (True, "awaited")
    served.plan(WAIT, file="edit.txt")
    served.plan(SEND, file="reply.txt")
    script = '["sh", "-c", "cp edit.txt plans/job.md; cat reply.txt"]'  # a person saves while it works
    served.configure(f'[roles]\nplanner = "slow"\n[agents.slow]\ncommand = {script}')
    assert (
        "Your edit stands" in served.post("revise", path=path, digest=review["digest"], text="Undo.")["error"]
    )
    assert "wait_for" in (served.root / path).read_text()
    assert len(list(served.root.glob("plans/*.md"))) == 2


def interrupted(served):
    served.plan(SLOW)
    served.start()
    served.until((served.root / "began").exists)
    served.process.send_signal(signal.SIGTERM)
    assert any("Interrupting job" in line for line in served.process.stderr)


def test_stopping_lets_a_once_call_finish_and_starts_nothing_more(served):
    feed = served.news()
    next(feed)
    interrupted(served)
    list(feed)  # it ends, so an open page does not keep the server alive
    served.write("go", "")
    assert served.process.wait(60) == 0
    assert "Traceback" not in served.process.stderr.read()
    result = served.status()
    assert (result.state, result.steps["slow"].state, served.sent()) == ("interrupted", "done", [])


def test_stopping_twice_cuts_the_call_off_and_leaves_it_in_doubt(served):
    interrupted(served)
    assert "Traceback" not in served.stop()
    assert served.status().steps["slow"].state == "in_doubt"


def test_a_bad_port_and_a_steps_own_call_are_refused(served):
    for words, env, said in (
        (["--port", str(served.port)], {}, "cannot listen on port"),
        (["--port", "70000"], {}, "--port must be"),
        ([], {"FOREPLAN_STEP": "sly"}, "for a person"),
    ):
        done = subprocess.run(
            served.command + words, cwd=served.root, env=os.environ | env, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout, said in done.stderr) == (2, "", True)


def test_a_run_goes_on_when_its_signal_comes_from_elsewhere(served):
    served.start(served.plan("### hear\n- wait: 9d\n- signal: go\n\n" + SEND + "- needs: hear\n"))
    served.reaches("waiting")
    with Project(served.root, tools=[tool(lambda: None, name="own")]) as project:
        theirs = go(project, plan(step("own", "own", confirm=True))).run
        project.answer(theirs, "own", True, by="me")
        before = project.status(theirs)
        project.signal("job", "go", by="me")
        served.reaches("done")
        assert served.sent() == ["ann"] and project.status(theirs) == before


def test_the_page_answers_a_restricted_gate_only_as_its_own_user(served):
    served.plan('### go\n- tool: send\n- args: {"to": "bob"}\n- approvers: ann\n')
    run = served.start()
    gate = served.reaches("waiting").prompts[0]
    refusal = served.post("answer", run=run, step="go", value=True, digest=gate.digest)
    assert "may not answer" in refusal["error"] and served.status().prompts == [gate] and not served.sent()
