"""By how much foldline's estimates fall short, going by the usage figures in a host's history.

Those figures include a system prompt and tools that foldline is not shown. But what a request has
grown by since the one before is the provider's count of the messages between them.
"""

from itertools import pairwise

from foldline.messages.message import Json
from foldline.providers import format_named, read_messages

_RECENT = 24
_LEAST_TOKENS = 1_000
_LEAST_RATIO, _MOST_RATIO = 0.5, 2.5
"""Beyond these, more has changed: by a compaction, in the system prompt, or by recall."""


def undercount(history: list[Json]) -> float:
    """The provider's tokens for each estimated one. Never less than 1."""
    recent = history[-_RECENT:]
    usages = enumerate(map(format_named("pi").usage, recent))
    counts = [(at, use.input) for at, use in usages if use and recent[at]["role"] == "assistant"]
    counted = estimated = 0.0
    for (start, before), (end, after) in pairwise(counts):
        between = {"model": recent[end].get("model"), "messages": recent[start:end]}
        tokens = sum(message.tokens for message in read_messages(between, "pi"))
        if tokens * _LEAST_RATIO < after - before < tokens * _MOST_RATIO:
            counted, estimated = counted + after - before, estimated + tokens
    return max(counted / estimated, 1) if estimated >= _LEAST_TOKENS else 1
