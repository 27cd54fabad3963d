"""A scripted model server on loopback: OpenAI Responses, Chat Completions, Anthropic Messages and Gemini.

The script is a list with one reply for each request, or a function from a `Request` to a reply:

    with ModelServer([Call("read_file", path="a.txt"), "It says hello."]) as server:
        (project / "foreplan.toml").write_text(server.toml())   # every role uses the server
        Roster(server.config())                                 # the same, in Python
        ...
    assert "hello" in server.requests[1].results[0]

    ModelServer(lambda request: {"ok": True} if "review" in request.text else "Done.")

A reply is one of:

    "text"                              the final text
    {"a": 1} or [1]                     the same, as JSON
    Call("tool", path="a.txt")          a tool call
    Reply("text", stop="length")        cut short; also stop="refusal", calls=[...] and token counts
    Error(429, retry_after=30)          an HTTP error, in the provider's shape

Each reply reports 100 input tokens, of which 40 were cached, and 10 output tokens. A function runs
in the request's own thread, so it may block to hold a reply back. If it raises, or a list runs out,
the client gets a 418 and leaving the `with` block fails the test. `server.script` may be replaced at
any time, and `server.env()` points the providers' own clients at the server.
"""

import json
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from foreplan.core.config import Config

KEY = "scripted-key"
APIS = {"/responses": "responses", "/chat/completions": "chat", "/messages": "anthropic"}
APIS |= {":generateContent": "gemini", ":streamGenerateContent": "gemini"}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Call:
    def __init__(self, name, /, **args):
        self.name, self.args = name, args
        self.namespace = None  # the Responses API can group tools


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    stop: str = "end"  # or "length", "refusal"
    input_tokens: int = 100  # includes the cached ones
    cached_tokens: int = 40
    output_tokens: int = 10


@dataclass
class Error:
    status: int
    message: str = "scripted error"
    retry_after: float | None = None
    code: str | None = None
    headers: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)  # further fields of the error object


@dataclass
class Request:
    api: str  # "responses", "chat", "anthropic" or "gemini"
    headers: dict  # names in lower case
    body: dict = field(repr=False)

    @property
    def turns(self):
        """The conversation as (role, text): "system", "user", "assistant" or "tool"."""
        system = self.body.get("system") or self.body.get("instructions")
        turns = [("system", _text(system))] if system else []
        items = self.body.get("messages") or self.body.get("input") or []
        for content in self.body.get("contents") or []:
            turns += [
                ("tool", json.dumps(p["functionResponse"]))
                for p in content["parts"]
                if "functionResponse" in p
            ]
            if text := _text(content["parts"]):
                turns.append((content["role"].replace("model", "assistant"), text))
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            content = item.get("content")
            if item.get("type", "").endswith("_call_output"):
                turns.append(("tool", _text(item["output"])))
            elif "role" in item:
                blocks = content if isinstance(content, list) else []
                turns += [("tool", _text(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
                if _text(content) or item["role"] == "tool":
                    turns.append((item["role"].replace("developer", "system"), _text(content)))
        return turns

    @property
    def text(self):
        """All that the model was told."""
        return "\n".join(text for _, text in self.turns)

    @property
    def prompt(self):
        """The user's last turn."""
        return [text for role, text in self.turns if role == "user"][-1]

    @property
    def results(self):
        """What the tool calls so far gave."""
        return [text for role, text in self.turns if role == "tool"]

    @property
    def tools(self):
        """The names of the tools on offer."""
        tools = [
            it for tool in self.body.get("tools") or [] for it in tool.get("functionDeclarations", [tool])
        ]
        return [tool.get("function", tool).get("name") for tool in tools]

    @property
    def schema(self):
        """The JSON Schema asked for through the API's own structured output, if any."""
        holder = self.body.get("text") or self.body.get("output_config") or {}
        shape = self.body.get("response_format", {}).get("json_schema") or holder.get("format") or {}
        return shape.get("schema")


class ModelServer:
    def __init__(self, script=()):
        self.script = script
        self.requests = []
        self._faults = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        self._http.handle_error = lambda *_: None  # a cancelled client hangs up
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.base_url = f"{self.url}/v1"

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script = script if callable(script) else list(script)

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._http.shutdown()
        self._http.server_close()
        if self._faults and kind is None:
            raise self._faults[0]

    def toml(self):
        """Tables for foreplan.toml that give every role to the built-in agent, on this server."""
        agent = f'[agents.scripted]\nmodel = "openai:scripted"\nbase_url = "{self.base_url}"\n'
        return f'[roles]\nplanner = "scripted"\n\n{agent}'

    def config(self, **settings):
        agents = {"scripted": {"model": "openai:scripted", "base_url": self.base_url}}
        return Config.model_validate({"roles": {"planner": "scripted"}, "agents": agents, **settings})

    def env(self):
        """Variables that bring "openai:MODEL" and "anthropic:MODEL" here."""
        urls = {"OPENAI_BASE_URL": self.base_url, "ANTHROPIC_BASE_URL": self.url}
        return {**urls, "OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}

    def _answer(self, request):
        try:
            with self._lock:
                self.requests.append(request)
                script = self.script
                assert callable(script) or script, f"the script has no reply {len(self.requests)}"
                reply = script if callable(script) else script.pop(0)
            reply = reply(request) if callable(reply) else reply
        except Exception as fault:
            self._faults.append(fault)
            return Error(418, f"the test's script failed: {fault!r}")
        if isinstance(reply, Reply | Error):
            return reply
        if isinstance(reply, Call):
            return Reply(calls=[reply])
        return Reply(reply if isinstance(reply, str) else json.dumps(reply))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        if api is None:
            return self.send_error(404)
        request = Request(api, {k.lower(): v for k, v in self.headers.items()}, json.loads(data))
        reply = self.server.answer(request)
        if isinstance(reply, Error):
            kind = ERROR_TYPES.get(reply.status, "api_error")
            error = {
                "type": kind,
                "code": reply.code or (reply.status if api == "gemini" else None),
                "message": reply.message,
                **reply.details,
            }
            wait = {} if reply.retry_after is None else {"retry-after": str(reply.retry_after)}
            body = json.dumps({"type": "error", "error": error})
            return self._send(reply.status, "application/json", body, wait | reply.headers)
        speak = {"responses": _responses, "chat": _chat, "anthropic": _anthropic, "gemini": _gemini}[api]
        whole, events = speak(reply, request.body.get("model", ""))
        if not (request.body.get("stream") or ":stream" in path):
            return self._send(200, "application/json", json.dumps(whole))
        lines = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}" for e in events]
        lines += ["data: [DONE]"] if api == "chat" else []
        return self._send(200, "text/event-stream", "\n\n".join(lines) + "\n\n")

    def _send(self, status, kind, body, headers=None):
        data = body.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def _text(content):
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:16]}"


def _chat(reply, model):
    message = {"role": "assistant", "refusal" if reply.stop == "refusal" else "content": reply.text or None}
    if reply.calls:
        functions = [{"name": call.name, "arguments": json.dumps(call.args)} for call in reply.calls]
        message["tool_calls"] = [
            {"index": index, "id": _id("call"), "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
    finish = "length" if reply.stop == "length" else "tool_calls" if reply.calls else "stop"
    usage = {
        "prompt_tokens": reply.input_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    head = {"id": _id("chatcmpl"), "created": 1_798_000_000, "model": model}
    chunk = {**head, "object": "chat.completion.chunk"}
    choice = {"index": 0, "finish_reason": finish}
    whole = {**head, "object": "chat.completion", "choices": [{**choice, "message": message}], "usage": usage}
    return whole, [
        {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {**chunk, "choices": [{**choice, "delta": {}}], "usage": usage},
    ]


def _responses(reply, model):
    head = {"id": _id("resp"), "object": "response", "created_at": 1_798_000_000, "model": model}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    items = []

    def add(item, empty, delta):
        item["status"] = "completed"
        at = {"output_index": len(items)}
        events.append({"type": "response.output_item.added", **at, "item": item | empty})
        events.append({**delta, **at, "item_id": item["id"], "content_index": 0})
        events.append({"type": "response.output_item.done", **at, "item": item})
        items.append(item)

    if reply.text:
        kind, key = ("refusal", "refusal") if reply.stop == "refusal" else ("output_text", "text")
        content = [{"type": kind, key: reply.text, "annotations": []}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
        add(item, {"content": []}, {"type": f"response.{kind}.delta", "delta": reply.text})
    for call in reply.calls:
        args = json.dumps(call.args)
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": call.name}
        item |= {"namespace": call.namespace} if call.namespace else {}
        delta = {"type": "response.function_call_arguments.delta", "delta": args}
        add(item | {"arguments": args}, {"arguments": ""}, delta)
    usage = {
        "input_tokens": reply.input_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens": reply.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    if reply.stop == "length":
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _gemini(reply, model):
    parts = [{"text": reply.text}] * bool(reply.text)
    parts += [{"functionCall": {"name": call.name, "args": call.args}} for call in reply.calls]
    finish = {"length": "MAX_TOKENS", "refusal": "SAFETY", "end": "STOP"}[reply.stop]
    usage = {
        "promptTokenCount": reply.input_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": reply.output_tokens,
        "totalTokenCount": reply.input_tokens + reply.output_tokens,
    }
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    whole = {"candidates": [candidate], "usageMetadata": usage}
    return whole, [whole]


def _anthropic(reply, model):
    usage = {
        "input_tokens": reply.input_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": reply.output_tokens,
    }
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model, "usage": usage}
    events = [{"type": "message_start", "message": {**head, "content": [], "stop_reason": None}}]
    blocks = []

    def add(block, empty, delta):
        events.append({"type": "content_block_start", "index": len(blocks), "content_block": block | empty})
        events.append({"type": "content_block_delta", "index": len(blocks), "delta": delta})
        events.append({"type": "content_block_stop", "index": len(blocks)})
        blocks.append(block)

    if reply.text:
        add({"type": "text", "text": reply.text}, {"text": ""}, {"type": "text_delta", "text": reply.text})
    for call in reply.calls:
        block = {"type": "tool_use", "id": _id("toolu"), "name": call.name, "input": call.args}
        add(block, {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call.args)})
    reasons = {"length": "max_tokens", "refusal": "refusal", "end": "tool_use" if reply.calls else "end_turn"}
    stop = {"stop_reason": reasons[reply.stop], "stop_sequence": None}
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**head, **stop, "content": blocks}, events
