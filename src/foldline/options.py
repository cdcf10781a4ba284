"""Every option, declared once: its type holds its bounds, `option()` its default, help and group.

A `Compactor` takes them as keywords. A command takes whole groups, as flags, as `FOLDLINE_*`
variables and as keys of the settings file.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cache
from math import inf
from os import PathLike
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from foldline.effects import Send, T
from foldline.errors import InvalidInput
from foldline.providers import FORMATS
from foldline.providers.errors import ErrorPattern

LEAST_BUDGET = 500
RECALL_TOOL = "foldline_recall"

TIMING, SUMMARIES, BRIEF = "When to compact", "Summaries", "The brief"


class Bounds(NamedTuple):
    """The values that a type allows, in words and as a test."""

    wanted: str
    allow: Callable[[Any], object]


def number(wanted: str, allow: Callable[[float], bool]) -> Bounds:
    return Bounds(wanted, lambda value: isinstance(value, int | float) and allow(value))


def whole(least: int) -> Bounds:
    return Bounds(f"a whole number from {least} up", lambda n: isinstance(n, int) and n >= least)


_ABOVE_ZERO = number("a number above 0", lambda n: 0 < n < inf)
Size = Annotated[int, _ABOVE_ZERO]
Amount = Annotated[float, _ABOVE_ZERO]
Count = Annotated[int, whole(0)]
Budget = Annotated[int, whole(LEAST_BUDGET)]
Seconds = Annotated[float, number("a number of seconds", lambda n: n >= 0)]
Share = Annotated[float, number("a number from 0 to 1", lambda n: 0 <= n <= 1)]
Name = Annotated[str, Bounds("a string that is not empty", lambda s: isinstance(s, str) and s)]
Regex = Annotated[
    str, Bounds("a regular expression", lambda s: isinstance(s, str) and re.compile(s))
]
_KINDS = (
    "read",
    "edit",
    "shell",
    "poll",
    "kill",
    "search",
    "todo",
    "skill",
    "question",
    "plan",
    "agent",
)
if TYPE_CHECKING:
    FormatName = str
    ToolKind = str
else:
    FormatName = Literal[tuple(FORMATS)]
    ToolKind = Literal[_KINDS]


def option(default: T, group: str | None, help: str, *, secret: bool = False) -> T:
    """No command takes an option without a group unless it names it."""
    facts = {"group": group, "help": help}
    if isinstance(default, dict):
        return field(default_factory=lambda: copy(default), repr=not secret, metadata=facts)
    return field(default=default, repr=not secret, metadata=facts)


@dataclass(frozen=True)
class Summarizer:
    """Another endpoint or model for summaries. What is left out is the conversation's own."""

    send: Send | None = None
    model: str | None = None
    format: str | None = None
    window: int | None = None


@dataclass(frozen=True, kw_only=True)
class Options:
    format: FormatName | None = option(None, None, "The messages' format, where it is ambiguous.")
    tenant: Name | None = option(
        None, None, "The person whose conversation it is. Default: the request's user."
    )
    scope: str | None = option(
        None, None, "A name under which boundaries hold when the pins or workspace change."
    )
    recall: str | bool | None = option(None, None, "The recall tool. Default: the request's own.")
    serve_recall: bool = option(
        False, None, "Give the model the recall tool, and answer its calls."
    )

    window: Size | None = option(None, TIMING, "Tokens of input and reply. Default: the model's.")
    threshold: Amount | Literal["auto"] | None = option(
        "auto",
        TIMING,
        "A share of the window, or tokens. With auto, at 0.8, or sooner if that lowers the bill.",
    )
    budget: Budget | None = option(
        None,
        TIMING,
        "Tokens for the messages afterwards. Default: at most 30% of their room.",
    )
    max_bytes: Size | None = option(None, TIMING, "Compact before a request has this many bytes.")
    max_images: Size | None = option(None, TIMING, "Compact before a request has this many images.")
    auto: bool = option(True, TIMING, "Start new compactions. Earlier ones apply either way.")
    background: bool = option(True, TIMING, "Write summaries while the conversation goes on.")
    warm: bool = option(True, TIMING, "Summarise on the provider's prompt cache.")
    focus: str | None = option(None, TIMING, "What the summary should give most room to.")
    breaker_failures: Size = option(
        3, TIMING, "Failed summaries in a row after which the model gets a pause."
    )
    breaker_cooldown: Seconds = option(300, TIMING, "Seconds that such a pause lasts.")
    retention_days: Amount | None = option(None, TIMING, "Forget conversations idle for this long.")
    cache_bytes: Annotated[int, number("a number from 0 up", lambda n: n >= 0)] = option(
        24_000_000,
        TIMING,
        "How much history, as JSON, stays in memory so that it is not read again.",
    )

    auto_recall: Count | None = option(
        None,
        TIMING,
        "Tokens recalled unasked for each user message; 0 for none. Default: up to 2,000.",
    )
    embedder: Name | PathLike[str] | None = option(
        None,
        TIMING,
        "An ONNX sentence model, on Hugging Face or in a folder, to recall by meaning.",
    )

    summarizer: Summarizer | Send | str | Literal[False] | None = option(
        None, SUMMARIES, "Who writes the summary. With False, briefs have the digest only."
    )
    prompt: str | None = option(None, SUMMARIES, "A summary prompt to use in place of foldline's.")
    summary_timeout: Amount = option(120, SUMMARIES, "Seconds to wait for one summary call.")
    max_summary_calls: Size = option(100, SUMMARIES, "The most summary calls for one compaction.")
    summary_concurrency: Annotated[int, whole(1)] = option(
        4, SUMMARIES, "Summary calls that may run at once."
    )
    drop_share: Annotated[float, number("above 0 and below 1", lambda n: 0 < n < 1)] = option(
        0.25,
        SUMMARIES,
        "Share of its rounds that a too-long summary call drops, if the error gives no figures.",
    )
    min_rounds_kept: Annotated[int, whole(1)] = option(
        1, SUMMARIES, "Rounds that a too-long summary call never drops."
    )
    error_patterns: Sequence[ErrorPattern] = option((), SUMMARIES, "More wordings of errors.")

    pins: Sequence[str | PathLike[str]] = option(
        (), BRIEF, "Carried verbatim. A string is text; a path is a file, read at each compaction."
    )
    workspace: str | PathLike[str] | None = option(
        None, BRIEF, "Restore recently used files from this folder."
    )
    max_files: Count = option(5, BRIEF, "The most files to restore.")
    file_tokens: Count = option(5_000, BRIEF, "Tokens for each restored file.")
    files_tokens: Count = option(50_000, BRIEF, "Tokens for all restored files.")
    skill_tokens: Count = option(5_000, BRIEF, "Tokens for each restored skill.")
    skills_tokens: Count = option(25_000, BRIEF, "Tokens for all restored skills.")
    restored_share: Share = option(
        0.25, BRIEF, "Share of the budget for files and skills together. It wins over their caps."
    )
    names_share: Share = option(
        0.25, BRIEF, "Share of the budget for the list of symbols, file names, ids and URLs."
    )
    tool_names: Mapping[ToolKind, Sequence[str]] = option({}, BRIEF, "More tools, by kind.")
    injected_patterns: Sequence[Regex] = option(
        (), BRIEF, "A regular expression for a host's own text in the user role."
    )

    def __post_init__(self) -> None:
        check_fields(self)


def check_fields(options: Any) -> None:
    for one in fields(options):
        check(one.name, getattr(options, one.name), one.type, shown=one.repr)


def check(name: str, value: object, kind: Any, *, shown: bool = True) -> None:
    wanted, allow = _bounds(kind)
    try:
        if not allow(value):
            raise InvalidInput(f"{name} must be {wanted}" + f", not {value!r}" * shown)
    except re.error as error:
        raise InvalidInput(f"{name}: {error.pattern!r} is not valid: {error}") from None


_WORDS: dict[Any, str] = {
    str: "a string",
    bool: "True or False",
    NoneType: "None",
    PathLike: "a path",
    Callable: "a function",
}


@cache
def _bounds(kind: Any) -> Bounds:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is Annotated:
        return Bounds(*inner[-1])
    if origin is Literal:
        return Bounds(" or ".join(map(repr, inner)), inner.__contains__)
    if origin in (Union, UnionType):
        words, tests = zip(*map(_bounds, inner), strict=True)
        return Bounds(" or ".join(words), lambda value: any(test(value) for test in tests))
    if origin is Sequence:
        item = _bounds(inner[0])
        return Bounds(
            f"a list, each item {item.wanted}",
            lambda v: (
                isinstance(v, Sequence) and not isinstance(v, str) and all(map(item.allow, v))
            ),
        )
    if origin is Mapping:
        key, entry = map(_bounds, inner)
        return Bounds(
            f"a dict from {key.wanted} to {entry.wanted}",
            lambda v: isinstance(v, Mapping) and all(key.allow(k) and entry.allow(v[k]) for k in v),
        )
    wanted = _WORDS.get(origin, f"of the type {origin.__name__}")
    return Bounds(wanted, lambda value: isinstance(value, origin))


def check_tenant(name: object) -> None:
    check("tenant", name, Name)


def check_budget(budget: int | None) -> None:
    check("budget", budget, Budget | None)
