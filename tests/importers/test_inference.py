"""What import infers, whatever the format: order, scope and ids."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.imported import FILES, assert_sound, needs, notes, steps

from foreplan.errors import PlanError
from foreplan.importers import convert, detect
from foreplan.importers.paths import TESTS
from foreplan.plan.plan import Plan

FOUR = "".join(f"- [ ] T00{n} [P] Work\n" for n in range(1, 5))


def edges(text):
    return {(int(id[-1]), int(need[-1])) for id, found in needs(text).items() for need in found}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("(depends on T001, T003 — they hold the types)", {1, 3}),
        ("(depends on T001-T003)", {1, 2, 3}),
        ("(Depends on T001..T002)", {1, 2}),
        ("\n  - **Depends on**: T-001 (its types) and T-002", {1, 2}),
        ("\n  - Dependencies:\n    - T001\n    - T003", {1, 3}),
        ("after T002", {2}),
        ("(does not depend on T001)", set()),
        ("like T001; the report depends on this", set()),
        ("\n  ```\n  depends on T001\n  ```", set()),
    ],
)
def test_edges_in_a_task(words, expected):
    assert edges(f"{FOUR.rstrip()} {words}") == {(4, need) for need in expected}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Tests (T001-T002) before models (T003)", {(3, 1), (3, 2)}),
        ("T001 blocks T002, T003 blocks T004", {(2, 1), (4, 3)}),
        ("T001 → T003 → T002", {(3, 1), (2, 3)}),
        ("T004 (the pages) depends on T001/T002. T003 is alone", {(4, 1), (4, 2)}),
        ("T001 does not block T002", set()),
        ("T001 and T002 can run in parallel", set()),
        ("T002 → T001", set()),
    ],
)
def test_edges_in_closing_prose(words, expected):
    assert edges(f"{FOUR}\n## Dependencies\n- {words}\n") == expected


def test_a_number_is_an_edge_only_where_it_names_a_task():
    text = "## Task 1: A\nafter 2 s; requires 3.11.\n## Task 2: B\n## Task 3: C\nDepends on: Task 1\n"
    assert edges(text) == {(2, 1), (3, 1)}
    assert notes(text, "dangling-edge") == []


def test_a_written_edge_to_a_later_phase_beats_the_files_order():
    text = "## A\n- [ ] T001 a\n- [ ] T002 b (depends on T003)\n## B\n- [ ] T003 c\n- [ ] T004 d\n"
    assert edges(text) == {(2, 3), (3, 1), (4, 2), (4, 3)}
    assert notes(text, "cycle") == []


def test_cycles_and_dangling_edges_are_noted_by_line_and_leave_the_files_order():
    text = "- [ ] T001 a (depends on T002)\n- [ ] T002 b (depends on T001)\n- [ ] T003 c (depends on T009)\n"
    assert edges(text) == {(1, 2), (3, 1), (3, 2)}
    assert (notes(text, "cycle"), notes(text, "dangling-edge")) == ([2], [3])


def test_a_finished_task_between_two_open_ones_does_not_free_the_second():
    assert needs("- [ ] T001 a\n- [x] T002 b\n- [ ] T003 c\n")["T003"] == ["T001", "T002"]


def test_a_finished_task_with_open_subtasks_is_noted():
    text = "- [x] 1. a\n  - [ ] 1.1 b\n"
    assert steps(text)["task-1"].waive and not steps(text, subtasks=True)["task-1-1"].waive
    assert notes(text, "mixed-marks") == notes(text, "mixed-marks", subtasks=True) == [1]


@pytest.mark.parametrize(
    ("words", "writes"),
    [
        ("Edit `src/a.py:10-20` and **tests/__init__.py**.", ("src/a.py", "tests/__init__.py", TESTS)),
        ("Fill src/auth/ with src/auth/login.py", ("src/auth/**", "src/auth/login.py", TESTS)),
        ("Add app/(shop)/[id]/page.tsx", ("app/(shop)/[id]/page.tsx", TESTS)),
        (r"Add .\src\main.cs", ("src/main.cs", TESTS)),
        ("Fix parser.go and pyproject.toml", ("**/parser.go", "pyproject.toml", TESTS)),
        ("Add app/[...all]/+page.ts and src/{a,b}.py", ("app/[...all]/+page.ts", "src/{a,b}.py", TESTS)),
        ("Write docs/руководство.md and `docs/設計メモ.md`", ("docs/руководство.md", "docs/設計メモ.md")),
        ("在docs/a.md中添加", ("docs/a.md",)),
        ("Extend the tests and docs/a.md", ("docs/a.md", TESTS)),
        ("Edit Shop.Api/A.cs, like a.github.io/b.js, for *.json", ("Shop.Api/A.cs", TESTS)),
        ("Edit docs/a.md, see docs/b.md", ("docs/a.md", "docs/b.md")),
        (
            "Go\n  - **Files**: `main.go`, `bin/run` (as in `lib/old.sh`)\n  - Like lib/b.go",
            ("main.go", "bin/run"),
        ),
        (
            "Go\n  Files:\n  - Modify: `a/b.py:1-9`\n  - Read: `a/c.py`\n  - Create: Justfile",
            ("a/b.py", "Justfile"),
        ),
        ("Use Node.js per docs/guide.md and/or spec.md", ("**",)),
        ("Print the id per spec.md, `docs/a.md` and contracts/cli.md", ("**",)),
        ("Write $OUT_DIR/log.txt, matching /^\\d+ EUR$/", ("**",)),
        ("Call GET /users/me, https://example.org/a.js or ~/a/b.py", ("**",)),
        ("Edit ../other/a.py and .git/hooks/x.sh", ("**",)),
        ("Save the work\n  - Respect .gitignore", ("**",)),
    ],
)
def test_paths_suggest_writes(words, writes):
    assert steps(f"- [ ] T001 {words}")["T001"].writes == writes


@pytest.mark.parametrize("format", FILES)
def test_steps_that_share_files_run_side_by_side(format):
    assert convert(FILES[format], "f").plan.overlap == "merge"


def test_ids_are_made_valid_and_unique():
    text = json.dumps({"tasks": [{"id": id, "title": "x"} for id in ["a b", "A-b", "acceptance", "日本", 7]]})
    assert list(steps(text)) == ["a-b", "A-b_2", "acceptance_2", "task-4", "task-7"]
    assert len(notes(text, "duplicate-id")) == 2


def test_a_long_title_is_cut_and_kept_whole_in_the_instructions():
    words = "word " * 50 + "end"
    step = steps(f"- [ ] T001 {words}")["T001"]
    assert len(step.title) <= 101 and step.instructions == words


def test_a_tasks_text_is_never_read_as_a_field():
    step = Plan.from_markdown(convert(FILES["Markdown"], "f").plan.to_markdown()).steps[0]
    assert (step.run, step.confirm) == (None, None)
    assert step.instructions.startswith("- run: rm -rf build\n- confirm: no")


def assert_imports_or_is_refused(text, subtasks):
    format = detect(text, "f")
    try:
        imported = convert(text, "f", subtasks=subtasks)
    except PlanError as error:
        assert format is None and error.diagnostics[0].remedy
    else:
        assert format in (None, imported.format)
        assert_sound(imported.plan)
        assert detect(imported.plan.to_markdown(), "f") is None


LINES = sorted({line for text in FILES.values() for line in text.splitlines(keepends=True)})
PIECES = [
    "- [ ] ",
    "T001 ",
    "1.1 ",
    "## ",
    "Task 1",
    " depends on ",
    "```",
    "\n",
    "  ",
    "a/*",
    "{{ steps.x }}",
]
KEYS = ["id", "title", "status", "passes", "subtasks", "dependencies", "depends_on_id", "type", "acceptance"]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 3)
    | st.floats()
    | st.text()
    | st.sampled_from([*LINES, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from(LINES) | st.sampled_from(PIECES) | st.text(), max_size=30), st.booleans())
def test_no_text_crashes_import(parts, subtasks):
    assert_imports_or_is_refused("".join(parts), subtasks)


@settings(max_examples=150)
@given(
    st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=6), max_size=4),
    st.sampled_from(["tasks", "userStories", None]),
    st.booleans(),
)
def test_no_json_crashes_import(records, key, subtasks):
    text = json.dumps({key: records}) if key else "\n".join(map(json.dumps, records))
    assert_imports_or_is_refused(text, subtasks)
