"""Standing notes: statements that a summariser picked out as lasting, checked and carried by code.

A note is no copy. It is a mark on the user's own message, `standing=START-END` in characters, so it
keeps its speaker, its date and its place, and a model can add no word to it.

A mark goes only when a summariser quotes the same speaker withdrawing it, with a shared word or in
the next message. Those words then become the note.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from msgspec.structs import replace

from foldline.brief.cues import gist_of
from foldline.brief.facts import UserMessage
from foldline.brief.grammar import weigh
from foldline.messages.tokens import Meter

Span = tuple[int, int]
_FIELD = "standing"
_LISTED = re.compile(r"^[ \t>*\d.•-]*+(KEEP|WITHDRAWN)\**[:：]\**(.*)\n?", re.MULTILINE)
_QUOTED = re.compile(r"[\"“„«「'‘](.+)[\"”“»」'’]")
_SPAN = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")
_WORD = re.compile(r"\w+")
_LEAST_QUOTE, _LONGEST_QUOTE = 8, 1_500
"""In bytes. Less could be found anywhere, and more is a paste."""


def apart_from_notes(reply: str) -> tuple[str, str]:
    """A summariser's reply as the summary, and the lines that list notes."""
    listed = "".join(line[0].rstrip() + "\n" for line in _LISTED.finditer(reply))
    return _LISTED.sub("", reply).strip(), listed


def with_notes(said: Sequence[UserMessage], listed: str, meter: Meter) -> list[UserMessage]:
    """Marks each listed quotation that is the user's. A mark stays until the user withdraws it."""
    spans = [set(spans_of(one)) for one in said]
    lines = _LISTED.findall(listed)
    for quote in (rest for kind, rest in lines if kind == "KEEP"):
        latest = {said[m].byline.speaker: (m, span) for m, span in _found(quote, said)}
        for m, span in latest.values():
            spans[m].add(span)
    for note, _, reason in (rest.partition("=>") for kind, rest in lines if kind == "WITHDRAWN"):
        for at, words in list(_found(reason, said))[-1:]:
            # The withdrawal takes the note's place, since its text may still be shown.
            for m, span in _found(note, said[:at]):
                spans[at].add(words)
                if _withdraws(said[at], words, said[m], span):
                    spans[m] = {rest for own in spans[m] for rest in _without(own, span, said[m])}
    noted = list(said)
    for m, one in enumerate(said):
        if spans[m] != set(spans_of(one)):
            noted[m] = marked(one, spans[m])
            noted[m].tokens += weigh([noted[m].block], meter) - weigh([one.block], meter)
    return noted


def spans_of(one: UserMessage) -> list[Span]:
    return [(int(start), int(end)) for start, end in _SPAN.findall(one.about.get(_FIELD, ""))]


def marked(one: UserMessage, spans: Iterable[Span]) -> UserMessage:
    """With these notes in place of its own."""
    about = {name: value for name, value in one.about.items() if name != _FIELD}
    field = "+".join(f"{start}-{end}" for start, end in sorted(spans))
    return replace(one, about=about | {_FIELD: field} if field else about)


def noted_among(one: UserMessage, pieces: Sequence[str]) -> set[int]:
    """Which of the pieces of its text a note touches."""
    spans = spans_of(one)
    places = enumerate(places_of(pieces) if spans else ())
    return {
        s for s, (low, high) in places if any(low < end and start < high for start, end in spans)
    }


def places_of(pieces: Sequence[str]) -> list[Span]:
    return list(pairwise(accumulate(map(len, pieces), initial=0)))


def _found(quote: str, said: Sequence[UserMessage]) -> Iterator[tuple[int, Span]]:
    """Where its words stand, in a row. Models change case, spacing and punctuation."""
    words = _WORD.findall(inner[1] if (inner := _QUOTED.search(quote)) else quote)
    if _LEAST_QUOTE <= len(" ".join(words).encode()) <= _LONGEST_QUOTE:
        pattern = re.compile(r"\W*+".join(words), re.IGNORECASE)
        for m, one in enumerate(said):
            if found := pattern.search(one.text):
                yield m, found.span()


def _withdraws(later: UserMessage, words: Span, earlier: UserMessage, note: Span) -> bool:
    """The same person must have said something that bears on it. Otherwise both stay."""
    new, old = gist_of(later.text[slice(*words)]), gist_of(earlier.text[slice(*note)])
    follows = later.number == earlier.number + 1 and new.has("correction")
    same = later.byline.speaker == earlier.byline.speaker
    return same and (follows or not set(new.stems).isdisjoint(old.stems))


def _without(span: Span, gone: Span, one: UserMessage) -> Iterator[Span]:
    """What is left of a note on either side, where that holds words."""
    for start, end in ((span[0], min(span[1], gone[0])), (max(span[0], gone[1]), span[1])):
        if words := list(_WORD.finditer(one.text, start, max(start, end))):
            yield words[0].start(), words[-1].end()
