"""What foldline adds to a view, at a place in a history, and the caller never holds."""

from typing import TypeAlias

from msgspec import Struct

from foldline.messages.message import Json, Rank


class _Placed(Struct, frozen=True, kw_only=True, tag=True):
    rank: Rank
    fingerprint: str
    """Of the history up to `rank`. The addition is made to no other."""

    @property
    def is_empty(self) -> bool:
        return False


class Attachment(_Placed, frozen=True, kw_only=True):
    """Text at the end of the user's message before `rank`."""

    text: str
    """Empty where it was decided to attach nothing."""

    @property
    def key(self) -> str:
        return self.fingerprint

    @property
    def is_empty(self) -> bool:
        return not self.text


class ServedReply(_Placed, frozen=True, kw_only=True):
    """The reply at `rank` as the model gave it, with the calls that foldline answered."""

    format: str
    marks: tuple[str, str]
    """What the caller's copy is known by: see `overlay.marks_of`."""
    signed: bool
    """The caller was shown reasoning that is bound to its prefix."""
    messages: tuple[Json, ...]
    results: tuple[Json, ...] = ()
    """For the calls that were made beside the caller's own. They go before the caller's results."""

    @property
    def key(self) -> str:
        return f"{self.fingerprint} {self.format} {self.marks[0]}"


Addition: TypeAlias = Attachment | ServedReply
