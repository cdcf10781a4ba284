"""Whether a compaction pays, and what those so far have saved. Sizes are the provider's tokens.

Every turn pays to read all that is kept. A compaction pays once, to write the new view to the cache
and for its summary. It is made when the reads that it would have saved come to three times that.

That follows from the history and its boundary, so workers agree. Only what is seen of the prompt
cache belongs to one process, so a new process never takes the cache for expired.
"""

from collections.abc import Iterator, Sequence

from foldline.engine import cache
from foldline.engine.clearing import clearable
from foldline.engine.state import Due, State
from foldline.messages.message import Message, Opaque
from foldline.options import Summarizer
from foldline.providers.models import facts_of, model_limits
from foldline.providers.prices import is_priced, price_list
from foldline.view.boundary import Account
from foldline.view.report import Report

KEEP = 20_000
"""What stays beside the user's own words."""
FLOOR = 100_000
_BEFORE_A_TIER = 0.9
_LOWEST_TIER = 30_000
_TIMES_ITS_PRICE = 3
_MOST_AT_RISK = 0.045
"""Of the bill without foldline, if the conversation ends right afterwards: 5%, less a margin."""
_MOST_LEFT = 0.6
_CLEARS_ENOUGH = 0.8
"""Of what a fold would free."""
_SUMMARY = 2_000


def may_pay(model: str, size: float) -> bool:
    """Looks prices up only where they can matter, since they take a while to load."""
    if size < _LOWEST_TIER * _BEFORE_A_TIER:
        return False
    if size < FLOOR and model_limits(model, common_only=True):  # those have no such tier
        return False
    prices = price_list(model)
    floor = min([FLOOR, *(tier * _BEFORE_A_TIER for tier in prices.tiers)])
    return prices.at(0).fresh > 0 and size >= floor


def due(state: State) -> Due | None:
    size = state.counted
    if not may_pay(state.view.model, size):
        return None
    left, by_clearing = _target(state)
    if left > size * _MOST_LEFT:
        return None
    if cache.has_expired(state):  # the whole view would be written anew
        return Due("expired cache", "at once", by_clearing)
    prices = cache.prices_of(state)
    tier = next((t for t in prices.tiers if left < t * _BEFORE_A_TIER <= size), None)
    writing = (left - state.fixed.tokens * state.limits.scale) * prices.at(left).written
    reading = size * prices.at(size).read
    if tier and size > tier and can_risk(state, writing - reading):
        return Due("price tier", "at once", by_clearing)
    summary = summary_price(state, size) if state.has_model and not by_clearing else 0
    sizes = _sizes(state.view.messages, size, state.limits.scale)
    missed = sum(max(s - left, 0) for s, _ in zip(sizes, range(_turns(state)), strict=False))
    pays = missed * prices.at(size).read >= (summary + writing) * _TIMES_ITS_PRICE
    if (pays or tier) and can_risk(state, summary + max(writing - reading, 0)):
        return Due("price tier" if tier else "cost", "now", by_clearing)
    return None


def summary_price(state: State, size: float, *, cold: bool = False) -> float:
    other = state.options.summarizer
    model = other.model if isinstance(other, Summarizer) else other
    if isinstance(model, str) and is_priced(model):
        each = price_list(model).at(size)
        return size * each.written + _SUMMARY * each.output
    each = cache.prices_of(state).at(size)
    rate = each.written if facts_of(state.view.model).caches_unasked else each.fresh
    return size * (each.read if _is_warm(state) and not cold else rate) + _SUMMARY * each.output


def can_risk_a_cold_summary(state: State) -> bool:
    """After a warm one that failed. One that is cold from the start has been priced already."""
    size = state.counted
    both = summary_price(state, size) + summary_price(state, size, cold=True)
    return not (_is_warm(state) and cache.lifetime(state)) or can_risk(state, both)


def can_risk(state: State, dollars: float) -> bool:
    history, scale = state.view.history.messages, state.limits.scale
    each, whole = cache.prices_of(state).at(0), _whole(state)
    replies = sum(message.tokens for message in history if message.role == "assistant") * scale
    reads = sum(_sizes(history, whole, scale)) * each.read
    alone = reads + whole * (each.written - each.read) + replies * each.output
    return dollars <= alone * _MOST_AT_RISK + account(state).saved


def supplied(state: State) -> float:
    """What the user gave, which a compaction for money keeps whole."""
    messages, scale = state.view.messages, state.limits.scale
    said = sum(m.tokens for m in messages if m.role == "user" and m.origin >= 0 and not m.results)
    briefed = sum(m.tokens for m in messages if m.origin < 0)
    return said * scale + max(briefed * scale - KEEP, 0)


def account(state: State) -> Account:
    """With the turns since the boundary was made."""
    own = state.boundary.account if state.boundary and not state.borrowed else Account()
    return Account(own.spent, own.saved + own.each_turn * _turns(state), own.each_turn)


def account_after(state: State, report: Report) -> Account:
    """A history that has outgrown the window counts as one that fills it."""
    prices, before, left = cache.prices_of(state), account(state), report.tokens_after
    whole = max(min(_whole(state), state.limits.window), left)
    each = prices.at(left)
    rewritten = left - (whole if cache.has_expired(state) else 0)
    saved = before.saved - report.summary_cost - rewritten * (each.written - each.read)
    return Account(before.spent + report.summary_cost, saved, saving(state, whole, left))


def saving(state: State, before: float, after: float) -> float:
    """On each turn."""
    prices = cache.prices_of(state)
    return before * prices.at(before).read - after * prices.at(after).read


def _is_warm(state: State) -> bool:
    warm = state.may_be_warm and not state.options.summarizer
    return warm and state.view.reader.format.for_warm_summary(state.request) is not None


def _target(state: State) -> tuple[float, bool]:
    """The size afterwards, and whether clearing is the way there. A brief holds no media."""
    view, size, scale = state.view, state.counted, state.limits.scale
    cleared = size - clearable(state) * scale
    newest = sum(message.tokens for message in view.newest_input if message.results)
    folded = (state.fixed.tokens + newest) * scale + (state.budget or KEEP) + supplied(state)
    enough = size - cleared >= (size - folded) * _CLEARS_ENOUGH
    return (cleared, True) if enough or any(map(_has_files, view.messages)) else (folded, False)


def _has_files(message: Message) -> bool:
    """Media that a tool returned is not the user's."""
    if message.role != "user":
        return False
    returned = sum(len(result.media) for result in message.results)
    opaque = any(isinstance(part, Opaque) and not part.lasting for part in message.parts)
    return opaque or len(message.media) > returned


def _whole(state: State) -> float:
    history = state.view.history
    messages = sum(message.tokens for message in history.messages[history.head :])
    return (state.fixed.tokens + messages) * state.limits.scale


def _turns(state: State) -> int:
    """The replies that were made from the present view."""
    history = state.view.history
    start = history.index_at(state.boundary.covers) if state.boundary else 0
    return sum(1 for _ in _sizes(history.messages[start:], 0, 0))


def _sizes(messages: Sequence[Message], size: float, scale: float) -> Iterator[float]:
    """Of the requests that led to each reply, the latest first."""
    for at in range(len(messages) - 1, -1, -1):
        size -= messages[at].tokens * scale
        if messages[at].role == "assistant" and not (at and messages[at - 1].role == "assistant"):
            yield size
