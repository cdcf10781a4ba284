"""The ledger's notes on calls to tools that are neither files nor a shell: records, web pages.

Small results stay whole. Of large ones, the ids and figures that the agent went on to use come
first.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

from foldline.brief.facts import Facts
from foldline.brief.facts.outcomes import bare_output
from foldline.brief.facts.tool_calls import ToolStep, ending, subject_of
from foldline.brief.notes import Note, one_line
from foldline.brief.parts.base import characters_in
from foldline.brief.sentences import sentences
from foldline.brief.tables import WORDING
from foldline.messages.tokens import Meter, level

_MOST_CALLS = 150
_SHORTEST, _LONGEST = 200, 2_500
_LATELY = 60
VALUE = re.compile(r"(?<!\w)[A-Za-z_]*+\d[\w.-]*\w", re.ASCII)
"""An id, an amount or a date."""
_LONGEST_READ = 30_000
_RECORD = 200
_COLUMNS = " each:"
"""Ends the field names of a list of records. Its rows say little without them."""
_SAME = WORDING["ledger"]["same"]


def call_notes(
    steps: Sequence[ToolStep], earlier: Sequence[Note], facts: Facts, tokens: float, meter: Meter
) -> Iterator[Note]:
    """Tools take turns, each with its newest call first: fifty searches do not bury one booking."""
    last = {(step.call.name, step.call.text): step for step in steps}
    latest = sorted(last.values(), key=lambda step: step.at)
    if not latest:
        yield from _in_turns(earlier)
        return
    notes = [Note("calls", subject_of(step), at=step.at) for step in latest]
    sample = "".join(step.output[:300] for step in latest[-10:])
    room = characters_in(tokens, sample, meter)
    room -= min(sum(len(note.line) for note in earlier), room / 2)
    room -= sum(len(note.subject) + 6 for note in notes[-_MOST_CALLS:])
    sizes = [len(output) for output in {step.output for step in latest[-_MOST_CALLS:]}]
    length = max(_SHORTEST, min(int(level(sizes, room)), _LONGEST))
    first_with: dict[str, str] = {}
    spoken = _spoken(facts)
    step_of = {id(note): step for note, step in zip(notes, latest, strict=True)}
    subjects = {note.subject for note in notes}
    for note in _in_turns([*(note for note in earlier if note.subject not in subjects), *notes]):
        if step := step_of.get(id(note)):
            told = step.outcome.state in ("ok", "unknown")
            output = bare_output(step.output)
            gist = gist_of(output, step.call.text[:2_000], length, spoken) if told else ""
            note.outcome = gist or ending(step, _SHORTEST)
            if (first := first_with.setdefault(output, note.subject)) != note.subject:
                note.outcome = min(note.outcome, _SAME.format(subject=first), key=len)
        yield note


def _in_turns(notes: Sequence[Note]) -> list[Note]:
    turns: Counter[str] = Counter()
    ranked = []
    for note in reversed(notes):
        tool = note.subject.partition("(")[0]
        turns[tool] += 1
        ranked.append((turns[tool], note))
    return [note for _, note in sorted(ranked, key=lambda pair: pair[0])]


def _spoken(facts: Facts) -> set[str]:
    """The ids and figures that the agent lately used in a call or told the user."""
    texts = [reply.text for reply in facts.replies[-_LATELY:]]
    texts += [step.call.text for step in facts.steps[-_LATELY:] if step.kind == "other"]
    return set(VALUE.findall(" ".join(text[:2_000] for text in texts)))


def gist_of(output: str, asked: str, length: int, spoken: Set[str]) -> str:
    """About `length` characters: what the agent went on to use, then figures, then the start.

    Values in `asked`, the arguments of the call, are no news.
    """
    pieces = list(dict.fromkeys(filter(None, _pieces(output, length * 20))))
    if sum(map(len, pieces)) + len(pieces) <= length:
        return one_line(" ".join(pieces), length)
    known = set(VALUE.findall(asked))
    values = [set(VALUE.findall(piece)) - known for piece in pieces]
    worth = [
        min(len(found & spoken), 2) * 2
        + bool(found)
        + 6 / (3 + rank)
        + 9 * pieces[rank].endswith(_COLUMNS)
        for rank, found in enumerate(values)
    ]
    chosen: dict[int, str] = {}
    for index in sorted(range(len(pieces)), key=lambda index: -worth[index]):
        if not chosen or len(pieces[index]) <= length:
            chosen[index] = one_line(pieces[index], length)
            length -= len(chosen[index]) + 3
    return " ".join(
        chosen[n] if n + 1 in chosen or n + 1 == len(pieces) else chosen[n].rstrip("…") + " …"
        for n in sorted(chosen)
    )


def _pieces(text: str, enough: int) -> list[str]:
    if text.startswith(("{", "[")) and len(text) < _LONGEST_READ:
        with suppress(ValueError, RecursionError):
            return list(_flattened(json.loads(text), ""))
    return [sentence.strip() for sentence in sentences(text[:enough])]


def _flattened(value: object, label: str) -> Iterator[str]:
    """JSON without its quotes, in pieces that each make sense alone."""
    plain = _plain(value)
    if len(plain) <= _RECORD:
        yield f"{label}{plain};" if plain else ""
    elif rows := _rows(value):
        yield f"{label}({', '.join(rows[0])}){_COLUMNS}"
        for row in rows:
            yield " | ".join(map(_plain, row.values())) + ";"
    elif isinstance(value, dict):
        yield from _fields(value, label)
    elif isinstance(value, list):
        for item in value:
            yield from _flattened(item, label)
            label = ""
    else:
        yield from map(str.strip, sentences(label + plain))


def _rows(value: object) -> list[dict[str, object]]:
    """Records that have the same short fields, which then need naming only once."""
    if isinstance(value, dict):
        value = [{"key": k, **v} if isinstance(v, dict) else None for k, v in value.items()]
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return []
    rows = [dict(_columns(item, "")) for item in value]
    alike = all(list(row) == list(rows[0]) for row in rows)
    short = all(len(_plain(item)) <= _RECORD for row in rows for item in row.values())
    return rows if len(rows) > 1 and alike and short else []


def _columns(record: dict[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for key, item in record.items():
        if isinstance(item, dict) and item:
            yield from _columns(item, f"{prefix}{key}.")
        else:
            yield prefix + key, item


def _fields(record: dict[str, object], label: str) -> Iterator[str]:
    """The short fields stay together, so that a price is not parted from its id."""
    short = {key: plain for key, item in record.items() if len(plain := _plain(item)) <= 70}
    if short:
        yield label + ", ".join(f"{key}: {plain}" for key, plain in short.items() if plain) + ";"
    for key, item in record.items():
        if key not in short:
            yield from _flattened(item, f"{key}: ")


def _plain(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False).replace('"', "")
    return "" if value is None else str(value)
