"""An *overlay* is a throwaway Python environment that sees the user's packages, and takes new installs."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from foreplan.workspace import files


def python_on(path: str) -> str | None:
    return shutil.which("python", path=path) or shutil.which("python3", path=path)


def make(folder: Path, path: str) -> bool:
    """Make an overlay for the Python on `path`. False unless that is in a virtual or conda environment."""
    if (python := python_on(path)) is None:
        return False
    programs = Path(python).absolute().parent
    under, real = programs.parent, Path(python).resolve()
    sites = sorted({site.resolve() for site in under.glob("lib/python*/site-packages")})
    if (under / "conda-meta").is_dir():
        settings = f"home = {real.parent}\ninclude-system-site-packages = true\n"
    else:
        settings = files.text(under / "pyvenv.cfg")
    if not (settings and sites):
        return False
    (folder / "bin").mkdir(parents=True)
    (folder / "pyvenv.cfg").write_bytes(os.fsencode(settings))
    for site in sites:
        (own := folder / "lib" / site.parent.name / "site-packages").mkdir(parents=True, exist_ok=True)
        # "~" sorts last, so that an editable install made here wins over the user's.
        (own / "~user.pth").write_text(f"import site; site.addsitedir({str(site)!a})\n")
    for program in programs.iterdir():
        if re.fullmatch(r"python[\d.]*", program.name):
            (folder / "bin" / program.name).symlink_to(real)
        elif _is_script(program, programs):
            # A script such as pip names the user's Python in its first line, so run it with the overlay's.
            command = shlex.join([str(folder / "bin" / Path(python).name), str(program)])
            (launcher := folder / "bin" / program.name).write_bytes(
                os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
            )
            launcher.chmod(0o755)
    return True


def _is_script(program: Path, programs: Path) -> bool:
    try:
        with program.open("rb") as file:
            start = b"".join(file.read(1024).splitlines()[:2])  # a long or odd path goes on the second line
    except OSError:
        return False
    return start.startswith(b"#!") and os.fsencode(programs / "python") in start
