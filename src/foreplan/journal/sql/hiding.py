"""Keyed hashes, which stand for a forgotten run's values wherever they still have to be recognised."""

from __future__ import annotations

import re

from foreplan.errors import JournalError
from foreplan.journal.sql.database import Database

_HASH = re.compile(r"(?<=-)[0-9a-f]{10}(?![0-9a-z])")  # of a run's inputs, in its id


class Hiding(Database):
    _hiding_key: bytes | None = None

    def hide(self, text: str) -> str:
        return _keyed(self._hiding_key or self._checked_key(), text)

    def _checked_key(self) -> bytes:
        """The key, checked against the forgotten runs.

        With another, their calls would silently stop counting.
        """
        sql = "SELECT min(forgotten) FROM runs WHERE forgotten IS NOT NULL"
        if not (rows := self._query(sql)):
            return b""  # there is no journal, and reading creates none
        key = self.key()
        if rows[0][0] not in (None, _keyed(key, "")):
            raise JournalError(
                f"{self.place} has forgotten runs, and its key is not the one that they were hashed with\n"
                "  Without it, their calls could be repeated. Restore variables.key from a backup."
            )
        self._hiding_key = key
        return key

    def _hide_name(self, name: str) -> str:
        """A run's id or family, without the plain hash of its inputs, from which they could be guessed."""
        return _HASH.sub(lambda found: self.hide(found[0])[:10], name)


def _keyed(key: bytes, text: str) -> str:
    import hmac

    return hmac.new(key, b"forgotten\0" + text.encode(errors="surrogatepass"), "sha256").hexdigest()[:32]
