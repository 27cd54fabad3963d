"""Foreplan's side of one ACP session. It needs only `initialize`, `session/new` and `session/prompt`.

Messages are read as plain JSON: agents depart from the schema, and a strict reading would drop their text.
"""

from __future__ import annotations

import asyncio
import json
import os
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from foreplan.agents.acp import known
from foreplan.agents.acp.transcript import Transcript, objects
from foreplan.agents.dialects import opencode
from foreplan.agents.faults import Trouble
from foreplan.agents.lending import SERVER, TOKEN
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json

GREETING = 120.0  # seconds for it to answer `initialize`; npx may have to download it
CANCEL_GRACE = 2.0
QUIET = 0.25  # updates may trail a response; after this many seconds with none, all are taken to have come
MOST_DENIED_TURNS = 20
SIGN_IN, INTERNAL = -32000, -32603


class Client(Transcript):
    greeted = ended = False
    version = ""
    counts_estimates = False  # as in `Budget`

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pipe = _Pipe(self)
        self._connection = Connection(self._handle, self._pipe)
        self._abilities: dict[str, Json] = {}
        self._turn: asyncio.Task[dict[str, Json]] | None = None
        self._cancelled = False
        self._updates = 0

    def hear(self, line: str) -> bool:
        """Take in a line of the program's output. An exception ends the program."""
        try:
            message = json.loads(line)
        except ValueError:
            message = None
        match message:
            case {"method": "session/update", "params": {"update": dict(update)} as params}:
                self._updates += 1
                # What comes before the prompt is history, and another session is a subagent's.
                if self._turn and params.get("sessionId") == self.id:
                    self.update(update)
                    if update.get("sessionUpdate") == "tool_call":  # a finished reply is paid for, so keep it
                        self.keep_to_budget()
            case {"method": "_auth/status_update", "params": {"authStatus": {"label": str(label)} as status}}:
                self.log(f"Paid for by: {label}")
                self.subscription = status.get("kind") == "account"
                self.dollars = None if self.subscription and not self.counts_estimates else self.dollars
            case {"type": "foreplan.retry"}:
                self.trouble = opencode.retry_trouble(message)
                self.hang_up()
            case {"id": int() | str(), "error": error} if error is not None and "method" not in message:
                self._pipe.incoming.put_nowait(message | {"error": _error(error)})
            case {"method": str()} | {"id": int() | str()}:
                self._pipe.incoming.put_nowait(message)
            case _:
                self.log(line)
        return False

    def hang_up(self) -> None:
        self._pipe.incoming.put_nowait(None)

    async def close(self) -> None:
        self.flush()
        await self._connection.close()

    async def converse(self, *, prompt: bool = True) -> None:
        """Leaves `ended` or `trouble` set, unless the program goes away or stays silent."""
        try:
            async with asyncio.timeout(GREETING):
                await self._greet()
            await self._open()
            if prompt:
                await self._prompt()
            else:
                self.ended = True
        except RequestError as error:
            self.trouble = _trouble(error)
        except (ConnectionError, TimeoutError):
            pass

    async def _ask(self, method: str, **params: Json) -> dict[str, Json]:
        return _object(await self._connection.send_request(method, params))

    async def _greet(self) -> None:
        # No files and no terminal are offered: they would be ours, and so outside the agent's sandbox.
        hello = await self._ask("initialize", protocolVersion=PROTOCOL_VERSION, clientCapabilities={})
        self.greeted = True
        if (version := hello.get("protocolVersion", PROTOCOL_VERSION)) != PROTOCOL_VERSION:
            raise ForeplanError(
                f"{self.name} speaks version {version} of ACP, and Foreplan version {PROTOCOL_VERSION}\n"
                "  Use a release of it that speaks that version."
            )
        about = _object(hello.get("agentInfo"))
        self.product, self.version = str(about.get("name", "")), str(about.get("version") or "")
        self._abilities = _object(hello.get("agentCapabilities")) | {"_meta": hello.get("_meta")}

    def _can(self, *path: str) -> bool:
        value: Json = self._abilities
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value is not None and value is not False  # an empty object is a yes

    async def _open(self) -> None:
        task = self.task
        where = {
            "cwd": os.path.abspath(task.place.folder),
            "mcpServers": self._servers(),
            "_meta": known.extensions(task),
        }
        if (opened := await self._resume(where)) is None:
            self.earlier, self.totals = {}, {}
            opened = await self._ask("session/new", **where)
            self.id = opened.get("sessionId", "")
        modes = _object(opened.get("modes"))
        mode = known.mode(task, [it.get("id", "") for it in objects(modes.get("availableModes"))])
        if mode and mode != modes.get("currentModeId"):
            await self._ask("session/set_mode", sessionId=self.id, modeId=mode)

    async def _resume(self, where: dict[str, Json]) -> dict[str, Json] | None:
        replays = not self._can("sessionCapabilities", "resume")
        if not self.earlier or (replays and not self._can("loadSession")):
            return None
        self.id = self.earlier["id"]
        try:
            opened = await self._ask(
                "session/load" if replays else "session/resume", sessionId=self.id, **where
            )
        except RequestError as error:
            self.log(f"Its earlier conversation cannot be resumed ({error}), so it starts afresh.")
            return None
        await self._quiet()
        return opened

    def _servers(self) -> list[Json]:
        if (loan := self.loan) is None or known.is_opencode(self.settings.acp):
            return []
        if self._can("mcpCapabilities", "http"):
            headers = [{"name": "Authorization", "value": f"Bearer {loan.token}"}]
            return [{"type": "http", "name": SERVER, "url": loan.url, "headers": headers}]
        program, *args = loan.bridge()
        return [
            {"name": SERVER, "command": program, "args": args, "env": [{"name": TOKEN, "value": loan.token}]}
        ]

    async def _prompt(self) -> None:
        if self._can("_meta", "steering", "supported"):
            self.task.trace.listen(self._steer)
        reason = await self._take_turn(self.brief())
        for _ in range(MOST_DENIED_TURNS):
            silent = reason == "end_turn" and not self.spoke_since
            if not self.denial or self.failed or not (silent or reason == "cancelled"):
                break
            # Some agents take a denial for a person's wish to speak, and stop.
            self.flush()
            self.text, denial, self.denial = "", self.denial, ""
            reason = await self._take_turn(f"{denial} Go on without it, as your brief says.")
        match reason:
            case _ if self.failed:
                self.trouble = Trouble(self.notice)
            case "refusal":
                self.trouble = Trouble(self.reply, ["refusal"], quoted=True)
            case "max_tokens" | "max_turn_requests" | "cancelled":
                self.trouble = Trouble(f"it was cut short: {reason}")
            case _:
                self.ended = True

    async def _take_turn(self, text: str) -> Json:
        """Send one prompt, wait for the turn to end, and give the reason why it stopped."""
        turn = self._turn = asyncio.create_task(
            self._ask("session/prompt", sessionId=self.id, prompt=_text(text))
        )
        try:
            result = await asyncio.shield(turn)
        except asyncio.CancelledError:
            await self._cancel(turn)
            raise
        self.count(result)
        await self._quiet()
        return result.get("stopReason")

    async def _steer(self, text: str) -> bool:
        """Hand a person's message to the turn that is under way."""
        if self._turn is None or self._turn.done():
            return False
        only_now = {"steering": {"idleBehavior": "promptRequired"}}  # or it would start a turn of its own
        result = await self._ask("_session/steering", sessionId=self.id, prompt=_text(text), _meta=only_now)
        self.steered |= (taken := result.get("outcome") == "injected")
        return taken

    async def _cancel(self, turn: asyncio.Task[dict[str, Json]]) -> None:
        """Ask the agent to end its turn, so that it reports its tokens and can be resumed."""
        self._cancelled = True
        with suppress(ConnectionError, RequestError, TimeoutError):
            await self._connection.send_notification("session/cancel", {"sessionId": self.id})
            self.count(await asyncio.wait_for(turn, CANCEL_GRACE))

    async def _quiet(self) -> None:
        seen = -1
        while seen != self._updates:
            seen = self._updates
            await asyncio.sleep(QUIET)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json:
        if method == "session/request_permission":
            return {"outcome": self._permit(params)}
        if not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def _permit(self, request: dict[str, Json]) -> dict[str, Json]:
        """Answer a request for permission. Never with "always", which the agent would keep after the step."""
        if not self._cancelled:
            call = self.call(_object(request.get("toolCall")))
            lent = self.loan is not None and any(map(self.loan.owns, call.names))
            refused = not lent and self.permissions.refusal(call.kind, call.paths, call.what)
            if refused:
                self.denial = self.task.trace.redact(f"{call.what} was denied: {refused}.")
                self.spoke_since = False
            for option in objects(request.get("options")):
                if option.get("kind") == ("reject_once" if refused else "allow_once"):
                    return {"outcome": "selected", "optionId": option.get("optionId")}
            if not refused:
                self.permissions.report(call.what, "it offered no way to allow that only once")
        return {"outcome": "cancelled"}


class _Pipe:
    """The ACP library's `Transport`. Ours starts the agent through `processes`, to find it after a crash."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.incoming: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

    async def send(self, message: dict[str, Any]) -> None:
        self._client.send(message)

    async def receive(self) -> dict[str, Any] | None:
        return await self.incoming.get()

    async def close(self) -> None:
        pass


def _object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _error(error: Json) -> dict[str, Json]:
    """An error in the shape that the ACP library needs. Some agents send only text, or a textual code."""
    if not isinstance(error, dict):
        return {"message": str(error)}
    return error if isinstance(error.get("code"), int) else error | {"code": INTERNAL}


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def _trouble(error: RequestError) -> Trouble:
    """Each agent has its own fields for the provider's error, so all of them are read."""
    data = error.data if isinstance(error.data, dict) else {"details": error.data}
    words = [str(error), *(str(data[key]) for key in ("message", "details") if data.get(key))]
    codes = [value for value in data.values() if isinstance(value, str)]
    status = error.code if 400 <= error.code < 600 else None
    return Trouble(": ".join(dict.fromkeys(words)), codes, 401 if error.code == SIGN_IN else status)
