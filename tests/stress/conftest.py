import ctypes
import errno
import json
import resource
import subprocess
import sys
from contextlib import contextmanager

import pytest
from support.cli import Cli

MEMORY = 2 * 2**30
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


class Strained(Cli):
    """The program under a memory cap, and bound by file modes even if the tests run as root."""

    @contextmanager
    def start(self, *words, **options):
        prctl = ctypes.CDLL(None).prctl

        def confine():
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
            prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)  # fails, and is not needed, for any other user

        # The cap counts address space, of which glibc reserves 64 MiB for each thread.
        options["env"] = {"MALLOC_ARENA_MAX": "2"} | options.get("env", {})
        with super().start(*words, preexec_fn=confine, **options) as process:
            yield process

    def plan(self, name, *steps, **fields):
        return self.write(
            name, json.dumps({"title": "Strain", "on_failure": "stop", "steps": steps} | fields)
        )


@pytest.fixture
def cli(tmp_path):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a memory cap")
    (tmp_path / "project").mkdir()
    return Strained(tmp_path / "project")


class Disk:
    def __init__(self, folder):
        self.folder, self.filler = folder, folder / "filler"
        self.fill_command = f"cat /dev/zero >> '{self.filler}' || true"

    def fill(self):
        with pytest.raises(OSError) as caught, self.filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**16))
        assert caught.value.errno == errno.ENOSPC

    def free(self):
        self.filler.unlink()


@pytest.fixture
def disk(tmp_path):
    """A file system of 4 MiB."""
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=4m,mode=700", "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("filling a disk needs the right to mount a tmpfs")
    yield Disk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)
