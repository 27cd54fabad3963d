import json
import re
import shlex
from pathlib import Path

import pytest
from support.forked import Forked
from support.imported import FILES
from support.repos import git, make_repo

from foreplan import Plan, Project
from foreplan.cli.commands.importing import import_
from foreplan.cli.output import complain
from foreplan.errors import ForeplanError
from foreplan.importers import convert
from foreplan.importers.paths import TESTS

PAGE = (Path(__file__).parents[2] / "docs/import.md").read_text()
[TASKS] = re.findall(r"```markdown\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks.md").write_text(TASKS)
    return tmp_path


def agent(script):
    return f'[roles]\nplanner = "script"\n[agents.script]\ncommand = {json.dumps(["sh", "-c", script])}\n'


def test_the_manual_s_example_runs_to_a_landed_branch(tmp_path):
    [(command, shown)] = re.findall(r"```console\n\$ (.*?)\n(.*?)```", PAGE, re.DOTALL)
    words = shlex.split(command)[1:]
    script = (
        "mkdir -p src; case $FOREPLAN_STEP in T002) f=loan;; T003) f=book;; *) f=store;; esac; ls src > n; "
    )
    make_repo(tmp_path, {words[1]: TASKS, "foreplan.toml": agent(script + "mv n src/$f.py; echo Done.")})
    cli = Forked(tmp_path)
    assert cli(*words).out == shown
    result = cli("run", words[-1], "--yes", "--json").json
    assert [step["state"] for step in result["steps"]] == ["waived", "done", "done", "done"]
    assert git(tmp_path, "rev-list", "--count", f"main..{result['branch']}") == "3"
    assert git(tmp_path, "show", f"{result['branch']}:{words[1]}") == TASKS.replace("[ ]", "[x]").strip()
    assert git(tmp_path, "show", f"{result['branch']}:src/store.py").split() == ["book.py", "loan.py"]


@pytest.mark.parametrize("format", FILES)
def test_a_task_list_given_as_a_plan_names_the_command(here, format):
    Path("list").write_text(FILES[format])
    [problem] = Project().check("list").diagnostics
    assert "foreplan import list" in problem.remedy
    with pytest.raises(ForeplanError, match="foreplan import list"):
        Project().run("list")


@pytest.mark.parametrize("command", ["check", "run"])
def test_the_command_line_names_it_too(here, command):
    ran = Forked(here)(command, "tasks.md", code=2)
    assert "foreplan import tasks.md" in ran.out + ran.err


def test_it_never_overwrites(here):
    import_(Path("tasks.md"))
    import_(Path("tasks.md"))
    assert len(list(Path("plans").iterdir())) == 2
    with pytest.raises(ForeplanError, match="already exists"):
        import_(Path("tasks.md"), out=Path("tasks.md"))
    assert Path("tasks.md").read_text() == TASKS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_reads_files_saved_on_windows(here, encoding):
    Path("tasks.md").write_text(TASKS, encoding=encoding, newline="\r\n")
    import_(Path("tasks.md"), out=Path("plan.json"))
    assert Plan.load("plan.json") == convert(TASKS, "tasks.md").plan


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"Just words.\n", "found no tasks"),
        (b"# Tasks\n- [ ] Caf\x00\n", "tasks.md: error: this is not UTF-8"),
        (b"# Plan\n\n## Steps\n\n### 1. [ ] a: Go\n- run: `true`\n", "a Foreplan plan already"),
        (b'{"title": "Plan", "steps": [{"id": "a"}]}', "a Foreplan plan already"),
    ],
)
def test_other_files_are_refused(here, data, message):
    Path("tasks.md").write_bytes(data)
    with pytest.raises(ForeplanError, match=message):
        import_(Path("tasks.md"))
    assert not Path("plans").exists()


def test_every_public_file_imports_and_passes_check(here, shared_data):
    entries = json.loads((shared_data / "plans/manifest.json").read_text())["files"]
    assert len(entries) == 29
    for number, entry in enumerate(entries):
        for subtasks in (False, True):
            out = Path(f"{number}-{subtasks}.md")
            import_(shared_data / "plans" / entry["file"], out=out, subtasks=subtasks)
            errors = {it.code for it in Project().check(out).diagnostics if it.severity == "error"}
            assert errors <= {"missing-program"}, entry["file"]  # their test runners are not installed here


def refine(reply):
    Path("reply").write_text(json.dumps(reply))
    Path("foreplan.toml").write_text(agent("cat reply"))
    import_(Path("tasks.md"), out=Path("plan.md"), refine=True)
    return Plan.load("plan.md")


def test_refining_shows_what_the_planner_added(here, capsys):
    change = {"id": "T004", "needs": ["T002"], "check": ["test -f src/store.py"], "writes": ["src"]}
    plan = refine({"steps": [change], "acceptance": {"check": ["true"]}})
    step = plan.steps[3]
    assert (step.needs, step.writes, plan.acceptance.check) == (
        ("T002",),
        ("src/store.py", TESTS, "src"),
        ("true",),
    )
    said = capsys.readouterr().out
    assert "\n+   test -f src/store.py" in said and "left out" not in said
    assert "\n~ step T004 now needs T002\n" in said and "no longer" not in said


def test_estimates_take_one_line(here, capsys):
    plan = refine({"steps": [{"id": id, "effort": "5m"} for id in ("T002", "T003", "T004")]})
    said = capsys.readouterr().out
    assert [line for line in said.splitlines() if "effort" in line] == ["Estimated the effort of 3 steps."]
    assert plan.steps[1].effort == "5m"


def test_refining_loses_no_task_and_no_text(here, capsys):
    steps = [
        {"id": "T001"},
        {"id": "T002", "title": "Shorter", "waive": "Not needed.", "check": ["true"], "needs": ["T001"]},
        {"id": "extra", "needs": ["T002"]},
        {"id": "T004", "instructions": "Something else.", "needs": ["extra"]},
    ]
    expected = convert(TASKS, "tasks.md").plan.to_dict()
    expected["steps"][1]["check"] = ["true"]
    assert refine({"title": "Rewritten", "steps": steps}).to_dict() == expected
    assert "other changes are left out" in capsys.readouterr().out


def test_a_planner_s_failure_leaves_the_plain_import(here, capsys):
    with pytest.raises(ForeplanError, match="needs a model"):
        import_(Path("tasks.md"), out=Path("plan.md"), refine=True)
    with pytest.raises(ForeplanError, match=r"is kept, unrefined\. .*: foreplan show plan\.md") as failure:
        refine({"steps": [{"id": "T002", "needs": ["T004"]}]})
    capsys.readouterr()
    complain(failure.value)
    said = capsys.readouterr().err
    assert said.startswith("error: ") and "error: error:" not in said
    assert Plan.load("plan.md") == convert(TASKS, "tasks.md").plan
