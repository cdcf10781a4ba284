"""A conversation that was read from a file, and what writing the file anew would lose."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from math import isinf
from typing import Any, Literal, Protocol, TypeAlias

from foldline.errors import InvalidInput
from foldline.messages.message import Hints, Json
from foldline.messages.values import strings_in
from foldline.transcripts.source import Source, parse
from foldline.view.report import Report

Kind: TypeAlias = Literal[
    "request",
    "list",
    "lines",
    "claude-code",
    "codex",
    "gemini-cli",
    "opencode",
    "pi",
    "openclaw-trajectory",
]


class Compacted(Protocol):
    """What a writer needs to know of a compaction."""

    @property
    def request(self) -> Json: ...
    @property
    def brief(self) -> str: ...
    @property
    def brief_at(self) -> int | None: ...
    @property
    def origins(self) -> Sequence[int]: ...
    @property
    def report(self) -> Report: ...


@dataclass(frozen=True, kw_only=True)
class Transcript:
    request: Json
    """What the file's host would send now."""
    format: str
    kind: Kind
    hints: Hints
    write: Callable[[Compacted], bytes]
    """The file as it is after a compaction of `request`."""
    data: bytes = b""
    """The file as it was read."""
    uncut: Callable[[], Json] | None = None
    """`request` with its results as they were before the host shortened them."""
    mend: Callable[[], bytes] | None = None
    """Set if the host would lose a message when it resumes. The file with which it does not."""


def unread(source: Source) -> tuple[str, ...]:
    """What decoding drops: bad lines, the earlier values of a repeated key, a number's digits."""
    found = list(source.bad_lines)

    def fields(pairs: list[tuple[str, Any]]) -> Json:
        last = dict(pairs)
        if len(last) < len(pairs):
            earlier = ({key: value} for key, value in pairs if value != last[key])
            found.extend(json.dumps(pair, ensure_ascii=False) for pair in earlier)
        return last

    def number(digits: str) -> float:
        value = float(digits)
        if isinf(value):
            raise OverflowError
        with suppress(ArithmeticError):
            if Decimal(repr(value)) == Decimal(digits):
                return value
        found.append(digits)
        return value

    def constant(name: str) -> float:
        found.append(name)  # The archive's JSON has no NaN.
        return float(name)

    decoder = json.JSONDecoder(
        object_pairs_hook=fields, parse_float=number, parse_constant=constant
    )
    try:
        parse(source.data, decoder)
    except OverflowError:
        raise InvalidInput("holds a number that is too large to be written again") from None
    return tuple(dict.fromkeys(found))


def loses_text(transcript: Transcript, output: bytes, archived: Iterable[bytes]) -> bool:
    """Whether a string of the file is neither in `output` nor in the archived messages."""
    if output.startswith(transcript.data):
        return False
    missing = {*_strings(transcript.data), *transcript.hints.unread}
    missing.difference_update(_strings(output))
    for original in archived:
        missing.difference_update(strings_in(json.loads(original)))
    return any(text.strip() for text in missing)


def _strings(data: bytes) -> Iterable[str]:
    source = parse(data)
    return strings_in(source.document or [record.data for record in source.records])
