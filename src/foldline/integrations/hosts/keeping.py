"""How the sessions that a host used in a run are found, and how one is added to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from foldline.errors import FoldlineError
from foldline.integrations.hosts.child import asked
from foldline.messages.values import as_blocks
from foldline.transcripts.sessions import SessionFile, find_sessions, sessions_at
from foldline.transcripts.source import get


class Keeping(Protocol):
    def changed_since(self, time: float) -> list[SessionFile]: ...

    def add(self, session: SessionFile, before: bytes, after: bytes) -> str:
        """Where the addition is now. Empty if it was not made."""


@dataclass(frozen=True)
class InFiles:
    host: str
    named: Sequence[str] = ()
    """Those that may lie outside the host's folder."""

    def changed_since(self, time: float) -> list[SessionFile]:
        named = sessions_at(self.host, map(Path, self.named))
        every = {one.path.resolve(): one for one in (*find_sessions(), *named)}.values()
        return [one for one in every if one.host == self.host and one.modified >= time]

    def add(self, session: SessionFile, before: bytes, after: bytes) -> str:
        with session.path.open("ab") as file:
            if not after.startswith(before) or file.tell() != len(before):
                return ""
            file.write(after[len(before) :])
        return str(session.path)


@dataclass(frozen=True)
class InOpenCode:
    """Its database is reached only by its own commands."""

    program: str
    folder: Path

    def changed_since(self, time: float) -> list[SessionFile]:
        try:
            listed = as_blocks(json.loads(self._ran("session", "list", "--format", "json") or "[]"))
        except ValueError:
            raise FoldlineError("its list of sessions cannot be read") from None
        ids = [get(one, "id", str) for one in listed if get(one, "updated", int) >= time * 1_000]
        paths = [self.folder / f"export-{number}.json" for number in range(len(ids))]
        for id, path in zip(ids, paths, strict=True):
            path.write_text(self._ran("export", id), "utf-8")
        return list(sessions_at("opencode", iter(paths)))

    def add(self, session: SessionFile, before: bytes, after: bytes) -> str:
        info = json.loads(before)["info"]
        session.path.write_bytes(after)
        # An import moves the session to the folder that it is run in.
        self._ran("import", str(session.path), folder=get(info, "directory", str))
        return f"opencode's session {info['id']}"

    def _ran(self, *arguments: str, folder: str = "") -> str:
        done = asked(self.program, *arguments, folder=folder or None)
        if done.returncode:
            raise FoldlineError(f"`opencode {arguments[0]}` ended with status {done.returncode}")
        return done.stdout
