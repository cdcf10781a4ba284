"""What foldline tells its caller as it works."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from foldline.view.report import Report

Kind: TypeAlias = Literal[
    # Logged at DEBUG.
    "started",
    "waiting",
    "summary_call",
    "overflow_retry",
    # At INFO.
    "compacted",
    "overflow",
    "summary_rejected",
    "reasoning_dropped",
    "breaker_closed",
    # At WARNING.
    "breaker_opened",
    "futile",
    "truncated",
    "store_failed",
    "relayed",
]


class Event(Struct, frozen=True):
    kind: Kind
    message: str
    """One line, with nothing of the conversation in it."""
    report: Report | None = None
    conversation: str = ""
    """Empty until the conversation's first compaction has begun."""
    tenant: str = ""


Notify: TypeAlias = Callable[[Event], object]


def about(notify: Notify, conversation: str, tenant: str) -> Notify:
    return lambda event: notify(replace(event, conversation=conversation, tenant=tenant))
