"""Puts a proxy's compaction into the host's session file, so that the host can go on alone.

The file only grows, by the records with which its host marks a compaction.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from foldline.brief import without_topics
from foldline.engine.manual import Compaction
from foldline.errors import InvalidInput
from foldline.integrations.hosts.keeping import Keeping
from foldline.messages.load import Load
from foldline.messages.message import Message, Part, Reasoning
from foldline.messages.rounds import leading_system, legal_cuts, reply_starts
from foldline.providers import FORMATS, read_messages
from foldline.providers.models import meter_for
from foldline.providers.reader import Reader
from foldline.store import Store
from foldline.transcripts import Transcript, load_transcript
from foldline.transcripts.sessions import SessionFile
from foldline.view.boundary import Boundary, Original
from foldline.view.shorten import fitted


class _File(NamedTuple):
    session: SessionFile
    transcript: Transcript
    messages: list[Message]


def hand_back(
    store: Store, conversation: str, sessions: Sequence[SessionFile], keeping: Keeping
) -> str:
    """Where the conversation's last brief is now. Empty unless exactly one session is its."""
    if not (boundaries := store.boundaries(conversation)):
        return ""
    boundary = boundaries[-1]
    originals = _originals(store, boundary)
    found = [(f, cut) for f in _read(sessions) if (cut := _cut(f.messages, boundary, originals))]
    if len(found) != 1:
        return ""
    [((session, transcript, messages), cut)] = found
    if (newer := _with_its_summary(store, boundary)) and (
        later := _cut(messages, newer, _originals(store, newer))
    ):
        boundary, cut = newer, later
    data = transcript.write(_compaction(transcript, messages, cut.start, boundary))
    return keeping.add(session, transcript.data, data)


def mend(sessions: Sequence[SessionFile], keeping: Keeping) -> None:
    """Keeps a message that the host would lose when it resumes. With several, one may be in use."""
    match list(_read(sessions)):
        case [(session, transcript, _)] if transcript.mend:
            keeping.add(session, transcript.data, transcript.mend())


def _read(sessions: Sequence[SessionFile]) -> Iterator[_File]:
    for session in sessions:
        with suppress(InvalidInput):
            transcript = load_transcript(session.path)
            request = transcript.uncut() if transcript.uncut else transcript.request
            yield _File(session, transcript, read_messages(request, transcript.format))


def _with_its_summary(store: Store, last: Boundary) -> Boundary | None:
    """One that has been paid for since. It would not fit the history that the file will have."""
    base = last.id if last.base is None else last.base
    for draft in store.jobs.finished(last.conversation, base)[:1]:
        place = {"parent": last.id, "depth": last.depth + 1, "created": time.time()}
        return store.add(replace(draft.boundary, **place), (), staged=True)
    return None


def _originals(store: Store, boundary: Boundary) -> list[Message]:
    def read(original: Original) -> Message:
        message = FORMATS[original.format].read(json.loads(original.data))
        return replace(message, origin=original.position)

    return list(map(read, store.originals(boundary=boundary.id)))


def _cut(messages: Sequence[Message], boundary: Boundary, originals: Sequence[Message]) -> range:
    """The messages that stay. None do if the boundary is not of these.

    A file divides its messages otherwise than a request, so the place is found by their content.
    """
    sent, end = boundary.report.folded[1], len(messages)
    archived = [piece for one in originals for piece in _pieces(one)]
    # A position may be from before an earlier hand-back. It is then too high, so more stays.
    last = [piece for one in originals if one.origin < sent for piece in _pieces(one)][-1:]
    replies = [index for index, message in enumerate(messages) if _pieces(message)]
    for index in takewhile(lambda i: all(p in archived for p in _pieces(messages[i])), replies):
        # Another session may have begun with the same reply.
        if _pieces(messages[index])[-1:] == last and index * 3 >= sent:
            return range(next((cut for cut in legal_cuts(messages) if cut > index), end), end)
    if not (replies and _results(messages) & _results(originals)):
        return range(0)
    # No reply is known to be folded, but a result that became a stub shows whose it is.
    start = reply_starts(messages)[0] if boundary.recipe.brief else leading_system(messages)
    return range(start, end)


def _pieces(message: Message) -> list[object]:
    """What a reply has in every format."""
    if message.role != "assistant":
        return []
    text = "".join(message.text.split())
    return [*filter(None, [text]), *(call.arguments for call in message.calls)]


def _results(messages: Sequence[Message]) -> set[tuple[str, str]]:
    """pi keeps a second id after a bar, and Gemini CLI puts the tool's name first."""
    results = (result for message in messages for result in message.results if result.call_id)
    return {(r.call_id.partition("|")[0].removeprefix(f"{r.name}__"), r.text) for r in results}


def _compaction(
    transcript: Transcript, messages: Sequence[Message], cut: int, boundary: Boundary
) -> Compaction:
    format, report = FORMATS[transcript.format], boundary.report
    brief = without_topics(boundary.recipe.brief, transcript.hints.announced_again)
    reader = Reader(format, meter_for(format.model(transcript.request)))
    head = messages[: leading_system(messages)]
    # Reasoning was signed after the proxy's view, which this is not to the byte.
    kept = [rest for message in messages[cut:] for rest in reader.keep(message, _unsigned(message))]
    # The file has whole what the proxy sent as stubs, and that may be too much.
    room = report.threshold - report.tokens_after + report.message_tokens_after
    room -= reader.meter.text(brief)
    added = [format.user(brief)] if brief else []
    if (load := Load.of(kept)).tokens > room:
        kept = fitted(kept, load.with_tokens(room / 2), reader)
    raws = [*(message.raw for message in head), *added, *(m.raw for m in kept)]
    whole = {message.origin for message in kept if not message.changed}
    shortened = tuple(index for index in range(cut, len(messages)) if index not in whole)
    return Compaction(
        request=format.with_messages(transcript.request, raws),
        brief=brief,
        report=replace(report, folded=(len(head), cut), shortened=shortened),
        origins=(*range(len(head)), *[-1] * len(added), *(message.origin for message in kept)),
        brief_at=len(head) if brief else None,
    )


def _unsigned(message: Message) -> list[Part | None]:
    return [None if isinstance(part, Reasoning) and part.bound else part for part in message.parts]
