"""A diff as reviewers get it: every hand-written change, in as many parts as that takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from foreplan.plan.words import fenced, listing, paragraphs
from foreplan.workspace.repository import Repository

PART_SIZE = 200_000  # characters
MOST_PARTS = 12
SMALL = 4000  # a change to a generated file that is no longer than this is shown like any other
LEFT_OUT = "[the rest of this file's change is left out]"
_NEXT_FILE = re.compile(r"(?<=\n)(?=diff --git )")
_GENERATED = re.compile(
    r"(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|packages\.lock\.json|go(\.work)?\.sum"
    r"|Package\.resolved|pylock\.toml|\.terraform\.lock\.hcl|gradle\.lockfile|(yarn|bun|deno|uv|poetry|pdm|pixi"
    r"|Pipfile|Cargo|Gemfile|composer|mix|pubspec|Podfile|flake|renv|conan)\.lock)$|\.min\.(js|css)$|\.(js|css)\.map$"
)
_IN_PARTS = """\
This is part {number} of {total}, and each part has a review of its own. Refuse for any fault that this part \
shows. Where a criterion rests on another part, read the files. All the parts together change: {names}"""


class TooLarge(Exception):
    """The diff is too large to show a reviewer, and work that nobody has seen must not pass."""


def between(repository: Repository, old: str, new: str) -> str:
    """The diff, forced to text. Git would hide a source file as binary for one NUL or one attribute."""
    options = ("-r", "-p", "--no-renames", "--text", "--no-textconv", "--no-ext-diff")
    return os.fsencode(repository.git("diff-tree", *options, old, new)).decode(errors="replace")


def parts(diff: str) -> list[str]:
    """A section of a brief for each review that the diff needs. There is always at least one."""
    shown, unseen, names = [""], [], []
    for change in filter(None, _NEXT_FILE.split(diff)):
        head = change.partition("\n")[0]
        name = head.rpartition(" b/")[2] if not head.endswith('"') else head.rpartition(' "b/')[2][:-1]
        if _is_binary(change) or (len(change) > SMALL and _GENERATED.search(name)):
            unseen.append(name)
            continue
        names.append(name[:200])
        for piece in _pieces(change, head[:500]):
            if len(shown[-1]) + len(piece) > PART_SIZE:
                shown.append("")
            shown[-1] += piece
    if len(shown) > MOST_PARTS:
        raise TooLarge(
            f"the change is too large to review: {sum(map(len, shown)):,} characters, where "
            f"{MOST_PARTS * PART_SIZE:,} is the most. Split it into steps, or leave generated files out."
        )
    rest = f"Also changed, and not shown since they are generated or binary: {listing(unseen, 200)}"
    return [
        paragraphs(
            "## Evidence: the diff" if diff else "",
            _IN_PARTS.format(number=number, total=len(shown), names=listing(names, 200)) * (len(shown) > 1),
            text and fenced(text.replace("\0", "")),
            rest * bool(unseen),
        )
        for number, text in enumerate(shown, 1)
    ]


def abridged(diff: str, size: int) -> str:
    """Shorten a diff for a person. Each file gets an equal share, so that none crowds out another."""
    changes = _NEXT_FILE.split(diff)
    share = len(diff) if len(diff) <= size else max(size // len(changes) - len(LEFT_OUT) - 2, 100)
    return "".join(it if len(it) <= share else f"{it[:share]}\n{LEFT_OUT}\n" for it in changes)


def _is_binary(change: str) -> bool:
    """Whether a change is to a binary file. Text in another encoding, or with a few odd bytes, is not."""
    body = change.partition("\n@@")[2]
    if "\0" not in body:
        return False
    odd = len(re.findall("[\ufffd\x01-\x08\x0e-\x1f]", body))
    return odd * 10 > len(body) - body.count("\0")


def _pieces(change: str, head: str) -> Iterator[str]:
    """One file's change, cut at line ends where it can be."""
    lead, at = "", 0
    while at < len(change):
        end = at + PART_SIZE - len(lead)
        if end < len(change):
            end = change.rfind("\n", at + PART_SIZE // 2, end) + 1 or end
        yield lead + change[at:end]
        lead, at = f"{head} (continued)\n", end
