"""Writing "done" back into each format."""

import json
import re

import pytest
from support.imported import FILES

from foreplan.errors import ForeplanError
from foreplan.importers import convert, mark_done


def steps(text, subtasks=False):
    return convert(text, "f", subtasks=subtasks).plan.steps


def mark(text, at, subtasks=False):
    return mark_done(text, "f", steps(text, subtasks)[at].task.rpartition("#")[2])


def assert_each_mark_finishes_one_step(text, subtasks):
    waived = [bool(step.waive) for step in steps(text, subtasks)]
    for at in [at for at in range(len(waived)) if not waived[at]]:
        text, waived[at] = mark(text, at, subtasks), True
        assert [bool(step.waive) for step in steps(text, subtasks)] == waived
    assert all(step.waive for step in steps(text))


@pytest.mark.parametrize("subtasks", [False, True])
@pytest.mark.parametrize("format", FILES)
def test_a_second_import_has_only_what_is_left(format, subtasks):
    assert_each_mark_finishes_one_step(FILES[format], subtasks)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "\ufeff- [ ] T001 a  \r\n  - [~] b\n- [ ] T002 c",
            "\ufeff- [x] T001 a  \r\n  - [x] b\n- [ ] T002 c",
        ),
        ("## Task 1: a\nText\n", "## Task 1: a ✅\nText\n"),
        ("## Task 1: a\n**Status:** Not started\n", "## Task 1: a\n**Status:** Done\n"),
        ("## Task 1: a\n- [ ] b\n- [] c\n", "## Task 1: a\n- [x] b\n- [x] c\n"),
        ("- [ ] Task 1\n## Task 1: a\n", "- [x] Task 1\n## Task 1: a\n"),
        ("|Id|Status|\n|Task 1|todo|\n## Task 1: a\n", "|Id|Status|\n|Task 1|done|\n## Task 1: a\n"),
        (
            '{"tasks":[{"id":1.10,"title":"é","status" : "pending"},]}',
            '{"tasks":[{"id":1.10,"title":"é","status" : "done"},]}',
        ),
        ('{"tasks": [{\r\n  "title": "a"}]}', '{"tasks": [{\r\n  "status": "done",\r\n  "title": "a"}]}'),
        ('[{"title": "a", "passes": false}]', '[{"title": "a", "passes": true}]'),
        (
            "---\ntodos:\n  - content: a: b\n    status: pending\n---\n",
            "---\ntodos:\n  - content: a: b\n    status: completed\n---\n",
        ),
        (FILES["Backlog.md"], FILES["Backlog.md"].replace("To Do", "Done").replace("[ ]", "[x]")),
        ('<task type="auto"><name>a</name></task>', '<task type="auto" status="done"><name>a</name></task>'),
    ],
)
def test_the_mark_is_the_format_s_own_and_nothing_else_changes(before, after):
    assert mark(before, 0) == after
    assert mark(after, 0) == after


def test_beads_gets_the_dates_that_it_requires():
    issue = json.loads(
        mark('{"id":"a-1","title":"A","status":"open","updated_at":"2020-01-01T00:00:00Z"}\n', 0)
    )
    assert issue["status"] == "closed" and issue["closed_at"] == issue["updated_at"] > "2021"
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", issue["closed_at"])


def test_a_parent_is_marked_with_its_last_subtask():
    text = "- [ ] 1. a\n  - [ ] 1.1 b\n  - [ ] 1.2 c\n"
    assert (text := mark(text, 1, True)) == "- [ ] 1. a\n  - [ ] 1.1 b\n  - [x] 1.2 c\n"
    assert mark(text, 0, True) == text.replace("[ ]", "[x]")


def test_a_task_is_found_by_its_title_when_the_list_has_been_edited():
    assert mark_done("- [ ] New\n- [ ] Add it\n", "f", "add-it") == "- [ ] New\n- [x] Add it\n"
    assert mark_done("- [ ] Cafe\u0301s\n", "f", "caf\xe9s") == "- [x] Cafe\u0301s\n"
    with pytest.raises(ForeplanError, match='has no task "add-it"'):
        mark_done("- [ ] New\n", "f", "add-it")
