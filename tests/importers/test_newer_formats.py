"""Formats with front matter, elements or a fixed layout, and folders of them."""

import pytest
from support.imported import FILES, needs, steps

from foreplan.errors import PlanError
from foreplan.importers import convert, convert_folder


def test_gsd_gives_a_step_for_each_task_with_its_files_and_verification():
    plan = convert(FILES["GSD"], "f").plan
    model, checkpoint, fines = plan.steps
    assert (plan.title, model.title) == ("Lend books", "Add the model")
    assert model.writes == ("src/loan.py", "tests/test_loan.py")
    assert (model.check, model.accept) == (("sh tests/loan.sh",), ("A loan can be saved.",))
    assert "Keep 1 < n." in model.instructions
    assert "Open it." in checkpoint.ask and checkpoint.expect == ("output == true",)
    assert (fines.needs, fines.check) == (("task-2",), ("make test",))
    assert (plan.acceptance.check, plan.acceptance.accept) == (("make lint",), ("Books can be lent",))


def test_a_test_driven_gsd_plan_is_one_step_and_a_summary_is_none():
    head = "---\nphase: 2\nplan: 1\n---\n"
    [step] = steps(f"{head}<feature>\n<name>Parse</name>\n1. Red\n2. Green\n</feature>").values()
    assert step.title == "Parse"
    with pytest.raises(PlanError, match="has no <task>"):
        convert(f"{head}## Task 1: Parsed\n", "f")


def test_a_gsd_plan_with_a_summary_beside_it_is_done():
    def waived(*beside):
        return [
            bool(step.waive) for step in convert(FILES["GSD"], "a/02-01-PLAN.md", beside=beside).plan.steps
        ]

    assert waived("02-01-SUMMARY.md") == [True] * 3
    assert waived("02-02-SUMMARY.md") == [False] * 3


def test_a_gsd_phase_is_ordered_by_its_plans_dependencies():
    def plan(*after):
        tasks = "<task><name>A</name></task>\n<task><name>B</name></task>"
        return f"---\nphase: 2\ndepends_on: [{', '.join(after)}]\n---\n{tasks}"

    texts = {"p/02-01-PLAN.md": plan(), "p/02-02-PLAN.md": plan(), "p/02-03-PLAN.md": plan("02-01", "01-09")}
    imported = convert_folder(texts | {"p/02-RESEARCH.md": "- [ ] Read up"}, "p")
    assert {step.id[5:]: [id[5:] for id in step.needs] for step in imported.plan.steps} == {
        "02-01-task-1": [],
        "02-01-task-2": ["02-01-task-1"],
        "02-02-task-1": [],
        "02-02-task-2": ["02-02-task-1"],
        "02-03-task-1": ["02-01-task-2"],
        "02-03-task-2": ["02-03-task-1"],
    }
    assert imported.plan.steps[2].task == "p/02-02-PLAN.md#a"
    said = [note.message for note in imported.notes]
    assert any('"01-09"' in it for it in said) and any("02-RESEARCH.md" in it for it in said)


def test_cursor_s_tasks_and_status_are_its_todos():
    found = steps(FILES["Cursor"])
    assert [(step.title, bool(step.waive)) for step in found.values()] == [
        ("Add the model", True),
        ("Step 2: add the page", False),
        ("Mail: send it", False),
    ]
    assert needs(FILES["Cursor"]) == {"model": [], "page": ["model"], "mail": []}
    assert "## 3. Risks" in convert(FILES["Cursor"], "f").plan.sections[0].text


def test_a_cursor_plan_with_no_todos_is_read_from_its_body():
    assert list(steps("---\nname: A\ntodos: []\n---\n## Step 1: a\n## Step 2: b\n")) == ["step-1", "step-2"]


def test_a_backlog_file_is_one_task_with_the_status_of_its_front_matter():
    [step] = steps(FILES["Backlog.md"]).values()
    assert (step.id, step.title, step.accept, step.waive) == (
        "TASK-7",
        "Loans: export them",
        ("The file opens.",),
        None,
    )
    assert "2. Link it." in step.instructions
    assert steps(FILES["Backlog.md"].replace("To Do", "Done"))["TASK-7"].waive


def test_a_backlog_folder_is_ordered_by_dependencies_and_parents():
    def task(id, more=""):
        return f"---\nid: task-{id}\ntitle: A\nstatus: To Do\n{more}\n---\n"

    texts = {
        "1.md": task(1),
        "2.md": task(2, "dependencies: [TASK-3]"),
        "3.md": task(3, "parent_task_id: task-1"),
    }
    found = {step.id: step.needs for step in convert_folder(texts, "b").plan.steps}
    assert found == {"task-1": ("task-3",), "task-2": ("task-3",), "task-3": ()}


def test_a_folder_of_anything_else_is_refused():
    with pytest.raises(PlanError, match=r"it has only tasks\.md"):
        convert_folder({"a/tasks.md": FILES["Spec Kit"]}, "a")


def test_a_story_s_criteria_are_judged_at_the_end():
    plan = convert(FILES["BMAD"], "f").plan
    assert [step.title for step in plan.steps] == ["Add the route (AC: 1)", "Count renewals (AC: 2)"]
    assert plan.acceptance.accept == ("**Given** a loan - **Then** it can be renewed", "Twice at most.")
    assert all(step.waive for step in steps(FILES["BMAD"].replace("ready-for-dev", "done")).values())


def test_a_closing_verification_stays_a_step_and_is_also_the_acceptance():
    plan = convert(FILES["Superpowers"], "f").plan
    work, closing = plan.steps
    assert (work.writes, work.check, work.verifies) == (("src/fine.sh",), ("sh tests/fine.sh",), None)
    assert closing.verifies and closing.check == plan.acceptance.check == ("sh tests/all.sh",)


@pytest.mark.parametrize(
    ("text", "waived"),
    [
        (
            "## Phase 1: A\n1. Edit\n2. Write\n\nLooked up:\n- [x] Which\n## Phase 2: B\n- [x] All\n",
            [False, True],
        ),
        ("## Phase 1: A\n- Edit it\n- [x] Looked up\n", [False]),
        ("## Task 1: A\nFiles:\n- Create: `a.py`\n- [x] Write it\n", [True]),
        ("## Progress\n- [x] Task 1: A\n- [ ] Task 2: B\n## Task 1: A\n## Task 2: B\n", [True, False]),
        ("## Progress\n- [ ] Model\n- [x] Page\n## Step 1: Model\n## Step 2: Page\n", [False, True]),
        ("## Ready\n1. [x] Get a key\n## Task 1: Model\n", [False]),
        (
            "| Task | Status |\n|-|-|\n| Task 1 | Done |\n| Task 2 | Pending |\n## Task 1: A\n## Task 2: B\n",
            [True, False],
        ),
    ],
)
def test_a_task_is_waived_exactly_when_the_file_says_that_it_is_done(text, waived):
    assert [bool(step.waive) for step in steps(text).values()] == waived
