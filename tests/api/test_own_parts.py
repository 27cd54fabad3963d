"""A program's own executor and planner can send on what they are given as JSON."""

import json
from datetime import date
from decimal import Decimal

from foreplan import Plan, Project
from foreplan.testing import ScriptedApprover, ScriptedExecutor, ScriptedPlanner

PLAN = """# Bill

## Inputs
- rate: Per hour.
  - type: number

## Steps

### due
- run: `true`
- undo: `true`

### draft
- needs: due
- args: `{"rate": "{{ inputs.rate }}", "fee": 1.50, "due": "{{ steps.due }}"}`

### rest
- role: planner
- needs: due
"""


def test_they_get_values_in_the_types_of_json(tmp_path):
    executor = ScriptedExecutor({"due": [date(2030, 1, 2), Decimal("9.50")]})
    planner = ScriptedPlanner({"title": "Rest", "steps": [{"id": "file"}]})
    with Project(tmp_path, executor=executor, planner=planner, approver=ScriptedApprover()) as project:
        result = project.run(Plan.from_markdown(PLAN), {"rate": "12.50"})
        assert (result.state, project.undo(result.run).state) == ("done", "undone")
    due = ["2030-01-02", "9.50"]
    attempts = {(attempt.id, attempt.phase): attempt for attempt in executor.attempts}
    draft, (request,) = attempts["draft", "act"], planner.requests
    given = [draft.args, draft.needs, attempts["due", "undo"].output, request.outputs, request.inputs]
    assert json.loads(json.dumps(given)) == [
        {"rate": 12.5, "fee": 1.5, "due": due},
        {"due": due},
        due,
        {"due": due},
        {"rate": 12.5},
    ]
