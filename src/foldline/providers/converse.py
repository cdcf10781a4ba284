"""Amazon Bedrock's Converse: boto3's parameters, with base64 in place of bytes."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from foldline.errors import UnknownShape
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
from foldline.providers.base import Ending, Format, ModelReply, Parts
from foldline.providers.parts import media_kind, read_call, read_opaque, reply_text
from foldline.providers.shapes import check_message

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_MEDIA = ("image", "document", "video", "audio")
_LASTING = ("toolAddition", "toolRemoval")
_ENDINGS: dict[str, Ending] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "cut off",
    "model_context_window_exceeded": "cut off",
    "guardrail_intervened": "a refusal",
    "content_filtered": "a refusal",
}


class Converse(Format):
    """A `cachePoint` is no part. It stays or goes with the block before it."""

    name = "converse"
    model_key, system_key = "modelId", "system"
    limit_keys = ("maxTokens",)
    rules = ("a reply spans messages", "results share one message", "the user speaks first")

    def claims(self, request: Json) -> bool:
        first = as_object(next(iter(self.messages(request)), None)).get("content")
        return "modelId" in request or (
            isinstance(first, ARRAYS) and bool(first) and all(map(_is_block, first))
        )

    def check(self, request: Json) -> None:
        for raw in self.messages(request):
            if any(isinstance(s.get("bytes"), bytes | bytearray) for s in _sources(as_object(raw))):
                raise UnknownShape("the messages hold bytes: give them as base64")

    def check_message(self, raw: Json, origin: int) -> None:
        content = raw.get("content")
        known = isinstance(content, ARRAYS) and all(map(_is_block, content))
        check_message({**raw, "content": ""} if known else raw, origin)

    def read(self, raw: Json) -> Message:
        if not (isinstance(raw["content"], ARRAYS) and all(map(_is_block, raw["content"]))):
            raise TypeError("its content is not a list of blocks with one key")
        role, parts = _ROLES[raw["role"]], self.read_content(_unmarked(raw["content"]))
        if role == "user" and parts and all(isinstance(part, Result) for part in parts):
            role = "tool"
        return Message(role, parts, raw)

    def read_block(self, block: Json) -> Part:
        kind, value = next(iter(block.items()), ("text", ""))
        fields = as_object(value)
        if kind in ("text", "json"):
            return Text(as_text(value))
        if kind == "toolUse":
            call = fields.get("toolUseId"), fields.get("name"), fields.get("input")
            return read_call(*call, awaited=fields.get("type") != "server_tool_use")
        if kind == "toolResult":
            failed = fields.get("status") == "error"
            result = self.read_output(fields.get("toolUseId"), fields.get("content"), failed=failed)
            return replace(result, sealed="type" in fields)
        if kind == "reasoningContent":
            thought = as_object(fields.get("reasoningText"))
            signature = as_text(thought.get("signature") or fields.get("redactedContent"))
            return Reasoning(as_text(thought.get("text")), signature, bound=bool(signature))
        source = as_object(fields.get("source"))
        if kind in _MEDIA and source.keys().isdisjoint(("text", "content")):
            media_type = f"{'application' if kind == 'document' else kind}/{fields.get('format')}"
            name = as_object(source.get("s3Location")).get("uri") or fields.get("name")
            data = as_text(source.get("bytes"))
            return Media(media_kind(media_type), data, media_type, as_text(name))
        return replace(read_opaque(block, lasting=kind in _LASTING), kind=kind)

    def rewrite(self, message: Message, parts: Parts) -> Json:
        blocks = message.raw["content"]
        bare = replace(message, raw={"content": _unmarked(blocks)})
        written, changes = iter(self.rewrite_content(bare, parts)), iter(parts)
        content, stays = [], True
        for block in blocks:
            stays = stays if "cachePoint" in block else next(changes) is not None
            if stays:
                content.append(block if "cachePoint" in block else next(written))
        return {**message.raw, "content": content}

    def write_block(self, block: Json, part: Part) -> Json:
        if isinstance(part, Call):
            return {"toolUse": block["toolUse"] | {"toolUseId": part.id, "input": part.arguments}}
        assert isinstance(part, Result)
        content = self.rewrite_output(block["toolResult"].get("content", []), part)
        return {"toolResult": block["toolResult"] | {"toolUseId": part.call_id, "content": content}}

    def answer(self, reply: Message, call: Call, text: str) -> Json:
        """It has no `status`, which only some models take."""
        result = {"toolUseId": call.id, "content": [{"text": text}]}
        return {"role": "user", "content": [{"toolResult": result}]}

    def repair(self, raw: Json) -> tuple[Json, str]:
        blocks = as_blocks(raw.get("content"))
        said = [b for b in blocks if "text" not in b or as_text(b["text"]).strip()]
        if len(said) == len(blocks) or not isinstance(raw["content"], ARRAYS):
            return raw, ""
        return {**raw, "content": said}, "empty text block"

    def uncited(self, raw: Json) -> Json:
        if not any("citationsContent" in block for block in raw["content"]):
            return raw
        texts = (as_blocks(b.get("citationsContent", {}).get("content", b)) for b in raw["content"])
        return {**raw, "content": [block for blocks in texts for block in blocks]}

    def detached(self, message: Message) -> Json:
        return {**message.raw, "content": _unmarked(message.raw["content"])}

    def join_inputs(self, inputs: list[Json]) -> Json:
        return {"role": "user", "content": [block for raw in inputs for block in raw["content"]]}

    def user(self, text: str) -> Json:
        return {"role": "user", "content": [{"text": text}]}

    def assistant(self, text: str) -> Json:
        return {"role": "assistant", "content": [{"text": text}]}

    def text_block(self, text: str, role: Role) -> Json:
        return {"text": text}

    def preamble(self, request: Json) -> tuple[Any, Any]:
        tools = as_object(request.get("toolConfig")).get("tools")
        return _unmarked(request.get("system")) or None, _unmarked(tools) or None

    def routing(self, request: Json) -> Json:
        """An account's policy may refuse every call that lacks its guardrail."""
        return {
            key: without(as_object(request[key]), "streamProcessingMode")
            for key in ("guardrailConfig", "requestMetadata")
            if key in request
        }

    def for_summary(self, request: Json) -> Json:
        return {**request, "inferenceConfig": {"maxTokens": self.output_limit(request)}}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        spec = {"name": name, "description": description, "inputSchema": {"json": schema}}
        return {"toolSpec": spec}

    def output_limit(self, request: Json) -> int | None:
        return count(request.get("inferenceConfig"), "maxTokens") or None

    def with_output_limit(self, request: Json, limit: int) -> Json:
        settings = as_object(request.get("inferenceConfig"))
        return {**request, "inferenceConfig": settings | {"maxTokens": limit}}

    def thinking_budget(self, request: Json) -> int:
        fields = as_object(request.get("additionalModelRequestFields"))
        return count(fields.get("thinking") or fields.get("reasoning_config"), "budget_tokens")

    def is_cached(self, request: Json) -> bool:
        return bool(_marks(self.messages(request)))

    def answers_freely(self, request: Json) -> bool:
        choice = as_object(request.get("toolConfig")).get("toolChoice")
        return (
            as_object(choice).keys() <= {"auto"}
            and not as_object(request.get("outputConfig")).get("textFormat")
            and all("toolSpec" in tool for tool in self.preamble(request)[1] or ())
        )

    def with_instruction(self, request: Json, messages: list[Json], instruction: str) -> Json:
        """In the last message, as some models want turns taken, and after the last cache point."""
        marks = _marks(self.messages(request))
        *earlier, last = messages
        if len(marks) > len(_marks(messages)) and "cachePoint" not in last["content"][-1]:
            last = {**last, "content": [*last["content"], marks[-1]]}
        is_input = last["role"] == "user"
        end = self.with_text(last, instruction) if is_input else [last, self.user(instruction)]
        return self.with_messages(request, earlier + end)

    def text_request(self, model: str, system: str, messages: list[Json]) -> Json:
        instruction = {"system": [{"text": system}]} if system else {}
        return super().text_request(model, "", messages) | instruction

    def usage(self, reply: Json) -> Usage | None:
        usage = reply.get("usage")
        cached = count(usage, "cacheReadInputTokens")
        prompt = cached + count(usage, "inputTokens") + count(usage, "cacheWriteInputTokens")
        return Usage(prompt, count(usage, "outputTokens"), cached) if prompt else None

    def read_reply(self, reply: Json) -> ModelReply:
        message = as_object(as_object(reply.get("output")).get("message"))
        parts = self.read_content(message.get("content"))
        if any(isinstance(part, Call) for part in parts):
            return ModelReply("", "a tool call")
        ending = _ENDINGS.get(as_text(reply.get("stopReason")), "an error")
        return ModelReply(reply_text(parts), ending)


def _is_block(block: Any) -> bool:
    """Its one key says what it is, and holds an object unless that is text."""
    return len(as_object(block)) == 1 and all(
        isinstance(value, str if kind == "text" else dict) for kind, value in block.items()
    )


def _unmarked(blocks: Any) -> list[Json]:
    return [block for block in as_blocks(blocks) if "cachePoint" not in block]


def _marks(messages: list[Json]) -> list[Json]:
    return [block for raw in messages for block in raw["content"] if "cachePoint" in block]


def _sources(holder: Json) -> Iterator[Json]:
    """What may hold binary data, in a message or a result."""
    for block in as_blocks(holder.get("content")):
        for fields in map(as_object, block.values()):
            yield as_object(fields.get("source")) or {"bytes": fields.get("redactedContent")}
            yield from _sources(fields)
