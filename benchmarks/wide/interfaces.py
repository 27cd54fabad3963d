"""The same requests, as each interface takes them. One that lacks a method does not offer that request.

Each works in the current folder, on the plan in PLAN and its run, RUN. `run` and `resume` give the state in
which the run stopped.
"""

import asyncio
import ctypes
import gc
import io
import json
import os
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import httpx2
import mcp
import uvicorn
from anyio.from_thread import start_blocking_portal

from foreplan import Decision, Project, cli
from foreplan.mcp.server import server
from foreplan.web.server import application
from foreplan.web.state import ServerState

PLAN, RUN = "plans/job.md", "job"
PR_SET_CHILD_SUBREAPER = 36


class Person:
    """Says yes to everything, one prompt at a time, so that each answer has a turn of the engine."""

    def __init__(self):
        self._busy = asyncio.Lock()

    async def decide(self, prompt):
        async with self._busy:
            for _ in range(3):
                await asyncio.sleep(0)
            return Decision(True)


class Api(ExitStack):
    def open(self):
        self.project = self.enter_context(Project())

    def check(self):
        assert self.project.check(PLAN).ok

    def show(self):
        self.project.show(PLAN)

    def diff(self):
        self.project.diff(PLAN)

    def approve(self, target=PLAN):
        self.project.approve(target)

    def run(self):
        return self.project.run(PLAN).state

    def attend(self):
        self.project.approver = Person()
        return self.run()

    def resume(self):
        return self.project.resume(RUN).state

    def answer(self, step):
        self.project.answer(RUN, step, True)

    def answer_all(self, step):
        self.project.answer_all(self.project.gates(RUN, step), True)

    def signal(self, name):
        self.project.signal(RUN, name)

    def retry(self):
        return self.project.retry(RUN).state

    def redo(self, step):
        self.project.redo(RUN, step)

    def cancel(self):
        self.project.cancel(RUN)

    def undo(self):
        self.project.undo(RUN)

    def batch(self, rows):
        self.project.batch(PLAN, rows)

    def queue(self, goals):
        self.project.approver = Person()
        self.project.queue(Path(goals).read_text().splitlines())

    def import_(self, file):
        self.project.import_plan(file)

    def status(self):
        return self.project.status(RUN).state

    def log(self, step):
        self.project.log(RUN, step)

    def receipts(self):
        self.project.receipts(RUN)

    def report(self, *run):
        self.project.report(*run)

    def overview(self):
        self.project.overview(10)


class Cli(ExitStack):
    """Calls the command line's `main`, so that start-up hides no growth. scale.py times start-up."""

    def open(self):
        self.callback(gc.set_threshold, *gc.get_threshold())  # which `main` sets for its process

    def _call(self, *words):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as err:
            code = cli.main(words)
        assert code in (0, 1, 3), err.getvalue()
        return code

    def _state(self, *words):
        return {0: "done", 1: "failed", 3: "waiting"}[self._call(*words)]

    def check(self):
        assert self._call("check", PLAN) == 0

    def show(self):
        self._call("show", PLAN)

    def diff(self):
        self._call("diff", PLAN)

    def approve(self, target=PLAN):
        self._call("approve", target)

    def run(self):
        return self._state("run", PLAN)

    def resume(self):
        return self._state("resume", RUN)

    def answer(self, step):
        self._call("answer", RUN, step, "--yes")

    answer_all = answer

    def signal(self, name):
        self._call("signal", RUN, name)

    def retry(self):
        return self._state("retry", RUN)

    def redo(self, step):
        self._call("redo", RUN, step)

    def cancel(self):
        self._call("cancel", RUN)

    def undo(self):
        self._call("undo", RUN, "--yes")

    def batch(self, rows):
        self._call("run", PLAN, "--inputs", rows)

    def queue(self, goals):
        self._call("do", "--queue", goals, "--yes")

    def import_(self, file):
        self._call("import", file)

    def status(self):
        self._call("status", RUN)

    def log(self, step):
        self._call("log", RUN, step)

    def receipts(self):
        self._call("receipts", RUN)

    def report(self, *run):
        self._call("report", *run, "--html", "report.html")

    def overview(self):
        self._call("status")


class Page(ExitStack):
    """The page's server, over HTTP on loopback, asked as the page asks it. No browser draws the replies."""

    def open(self):
        portal = self.enter_context(start_blocking_portal())
        self._state = portal.call(ServerState, Project())
        app = application(self._state, "token")
        served = uvicorn.Server(uvicorn.Config(app, port=0, lifespan="off", log_level="error"))
        serving = portal.start_task_soon(served.serve)
        while not served.started:
            time.sleep(0.01)
        address = f"http://127.0.0.1:{served.servers[0].sockets[0].getsockname()[1]}/token"
        self._http = httpx2.Client(base_url=address, timeout=None, verify=False, trust_env=False)

        @self.callback
        def stop():
            self._http.close()
            portal.call(self._state.stop)
            served.should_exit = True
            serving.result()
            portal.call(self._state.close)

    def _get(self, name, **form):
        return self._http.get(f"/api/{name}", params=form).raise_for_status().json()

    def _post(self, name, **form):
        reply = self._http.post(f"/api/{name}", json=form)
        assert reply.is_success, reply.text

    def _news(self, until, **about):
        known = {}
        with self._http.stream("GET", "/events", params=about) as stream:
            for line in stream.iter_lines():
                if line.startswith("data:"):
                    known |= json.loads(line[5:])
                    assert not known["problem"], known["problem"]
                    if until(known):
                        return known
        raise AssertionError("the server ended the stream")

    def _stopped(self):
        return self._news(lambda run: not (run["live"] or run["here"]), run=RUN)

    def show(self):
        return self._get("review", path=PLAN)

    diff = show

    def approve(self, target=PLAN):
        about = {"path" if target == PLAN else "run": target}
        review = self._get("review", **about)
        self._post("approve", digest=review["digest"], snapshot=review["snapshot"], **about)

    def run(self):
        self._post("start", path=PLAN, digest=self.show()["digest"])
        return self.status()

    def resume(self):
        """The page resumes a run with each decision, so this only follows it."""
        return self.status()

    def answer(self, step):
        digest = next(prompt["digest"] for prompt in self._stopped()["prompts"] if prompt["id"] == step)
        self._post("answer", run=RUN, step=step, value=True, digest=digest)

    def cancel(self):
        self._post("cancel", run=RUN)
        self._stopped()

    def status(self):
        return self._stopped()["state"]

    def log(self, step):
        self._get("step", run=RUN, step=step)

    def receipts(self):
        self._get("receipts", run=RUN)

    def overview(self):
        self._news(lambda inbox: "runs" in inbox)


class Mcp(ExitStack):
    """The MCP server, and the SDK's client in the same process."""

    def open(self):
        self._portal = self.enter_context(start_blocking_portal())
        client = mcp.Client(server(Path.cwd()))
        self._client = self.enter_context(self._portal.wrap_async_context_manager(client))

    def _call(self, tool, **args):
        reply = self._portal.call(self._client.call_tool, tool, args)
        assert not reply.is_error, reply.content
        return reply.structured_content

    def check(self):
        assert self._call("check_plan", path=PLAN)["ok"]

    def show(self):
        self._call("show_plan", target=PLAN)

    diff = show

    def run(self):
        """The run gets a detached process. On Linux that is adopted, so that its time counts."""
        with suppress(AttributeError):
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._call("start_run", path=PLAN)
        while (state := self._call("follow_run", run=RUN, wait=600)["state"]) == "running":
            pass
        with suppress(ChildProcessError):
            os.wait()
        return state

    def status(self):
        return self._call("follow_run", run=RUN)["state"]

    def log(self, step):
        self._call("read_log", run=RUN, step=step)

    def overview(self):
        self._call("describe_project")


INTERFACES = {"api": Api, "cli": Cli, "page": Page, "mcp": Mcp}
