"""What each step's programs and agents print, in a file for the step."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from foreplan.journal.logs import LARGEST, line_of
from foreplan.journal.sqlite.database import Database
from foreplan.settings.location import slug


def folder_of(state: Path, project: str, run: str) -> Path:
    return state / "logs" / slug(f"{project}/{run}" if project else run)


class Logs(Database):
    def _log(self, run: str, step: str) -> Path:
        return folder_of(self.state, self.project, run) / f"{slug(step)}.log"

    def write_log(self, run: str, step: str, text: str) -> None:
        path = self._log(run, step)
        with suppress(OSError):
            if not path.parent.is_dir():
                path.parent.parent.mkdir(mode=0o700, exist_ok=True)
                path.parent.mkdir(mode=0o700, exist_ok=True)
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(line_of(text))
                full = file.tell() > LARGEST // 2
            if full:
                path.replace(path.with_suffix(".old"))

    def _forget_logs(self, run: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder_of(self.state, self.project, run))

    def read_log(self, run: str, step: str) -> str:
        path, parts = self._log(run, step), []
        for part in (path.with_suffix(".old"), path):
            with suppress(OSError):
                parts.append(part.read_bytes())
        return b"".join(parts).decode(errors="replace")
