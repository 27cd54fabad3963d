"""One conversation with one model. The only module that imports pydantic-ai."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, SupportsFloat, cast

import pydantic_ai
from pydantic_ai import exceptions as faults
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from foreplan.agents.faults import Fault, Trouble
from foreplan.agents.kit import AgentTool
from foreplan.agents.protocol import Task, ask_for_json, named_key
from foreplan.core.config import AgentConfig
from foreplan.core.protocols import Usage
from foreplan.errors import Failed, ForeplanError, Retry
from foreplan.plan import values

pydantic_ai.BANNER_ENABLED = False  # or it prints one, and checks for updates

DROPPED = "[Dropped to make room in the context. Call the tool again if you need this.]"
SHORT = 200  # characters that are not worth dropping
PLAIN_HEADERS = {"accept", "accept-encoding", "content-length", "content-type", "host", "user-agent"}


@dataclass(frozen=True)
class Turn:
    text: str
    calls: list[tuple[str, str]]  # each tool's name, and its arguments as JSON text


def key_variable(settings: AgentConfig) -> str:
    provider = re.split("[-:]", settings.model or "")[0]
    return settings.api_key_env or f"{provider.upper()}_API_KEY"


@asynccontextmanager
async def converse(
    settings: AgentConfig, task: Task, tools: Mapping[str, AgentTool]
) -> AsyncIterator[Conversation]:
    async with AsyncExitStack() as stack:
        try:
            model = await asyncio.to_thread(_model, settings, stack)  # imports the provider's SDK
        except (faults.UserError, ImportError, TypeError, ValueError) as error:
            remedy = "Check its name under [roles] or [agents] in foreplan.toml."
            if isinstance(error, ImportError):
                remedy = "Install that beside Foreplan, or reach the provider through base_url."
            elif variable := re.search(r"[A-Z_]+_(KEY|TOKEN)\b", str(error)):
                error, remedy = ValueError("it needs a key"), f"Set {variable[0]}."
            raise ForeplanError(f"cannot use the model {settings.model}: {error}\n  {remedy}") from None
        yield Conversation(await stack.enter_async_context(model), settings, task, tools)


def _model(settings: AgentConfig, stack: AsyncExitStack) -> Model:
    name, key = settings.model or "", named_key(settings)
    if settings.base_url is None:
        if key is None:
            return infer_model(name)
        return infer_model(name, lambda provider: cast(Any, infer_provider_class(provider))(api_key=key))

    from openai import AsyncOpenAI, DefaultAsyncHttpxClient
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def scrub(request: Any) -> None:
        # The SDK fills headers from OPENAI_* variables, and those are for OpenAI alone.
        for header in set(request.headers) - PLAIN_HEADERS:
            del request.headers[header]
        if key and request.url.host == client.base_url.host:
            request.headers["authorization"] = f"Bearer {key}"

    http = DefaultAsyncHttpxClient(event_hooks={"request": [scrub]})
    client = AsyncOpenAI(base_url=settings.base_url, api_key="unused", http_client=http)
    stack.push_async_callback(client.close)
    return OpenAIChatModel(name.removeprefix("openai:"), provider=OpenAIProvider(openai_client=client))


class Conversation:
    def __init__(
        self, model: Model, settings: AgentConfig, task: Task, tools: Mapping[str, AgentTool]
    ) -> None:
        self._model, self._settings, self._task = model, settings, task
        self._tools = [
            ToolDefinition(
                name=name, description=t.description, parameters_json_schema=t.offered, strict=False
            )
            for name, t in tools.items()
        ]
        redact = task.trace.redact
        self._messages: list[ModelMessage] = []
        for question, answer in task.examples:
            self._messages.append(ModelRequest([UserPromptPart(redact(question))]))
            self._messages.append(ModelResponse([TextPart(redact(answer))]))
        self._messages.append(ModelRequest([UserPromptPart(redact(task.prompt))]))
        self._begun = False
        # A model may think for longer than a silent connection stays open. Anthropic's client streams anyway.
        self._streams = settings.base_url is None and model.system in ("openai", "azure")

        # Copied through JSON, since pydantic-ai empties a part of a schema that appears in it twice.
        self._schema = json.loads(values.dumps(task.schema or (settings.own_server and task.grammar) or {}))
        # Whether the API is to enforce the schema. Other APIs would forbid free-form arguments. And some
        # servers call no tool while they enforce one, which an agent that writes cannot do without.
        native = (
            self._schema.get("type") == "object"
            and type(model).__module__.startswith(("pydantic_ai.models.openai", "pydantic_ai.models.ollama"))
            and not task.writes
        )
        # (with tools, with a native schema), best first: a server may reject either, or the two together.
        self._shapes = [
            (with_tools, with_schema)
            for with_tools in dict.fromkeys([bool(tools), bool(task.writes)])
            for with_schema in dict.fromkeys([native, False])
        ]

    async def ask(self) -> Turn:
        """The model's next turn."""
        trace, name = self._task.trace, self._settings.model
        trace.afford()
        started = time.monotonic()
        response = await self._request()
        trace.spend(self._usage(response, time.monotonic() - started))
        stop = (response.provider_details or {}).get("finish_reason")
        if stop == "model_context_window_exceeded" and _make_room(self._messages):
            return await self.ask()
        if response.finish_reason == "content_filter":
            details = (response.provider_details or {}).get("refusal") or response.text
            raise Failed(f"{name} refused the task: {details or 'it gave no reason'}")
        if response.finish_reason in ("length", "error") or response.state != "complete":
            raise Retry(f"the reply of {name} was cut short")
        if self._tools and not self._shapes[0][0] and not self._begun:
            trace.note(f"{name} takes no tools, so it worked without reading the project")
        self._begun = True
        self._messages.append(response)
        calls = [(call.tool_name, call.args_as_json_str()) for call in response.tool_calls]
        return Turn((response.text or "").strip(), calls)

    def tell(self, results: Sequence[str]) -> None:
        """Give the results of the last turn's calls, in their order."""
        calls = zip(cast(ModelResponse, self._messages[-1]).tool_calls, results, strict=True)
        parts = [ToolReturnPart(call.tool_name, result, call.tool_call_id) for call, result in calls]
        self._messages.append(ModelRequest(parts))

    async def _request(self) -> ModelResponse:
        while True:
            try:
                return await self._send()
            except (faults.AgentRunError, faults.UserError) as error:
                fault = self._trouble(error).fault
                if fault == "context" and _make_room(self._messages):
                    self._task.trace.log("The context is full, so older tool results are dropped.")
                    continue
                if self._streams and not self._begun and isinstance(error, faults.ModelEmptyResponseError):
                    self._streams = False  # OPENAI_BASE_URL may name a server that cannot stream
                    continue
                if self._begun or len(self._shapes) == 1 or not _rejects_shape(error, fault):
                    raise self._failure(error) from error
                self._task.trace.log(f"asking in a simpler form, after: {self._said(error)}")
                del self._shapes[0]

    async def _send(self) -> ModelResponse:
        options: dict[str, Any] = {
            "model_settings": self._model_settings(),
            "model_request_parameters": self._parameters(*self._shapes[0]),
        }
        if not self._streams:
            return await model_request(self._model, self._messages, **options)
        async with model_request_stream(self._model, self._messages, **options) as stream:
            async for _ in stream:
                pass
        return stream.get()

    def _model_settings(self) -> ModelSettings:
        options: dict[str, Any] = {"max_retries": 0}  # retries are the engine's, where they show
        reasoning = self._settings.reasoning
        if self._settings.base_url:  # such a server may be very slow, so leave it to the step's deadline
            options |= {"timeout": 86_400} | ({"openai_reasoning_effort": reasoning} if reasoning else {})
        else:
            options |= {"cache": True, "timeout": 3600} | (
                {"thinking": reasoning != "none" and reasoning} if reasoning else {}
            )
        return cast(ModelSettings, options)

    def _parameters(self, with_tools: bool, with_schema: bool) -> ModelRequestParameters:
        task = self._task
        texts = [task.instructions, ask_for_json(task.schema) if task.schema and not with_schema else ""]
        return ModelRequestParameters(
            instruction_parts=[InstructionPart(task.trace.redact("\n\n".join(texts).strip()))]
            if any(texts)
            else [],
            function_tools=self._tools if with_tools else [],
            output_mode="native" if with_schema else "text",
            output_object=OutputObjectDefinition(self._schema, "reply", strict=False)
            if with_schema
            else None,
        )

    def _usage(self, response: ModelResponse, seconds: float) -> Usage:
        usage = response.usage
        cost: SupportsFloat | None = usage.cost
        if price := self._settings.price:
            cost = price.of(usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)
        elif cost is None and self._settings.base_url is None:  # another server's prices are its own
            try:
                cost = response.cost().total_price
            except (LookupError, ValueError):  # no price, or no count of tokens
                cost = None
        return Usage(
            role=self._task.role,
            model=self._settings.model or "",
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cache_read_tokens,
            output_tokens=usage.output_tokens,
            usd=None if cost is None else float(cost),
            seconds=seconds,
        )

    def _said(self, error: Exception) -> str:
        body = getattr(error, "body", None)
        body = body.get("error", body) if isinstance(body, dict) else body
        text = str((body.get("message") if isinstance(body, dict) else body) or error)
        status = f"HTTP {error.status_code}: " if isinstance(error, faults.ModelHTTPError) else ""
        return status + self._task.trace.redact(text)[:500]

    def _trouble(self, error: Exception) -> Trouble:
        codes = [kind.__name__ for kind in type(error).__mro__]  # pydantic-ai's own reading of it
        message = f"{self._said(error)} {getattr(error, 'body', '')}".replace("'", '"')
        status = error.status_code if isinstance(error, faults.ModelHTTPError) else None
        return Trouble(message, codes, status, getattr(error, "retry_after", None))

    def _failure(self, error: Exception) -> Exception:
        settings = self._settings
        name = f"{settings.model} at {settings.base_url}" if settings.base_url else str(settings.model)
        sign_in = f"Check the key in {key_variable(settings)}."
        if settings.base_url and not settings.api_key_env:
            sign_in = "Set api_key_env for this agent in foreplan.toml to the variable that holds its key."
        return self._trouble(error).error(name, self._said(error), sign_in)


def _rejects_shape(error: Exception, fault: Fault) -> bool:
    """Whether the same request might work without its tools or its schema."""
    if fault not in ("model", "transient"):
        return False
    if isinstance(error, faults.ModelNotFoundError | faults.ModelServerError):  # how some servers say it
        return re.search("tool|response_format|schema|grammar", str(error.body), re.I) is not None
    return isinstance(error, faults.ModelRequestRejectedError | faults.UserError)


def _make_room(messages: Sequence[ModelMessage]) -> bool:
    """Drop the older half of the tools' arguments and results. False if there is nothing left to drop.

    It is done seldom and in bulk, since each change to the history invalidates the provider's cache.
    """
    parts = [part for message in messages for part in message.parts]
    sized = [(part, len(str(part.content))) for part in parts if isinstance(part, ToolReturnPart)]
    calls = {it.tool_call_id: it for it in parts if isinstance(it, ToolCallPart)}
    sized = [(part, size + len(calls[part.tool_call_id].args_as_json_str())) for part, size in sized]
    sized = [(part, size) for part, size in sized if size > 2 * SHORT and part.content != DROPPED]
    excess = sum(size for _, size in sized) / 2
    for part, size in sized:
        if excess <= 0:
            break
        part.content, excess = DROPPED, excess - size
        call = calls[part.tool_call_id]
        if len(arguments := call.args_as_json_str()) > SHORT:
            call.args = {"dropped": f"{arguments[:SHORT]}…"}
    return bool(sized)
