"""Puts back the old results that a host has shortened since its last request.

Gemini CLI shortens one more with every request once its history is long, and has no switch for
that. Each would cost the boundary and the provider's cache.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import is_
from typing import Any

from foldline.hosts.profile import HOSTS
from foldline.messages.message import Json
from foldline.messages.values import snapshot, without
from foldline.view.fingerprint import meaning
from foldline.view.history import History

_CUT = re.compile("|".join(row for host in HOSTS.values() for row in host.cut_endings))
_GONE = [{"text": text} for host in HOSTS.values() for text in host.media_stand_ins]
_LONGEST_ENDING = 200


def restored(raws: Sequence[Json], earlier: Iterable[History]) -> list[Json] | None:
    """`raws` as the history has them that they repeat furthest. None if none is shortened.

    This adds text that the request does not hold, so `earlier` must be the same person's.
    """
    start = max((list(_repeated(raws, history)) for history in earlier), key=len, default=[])
    return None if all(map(is_, start, raws)) else [*start, *raws[len(start) :]]


def _repeated(raws: Sequence[Json], history: History) -> Iterator[Json]:
    for raw, copy, message in zip(raws, history.copies, history.messages, strict=False):
        if raw == copy:
            yield raw
        elif is_left_of(raw, copy):
            yield snapshot(copy)
        elif meaning(History(history.reader, [raw]).messages[0]) == meaning(message):
            yield raw
        else:
            return


def is_left_of(short: Any, whole: Any) -> bool:
    """Whether a message, or any piece of one, is the other but for what the host shortened."""
    if short == whole:
        return True
    match short, whole:
        case str(), str():
            cut = _CUT.search(short, max(len(short) - _LONGEST_ENDING, 1))
            return cut is not None and whole.startswith(short[: cut.start()])
        case list(), list():
            return len(short) == len(whole) and all(map(is_left_of, short, whole))
        case dict(), {"inlineData": _}:
            return short in _GONE
        case dict(), dict():
            if "response" in short and "parts" not in short:  # a result's media are dropped
                whole = without(whole, "parts")
            return short.keys() == whole.keys() and all(
                is_left_of(short[key], whole[key]) for key in short
            )
    return False
