"""What a coding agent's program says of itself, at no cost: its version, and who pays for it."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from foreplan import processes
from foreplan.core.config import AgentConfig

Version = tuple[int, ...]
OLDEST: dict[str, Version] = {"claude": (2, 1, 259), "codex": (0, 177), "opencode": (1, 19)}
# The agents whose own sandbox can stand in for bubblewrap. On Linux, Claude Code's itself needs bubblewrap.
OWN_SANDBOX = {"codex", *(["claude"] if sys.platform == "darwin" else [])}
PATIENCE = 20  # seconds


@dataclass(frozen=True)
class Payer:
    words: str  # such as "your Claude subscription"
    subscription: bool = False  # so any dollars that it reports are only an estimate
    withheld: tuple[str, ...] = ()  # variables that would override it
    missing: bool = False  # the program says that it is not signed in


def spell(version: Version) -> str:
    return ".".join(map(str, version))


def version(name: str) -> Version | None:
    """A program's version, or None if it is missing or gives none. It is cached, as asking is slow."""
    from platformdirs import user_cache_path

    if (program := shutil.which(name)) is None:
        return None
    file = os.stat(program)
    identity = f"{os.path.realpath(program)} {file.st_size} {file.st_ctime_ns}"
    note = user_cache_path("foreplan") / "versions" / f"{zlib.crc32(os.fsencode(identity)):08x}"
    known = None
    with suppress(OSError):
        known = _version_in(note.read_text())
    # One that is too old is asked again: behind a version manager's shim, an update changes no file here.
    if known and known >= OLDEST.get(name, ()):
        return known
    if known := _version_in(_ask([program, "--version"])):
        with suppress(OSError):
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            note.write_text(spell(known))
    return known


def outdated(name: str) -> str | None:
    """Why the installed version will not do."""
    if (found := version(name)) is None or found >= OLDEST[name]:
        return None
    return f"{name} is version {spell(found)}, and Foreplan needs {spell(OLDEST[name])} or later"


def payer(settings: AgentConfig, hidden: Collection[str] = ()) -> Payer:
    """Who pays for a coding agent. Its login does, unless a key is named for it or it has no login."""
    env = processes.environment(hidden)
    if settings.api_key_env:
        return Payer(f"the key in {settings.api_key_env}")
    if settings.use == "claude":
        key = "ANTHROPIC_API_KEY"
        if env.get("ANTHROPIC_BASE_URL") and env.get(key):  # a gateway, which the login is not for
            return Payer(f"the key in {key}")
        status = {}
        with suppress(ValueError):
            status = dict(
                json.JSONDecoder().raw_decode(_ask(["claude", "auth", "status"], {*hidden, key}))[0]
            )
        if (provider := status.get("apiProvider", "firstParty")) != "firstParty":
            return Payer(f"your {provider} account")
        if not status.get("loggedIn"):
            return (
                Payer(f"the key in {key}") if env.get(key) else Payer("its own login", missing=bool(status))
            )
        metered = status.get("apiKeySource") or env.get("ANTHROPIC_AUTH_TOKEN")
        if status.get("authMethod") in ("claude.ai", "oauth_token") and not metered:
            return Payer("your Claude subscription", True, (key,))
        return Payer("its own login", False, (key,))
    if settings.use == "codex":
        if env.get("CODEX_API_KEY"):  # nothing else reads it, so it is not there by chance
            return Payer("the key in CODEX_API_KEY")
        if "using ChatGPT" in (said := _ask(["codex", "login", "status"], hidden)):
            return Payer("your ChatGPT plan", True)
        if "Not logged in" in said:
            with suppress(OSError, ValueError):
                file = Path(env.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
                if (
                    provider := tomllib.loads(file.read_text("utf-8")).get("model_provider", "openai")
                ) != "openai":
                    return Payer(f'its provider "{provider}"')
            return Payer("its own login", missing=True)
    return Payer("its own login")


def _version_in(text: str) -> Version | None:
    found = re.search(r"(?<![\d.])(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else None


def _ask(command: list[str], hidden: Collection[str] = ()) -> str:
    try:
        done = subprocess.run(
            command,
            env=processes.environment(hidden),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout or done.stderr
