"""Reading a user's file, and telling its kind by its content."""

import sys
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from foldline.errors import InvalidInput
from foldline.providers import FORMATS
from foldline.transcripts import claude_code, codex, gemini_cli, opencode, pi, plain
from foldline.transcripts.source import MAX_BYTES, parse
from foldline.transcripts.transcript import Transcript, unread

_HOSTS = (claude_code, codex, gemini_cli, opencode, pi)


def read_transcript(data: bytes, format: str | None = None, *, whole: bool = False) -> Transcript:
    """Reads a request body, a list of messages, JSON Lines of messages or a session file.

    `format` settles ambiguous messages. With `whole`, a session is read from its very start, as
    if its host had never compacted it; that is for searching and replaying, not for writing.
    """
    source = parse(data)
    host = next((host for host in _HOSTS if host.recognises(source)), None)
    transcript = _checked(host.read(source, whole), format) if host else plain.read(source, format)
    written_anew = host is None or source.document is not None
    undecoded = unread(source) if written_anew else ()
    hints = structs.replace(transcript.hints, unread=transcript.hints.unread + undecoded)
    return replace(transcript, hints=hints, data=data)


def _checked(transcript: Transcript, format: str | None) -> Transcript:
    if format not in (None, transcript.format):
        raise InvalidInput(
            f"a {transcript.kind} file holds {transcript.format} messages, not {format}"
        )
    if not FORMATS[transcript.format].messages(transcript.request):
        raise InvalidInput(f"this {transcript.kind} session holds no messages")
    return transcript


def load_transcript(
    path: str | Path, format: str | None = None, *, whole: bool = False
) -> Transcript:
    """`read_transcript` of a file, or of standard input for `-`. Errors name the file."""
    name = "standard input" if path == "-" else path
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        return read_transcript(data, format, whole=whole)
    except IsADirectoryError:
        raise InvalidInput(f"{name} is a folder; name a conversation file") from None
    except OSError as error:
        raise InvalidInput(f"{name}: {error.strerror}") from None
    except InvalidInput as error:
        raise type(error)(f"{name}: {error}") from None
