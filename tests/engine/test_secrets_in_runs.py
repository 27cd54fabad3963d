"""A step acts on the real value, while the journal, the screen, notifications and models get none of it."""

import json
from contextlib import contextmanager

import pytest
from support.forked import Forked
from support.runs import go, plan, step

from foreplan import ForeplanError, Project, tool
from foreplan.testing import ScriptedApprover, ScriptedPlanner

TOKEN, PIN = "tok_ABCDEFGHIJKLMNOPQRSTUVWXYZ", "48151623"
URL = "postgres://app:sample-password@db.example/prod"
SETTINGS = """
secrets = ["TOKEN", "PIN"]
notify = ["sh", "-c", "cat >> told"]
[roles]
executor = "copyist"
[agents.copyist]
command = ["sh", "-c", "cat > brief; printenv FOREPLAN_ARG_DSN > variable; echo ok"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Each call opens the project anew, as another process would."""
    monkeypatch.setenv("TOKEN", TOKEN)
    monkeypatch.setenv("PIN", PIN)
    (tmp_path / "foreplan.toml").write_text(SETTINGS)

    @tool
    def use(value):
        opened.got.append(value)

    @contextmanager
    def opened(**options):
        with Project(tmp_path, tools=[use], **options) as project:
            yield project

    opened.got = []
    return opened


def kept(folder):
    """All that the project has stored or sent."""
    files = [*(folder / ".foreplan").rglob("*"), folder / "told", folder / "brief"]
    return b"".join(file.read_bytes() for file in files if file.is_file()).decode(errors="replace")


def test_a_stand_in_key_changes_no_value(project, monkeypatch, tmp_path):
    monkeypatch.setenv("MAPS_API_KEY", "development")
    (tmp_path / "target").write_text("s3://backups/development/db.sql")
    steps = [
        step("pick", run="cat target", effect="read"),
        step(
            "put",
            "use",
            args={"value": "{{ steps.pick }} {{ inputs.env }}"},
            when="steps.pick.contains('/dev')",
        ),
    ]
    with project() as opened:
        result = go(opened, plan(*steps, inputs=[{"name": "env"}]), inputs={"env": "development"})
        assert (
            opened.run(plan(*steps, inputs=[{"name": "env"}]), inputs={"env": "development"}).run
            == result.run
        )
    assert project.got == ["s3://backups/development/db.sql development"]
    assert result.steps["pick"].output == "s3://backups/[redacted]/db.sql"
    assert "development" not in kept(tmp_path)


FETCHED = plan(
    step("fetch", run='echo "{\\"pin\\": $PIN, \\"$TOKEN\\": 1}"', expect=["output.pin > 48000000"]),
    step("ask", ask="Which token?"),
    step("use", "use", args={"value": ["{{ steps.fetch }}", "{{ steps.ask }}"]}),
    on_failure="stop",
)


def test_secrets_of_any_type_reach_a_later_process_but_not_the_disk(project, tmp_path):
    with project() as opened:
        run = go(opened, FETCHED).run
        opened.answer(run, "ask", f"take {TOKEN}", by="tester")
    with project() as opened:
        assert opened.resume(run).state == "done"
    assert project.got == [[{"pin": int(PIN), TOKEN: 1}, f"take {TOKEN}"]]
    assert PIN not in kept(tmp_path) and TOKEN not in kept(tmp_path)


def test_a_step_stops_if_the_secret_that_it_needs_has_changed(project, monkeypatch):
    with project() as opened:
        run = go(opened, FETCHED).run
        opened.answer(run, "ask", "any", by="tester")
    monkeypatch.setenv("PIN", "11112222")
    with project() as opened:
        result = opened.resume(run)
    assert result.state != "done" and project.got == []
    assert "PIN, which has changed" in json.dumps(result.to_dict())
    monkeypatch.setenv("PIN", PIN)
    with project() as opened:
        assert opened.resume(run).state == "done"
    assert project.got[0][0]["pin"] == int(PIN)


@pytest.mark.parametrize("cut", [2000, 4000, 10_000])
def test_no_part_of_a_secret_survives_a_cut(project, tmp_path, cut):
    def padding(size):
        return f"head -c {size} /dev/zero | tr '\\0' x"

    head, tail = f"{padding(cut - 15)}; echo $TOKEN; {padding(30_000)}", f"echo $TOKEN; {padding(cut - 15)}"
    steps = [
        step("expected", run=head, expect=["output == ''"], effect="read", retries=0),
        step("failed", run=f"{tail}; exit 1"),
        step("checked", run="true", check=[f"{tail}; exit 1"]),
    ]
    with project() as opened:
        assert go(opened, plan(*steps, on_failure="stop")).state == "failed"
    assert "[redacted]" in kept(tmp_path)
    assert TOKEN[:10] not in kept(tmp_path) and TOKEN[-10:] not in kept(tmp_path)


def test_a_plan_that_holds_a_secret_is_refused_with_the_variable_named(project):
    with project() as opened, pytest.raises(ForeplanError, match="a secret's value, that of TOKEN"):
        go(opened, plan(step("a", run=f"echo {TOKEN}")))


def test_a_urls_password_reaches_the_steps_and_nobody_else(project, tmp_path):
    dsn = {"DSN": "{{ inputs.dsn }}"}
    steps = [
        step("drop", run='echo "$DSN" | tee got', args=dsn, confirm=True, undo="true"),
        step("tell", instructions="Look.", args=dsn, needs=["drop"]),
        step("fail", run='echo "cannot reach $DSN" >&2; exit 1', args=dsn, needs=["tell"]),
    ]
    cli = Forked(tmp_path)
    cli.write("p.json", json.dumps(plan(*steps, inputs=[{"name": "dsn"}], on_failure="stop").to_dict()))
    ran = [cli("run", "p.json", "--yes", "--id", "r", "--input", f"dsn={URL}", code=3)]
    ran += [cli("run", "p.json", "--input", URL, code=2)]
    for stage in (["answer", "r", "drop", "--yes"], ["resume", "r"]):
        ran += [cli("status"), cli("status", "r", code=None), cli("status", "r", "--json", code=None)]
        ran.append(cli(*stage, code=None))
    for words in (["status", "r"], ["show", "r"], ["log", "r"], ["log", "r", "drop"], ["report", "r"]):
        ran += [cli(*words, code=None), cli(*words, "--json", code=None)]
    assert (tmp_path / "got").read_text() == (tmp_path / "variable").read_text() == URL + "\n"
    sent = [(tmp_path / name).read_text() for name in ("told", "brief")]
    assert all(
        "postgres://app:[redacted]@db.example/prod" in text for text in (*sent, ran[0].out + ran[0].err)
    )
    assert [text for text in (*sent, *(one.out + one.err for one in ran)) if "sample-password" in text] == []


def test_a_copy_of_a_plan_does_not_repeat_a_call_whose_input_is_secret(project, tmp_path):
    paying = plan(step("pay", "use", args={"value": "{{ inputs.pin }}"}), inputs=[{"name": "pin"}])
    for name in ("a.json", "b.json"):
        paying.save(tmp_path / name)
    with project() as opened:
        assert go(opened, tmp_path / "a.json", inputs={"pin": PIN}).state == "done"
        with pytest.raises(ForeplanError, match="would repeat"):
            go(opened, tmp_path / "b.json", inputs={"pin": PIN})
    assert project.got == [PIN] and PIN not in kept(tmp_path)


def test_a_child_plan_hands_on_text_that_holds_a_secret(project, tmp_path):
    child = plan(step("fetch", run="echo $TOKEN"), output="Bearer {{ steps.fetch }}")
    parent = plan(step("child", role="planner"), step("use", "use", args={"value": "{{ steps.child }}"}))
    with project(planner=ScriptedPlanner(child), approver=ScriptedApprover()) as opened:
        assert go(opened, parent).state == "done"
    assert project.got == [f"Bearer {TOKEN}"] and TOKEN not in kept(tmp_path)


def test_a_batch_acts_on_a_secret_in_a_row_and_neither_stores_nor_reports_it(project, tmp_path):
    paying = plan(step("pay", "use", args={"value": "{{ inputs.pin }}"}), inputs=[{"name": "pin"}])
    with project() as opened:
        opened.approve(paying, by="tester")
        result = opened.batch(paying, [{"pin": PIN}])
    assert project.got == [PIN] and PIN not in kept(tmp_path) + json.dumps(result.to_dict())


def test_advice_repeats_no_input_that_holds_a_secret_or_a_password(project, tmp_path):
    given = {"dsn": URL, "pin": PIN, "env": "prod"}
    plan(step("a", run="true"), inputs=[{"name": name} for name in given]).save(tmp_path / "p.md")
    ran = Forked(tmp_path)("run", "p.md", *(f"--input={name}={it}" for name, it in given.items()), code=3)
    assert "--input dsn=VALUE --input pin=VALUE --input env=prod" in ran.out
