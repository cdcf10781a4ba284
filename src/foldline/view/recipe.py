"""What a boundary changes in a history.

A boundary stores this recipe and not the kept messages. Copies of those would go stale when a host
moves cache markers, rewrites ids or removes images.
"""

from msgspec import Struct

from foldline.messages.message import Json, Rank
from foldline.view.addition import Addition


class Edit(Struct, frozen=True, array_like=True):
    """A stub or a clip: what is sent in place of one part of a kept message."""

    rank: Rank
    key: str
    """The hash of the part that it replaces. It applies to no other."""
    text: str


class Recipe(Struct, frozen=True, kw_only=True):
    """How to make the view from a history.

    Places are ranks: they count only the messages that the fingerprint sees, so they hold when a
    host adds or removes others. Kept messages are taken from the caller's history each time.
    """

    start: Rank = Rank(0)
    cut: Rank = Rank(0)
    brief: str = ""
    """Stands in for the messages from `start` up to `cut`."""
    carried: tuple[Json, ...] = ()
    """Lasting state out of those messages, in the provider's own form."""
    media: Rank | None = None
    """One of those messages, whose images and files stay beside the brief."""
    edits: tuple[Edit, ...] = ()
    signed: Rank = Rank(0)
    unsigned: Rank = Rank(0)
    """Reasoning that is bound to its prefix is gone from `signed` up to `unsigned`."""
    refused: bool = False
    """The provider has objected to it, so it goes even for a model that should take it."""
    additions: tuple[Addition, ...] = ()
    """Taken over from the boundary before, since later reasoning is bound to them."""

    tool: Json | None = None
    """The served tool's name, description and schema, which an upgrade must not change."""

    def starts_like(self, other: "Recipe") -> bool:
        """Their views differ at most in the newest input."""
        ours, theirs = ((r.brief, r.cut, r.unsigned, r.refused) for r in (self, other))
        return ours == theirs
