"""Records from JSON or YAML, whose fields people name and nest as they please."""

import re
from collections.abc import Collection
from textwrap import indent

from foreplan.importers.tasks import clean
from foreplan.plan.model import Json
from foreplan.plan.words import paragraphs

Record = dict[str, Json]

LINE = "\0"  # the key under which each record holds its line
# The key of a record's offsets in the text: where each plain value starts and ends, and under "", where its
# first key starts.
PLACES = "\0\0"
# People, dates and counters say nothing of the work, and `owner` is often an e-mail address.
_BOOKKEEPING = re.compile(
    r"|owner|assignee|author|sender|type|issueid|parentid|contenthash|sourcerepo|lastmodified|\w*count"
    r"|(created|updated|closed|started|deleted|completed)(at|by)?"
)


def details(record: Record, skip: Collection[str] = ()) -> str:
    """The record's other fields as labelled text, so that no dialect's field is lost."""
    parts = []
    for key, value in record.items():
        if plain(key) in skip or _BOOKKEEPING.fullmatch(plain(key)) or not (text := words(value)):
            continue
        label = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", clean(key)).strip().capitalize()
        parts.append(f"{label}:\n{text}" if "\n" in text or isinstance(value, list) else f"{label}: {text}")
    return paragraphs(*parts)


def words(value: Json) -> str:
    """Any value as text for a person: an object as labelled lines, and a list as bullets."""
    if isinstance(value, dict):
        return details(value)
    if isinstance(value, list):
        return "\n".join("- " + indent(text, "  ")[2:] for text in map(words, value) if text)
    return "" if value is None else clean(str(value)).strip()


def plain(name: str) -> str:
    """A field's name without its case and separators, so that `dependsOn` equals `depends_on`."""
    return re.sub(r"[\W_]", "", name).lower()


def get(record: Record, *names: str) -> Json:
    """The first of these fields that is set, however it is cased or joined."""
    fields = {plain(key): value for key, value in record.items()}
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def objects(values: list[Json]) -> list[Record]:
    return [value for value in values if isinstance(value, dict)]
