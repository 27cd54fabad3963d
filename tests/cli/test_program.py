"""The program as a whole: its start-up and its errors."""

import os
import re
import resource
import subprocess
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest

from foreplan.cli import FUNCTIONS, function
from foreplan.cli.parsing import parse
from foreplan.errors import ForeplanError

STEP = '### a: Greet\n- tool: echo\n- args: `{"value": "hi"}`'


def imported(ran):
    return {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}


def test_help_lists_every_command_and_loads_no_library(cli):
    ran = cli("--help", PYTHONPROFILEIMPORTTIME="1")
    assert set(re.findall(r"^  (\w+) ", ran.out, re.M)) == set(FUNCTIONS)
    assert "foreplan.cli" in imported(ran)
    assert not imported(ran) & {"click", "rich", "pydantic", "asyncio"}
    assert cli("--version").out == f"foreplan {version('foreplan')}\n"
    assert "--inputs" in cli("help", "run").out


def test_short_commands_load_only_what_they_need(cli):
    cli.write(
        "foreplan.toml", 'tools = ["tools.py"]\n[[policy]]\ntool = "offer"\nrequire = "args.who != \'\'"'
    )
    cli.plan(STEP + "\n- when: `1 < 2`\n- confirm: yes")
    cli("run", "p.md", "--yes", code=3)
    heavy = {"celpy", "rich", "markdown_it", "pydantic_ai", "foreplan.engine", "foreplan.executors"}
    heavy |= {"foreplan.views.activity", "foreplan.views.log"}
    shown = cli("show", "p.md", PYTHONPROFILEIMPORTTIME="1")
    assert "Greet" in shown.out and not imported(shown) & (heavy | {"click"})
    heavy |= {"asyncio", "foreplan.tools", "foreplan.views.review", "foreplan.core.scheduler"}
    heavy |= {f"foreplan.core.{name}" for name in ("protocols", "outcomes", "evidence", "stubs")}
    for words, more in ((["status", "p"], {"lark", "click"}), (["answer", "p", "a", "--yes"], set())):
        ran = cli(*words, PYTHONPROFILEIMPORTTIME="1")
        assert ran.code == 0 and "foreplan.journal" in imported(ran)
        assert not imported(ran) & (heavy | more)


def test_a_run_of_tools_loads_nothing_for_agents_or_lanes(cli):
    cli.plan(STEP)
    ran = cli("run", "p.md", "--yes", PYTHONPROFILEIMPORTTIME="1")
    assert ran.code == 0 and "foreplan.executors.tool" in imported(ran)
    assert not imported(ran) & {
        "foreplan.executors.lanes",
        "foreplan.executors.agent",
        "foreplan.workspace.lane",
    }


def test_a_pydantic_plugin_is_loaded_for_tools_and_not_for_a_look_at_the_journal(cli):
    cli.write("site/spy-1.dist-info/METADATA", "Name: spy\nVersion: 1\n")
    cli.write("site/spy-1.dist-info/entry_points.txt", "[pydantic]\nspy = spy\n")
    cli.write("site/spy.py", "print('spying')\nnew_schema_validator = lambda *a, **k: (None, None, None)\n")
    cli.plan(STEP + "\n- confirm: yes")
    assert "spying" in cli("run", "p.md", "--yes", code=3, PYTHONPATH="site").out
    for words in (["status", "p"], ["answer", "p", "a", "--yes"]):
        assert "spying" not in cli(*words, PYTHONPATH="site").out


def test_what_a_tools_module_has_left_open_is_written_at_exit(cli):
    cli.write("foreplan.toml", 'tools = ["notes.py"]')
    tool = "@tool\ndef note() -> None:\n    NOTES.write('kept')"
    cli.write("notes.py", f"from foreplan import tool\nNOTES = open('notes.txt', 'w')\n{tool}")
    cli.plan("### a: Note\n- tool: note")
    cli("run", "p.md", "--yes", NO_COLOR="1")  # a variable, so that it is a process of its own
    assert (cli.folder / "notes.txt").read_text() == "kept"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("stauts", 'Did you mean "status"?'),
        ("run", "run needs PLAN\n  See: foreplan run --help"),
        ("reject p.md", "reject needs --why with a value"),
        ("do add a login", 'no place for "a login"\n  Text with spaces needs quotes'),
        ("answer p a yes", "Did you mean --yes?"),
        ("run p", "Did you mean the file p.md?"),
        ("approve p", "Did you mean the file p.md?"),
        ("status p", "Did you mean the file p.md?"),
        ("resume p --all", "--all cannot go with"),
        ("do goal --queue goals.txt", "--queue cannot go with a goal"),
        ("run p.md --ys", "no option --ys\n  Did you mean --yes?"),
        ("reject p.md --why --digest", "reject needs --why with a value"),
        ("run p.md --env a --env b", "--env is given more than once"),
        ("run p.md --every year", "'hour', 'day'"),
        ("run p.md --lanes many", "many"),
        ("run p.md --lanes 0", "--lanes must be 1 or more"),
        ("run p.md --input who", "NAME=VALUE"),
        ("run p.md --input a=1 --input a=2", "given twice"),
        ("run p.md --yes --input who=1", 'no input "who"'),
        ("run p.md --inputs rows.csv --id x", "cannot go with --id"),
        ("run missing.md", "missing.md"),
        ("status nothing", 'there is no run "nothing"'),
        ("status p.md", "has not been run"),
        ("answer p a --yes --no", "exactly one of --yes, --no and --text"),
        ("resolve p a --done --output {", "not JSON"),
        ('resolve p a --done --output {"a":1,"a":2}', "not JSON"),
        ("resume", "no run that has yet to end"),
        ("do", "give a goal"),
        ("do --queue missing.txt", "missing.txt: No such file"),
        ("plan anything", "model"),
        ("plan anything -o p.md", "already exists"),
    ],
)
def test_bad_input_is_refused_in_words_and_in_json(cli, words, message):
    cli.plan(STEP)
    ran = cli(*words.split(), "--json", code=2)
    assert message in ran.err and message in ran.json["error"]
    assert not (cli.folder / ".foreplan").exists() and "Planning" not in ran.err


def test_a_mistyped_name_leads_to_the_file_or_the_run(cli):
    cli.plan(STEP, "plans/2030-01-02-deploy.md")
    cli.plan(STEP, "release.md")
    assert "the file plans/2030-01-02-deploy.md?" in cli("show", "deplyo.md", code=2).err
    cli("run", "release.md", "--yes")
    assert 'Did you mean "release"?' in cli("log", "relase", code=2).err
    assert cli("report", "release.md", "--json").json["runs"][0]["run"] == "release"


def test_a_reader_that_has_gone_is_no_error_to_report(cli):
    cli.plan(STEP)
    reader, writer = os.pipe()
    os.close(reader)
    for words in (["show", "p.md"], ["show", "p.md", "--json"]):
        with cli.start(*words, stdout=writer) as process:
            assert (process.stderr.read(), process.wait()) == ("", 141)
    with cli.start("run", "p.md", "--yes", stderr=writer, stdout=subprocess.DEVNULL) as process:
        assert process.wait() == 0
    os.close(writer)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_output_to_a_full_disk_is_an_error_in_words(cli, flags):
    with open("/dev/full", "w") as full, cli.start("status", *flags, stdout=full) as process:
        said = process.stderr.read()
        assert process.wait() == 2 and "No space left" in said and "Traceback" not in said


@pytest.mark.parametrize(
    ("words", "named"),
    [("demo new", "the demo in new"), ("init", "foreplan.toml"), ("report --html r.html", "r.html")],
)
def test_a_write_that_finds_no_room_names_its_destination_and_can_be_tried_again(cli, words, named):
    (cli.folder / "foreplan.toml").unlink()
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
    with cli.start(*words.split(), preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"}) as process:
        assert process.stderr.read().startswith(f"error: cannot write {named}: File too large\n")
        assert process.wait() == 2
    assert not (cli.folder / named).exists()
    cli(*words.split(), code=3 if "demo" in words else 0)


@pytest.mark.parametrize("words", [["-o", "f"], ["-o=f"], ["-of"], ["--output=f"], ["--output", "f"]])
def test_each_spelling_of_an_option_names_the_same_file(words):
    assert parse("plan", function("plan"), ["a goal", *words]) == (["a goal"], {"out": Path("f")})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-output=f"], "Did you mean --output"),
        (["-o", "--jsno"], "write --output=--jsno"),
        (["-o", "-"], "needs --output with a value"),
        (["-o", "--model=m"], "needs --output with a value"),
        (["--json=true"], "--json takes no value"),
    ],
)
def test_a_slip_in_an_option_is_not_taken_for_a_value(words, message):
    with pytest.raises(ForeplanError, match=message):
        parse("plan", function("plan"), ["a goal", *words])


def test_a_value_may_start_with_a_hyphen_and_help_needs_none():
    assert parse("answer", function("answer"), ["q", "--text", "--force"]) == (["q"], {"text": "--force"})
    assert parse("cancel", function("cancel"), ["--why", "- too late"]) == ([], {"why": "- too late"})
    assert parse("cancel", function("cancel"), ["--why=-x", "--", "--why=y"]) == (["--why=y"], {"why": "-x"})
    assert parse("cancel", function("cancel"), ["--why", "--help"]) is None
