"""Who is speaking in a block of text in the user role: the user, the host or a tool.

Hosts escape nothing, so a quoted file can imitate any tag. An element is therefore taken to reach
to the last closing tag of its name, and only what no element can reach is the user's.

What may be anyone's is unattributed: text between two elements of one name or after an unclosed
one, an attached file, a scheduler's prompt, a quoted chat message, an unknown or quoting reminder,
and what looks like a tool's output.

Markup such as `<system-reminder>` is known everywhere. A host's prose is taken for the user's
unless that host is named, by a session file or a plugin, or is recognised by its profile. A cold
summariser sees such prose as unattributed.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from foldline.brief.grammar import Block, Document, Identity, identity_in, parse
from foldline.hosts.profile import HOSTS
from foldline.messages.message import Message, Text

UNATTRIBUTED = "unattributed"
RESULT = "result"
"""Unattributed, and most likely a tool's output."""
INTERJECTION = "mid-turn"
TYPED = ("words", "command", "arguments", "shell")
"""The kinds of segment that the user wrote."""
VOUCHED = (*TYPED, "plan", "skill", "summary", "context")
"""The kinds that a brief gives some authority."""
TOPICS = ("mode", "instructions", "environment", "agents", "mcp", "tools", "skills")
"""Of announcements, the weightiest first."""
LISTINGS = ("agents", "tools", "skills")
"""The topics that are left out of what a summariser reads."""
_TOPICS = [(t, re.compile(row)) for h in HOSTS.values() for t, row in h.announcements.items()]
_ROLES: dict[object, str] = {
    role: kind for host in HOSTS.values() for role, kind in host.roles.items()
}
_INTERJECTION = re.compile("|".join(row for host in HOSTS.values() for row in host.interjections))
_INTRODUCTION = re.compile("|".join(row for host in HOSTS.values() for row in host.introductions))
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_BRIEF = "…"
_WRAPPED = re.compile(
    r"(?!<|The following is a summary of a branch)[^\n]*+\n\s*+(?:(?:<summary>|Summary:)\s*+)?"
    + _BRIEF
)
"""All that stands before a brief which a host took for its summary: its sentence, and a label."""
SKILL_FILE = "SKILL.md"
SKILL_TAG = "restored-skill"
_SKILL_NAME = re.compile(r'<skill name="([^"\n]++)"|<name>([^<\n]++)</name>')
_SKILL_SOURCE = re.compile(
    r'location="([^"\n]++)"|<path>([^<\n]++)</path>|for this skill: ([^\n]++)'
)
_SKILL_HEAD = 600


class Segment(Struct, frozen=True):
    kind: str
    """`words` for the user's own; otherwise a kind of `HostText`."""
    text: str


class _Element(Struct):
    kind: str
    start: int
    end: int
    reach: int
    """Where it ends at the latest."""


class Speakers:
    """Knows every host's markup, the prose of `hosts`, and the caller's `patterns`."""

    def __init__(self, hosts: Collection[str], patterns: Sequence[str] = ()) -> None:
        tables = [HOSTS[name].prose for name in sorted(hosts)] + [h.markup for h in HOSTS.values()]
        self._tags = {tag: kind for table in tables for tag, kind in table.tags.items()}
        self._trimmed = [re.compile(pattern) for table in tables for pattern in table.trimmed]
        self._leading = [("noise", re.compile(row)) for t in tables for row in t.headers]
        self._leading += [(UNATTRIBUTED, re.compile(row)) for t in tables for row in t.prefaces]
        self._patterns = [re.compile(pattern) for pattern in patterns]
        openers = "|".join(
            f"{tag}(?={t.tag_openings.get(tag, '>')})" for t in tables for tag in t.tags
        )
        kinds = {
            kind: [row for t in tables for row in t.openings.get(kind, ())]
            for table in tables
            for kind in table.openings
        }
        openings = "|".join(f"(?P<{kind}>{'|'.join(rows)})" for kind, rows in kinds.items())
        self._start = re.compile(rf"\s*+(?:<(?P<tag>{openers})|{openings})")
        self._line_edge = re.compile(rf"\n[ \t]*+(?=<(?:{openers}))|(?=<(?:{openers})[^<>\n]*+>\n)")
        self.closer = re.compile(rf"</(?:{'|'.join(self._tags)})>")

    def split(self, text: str) -> list[Segment]:
        """The segments of one block, in order. The user's are verbatim."""
        prefaces, text = self._peeled(text)
        for pattern in self._trimmed + self._patterns:
            text = pattern.sub("", text)
        segments = [
            segment for segment in _segments(text, self._elements(text)) if segment.text.strip()
        ]
        return prefaces + [
            Segment(p.kind, p.text.strip()) if p.text != text else p for p in segments
        ]

    def _peeled(self, text: str) -> tuple[list[Segment], str]:
        """The prefaces, and the text after them and the headers."""
        prefaces: list[Segment] = []
        position = 0
        while True:
            matches = ((kind, m) for kind, row in self._leading if (m := row.match(text, position)))
            kind, found = next(matches, ("", None))
            if not found or self._start.match(text, position):
                return prefaces, text[position:]
            prefaces += [Segment(kind, found[0].strip())] if kind == UNATTRIBUTED else []
            position = found.end()

    def _elements(self, text: str) -> Iterator[_Element]:
        """All that may be one, even inside another. In mid-line, a user is writing about a tag."""
        places = {
            0,
            *(found.end() for at in (self.closer, self._line_edge) for found in at.finditer(text)),
        }
        last = cache(text.rfind)
        ends: dict[
            str, int
        ] = {}  # Remembered, or many openers with one closer take quadratic time.
        for place in sorted(places):
            if not (found := self._start.match(text, place)):
                continue
            start, closer = found.end() - len(found[0].lstrip()), f"</{found['tag']}>"
            if not found["tag"]:
                yield _Element(str(found.lastgroup), start, len(text), len(text))
            elif last(closer) < start:
                yield _Element(UNATTRIBUTED, start, len(text), len(text))
            else:
                if ends.get(closer, 0) <= start:
                    ends[closer] = text.index(closer, start) + len(closer)
                kind, end = self._tags[found["tag"]], ends[closer]
                yield _Element(
                    kind, start, end, end if kind in TYPED else last(closer) + len(closer)
                )


ANY_HOST = Speakers(HOSTS)
"""For callers that drop nothing, and so lose nothing by doubting too much."""


def inside(element: str) -> str:
    """The text of an element, without its tags."""
    return element.partition(">")[2].rpartition("</")[0].strip()


def _segments(text: str, elements: Iterator[_Element]) -> Iterator[Segment]:
    position = reach = 0
    for element in elements:
        if element.start >= position:
            yield from _between(text, position, element.start, reach)
            kind = UNATTRIBUTED if element.start < reach else element.kind
            yield Segment(kind, text[element.start : element.end])
            position = element.end
        reach = max(reach, element.reach)
    yield from _between(text, position, len(text), reach)


def _between(text: str, start: int, end: int, reach: int) -> Iterator[Segment]:
    free = min(max(start, reach), end)
    yield Segment(UNATTRIBUTED, text[start:free])
    yield Segment("words", text[free:end])


def adopted_identity(message: Message) -> Identity | None:
    """The header of the brief that `message` is. None if a tool or a file merely holds one."""
    for part in message.parts if message.role == "user" else ():
        if isinstance(part, Text) and (kind := flagged_as(message, part)) in ("", "summary"):
            document = earlier_brief(part.text, ANY_HOST, recorded=bool(kind))
            if document:
                return identity_in(document)
    return None


def flagged_as(message: Message, part: Text) -> str:
    """The kind of a part that the format says is not the user's. Its text has no say in that."""
    return _ROLES.get(message.raw.get("role"), UNATTRIBUTED) if part.injected else ""


def earlier_brief(text: str, speakers: Speakers, *, recorded: bool) -> Document | None:
    """The brief that opens `text`, or that a host put in place of its own summary.

    `recorded` says that the text is a host's record of a compaction. What stands `before` and
    `after` the brief is given only if it is no part of that record.
    """
    document = parse(text)
    if not document or not (segments := speakers.split(document.before + _BRIEF)):
        return None
    *leading, place = segments
    # An element before it may close only after it, and then the brief is inside.
    if leading and (
        speakers.closer.search(document.after) or any(p.kind in TYPED for p in leading)
    ):
        return None
    bare = place.kind == "words" and place.text.strip() == _BRIEF
    if (bare and recorded) or (_is_wrapper(place) and (document.complete or not leading)):
        return replace(document, before="", after="")
    return document if bare and document.complete else None


def _is_wrapper(segment: Segment) -> bool:
    return segment.kind == "summary" and bool(_WRAPPED.fullmatch(segment.text.lstrip()))


def announcement(text: str) -> Block | None:
    """The announcement in a host's context, if it is one."""
    body = unwrapped(text)
    topic = _topic(body)
    return Block("announcement", body, {"topic": topic}) if topic else None


def unattributed(text: str, seems: str = "") -> Block:
    body = unwrapped(text) or text
    seems = seems or (INTERJECTION if _INTERJECTION.match(body) else "")
    return Block(
        "announcement", body, {"topic": UNATTRIBUTED} | ({"seems": seems} if seems else {})
    )


def interjections(result: str) -> list[str]:
    """What the user may have typed mid-turn, where a host appends that to a tool's result."""
    if not result.rstrip().endswith(_REMINDER_END):
        return []
    reminders = (text.partition(_REMINDER_END)[0].strip() for text in result.split(_REMINDER)[1:])
    return list(filter(_INTERJECTION.match, reminders))


def introduces_output(text: str) -> bool:
    """Whether the next block of the message is a tool's output."""
    return bool(_INTRODUCTION.match(text))


def system_notice(text: str) -> Block:
    return announcement(text) or Block("announcement", text, {"topic": "system"})


def without_listings(text: str) -> str:
    """`text` without the listings of skills, tools and agents, which are announced again."""
    if _topic(text.lstrip()) in LISTINGS:
        return ""
    for segment in ANY_HOST.split(text) if _REMINDER in text else ():
        if (
            segment.kind in ("context", UNATTRIBUTED)
            and _topic(unwrapped(segment.text)) in LISTINGS
        ):
            text = text.replace(segment.text, "", 1)
    return text


def unwrapped(text: str) -> str:
    whole = text.lstrip().startswith(_REMINDER) and text.rstrip().endswith(_REMINDER_END)
    return inside(text) if whole else text


def _topic(text: str) -> str:
    return next((topic for topic, opening in _TOPICS if opening.match(text)), "")


def injected_skill(text: str, command: str) -> Block:
    """A skill's text, or a slash command's, that a host put in the user role."""
    name, source = (_first(pattern, text) for pattern in (_SKILL_NAME, _SKILL_SOURCE))
    if source and not source.endswith(".md"):
        source = f"{source}/{SKILL_FILE}"
    return skill_block(text, name or folder_of(source) or command, source)


def skill_block(text: str, name: str, source: str) -> Block:
    return Block(SKILL_TAG, text, {"name": name, "source": source})


def folder_of(source: str) -> str:
    return source.replace("\\", "/").rpartition("/")[0].rpartition("/")[2]


def _first(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text, 0, _SKILL_HEAD)
    return found[found.lastindex or 0].strip() if found else ""
