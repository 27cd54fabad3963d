"""The state folder, which a project has with either store."""

import os
from contextlib import suppress
from pathlib import Path

from foreplan.settings import location

OWNERS = "owners"  # files that processes keep locked for as long as they live
OWN_FILES = {location.JOURNAL + suffix for suffix in ("", "-wal", "-shm")}
OWN_FILES |= {".gitignore", "blobs", "flights", "locks", "logs", "seen", "threads", "trials"}


def mark_folder(state: Path, root: Path) -> None:
    with suppress(OSError):  # a read-only folder can still be read without these marks
        ignore = state / ".gitignore"
        written = ignore.exists() and ignore.stat().st_size
        # FOREPLAN_STATE may name a folder that also holds the user's files, which git must go on seeing.
        if not written and (state.name == location.LOCAL or set(os.listdir(state)) <= OWN_FILES):
            ignore.touch(mode=0o600)
            ignore.write_text("*\n")
        if state != root / location.LOCAL and not location.find_repository(root):
            mark = location.unversioned_mark(state, root)
            mark.parent.mkdir(mode=0o700, exist_ok=True)
            mark.touch(mode=0o600)
