"""OpenAI Chat Completions, and the servers that copy it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import convert
from msgspec.structs import replace

from foldline.messages.message import (
    Call,
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Role,
    Text,
    Usage,
)
from foldline.messages.values import as_blocks, as_object, as_text, count, without
from foldline.providers.base import Ending, Format, ModelReply, Parts, Signs, StreamEvent
from foldline.providers.models import facts_of
from foldline.providers.parts import read_call, read_opaque, read_url, reply_text, usage_of
from foldline.providers.plain import NotBlank, NotEmpty, PlainShape, are_ids
from foldline.providers.shapes import check_speakers

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
ENDINGS: dict[str, Ending] = {
    "length": "cut off",
    "model_context_window_exceeded": "cut off",
    "content_filter": "a refusal",
    "error": "an error",
}


class _ChatText(PlainShape):
    type: Literal["text"]
    text: NotBlank
    cache_control: Any = None
    prompt_cache_breakpoint: Any = None


class _ChatFunction(PlainShape):
    name: str
    arguments: str


class _ChatCall(PlainShape):
    id: str
    function: _ChatFunction
    type: str = ""
    index: Any = None
    extra_content: Any = None


class _ChatMessage(PlainShape):
    role: Literal["user", "assistant", "tool", "system", "developer"]
    content: str | list[_ChatText] | None = None
    tool_calls: Annotated[list[_ChatCall], NotEmpty] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    cache_control: Any = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: Any = None
    thinking_blocks: Any = None
    provider_specific_fields: Any = None
    annotations: Any = None
    refusal: None = None
    audio: None = None
    function_call: None = None


class Chat(Format):
    name = "chat"
    system_key = "functions"  # the system prompt is a message; this is the old name of `tools`
    limit_keys = ("max_tokens", "max_completion_tokens")
    paths = ("/chat/completions",)
    rules = ("hosts starve the output limit", "plain text looks like another format's")
    signs = Signs(
        roles=("tool", "function", "developer"),
        message_keys=("tool_calls", "reasoning_content"),
        block_types=("image_url", "input_audio", "file"),
    )

    def wrote(self, reply: Json) -> bool:
        return "choices" in reply

    def read(self, raw: Json) -> Message:
        role = _ROLES.get(raw["role"], "user")
        content = raw.get("content")
        if raw["role"] == "function":
            return Message("user", (Text(as_text(content), injected=True),), raw, is_answer=True)
        if role == "tool":
            failed = raw.get("is_error") is True
            result = self.read_output(raw.get("tool_call_id"), content, failed=failed)
            if raw.get("denied") is True:
                result = replace(result, denied=True)
            return Message(role, (result,), raw)
        parts = self.read_content(content)
        if role == "assistant":
            parts += tuple(map(_read_call, raw.get("tool_calls") or ())) + _read_asides(raw)
        return Message(role, parts, raw)

    def read_block(self, block: Json) -> Part:
        kind = block.get("type", "text")
        if kind == "text":
            return Text(as_text(block.get("text")))
        inner = as_object(block.get(kind))
        if kind in ("image_url", "video_url"):
            url = inner.get("url", block.get(kind))
            return read_url("image" if kind == "image_url" else "video", url, inner.get("detail"))
        if kind == "input_audio":
            return Media("audio", as_text(inner.get("data")), as_text(inner.get("format")))
        if kind == "file":
            name = as_text(inner.get("filename") or inner.get("file_id"))
            return Media("document", as_text(inner.get("file_data")), name=name)
        return read_opaque(block)

    def rewrite(self, message: Message, parts: Parts) -> Json:
        raw = dict(message.raw)
        if isinstance(result := parts[0], Result):
            content = self.rewrite_output(raw.get("content"), result)
            return {**raw, "tool_call_id": result.call_id, "content": content}
        if raw.get("content") is not None:
            raw["content"] = self.rewrite_content(message, parts)
        changes = list(zip(message.parts, parts, strict=True))
        if message.calls:
            calls = [new for old, new in changes if isinstance(old, Call)]
            raw["tool_calls"] = list(map(_write_call, raw["tool_calls"], calls))
        if any(isinstance(old, Reasoning) and new is None for old, new in changes):
            return without(raw, *REASONING_KEYS)
        return raw

    def answer(self, reply: Message, call: Call, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def _is_plain(self, raws: Sequence[Json]) -> bool:
        ids: list[str] = []
        awaited: set[str | None] = set()
        for message in convert(raws, list[_ChatMessage]):
            content, calls = message.content, message.tool_calls
            if calls and message.role == "assistant" and not awaited:
                for call in calls:
                    ids.append(call.id)
                    awaited.add(call.id)
            elif message.role == "tool" and content is not None and not calls:
                awaited.remove(message.tool_call_id)
            elif awaited or calls or not content or str(content).isspace():
                return False
        return not awaited and are_ids(ids)

    def repair(self, raw: Json) -> tuple[Json, str]:
        role = raw["role"]
        if role not in _ROLES:
            note = f"[foldline: a message from the host, in the role '{role}']\n"
            return self.user(note + as_text(raw.get("content"))), "unknown role"
        if role == "tool" and "tool_call_id" not in raw and raw.get("tool_call_ids"):
            rest = without(raw, "tool_call_ids")
            return {**rest, "tool_call_id": raw["tool_call_ids"][0]}, "result id in a list"
        if role == "tool" and raw.get("content") is None:
            return {**raw, "content": ""}, "result without content"
        calls = raw.get("tool_calls")
        if calls == []:
            return without(raw, "tool_calls"), "empty list of calls"
        if calls and any("function" not in call and "custom" not in call for call in calls):
            return {**raw, "tool_calls": list(map(_wrap_call, calls))}, "call without its wrapper"
        return raw, ""

    def is_empty(self, message: Message) -> bool:
        return all(
            isinstance(part, Reasoning) or (isinstance(part, Text) and not part.text.strip())
            for part in message.parts
        )

    def may_hide_text(self, raw: Json, message: Message) -> bool:
        if raw["role"] not in _ROLES:  # only its content is carried over
            return not raw.get("content") or bool(raw.get("tool_calls"))
        if message.role == "tool":
            return raw.get("content") is None
        return super().may_hide_text(raw, message)

    def check(self, request: Json) -> None:
        if isinstance(messages := request.get("messages"), list):
            check_speakers(messages)

    def with_output_limit(self, request: Json, limit: int) -> Json:
        refused = "max_tokens" in facts_of(self.model(request)).refuses
        if refused and not self.output_limit(request):
            return {**request, "max_completion_tokens": limit}
        return super().with_output_limit(request, limit)

    def effort(self, request: Json) -> str:
        nested = as_object(request.get("reasoning")).get("effort")
        return as_text(request.get("reasoning_effort") or nested)

    def end_user(self, request: Json) -> Any:
        return request.get("user") or request.get("safety_identifier")

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def answers_freely(self, request: Json) -> bool:
        return (
            request.get("tool_choice") in (None, "auto", "none")
            and request.get("function_call") in (None, "auto", "none")
            and as_object(request.get("response_format")).get("type", "text") == "text"
            and request.get("web_search_options") is None
            and not request.get("audio")
            and all(t.get("type") in ("function", "custom") for t in request.get("tools") or ())
        )

    def text_request(self, model: str, system: str, messages: list[Json]) -> Json:
        head = [{"role": "system", "content": system}] if system else []
        return super().text_request(model, "", head + messages)

    def usage(self, reply: Json) -> Usage | None:
        usage = reply.get("usage") or choice_in(reply).get("usage")
        cached = count(as_object(usage).get("prompt_tokens_details"), "cached_tokens")
        found = usage_of(count(usage, "prompt_tokens"), count(usage, "completion_tokens"), cached)
        return found if found.input else None

    def read_event(self, event: Json) -> StreamEvent:
        choice = choice_in(event)
        usage = as_object(event.get("usage") or choice.get("usage"))
        return StreamEvent("stop" if choice.get("finish_reason") else "answer", usage)

    def read_reply(self, reply: Json) -> ModelReply:
        choice = choice_in(reply)
        message = message_in(reply)
        ending = ENDINGS.get(as_text(choice.get("finish_reason")), "complete")
        if message.get("tool_calls") or message.get("function_call"):
            ending = "a tool call"
        elif message.get("refusal"):
            ending = "a refusal"
        return ModelReply(reply_text(self.read_content(message.get("content"))), ending)


def choice_in(reply: Json) -> Json:
    return next(iter(as_blocks(reply.get("choices"))), {})


def message_in(reply: Json) -> Json:
    return as_object(choice_in(reply).get("message"))


def _read_call(call: Json) -> Call:
    inner = call.get("function") or call.get("custom") or call
    return read_call(call.get("id"), inner.get("name"), inner.get("arguments", inner.get("input")))


def _write_call(raw: Json, call: Any) -> Json:
    key, field = ("custom", "input") if "custom" in raw else ("function", "arguments")
    inner = as_object(raw.get(key))
    arguments = call.arguments if isinstance(inner.get(field), dict) else call.text
    return {**raw, "id": call.id, key: {**inner, field: arguments}}


def _wrap_call(raw: Json) -> Json:
    call = _read_call(raw)
    function = {"name": call.name, "arguments": call.text or "{}"}
    return {"id": call.id, "type": "function", "function": function}


def _read_asides(raw: Json) -> tuple[Part, ...]:
    """What a reply holds beside its content and its calls."""
    parts: tuple[Part, ...] = ()
    for key in ("function_call", "refusal", "audio"):
        if raw.get(key):
            parts += (read_opaque({"type": key, key: raw[key]}),)
    text = raw.get("reasoning_content") or raw.get("reasoning")
    signed = raw.get("thinking_blocks") or raw.get("reasoning_details")
    if text or signed:
        # Gateways relay Claude's thinking in these fields, and it stays bound to its prefix.
        bound = bool(raw.get("thinking_blocks")) or '"anthropic-claude' in as_text(signed)
        parts += (Reasoning(as_text(text), as_text(signed), bound),)
    return parts
