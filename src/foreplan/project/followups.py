"""Planning more work on a run's branch, from a goal or from its pull request."""

from __future__ import annotations

from collections.abc import Sequence

from foreplan import forges
from foreplan.core.protocols import PlanRequest
from foreplan.core.state import Run
from foreplan.delivery import briefing
from foreplan.delivery.context import answers_of
from foreplan.delivery.history import landed
from foreplan.delivery.remotes import remote_of
from foreplan.errors import ForeplanError
from foreplan.forges import Feedback, Pull, Remark
from foreplan.journal.branches import Branch, FollowUp
from foreplan.plan.secrets import mask
from foreplan.plan.words import command, listing
from foreplan.project import branches, drafting, shipping
from foreplan.project.components import Components
from foreplan.project.drafting import PlanningTrace, Progress
from foreplan.views.drafts import Draft
from foreplan.views.listing import as_typed
from foreplan.views.shipping import FollowUpDraft

FROM_REMARKS = "Address the comments and failed checks of the pull request"


async def draft(
    components: Components, id: str, goal: str | None, from_pr: bool, progress: Progress
) -> FollowUpDraft:
    journal, name = components.journal, branches.name_of(components, id, "follow up")
    if not (from_pr or (goal and goal.strip())):
        raise ForeplanError(f"give a goal, or --from-pr\n  Such as: {command('followup', id, 'add a test')}")
    await shipping.catch_up(components, name, progress)  # refuses a busy branch before planning is paid for
    record, remarks, ignored, url = journal.branch(name), list[Remark](), list[str](), None
    # Ignore a draft that was deleted before it ran, so that its comments can be planned again.
    by_path = {it.path: it for it in journal.follow_ups(name)}
    earlier = [(it, bool(journal.runs(path=path))) for path, it in by_path.items()]
    earlier = [(it, ran) for it, ran in earlier if ran or (components.root / it.path).exists()]
    if from_pr:
        pull, feedback = await _read_pull_request(components, record, id)
        seen = {key for it, _ in earlier for key in it.remarks}
        remarks = briefing.fitting([remark for remark in feedback.remarks if remark.key not in seen])
        ignored, url = feedback.ignored, pull.url
    pending = [
        as_typed(components.root / it.path) for it, ran in earlier if not (ran or _rejected(components, it))
    ]
    drafted = None
    if goal := (goal or "").strip() or FROM_REMARKS * bool(remarks):
        drafted = await _plan(components, record, goal, remarks, url, progress)
    return FollowUpDraft(
        run=id, branch=name, draft=drafted, pull_request=url, ignored=ignored, pending=pending
    )


def _rejected(components: Components, plan: FollowUp) -> bool:
    return any(it.kind == "rejected" for it in components.journal.plan_records(path=plan.path, last=1))


async def _read_pull_request(components: Components, record: Branch, id: str) -> tuple[Pull, Feedback]:
    git = components.workspace.repository.git
    found = (remote_of(git, name) for name in git("remote").split())
    home = next(
        (it for it in found if record.pull and it.address and it.address.page == record.pull[0]), None
    )
    if record.pull is None or home is None or home.address is None:
        raise ForeplanError(
            f"Foreplan knows of no pull request for {record.name}\n"
            f"  On GitHub, Gitea or Forgejo, open one with: {command('ship', id)}\n"
            f"  Anywhere else, say what is to be done: {command('followup', id, 'GOAL')}"
        )
    forge = await forges.connect(home.address, home.url, components.place(components.root, ""))
    pull = await forge.pull(record.pull[1])
    return pull, await forge.feedback(pull)


async def _plan(
    components: Components,
    record: Branch,
    goal: str,
    remarks: Sequence[Remark],
    url: str | None,
    progress: Progress,
) -> Draft:
    def redact(text: str) -> str:
        return mask(components.scrub(text))

    journal, repository = components.journal, components.workspace.repository
    runs, tip = (
        [components.find(id) for id in journal.runs_on(record.name)],
        branches.tip(components, record.name),
    )
    commits = [commit for run in runs for commit in landed(run)]
    changed = repository.git(
        "diff-tree", "--stdin", "-r", "--name-only", "--no-commit-id", stdin="\n".join([*commits, ""])
    )
    plans = [(run.root.plan, _standing(components, run)) for run in runs]
    context = briefing.sections(plans, list(dict.fromkeys(changed.splitlines())), record.stopped, redact)
    outputs = {
        f"{run.id}/{node.id}": node.result.output
        for run in reversed(runs)
        for node in run.steps()
        if node.state == "done" and node.result.output is not None
    }
    request = PlanRequest(
        goal=components.scrub(goal),
        context=context | briefing.of_pull_request(remarks, redact),
        outputs=outputs,
        answers=answers_of(runs),
    )
    authors = listing(list(dict.fromkeys(it.author for it in remarks if it.kind == "comment")))
    source = f"{url}{f', and the comments of {authors}' * bool(authors)}" if remarks else ""
    trace = PlanningTrace(components, progress)
    plan = await drafting.draft_on(components, request, trace, tip, branches.origin(record.name, tip, source))
    path = drafting.fresh_path(components, plan)
    keys = [remark.key for remark in remarks]
    with journal.transaction():  # before the file exists, which could otherwise be run as a plan of its own
        journal.add_follow_up(
            FollowUp(branch=record.name, path=components.relative(path), digest=plan.digest, remarks=keys)
        )
    return Draft(path=as_typed(drafting.save(components, plan, path)), plan=plan, usage=trace.spending)


def _standing(components: Components, run: Run) -> str:
    result = components.result(run)
    undone = [f"{step.id} ({step.state})" for step in result.steps.values() if step.state != "done"]
    return f"Its run is {result.state}." + f" Not done: {listing(undone, 100)}." * bool(undone)
