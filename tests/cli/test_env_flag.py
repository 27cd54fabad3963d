"""`--env`, through the commands that the manual's page does not run."""

import json
import shlex

from support.cli import Cli

PLAN = """
# Note

## Inputs
- n: A number.
  - default: 1

## Steps

### note: Note it
- run: `echo "$AT-$N" >> acted`
- args: `{"N": "{{ inputs.n }}"}`
"""
CONFIG = '[environments.a]\nvariables = { AT = "here" }\n[environments.b]\nvariables = { AT = "there" }\n'


def test_printed_commands_keep_the_environment_of_a_recurring_batch(tmp_path):
    cli = Cli(tmp_path)
    cli.write("foreplan.toml", CONFIG), cli.write("note.md", PLAN), cli.write("rows.csv", "n\n2\n3\n")
    held = cli("run", "note.md", "--env", "b", "--inputs", "rows.csv", "--every", "month", code=3).out
    *_, approve, run = (
        shlex.split(line)[1:] for line in held.splitlines() if line.strip().startswith("foreplan")
    )
    cli(*approve), cli(*run)
    assert sorted((tmp_path / "acted").read_text().split()) == ["there-2", "there-3"]


def test_do_plans_and_runs_in_an_environment(tmp_path):
    cli, goal = Cli(tmp_path), {"title": "Note", "steps": [{"id": "note", "run": 'echo "$AT" >> acted'}]}
    planner = '[roles]\nplanner = "scripted"\n[agents.scripted]\ncommand = ["cat", "reply.txt"]\n'
    cli.write("foreplan.toml", planner + CONFIG), cli.write("reply.txt", json.dumps(goal))
    assert "no environment" in cli("do", "Note it", "--env", "c", "--yes", code=2).err
    assert not (tmp_path / "plans").exists()
    assert cli("do", "Note it", "--env", "a", "--yes", "--json").json["environment"] == "a"
    cli("do", "--queue", cli.write("goals.txt", "Note it"), "--env", "b", "--yes")
    assert (tmp_path / "acted").read_text().split() == ["here", "there"]


def test_on_a_terminal_the_question_shows_the_environment(tmp_path):
    cli = Cli(tmp_path)
    cli.write("foreplan.toml", CONFIG), cli.write("note.md", PLAN)
    with cli.terminal("run", "note.md", "--env", "b") as terminal:
        terminal.expect("there")
        terminal.expect("Approve?")
        terminal.send("y\n")
        assert terminal.wait() == 0
    assert "awaits approval for a" in cli("run", "note.md", "--env", "a", code=3).out
