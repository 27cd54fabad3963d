"""The CEL library's grammar, as a parser. Importing that library would also load its evaluator."""

import os
import re
import zlib
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path

import lark


@cache
def parser() -> lark.Lark:
    """Its tables take a tenth of a second to build. They are pickled, so they are kept with the bytecode."""
    return kept_at(Path(cache_from_source(__file__)))


def kept_at(place: Path) -> lark.Lark:
    library = find_spec("celpy")
    assert library is not None and library.origin is not None
    grammar = Path(library.origin).with_name("cel.lark").read_bytes()
    made_from = zlib.crc32(grammar + lark.__version__.encode() + Path(__file__).read_bytes())
    tables = place.with_suffix(f".{made_from:08x}.tables")
    with suppress(Exception), tables.open("rb") as file:  # a damaged pickle may raise anything
        return lark.Lark.load(file)
    built = lark.Lark(
        grammar.decode(),
        parser="lalr",
        start="expr",
        g_regex_flags=re.MULTILINE,
        lexer_callbacks={"IDENT": _name_or_boolean},
        maybe_placeholders=False,
        priority="invert",
    )
    # Lark's own cache writes in place, which processes that start together could garble.
    draft = tables.with_suffix(f".{os.getpid()}")
    with suppress(OSError):  # a read-only installation builds them each time
        with draft.open("wb") as copy:
            built.save(copy)
        draft.replace(tables)
    return built


def _name_or_boolean(token: lark.Token) -> lark.Token:
    return token.update(type="BOOL_LIT") if token in ("true", "false") else token
