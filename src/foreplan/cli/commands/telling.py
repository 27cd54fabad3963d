"""The command `tell`."""

from typing import Annotated

from foreplan.cli import implied, results
from foreplan.cli.commands import AsJson, By, FirstWord
from foreplan.cli.common import is_live, open_project
from foreplan.cli.output import emit, say, say_all
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError


def tell(
    run: FirstWord,
    step: Annotated[str | None, Parameter(help="The step's id.")] = None,
    text: Annotated[str | None, Parameter(help="What its agent should know.")] = None,
    /,
    *,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Send a message to a step's agent. One that is at work stops, and goes on from its work with it.

    It spends no attempt, and changes no scope, check or gate.
    """
    if step is None:
        raise ForeplanError("tell needs STEP and TEXT\n  See: foreplan tell --help")
    with open_project() as project:
        if text is None:
            given, id = implied.with_step(project, run, None, "tell needs STEP and TEXT")
        else:
            given, id = run, step
        fits = implied.has_step(project, id, "pending", "running", "waiting", "failed")
        run = implied.open_run(project, given, fits)
        before = project.status(run).steps.get(id)
        project.tell(run, id, step if text is None else text, by=by)
        result = project.status(run)
        at_work = before is not None and before.state == "running" and is_live(project, run)
        how = "It goes on from its work with your message." if at_work else "Its next brief has your message."
        say(("✓ ", "green"), f"Told {id}. {how}")
        say_all(results.advice(project, [result], most=3))
    if json:
        emit(result.to_dict())
