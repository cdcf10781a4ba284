"""A capability for pydantic-ai agents."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Self, TypeAlias

from pydantic_ai import FunctionToolset, RunContext, Tool
from pydantic_ai import messages as m
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_json

from foldline import AsyncCompactor, Exchange
from foldline.integrations import mirror
from foldline.integrations.mirror import Mirror, numbered, overflow_is, own_errors, text_block
from foldline.messages.message import Json, Usage
from foldline.providers import FORMATS
from foldline.store import Store, default_location, recall_tool

__all__ = ["Foldline"]

_CHAT = FORMATS["chat"]
_BINDS_THINKING = {"anthropic", "bedrock"}
_Call: TypeAlias = Callable[
    [list[ModelMessage], ModelSettings | None, ModelRequestParameters], Awaitable[Any]
]


class Foldline(AbstractCapability[Any]):
    """Keeps each model request inside the window. The run's messages keep the whole history.

    The options are those of `foldline.Compactor`. `recall=False` leaves out the recall tool.
    It serves `run`, `run_sync` and `run_stream`.
    """

    def __init__(
        self, *, store: str | Path | Store | None = None, recall: bool = True, **options: Any
    ) -> None:
        self.compactor = AsyncCompactor(store=store or default_location(), **options)
        self._offers_recall = recall
        self._latest_request: Json = {"messages": []}

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """Each run has its own latest request, which is all that its recall can reach."""
        return copy(self)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not self._offers_recall:
            return None
        tool = recall_tool("chat")["function"]
        return FunctionToolset(
            [Tool.from_schema(self._recall, tool["name"], tool["description"], tool["parameters"])]
        )

    def get_wrapper_model(self, model: Model) -> Model:
        return _CompactingModel(model, self)

    async def _recall(self, **arguments: Any) -> str:
        return await self.compactor.answer_recall(self._latest_request, arguments, format="chat")

    async def _exchange(
        self,
        call: _Call,
        model: Model,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> Exchange:
        history = _MirroredRun(messages, parameters)
        own_limit = {**(model.settings or {}), **(settings or {})}.get("max_tokens")
        request = {**history.request, "model": model.model_name, "max_tokens": own_limit}
        self._latest_request = request

        def limited(limit: int | None) -> ModelSettings | None:
            return {**(settings or {}), "max_tokens": limit} if limit else settings

        async def forward(view: Json) -> Any:
            sent = messages if view is request else history.restore(view)
            with overflow_is(ModelContextWindowExceededError):
                return await call(sent, limited(_CHAT.output_limit(view)), parameters)

        async def send(body: Json) -> Json:
            warm = mirror.continues_the_conversation(body)
            offered = parameters if warm else ModelRequestParameters()
            # No lower than the agent's own limit, which may have to hold a thinking budget.
            limit = max(_CHAT.output_limit(each) or 0 for each in (body, request))
            with overflow_is(ModelContextWindowExceededError):
                reply = await model.request(history.restore(body), limited(limit), offered)
            return _read_summary(reply)

        with own_errors():
            return await self.compactor.exchange(
                request, forward, send=send, format="chat", window=model.context_window
            )


class _CompactingModel(WrapperModel):
    """A capability's hooks may call the model only once, and an overflow needs a second try."""

    def __init__(self, wrapped: Model, capability: Foldline) -> None:
        super().__init__(wrapped)
        self._exchange = capability._exchange

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        exchange = await self._exchange(
            self.wrapped.request, self.wrapped, messages, model_settings, model_request_parameters
        )
        response: ModelResponse = exchange.response
        exchange.observe(_usage(response.usage))
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with AsyncExitStack() as stack:

            async def open_stream(messages: Any, settings: Any, parameters: Any) -> Any:
                opening = self.wrapped.request_stream(messages, settings, parameters, run_context)
                return await stack.enter_async_context(opening)

            exchange = await self._exchange(
                open_stream, self.wrapped, messages, model_settings, model_request_parameters
            )
            yield exchange.response
            exchange.observe(_usage(exchange.response.usage))


def _usage(usage: RequestUsage) -> Usage | None:
    if not usage.input_tokens:
        return None
    return Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)


class _MirroredRun:
    """A response is one message in the mirror. A request is one for each of its parts."""

    def __init__(self, messages: list[ModelMessage], parameters: ModelRequestParameters) -> None:
        # The model takes its instructions from `parameters`. They are shown only to be weighed.
        text = "\n\n".join(part.content for part in parameters.instruction_parts or ())
        self._instructions = m.SystemPromptPart(text)
        pieces: list[Any] = [self._instructions] if text else []
        for message in messages:
            pieces += message.parts if isinstance(message, m.ModelRequest) else [message]
        self._mirror = Mirror(pieces, numbered(map(_show, pieces)))
        requests = (message for message in messages if isinstance(message, m.ModelRequest))
        self._requests = {id(part): request for request in requests for part in request.parts}
        free = parameters.output_mode == "text" and not parameters.native_tools
        self.request: Json = {
            "messages": self._mirror.messages,
            "tools": list(map(_show_tool, [*parameters.function_tools, *parameters.output_tools])),
            "tool_choice": "auto" if free else "required",
        }

    def restore(self, body: Json) -> list[ModelMessage]:
        pieces = [p for p in self._mirror.restore(body, _build) if p is not self._instructions]
        messages: list[ModelMessage] = []
        for replies, run in groupby(pieces, lambda piece: isinstance(piece, ModelResponse)):
            parts = list(run)
            messages += parts if replies else [self._request_of(parts)]
        return messages

    def _request_of(self, parts: list[Any]) -> m.ModelRequest:
        original = self._requests.get(id(parts[-1]))
        if original is None:
            return m.ModelRequest(parts)
        return original if original.parts == parts else replace(original, parts=parts)


def _read_summary(reply: ModelResponse) -> Json:
    return mirror.summary_reply(
        reply.text or "",
        called=bool(reply.tool_calls),
        cut_off=reply.finish_reason in ("length", "error"),
        refused=reply.finish_reason == "content_filter",
    )


def _show_tool(tool: Any) -> Json:
    function = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": {**function, "parameters": tool.parameters_json_schema}}


def _show(piece: Any) -> Json:
    match piece:
        case ModelResponse():
            thinking = [part for part in piece.parts if isinstance(part, m.ThinkingPart)]
            return mirror.reply_message(
                numbered(map(_show_item, _items(piece))),
                [(c.tool_call_id, c.tool_name, c.args or {}) for c in piece.tool_calls],
                "".join(part.content for part in thinking),
                bound=any(part.provider_name in _BINDS_THINKING for part in thinking),
            )
        case m.ToolReturnPart():
            failed = piece.outcome != "success"
            shown = mirror.result_message(piece.tool_call_id, _content(piece), failed=failed)
            return {**shown, "denied": True} if piece.outcome == "denied" else shown
        case m.UserPromptPart():
            return {"role": "user", "content": _content(piece)}
        case m.RetryFeedbackPart():
            return {"role": "user", "content": piece.model_response()}
        case m.SystemPromptPart():
            return {"role": "system", "content": piece.content}
        case _:
            # Lasting state, such as tools that were revealed. System messages outlive a compaction.
            return {"role": "system", "content": to_json(piece, fallback=str).decode()}


def _content(part: m.UserPromptPart | m.ToolReturnPart) -> Any:
    plain = isinstance(part.content, str)
    return part.content if plain else numbered(map(_show_item, _items(part)))


def _items(piece: Any) -> Sequence[Any]:
    """What a piece holds, calls and reasoning aside."""
    match piece:
        case ModelResponse():
            return [p for p in piece.parts if not isinstance(p, m.ToolCallPart | m.ThinkingPart)]
        case m.ToolReturnPart():
            return [piece.model_response_str(wrap_if_error=False), *piece.files]
        case m.UserPromptPart() if not isinstance(piece.content, str):
            # A cache point moves from turn to turn, and is no part of what was said.
            return [item for item in piece.content if not isinstance(item, m.CachePoint)]
        case _:
            return []


def _show_item(item: Any) -> Json:
    match item:
        case str():
            return text_block(item)
        case m.TextPart() | m.TextContent():
            return text_block(item.content)
        case m.FilePart():
            return _show_item(item.content)
        case m.BinaryContent():
            return mirror.media_block(item.media_type, base64=item.base64)
        case m.ImageUrl() | m.VideoUrl() | m.AudioUrl() | m.DocumentUrl():
            return mirror.media_block(item.kind.removesuffix("-url"), name=item.url)
        case _:
            return {"type": "other", "item": to_json(item, bytes_mode="base64").decode()}


def _build(message: Json, original: Any) -> Any:
    items = mirror.restore_content(message["content"], _items(original))
    content: Any = items[0] if len(items) == 1 and isinstance(items[0], str) else items or ""
    match message["role"]:
        case "assistant":
            return _build_reply(message, items, original or ModelResponse([]))
        case "tool":
            # The engine answers a call that was left open, and that answer has no original.
            answered = original or m.ToolReturnPart("unknown", "", outcome="interrupted")
            return replace(answered, content=content, tool_call_id=message["tool_call_id"])
        case "system":
            return m.SystemPromptPart(content)
        case _:
            return m.UserPromptPart(content)


def _build_reply(message: Json, items: list[Any], original: ModelResponse) -> ModelResponse:
    """A changed reply goes without its reasoning, and without the ids that tie it to that."""
    parts = [m.TextPart(item) if isinstance(item, str) else item for item in items]
    calls = _CHAT.read(message).calls
    parts += [
        replace(old, args=new.arguments, tool_call_id=new.id, id=None)
        for old, new in zip(original.tool_calls, calls, strict=True)
    ]
    return replace(original, parts=parts)
