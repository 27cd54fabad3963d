"""The address of a Postgres journal: where it is set, and what it stands for."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from foreplan.core.config import Config
from foreplan.errors import ForeplanError
from foreplan.settings.environments import PASSWORD, references

VARIABLE = "FOREPLAN_JOURNAL"
SHORTEST_LEASE = 1
_SCHEMES = ("postgresql://", "postgres://")
_FORM = 'Write it like "postgresql://foreplan:${DB_PASSWORD}@db.example.com/shop".'
_LOGIN = re.compile(r"(?<=://)[^/]*@|(?<=password=)[^&#]*")
# As libpq reads it. Where that would take a part of a password for the host or the port, this does not match.
_HOST = r"(?:\[[^]]*\]|[^:@/?,=]*)(?::\d*)?"
_URL = re.compile(
    rf"\w+://(?:[^@/]*@)?+(?P<server>{_HOST}(?:,{_HOST})*(?:/[^@?]*)?)(?:\?(?P<options>.*))?", re.S
)


def problems(config: Config) -> Iterator[tuple[tuple[str, ...], str, str]]:
    """No message shows the address, which may hold a password."""
    if config.journal is not None and not config.journal.startswith((*_SCHEMES, "${")):
        yield ("journal",), '"journal" is not a Postgres URL', f"{_FORM} For SQLite, leave it out."
    with suppress(ValueError):  # which is reported as for any duration
        if config.lease_seconds < SHORTEST_LEASE:
            yield ("lease",), '"lease" is too short', f'Make it "{SHORTEST_LEASE}s" or more.'


def variables(config: Config) -> list[str]:
    """Those that hold the journal's address, or its login."""
    written = _as_written(config)
    names = [name for name in references(written) if name not in ("USER", "LOGNAME", "HOME")]
    return [VARIABLE, *names, *(["PGPASSWORD"] if written else [])]


def sockets(config: Config) -> list[Path]:
    """Those of the journal's server, if it is on this machine. They usually ask for no password."""
    from urllib.parse import parse_qs, unquote, urlsplit

    if not (written := os.environ.get(VARIABLE) or config.journal):
        return []
    url = urlsplit(address(written)[0])
    options = {name: given[-1] for name, given in parse_qs(url.query).items()}
    found = []
    for server in url.netloc.rpartition("@")[2].split(","):
        host, _, port = server.rpartition(":") if re.search(r":\d*$", server) else (server, "", "")
        host = options.get("host") or unquote(host) or os.environ.get("PGHOST", "")
        name = f".s.PGSQL.{options.get('port') or port or os.environ.get('PGPORT') or 5432}"
        if host.startswith("/"):
            found.append(Path(host, name))
        elif host in ("", "localhost", "127.0.0.1", "[::1]"):
            found += (Path(folder, name) for folder in ("/run/postgresql", "/tmp"))
    return found


def passwords(config: Config) -> list[str]:
    """The variables from which the address takes a password."""
    return list(filter(PASSWORD.fullmatch, references(_as_written(config))))


def _as_written(config: Config) -> str:
    """Both places that may hold the address: the one that is overridden still has a login."""
    return (config.journal or "") + os.environ.get(VARIABLE, "")


def address(written: str) -> tuple[str, str]:
    """The URL, with each `${NAME}` filled in, and the project's name: what follows a "#"."""
    from urllib.parse import quote, unquote

    written, _, project = written.strip().partition("#")
    for name in references(written):
        if not (value := os.environ.get(name)):
            raise ForeplanError(
                f"the journal's address needs {name}, which is not set\n  Set it, and try again."
            )
        # A password is given as it is, whatever a URL would make of its characters.
        written = _LOGIN.sub(lambda login: login[0].replace(f"${{{name}}}", quote(value, "")), written)  # noqa: B023
        written = written.replace(f"${{{name}}}", value)
    if not written.startswith(_SCHEMES):
        raise ForeplanError(f'the address in "journal" or {VARIABLE} is not a Postgres URL\n  {_FORM}')
    if "@" in project or not _URL.fullmatch(written):
        raise ForeplanError(
            'the journal\'s address has a port that is no number, or a password that has a "#", a "/" or an '
            f'"@"\n  {_FORM}'
        )
    return written, unquote(project)


def shown(url: str) -> str:
    """The server and the database of a URL that `address` has given, with no login."""
    from urllib.parse import parse_qs, unquote

    parts = _URL.fullmatch(url)
    assert parts is not None
    server, options = parts["server"], parse_qs(parts["options"] or "")
    host = "".join(options.get("host", ())) if server.startswith("/") else ""
    return f"postgresql://{host}{unquote(server)}"
