"""The commands that work on the archive: `recall`, `status`, `forget` and `mcp`."""

import re
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from cyclopts import Parameter, validators
from msgspec import to_builtins

from foldline.cli.options import Dashed, JsonFlag, StoreOption, Typed
from foldline.cli.terminal import console, counted, one_line, print_json, print_text
from foldline.errors import FoldlineError, InvalidInput
from foldline.providers import read_messages
from foldline.store import Store, default_location, open_store, originals_of, recall_among
from foldline.store import recall as recall_from
from foldline.store.store import Conversation
from foldline.view.boundary import Boundary, Original


def recall(
    *query: Annotated[str, Parameter(allow_config=False)],
    ref: Typed = None,
    conversation: str | None = None,
    tenant: Typed = None,
    file: Dashed = None,
    page: int | None = None,
    store: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Search what was compacted away, or read one message of it word for word.

    Args:
        query: A name, a path, an error message or a few words. Put -- before one with a leading -.
        ref: Print this original instead: all of it, exactly, unless --page is given.
            An unknown one gives exit status 1.
        conversation: The conversation's id. Default: the most recently compacted.
        tenant: Look in all of this tenant's conversations.
        file: Look in this session file, from its very start, instead of the archive.
        page: One page of the results or of the original, from 1.
    """
    if bool(query) == bool(ref):
        raise InvalidInput("give a query or --ref, one of the two")
    if [file, conversation, tenant].count(None) < 2:
        raise InvalidInput("give --file, --conversation or --tenant, only one of them")
    words = " ".join(query)
    wanted = 1 if page is None and not ref else page
    if file is not None:
        found = recall_among(_originals_in(file), words, ref=ref, page=wanted)
    else:
        with _opened(store) as archive:
            found = recall_from(
                archive, words, ref=ref, conversation=conversation, tenant=tenant, page=wanted
            )
    if as_json:
        print_json(to_builtins(found))
    elif wanted is None:
        print_text(found.text + "\n" * sys.stdout.isatty())
    else:
        print_text(f"{found}\n")


def _opened(store: str | None) -> Store:
    return open_store(store or default_location())


def _originals_in(file: str) -> list[Original]:
    from foldline.transcripts import load_transcript
    from foldline.transcripts.sessions import file_named

    transcript = load_transcript(file_named(file), whole=True)
    return originals_of(read_messages(transcript.request, transcript.format), transcript.format)


_FIGURES = ("when", "reason", "method", "tokens", "breaker")


def status(
    conversation: Typed = None,
    *,
    tenant: Typed = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 20,
    store: StoreOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the archive: its size, what was spent and saved, and its conversations.

    Args:
        conversation: Show every compaction of this one.
        tenant: Show only this tenant's conversations.
        limit: Show so many conversations, the most recent first.
    """

    with _opened(store) as archive:
        location, size = archive.location, archive.size()
        known = {one.id: one for one in archive.conversations(tenant=tenant)}
        shown = list(known)[:limit] if conversation is None else [conversation]
        chains = [chain for name in shown if name in known and (chain := archive.boundaries(name))]
    if conversation is not None and not chains:
        raise FoldlineError(f"no conversation {conversation!r} is archived")
    money = _money(list(known.values()) if conversation is None else [known[conversation]])
    if as_json:
        facts = {"store": location, "bytes": size, "total_conversations": len(known), **money}
        each = [_described(chain) | _money([known[chain[-1].conversation]]) for chain in chains]
        print_json({**facts, "conversations": each})
        return
    _show_store(location, size, len(known))
    if any(money.values()):
        print(_spent_and_saved(**money))
    if conversation is not None:
        _show_compactions(chains[0])
    elif chains:
        _show_conversations(chains, more=len(known) - len(chains))


def _money(conversations: Sequence[Conversation]) -> dict[str, float]:
    return {
        "spent": sum(one.spent for one in conversations),
        "saved": sum(one.saved for one in conversations),
    }


def _spent_and_saved(spent: float, saved: float) -> str:
    outcome = f"${saved:,.2f} saved" if saved >= 0 else f"${-saved:,.2f} not yet earned back"
    return f"${spent:,.2f} spent on summaries; {outcome} after all costs, at list prices"


def _described(chain: Sequence[Boundary]) -> dict[str, Any]:
    return {
        "id": chain[-1].conversation,
        "tenant": chain[-1].tenant or None,
        "breaker": chain[-1].report.breaker,
        "boundaries": [
            {
                "id": boundary.id,
                "parent": boundary.parent or None,
                "created": _when(boundary).isoformat(timespec="seconds"),
                "report": boundary.report.to_dict(),
            }
            for boundary in chain
        ],
    }


def _show_store(location: str, size: int, conversations: int) -> None:
    from rich.filesize import decimal

    print(one_line(location, 1_000))
    print(f"{counted(conversations, 'conversation')}, {decimal(size)}")


def _show_conversations(chains: Sequence[Sequence[Boundary]], more: int) -> None:
    rows = [
        (c[-1].conversation, str(len(c)), c[-1].tenant or "-", *_figures(c[-1])) for c in chains
    ]
    _show_table(("conversation", "compactions", "tenant", "latest", *_FIGURES[1:]), rows)
    if more:
        print(f"and {more:,} more; --limit shows them")


def _show_compactions(chain: Sequence[Boundary]) -> None:
    rows = [(str(n), *_figures(b), str(b.report.summary_calls)) for n, b in enumerate(chain, 1)]
    _show_table(("", *_FIGURES, "summary calls"), rows)
    for number, boundary in enumerate(chain, 1):
        for note in boundary.report.notes:
            print(f"{number}: {one_line(note, 1_000)}")


def _show_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(one_line, row))
    page = console()
    page.width = 200  # Ids are there to be copied, so a narrow terminal wraps rather than cuts.
    page.print("", table)


def _figures(boundary: Boundary) -> tuple[str, ...]:
    report = boundary.report
    tokens = f"{report.tokens_before:,} to {report.tokens_after:,}"
    return (
        f"{_when(boundary):%Y-%m-%d %H:%M}",
        report.reason or report.trigger,
        report.method,
        tokens,
        report.breaker,
    )


def _when(boundary: Boundary) -> datetime:
    return datetime.fromtimestamp(boundary.created).astimezone()


_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def forget(
    conversation: Typed = None,
    *,
    tenant: Typed = None,
    older_than: Typed = None,
    store: StoreOption = None,
) -> None:
    """Delete conversations from the archive for good.

    Args:
        conversation: The id of the one to delete, as `foldline status` shows it.
        tenant: Delete all of this tenant's.
        older_than: Delete all that were last used so long ago: 90m, 12h, 30d, 8w. 0d for all.
    """

    if [conversation, tenant, older_than].count(None) != 2 or tenant == "":
        raise InvalidInput("give a conversation's id, --tenant or --older-than, one of the three")
    with _opened(store) as archive:
        if older_than is not None:
            forgotten = archive.forget_older_than(_seconds(older_than))
        elif tenant is not None:
            if not (forgotten := archive.forget_tenant(tenant)):
                raise FoldlineError(f"nothing is archived for the tenant {tenant!r}")
        elif conversation and archive.forget(conversation):
            forgotten = [conversation]
        else:
            raise FoldlineError(f"no conversation {conversation!r} is archived")
    print("\n".join(f"Forgot {one_line(name)}" for name in forgotten) or "Nothing is that old")


def _seconds(age: str) -> float:
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhdw])", age)):
        raise InvalidInput(f"{age!r} is not an age: write a number and s, m, h, d or w, as in 30d")
    return float(match[1]) * _SECONDS[match[2]]


def mcp(*, conversation: str | None = None, store: StoreOption = None) -> None:
    """Serve recall to an MCP host, over standard input and output.

    Args:
        conversation: Serve this conversation alone. Without it, each call must give an id.
    """

    try:
        from foldline.integrations.mcp import recall_server
    except ImportError as error:
        raise FoldlineError(
            "this needs the MCP SDK: pip install '.[mcp]' in foldline's checkout"
        ) from error
    with _opened(store) as archive:
        recall_server(archive, conversation).run()
