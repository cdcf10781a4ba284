"""A recorded conversation, divided into the requests that were made in it.

Sizes include up to 50,000 tokens of system prompt and tools that only usage figures show, unless
that is over a third of the window given. Needed-later recall is a mean over up to 40 turns.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate, pairwise
from math import inf
from typing import Self

from foldline.brief.facts.collect import FactCollector
from foldline.errors import InvalidInput
from foldline.messages.message import Hints, Json, Message
from foldline.messages.rounds import leading_system, reply_starts
from foldline.messages.values import as_text, snapshot, without_surrogates
from foldline.options import Options
from foldline.providers import FORMATS, format_of, read_messages
from foldline.providers.models import meter_for
from foldline.providers.prices import is_priced, price
from foldline.providers.reader import Reader
from foldline.replay.cache import RecordedCache
from foldline.replay.needed import LEAST_NEEDED, NeededNames
from foldline.replay.times import message_times
from foldline.transcripts import Transcript

_MOST_CUTS = 40
_MOST_UNSEEN = 50_000
"""More is taken for the history of a session that was resumed."""
_FILLER = "word "


class Recording:
    def __init__(
        self, request: Json, format: str | None, hints: Hints, times: Mapping[int, float]
    ) -> None:
        self.hints = hints
        wire = format_of(request, format)
        self.model = wire.model(request)
        self.priced = is_priced(self.model)
        self.reader = Reader(wire, meter_for(self.model))
        self.messages = read_messages(request, format)
        self.system = self.messages[: leading_system(self.messages)]
        self.preamble = self.outside_messages(request)
        """Tokens of the system prompt and the tools, as far as they are not messages."""
        self.turns = _turns(self.messages, len(self.system))
        """The length of the history at each request."""
        replies = [
            [index for index in range(start, end) if self.messages[index].role == "assistant"]
            for start, end in pairwise([*self.turns, len(self.messages)])
        ]
        self.outputs = [size([self.messages[index] for index in reply]) for reply in replies]
        sent = (next((times[i] for i in reply if i in times), 0.0) for reply in replies)
        first = min(times.values(), default=0)
        self.times = list(accumulate(sent, lambda before, now: now or before, initial=first))[1:]
        usage = [hints.usage.get(reply[-1]) if reply else None for reply in replies]
        self.cache = RecordedCache(self.model, usage, self.times)
        self.request: Json = snapshot({**self.cache.marker, **request})
        self.said = self._said(self.messages[: self.turns[-1]])

    @classmethod
    def of(
        cls, transcript: Transcript, model: str | None = None, window: float | None = None
    ) -> Self:
        """With filler for the system prompt and tools that the file lacks, if `window` has room."""
        wire = FORMATS[transcript.format]
        request = transcript.request | ({wire.model_key: model} if model else {})
        unseen = _unseen_tokens(transcript)
        if 0 < unseen <= (window or inf) / 3 and "tools" not in request:
            each = meter_for(wire.model(request)).text(_FILLER * 1_000) / 1_000
            filler = wire.tool("unrecorded", _FILLER * round(unseen / each), {})
            request = {**request, "tools": [filler]}
        return cls(request, transcript.format, transcript.hints, message_times(transcript))

    def outside_messages(self, request: Json) -> int:
        parts = without_surrogates(self.reader.format.preamble(request))
        return sum(self.reader.meter.text(as_text(part)) for part in parts)

    def price(self, tokens: int, cached: int, output: int = 0) -> float:
        return price(self.model, tokens, cached=cached, output=output, write=self.cache.is_used)

    @property
    def tokens(self) -> int:
        """Of the last request, left alone."""
        return self.preamble + size(self.messages[: self.turns[-1]])

    def said_in(self, view: list[Message]) -> int:
        """How many of the user's messages stand in this view word for word."""
        return (self.said & self._said(view)).total()

    def needed_beyond(self, tokens: int) -> dict[int, set[str]]:
        """The needed names at evenly spaced turns whose history is larger than this."""
        sizes = list(accumulate((m.tokens for m in self.messages), initial=self.preamble))
        turns = self.turns[bisect_right(self.turns, tokens, key=sizes.__getitem__) :]
        names = NeededNames(self.messages if turns else [])
        needed = {end: names.at(end) for end in turns[:: len(turns) // _MOST_CUTS + 1]}
        return {end: found for end, found in needed.items() if len(found) >= LEAST_NEEDED}

    def _said(self, messages: list[Message]) -> Counter[str]:
        return Counter(one.text for one in FactCollector(messages, Options(), self.hints).said)


def size(messages: list[Message]) -> int:
    return sum(message.tokens for message in messages)


def _unseen_tokens(transcript: Transcript) -> int:
    """What the provider counted in the first request beyond all that the file shows of it."""
    if not (usage := transcript.hints.usage):
        return 0
    request, wire, reply = transcript.request, FORMATS[transcript.format], min(usage)
    opening = wire.with_messages(request, wire.messages(request)[: reply + 1])
    messages = read_messages(opening, transcript.format)
    asked = messages[: max(reply_starts(messages), default=0)]
    shown = size(asked) + meter_for(wire.model(request)).text(as_text(wire.preamble(request)[0]))
    return min(usage[reply].input - shown, _MOST_UNSEEN)


def _turns(messages: list[Message], system: int) -> list[int]:
    unanswered = [len(messages)] if messages and messages[-1].role != "assistant" else []
    turns = [end for end in [*reply_starts(messages), *unanswered] if end > system]
    if not turns:
        raise InvalidInput("there is nothing to replay: the conversation holds no request")
    return turns
