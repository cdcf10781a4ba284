"""Conversation files: what their host would send now, and how it marks a compaction.

A session file only ever grows: its original bytes come out unchanged. Faults of the file are
survived and reported here; faults inside messages are left for the engine to repair.

Rewound turns, inline sub-agents, progress and errors are left out, as the host leaves them out. A
file within its budget comes out byte for byte, unless it is no session and needed a repair.

- Two records on one line are both read. A bad line or an unknown record is skipped.
- JSON Lines of messages are written without their bad lines, which are archived.
- A repeated key gives its last value, and an over-long number the nearest float; a rewrite archives
  the rest. A number beyond a float's range is refused.
- Invalid text is refused, except in a session, where it is read as U+FFFD.
- For a missing parent or a cycle, the record before stands in.
- An append keeps the file's encoding, and a rewrite is UTF-8.
"""

from foldline.transcripts.reading import load_transcript, read_transcript
from foldline.transcripts.transcript import Transcript

__all__ = ["Transcript", "load_transcript", "read_transcript"]
