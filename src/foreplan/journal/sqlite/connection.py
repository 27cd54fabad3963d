"""A connection to SQLite that keeps its WAL, whatever else the process does with the files.

The connection comes from apsw, which brings its own SQLite. Python's SQLite may be older than 3.51.3,
and older versions have a race between processes that can damage a WAL database.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import apsw

IN_USE = {"-shm": 128, "": 0x40000002}  # in each file, a byte that SQLite keeps locked while it is open

_mutex = threading.RLock()
os.register_at_fork(before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_mutex.release)


class Connection(apsw.Connection):
    """Backs up SQLite's "in use" locks with locks that belong to a descriptor, and not to the process.

    A process loses SQLite's locks when it closes the file anywhere, as a tool that reads the whole project
    does. The next process would take itself for the only user, and delete the WAL from under this one.
    So would a tool that opens the journal with `sqlite3`, a second copy of SQLite in this process.
    For the same reason our descriptors are shared, and closed only after the last connection.
    """

    _users: ClassVar[Counter[object]] = Counter()
    _guards: ClassVar[dict[object, list[int]]] = {}
    _spares: ClassVar[dict[object, Connection]] = {}
    _file: object = None

    def __init__(self, path: Path, timeout: float) -> None:
        with _mutex:
            self._file = _identity(path)
            self._users[self._file] += 1
        super().__init__(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
        self.set_busy_timeout(int(timeout * 1000))

    @classmethod
    def take(cls, path: Path, timeout: float) -> Connection:
        with _mutex:
            return cls._spares.pop(_identity(path), None) or cls(path, timeout)

    def give_back(self) -> None:
        """Close the connection, or keep it as a spare while another is open: opening is slow."""
        with _mutex:
            if self._users[self._file] == 1 or self._spares.setdefault(self._file, self) is not self:
                self.close()

    @classmethod
    def close_spares(cls) -> None:
        with _mutex:
            while cls._spares:
                cls._spares.popitem()[1].close()

    def guard(self, path: Path) -> None:
        with _mutex, suppress(OSError):  # not every system has such locks
            guards = self._guards.setdefault(self._file, [])
            for suffix, byte in [] if guards else IN_USE.items():
                guards.append(os.open(f"{path.resolve()}{suffix}", os.O_RDONLY))
                _lock(guards[-1], fcntl.F_RDLCK, byte, 1)

    def close(self, force: bool = False) -> None:
        with _mutex:
            file, self._file = self._file, None
            if file is None:
                return
            for fd in self._guards.get(file, []) if self._users[file] == 1 else []:
                with suppress(OSError):
                    _lock(fd, fcntl.F_UNLCK, 0, 0)  # so that SQLite can fold the WAL into the database
            super().close(force)
            self._users[file] -= 1
            if not self._users[file]:
                del self._users[file]
                for fd in self._guards.pop(file, []):
                    os.close(fd)
            elif self._users[file] == 1 and (spare := self._spares.pop(file, None)):
                spare.close()

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():  # by then a stopped thread may hold the mutex
            with suppress(apsw.Error):
                self.close()


def _identity(path: Path) -> object:
    return (found := path.stat()).st_dev, found.st_ino


def _lock(fd: int, kind: int, start: int, length: int) -> None:
    if command := getattr(fcntl, "F_OFD_SETLK", None):
        linux, mac = ("hhqqi0q", kind, 0, start, length, 0), ("qqihh", start, length, 0, kind, 0)
        fcntl.fcntl(fd, command, struct.pack(*(mac if sys.platform == "darwin" else linux)))
