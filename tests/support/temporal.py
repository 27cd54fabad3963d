"""A real Temporal server on loopback, and real workers and coordinators as processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from support import repos
from support.network import free_port

from foreplan import Project
from foreplan.core.views import StepResult


def program():
    """The server's program, or why tests that need it cannot run."""
    path = Path(os.environ.get("FOREPLAN_TEST_TEMPORAL", ""), "bin/temporal").absolute()
    if not (os.environ.get("FOREPLAN_TEST_TEMPORAL") and path.exists()):
        raise LookupError("run .ci/install-temporal DIR, and set FOREPLAN_TEST_TEMPORAL=DIR")
    if find_spec("temporalio") is None:
        raise LookupError("the temporal extra is not installed")
    return path


def until(condition, patience=90):
    deadline, pause = time.monotonic() + patience, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause := min(pause * 1.2, 0.25))  # a look at a run costs CPU that its processes need
    return value


class Process:
    def __init__(self, command, folder, log, env=None):
        self.log = Path(log)
        with self.log.open("wb") as file:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

    @property
    def said(self):
        return self.log.read_text()

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        return self.popen.wait(120)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.wait()


def foreplan(folder, log, *args, env=None):
    return Process([sys.executable, "-m", "foreplan", *args], folder, log, env)


def serving(worker):
    until(lambda: "Serving" in worker.said or worker.popen.poll() is not None)
    assert "Serving" in worker.said, worker.said
    return worker


class Server:
    """It keeps its port and its database when it is killed and started again."""

    def __init__(self, folder, *settings):
        self.program, self.folder, self.port = program(), Path(folder), free_port()
        self.address, self.process = f"127.0.0.1:{self.port}", None
        self.settings = ["frontend.enableServerVersionCheck=false", *settings]

    def start(self):
        command = [self.program, "server", "start-dev", "--headless"]
        command += ["--ip", "127.0.0.1", "--port", self.port]
        command += ["--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"]
        command += [part for setting in self.settings for part in ("--dynamic-config-value", setting)]
        self.process = Process(command, self.folder, self.folder / "temporal.log", {"HOME": str(self.folder)})
        until(lambda: f":{self.port}" in self.process.said or self.process.popen.poll() is not None)
        assert self.process.popen.poll() is None, self.process.said
        return self

    def kill(self):
        if self.process:
            self.process.kill()

    def _ask(self, method, request, **fields):
        from temporalio.api.workflowservice import v1
        from temporalio.service import ConnectConfig, ServiceClient

        async def ask():
            service = (await ServiceClient.connect(ConnectConfig(self.address))).workflow_service
            return await getattr(service, method)(getattr(v1, request)(namespace="default", **fields))

        return asyncio.run(ask())

    def _ids(self, queue):
        query = f"TaskQueue = '{queue}'"
        found = self._ask("list_activity_executions", "ListActivityExecutionsRequest", query=query)
        return [activity.activity_id for activity in found.executions]

    def payloads(self, queue):
        """All that it keeps of a queue's activities, as text."""
        whole = {"include_input": True, "include_outcome": True, "include_heartbeat_details": True}
        describe = partial(self._ask, "describe_activity_execution", "DescribeActivityExecutionRequest")
        return "".join(str(describe(activity_id=id, **whole)) for id in self._ids(queue))

    def take(self, queue):
        """Take an activity as a worker does, and do nothing with it."""
        poll = partial(self._ask, "poll_activity_task_queue", "PollActivityTaskQueueRequest")
        until(lambda: poll(task_queue={"name": queue}).task_token)

    def forget(self, queue):
        """Delete a queue's activities, as the end of their retention does."""
        for id in until(lambda: self._ids(queue)):
            self._ask("delete_activity_execution", "DeleteActivityExecutionRequest", activity_id=id)
        until(lambda: not self._ids(queue))


class Link:
    """The network between a client and the server: it can be cut, and can speak TLS to the client."""

    def __init__(self, server, tls=None):
        self.cut, self.streams = False, []  # what each connection sent
        self._server, self._loop = server, asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(asyncio.start_server(self._join, "127.0.0.1", ssl=tls))
        self.address = f"127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def _join(self, reader, writer):
        back, onward = await asyncio.open_connection("127.0.0.1", self._server.port)
        self.streams.append(sent := bytearray())
        await asyncio.gather(self._pump(reader, onward, sent), self._pump(back, writer, bytearray()))

    async def _pump(self, reader, writer, kept):
        with suppress(OSError), closing(writer):
            while (data := await reader.read(65536)) and not self.cut:
                kept += data
                writer.write(data)

    def kill(self):
        async def end():
            self._listener.close()
            for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


TOOLS = """
import os, pathlib, time
from foreplan import ABSENT, Blocked, Context, Failed, Retry, tool

WORLD = pathlib.Path({world!r})

def mark(line):
    with (WORLD / "effects").open("a") as file:
        file.write(line + "\\n")

def pause(name):
    (WORLD / f"{{name}}.new").write_text(str(os.getpid()))
    (WORLD / f"{{name}}.new").replace(WORLD / f"{{name}}.at")
    while (WORLD / f"{{name}}.gate").exists():
        time.sleep(0.02)

def paid(name: str):
    mark(f"probe {{name}}")
    return name if f"pay {{name}}" in (WORLD / "effects").read_text().splitlines() else ABSENT

def refund(name: str, output):
    mark(f"refund {{output}}")

@tool(probe=paid, undo=refund)
def pay(name: str, early: bool = True):
    if early:
        mark(f"pay {{name}}")
    pause(name)
    if not early:
        mark(f"pay {{name}}")
    return name

@tool
def send(name: str):
    mark(f"send {{name}}")
    pause(name)
    return name

@tool(effect="read")
def echo(ctx: Context, value=None, name: str = "echo"):
    pause(name)
    return value

@tool(effect="read")
def where(ctx: Context):
    ctx.log("looking")
    return {{"folder": os.getcwd(), "key": ctx.key, "run": ctx.run, "attempt": ctx.attempt}}

@tool
def throw(kind: str):
    raise {{"retry": Retry("later", after=7), "failed": Failed("no"), "blocked": Blocked("wall")}}.get(
        kind, KeyError("oops")
    )
"""


class Site:
    """A coordinator and its workers, each in a folder and a home of its own.

    `world` stands for all that lies outside them: it records effects, and holds steps at gates. The
    lease is long, so that a busy machine loses no attempt, unless a test is to wait for it to run out.
    """

    def __init__(self, folder, server, path, settings="", git=False, lease="2m"):
        self.folder, self.server, self.queue = folder, server, f"q-{os.urandom(4).hex()}"
        self.world, self.root, self.running = folder / "world", folder / "coordinator", []
        self.env = {"PATH": path, "LANG": "C.UTF-8", "FOREPLAN_MODEL": "none", "GIT_CONFIG_NOSYSTEM": "1"}
        self.world.mkdir()
        (self.world / "effects").touch()
        config = f'tools = ["tools.py"]\n{settings}\n[temporal]\naddress = "{server.address}"\n'
        config += f'queue = "{self.queue}"\nlease = "{lease}"\nremote = "origin"\n'
        self.files = {"foreplan.toml": config, "tools.py": TOOLS.format(world=str(self.world))}
        self.git = git
        if git:
            repos.make_repo(folder / "seed", self.files)
            repos.git(folder, "clone", "-q", "--bare", "seed", "remote.git")
        self.copy("coordinator")

    def copy(self, name):
        if not (self.folder / name).exists():
            if self.git:
                repos.git(self.folder, "clone", "-q", "--no-local", "remote.git", name)
            else:
                repos.write(self.folder / name, self.files)
        return self.folder / name

    def edit(self, name, file, old, new):
        text = (path := self.copy(name) / file).read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def start(self, name, *args):
        (home := self.folder / f"{name}-home").mkdir(exist_ok=True)
        log = self.folder / f"{name}-{len(self.running)}.log"
        self.running.append(
            process := foreplan(self.copy(name), log, *args, env=self.env | {"HOME": str(home)})
        )
        return process

    def worker(self, name, *args):
        return serving(self.start(name, "worker", *args))

    def run(self, *steps, **fields):
        """Start a coordinator on the run "plan". With no steps, it goes on with that run."""
        if steps:
            (self.root / "plan.json").write_text(json.dumps({"title": "Test", "steps": steps, **fields}))
        return self.start("coordinator", "run", "plan.json", "--yes")

    def status(self, step=None):
        with Project(self.root) as project:
            if not project.runs():
                return StepResult(id=step)
            return project.status("plan").steps[step] if step else project.status("plan")

    def gate(self, *names):
        for name in names:
            (self.world / f"{name}.gate").touch()

    def open(self, name):
        (self.world / f"{name}.gate").unlink()

    def reached(self, name):
        """The id of the process that has come to this gate."""
        until((path := self.world / f"{name}.at").exists)
        pid = int(path.read_text())
        path.unlink()
        return pid

    def pause(self, name, pid="$$"):
        """A shell command that waits at a gate."""
        at = self.world / name
        return f"echo {pid} >{at}.new; mv {at}.new {at}.at; while [ -e {at}.gate ]; do sleep 0.1; done"

    def mark(self, line):
        return f"echo {line} >>{self.world}/effects"

    @property
    def effects(self):
        return (self.world / "effects").read_text().splitlines()

    def kill(self):
        for process in self.running:
            process.kill()
            print(f"--- {process.log.name}\n{process.said[-3000:]}")
