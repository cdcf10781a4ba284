"""What is remembered between requests. All of it is bounded, and all of it can be lost.

Messages are compared with `==`, to notice edits in place. Losing any of this never changes a stored
view.
"""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple
from weakref import WeakSet

from cachetools import LRUCache, TTLCache

from foldline.engine.glance import OPENING
from foldline.engine.lessons import LIMITS_LAST, Lessons
from foldline.engine.state import Owner, Preamble, State
from foldline.messages.message import Json, Rank
from foldline.messages.rounds import latest_reply
from foldline.providers import Format
from foldline.providers.limits import Caps
from foldline.providers.reader import Reader
from foldline.view.boundary import Boundary
from foldline.view.fingerprint import meaning
from foldline.view.history import History
from foldline.view.view import View

MOST_CONVERSATIONS = 16
"""So many of one tenant's are noted. More are several all the same."""
UNFOLDED = "unfolded "
"""Starts the name of a conversation without a boundary; alone, it is one that just began."""
_MOST_HISTORIES = 512
_MOST_OPENINGS = 2_048
_CHANGING_TAIL = 8
"""A request continues another if they differ only in this many of its last messages."""
_LOOK_BACK = 200
"""Messages by which a conversation may grow unseen and still keep its lessons."""
_WITNESS, _WITNESSED = 100, 1_000
_RECENT_REPLIES = 10


@dataclass(eq=False, slots=True)
class Seen:
    """A conversation as it last came."""

    owner: Owner
    view: View
    boundary: Boundary | None
    preamble: Preamble
    searched: int
    """The store had no other boundary or addition before this rank."""


class _Kept(NamedTuple):
    lessons: Lessons
    keys: tuple[Hashable, ...]
    newest: str
    """The two ends of the input that was newest."""


class Memory:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._served: LRUCache[str, frozenset[str]] = LRUCache(16_384)
        self.clear()
        _ALL.add(self)

    def clear(self) -> None:
        self._lock = Lock()
        self._seen: LRUCache[Seen, Seen] = LRUCache(self._most_bytes, self._weigh)
        self._lessons: LRUCache[Hashable, _Kept] = LRUCache(max(self._most_bytes // 5_000, 16))
        self._openings: LRUCache[Hashable, bool] = LRUCache(_MOST_OPENINGS)
        self._summaries: LRUCache[Hashable, int] = LRUCache(4_096)
        self._stated: TTLCache[Hashable, Caps] = TTLCache(1_024, LIMITS_LAST)
        self._largest: TTLCache[Hashable, float] = TTLCache(1_024, LIMITS_LAST)

    # Histories, so that only their new messages are read

    def seen(self, owner: Owner, format: Format) -> Iterator[Seen]:
        """The newest first."""
        with self._lock:
            every = list(self._seen)
        return (s for s in reversed(every) if s.owner == owner and s.view.reader.format == format)

    def closest(
        self, owner: Owner, reader: Reader, raws: Sequence[Json]
    ) -> tuple[Seen | None, int]:
        """The history that shares the most messages with `raws`, and how many."""
        best, most = None, 0
        for seen in self.seen(owner, reader.format):
            same = seen.view.history.shared_with(raws) if seen.view.reader == reader else 0
            if same > max(most, seen.view.history.head):
                best, most = seen, same
                if _is_continued(seen, same):
                    break
        return best, most

    def saw(self, seen: Seen, last: Seen | None, same: int) -> None:
        with self._lock:
            if last and _is_continued(last, same):
                self._seen.pop(last, None)
            self._seen[seen] = seen

    def added(self, view: View) -> None:
        """`view` is one that was seen, with one more addition."""
        with self._lock:
            for seen in self._seen:
                if seen.view.history is view.history and seen.view.recipe is view.recipe:
                    seen.view = view

    def meets_again(self, owner: Owner, history: History) -> bool:
        """A history that comes again is worth reading, since most of it will come yet again."""
        key = owner, history.fingerprints[history.ranks[min(OPENING, len(history.messages))]]
        with self._lock:
            known, self._openings[key] = key in self._openings, True
        return known

    def search_again(self) -> None:
        with self._lock:
            for seen in self._seen:
                seen.searched = 0

    def forget(self, tenant: str) -> None:
        """The text that is held of one tenant's conversations."""
        with self._lock:
            for seen in [s for s in self._seen if s.owner.tenant == tenant]:
                del self._seen[seen]

    def _weigh(self, seen: Seen) -> int:
        size = seen.view.history.size + seen.preamble.system.size + seen.preamble.tools.size
        return int(min(max(size, self._most_bytes / _MOST_HISTORIES), self._most_bytes))

    # The conversations that this compactor has served

    def served(self, tenant: str, name: str, *instead_of: str) -> None:
        """A conversation goes by its id, or until it has one, by its first message."""
        with self._lock:
            names = self._served.get(tenant, frozenset())
            if name not in names or not names.isdisjoint(instead_of):
                names = names.difference(instead_of)
                self._served[tenant] = names | {name} if len(names) < MOST_CONVERSATIONS else names

    def conversations(self, tenant: str) -> frozenset[str]:
        with self._lock:
            return self._served.get(tenant, frozenset())

    # Lessons, which go from one request of a conversation to the next

    def lessons(self, owner: Owner, history: History) -> Lessons | None:
        with self._lock:
            kept = self._kept(owner, history)
        return kept.lessons if kept else None

    def remember(self, state: State) -> None:
        history, replied = state.view.history, state.view.replied
        keys = [(state.owner, "asked", history.fingerprints[-1])]
        keys += [(state.owner, "replied", history.fingerprints[replied])] if replied else []
        if state.lessons.has_learned:  # which a glance would pass over
            self.meets_again(state.owner, history)
        newest = _said_at(history, replied)
        kept = _Kept(state.lessons, tuple(keys), f"{newest[:_WITNESSED]} {newest[-_WITNESSED:]}")
        with self._lock:
            earlier = self._kept(state.owner, history)
            for key in earlier.keys if earlier else ():
                if self._lessons.get(key) is earlier:
                    del self._lessons[key]
            self._lessons.update(dict.fromkeys(keys, kept))

    def _kept(self, owner: Owner, history: History) -> _Kept | None:
        """Of an earlier request that this one repeats, but for what a host added for one turn."""
        prints = history.fingerprints
        for rank in range(len(prints) - 1, max(len(prints) - _LOOK_BACK, 0), -1):
            if kept := self._lessons.get((owner, "asked", prints[rank])):
                return kept
            kept = self._lessons.get((owner, "replied", prints[rank]))
            if kept and rank < len(prints) - 2:
                said = _said_at(history, rank)
                if said[:_WITNESS] in kept.newest or said[-_WITNESS:] in kept.newest:
                    return kept
        return None

    # Limits that a provider has stated, which hold for all its conversations

    def stated(self, endpoint: Hashable) -> Caps | None:
        with self._lock:
            return self._stated.get(endpoint)

    def accepted(self, endpoint: Hashable, tokens: float, stated: Caps | None) -> None:
        """`stated` is what the errors before this reply said. A larger request refutes it."""
        with self._lock:
            largest = self._largest.get(endpoint, 0)
            if tokens > largest:
                largest = self._largest[endpoint] = tokens
            shared = stated or self._stated.get(endpoint)
            if shared and shared.window < largest:
                self._stated.pop(endpoint, None)
            elif stated:
                self._stated[endpoint] = stated

    # Summaries that came to nothing

    def unused_summaries(self, state: State) -> int:
        """Counts this one in. The others began at recent replies, and no boundary came of them."""
        history, covers = state.view.history, state.boundary.covers if state.boundary else 0
        keys: list[Hashable] = []
        reply = latest_reply(history.messages)
        while reply.start and history.ranks[reply.stop] > covers and len(keys) < _RECENT_REPLIES:
            around = map(meaning, history.messages[reply.start - 1 : reply.stop])
            keys.append((state.owner, reply.start, hash(tuple(around))))
            reply = latest_reply(history.messages, reply.start)
        with self._lock:
            unused = max((self._summaries.get(key, 0) for key in keys[1:]), default=0)
            self._summaries.update(dict.fromkeys(keys[:1], unused + 1))
        return unused


def _is_continued(seen: Seen, same: int) -> bool:
    length = len(seen.view.history.copies)
    return same >= length - _CHANGING_TAIL and same > length / 2


def _said_at(history: History, rank: int) -> str:
    if rank >= history.ranks[-1]:
        return ""
    message = history.messages[history.index_at(Rank(rank))]
    return message.text or "".join(result.text for result in message.results)


def _start_afresh() -> None:
    """The threads that held a lock, or ran a job, do not exist in a forked process."""
    for memory in list(_ALL):
        memory.clear()


_ALL: WeakSet[Memory] = WeakSet()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
