import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.cli import Cli


class Example(Cli):
    def sql(self, database, statement):
        with closing(sqlite3.connect(self.folder / database, timeout=60)) as db, db:
            return db.execute(statement).fetchall()

    def configure(self, text):
        path = self.folder / "foreplan.toml"
        path.write_text(f"{path.read_text()}\n{text}")


@pytest.fixture
def repository():
    return Path(__file__).parents[2]


@pytest.fixture
def cli(tmp_path):
    return Example(tmp_path)


@pytest.fixture
def example(cli, repository):
    """Copies an example into the folder of `cli`."""
    return lambda name: shutil.copytree(repository / "examples" / name, cli.folder, dirs_exist_ok=True)


@pytest.fixture
def shop_server(postgres, monkeypatch):
    """The server for the migration example, which names its own databases."""
    monkeypatch.setenv("PGHOST", str(postgres.folder))
    monkeypatch.setenv("PGUSER", "postgres")
    monkeypatch.setenv("PATH", f"{postgres.bin}{os.pathsep}{os.environ['PATH']}")
    yield postgres
    for name in ("shop_staging", "shop_production"):
        postgres.sql("postgres", f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
