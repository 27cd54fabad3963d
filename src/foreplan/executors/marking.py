"""Marking an imported task as done in its own list, within the commit that does the task."""

from __future__ import annotations

import os
import posixpath

from foreplan.core.protocols import Trace
from foreplan.errors import ForeplanError
from foreplan.plan.encoding import decode
from foreplan.workspace.repository import Repository, TreeEntry


def mark_done(repository: Repository, tree: str, task: str, trace: Trace) -> str | None:
    """The tree with the task marked done. None if it is marked already or cannot be, which is no failure."""
    from foreplan import importers  # it loads Markdown and YAML libraries

    file, _, key = task.rpartition("#")
    path = posixpath.normpath(posixpath.join(repository.prefix, file))
    outside = path.startswith(("/", "../")) or path in (".", "..")
    entry = "" if outside else repository.git("--literal-pathspecs", "ls-tree", "-z", tree, "--", path)
    # Not a regular file; the import warned that only committed files are marked.
    if not entry.startswith("100"):
        trace.log(f"{file} is not a file on the run's branch, so the task is not marked done.")
        return None
    mode, _, blob = entry.partition("\t")[0].split()
    try:
        decoded = decode(os.fsencode(next(repository.contents([blob]))), file)
        text = importers.mark_done(decoded.text, file, key)
    except ForeplanError as error:
        trace.note(f"Its task is not marked done: {error}")
        return None
    if text == decoded.text:
        return None
    blob = repository.store(os.fsdecode(decoded.encode(text)))
    return repository.edited(tree, [TreeEntry(path, mode, blob)])
