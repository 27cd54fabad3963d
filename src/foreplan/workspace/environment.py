"""The variables that keep a lane's programs to their lane."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from foreplan import processes
from foreplan.core.protocols import Trace
from foreplan.errors import ForeplanError
from foreplan.workspace import files, overlay
from foreplan.workspace.clone import PACKAGES
from foreplan.workspace.lane import KINDS, Lane

FIRST_PORT, PORTS, BLOCKS = 12_000, 50, 400  # all below the ports that systems hand out by themselves
# Hidden from `setup`, which must not install into the user's own environment.
ACTIVE_ENVIRONMENT = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_TASK_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
_MOST_NAMES, _LONGEST_SCRIPT = 1000, 100_000  # limits on the search, which runs before each command


def installs_editable(command: str) -> bool:
    return bool(re.search(r"pip3? install\b[^;&|]*\s(-e|--editable)\b|setup\.py develop", command))


def may_install_editable(commands: Iterable[str], folder: Path) -> bool:
    """Whether a command makes an editable install, itself or through a script or task file."""
    texts, seen = list(commands), set[str]()
    for text in texts:
        if installs_editable(text):
            return True
        for word in re.findall(r"[\w./-]+", text):
            for name in _TASK_FILES.get(word, (word,)):
                if name not in seen and len(seen) < _MOST_NAMES:
                    seen.add(name)
                    path = folder / name.lstrip("/")  # as in "$HERE/script"
                    if os.path.isfile(path) and path.stat().st_size < _LONGEST_SCRIPT:
                        texts.append(files.text(path))
    return False


def require_isolated(setup: str) -> None:
    if installs_editable(setup) and not re.search(r"venv|virtualenv|--target|--prefix", setup):
        raise ForeplanError(
            f"the workspace's setup `{setup}` would point your own Python environment at a lane\n"
            "  Give each lane its own: begin it with `python3 -m venv .venv &&`."
        )


def shield_setup(lane: Lane) -> None:
    """Give the lane a lasting overlay, since any `setup` may run pip through make or a script."""
    overlay.make(lane.folder / ".git" / PACKAGES, os.environ.get("PATH", os.defpath))


def variables(lane: Lane, commands: Iterable[str], trace: Trace, *, shielded: bool) -> dict[str, str]:
    """If `shielded`, what is installed with pip or uv does not reach the user's Python environment."""
    block = zlib.crc32(bytes(lane.pool)) + lane.number * len(KINDS) + KINDS.index(lane.kind)
    port = FIRST_PORT + block % BLOCKS * PORTS
    env = {
        "TMPDIR": str(lane.tmp),
        "FOREPLAN_PORT_FIRST": str(port),
        "FOREPLAN_PORT_LAST": str(port + PORTS - 1),
    }
    top, path = lane.repository.top, os.environ.get("PATH", os.defpath)
    venv = lane.project / ".venv"
    packages = lane.folder / ".git" / PACKAGES
    bins = [venv / "bin", *([packages / "bin"] if packages.is_dir() else [])]
    if venv.is_dir():
        env["VIRTUAL_ENV"] = str(venv)
    elif packages.is_dir():
        # Name the overlay only in place of an active venv, or Poetry would take it for the project's own.
        if lane.record.setup and (shielded or "VIRTUAL_ENV" in os.environ):
            env["VIRTUAL_ENV"] = str(packages)
    elif shielded and overlay.make(lane.tmp / ".foreplan-venv", path):
        env["VIRTUAL_ENV"] = str(lane.tmp / ".foreplan-venv")
        bins.append(lane.tmp / ".foreplan-venv/bin")
    elif shielded:
        env["PIP_REQUIRE_VIRTUALENV"] = "true"
    if os.path.isabs(os.environ.get("UV_PROJECT_ENVIRONMENT", "")):
        env["UV_PROJECT_ENVIRONMENT"] = str(venv)
    env["PATH"] = os.pathsep.join([*map(str, bins), path])

    # An editable install points at the user's checkout, so a check would test that and not the lane.
    sources: list[Path] = []
    for site in _sites(lane, commands):
        for package, folder in _editable(site, site.stat().st_mtime_ns):
            if not folder.is_relative_to(top) or "site-packages" in folder.parts:
                continue
            if package is None or package == folder.stem:
                sources.append(folder if package is None else folder.parent)
            else:
                trace.note(
                    f'"{package}" is an editable install in {site}, so checks that import it would test your '
                    "checkout and not the lane. Have [workspace] setup make an environment for each lane."
                )
    given = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    entries = [_in_lane(lane, entry) for entry in (*given, *sources)]
    entries += (str(entry) for entry in given if not os.path.exists(_in_lane(lane, entry)))  # untracked
    if entries:
        env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(entries))
    return env


def repointed(lane: Lane) -> list[Path]:
    """The user's own environments in which an editable install leads to this lane."""
    installs = ((site, _editable(site, site.stat().st_mtime_ns)) for site in _sites(lane, ()))
    return [site for site, found in installs if any(to.is_relative_to(lane.folder) for _, to in found)]


def _sites(lane: Lane, commands: Iterable[str]) -> list[Path]:
    """Where the user's Python environments keep their packages."""
    top, path = lane.repository.top, os.environ.get("PATH", os.defpath)
    programs = [word for command in commands for word in _words(command) if re.match(r"/.*/bin/[^/]+$", word)]
    own = str(top / lane.repository.prefix / ".venv/bin")
    bins = [*path.split(os.pathsep), *map(os.path.dirname, programs), own]
    sites = [site for folder in bins for site in Path(folder).parent.glob("lib/python*/site-packages")]
    return list(dict.fromkeys([*sites, *filter(Path.is_dir, _default_sites(path, top))]))


def _in_lane(lane: Lane, entry: Path) -> str:
    top = lane.repository.top
    if (
        entry.is_absolute()
        and (real := entry.resolve()).is_relative_to(top)
        and "site-packages" not in real.parts
    ):
        return str(lane.folder / real.relative_to(top))
    return str(entry)


@lru_cache(maxsize=8)
def _default_sites(path: str, folder: Path) -> list[Path]:
    """Ask the Python on PATH where its packages are: a shim's or system Python's path doesn't show it."""
    question = "import site; print(site.getusersitepackages(), *site.getsitepackages(), sep='\\n')"
    if python := overlay.python_on(path):
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                [python, "-Ic", question],
                cwd=folder,
                env=processes.environment(),
                capture_output=True,
                timeout=30,
            )
            return [Path(line) for line in os.fsdecode(done.stdout).splitlines()]
    return []


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return []


@lru_cache(maxsize=64)
def _editable(site: Path, _changed: int) -> list[tuple[str | None, Path]]:
    """Where editable installs lead: a folder on the import path, or a named package's own folder."""
    found: list[tuple[str | None, Path]] = []
    for text in map(files.text, site.glob("*.pth")):
        found += ((None, Path(line).resolve()) for line in text.splitlines() if line.startswith("/"))
    for text in map(files.text, site.glob("_*editable*.py")):
        pairs = re.findall(r"""['"]([\w.]+)['"][:,] ['"](/[^'"]+?)(?:/__init__\.py)?['"]""", text)
        found += ((package, Path(folder).resolve()) for package, folder in pairs)
    return found
