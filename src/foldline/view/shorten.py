"""Stubs and clips: a part keeps its start and its end, around a reference to the original."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from math import inf
from typing import Any

from msgspec.structs import replace

from foldline.messages.load import Load
from foldline.messages.message import Call, Media, Message, Opaque, Part, Result, Text
from foldline.messages.tokens import excerpt, level
from foldline.messages.values import as_text, encode
from foldline.providers.parts import read_call
from foldline.providers.reader import Reader
from foldline.view.boundary import reference

STUB_TOKENS = 90
_LEAST_TOKENS = 40


def stubbed(message: Message, above: float, reader: Reader) -> Message:
    """The message with a stub for each result and call of more than `above` tokens."""
    if message.tokens <= above:
        return message
    large = [
        index
        for index, part in enumerate(message.parts)
        if isinstance(part, Call | Result)
        and _has_text_to_lose(part, message)
        and reader.meter.message([part]) > above
    ]
    return cut_down(message, dict.fromkeys(large, STUB_TOKENS), reader)


def fitted(messages: Sequence[Message], target: Load, reader: Reader) -> list[Message]:
    """The messages within `target`, as far as they can be: the largest parts give way first."""
    fit, target = list(messages), replace(target, count=inf)  # shortening removes no message
    if not fit or Load.of(fit).within(target):
        return fit
    fit = _shed_media(fit, target.with_tokens(target.tokens / 2), reader)
    for attempt in range(1, 6):
        load = Load.of(fit)
        if load.within(target):
            return fit
        over = max(load.tokens - target.tokens, load.tokens * (1 - target.size / load.size))
        fit = _level(fit, over + attempt**2 * (4 + target.tokens / 200), reader)
    return fit if Load.of(fit).within(target) else _shed_media(fit, Load(), reader)


def media_of(part: Part) -> tuple[Media, ...]:
    """The media that could be left out of this part."""
    if isinstance(part, Result):
        return () if part.sealed else part.media
    return (part,) if isinstance(part, Media) else ()


def cut_down(message: Message, caps: Mapping[int, float], reader: Reader) -> Message:
    """The message with the parts at these indexes cut to these tokens, and without their media."""
    if not caps:
        return message
    whole = message.whole or message
    ref = reference(encode(whole.raw))
    texts = {i: _short_text(whole.parts[i], cap, f"{ref}.{i}", reader) for i, cap in caps.items()}
    return with_texts(message, texts, reader)


def with_texts(message: Message, texts: Mapping[int, str], reader: Reader) -> Message:
    parts = [_with_text(p, texts[i]) if i in texts else p for i, p in enumerate(message.parts)]
    shortened = reader.rewrite(message, parts)
    return message if shortened is message else replace(shortened, whole=message.whole or message)


def replaced_parts(message: Message) -> Iterator[tuple[Part, str]]:
    """Each original part that was shortened, with the text that stands in its place."""
    for old, new in zip((message.whole or message).parts, message.parts, strict=True):
        if new != old and not isinstance(new, Media):
            yield old, new.text


def key_of(part: Part) -> str:
    """Names a part by its content alone, whatever its ids."""
    media = [item.data or item.name for item in media_of(part)]
    text = "" if isinstance(part, Media) else part.text
    return sha256(encode([type(part).__name__, text, media])).hexdigest()[:16]


def _with_text(part: Part, text: str) -> Part:
    if isinstance(part, Call):
        return read_call(part.id, part.name, text, awaited=part.awaited)
    if isinstance(part, Result):
        return replace(part, text=text, media=())
    return Text(text)


def _has_text_to_lose(part: Part, message: Message) -> bool:
    if isinstance(part, Opaque):
        return message.role == "user" and not part.lasting
    if isinstance(part, Result):
        return not part.sealed
    return isinstance(part, Text) or (isinstance(part, Call) and part.awaited)


def _short_text(part: Part, tokens: float, ref: str, reader: Reader) -> str:
    def clip(text: str, tokens: float) -> str:
        def marker(missing: int) -> str:
            return f"\n[foldline: {missing:,} characters left out; ref {ref}]\n"

        return excerpt(text, int(tokens), reader.meter, marker)

    gone = "".join(f"[foldline: {media.kind} left out; ref {ref}]" for media in media_of(part)[:1])
    if isinstance(part, Media):
        return gone
    if not isinstance(part, Call) or part.arguments == {"input": part.text}:
        return clip(part.text, tokens) + gone
    # Arguments stay an object with the same keys, which servers parse and the model can read.
    long = [key for key, value in part.arguments.items() if len(as_text(value)) > 160]
    short: dict[str, Any] = {k: clip(as_text(part.arguments[k]), tokens / len(long)) for k in long}
    text = as_text({**part.arguments, **short})
    if reader.meter.text(text) > tokens * 1.5 + 2 * _LEAST_TOKENS:
        return as_text({"input": clip(part.text, tokens)})
    return text


def _level(messages: list[Message], over: float, reader: Reader) -> list[Message]:
    """Cuts the longest parts to one length, the greatest that frees `over` tokens."""
    sizes = [
        {
            index: reader.meter.text(part.text)
            for index, part in enumerate(message.parts)
            if not isinstance(part, Media) and _has_text_to_lose(part, message)
        }
        for message in messages
    ]
    flat = [size for parts in sizes for size in parts.values()]
    cap = max(level(flat, sum(flat) - over), _LEAST_TOKENS)
    return [
        cut_down(message, {index: cap for index in parts if parts[index] > cap + 8}, reader)
        for message, parts in zip(messages, sizes, strict=True)
    ]


def _shed_media(messages: list[Message], target: Load, reader: Reader) -> list[Message]:
    """Leaves out the oldest media until the rest is within `target`."""

    def load(part: Part) -> Load:
        media = media_of(part)
        size = sum(len(item.data) for item in media)
        return Load(
            sum(map(reader.meter.media, media)), size, sum(m.kind == "image" for m in media)
        )

    loads = [{i: load(p) for i, p in enumerate(m.parts) if media_of(p)} for m in messages]
    left = sum((weight for parts in loads for weight in parts.values()), Load())
    text_size = Load.of(messages).size - left.size
    target = replace(target, size=max(target.size - text_size, target.size / 2))
    shed = []
    for message, parts in zip(messages, loads, strict=True):
        caps = {}
        for index, weight in parts.items():
            if not left.within(target):
                left -= weight
                caps[index] = message.tokens
        shed.append(cut_down(message, caps, reader))
    return shed
