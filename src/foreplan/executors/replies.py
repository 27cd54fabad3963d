"""Reading an agent's reply: its output, what it left undone, and whether it is blocked or wants something."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from foreplan.agents.protocol import find_json
from foreplan.plan import globs
from foreplan.plan.model import Json, is_nothing
from foreplan.plan.values import checked, loads
from foreplan.tools.text import output_of

LONGEST_CAVEAT = 1500
# What a reply in JSON has in place of the lines BLOCKED, QUESTION, SCOPE and NOT DONE.
KEYS = {
    "blocked": "Only if you are blocked: the reason.",
    "question": "Only if you must ask: the question.",
    "scope": "Only if you need files outside your scope: why.",
    "not_done": "Only if you left something undone: what.",
}
_BLOCKED = r"[#*`> ]*BLOCKED[*`]*(?::[*`]*|\s*\Z)(.*)"
_REQUEST = re.compile(r"(?:#+ )?\**(QUESTION|SCOPE)\**:\**(.*)")
_ITEM = re.compile(r"^ *(?:[-*•]|\**\(?\w[.)]\**) ", re.M)
_MOVES_ON = re.compile(r"\n(?:#+ |\**(?:answer|a)\**:)", re.I)
# The parts of a request that the brief asks for.
_PART = re.compile(r"\**(?:I would|I['’]d|I recommend|Options|Denied)\b", re.I)
_NOT_DONE = re.compile(r"[-#* ]*NOT DONE\**:\**(.*)", re.I)
_ADMISSION = re.compile(
    r"(?:^|\b(?:I|we) (?:\w+ )?|\bbut )"
    r"(?:(?:did|could|have|had) ?n[o'’]t|can ?not|can['’]t|(?:was |were |am )?(?:unable|not able) to|"
    r"failed to|was ?n['’]t able)\b"
    r"|\b(?:I|we) (?:\w+ )?(?:skipped|omitted|left)\b|^(?:skipped|omitted|left out|TODO)\b"
    r"|\bnot (?:yet )?(?:been )?(?:implemented|done|tested|verified|finished|completed)\b|\buntested\b",
    re.I,
)
_DENIED = re.compile(r"\bden(?:y|ied|ial)\b|\brefused\b|\bnot (?:allowed|permitted)\b", re.I)
_FILE = re.compile(r"[\w@+./\[\]-]+\.[A-Za-z]\w{0,7}|(.*/)?\.[\w.-]{2,}")
_ABBREVIATION = re.compile(r"(\w\.)+\w")  # such as "e.g"
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})(.*)")


@dataclass(frozen=True)
class Reply:
    output: Json
    blocked: str | None = None
    question: str = ""
    scope: str = ""
    caveat: str = ""


def with_keys(schema: dict[str, Json] | None, keys: Collection[str]) -> dict[str, Json] | None:
    """Add these `KEYS` to a schema, since a server may hold its model to the schema.

    They are further properties, since providers refuse a choice of shapes at the top.
    """
    if not (schema and schema.get("properties")):
        return schema
    added = {
        key: {"type": "string", "description": KEYS[key]} for key in keys if key not in _declared(schema)
    }
    return schema | {"properties": added | schema["properties"]}


def read(text: str, schema: dict[str, Json] | None, keys: Collection[str], *, admissions: bool) -> Reply:
    """`keys` are the `KEYS` that this agent may use. With `admissions`, a plain "I did not" is a caveat."""
    said: dict[str, str] = {}
    prose = _unquoted(text)
    lines = text.split("\n")
    if request := _closing_request(prose, lines, keys):
        at, key, words = request
        said[key] = words
        text, prose = "\n".join(lines[:at]).strip(), prose[:at]
    output = _output(text, schema)
    if isinstance(output, dict) and (len(output) == 1 or (schema and schema.get("properties"))):
        for name in [name for name in output if name.lower() in keys and name not in _declared(schema)]:
            if isinstance(output[name], str | None):
                said[name.lower()] = said.get(name.lower()) or output.pop(name) or ""
    said = {key: it.strip() for key, it in said.items() if it.strip() and not is_nothing(it)}
    caveat = said.get("not_done") or _caveat(prose, admissions and isinstance(output, str))
    return Reply(
        output,
        said.get("blocked") or _blocked(text),
        said.get("question", ""),
        said.get("scope", ""),
        caveat if len(caveat) <= LONGEST_CAVEAT else f"{caveat[:LONGEST_CAVEAT]}… (the log has the rest)",
    )


def _closing_request(
    prose: list[str], lines: list[str], keys: Collection[str]
) -> tuple[int, str, str] | None:
    """The first line, key and words of the request that ends a reply.

    Models wrap a question, list its options under it, or ask two in a row. All of that is the request.
    """
    marks = {at: it for at, line in enumerate(prose) if (it := _REQUEST.fullmatch(line.rstrip()))}
    end, key, parts = len(lines), "", list[str]()
    for at, mark in reversed(marks.items()):
        kind, rest = mark[1].lower(), "\n".join(lines[at + 1 : end]).rstrip()
        if kind not in keys or key not in ("", kind) or prose[at + 1 : end] != lines[at + 1 : end]:
            break
        if not _goes_on(mark[2], rest):
            break
        end, key = at, kind
        parts.insert(0, f"{mark[2]}\n{rest}".strip())
    return (end, key, "\n".join(parts)) if key else None


def _goes_on(first: str, rest: str) -> bool:
    """Whether the lines after a request belong to it, or the reply has moved on."""
    if _MOVES_ON.search(f"\n{rest}"):
        return False
    listed = [bool(_ITEM.search(part)) for part in re.split(r"\n\s*\n", f"{first}\n{rest}".strip())]
    if any(listed):
        return all(listed[1:-1])  # a last paragraph may follow the list of options
    wrapped = len(listed) == 1 and not first.rstrip("* ").endswith(("?", ".", "!"))
    return not rest or wrapped or (len(listed) <= 2 and _PART.match(rest.lstrip()) is not None)


def _declared(schema: dict[str, Json] | None) -> set[str]:
    return {*schema.get("properties", ()), *schema.get("required", ())} if schema else set()


def _unquoted(text: str) -> list[str]:
    """The reply's lines, with those that are fenced or quoted left empty."""
    lines, opening = [], ""
    for line in text.split("\n"):
        fence = _FENCE.fullmatch(line)
        lines.append("" if opening or fence or line.lstrip().startswith(">") else line)
        if fence and not opening:
            opening = "" if "`" in fence[2] else fence[1]
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""
    return lines


def _output(reply: str, schema: dict[str, Json] | None) -> Json:
    """The reply as data. If it is not what `returns` asks for, verification will say so."""
    if schema is None:
        fenced = re.fullmatch(r"```(?:json)?\s*\n(.*)\n```", reply, re.S)
        return output if fenced and not isinstance(output := output_of(fenced[1]), str) else output_of(reply)
    with suppress(ValueError):
        value = checked(loads(reply))
        return reply if schema.get("type") == "string" and not isinstance(value, str) else value
    if schema.get("type") != "string":
        with suppress(ValueError):
            return checked(find_json(reply))
    return reply


def _blocked(reply: str) -> str | None:
    """The reason, if the reply opens or closes with BLOCKED. A mere mention of the word is no signal."""
    closing = (reply.rpartition("\n\n")[2], reply.rpartition("\n")[2])
    found = (re.match(_BLOCKED, reply, re.S | re.I), *(re.match(_BLOCKED, end, re.S) for end in closing))
    return next((said[1].strip() for said in found if said), None)


def _caveat(prose: list[str], admissions: bool) -> str:
    found, listing = [], False
    for line in prose:
        if marked := _NOT_DONE.fullmatch(line):
            found.append(marked[1].strip())
            listing = not found[-1]  # a heading, with its items under it
        elif listing and line.strip():
            found.append(line.strip().lstrip("-* "))
        elif admissions and (request := _REQUEST.fullmatch(line.rstrip())) and request[1] == "QUESTION":
            listing = False  # a question in mid-reply is put to nobody, but a person should see it
            found.append(request[2].strip() and f"Asked in passing, and never answered: {request[2].strip()}")
        elif admissions:
            listing = False
            found += filter(_ADMISSION.search, re.split(r"(?<=[.!?])\s+", line.strip().lstrip("-* ")))
    return "\n".join(it for it in found if it and not is_nothing(it))


def speaks_of_denial(reason: str) -> bool:
    return _DENIED.search(reason) is not None


def named_files(reason: str, folder: Path, writes: Collection[str]) -> list[str]:
    """The files outside `writes` that a request for scope names. A folder or a glob is never one."""
    listed = re.split(r"\bdenied\**:", reason, maxsplit=1, flags=re.I)
    found: dict[str, None] = {}
    entries = re.split(r"(`[^`]+`|[,;\n]| and )", listed[-1]) if len(listed) > 1 else listed
    text = " ".join(_as_one_path(entry, folder) for entry in entries)
    for quoted, bare in re.findall(r"`([^`]+)`|([^\s`,;]+)", text):
        name = (
            (quoted or bare.rstrip(".:!?)\"'").lstrip("(\"'")).removeprefix(f"{folder}/").removeprefix("./")
        )
        too_long = len(name.encode(errors="replace")) > 255  # for a file system, which counts bytes
        if not name or too_long or globs.flaw(name) or globs.covers(writes, name) or "\0" in name:
            continue
        path = folder / name
        like_a_file = _FILE.fullmatch(name) and not _ABBREVIATION.fullmatch(name)
        meant = bool(like_a_file) or (bool(quoted) and len(listed) > 1)
        if path.is_file() or (meant and not (path.exists() or name.endswith("/") or set("*?{") & set(name))):
            found[name] = None
    return list(found)


def _as_one_path(entry: str, folder: Path) -> str:
    """Put the entry in backticks if it is one path with spaces: an existing file, or a likely new one."""
    name = entry.strip().removeprefix("- ").rstrip(".").strip("\"'")
    *first, last = name.split() or [""]
    if not first or "`" in name:
        return entry
    new = "/" in first[0] and _FILE.fullmatch(last) and not any(map(_FILE.fullmatch, first))
    new = new and not any(os.path.exists(folder / word) for word in first)
    return f"`{name}`" if new or os.path.isfile(folder / name) else entry
