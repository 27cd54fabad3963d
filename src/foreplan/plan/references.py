"""References such as `{{ steps.screen.scores[0] }}`, by which data passes between steps."""

import enum
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Final, NamedTuple

from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.values.kinds import CONTAINERS

ROOTS = ("steps", "inputs", "answers")
_BRACES = re.compile(r"\{\{([^{}]*)\}\}")
_UNCLOSED = re.compile(r"\{\{\s*(steps|inputs|answers)[.\[][\w.-]*")
_KEY = re.compile(r"""\.((?:[\w-]|[^\s\x00-\x7f])+)|\[(-?[0-9]{1,18})\]|\['([^']*)'\]|\["([^"]*)"\]""")
ITEM = "item"  # a root only in a step with `for_each`. Elsewhere it stays text, as in Ansible's templates.
_ROOT = re.compile(r"(steps|inputs|answers|item)\b")


class _Skipped(enum.Enum):
    SKIPPED = enum.auto()


SKIPPED: Final = _Skipped.SKIPPED  # stands for the output of a skipped step: every path into it is null


class BadReference(ValueError):
    """A reference that is malformed, or that leads to no value."""


class Reference(NamedTuple):
    text: str
    root: str
    name: str
    path: tuple[str | int, ...]


@lru_cache(maxsize=4096)
def _parse(inside: str, roots: tuple[str, ...] = ()) -> Reference | None:
    """Parse a reference. None for braces that belong to something else, such as Go's `{{ .Name }}`.

    Outside a plan, `roots` replaces the usual roots. Like `item`, each of those needs no name after it.
    """
    text = inside.strip()
    root = re.match(rf"({'|'.join(roots)})\b", text) if roots else _ROOT.match(text)
    if not root:
        return None
    keys: list[str | int] = []
    at = root.end()
    while key := _KEY.match(text, at):
        keys.append(int(key[2]) if key[2] else key[1] or key[3] or key[4] or "")
        at = key.end()
    if root[1] not in ROOTS:
        return Reference(f"{{{{ {text} }}}}", root[1], "", tuple(keys)) if at == len(text) else None
    if at < len(text) or not keys:
        raise BadReference(f"{{{{ {text} }}}} is not a reference such as {{{{ {root[1]}.NAME.key[0] }}}}")
    return Reference(f"{{{{ {text} }}}}", root[1], str(keys[0]), tuple(keys[1:]))


def templates(value: Json) -> list[str]:
    """The strings in a value that may hold references. Keys never do."""
    if not isinstance(value, CONTAINERS):
        value = [value]
    found = []
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, str):
            if "{{" in item:
                found.append(item)
        elif isinstance(item, CONTAINERS):
            found += templates(item)
    return found


def scan(text: str, roots: tuple[str, ...] = ()) -> list[Reference | BadReference | str]:
    """What each pair of double braces holds: a reference, a broken one, or other text."""
    found: list[Reference | BadReference | str] = []
    for inside in _BRACES.findall(text):
        try:
            found.append(_parse(inside, roots) or inside.strip())
        except BadReference as error:
            found.append(error)
    if unclosed := _UNCLOSED.search(_BRACES.sub("", text)):
        found.append(BadReference(f"{unclosed[0]} is not closed with }}}}"))
    return found


def mentions(value: Json) -> list[tuple[str, str]]:
    """The (root, name) of each well-formed reference, once each."""
    if not (texts := templates(value)):
        return []
    found = (item for text in texts for item in scan(text))
    return list(dict.fromkeys((item.root, item.name) for item in found if isinstance(item, Reference)))


def is_whole(value: Json) -> bool:
    """Whether a value is exactly one reference, and so may turn out to be of any type."""
    match = _BRACES.fullmatch(value) if isinstance(value, str) else None
    return bool(match and _ROOT.match(match[1].strip()))


def resolve(
    value: Json, names: Mapping[str, Json], *, shown: bool = False, roots: tuple[str, ...] = ()
) -> Json:
    """A copy with references replaced. The values that are inserted are never searched for references.

    A reference to a secret that was not kept raises, unless the result is only to be `shown`.
    """
    if isinstance(value, dict):
        return {key: resolve(item, names, shown=shown, roots=roots) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [resolve(item, names, shown=shown, roots=roots) for item in value]
    if not isinstance(value, str) or "{{" not in value:
        return value

    def parsed(inside: str) -> Reference | None:
        reference = _parse(inside, roots)
        return None if reference and reference.root == ITEM and ITEM not in names else reference

    def followed(reference: Reference) -> Json:
        found = _follow(reference, names)
        if not shown and not values.is_plain(found) and (problem := _not_kept(found)):
            raise BadReference(f"{reference.text} holds {problem}")
        return found

    if (only := _BRACES.fullmatch(value)) and (reference := parsed(only[1])):
        return values.copy(followed(reference))

    def spliced(match: re.Match[str]) -> str:
        reference = parsed(match[1])
        found = followed(reference) if reference else match[0]
        return values.text(found)

    return _BRACES.sub(spliced, value)


def with_inputs(value: Json, inputs: Mapping[str, Json]) -> Json:
    """For a review: a copy with the references to these inputs replaced, and all others as they stand."""
    if isinstance(value, dict):
        return {key: with_inputs(item, inputs) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [with_inputs(item, inputs) for item in value]
    if not isinstance(value, str):
        return value

    def known(text: str) -> Json:
        try:
            return resolve(text, {"inputs": inputs})
        except BadReference:
            return text

    return known(value) if is_whole(value) else _BRACES.sub(lambda it: values.text(known(it[0])), value)


def _follow(reference: Reference, names: Mapping[str, Json]) -> Json:
    try:
        value = names[reference.root][reference.name] if reference.root in ROOTS else names[reference.root]
    except KeyError:
        raise BadReference(f"{reference.text}: {reference.root}.{reference.name} has no value") from None
    if value is SKIPPED:
        return None
    place = f"{reference.root}.{reference.name}".removesuffix(".")
    for key in reference.path:
        if isinstance(value, dict) and str(key) in value:
            value = value[str(key)]
        elif isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value):
            value = value[key]
        else:
            raise BadReference(f"{reference.text}: {place} has no {json.dumps(key)}; {_shape(value)}")
        place += f"[{key}]" if isinstance(key, int) else f".{key}"
    return value


def _not_kept(value: Json) -> str | None:
    """Describe any part of the value that is only a placeholder for lost data, with the remedy."""
    if isinstance(value, (dict, list)):
        return next(filter(None, map(_not_kept, value.values() if isinstance(value, dict) else value)), None)
    if not isinstance(value, values.Sealed):
        return None
    if value == values.WITHHELD:
        return (
            "a secret that a tool returned as a SecretStr, which is never kept\n"
            "  Refer to the other fields alone, and have the step that needs the secret fetch it."
        )
    if value.kind == values.DESCRIBED:
        return (
            f"only a description, {value}, of something that a tool returned and that is not data\n"
            "  Refer to the other fields alone, or have the tool return a file's path, or base64."
        )
    return None


def _shape(value: Json) -> str:
    if isinstance(value, dict):
        return f"its keys are {', '.join(list(value)[:20])}" if value else "it is an empty object"
    if isinstance(value, list):
        return f"it is a list of {len(value)}"
    return "it is text" if isinstance(value, str) else f"it is {values.dumps(value)}"
