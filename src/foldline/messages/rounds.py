"""Rounds, and the places where a conversation may be cut.

A round is one model reply and everything up to the next. What precedes the first reply is round 0.

Cuts fall before a reply, so that roles alternate after the brief, as some servers demand.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from foldline.messages.message import Call, Message, Result, Text


def reply_starts(messages: Sequence[Message]) -> list[int]:
    return [
        index
        for index, message in enumerate(messages)
        if message.role == "assistant" and not (index and messages[index - 1].role == "assistant")
    ]


def rounds(messages: Sequence[Message]) -> list[range]:
    edges = sorted({0, *reply_starts(messages), len(messages)})
    return [range(start, end) for start, end in pairwise(edges)]


def latest_reply(messages: Sequence[Message], before: int | None = None) -> range:
    """The messages of the last reply; what follows it is the newest input. Empty if none."""
    end = len(messages) if before is None else before
    while end and messages[end - 1].role != "assistant":
        end -= 1
    start = end
    while start and messages[start - 1].role == "assistant":
        start -= 1
    return range(start, end)


def leading_system(messages: Sequence[Message]) -> int:
    return sum(1 for _ in takewhile(lambda message: message.role == "system", messages))


def legal_cuts(messages: Sequence[Message]) -> list[int]:
    """Before a reply or a user's message, where no call is parted from any of its results."""
    starts = set(reply_starts(messages))
    called_at: dict[str, int] = {}
    cuts: list[int] = []
    for index, message in enumerate(messages):
        if index in starts or _opens_a_turn(message):
            cuts.append(index)
        for part in message.parts:
            if isinstance(part, Call):
                called_at[part.id] = index
            elif isinstance(part, Result):
                while cuts and cuts[-1] > called_at.get(part.call_id, index):
                    cuts.pop()
    return cuts


def _opens_a_turn(message: Message) -> bool:
    return (
        message.role == "user"
        and not message.results
        and any(isinstance(part, Text) for part in message.parts)
        and not message.is_answer
    )
