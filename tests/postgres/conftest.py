import os

import pytest
from support.network import Link
from support.replicas import FORKS, serve

from foreplan import Project


class Site:
    """One database, and the checkouts and processes that use it. Each checkout stands for a machine."""

    def __init__(self, server, folder):
        self.server, self.folder, self.database = server, folder, server.database()
        self.url, self.link = server.url(self.database), Link(server)
        self.linked = self.link.url(self.database)
        self.projects, self.processes = [], []

    def sql(self, statement):
        return self.server.sql(self.database, statement)

    def checkout(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def project(self, name="here", **options):
        self.projects.append(Project(self.checkout(name), **{"journal": self.url} | options))
        return self.projects[-1]

    def replica(self, name, call, *args, **options):
        """A process with the tools of `support.replicas`, which calls one method of its project."""
        options = {"journal": self.url, "lease": "1s"} | options
        process = FORKS.Process(
            target=serve, args=(self.checkout(name), dict(os.environ), options, call, args)
        )
        process.start()
        self.processes.append(process)
        return process


@pytest.fixture
def site(postgres, tmp_path):
    site = Site(postgres, tmp_path)
    yield site
    for process in site.processes:
        process.kill()
        process.join()
    site.link.heal()
    for project in site.projects:
        project.close()
    site.link.close()
