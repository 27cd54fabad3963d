"""What a merge can hide between two steps that change one file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from foreplan.core.protocols import Neighbour
from foreplan.plan.words import clip, listing
from foreplan.workspace.repository import Repository

DROPPED = "Its resolution"  # the start of each flag about a conflict's resolution


class Edit(NamedTuple):
    path: str
    removed: tuple[str, ...]
    added: tuple[str, ...]


def same_edits(
    repository: Repository, work: str, paths: Collection[str], others: Sequence[Neighbour]
) -> list[str]:
    """Notes on edits that another step made too.

    Git merges them into one, so a count rises once, not twice.
    """
    return [
        f'It makes the same edit as step "{other.id}" in {edit.path}: {clip(edit.added[0].strip())}'
        for other, ours, theirs in _pairs(repository, work, paths, others)
        for edit in ours
        if edit.removed and edit.added and edit in theirs
    ]


def dropped(
    repository: Repository, work: str, conflicted: Mapping[str, str], others: Sequence[Neighbour]
) -> Iterator[str]:
    """For work that resolves conflicts: what it takes out of the other steps' work, or of its own.

    `conflicted` has each file that conflicted, with the step's work as it was then.
    """
    now, told = _blobs(repository, work), set[str]()
    for other, ours, theirs in _pairs(repository, work, now, others):
        removed = _lines(ours, added=False) - _lines(ours, added=True)
        if lost := removed & _lines(theirs, added=True):
            told.update(files := sorted({path for path, _ in lost}))
            where = listing(files)
            yield f'{DROPPED} removes {lost.total()} of the lines of step "{other.id}", in {where}.'
    # Lines say nothing of a binary file or a deletion, where git itself has picked a side.
    for path, earlier in sorted(conflicted.items()):
        if path in told or (own := _blobs(repository, earlier).get(path)) is None:
            continue
        if path not in now:
            yield f"{DROPPED} drops its own change to {path}, which is kept in {earlier[:12]}."
        elif now[path] == own:
            names = listing([f'step "{it.id}"' for it in others if path in it.paths]) or "others"
            yield f"{DROPPED} keeps only its own {path}, and drops the change of {names}."


def _blobs(repository: Repository, work: str) -> dict[str, str]:
    return {
        repository.local(it.path): it.new_blob for it in repository.changes(repository.parent(work), work)
    }


def _lines(edits: Sequence[Edit], added: bool) -> Counter[tuple[str, str]]:
    found = ((edit.path, line.strip()) for edit in edits for line in (edit.added if added else edit.removed))
    return Counter((path, line) for path, line in found if line)


def _pairs(
    repository: Repository, work: str, paths: Collection[str], others: Sequence[Neighbour]
) -> Iterator[tuple[Neighbour, list[Edit], list[Edit]]]:
    sharing = [other for other in others if not set(other.paths).isdisjoint(paths)]
    ours = _edits(repository, work) if sharing else []
    return ((other, ours, _edits(repository, other.commit)) for other in sharing)


def _edits(repository: Repository, commit: str) -> list[Edit]:
    # These marks keep a changed line from being taken for a header.
    marks = ("--output-indicator-old=<", "--output-indicator-new=>", "--no-prefix")
    patch = repository.git("diff-tree", "-r", "-U0", "--no-renames", *marks, f"{commit}^", commit)
    edits: list[Edit] = []
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        head, *hunks = section.split("\n@@")
        names = [line[4:].rstrip("\t") for line in head.split("\n") if line.startswith(("--- ", "+++ "))]
        path = repository.local(next((name for name in names if name != "/dev/null"), ""))
        for lines in (hunk.split("\n")[1:] for hunk in hunks):
            removed, added = (tuple(it[1:] for it in lines if it.startswith(mark)) for mark in "<>")
            edits.append(Edit(path, removed, added))
    return edits
