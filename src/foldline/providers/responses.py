"""OpenAI Responses. Each input item is one message."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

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
from foldline.providers.base import Ending, Format, ModelReply, Parts, StreamEvent
from foldline.providers.models import facts_of
from foldline.providers.parts import read_call, read_opaque, read_url, usage_of
from foldline.providers.plain import NotBlank, NotEmpty, PlainShape, are_ids

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_PLAIN_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
"""Calls whose output is free text."""
_CLIENT_CALLS = (
    *_PLAIN_CALLS,
    "shell_call",
    "apply_patch_call",
    "computer_call",
    "tool_search_call",
)
_CLIENT_TOOLS = (
    "function",
    "custom",
    "namespace",
    "local_shell",
    "apply_patch",
    "computer",
    "tool_search",
)
_LASTING = (
    "compaction",
    "configuration_update",
    "additional_tools",
    "mcp_list_tools",
    "tool_search_call",
    "tool_search_output",
)
_ITEM_ID = re.compile("[a-z]+_")
"""Frameworks give one placeholder to all the items that no provider has named."""
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation", "code")
_WRITTEN_BY_THE_MODEL = ("_call", "program", "mcp_approval_request", "tool_search_output")


class _ItemText(PlainShape):
    type: Literal["input_text", "output_text"]
    text: NotBlank
    annotations: Any = None
    logprobs: Any = None
    prompt_cache_breakpoint: Any = None


class _Item(PlainShape, kw_only=True):
    id: str | None = None
    status: str | None = None
    internal_chat_message_metadata_passthrough: Any = None


class _MessageItem(_Item, tag="message"):
    role: Literal["user", "assistant", "system", "developer"]
    content: NotBlank | Annotated[list[_ItemText], NotEmpty]
    phase: str | None = None


class _ReasoningItem(_Item, tag="reasoning"):
    summary: list[Json] | None = None
    content: list[Json] | None = None
    encrypted_content: str | None = None


class _CallItem(_Item, tag="function_call"):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = ""
    input: str = ""


class _OutputItem(_Item, tag="function_call_output"):
    call_id: str
    output: str | list[_ItemText]
    name: str | None = None


class _CustomCallItem(_CallItem, tag="custom_tool_call"): ...


class _CustomOutputItem(_OutputItem, tag="custom_tool_call_output"): ...


_PLAIN_ITEMS = list[
    _MessageItem | _ReasoningItem | _CallItem | _OutputItem | _CustomCallItem | _CustomOutputItem
]


class Responses(Format):
    name = "responses"
    messages_key = "input"
    system_key = "instructions"
    limit_keys = ("max_output_tokens",)
    paths = ("/responses",)
    counting_paths = ("/responses/input_tokens", "/responses/compact")
    rules = ("a reply spans messages", "a result may be late", "reasoning needs a follower")
    event_kinds: ClassVar = {
        "response.queued": "preamble",  # OpenAI sends these before it reports an overflow
        "response.created": "preamble",
        "response.in_progress": "preamble",
        "response.completed": "end",
        "response.incomplete": "end",
        "response.failed": "error",
    }

    def fits(self, request: Json) -> bool:
        if isinstance(request.get("messages"), list):
            return False
        return bool(
            request.keys() & {"input", "previous_response_id"} or as_object(request.get("prompt"))
        )

    def read(self, raw: Json) -> Message:
        kind = raw.get("type") or "message"
        if kind == "message":
            return Message(_ROLES[raw["role"]], self.read_content(raw.get("content")), raw)
        if kind == "reasoning":
            blocks = as_blocks(raw.get("content") or raw.get("summary"))
            text = "\n".join(as_text(block.get("text")) for block in blocks)
            return Message(
                "assistant", (Reasoning(text, as_text(raw.get("encrypted_content"))),), raw
            )
        if raw.get(_call_key(raw)) and kind.endswith("_output"):
            return Message("tool", (self._read_result(raw),), raw)
        if kind == "image_generation_call":
            image = Media("image", as_text(raw["result"])) if raw.get("result") else Text("")
            return Message("assistant", (read_opaque({**raw, "result": None}), image), raw)
        if raw.get("call_id") or kind == "function_call":
            return Message("assistant", (_read_call(raw),), raw)
        role: Role = "assistant" if kind.endswith(_WRITTEN_BY_THE_MODEL) else "system"
        return Message(role, (read_opaque(raw, lasting=kind in _LASTING),), raw)

    def _read_result(self, raw: Json) -> Result:
        kind, call_id = raw["type"].removesuffix("_output"), raw[_call_key(raw)]
        output = next((raw[key] for key in ("output", "tools", "result") if key in raw), None)
        if kind == "shell_call":
            return _read_shell_output(call_id, as_blocks(output))
        result = self.read_output(call_id, [output] if kind == "computer_call" else output)
        if kind in _PLAIN_CALLS:
            return result
        loads = tuple(
            as_text(tool.get("name"))
            for group in as_blocks(raw.get("tools"))
            for tool in as_blocks(group.get("tools")) or [group]
        )
        return replace(result, sealed=True, loads=loads, failed=raw.get("status") == "failed")

    def read_block(self, block: Json) -> Part:
        kind = block.get("type")
        if kind in ("input_text", "output_text", "text"):
            return Text(as_text(block.get("text")))
        if kind in ("input_image", "computer_screenshot"):
            url = block.get("image_url") or block.get("file_id")
            return read_url("image", url, block.get("detail"))
        if kind == "input_file":
            name = as_text(block.get("filename") or block.get("file_url") or block.get("file_id"))
            return Media("document", as_text(block.get("file_data")), name=name)
        if kind == "input_audio":
            inner = as_object(block.get(kind))
            return Media("audio", as_text(block.get("audio_url") or inner.get("data")))
        return read_opaque(block)

    def rewrite(self, message: Message, parts: Parts) -> Json:
        raw, part = message.raw, parts[0]
        if isinstance(part, Call):
            written = [key for key in ("arguments", "input") if isinstance(raw.get(key), str)]
            return {**raw, "call_id": part.id, **dict.fromkeys(written, part.text)}
        if isinstance(part, Result):
            return {**raw, _call_key(raw): part.call_id, **self._output(message, part)}
        if raw.get("type") == "image_generation_call":
            return {**raw, "result": None}
        if "content" not in raw:
            return raw
        return {**raw, "content": self.rewrite_content(message, parts)}

    def _output(self, message: Message, result: Result) -> Json:
        (old,), output = message.results, message.raw.get("output")
        if (old.text, old.media) == (result.text, result.media):
            return {}
        if message.raw["type"] == "shell_call_output":  # each command keeps its outcome
            first, *rest = [{**run, "stdout": "", "stderr": ""} for run in as_blocks(output)]
            return {"output": [{**first, "stdout": result.text}, *rest]}
        return {"output": self.rewrite_output(output, result)}

    def answer(self, reply: Message, call: Call, text: str) -> Json | None:
        kind = reply.raw["type"]
        if kind not in _PLAIN_CALLS:
            return None
        kind = "custom_tool_call" if kind == "custom_tool_call" else "function_call"
        return {"type": f"{kind}_output", "call_id": call.id, "output": text}

    def _is_plain(self, raws: Sequence[Json]) -> bool:
        typed = [{"type": "message", **raw} if "role" in as_object(raw) else raw for raw in raws]
        items = convert(typed, _PLAIN_ITEMS)
        ids = [item.id for item in items if item.id and _ITEM_ID.match(item.id)]
        awaited: set[str] = set()
        thinking = False
        for item in items:
            if isinstance(item, _CallItem):
                ids.append(item.call_id)
                awaited.add(item.call_id)
            elif isinstance(item, _OutputItem) and not thinking:
                awaited.remove(item.call_id)
            elif awaited or (thinking and not _is_the_models(item)):
                return False
            thinking = type(item) is _ReasoningItem
        return not (awaited or thinking) and are_ids(ids)

    def item_id(self, raw: Json) -> str:
        name = raw.get("id")
        return name if isinstance(name, str) and _ITEM_ID.match(name) else ""

    def without_item_id(self, raw: Json) -> Json:
        return without(raw, "id")

    def needs_item_id(self, raw: Json) -> bool:
        return raw.get("type") not in (None, "message", "reasoning", *_PLAIN_CALLS[:2])

    def stands_apart(self, raw: Json) -> bool:
        return raw.get("type") == "configuration_update"

    def state_key(self, message: Message) -> object:
        if self.stands_apart(message.raw) and not message.raw.get("tools"):  # those add up
            return tuple((key, *as_object(message.raw.get(key))) for key in ("reasoning", "text"))
        lists_tools = message.raw.get("type") == "mcp_list_tools"
        return ("tools of", str(message.raw.get("server_label"))) if lists_tools else None

    def user(self, text: str) -> Json:
        return {"type": "message", "role": "user", "content": [self.text_block(text, "user")]}

    def text_block(self, text: str, role: Role) -> Json:
        return {"type": "output_text" if role == "assistant" else "input_text", "text": text}

    def messages(self, request: Json) -> list[Json]:
        if isinstance(request.get("input"), str):
            return [{"role": "user", "content": request["input"]}]
        return super().messages(request)

    def server_holds_history(self, request: Json) -> bool:
        held = request.get("previous_response_id") or request.get("conversation")
        return bool(held or ("prompt" in request and "input" not in request)) or any(
            isinstance(item, dict) and _is_reference(item) for item in self.messages(request)
        )

    def with_server_compaction(self, request: Json, threshold: int) -> Json | None:
        held = request.get("previous_response_id") or request.get("conversation")
        if not (held and facts_of(self.model(request)).compacts_on_request):
            return None
        wish = {"type": "compaction", "compact_threshold": threshold}
        return {**request, "context_management": [wish]}

    def effort(self, request: Json) -> str:
        return as_text(as_object(request.get("reasoning")).get("effort"))

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", **function, "strict": False}  # or every parameter is required

    def answers_freely(self, request: Json) -> bool:
        updates = filter(self.stands_apart, map(as_object, self.messages(request)))
        texts = [as_object(holder.get("text")) for holder in (request, *updates)]
        output = next((text["format"] for text in reversed(texts) if text.get("format")), None)
        choice = request.get("tool_choice")
        stopped = choice == "none" and facts_of(self.model(request)).caches_any_tool_choice
        return (
            choice in (None, "auto", "none")
            and as_object(output).get("type", "text") == "text"
            and (stopped or all(map(_runs_on_the_client, request.get("tools") or ())))
        )

    def text_request(self, model: str, system: str, messages: list[Json]) -> Json:
        return {**super().text_request(model, system, messages), "store": False}

    def usage(self, reply: Json) -> Usage | None:
        usage = as_object(reply.get("usage"))
        cached = count(usage.get("input_tokens_details"), "cached_tokens")
        found = usage_of(count(usage, "input_tokens"), count(usage, "output_tokens"), cached)
        return found if found.input else None

    def read_event(self, event: Json) -> StreamEvent:
        response = as_object(event.get("response"))
        usage = as_object(event.get("usage") or response.get("usage"))
        return StreamEvent(super().read_event(event).kind, usage, as_text(response.get("id")))

    def error_events(self, body: Json) -> list[Json]:
        """The SDKs raise on the first of these, and Codex reads only the second."""
        failed = {"object": "response", "status": "failed", "output": [], **body}
        error = {**body["error"], "type": "error", **body}
        return [error, {"type": "response.failed", "response": failed}]

    def read_reply(self, reply: Json) -> ModelReply:
        items = as_blocks(reply.get("output"))
        blocks = [block for item in items if "role" in item for block in as_blocks(item["content"])]
        ending: Ending = "complete"
        if reply.get("status") not in (None, "completed"):
            ending = "cut off" if reply["status"] == "incomplete" else "an error"
        elif any(as_text(item.get("type")).endswith("_call") for item in items):
            ending = "a tool call"
        elif any(block.get("type") == "refusal" for block in blocks):
            ending = "a refusal"
        return ModelReply("".join(as_text(block.get("text")) for block in blocks), ending)


def _runs_on_the_client(tool: Json) -> bool:
    if tool.get("type") == "shell":
        return as_object(tool.get("environment")).get("type") == "local"
    return tool.get("type") in _CLIENT_TOOLS


def _is_the_models(item: _Item) -> bool:
    return item.role == "assistant" if type(item) is _MessageItem else type(item) is _ReasoningItem


def _is_reference(item: Json) -> bool:
    """Its `type` may be left out."""
    kind = item.get("type")
    return kind == "item_reference" if kind else "id" in item and "role" not in item


def _call_key(raw: Json) -> str:
    by_id = raw.get("type") == "local_shell_call_output" and "call_id" not in raw
    return "id" if by_id else "call_id"


def _read_shell_output(call_id: Any, runs: list[Json]) -> Result:
    streams = (as_text(run.get(stream)) for run in runs for stream in ("stdout", "stderr"))
    failed = any(as_object(run.get("outcome")).get("exit_code") != 0 for run in runs)
    return Result(as_text(call_id), "\n".join(filter(None, streams)), failed)


def _read_call(raw: Json) -> Call:
    written = (raw[key] for key in _ARGUMENT_KEYS if key in raw)
    awaited = raw["type"] in _CLIENT_CALLS and raw.get("execution") != "server"
    return read_call(
        raw.get("call_id"),
        raw.get("name") or raw["type"].removesuffix("_call"),
        next(written, None),
        awaited=awaited and not raw.get("async"),
    )
