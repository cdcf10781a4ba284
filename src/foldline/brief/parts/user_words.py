"""The user's words, verbatim and in order.

When they do not all fit, the room goes in turn to the latest request, if it takes under 30% of it;
to standing notes, newest first; to the original task, under the same limit; to short messages; and
to the best of the other sentences, as `ranking` and `statements` judge them.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from math import log2
from typing import Any

from msgspec.structs import replace

from foldline.brief.cues import gist_of
from foldline.brief.facts import UserMessage, request_among, signed, task_among
from foldline.brief.grammar import GAP, HEADING, Block, weigh
from foldline.brief.parts.base import MOST_MISSES, BriefInputs, Part, Space, words_claim
from foldline.brief.parts.ranking import worth_of
from foldline.brief.parts.standing import marked, noted_among, places_of, spans_of
from foldline.brief.parts.statements import Place, Statements
from foldline.brief.sentences import sentences
from foldline.brief.tables import WORDING
from foldline.hosts import Byline
from foldline.messages.lazy import lazy
from foldline.messages.tokens import excerpt

_ONE_LINE, _SHORT_MESSAGE = 40, 150
_ORDINARY = 80
"""In characters. A longer sentence has to earn its room."""
_SHORT_SHARE = 0.7
_END_SHARE, _END_BOOST = 0.3, 1.5
_PASTE_SENTENCES, _FILLER_WORTH, _FILLER_SHARE = 20, 0.25, 0.2
_LOWEST_GRADE, _GRADES_PER_DOUBLING = 0.15, 2


class UserWords(Part):
    name, tags = "words", ("user",)

    def __init__(self, inputs: BriefInputs) -> None:
        super().__init__(inputs)
        self._said = said = inputs.facts.said
        self._tokens = sum(one.tokens for one in said)
        self._ends = {task_among(said), request_among(said), len(said) - 1}
        self._quoted: list[UserMessage] = []
        self._gist_of, self._size = cache(gist_of), cache(self.meter.text)
        self._frame, self._change = cache(self._frame_of), cache(self._change_of)

    def claim(self, space: Space) -> None:
        # The heading holds the counts, so it is written last and paid for now.
        space.usable -= bool(self.facts.numbers) * (space.heading("words_cut") + 4)
        claim = max(0, words_claim(self._said, space.usable, tools=self.inputs.tools))
        space.words_cut = self._tokens > claim
        self._write(space, claim)

    def extend(self, space: Space) -> None:
        if space.words_cut:
            self._write(space, space.left + space.sizes[self.name])
        blocks = space.blocks[self.name]
        if blocks or self.lost(blocks):
            heading = "words_gone" if not blocks else "words_cut" if self.lost(blocks) else "words"
            counts = {k.rpartition("_")[2]: count for k, count in self.report(blocks).items()}
            text = WORDING["headings"][heading].format(**counts)
            blocks.insert(0, Block(HEADING, text))

    def lost(self, blocks: Sequence[Block]) -> bool:
        return len(self._quoted) < len(self.facts.numbers) or any(m.grades for m in self._quoted)

    def report(self, blocks: Sequence[Block]) -> dict[str, Any]:
        shortened = sum(1 for one in self._quoted if one.grades)
        return {
            "user_messages_kept": len(self._quoted) - shortened,
            "user_messages_shortened": shortened,
            "user_messages_dropped": max(0, len(self.facts.numbers) - len(self._quoted)),
        }

    def _write(self, space: Space, tokens: int) -> None:
        self._quoted = self._quote(tokens)
        # A message takes over the date and the speaker of one that is left out before it.
        if self._tokens > tokens and (over := weigh(signed(self._quoted), self.meter) - tokens) > 0:
            self._quoted = self._quote(tokens - over)
        blocks = space.blocks[self.name] = signed(self._quoted)
        space.sizes[self.name] = (
            self._tokens if self._tokens <= tokens else weigh(blocks, self.meter)
        )

    def _quote(self, tokens: int) -> list[UserMessage]:
        said = self._said
        if self._tokens <= tokens or not said:
            return list(said)
        whole = self._kept_whole(tokens)
        chosen = self._choose(whole, tokens - sum(said[m].tokens for m in whole))
        if not whole and not chosen:
            return self._opening(tokens)
        return [
            said[m] if m in whole else self._excerpt(m, chosen[m])
            for m in sorted({*whole, *chosen})
        ]

    def _opening(self, tokens: int) -> list[UserMessage]:
        """When not even a sentence fits, the first words of the task."""
        m = task_among(self._said)
        one, left = self._said[m], tokens - self._frame(m) - 4
        text = excerpt(one.text, left, self.meter, lambda _: " " + GAP.strip(), tail=0)
        return [replace(marked(one, ()), text=text, grades="9")] if left > 8 else []

    def _kept_whole(self, tokens: int) -> set[int]:
        """The task, the latest request, and all short messages if it is pastes that overflow.

        Only the latest request comes before the standing notes.
        """
        said = self._said
        noted = sum(self._cost(m, sentences, set()) for m, sentences in self._noted.items())
        most = max(tokens * _END_SHARE, min(_ONE_LINE, tokens / 2))
        ends = {m for m in self._ends if said[m].tokens <= most}
        if sum(said[m].tokens for m in ends) + noted > tokens:
            ends &= {request_among(said), len(said) - 1}
        for longest in (max(tokens // 8, _SHORT_MESSAGE), _SHORT_MESSAGE):
            short = {m for m, one in enumerate(said) if one.tokens <= longest and not one.grades}
            if sum(said[m].tokens for m in ends | short) <= (tokens - noted) * _SHORT_SHARE:
                return ends | short
        return ends

    @lazy
    def _pieces(self) -> list[list[str]]:
        """The sentences of each message, and the gaps of an excerpt."""
        split = ((one.text + " ").split(GAP) if one.grades else [one.text] for one in self._said)
        return [[p for text in texts for p in (GAP, *sentences(text))][1:] for texts in split]

    @lazy
    def _worth(self) -> list[list[float]]:
        worth = worth_of(self._pieces, self._gist_of)
        for one, pieces, values in zip(self._said, self._pieces, worth, strict=True):
            places = [s for s, piece in enumerate(pieces) if piece != GAP] if one.grades else []
            if len(places) == len(one.grades) and one.grades.isdecimal():
                for s, grade in zip(places, one.grades, strict=True):
                    # What has been said many times since loses its grade.
                    values[s] = min(_worth_in(grade), values[s] * 5)
        return worth

    @lazy
    def _noted(self) -> dict[int, set[int]]:
        """The sentences that are standing notes, by message."""
        said = enumerate(self._said)
        return {m: noted_among(one, self._pieces[m]) for m, one in said if spans_of(one)}

    @lazy
    def _statements(self) -> Statements:
        return Statements(self._pieces, self._gist_of)

    @lazy
    def _ranked(self) -> list[Place]:
        """Of a sentence that someone repeats only the last counts: a rule that came back is new."""
        places: dict[tuple[str, str], Place] = {}
        worth: dict[tuple[str, str], float] = {}
        for m, (pieces, values) in enumerate(zip(self._pieces, self._worth, strict=True)):
            boost = _END_BOOST if m in self._ends else 1
            for s, text in enumerate(map(str.strip, pieces)):
                if text not in ("", GAP.strip()):
                    key = self._said[m].byline.speaker, text
                    places[key] = m, s
                    thrift = min(1, _ORDINARY / len(text)) ** 0.6
                    worth[key] = max(worth.get(key, 0), values[s] * boost * thrift)
        return [places[key] for key in sorted(places, key=lambda k: (-worth[k], -places[k][0]))]

    def _wanted(self, whole: set[int]) -> Iterator[tuple[set[Place], bool]]:
        """Sentences that go in together or not at all, best first, and whether they are filler."""
        statements, task = self._statements, task_among(self._said)
        noted = [(m, s) for m in reversed(self._noted) for s in sorted(self._noted[m])]
        yield from ((set(statements.whole(place)), False) for place in noted)
        of_task = [(task, s) for s in range(len(self._pieces[task]))] if task in whole else []
        yield from ((statements.with_corrections(place), False) for place in noted + of_task)
        shown = {(self._said[m].byline.speaker, p.strip()) for m in whole for p in self._pieces[m]}
        for m, s in self._ranked:
            if (
                m in whole
                or (self._said[m].byline.speaker, self._pieces[m][s].strip()) not in shown
            ):
                yield statements.with_corrections((m, s)), self._is_filler(m, s)

    def _choose(self, whole: set[int], tokens: int) -> dict[int, set[int]]:
        chosen: dict[int, set[int]] = {}
        filler, misses, quoted = tokens * _FILLER_SHARE, 0, sorted(whole)
        for places, is_filler in self._wanted(whole):
            grown: dict[int, set[int]] = {}
            for m, s in places:
                if m not in whole:
                    grown.setdefault(m, set(chosen.get(m, ()))).add(s)
            cost = sum(self._cost(m, grown[m], chosen.get(m, set())) for m in grown)
            longer = quoted.copy()
            cost += sum(self._sign(m, longer) for m in sorted(grown) if m not in chosen)
            if cost <= (min(tokens, filler) if is_filler else tokens):
                chosen, quoted = chosen | grown, longer
                tokens, filler = tokens - cost, filler - cost * is_filler
            elif (misses := misses + 1) > MOST_MISSES:
                break
        return chosen

    def _cost(self, m: int, wanted: set[int], taken: set[int]) -> int:
        """Of showing the `wanted` sentences of a message, when those `taken` are paid for."""
        pieces, gap, cost = self._pieces[m], self._size(GAP), 0 if taken else self._frame(m)
        for s in wanted - taken:
            sides = (s - 1 in wanted or s == 0) + (s + 1 in taken or s == len(pieces) - 1)
            cost += self._size(pieces[s]) + gap * (1 - sides)
        return cost

    def _sign(self, m: int, quoted: list[int]) -> int:
        """Puts a message among those `quoted`. Gives the tokens that it adds in bylines."""
        at = bisect_left(quoted, m)
        before = self._said[quoted[at - 1]].byline if at else Byline()
        own, after = self._said[m].byline, [self._said[n].byline for n in quoted[at : at + 1]]
        quoted.insert(at, m)
        change = self._change
        return change(before, own) + sum(change(own, one) - change(before, one) for one in after)

    def _change_of(self, before: Byline, now: Byline) -> int:
        """The tokens that it takes to state a new speaker or date."""
        if before == now:
            return 0
        _, block = signed(UserMessage(0, 1, GAP, byline=line) for line in (before, now))
        return weigh([block], self.meter) - weigh([UserMessage(0, 1, GAP).block], self.meter)

    def _is_filler(self, m: int, s: int) -> bool:
        """A line of an old paste that says little. A sample of those is enough."""
        pasted = len(self._pieces[m]) > _PASTE_SENTENCES or bool(self._said[m].grades)
        return pasted and m not in self._ends and self._worth[m][s] < _FILLER_WORTH

    def _frame_of(self, m: int) -> int:
        one, grades = self._said[m], "0" if len(self._pieces[m]) > 1 else ""
        return weigh([UserMessage(0, one.number, GAP, one.about, grades).block], self.meter)

    def _excerpt(self, m: int, chosen: set[int]) -> UserMessage:
        one, pieces = self._said[m], self._pieces[m]
        if len(chosen) == len(pieces):
            return one
        runs = groupby(range(len(pieces)), key=chosen.__contains__)
        shown = [s for kept, run in runs for s in (run if kept else [None])]
        texts = [GAP if s is None else pieces[s] for s in shown]
        noted = self._noted.get(m, ())
        spans = [span for s, span in zip(shown, places_of(texts), strict=True) if s in noted]
        grades = "".join(_grade_of(self._worth[m][s]) for s in sorted(chosen))
        return replace(marked(one, spans), text="".join(texts).rstrip(), grades=grades)


def _grade_of(worth: float) -> str:
    return str(min(9, round(_GRADES_PER_DOUBLING * log2(max(1, worth / _LOWEST_GRADE)))))


def _worth_in(grade: str) -> float:
    return float(_LOWEST_GRADE * 2 ** (int(grade) / _GRADES_PER_DOUBLING))
