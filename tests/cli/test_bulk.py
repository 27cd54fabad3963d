"""One answer to all the open gates of a step, and the watcher that then goes on."""

import json
import re
import signal

import pytest
from support.cli import until
from support.runs import go, plan, step

from foreplan import ForeplanError, Project

PAY = {"id": "pay", "run": 'echo "$TO" >> paid', "confirm": True}
EACH = PAY | {"for_each": "['ann', 'bob', 'cy']", "args": {"TO": "{{ item }}"}}


def paid(cli):
    return sorted((cli.folder / "paid").read_text().split()) if (cli.folder / "paid").exists() else []


def write(cli, *steps, **fields):
    cli.write("job.json", json.dumps({"title": "Job", "steps": steps, **fields}))


def test_the_printed_command_answers_only_the_gates_that_were_shown(cli):
    write(cli, EACH)
    words = re.search(r"answer all 3 of pay: foreplan (.*)", cli("run", "job.json", "--yes", code=3).out)[1]
    with Project(cli.folder) as project:
        project.answer("job", "pay.bob", False, by="me")
    assert "no longer those that you saw" in cli(*words.split(), code=2).err
    with cli.terminal("answer", "job", "pay", "--yes") as terminal:
        for text in ('TO: "ann"', 'TO: "cy"', "Answer yes to 2 gates?"):
            terminal.expect(text)
        terminal.send("y\n")
        assert terminal.wait() == 0
    with Project(cli.folder) as project:
        assert project.resume("job").state == "failed"
    assert paid(cli) == ["ann", "cy"]


def test_a_batchs_rows_are_answered_at_once_and_the_watcher_goes_on(cli):
    write(cli, PAY | {"args": {"TO": "{{ inputs.to }}"}}, inputs=[{"name": "to"}])
    cli.write("rows.csv", "to\nann\nbob\n")
    said = cli("run", "job.json", "--inputs", "rows.csv", "--yes", code=3).out
    assert re.search(r"answer all 2 of pay: .*", said)[0] in cli("status").out
    with cli.start("resume", "--all", "--watch") as watcher:
        answered = cli(*re.search(r"answer all 2 of pay: foreplan (.*)", said)[1].split(), "--json")
        assert [it["args"]["TO"] for it in answered.json["answered"]] == ["ann", "bob"]
        assert 'TO: "bob"' in answered.err
        until(lambda: paid(cli) == ["ann", "bob"])
        watcher.send_signal(signal.SIGTERM)
        assert watcher.wait(60) == 130


def test_all_at_a_live_runs_prompt(cli):
    write(cli, EACH)
    with cli.terminal("run", "job.json", "--yes") as terminal:
        terminal.expect("[a]ll")
        terminal.send("a\n")
        terminal.expect("Go ahead with these 3?")
        terminal.send("y\n")
        assert terminal.wait() == 0
    assert paid(cli) == ["ann", "bob", "cy"]


def test_a_gate_that_opens_or_is_answered_meanwhile_is_left_out(tmp_path):
    hear = step("hear", for_each=EACH["for_each"], wait="9d", signal="{{ item }}")
    with Project(tmp_path) as project:
        run = go(project, plan(hear, EACH | {"needs": ["hear"]})).run
        for name in ("ann", "bob"):
            project.signal(run, name, by="me")
        project.resume(run)
        shown = project.gates(run, "pay")
        project.signal(run, "cy", by="me")
        project.resume(run)
        project.answer(run, "pay.ann", False, by="other")
        with pytest.raises(ForeplanError, match="not text"):
            project.answer_all(shown, "sure", by="me")
        assert [it.id for it in project.answer_all(shown, True, by="me")] == ["pay.bob"]
        assert [it.id for it in project.resume(run).prompts] == ["pay.cy"]
    assert (tmp_path / "paid").read_text() == "bob\n"
