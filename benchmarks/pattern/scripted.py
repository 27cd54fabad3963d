"""A scripted model on loopback that plays each task's known solution, for counting calls and tokens.

It says nothing about success. A token is four characters of the tool definitions, the reply's schema, the
messages or the reply. Cached tokens are the longest prefix shared with an earlier request.
"""

import json
import os
import re
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from foreplan.planning.groups import expand

from .world import HISTORY, Args, Json, Task

REFERENCE = re.compile(r"(!?)(?:\{\{ )?steps\.(\w+)\.(\w+)(?: >= (\d+))?")
Calls = list[tuple[str, Args]]


def _steps(task: Task) -> list[Args]:
    return list(expand({"steps": list(task.solution)})[0]["steps"])


def _sources(step: Args) -> list[str]:
    return [*step.get("needs", ()), *(match[2] for match in REFERENCE.finditer(json.dumps(step)))]


def _value(text: Json, outputs: Args) -> Json:
    if not (match := isinstance(text, str) and REFERENCE.match(text)):
        return text
    value = outputs[match[2]][match[3]]
    return value >= int(match[4]) if match[4] else not value if match[1] else value


def react(task: Task, width: int | None) -> Generator[Calls, list[Json], None]:
    """A faultless reactive agent: each turn makes every call that is ready, up to `width`."""
    outputs: Args = {}  # by step; None if it was skipped
    unknown: set[str] = set()
    while True:
        ready = []
        for step in _steps(task):
            if step["id"] in outputs or not outputs.keys() >= {*_sources(step), *step.get("after", ())}:
                continue
            if any(outputs[id] is None for id in _sources(step)) or not _value(step["when"] or 1, outputs):
                outputs[step["id"]] = None
            else:
                ready.append(step)
        results = yield [
            (HISTORY, dict([next(iter(step["args"].items()))]))
            if step["id"] in unknown
            else (step["tool"], {name: _value(value, outputs) for name, value in step["args"].items()})
            for step in ready[:width]
        ]
        for step, result in zip(ready[:width], results, strict=True):
            error = result.get("error", "")
            if "look it up again" in error:
                del outputs[_sources({"args": step["args"]})[0]]
            elif "unknown" in error:
                unknown.add(step["id"])
            elif "try again" not in error:
                outputs[step["id"]] = result["done"][step["tool"]] if step["id"] in unknown else result


def revision(task: Task) -> Args:
    """Look the changed fact up again, and use the new value."""
    for tool, who in task.changes:
        lookup = next(s for s in _steps(task) if s["tool"] == tool and who in s["args"].values())
        id = lookup["id"]
        for step in _steps(task):
            if id in _sources({"args": step["args"]}):
                args = json.loads(json.dumps(step["args"]).replace(id, "again"))
                return {"steps": [lookup | {"id": "again"}, {"id": step["id"], "args": args}]}
    return {"steps": []}


class Script:
    def __init__(self, tasks: list[Task], width: int | None) -> None:
        self._tasks, self._width = tasks, width
        self._prompts: list[str] = []

    def answer(self, body: Args) -> Args:
        message = self._message(body)
        prompt = _text([body.get("tools"), body.get("response_format")]) + "".join(
            map(_said, body["messages"])
        )
        shared = (os.path.commonprefix([prompt, old]) for old in self._prompts)  # noqa: RUF071
        cached = max(map(len, shared), default=0)
        self._prompts.append(prompt)
        sent, written = len(prompt) // 4, len(_said(message)) // 4
        usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        return {
            "id": "scripted",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": cached // 4}},
        }

    def _message(self, body: Args) -> Args:
        messages = body["messages"]
        fields = body.get("response_format")
        last = messages[-1]["content"]
        if task := next((task for task in self._tasks if f"## Goal\n{task.goal}" in last), None):
            if "## Why it must change" in last:
                return {"content": json.dumps(revision(task))}
            if "## Tools" in last and not fields:
                plan = {"title": task.id, "goal": task.goal, "steps": task.solution}
                return {"content": json.dumps(plan)}
            self._agent = react(task, self._width)
            self._calls = next(self._agent)
        elif fields:
            self._calls = self._agent.send([json.loads(line)["result"] for line in last.splitlines()[1:]])
        else:
            self._calls = self._agent.send([json.loads(m["content"]) for m in messages[-len(self._calls) :]])
        if fields:
            return {"content": json.dumps({"calls": [{"tool": n, "args": a} for n, a in self._calls]})}
        calls = [
            {
                "id": f"c{len(messages)}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for n, (name, args) in enumerate(self._calls)
        ]
        return {"tool_calls": calls} if calls else {"content": "Done."}


def _text(parts: list[Json]) -> str:
    return "".join(json.dumps(part, separators=(",", ":")) for part in parts if part)


def _said(message: Args) -> str:
    return (message.get("content") or "") + _text(
        [call["function"] for call in message.get("tool_calls", ())]
    )


@contextmanager
def serve(script: Script) -> Iterator[str]:
    """Gives the base URL of an OpenAI-compatible server."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            # It cannot stream. Foreplan then asks again, and only that request is counted.
            data = json.dumps({} if body.get("stream") else script.answer(body)).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
