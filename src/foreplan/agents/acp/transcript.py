"""What an ACP agent's updates add up to: its reply, its tool calls and its usage."""

from __future__ import annotations

from dataclasses import dataclass

from foreplan.agents.acp import known
from foreplan.agents.session import AgentSession
from foreplan.plan.model import Json


@dataclass(frozen=True)
class ToolCall:
    kind: str
    names: list[str]  # what the agent calls the tool
    paths: list[str]
    what: str  # for people


class Transcript(AgentSession):
    product = ""  # as the agent names itself
    steered = failed = False
    notice = ""  # the last message from the program itself, and not from its model
    denial = ""  # the last permission that was denied in this turn, in words
    spoke_since = False  # the model has said something since that denial

    def __post_init__(self) -> None:
        super().__post_init__()
        self._messages: dict[Json, list[str]] = {}  # since its last tool call: the chunks, by message
        self._calls: dict[Json, dict[str, Json]] = {}

    @property
    def reply(self) -> str:
        """The agent's text since its last tool call. Earlier text is narration, and goes only to the log."""
        texts = [_joined(chunks).strip() for chunks in self._messages.values()]
        if self.steered:  # an earlier one may have been written before the person's message
            texts = texts[-1:]
        return "\n\n".join(filter(None, texts)) or self.text

    def flush(self) -> None:
        for chunks in self._messages.values():
            self.log(_joined(chunks))
        self.text, self._messages = self.reply, {}

    def update(self, update: dict[str, Json]) -> None:
        self.failed |= known.is_failure(self.product, update)
        match update:
            case {"_meta": {"usage": dict(usage)}}:  # Qwen's way
                self.count({"usage": usage})
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self._said(text, update.get("messageId"))
            case {"sessionUpdate": "tool_call"}:
                self.answered, self.failed = True, False
                self.flush()
                self.log(self.call(update).what)
            case {"sessionUpdate": "tool_call_update"}:
                before = self.call({"toolCallId": update.get("toolCallId")}).what
                if (what := self.call(update).what) != before:
                    self.log(what)
            case {
                "sessionUpdate": "usage_update",
                "cost": {"amount": int(usd) | float(usd), "currency": "USD"},
            }:
                self.usd = self.since_resuming("usd", usd) or None  # 0 is what a model with no price costs

    def _said(self, text: str, message: Json) -> None:
        if known.is_notice(self.product, text, message):
            self.log(text)
            self.notice = text.strip()
            return
        self._messages.setdefault(message, []).append(text)
        if text.strip():
            self.answered, self.spoke_since, self.failed = True, True, False

    def call(self, news: dict[str, Json]) -> ToolCall:
        """A tool call as it now stands. Each message about it may hold only what has changed."""
        call = self._calls.setdefault(news.get("toolCallId"), {})
        call |= {key: value for key, value in news.items() if value and key != "rawOutput"}
        given = call["rawInput"] if isinstance(call.get("rawInput"), dict) else {}
        named = [it.get("path") for key in ("locations", "content") for it in objects(call.get(key))]
        named += [given.get(key) for key in ("path", "file_path", "filePath", "fileName")]
        paths = list(dict.fromkeys(it for it in named if it and isinstance(it, str)))
        kind, title = str(call.get("kind", "other")), str(call.get("title", "a tool"))
        name = known.tool_name(call)
        kind = known.KINDS.get(name, kind) if kind == "other" else kind
        # The title of a command or an edit is the model's to choose, so it cannot vouch for the tool.
        names = [name, title if kind == "other" else ""]
        unsaid = [path for path in paths if path.rpartition("/")[2] not in title]
        return ToolCall(kind, names, paths, " ".join([title, *unsaid]))

    def count(self, result: dict[str, Json]) -> None:
        """Take in the tokens of a turn."""
        usage = result.get("usage")
        if isinstance(usage, dict) and usage.get("totalTokens"):
            # Agents differ on whether their input includes the cached tokens, but not their total.
            received = usage.get("outputTokens") or 0
            counts = (usage["totalTokens"] - received, usage.get("cachedReadTokens") or 0, received)
            # Copilot reports a running total, which replaces the last. Others report each turn.
            self.tokens["" if self.product == known.COPILOT else str(len(self.tokens))] = counts


def objects(value: Json) -> list[dict[str, Json]]:
    """The JSON objects in a value that should be a list of them, but may be one, or anything."""
    return [it for it in (value if isinstance(value, list) else [value]) if isinstance(it, dict)]


def _joined(chunks: list[str]) -> str:
    """An agent in JavaScript may cut its text between the two halves of an emoji."""
    return "".join(chunks).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
