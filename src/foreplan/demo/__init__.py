"""The demo's project: a small hiring process, copied into a folder for the user to read and change."""

import itertools
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import foreplan
from foreplan.errors import ForeplanError

GOAL = (
    "Run the background checks of candidates C1 and C2. If the check of C1 is clear, send C1 an offer "
    "with a salary of 95000. If the check of C2 is not clear, send C2 a rejection."
)
PLAN = Path("plans", "hire.md")
STATE, DATABASE, EARLIER = ".foreplan", "hiring.db", "earlier"

_HERE = Path(__file__).parent
_FILES = {
    Path("foreplan.toml"): _HERE / "project" / "foreplan.toml",
    Path("hiring.py"): _HERE / "hiring.py",
    Path("sample.sql"): _HERE / "sample.sql",
    PLAN: _HERE / "project" / PLAN,
}
_MARK = Path(STATE, "demo")  # tells a folder that the demo made from one of the user's own


def install(folder: Path) -> Path | None:
    """Put a fresh project in the folder. Gives the place to which an earlier demo was moved, if any."""
    kept = None
    if (folder / _MARK).is_file():
        kept = _put_aside(folder)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        what = "already holds files" if folder.is_dir() else "is not a folder"
        raise ForeplanError(f"{folder} {what}\n  Give the demo a new or empty folder: foreplan demo DIR")
    try:
        # With a state folder of its own, the demo stays out of the state of any repository around it.
        (folder / STATE).mkdir(mode=0o700, parents=True)
        (folder / _MARK).touch(mode=0o600)
        for name, source in _FILES.items():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, folder / name)
    except OSError as error:
        remedy = "Give it a folder with room, in which you may write: foreplan demo DIR"
        raise ForeplanError(f"cannot write the demo in {folder}: {error.strerror}\n  {remedy}") from None
    return kept


def _put_aside(folder: Path) -> Path:
    """The policy allows each candidate one letter, so a second demo needs a new journal and database."""
    with foreplan.ReadOnlyProject(folder) as project:
        if live := next((run.id for run in project.overview(last=0).runs if run.live), None):
            raise ForeplanError(
                f"run {live} of the demo in {folder} is still running\n  Let it end, or give another folder."
            )
    kept = next(path for n in itertools.count(1) if not (path := folder / EARLIER / str(n)).exists())
    kept.mkdir(parents=True)
    # The state goes last: until it has, the folder is still known as a demo's.
    for name in dict.fromkeys([*(path.parts[0] for path in _FILES), DATABASE, f"{DATABASE}-journal", STATE]):
        if (folder / name).exists() or (folder / name).is_symlink():
            (folder / name).rename(kept / name)
    return kept


def letters(folder: Path) -> list[str]:
    """What the database says was sent, in words."""
    if not (folder / DATABASE).exists():
        return []
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        rows = db.execute(
            "SELECT kind, candidate, name, salary FROM letters JOIN candidates ON candidates.id = candidate "
            "WHERE NOT revoked ORDER BY candidate"
        ).fetchall()
    return [
        f"{candidate} ({name}): " + (f"an offer of {salary:,}" if kind == "offer" else "a rejection")
        for kind, candidate, name, salary in rows
    ]
