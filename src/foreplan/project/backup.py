"""Backing up the journal. The copy is renamed into place when complete, so it is never partial."""

from __future__ import annotations

import os
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from foreplan.errors import ForeplanError
from foreplan.project.components import Components
from foreplan.settings import location
from foreplan.views.forgetting import Backup


def back_up(components: Components, folder: Path | None) -> Backup:
    components.person(None)  # refuses a step: the backup holds the journal's secret key
    folder = (folder or Path(f"foreplan-backup-{datetime.now(UTC):%Y%m%dT%H%M%SZ}")).absolute()
    if components.settings.journal is None and not location.has_journal(components.settings.state):
        raise ForeplanError("this project has no journal yet, so there is nothing to back up")
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise ForeplanError(f"{folder} exists, and a backup replaces nothing\n  Name a new folder.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f"{folder.name}.partial-", dir=folder.parent))
        try:
            runs = components.journal.back_up(draft)
            (draft / ".gitignore").write_text("*\n")
            for path in (*draft.rglob("*"), draft):
                path.chmod(0o700 if path.is_dir() else 0o600)
                _sync(path)
            draft.rename(folder)
            _sync(folder.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise ForeplanError(f"cannot back up to {folder}: {error}\n  Mend that, and try again.") from None
    return Backup(str(folder), runs)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
