"""Puts a proxy's compaction into the host's session file, so that the host can go on alone.

The file only grows, by the records with which its host marks a compaction.
"""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.structs import replace

from foldline.brief import without_topics
from foldline.engine.manual import Compaction
from foldline.engine.room import BUDGET_SHARE
from foldline.errors import FoldlineError, InvalidInput
from foldline.integrations.hosts.keeping import Keeping
from foldline.integrations.hosts.same_session import kept_of
from foldline.messages.load import Load
from foldline.messages.message import Message, Part, Reasoning
from foldline.messages.rounds import leading_system
from foldline.options import LEAST_BUDGET
from foldline.providers import FORMATS, read_messages
from foldline.providers.models import meter_for
from foldline.providers.reader import Reader
from foldline.runtime.compactor import Compactor
from foldline.store import Store
from foldline.store.search.passages import message_of
from foldline.transcripts import Transcript, load_transcript
from foldline.transcripts.sessions import SessionFile
from foldline.view.boundary import Boundary

_MOST_OF_ROOM = 0.8


class _File(NamedTuple):
    session: SessionFile
    transcript: Transcript
    messages: list[Message]

    def kept_under(self, boundary: Boundary, originals: Sequence[Message]) -> range:
        return kept_of(self.messages, self.transcript.hints, boundary, originals)


def hand_back(
    conversation: str, sessions: Sequence[SessionFile], keeping: Keeping, options: Mapping[str, Any]
) -> str:
    """Where the conversation's last brief is now. Empty unless exactly one session is its.

    `options` are those of the proxy's compactor, with its store.
    """
    store: Store = options["store"]
    if not (boundaries := store.boundaries(conversation)):
        return ""
    boundary = boundaries[-1]
    originals = _originals(store, boundary)
    found = [(f, kept) for f in _read(sessions) if (kept := f.kept_under(boundary, originals))]
    if len(found) != 1:
        return ""
    [(file, kept)] = found
    if (newer := _with_its_summary(store, boundary)) and (
        later := file.kept_under(newer, _originals(store, newer))
    ):
        boundary, kept = newer, later
    result = _with_the_brief(file, kept.start, boundary)
    if budget := _budget_if_too_long(result, file, boundary):
        ours = {
            "window": boundary.report.window,
            "budget": budget,
            "tenant": boundary.tenant or None,
        }
        result = _compacted_again(result, file, {**options, **ours})
    return keeping.add(file.session, file.transcript.data, file.transcript.write(result))


def mend(sessions: Sequence[SessionFile], keeping: Keeping) -> None:
    """Keeps a message that the host would lose when it resumes a session of this folder."""
    project = sha256(os.getcwdb()).hexdigest().encode()
    ours = [f for f in _read(sessions) if f.transcript.mend and project in f.transcript.data]
    if len(ours) > 1:  # One of them may be in use.
        raise FoldlineError("several long sessions changed, and each may lose its first message")
    for session, transcript, _ in ours:
        assert transcript.mend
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
    originals = store.originals(boundary=boundary.id)
    return [replace(message_of(one), origin=one.position) for one in originals]


def _with_the_brief(file: _File, cut: int, boundary: Boundary) -> Compaction:
    _, transcript, messages = file
    format, head = FORMATS[transcript.format], leading_system(messages)
    reader = Reader(format, meter_for(format.model(transcript.request)))
    brief = without_topics(boundary.recipe.brief, transcript.hints.announced_again)
    added = [format.user(brief)] if brief else []
    # Reasoning was signed after the proxy's view, which this is not to the byte.
    kept = [rest for message in messages[cut:] for rest in reader.keep(message, _unsigned(message))]
    raws = [*(message.raw for message in messages[:head]), *added, *(m.raw for m in kept)]
    whole = {message.origin for message in kept if not message.changed}
    shortened = tuple(index for index in range(cut, len(messages)) if index not in whole)
    return Compaction(
        request=format.with_messages(transcript.request, raws),
        brief=brief,
        report=replace(boundary.report, folded=(head, cut), shortened=shortened),
        origins=(*range(head), *[-1] * len(added), *(message.origin for message in kept)),
        brief_at=head if brief else None,
    )


def _budget_if_too_long(result: Compaction, file: _File, boundary: Boundary) -> int:
    """The file has whole what the proxy sent as stubs. The budget allows for the user's words."""
    report, messages = boundary.report, read_messages(result.request, file.transcript.format)
    room = report.threshold - (report.tokens_after - report.message_tokens_after)
    tokens = Load.of(messages).tokens
    only_stubs = boundary.recipe.edits and not boundary.brief_id
    if tokens <= room and not only_stubs:
        return 0
    said = Load.of([m for m in messages if m.role == "user" and not m.results]).tokens
    wanted = min(tokens, room) * BUDGET_SHARE + 2 * said
    return max(int(min(wanted, room * _MOST_OF_ROOM)), LEAST_BUDGET)


def _compacted_again(first: Compaction, file: _File, options: Mapping[str, Any]) -> Compaction:
    """As by hand and without a model, so that all which leaves is archived as the file has it."""
    format, hints = FORMATS[file.transcript.format], file.transcript.hints
    times = {at: hints.times[o] for at, o in enumerate(first.origins) if o in hints.times}
    with Compactor(**{**options, "summarizer": False}) as compactor:
        hints = replace(hints, usage={}, times=times, faults=(), unread=())
        second = compactor.compact(first.request, format=format.name, hints=hints)
    in_file = (*first.origins, len(file.messages))
    head, cut = first.report.folded
    cut = max(cut, in_file[second.report.folded[1]]) if second.brief else cut
    before, after = map(format.messages, (first.request, second.request))
    sent = zip(second.origins, after, strict=True)
    whole = {in_file[at] for at, raw in sent if at >= 0 and raw == before[at]}
    whole -= set(first.report.shortened)
    shortened = tuple(index for index in range(cut, len(file.messages)) if index not in whole)
    return Compaction(
        request=second.request,
        brief=second.brief or first.brief,
        report=replace(second.report, folded=(head, cut), shortened=shortened),
        origins=tuple(in_file[at] if at >= 0 else -1 for at in second.origins),
        brief_at=second.brief_at if second.brief else first.brief_at,
    )


def _unsigned(message: Message) -> list[Part | None]:
    return [None if isinstance(part, Reasoning) and part.bound else part for part in message.parts]
