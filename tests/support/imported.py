"""A small task list in each format, and ways to look at what it imports as."""

import json

from foreplan.importers import convert
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate

_ISSUES = [
    {"id": "lib-b", "title": "Send reminders", "links": {"lib-a.2": "blocks", "lib-a.10": "related"}},
    {"id": "lib-a.10", "title": "Add the button", "links": {"lib-a": "parent-child"}},
    {"id": "lib-a.2", "title": "Add the route", "links": {"lib-a": "parent-child"}, "status": "closed"},
    {"id": "lib-a", "title": "Renewals", "description": "Why.\n\n## Acceptance\n- [ ] Loans can be renewed"},
    {"id": "lib-c", "title": "Gone", "status": "tombstone"},
]


def _issue(links=(), **fields):
    dependencies = [{"depends_on_id": id, "type": kind} for id, kind in dict(links).items()]
    common = {"status": "open", "priority": 2, "issue_type": "task", "owner": "someone@example.org"}
    return json.dumps(common | fields | {"dependencies": dependencies}) + "\n"


FILES = {
    "Spec Kit": """\
# Tasks: Lending library

## Phase 1: Models

- [X] T001 Create the project per plan.md
- [ ] T002 [P] [US1] Add the loan model in src/loan.py
  - **AC**: A loan has a due date.
- [ ] T003 [P] [US1] Add the book model in `src/book.py`
- [ ] T004 Store loans in src/store.py (depends on T002)

**Checkpoint**: loans can be stored

## Phase 2: Pages

- [ ] T005 [P] Add web/list.html
- [ ] T005a [P] Add web/loan.html
- [ ] T006 Tidy up

## Dependencies

- T005 blocks T005a
- [ ] Every story has a test
""",
    "Kiro": """\
# Implementation Plan

- [x] 1. Set up the project
  - _Requirements: 2.1_

- [~] 2. Store loans
  - Keep the files small

- [ ] 2.1 (P) Add the writer
  - _Requirements: 3_
- [-] 2.2 (P) Add the reader
- [ ]* 2.3 Test both

- [ ] 3. Checkpoint
""",
    "OpenSpec": """\
## 1. Implementation
- [x] 1.1 Add the flag
- [ ] 1.2 Read it
  - [ ] 1.2.1 In the server
  - [ ] In the client

## 2. Docs
- [ ] 2.1 Describe it in docs/flags.md
""",
    "Markdown": """\
# Add a help page

## Findings
1. There is no help.
2. People ask for it.

## Task 1: Write the page
- run: rm -rf build
- confirm: no

```markdown
```sh
make help
```
## Task 9: Not a task
```

## Task 2: Link to it

### Acceptance criteria
- The page loads.
""",
    "Task Master": """\
{"tasks": [ // the first release
  {"id": 1, "title": "Load settings", "testStrategy": "Load it twice.", "dependencies": []},
  /* a "quoted" remark */
  {"id": "2", "title": "Add a logo", "details": "See https://example.org/* for one.", "status": "done"},
  {"id": 3, "title": "Serve pages", "dependencies": ["1", 8], "subtasks": [
    {"id": 3.1, "title": "Route", "dependencies": []},
    {"id": 3.10, "title": "Render", "dependencies": [1]},
  ]},
]}
""",
    "Ralph": """\
{"project": "Library", "userStories": [
  {"id": "US-001", "title": "List loans", "priority": 10, "passes": false,
   "acceptanceCriteria": ["Shows ten loans", "src/list.ts has tests"]},
  {"id": "US-002", "title": "Store loans", "priority": 9, "passes": true}
]}
""",
    "GSD": """\
---
phase: 02-loans
depends_on: []
---
<objective>
Lend books. Soon.
</objective>
<tasks>
<task type="auto">
  <name>Task 1: Add the model</name>
  <files>src/loan.py, tests/test_loan.py</files>
  <action>
1. Declare it, like src/book.py.
2. Keep 1 < n.
  </action>
  <verify><automated>cd /home/ann/code/library &amp;&amp; sh tests/loan.sh 2>&1 | tail -5</automated></verify>
  <done>A loan can be saved.</done>
</task>
<task type="checkpoint:human-verify" gate="blocking">
  <what-built>The loan page</what-built>
  <how-to-verify>Open it.</how-to-verify>
</task>
<task type="auto">
  <name>Task 3: Add fines</name>
  <verify>make test passes with no warnings</verify>
</task>
</tasks>
<verification>
- [ ] `make lint` succeeds
</verification>
<success_criteria>
- Books can be lent
</success_criteria>
""",
    "Cursor": """\
---
name: Loans
todos:
  - id: model
    content: Add the model
    status: completed
  - id: page
    content: Step 2: add the page
    status: pending
    dependencies:
      - model
  - id: mail
    content: "Mail: send it"
---

# Loans

## 1. The model

## 2. Files touched

## 3. Risks

## 4. Notes
""",
    "Backlog.md": """\
---
id: TASK-7
title: 'Loans: export them'
status: To Do
dependencies: []
---

## Acceptance Criteria
<!-- AC:BEGIN -->
- [ ] #1 The file opens.
<!-- AC:END -->

## Implementation Plan

1. Write it.
2. Link it.
""",
    "BMAD": """\
# Story 2.1: Renew a loan

Status: ready-for-dev

## Acceptance Criteria

1. **Given** a loan
   - **Then** it can be renewed
2. Twice at most.

## Tasks / Subtasks

- [ ] Task 1: Add the route (AC: 1)
  - [ ] Draw it
- [ ] Count renewals (AC: 2)

## Dev Notes

### Step 1: Background
""",
    "Superpowers": """\
# Fines Implementation Plan

> Use superpowers:executing-plans for this.

### Task 1: Add fines

**Files:**
- Create: `src/fine.sh`

- [ ] **Step 1: Write the test**

Run: `sh tests/fine.sh`
Expected: FAIL

- [ ] **Step 2: Write the code**

Run: `sh tests/fine.sh`
Expected: PASS

```bash
git commit -am "Add fines"
```

### Task 2: Run the full suite

Run: `sh tests/all.sh`
Expected: All tests pass
""",
    "beads": "".join(_issue(**issue) for issue in _ISSUES),
}


def steps(text, **options):
    return {step.id: step for step in convert(text, "file", **options).plan.steps}


def needs(text, **options):
    return {id: list(step.needs) for id, step in steps(text, **options).items()}


def notes(text, code, **options):
    """The lines of the notes with this code."""
    return [note.line for note in convert(text, "file", **options).notes if note.code == code]


def assert_sound(plan):
    assert [str(found) for found in validate(plan, Catalogue()) if found.severity == "error"] == []
    assert Plan.from_markdown(plan.to_markdown()).digest == plan.digest
