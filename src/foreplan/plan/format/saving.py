"""Writing a file for the user."""

import os
from pathlib import Path

from foreplan.errors import ForeplanError


def write_file(file: Path, data: bytes) -> None:
    """Write a file. On failure, the error names the file, and no new file is left half written."""
    new = not os.path.lexists(file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    except OSError as error:
        if new and file.exists():
            file.unlink()
        remedy = "See that its disk has room, and that you may write there."
        raise ForeplanError(f"cannot write {file}: {error.strerror}\n  {remedy}") from None
