"""What the engine asks of a wire format, and what the formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import msgspec

from foldline.errors import InvalidInput
from foldline.messages.message import (
    Call,
    Json,
    Media,
    Message,
    Opaque,
    Part,
    Result,
    Role,
    Text,
    Usage,
)
from foldline.messages.values import ARRAYS, as_blocks, as_object, as_text, without
from foldline.providers.cache_markers import markers_in, with_marker
from foldline.providers.models import facts_of
from foldline.providers.shapes import check_message

Parts: TypeAlias = Sequence[Part | None]
"""A message's parts after a change: the same object, a replacement, or None to remove it."""

Ending: TypeAlias = Literal["complete", "cut off", "a tool call", "a refusal", "an error"]

EventKind: TypeAlias = Literal["preamble", "answer", "stop", "end", "error"]
"""A preamble names a response but holds none of it. After a stop, the usage may still follow."""

Rule: TypeAlias = Literal[
    "a reply spans messages",
    "a result may be late",
    "reasoning needs a follower",
    "a system message ends the input",
    "the user speaks first",
    "plain text looks like another format's",
    "a call needs no id",
    "results share one message",
    "the output limit is required",
    "hosts starve the output limit",
    "hosts shorten old results",
    "a stream may be a JSON array",
]

# These hold for Chat and Messages alike, since one may be taken for the other.
_NOT_FOR_A_SUMMARY = frozenset(
    """temperature top_p top_k min_p seed frequency_penalty presence_penalty logit_bias n stop
    stop_sequences logprobs top_logprobs prediction stream stream_options background
    background_options thread resumption""".split()  # noqa: SIM905
)
_ROUTING = (
    *("anthropic_version", "provider", "inference_geo", "storage_routing", "access_programs"),
    *("user", "safety_identifier", "billing_policy", "cache_salt", "prompt_cache_retention"),
    *("chat_template_kwargs", "max_completion_tokens"),  # how this server has to be asked
)


class ModelReply(msgspec.Struct, frozen=True):
    text: str
    ending: Ending


class StreamEvent(msgspec.Struct, frozen=True):
    kind: EventKind
    usage: Json
    """In the API's own words, and perhaps only a part of it."""
    response_id: str = ""


class Signs(msgspec.Struct, frozen=True, kw_only=True):
    """What only this format has, among those that keep their messages under the same key."""

    request_keys: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    message_keys: tuple[str, ...] = ()
    block_types: tuple[str, ...] = ()
    block_keys: tuple[str, ...] = ()


class Format(ABC):
    """The defaults are what most of the APIs do, or else what is safe."""

    name: ClassVar[str]
    signs: ClassVar[Signs] = Signs()
    rules: ClassVar[tuple[Rule, ...]] = ()
    messages_key: ClassVar[str] = "messages"
    content_key: ClassVar[str] = "content"
    model_key: ClassVar[str] = "model"
    system_key: ClassVar[str]
    limit_keys: ClassVar[tuple[str, ...]]
    """The names of the output limit, the usual one first."""
    usage_key: ClassVar[str] = "usage"
    paths: ClassVar[tuple[str, ...]] = ()
    """What its paths end in, the one for a summary first. Servers differ in what comes before.

    `{model}` stands for the model, where the body does not name it.
    """
    streaming_paths: ClassVar[tuple[str, ...]] = ()
    """One for each of `paths`, where the body does not say that it streams."""
    counting_paths: ClassVar[tuple[str, ...]] = ()
    base_url_has_version: ClassVar[bool] = True
    """By the convention of its SDK."""
    headers: ClassVar[Mapping[str, str]] = {}
    """Every request has them."""
    key_header: ClassVar[tuple[str, str]] = ("authorization", "Bearer {}")
    event_kinds: ClassVar[Mapping[str, EventKind]] = {}
    """By an event's `type`."""

    # Recognition

    def fits(self, request: Json) -> bool:
        return isinstance(request.get(self.messages_key), list)

    def claims(self, request: Json) -> bool:
        """Of a request that fits: it is this format's, whatever signs of others it shows."""
        return False

    def suggested_by(self, request: Json) -> bool:
        """Of a request whose messages show no signs: its settings look like this format's."""
        return False

    def wrote(self, reply: Json) -> bool:
        """The reply is of this format, whichever the request was taken for."""
        return False

    def check(self, request: Json) -> None:
        """Raises `UnknownShape` for what no single message shows."""
        return

    def check_message(self, raw: Json, origin: int) -> None:
        """Raises `UnknownShape` for a message that `read` would read only in part."""
        check_message(raw, origin)

    # Messages

    @abstractmethod
    def read(self, raw: Json) -> Message: ...

    @abstractmethod
    def read_block(self, block: Json) -> Part: ...

    @abstractmethod
    def rewrite(self, message: Message, parts: Parts) -> Json:
        """A copy of the message with these parts, and all else as it was."""

    @abstractmethod
    def answer(self, reply: Message, call: Call, text: str) -> Json | None:
        """A failed result for the call, or None if none can be made up for its kind."""

    def is_plain(self, raws: Sequence[Json]) -> bool:
        """A glance shows that there is nothing to repair or refuse, and no media. False in doubt.

        It does not look for lone surrogates, or for values that are not JSON.
        """
        try:
            return self._is_plain(raws)
        except (msgspec.ValidationError, KeyError, UnicodeEncodeError):
            return False

    def _is_plain(self, raws: Sequence[Json]) -> bool:
        """Another shape may raise `ValidationError`, and a result without a call `KeyError`."""
        return False

    def repair(self, raw: Json) -> tuple[Json, str]:
        """The message as the API takes it, and what was wrong with it, if anything."""
        return raw, ""

    def is_empty(self, message: Message) -> bool:
        return all(isinstance(part, Text) and not part.text.strip() for part in message.parts)

    def may_hide_text(self, raw: Json, message: Message) -> bool:
        """Nothing was found in it, though it has more fields than a role and a content."""
        return (len(raw) > 2 or "content" not in raw) and self.is_empty(message)

    def is_summary(self, message: Message) -> bool:
        """The message is the host's record of a compaction."""
        return False

    def item_id(self, raw: Json) -> str:
        """The message's own id, if the API refuses to see that twice."""
        return ""

    def without_item_id(self, raw: Json) -> Json:
        return raw

    def needs_item_id(self, raw: Json) -> bool:
        return False

    def uncited(self, raw: Json) -> Json:
        """Without the citations that name a source by its place in the request."""
        return raw

    def stands_apart(self, raw: Json) -> bool:
        """The API refuses two messages of this kind in a row."""
        return False

    def state_key(self, message: Message) -> object:
        """Of the lasting messages that share a key, only the newest counts."""
        return None

    def detached(self, message: Message) -> Json:
        """Without the id that ties a call to its reasoning, and without cache markers."""
        raw = self.without_item_id(message.raw) if message.calls else message.raw
        if isinstance(raw.get("content"), ARRAYS):
            blocks = (without(b, "cache_control") if as_object(b) else b for b in raw["content"])
            return {**raw, "content": list(blocks)}
        return dict(raw)

    def join_inputs(self, inputs: list[Json]) -> Json | None:
        """One message for all of these, in a format that wants a reply's results together."""
        return None

    def with_text(self, raw: Json, text: str) -> list[Json]:
        """A user's message with more text after it: as one, since some servers want turns taken.

        A string becomes a block, because hosts change between the two to place cache markers.
        """
        content = raw.get(self.content_key)
        if content is None:
            return [raw, self.user(text)]
        blocks = [self.text_block(content, "user")] if isinstance(content, str) else content
        return [{**raw, self.content_key: [*as_blocks(blocks), self.text_block(text, "user")]}]

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def assistant(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def text_block(self, text: str, role: Role) -> Json:
        return {"type": "text", "text": text}

    def write_block(self, block: Json, part: Part) -> Json:
        """The block with the content of a changed call or result."""
        return block

    # Requests

    def model(self, request: Json) -> str:
        return as_text(request.get(self.model_key))

    def streams(self, request: Json) -> bool:
        return bool(request.get("stream"))

    def end_user(self, request: Json) -> Any:
        return None

    def routing(self, request: Json) -> Json:
        """Where a conversation may be processed, and for whom. That holds for its summaries too."""
        return {key: request[key] for key in _ROUTING if key in request}

    def for_summary(self, request: Json) -> Json:
        """Without the settings that would stream a summary, or spoil it."""
        return without(request, *_NOT_FOR_A_SUMMARY)

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json:
        """An entry for a request's tools."""

    def messages(self, request: Json) -> list[Json]:
        messages = request.get(self.messages_key)
        if not isinstance(messages, list):
            raise InvalidInput(f"the request has no list of messages in '{self.messages_key}'")
        return messages

    def with_messages(self, request: Json, messages: list[Json]) -> Json:
        return {**request, self.messages_key: messages}

    def preamble(self, request: Json) -> tuple[Any, Any]:
        """The system prompt and the tools, as far as they stand outside the messages."""
        return request.get(self.system_key), request.get("tools")

    def output_limit(self, request: Json) -> int | None:
        limits = (request.get(key) for key in self.limit_keys)
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)

    def with_output_limit(self, request: Json, limit: int) -> Json:
        keys = [key for key in self.limit_keys if request.get(key)] or self.limit_keys[:1]
        return {**request, **dict.fromkeys(keys, limit)}

    def without_output_limit(self, request: Json) -> Json:
        return without(request, *self.limit_keys)

    def continues_a_reply(self, request: Json) -> bool:
        """It asks for the rest of a reply, so its messages must be those that were sent before."""
        return False

    def thinking_budget(self, request: Json) -> int:
        """Output tokens that the request sets aside for reasoning."""
        return 0

    def effort(self, request: Json) -> str:
        return ""

    def with_spent(self, request: Json, spent: Callable[[], float]) -> Json:
        """Tells a server that counts down a budget how many tokens of the turn it cannot see."""
        return request

    def server_holds_history(self, request: Json) -> bool:
        return False

    def with_server_compaction(self, request: Json, threshold: int) -> Json | None:
        """Asks the server to compact a history that it holds. None if it cannot be asked."""
        return None

    def server_edits_history(self, request: Json) -> bool:
        return bool(request.get("context_management"))

    def is_cached(self, request: Json) -> bool:
        return facts_of(self.model(request)).caches_unasked or bool(
            request.get("cache_control") or markers_in(self.messages(request))
        )

    def for_warm_summary(self, request: Json) -> Json | None:
        """The request with settings under which it can be summarised on its cache, if any."""
        if facts_of(self.model(request)).caches_any_tool_choice and request.get("tools"):
            request = (
                request if self.answers_freely(request) else {**request, "tool_choice": "none"}
            )
        return request if self.answers_freely(request) and self.is_cached(request) else None

    @abstractmethod
    def answers_freely(self, request: Json) -> bool:
        """No tool or output format is forced, and the server runs no tool of its own."""

    def with_instruction(self, request: Json, messages: list[Json], instruction: str) -> Json:
        """The request on these messages, with an instruction after them."""
        earlier, end = messages[:-1], [messages[-1], self.user(instruction)]
        if facts_of(self.model(request)).has_template:
            end = self._continued(messages[-1], instruction)
        markers = markers_in(self.messages(request))
        if len(markers) > len(markers_in(earlier + end)):  # the cache is read only at a marker
            key = "content" if "content" in end[0] else "output"
            end[0] = with_marker(end[0], markers[-1], key, self.text_block("", "user")["type"])
        return self.with_messages(request, earlier + end)

    def _continued(self, raw: Json, text: str) -> list[Json]:
        """The input with the text at its end.

        A new user turn breaks a template's alternation, or makes it drop the reasoning before.
        """
        message = self.read(raw)
        *parts, last = message.parts or [None]
        is_text = isinstance(last, Text) or (
            isinstance(last, Result) and not (last.sealed or last.media)
        )
        if isinstance(last, Text | Result) and is_text and message.role in ("user", "tool"):
            longer = msgspec.structs.replace(last, text=f"{last.text}\n\n{text}")
            return [self.rewrite(message, [*parts, longer])]
        return self.with_text(raw, text) if message.role == "user" else [raw, self.user(text)]

    def text_request(self, model: str, system: str, messages: list[Json]) -> Json:
        """The model is left out if empty, as some endpoints have it in their URL."""
        request = {self.model_key: model, self.system_key: system, self.messages_key: messages}
        return {key: value for key, value in request.items() if value}

    # Replies

    @abstractmethod
    def usage(self, reply: Json) -> Usage | None: ...

    @abstractmethod
    def read_reply(self, reply: Json) -> ModelReply: ...

    def read_event(self, event: Json) -> StreamEvent:
        """An event of a stream, or a whole reply."""
        kind = self.event_kinds.get(str(event.get("type")), "answer")
        return StreamEvent(kind, as_object(event.get(self.usage_key)))

    def error_body(self, status: int, code: str, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_events(self, body: Json) -> list[Json]:
        """How a stream that has begun ends with this error."""
        return [body]

    # Content: a string or a list of blocks, one part for each

    def read_content(self, content: Any) -> tuple[Part, ...]:
        if isinstance(content, ARRAYS):
            return tuple([self.read_block(block) for block in as_blocks(content)])
        return () if content is None else (Text(as_text(content)),)

    def read_output(self, call_id: Any, content: Any, *, failed: bool = False) -> Result:
        if isinstance(content, str):
            return Result(as_text(call_id), content, failed)
        parts = self.read_content(content)
        text = "\n".join(part.text for part in parts if isinstance(part, Text | Opaque))
        media = tuple(part for part in parts if isinstance(part, Media))
        return Result(as_text(call_id), text, failed, media)

    def rewrite_content(self, message: Message, parts: Parts) -> Any:
        content = message.raw.get(self.content_key)
        if content is None:
            return None
        if not isinstance(content, ARRAYS):
            return parts[0].text if isinstance(parts[0], Text) else ""
        return [
            block if new is old else self._changed_block(block, old, new, message.role)
            for block, old, new in zip(as_blocks(content), message.parts, parts, strict=False)
            if new is not None
        ]

    def rewrite_output(self, content: Any, result: Result) -> Any:
        old = self.read_output("", content)
        if (old.text, old.media) == (result.text, result.media):
            return content
        return (
            [self.text_block(result.text, "tool")] if isinstance(content, ARRAYS) else result.text
        )

    def _changed_block(self, block: Json, old: Part, new: Part, role: Role) -> Json:
        if not isinstance(new, Text):
            return self.write_block(block, new)
        if isinstance(old, Text):
            return {**block, "text": new.text}
        return self.text_block(new.text, role)
