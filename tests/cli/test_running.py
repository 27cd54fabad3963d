"""Runs with no terminal."""

import asyncio
import json
import re
import signal
import time
from functools import partial

import pytest
from support.cli import until
from support.forked import Forked
from support.repos import git, make_repo

from foreplan import Project
from foreplan.journal import open_store

GATE = '### send: Send it\n- tool: offer\n- args: `{"who": "Ada"}`\n- confirm: yes\n'
HIRE = '### send\n- tool: offer\n- args: `{"who": "{{ inputs.who }}"}`\n'
WHO = "## Inputs\n- who: The candidate."


def states(document):
    return {step["id"]: step["state"] for step in document["steps"]}


def test_the_printed_commands_take_a_run_to_its_end(cli):
    cli.plan(HIRE + "- confirm: yes\n\n### when\n- ask: When?\n- needs: send", "my plan.md", WHO)
    out = cli("run", "my plan.md", "--input", "who=O'Hara, A", stdin="y\ny\n", code=3).out
    cli.follow(out, "approve")
    out = cli.follow(out, "run", code=3).out
    assert 'who: "O\'Hara, A"' in out and cli.effects() == []
    assert "awaits confirmation" in cli("status").out
    cli.follow(out, "answer")
    out = cli.follow(out, "resume", code=3).out
    cli.follow(out, "answer")
    assert "is done" in cli.follow(out, "resume").out
    assert cli.effects() == ["offered O'Hara, A"]


def test_yes_approves_the_file_and_nothing_else(cli):
    cli.plan(GATE)
    assert states(cli("run", "p.md", "--yes", "--json", code=3).json) == {"send": "waiting"}
    assert "not text" in cli("answer", "p", "send", "--text", "sure", code=2).err
    cli("answer", "p", "send", "--no", "--by", "manager")
    assert "manager" in cli("run", "p.md", "--yes", code=1).out
    assert cli.effects() == []


def test_json_is_one_document_whatever_a_tool_prints(cli):
    cli.plan("### a\n- tool: noisy", head="- output: `{{ steps.a }}`")
    ran = cli("run", "p.md", "--yes", "--json")
    assert {"run", "state", "version", "digest", "branch", "output", "steps", "usage"} <= set(ran.json)
    assert (ran.json["state"], ran.json["output"]) == ("done", 1)
    assert all(f"from {source}" in ran.err for source in ("Python", "the descriptor", "a child"))
    assert cli("status", "p.md", "--json").json == ran.json
    assert cli("status", "--json").json == {"runs": [ran.json], "plans": [], "batches": []}


def test_a_run_that_has_ended_is_only_reported_and_can_be_undone(cli):
    cli.plan(GATE.replace("- confirm: yes\n", ""))
    cli("approve", "p.md", "--by", "manager")
    cli("run", "p.md", "--yes")
    assert "foreplan run p.md --again" in cli("run", "p.md").out
    (receipt,) = cli("receipts", "p", "--json").json["receipts"]
    assert (receipt["args"], receipt["approved_by"]) == ({"who": "Ada"}, "manager")
    assert cli("undo", "p", "--json").json["state"] == "undone"
    assert "undone" in cli("receipts", "p").out
    assert cli.effects() == ["offered Ada", "withdrew Ada"]


def test_doubt_is_put_to_a_person_and_never_repeated(cli):
    cli.plan("### a\n- tool: lost")
    out = cli("run", "p.md", "--yes", code=3).out
    assert "foreplan resolve p a --done" in out and "may or may not have acted\n  ConnectionError" in out
    assert "may have acted" in cli("receipts", "p").out
    cli("resolve", "p", "a", "--done", "--output", '{"id": 7}')
    assert cli("resume", "p", "--json").json["steps"][0]["output"] == {"id": 7}
    assert cli.effects() == ["lost"]


def test_a_failure_says_where_to_look_and_how_to_go_on(cli):
    cli.plan("### a\n- run: `echo no such thing >&2; test -e fixed`\n- effect: read\n- retries: 0")
    out = cli("run", "p.md", "--yes", code=1).out
    assert "It printed\n  no such thing" in cli.follow(out, "log").out
    assert cli("resume", "--all", "--json").json["runs"] == []
    cli.write("fixed", "")
    cli.follow(cli.follow(out, "resolve").out, "resume")
    assert {"failed", "answer", "done"} <= {
        entry["kind"] for entry in cli("log", "p", "--json").json["entries"]
    }


def test_a_step_s_time_leaves_out_the_wait_since_an_earlier_attempt(cli, monkeypatch):
    cli.plan("### a: Try\n- run: `test -e fixed`\n- effect: read\n- retries: 1")
    with Project(cli.folder) as project:
        earlier = partial(open_store, clock=lambda: time.time() - 7200)
        monkeypatch.setattr("foreplan.project.components.open_store", earlier)
        project.approve(cli.folder / "p.md")
        assert asyncio.run(project.arun(cli.folder / "p.md")).state == "failed"
    assert cli("status", "p").out.count("attempt") == 1
    cli.write("fixed", "")
    cli("resolve", "p", "a", "--retry")
    assert re.search(r"Try \([\d.]+s\)", cli("resume", "p").err)


def test_a_batch_keeps_its_order_and_resumes_as_one(cli):
    cli.plan(HIRE + '- confirm: yes\n- when: `inputs.who != "nobody"`', head=WHO)
    cli.write("rows.csv", "Who\n007\nnobody\nb\nc\nd\n")
    out = cli("run", "p.md", "--inputs", "rows.csv", code=3).out
    assert out.count("foreplan approve") == out.count("awaits approval") == 1
    ran = cli("run", "p.md", "--inputs", "rows.csv", "--yes", "--json", code=3)
    assert [run["inputs"]["who"] for run in ran.json["runs"]] == ["007", "nobody", "b", "c", "d"]
    assert (
        "5 rows: 1 run now, 0 ended before, 4 waiting, 0 failed" in ran.err
        and "foreplan resume --all" in ran.err
    )
    ids = [run["run"] for run in ran.json["runs"]]
    cli("answer", ids[0], "send", "--yes")
    assert cli("cancel", ids[2], "--why", "withdrew", "--json").json["state"] == "cancelled"
    runs = cli("resume", "--all", "--json", code=3).json["runs"]
    assert [run["state"] for run in runs] == ["done", "waiting", "waiting"]
    assert cli.effects() == ["offered 007"]
    rows = {line.split()[1]: line for line in cli("status").out.splitlines()[:5]}
    assert rows[ids[2]].endswith("who=b") and "who=c" in rows[ids[3]]
    assert "who=d" in cli("status", ids[4]).out


def test_a_plan_is_not_run_afresh_from_the_wrong_folder(cli, tmp_path):
    file = cli.plan(f"### a\n- run: `echo sent >> {cli.folder}/effects.txt`")
    cli("run", "p.md", "--yes")
    (tmp_path / "elsewhere").mkdir()
    lost = Forked(tmp_path / "elsewhere")
    assert f"has been run in {cli.folder}" in lost("run", file, "--yes", code=2).err
    assert cli.effects() == ["sent"]
    lost("run", file, "--yes", "--again")
    assert "already ended" in lost("run", file).out and cli.effects() == ["sent", "sent"]


def test_a_rollback_gives_its_cause_once_and_says_where_the_evidence_is(cli):
    cli.plan(
        "### a\n- run: `true`\n- undo: `true`\n- check: `echo $((500 + 3)); false`", head="- on_failure: undo"
    )
    ran = cli("run", "p.md", "--yes", code=1)
    assert ran.err.count("exited 1") == 1
    log = cli.follow(ran.out, "log").out
    assert "503" in log and "the work was refused" in log
    report = cli("report", "p").out
    assert "Tokens and cost: no model calls." in report and "Checks: 0 of 1 passed." in report


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_waits_for_a_call_that_must_not_be_repeated(cli, sent):
    cli.plan("### a\n- tool: slow\n\n### b\n- tool: noisy\n- needs: a")
    with cli.start("run", "p.md", "--yes", "--json") as process:
        until((cli.folder / "began").exists)
        process.send_signal(sent)
        assert any("Waiting for a" in line for line in process.stderr)
        cli.write("release", "")
        document = json.loads(process.stdout.read())
        assert process.wait() == 130
    assert (document["state"], states(document)) == ("interrupted", {"a": "done", "b": "pending"})
    cli("resume", "p")
    assert cli.effects() == ["slow"]


def test_an_interrupted_batch_reports_its_runs_and_the_rows_that_did_not_start(cli):
    cli.plan("### a\n- tool: slow", head=WHO)
    cli.write("rows.csv", "who\n" + "".join(f"{n}\n" for n in range(70)))
    with cli.start("run", "p.md", "--inputs", "rows.csv", "--lanes", "1", "--yes", "--json") as process:
        until((cli.folder / "began").exists)
        process.send_signal(signal.SIGINT)
        assert any("Waiting for" in line for line in process.stderr)
        cli.write("release", "")
        out, err = process.communicate()
    runs = json.loads(out)["runs"]
    assert process.returncode == 130 and cli.effects() == ["slow"]
    assert {run["state"] for run in runs} == {"done", "interrupted"}
    assert f"{70 - len(runs)} rows did not start. Go on with: foreplan run p.md --inputs rows.csv" in err


def test_code_work_ends_with_its_commits_and_the_command_to_ship(cli):
    make_repo(cli.folder)
    cli.write("README.md", "Not committed")
    cli.plan("### add: Add a file\n- run: `echo hi > new`\n- writes: new\n- check: `test -s new`")
    out = cli("run", "p.md", "--yes").out
    assert f"{git(cli.folder, 'rev-parse', 'foreplan/p')[:8]} add" in out
    assert "1 passed" in out and "foreplan ship p" in out and "git merge" not in out and "HEAD" in out
    assert cli("clean", "--json").json["removed"]
    assert git(cli.folder, "show", "foreplan/p:new") == "hi"


def test_markup_and_escapes_in_data_stay_text_everywhere(cli):
    data = "[bold red]x[/] [/nope] <b> :smile: \x1b[2J\x1b]0;title\x07 \u202e"
    steps = [
        {"id": "a", "title": data, "tool": "echo", "args": {"value": data}},
        {"id": "b", "title": data, "tool": "offer", "args": {"who": "{{ steps.a }}"}, "confirm": True},
        {"id": "c", "run": 'printf "%s" "$X"; false', "args": {"X": data}, "needs": ["b"]},
    ]
    cli.write("p.json", json.dumps({"title": data, "steps": steps}))
    for words in ("show p.json", "run p.json --yes", "status p", "log p", "log p c", "receipts p"):
        with cli.terminal(*words.split()) as terminal:
            if words.startswith("run"):
                terminal.expect("Go ahead with b?")
                terminal.send("y\n")
            assert terminal.wait() == words.startswith("run")
        assert "[bold red]x[/] [/nope] <b> :smile:" in " ".join(terminal.text.split()), words
        assert not any(raw.encode() in terminal.raw for raw in ("\x1b[2J", "\x1b]", "\x07", "\u202e")), words


def test_renaming_a_plan_does_not_repeat_its_effects(cli):
    steps = '### pay\n- tool: offer\n- args: `{"who": "{{ inputs.who }}"}`'
    cli.plan(steps, head="## Inputs\n- who: Whom to pay.")
    cli("run", "p.md", "--yes", "--input", "who=Ada")
    (cli.folder / "p.md").rename(cli.folder / "q.md")
    refused = cli("run", "q.md", "--input", "who=Ada", code=2).err
    assert 'has been run as p.md, and a new run would repeat step "pay"' in refused
    cli.follow(refused, "status")
    cli("run", "q.md", "--input", "who=Bo")
    assert cli.effects() == ["offered Ada", "offered Bo"]
    (cli.folder / "q.md").rename(cli.folder / "p.md")
    assert "has been run as q.md" in cli("run", "p.md", "--input", "who=Bo", code=2).err
    cli("run", "p.md", "--input", "who=Ada", "--again")
    assert cli.effects()[2:] == ["offered Ada"]


def test_an_ask_takes_only_an_answer_that_fits_its_returns(cli):
    cli.plan('### n\n- ask: How many?\n- returns: `{"type": "integer"}`', head="- output: `{{ steps.n }}`")
    assert 'must fit: {"type":"integer"}' in cli("run", "p.md", "--yes", code=3).out
    assert "Answer again" in cli("answer", "p", "n", "--text", "a few", code=2).err
    cli("answer", "p", "n", "--text", "3")
    assert cli("resume", "p", "--json").json["output"] == 3


@pytest.mark.parametrize("way", ["undo", "--done", "--retry"])
def test_a_rollback_goes_on_past_an_undo_that_failed(cli, way):
    first = '### a\n- tool: offer\n- args: `{"who": "Ada"}`'
    second = "### b\n- run: true\n- undo: `test -e mended && echo back >> effects.txt`\n- needs: a"
    cli.plan(
        f"{first}\n{second}\n### c\n- run: false\n- effect: read\n- retries: 0\n- needs: b",
        head="- on_failure: undo",
    )
    advice = cli("run", "p.md", "--yes", code=1).out
    assert cli.effects() == ["offered Ada"] and "resolve p c" not in advice
    cli.write("mended", "")
    if way == "undo":
        cli("undo", "p")
    else:
        cli.follow(advice, f"resolve p b {way}")
        cli.follow(advice, "resume", code=1)
    assert cli("status", "p", "--json").json["state"] == "undone"
    assert cli.effects() == ["offered Ada", *["back"] * (way != "--done"), "withdrew Ada"]


def test_the_failed_undo_of_a_step_that_was_replaced_can_be_settled(cli):
    cli.plan("### a\n- run: false\n- undo: false")
    cli("run", "p.md", "--yes", code=1)
    cli.plan("### b\n- run: true\n- effect: read")
    cli("run", "p.md", "--yes")
    cli.follow(cli("undo", "p", code=3).out, "resolve p a --done")
    cli.follow(cli("resume", "p", code=1).out, "resolve p a --done")
    assert cli("resume", "p", "--json", code=1).json["state"] == "undone"


def test_an_undo_that_does_nothing_says_so_and_names_the_later_run(cli):
    cli.plan('### a\n- tool: offer\n- args: `{"who": "Ada"}`')
    cli("run", "p.md", "--yes")
    assert "already" not in cli("undo", "p").out
    cli("run", "p.md", "--again")
    said = cli("undo", "p").out
    assert "nothing was done" in said and cli.effects()[-1] == "offered Ada"
    cli.follow(said, "undo")
    assert cli.effects()[-1] == "withdrew Ada"


def test_an_edit_that_a_live_run_passes_over_is_noted(cli):
    cli.plan("### a\n- run: `echo '### c' >> p.md`\n### b\n- tool: slow\n- needs: a")
    with cli.terminal("run", "p.md", "--yes") as terminal:
        terminal.expect("p.md was edited while the run was live")
        cli.write("release", "")
        assert terminal.wait() == 0
    assert len(cli("status", "p", "--json").json["notes"]) == 1


def test_a_batch_says_what_it_assumed_what_had_ended_and_what_is_left(cli):
    cli.plan(HIRE, head=WHO)
    (cli.folder / "rows.csv").write_bytes("who\nZoë\n".encode("cp1252"))
    ran = cli("run", "p.md", "--inputs", "rows.csv", "--yes")
    assert ran.err.index('read as Windows-1252: "Zoë"') < ran.err.index("started")
    cli.write("rows.csv", "who\nZoë\nBo\n")
    ran = cli("run", "p.md", "--inputs", "rows.csv", "--json")
    assert "2 rows: 1 run now, 1 ended before, 0 waiting, 0 failed" in ran.err
    assert ran.json["counts"] == {"run_now": 1, "ended_before": 1, "waiting": 0, "failed": 0}
    assert [(row["line"], row["outcome"]) for row in ran.json["rows"]] == [
        (2, "ended_before"),
        (3, "run_now"),
    ]

    cli.plan("### a\n- tool: slow", "q.md", WHO)
    cli.write("rows.csv", "who\n" + "".join(f"{n}\n" for n in range(70)))
    with cli.start("run", "q.md", "--inputs", "rows.csv", "--lanes", "1", "--yes"):
        until((cli.folder / "began").exists)
    listed = cli("status").out
    assert "batch/3, q.md on rows.csv, has 5 of 70 rows yet to start" in listed
    assert "5 rows will not start" in cli("cancel", "batch/3").out
    assert cli("status", "--json").json["batches"] == []


def test_a_recurring_line_names_the_earlier_run_that_holds_it_back(cli, monkeypatch):
    cli.plan(GATE)
    monkeypatch.setattr("foreplan.plan.periods.now", lambda: 86400 * 10.5)
    with Project(cli.folder) as project:
        project.approve(cli.folder / "p.md")
        project.run(cli.folder / "p.md", every="day")
    held = cli("run", "p.md", "--every", "day", "--json", code=3)
    assert held.json["waits_for"] == "p-1970-01-11" and "Nothing was started" in held.err
    cli.follow(held.err, "cancel")
    assert "awaits confirmation" in cli("run", "p.md", "--every", "day", code=3).out


def test_commits_are_listed_as_they_landed_and_a_refusal_is_told_once(cli):
    make_repo(cli.folder)
    write = "### {0}\n- run: `touch {0}`\n- writes: {0}\n- {1}\n".format
    steps = write("late", "needs: early") + write("early", "check: `true`") + write("bad", "check: `false`")
    cli.plan(steps, head="- overlap: merge")
    out = cli("run", "p.md", "--yes", code=1).out.partition("Branch")[2]
    assert out.index("early") < out.index("late")
    assert cli("log", "p").out.count("the work was refused") == 1


def test_a_false_condition_shows_its_values_but_no_secret(cli):
    rule = "args.who.size() < 3 || args.who[0] == 'x'"
    cli.write(
        "foreplan.toml",
        f'tools = ["tools.py"]\nsecrets = ["KEY"]\n[[policy]]\ntool = "offer"\nrequire = "{rule}"',
    )
    cli.plan(
        '### key\n- run: `echo "for $KEY"`\n'
        '### pay\n- tool: offer\n- args: {"who": "{{ steps.key }}"}\n'
        "### skip\n- run: `true`\n- when: `steps.key == 'none'`"
    )
    ran = cli("run", "p.md", "--yes", "--json", code=1, KEY="tangerine-4711")
    steps = {step["id"]: step["reason"] for step in ran.json["steps"]}
    assert steps["pay"].endswith('is false (args.who is "for [redacted]")')
    assert steps["skip"].endswith("""== 'none' (steps.key is "for [redacted]")""")
    assert "tangerine" not in ran.out + ran.err
