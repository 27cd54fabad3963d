"""The `[environments.NAME]` tables: what makes one unsound, and the values of its variables."""

import os
import re
from collections.abc import Iterator, Mapping

from foreplan.core.config import Config, EnvironmentConfig
from foreplan.errors import ForeplanError
from foreplan.plan.words import clip, listing, suggest

NAME_VARIABLE = "FOREPLAN_ENVIRONMENT"
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.A)
# These differ from one shell, login or cron job to the next. They are no secret, and choose no target.
EVERYDAY = re.compile(
    r"PATH|HOME|PWD|OLDPWD|TMPDIR|TMP|TEMP|USER|LOGNAME|SHELL|SHLVL|HOSTNAME|LANG|LANGUAGE|LC_\w+|XDG_\w+"
    r"|TERM|COLORTERM|COLUMNS|LINES|NO_COLOR|DISPLAY|EDITOR|VISUAL|PAGER|SSH_(AUTH_SOCK|AGENT_PID|TTY)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|LD_LIBRARY_PATH|_|FOREPLAN_\w+"
)
PASSWORD = re.compile(r"\w*(PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD)")


def named(config: Config, name: str) -> EnvironmentConfig:
    if name not in config.environments:
        remedy = "Add a table for it to foreplan.toml: [environments.NAME]."
        if config.environments:
            remedy = suggest(name, list(config.environments), "environments")
        raise ForeplanError(f'there is no environment "{clip(name)}"\n  {remedy}')
    return config.environments[name]


def written(config: Config, name: str | None) -> Mapping[str, str]:
    """An environment's variables as foreplan.toml has them; none if there is no such environment."""
    return found.variables if (found := config.environments.get(name or "")) else {}


def references(value: str) -> list[str]:
    return _REFERENCE.findall(value)


def secret_references(value: str) -> list[str]:
    return [name for name in references(value) if not EVERYDAY.fullmatch(name)]


def variables(config: Config, name: str | None) -> dict[str, str]:
    """With each `${NAME}` filled in. Call `require_set` before anything runs with them."""
    filled = {
        key: _REFERENCE.sub(lambda match: os.environ.get(match[1], ""), value)
        for key, value in written(config, name).items()
    }
    return filled if name is None else filled | {NAME_VARIABLE: name}


def unset(config: Config, name: str) -> list[str]:
    """An empty variable counts as unset, since that is how CI systems give a secret that they lack."""
    needed = (variable for value in named(config, name).variables.values() for variable in references(value))
    return [variable for variable in dict.fromkeys(needed) if not os.environ.get(variable, "").strip()]


def require_set(config: Config, name: str | None) -> None:
    if name is not None and (missing := unset(config, name)):
        are, them = ("is", "it") if len(missing) == 1 else ("are", "them")
        raise ForeplanError(
            f'the environment "{name}" needs {listing(missing)}, which {are} not set\n'
            f"  Nothing was started. Set {them}, or change [environments.{name}] in foreplan.toml."
        )


def problems(config: Config) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """The key, the fault and the remedy of each. No value is quoted, since it may be a password."""
    tables, spellings = config.environments, set()
    for name, table in tables.items():
        key = ("environments", name)
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.A):  # it goes into ids, paths and branches
            yield key, f'"{clip(name)}" cannot name an environment', "Use up to 64 letters, digits, - and _."
        elif name.lower() in spellings:
            yield key, f'the environment "{name}" differs from another only in letter case', "Rename one."
        spellings.add(name.lower())
        if table.after is not None and table.after not in tables:
            what = f'"environments.{name}.after" names "{clip(table.after)}", which is no environment'
            yield (*key, "after"), what, suggest(table.after, sorted(tables.keys() - {name}), "environments")
        elif _follows_itself(tables, name):
            what = f'the environment "{name}" comes after itself, so no plan could ever start there'
            yield (*key, "after"), what, 'Remove an "after".'
        for variable, value in table.variables.items():
            if fault := _fault(variable, value):
                yield (*key, "variables", variable), f'the variable "{clip(variable)}" {fault[0]}', fault[1]


def _follows_itself(tables: Mapping[str, EnvironmentConfig], name: str) -> bool:
    from foreplan.plan import graph  # which a project with no environments need not load

    before = {key: [table.after] if table.after else [] for key, table in tables.items()}
    return name in graph.reach(before, before[name])


def _fault(variable: str, value: str) -> tuple[str, str] | None:
    if not (variable.isascii() and variable.isidentifier()):
        return "has a name that a shell cannot read", "Use letters, digits and _."
    if variable.startswith("FOREPLAN_"):
        return "is Foreplan's own to set", "Give it another name."
    if "\0" in value:
        return "holds a NUL", "Remove it."
    if "${" in _REFERENCE.sub("", value) or re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", value):
        return "has a reference that would not be filled in", "Write it as ${NAME}, with no default."
    return None
