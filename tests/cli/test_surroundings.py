"""Files in other encodings, inputs for tried checks, and a start from a git hook."""

import json

from support.repos import make_repo


def test_a_guessed_encoding_is_shown_before_anything_starts(cli):
    (cli.folder / "p.md").write_bytes("# Café\n## Steps\n### a\n- run: `true`\n".encode("cp1252"))
    for words in (["approve", "p.md"], ["run", "p.md", "--json"]):
        said = cli(*words).err
        assert said.startswith("p.md:1: warning:") and said.count('Windows-1252: "# Café"') == 1


def test_tried_checks_take_inputs(cli):
    step = '### a\n- run: `true`\n- args: `{"ENV": "{{ inputs.env }}"}`\n- check: `echo $ENV; false`'
    cli.plan(step, head="## Inputs\n- env: Where.")
    [trial] = json.loads(cli("check", "p.md", "--try", "--input", "env=prod", "--json").out)["trials"]
    assert (trial["verdict"], trial["evidence"]) == ("red", "prod")
    assert "Give --input env=VALUE" in cli("check", "p.md", "--try").out
    assert "Add --try" in cli("check", "p.md", "--input", "env=prod", code=2).err


def test_setup_stops_at_its_first_failure(cli):
    cli.plan("### a\n- run: `true`\n- writes: a.txt\n- check: `true`")
    make_repo(cli.folder, {"foreplan.toml": '[workspace]\nsetup = "false | cat; true"\n'})
    assert "false failed in a pipe" in cli("check", "p.md", "--try", code=2).out


def test_a_program_that_a_tool_starts_is_not_aimed_at_the_hooks_repository(cli):
    tool = "@tool\ndef seen() -> str:\n    return subprocess.getoutput('echo $GIT_DIR$GIT_AUTHOR_NAME')\n"
    cli.write("tools.py", f"import subprocess\nfrom foreplan import tool\n{tool}")
    cli.plan('### a\n- tool: seen\n- expect: `output == "Ada"`')
    ran = cli("run", "p.md", "--yes", "--json", GIT_DIR=str(cli.folder / "hooked"), GIT_AUTHOR_NAME="Ada")
    assert json.loads(ran.out)["state"] == "done"
