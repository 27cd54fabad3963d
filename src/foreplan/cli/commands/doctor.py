"""`foreplan doctor`."""

import re

from foreplan.cli import output
from foreplan.cli.commands import AsJson, Model
from foreplan.cli.common import open_project
from foreplan.errors import ForeplanError
from foreplan.views.diagnosis import Diagnosis, Finding

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "fault": ("✗", "red")}
_WIDTH = len("configuration  ")


def doctor(*, model: Model = None, json: AsJson = False) -> int:
    """Say whether a run would work here, with a remedy for each fault. It calls no model."""
    try:
        project = open_project(model=model)
    except (ForeplanError, OSError) as error:  # all else depends on it
        diagnosis = Diagnosis([Finding.of("configuration", it) for it in re.split(r"\n(?=\S)", str(error))])
    else:
        with project:
            diagnosis = project.doctor()
    last = None
    for finding in diagnosis.findings:
        said = (finding.summary, finding.remedy)
        summary, remedy = ("the same", "") if said == last else said
        first, *rest = summary.splitlines() or [""]
        output.say(_MARKS[finding.state], " ", finding.subject.ljust(_WIDTH), first)
        output.say_all([" " * (_WIDTH + 2), line] for line in (*rest, *remedy.splitlines()))
        last = said
    output.say("\nA run would work." if diagnosis.ok else "\nPut right what is marked ✗, and try again.")
    if json:
        output.emit(diagnosis.to_dict())
    return 0 if diagnosis.ok else output.FAILED
