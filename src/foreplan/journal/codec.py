"""Events as JSON. SQLite keeps large ones in files beside the database, so that it stays quick to scan."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from pathlib import Path

from foreplan.core.events import KINDS, Event
from foreplan.plan import values

LARGEST_INLINE = 256 * 1024
_DEFAULTS = {
    kind: {field.name: field.default for field in dataclasses.fields(kind)} for kind in KINDS.values()
}


dumps, loads = values.encode, values.decode


def encode(event: Event, blobs: Path | None) -> str:
    defaults = _DEFAULTS[type(event)]
    body = dumps({name: value for name, value in vars(event).items() if value is not defaults[name]})
    return body if blobs is None or len(body) <= LARGEST_INLINE else f'"{_store(body.encode(), blobs)}"'


def decode(kind: str, body: str, blobs: Path | None) -> Event:
    fields = loads(body)
    if blobs is not None and isinstance(fields, str):
        fields = loads(read_blob(fields, blobs))
    if not fields.keys() <= _DEFAULTS[KINDS[kind]].keys():
        raise KeyError(kind)
    return KINDS[kind](**fields)


def read_blob(name: str, blobs: Path) -> bytes:
    data = (blobs / name).read_bytes()
    if _name(data) != name:
        raise ValueError(f"{blobs / name} has changed")
    return data


def _name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() + ".json"


def _store(data: bytes, blobs: Path) -> str:
    """On disk in full before the event that names it is committed."""
    blobs.mkdir(mode=0o700, exist_ok=True)
    name = _name(data)
    partial = blobs / "partial"  # an earlier event may name the same file. Writers take turns.
    with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(blobs / name)
    folder = os.open(blobs, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
    return name
