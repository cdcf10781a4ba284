"""The ways that need a model: a warm summary, cold ones in chunks, and the overflow retry.

They work through one queue of ranges. Whatever a retry drops goes back on it.

A warm summary repeats the previous request and not the present one. That one is cached, and lacks
the newest input, which hosts decorate for one turn and a rewind may abandon.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import groupby

from msgspec import Struct

from foldline.brief import apart_from_notes
from foldline.brief.summaries import supersedes
from foldline.effects import Steps, Together
from foldline.events import Event, Kind
from foldline.messages.load import Load
from foldline.messages.message import Json, Message
from foldline.messages.rounds import legal_cuts
from foldline.providers.models import meter_for
from foldline.summary.caller import Caller, Crashed, TooLong, Unavailable
from foldline.summary.passages import (
    ColdPassage,
    as_messages,
    first_chunk,
    in_rounds,
    passages,
    tokens_in,
)
from foldline.summary.prompt import Prompt, Rejected, scope_between, wording
from foldline.summary.truncate import rounds_to_drop
from foldline.view.view import View

_FILL = 0.85
"""How full a cold request is packed, since its size is only an estimate."""
_LEAST_WORTH_A_CALL = 150
_FAILURES_TO_GIVE_UP = 3
_RETRIES = 3
_STEPS_DOWN = 4


class Summary(Struct, frozen=True, kw_only=True):
    text: str = ""
    unsummarised: tuple[range, ...] = ()
    """What no accepted request held, beside a text."""
    calls: int = 0
    overflow_retries: int = 0
    failure: str = ""
    warm: bool = False
    """The summariser saw the system prompt and the tools."""


class Ladder:
    def __init__(
        self,
        view: View,
        folded: range,
        kept: list[Message],
        caller: Caller,
        prompt: Prompt,
        times: Mapping[int, str],
    ) -> None:
        self.view, self.folded, self.kept = view, folded, kept
        self.caller, self.prompt, self.times = caller, prompt, times
        self.meter = meter_for(caller.model)
        self.queue: deque[list[ColdPassage]] = deque()
        self.notes: list[ColdPassage] = []
        """Finished summaries, and ranges too short to need one."""
        self.missed: list[ColdPassage] = []
        self.listed = ""
        """The standing notes of every reply, which a merge might leave out."""
        self.failures: list[Rejected] = []
        self.accepted = self.retries = 0
        self.bare = False
        """With no system prompt or tools, Chat and Messages look alike: ask as both allow."""

    def climb(self, cached: Json | None, fixed: Load) -> Steps[Summary]:
        """`cached` is the view's request, if a warm summary may be tried on it."""
        folded = self.folded
        rules = self.caller.format.rules
        self.bare = not fixed.tokens and "plain text looks like another format's" in rules
        if self._replaced_tokens(len(self.view.messages)) < _LEAST_WORTH_A_CALL:
            return Summary()
        reached = (yield from self._warm(cached, fixed)) if cached else folded.start
        yield from self._drain(self._passages_from(reached), wording()["piece"])
        missed = _ranges([p.place[0] for p in self.missed if p.place[0] in folded])
        failure = str(self.failures[-1]) if self.missed and self.failures else ""
        text = (yield from self._merge()) if self.accepted else ""
        return Summary(
            text=f"{text}\n{self.listed}" if self.listed else text,
            warm=reached != folded.start,
            unsummarised=missed if text else (),
            calls=len(self.caller.calls),
            overflow_retries=self.retries,
            failure=failure or ("" if text or not self.failures else str(self.failures[-1])),
        )

    def _warm(self, cached: Json, fixed: Load) -> Steps[int]:
        """Summarises the longest start of the last request that fits. Gives the index reached."""
        messages, folded = self.view.messages, self.folded
        instruction = self._warm_instruction(self.view.reply.start)
        room = (
            self.caller.usable - fixed - Load(self.meter.text(instruction), len(instruction), 0, 1)
        )
        end, load = 0, Load()
        for cut in legal_cuts(messages[: self.view.reply.stop]):
            if messages[cut].role == "assistant":
                if not (longer := load + Load.of(self.view.sent(end, cut))).within(room):
                    break
                end, load = cut, longer
        replaces = self._replaced_tokens(end)
        if replaces < _LEAST_WORTH_A_CALL or (end < folded.stop and replaces <= self.caller.target):
            return folded.start
        format, instruction = self.caller.format, self._warm_instruction(end)
        sent = format.messages(cached)[: self.view.history.head + len(self.view.sent(0, end))]
        estimate = load.tokens + fixed.tokens + self.meter.text(instruction)
        try:
            request = format.with_instruction(cached, sent, instruction)
            text = yield from self.caller.summarise(request, estimate, replaces)
        except Rejected as rejection:
            self._rejected(
                Rejected(str(rejection)) if isinstance(rejection, Crashed) else rejection
            )
            return folded.start
        self._note((folded.start, -1), text)
        return end

    def _warm_instruction(self, end: int) -> str:
        messages, folded = self.view.messages, self.folded
        later = self.kept[: max(end - folded.stop, 0)]
        scope = scope_between(messages[:end], folded, stubs=any(m.whole for m in later))
        return self.prompt.asking(scope, self.caller.target)

    def _replaced_tokens(self, end: int) -> float:
        folded = self.folded
        kept = self.kept[: max(min(end, self.view.reply.start) - folded.stop, 0)]
        stubbed = sum(message.whole.tokens - message.tokens for message in kept if message.whole)
        return Load.of(self.view.messages[folded.start : min(end, folded.stop)]).tokens + stubbed

    def _passages_from(self, start: int) -> list[ColdPassage]:
        """The folded messages from `start` on, and what the stubs after them leave out."""
        messages, cut = self.view.messages, self.folded.stop
        found = [
            p for i in range(start, cut) for p in passages(i, messages, self.meter, self.times)
        ]
        shown = [*messages[:cut], *self.kept]
        for index, kept in enumerate(self.kept, cut):
            if start <= index < self.view.reply.start and kept.whole and not messages[index].whole:
                found += passages(index, shown, self.meter, self.times, stubs=True)
        return found

    def _drain(self, range_: list[ColdPassage], scope: str) -> Steps[None]:
        instruction = self.prompt.asking(scope, self.caller.target)
        self.queue.extend([range_] if range_ else [])
        while self.queue:
            # Chunks are taken before the strands start, so no two touch the same range.
            width = (
                1 if self.retries and not self.accepted else self.caller.options.summary_concurrency
            )
            chunks = [self._next_chunk(instruction) for _ in range(width) if self.queue]
            alone = len(chunks) == 1 and not (self.queue or self.notes)
            yield Together([self._cold(chunk, instruction, alone=alone) for chunk in chunks])

    def _next_chunk(self, instruction: str) -> list[ColdPassage]:
        passages_ = self.queue.popleft()
        most = int(min(max(self.caller.usable.count - 3, 1), len(passages_)))
        chunk = first_chunk(passages_[:most], self._capacity(instruction), self.meter)
        self.queue.extendleft([rest] if (rest := passages_[len(chunk) :]) else [])
        return chunk

    def _capacity(self, instruction: str) -> float:
        usable = self.caller.usable
        return max(min(usable.tokens, usable.size / 6) * _FILL - self._overhead(instruction), 100)

    def _cold(self, chunk: list[ColdPassage], instruction: str, *, alone: bool) -> Steps[None]:
        if not alone and tokens_in(chunk) <= min(self.caller.target / 2, 400):
            self.notes += chunk
            return
        for retries_left in reversed(range(_RETRIES + 1)):
            if self._given_up():
                self.missed += chunk
                return
            try:
                self._note(chunk[0].place, (yield from self._ask_cold(chunk, instruction)))
                return
            except TooLong as rejection:
                self._rejected(rejection)
                kept = self._truncate_head(chunk, rejection) if retries_left else []
                if not rejection.diagnosis.excess and tokens_in(kept) > self._capacity(instruction):
                    kept = []  # it would be rejected again; the queue cuts it to what was learned
                self.queue.append(chunk[: len(chunk) - len(kept)])
                if not (chunk := kept):
                    return
            except Rejected as rejection:
                self._rejected(rejection)
                self.missed += chunk
                return

    def _ask_cold(self, chunk: list[ColdPassage], instruction: str) -> Steps[str]:
        caller, tokens = self.caller, tokens_in(chunk)
        system = wording()["system"]
        asked, system = (f"{instruction}\n\n{system}", "") if self.bare else (instruction, system)
        messages = as_messages(chunk, asked, caller.format)
        request = caller.format.text_request(caller.model, system, messages)
        replaces = max(tokens, self.caller.target * 2) if self.queue or self.notes else tokens
        return caller.summarise(request, tokens + self._overhead(instruction), replaces)

    def _truncate_head(self, chunk: list[ColdPassage], rejection: TooLong) -> list[ColdPassage]:
        rounds = list(in_rounds(chunk))
        excess = rejection.diagnosis.excess
        sizes = [tokens_in(round_) * self.caller.limits.scale for round_ in rounds]
        # The excess is counted without room for the answer.
        wanted = excess + self.caller.target * 2 if excess else None
        dropped = rounds_to_drop(sizes, wanted, self.caller.options)
        return [passage for round_ in rounds[dropped:] for passage in round_] if dropped else []

    def _merge(self) -> Steps[str]:
        """Merges the notes, in several passes if need be. Those that fail are kept side by side."""
        while len(self.notes) > 1:
            before, self.notes, self.missed = sorted(self.notes, key=_place), [], []
            yield from self._drain(before, wording()["merge"])
            merged = "\n".join(note.text for note in self.notes)
            self.notes += self.missed
            if not any(supersedes(merged, note.text) for note in before):
                self.notes = before
            if len(self.notes) >= len(before) or self.missed:
                break
        return "\n\n".join(note.text for note in sorted(self.notes, key=_place))

    def _given_up(self) -> bool:
        refused = [failure for failure in self.failures if not isinstance(failure, TooLong)]
        down = sum(isinstance(failure, Unavailable) for failure in refused)
        hopeless = down > self.accepted or len(refused) >= self.accepted + _FAILURES_TO_GIVE_UP
        never_fits = not self.accepted and self.caller.steps_down >= _STEPS_DOWN
        never_fits |= (
            not self.accepted
            and self.retries > _STEPS_DOWN + self.caller.options.summary_concurrency
        )
        return hopeless or never_fits

    def _overhead(self, instruction: str) -> int:
        return self.meter.text(instruction + wording()["system"]) + 40

    def _note(self, place: tuple[int, int], text: str) -> None:
        self.accepted += 1
        self.listed += apart_from_notes(text)[1]
        self.notes.append(ColdPassage.of(place, text, self.meter))

    def _rejected(self, rejection: Rejected) -> None:
        self.failures.append(rejection)
        self.retries += isinstance(rejection, TooLong)
        kind: Kind = "overflow_retry" if isinstance(rejection, TooLong) else "summary_rejected"
        self.caller.notify(Event(kind, str(rejection)))


def _place(passage: ColdPassage) -> tuple[int, int]:
    return passage.place


def _ranges(indexes: Sequence[int]) -> tuple[range, ...]:
    runs = groupby(enumerate(sorted(set(indexes))), key=lambda pair: pair[1] - pair[0])
    return tuple(range(run[0][1], run[-1][1] + 1) for run in (list(run) for _, run in runs))
