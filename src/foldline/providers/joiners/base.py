"""What every joiner does, and the sum of a turn's usage."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from foldline.messages.message import Call, Json, Part
from foldline.messages.values import as_object


class Joiner(ABC):
    """Shows the replies of one turn as one, whole or streamed, without the calls of one tool.

    Until that tool is called, what needs no change is given back as the same object.
    """

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.called = False
        """In a stream, so far. From then on each reply's end is held back."""

    # Requests

    @staticmethod
    @abstractmethod
    def allows(request: Json) -> bool:
        """It asks for one reply, now, and would not force the model to call an added tool."""

    @staticmethod
    def with_tool(request: Json, tool: Json) -> Json:
        return {**request, "tools": [*(request.get("tools") or ()), tool]}

    @staticmethod
    def without_calls(request: Json) -> Json:
        """The tools stay, since the cache and signed reasoning are bound to them."""
        return {**request, "tool_choice": "none"}

    def continued(self, sent: list[Json], added: list[Json]) -> list[Json]:
        return sent + added

    @abstractmethod
    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]: ...

    # Whole replies

    @abstractmethod
    def messages(self, reply: Json) -> list[Json]:
        """As a later request has to hold it."""

    @abstractmethod
    def is_whole(self, reply: Json) -> bool:
        """It was neither cut off nor refused."""

    def awaits_answer(self, part: Part) -> bool:
        return isinstance(part, Call) and part.awaited

    @abstractmethod
    def joined(self, replies: Sequence[Json]) -> Json: ...

    def rebuilt(self, kind: Any, reply: Json) -> Any:
        """As an object of an SDK's class."""
        return kind.model_construct(**reply)

    # Streams

    @abstractmethod
    def shown(self, event: Json) -> list[Json]:
        """What the client gets now."""

    @abstractmethod
    def assembled(self) -> Json | None:
        """The reply that was streamed since the last time, if it came to its end."""

    @abstractmethod
    def ending(self, joined: Json) -> list[Json]:
        """The events that end the stream."""


def total_usage(replies: Sequence[Json], *outputs: str, key: str = "usage") -> Json:
    """All the output, but only the last input: hosts take that for the size of their context."""
    usages = [as_object(reply.get(key)) for reply in replies]
    usage = dict(usages[-1])
    for name in usage.keys() & outputs:
        usage[name] = _sum([each.get(name) for each in usages])
    if isinstance(usage.get("total_tokens"), int):
        usage["total_tokens"] += _sum([each.get(outputs[0]) for each in usages[:-1]]) or 0
    return usage


def _sum(counts: list[Any]) -> Any:
    if isinstance(last := counts[-1] if counts else None, dict):
        return {key: _sum([as_object(each).get(key) for each in counts]) for key in last}
    return sum(n for n in counts if isinstance(n, int)) if isinstance(last, int) else last
