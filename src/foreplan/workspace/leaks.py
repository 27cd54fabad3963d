"""Keeps secrets out of commits. Work is saved with a placeholder for each, and cannot land with one."""

from __future__ import annotations

from foreplan.plan.secrets import Secrets
from foreplan.plan.values import REDACTED
from foreplan.plan.words import listing
from foreplan.workspace.repository import SUBMODULE, Repository, TreeEntry

SIGN = "withheld by Foreplan]"
_PLACEHOLDER = "[secret {} " + SIGN
_ANY_PLACEHOLDER = r"\[secret [A-Za-z0-9_,]+ withheld by Foreplan\]"


def without_secrets(repository: Repository, secrets: Secrets, base: str, tree: str) -> str:
    """The tree, with placeholders in each file that holds more secrets than it does in `base`."""
    if not secrets:
        return tree
    changes = [change for change in repository.changes(base, tree) if _is_file(change.new_mode)]
    entries = []
    for change, text in zip(changes, repository.contents([c.new_blob for c in changes]), strict=True):
        if not (names := secrets.found_in(text)):
            continue
        before = next(repository.contents([change.blob])) if _is_file(change.mode) else ""
        if _count(secrets, text) > _count(secrets, before):
            placeholder = _PLACEHOLDER.format(",".join(names))
            pieces = (secrets.redact(piece).replace(REDACTED, placeholder) for piece in text.split(REDACTED))
            entries.append(TreeEntry(change.path, change.new_mode, repository.store(REDACTED.join(pieces))))
    return repository.edited(tree, entries) if entries else tree


def in_history(repository: Repository, secrets: Secrets, base: str, commit: str) -> bool:
    """Whether the commits that an agent made for itself hold a secret, in a file or a message."""
    if not secrets:
        return False
    objects = repository.git("rev-list", "--objects", "--no-object-names", commit, f"^{base}").split()
    return any(map(secrets.found_in, repository.contents(objects)))


def refusal(repository: Repository, work: str) -> str | None:
    """Why saved work cannot land, if a secret was taken out of it."""
    search = (
        "-r",
        "-z",
        "--name-only",
        "--text",
        "--diff-filter=d",
        "--pickaxe-regex",
        f"-S{_ANY_PLACEHOLDER}",
    )
    if not (paths := repository.git.split("diff-tree", *search, f"{work}^", work)):
        return None
    return (
        f"the step wrote a secret to {listing([repository.local(path) for path in paths])}, so its work "
        f'cannot land\n  The saved work has "{_PLACEHOLDER.format("NAME")}" in its place. Have the code read '
        "the variable when it runs, or write the value to a file that git ignores.\n"
        "  A `once` step is not run again: remove it from the plan, and add the mended one under a new id."
    )


def _is_file(mode: str) -> bool:
    return mode not in ("000000", SUBMODULE)


def _count(secrets: Secrets, text: str) -> int:
    return secrets.redact(text).count(REDACTED) - text.count(REDACTED)
