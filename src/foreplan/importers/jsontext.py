"""JSON as people leave it, as records that know where their values stand."""

import json
import re

from foreplan.importers.fields import LINE, PLACES, Record
from foreplan.importers.tasks import TaskList
from foreplan.plan.model import Json

_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+"?)|(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))|[{}\[\],:\n]|[^\s"{}\[\],:/]+|/',
    re.S,
)


def parse(source: TaskList) -> list[Json]:
    """Every value in the text. Comments and trailing commas pass, and 31.10 keeps its zero."""
    pieces: list[str] = []
    line, depth, comma = 1, 0, None
    places: list[Record] = []  # for each object
    unclosed: list[Record] = []
    recent = ["", ""]
    for match in _TOKEN.finditer(source.text):
        token = match[0]
        breaks = token.count("\n")
        if token == "\n" or match["comment"]:
            pieces.append("\n" * breaks)
        else:
            depth += (token in ("{", "[")) - (token in ("}", "]"))
            if depth > 100:
                raise source.error("bad-json", "the JSON is nested more than 100 deep", "Flatten it.", line)
            if token in ("}", "]") and comma is not None:
                pieces[comma] = ""
            if recent[1] == ":" and unclosed and token not in "{[":
                unclosed[-1][recent[0].strip('"')] = match.span()
            elif recent[1] == "{" and unclosed:
                unclosed[-1][""] = match.start()
            recent = [recent[1], token]
            if token == "{":
                pieces.append(f"{{{json.dumps(LINE)}:{line},{json.dumps(PLACES)}:{len(places)}")
                places.append({})
                unclosed.append(places[-1])
                token = ","
            elif token == "}":
                del unclosed[-1:]
            comma = len(pieces) if token == "," else None
            pieces.append(token)
        line += breaks
    text = " ".join(pieces).rstrip()
    decoder = json.JSONDecoder(
        object_hook=lambda record: record | {PLACES: places[int(record[PLACES])]},
        parse_float=lambda text: text.removesuffix(".0"),
        parse_int=str,
        parse_constant=str,
        strict=False,
    )
    values, end = [], 0
    while start := re.compile(r"\S").search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            remedy = "Mend the JSON at or just before this line, then import it again."
            raise source.error(
                "bad-json", f"this is not valid JSON: {error.msg}", remedy, error.lineno
            ) from None
        values.append(value)
    return values
