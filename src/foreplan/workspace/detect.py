"""What a project's files say about how to set it up and test it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from foreplan.workspace import files, manifests
from foreplan.workspace.git import Git, GitError

_OTHER_INPUTS = re.compile(  # files that affect `setup`, besides those that `manifests` knows
    r"setup\.(py|cfg)|mise\.toml|pom\.xml|.*\.gradle(\.kts)?|.*requirements.*\.txt|.*[.-]lock(b|\.json|\.yaml)?"
)
_NODE = (
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm test"),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
    ("bun.lock", "bun install --frozen-lockfile", "bun run test"),
    ("bun.lockb", "bun install --frozen-lockfile", "bun run test"),
    ("package-lock.json", "npm ci", "npm test"),
    ("package.json", "npm install --no-package-lock", "npm test"),
)
_UNLOCKED = {  # by `packageManager`, where no lock file is committed
    "pnpm": ("pnpm install --no-lockfile", "pnpm test"),
    "bun": ("bun install --no-save", "bun run test"),
}
_OTHERS = (
    ("Cargo.toml", None, "cargo test"),
    ("go.mod", None, "go test ./..."),
    ("mix.exs", "mix deps.get", "mix test"),
    ("pom.xml", None, "mvn -q test"),
    ("gradlew", None, "./gradlew test"),
    (".rspec", "bundle install", "bundle exec rspec"),
)


@dataclass(frozen=True)
class Guess:
    setup: str | None
    check: list[str]
    copy: list[str]


def guess(root: Path) -> Guess:
    found = [*_python(root), *_node(root)]
    found += ((setup, check) for name, setup, check in _OTHERS if (root / name).exists())
    checks = [check for _, check in found if check]
    if not checks and re.search(r"^test *:(?!=)", files.text(root / "Makefile"), re.M):
        checks = ["make test"]
    return Guess(" && ".join(setup for setup, _ in found if setup) or None, checks, _ignored_settings(root))


def feeds_setup(path: str, command: str) -> bool:
    """Whether a change to this file calls for `setup` to run again."""
    name = PurePosixPath(path).name
    named = (PurePosixPath(word).name for word in re.split(r"""[\s;&|<>()'"=]+""", command))
    known = manifests.is_manifest(path) or manifests.is_lock(path) or _OTHER_INPUTS.fullmatch(name)
    return bool(known) or name in named


def _python(root: Path) -> Iterator[tuple[str | None, str | None]]:
    names = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt")
    places = ("test_*.py", "test*/test_*.py", "test*/*/test_*.py", "test*/*_test.py")
    tests = [path for place in places for path in sorted(root.glob(place))]
    configured = any((root / name).exists() for name in ("pytest.ini", "conftest.py", "tests/conftest.py"))
    if configured or any("pytest" in files.text(root / name) for name in names):
        check = "pytest"
    elif tests and all("unittest" in files.text(test) for test in tests[:20]):
        start = tests[0].relative_to(root).parts[0]
        check = "python3 -m unittest" + (f" discover -s {start}" if (root / start).is_dir() else "")
    else:
        check = "pytest" if tests else ""
    if (root / "uv.lock").exists():
        yield "uv sync --frozen", check and f"uv run --frozen {check}"
    elif (root / "poetry.lock").exists():
        yield "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", check and f"poetry run {check}"
    else:
        yield None, check


def _node(root: Path) -> Iterator[tuple[str | None, str | None]]:
    try:
        package = json.loads((root / "package.json").read_bytes())
        script = str(package.get("scripts", {}).get("test", ""))
    except (OSError, ValueError, AttributeError):
        return
    setup, check = next((setup, check) for name, setup, check in _NODE if (root / name).exists())
    manager = str(package.get("packageManager")).partition("@")[0]
    unlocked = setup.startswith("npm install")
    if unlocked and manager in _UNLOCKED:
        setup, check = _UNLOCKED[manager]
    needed = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
    needed = needed or not unlocked
    yield setup if needed else None, check if script and "no test specified" not in script else None


def _ignored_settings(root: Path) -> list[str]:
    names = [name for name in (".env", ".env.local", ".env.test") if (root / name).is_file()]
    try:
        return Git(root)("check-ignore", *names).splitlines() if names else []
    except GitError:  # none is ignored, or there is no repository
        return []
