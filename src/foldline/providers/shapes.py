"""Tells the messages that no format here can read in full, so that none is changed on a guess.

The errors are logged, so they are made of these tables' words and never of the conversation's.

Besides the known shapes, that is text where no format has it, any unknown role where there is no
`user`, and several unknown roles where there is no `assistant`.
"""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

from foldline.errors import UnknownShape
from foldline.messages.message import Json, Message, Reasoning
from foldline.messages.values import ARRAYS, as_object, strings_in

_AI_SDK = "the shape of the Vercel AI SDK"
_CHATGPT = "the shape of a ChatGPT export"
_LANGCHAIN = "the shape of a LangChain dump"
_OLLAMA = "the shape of Ollama's native API"
_SHAREGPT = "the shape of ShareGPT"

_BY_BODY_KEY = {
    "mapping": _CHATGPT,
    "conversations": _SHAREGPT,
    "chat_messages": "the shape of a Claude export",
    "chat_history": "the shape of Cohere's first chat API",
}
_BY_KEY_WITHOUT_A_ROLE = {
    **_BY_BODY_KEY,
    "lc": _LANGCHAIN,
    "additional_kwargs": _LANGCHAIN,
    "author": _CHATGPT,
    "from": _SHAREGPT,
}
_BY_KEY: dict[str, tuple[type, str]] = {
    "parts": (list, "'parts' in place of a 'content'"),
    "toolInvocations": (list, _AI_SDK),
    "experimental_attachments": (list, _AI_SDK),
    "toolCalls": (list, "its calls in 'toolCalls'"),
    "message": (dict, "a nested 'message'"),
    "thinking": (str, _OLLAMA),
}
_TELLING_KEYS = frozenset({*_BY_KEY, "images", "tool_name"})
_BY_BLOCK_TYPE = dict.fromkeys(("tool-call", "tool-result", "tool-invocation"), _AI_SDK)
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_PLAIN_ROLES = frozenset({"user", "assistant", "system", "developer", "tool", "function"})
_SPEAKERS = _PLAIN_ROLES | {"human", "ai", "model", "gpt", "bot", "chatbot"}
"""Taken for a note from the host, a message in such a role would lose its author."""
_BOOKKEEPING = re.compile(
    r"role|type|content|name|id|uuid|model|provider|api|agent|status|phase|usage|extra|metadata"
    r"|time|timestamp|date|created|cache_control|prompt_cache_breakpoint|provider_specific_fields"
    r"|internal_chat_message_metadata_passthrough|.*(_ids?|Id|_at|At|_type|_reason|Reason)"
)
_REASONING = re.compile("reasoning.*|thinking_blocks")


def _refusal(subject: str, trait: str) -> UnknownShape:
    return UnknownShape(f"{subject} has {trait}, which foldline does not read")


def check_body(body: Json) -> None:
    if trait := _by_key(body, _BY_BODY_KEY):
        raise _refusal("the conversation", trait)


def is_bare(raw: Json) -> bool:
    """The commonest message, in which there is nothing to check."""
    return len(raw) == 2 and type(raw.get("content")) is str and raw.get("role") in _PLAIN_ROLES


def check_message(raw: Json, origin: int) -> None:
    role, content = raw.get("role"), raw.get("content")
    trait = None
    if not _TELLING_KEYS.isdisjoint(raw):
        trait = _by_field(raw)
    if not trait and role not in _PLAIN_ROLES:
        trait = _by_role(role) if role else _without_a_role(raw)
    if not trait and role and type(content) is not str:
        trait = _by_content(content)
    if trait:
        raise _refusal(f"message {origin}", trait)


def check_empty(raw: Json, message: Message) -> None:
    """Of a message that was read as empty: it is not, if it holds text anywhere else."""
    thought = Reasoning in map(type, message.parts)
    if _holds_text({k: v for k, v in raw.items() if not (thought and _REASONING.match(k))}):
        raise _refusal(f"message {message.origin}", "text outside its 'content'")


def check_speakers(messages: Sequence[Any]) -> None:
    """An unknown role is the host's only beside a user and a model. Else it may be one of them."""
    absent, strangers = {"user", "assistant"}, []
    for index, raw in enumerate(messages):
        role = raw.get("role") if isinstance(raw, dict) else getattr(raw, "role", None)
        if isinstance(role, str):
            absent.discard(role)
            strangers += [] if role in _PLAIN_ROLES else [index]
        if not absent:
            return
    if len(strangers) > ("user" not in absent):
        check_message(as_object(messages[strangers[0]]), strangers[0])
        raise _refusal(f"message {strangers[0]}", "a role of its own for the user or the model")


def _by_key(fields: Json, table: dict[str, str]) -> str | None:
    return next((table[key] for key in table if key in fields), None)


def _by_field(raw: Json) -> str | None:
    if _first_is(raw.get("parts"), dict) and "type" in raw["parts"][0]:
        return _AI_SDK
    if _first_is(raw.get("images"), str) or (
        raw.get("role") == "tool" and "tool_name" in raw and "tool_call_id" not in raw
    ):
        return _OLLAMA
    found = (t for key, (kind, t) in _BY_KEY.items() if isinstance(raw.get(key), kind) and raw[key])
    return next(found, None)


def _first_is(items: Any, kind: type) -> bool:
    return isinstance(items, ARRAYS) and bool(items) and isinstance(items[0], kind)


def _by_role(role: Any) -> str | None:
    if not isinstance(role, str):
        return "a role that is no name"
    name = normalize("NFKC", role).strip(" \t.:")
    return f"the role {role[:20]!r}" if name.lower() in _SPEAKERS else None


def _without_a_role(raw: Json) -> str | None:
    if raw.get("type") in _LANGCHAIN_TYPES and ("data" in raw or "content" in raw):
        return _LANGCHAIN
    return (
        None
        if raw.get("type") not in (None, "constructor")
        else _by_key(raw, _BY_KEY_WITHOUT_A_ROLE)
    )


def _by_content(content: Any) -> str | None:
    if not isinstance(content, ARRAYS):
        return _CHATGPT if "parts" in as_object(content) else None
    for block in content:
        if not isinstance(block, dict):
            continue
        kind = block.get("type")
        if kind == "text":
            text = block.get("text")
            if (not text or (isinstance(text, str) and text.isspace())) and _hides_text(block):
                return "a text block with text outside its 'text'"
        elif not kind:
            return "a block without a type"
        elif kind in _BY_BLOCK_TYPE:
            return _BY_BLOCK_TYPE[kind]
    return None


def _hides_text(block: Json) -> bool:
    unsigned = {key: value for key, value in block.items() if key != "textSignature"}
    return bool(block.get("content")) or _holds_text(unsigned)


def _holds_text(fields: Json) -> bool:
    unread = [value for key, value in fields.items() if not _BOOKKEEPING.fullmatch(key)]
    return any(text.strip() for text in strings_in(unread))
