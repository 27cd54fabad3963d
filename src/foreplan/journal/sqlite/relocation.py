"""Moving a project's `.foreplan` under git's own folder, where no stash, checkout or clean reaches it."""

from __future__ import annotations

import os
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import apsw

from foreplan import locks
from foreplan.errors import JournalError
from foreplan.journal.folder import OWNERS
from foreplan.journal.sqlite import SqliteStore
from foreplan.journal.sqlite.database import opening, was_moved
from foreplan.settings import Settings, location


def settle(settings: Settings) -> Settings:
    """Move the state if that is due and nobody is using it. Gives the settings as they then are."""
    root, local = settings.root, settings.root / location.LOCAL
    if not (settings.in_git and location.has_journal(local)) or os.environ.get("FOREPLAN_STATE"):
        return settings
    if (local / location.DEMO).exists() or was_moved(local):
        return settings
    repository = location.find_repository(root)
    assert repository is not None
    if (home := _home_in_git(root, repository)) is None:
        # The folder stays, ignored by git, if it is read-only, on another disk, or a link to elsewhere.
        if not local.is_symlink():
            with suppress(OSError):
                _move(local, repository)
        home = _home_in_git(root, repository) or (local, "")
    state, project = home
    if location.has_journal(local) and local.resolve() != state.resolve():
        _require_outdated(local, SqliteStore(state, root))
    return replace(settings, state=state, project=project)


def _home_in_git(root: Path, repository: location.GitFolders) -> tuple[Path, str] | None:
    """The state and the project's name there, if git's folder already holds runs of this project."""
    if moved := repository.moved_state(root):
        return moved, ""
    with closing(SqliteStore(repository.state, root, repository.path_of(root))) as shared:
        ours = shared._query("SELECT 1 FROM runs WHERE project = ? AND NOT disputed LIMIT 1", shared.project)
        return (repository.state, shared.project) if ours else None


def _move(local: Path, repository: location.GitFolders) -> None:
    root = local.parent
    with closing(SqliteStore(local, root)) as store:
        store.create()  # migrate it now, while it is clear which project its runs belong to
    with opening(local):
        connected = (local / f"{location.JOURNAL}-wal").exists()  # the last connection removes it
        if connected or any(map(locks.is_locked, local.glob(f"{OWNERS}/*"))):
            return
        if repository.moved_state(root):
            return  # another worktree has just moved its own state there
        # Journals are never merged: one that cannot become the repository's stays the project's own.
        shared = root == repository.top and not repository.state.exists()
        target = repository.state if shared else repository.private_state(root)
        repository.state.mkdir(mode=0o700, exist_ok=True)
        target.parent.mkdir(mode=0o700, exist_ok=True)
        (local / location.MOVED).touch(mode=0o600)
        local.rename(target)
    if not location.has_journal(repository.state):  # an older Foreplan would start afresh there
        with closing(SqliteStore(repository.state, root)) as store:
            store.create()
    import logging

    logging.getLogger("foreplan").warning("Moved %s to %s, where git leaves it alone.", local, target)


def _require_outdated(local: Path, moved: SqliteStore) -> None:
    """Git may bring back a committed `.foreplan`.

    Ignore it, unless it has events that the moved one lacks.
    """
    nonce = """coalesce(body ->> '$.nonce', body ->> '$."$typed".nonce', body)"""
    sql = f"SELECT run, count(*), min(CASE number WHEN 0 THEN {nonce} END) FROM events GROUP BY run"
    journal = local / location.JOURNAL
    # Open it as immutable, which leaves no files beside it, unless part of it is in a WAL.
    uri = journal.as_uri() + ("" if Path(f"{journal}-wal").exists() else "?immutable=1")
    with closing(moved):
        known = {(run, nonce): length for run, length, nonce in moved._query(sql)}
    try:
        with closing(apsw.Connection(uri, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)) as db:
            theirs = db.execute(sql).fetchall()
    except apsw.Error:
        return
    if run := next((run for run, length, nonce in theirs if known.get((run, nonce), 0) < length), None):
        raise JournalError(
            f"{local} is a second journal, and knows more of run {run} than {moved.state}\n"
            f"  To see or finish its runs, set FOREPLAN_STATE={local}. Then move it out of the project."
        )
