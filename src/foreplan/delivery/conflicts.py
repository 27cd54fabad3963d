"""Having the executor resolve a conflict. It may change only the files that are in conflict."""

from __future__ import annotations

from dataclasses import replace

from foreplan.core.hashing import fingerprint
from foreplan.core.protocols import Attempt, Outcome
from foreplan.delivery.context import ShipContext, Unresolved
from foreplan.executors import brief
from foreplan.journal.branches import Resolution
from foreplan.plan.model import DEFAULT_RETRIES, Step
from foreplan.plan.secrets import mask
from foreplan.plan.words import listing
from foreplan.processes import off_loop
from foreplan.processes.deadlines import Deadline
from foreplan.workspace import leaks

LONGEST_DIFF = 100_000  # characters
_TASK = """\
{conflicts}

Add nothing else, and ask for no more scope: what else the checks need is for a later plan.

The change that conflicts:
{diff}"""


async def resolve(
    context: ShipContext, onto: str, change: tuple[str, str], tree: str, files: list[str]
) -> str:
    """Resolve the conflicts that arose in applying `change`, a pair of commits, to `onto`. Gives the tree."""
    repository, git = context.repository, context.repository.git
    # Keep the resolution under a ref, so that it isn't paid for again after a crash or a later failure.
    kept = context.ref("resolved", fingerprint([git("rev-parse", f"{onto}^{{tree}}"), change])[:24])
    if resolved := git.resolve(f"{kept}^{{tree}}"):
        return resolved
    subject = git("rev-list", "-1", "--no-commit-header", "--format=%s", change[1])
    context.announce(f"Resolving the conflicts in {listing(files)}")
    patch = await off_loop(repository.patch, *change)
    diff = brief.fenced(mask(context.trace.redact(f"{subject}\n\n{patch}")))
    step = Step.model_construct(
        id="resolve-conflicts",
        title="Resolve the conflicts",
        instructions=_TASK.format(
            conflicts=brief.conflicts("The plan's work", files, theirs=onto, ours=change[1]), diff=diff
        ),
        writes=tuple(files),
    )
    fault = ""
    for number in range(1, DEFAULT_RETRIES + 2):
        attempt = replace(context.attempt(step), number=number, feedback=fault)
        outcome, commit = await _work(context, attempt, onto, tree)
        if outcome.result not in ("ok", "retry", "unknown", "scope"):
            fault = outcome.reason
            break
        if not (fault := outcome.reason or await off_loop(_fault, context, tree, commit, files)):
            shown = context.trace.redact(repository.patch(tree, commit))[:LONGEST_DIFF]
            dropped = _dropped(context, onto, change[1], commit, files)
            context.record.resolutions.append(Resolution(subject, files, shown, dropped))
            context.save()
            git("update-ref", kept, commit)
            return git("rev-parse", f"{commit}^{{tree}}")
    raise Unresolved(f'the conflicts of "{subject}" in {listing(files)} were not resolved: {fault}')


async def _work(context: ShipContext, attempt: Attempt, onto: str, tree: str) -> tuple[Outcome, str]:
    workspace = context.workspace
    async with workspace.lane("work", onto, attempt.place, context.trace, agent=True) as (lane, place):
        await off_loop(lane.put, tree)
        lane.begin(context.ref("work", attempt.token), attempt.step.writes)
        try:
            outcome = await act(context, replace(attempt, place=place))
        finally:
            saved = await off_loop(lambda: lane.save(always=True))
    return outcome, saved.commit or onto


async def act(context: ShipContext, attempt: Attempt) -> Outcome:
    try:
        with Deadline(attempt.timeout):
            return await context.executor.execute(attempt)
    except TimeoutError:
        return Outcome("unknown", reason="the executor ran out of time")
    except Exception as error:
        return Outcome.of(error)


def _dropped(context: ShipContext, onto: str, own: str, commit: str, files: list[str]) -> list[str]:
    """Name the files in which one side was dropped whole, as for a binary file. No diff would show that."""
    theirs, ours = (set(context.repository.paths(side, commit)) for side in (onto, own))
    return [
        f"It drops {'what others did' if path in theirs else 'what the branch did'} to {path}."
        for path in files
        if (path in theirs) != (path in ours)
    ]


def _fault(context: ShipContext, conflicted: str, commit: str, files: list[str]) -> str:
    repository = context.repository
    if others := [path for path in repository.paths(conflicted, commit) if path not in files]:
        return f"the resolution changed {listing(others)}, which had no conflict"
    if unresolved := repository.unresolved(commit):
        return f"conflict markers remain in {listing(unresolved)}"
    return leaks.refusal(repository, commit) or ""
