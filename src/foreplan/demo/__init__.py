"""The demos' projects, which are copied into a folder for the user to read and change."""

import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import foreplan
from foreplan.errors import ForeplanError
from foreplan.plan.shell import GIT_REPOSITORY

STATE, DATABASE, EARLIER = ".foreplan", "hiring.db", "earlier"
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Demo:
    goal: str
    plan: Path  # the saved plan, for when there is no model
    files: dict[str, Path]  # the source of each
    mark: str  # tells a folder that the demo made from one of the user's own

    @property
    def names(self) -> list[str]:
        """All that it makes at the top of its folder, with its state last."""
        tops = (Path(name).parts[0] for name in (*self.files, DATABASE, f"{DATABASE}-journal", self.mark))
        return list(dict.fromkeys(tops))


HIRING = Demo(
    goal="Run the background checks of candidates C1 and C2. If the check of C1 is clear, send C1 an offer "
    "with a salary of 95000. If the check of C2 is not clear, send C2 a rejection.",
    plan=Path("plans/hire.md"),
    files={name: _HERE / "project" / name for name in ("foreplan.toml", "plans/hire.md")}
    | {name: _HERE / name for name in ("hiring.py", "sample.sql")},
    # With a state folder of its own, the demo stays out of the state of any repository around it.
    mark=f"{STATE}/demo",
)
CODE = Demo(
    goal="In cart.py, take 10% off ten or more of an item, make postage free from $50, and put commas in "
    "large amounts. Give each change a doctest and a line in CHANGELOG.md.",
    plan=Path("plans/pricing.md"),
    files={
        name: _HERE / "shop" / name
        for name in ("foreplan.toml", "plans/pricing.md", "cart.py", "CHANGELOG.md", "scripted_agent.py")
    },
    mark=".git/foreplan-demo",
)


def install(folder: Path, demo: Demo) -> Path | None:
    """Put a fresh project in the folder. Gives the place to which an earlier demo was moved, if any."""
    if demo is CODE and not shutil.which("git"):
        raise ForeplanError("the code demo needs git\n  Install it, or leave out --code.")
    earlier = next((it for it in (CODE, HIRING) if (folder / it.mark).is_file()), None)
    if not earlier and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        what = "already holds files" if folder.is_dir() else "is not a folder"
        raise ForeplanError(f"{folder} {what}\n  Give the demo a new or empty folder: foreplan demo DIR")
    for name in demo.names:
        if earlier and name not in earlier.names and os.path.lexists(folder / name):
            raise ForeplanError(
                f"{folder / name} is in the way\n  Give the demo a new folder: foreplan demo DIR"
            )
    kept = _put_aside(folder, earlier) if earlier else None
    python = "python3" if shutil.which("python3") else sys.executable
    try:
        (folder / demo.mark).parent.mkdir(mode=0o700, parents=True)
        (folder / demo.mark).touch(mode=0o600)
        for name, source in demo.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(source.read_text("utf-8").replace("python3", python), "utf-8")
        if demo is CODE:
            _commit(folder)
    except OSError as error:
        remedy = "Give it a folder with room, in which you may write: foreplan demo DIR"
        raise ForeplanError(f"cannot write the demo in {folder}: {error.strerror}\n  {remedy}") from None
    return kept


def _commit(folder: Path) -> None:
    """Make the first commit, whatever the user's identity, hooks and signing."""
    _git(folder, "init", "--quiet", "--initial-branch=main", "--template=")
    (folder / ".git" / "info").mkdir(exist_ok=True)
    (folder / ".git" / "info" / "exclude").write_text(f"/{EARLIER}/\n__pycache__/\n")
    _git(folder, "add", "--force", *CODE.files)
    settings = ("user.name=Foreplan", "user.email=demo@example.com", f"core.hooksPath={os.devnull}")
    options = [word for setting in settings for word in ("-c", setting)]
    _git(folder, *options, "commit", "--quiet", "--no-gpg-sign", "--message=Start the shop")


def _git(folder: Path, *words: str) -> None:
    env = {name: value for name, value in os.environ.items() if name not in GIT_REPOSITORY}
    done = subprocess.run(["git", *words], cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise ForeplanError(f"git failed in {folder}\n  {done.stderr.strip()}")


def _put_aside(folder: Path, demo: Demo) -> Path:
    """Finished work is never repeated, so a second demo needs a new journal, database and repository."""
    with foreplan.ReadOnlyProject(folder) as project:
        if live := next((run.id for run in project.overview(last=0).runs if run.live), None):
            raise ForeplanError(
                f"run {live} of the demo in {folder} is still running\n  Let it end, or give another folder."
            )
    kept = next(path for n in itertools.count(1) if not (path := folder / EARLIER / str(n)).exists())
    kept.mkdir(parents=True)
    # The state goes last: until it has, the folder is still known as a demo's.
    for name in demo.names:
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
