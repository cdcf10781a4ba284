"""The messages of pi and OpenClaw, as they stand before the host turns them into an API's."""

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
from foldline.messages.values import as_text, count, without
from foldline.providers.base import Ending, Format, ModelReply, Parts, Signs
from foldline.providers.parts import read_call, read_opaque, reply_text

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}
_TEXT_FIELDS = {
    "bashExecution": "output",
    "compactionSummary": "summary",
    "branchSummary": "summary",
}
_ENDINGS: dict[str, Ending] = {
    "length": "cut off",
    "aborted": "cut off",
    "toolUse": "a tool call",
    "error": "an error",
}


class Pi(Format):
    name = "pi"
    system_key = "systemPrompt"
    limit_keys = ("maxTokens",)
    signs = Signs(
        request_keys=("systemPrompt",),
        roles=("toolResult", *_TEXT_FIELDS),
        message_keys=("stopReason",),
        block_types=("toolCall",),
        block_keys=("mimeType", "thinkingSignature"),
    )

    def read(self, raw: Json) -> Message:
        role, content = raw["role"], raw.get("content")
        if role == "toolResult":
            result = self.read_output(
                raw.get("toolCallId"), content, failed=bool(raw.get("isError"))
            )
            return Message("tool", (result,), raw)
        if role in _TEXT_FIELDS:
            text = Text(as_text(raw.get(_TEXT_FIELDS[role])), injected=True)
            command = [Text(f"$ {raw['command']}", injected=True)] if "command" in raw else []
            return Message("user", (*command, text), raw)
        parts = self.read_content(content)
        if role == "system":  # it also declares tools and sections of the prompt
            state = without(raw, "role", "content", "timestamp")
            parts += (read_opaque(state, lasting=True),) if state else ()
        if role not in _ROLES:
            parts = tuple(Text(p.text, injected=True) if isinstance(p, Text) else p for p in parts)
        return Message(_ROLES.get(role, "user"), parts, raw)

    def read_block(self, block: Json) -> Part:
        kind = block.get("type")
        if kind == "text":
            return Text(as_text(block.get("text")))
        if kind == "toolCall":
            return read_call(block.get("id"), block.get("name"), block.get("arguments"))
        if kind == "thinking":
            signature = as_text(block.get("thinkingSignature"))
            # For OpenAI the host keeps the whole reasoning item there, and that must stay.
            bound = bool(signature) and not signature.startswith(("{", "reasoning"))
            return Reasoning(as_text(block.get("thinking")), signature, bound)
        if kind == "image":
            return Media("image", as_text(block.get("data")), as_text(block.get("mimeType")))
        return read_opaque(block)

    def rewrite(self, message: Message, parts: Parts) -> Json:
        raw, last = message.raw, parts[-1]
        if isinstance(last, Result):
            content = self.rewrite_output(raw.get("content"), last)
            return {**raw, "toolCallId": last.call_id, "content": content}
        if raw["role"] in _TEXT_FIELDS and isinstance(last, Text):
            return {**raw, _TEXT_FIELDS[raw["role"]]: last.text}
        return {**raw, "content": self.rewrite_content(message, parts)}

    def write_block(self, block: Json, part: Part) -> Json:
        assert isinstance(part, Call)
        return {**block, "id": part.id, "arguments": part.arguments}

    def answer(self, reply: Message, call: Call, text: str) -> Json | None:
        if reply.raw.get("stopReason") in ("aborted", "error"):
            return None  # the host leaves such a reply out, so a result would be an orphan
        return {
            "role": "toolResult",
            "toolCallId": call.id,
            "toolName": call.name,
            "content": [self.text_block(text, "tool")],
            "isError": True,
            "timestamp": reply.raw.get("timestamp", 0),
        }

    def may_hide_text(self, raw: Json, message: Message) -> bool:
        """Beside a content, the host and its extensions keep any fields that they like."""
        own = "content" in raw or raw["role"] in _TEXT_FIELDS
        return not own and self.is_empty(message)

    def is_summary(self, message: Message) -> bool:
        return message.raw.get("role") == "compactionSummary"

    def user(self, text: str) -> Json:
        return {"role": "user", "content": [self.text_block(text, "user")], "timestamp": 0}

    def assistant(self, text: str) -> Json:
        return {**self.user(text), "role": "assistant"}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"name": name, "description": description, "parameters": schema}

    def answers_freely(self, request: Json) -> bool:
        return True

    def usage(self, reply: Json) -> Usage | None:
        usage = reply.get("usage")
        cached = count(usage, "cacheRead")
        prompt = cached + count(usage, "input") + count(usage, "cacheWrite")
        return Usage(prompt, count(usage, "output"), cached) if prompt else None

    def read_reply(self, reply: Json) -> ModelReply:
        text = reply_text(self.read_content(reply.get("content")))
        return ModelReply(text, _ENDINGS.get(as_text(reply.get("stopReason")), "complete"))
