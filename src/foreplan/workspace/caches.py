"""Separate package caches for confined programs, which must not taint the caches of the user's builds."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

# Most tools follow XDG_CACHE_HOME. The rest ignore it, or have a variable that the user may have set.
_MOVED = {
    "XDG_CACHE_HOME": "",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "PIPX_HOME": "pipx",
    "WORKON_HOME": "pipenv",
    "HATCH_DATA_DIR": "hatch-data",
    "HATCH_CACHE_DIR": "hatch",
    "PDM_LOG_DIR": "pdm-logs",
    "POETRY_CACHE_DIR": "pypoetry",
    "npm_config_cache": "npm",
    "NPM_CONFIG_CACHE": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "CARGO_HOME": "cargo",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "CCACHE_DIR": "ccache",
}
# These folders also hold the user's settings, such as a mirror's address.
_SETTINGS = {
    "CARGO_HOME": (".cargo", ("config.toml", "config")),
    "GRADLE_USER_HOME": (".gradle", ("gradle.properties", "init.gradle", "init.d")),
}
# Browsers are installed once, by hand, so the user's are read where they are.
_INSTALLED = {"PLAYWRIGHT_BROWSERS_PATH": "ms-playwright", "CYPRESS_CACHE_FOLDER": "Cypress"}


def variables(folder: Path) -> dict[str, str]:
    """Create `folder`, and return the variables that point the usual package managers at it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    env = {name: str(folder / place) for name, place in _MOVED.items()}
    env["MAVEN_OPTS"] = f"{os.environ.get('MAVEN_OPTS', '')} -Dmaven.repo.local={folder / 'maven'}".strip()
    env["UV_LINK_MODE"] = "copy"  # a hard link cannot cross mounts
    env["GOFLAGS"] = f"{os.environ.get('GOFLAGS', '')} -modcacherw".strip()  # keeps Go's cache removable
    for name, (usual, settings) in _SETTINGS.items():
        users, ours = Path(os.environ.get(name) or Path.home() / usual), Path(env[name])
        for setting in (it for it in settings if os.path.exists(users / it)):
            _link(ours, users / setting)
    _lend_pythons(Path(env["UV_PYTHON_INSTALL_DIR"]))
    users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    for name, place in _INSTALLED.items():
        if name not in os.environ and os.path.isdir(users / place):
            env[name] = str(users / place)
    return env


def _lend_pythons(ours: Path) -> None:
    """Link in the Pythons that the user's uv has, to save downloads. Link their parts: uv skips a link."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    users = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python")
    for python in (it.parent for it in users.glob("*/bin") if not it.parent.is_symlink()):
        if not (ours.is_symlink() or (ours / python.name).exists()):
            for part in python.iterdir():
                _link(ours / python.name, part)


def _link(folder: Path, target: Path) -> None:
    with suppress(OSError):  # the link may exist already
        if not folder.is_symlink():  # a confined program could plant a link, to make us write elsewhere
            folder.mkdir(parents=True, exist_ok=True)
            (folder / target.name).symlink_to(target)
