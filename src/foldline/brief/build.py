"""The way in: a conversation, read once, and the briefs that can be written of it."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from foldline.brief.facts import Facts, UserMessage, measure
from foldline.brief.facts.collect import FactCollector
from foldline.brief.grammar import HEADING, Identity, enclose, parse, weigh, with_blocks
from foldline.brief.parts import PARTS, TAGS
from foldline.brief.parts.announcements import is_unattributed, topic_of
from foldline.brief.parts.base import (
    LEAST_ROOM,
    ROOM_FOR_FULL_HEADER,
    BriefInputs,
    Part,
    Space,
    headed,
    summary_room,
    tail_room,
)
from foldline.brief.parts.pins import Pin, Pins, pinned, shows
from foldline.brief.parts.restored import recent_files
from foldline.brief.parts.standing import apart_from_notes, with_notes
from foldline.brief.tables import WORDING
from foldline.messages.lazy import lazy
from foldline.messages.message import Call, Hints, Message, Result, Text
from foldline.messages.rounds import latest_reply
from foldline.messages.tokens import Meter, utf16_length
from foldline.options import RECALL_TOOL, Options

_MARK = 4
"""Tokens for each block, in case its tags need a mark."""
_MARGIN = 0.01
"""How far below its room a second draft aims. It doubles with each further one."""
_SLACK = 1.1
"""Parts take shares of what is left, so a brief needs more room than it fills."""
_LONG_IDENTITY = Identity("0f" * 16, 0, "0f" * 8, RECALL_TOOL)
LONGEST_SUMMARY = 4_000
"""The most tokens that a model is asked for."""


class Brief(Struct, frozen=True, kw_only=True):
    text: str
    parts: dict[str, int] = {}
    """Tokens by part."""
    files_restored: tuple[str, ...] = ()
    skills_restored: tuple[str, ...] = ()
    discovered_tools: tuple[str, ...] = ()
    user_messages_kept: int = 0
    """Kept whole. The three counts add up to all that the user wrote before the cut."""
    user_messages_shortened: int = 0
    user_messages_dropped: int = 0
    notes: tuple[str, ...] = ()


class Briefing:
    """`messages` are repaired, not shortened, and without the leading system messages.

    `pins` replace those of an earlier brief. None carries the earlier ones. The `system` prompt and
    the names of the `tools` serve to recognise the host.

    With `whole_words`, nothing that the user wrote is shortened, and it comes on top of every room
    and budget. `words_room` says how much these whole words add. Only `max_chars` overrules that.
    """

    def __init__(
        self,
        messages: Sequence[Message],
        *,
        options: Options,
        meter: Meter,
        pins: Sequence[Pin] | None,
        hints: Hints,
        system: str = "",
        tools: Sequence[str] = (),
        whole_words: bool = False,
    ) -> None:
        self._whole_words = whole_words
        self._options = options
        self._meter = meter
        self._pins = pins
        self._hints = hints
        self._parts: list[Part] = []
        self._collected = FactCollector(messages, options, hints, system, tools)
        self._replied = latest_reply(messages).stop
        self._tools = any(step.at < self._replied for step in self._collected.steps) or any(
            found.block.tag == "ledger" for found in self._collected.found
        )
        measure(self._collected.said, meter)

    def least_room(self) -> int:
        """The header, the pins and the summary's floor."""
        return LEAST_ROOM + self._pins_size

    def words_room(self, folded: range) -> int:
        """The tokens that the whole words of `folded` take, with those that may be the user's."""
        found = (one.block for one in self._collected.found if one.at in folded)
        doubtful = headed("unattributed", list(filter(is_unattributed, found)))
        said = sum(one.tokens + _MARK for one in self._collected.said if one.at in folded)
        return said + weigh(doubtful, self._meter) + _MARK * len(doubtful)

    def tail_room(self, budget: int) -> int:
        """The tokens that the kept rounds may take."""
        return tail_room(self._said, budget - self.least_room(), tools=self._tools)

    def summary_room(self, room: int) -> int:
        """The tokens that a model's summary may take in a brief of `room`."""
        return summary_room(self._said, room - self.least_room(), tools=self._tools) * 9 // 10

    def unused_room(
        self, folded: range, kept: Sequence[Message], *, room: int, budget: int, summarised: bool
    ) -> int:
        """What a brief of `folded` would leave of `room`, with a summary and files yet to come."""
        trial = self.write(folded, kept, room=room, budget=budget, identity=_LONG_IDENTITY)
        sizes = dict(trial.parts)
        if self._whole_words:
            sizes.pop("words", None)
            sizes.pop("unattributed", None)
        if summarised:
            sizes["to come"] = min(self.summary_room(room), LONGEST_SUMMARY)
        if self._options.workspace and self.wanted_files(folded, kept):
            sizes["files"] = int(budget * self._options.restored_share)
        return max(0, int(room - sum(sizes.values()) * _SLACK))

    def wanted_files(self, folded: range, kept: Sequence[Message]) -> list[str]:
        """The paths that are worth reading from the workspace, best first."""
        return list(recent_files(self._facts(folded, kept), self._options))

    def write(
        self,
        folded: range,
        kept: Sequence[Message],
        *,
        room: int,
        identity: Identity,
        summary: str = "",
        unsummarised: Sequence[range] = (),
        disk: Mapping[str, str] = {},
        carried: Sequence[Message] = (),
        focus: str | None = None,
        max_chars: int | None = None,
        budget: int | None = None,
    ) -> Brief:
        """The brief of `folded`, within `room` tokens and `max_chars` UTF-16 units.

        Shares are of `budget`, which defaults to the room and the kept rounds together. `summary`
        may list standing notes.
        """
        facts = self._facts(folded, kept)
        summary, listed = apart_from_notes(summary)
        said, on_top = with_notes(facts.said, listed, self._meter), 0
        if self._whole_words and not max_chars:
            # The parts divide the room as if the words took none.
            said, on_top = [replace(one, tokens=0) for one in said], self.words_room(folded)
        facts = replace(facts, said=said)
        seen = kept[: latest_reply(kept).stop]
        parts = (part for message in seen for part in message.parts)
        inputs = BriefInputs(
            facts=facts,
            options=self._options,
            meter=self._meter,
            hints=self._hints,
            pins=pinned(self._pins, (found.block for found in facts.blocks("pin"))),
            budget=budget or room + min(room, sum(message.tokens for message in seen)),
            tools=self._tools,
            shown="\n".join(p.text for p in parts if isinstance(p, Text | Call | Result)),
            carried=tuple(carried),
            summary=summary,
            unsummarised=unsummarised,
            focus=focus or "",
            disk=disk,
            whole_words=bool(on_top),
        )
        if not self._parts or self._parts[0].inputs != inputs:  # a trial has often done the ranking
            self._parts = [part(inputs) for part in PARTS]
        return _fitted(self._parts, identity, room, max_chars, on_top)

    def _facts(self, folded: range, kept: Sequence[Message]) -> Facts:
        return self._collected.facts(folded, kept, max(folded.stop, self._replied))

    @lazy
    def _said(self) -> list[UserMessage]:
        """The words that compete for the room."""
        return [
            one for one in self._collected.said if one.at < self._replied and not self._whole_words
        ]

    @lazy
    def _pins_size(self) -> int:
        earlier = (found.block for found in self._collected.found if found.block.tag == "pin")
        pins = headed("pins", pinned(self._pins, earlier))
        return weigh(pins, self._meter) + _MARK * len(pins)


def repinned(brief_text: str, pins: Sequence[Pin] | None) -> str:
    """The same brief with these pins in place of its own. One that was shortened stays so."""
    document = parse(brief_text)
    if not (document and document.complete):
        return brief_text
    earlier = [block for block in document.blocks if block.tag == "pin"]
    shown = [
        next((block for block in earlier if shows(block, pin)), pin)
        for pin in pinned(pins, earlier)
    ]
    # Where pins were shortened, others may have found no room at all.
    crowded = any("shortened" in block.fields for block in earlier)
    if earlier == [block for block in shown if not crowded or block in earlier]:
        return brief_text
    others = document.blocks[len(headed("pins", earlier)) :]
    return with_blocks(document, [*headed("pins", shown), *others], TAGS)


def without_topics(brief_text: str, topics: Collection[str]) -> str:
    """The same brief without the announcements of these topics."""
    document = parse(brief_text)
    if not (topics and document and document.complete):
        return brief_text
    rest = [block for block in document.blocks if topic_of(block) not in topics]
    blocks = [
        block
        for block, following in zip_longest(rest, rest[1:])
        if block.tag != HEADING or (following and following.tag != HEADING)
    ]
    return with_blocks(document, blocks, TAGS)


def _fitted(
    parts: Sequence[Part], identity: Identity, room: int, max_chars: int | None, on_top: int
) -> Brief:
    """Parts are sized one by one, so the whole is measured, and drafted again if too big."""
    inputs, meter = parts[0].inputs, parts[0].meter
    target, last, attempt = min(room, max_chars or room), inputs.facts.numbers.stop - 1, 0
    while True:
        pins = Pins(inputs).within(target, room, capped=target < room and bool(max_chars))
        free = target - weigh(pins, meter)
        terse = free < ROOM_FOR_FULL_HEADER
        header = meter.text(enclose([], identity, last, TAGS, terse=terse))
        space = Space(free - header, inputs.budget * target // max(room, 1), meter)
        space.blocks = {part.name: [] for part in parts} | {Pins.name: pins}
        for part in parts:
            part.claim(space)
        for part in parts:
            part.fill(space)
        for part in parts:
            part.extend(space)
        for part in parts:
            part.finish(space)
        text = enclose([*chain(*space.blocks.values())], identity, last, TAGS, terse=terse)
        size, length = meter.text(text) - on_top, utf16_length(text) if max_chars else 0
        over = max(size / max(room, 1), length / (max_chars or 1))
        if over <= 1 or target <= 0:
            return _reported(text, header, parts, space)
        target = int(min(target, size) / over * (1 - _MARGIN * 2**attempt)) - 1
        attempt += 1


def _reported(text: str, header: int, parts: Sequence[Part], space: Space) -> Brief:
    sizes, notes = {"header": header}, []
    fields: dict[str, Any] = {}
    for part in parts:
        if blocks := space.blocks[part.name]:
            sizes[part.name] = weigh(blocks, part.meter)
        fields |= part.report(blocks[1:])
        if part.lost(blocks[1:]):
            notes.append(WORDING["notes"][part.name].format(**fields))
    return Brief(text=text, parts=sizes, notes=tuple(notes), **fields)
