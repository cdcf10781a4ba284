"""Where the hosts keep their session files on this machine, and how each resumes one."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from foldline.errors import InvalidInput
from foldline.messages.message import Hints, Message
from foldline.providers import read_messages
from foldline.transcripts.reading import load_transcript
from foldline.transcripts.source import MAX_BYTES

LAST = "last"
_ID = re.compile(r"[0-9a-f][0-9a-f-]{3,}", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ID_INSIDE = re.compile(rb'"sessionId":\s*"([\w-]+)"')


class _Keeping(NamedTuple):
    variable: str
    """It names the host's folder."""
    folder: str
    files: str
    resume: str
    resume_a_copy: str = ""


_HOSTS = {
    "claude-code": _Keeping(
        "CLAUDE_CONFIG_DIR",
        "~/.claude",
        "projects/*/*.jsonl",
        "claude --resume {id}",
        "claude --resume {path}",
    ),
    "codex": _Keeping("CODEX_HOME", "~/.codex", "sessions/**/rollout-*.jsonl", "codex resume {id}"),
    "pi": _Keeping(
        "PI_CODING_AGENT_DIR",
        "~/.pi/agent",
        "sessions/*/*.jsonl",
        "pi --session {path}",
        "pi --session {path}",
    ),
    "gemini-cli": _Keeping(
        "GEMINI_CLI_HOME", "~", ".gemini/tmp/*/chats/session-*.json*", "gemini --resume {id}"
    ),
}


class SessionFile(NamedTuple):
    host: str
    path: Path
    modified: float
    size: int

    @property
    def id(self) -> str:
        """The host's own. Gemini CLI has only its start in the file's name."""
        if found := _UUID.search(self.path.name):
            return found[0]
        with suppress(OSError), self.path.open("rb") as file:
            if inside := _ID_INSIDE.search(file.read(1_000)):
                return inside[1].decode()
        return self.path.stem


def host_folder(host: str) -> Path:
    keeping = _HOSTS[host]
    return Path(os.environ.get(keeping.variable) or keeping.folder).expanduser()


def find_sessions() -> list[SessionFile]:
    """The newest first. Sub-agents' files are left out."""
    found = (s for host in _HOSTS for s in sessions_at(host, _files_of(host)))
    return sorted(found, key=lambda session: -session.modified)


def sessions_at(host: str, paths: Iterator[Path]) -> Iterator[SessionFile]:
    """Those of `paths` that can be a session."""
    for path in paths:
        with suppress(OSError):  # A host may delete one at any time.
            status = path.stat()
            if path.is_file() and 0 < status.st_size <= MAX_BYTES:
                yield SessionFile(host, path, status.st_mtime, status.st_size)


def _files_of(host: str) -> Iterator[Path]:
    paths = host_folder(host).glob(_HOSTS[host].files)
    return (path for path in paths if not path.name.startswith("agent-"))


def read_sessions(
    sessions: Iterable[SessionFile],
) -> Iterator[tuple[SessionFile, list[Message], Hints]]:
    """Those that can be read. Hosts also keep files in which nothing was said."""
    for session in sessions:
        try:
            transcript = load_transcript(session.path, whole=True)
            messages = read_messages(transcript.request, transcript.format)
        except InvalidInput:
            continue
        yield session, messages, transcript.hints


def file_named(name: str) -> str:
    """The file that `last`, an id or the start of one stands for. A file of that name wins."""
    if os.path.lexists(name) or not (name == LAST or _ID.fullmatch(name)):
        return name
    start = "" if name == LAST else name.lower()
    fitting = read_sessions(s for s in find_sessions() if not start or s.id.startswith(start))
    found = [session for session, _, _ in islice(fitting, 1 if name == LAST else None)]
    if len(found) > 1:
        raise InvalidInput(f"{name} fits {len(found)} sessions; give more of the id, or the file")
    if not found:
        raise InvalidInput(f"{name}: no such file or session; `foldline sessions` lists those")
    return str(found[0].path)


def how_to_resume(kind: str, source: str, written: str) -> str:
    """For a session of this kind that was compacted from `source` into `written`."""
    if kind not in _HOSTS:
        return ""
    keeping, path = _HOSTS[kind], Path(written).resolve()
    own = next((s for s in find_sessions() if s.path.resolve() == path), None)
    if command := keeping.resume if own else keeping.resume_a_copy:
        return command.format(id=shlex.quote(own.id) if own else "", path=shlex.quote(str(path)))
    original = next(
        (s for s in find_sessions() if s.path.resolve() == Path(source).resolve()), None
    )
    if not original:
        return ""
    # This host finds a session only in its own folder. The test guards turns that are added later.
    files = shlex.quote(str(path)), shlex.quote(str(original.path))
    copy = "test {0} -nt {1} && cp {0} {1}".format(*files)
    return f"{copy} && {keeping.resume.format(id=shlex.quote(original.id))}"
