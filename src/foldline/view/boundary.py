"""The immutable record of one compaction, and the originals that go with it.

A conversation is one line of boundaries. A fork takes a new conversation id, so that an id never
reaches what another history went on to say.
"""

from hashlib import sha256

from msgspec import Struct

from foldline.messages.message import Rank
from foldline.view.recipe import Recipe
from foldline.view.report import Report
from foldline.view.sources import Sources


class Account(Struct, frozen=True):
    """A conversation's, in US dollars at list prices."""

    spent: float = 0
    """On summaries."""
    saved: float = 0
    """Against never compacting, less all that compacting has cost."""
    each_turn: float = 0
    """What a further turn adds to that."""


class Boundary(Struct, frozen=True, kw_only=True):
    id: str
    scope: str
    fingerprint: str
    covers: Rank
    """The rank that the fingerprint reaches."""
    parent: str
    """The id of the boundary before it; empty for the first."""
    depth: int
    conversation: str
    created: float
    """Seconds since the epoch."""
    recipe: Recipe
    report: Report
    archived: bool = True
    """False when the store could not be written, and it lives in this process alone."""
    tenant: str = ""
    brief_id: str = ""
    """The id in the header of the brief that it wrote."""
    sources: Sources | None = None
    """None in a store of format 1, until its conversation goes on."""
    base: str | None = None
    """The id of the last fold that was no interim; None if that is this one, empty if none was."""
    interim: bool = False
    waited: bool = False
    """Its summary came only when it was waited for, so the next is waited for too."""
    account: Account = Account()
    """When it was made."""


class Original(Struct, frozen=True):
    """A message that a boundary removed or shortened.

    `ref` names the message. `ref.N` names the text of its part N, counted from 0.
    """

    ref: str
    format: str
    data: bytes
    """Its JSON."""
    position: int
    """Its index in the history."""


def reference(data: bytes) -> str:
    return sha256(data).hexdigest()[:16]
