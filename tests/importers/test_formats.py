"""Each format, on small task lists written for these tests."""

import json

import pytest
from support.imported import FILES, assert_sound, needs, notes, steps

from foreplan.errors import PlanError
from foreplan.importers import convert, detect
from foreplan.importers.paths import TESTS


@pytest.mark.parametrize("subtasks", [False, True])
@pytest.mark.parametrize("format", FILES)
def test_each_format_is_detected_and_gives_a_sound_plan(format, subtasks):
    imported = convert(FILES[format], "file", subtasks=subtasks)
    assert detect(FILES[format], "file") == imported.format == format
    assert_sound(imported.plan)


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n\n" + text.replace("\n", "  \n").rstrip(),
        lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: f"```\n{text}```\n",
    ],
    ids=["windows", "old-mac", "spaces", "coloured", "no-break-spaces", "fenced"],
)
def test_how_a_file_was_saved_does_not_matter(format, save):
    assert convert(save(FILES[format]), "file").plan == convert(FILES[format], "file").plan


def test_spec_kit_keeps_ids_marks_criteria_and_paths():
    found = steps(FILES["Spec Kit"])
    assert list(found) == ["T001", "T002", "T003", "T004", "T005", "T005a", "T006"]
    assert [id for id, step in found.items() if step.waive] == ["T001"]
    assert found["T002"].title == "[US1] Add the loan model in src/loan.py"
    assert found["T002"].writes == ("src/loan.py", TESTS)
    assert found["T002"].accept == ("A loan has a due date.",)
    assert found["T006"].writes == ("**",)


def test_spec_kit_order_is_widened_by_marks_and_edges_within_a_section():
    assert needs(FILES["Spec Kit"]) == {
        "T001": [],
        "T002": ["T001"],
        "T003": ["T001"],
        "T004": ["T002"],
        "T005": ["T003", "T004"],
        "T005a": ["T005"],
        "T006": ["T005a"],
    }


def test_text_outside_the_tasks_is_kept_and_stray_checkboxes_are_noted():
    imported = convert(FILES["Spec Kit"], "tasks.md")
    assert "**Checkpoint**: loans can be stored" in imported.plan.sections[0].text
    assert "- [ ] Every story has a test" in imported.plan.sections[0].text
    assert notes(FILES["Spec Kit"], "not-tasks") == [22]


def test_spec_kit_headings_take_their_marks_from_a_summary():
    text = (
        "- [x] T001: One\n- [ ] T002: Two\n\n### T001: One\n\n"
        "### T002: Two\n**Acceptance**:\n- [ ] It is fast\n  and small.\n\n**Notes**: none\n"
    )
    found = steps(text, subtasks=True)
    assert [(step.title, bool(step.waive)) for step in found.values()] == [("One", True), ("Two", False)]
    assert found["T002"].accept == ("It is fast and small.",)


@pytest.mark.parametrize("line", ["- [ ] **T001** Add it", "* [ ] **T001: Add it**", "1. [] [T001] - Add it"])
def test_ids_may_be_dressed(line):
    assert steps(line)["T001"].title == "Add it"


def test_kiro_nests_by_number_and_requirements_are_not_edges():
    assert needs(FILES["Kiro"]) == {"task-1": [], "task-2": ["task-1"], "task-3": ["task-2"]}
    assert "2.2 Add the reader" in steps(FILES["Kiro"])["task-2"].instructions
    assert needs(FILES["Kiro"], subtasks=True) == {
        "task-1": [],
        "task-2-1": ["task-1"],
        "task-2-2": ["task-1"],
        "task-2-3": ["task-2-1", "task-2-2"],
        "task-3": ["task-2-3"],
    }


def test_a_leaf_carries_its_parents_text_and_started_is_not_done():
    found = steps(FILES["Kiro"], subtasks=True)
    assert "Keep the files small" in found["task-2-1"].instructions
    assert found["task-2-3"].title == "Test both (optional)"
    assert [id for id, step in found.items() if step.waive] == ["task-1"]


def test_kiro_parents_may_be_headings():
    text = "## 1. Base\n- [x] 1.1 A\n  - _Requirements: 1_\n## 2. Top\n- [ ] 2.1 B\n- [x] 2.2 C\n"
    assert {id: bool(step.waive) for id, step in steps(text).items()} == {"task-1": True, "task-2": False}


def test_waves_set_the_order_and_a_task_in_no_wave_keeps_its_place():
    waves = json.dumps({"waves": [{"tasks": ["1", "2"]}, {"tasks": ["4", "5", "9"]}]})
    text = "".join(f"- [ ] {n}. Task\n" for n in range(1, 6)) + f"\n## Graph\n```json\n{waves}\n```\n"
    assert list(needs(text).values()) == [[], [], ["task-1", "task-2"], ["task-3"], ["task-3"]]
    assert notes(text, "dangling-edge") == [9]


def test_openspec_steps_are_the_outer_checkboxes():
    assert list(steps(FILES["OpenSpec"])) == ["task-1-1", "task-1-2", "task-2-1"]
    assert list(steps(FILES["OpenSpec"], subtasks=True)) == [
        "task-1-1",
        "task-1-2-1",
        "task-1-2-2",
        "task-2-1",
    ]


def test_free_form_skips_analysis_and_headings_in_nested_fences():
    found = steps(FILES["Markdown"])
    assert list(found) == ["task-1", "task-2"]
    assert "## Task 9: Not a task" in found["task-1"].instructions
    assert found["task-2"].accept == ("The page loads.",)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("# P\n## Vaihe 1: A\n## Vaihe 2: B\n", ["vaihe-1", "vaihe-2"]),
        ("# P\n## 1. A\n### 1.1 a\n## 2. Implementation\n", ["task-1", "task-2"]),
        ("# Phase 3 plan\n## Phase 1\n### Task 1.1: a\n## Phase 2: B\n", ["task-1-1", "phase-2"]),
        ("# P\n## Option 1: x\n## Option 2: y\n## Steps\n1. a\n2. b\n3. c\n", ["task-1", "task-2", "task-3"]),
        ("# P\n## Step A: x\n## Step B: y\n", ["step-A", "step-B"]),
        ("- [ ] a\n- [ ] b\n## Acceptance criteria\n- [ ] c\n", ["task-1", "task-2"]),
        ("Task 1: a\n---\n\nTask 2: b\n---\n", ["task-1", "task-2"]),
        ("## Task 1: a\n```\nnever closed\n## Task 2: b\n", ["task-1", "task-2"]),
        ("# P\n## Worked example\n### Step 1: x\n### Step 2: y\n## Work\n- [ ] a\n", ["task-1"]),
        ("# P\n## Phase 1: Examples\n### Task 1: a\n## Usage\n### Step 1: x\n", ["task-1"]),
        ("**Then**\n4. a\n5. b\n", ["task-4", "task-5"]),
        ("<!--\n## Task 0: no\n-->\n## Task 1: a\n", ["task-1"]),
    ],
)
def test_free_form_finds_its_unit(text, ids):
    assert list(steps(text)) == ids


def test_task_master_uses_its_dependency_field_alone():
    text = FILES["Task Master"]
    assert needs(text) == {"task-1": [], "task-2": [], "task-3": ["task-1"]}
    assert needs(text, subtasks=True) == {
        "task-1": [],
        "task-2": [],
        "task-3-1": ["task-1"],
        "task-3-10": ["task-1", "task-3-1"],
    }
    assert notes(text, "dangling-edge") == [5]
    assert "Test strategy: Load it twice." in steps(text)["task-1"].instructions


def test_task_master_tags_keep_their_ids_apart():
    tasks = [{"id": 1, "title": "A"}, {"id": 2, "title": "B", "dependencies": ["1"]}]
    text = json.dumps({"main": {"tasks": tasks}, "fix": {"tasks": tasks}})
    assert needs(text) == {"main-1": [], "main-2": ["main-1"], "fix-1": [], "fix-2": ["fix-1"]}


def test_with_no_dependency_field_the_order_is_the_files():
    text = json.dumps({"tasks": [{"id": 1, "title": "A", "subtasks": ["x", "y"]}, {"id": 2, "title": "B"}]})
    assert needs(text, subtasks=True) == {"task-1-1": [], "task-1-2": ["task-1-1"], "task-2": ["task-1-2"]}


def test_whole_ids_may_have_a_point_and_an_empty_task_is_noted():
    text = '{"tasks": [{"id": 1.0, "title": "A"},\n{"id": 2.0, "dependencies": [1]}]}'
    assert needs(text) == {"task-1": [], "task-2": ["task-1"]}
    assert notes(text, "untitled") == [2]


def test_ralph_runs_by_priority():
    found = steps(FILES["Ralph"])
    assert needs(FILES["Ralph"]) == {"US-002": [], "US-001": ["US-002"]}
    assert found["US-001"].accept == ("Shows ten loans", "src/list.ts has tests")
    assert found["US-001"].writes == ("src/list.ts", TESTS)
    assert found["US-002"].waive and not found["US-001"].waive


def test_ralph_may_be_a_bare_list():
    text = json.dumps([{"description": "Log in", "steps": ["Open the page"], "passes": False}])
    step = steps(text)["task-1"]
    assert (step.title, step.instructions) == ("Log in", "Steps:\n- Open the page")


def test_beads_orders_by_blocks_only_and_drops_tombstones_and_people():
    text = FILES["beads"]
    assert needs(text) == {"lib-a": [], "lib-b": ["lib-a"]}
    assert needs(text, subtasks=True) == {"lib-a-2": [], "lib-a-10": [], "lib-b": ["lib-a-2"]}
    assert list(steps(text, subtasks=True)) == ["lib-a-2", "lib-a-10", "lib-b"]
    assert "example.org" not in convert(text, "f").plan.to_markdown()
    assert notes(text, "dropped") == [5]


def test_a_parents_criteria_are_judged_at_the_end_when_its_leaves_are_steps():
    assert steps(FILES["beads"])["lib-a"].accept == ("Loans can be renewed",)
    plan = convert(FILES["beads"], "f", subtasks=True).plan
    assert plan.acceptance.accept == ("lib-a: Loans can be renewed",)


def test_a_dotted_beads_id_names_its_parent():
    text = "\n".join(json.dumps({"id": id, "title": "Work"}) for id in ("bd-a", "bd-a.1"))
    assert (list(steps(text)), list(steps(text, subtasks=True))) == (["bd-a"], ["bd-a-1"])


def test_beads_parents_that_loop_lose_no_issue():
    text = "\n".join(
        json.dumps({"id": a, "title": a, "dependencies": [{"depends_on_id": b, "type": "parent-child"}]})
        for a, b in ["xy", "yx"]
    )
    assert "y y" in steps(text)["x"].instructions
    assert notes(text, "cycle") == [1]


@pytest.mark.parametrize(
    "text",
    [
        "# P\n\n## Steps\n\n### 1. [ ] a: One\n- run: `true`\n",
        "# P\n\n## Steps\n\n### a: One\n\n### b: Two\n",
        "# P\n\n## Steps\n\n### T001: One\n\n### T002: Two\n",
        "# P\n\n## Steps\n\n### No id here\n- neds: a\n",
        "# P\n\n## Steps\n\n### 1. No id\n- run: `true`\n- [ ] a box\n",
        "# P\n\n## Stpes\n\n### 1. [ ] a: One\n\n### 2. [ ] b: Two\n",
        "# P\n\n### 1. a: One\n- writes: src\n",
        "# P\n\nGoal: x\n\n## Decisions\n1. a\n2. b\n\n## Steps\n",
        '{"title": "P", "steps": [{"id": "a", "passes": true}], "tasks": [{"id": 1}]}',
        '{"title": "P", "steps": [',
        "",
        "Some prose.\n",
        '{"version": "2.0.0", "tasks": [{"label": "build", "command": "make"}]}',
        '{"name": "package", "version": "1.0.0"}',
    ],
)
def test_plans_even_faulty_ones_and_other_text_are_not_detected(text):
    assert detect(text, "plan.md") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# P\n## Steps\n### a: One\n- run: x\n", "f: error: this is already a Foreplan plan"),
        ("Some prose.", "f: error: found no tasks in this file: it has no heading or list"),
        ("# A\n## B\n1. x\n## C\n1. y\n", 'it has the headings "A", "B" and "C", and 2 lists, but nothing'),
        ('{"parameters": {"tasks": {"description": "What to update"}}}', "found no tasks"),
        ("# A\n## Example\n### Step 1: x\n### Step 2: y\n", "found no tasks"),
        ("<tasks>\n<task>\n<name>a</name>\n", "f:2: error: this <task> is never closed"),
        ("---\ntodos:\n  - id: [a\n---\n", "f:3: error: the front matter is not valid YAML"),
        ('{"tasks": [\n{"id": 1}\n{"id": 2}]}', "f:3: error: this is not valid JSON"),
        ('{"tasks": ' + "[" * 5000, "f:1: error: the JSON is nested more than 100 deep"),
    ],
)
def test_refusals_name_the_place_and_the_cause(text, message):
    with pytest.raises(PlanError, match=message):
        convert(text, "f")


@pytest.mark.parametrize(
    ("text", "waived"),
    [
        ("## Task 1: a\n**Status**: ✅ Complete (2025-01-02)", "done"),
        ("## Task 1: a\n_Status: done_", "done"),
        ("## Task 1: a\nStatus: Completed on Monday", "done"),
        ("## Task 1: a\nStatus: done when the tests pass", None),
        ("## Task 1: a\n- Status: completed orders are hidden", None),
        ("## Task 1: a\nStatus x-axis label", None),
        ("- [ ] ~~Drop the table~~", "cancelled"),
        ("- [ ] T001 ~~Drop the table~~ (no longer needed)", "cancelled"),
        ("## Task 1: ~~Drop the table~~", "cancelled"),
        ("- [ ] ~~Drop~~ Rename the table", None),
        ("- [ ] Remove ~~old~~", None),
    ],
)
def test_only_a_clear_mark_waives_a_task(text, waived):
    [step] = steps(text).values()
    assert step.waive == (waived and f"Marked {waived} before it was imported.")


def test_a_file_that_is_only_bullets_is_a_task_list():
    found = steps("# To do\n\n- Add login\n  - by e-mail\n- Add logout\n")
    assert [step.title for step in found.values()] == ["Add login", "Add logout"]
    assert "by e-mail" in found["task-1"].instructions
    assert detect("# Shop\n\nIt sells:\n\n- Teapots\n- Cups\n", "README.md") is None
