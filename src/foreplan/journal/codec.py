"""Events as JSON. SQLite keeps large ones in files beside the database, so that it stays quick to scan."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path

import msgspec

from foreplan.core.events import KINDS, Event
from foreplan.plan import values

LARGEST_INLINE = 256 * 1024
_write = msgspec.json.Encoder().encode
_reader = cache(msgspec.json.Decoder)  # of one kind of event

dumps, loads = values.encode, values.decode


def encode(event: Event, blobs: Path | None) -> str:
    """The event as plain JSON if that reads back the same, else with types, as for a Decimal or a secret."""
    try:
        written = _write(event)
        body = written.decode() if _reader(type(event)).decode(written) == event else None
    except (TypeError, ValueError, OverflowError, msgspec.DecodeError):
        body = None
    body = body or dumps(msgspec.structs.asdict(event))
    return body if blobs is None or len(body) <= LARGEST_INLINE else f'"{_store(body.encode(), blobs)}"'


def decode(kind: str, body: str, blobs: Path | None) -> Event:
    fields = loads(body)
    if blobs is not None and isinstance(fields, str):
        fields = loads(read_blob(fields, blobs))
    try:
        return KINDS[kind](**fields)
    except TypeError:
        if isinstance(fields, dict) and fields.keys() - set(KINDS[kind].__struct_fields__):
            raise KeyError(kind) from None
        raise


def read_blob(name: str, blobs: Path) -> bytes:
    data = (blobs / name).read_bytes()
    if _name(data) != name:
        raise ValueError(f"{blobs / name} has changed")
    return data


def _name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() + ".json"


def _store(data: bytes, blobs: Path) -> str:
    """Write a large event's file and give its name. It is synced before the event's row is committed."""
    blobs.mkdir(mode=0o700, exist_ok=True)
    name = _name(data)
    # Write aside and rename, since an earlier event may name the same file. Writers take turns, so one name
    # will do.
    partial = blobs / "partial"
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
