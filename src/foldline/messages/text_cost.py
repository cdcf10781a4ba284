"""What a text costs in o200k tokens, estimated from its bytes.

A tokenizer mostly starts a token where one sort of character meets another. So each byte is put
in one of 16 classes, and each pair of neighbours has a cost. Classes are named by hex digits,
which lets `unhexlify` pack a pair into one byte and `translate` look up its cost: no step of
Python runs for each byte. Each script has a cost too, with a rebate for 2,408 pairs of Han
characters that are taken from the o200k vocabulary (tiktoken, MIT licence).

The costs are a bounded least-squares fit of the relative error on about 6,000 pieces of 300 to
2,500 characters: transcripts, prose, code, JSON, logs, 22 languages and generated data. Estimates
add up, within a few tokens. They are up to 18% low for rare words in capitals, and can be several
times too high for one repeated letter.
"""

import re
from binascii import unhexlify
from functools import cache
from importlib.resources import files
from string import ascii_uppercase, digits
from zlib import adler32

_UNIT = 64
"""Costs are in 64ths of a token, and below 128."""
_STRIDE = 512
"""Adler-32 sums bytes modulo 65,521, which this many costs cannot reach."""

_CLASSES = {
    "space": b" ",
    "break": b"\n\r\t",
    "digit": digits.encode(),
    "upper": ascii_uppercase.encode(),
    "a_e": b"ae",
    "i_o_u": b"iou",
    "common": b"hlnrst",
    "middle": b"bcdfgmpwy",
    "rare": b"jkqvxz",
    "quote": b"\"'`",
    "comma": b",:;",
    "rule": b"-=*#_",
    "dot": b"./",
    "other": b"",
    "high": bytes(range(128, 256)),
    "bracket": b"()[]{}",
}

# A row for the class of a byte, and a column, in the same order, for the class of the next.
_PAIR_COSTS = bytes((
      1,  20,  83,  21,  28,  41,  17,  31,  57,  48,   3,  50,  30,  33,   6,  33,  # space
     54,  17,  28,  53,  51,  41,  35,  52,  38,  59,  36,  41,  19,  37,  55,  33,  # break
     35,  60,  21,  50,  42,  58,  86,  59,  64,  54,  65,  54,  55,  48,  31,  51,  # digit
     36,  31,  74,   9,  17,  15,  34,  42, 101,  51,  36,  25,  45,  59,  18,  63,  # upper
     40,  63,  50,  19,  17,  30,   8,   0,   0,  27,  47,  34,  48,  43,  51,  37,  # a_e
     47,  49,  53,  72,  12,   0,   0,   0,  15,  30,  50,  46,  61,  40,  10,  40,  # i_o_u
     24,  49,  56,  14,   0,   8,   2,  10,  39,  32,  44,  21,  28,   9,   0,  30,  # common
      8,  87,  67,  77,   0,   0,   0,  35,  33,  28,  61,  27,  36,  46,   0,  23,  # middle
     38,  40,  64,  84,   2,  17,  30,  43,  47,  40,  40,  52,  36,  46,  10,  36,  # rare
     44,  33,  36,   4,  37,  53,  44,  45,  44,   0,  19,  25,  31,  45,  53,  18,  # quote
     29,  32,  50,  36,  40,  30,  37,  44,  36,  12,   0,  31,  34,  56,  30,  49,  # comma
     31,  23,  62,  46,  20,  35,  50,  40,  46,  36,  34,   2,  28,  30,  32,  37,  # rule
     35,  31,  76,   7,  22,  42,  27,  54,  29,  38,  34,  41,  14,  24,  44,  22,  # dot
     45,  39,  49,  55,  53,  49,  53,  55,  48,  15,  27,  32,  24,  11,  40,  47,  # other
      7,  49,  10,  56,  27,   0,   0,  13,  41,  52,  31,  33,  14,  30,   0,  37,  # high
     34,  11,  53,  41,  31,  45,  43,  49,  34,   7,  10,  39,  27,  80,  50,  21,  # bracket
))  # fmt: skip

# Beyond ASCII, a character's first byte tells its script. A key is the last byte of a range.
_SCRIPT_COSTS = {
    0xC2: 67,  # Latin-1 signs
    0xC3: 5,  # Latin-1 letters
    0xCD: 67,  # other Latin letters, accents
    0xCF: 23,  # Greek
    0xD1: 16,  # Cyrillic
    0xD7: 26,  # Armenian, Hebrew
    0xDF: 20,  # Arabic
    0xE0: 22,  # Indic scripts, Thai
    0xE1: 21,  # Georgian, Vietnamese
    0xE2: 69,  # punctuation, arrows, boxes
    0xE3: 39,  # kana, CJK punctuation
    0xE9: 70,  # Han
    0xED: 41,  # Hangul
    0xEF: 29,  # full-width forms
    0xFF: 121,  # emoji
}
_HAN_WORD_COST = -79
_DRAWN_LINE_COST = -127

_DIGIT_OF = {name: ord(f"{index:x}") for index, name in enumerate(_CLASSES)}
_CLASS_OF = {byte: name for name, members in _CLASSES.items() for byte in members}
_TO_CLASS = bytes(_DIGIT_OF[_CLASS_OF.get(byte, "other")] for byte in range(256))
_TO_SCRIPT_COST = bytes(
    next(cost for last, cost in _SCRIPT_COSTS.items() if byte <= last) for byte in range(256)
)
_NOT_FIRST_BYTES = bytes(range(0xC2))
_HAN_RUN = re.compile("[一-鿿]{2,}")
_NOT_HAN = bytes(byte for byte in range(256) if not 0xE4 <= byte <= 0xE9)


def text_cost(text: str) -> float:
    middle = len(text) // 2
    # Padding, such as a long run of x or of A in base64, is looked for only where that is free.
    if middle > 64 and text[middle] == text[middle + 31] == text[middle - 31]:
        eight = text[middle] * 8
        if text.startswith(eight * 4, middle) and eight.isascii() and eight.isalpha():
            return text.count(eight) + _cost_by_pairs(text.replace(eight, ""))
    return _cost_by_pairs(text)


def _cost_by_pairs(text: str) -> float:
    data = text.encode("utf-8", "surrogatepass")
    classes = data.translate(_TO_CLASS)
    # Every other pair, from a line break ("1") imagined before the text; then the pairs between.
    packed = b"1" + classes + classes[:-1] if len(data) % 2 else b"1" + classes[:-1] + classes
    cost = _sum(unhexlify(packed).translate(_PAIR_COSTS)) if data else 0
    if len(data) > len(text):
        cost += _script_cost(text, data.translate(None, _NOT_FIRST_BYTES))
    return cost / _UNIT


def _script_cost(text: str, first_bytes: bytes) -> int:
    cost = _sum(first_bytes.translate(_TO_SCRIPT_COST)) + text.count("──") * _DRAWN_LINE_COST
    if han := len(first_bytes.translate(None, _NOT_HAN)):
        runs = " ".join(_HAN_RUN.findall(text))
        # Twice, at an odd distance, so that each pair of neighbours is packed once.
        twice = (runs + " " * (1 + len(runs) % 2)) * 2
        words = len([*filter(_han_words().__contains__, _in_twos(twice))])
        cost += min(words, han // 2) * _HAN_WORD_COST
    return cost


@cache
def _han_words() -> frozenset[int]:
    """The pairs of Han characters that are one token in o200k."""
    words = files(__package__).joinpath("han_words.txt").read_text("utf-8").split()
    return frozenset(_in_twos("".join(words)))


def _in_twos(text: str) -> memoryview:
    """Each two characters as one number, which is quicker to make and look up than a string."""
    return memoryview(text.encode("utf-16"))[2:].cast("I")


def _sum(costs: bytes) -> int:
    """Ten times as fast as `sum`."""
    if len(costs) <= _STRIDE:
        return adler32(costs, 0) & 0xFFFF
    total = 0
    for start in range(0, len(costs), _STRIDE):
        total += adler32(costs[start : start + _STRIDE], 0) & 0xFFFF
    return total
