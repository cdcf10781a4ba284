"""What all formats read alike: calls, media, unknown blocks and usage."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from foldline.messages.message import Call, Json, Media, Opaque, Part, Text, Usage
from foldline.messages.values import as_text

_METADATA = (
    "cache_control",
    "prompt_cache_breakpoint",
    "id",
    "internal_chat_message_metadata_passthrough",
)


def usage_of(prompt: int, output: int, cached: int) -> Usage:
    """More cached tokens than prompt tokens means that the server left the cached ones out."""
    return Usage(prompt + cached if cached > prompt else prompt, output, cached)


def read_call(call_id: Any, name: Any, arguments: Any, *, awaited: bool = True) -> Call:
    text = as_text(arguments)
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            arguments = None
    if not isinstance(arguments, dict):
        arguments = {"input": text} if text else {}
    return Call(as_text(call_id), as_text(name), arguments, text, awaited)


def read_opaque(block: Json, *, lasting: bool = False) -> Opaque:
    meaning = {key: block[key] for key in sorted(block) if key not in _METADATA}
    if isinstance(sealed := meaning.get("encrypted_content"), str):
        # It costs what the hidden text does: about a quarter of what base64 would as text.
        meaning["encrypted_content"] = sealed[: max(len(sealed) // 4, 200)]
    return Opaque(as_text(block.get("type")), as_text(meaning), lasting)


def media_kind(media_type: str) -> Literal["image", "document", "audio", "video"]:
    kind = media_type.partition("/")[0]
    return kind if kind in ("image", "audio", "video") else "document"  # type: ignore[return-value]


def read_url(kind: Literal["image", "document", "video"], url: Any, detail: Any = "") -> Media:
    url = as_text(url)
    if url.startswith("data:"):
        return Media(kind, data=url, detail=as_text(detail))
    return Media(kind, name=url, detail=as_text(detail))


def reply_text(parts: Sequence[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))
