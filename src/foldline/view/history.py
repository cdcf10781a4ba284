"""The caller's messages, read once and remembered from one request to the next."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import compress, count
from operator import ne

from foldline.errors import InvalidInput
from foldline.messages.message import Fault, Index, Json, Message, Rank
from foldline.messages.values import snapshot
from foldline.providers.reader import Reader
from foldline.view.fingerprint import extended, meaning
from foldline.view.recipe import Recipe


class History:
    """Never changed once made. A message's *rank* counts those before it that have a meaning."""

    def __init__(
        self,
        reader: Reader,
        raws: Sequence[Json],
        earlier: "History | None" = None,
        same: int = 0,
        *,
        copied: bool = False,
    ) -> None:
        self.reader = reader
        self.copies: list[Json] = []
        """Private, so that comparing with them shows an edit in place."""
        self.messages: list[Message] = []
        self.ranks = [Rank(0)]
        self.fingerprints = [""]
        """By rank."""
        self.head = 0
        """The leading system messages, which always stay and have no rank."""
        self.mended: list[tuple[int, str]] = []
        self.size = 0
        self.extras: dict[tuple[Rank, Index], frozenset[str]] = {}
        """Kept for `sources.extras_of`, since hashing images is slow."""
        if earlier and same > earlier.head:
            self._resume(earlier, raws, same)
        new = raws[len(self.copies) :]
        for copy in new if copied else _copied(new):
            self._append(copy)

    def continued(self, raws: Sequence[Json], same: int, *, copied: bool = False) -> "History":
        """`same` is what `shared_with(raws)` gave; those messages are not read again."""
        if same == len(raws) == len(self.copies) and raws[: self.head] == self.copies[: self.head]:
            return self
        return History(self.reader, raws, self, same, copied=copied)

    def shared_with(self, raws: Sequence[Json]) -> int:
        """How far `raws` repeats this history. The system prompt may differ."""
        head, end = self.head, min(len(raws), len(self.copies))
        if self.copies == (raws if len(raws) == end else raws[:end]):  # usual, and quicker
            return end
        for index in compress(count(head), map(ne, raws[head:], self.copies[head:])):
            if _copied([raws[index]]) != [self.copies[index]]:  # an SDK's object equals no dict
                return index
        return end

    def has(self, rank: Rank, fingerprint: str) -> bool:
        return self.fingerprints[rank : rank + 1] == [fingerprint]

    def index_at(self, rank: Rank) -> Index:
        """Where the message of this rank stands, with the reasoning that leads up to it."""
        index = bisect_right(self.ranks, rank) - 1
        while (
            index > self.head
            and self.ranks[index - 1] == rank
            and self.messages[index - 1].role == "assistant"
        ):
            index -= 1
        return Index(index)

    def folded_by(self, recipe: Recipe) -> range:
        """The messages that the recipe's brief stands for."""
        start = self.index_at(recipe.start) if recipe.start else self.head
        return range(start, self.index_at(recipe.cut) if recipe.brief else start)

    @property
    def faults(self) -> list[Fault]:
        return [Fault(kind, f"message {index}") for index, kind in self.mended]

    def _resume(self, earlier: "History", raws: Sequence[Json], same: int) -> None:
        head = earlier.head
        if raws[:head] == earlier.copies[:head]:
            head = 0
        for copy in _copied(raws[:head]):
            self._append(copy)
        if self.head < head:  # no longer a system prompt, so every rank has moved
            return
        self.head = earlier.head
        copies, messages = earlier.copies[:same], earlier.messages[:same]
        copies[:head], messages[:head] = self.copies, self.messages
        self.copies, self.messages = copies, messages
        self.ranks = earlier.ranks[: same + 1]
        self.fingerprints = earlier.fingerprints[: self.ranks[-1] + 1]
        self.mended += [entry for entry in earlier.mended if head <= entry[0] < same]
        newest = list(earlier.extras.items())[-2:]
        self.extras = {place: extras for place, extras in newest if place[1] <= same}
        left = earlier.messages[:head] + earlier.messages[same:]
        self.size += earlier.size - sum(message.size for message in left)

    def _append(self, copy: Json) -> None:
        index = len(self.copies)
        message, faults = self.reader.admit(copy, index)
        self.copies.append(copy)
        self.messages.append(message)
        self.size += message.size
        if faults:
            self.mended += [(index, kind) for kind in faults]
        if index == self.head and message.role == "system":
            self.head += 1
        elif content := meaning(message):
            self.fingerprints.append(extended(self.fingerprints[-1], content))
        self.ranks.append(Rank(len(self.fingerprints) - 1))


def _copied(raws: Sequence[Json]) -> list[Json]:
    try:
        return list(snapshot(raws))
    except (AttributeError, TypeError, RecursionError) as error:
        raise InvalidInput("the messages are not plain JSON, or are nested too deeply") from error
