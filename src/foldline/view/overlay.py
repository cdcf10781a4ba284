"""Lays additions over a view's messages. Those stay as they are, for the brief and the archive.

A reply in which foldline answered the recall tool is replayed as the model gave it, since hosts
rewrite their copy.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import takewhile

from msgspec.json import encode
from msgspec.structs import replace

from foldline.messages.message import Call, Message, Part, Reasoning
from foldline.providers.reader import Reader
from foldline.view.addition import Addition, Attachment, ServedReply
from foldline.view.history import History
from foldline.view.sources import mark
from foldline.view.stale import after_thought


def overlay(
    messages: Sequence[Message], history: History, additions: Sequence[Addition]
) -> dict[int, list[Message]]:
    """What is sent in place of some of `messages`, by their index."""
    reader = history.reader
    index_of = {message.origin: index for index, message in enumerate(messages)}
    sent: dict[int, list[Message]] = {}
    for served in (a for a in additions if isinstance(a, ServedReply)):
        at = index_of.get(history.index_at(served.rank))
        if at is not None and at not in sent and served.format == reader.format.name:
            sent |= _restored(served, messages, at, reader)
    for attachment in (a for a in additions if isinstance(a, Attachment) and a.text):
        at = index_of.get(bisect_left(history.ranks, attachment.rank) - 1)
        if at is not None and messages[at].role == "user":
            *before, last = sent.get(at, [messages[at]])
            raws = reader.format.with_text(last.raw, attachment.text)
            sent[at] = [*before, *map(reader.read, raws)]
    return sent


def marks_of(reply: Sequence[Message]) -> tuple[str, str]:
    """Hosts join and trim texts, and rewrite ids or arguments. So either mark will do."""
    text = "".join(word for message in reply for word in message.text.split())
    calls = [call for message in reply for call in message.calls]
    by_arguments = [text, [(call.name, call.arguments) for call in calls]]
    by_id = [text, [(call.name, call.id) for call in calls]]
    return mark(encode(by_arguments, order="sorted").decode()), mark(encode(by_id).decode())


def is_signed(reply: Sequence[Message]) -> bool:
    return any(_is_bound(part) for message in reply for part in message.parts)


def _restored(
    served: ServedReply, messages: Sequence[Message], at: int, reader: Reader
) -> dict[int, list[Message]]:
    copy = list(takewhile(lambda message: message.role == "assistant", messages[at:]))
    if not copy or set(marks_of(copy)).isdisjoint(served.marks):
        return {}
    whole = _like(copy, list(map(reader.read, served.messages)), served, reader)
    if is_signed(copy[:1]) and not served.signed:  # a boundary put the turn's first thought here
        thought = reader.rewrite(copy[0], [p if _is_bound(p) else None for p in copy[0].parts])
        whole[0] = after_thought(thought, whole[0], reader)
    end = at + len(copy)
    sent: dict[int, list[Message]] = {at: whole} | {index: [] for index in range(at + 1, end)}
    following = [message.raw for message in messages[end : end + 1] if message.results]
    if served.results and following:
        inputs = [*served.results, *following]
        joined = reader.format.join_inputs(inputs)
        sent[end] = list(map(reader.read, [joined] if joined else inputs))
    else:
        whole += map(reader.read, served.results)
    return sent


def _like(
    copy: list[Message], whole: list[Message], served: ServedReply, reader: Reader
) -> list[Message]:
    """With the ids that the caller's results have, and unsigned if the caller drops reasoning."""
    results = (*whole, *map(reader.read, served.results))
    answered = {result.call_id for message in results for result in message.results}
    ids = (call.id for message in copy for call in message.calls if call.id not in answered)
    unsigned = served.signed and not is_signed(copy)

    def like(part: Part) -> Part | None:
        if isinstance(part, Call) and part.id not in answered:
            return part if (id := next(ids, part.id)) == part.id else replace(part, id=id)
        return None if unsigned and _is_bound(part) else part

    return [kept for m in whole for kept in reader.keep(m, list(map(like, m.parts)))]


def _is_bound(part: Part) -> bool:
    return isinstance(part, Reasoning) and part.bound
