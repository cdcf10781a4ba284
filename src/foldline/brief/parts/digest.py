"""Where the work stood. A model's summary if there is one, else a digest made by code.

The digest invents nothing: it quotes the agent, and says what the record shows.

It takes each turn's last reply, sentences that give a reason and the agent's last words, and
favours those that match the focus. It also names the latest request and lists interruptions.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from msgspec.structs import replace

from foldline.brief.facts import INTERRUPTION, request_among
from foldline.brief.grammar import Block, number, weigh
from foldline.brief.notes import Note, Page, newest_first, one_line
from foldline.brief.parts.base import (
    BriefInputs,
    Part,
    Space,
    characters_in,
    fit,
    share_out,
    summary_room,
)
from foldline.brief.parts.short_replies import short_replies
from foldline.brief.sentences import pairs, sentences, words
from foldline.brief.summaries import outlasting
from foldline.brief.tables import WORDING, load
from foldline.messages.tokens import level

_SAYS = WORDING["digest"]
_REASONED = re.compile("|".join(load("cues")["decision"]["patterns"]))
_DANGLING = re.compile(r"\n\d{1,2}\. \Z")
_MOST = {"decisions": 20, "done": 80, "cancelled": 6}
_REMARKS = ("decisions", "next")
_LEAST_REPORT, _REPORT, _LATEST_REPORT = 140, 800, 3_200
_SENTENCE, _AROUND_A_REPORT = 300, 15
"""In characters."""
_LEAST_TOKENS = 120
_PLAN_SHARE = 0.2
"""Of the brief, what an approved plan has before files and names."""
_SHARE, _SHARE_BESIDE_CALLS, _SHARE_IN_CHAT = 0.27, 0.4, 0.85
"""With no files to go back to, what the agent told the user is more of the state."""


class Digest(Part):
    name, tags = "summary", ("model-summary", "approved-plan", "digest")

    def __init__(self, inputs: BriefInputs) -> None:
        super().__init__(inputs)
        facts, summary, unsummarised = inputs.facts, inputs.summary, inputs.unsummarised
        self._wants_more, self._claimed = False, 0
        self._focus = {
            term
            for term in _terms(inputs.focus)
            if len(term) > 3 or (len(term) == 3 and not term.isascii())
        }
        self._due: Callable[[float], bool] = lambda at: (
            int(at) in facts.folded
            and (not summary or any(int(at) in stretch for stretch in unsummarised))
        )
        self._replies = [r for r in facts.replies if r.text.strip() and self._due(r.at)]
        self._earlier = [note for note in facts.notes("digest") if self._due(note.at)]
        self._at_cut = bool(facts.folded) and self._due(facts.folded[-1])
        earlier = facts.blocks("model-summary")
        doubted = outlasting([one.block.body for one in earlier], summary) if summary else set()
        self._summaries = [
            Block(one.block.tag, one.block.body, {**one.block.fields, "status": _SAYS["earlier"]})
            if one.block.body in doubted
            else one.block
            for one in earlier
            if self._due(one.at) or one.block.body in doubted
        ]
        self._summaries += [Block("model-summary", summary)] if summary else []
        self._plans = [
            Block("approved-plan", one.block.body, {"status": _SAYS["plan"], **one.block.fields})
            for one in facts.blocks("approved-plan")[-1:]
            if one.block.body
        ]

    def claim(self, space: Space) -> None:
        most = summary_room(self.facts.said, space.free, tools=self.inputs.tools)
        self._claimed = space.sizes[self.name] = min(most, weigh(self._summaries, self.meter))

    def fill(self, space: Space) -> None:
        share = _SHARE_BESIDE_CALLS if self.facts.mostly_calls else _SHARE
        if not (self.facts.hidden or self.facts.notes("ledger")):
            share = _SHARE_IN_CHAT
        spare = space.room_for(self) - self._claimed
        least = 0 if self._claimed else min(spare, _LEAST_TOKENS)
        plan = min(weigh(self._plans, self.meter), int(space.free * _PLAN_SHARE), spare // 2)
        tokens = self._claimed + plan + int(max((spare - plan) * share, least))
        self._write(space, min(tokens, space.room_for(self)), self._claimed, plan)

    def extend(self, space: Space) -> None:
        if self._wants_more and not space.words_cut and space.left > space.sizes[self.name] / 5:
            room = space.room_for(self)
            self._write(space, room, max(self._claimed, room * 3 // 4), room * 3 // 4)

    def finish(self, space: Space) -> None:
        if space.left > _LEAST_TOKENS:
            room = space.room_for(self)
            self._write(space, room, max(self._claimed, room * 3 // 4), room * 3 // 4, ample=True)

    def lost(self, blocks: Sequence[Block]) -> bool:
        return any(summary not in blocks for summary in self._summaries)

    def _write(
        self, space: Space, tokens: int, for_summaries: int, for_plans: int, *, ample: bool = False
    ) -> None:
        """With `ample` room nothing has a cap, and the agent is quoted even beside a summary."""
        blocks = share_out(self._summaries, min(tokens, for_summaries), self.meter)
        tokens -= weigh(blocks, self.meter)
        for_plans = min(tokens, max(for_plans, tokens * 2 // 5))
        plans = [fitted for plan in self._plans if (fitted := fit(plan, for_plans, self.meter))]
        quoted = {number(block.fields.get("n")) for block in space.blocks["words"]}
        page = self._page(tokens - weigh(plans, self.meter), quoted, ample=ample)
        self._wants_more = page.full or [*blocks, *plans] != [*self._summaries, *self._plans]
        space.put(self, [*blocks, *plans, *page.blocks()])

    def _page(self, tokens: int, quoted: set[int], *, ample: bool) -> Page:
        page = Page("digest", tokens, self.meter)
        page.take(self._last_steps(int(min(self._characters(tokens) / 5, 800))), page.left * 0.25)
        page.take(self._state(), page.left * 0.3)
        page.take(
            short_replies(self.facts, quoted), page.left * (1 if self.inputs.summary else 0.25)
        )
        page.take(self._with_earlier("cancelled", self._cancelled()), page.left * 0.12)
        page.take(self._with_earlier("decisions", self._decisions()), page.left * 0.25)
        page.take(self._done(page, ample=ample), page.left)
        if ample:
            self._add_remarks(page)
        return page

    def _with_earlier(self, section: str, new: Iterator[Note]) -> Iterator[Note]:
        return islice(self._focused(chain(new, self._carried(section, _SENTENCE))), _MOST[section])

    def _carried(self, section: str, length: int) -> Iterator[Note]:
        """Newest first. The earlier brief may have had more room for each."""
        for note in newest_first(self._earlier, section):
            yield replace(note, subject=one_line(note.subject, length + 1))

    def _focused(self, notes: Iterable[Note]) -> Iterable[Note]:
        """What bears on the focus comes before all else."""
        if not self._focus:
            return notes
        return sorted(notes, key=lambda note: self._focus.isdisjoint(_terms(note.line)))

    def _state(self) -> Iterator[Note]:
        said = self.facts.said
        if not said or self.inputs.summary:
            return
        first, last = said[request_among(said)].number, said[-1].number
        yield Note(
            "goal", _SAYS["goal" if last > first else "goal_single"].format(first=first, last=last)
        )
        replies = [reply for reply in self.facts.replies if reply.at in self.facts.folded]
        if replies and not (replies[-1].closing and replies[-1].after == last):
            yield Note("open", _SAYS["unanswered"].format(number=last))

    def _last_steps(self, length: int) -> Iterator[Note]:
        """What the agent said since it last handed the turn back."""
        if not self._replies:
            yield from self._carried("next", max(length, _SENTENCE))
        for reply in self._replies[: -4 if self._at_cut else -1 : -1]:
            if reply.closing:
                return
            yield Note("next", _ends(reply.text, max(length, 120)), at=reply.at)

    def _cancelled(self) -> Iterator[Note]:
        facts = self.facts
        notes = [
            Note("cancelled", _SAYS["interrupted"].format(number=one.block.body), at=one.at)
            for one in facts.blocks(INTERRUPTION)
            if self._due(one.at)
        ]
        return iter(sorted(notes, key=lambda note: -note.at))

    def _decisions(self) -> Iterator[Note]:
        seen: set[str] = set()
        for reply in reversed(self._replies[-200:]):
            text = reply.text[:3_000]
            for sentence in sentences(text) if _REASONED.search(text) and not reply.closing else ():
                line = one_line(sentence.replace("**", ""), _SENTENCE)
                if _REASONED.search(line) and len(line.encode()) > 50 and line not in seen:
                    seen.add(line)
                    yield Note("decisions", line, at=reply.at)

    def _reports(self, *, ample: bool) -> list[Note]:
        """The reply that ended each turn, once and whole, newest first."""
        facts = self.facts
        earlier = newest_first(facts.notes("digest"), "done")
        latest = {r.text: r for r in facts.replies if r.closing and r.text.strip() and not r.short}
        new = [
            Note("done", _SAYS["reply"].format(number=reply.after), reply.text, reply.at)
            for reply in sorted(latest.values(), key=lambda reply: -reply.at)
            if reply.at in facts.folded
        ]
        return [note for note in new + earlier if ample or self._due(note.at)]

    def _done(self, page: Page, *, ample: bool) -> Iterator[Note]:
        """The later a report is, the more of it."""
        room = self._characters(page.left) * 0.95
        most = max(_MOST["done"], int(room / _REPORT * 2) if ample else 0)
        reports = list(islice(self._focused(self._reports(ample=ample)), most))
        room -= _AROUND_A_REPORT * len(reports)
        even = level([len(report.outcome) for report in reports], room)
        by_rank = room / sum(1 / rank for rank in range(1, len(reports) + 2))
        for rank, report in enumerate(reports, start=1):
            whole = len(report.outcome)
            wanted = whole if ample else min(whole, _REPORT + _LATEST_REPORT // rank)
            share = even if even >= wanted else (even + by_rank / rank) / 2
            length = min(wanted, int(max(_LEAST_REPORT, share)))
            page.full |= length < wanted
            yield Note("done", report.subject, _ends(report.outcome, length), report.at)

    def _add_remarks(self, page: Page) -> None:
        """What the agent wrote at length between its calls, whole, in place of pieces of it."""
        facts = self.facts
        texts = {n.subject: n.at for n in facts.notes("digest") if n.section in _REMARKS}
        texts |= {r.text: r.at for r in facts.replies if not r.closing and r.at in facts.folded}
        for text, at in sorted(texts.items(), key=lambda item: -item[1]):
            if len(text) > _SENTENCE:
                pieces = [n for n in page.notes if n.at == at and n.section in _REMARKS]
                section = pieces[0].section if pieces else "decisions"
                page.exchange(pieces, Note(section, _ends(text, len(text)), at=at))

    def _characters(self, tokens: float) -> float:
        sample = "".join(reply.text[:300] for reply in self._replies[-5:])
        return characters_in(tokens, sample, self.meter)


def _terms(text: str) -> list[str]:
    found = words(text)
    return found + pairs(found)


def _ends(text: str, length: int) -> str:
    """The first sentences of a reply, and its last line, where a question or a next step stands."""
    text = text.replace("**", "").strip()
    if len(text) <= length:
        return one_line(text, length)
    _, broken, last = text[-length // 3 :].rpartition("\n")
    last = one_line(last, length) if broken and len(last) >= 20 else ""
    length -= len(last)
    whole = _DANGLING.sub("", "".join(list(sentences(text[:length]))[:-1]))
    start = one_line(whole, length) + " …" if len(whole) > length * 0.6 else one_line(text, length)
    return f"{start} {last}".rstrip()
