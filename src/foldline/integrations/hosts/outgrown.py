"""pi's sessions that fit their window only through the extension, whose views no file records.

Without it pi could not even compact them, since its own summary request would be too long.
"""

from collections.abc import Iterator
from contextlib import suppress

from foldline import Compactor
from foldline.errors import FoldlineError, InvalidInput
from foldline.integrations.hosts.keeping import InFiles
from foldline.messages.load import Load
from foldline.options import LEAST_BUDGET
from foldline.providers import read_messages
from foldline.store import default_location
from foldline.transcripts import Transcript, load_transcript
from foldline.transcripts.sessions import SessionFile

_PI = InFiles("pi")
_SURELY_MORE = 1.3
"""No estimate is this much too high."""
_BUDGET_SHARE = 0.6
"""Of the last request, which fitted with its system prompt."""


def outgrown_sessions() -> Iterator[SessionFile]:
    """Those whose last request, by the provider's count, was much shorter than their history."""
    for session in _PI.changed_since(0):
        with suppress(InvalidInput):
            transcript = load_transcript(session.path)
            if usage := transcript.hints.usage:
                before = read_messages(transcript.request, transcript.format)[: max(usage)]
                if Load.of(before).tokens > _last_count(transcript) * _SURELY_MORE:
                    yield session


def shorten(session: SessionFile) -> None:
    """Adds a compaction's record, as `/compact` would. The file only grows."""
    transcript = load_transcript(session.path)
    budget = max(int(_last_count(transcript) * _BUDGET_SHARE), LEAST_BUDGET)
    with Compactor(store=default_location(), scope="pi", format=transcript.format) as compactor:
        result = compactor.compact(transcript.request, budget=budget, hints=transcript.hints)
    if not _PI.add(session, transcript.data, transcript.write(result)):
        raise FoldlineError(f"{session.path} is in use; quit pi, and run this again")


def _last_count(transcript: Transcript) -> int:
    usage = transcript.hints.usage
    return usage[max(usage)].input if usage else 0
