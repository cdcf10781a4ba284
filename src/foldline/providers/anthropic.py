"""Anthropic Messages."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar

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
from foldline.messages.values import ARRAYS, as_blocks, as_object, as_text, count, without
from foldline.providers.base import Ending, Format, ModelReply, Parts, Signs, StreamEvent
from foldline.providers.parts import read_call, read_opaque, reply_text
from foldline.providers.plain import NotBlank, NotEmpty, PlainShape, are_ids

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_LASTING = ("compaction", "tool_addition", "tool_removal", "mcp_tool_listing", "container_upload")
_CLIENT_TOOLS = re.compile(r"custom|bash|text_editor|computer|browser|memory|wait|tool_search")
_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    426: "invalid_request_error",
    504: "timeout_error",
}
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "cut off",
    "model_context_window_exceeded": "cut off",
    "pause_turn": "cut off",
    "compaction": "cut off",
    "tool_use": "a tool call",
    "refusal": "a refusal",
}


class _AnthropicBlock(PlainShape, kw_only=True):
    cache_control: Any = None


class _TextBlock(_AnthropicBlock, tag="text"):
    text: NotBlank
    citations: Any = None


class _ThinkingBlock(_AnthropicBlock, tag="thinking"):
    thinking: str
    signature: str = ""


class _RedactedBlock(_AnthropicBlock, tag="redacted_thinking"):
    data: str


class _CallBlock(_AnthropicBlock, tag="tool_use"):
    id: str
    name: str
    input: Any
    caller: Any = None


class _ResultBlock(_AnthropicBlock, tag="tool_result"):
    tool_use_id: str
    content: str | list[_TextBlock] = ""
    is_error: bool | None = None


class _UserTurn(PlainShape, tag_field="role", tag="user"):
    content: NotBlank | Annotated[list[_TextBlock | _ResultBlock], NotEmpty]


class _ModelTurn(PlainShape, tag_field="role", tag="assistant"):
    content: (
        NotBlank
        | Annotated[list[_TextBlock | _CallBlock | _ThinkingBlock | _RedactedBlock], NotEmpty]
    )


class Anthropic(Format):
    name = "anthropic"
    system_key = "system"
    limit_keys = ("max_tokens",)
    paths = ("/messages",)
    counting_paths = ("/messages/count_tokens",)
    base_url_has_version = False
    headers: ClassVar = {"anthropic-version": "2023-06-01"}
    key_header = ("x-api-key", "{}")
    event_kinds: ClassVar = {"message_stop": "end"}
    rules = (
        "a reply spans messages",
        "a system message ends the input",
        "the user speaks first",
        "the output limit is required",
        "plain text looks like another format's",
    )
    signs = Signs(
        request_keys=("system", "anthropic_version"),
        block_types=(
            "tool_use",
            "tool_result",
            "server_tool_use",
            "redacted_thinking",
            "compaction",
        ),
        block_keys=("source", "signature"),
    )

    def suggested_by(self, request: Json) -> bool:
        if tools := as_blocks(request.get("tools")):
            return "name" in tools[0]
        opening = [raw.get("role") for raw in as_blocks(request["messages"][:1])]
        claude = self.model(request).startswith("claude") and "max_tokens" in request
        return claude and opening != ["system"]

    def wrote(self, reply: Json) -> bool:
        return reply.get("type") == "message"

    def read(self, raw: Json) -> Message:
        role, parts = _ROLES[raw["role"]], self.read_content(raw.get("content"))
        if role == "user" and parts and all(isinstance(part, Result) for part in parts):
            role = "tool"
        elif role == "system" and "output_config" in raw:
            setting = {"type": "output_config", "value": raw["output_config"]}
            parts += (read_opaque(setting, lasting=True),)
        return Message(role, parts, raw)

    def read_block(self, block: Json) -> Part:
        kind = as_text(block.get("type"))
        if kind == "text":
            return Text(as_text(block.get("text")))
        if kind.endswith("tool_use"):
            awaited = kind == "tool_use"
            return read_call(
                block.get("id"), block.get("name"), block.get("input"), awaited=awaited
            )
        if kind.endswith("tool_result"):
            return self._read_result(block)
        if kind in ("thinking", "redacted_thinking"):
            signature = as_text(block.get("signature") or block.get("data"))
            return Reasoning(as_text(block.get("thinking")), signature, bound=True)
        source = as_object(block.get("source"))
        if kind in ("image", "document") and source.get("type") not in ("text", "content"):
            return Media(
                "image" if kind == "image" else "document",
                as_text(source.get("data")),
                as_text(source.get("media_type")),
                as_text(block.get("title") or source.get("url") or source.get("file_id")),
            )
        return read_opaque(block, lasting=kind in _LASTING)

    def _read_result(self, block: Json) -> Result:
        content: Any = block.get("content")
        if as_object(content).get("type") == "web_fetch_result":  # its document may be a PDF
            content = [as_text(content.get("url")), content.get("content")]
        result = self.read_output(
            block.get("tool_use_id"), content, failed=bool(block.get("is_error"))
        )
        if isinstance(content, str) and "status" not in block and block["type"] == "tool_result":
            return result
        found = as_blocks(as_object(content).get("tool_references", content))
        loads = tuple(
            as_text(b.get("tool_name")) for b in found if b.get("type") == "tool_reference"
        )
        sealed = bool(loads) or block["type"] != "tool_result"
        return replace(result, loads=loads, sealed=sealed, running=block.get("status") == "running")

    def rewrite(self, message: Message, parts: Parts) -> Json:
        return {**message.raw, "content": self.rewrite_content(message, parts)}

    def write_block(self, block: Json, part: Part) -> Json:
        if isinstance(part, Call):
            return {**block, "id": part.id, "input": part.arguments}
        assert isinstance(part, Result)
        written = {**block, "tool_use_id": part.call_id}
        if "content" in block:
            written["content"] = self.rewrite_output(block["content"], part)
        return written

    def answer(self, reply: Message, call: Call, text: str) -> Json:
        result = {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": True}
        for block in as_blocks(reply.raw["content"]):
            if block.get("id") == call.id and block.get("toolset_name"):
                result["toolset_name"] = block["toolset_name"]
        return {"role": "user", "content": [result]}

    def _is_plain(self, raws: Sequence[Json]) -> bool:
        turns = convert(raws, list[_UserTurn | _ModelTurn])
        ids: list[str] = []
        awaited: set[str] = set()
        for turn in turns:
            if awaited and type(turn) is _ModelTurn:
                return False
            for block in [None] if isinstance(turn.content, str) else turn.content:
                if type(block) is _CallBlock:
                    ids.append(block.id)
                    awaited.add(block.id)
                elif type(block) is _ResultBlock:
                    awaited.remove(block.tool_use_id)
                elif awaited and type(turn) is _UserTurn:
                    return False
        return bool(turns) and type(turns[0]) is _UserTurn and not awaited and are_ids(ids)

    def repair(self, raw: Json) -> tuple[Json, str]:
        content = raw.get("content")
        if isinstance(content, ARRAYS) and any(map(_is_blank, content)):
            return {**raw, "content": [b for b in content if not _is_blank(b)]}, "empty text block"
        return raw, ""

    def uncited(self, raw: Json) -> Json:
        blocks = as_blocks(raw.get("content"))
        uncited = list(map(_uncited, blocks))
        return raw if uncited == blocks else {**raw, "content": uncited}

    def join_inputs(self, inputs: list[Json]) -> Json:
        return {"role": "user", "content": [b for raw in inputs for b in as_blocks(raw["content"])]}

    def preamble(self, request: Json) -> tuple[Any, Any]:
        # A deferred tool takes no room until a result loads it.
        tools = [tool for tool in as_blocks(request.get("tools")) if not tool.get("defer_loading")]
        return request.get("system"), tools or None

    def end_user(self, request: Json) -> Any:
        return as_object(request.get("metadata")).get("user_id")

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "input_schema": schema}

    def thinking_budget(self, request: Json) -> int:
        return count(request.get("thinking"), "budget_tokens")

    def server_holds_history(self, request: Json) -> bool:
        return bool(as_object(request.get("thread")).get("previous_message_id"))

    def continues_a_reply(self, request: Json) -> bool:
        resumes = as_object(request.get("resumption")).get("token")
        return bool(resumes or request.get("fallback_credit_token"))

    def routing(self, request: Json) -> Json:
        user = self.end_user(request)
        return super().routing(request) | ({"metadata": {"user_id": user}} if user else {})

    def effort(self, request: Json) -> str:
        return as_text(as_object(request.get("output_config")).get("effort"))

    def with_spent(self, request: Json, spent: Callable[[], float]) -> Json:
        config = as_object(request.get("output_config"))
        budget = as_object(config.get("task_budget"))
        left = count(budget, "total" if budget.get("remaining") is None else "remaining")
        if not left or not (tokens := int(spent())):
            return request
        budget = {**budget, "remaining": max(left - tokens, 0)}
        return {**request, "output_config": {**config, "task_budget": budget}}

    def answers_freely(self, request: Json) -> bool:
        kinds = [tool.get("type") or "custom" for tool in request.get("tools") or ()]
        return (
            as_object(request.get("tool_choice")).get("type", "auto") in ("auto", "none")
            and not as_object(request.get("output_config")).get("format")
            and not any(map(request.get, ("output_format", "mcp_servers", "compaction")))
            and all(map(_CLIENT_TOOLS.match, kinds))
        )

    def with_instruction(self, request: Json, messages: list[Json], instruction: str) -> Json:
        """Only a reply may follow a system message, which stays since the cache ends with it."""
        if messages[-1]["role"] == "system":
            messages = [*messages, self.assistant("[foldline: the reply is left out]")]
        return super().with_instruction(request, messages, instruction)

    def usage(self, reply: Json) -> Usage | None:
        usage = as_object(reply.get("usage"))
        steps = [
            step for step in as_blocks(usage.get("iterations")) if step.get("type") == "message"
        ]
        usage = steps[-1] if steps else usage
        cached = count(usage, "cache_read_input_tokens")
        prompt = cached + count(usage, "input_tokens") + count(usage, "cache_creation_input_tokens")
        return Usage(prompt, count(usage, "output_tokens"), cached) if prompt else None

    def read_event(self, event: Json) -> StreamEvent:
        usage = event.get("usage") or as_object(event.get("message")).get("usage")
        return replace(super().read_event(event), usage=as_object(usage))

    def error_body(self, status: int, code: str, message: str) -> Json:
        kind = _ERRORS.get(status, "api_error")
        details = {"details": {"error_code": code}} if status == 404 else {}
        return {"type": "error", "error": {"type": kind, "message": message, **details}}

    def read_reply(self, reply: Json) -> ModelReply:
        parts = self.read_content(reply.get("content"))
        if any(isinstance(part, Call) for part in parts):
            return ModelReply("", "a tool call")
        return ModelReply(
            reply_text(parts), _ENDINGS.get(as_text(reply.get("stop_reason")), "complete")
        )


def _is_blank(block: Any) -> bool:
    return as_object(block).get("type") == "text" and not as_text(block.get("text")).strip()


def _uncited(block: Json) -> Json:
    citations = as_blocks(block.get("citations")) if block.get("type") == "text" else []
    kept = [c for c in citations if not c.keys() & {"document_index", "search_result_index"}]
    if len(kept) == len(citations):
        return block
    return {**block, "citations": kept} if kept else without(block, "citations")
