"""What a release holds. The other tests run on the source tree, where a file left out is never missed."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build(folder, target):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", target], cwd=folder, check=True)
    (built,) = (folder / "dist").iterdir()
    return built


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_a_wheel_built_from_the_sdist_holds_every_file_of_the_package_and_nothing_stray(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    wanted = files(source / "src")
    (source / ".env").write_text("TOKEN=left in the checkout\n")

    with tarfile.open(build(source, "sdist")) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith((".env", ".pyc"))]
        sdist.extraction_filter = getattr(tarfile, "data_filter", None)
        sdist.extractall(tmp_path / "unpacked")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    with zipfile.ZipFile(build(unpacked, "wheel")) as wheel:
        held = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}

    assert held.keys() == wanted.keys()
    assert held == wanted
    assert {"foreplan/py.typed", "foreplan/web/static/index.html"} <= held.keys()
