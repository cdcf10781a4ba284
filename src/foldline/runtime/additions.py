"""Stores what foldline adds to a view, and finds it again for the requests that follow.

To attach text, call this once the view is settled, and send the state that it gives:

    state = additions.attach(state, choose)

`choose(state)` gives the text, or "" for none. It is called only if the request has a boundary, its
newest input has a message of the user's, and nothing has been decided for that message yet.
`state.view.additions` has the earlier attachments. `state.view.messages` never holds an addition;
`state.view.sent()` and `state.view.load` do.

An addition is stored before it is sent, and the first writer wins. It lasts as long as the start of
the view does: a boundary that leaves the start alone takes it over, and any other drops it.
"""

from collections.abc import Callable

from msgspec.structs import replace

from foldline.engine.state import Owner, State
from foldline.errors import StoreError
from foldline.events import Event, Notify
from foldline.messages.message import Rank
from foldline.messages.values import without_surrogates
from foldline.runtime.archive import Archive
from foldline.runtime.memory import Memory, Seen
from foldline.store import Store
from foldline.view.addition import Addition, Attachment
from foldline.view.boundary import Boundary
from foldline.view.view import View


class Additions:
    def __init__(self, archive: Archive, memory: Memory, notify: Notify) -> None:
        self._archive, self._memory, self._notify = archive, memory, notify

    def restored(
        self, view: View, boundary: Boundary, owner: Owner, last: Seen | None, since: int
    ) -> tuple[View, bool]:
        """With its boundary's additions, and whether the store could be asked for them.

        If not, the last ones hold. `last` had all of those before the rank `since`.
        """
        history = view.history
        if not (last and last.boundary and last.boundary.id == boundary.id):
            last, since = None, 0
        held = (*(last.view.additions if last else ()), *boundary.recipe.additions)
        known = {a.key: a for a in held if history.has(a.rank, a.fingerprint)}
        found: list[Addition] | None = None
        try:
            if self._archive.readable or not boundary.archived:
                places = history.fingerprints[max(boundary.recipe.cut, since) :]
                table = self.store_of(boundary).additions
                found = table.find(boundary.id, owner.tenant, places, known)
        except StoreError as error:
            self._failed(error)
        # That a message got nothing matters only until it has been answered.
        replied, every = view.replied, [*known.values(), *(found or ())]
        kept = [a for a in every if not a.is_empty or a.rank >= replied]
        return view.with_additions(kept), found is not None

    def attach(self, state: State, choose: Callable[[State], str]) -> State:
        """With `choose(state)` after the newest user message, if that fits and can be stored."""
        if not _has_own_boundary(state) or not (rank := _after_newest_words(state.view)):
            return state
        nothing = Attachment(rank=rank, fingerprint=state.view.history.fingerprints[rank], text="")
        if any(addition.key == nothing.key for addition in state.view.additions):
            return state
        try:
            text = without_surrogates(choose(state))
        except StoreError as error:
            self._failed(error)
            text = ""
        attachment = replace(nothing, text=text if text.strip() else "")
        fits = _with(state, attachment).load.within(state.room.limit)
        return self.add(state, attachment if fits else nothing)

    def add(self, state: State, addition: Addition) -> State:
        """With whichever addition holds that place in the store, if any does."""
        if not (state.boundary and _has_own_boundary(state)):
            return state
        try:
            table = self.store_of(state.boundary).additions
            stored = table.add(state.boundary.id, state.owner.tenant, addition)
        except StoreError as error:
            self._failed(error)
            return state
        if stored:
            state = _with(state, stored)
            self._memory.added(state.view)
        return state

    def store_of(self, boundary: Boundary | None) -> Store:
        return self._archive.holding(boundary)

    def _failed(self, error: StoreError) -> None:
        self._notify(Event("store_failed", f"{error}; going on without what was recalled"))


def _has_own_boundary(state: State) -> bool:
    return bool(state.boundary) and not (state.borrowed or state.unsaved)


def _after_newest_words(view: View) -> Rank | None:
    ranks = view.history.ranks
    origins = (m.origin for m in reversed(view.newest_input) if m.role == "user" and m.origin >= 0)
    return next((ranks[at + 1] for at in origins if ranks[at + 1] > ranks[at]), None)


def _with(state: State, addition: Addition) -> State:
    others = (other for other in state.view.additions if other.key != addition.key)
    return replace(state, view=state.view.with_additions([*others, addition]))
