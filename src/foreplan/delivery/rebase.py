"""Making a branch's commits anew on another base, with the user's hooks and signature. No ref moves here.

One pass replays the commits, and a second runs the hooks. In a single pass, a formatter's changes to one
commit would conflict with the next.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from foreplan.delivery import conflicts, hooks
from foreplan.delivery.context import ShipContext, Stopped
from foreplan.delivery.history import BranchHistory
from foreplan.delivery.hooks import Hooks, Refused
from foreplan.executors.brief import fenced
from foreplan.plan.model import Step
from foreplan.plan.words import paragraphs
from foreplan.processes import off_loop
from foreplan.workspace.git import GitError
from foreplan.workspace.repository import TreeEntry

REWORDINGS = 2
_REWORD = """\
The project's hook refused this commit message:
{message}

It said:
{complaint}

Reply with only a message for the same change that the hook will accept."""


@dataclass(frozen=True)
class _Draft:
    commit: str  # on the new base, as yet without hooks
    original: str
    merged: list[str]  # its further parents


class Rebase:
    def __init__(self, context: ShipContext, history: BranchHistory) -> None:
        self._context, self._history, self._repository = context, history, context.repository
        self._git = context.repository.git
        self._signs = self._git.lookup("config", "--type=bool", "commit.gpgSign") == "true"

    def finished(self, commit: str) -> bool:
        """Whether an earlier shipping made this commit, and signed it if commits are to be signed."""
        if commit not in self._context.record.made:
            return False
        return not self._signs or "\ngpgsig" in self._git("cat-file", "commit", commit).partition("\n\n")[0]

    async def onto(self, head: str, commits: list[str]) -> str:
        todo = list(commits)
        while todo and self.finished(todo[0]) and self._git.resolve(f"{todo[0]}^") == head:
            head = todo.pop(0)
        if not (drafts := await self._replay(head, todo)):
            return head
        async with hooks.of_user(self._context, drafts[-1].commit) as users:
            return await self._finish(head, drafts, users)

    async def merge(self, head: str, base: str, label: str) -> str:
        """Bring in the base without rewriting anything, for a branch that others have commits on."""
        tree, clashes = await off_loop(self._repository.merge, base, head)
        if clashes:
            change = (self._git("merge-base", base, head), head)
            tree = await conflicts.resolve(self._context, base, change, tree, clashes)
        return await off_loop(self._commit, tree, f"Merge branch '{label}'\n", [head, base], [])

    async def _replay(self, head: str, commits: list[str]) -> list[_Draft]:
        repository, drafts, last = self._repository, [], self._git("rev-parse", f"{head}^{{tree}}")
        for commit in commits:
            tree, clashes = await off_loop(repository.replay, commit, head)
            if clashes:
                tree = await conflicts.resolve(self._context, head, (f"{commit}^", commit), tree, clashes)
            merged = [
                it for it in repository.read(commit).parents[1:] if not repository.is_ancestor(it, head)
            ]
            if tree != last or merged:  # otherwise the base already has this very change
                head, last = await off_loop(repository.commit, tree, "Rebased", head, *merged), tree
                drafts.append(_Draft(head, commit, merged))
        return drafts

    async def _finish(self, head: str, drafts: list[_Draft], users: Hooks | None) -> str:
        waiting: list[_Draft] = []
        for draft in drafts:
            waiting.append(draft)
            originals, tree = [it.original for it in waiting], f"{draft.commit}^{{tree}}"
            message = "\n".join(map(self._message, originals))
            if users is not None:
                changes = self._repository.changes(f"{waiting[0].commit}^", draft.commit)
                entries = [TreeEntry(change.path, change.new_mode, change.new_blob) for change in changes]
                try:
                    tree = await users.tree(head, await off_loop(self._repository.edited, head, entries))
                except Refused as refusal:
                    if draft is drafts[-1]:
                        raise Stopped(str(refusal), "make the pre-commit hook pass") from None
                    continue  # a later commit may satisfy the hook, and the two are then squashed
                message = await self._accepted(users, message, draft.commit)
            parents = [head, *(parent for it in waiting for parent in it.merged)]
            head, waiting = await off_loop(self._commit, tree, message, parents, originals), []
        return head

    def _message(self, commit: str) -> str:
        return self._repository.read(commit).message.strip() + "\n"

    async def _accepted(self, users: Hooks, message: str, commit: str) -> str:
        """The message as the hooks leave it.

        If they refuse it, a model rewords it and they are asked again.
        """
        trailers = self._git("interpret-trailers", "--parse", stdin=message)
        left = REWORDINGS
        while True:
            try:
                return await users.message(message)
            except Refused as refusal:
                if not (left and (reworded := await self._reword(message, str(refusal), commit))):
                    raise Stopped(str(refusal)) from None
            own = [line for line in reworded.splitlines() if line not in trailers.splitlines()]
            message, left = paragraphs("\n".join(own), trailers) + "\n", left - 1

    async def _reword(self, message: str, complaint: str, commit: str) -> str:
        context = self._context
        context.announce("Rewording a commit message that your hook refused")
        task = _REWORD.format(message=fenced(message), complaint=fenced(complaint))
        attempt = context.attempt(Step(id="reword", title="Reword a commit message", instructions=task))
        async with context.workspace.view(attempt.place, None, context.trace, commit=commit) as place:
            outcome = await conflicts.act(context, replace(attempt, place=place))
        good = outcome.result == "ok" and isinstance(outcome.output, str)
        return context.trace.redact(outcome.output).strip() if good else ""

    def _commit(self, tree: str, message: str, parents: list[str], originals: list[str]) -> str:
        git = self._repository.committer
        if originals:
            author = git("rev-list", "-1", "--no-commit-header", "--format=%an%n%ae%n%aI", originals[0])
            name, email, date = author.split("\n")
            git = git.using(GIT_AUTHOR_DATE=date)
            if email != "foreplan@localhost":  # that address is a placeholder, for when git knew no user
                git = git.using(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email)
        options = [*(part for parent in parents for part in ("-p", parent)), *["-S"] * self._signs]
        try:
            commit = git("commit-tree", tree, *options, stdin=message)
        except GitError as error:
            remedy = "\n  Unlock your signing key, in its agent, and try again." * self._signs
            raise GitError(f"{error}{remedy}") from None
        self._context.record.made[commit] = sorted(self._history.originals(originals))
        return commit
