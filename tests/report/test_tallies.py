"""What is counted from a run's events, as they come and afterwards."""

import pytest
from support.runs import go, plan, step

from foreplan import Project
from foreplan.core import events as ev
from foreplan.core.state import Run
from foreplan.views.report import Report, RunTally


def test_progress_counts_the_copies_of_a_step_among_its_total(tmp_path):
    project, seen = Project(tmp_path), []
    steps = (
        step("first", run="true"),
        step("each", for_each="[1, 2, 3]", run="true", effect="read", needs=["first"]),
    )
    with project.subscribe(lambda run: seen.append((run.finished, run.total))):
        go(project, plan(*steps))
    assert (seen[0], seen[-1]) == ((0, 2), (5, 5))


@pytest.mark.parametrize(
    "said",
    [
        ev.Told(at=9000, step="a", text="Use tabs.", by="ann"),
        ev.Signalled(at=9000, name="paid", arrived=9000, by="ann"),
        ev.Noted(at=9000, step="", text="It keeps its version."),
        ev.StepReopened(at=9000, step="b", reason="ann asked to redo it"),
        ev.Retargeted(at=9000, by="ann", changes=[], variables={}),
    ],
)
def test_the_time_from_a_crash_to_a_person_s_word_is_charged_to_nothing(said):
    report, steps = Report(), [step(id, role="researcher") for id in "ab"]
    tally = RunTally(report, Run("r", {"": plan(*steps)}))
    began = ev.RunStarted(digest="", nonce=""), ev.EngineStarted(lanes=1), ev.AttemptStarted(step="a")
    for event in (*began, ev.Checked(at=2, step="a", check="true", ok=True), said):
        tally.add(event)
    tally.close([], live=False)
    assert (report.holds["lane"], report.runs[0]["seconds"]) == (2, 2)
