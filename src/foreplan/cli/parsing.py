"""A command's arguments and its help, from its function's signature. click reads the options."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from foreplan.errors import ForeplanError
from foreplan.plan.words import clip, nearest

if TYPE_CHECKING:
    import click

HELP = ("--help", "-h")
_OPTION_LIKE = re.compile(r"-(?:[-a-zA-Z]\S*)?")  # neither a negative number nor a sentence


class Parameter(NamedTuple):
    """Goes in `Annotated`. A keyword-only parameter is an option, and any other a word."""

    help: str
    name: str | tuple[str, ...] = ()  # by default, after the parameter
    any_text: bool = False  # its value may look like an option, so long as it is none of the command's


class Argument(NamedTuple):
    key: str  # the function's parameter
    names: tuple[str, ...]  # as they are typed, such as RUN or --output
    help: str
    type: Any  # of one value
    many: bool
    required: bool
    any_text: bool

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def is_option(self) -> bool:
        return self.name.startswith("-")

    @property
    def takes_value(self) -> bool:
        return self.is_option and self.type is not bool


def arguments(function: Callable[..., Any]) -> list[Argument]:
    hints, found = get_type_hints(function, include_extras=True), []
    for key, it in inspect.signature(function).parameters.items():
        kind, about = get_args(hints[key])
        kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        listed, rest = get_origin(kind) is list, it.kind is it.VAR_POSITIONAL
        name = about.name or (f"--{key.replace('_', '-')}" if it.kind is it.KEYWORD_ONLY else key.upper())
        names = (name,) if isinstance(name, str) else name
        required = it.default is it.empty and not rest
        kind = get_args(kind)[0] if listed else kind
        found.append(Argument(key, names, about.help, kind, listed or rest, required, about.any_text))
    return found


def parse(
    name: str, function: Callable[..., Any], tokens: Sequence[str]
) -> tuple[list[Any], dict[str, Any]] | None:
    """What to call the function with, or None if its help is asked for. Raises ForeplanError."""
    known = arguments(function)
    options = {flag: it for it in known if it.is_option for flag in it.names}
    tokens = list(_unambiguous(name, options, iter(tokens)))
    any_option = any(token.startswith("-") for token in tokens)
    given = _read(name, known, options, tokens) if any_option else {"words": tokens}
    if given.get("asks_help"):
        return None
    return _words(name, known, [*given["words"]]), _options(name, known, given)


def _read(name: str, known: list[Argument], flags: Collection[str], tokens: list[str]) -> dict[str, Any]:
    import click

    words = click.Argument(["words"], nargs=-1)
    asks_help = click.Option([*HELP, "asks_help"], is_flag=True)
    wanted = [words, asks_help, *(_option(it) for it in known if it.is_option)]
    try:
        return click.Command(name, params=wanted, add_help_option=False).make_context(name, tokens).params
    except click.NoSuchOption as error:
        close = nearest(error.option_name, flags)
        remedy = f"Did you mean {close}?" if close else "Put -- before text that starts with a hyphen."
        raise ForeplanError(f"{name} has no option {clip(error.option_name)}\n  {remedy}") from None
    except click.UsageError as error:
        raise ForeplanError(error.format_message()) from None


def _unambiguous(name: str, options: dict[str, Argument], tokens: Iterator[str]) -> Iterator[str]:
    """click would take an option for the value before it, `-o=f` for the file "=f", and `-out` for "ut"."""
    for token in tokens:
        flag, equals, value = token.partition("=")
        if token == "--":
            yield from (token, *tokens)
        elif f"-{flag}" in options:
            raise ForeplanError(f"{name} has no option {flag}\n  Did you mean -{flag}?")
        elif (it := options.get(flag)) is None:
            yield token
        elif it.takes_value:
            yield from (flag, value) if equals else _with_value(name, it, options, next(tokens, None))
        elif equals:
            raise ForeplanError(f"{flag} takes no value\n  Give it alone, or leave it out.")
        else:
            yield token


def _with_value(name: str, it: Argument, options: dict[str, Argument], value: str | None) -> list[str]:
    if value in HELP:
        return ["--help"]
    if value is None or value.partition("=")[0] in options:
        raise _lacking(name, it)
    if _OPTION_LIKE.fullmatch(value) and not it.any_text:
        raise ForeplanError(f"{_lacking(name, it)}\n  If that is the value, write {it.name}={clip(value)}")
    return [it.name, value]


def _option(it: Argument) -> click.Option:
    """Each may be given many times, or click would silently keep the last."""
    import click

    if not it.takes_value:
        return click.Option([*it.names, it.key], is_flag=True)
    types: dict[type, Any] = {int: click.INT, Path: click.Path(readable=False, path_type=Path)}
    kind = click.Choice(get_args(it.type)) if get_origin(it.type) is Literal else types.get(it.type)
    return click.Option([*it.names, it.key], type=kind, multiple=True)


def _words(name: str, known: list[Argument], words: list[str]) -> list[Any]:
    found: list[Any] = []
    for it in (it for it in known if not it.is_option):
        if it.required and not words:
            raise _lacking(name, it)
        taken = words[: None if it.many else 1]
        found += map(it.type, taken)
        del words[: len(taken)]
    if words:
        remedy = "Text with spaces needs quotes round it."
        if any(it.name == f"--{words[0]}" and it.type is bool for it in known):
            remedy = f"Did you mean --{words[0]}?"
        elif "=" in words[0] and any(it.name == "--input" for it in known):
            remedy = "Put --input before each NAME=VALUE."
        raise ForeplanError(f'{name} has no place for "{" ".join(words)}"\n  {remedy}')
    return found


def _options(name: str, known: list[Argument], given: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for it in (it for it in known if it.is_option):
        if not (value := given.get(it.key)):
            if it.required:
                raise _lacking(name, it)
        elif it.many or not it.takes_value:
            found[it.key] = list(value) if it.many else value
        elif len(value) > 1:
            raise ForeplanError(f"{it.name} is given more than once\n  Keep one.")
        else:
            found[it.key] = value[0]
    return found


def _lacking(name: str, it: Argument) -> ForeplanError:
    return ForeplanError(f"{name} needs {it.name}{' with a value' * it.is_option}")


def help_of(name: str, function: Callable[..., Any]) -> str:
    import click

    known, page = arguments(function), click.HelpFormatter()
    words = [it for it in known if not it.is_option]
    usage = [it.name if it.required else f"[{it.name}{'...' * it.many}]" for it in words]
    page.write_usage(f"foreplan {name}", " ".join([*usage, "[OPTIONS]"]))
    page.write_paragraph()
    page.write_text(inspect.getdoc(function) or "")
    for title, group in (("Arguments", words), ("Options", [it for it in known if it.is_option])):
        if group:
            with page.section(title):
                page.write_dl(
                    [(_spelt(it), it.help + " Required." * (it.required and it.is_option)) for it in group]
                )
    return page.getvalue().rstrip()


def _spelt(it: Argument) -> str:
    choices = "|".join(get_args(it.type))
    value = choices or {int: "N", Path: "FILE"}.get(it.type, "TEXT")
    return ", ".join(it.names) + f" {value}" * it.takes_value
