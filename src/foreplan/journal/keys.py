"""The key with which a run's variables are hashed."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

FILE = "variables.key"


def in_folder(state: Path) -> bytes:
    file = state / FILE
    if not file.exists():
        import tempfile

        with tempfile.NamedTemporaryFile(dir=state) as draft, suppress(FileExistsError):
            draft.write(os.urandom(32))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)  # of two processes, the first wins, and neither reads half a key
    return file.read_bytes()
