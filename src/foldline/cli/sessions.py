"""`foldline sessions`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Annotated, Any

from cyclopts import Parameter

from foldline.brief import ANY_HOST, TYPED
from foldline.cli.options import Dashed, JsonFlag
from foldline.cli.terminal import console, one_line, print_json, tell
from foldline.errors import InvalidInput
from foldline.messages.message import Call, Message, Result, Text
from foldline.transcripts.sessions import SessionFile, find_sessions, read_sessions

_BEFORE_A_MATCH, _SHORT_ID = 20, 8


def sessions(
    *,
    search: Annotated[Dashed, Parameter(allow_config=False)] = None,
    limit: int = 20,
    as_json: JsonFlag = False,
) -> None:
    """List the hosts' sessions on this machine, the newest first.

    Args:
        search: Only those with this text, in any case, also in tool calls and their results.
        limit: The most to list.
    """
    if limit < 1:
        raise InvalidInput("--limit must be 1 or more")
    every = find_sessions()
    rows = list(islice(_rows(every, (search or "").lower()), limit))
    if as_json:
        print_json(rows)
    elif rows:
        _show(rows, [session.id for session in every])
    else:
        tell("no session has that text" if search and every else "no sessions were found")
    tell("opencode's and OpenClaw's sessions are in their databases, and are not listed")


def _rows(sessions: Sequence[SessionFile], wanted: str) -> Iterator[dict[str, Any]]:
    for session, messages, hints in read_sessions(sessions):
        match = _match(messages, hints.summaries, wanted) if wanted else None
        if match or not wanted:
            modified = datetime.fromtimestamp(session.modified).astimezone()
            yield {
                "id": session.id,
                "host": session.host,
                "path": str(session.path),
                "modified": modified.isoformat(timespec="seconds"),
                "messages": len(messages),
                "opening": one_line(_opening(messages, hints.injected)),
                "match": match,
            }


def _opening(messages: Sequence[Message], injected: frozenset[str]) -> str:
    """The first thing that the user typed."""
    parts = (part for message in messages if message.role == "user" for part in message.parts)
    texts = (p.text for p in parts if isinstance(p, Text) and not p.injected)
    segments = (one for text in texts if text not in injected for one in ANY_HOST.split(text))
    return next((one.text for one in segments if one.kind in TYPED), "")


def _match(messages: Sequence[Message], summaries: frozenset[str], wanted: str) -> str | None:
    parts = (part for message in messages for part in message.parts)
    texts = (part.text for part in parts if isinstance(part, Text | Call | Result))
    for text in chain(texts, sorted(summaries)):
        if (at := text.lower().find(wanted)) >= 0:
            return one_line(text[max(at - _BEFORE_A_MATCH, 0) :])
    return None


def _show(rows: Sequence[dict[str, Any]], ids: Sequence[str]) -> None:
    page = console()
    for row in rows:
        when = row["modified"][:16].replace("T", " ")
        facts = f"{one_line(_shortest(row['id'], ids)):13}  {row['host']:11}  {when}"
        line = f"{facts}  {row['messages']:5,}  {row['match'] or row['opening']}"
        page.print(line, no_wrap=True, overflow="ellipsis")


def _shortest(id: str, ids: Sequence[str]) -> str:
    """A start of `id` that no other has. Codex's and pi's begin with the time."""
    others = [other for other in ids if other != id]
    starts = (id[:length] for length in range(_SHORT_ID, len(id)))
    return next((s for s in starts if not any(other.startswith(s) for other in others)), id)
