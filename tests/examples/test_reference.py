"""The reference is current. Run this file to write the parts of it that come from the code."""

import inspect
import re
import tomllib
from pathlib import Path

import pytest

from foreplan import Project, cli
from foreplan.cli import parsing
from foreplan.core.config import Config

DOCS = Path(__file__).parents[2] / "docs"
END = "<!--end-of-help-->"
COMMON = ("--json", "--by", "--env", "--lanes", "--model")  # the page explains these once
VALUES = {
    "--by": "WHO", "--data": "JSON", "--digest": "D", "--env": "NAME", "--every": "PERIOD",
    "--input": "NAME=VALUE", "--id": "RUN", "--model": "M", "--older-than": "AGE", "--onto": "BRANCH",
    "--waive": "CHECK",
}  # fmt: skip


def option(argument):
    if not argument.takes_value:
        return argument.name
    usual = {Path: "FILE", int: "N"}.get(argument.type, "TEXT")
    if usual == "TEXT":  # each of these names a file in other commands
        usual = {"--output": "JSON", "--queue": "NAME"}.get(argument.name, usual)
    return f"{', '.join(argument.names)} {VALUES.get(argument.name, usual)}"


def command(name):
    arguments = parsing.arguments(cli.function(name))
    words = [it for it in arguments if not it.name.startswith("-")]
    options = [it for it in arguments if it.name.startswith("-")]
    # Where the run may be left out before other words, the parser sees the last of them as optional.
    shifted = bool(words) and words[0].required and "Leave it out" in words[0].help
    usage = ["foreplan", name]
    for word in words:
        text = word.name + "..." * word.many
        usage.append(text if (word is not words[0] if shifted else word.required) else f"[{text}]")
    for it in options:
        text = option(it).rpartition(", ")[2]
        usage.append(text if it.required else f"[{text}]")
    about = " ".join(inspect.getdoc(cli.function(name)).split())
    rows = [f"- `{option(it)}`: {it.help}\n" for it in options if it.name not in COMMON]
    return f"### {name}\n\n`{' '.join(usage)}`\n\n{about}\n\n{''.join(rows)}{chr(10) * bool(rows)}"


def commands(page):
    """Each command's section starts with its help. What is written after that stays."""
    head, body, tail = re.split(r"(?<=## Each command\n\n)|(?=## Remedies\n)", page)
    notes = dict(re.findall(rf"^### (\S+)\n.*?{END}\n(.*?)(?=^### |\Z)", body, re.M | re.S))
    index = "".join(
        f"| {group} | {', '.join(f'[{name}](#{name})' for name in names)} |\n"
        for group, names in cli.COMMANDS.items()
    )
    sections = "".join(f"{command(name)}{END}\n" + notes.get(name, "\n") for name in cli.FUNCTIONS)
    return f"{head}| To | Commands |\n|---|---|\n{index}\n{sections}{tail}"


def signature(name):
    words = []
    for it in inspect.signature(getattr(Project, name)).parameters.values():
        if it.kind is it.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        if it.kind is it.POSITIONAL_OR_KEYWORD and it.default is not it.empty:
            words.append(f"{it.name}={it.default!r}".replace("'", '"'))
        elif it.name != "self":
            words.append("*" * (it.kind is it.VAR_POSITIONAL) + it.name)
    return f"{name}({', '.join(words)})"


def methods(page):
    """The first column of the tables on `Project` has the methods' signatures."""
    head, body, tail = re.split(
        r"(?=^## Project\n)|(?=^\| Class \| Fields \|\n.*\n\| `RunResult`)", page, flags=re.M
    )

    def cell(found):
        return re.sub(r"(\w+)\([^`]*\)(?=`)", lambda call: signature(call[1]), found[0])

    return head + re.sub(r"^\| `[^|]*", cell, body, flags=re.M) + tail


PAGES = {"commands.md": commands, "python.md": methods}


@pytest.mark.parametrize("name", PAGES)
def test_what_comes_from_the_code_is_current(name):
    page = (DOCS / name).read_text()
    assert page == PAGES[name](page), f"run: python {__file__}"


def test_every_method_of_a_project_has_a_row():
    cells = "".join(re.findall(r"^\| `[^|]*", (DOCS / "python.md").read_text(), re.M))
    listed = set(re.findall(r"\w+", re.sub(r"\([^`]*", "", cells)))
    public = {name for name in dir(Project) if not name.startswith("_")}
    assert public - listed - {f"a{name}" for name in listed} == {"close"}


def test_the_defaults_of_the_configuration_are_the_codes():
    page = (DOCS / "configuration.md").read_text()
    stated = [f"{key} = {value}" for key, value in re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", page, re.M)]
    table = None
    for name, key, value in re.findall(r"^\| (?:`\[(\S+)\]` )?\| (?:`(\w+)` \| `([^`]+)` \|)?", page, re.M):
        table = name or table
        if key and table in ("approval", "workspace", "budget"):
            stated.append(f"{table}.{key} = {value}")
    assert len(stated) >= 12
    assert Config.model_validate(tomllib.loads("\n".join(stated))).model_dump() == Config().model_dump()


if __name__ == "__main__":
    for name, write in PAGES.items():
        (DOCS / name).write_text(write((DOCS / name).read_text()))
