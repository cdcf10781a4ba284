"""Flags, derived from the declared options, and the few that only commands have."""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, Field, fields
from inspect import Parameter as Argument
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, cast

from cyclopts import Parameter

from foldline import ErrorPattern, InvalidInput, Options, Summarizer
from foldline.cli.settings import read_text
from foldline.providers import APIS

if TYPE_CHECKING:
    ApiName = str
else:
    ApiName = Literal[APIS]
Command: TypeAlias = Callable[..., int | None]
Switch: TypeAlias = Annotated[bool, Parameter(negative=(), show_default=False)]
JsonFlag: TypeAlias = Annotated[Switch, Parameter(name="--json", help="Print JSON.")]
Dashed: TypeAlias = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Typed: TypeAlias = Annotated[str | None, Parameter(allow_config=False)]
"""Never taken from a variable or a settings file."""
ConversationFile: TypeAlias = Annotated[
    str,
    Parameter(
        help="A conversation file, a session's id or `last`; - for standard input.",
        allow_leading_hyphen=True,
        allow_config=False,
    ),
]
StoreOption: TypeAlias = Annotated[
    str | None,
    Parameter(help="The store: a path or a postgresql:// URL. Default: the user's data folder."),
]


def takes(*wanted: str, of: type = Options, **defaults: Any) -> Callable[[Command], Command]:
    """Gives a command the flags of these groups and single options. `defaults` are its own.

    Its `**options` are those that have been given, as a `Compactor` takes them.
    """
    chosen = [one for one in fields(of) if {one.name, one.metadata.get("group")} & {*wanted}]
    flags = {one.name: list(_flags(one, wanted, defaults)) for one in chosen}

    def decorate(command: Command) -> Command:
        def run(*arguments: Any, **typed: Any) -> int | None:
            given = defaults | typed
            for name, own in flags.items():
                values = {flag.name: given.pop(flag.name) for flag in own if flag.name in given}
                value = (
                    _SPELLED[name](**values) if values and name in _SPELLED else values.get(name)
                )
                if value is not None:
                    given[name] = value
            return command(*arguments, **given)

        plain = signature(command)
        every = [one for one in plain.parameters.values() if one.kind != Argument.VAR_KEYWORD]
        every += [flag for own in flags.values() for flag in own]
        run.__doc__, run.__annotations__ = command.__doc__, {f.name: f.annotation for f in every}
        cast(Any, run).__signature__ = plain.replace(parameters=every)
        return run

    return decorate


def _flags(option: Field[Any], wanted: tuple[str, ...], own: dict[str, Any]) -> Iterator[Argument]:
    group, help = option.metadata["group"], option.metadata["help"]
    spelled = _SPELLED.get(option.name)
    kinds = {option.name: _PARSED_AS.get(option.name, option.type)}
    if spelled:
        kinds = {name: flag.annotation for name, flag in signature(spelled).parameters.items()}
    for name, kind in kinds.items():
        default = own.get(name, None if spelled or option.default is MISSING else option.default)
        common = Parameter(
            help=help,
            group=group if group in wanted else "Parameters",
            show_default=default not in (None, ()),
            json_list=False,
        )
        own_say = getattr(kind, "__metadata__", ())  # It wins, so it comes last.
        hint = cast(Any, Annotated)[kind | None if default is None else kind, common, *own_say]
        yield Argument(name, Argument.KEYWORD_ONLY, default=default, annotation=hint)


def _pins(
    pin: Annotated[
        tuple[str, ...],
        Parameter(help="Text for the brief, verbatim. May be repeated.", allow_leading_hyphen=True),
    ] = (),
    pin_file: Annotated[
        tuple[Path, ...], Parameter(help="A file whose text is pinned likewise.")
    ] = (),
) -> list[str | Path]:
    for file in pin_file:
        read_text(file)  # A `Compactor` would go on without it.
    return [*pin, *pin_file]


def _summarizer(
    summarizer_url: Annotated[
        str, Parameter(help="A model's endpoint or base URL, such as http://localhost:8080/v1.")
    ] = "",
    summarizer_model: Annotated[str, Parameter(help="The model that writes the summary.")] = "",
    summarizer_format: Annotated[
        ApiName | None,
        Parameter(help="Its API, where the URL does not say."),
    ] = None,
    summarizer_window: Annotated[
        int | None, Parameter(help="Its window in tokens, where that is not known.")
    ] = None,
    summaries: Annotated[
        bool, Parameter(help="Have a model write summaries. Otherwise code picks quotations.")
    ] = True,
) -> Summarizer | Literal[False] | None:
    if not summaries:
        return False
    if not (summarizer_url or summarizer_model):
        return None
    if not (summarizer_url and summarizer_model):
        raise InvalidInput("--summarizer-url and --summarizer-model go together")
    from foldline.http.endpoint import endpoint_summarizer

    return endpoint_summarizer(
        summarizer_url, summarizer_model, format=summarizer_format, window=summarizer_window
    )


def _error_patterns(
    error_patterns: Annotated[
        dict[str, list[str]],
        Parameter(help="More wordings of errors, by remedy: --error-patterns.compact REGEX."),
    ],
) -> list[ErrorPattern]:
    return [ErrorPattern(p, cast(Any, key)) for key, own in error_patterns.items() for p in own]


def _prompt(prompt_file: Path) -> str:
    return read_text(prompt_file)


def _cache_bytes(cache_mb: float) -> float:
    return cache_mb * 2**20


# Options that a command line spells in a way of its own. A function's parameters are the flags.
_SPELLED: dict[str, Callable[..., Any]] = {
    "pins": _pins,
    "summarizer": _summarizer,
    "error_patterns": _error_patterns,
    "prompt": _prompt,
    "cache_bytes": _cache_bytes,
}
# Options that are parsed as a narrower type than the library takes.
_PARSED_AS: dict[str, Any] = {
    "workspace": Path,
    "embedder": str,
    "focus": Dashed,
    "tool_names": Annotated[
        dict[str, list[str]],
        Parameter(help="More tools of a kind, as in --tool-names.read load_page."),
    ],
}
