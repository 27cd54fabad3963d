"""Reads foreplan.toml, and reports all its mistakes at once, each with its line."""

import json
import os
import re
import tomllib
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel, ValidationError

from foreplan.core.config import Config
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.plan.conditions import flaw, variables
from foreplan.plan.durations import seconds
from foreplan.plan.encoding import decode, report
from foreplan.plan.model import ALLOW_ALL, Role
from foreplan.plan.words import suggest
from foreplan.settings import approvers, environments, journal, servers

FILE = "foreplan.toml"

Key: TypeAlias = tuple[str | int, ...]
Problem: TypeAlias = tuple[Key, str, str]  # where, what, and the remedy

_DURATIONS: tuple[Key, ...] = (("auto_approve_effort",), ("budget", "time"), ("lease",))


def read_config(root: Path, overrides: Mapping[str, Any], conditions: bool) -> Config:
    text = _read(root / FILE)
    try:
        written = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        what, _, where = str(error).partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", where)) else text.rstrip().count("\n") + 1
        remedy = "Correct the line. Text needs straight quotes, and each key may be set only once."
        if odd := re.search(r"[\xa0\u2000-\u200f\u202f\ufeff]", text.split("\n")[line - 1]):
            remedy = f"The line holds the invisible character U+{ord(odd[0]):04X}. Use a plain space."
        raise _refusal([(line, f"this is not valid TOML: {what}", remedy)]) from None
    misplaced, given = _take_misplaced(written), _plain(overrides)
    data = _merged(written, given)
    config, problems = _validated(data)
    problems += misplaced
    problems += [problem for problem in _unsound(config, conditions) if not _follows(problem[0], problems)]
    if not problems and not config.policy:
        return config

    lines = _lines(text)

    def line_of(key: Key) -> int | None:
        if _at(given, key) is not None or (key[0] == "policy" and "policy" in given):
            return None
        return next((lines[key[:size]] for size in range(len(key), 0, -1) if key[:size] in lines), None)

    if problems:
        raise _refusal((line_of(key), what, remedy) for key, what, remedy in problems)
    rules = []
    for index, rule in enumerate(config.policy):
        at = line_of(("policy", index))
        rules.append(rule.model_copy(update={"place": f"{FILE}:{at}" if at else f"policy[{index}]"}))
    return config.model_copy(update={"policy": tuple(rules)})


def _read(path: Path) -> str:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise ForeplanError(f"cannot read {path}: {error.strerror}") from None
    decoded = decode(data, FILE)
    if decoded.notice:
        report(decoded.notice)
    return re.sub(r"\r\n?", "\n", decoded.text)


def _take_misplaced(written: dict[str, Any]) -> list[Problem]:
    """Remove top-level keys that were typed below a table that takes any key, and so would go unnoticed."""
    served = written.get("mcp")
    tables: list[Key] = [("resources",), ("roles",), ("agents",), ("mcp",), ("environments",), ("groups",)]
    for server in served if isinstance(served, dict) else ():
        tables += (("mcp", server, table) for table in ("env", "headers", "effects"))
    problems: list[Problem] = []
    for name in places if isinstance(places := written.get("environments"), dict) else ():
        tables.append(("environments", name, "variables"))
        given = _at(written, tables[-1])
        for guard in {"confirm", "after"}.intersection(given if isinstance(given, dict) else ()):
            what, remedy = f'"{guard}" is among the variables', f"Move it under [environments.{name}]."
            problems.append(((*tables[-1], guard), what, remedy))
            del given[guard]
    for key in tables:
        table = _at(written, key)
        for name in Config.model_fields.keys() & (table if isinstance(table, dict) else ()):
            # A resource may be called "agents": no top-level key of that name could be a number.
            if not isinstance(table[name], dict) and not _validated({name: table[name]})[1]:
                what = f'"{name}" is a top-level key, but is under [{_dotted(key)}]'
                problems.append(((*key, name), what, "Move it above the first [table], or rename it."))
                del table[name]
    return problems


def _refusal(problems: Iterable[tuple[int | None, str, str]]) -> ForeplanError:
    found = (
        Diagnostic(code="config", message=what, remedy=remedy, path=FILE if line else None, line=line)
        for line, what, remedy in sorted(problems, key=lambda problem: problem[0] or 0)
    )
    return ForeplanError("\n".join(dict.fromkeys(map(str, found))))


def _plain(value: Any) -> Any:
    """Keyword overrides as TOML would give them. None means not set."""
    if isinstance(value, BaseModel):
        return _plain(value.model_dump(exclude_unset=True, by_alias=True))
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {name: _merged(under.get(name), value) for name, value in over.items()}
    return over


def _at(data: Any, key: Key) -> Any:
    for part in key:
        try:
            data = data[part]
        except (LookupError, TypeError):
            return None
    return data


def _validated(data: dict[str, Any]) -> tuple[Config, list[Problem]]:
    """The sound part of the configuration, so that its meaning can be checked too, and the faults."""
    problems: list[Problem] = []
    for _ in range(10):  # each round takes out what is wrong, which may leave its table incomplete
        try:
            return Config.model_validate(data), problems
        except ValidationError as failure:
            errors = failure.errors()
        for error in errors:
            key = tuple(part for part in error["loc"] if part != "[key]")
            if key[:-1] in _DURATIONS or key[-3:-1] == ("probe", "settle"):
                key = key[:-1]  # the last part names a member of the union
            table, value = _at(data, key[:-1]), error["input"]
            if error["type"] == "tuple_type" and _stands_alone(key, value):
                table[key[-1]] = [value]
                continue
            if not _follows(key, problems):
                problems.append((key, *_explained(key, error)))
            if error["type"] == "missing":
                table[key[-1]] = "?"
            elif isinstance(table, list):
                table[int(key[-1])] = {} if key[:-1] == ("policy",) else "?"
            elif table is not None:
                table.pop(key[-1], None)
    return Config(), problems


def _follows(key: Key, problems: list[Problem]) -> bool:
    """Whether a fault may be no more than the result of one already found, in it or around it."""
    return any(key[: len(known)] == known[: len(key)] for known, _, _ in problems)


def _stands_alone(key: Key, value: Any) -> bool:
    """Whether a value can only mean a list of one. "python agent.py" could be one word or two."""
    if key == ("policy",):
        return isinstance(value, dict)
    return isinstance(value, str) and not (key[-1] in ("command", "acp", "notify") and " " in value.strip())


def _explained(key: Key, error: Mapping[str, Any]) -> tuple[str, str]:
    name, value = _dotted(key), error["input"]
    shown = json.dumps(value, ensure_ascii=False, default=str)[:80]
    if key in _DURATIONS or key[-2:] == ("probe", "settle"):
        return f'"{name}" cannot be {shown}', 'Write it like "90s", "20m" or "2h".'
    if key[0] == "environments" and key[2:3] == ("variables",) and len(key) == 4:
        return f'"{name}" must be text', "Put its value in quotes."
    match error["type"]:
        case "extra_forbidden":
            if len(key) > 1 and key[-1] in Config.model_fields:
                return f'unknown key "{name}"', f'Move "{key[-1]}" above the first [table].'
            return f'unknown key "{name}"', suggest(str(key[-1]), _names(key[:-1]), "keys here")
        case "value_error":
            return f'in "{name}", {error["ctx"]["error"]}', ""
        case "missing":
            return f'"{name}" is missing', "Add it."
        case "literal_error":
            choices = re.findall(r"'(.*?)'", error["ctx"]["expected"])
            what = f'unknown key "{name}"' if "[key]" in error["loc"] else f'"{name}" cannot be {shown}'
            return what, suggest(str(value), choices, "choices")
        case "dict_type" if key[0] == "mcp" and key[2:] == ("tools",):
            return (
                f'"{name}" must be a table, not {shown}',
                "A list of Python tools goes above the first [table].",
            )
        case "tuple_type":
            words = json.dumps(value.split(), ensure_ascii=False) if isinstance(value, str) else '["a", "b"]'
            return f'"{name}" must be a list, not {shown}', f"Write it as {words}."
        case "model_type" | "dict_type":
            return f'"{name}" must be a table, not {shown}', f"Write its keys under [{name}]."
    wanted = re.sub(r"^Input should be (a valid )?|, unable to .*", "", error["msg"])
    return f'"{name}" cannot be {shown}', f"Expected: {wanted}."


def _dotted(key: Key) -> str:
    return ".".join(part for part in key if isinstance(part, str))


def _names(key: Key) -> list[str]:
    """The keys that a table may have."""
    shape: Any = Config
    for part in key:
        if type(None) in typing.get_args(shape):  # a table that may be left out
            shape = typing.get_args(shape)[0]
        if isinstance(shape, type) and issubclass(shape, BaseModel):
            shape = shape.model_fields[str(part)].annotation
        else:  # an entry of a dict or a tuple
            shape = next(arg for arg in typing.get_args(shape) if hasattr(arg, "model_fields"))
    shape = next(arg for arg in (shape, *typing.get_args(shape)) if hasattr(arg, "model_fields"))
    return [name.removesuffix("_") for name in shape.model_fields if name != "place"]


def _unsound(config: Config, conditions: bool) -> Iterator[Problem]:
    """What has the right shape and still cannot work."""
    durations = (config.auto_approve_effort, config.budget.time, config.lease)
    for key, duration in zip(_DURATIONS, durations, strict=True):
        try:
            seconds(duration)
        except ValueError:
            yield key, f'"{_dotted(key)}" is not a duration', 'Write it like "90s", "20m" or "2h".'
    kinds = [*ALLOW_ALL, *(f"role:{role}" for role in typing.get_args(Role))]
    for entry in config.allow:
        if entry not in kinds and not re.fullmatch(r"tool:\S+|\*", entry):
            yield (
                ("allow",),
                f'"allow" cannot hold "{entry}"',
                suggest(entry, ["tool:NAME", *kinds], "choices"),
            )
    for name in config.secrets:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):  # not shown: it may be the secret itself
            what = '"secrets" takes names of environment variables'
            yield ("secrets",), what, 'Write it like ["HR_TOKEN"].'
    for name, server in config.mcp.items():
        if bool(server.command) == bool(server.url):
            yield ("mcp", name), f'MCP server "{name}" needs either "command" or "url"', "Give one of them."
        elif server.url and not server.url.startswith(("http://", "https://")):
            yield ("mcp", name, "url"), f'"mcp.{name}.url" is not a URL', "Start it with https:// or http://."
    yield from servers.problems(config, conditions)
    yield from environments.problems(config)
    yield from journal.problems(config)
    yield from approvers.problems(config)
    for index, rule in enumerate(config.policy):
        if rule.place:  # which is Foreplan's own to fill in
            yield ("policy", index, "place"), 'unknown key "policy.place"', "Remove it."
        if rule.max_calls is not None and rule.max_calls < 0:
            yield ("policy", index, "max_calls"), '"policy.max_calls" is negative', "Use 0 or more."
        if conditions and rule.require is not None and (fault := flaw(rule.require)):
            remedy = 'Write it in CEL, like "args.salary <= 200000".'
            yield ("policy", index, "require"), f'"policy.require" is not a condition: {fault}', remedy
        if conditions and rule.when is not None and (fault := flaw(rule.when)):
            remedy = 'Write it in CEL, like "args.amount > 500".'
            yield ("policy", index, "when"), f'"policy.when" is not a condition: {fault}', remedy
        for name in {name for name, _ in variables(rule.when or "")} - {"args"}:
            yield ("policy", index, "when"), f'"policy.when" cannot read "{name}"', "Use args.NAME."
        for name, member in variables(rule.require or ""):
            if name not in ("args", "after"):
                what = f'"policy.require" reads "{name}", which a policy cannot see'
                yield ("policy", index, "require"), what, "Use args.NAME or after.TOOL."
            elif name == "after" and member is not None and member not in rule.after:
                what = f'"policy.require" reads the output of "{member}", which is not in its "after"'
                remedy = "Add the tool to \"after\". If its name has a dot or a hyphen, write after['NAME']."
                yield ("policy", index, "require"), what, remedy


def _lines(text: str) -> dict[Key, int]:
    """The line of each table and key. tomllib keeps no positions, so it is fed a statement at a time."""
    lines: dict[Key, int] = {}
    counts: dict[Key, int] = {}
    table: Key = ()
    statement, start = "", 1
    for number, line in enumerate(text.split("\n"), 1):
        statement += line + "\n"
        try:
            value: Any = tomllib.loads(statement)
        except tomllib.TOMLDecodeError:
            continue  # a value that goes on to the next line
        header = statement.lstrip().startswith("[")
        key: Key = () if header else table
        while isinstance(value, dict) and len(value) == 1:
            ((name, value),) = value.items()
            key += (name,)
            lines.setdefault(key, start)
            if header and isinstance(value, list):
                counts[key] = counts.get(key, -1) + 1
            if header and key in counts:
                key += (counts[key],)
                lines.setdefault(key, start)
        if header:
            table = key
        statement, start = "", number + 1
    return lines
