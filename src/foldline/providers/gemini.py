"""Gemini's generateContent, on AI Studio and on Vertex AI.

The API has the model in its URL; a request here has it in `model`. Any field may be spelled in
snake_case, and stays as it was spelled.
"""

import re
from collections import Counter
from functools import cache
from typing import Any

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
from foldline.providers.parts import media_kind, read_call, read_opaque, reply_text
from foldline.providers.shapes import check_message

_ROLES: dict[str | None, Role] = {
    "model": "assistant",
    **dict.fromkeys(("user", "function", "tool", "", None), "user"),
}
_MODELS = ("/models/{model}", "/tunedModels/{model}", "/endpoints/{model}")
_SIGNATURE = ("thoughtSignature", "thought_signature")
_NOT_FOR_A_SUMMARY = (
    *("temperature", "topP", "topK", "seed", "presencePenalty", "frequencyPenalty"),
    *("candidateCount", "stopSequences", "responseLogprobs", "logprobs"),
)
_OUTPUT_FORMATS = ("responseSchema", "responseJsonSchema", "responseFormat")
_ENDINGS: dict[str, Ending] = {
    "STOP": "complete",
    "MAX_TOKENS": "cut off",
    "CONTINUATION": "cut off",
    **dict.fromkeys(("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT"), "a refusal"),
}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    500: "INTERNAL",
    502: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(Format):
    name = "gemini"
    messages_key, content_key, system_key = "contents", "parts", "systemInstruction"
    limit_keys = ("maxOutputTokens",)
    usage_key = "usageMetadata"
    paths = tuple(f"{model}:generateContent" for model in _MODELS)
    streaming_paths = tuple(f"{model}:streamGenerateContent" for model in _MODELS)
    counting_paths = tuple(f"{model}:countTokens" for model in _MODELS)
    key_header = ("x-goog-api-key", "{}")
    rules = (
        "a reply spans messages",  # The SDK's chats keep each piece of a stream as a message.
        "a call needs no id",
        "results share one message",
        "the user speaks first",
        "hosts shorten old results",
        "a stream may be a JSON array",
    )
    signs = Signs(message_keys=("parts",))

    def check_message(self, raw: Json, origin: int) -> None:
        if "parts" not in raw or any("type" in part for part in as_blocks(raw["parts"])):
            check_message(raw, origin)

    def read(self, raw: Json) -> Message:
        if raw.get("content") is not None or not isinstance(raw.get("parts") or [], list | tuple):
            raise TypeError("its content is not a list of parts")
        role, parts = _ROLES[raw.get("role")], _numbered(self.read_content(raw.get("parts")))
        if role == "user" and parts and all(isinstance(part, Result) for part in parts):
            role = "tool"
        return Message(role, parts, raw)

    def read_block(self, block: Json) -> Part:
        if call := field(block, "functionCall"):
            return read_call(call.get("id"), call.get("name"), call.get("args") or {})
        if answer := field(block, "functionResponse"):
            return self._read_result(answer)
        if blob := field(block, "inlineData") or field(block, "fileData"):
            kind = as_text(field(blob, "mimeType"))
            # The SDK writes the alphabet of base64 that is meant for URLs.
            data = as_text(blob.get("data")).replace("-", "+").replace("_", "/")
            return Media(media_kind(kind), data, kind, as_text(field(blob, "fileUri")))
        text, signature = as_text(block.get("text")), as_text(field(block, "thoughtSignature"))
        other = {k: v for k, v in without(block, "thought", *_SIGNATURE).items() if v is not None}
        if other and "text" not in other:
            return replace(read_opaque(other), kind=min(other))
        if block.get("thought") or (signature and not text.strip()):
            return Reasoning(text, signature)
        return Text(text)

    def _read_result(self, answer: Json) -> Result:
        response = answer.get("response")
        only = _only_text(response)
        return Result(
            as_text(answer.get("id")),
            response[only] if only and response else as_text(response or None),
            failed=bool(as_object(response).get("error")),
            media=tuple(p for p in self.read_content(answer.get("parts")) if isinstance(p, Media)),
            name=as_text(answer.get("name")),
        )

    def rewrite(self, message: Message, parts: Parts) -> Json:
        return {**message.raw, "parts": self.rewrite_content(message, parts)}

    def write_block(self, block: Json, part: Part) -> Json:
        """Ids stay as they are, or absent, and so does the signature beside a call."""
        if isinstance(part, Call):
            return with_field(
                block, "functionCall", field(block, "functionCall") | {"args": part.arguments}
            )
        assert isinstance(part, Result)
        answer = field(block, "functionResponse")
        key = _only_text(answer.get("response")) or ("error" if part.failed else "output")
        answer = (answer if part.media else without(answer, "parts")) | {
            "response": {key: part.text}
        }
        return with_field(block, "functionResponse", answer)

    def answer(self, reply: Message, call: Call, text: str) -> Json:
        made = field(as_blocks(reply.raw["parts"])[reply.parts.index(call)], "functionCall")
        named = {key: made[key] for key in ("id", "name") if made.get(key)}
        return {
            "role": "user",
            "parts": [{"functionResponse": named | {"response": {"error": text}}}],
        }

    def join_inputs(self, inputs: list[Json]) -> Json:
        return {"role": "user", "parts": [p for raw in inputs for p in as_blocks(raw["parts"])]}

    def user(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def assistant(self, text: str) -> Json:
        return {"role": "model", "parts": [{"text": text}]}

    def text_block(self, text: str, role: Role) -> Json:
        return {"text": text}

    def preamble(self, request: Json) -> tuple[Any, Any]:
        system = field(request, self.system_key)
        return as_object(system).get("parts", system), request.get("tools")

    def routing(self, request: Json) -> Json:
        keys = (_key(request, "labels"), _key(request, "safetySettings"))
        return {key: request[key] for key in keys if key in request}

    def for_summary(self, request: Json) -> Json:
        settings = settings_of(request)
        kept = without(settings, *(_key(settings, name) for name in _NOT_FOR_A_SUMMARY))
        return with_field(without(request, "stream"), "generationConfig", kept)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parametersJsonSchema": schema}
        return {"functionDeclarations": [function]}

    def output_limit(self, request: Json) -> int | None:
        return count(settings := settings_of(request), _key(settings, "maxOutputTokens")) or None

    def with_output_limit(self, request: Json, limit: int) -> Json:
        settings = with_field(settings_of(request), "maxOutputTokens", limit)
        return with_field(request, "generationConfig", settings)

    def continues_a_reply(self, request: Json) -> bool:
        return bool(field(request, "continuationToken"))

    def thinking_budget(self, request: Json) -> int:
        thinking = as_object(field(settings_of(request), "thinkingConfig"))
        return count(thinking, _key(thinking, "thinkingBudget"))

    def answers_freely(self, request: Json) -> bool:
        settings, tools = settings_of(request), as_blocks(request.get("tools"))
        calling = field(field(request, "toolConfig"), "functionCallingConfig")
        kinds = {key for tool in tools for key in tool if tool[key] is not None}
        return (
            as_text(field(calling, "mode")).upper() != "ANY"
            and field(settings, "responseMimeType") in (None, "text/plain")
            and field(settings, "responseModalities") in (None, [], ["TEXT"])
            and not any(field(settings, name) for name in _OUTPUT_FORMATS)
            and kinds <= {"functionDeclarations", "function_declarations"}
        )

    def with_instruction(self, request: Json, messages: list[Json], instruction: str) -> Json:
        return self.with_messages(request, [*messages, self.user(instruction)])

    def text_request(self, model: str, system: str, messages: list[Json]) -> Json:
        instruction = {self.system_key: {"parts": [{"text": system}]}} if system else {}
        return super().text_request(model, "", messages) | instruction

    def usage(self, reply: Json) -> Usage | None:
        usage = as_object(field(reply, self.usage_key))
        prompt, answer, thoughts, cached = (
            count(usage, _key(usage, f"{kind}TokenCount"))
            for kind in ("prompt", "candidates", "thoughts", "cachedContent")
        )
        return Usage(prompt, answer + thoughts, cached) if prompt else None

    def read_reply(self, reply: Json) -> ModelReply:
        candidate = candidate_in(reply)
        parts = self.read_content(field(candidate.get("content"), "parts"))
        if any(isinstance(part, Call) for part in parts):
            return ModelReply("", "a tool call")
        ending = _ENDINGS.get(as_text(field(candidate, "finishReason")), "an error")
        return ModelReply(reply_text(parts), "a refusal" if _is_blocked(reply) else ending)

    def read_event(self, event: Json) -> StreamEvent:
        """No event marks the end, and each may count the tokens so far."""
        usage = as_object(event.get(self.usage_key))
        stopped = any(c.get("finishReason") for c in as_blocks(event.get("candidates")))
        if not (stopped or _is_blocked(event)):
            return StreamEvent("answer", usage)
        return StreamEvent("end" if self.usage(event) else "stop", usage)

    def error_body(self, status: int, code: str, message: str) -> Json:
        kind = _STATUSES.get(status, "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": kind}}


def candidate_in(reply: Json) -> Json:
    return next(iter(as_blocks(reply.get("candidates"))), {})


def _numbered(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """Without an id, the second call of a tool goes with that tool's second result."""
    seen: Counter[str] = Counter()

    def numbered(part: Part) -> Part:
        if not isinstance(part, Call | Result):
            return part
        seen[part.name] += 1
        place = f"{part.name}#{seen[part.name]}"
        if isinstance(part, Call):
            return part if part.id else replace(part, id=place)
        return part if part.call_id else replace(part, call_id=place)

    return tuple(map(numbered, parts))


def _only_text(response: Any) -> str:
    """The key of a response that is a text in an object, as the API demands."""
    fields = as_object(response)
    return next((key for key in fields if len(fields) == 1 and isinstance(fields[key], str)), "")


def _is_blocked(reply: Json) -> bool:
    return bool(field(field(reply, "promptFeedback"), "blockReason"))


def settings_of(request: Json) -> Json:
    return as_object(field(request, "generationConfig"))


@cache
def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()


def _key(fields: Json, name: str) -> str:
    return _snake_case(name) if _snake_case(name) in fields else name


def field(fields: Any, name: str) -> Any:
    """In either spelling."""
    return fields.get(_key(fields, name)) if isinstance(fields, dict) else None


def with_field(fields: Json, name: str, value: Any) -> Json:
    return {**fields, _key(fields, name): value}
