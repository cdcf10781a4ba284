"""The account of one compaction."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct, to_builtins

from foldline.messages.message import Fault

Trigger: TypeAlias = Literal["manual", "auto", "overflow"]
Reason: TypeAlias = Literal[
    "", "asked", "window", "rejected", "cost", "price tier", "expired cache"
]
"""Empty where a boundary only mends the view."""
FOR_MONEY = ("cost", "price tier", "expired cache")


class Report(Struct, frozen=True, kw_only=True):
    """Messages are numbered from 0, as in the request. Stored, so new fields need defaults."""

    conversation: str
    trigger: Trigger
    tenant: str = ""
    reason: Reason = ""
    method: Literal["model", "digest", "stubs"] = "digest"
    interim: bool = False
    """It was made by code so that no request waited, and a summary is to follow."""
    saving_per_turn: float = 0
    """US dollars at list prices; 0 for a model without any, and for a compaction by hand."""
    compacted: bool = True
    """False when the conversation was left as it was."""
    tokens_before: int = 0
    """The whole request, by reported usage if there is any. So it includes a system prompt and
    tools that a session file lacks."""
    tokens_after: int = 0
    message_tokens_before: int = 0
    """Without the system prompt and the tools: the figure that the budget limits."""
    message_tokens_after: int = 0
    brief_tokens: int = 0
    budget: int = 0
    threshold: int = 0
    window: int = 0
    messages_before: int = 0
    messages_after: int = 0
    first_kept: int | None = None
    last_kept: int | None = None
    folded: tuple[int, int] = (0, 0)
    """The messages that the brief stands for: the first, and one past the last."""
    shortened: tuple[int, ...] = ()
    """Kept messages in which something became a stub or was clipped."""
    brief_parts: dict[str, int] = {}
    """Tokens by part of the brief."""
    user_messages_kept: int = 0
    user_messages_shortened: int = 0
    user_messages_dropped: int = 0
    files_restored: tuple[str, ...] = ()
    skills_restored: tuple[str, ...] = ()
    discovered_tools: tuple[str, ...] = ()
    summary_calls: int = 0
    summary_input_tokens: int = 0
    summary_cached_tokens: int = 0
    summary_output_tokens: int = 0
    summary_cost: float = 0
    summary_seconds: float = 0
    overflow_retries: int = 0
    breaker: Literal["closed", "open"] = "closed"
    repairs: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = to_builtins(self)
        return fields
