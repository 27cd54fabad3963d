"""Keeps secrets out of what is stored, shown or sent, without changing what a step acts on."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.values import REDACTED, Sealed, SecretReference
from foreplan.plan.values.kinds import CONTAINERS
from foreplan.plan.values.storing import parse, spell

SHORTEST_LINE = 8
SHORTEST_PIECE = 4
_URL_PASSWORD = re.compile(
    r"""
      ( :// [^\s:/?\#"\[]* : )
        (?! \d+[/?\#\\…] | \$[A-Z_]+@ | \$[{(] | \{\{ )  # a port, a variable or a reference
        (?: [^\s/"]+ | [^\s@":]+ )  # people leave an @ or a / in it unescaped
        (?= @ (?!sha256:) | … )  # a message may have cut it short
    | ( [?&;] (?i:password|pwd) = ) (?! \$[{(A-Z] | \{\{ ) [^\s&;"\\]+
    """,
    re.VERBOSE,
)
# A connection string of libpq or ODBC. Commas between the pairs would make it a call in a program.
_VALUE = r"""(?:'[^'\n]*+'|[^\s;"\\]*+)"""
_PAIRS = re.compile(rf"(?<!\w)\w++={_VALUE}(?:(?<!,)(?: ++|; *+(?:\w++ )?)\w++={_VALUE})++")
_SERVER = re.compile(r"\b(?:host|hostaddr|dbname|server|source)=", re.I)
_PAIR_PASSWORD = re.compile(rf"""\b(password=|pwd=)(?![\s;"]|$|\$[{{(A-Z]|\{{\{{){_VALUE}""", re.I)


class SecretUnavailable(ForeplanError):
    """A recorded value holds a secret whose variable is now unset or different."""


class Secrets:
    """The values of secret variables, by name. With none, the object is falsy and changes nothing."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._forms = {
            (name, form): text
            for name, value in (variables or {}).items()
            for form, text in _forms(value.strip())
            if text
        }
        self._owners = {text: owner for owner, text in reversed(self._forms.items())}
        self._names = {name for name, _ in self._forms}
        longest_first = "|".join(map(re.escape, sorted(self._owners, key=lambda text: (-len(text), text))))
        self._secret = re.compile(f"({longest_first})")
        self._secret_or_redacted = re.compile(f"{re.escape(REDACTED)}|{longest_first}")

    def __bool__(self) -> bool:
        return bool(self._forms)

    def redact(self, text: str) -> str:
        """Hide secrets in text that no step acts on. Redact before truncating, unless "…" marks the cut."""
        if not self._forms:
            return text
        if self._within(text):
            text = self._secret_or_redacted.sub(REDACTED, text)
        if "…" not in text:
            return text
        pieces = text.split("…")
        for form in self._owners:
            for at in range(len(pieces) - 1):
                if size := _overlap(pieces[at], form):
                    pieces[at] = pieces[at][:-size] + REDACTED
                if size := _overlap(form, pieces[at + 1]):
                    pieces[at + 1] = REDACTED + pieces[at + 1][size:]
        return "…".join(pieces)

    def found_in(self, text: str) -> list[str]:
        """The variables whose values a text holds."""
        return list(dict.fromkeys(name for form, (name, _) in self._owners.items() if form in text))

    def seal(self, value: Any) -> Any:
        """The value, with each text, key, number or time that holds a secret replaced by a `Sealed`."""
        if not self._forms:
            return value
        if isinstance(value, (dict, list)) and values.is_plain(value):
            # One search of the JSON is quicker than a walk, and JSON's escaping is among the forms.
            try:
                if not self._within(json.dumps(value, ensure_ascii=False)):
                    return value
            except TypeError:
                pass
        return values.mapped(value, self._sealed)

    def reveal(self, value: Any) -> Any:
        """The value as it was before `seal`. Raises SecretUnavailable."""
        return value if values.is_plain(value) else values.mapped(value, self._revealed)

    def _within(self, text: str) -> bool:
        return any(form in text for form in self._owners)

    def _sealed(self, value: Any) -> Any:
        if isinstance(value, Sealed) and value.kind == values.DESCRIBED:
            return Sealed((str(self._sealed(str(value))),), value.kind)
        if value is None or isinstance(value, (bool, Sealed)):
            return value
        kind, text = ("text", value) if isinstance(value, str) else spell(value)
        if not self._within(text):
            return value
        pieces = enumerate(self._secret.split(text))
        return Sealed(
            tuple(self._reference(piece) if at % 2 else piece for at, piece in pieces if piece), kind
        )

    def _reference(self, text: str) -> SecretReference:
        name, form = self._owners[text]
        return SecretReference(name, form, _check(name, text))

    def _revealed(self, value: Any) -> Any:
        if not isinstance(value, Sealed) or value.kind in (values.WITHHELD.kind, values.DESCRIBED):
            return value
        return parse(value.kind, "".join(p if isinstance(p, str) else self._text(p) for p in value.parts))

    def _text(self, secret: SecretReference) -> str:
        name, text = secret.variable, self._forms.get((secret.variable, secret.form))
        if text is not None and _check(name, text) == secret.check:
            return text
        fate = "has changed since" if name in self._names else "is not set here, or is no longer in `secrets`"
        raise SecretUnavailable(
            f"a recorded value holds the secret {name}, which {fate}\n"
            f"  Set {name} to the value that it had and resume, or start a new run with --again."
        )


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` that starts `right`; 0 if short enough to be chance."""
    left, start = left[-len(right) :], right[:SHORTEST_PIECE]
    at = left.find(start) if len(start) == SHORTEST_PIECE else -1
    while at >= 0 and not right.startswith(left[at:]):
        at = left.find(start, at + 1)
    return len(left) - at if at >= 0 else 0


def _forms(value: str) -> Iterator[tuple[str, str]]:
    """Each spelling that a secret may take, with a name for it."""
    pieces = {"": value}
    # Output arrives line by line, so each line of a private key is a secret too.
    for number, line in enumerate(map(str.strip, value.splitlines()), 1):
        if len(line) >= SHORTEST_LINE:
            pieces[f"line {number} "] = line
    # A client that is given a URL may print its password alone. A word such as "postgres" is too common.
    for number, found in enumerate(_URL_PASSWORD.finditer(value) if "://" in value else (), 1):
        password = found[0].removeprefix(found[1] or found[2])
        if len(password) >= SHORTEST_LINE and not (password.isalpha() and password.islower()):
            pieces[f"password {number} "] = password
            pieces[f"password {number} decoded "] = unquote(password)
    for name, text in pieces.items():
        yield f"{name}plain", text
        yield f"{name}json", json.dumps(text, ensure_ascii=False)[1:-1]
        yield f"{name}ascii", json.dumps(text)[1:-1]
        yield f"{name}url", quote(text, safe="", errors="surrogateescape")


@lru_cache(maxsize=256)
def _check(name: str, text: str) -> str:
    """A hash that tells if a secret has changed. It is slow and only 24 bits, so it reveals little."""
    secret = text.encode(errors="surrogateescape")
    return hashlib.scrypt(secret, salt=f"foreplan:{name}".encode(), n=2**14, r=8, p=1, dklen=3).hex()


def mask(text: str) -> str:
    """The text without the password of any URL or connection string in it."""
    if _names_password(text):
        text = _PAIRS.sub(_masked_pairs, text)
    return _URL_PASSWORD.sub(rf"\1\2{REDACTED}", text) if "://" in text else text


def _names_password(text: str) -> bool:
    return any(key in text for key in ("assword=", "ASSWORD=", "wd=", "WD="))


def _masked_pairs(found: re.Match[str]) -> str:
    return _PAIR_PASSWORD.sub(rf"\1{REDACTED}", found[0]) if _SERVER.search(found[0]) else found[0]


def shown(value: Any) -> Any:
    """A value, or a whole document, as it may be shown to a person or sent to a model or another program.

    The result may share its parts with `value`.
    """
    return _masked(values.public(value))


def _masked(value: Any) -> Any:
    """Mask passwords. Parts with none are skipped whole, as walking a long listing in Python is slow."""
    if isinstance(value, str):
        return mask(value)
    if not isinstance(value, CONTAINERS):
        return value
    if "://" not in (text := repr(value)) and not _names_password(text):
        return value
    if isinstance(value, dict):
        return {_masked(key): _masked(item) for key, item in value.items()}
    return [_masked(item) for item in value]
