"""The store as a request sees it: which boundary is its own, and a spare for when it fails."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, get_args

from msgspec.structs import replace

from foldline.brief import SPACER, adopted_identity
from foldline.engine.state import Owner
from foldline.errors import FoldlineError, StoreError
from foldline.events import Event, Notify
from foldline.messages.message import Message
from foldline.store import Store, open_store
from foldline.store.store import Candidate
from foldline.view.boundary import Boundary, Original
from foldline.view.history import History
from foldline.view.sources import Kinship, Marks, kinship

_SAVINGS_EVERY = 5
_NEAREST = get_args(Kinship)
_MOST_READ = 50
"""Of the boundaries with one fingerprint. A request's own is all but sure to be the first."""


class Lookup(NamedTuple):
    boundary: Boundary | None = None
    borrowed: bool = False
    outgrown: bool = False
    """A boundary of this very history was passed over for its system prompt or its tools."""


class Archive:
    def __init__(self, store: Store, notify: Notify) -> None:
        self.store = store
        self.readable = True
        self.spare = open_store(None)
        self._has_spared = False
        self._saved: dict[str, float] = {}
        self._saved_at = time.monotonic()
        self._contested: deque[str] = deque(maxlen=1_024)
        self._notify = notify

    def find(
        self,
        owner: Owner,
        history: History,
        marks: Marks | None,
        *,
        known: Boundary | None = None,
        since: int = 0,
        followed: str = "",
    ) -> Lookup:
        """The boundary that reaches furthest, of those that may serve this request.

        Before the rank `since`, only `known` is looked for. Without `marks` the system prompt does
        not count, as it is not archived.
        """
        prints = history.fingerprints[max(since, 1) :] + ([known.fingerprint] if known else [])
        candidates = self._candidates(lambda store: store.candidates(owner.scope, prints))
        if known and known.archived and not self.readable and not candidates:
            candidates = [(self.spare, _unconfirmed(known))]
        outgrown = False
        served: list[tuple[Store, Candidate, Boundary, Kinship]] = []
        for store, candidate in _likeliest(candidates, owner, history, marks, followed):
            if served and (served[-1][3] == "own" or candidate.covers < served[0][1].covers):
                break
            boundary = known if known and known.id == candidate.id else self._read(store, candidate)
            if known and boundary is not known and candidate.covers < since:
                break
            kin = (
                _kinship(boundary, candidate, owner, history, followed) if boundary else "stranger"
            )
            if boundary is None or self._is_strange(boundary, kin):
                continue
            if marks and not serves_preamble(boundary, marks, owner):
                outgrown = True
            else:
                served.append((store, candidate, boundary, kin))
        if served:
            store, candidate, boundary, kin = min(served, key=lambda s: _NEAREST.index(s[3]))
            if kin != "twin":
                store.touch(candidate)
            return Lookup(boundary, kin == "twin", outgrown)
        if known and since > 1:  # it no longer serves, so the ones before it come into question
            return self.find(owner, history, marks, followed=followed)
        return Lookup(outgrown=outgrown)

    def adopted(self, owner: Owner, history: History) -> Lookup:
        """The boundary of the last brief that a host has put in place of its messages."""
        said = [message for message in history.messages if message.role == "user"]
        for message in reversed(said):
            if identity := adopted_identity(message):
                for store, candidate in self._behind(
                    owner, identity.fingerprint, identity.conversation
                ):
                    found = self._read(store, candidate)
                    # Anywhere but in the place that it was written for, a brief is pasted text.
                    rank = history.ranks[message.origin]
                    opens = message is said[0] or message is first_message(history)
                    if found and (opens or 0 < rank == found.recipe.start):
                        store.touch(candidate)
                        theirs = candidate.tenant != owner.tenant and bool(candidate.asked)
                        return Lookup(found, candidate.continued or theirs)
        return Lookup()

    def has_root(self, owner: Owner, root: str) -> bool:
        """False only if no boundary is of a history that starts so."""
        with suppress(StoreError):
            return any(store.has_root(owner.scope, root) for store in (self.spare, self.store))
        return True

    def first_covers(self, boundary: Boundary) -> int:
        """The rank up to which the conversation was surely sent as it came."""
        with suppress(StoreError):
            chain = self.holding(boundary).boundaries(boundary.conversation)
            return min((link.covers for link in chain), default=0)
        return 0

    def stage(
        self, blank: Boundary, originals: Sequence[Original], *, claimed: bool = False
    ) -> Boundary:
        try:
            if not self.store.stage(blank, originals, claimed=claimed):
                raise FoldlineError("the job's conversation was forgotten, or went on without it")
        except StoreError as error:
            self._failed(error)
            return replace(blank, archived=False)
        return blank

    def add(
        self, boundary: Boundary, originals: Callable[[bool], Sequence[Original]]
    ) -> Boundary | None:
        """The boundary that holds its place. `originals` is told whether the rest were staged."""
        if boundary.archived:
            try:
                return self.store.add(boundary, originals(True), staged=True)
            except StoreError as error:
                self._failed(error)
        notes = (*boundary.report.notes, "the store could not be written; nothing was archived")
        unsaved = replace(boundary, archived=False, report=replace(boundary.report, notes=notes))
        return self.spared().add(unsaved, originals(False))

    def unstage(self, boundary: Boundary) -> None:
        with suppress(StoreError):  # what is left expires, and `forget` reaches it
            if boundary.archived:
                self.store.unstage(boundary)

    def claim(self, boundary: Boundary) -> None:
        with suppress(StoreError):
            self.store.claim(boundary)

    def note_saved(self, boundary: Boundary, dollars: float) -> None:
        """Written every few seconds, for all conversations at once."""
        self._saved[boundary.conversation] = dollars
        if time.monotonic() - self._saved_at > _SAVINGS_EVERY:
            self.flush()

    def flush(self) -> None:
        saved, self._saved, self._saved_at = self._saved, {}, time.monotonic()
        with suppress(StoreError):
            if saved:
                self.store.note_savings(saved.copy())

    def spared(self) -> Store:
        self._has_spared = True
        return self.spare

    def stores(self) -> list[Store]:
        return [self.spare, self.store] if self._has_spared else [self.store]

    def holding(self, boundary: Boundary | None) -> Store:
        return self.spare if boundary and not boundary.archived else self.store

    def _is_strange(self, boundary: Boundary, kin: Kinship) -> bool:
        """Once two people are known to share its words, a missing image is no host's doing."""
        if kin == "stranger":
            self._contested.append(boundary.id)
        return kin == "stranger" or (kin == "thinned" and boundary.id in self._contested)

    def _failed(self, error: StoreError) -> None:
        message = f"{error}; this compaction is not archived, and recall is not promised"
        self._notify(Event("store_failed", message))

    def _candidates(
        self, look: Callable[[Store], list[Candidate]]
    ) -> list[tuple[Store, Candidate]]:
        found = (
            [(self.spare, candidate) for candidate in look(self.spare)] if self._has_spared else []
        )
        try:
            found += [(self.store, candidate) for candidate in look(self.store)]
            self.readable = True
        except StoreError as error:
            self._unreadable(error)
        return found

    def _behind(
        self, owner: Owner, brief_id: str, conversation: str
    ) -> Iterator[tuple[Store, Candidate]]:
        """Of a brief's copies, first the one with the least of anybody's later messages."""
        found = self._candidates(lambda store: store.behind_brief(owner.scope, brief_id))
        found.sort(
            key=lambda e: (
                e[1].conversation != conversation,
                e[1].covers,
                -e[1].depth,
                -e[1].created,
            )
        )
        return (entry for entry in found if entry[1].tenant in (owner.tenant, ""))

    def _read(self, store: Store, candidate: Candidate) -> Boundary | None:
        try:
            return store.boundary(candidate.id)
        except StoreError as error:
            self._unreadable(error)
            return None

    def _unreadable(self, error: StoreError) -> None:
        if self.readable:
            self._notify(Event("store_failed", f"{error}; going on without its boundaries"))
        self.readable = False


def serves_preamble(boundary: Boundary, marks: Marks, owner: Owner) -> bool:
    sources = boundary.sources
    if sources is None or (owner.person and owner.person == sources.person):
        return True
    return sources.preamble <= marks.held()


def _likeliest(
    found: list[tuple[Store, Candidate]],
    owner: Owner,
    history: History,
    marks: Marks | None,
    followed: str,
) -> list[tuple[Store, Candidate]]:
    found = [(s, c) for s, c in found if c.tenant in (owner.tenant, "") or not c.asked]
    if len(found) > 1:
        asked = set(history.fingerprints)

        def likelihood(c: Candidate) -> tuple[float, ...]:
            mine = (c.tenant == owner.tenant, not c.continued, c.id == followed, c.asked in asked)
            return (c.covers, *mine, bool(marks and c.system == marks.system), c.depth, c.created)

        found.sort(key=lambda entry: likelihood(entry[1]), reverse=True)
    return found[:_MOST_READ]


def _kinship(
    boundary: Boundary, candidate: Candidate, owner: Owner, history: History, followed: str
) -> Kinship:
    sources, theirs = boundary.sources, candidate.tenant != owner.tenant
    if sources is None:  # Format 1 did not record them. It goes to the first who carries it on.
        if candidate.continued:
            return "stranger" if "<model-summary" in boundary.recipe.brief else "twin"
        return "twin" if theirs and candidate.tenant else "own"
    if theirs and boundary.report.trigger != "manual":  # who compacts by hand may name nobody
        return "stranger"
    return kinship(
        sources,
        boundary.covers,
        history,
        parted=candidate.continued or theirs,
        followed=followed == boundary.id,
        vouched=bool(owner.person) and owner.person == sources.person,
    )


def _unconfirmed(known: Boundary) -> Candidate:
    """While the store cannot be read, the last boundary holds."""
    place = (known.id, known.conversation, known.covers, known.depth, known.created)
    return Candidate(*place, asked="?", system="", tenant=known.tenant, used=0, continued=False)


def first_message(history: History) -> Message | None:
    """The conversation's own. Gemini CLI and opencode send a text and the spacer before it."""
    opening = history.messages[history.head : history.head + 3]
    for before, message in pairwise(opening):
        if before.role == "assistant" and before.text == SPACER:
            return message
    return opening[0] if opening else None
