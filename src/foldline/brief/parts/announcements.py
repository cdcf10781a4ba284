"""What the host announced, and text that may be anyone's, where the kept rounds lack them.

Each stands once. Of the unattributed text, what was typed in the middle of a turn gets room first,
and what looks like a tool's output last.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from foldline.brief.facts import Facts
from foldline.brief.facts.speakers import (
    INTERJECTION,
    LISTINGS,
    RESULT,
    TOPICS,
    UNATTRIBUTED,
    unwrapped,
)
from foldline.brief.grammar import Block, weigh
from foldline.brief.parts.base import BriefInputs, Part, Space, fit, headed, share_out
from foldline.brief.tables import WORDING
from foldline.messages.message import Message, Opaque, Text
from foldline.messages.tokens import level

_SHARE, _SHARE_OF_REST, _UNATTRIBUTED_SHARE = 0.2, 0.7, 0.1
_ORDER = ["system", *TOPICS]
_ELEMENT = re.compile(r"<(?!system-reminder)[\w -]{1,60}>|# AGENTS\.md instructions[^\n]*")
_LOADED, _MODE = "loaded", "mode"
_SMALLEST = 50
_SMALLEST_UNATTRIBUTED = 100
_LIKELIEST = (INTERJECTION, "", RESULT)
"""What unattributed text may seem to be, by how likely it is to hold the user's words."""


class Announcements(Part):
    name, tags = "announcements", ("announcement",)

    def __init__(self, inputs: BriefInputs) -> None:
        super().__init__(inputs)
        self._tools = _discovered_tools(self.facts, inputs.hints.discovered_tools)
        due = _due(self.facts, self._tools, inputs.carried)
        self._due = [block for block in due if topic_of(block) not in inputs.hints.announced_again]

    def claim(self, space: Space) -> None:
        self._write(space, _SHARE)

    def fill(self, space: Space) -> None:
        if self.lost(space.blocks[self.name]):
            self._write(space, _SHARE_OF_REST)

    def lost(self, blocks: Sequence[Block]) -> bool:
        return not {block.body for block in self._due} <= {block.body for block in blocks}

    def report(self, blocks: Sequence[Block]) -> dict[str, Any]:
        return {"discovered_tools": tuple(self._tools)}

    def _write(self, space: Space, share: float) -> None:
        """As many as fit. Those of one topic stand in the order in which they were made."""
        held, meter = space.sizes.get(self.name, 0), self.meter
        tokens = int(min(space.room_for(self), held + space.left * share))
        due = self._due[: tokens // _SMALLEST + 1]
        listings = [block for block in due if block.fields["topic"] in LISTINGS]
        others = [block for block in due if block.fields["topic"] not in LISTINGS]
        fitted = share_out(others, tokens - min(weigh(listings, meter), tokens // 4), meter)
        fitted += share_out(listings, tokens - weigh(fitted, meter), meter)
        order = [_LOADED, *_ORDER]
        fitted.reverse()
        space.put(self, sorted(fitted, key=lambda block: order.index(block.fields["topic"])))


class Unattributed(Part):
    """The newest copy of each text, oldest first, unless the kept rounds show it."""

    name, tags = "unattributed", ("announcement",)

    def __init__(self, inputs: BriefInputs) -> None:
        super().__init__(inputs)
        found = [one for one in self.facts.found if is_unattributed(one.block)]
        newest = {one.block.body: one for one in found}
        self._due = [
            f.block for f in found if newest[f.block.body] is f and f.at in self.facts.folded
        ]
        self._sizes = [weigh([block], self.meter) for block in self._due]

    def claim(self, space: Space) -> None:
        if self.inputs.whole_words:  # they come on top of the room
            space.blocks[self.name] = headed(self.name, self._due)
        else:
            self._write(space, min(space.room_for(self), self._share(space)))

    def extend(self, space: Space) -> None:
        """A tool's output is worth no more than its share. The rest may be instructions."""
        shown = space.blocks[self.name]
        if any(block not in shown for block in self._due if _seems(block) != RESULT):
            self._write(space, space.room_for(self))

    def _share(self, space: Space) -> int:
        return int(space.usable * _UNATTRIBUTED_SHARE) - space.heading(self.name)

    def _write(self, space: Space, tokens: int) -> None:
        fitted: dict[int, Block] = {}
        for kind in _LIKELIEST:
            tokens = min(tokens, self._share(space)) if kind == RESULT else tokens
            places = [n for n, block in enumerate(self._due) if _seems(block) == kind]
            places = self._newest(places, tokens)
            cap = max(int(level([self._sizes[n] for n in places], tokens)), _SMALLEST_UNATTRIBUTED)
            for n in places:
                if block := fit(self._due[n], min(cap, tokens), self.meter):
                    fitted[n] = block
                    tokens -= weigh([block], self.meter)
        space.put(self, [fitted[n] for n in sorted(fitted)])

    def _newest(self, places: list[int], tokens: int) -> list[int]:
        """As many as can each show something."""
        least = accumulate(min(self._sizes[n], _SMALLEST_UNATTRIBUTED) for n in reversed(places))
        return places[::-1][: max(1, bisect_right(list(least), tokens))]

    def lost(self, blocks: Sequence[Block]) -> bool:
        return blocks != self._due


def _discovered_tools(facts: Facts, earlier: Iterable[str]) -> list[str]:
    """The deferred tools that were loaded in the folded messages, or before them."""
    listed = (one.block.fields.get("names", "") for one in facts.blocks("announcement"))
    results = (step.result for step in facts.steps if step.at in facts.folded and step.result)
    loads = (name for result in results for name in result.loads)
    return list(dict.fromkeys([*earlier, *" ".join(listed).split(), *loads]))


def _due(facts: Facts, tools: Sequence[str], carried: Sequence[Message]) -> list[Block]:
    """Once each, the weightiest topic first and then the newest."""
    newest = {_key(one.block): one for one in facts.found if topic_of(one.block) in _ORDER}
    planned = [one.at for one in facts.found if one.block.tag == "approved-plan"]
    if _MODE in newest and max(planned, default=-1) > newest[_MODE].at:
        del newest[_MODE]  # an approval ends plan mode, whether or not the host says so
    parts = [part for message in carried for part in message.parts]
    restated = {unwrapped(part.text).strip() for part in parts if isinstance(part, Text)}
    due = [
        one.block
        for one in sorted(newest.values(), key=lambda one: -one.at)
        if one.at in facts.folded and one.block.body.strip() not in restated
    ]
    due.sort(key=lambda block: _ORDER.index(block.fields["topic"]))
    results = [step.result for step in facts.steps if step.at not in facts.folded and step.result]
    results += [result for message in carried for result in message.results]
    loaded = {name for result in results for name in result.loads}
    opaque = " ".join(part.text for part in parts if isinstance(part, Opaque))
    names = " ".join(name for name in tools if name not in loaded and f'"{name}"' not in opaque)
    fields = {"topic": _LOADED, "names": names}
    return [Block("announcement", WORDING["markers"]["tools"], fields), *due] if names else due


def topic_of(block: Block) -> str:
    return block.fields.get("topic", "") if block.tag == "announcement" else ""


def _seems(block: Block) -> str:
    seems = block.fields.get("seems", "")
    return seems if seems in _LIKELIEST else ""


def _key(block: Block) -> str:
    """A host sends an element such as `<environment_context>` again in order to replace it."""
    if topic_of(block) == _MODE:
        return _MODE
    element = _ELEMENT.match(block.body)
    return element[0] if element else block.body


def is_unattributed(block: Block) -> bool:
    return topic_of(block) == UNATTRIBUTED
