"""The names most likely to be needed again, each put under the file or call that it came from.

A name counts for more the more often and the more recently it came up, and for most when the agent
wrote it in a call itself. All that is known of a file is as recent as the last use of that file.

Names are symbols, file names, ids and URLs. Common ones, and those that the view shows elsewhere,
are left out. Scanning for them is the largest cost of a compaction. Skipping older text would save
a quarter of it, but lowers needed-later recall by 0.008 at large budgets.
"""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from foldline.brief.facts import OUTPUT, Facts
from foldline.brief.facts.outcomes import TERMINAL_ESCAPE, bare_output
from foldline.brief.facts.shell import base_name
from foldline.brief.facts.tool_calls import ToolStep, refused
from foldline.brief.grammar import ENGINE_PREFIX
from foldline.brief.notes import Note, Page
from foldline.brief.parts.base import MOST_MISSES
from foldline.brief.tables import WORDING, load
from foldline.messages.tokens import Meter
from foldline.messages.values import strings_in

_USED, _CARRIED, _SPOKEN, _SEEN = 4.0, 3.0, 2.0, 1.0
_FILE = 2
_HALF_LIFE = 30
"""In messages."""
_LEAST_WORTH = 0.1
_SCANNED, _SCANNED_PER_TOKEN = 250_000, 10
"""Characters, newest first. Older names would not make it into the brief."""
_SMALL_RECORD = 6_000
_SERIAL = re.compile(r"[\da-f]*\d[\da-f]*$|^\d.*|://.*")
"""What varies in a hash, a counter or a URL. Output is full of them, and few are used again."""
_ALIKE = 4
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_."
_SPACED = bytes(byte if chr(byte) in _NAME_CHARACTERS else 32 for byte in range(256))
_URL = re.compile(r"https?://[!#-&*+\-./-;=?-Z_a-z~]{4,150}+(?<![.:;])")
_OWN_NOTE = re.compile(rf"\n?{re.escape(ENGINE_PREFIX)}[^\]\n]*+")
_EXTENSION = rb"\.[a-z][a-z\d]{0,3}\b"
_PLAIN_WORDS = rb"(?:[a-z ]* |[^ .]{0,5}+[ .]){0,99}"
"""Passing over these within a match is twice as quick as failing to match at each."""
_MARKED = rb"(?=_*+[A-Z]*+[a-z]*+(?:[\dA-Z]|_++\w|%b))" % _EXTENSION
_SYMBOL = re.compile(rb"%b(?:(%b\w{6,80}+\b(?:%b)?)|\w*+)" % (_PLAIN_WORDS, _MARKED, _EXTENSION))
_COMMON = load("names")
_LIBRARIES, _EXTENSIONS, _WORDS = (
    frozenset(_COMMON[group].split()) for group in ("libraries", "extensions", "words")
)
_METHOD = rf"(?:{'|'.join(_COMMON['methods'].split())})\("
_AFTER_A_LIBRARY = "|".join(
    rf"(?<=(?<![\w./-])(?:{'|'.join(names)})\.)"
    for _, names in groupby(sorted(_LIBRARIES, key=len), len)
)
_MEMBER = re.compile(rf"\.(?:{_METHOD}|(?=\w{{5}})(?:{_AFTER_A_LIBRARY})\w++)")
"""A search that starts with a plain character is far quicker, so it looks back for the owner."""
_COLOUR: re.Pattern[str] = re.compile(_COMMON["colour"])
_SIZE: re.Pattern[str] = re.compile(_COMMON["size"])
_FIELD = re.compile(r'"\w++": ?(?![{\s])|"[A-Za-z_]++":')
"""A key in a record. One that has a figure and holds another record is an id."""
_AS_CODE = ("`{}", "{}`", "{}(", ".{}", "{} =", '"{}"')


class _Mention(Struct, gc=False):
    at: float
    weight: float
    home: ToolStep | Note
    text: str


class Names:
    def __init__(
        self,
        facts: Facts,
        hidden: Sequence[ToolStep],
        home_of: Callable[[ToolStep | Note], Note],
        budget: int,
    ) -> None:
        self._home_of = home_of
        self._worth: dict[str, float] = {}
        self._sources: dict[str, list[_Mention]] = {}
        self._notes: dict[int, Note] = {}
        now = facts.replies[-1].at if facts.replies else facts.folded.stop
        carried = (
            _Mention(note.at, _CARRIED, note, " ".join([_lasting(note), *note.names]))
            for note in facts.notes("ledger")
        )
        for source in [*_recent(facts, hidden, _SCANNED + _SCANNED_PER_TOKEN * budget), *carried]:
            self._count(source, source.weight / (1 + max(0, now - source.at) / _HALF_LIFE))

    def add_to(self, page: Page, shown: str, tokens: int, names_tokens: int, meter: Meter) -> None:
        """Lists the best names that `shown` lacks. `tokens` pays for their notes too."""
        visible = symbols_in("\n".join([shown, *(note.line for note in page.notes)]))
        listed = {_key(note): note for note in page.notes}
        comma, label, misses = meter.text(","), meter.text("\n  names:"), 0
        for name in self._best(visible):
            home = self._home(name, listed)
            if _key(home) in listed and name in home.line and name in symbols_in(home.line):
                continue
            cost = meter.text(f" {name}") + (comma if home.names else label)
            opening = 0 if _key(home) in listed else page.cost(home)
            if cost + opening <= tokens and cost <= names_tokens:
                if opening:
                    home = listed[_key(home)] = page.add(home, opening)
                if not (opening and name in symbols_in(home.line)):
                    home.names.append(name)
                tokens, names_tokens = tokens - cost - opening, names_tokens - cost
            elif (misses := misses + 1) > MOST_MISSES:
                return

    def _count(self, source: _Mention, weight: float) -> None:
        for name in symbols_in(_without_common(source.text)):
            if name in self._worth:
                self._worth[name] += weight
                self._sources[name].append(source)
            else:
                self._worth[name] = weight
                self._sources[name] = [source]

    def _best(self, visible: set[str]) -> Iterator[str]:
        """By worth for their length. Of ids that look alike and were only seen, a few will do."""
        worthy = (pair for pair in self._worth.items() if pair[1] >= _LEAST_WORTH)
        ranked = sorted((-worth * _tilt(name), name) for name, worth in worthy)
        shapes: Counter[str] = Counter()
        for _, name in ranked:
            if name in visible or is_common(name) or self._is_prose(name):
                continue
            if all(s.weight == _SEEN for s in self._sources[name]) and _SERIAL.search(name):
                shapes[shape := _SERIAL.sub("", name)] += 1
                if shapes[shape] > _ALIKE:
                    continue
            yield name

    def _is_prose(self, name: str) -> bool:
        """A word with an inner capital is a brand or a person, unless it was met as code."""
        return name.isalpha() and not any(_is_code(name, one) for one in self._sources[name])

    def _home(self, name: str, listed: dict[tuple[str, str], Note]) -> Note:
        """Best a file that is listed, then any listed note, then a new one."""
        ranked = []
        for source in self._sources[name][:5]:
            if id(source.home) not in self._notes:
                self._notes[id(source.home)] = self._home_of(source.home)
            note = self._notes[id(source.home)]
            is_file, is_listed = note.section in ("changed", "read"), _key(note) in listed
            if is_file and is_listed:
                return listed[_key(note)]
            ranked.append(((note.section != "mentions", is_listed, is_file), note))
        _, best = max(ranked, key=lambda pair: pair[0])
        if best.section == "commands" and _key(best) not in listed:
            # Its outcome would pass for the latest, since later commands were cut too.
            best = Note("mentions", best.subject, at=best.at)
        return listed.get(_key(best), best)


def is_common(name: str) -> bool:
    owner, dot, member = name.partition(".")
    is_member = bool(dot) and owner in _LIBRARIES and member not in _EXTENSIONS
    return name in _WORDS or bool(_SIZE.match(name)) or (is_member and "://" not in name)


def _tilt(name: str) -> float:
    """A short name costs less, and a file's name is the way to all the names in that file."""
    return (_FILE if name.rpartition(".")[2] in _EXTENSIONS else 1) / (len(name) + 16)


def _without_common(text: str) -> str:
    return _COLOUR.sub(" ", _MEMBER.sub(" ", text))


def _is_code(name: str, source: _Mention) -> bool:
    home = source.home
    if source.weight == _CARRIED and isinstance(home, Note):
        return name in home.names or home.section != "calls"
    if isinstance(home, ToolStep) and (
        home.kind not in ("other", "agent") or name in home.call.arguments.values()
    ):
        return True
    return any(form.format(name) in source.text for form in _AS_CODE)


def _lasting(note: Note) -> str:
    """A job's handle is of no use once the job has ended."""
    return note.subject if note.section == "jobs" else note.line


def _key(note: Note) -> tuple[str, str]:
    return note.section, note.subject


def _recent(facts: Facts, hidden: Sequence[ToolStep], characters: int) -> Iterator[_Mention]:
    """The newest sources, about `characters` of them. No one text takes more than a third."""
    dated: list[tuple[float, ToolStep | _Mention]] = list(_dated(facts.steps, hidden))
    dated += [(source.at, source) for source in _said(facts)]
    for at, item in sorted(dated, key=lambda pair: -pair[0]):
        for source in _of_step(item, at) if isinstance(item, ToolStep) else [item]:
            if len(source.text) > characters // 3:
                source.text = source.text[: characters // 3] + "…"
            characters -= len(source.text)
            yield source
        if characters < 1_000:
            return


def _dated(
    steps: Sequence[ToolStep], hidden: Sequence[ToolStep]
) -> Iterator[tuple[float, ToolStep]]:
    touched = {base_name(path): step.at for step in steps for path in (*step.reads, *step.writes)}
    for step in reversed(hidden):
        paths = step.writes or step.reads
        yield touched[base_name(paths[0])] if paths else step.at, step


def _of_step(step: ToolStep, at: float) -> list[_Mention]:
    if refused(step) or step.kind in ("todo", "kill"):
        return []
    output = bare_output(step.output)
    if step.kind == "other":
        output = _FIELD.sub(" ", output)
    is_record = step.kind == "other" and len(step.output) < _SMALL_RECORD
    # A poll's arguments are a handle, which stands with its job for as long as that runs.
    given = () if step.kind == "poll" else strings_in(step.call.arguments, numbers=True)
    return [
        _Mention(at, _USED, step, " ".join(given)),
        _Mention(at, _SPOKEN if is_record else _SEEN, step, output),
    ]


def _said(facts: Facts) -> Iterator[_Mention]:
    says = WORDING["ledger"]
    replies, pastes, summary = (Note("mentions", says[k]) for k in ("replies", "pastes", "summary"))
    for reply in facts.replies:
        if reply.text and reply.at in facts.folded:
            yield _Mention(reply.at, _SPOKEN, replies, reply.text)
    for one in facts.said:
        yield _Mention(one.at, _SPOKEN if len(one.text) < 1_000 else _SEEN, pastes, one.text)
    yield from (_Mention(one.at, _SEEN, pastes, one.block.body) for one in facts.blocks(OUTPUT))
    for found in facts.blocks("model-summary") + facts.blocks("approved-plan"):
        yield _Mention(found.at, _SPOKEN, summary, found.block.body)


def symbols_in(text: str) -> set[str]:
    """Six or more characters with an inner underscore, a digit, an extension or a case change."""
    urls: list[str] = []
    if "://" in text:
        urls, text = _URL.findall(text), _URL.sub(" ", text)
    if "\x1b" in text:
        text = TERMINAL_ESCAPE.sub("", text)
    if ENGINE_PREFIX in text:
        text = _OWN_NOTE.sub("…", text)
    if "…" in text:
        # A word that was cut short is no name.
        text = " ".join(part.rstrip(_NAME_CHARACTERS) for part in (text + " ").split("…"))
    if "\\" in text:
        text = text.replace("\\n", " ").replace("\\t", " ")
    found = _SYMBOL.findall(text.encode("utf-8", "replace").translate(_SPACED))
    return {*b" ".join(found).decode().split(), *urls}
