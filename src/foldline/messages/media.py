"""What images, documents and recordings cost, by each provider's published rule.

An image's size is read from its header. No rule was checked against a live API, and the factor for
GPT from 5.2 and the figure for Gemini before 3 are assumed.
"""

import re
import zlib
from binascii import a2b_base64
from io import BytesIO
from itertools import islice
from math import ceil
from typing import TypeAlias

from msgspec import Struct

from foldline.messages.message import Media

_USUAL_IMAGE = (1_456, 1_092)
_USUAL_PAGES = 5
_USUAL_SECONDS = 60
_PAGE_TEXT = 700
_BYTES_PER_PAGE = 40_000
_BYTES_PER_TEXT_TOKEN = 3
_BYTES_PER_SECOND = {"wav": 32_000, "audio": 16_000, "video": 150_000}
_VIDEO_TOKENS_PER_SECOND = 300
_HEADER_LENGTHS = (2_048, 400_000)
"""A photograph's size comes after its metadata and thumbnail."""

_PAGE = re.compile(rb"/Type\s{0,4}/Page\b")
_PACKED_OBJECTS = re.compile(rb"/ObjStm\b.{0,200}?stream\r?\n", re.S)
_MAX_PACKS = 200
_MAX_PACK_BYTES = 200_000


class Patches(Struct, frozen=True, tag="patches"):
    """A token for each square, after shrinking to fit both limits."""

    side: int
    most: int
    longest_edge: int
    factor: float = 1

    def tokens(self, width: int, height: int, detail: str) -> int:
        shrink = min(1, self.longest_edge / max(width, height))
        squares = ceil(width * shrink / self.side) * ceil(height * shrink / self.side)
        return ceil(min(squares, self.most) * self.factor)


class Tiles(Struct, frozen=True, tag="tiles"):
    """512-pixel tiles, after shrinking to 2,048 pixels on the long side and 768 on the short."""

    base: int
    per_tile: int

    def tokens(self, width: int, height: int, detail: str) -> int:
        if detail == "low":
            return self.base
        shrink = min(1, 2_048 / max(width, height), 768 / min(width, height))
        across, down = (ceil(max(1, round(side * shrink)) / 512) for side in (width, height))
        return self.base + across * down * self.per_tile


class Flat(Struct, frozen=True, tag="flat"):
    each: int

    def tokens(self, width: int, height: int, detail: str) -> int:
        return self.each


ImageRule: TypeAlias = Patches | Tiles | Flat


class MediaRates(Struct, frozen=True, forbid_unknown_fields=True):
    image: ImageRule = Patches(28, 1_568, 1_568)
    page_image: int = 1_568
    """A PDF page costs its picture as well as its text."""
    audio_second: int = 32


def media_cost(media: Media, rates: MediaRates, text_scale: float) -> int:
    """Content that is fetched by the provider, or unreadable, is taken to be of a usual size."""
    start = media.data.find(",", 0, 200) + 1
    size = (len(media.data) - start) * 3 // 4
    media_type = media.media_type or media.data[:start].removeprefix("data:")
    match media.kind:
        case "image":
            return rates.image.tokens(*_dimensions(media.data, start), media.detail)
        case "document" if size and media_type.startswith("text/"):
            return ceil(size / _BYTES_PER_TEXT_TOKEN * text_scale)
        case "document":
            pages = _pages(_decoded(media.data[start:])) or ceil(size / _BYTES_PER_PAGE)
            return (pages or _USUAL_PAGES) * (rates.page_image + ceil(_PAGE_TEXT * text_scale))
        case _:
            encoding = "wav" if "wav" in media_type else media.kind
            seconds = size / _BYTES_PER_SECOND[encoding] or _USUAL_SECONDS
            rate = rates.audio_second if media.kind == "audio" else _VIDEO_TOKENS_PER_SECOND
            return ceil(seconds * rate)


def _decoded(text: str) -> bytes:
    """Takes base64 that is wrapped in lines, or cut off anywhere."""
    letters = text.encode("ascii", "ignore").translate(None, b"\r\n =")
    try:
        return a2b_base64(letters[: len(letters) // 4 * 4])
    except ValueError:
        return b""


def _dimensions(data: str, start: int) -> tuple[int, int]:
    import imagesize  # type: ignore[import-untyped]

    for length in _HEADER_LENGTHS:
        # Always a buffer: imagesize would open a string as a path or a URL.
        width, height = imagesize.get(BytesIO(_decoded(data[start : start + length])))
        if 0 < width < 2**32 and 0 < height < 2**32:
            return width, height
    return _USUAL_IMAGE


def _pages(pdf: bytes) -> int:
    pages = len(_PAGE.findall(pdf))
    for pack in islice(_PACKED_OBJECTS.finditer(pdf), _MAX_PACKS):
        packed = pdf[pack.end() : pack.end() + _MAX_PACK_BYTES]
        try:
            pages += len(_PAGE.findall(zlib.decompressobj().decompress(packed, _MAX_PACK_BYTES)))
        except zlib.error:
            continue  # encrypted, or packed some other way
    return pages
