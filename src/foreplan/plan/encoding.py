"""Turns the bytes of a file that a person saved into text."""

import re
from codecs import BOM_UTF16_BE
from functools import lru_cache

from msgspec import Struct

from foreplan.errors import Diagnostic, PlanError
from foreplan.plan.words import clip

# In order of trust. The library's own ranking takes some valid UTF-8 for Windows-1252.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAVE = "Save it as UTF-8."


class Decoded(Struct, frozen=True):
    text: str  # with no byte-order mark, and its line ends as they were
    codec: str = "utf_8"
    bom: bytes = b""  # the byte-order mark
    notice: Diagnostic | None = None  # if the encoding was guessed: a warning, to show before anything starts

    def encode(self, text: str) -> bytes:
        """Encode other text with this file's encoding and byte-order mark."""
        return self.bom + text.encode(self.codec)


def decode(data: bytes, path: str, remedy: str = _SAVE, encodings: list[str] = ENCODINGS) -> Decoded:
    """Read text in the first of the `encodings` that fits. Raises PlanError for anything else."""
    decoded = Decoded(data.decode()) if data.isascii() else _detect(data, path, remedy, encodings)
    if decoded is None or "\0" in decoded.text[:8000]:  # git's test for a binary file
        message = "this is not UTF-8 text, nor Windows-1252, nor UTF-16 with a byte-order mark"
        raise PlanError([Diagnostic(code="encoding", message=message, remedy=remedy, path=path)])
    return decoded


@lru_cache(maxsize=256)
def report(notice: Diagnostic) -> None:
    """Log that an encoding was guessed. The cache makes that once, however often the file is read."""
    import logging

    logging.getLogger("foreplan").warning("%s", notice)


def _detect(data: bytes, path: str, remedy: str, encodings: list[str]) -> Decoded | None:
    from charset_normalizer import from_bytes  # 30 ms, which a file of plain ASCII need not pay

    # With no threshold, text is never turned down for being full of symbols, as commands are.
    matches = from_bytes(data, cp_isolation=encodings, threshold=float("inf"), preemptive_behaviour=False)
    match = min(matches, key=lambda match: encodings.index(match.encoding), default=None)
    if match is None:
        return None
    text, codec = str(match), match.encoding
    if codec == "cp1252":
        return Decoded(text, codec, notice=_guess(text, path, remedy))
    if codec == "utf_16":
        codec = "utf_16_be" if data.startswith(BOM_UTF16_BE) else "utf_16_le"
    return Decoded(text, codec, "\ufeff".encode(codec) if match.bom else b"")


def _guess(text: str, path: str, remedy: str) -> Diagnostic:
    """Warn of a guessed encoding, quoting a letter if there is one, since code pages differ in those."""
    odd = re.search(r"[^\W\x00-\x7f]", text) or re.search(r"[^\x00-\x7f]", text)
    at = odd.start() if odd else 0
    before, after = re.split("[\r\n]", text[max(0, at - 30) : at]), re.split("[\r\n]", text[at : at + 40])
    sample = clip((before[-1] + after[0]).strip())
    return Diagnostic(
        severity="warning",
        code="guessed-encoding",
        message=f'this file is not UTF-8, and is read as Windows-1252: "{sample}"',
        remedy=f"If that is misspelt, {remedy[0].lower()}{remedy[1:]}",
        path=path,
        line=len(re.findall(r"\r\n?|\n", text[:at])) + 1,
    )
