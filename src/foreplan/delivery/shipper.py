"""Shipping a branch, stage by stage.

Each stage first looks at git, the remote and the forge, and skips what is already done. So after a crash,
shipping simply starts again.
"""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Awaitable, Callable, Sequence

from foreplan import forges
from foreplan.delivery import description
from foreplan.delivery.checks import Checks
from foreplan.delivery.context import ShipContext, Stopped, Unresolved
from foreplan.delivery.flags import flags
from foreplan.delivery.history import BranchHistory, landed
from foreplan.delivery.rebase import Rebase
from foreplan.delivery.remotes import Remote, Remotes, Route, source_of
from foreplan.errors import ForeplanError
from foreplan.forges import Forge, Pull
from foreplan.plan.secrets import mask
from foreplan.plan.words import command, listing
from foreplan.processes import off_loop
from foreplan.views.shipping import Shipment
from foreplan.views.usage import Spending, total


class Shipper:
    def __init__(self, context: ShipContext, history: BranchHistory, shipment: Shipment) -> None:
        self._context, self._history, self._shipment = context, history, shipment
        self._record, self._repository = context.record, context.repository
        self._remotes, self._runs = Remotes(context), context.runs
        self._again = command("ship", shipment.run)
        self._forge: Forge | None = None
        self._pull: Pull | None = None  # the branch's open pull request
        self._theirs: str | None = None  # the branch's tip on the remote

    async def ship(
        self, onto: str | None, waive: Sequence[str], agreed: Callable[[Shipment], Awaitable[bool]]
    ) -> None:
        """Fills in the shipment as far as it gets."""
        shipment, record = self._shipment, self._record
        record.onto, record.stopped = onto or record.onto, ""
        record.retarget |= onto is not None
        route = await self._remotes.route(source_of(self._context))
        shipment.base, shipment.base_commit = route.label, route.commit
        await self._survey(route)
        checks = Checks(self._context, self._runs)
        checks.waive(waive)
        try:
            if (commit := await self._prepare(route)) is None:
                shipment.state, shipment.reason = "merged", f"{route.label} already has all its work"
                return
            await checks.on(commit, route.commit)
        except Stopped as stop:
            self._stop(stop, checks)
            return
        finally:
            await off_loop(self._describe, route)
            shipment.usage = self._spent()
        if route.push is None:
            shipment.state, shipment.remedies = "ready", [self._merge_command(route)]
        elif not (self._theirs == commit and record.pushed == commit) and not await agreed(shipment):
            shipment.state, shipment.reason = "waiting", "nothing has been pushed"
            shipment.remedies = [f"{self._again} --yes"]
        else:
            await self._publish(route, route.push, commit)

    # How things stand

    async def _survey(self, route: Route) -> None:
        record, history = self._record, self._history
        if route.base is not None and route.push is not None:
            await self._connect(route.base, route.push)
        if found := await off_loop(history.newly_merged, route.commit):
            record.merged += sorted(found)
            if self._pull is None and history.work_in(record.pushed) <= set(record.merged):
                record.begin_again()
        if route.push is not None:
            await self._choose_head(route, route.push)
        if self._pull is not None and self._pull.base != route.branch and not record.retarget:
            assert route.base is not None
            raise ForeplanError(
                f"{self._pull.url} is for the branch {self._pull.base}, and not for {route.branch}\n"
                f"  Say which is meant, such as: {self._again} --onto {route.base.name}/{self._pull.base}"
            )
        self._context.save()
        merged = set(record.merged)
        gone = [at for at, run in enumerate(self._runs) if landed(run) and merged.issuperset(landed(run))]
        self._runs = self._runs[gone[-1] + 1 if gone else 0 :] or self._runs[-1:]
        self._shipment.runs = [run.id for run in self._runs]

    async def _connect(self, base: Remote, push: Remote) -> None:
        record, shipment = self._record, self._shipment
        shipment.remote, shipment.remote_url = push.name, push.shown
        if base.address is None or push.address is None:
            return
        shipment.repository = base.address.page
        try:
            self._forge = await forges.connect(base.address, base.url, self._context.place)
        except forges.Unavailable as why:
            shipment.notes.append(f"Foreplan cannot open or update the pull request, since {why}")
            return
        if record.pull is not None and record.pull[0] == base.address.page:
            pull = await self._forge.pull(record.pull[1])
            if pull.state == "merged":
                await self._note_merge(base, pull)
            elif pull.state == "closed":
                shipment.notes.append(f"{pull.url} was closed without a merge, so a new one is opened.")
            else:
                self._pull = pull

    async def _note_merge(self, base: Remote, pull: Pull) -> None:
        record, history = self._record, self._history
        # The branch may have been pushed to since the merge, but the pull request's ref shows what merged.
        head = await self._remotes.fetch(base, f"refs/pull/{pull.number}/head", "merged")
        work = history.work_in(head) | (set() if head in record.made else history.work_in(record.pushed))
        record.merged += sorted(work.difference(record.merged))
        record.begin_again()
        self._shipment.notes.append(f"{pull.url} has been merged.")

    async def _choose_head(self, route: Route, push: Remote) -> None:
        """Choose the branch's name on the remote, adding a number if other work has the name there."""
        record, history = self._record, self._history
        names = (f"{record.name}-{number}" for number in itertools.count(2))
        for name in itertools.chain([record.head or record.name], names):
            self._theirs = tip = await self._remotes.fetch(push, f"refs/heads/{name}", "head")
            if tip is None or record.pushed or not history.others(tip, route.commit):
                break
            own = filter(history.ours, history.between(tip, route.commit, history.start))
            if history.originals(own).difference(record.merged):
                break
        record.head = self._shipment.remote_branch = name
        if self._forge is not None and push.address is not None:
            self._pull = self._pull or await self._forge.find(push.address, name)
        if self._pull is not None:
            self._shipment.pull_request, self._shipment.url = self._pull.number, self._pull.url

    # The commit to ship

    async def _prepare(self, route: Route) -> str | None:
        """Rebase the branch, and return the commit to ship. None if the base already has all its work."""
        history, record, base = self._history, self._record, route.commit
        self._context.workspace.open_branch(record.name, history.start)
        self._require_free()
        tip, rebase = self._repository.tip(record.name), Rebase(self._context, history)
        history.recognise(tip, base, self._theirs)
        if route.push is not None:
            self._require_published(route, route.push, tip)
        # Once others have pushed to the branch, nothing on the remote is rewritten.
        shared = self._theirs if self._theirs and history.others(self._theirs, base) else None
        commits = history.outstanding(tip, base, shared)
        if left := history.left_behind(base):
            self._shipment.notes.append(
                f"The run began on commits that {route.label} lacks, which are left out: {self._named(left)}."
            )
        if shared and all(map(rebase.finished, [*commits, tip])) and self._holds(tip, shared, base):
            head = tip
        else:
            if tip not in record.tips or base not in record.bases:
                self._context.announce(f"Rebasing onto {route.label}")
            head = await rebase.onto(shared or base, commits)
            if not self._repository.is_ancestor(base, head):
                head = await rebase.merge(head, base, route.branch)
        if not self._repository.changes(base, head):
            return None
        self._move(tip, head, base)
        self._shipment.commit = head
        return head

    def _holds(self, tip: str, *commits: str) -> bool:
        return all(self._repository.is_ancestor(commit, tip) for commit in commits)

    def _require_free(self) -> None:
        if folder := self._repository.checked_out_in(self._record.name):
            raise ForeplanError(
                f"{self._record.name} is checked out in {folder}, and shipping would move it\n"
                f"  Switch to another branch there, and then: {self._again}"
            )

    def _require_published(self, route: Route, push: Remote, tip: str) -> None:
        history = self._history
        if not (private := history.unpublished(tip, route.commit, self._theirs)):
            return
        beneath = self._repository.is_ancestor(private[-1], history.start)
        target = route.branch if beneath else self._record.head
        publish = shlex.join(["git", "push", push.name, f"{private[-1][:12]}:refs/heads/{target}"])
        raise ForeplanError(
            f"{self._record.name} would carry commits that are not the run's, and that you have never "
            f"pushed: {self._named(private)}\n"
            f"  If they may be published: {publish}\n  And then: {self._again}"
        )

    def _named(self, commits: list[str]) -> str:
        return listing([f'{it.id[:8]} "{it.subject}"' for it in self._history.described(commits)], 5)

    def _move(self, tip: str, head: str, base: str) -> None:
        record, git = self._record, self._repository.git
        record.tips = list(dict.fromkeys([*record.tips, head]))
        record.bases = list(dict.fromkeys([*record.bases, base]))
        commits = self._history.between(head, base)
        record.current |= {first: it for it in commits for first in self._history.originals([it]) - {it}}
        if head != tip:
            git("update-ref", previous := self._context.ref("before", tip[:12]), tip)
            git("update-ref", self._context.ref("after", head[:12]), head)
            self._shipment.previous = previous
        self._context.save()  # save before moving, or after a crash the new commits would seem a stranger's
        if head != tip:
            self._require_free()
            if not self._repository.move(record.name, head, tip):
                raise ForeplanError(f"someone has just moved {record.name}\n  Try again: {self._again}")

    def _describe(self, route: Route) -> None:
        shipment, record = self._shipment, self._record
        shipment.resolutions = list(record.resolutions)
        if (commit := shipment.commit) is None:
            return
        shipment.commits = self._history.described(self._history.between(commit, route.commit))
        shipment.files, shipment.checks = self._repository.paths(route.commit, commit), list(record.verdicts)
        found = flags(record, self._runs, self._repository.patch(route.commit, commit))
        shipment.flags = list(map(self._redact, found))
        if others := self._history.others(commit, route.commit):
            shipment.notes.append(
                f"The branch also has commits that no run made, which are kept: {self._named(others)}."
            )

    def _spent(self) -> Spending:
        spent, journal = total(run.spending for run in self._runs), self._context.journal
        paths = {run.start.path for run in self._runs}
        drafts = [it for path in paths if path for it in journal.plan_records(path=path, kind="drafted")]
        # What a draft cost is recorded under its digest, before it has a file.
        paid = [it for draft in {it.digest for it in drafts} for it in journal.plan_records(digest=draft)]
        for call in (*(call for it in paid for call in it.usage), *self._record.usage):
            spent.add(call)
        return spent

    def _stop(self, stop: Stopped, checks: Checks) -> None:
        shipment = self._shipment
        shipment.state, shipment.reason = "failed", self._redact(str(stop))
        shipment.remedies = [command("followup", shipment.run, stop.goal)] if stop.goal else [self._again]
        if isinstance(stop, Unresolved):
            by_hand = shlex.join(["git", "rebase", shipment.base_commit[:12], self._record.name])
            shipment.remedies.append(by_hand)
            shipment.reason += (
                "\nTry again; or rebase it by hand, switch back to your own branch, and then ship."
            )
        failed = [it.check for it in self._record.verdicts if not (it.ok or it.excuse)]
        if shipment.commit and (waivable := [check for check in failed if check in checks.waivable]):
            options = (word for check in waivable for word in ("--waive", check))
            shipment.remedies.append(command("ship", shipment.run, *options))
        self._record.stopped = shipment.reason
        self._context.save()

    def _merge_command(self, route: Route) -> str:
        elsewhere = self._repository.current_branch() != route.branch
        switch = f"{shlex.join(['git', 'switch', route.branch])} && " * elsewhere
        return switch + shlex.join(["git", "merge", "--ff-only", self._record.name])

    def _redact(self, text: str) -> str:
        return mask(self._context.trace.redact(text))

    # The push and the pull request

    async def _publish(self, route: Route, push: Remote, commit: str) -> None:
        context, record, shipment = self._context, self._record, self._shipment
        assert record.head is not None and route.base is not None
        # look again, since the checks may have taken long
        if self._forge is not None and self._pull is not None:
            self._pull = await self._forge.pull(self._pull.number)
            if self._pull.state != "open":
                raise ForeplanError(
                    f"{self._pull.url} has just been {self._pull.state}\n  Go on: {self._again}"
                )
        if self._theirs != commit:
            context.announce(f"Pushing to {push.name}")
            if not await self._remotes.push(push, commit, record.head, self._theirs):
                raise ForeplanError(
                    f"someone has just pushed to {record.head}, so nothing was pushed\n"
                    f"  To put the work on top of theirs: {self._again}"
                )
        record.pushed = commit
        context.save()
        home, source = route.base.address, push.address
        if self._forge is not None and home is not None and source is not None:
            pull = await self._offer(self._forge, source, record.head, route.branch)
            record.pull, shipment.pull_request, shipment.url = (home.page, pull.number), pull.number, pull.url
            record.retarget = False
            context.save()
        elif home is not None and source is not None:
            shipment.url = home.link(source, record.head, route.branch)
        shipment.state = "shipped"

    async def _offer(self, forge: Forge, source: forges.Address, head: str, base: str) -> Pull:
        def body(earlier: str = "") -> str:
            return description.body(self._shipment, self._runs, self._redact, earlier)

        title = self._redact(description.title(self._runs))
        pull = self._pull or await forge.open(source, head, base, title, body())
        return (
            pull
            if (pull.base, pull.body) == (base, text := body(pull.body))
            else await forge.update(pull, base, text)
        )
