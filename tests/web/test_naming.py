"""The page approves only what it showed, and opens the run that the project names."""

from foreplan import Project

ASK = "### who\n- ask: Who?\n\n### say\n- needs: who\n- run: `echo {}`\n"
ECHO = '### say\n- tool: echo\n- args: `{"value": "{{ inputs.word }}"}`\n'


def seen(review):
    return {"digest": review["digest"], "snapshot": review["snapshot"]}


def start(served, path, **more):
    review = served.get("review", path=path)
    assert served.post("approve", path=path, **seen(review)) is None
    return served.post("start", path=path, digest=review["digest"], **more)


def test_a_revision_whose_file_has_changed_is_refused(served):
    served.plan(ASK.format("first"))
    served.start()
    served.reaches("waiting")
    served.plan(ASK.format("second"))
    served.post("resume", run="job")
    review = served.get("review", run="job")
    assert review["kind"] == "revision"
    served.plan(ASK.format("third"))
    assert "plans/job.md has changed" in served.post("approve", run="job", **seen(review))["error"]
    assert served.status().version == 1


def test_an_old_tab_does_not_override_a_newer_rejection(served):
    path = served.plan(ASK.format("first"))
    old = served.get("review", path=path)
    with Project(served.root) as project:
        project.reject(served.root / path, "too risky", by="ann")
    assert "ann has rejected" in served.post("approve", path=path, **seen(old))["error"]
    review = served.get("review", path=path)
    assert review["approval"]["state"] == "rejected"
    assert served.post("approve", path=path, **seen(review)) is None


def test_another_plan_s_run_is_not_opened_for_a_file_of_the_same_name(served):
    wait = '### wait\n- tool: wait_for\n- args: `{"file": "go"}`\n'
    served.plan(wait, file="plans/one/job.md")
    served.plan(ASK.format("other"), file="plans/two/job.md")
    assert start(served, "plans/one/job.md") == {"run": "job", "joined": None}
    try:
        assert "belongs to another plan" in start(served, "plans/two/job.md")["error"]
        assert served.get("review", path="plans/two/job.md")["last"] is None
        assert start(served, "plans/one/job.md") == {"run": "job", "joined": "unfinished"}
    finally:
        served.write("go", "")


def test_a_start_says_that_it_joined_the_run_of_an_earlier_default(served, page):
    head = "## Inputs\n- word: What to say.\n  - default: {}\n"
    path = served.plan(ECHO, head=head.format("old"))
    first = start(served, path)["run"]
    served.reaches("done", first)
    page.goto(f"http://127.0.0.1:{served.port}/?token={served.token}#plan={path}")
    page.get_by_role("button", name="Start run").click()
    page.get_by_text("This run had already ended, so nothing was run").wait_for()

    served.plan(ECHO, head=head.format("new"))
    assert "--again" in start(served, path)["error"]
    fresh = start(served, path, again=True)
    assert fresh["joined"] is None and served.reaches("done", fresh["run"]).steps["say"].output == "new"
