"""What a boundary was made from that the fingerprint does not see, and whom it may therefore serve.

Two people's histories can have one fingerprint: the same few-shot examples, or the same words
beside different images. A boundary serves only a request that itself holds all that the boundary
could repeat.

These hashes stand beside the fingerprint, which must never change. Where a request differs in

- an image, reasoning or a message's field such as `name`, it is compacted on its own;
- the system prompt, or lacks a tool, the same holds if a warm summary saw them;
- the message that was newest at the boundary, the same holds unless a host only took its template
  off;
- a clock in the system prompt, or what a host drops over time, the boundary serves;
- later messages, it is a fork, and gets a copy once the other history is compacted again.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import Literal, TypeAlias

from msgspec import Struct

from foldline.messages.message import Index, Media, Message, Rank, Reasoning, Result, Text
from foldline.messages.rounds import latest_reply
from foldline.messages.values import as_text
from foldline.view.fingerprint import unseen_text
from foldline.view.history import History

Kinship: TypeAlias = Literal["own", "thinned", "twin", "stranger"]
"""A twin may have a copy of the boundary, as a conversation of its own. A thinned history lacks
images or reasoning: the boundary is its own, unless there is one that was made without them."""

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = re.compile(
    rf"""(?=[\dJFMASONDTW])(?<![\d.])(?:
      \d{{4}}[-/.年]\d\d?[-/.月]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{4}}
    | \b(?:{_MONTH}\ {_DAY}|{_DAY}\ {_MONTH})(?:,?\ \d{{4}})?
    | \b(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b
    | \d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\ ?[AaPp][Mm])? | \d\d?\ ?[AP]M\b
    | 1[6-9]\d{{8}}(?:\d{{3}}|\.\d+)?
    )(?!\d)""",
    re.VERBOSE,
)
_URL_SIGNATURE = re.compile(
    r"[?&](?:x-(?:amz|goog)-[\w-]+|sig|signature|expires|s[et])=[^&]*", re.I
)
_THE_PRESENT = re.compile(
    r"\b(?:today|current(?:ly)?|now|it is|it's|clock|local|utc|as of|hoy|heute|aujourd'hui)\b"
    r"|^\W*(?:date|day|time|timestamp|datetime)\W*[:=>]|今天|今日|当前|现在|現在",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"\n|[.!?;](?= [A-Z])")
_PIECE_END = re.compile(r'[\n:<>"]')
"""Where a host's template may end, and the user's text begin."""
_PIECES, _END_CHARS = 40, 4_000
_PRIVATE_FIELDS = ("name", "metadata", "details")
_WIRE_FIELDS = re.compile(r"role|content|type|id|status|output|.*call_?id|.*cache.*", re.IGNORECASE)
_IMAGE, _REASONING, _TEXT, _FIELD = "i", "r", "t", "f"


class Sources(Struct, frozen=True, kw_only=True):
    root: str
    """The fingerprint of the history's first message."""
    asked: str
    """The fingerprint of the whole request that it was made for, newest input included."""
    asked_rank: Rank
    newest: frozenset[str]
    """The marks of the pieces of that input, of which a host may take some back."""
    system: str
    """Names that request's system prompt."""
    person: str = ""
    """Names whose it is, where the caller vouched for that."""
    preamble: frozenset[str] = frozenset()
    """The marks of the system prompt and the tools, if a summariser saw them."""
    extras: frozenset[str] = frozenset()
    """The marks of images, reasoning and the like in the messages: `rank kind:hash`."""


class Marks(Struct, frozen=True):
    """A request's system prompt and tools, as hashes. Dates and times stand apart."""

    system: str
    tools: frozenset[str]
    clocks: frozenset[str]
    present: frozenset[str]
    """Those of the clocks that are said to be of the present."""

    @staticmethod
    @lru_cache(maxsize=8)  # conversations mostly share one
    def of(system: str, tools: tuple[str, ...]) -> "Marks":
        found = list(_CLOCK.finditer(system))
        before = (_SENTENCE_END.split(system[max(m.start() - 80, 0) : m.start()]) for m in found)
        said = zip(found, before, strict=True)
        return Marks(
            mark(_CLOCK.sub("", system)),
            frozenset(map(mark, tools)),
            frozenset(match[0] for match in found),
            frozenset(match[0] for match, words in said if _THE_PRESENT.search(words[-1])),
        )

    def held(self) -> frozenset[str]:
        return self.tools.union([self.system], map(mark, self.clocks))

    def behind(self, summary: str, steady: frozenset[str], now: float) -> frozenset[str]:
        """What a summary owes to them. A date that has never moved may be a birthday."""
        doubtful = (clock for clock in self.clocks & steady if not _is_now(clock, now))
        owed = (c for c in doubtful if c not in self.present or _quotes(summary, c))
        return self.tools.union([self.system], map(mark, owed))


def kinship(
    sources: Sources, covers: Rank, history: History, *, parted: bool, followed: bool, vouched: bool
) -> Kinship:
    """By the messages of a request that has the boundary's fingerprint.

    `parted`: the boundary's conversation is known to have gone on otherwise. `followed`: the
    request goes on from one that it served. `vouched`: the caller says that it is one person's.
    """
    extras = extras_of(history, covers)
    added, missing = extras - sources.extras, sources.extras - extras
    replaced = set(map(_place, added)) & set(map(_place, missing))
    if replaced or any(_place(extra).endswith(_IMAGE) for extra in added):
        return "stranger"
    answered = latest_reply(history.messages).stop > history.index_at(covers)
    # A host drops images and reasoning as it goes on, but not a message's fields.
    lacks = any(not answered or _place(extra).endswith(_FIELD) for extra in missing)
    if lacks and not vouched:
        return "stranger"
    goes_on = history.has(sources.asked_rank, sources.asked) or (
        answered
        and (followed or vouched or _is_within(pieces_after(history, covers), sources.newest))
    )
    if goes_on and not parted:
        return "thinned" if missing else "own"
    return "twin" if vouched or (goes_on and not missing) else "stranger"


def pieces_after(history: History, covers: Rank) -> frozenset[str]:
    """The marks of both ends of the first message that a boundary does not cover."""
    at = history.index_at(covers)
    parts = (part for message in history.messages[at : at + 1] for part in message.parts)
    pieces: list[str] = []
    for text in (part.text for part in parts if isinstance(part, Text | Result)):
        pieces += _PIECE_END.split(text[:_END_CHARS])[:_PIECES]
        pieces += _PIECE_END.split(text[-_END_CHARS:])[-_PIECES:]
    return frozenset(map(mark, filter(None, map(str.strip, pieces))))


def extras_of(history: History, covers: Rank) -> frozenset[str]:
    end = history.index_at(covers)
    if (covers, end) not in history.extras:
        # What an earlier call found holds still, as far as all its messages were covered.
        known = [(r, e) for r, e in list(history.extras) if r < covers and history.ranks[e - 1] < r]
        rank, start = max(known, default=(Rank(0), Index(history.head)))
        history.extras[covers, end] = history.extras.get((rank, start), frozenset()).union(
            f"{at} {kind}:{mark(text)}"
            for message in history.messages[start:end]
            for kind, text in _extras(message)
            # What a host puts before the newest input will move.
            if (at := history.ranks[message.origin]) < covers or kind == _IMAGE
        )
    return history.extras[covers, end]


def inherited(earlier: Sources | None) -> frozenset[str]:
    """What a later boundary owes to it. Reasoning that the host has dropped since is not owed, or
    that boundary would not serve the very request which it is made for."""
    extras = earlier.extras if earlier else ()
    return frozenset(extra for extra in extras if not _place(extra).endswith(_REASONING))


def brief_id(fingerprint: str, extras: frozenset[str]) -> str:
    """What a brief is known by, once a host has adopted it in place of its history."""
    telling = sorted(extra for extra in extras if _place(extra).endswith((_IMAGE, _TEXT)))
    return (
        sha256(" ".join([fingerprint, *telling]).encode()).hexdigest()[:32]
        if telling
        else fingerprint
    )


def mark(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _extras(message: Message) -> Iterator[tuple[str, str]]:
    for part in message.parts:
        if isinstance(part, Reasoning):
            yield _REASONING, part.text
        elif isinstance(part, Text) and (unseen := unseen_text(part.text)):
            yield _TEXT, unseen
    yield from ((_IMAGE, _image(media)) for media in message.media if media.kind == "image")
    if len(message.raw) > 2 and not message.calls:  # in Responses, `name` is the tool's
        for name, value in message.raw.items():
            unknown = message.role == "user" and isinstance(value, str)
            if value and (
                name in _PRIVATE_FIELDS or (unknown and not _WIRE_FIELDS.fullmatch(name))
            ):
                yield _FIELD, as_text(value)


def _image(image: Media) -> str:
    return image.data or _URL_SIGNATURE.sub("", image.name)


def _is_within(pieces: frozenset[str], others: frozenset[str]) -> bool:
    return bool(pieces) and pieces <= others


def _place(extra: str) -> str:
    return extra.partition(":")[0]


def _quotes(summary: str, clock: str) -> bool:
    return any(piece in summary for piece in (clock, *re.findall(r"\b\d{4}\b", clock)))


def _is_now(clock: str, now: float) -> bool:
    """Today, in some time zone."""
    numbers = set(map(int, re.findall(r"\d+", clock)))
    if any(abs(number - now) < 3_600 or abs(number / 1_000 - now) < 3_600 for number in numbers):
        return True
    days = (datetime.fromtimestamp(now + hours * 3_600, UTC) for hours in (-12, 0, 14))
    return any({day.year, day.day} <= numbers for day in days)
