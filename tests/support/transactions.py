"""Watches every test for I/O that is done inside a transaction, and is not the journal's own.

Such I/O holds up every run that shares the journal.
"""

import os
import sys
import threading
from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import foreplan
from foreplan.journal.sqlite.database import Database
from foreplan.tools import files

PACKAGE = str(Path(foreplan.__file__).parent)
JOURNAL = os.path.join(PACKAGE, "journal", "")
# Python's audit events, and two of our own, since it has none for a look at a file's status.
IO = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.kill", "os.killpg"}
IO |= {"subprocess.Popen", "socket.connect", "time.sleep", "fcntl.flock", "os.stat", "os.lstat"}
# Once a tool's file is loaded, every import passes through these, whoever asked for it.
HOOKS = {files._import.__code__, files._import_module.__code__}

found = []
_inside = threading.local()


def _audit(event, args):
    if event not in IO or not getattr(_inside, "depth", 0):
        return
    frame, importing = sys._getframe(1), False
    while frame is not None and (frame.f_code in HOOKS or not frame.f_code.co_filename.startswith(PACKAGE)):
        importing |= frame.f_code.co_name == "_find_and_load"
        frame = frame.f_back
    if frame is None or (importing and "/tools/" not in frame.f_code.co_filename):
        return  # a test's own doing, or a module of ours that is imported late, once
    place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    while frame is not None:
        if frame.f_code.co_filename.startswith(JOURNAL):
            return
        frame = frame.f_back
    found.append(f"{event} {args[:1]} at {place}")


def watch():
    transaction = Database.transaction

    @contextmanager
    def watched(self):
        with transaction(self):
            _inside.depth = getattr(_inside, "depth", 0) + 1
            try:
                yield
            finally:
                _inside.depth -= 1

    Database.transaction = watched
    sys.addaudithook(_audit)


def announced(function):
    """`os.stat` or `os.lstat`, with an audit event."""

    @wraps(function)
    def call(*args, **options):
        sys.audit(f"os.{function.__name__}", *args)
        return function(*args, **options)

    return call
