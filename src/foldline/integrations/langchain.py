"""A middleware for LangChain's `create_agent` and for deepagents."""

from collections.abc import Awaitable, Callable
from itertools import compress, count, repeat
from operator import ne
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, NamedTuple

from cachetools import LRUCache
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from foldline import AsyncCompactor, Compactor, Exchange
from foldline.http.bodies import encode
from foldline.integrations import mirror
from foldline.integrations.mirror import Mirror, numbered, overflow_is, own_errors, text_block
from foldline.messages.message import Json, Usage
from foldline.messages.values import as_text, snapshot
from foldline.providers import FORMATS
from foldline.store import RECALL_TOOL, Store, default_location
from foldline.store.tool import DESCRIPTION, PARAMETERS

__all__ = ["FoldlineMiddleware"]

_CHAT = FORMATS["chat"]
# A summary must not appear in the agent's stream, and may outlive the step that asked for it.
_UNOBSERVED: RunnableConfig = {"callbacks": [], "tags": ["nostream"], "run_name": "foldline"}
# Block types by provider. A reply's calls stand in `tool_calls` too.
_CALLS = {"tool_call", "tool_use", "function_call", "custom_tool_call", "invalid_tool_call"}
_THINKING = {"thinking", "redacted_thinking", "reasoning_content"}
_REASONING = _THINKING | {"reasoning"}
_MEDIA = {"image", "audio", "video", "file"}
_ENDING_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = {"length", "max_tokens", "incomplete", "model_context_window_exceeded"}
_REFUSED = {"refusal", "content_filter", "safety"}
_SHOWN_FIELDS = (
    "content",
    "tool_calls",
    "invalid_tool_calls",
    "type",
    "tool_call_id",
    "status",
    "name",
)
_MIRRORED_BYTES, _BYTES_A_MESSAGE = 32 * 2**20, 800


class FoldlineMiddleware(AgentMiddleware[Any, Any]):
    """Keeps each model request inside the window. The agent's state keeps the whole history.

    The options are those of `foldline.Compactor`. `recall=False` leaves out the recall tool.
    It serves `invoke`, `stream` and their async forms, has an `.async_compactor` beside its
    `.compactor`, and keeps up to 32 MB of histories in memory.
    """

    def __init__(
        self, *, store: str | Path | Store | None = None, recall: bool = True, **options: Any
    ) -> None:
        self.compactor = Compactor(store=store or default_location(), **options)
        self.async_compactor = AsyncCompactor(store=self.compactor.store, **options)
        self.tools = [_recall_tool(self.compactor)] if recall else []
        self._mirrors = _Mirrors()

    @property
    def name(self) -> str:
        """deepagents replaces its own summarising middleware with the one of this name."""
        return "SummarizationMiddleware"

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        call = _ModelCall(request, self._mirrors)

        def forward(view: Json) -> ModelResponse[Any]:
            with overflow_is(ContextOverflowError):
                return handler(call.restore(view))

        def send(body: Json) -> Json:
            with overflow_is(ContextOverflowError):
                return call.summarizer(body).invoke(body, _UNOBSERVED)

        with own_errors():
            return _observed(self.compactor.exchange(call.body, forward, send=send, **call.facts))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        call = _ModelCall(request, self._mirrors)

        async def forward(view: Json) -> ModelResponse[Any]:
            with overflow_is(ContextOverflowError):
                return await handler(call.restore(view))

        async def send(body: Json) -> Json:
            with overflow_is(ContextOverflowError):
                return await call.summarizer(body).ainvoke(body, _UNOBSERVED)

        with own_errors():
            exchange = self.async_compactor.exchange(call.body, forward, send=send, **call.facts)
            return _observed(await exchange)


class _Mirrored(NamedTuple):
    columns: list[list[Any]]
    """A private copy of each of `_SHOWN_FIELDS`, so that comparing shows an edit in place."""
    messages: list[Json]
    size: int


class _Mirrors:
    """Mirrors only what has changed in a conversation since its last request."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._last: LRUCache[Any, _Mirrored] = LRUCache(_MIRRORED_BYTES, lambda last: last.size)

    def show(self, messages: list[AnyMessage], start: int) -> list[Json]:
        key = start, *((first.id, hash(first.text)) for first in messages[:1])
        with self._lock:
            last = self._last.pop(key, _Mirrored([[] for _ in _SHOWN_FIELDS], [], 0))
        # Column by column, no Python code runs for a message that is unchanged.
        fields = [message.__dict__ for message in messages]
        columns = [list(map(dict.get, fields, repeat(name))) for name in _SHOWN_FIELDS]
        same = min(map(_shared, columns, last.columns))
        try:
            copies = snapshot([column[same:] for column in columns])
        except (AttributeError, TypeError, RecursionError):  # not JSON, as the compactor will say
            return numbered(map(_show, messages), start)
        new = numbered(map(_show, messages[same:], copies[0], copies[1]), start + same)
        size = (last.size if same else 0) + len(encode(copies)) + len(new) * _BYTES_A_MESSAGE
        for column, copy in zip(last.columns, copies, strict=True):
            column[same:] = copy  # Out of the cache, it is this call's alone.
        now = _Mirrored(last.columns, last.messages[:same] + new, size)
        if size <= _MIRRORED_BYTES:
            with self._lock:
                self._last[key] = now
        return now.messages


def _shared(now: list[Any], then: list[Any]) -> int:
    if now[: len(then)] == then:
        return len(then)
    return next(compress(count(), map(ne, now, then)), len(now))


class _ModelCall:
    """One model request: as the engine reads it, and back."""

    def __init__(self, request: ModelRequest[Any], mirrors: _Mirrors) -> None:
        model = request.model
        system = [request.system_message] if request.system_message else []
        self._request = request
        shown = numbered(map(_show, system)) + mirrors.show(request.messages, len(system))
        self._mirror: Mirror[AnyMessage] = Mirror([*system, *request.messages], shown)
        tools = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in request.tools]
        self.body: Json = {
            "model": getattr(model, "model_name", None) or getattr(model, "model", ""),
            "messages": self._mirror.messages,
            "tools": tools,
            "tool_choice": "required" if request.response_format else request.tool_choice,
            "max_tokens": request.model_settings.get("max_tokens", getattr(model, "max_tokens", 0)),
        }
        window = (model.profile or {}).get("max_input_tokens")
        self.facts: Json = {"format": "chat", "window": window}

    def restore(self, view: Json) -> ModelRequest[Any]:
        if view is self.body:
            return self._request
        messages = self._mirror.restore(view, _build)
        return self._request.override(
            messages=messages[1:] if self._request.system_message else messages,
            model_settings=self._settings(_CHAT.output_limit(view)),
        )

    def summarizer(self, body: Json) -> Runnable[Json, Json]:
        """The agent's model, with its tools if the request is to share the agent's cache."""
        request = self._request
        # No lower than the agent's own limit, which may have to hold a thinking budget.
        settings = self._settings(max(_CHAT.output_limit(b) or 0 for b in (body, self.body)))
        if body.get("tools"):
            model = request.model.bind_tools(
                request.tools, tool_choice=request.tool_choice, **settings
            )
        else:
            model = request.model.bind(**settings)
        restore = RunnableLambda[Json, Any](lambda body: self._mirror.restore(body, _build))
        return restore | model | _read_summary

    def _settings(self, limit: int | None) -> Json:
        settings = self._request.model_settings
        changed = limit and limit != self.body["max_tokens"]
        if changed and hasattr(self._request.model, "max_tokens"):
            return {**settings, "max_tokens": limit}
        return settings


def _observed(exchange: Exchange) -> ModelResponse[Any]:
    response: ModelResponse[Any] = exchange.response
    for message in response.result:
        if isinstance(message, AIMessage) and (usage := message.usage_metadata):
            cached = usage.get("input_token_details", {}).get("cache_read", 0)
            exchange.observe(Usage(usage["input_tokens"], usage["output_tokens"], cached))
    return response


def _recall_tool(compactor: Compactor) -> BaseTool:
    def recall(
        runtime: ToolRuntime[Any, Any],
        query: Annotated[str | None, PARAMETERS["query"]] = None,
        ref: Annotated[str | None, PARAMETERS["ref"]] = None,
        page: Annotated[int, PARAMETERS["page"]] = 1,
    ) -> str:
        history = {"messages": list(map(_show, runtime.state["messages"]))}
        arguments = {"query": query, "ref": ref, "page": page}
        return compactor.answer_recall(history, arguments, format="chat")

    return StructuredTool.from_function(recall, name=RECALL_TOOL, description=DESCRIPTION)


def _show(message: Any, content: Any = None, calls: Any = None) -> Json:
    """`content` and `calls` are copies of the message's own, for a mirror that is kept."""
    content, kind = content or message.content, type(message).__mro__  # isinstance is slow here
    shown = content if isinstance(content, str) else numbered(map(_show_block, _plain(content)))
    if ToolMessage in kind:
        return mirror.result_message(message.tool_call_id, shown, failed=message.status == "error")
    if AIMessage not in kind:
        named = {"name": message.name} if message.name else {}
        return {"role": "system" if message.type == "system" else "user", "content": shown, **named}
    every_call = [*(calls or message.tool_calls), *message.invalid_tool_calls]
    calls = [(call["id"], call["name"], call["args"]) for call in every_call]
    if isinstance(content, str):
        return mirror.reply_message(content, calls, "", bound=False)
    reasoning = [block for block in _blocks(content) if block.get("type") in _REASONING]
    by_anthropic = message.response_metadata.get("model_provider") == "anthropic"
    return mirror.reply_message(
        shown,
        calls,
        "".join(as_text(block.get(block["type"]) or block.get("summary")) for block in reasoning),
        bound=any(by_anthropic or block["type"] in _THINKING for block in reasoning),
    )


def _build(message: Json, original: AnyMessage | None) -> AnyMessage:
    """A changed reply goes without its reasoning, which was signed for the reply as it was."""
    items = mirror.restore_content(message["content"], _plain(original.content if original else ""))
    fields: Json = {"content": [text_block(i) if isinstance(i, str) else i for i in items]}
    if not isinstance(message["content"], list):
        fields["content"] = message["content"] or ""
    if message["role"] == "tool":
        fields["tool_call_id"] = message["tool_call_id"]
    elif message["role"] == "assistant":
        calls = _CHAT.read(message).calls
        fields["tool_calls"] = [tool_call(id=c.id, name=c.name, args=c.arguments) for c in calls]
        fields["invalid_tool_calls"] = []
    if original:
        return original.model_copy(update=fields)
    kinds: Json = {"system": SystemMessage, "assistant": AIMessage, "tool": ToolMessage}
    built: AnyMessage = kinds.get(message["role"], HumanMessage)(**fields)
    return built


def _read_summary(reply: AIMessage) -> Json:
    endings = {str(reply.response_metadata.get(key)).lower() for key in _ENDING_KEYS}
    return mirror.summary_reply(
        reply.text,
        called=bool(reply.tool_calls),
        cut_off=bool(endings & _CUT_OFF),
        refused=bool(endings & _REFUSED or reply.additional_kwargs.get("refusal")),
    )


def _blocks(content: Any) -> list[Json]:
    blocks = [] if isinstance(content, str) else content
    return [text_block(block) if isinstance(block, str) else block for block in blocks]


def _plain(content: Any) -> list[Json]:
    return [block for block in _blocks(content) if block.get("type") not in _CALLS | _REASONING]


def _show_block(block: Json) -> Json:
    if block.get("type") == "text":
        return text_block(block["text"])
    standard: Any = HumanMessage([block]).content_blocks[0]
    if standard["type"] not in _MEDIA:
        return {"type": "other", "block": block}
    return mirror.media_block(
        standard.get("mime_type") or standard["type"],
        base64=standard.get("base64", ""),
        name=standard.get("url") or standard.get("file_id", ""),
    )
