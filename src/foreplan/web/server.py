"""The routes, and the server's life from its first request to Ctrl-C."""

from __future__ import annotations

import asyncio
import secrets
import signal
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from foreplan import Project
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.web import actions, shipping, steering, watch
from foreplan.web.forms import Form
from foreplan.web.guard import Guard
from foreplan.web.inbox import InboxFeed
from foreplan.web.state import ServerState

LONGEST_PAUSE = 5.0  # seconds between two looks for news
STATIC = Path(__file__).with_name("static")
_ALL: tuple[Callable[[ServerState, Form], Awaitable[Json]], ...] = (
    *actions.ACTIONS,
    *steering.ACTIONS,
    *shipping.ACTIONS,
)
ACTIONS = {action.__name__: action for action in _ALL}


def application(state: ServerState, token: str) -> ASGIApp:
    watches = watch.Watches(state)
    readers: dict[str, Callable[[Form], Json]] = {
        "review": lambda form: actions.review(state, form),
        "step": lambda form: watches.get(form.run).step(form.step),
        "receipts": lambda form: watches.get(form.run).receipts(),
        "undo": lambda form: steering.preview_undo(state, form),
    }

    def reply(value: Json, status: int = 200) -> Response:
        return Response(values.dumps(value), status, media_type="application/json")

    async def page(request: Request) -> Response:
        return HTMLResponse((STATIC / "index.html").read_text(encoding="utf-8").replace("{token}", token))

    async def api(request: Request) -> Response:
        name = request.path_params["name"]
        try:
            if request.method == "POST" and name in ACTIONS:
                form = Form.model_validate_json(await request.body())
                with state.in_use():
                    return reply(await ACTIONS[name](state, form))
            if request.method == "GET" and name in readers:
                form = Form.model_validate(dict(request.query_params))
                return await state.in_thread(lambda: reply(readers[name](form)))
        except ValidationError as error:
            return reply({"error": f"the request is malformed: {error.errors()[0]['msg']}"}, 400)
        except (ForeplanError, OSError) as error:
            return reply(
                {"error": state.explain(error), "recorded": isinstance(error, steering.NotResumed)}, 409
            )
        except asyncio.CancelledError:
            if not state.closing:
                raise
            return reply({"error": "the server was stopped"}, 503)
        raise HTTPException(404)

    async def events(request: Request) -> Response:
        run = request.query_params.get("run")
        if run is None:
            return EventSourceResponse(_stream(state, lambda: InboxFeed(state), 0.7))
        return EventSourceResponse(_stream(state, lambda: watch.RunFeed(state, watches.get(run)), 0.25))

    inner = [
        Route("/events", events),
        Route("/api/{name}", api, methods=["GET", "POST"]),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    return Guard(Starlette(routes=[Route("/", page), Mount(f"/{token}", routes=inner)]), token)


async def _stream(
    state: ServerState, make: Callable[[], InboxFeed | watch.RunFeed], pause: float
) -> AsyncIterator[dict[str, Json]]:
    """Polling the journal shows runs alike, whichever process drives them."""
    feed, told = None, dict[str, str]()

    def look() -> tuple[str, float]:
        """What is new, and the processor time that it took to find."""
        nonlocal feed
        began = time.thread_time()
        news: dict[str, Json] = {"problem": None}
        try:
            state.current()
        except ForeplanError as error:
            news["problem"] = state.explain(error)
        news["outdated"] = state.outdated()
        try:
            feed = feed or make()
            news |= feed.read()
        except (ForeplanError, OSError) as error:
            news["problem"] = state.explain(error)
        # Deltas are news even when they repeat. Any other field is sent only if it has changed.
        texts = {name: values.dumps(value) for name, value in news.items()}
        fresh = {name: text for name, text in texts.items() if name in watch.DELTAS or told.get(name) != text}
        told.update(fresh)
        return ",".join(f'"{name}":{text}' for name, text in fresh.items()), time.thread_time() - began

    cost = 0.0
    while not state.closing:
        earlier, (fields, cost) = cost, await state.in_thread(look)
        if fields:
            yield {"data": f"{{{fields}}}", "retry": 1000}
        # Each look at a busy run goes over all its steps. That gets a tenth of the time, so that an engine in
        # this process keeps the rest. One slow look alone, such as the first, is no reason to wait.
        await asyncio.sleep(max(pause, min(9 * min(earlier, cost), LONGEST_PAUSE)))


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # `serve` handles signals itself, to interrupt the runs first


async def serve(
    project: Project, port: int, ready: Callable[[str], None], tell: Callable[[str], None]
) -> None:
    """Returns after a signal, once every run that was started here has been interrupted."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        message = f"cannot listen on port {port}: {str(error.strerror).partition(' (')[0].lower()}"
        raise ForeplanError(f"{message}\n  Choose another, or leave out --port for any free one.") from None
    state, token = ServerState(project), secrets.token_urlsafe(24)
    config = uvicorn.Config(
        application(state, token),
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    server = _Server(config)

    def stop() -> None:
        if state.driving and not state.closing:
            tell(f"Interrupting {', '.join(state.driving)}. Calls that must not be cut off finish first.")
            tell("Press Ctrl-C again to cut them off. Go on later with: foreplan resume --all")
        state.stop()
        server.should_exit = True

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
    ready(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
    waking = asyncio.create_task(state.resume_when_due())
    try:
        await server.serve([listener])
    finally:
        waking.cancel()
        if not state.closing:
            state.stop()
        await state.close()
