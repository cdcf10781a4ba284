"""foldline itself over a recording, called as an agent would call it.

A long conversation that has no cache, or needs a repair at most turns, is slow to play.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from foldline import Event, Report
from foldline.brief import identity_of
from foldline.engine.economy import may_pay
from foldline.messages.load import Load
from foldline.messages.message import Json, Message, Usage
from foldline.providers.limits import declared_limits
from foldline.providers.models import facts_of
from foldline.providers.prices import price
from foldline.replay.recording import Recording, size
from foldline.replay.stepper import Stepper
from foldline.replay.strategies import RequestChange, shared_start
from foldline.runtime.states import Route

NO_SUMMARY = (
    "In a live conversation the model's account of the work stands here. This is a replay, which "
    "calls no model, so the rest of the brief is as it would be and this part is a placeholder."
)
_SUMMARY_TOKENS = 2_000
"""What a model is taken to write for a summary, where the call allows so much."""


class SeenCompaction(NamedTuple):
    turn: int
    """Counted from 0."""
    report: Report
    brief: str


class Folding:
    """One run. A summary is ready by the next turn, and each of its calls is priced."""

    def __init__(
        self, recording: Recording, options: dict[str, Any], summary: str = NO_SUMMARY
    ) -> None:
        self.rewrites: list[SeenCompaction] = []
        self._recording, self._summary, self._format = recording, summary, recording.reader.format
        self._raws = self._format.messages(recording.request)
        self._originals = dict(zip(map(id, self._raws), recording.messages, strict=True))
        self._reports: list[Report] = []
        self._sent: list[Json] = []
        self._view: list[Message] = []
        self._bills: list[float] = []
        self._options = options = {**options, "format": self._format.name}
        self._engine = Stepper(self._summarise, self._notice, 1, options, recording.hints)
        with closing(self._engine):
            inspection = self._engine.core.inspect(recording.request, None, None)
            self.window, self.threshold = inspection.window, inspection.threshold
            self.changes = list(self._play())

    def _play(self) -> Iterator[RequestChange]:
        """A call costs time for the whole history, so none is made that would change nothing."""
        recording, load, called = self._recording, Load(), -1
        repaired = self._engine.core.view(recording.request, Route())
        sound, calm = _sound_turns(recording, self._format.messages(repaired)), self._calm()
        for turn, (start, end) in enumerate(pairwise([0, *recording.turns])):
            same, fresh = len(self._sent), self._raws[start:end]
            added = recording.messages[start:end]
            load += Load.of(added)
            may_recall = bool(self.rewrites) and any(m.role == "user" for m in added)
            if end not in sound or not load.within(calm) or self._may_save(load) or may_recall:
                if called < turn - 1:  # the engine tells a pause by the request before it
                    self._prepared(turn - 1)
                prepared, called = self._prepared(turn), turn
                same = shared_start(self._sent, prepared)
                fresh = prepared[same:]
                added = self._read(fresh)
                load = Load.of(self._view[:same] + added)
            self._sent[same:], self._view[same:] = fresh, added
            if self._reports:
                self._record(turn)
            self._bills.clear()
            self._engine.end_turn()
            yield RequestChange(same, added, sum(self._bills))

    def _calm(self) -> Load:
        """Safely short of each limit at which foldline acts, or starts a summary early."""
        most = self._options.get("max_bytes"), self._options.get("max_images")
        usable = declared_limits(self._recording.model, self.window, *most).usable(None, 0)
        return (usable * 0.5).with_tokens((self.threshold - self._recording.preamble) * 0.74)

    def _may_save(self, load: Load) -> bool:
        recording = self._recording
        awaits_summary = bool(self.rewrites) and self.rewrites[-1].report.interim
        tokens = (load.tokens + recording.preamble) * 1.02
        return awaits_summary or not recording.cache.is_used or may_pay(recording.model, tokens)

    def _prepared(self, turn: int) -> list[Json]:
        recording = self._recording
        request = self._format.with_messages(recording.request, self._raws[: recording.turns[turn]])
        exchange = self._engine.exchange(request, lambda body: [body], recording.times[turn])
        messages = self._format.messages(*exchange.response)
        if not recording.cache.is_used:
            exchange.observe(Usage(recording.preamble + size(self._read(messages))))
        return messages

    def _summarise(self, body: Json) -> Json:
        recording, messages = self._recording, self._format.messages(body)
        same = shared_start(self._sent, messages) if recording.cache.is_used else 0
        alike = self._format.preamble(body) == self._format.preamble(recording.request)
        same = same if same > len(recording.system) and alike else 0
        outside = recording.preamble if alike else recording.outside_messages(body)
        cached = outside + size(self._view[:same]) if same else 0
        tokens = (cached or outside) + size(self._read(messages[same:]))
        limit = self._format.output_limit(body)  # a reply that reaches it counts as cut off
        written = min(_SUMMARY_TOKENS, limit - 1) if limit else _SUMMARY_TOKENS
        write = recording.cache.is_used and (bool(same) or facts_of(recording.model).caches_unasked)
        self._bills.append(
            price(recording.model, tokens, cached=cached, output=written, write=write)
        )
        message = {"role": "assistant", "content": self._summary}
        usage = {"prompt_tokens": tokens, "completion_tokens": written}
        return {
            "choices": [{"message": message, "finish_reason": "stop"}],
            "usage": {**usage, "prompt_tokens_details": {"cached_tokens": cached}},
        }

    def _read(self, raws: list[Json]) -> list[Message]:
        admit = self._recording.reader.admit
        return [self._originals.get(id(raw)) or admit(raw, -1)[0] for raw in raws]

    def _notice(self, event: Event) -> None:
        if event.kind == "compacted" and event.report:
            self._reports.append(event.report)

    def _record(self, turn: int) -> None:
        """A fold and a clip at one turn are one rewrite."""
        first, last = self._reports[0], self._reports[-1]
        report = replace(
            next((report for report in reversed(self._reports) if report.brief_tokens), first),
            tokens_before=first.tokens_before,
            message_tokens_before=first.message_tokens_before,
            tokens_after=last.tokens_after,
            message_tokens_after=last.message_tokens_after,
            shortened=last.shortened,
            interim=last.interim,
        )
        brief = next((m.text for m in self._view if m.origin < 0 and identity_of(m.text)), "")
        self.rewrites.append(SeenCompaction(turn, report, brief))
        self._reports.clear()


def _sound_turns(recording: Recording, repaired: list[Json]) -> set[int]:
    """Those that answer their own calls, and stand as they are in the repaired conversation."""
    raws = recording.reader.format.messages(recording.request)
    places = {id(raw): place for place, raw in enumerate(repaired)}
    sound = set()
    for start, end in pairwise(recording.turns):
        with_neighbours, place = raws[start - 1 : end + 1], places.get(id(raws[start - 1]), 0)
        unanswered = sum(len(m.calls) - len(m.results) for m in recording.messages[start:end])
        if not unanswered and repaired[place : place + len(with_neighbours)] == with_neighbours:
            sound.add(end)
    return sound
