"""The one function that decides, and the strategies that it tries in order."""

from collections.abc import Callable
from itertools import takewhile

from msgspec.structs import astuple, replace

from foldline.brief import SPACER, adopted_identity, repinned
from foldline.engine import economy
from foldline.engine.clearing import clearable, cleared
from foldline.engine.decisions import Commit, Decision, Fold, Rewrite, Send, Wait
from foldline.engine.layout import Order
from foldline.engine.recover import drop_reasoning, replace_bad_block
from foldline.engine.state import LAST_TRY, Draft, State
from foldline.engine.timing import is_passing, wants_late_summary
from foldline.messages.load import Load
from foldline.view.edits import clipped, without_reasoning
from foldline.view.report import FOR_MONEY

_LEAST_GAIN = 0.25
"""Of the threshold. Each compaction costs the prompt cache, so they are few and large."""
_MOST_AFTER_CLEARING = 0.6
"""Of the threshold."""
_CLIP_SHARE = 0.75
"""Short of the limit: the estimate of one large text may be off, and a summary must follow."""


def decide(state: State) -> tuple[str, Decision]:
    """The next step, and the name under which it goes into `state.done`."""
    if not state.errors and is_passing(state):
        return "send", Send()
    if state.job and state.job.status == "done" and _is_time_for(state, state.job.draft):
        return "commit", Commit(state.job.draft)
    for strategy in STRATEGIES:
        if strategy.__name__ not in state.done and (decision := strategy(state)):
            return strategy.__name__, decision
    return "send", Send()


def part(state: State) -> Rewrite | None:
    """A history that only starts like another's gets its own copy of their boundary."""
    note = "it starts like another conversation, and goes on from a copy of that one's boundary"
    return Rewrite(state.view.recipe, note) if state.borrowed else None


def adopt(state: State) -> Rewrite | None:
    """A history that a host began anew from a brief needs a boundary to recall through."""
    view = state.view
    if state.boundary or not (state.serves and view.replied):
        return None
    opening = takewhile(lambda m: m.role != "assistant" or m.text == SPACER, view.messages)
    if not any(map(adopted_identity, opening)):
        return None
    recipe = replace(view.recipe, unsigned=view.replied, tool=state.tool_to_serve)
    return Rewrite(recipe, "it goes on from a brief that its host has kept")


def repin(state: State) -> Rewrite | None:
    brief = state.view.recipe.brief
    if state.pins is None or (pinned := repinned(brief, state.pins)) == brief:
        return None
    return Rewrite(replace(without_reasoning(state.view), brief=pinned), "the pins have changed")


def summarise(state: State) -> Fold | None:
    """Starts a job. Under an interim boundary it reads what that one folded, too."""
    due, job = state.due, state.job
    if not (due or state.interim) or (job and job.status != "lost"):
        return None
    if not state.has_model or _why_no_summary(state):
        return None
    if due and due.when == "soon" and state.done:  # the view has just changed, and is not cached
        return None
    if state.errors and state.options.background:  # first see what the provider accepts
        return None
    if state.interim:
        return replace(_fold(state), ask_model=True) if wants_late_summary(state) else None
    if due and due.for_money and (due.by_clearing or due.when == "at once"):
        return None
    if not _is_worth_folding(state):
        return None
    only_warm = bool(due and due.for_money) and not economy.can_risk_a_cold_summary(state)
    return replace(_fold(state), ask_model=True, only_warm=only_warm)


def wait(state: State) -> Wait | None:
    job = state.job
    if job is None or job.status != "running":
        return None
    return Wait() if not state.options.background or job.tries >= LAST_TRY else None


def clear(state: State) -> Rewrite | None:
    """To save money, or to fit while a summary is on its way."""
    due = state.due
    if due is None or (due.for_money and not due.by_clearing):
        return None
    if not due.for_money:
        if due.when != "at once" or not _summary_will_come(state):
            return None
        left = state.load.with_tokens(state.load.tokens - clearable(state))
        room = state.room.threshold
        if not left.within(room.with_tokens(room.tokens * _MOST_AFTER_CLEARING)):
            return None
    interim = state.job is not None and not due.for_money
    return Rewrite(cleared(state), "old tool results became stubs", due.reason, interim)


def digest(state: State) -> Fold | None:
    """Folds by code alone, where no summary is to be had in time."""
    due, will_come = state.due, _summary_will_come(state)
    if due is None or due.when == "soon" or due.by_clearing:
        return None
    if (will_come and due.when != "at once") or not _is_worth_folding(state):
        return None
    why_not = _why_no_summary(state) or ("" if will_come else "it did not come")
    return replace(_fold(state), interim=will_come, why_not=why_not)


def clip(state: State) -> Rewrite | None:
    if not state.options.auto or state.load.within(state.room.ceiling):
        return None
    note = "the newest input was clipped to fit the window"
    return Rewrite(clipped(state.view, _clip_target(state)), note)


STRATEGIES: tuple[Callable[[State], Decision | None], ...] = (
    part,
    adopt,
    repin,
    drop_reasoning,
    replace_bad_block,
    summarise,
    wait,
    clear,
    digest,
    clip,
)


def _is_time_for(state: State, draft: Draft) -> bool:
    """A late summary is used at once, unless that would call for the next compaction."""
    if state.due and state.due.when != "soon":
        return True
    if not state.interim:
        return False
    return state.view.with_recipe(draft.boundary.recipe).load.within(state.room.threshold)


def _summary_will_come(state: State) -> bool:
    for_money = state.due is not None and state.due.for_money and state.due.when == "at once"
    later = (state.options.background or for_money) and "wait" not in state.done[-1:]
    return state.has_model and later and not _why_no_summary(state)


def _fold(state: State) -> Fold:
    room = replace(state.room, strict=False)  # unseen input is worth more than an exact budget
    due = state.due
    if state.interim and state.boundary and not due:
        reason = state.boundary.report.reason
    else:
        reason = due.reason if due else "window"
    for_money = reason in FOR_MONEY
    if for_money and not state.budget:
        tokens = min(economy.KEEP / room.scale, room.budget.tokens)
        room = replace(room, budget=room.budget.with_tokens(tokens))
    order = Order(focus=state.options.focus, whole_words=for_money)
    return Fold(room, order, ask_model=False, reason=reason, hints=state.hints)


def _why_no_summary(state: State) -> str:
    cooling = state.clock - state.lessons.failed_at < state.options.breaker_cooldown
    if state.breaker_is_open and cooling:
        return "the circuit breaker is open"
    if state.job and state.job.status == "lost" and state.job.tries >= LAST_TRY:
        return "its process ended each time"
    failed = any(b.report.summary_calls and b.report.method == "digest" for b in state.unsaved)
    return "it failed for the last try" if failed else ""


def _is_worth_folding(state: State) -> bool:
    """The newest input is never folded away to get under the threshold."""
    view, room = state.view, state.room
    if state.due and state.due.for_money:
        return True
    if room.guessed and state.fixed.tokens * state.limits.scale > room.window / 2:
        return False  # what a guess leaves of the window is no ground for a tiny brief
    state.require_room()
    seen = view.load - Load.of(view.newest_input)
    if not state.load.within(room.ceiling):
        little = seen.within(room.budget * 0.25)
        return not (
            little
            and view.with_recipe(clipped(view, _clip_target(state))).load.within(room.ceiling)
        )
    brief = sum(message.tokens for message in view.messages if message.origin < 0)
    after = room.budget.with_tokens(max(room.budget.tokens, brief))
    return not seen.within(after + room.threshold * _LEAST_GAIN)


def _clip_target(state: State) -> Load:
    """Where no limit is known, the view's own size stands in for it."""
    bounds = astuple(state.room.ceiling * _CLIP_SHARE), astuple(state.view.load * 2)
    return Load(*map(min, *bounds))
