"""Token estimates with no tokenizer, and cutting a text down to a number of tokens.

All reasoning counts, as the larger of its text and what its signature implies, since providers
often hide the text.
"""

from collections.abc import Callable, Sequence
from math import ceil

from msgspec import Struct

from foldline.messages.media import MediaRates, media_cost
from foldline.messages.message import Call, Media, Part, Reasoning, Result
from foldline.messages.text_cost import text_cost


class Meter(Struct, frozen=True, forbid_unknown_fields=True):
    """Counts the way one family of models does."""

    scale: float = 1.1
    """Tokens for each token of o200k."""
    per_message: int = 4
    per_call: int = 10
    per_result: int = 5
    signature_overhead: int = 300
    """Characters of a signature that stand for no reasoning."""
    signature_per_token: float = 5
    rates: MediaRates = MediaRates()

    def text(self, text: str) -> int:
        return ceil(text_cost(text) * self.scale)

    def media(self, media: Media) -> int:
        return media_cost(media, self.rates, self.scale)

    def message(self, parts: Sequence[Part]) -> int:
        tokens = self.per_message
        for part in parts:
            tokens += self._part(part)
        return tokens

    def _part(self, part: Part) -> int:
        if isinstance(part, Media):
            return self.media(part)
        tokens = ceil(text_cost(part.text) * self.scale)
        if type(part) is Result:
            tokens += self.per_result
            return tokens + sum(map(self.media, part.media)) if part.media else tokens
        if type(part) is Call:
            return tokens + self.per_call + len(part.name) // 4
        if type(part) is Reasoning:
            # The signature holds the full reasoning, encrypted; the text may be a summary or empty.
            hidden = (len(part.signature) - self.signature_overhead) / self.signature_per_token
            return max(tokens, ceil(hidden))
        return tokens


def utf16_length(text: str) -> int:
    """Hosts that cap a length are written in JavaScript."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def excerpt(
    text: str, tokens: int, meter: Meter, marker: Callable[[int], str], *, tail: float = 0.4
) -> str:
    """The start and the end of `text` around `marker(characters left out)`, within `tokens`.

    `tail` is the end's share. The marker alone comes back when nothing else fits.
    """
    keep, size = len(text), meter.text(text)
    shortened = text
    while size > tokens and keep:
        keep = int(keep * max(tokens, 0) / size * 0.97)
        end = int(keep * tail)
        shortened = text[: keep - end] + marker(len(text) - keep) + text[len(text) - end :]
        size = meter.text(shortened)
    return shortened


def level(sizes: Sequence[int], room: float) -> float:
    """The cap at which all sizes together fit in `room`."""
    for rank, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - rank) > room:
            return room / (len(sizes) - rank)
        room -= size
    return max(sizes, default=0) + room
