"""Imported lists, refined and run in real repositories. The agents' replies are scripted."""

import json
import re

import pytest
from support.forked import Forked
from support.imported import FILES
from support.repos import git, make_repo

from foreplan import Plan, Project
from foreplan.cli.commands.planning import _goals
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import compare
from foreplan.project import refining

APPROVES = """test "$FOREPLAN_ROLE" = reviewer && { echo '{"ok": true, "findings": []}'; exit; }; """


def config(script):
    command = json.dumps(["sh", "-c", f"cat > /dev/null; {script}"])
    return f'[roles]\nplanner = "a"\n[agents.a]\ncommand = {command}\n[budget]\nreplans = 0\n'


def run(folder, tasks, script, code=0, **files):
    make_repo(folder, {"tasks.md": tasks, "foreplan.toml": config(script), **files})
    cli = Forked(folder)
    cli("import", "tasks.md", "-o", "plan.md")
    return cli("run", "plan.md", "--yes", "--json", code=code).json


def test_one_command_runs_a_list_and_a_second_finds_nothing_left(tmp_path):
    tasks = "".join(f"- [ ] T00{n} Add src/T00{n}.py\r\n" for n in (1, 2, 3))
    reply = json.dumps({"steps": [{"id": f"T00{n}", "needs": [], "effort": "1m"} for n in (1, 2, 3)]})
    script = f"""test "$FOREPLAN_ROLE" = planner && {{ echo '{reply}'; exit; }}; """
    script += "mkdir -p src; ls src > n; mv n src/$FOREPLAN_STEP.py; echo Done."
    make_repo(tmp_path, {"foreplan.toml": config(script)})
    (tmp_path / "tasks.md").write_text(tasks, encoding="utf-16", newline="")
    git(tmp_path, "add", "tasks.md")
    git(tmp_path, "commit", "-m", "List the tasks")
    cli = Forked(tmp_path)
    result = cli("do", "--from", "tasks.md", "--yes", "--json").json
    assert [step["attempts"] for step in result["steps"]] == [1, 1, 1]
    for step in result["steps"]:
        changed = git(tmp_path, "show", "--name-only", "--format=", step["commit"]).split()
        assert changed == [f"src/{step['id']}.py", "tasks.md"]
    git(tmp_path, "merge", result["branch"])
    assert (tmp_path / "tasks.md").read_bytes() == tasks.replace("[ ]", "[x]").encode("utf-16")
    assert "Nothing is left to run" in cli("do", "--from", "tasks.md", "--yes").out


@pytest.mark.parametrize(("suite", "state"), [("sh src/fine.sh", "done"), ("false", "failed")])
def test_a_task_that_only_verifies_passes_if_its_checks_do(tmp_path, suite, state):
    files = {"tests/fine.sh": "sh src/fine.sh", "tests/all.sh": suite}
    script = "mkdir -p src; echo true > src/fine.sh; echo Done."
    result = run(tmp_path, FILES["Superpowers"], script, code=int(state != "done"), **files)
    assert [step["state"] for step in result["steps"]][:2] == ["done", state]
    marked = git(tmp_path, "show", f"{result['branch']}:tasks.md")
    assert "[ ]" not in marked and ("full suite ✅" in marked) == (state == "done")


@pytest.mark.parametrize(
    ("script", "mark"), [(APPROVES + "echo It is there.", "x"), ("echo It is there.", " ")]
)
def test_any_other_task_that_changes_nothing_is_done_only_if_the_reviewer_agrees(tmp_path, script, mark):
    result = run(tmp_path, "- [ ] T001 Add a.py\n", script, code=int(mark == " "))
    assert git(tmp_path, "show", f"{result['branch']}:tasks.md") == f"- [{mark}] T001 Add a.py"


def test_a_task_that_lands_with_a_caveat_is_marked_so_that_it_is_not_done_twice(tmp_path):
    result = run(tmp_path, "- [ ] T001 Add a.py\n", "touch a.py; echo NOT DONE: it was not run on Windows.")
    assert git(tmp_path, "show", f"{result['branch']}:tasks.md") == "- [x] T001 Add a.py"
    assert "not run on Windows" in git(tmp_path, "log", "-1", result["branch"])


def test_the_project_s_own_tests_refuse_a_step(tmp_path):
    files = {"Makefile": "test:\n\ttest ! -e bad\n"}
    script = 'test "$FOREPLAN_ATTEMPT" = 1 && touch bad || { rm bad; touch good; }; echo Done.'
    [step] = run(tmp_path, "- [ ] T001 Add it\n", script, **files)["steps"]
    assert (step["state"], step["attempts"]) == ("done", 2)


def test_a_list_that_is_not_committed_is_warned_of_and_still_runs(tmp_path):
    make_repo(tmp_path, {"foreplan.toml": config("touch a.py; echo Done.")})
    (tmp_path / "tasks.md").write_text("- [ ] T001 Add a.py\n")
    cli = Forked(tmp_path)
    assert "tasks.md is not committed" in cli("import", "tasks.md", "-o", "plan.md").out
    branch = cli("run", "plan.md", "--yes", "--json").json["branch"]
    assert git(tmp_path, "diff", "--name-only", "main", branch) == "a.py"


class Frees:
    """A planner that frees each step that it is asked about, but for some."""

    def __init__(self, skipping=()):
        self.skipping, self.sizes = skipping, []

    async def plan(self, request):
        asked = re.search(r"and no other: (.*)\.", request.feedback)[1].split(", ")
        self.sizes.append(len(request.base.text))
        free = {"needs": (), "effort": "5m", "check": ()}
        changed = [
            it.model_copy(update=free) if it.id in set(asked) - set(self.skipping) else it
            for it in request.base.steps
        ]
        return request.base.model_copy(update={"steps": tuple(changed)})


def refine(folder, tasks, planner):
    (folder / "tasks.md").write_text(tasks)
    with Project(folder, planner=planner) as project:
        draft = project.refine(project.import_plan(folder / "tasks.md").path)
    return {step.id: step for step in Plan.load(draft.path).steps}, draft.diagnostics


def test_refining_200_tasks_keeps_their_text_their_checks_and_the_stated_edges(tmp_path):
    text = "Some words. " * 300
    lines = [f"- [ ] T{n:03} Work {n}{' (after T001)' * (n % 50 == 0)}\n  {text}\n" for n in range(1, 201)]
    lines[1] += "  - Verify: `./not-installed`\n"
    planner = Frees()
    steps, _ = refine(tmp_path, "".join(lines), planner)
    assert len(steps) == 200 and all(text.strip() in step.instructions for step in steps.values())
    assert {id: step.needs for id, step in steps.items() if step.needs} == {
        f"T{n:03}": ("T001",) for n in (50, 100, 150, 200)
    }
    assert steps["T002"].check == ("./not-installed",)
    assert len(planner.sizes) == 4 and max(planner.sizes) < 2.5 * refining.TEXT_SIZE


def test_a_step_that_the_planner_passes_over_still_waits_for_all_before_it(tmp_path):
    steps, notes = refine(tmp_path, "- [ ] T001 a\n- [ ] T002 b\n- [ ] T003 c\n", Frees(["T003"]))
    assert [sorted(step.needs) for step in steps.values()] == [[], [], ["T001", "T002"]]
    assert "passed over T003" in str(notes)


def test_a_closing_verification_stays_last(tmp_path):
    steps, _ = refine(tmp_path, "- [ ] T001 a\n- [ ] T002 b\n- [ ] T003 Run the tests\n", Frees())
    assert [sorted(step.needs) for step in steps.values()] == [[], [], ["T001", "T002"]]


def test_a_person_is_shown_what_marks_the_list_and_what_would_weaken_the_plan(tmp_path):
    make_repo(tmp_path, {"tasks.md": "- [ ] T001 Add it\n", "Makefile": "test:\n"})
    cli = Forked(tmp_path)
    cli("import", "tasks.md", "-o", "plan.md")
    shown = cli("show", "plan.md").out
    assert "tasks as done in tasks.md" in shown and "check: make test" in shown
    old = Plan.load(tmp_path / "plan.md")
    new = old.model_copy(update={"check": (), "steps": (old.steps[0].model_copy(update={"verifies": True}),)})
    assert compare(old, new, Catalogue()).risks == [
        "commits no longer have to pass `make test`",
        'step "T001" may now pass without changing anything',
    ]


def test_a_queue_has_only_open_goals_once_each(tmp_path):
    file = tmp_path / "goals.md"
    file.write_text(
        "# Backlog\n- [x] Old\n  - its detail\n- [ ] New\n- [ ] new\n---\n## Someday\n#12 Fix it\n"
    )
    assert _goals(file) == ["New", "#12 Fix it"]
