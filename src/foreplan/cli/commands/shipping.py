"""The commands `ship` and `followup`."""

from functools import partial
from typing import Annotated

from foreplan import ForeplanError, Project
from foreplan.cli import implied, output, shipments
from foreplan.cli.commands import AsJson, By, Env, Lanes, Model, planning
from foreplan.cli.common import open_project, run_id
from foreplan.cli.output import say, tell
from foreplan.cli.parsing import Parameter
from foreplan.plan.words import command, listing

OnBranch = Annotated[
    str | None,
    Parameter(help="The id of any run on the branch. Leave it out if only one branch is unmerged."),
]


def ship(
    run: OnBranch = None,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Push without asking.")] = False,
    onto: Annotated[
        str | None,
        Parameter(help="BRANCH or REMOTE/BRANCH to merge into, if not the one that the run began from."),
    ] = None,
    waive: Annotated[
        list[str] | None,
        Parameter(help="A check of the workspace or an earlier run that may fail. Repeatable."),
    ] = None,
    by: By = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Rebase a run's branch, check it, push it, and open or update its pull request.

    With no remote, it leaves the branch ready for git merge --ff-only.
    """
    with open_project(model=model) as project:
        shipment = shipments.send(project, _meant(project, run), yes, onto, waive or (), by)
        if json:
            output.emit(shipment.to_dict())
        return shipments.exit_code(shipment)


def followup(
    run: OnBranch = None,
    goal: Annotated[str | None, Parameter(help="What else should be true, in quotes.")] = None,
    /,
    *,
    from_pr: Annotated[
        bool, Parameter(help="Work on the pull request's failed checks and unresolved comments.")
    ] = False,
    yes: Annotated[
        bool, Parameter(help="Approve the plan unseen, unless it is from a pull request.")
    ] = False,
    ship: Annotated[bool, Parameter(help="Ship the branch when the run is done.")] = False,
    env: Env = None,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Plan more work on a run's branch, show the plan, ask, and run it."""
    with open_project(model=model, lanes=lanes) as project:
        if yes or ship:
            project.user()  # refuses before any planning is paid for
        planning.require_environment(project, env)
        if goal is None and run is not None and _is_goal(project, run, from_pr):
            run, goal = None, run
        ask = partial(project.afollowup, _meant(project, run), goal, from_pr=from_pr)
        found = planning.consult(project, "Planning", ask)
        if found.ignored:
            names = listing([name or "a deleted account" for name in found.ignored])
            tell((f"Left out the comments of {names}, not known to have write access.", "yellow"))
        if found.draft is not None:
            planning.tell_written(found.draft)
            return planning.see_through(project, project.load(found.draft.path), yes, env, ship, json)
        say(f"{found.pull_request} has no new comment or failed check, so nothing was planned.")
        for path in found.pending:
            say("An earlier follow-up has yet to run: ", (command("run", path), "bold"))
        if json:
            output.emit(found.to_dict())
        return 0


def _is_goal(project: Project, word: str, from_pr: bool) -> bool:
    """For a lone argument. A goal is needed unless it comes from the pull request."""
    names_a_run = implied.names_run(project, word) or project.runs_named(word)
    return not names_a_run and (not from_pr or len(word.split()) > 1)


def _meant(project: Project, given: str | None) -> str:
    if given is not None:
        return run_id(project, given)
    if len(ids := project.unmerged()) == 1:
        return ids[0]
    fault = (
        f"several branches could be meant, those of {listing(ids, 5)}"
        if ids
        else "no run has an unmerged branch"
    )
    raise ForeplanError(f"{fault}\n  Name a run. To list them: foreplan status")
