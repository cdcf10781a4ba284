"""A host's profile, and how to tell which hosts a conversation comes from."""

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

import msgspec
from msgspec import Struct

from foldline.messages.message import Call, Message, Text

_HABIT = 3


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class HostSigns(_Table, frozen=True):
    """Any one of these shows that the host is there."""

    system_prompt: list[str] = []
    """Phrases in it."""
    tools: list[str] = []
    marks: list[str] = []
    """Patterns that open a text in the user role."""
    habits: list[str] = []
    """The same, but a user might write one, so they count from the third text."""


class HostText(_Table, frozen=True):
    """Patterns for text in the user role that is not the user's, by kind.

    noise is dropped; output is a tool's; context may hold an announcement; summary is another
    compactor's; skill, plan and interruption are what they say; command, arguments and shell hold
    what the user typed; unattributed may be anyone's, and is kept under that label; so is result,
    which looks like a tool's and so gives way first.
    """

    headers: list[str] = []
    """Removed from the start of a text, in any order. Named groups are fields for `HostByline`, and
    the group `json` holds more of them."""
    prefaces: list[str] = []
    """These stand among the headers, and are kept as unattributed."""
    trimmed: list[str] = []
    """Removed wherever they match."""
    openings: dict[str, list[str]] = {}
    """A block that opens like this is the host's to its end."""
    tags: dict[str, str] = {}
    """Elements whose opening tag starts or ends a line. The text beside them may be the user's."""
    tag_openings: dict[str, str] = {}
    """For tags too common to be the host's unless they go on like this."""


class HostByline(_Table, frozen=True):
    """Where it says who wrote a message, and when."""

    speaker: list[str] = []
    """Paths such as `sender.name`, into a message or a header."""
    date: list[str] = []


class HostProfile(_Table, frozen=True):
    builds_on: str = ""
    """Another host, whose prose this one sends too."""
    signs: HostSigns = HostSigns()
    byline: HostByline = HostByline()
    markup: HostText = HostText()
    """No user writes this, so it applies to every conversation."""
    prose: HostText = HostText()
    """A user might write this, so it applies only when the host is named or recognised."""
    housekeeping: list[str] = []
    """Slash commands that set up the host and ask nothing of the agent."""
    roles: dict[str, str] = {}
    """The kind of each role that a format reads as the user's, flagged."""
    announcements: dict[str, str] = {}
    """By topic. Context that opens like this is announced again after a compaction."""
    interjections: list[str] = []
    """Context that opens like this quotes what the user typed while the agent worked."""
    introductions: list[str] = []
    """The block after one that opens like this is a tool's output."""
    summary_requests: list[str] = []
    """Phrases with which it asks for a summary after the real history. A history flattened into one
    message needs none, nor does a request for a title: those have another fingerprint."""
    passing_turns: list[str] = []
    """Patterns for the prompt of a turn that it removes or rewrites once the turn is over."""
    passing_notes: list[str] = []
    """Patterns for a block that ends the user's newest message, and is gone in the next turn."""
    lasting_notes: list[str] = []
    """Patterns for text in the first message that the model needs after a compaction too."""
    cut_endings: list[str] = []
    """Patterns for what it puts in place of the end of an old result."""
    media_stand_ins: list[str] = []
    """Texts that it puts in place of old media."""
    starved_turns: list[str] = []
    """Phrases in the system prompt of turns whose output limit it lowers as the history grows."""
    starved_summaries: list[str] = []
    """The same for its own summary calls."""


HOSTS = {
    file.name.removesuffix(".toml"): msgspec.toml.decode(file.read_bytes(), type=HostProfile)
    for file in sorted(files("foldline.hosts").iterdir(), key=lambda file: file.name)
    if file.name.endswith(".toml")
}


def hosts_of(
    messages: Sequence[Message], named: str = "", system: str = "", tools: Iterable[str] = ()
) -> frozenset[str]:
    """The host that is `named` and those that show their signs. Tools' results are no evidence."""
    system += "".join(message.text for message in messages if message.role == "system")
    parts = [(message.role, part) for message in messages for part in message.parts]
    used = {*tools, *(part.name for _, part in parts if isinstance(part, Call))}
    texts = [p.text.lstrip() for role, p in parts if role == "user" and isinstance(p, Text)]
    found = {
        name
        for name, host in HOSTS.items()
        if name == named
        or any(phrase in system for phrase in host.signs.system_prompt)
        or not used.isdisjoint(host.signs.tools)
        or _opened_by(host.signs.marks, texts)
        or _opened_by(host.signs.habits, texts) >= _HABIT
    }
    return frozenset(found | {HOSTS[name].builds_on or name for name in found})


def _opened_by(patterns: Sequence[str], texts: Sequence[str]) -> int:
    return sum(map(bool, map(re.compile("|".join(patterns)).match, texts))) if patterns else 0
