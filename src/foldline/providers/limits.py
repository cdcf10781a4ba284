"""What a model takes, and the one place where errors and usage figures correct that.

A limit is *declared* (by an option or the table of models), *stated* (by an error, plausibly) or
*guessed*. A guess may start a compaction, but only a rejection lets it clip or refuse anything.

A guess holds for its request; after a second error, for 16 of that conversation's, then for 256. A
stated limit is shared once a retry confirms it, unless a larger request was accepted within the
hour. A usage figure corrects only its own conversation, and is ignored if it is above the window,
far from the estimate or constant. One that never changed and is no power of two may be made up, so
it is not taken for the size at which the server cuts prompts.

This is below the engine because summary calls learn on a copy.
"""

from collections.abc import Callable
from functools import lru_cache
from math import inf, log2

from msgspec import Struct
from msgspec.structs import astuple, replace

from foldline.messages.load import Counted, Estimated, Load
from foldline.messages.message import Usage
from foldline.providers.errors import Diagnosis
from foldline.providers.models import facts_of, model_limits

ASSUMED_WINDOW = 128_000
LEAST_WINDOW = 1_024
"""No model takes less, so a smaller figure is about something else."""
_USUAL_RESERVE = 4_096
_STEPS_DOWN = (0.75, 0.5, 0.25)
"""The share of a rejected request that is tried next, when the errors name no limit."""
_LEAST_SCALE, _MOST_SCALE = 0.7, 2.5
_CACHE_BLOCK = 1_024
_LEAST_MESSAGES = 4
_PATIENCE = 16
"""Each further rejection makes a guess last for so many times as many requests."""


class Caps(Struct, frozen=True):
    window: float = inf
    input: float = inf
    output: float = inf
    size: float = inf
    images: float = inf
    count: float = inf
    with_reserve: float = inf
    """The window, where the server counts the request's output limit against it."""

    def __and__(self, other: "Caps") -> "Caps":
        return Caps(*map(min, astuple(self), astuple(other)))


class Count(Struct, frozen=True):
    """A request's estimate beside what the provider counted for it."""

    estimate: Estimated
    counted: Counted


class Rejection(Struct, frozen=True):
    error: Diagnosis
    sent: Load
    fixed: float = 0
    """The tokens of `sent` that no compaction can take out."""
    reserve: int = 0
    earlier: int = 0
    """Rejections in a row before this one."""


class Acceptance(Struct, frozen=True):
    usage: Usage | None
    sent: Load
    certain: Callable[[], float]
    """The tokens of `sent` that any provider counts: neither media nor reasoning."""
    may_truncate: bool
    """False for the providers that are known to reject what is too long."""


class Trial(Struct, frozen=True):
    """One error may be a passing fault, so what is guessed from it is put to the test again."""

    rejected: Load
    before: Caps
    """What was guessed until then."""
    signs: int = 0
    left: int = 0
    """The accepted requests for which the guess still holds."""


class Limits(Struct, frozen=True):
    model: str
    declared: Caps
    guessed: Caps
    stated: Caps = Caps()
    trial: Trial | None = None
    truncates_at: float = inf
    """What a server that cuts prompts without a word has been seen to keep."""
    scale: float = 1.0
    """The provider's tokens for each estimated one."""
    anchor: Count | None = None
    """The last usage figure that was believed, while the view only grows from it."""
    honest: Counted = Counted(0)
    """The same figure once two have shown that the server counts. It outlives a compaction."""
    doubted: Count | None = None
    """The last usage figure, if it was not believed."""
    constant: float = 0
    """A figure that the server gives whatever the request."""
    stuck_at: float = 0
    """A figure that is either such a constant or the size at which the server cuts prompts."""

    @property
    def known(self) -> Caps:
        return self.declared & self.stated

    @property
    def window(self) -> float:
        known = min(self.declared.window, self.stated.window)
        return self.guessed.window if known == inf else known

    def renewed(self, declared: "Limits") -> "Limits":
        """Without the limits that were learned. A larger request that was accepted still counts."""
        guessed = Caps(*map(max, astuple(self.guessed), astuple(declared.guessed)))
        return replace(self, guessed=guessed, stated=Caps(), truncates_at=inf, trial=None)

    def counted(self, estimate: float) -> Counted:
        start = self.anchor or Count(Estimated(0), Counted(0))
        return Counted(start.counted + (estimate - start.estimate) * self.scale)

    def usable(self, output_limit: int | None, thinking: int = 0, *, guess: bool = True) -> Load:
        """In the provider's tokens. The output limit cannot be lowered below `thinking`."""
        caps = self.known & replace(self.guessed, window=self.window) if guess else self.known
        window = caps.window
        reserve = min(output_limit or min(_USUAL_RESERVE, window / 8), window / 4)
        if caps.with_reserve < inf and thinking < window * 0.75:
            reserve = max(reserve, thinking + self.window / 32)
        tokens = min(window - reserve if window < inf else inf, caps.input, self.truncates_at)
        return Load(tokens, caps.size, caps.images, caps.count)

    def longest_reply(self, prompt: Counted) -> float:
        caps = self.known & self.guessed
        return min(caps.output, caps.with_reserve * 0.99 - prompt * 1.02)


@lru_cache(maxsize=256)
def declared_limits(
    model: str, window: int | None, max_bytes: int | None, max_images: int | None
) -> Limits:
    known = model_limits(model, common_only=bool(window))
    size = window or (known.window if known else inf)
    cap = known and size <= known.window and known.input_cap  # a larger window knows better
    declared = Caps(size, cap or inf, inf, max_bytes or inf, max_images or inf)
    facts = facts_of(model)
    images = facts.max_images_in_a_long_window if 200_000 < size < inf else facts.max_images
    guessed = Caps(ASSUMED_WINDOW, size=max_bytes or facts.max_bytes, images=max_images or images)
    return Limits(model, declared, guessed)


def learn(limits: Limits, evidence: Rejection | Acceptance) -> Limits:
    if isinstance(evidence, Rejection):
        return _on_trial(limits, _after_rejection(replace(limits, anchor=None), evidence), evidence)
    limits = _after_success(limits, evidence.sent)
    return _after_usage(limits, evidence) if evidence.usage else _tried(limits, evidence.sent)


def blames_reserve(limits: Limits, rejection: Rejection) -> bool:
    """Whether a lower output limit is what the error calls for, even if it does not say so."""
    error, prompt = rejection.error, rejection.sent.tokens * limits.scale
    window = min(limits.window, _stated_window(limits, rejection))
    unsized = error.remedy == "compact" and error.kind == "tokens" and not error.input_tokens
    return error.remedy == "lower_reserve" or (
        unsized and prompt < window * 0.75 and prompt + rejection.reserve > window * 0.95
    )


def _after_rejection(limits: Limits, rejection: Rejection) -> Limits:
    """A request like the rejected one no longer fits."""
    error, sent = rejection.error, rejection.sent
    step = _STEPS_DOWN[min(rejection.earlier, len(_STEPS_DOWN) - 1)]
    stated, guessed = Caps(), Caps()
    if error.max_images and error.max_images < sent.images:
        stated = Caps(images=error.max_images)
    elif error.max_images:
        guessed = Caps(images=max(sent.images - 1, 0))
    elif error.max_messages and _LEAST_MESSAGES <= error.max_messages < sent.count:
        stated = Caps(count=error.max_messages)
    elif error.remedy == "compact" and error.kind == "other":
        guessed = Caps(count=max(sent.count * step, _LEAST_MESSAGES))
    elif error.remedy == "shed_bytes" and LEAST_WINDOW <= (error.limit or 0) < sent.size:
        stated = Caps(size=(error.limit or 0) * 0.97)
    elif error.remedy == "shed_bytes":
        guessed = Caps(size=sent.size * min(step, 0.6))
    elif error.remedy == "lower_reserve" and error.cap:
        stated = Caps(output=error.cap if 256 <= error.cap < (rejection.reserve or inf) else inf)
    else:
        return _after_too_many_tokens(limits, rejection, step)
    return replace(limits, stated=limits.stated & stated, guessed=limits.guessed & guessed)


def _on_trial(old: Limits, new: Limits, rejection: Rejection) -> Limits:
    trial = old.trial or Trial(rejection.sent, old.guessed)
    if new.guessed == old.guessed or (rejection.earlier and trial.left):
        return new
    return replace(new, trial=replace(trial, signs=trial.signs + 1, left=_PATIENCE**trial.signs))


def _tried(limits: Limits, sent: Load) -> Limits:
    if not (trial := limits.trial):
        return limits
    refuted = not sent.within(trial.rejected * 1.25)
    guessed = trial.before if trial.left == 1 or refuted else limits.guessed
    trial = replace(trial, left=max(trial.left - 1, 0))
    return replace(limits, guessed=guessed, trial=None if refuted else trial)


def _after_too_many_tokens(limits: Limits, rejection: Rejection, step: float) -> Limits:
    error, estimate = rejection.error, rejection.sent.tokens
    reserve, window = blames_reserve(limits, rejection), _stated_window(limits, rejection)
    scale = limits.scale
    if error.input_tokens and estimate / 4 < error.input_tokens < estimate * 8:
        scale = error.input_tokens / estimate
    elif not reserve and estimate * scale < window * _STEPS_DOWN[0] < inf:
        scale = min(window * 1.1 / estimate, scale * 2)
    stated = Caps(window, with_reserve=window if reserve else inf)
    limits = replace(limits, stated=limits.stated & stated, scale=scale)
    counted = estimate * scale
    if reserve:
        guessed = Caps(with_reserve=limits.window)
    elif counted > window:
        return limits
    else:
        cap = counted - error.excess if error.excess and window < inf else counted * step
        halfway = (rejection.fixed * scale + counted) / 2
        guessed = Caps(input=max(cap * 0.98, halfway if rejection.fixed > counted / 4 else 0))
    return replace(limits, guessed=limits.guessed & guessed)


def _stated_window(limits: Limits, rejection: Rejection) -> float:
    """The error's limit, if a model can have it and this request can have been over it."""
    error, estimate = rejection.error, rejection.sent.tokens
    prompt = error.input_tokens or estimate * _MOST_SCALE
    possible = estimate / 4 < prompt < estimate * 8
    return (
        error.limit
        if possible and error.limit and LEAST_WINDOW <= error.limit <= prompt + rejection.reserve
        else inf
    )


def _after_success(limits: Limits, sent: Load) -> Limits:
    """A request that was accepted refutes every guess below it."""
    guessed, tokens = limits.guessed, sent.tokens * limits.scale
    if sent.with_tokens(tokens).within(limits.usable(1)):
        return limits
    sizes = Caps(tokens, tokens, 0, sent.size, sent.images, sent.count, 0)
    raised = (
        c if size <= c else size * 2
        for c, size in zip(*map(astuple, (guessed, sizes)), strict=True)
    )
    return replace(limits, guessed=Caps(*raised))


def _after_usage(limits: Limits, reply: Acceptance) -> Limits:
    usage, estimate = reply.usage, Estimated(reply.sent.tokens)
    if usage is None or not estimate or usage.input == limits.constant:
        return limits
    expected = limits.counted(estimate)
    # Some servers leave the cached tokens out of the prompt's count.
    left_out = usage.input < expected * 0.75 and usage.input + usage.cached < expected * 1.25
    count = Count(estimate, Counted(usage.input + usage.cached * left_out))
    if _is_believable(limits, count, reply):
        return _believing(limits, count)
    limits, before = replace(limits, doubted=count), limits.doubted
    if before and count.counted == before.counted > expected * 1.5:
        return replace(limits, constant=count.counted, truncates_at=inf)
    if not (before and _has_stopped(before, count, reply, expected)):
        return limits
    held = limits.honest or (limits.anchor.counted if limits.anchor else 0)
    if limits.honest or held not in (0, count.counted):
        is_window = count.counted >= held * 0.4  # such a server keeps half of what it can hold
    else:
        usual = abs(2 ** round(log2(count.counted)) - count.counted) <= 8
        is_window = usual or count.counted != before.counted
    if not is_window:
        return replace(limits, stuck_at=limits.stuck_at or count.counted)
    return replace(limits, truncates_at=min(max(count.counted, held), limits.truncates_at))


def _is_believable(limits: Limits, count: Count, reply: Acceptance) -> bool:
    most = min(limits.counted(count.estimate) * 1.8, count.estimate * _MOST_SCALE) + 600
    if not count.estimate * 0.4 <= count.counted <= min(most, limits.known.window):
        return False
    anchor, doubted = limits.anchor, limits.doubted
    if doubted and count.counted == doubted.counted:
        return False
    if anchor is None or count.estimate <= anchor.estimate:
        return True
    # A count that does not grow with the request is not of the request.
    grew = count.counted - anchor.counted > (count.estimate - anchor.estimate) / 5
    return grew or (count.counted != anchor.counted and reply.certain() < count.estimate)


def _believing(limits: Limits, count: Count) -> Limits:
    trust = count.estimate / (count.estimate + 2_000)
    scale = limits.scale + (count.counted / count.estimate - limits.scale) * trust
    counts = limits.honest or (limits.anchor and limits.anchor.counted != count.counted)
    return replace(
        limits,
        scale=max(_LEAST_SCALE, scale),
        anchor=count,
        honest=count.counted if counts else Counted(0),
        doubted=None,
        truncates_at=limits.truncates_at if count.counted <= limits.truncates_at * 1.1 else inf,
    )


def _has_stopped(before: Count, count: Count, reply: Acceptance, expected: float) -> bool:
    """Twice in a row the count was far below the text, and it did not grow with the request."""
    grown = count.estimate - before.estimate
    if not reply.may_truncate or grown <= 0 or min(before.counted, count.counted) < LEAST_WINDOW:
        return False
    if count.counted >= expected * reply.certain() / count.estimate * 0.8:
        return False
    # Where cached tokens are left out, the count is about what the request grew by.
    uncached = count.counted <= grown * 1.5 + _CACHE_BLOCK
    level = before.counted * 0.5 < count.counted < before.counted + grown / 4
    return count.counted == before.counted or (level and not uncached)
