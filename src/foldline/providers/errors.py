"""What a provider's error means, and what would mend the request."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foldline.errors import FoldlineError
from foldline.providers import error_patterns as table
from foldline.providers.error_patterns import ErrorPattern, Remedy
from foldline.providers.error_text import safe_line, wording_of

__all__ = ["Diagnosis", "ErrorPattern", "ProviderError", "Remedy", "classify_error", "diagnose"]

Figures: TypeAlias = dict[str, int]

_USEFUL_REPLY = 1_024
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3_600}
_DELAY = re.compile(r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|mil|s|m|h)[a-z]* ?")
_RETRY_IN = re.compile(rf"(?:(?:again|retry) (?:in|after) |retry ?delay=)((?:{_DELAY.pattern})+)")
_RETRY_HEADERS = {"retry-after-ms": 0.001, "retry-after": 1}


class ProviderError(FoldlineError):
    """An error reply from a provider. A `send` function raises it."""

    def __init__(
        self, status: int | None, body: object, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, body)
        self.status = status
        self.body = body
        self.headers = headers or {}

    def __str__(self) -> str:
        message = classify_error(self.status, self.body).message
        return f"HTTP {self.status}: {message}" if self.status else message

    def __repr__(self) -> str:
        return f"ProviderError({str(self)!r})"


class Diagnosis(Struct, frozen=True):
    overflow: bool = False
    """The request as a whole is more than the model or the server takes."""
    kind: Literal["tokens", "bytes", "other"] = "other"
    limit: int | None = None
    requested: int | None = None
    """In the unit of `kind`, with the reply's reserve where the error counts it."""
    status: int | None = None
    message: str = ""
    """One short line, with no key in it."""
    remedy: Remedy = "none"
    excess: int | None = None
    """Tokens over the limit, if the error really tells."""
    input_tokens: int | None = None
    """The prompt alone, if the error really tells."""
    cap: int | None = None
    """The model's output cap, the rate limit or the longest string: the number to get under."""
    max_images: int | None = None
    max_messages: int | None = None
    block: int | None = None
    """The index of the message that the error names."""
    block_kind: Literal["media", "text"] | None = None
    retry_after: float | None = None
    """Seconds."""


def classify_error(
    status: int | None, body: object, *, patterns: Sequence[ErrorPattern] = ()
) -> Diagnosis:
    """Reads an error body: parsed JSON, text, bytes, or the events of a stream.

    `patterns` are tried first, in order, on the provider's words and then its codes. Only the first
    2,000 characters of those words count. A false overflow throws history away, so an unknown
    wording must name the window and a larger count, and under 401, 402, 403 or 429 any wording
    must name the window. A bare 413 is about bytes.

    A figure is None if the error lacks it or the server stopped counting ("at least", or an excess
    of 1). `retry_after` is read from the words, or from a raised error's headers, but not a date.
    """
    wording = wording_of(body)
    written = f"{wording.sentences}; {wording.labels}"
    plain = _plain(written)
    figures = _figures(plain)
    remedy, captured = _users_reading(written, patterns) or (_sense(status, plain, figures), {})
    return replace(
        _diagnosis(remedy, figures | captured, plain),
        status=status,
        message=safe_line(wording.sentences or wording.labels) or "no reason given",
        retry_after=_delay_in_words(plain),
    )


def diagnose(error: BaseException, patterns: Sequence[ErrorPattern] = ()) -> Diagnosis:
    """`classify_error` for a `ProviderError`, or for the exception of any SDK."""
    response = getattr(error, "response", None)
    statuses = (
        getattr(holder, name, None)
        for holder in (error, response)
        for name in ("status_code", "status", "code")
    )
    status = next((status for status in statuses if isinstance(status, int)), None)
    found = classify_error(status, _body_of(error, response), patterns=patterns)
    delay = _delay_in_headers(getattr(error, "headers", None) or getattr(response, "headers", None))
    return found if delay is None else replace(found, retry_after=delay)


def _body_of(error: BaseException, response: object) -> object:
    if isinstance(error, ProviderError):
        return error.body
    body = getattr(error, "body", None)
    with suppress(RuntimeError):  # a streamed response that was not read has no content
        body = body or getattr(response, "content", None)
    readable = isinstance(body, str | bytes | list | Mapping)
    return (readable and body) or str(error) or type(error).__name__


def _plain(text: str) -> str:
    text = text.lower()
    for spelling, usual in table.SPELLINGS:
        text = re.sub(spelling, usual, text)
    return text


def _users_reading(text: str, patterns: Sequence[ErrorPattern]) -> tuple[Remedy, Figures] | None:
    for row in patterns:
        if found := re.search(row.pattern, text, re.I):
            groups = found.groupdict("").items()
            digits = {name: re.sub(r"\D", "", value)[:12] for name, value in groups}
            return row.remedy, {name: int(value) for name, value in digits.items() if value}
    return None


def _sense(status: int | None, plain: str, figures: Figures) -> Remedy:
    holding = (
        sense.remedy
        for sense in table.SENSES
        if all(re.search(sign, plain) for sign in sense.signs)
        and not (sense.unless and re.search(sense.unless, plain))
    )
    remedy = next(holding, None)
    names_window = re.search(table.NAMES_THE_WINDOW, plain)
    if remedy is None:
        # No row knows the wording, but its figures may speak for themselves.
        if names_window and "token" in plain and 0 < figures.get("limit", 0) < _total(figures):
            return "compact"
        return "shed_bytes" if status == 413 else "none"
    if status in table.ACCOUNT_STATUSES and remedy != "shrink" and not names_window:
        return "none"
    return remedy


def _figures(plain: str) -> Figures:
    figures = {}
    for name, places in table.FIGURES.items():
        if found := next(filter(None, (re.search(place, plain) for place in places)), None):
            figures[name] = _number(found[1])
    if most := figures.pop("count", None):
        figures |= {name: most for name, sign in table.COUNTS.items() if re.search(sign, plain)}
    if "cap" in figures and re.search(table.OPEN_BOUND, plain):
        figures["cap"] -= 1
    return figures


def _number(digits: str) -> int:
    return int(digits.replace("k", "000"))


def _total(figures: Figures) -> int:
    prompt = figures.get("input", 0)
    return figures.get("requested") or (prompt and prompt + figures.get("output", 0))


def _size_over(limit: int | None, figures: Figures, plain: str) -> int | None:
    """However it is worded, the one figure above the limit is the size of the request."""
    numbers = set(map(_number, re.findall(table.ANY_FIGURE, plain)))
    larger = {n for n in numbers if limit and n > limit}
    larger -= {figures.get("output"), figures.get("excess")}
    return larger.pop() if len(larger) == 1 else None


def _diagnosis(remedy: Remedy, figures: Figures, plain: str) -> Diagnosis:
    match remedy:
        case "compact" if "max_messages" in figures or re.search(table.MESSAGE_COUNT, plain):
            return Diagnosis(True, remedy=remedy, max_messages=figures.get("max_messages"))
        case "compact":
            return _token_overflow(figures, plain)
        case "shed_bytes" if "max_images" in figures:
            return Diagnosis(remedy=remedy, max_images=figures["max_images"])
        case "shed_bytes":
            limit = figures.get("limit")
            requested = _size_over(limit, {}, plain)
            return Diagnosis(True, "bytes", limit, requested, remedy=remedy)
        case "fix_block" if re.search(table.MEDIA, plain):
            return Diagnosis(remedy=remedy, block=figures.get("block"), block_kind="media")
        case "fix_block":
            block, cap = figures.get("block"), figures.get("cap")
            return Diagnosis(remedy=remedy, block=block, block_kind="text", cap=cap)
        case "shrink" if figures.get("requested", 1) <= figures.get("limit", 0):
            return Diagnosis()
        case "shrink" | "lower_reserve":
            return Diagnosis(remedy=remedy, cap=figures.get("cap"))
        case _:
            return Diagnosis(remedy=remedy, block=figures.get("block"))


def _token_overflow(figures: Figures, plain: str) -> Diagnosis:
    limit, prompt, reserve = figures.get("limit"), figures.get("input"), figures.get("output")
    requested = _total(figures) or _size_over(limit, figures, plain)
    if requested and reserve is not None and reserve < requested:
        prompt = requested - reserve
    excess = figures.get("excess") or (limit and requested and requested - limit) or 0
    if re.search(table.LOWER_BOUND, plain):
        # The server stopped counting at the limit.
        prompt, excess = None, 0
    return Diagnosis(
        True,
        "tokens",
        limit,
        requested,
        remedy="lower_reserve" if _only_reserve_overflows(limit, prompt, reserve) else "compact",
        excess=excess if excess > 1 else None,
        input_tokens=prompt,
    )


def _only_reserve_overflows(limit: int | None, prompt: int | None, reserve: int | None) -> bool:
    if not limit or not reserve:
        return False
    if prompt is None:
        return reserve > limit // 2
    return limit - prompt >= min(max(reserve // 2, _USEFUL_REPLY), limit // 4)


def _delay_in_words(plain: str) -> float | None:
    found = _RETRY_IN.search(plain)
    return found and sum(float(n) * _SECONDS[unit] for n, unit in _DELAY.findall(found[1]))


def _delay_in_headers(headers: object) -> float | None:
    """A date is not read: that would take a clock."""
    if not isinstance(headers, Mapping):
        return None
    values = {str(name).lower(): str(value).strip() for name, value in headers.items()}
    for name, seconds in _RETRY_HEADERS.items():
        if re.fullmatch(r"\d{1,9}(\.\d{1,12})?", values.get(name, "")):
            return float(values[name]) * seconds
    return None
