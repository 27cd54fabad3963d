"""A real `foreplan serve` in a project of its own, and a real Chromium."""

import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from urllib.parse import urlencode, urlsplit

import pytest
from support.cli import PATIENCE, until

from foreplan import Project

TOOLS = """
import time
from pathlib import Path
from foreplan import tool

@tool(effect="read")
def echo(value: object) -> object:
    return value

@tool(effect="read")
def wait_for(file: str) -> bool:
    while not Path(file).exists():
        time.sleep(0.02)
    return True

@tool
def send(to: object) -> str:
    with open("sent", "a") as sent:
        print(to, file=sent)
    return "sent"

@tool
def lose() -> str:
    raise ConnectionError("the line dropped")
"""
# It prints the plan that the test has left for it.
PLANNER = '[roles]\nplanner = "scripted"\n[agents.scripted]\ncommand = ["cat", "reply.txt"]\n'
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Served:
    def __init__(self, root):
        self.root = root
        self.write("tools.py", TOOLS)
        self.configure()
        command = [sys.executable, "-c", "import sys, foreplan.cli; sys.exit(foreplan.cli.main())", "serve"]
        self.command = command
        self.process = subprocess.Popen(
            command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        self.port, self.token = urlsplit(self.address).port, self.address.partition("token=")[2]

    def write(self, name, text):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.root / "draft"
        draft.write_text(textwrap.dedent(text))
        draft.replace(file)

    def configure(self, text="", planner=False):
        self.write("foreplan.toml", f'tools = ["tools.py"]\n{text}\n{PLANNER * planner}')

    def plan(self, steps, name="job", head="", file=None):
        text = f"# The {name}\n\n{textwrap.dedent(head)}\n\n## Steps\n\n{textwrap.dedent(steps)}"
        self.write(file or f"plans/{name}.md", text)
        return f"plans/{name}.md"

    def foreplan(self, *words):
        """A command of its own, beside the server."""
        return subprocess.run([*self.command[:-1], *words], cwd=self.root, capture_output=True, text=True)

    def request(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers
        finally:
            connection.close()

    def get(self, name, **query):
        return json.loads(self.request(f"/{self.token}/api/{name}?{urlencode(query)}")[1])

    def post(self, name, **body):
        return json.loads(self.request(f"/{self.token}/api/{name}", json.dumps(body))[1])

    def news(self, **query):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request("GET", f"/{self.token}/events?{urlencode(query)}")
            for line in connection.getresponse():
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])
        finally:
            connection.close()

    def start(self, path="plans/job.md", **more):
        review = self.get("review", path=path)
        assert self.post("approve", path=path, digest=review["digest"], snapshot=review["snapshot"]) is None
        started = self.post("start", path=path, digest=review["digest"], **more)
        assert "run" in started, started
        return started["run"]

    def status(self, run="job"):
        with Project(self.root) as project:
            return project.status(run)

    until = staticmethod(until)

    def reaches(self, state, run="job"):
        self.until(lambda: self.status(run).state == state)
        return self.status(run)

    def sent(self):
        return (self.root / "sent").read_text().split() if (self.root / "sent").exists() else []

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.communicate(timeout=PATIENCE)[1]
        finally:
            self.process.kill()


@pytest.fixture
def served(tmp_path):
    server = Served(tmp_path / "project")
    yield server
    if server.process.returncode is None:
        assert "Traceback" not in server.stop()


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright is open, its thread can start no other event loop."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)(
            "chromium is not on PATH"
        )
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield opened
        opened.close()


@pytest.fixture
def page(browser, served):
    """Fails the test on any script error, breach of the content policy, or request to another host."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.context.close()
    assert faults == []
