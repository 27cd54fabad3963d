import os
import pwd

import pytest
from support.cli import Cli

from foreplan import Project, cli


class Shop:
    """A project on either store, for the API and for the command line in this process."""

    def __init__(self, folder, capsys, server=None):
        self.folder, self.server, self._capsys, self._opened = folder, server, capsys, []
        self.database = server.database() if server else None
        self.me = "postgres" if server else pwd.getpwuid(os.getuid()).pw_name

    def open(self, **options):
        self._opened.append(Project(self.folder, **options))
        return self._opened[-1]

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def __call__(self, *words, code=0):
        """What the command printed. With --json, only its document."""
        if "--json" in words:  # which takes over the process's stdout
            return Cli(self.folder)(*words, code=code).json
        self._capsys.readouterr()
        ended = cli.main([str(word) for word in words])
        out, err = self._capsys.readouterr()
        assert ended == code, out + err
        return " ".join((out + err).split())

    def close(self):
        for project in self._opened:
            project.close()


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path, monkeypatch, capsys):
    """Tests that do not depend on the store narrow this to one."""
    (folder := tmp_path / "shop").mkdir()
    monkeypatch.chdir(folder)
    shop = Shop(folder, capsys, request.getfixturevalue("postgres") if request.param == "postgres" else None)
    if shop.server:
        monkeypatch.setenv("FOREPLAN_JOURNAL", shop.server.url(shop.database))
    yield shop
    shop.close()
