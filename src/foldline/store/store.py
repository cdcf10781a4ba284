"""Boundaries and their originals: adding, finding and forgetting them, on any database."""

import json
import time
from collections.abc import Mapping, Sequence
from functools import partial
from threading import Thread
from typing import Any, NamedTuple, Self

from msgspec import Struct

from foldline.engine.state import Draft
from foldline.errors import StoreError
from foldline.store import rows
from foldline.store.additions import AdditionTable
from foldline.store.database import Database, Sql, log
from foldline.store.jobs import JobTable
from foldline.store.rows import key
from foldline.store.schema import FOR_EVER
from foldline.store.search.index import Index
from foldline.store.search.indexing import index_boundary
from foldline.view.boundary import Boundary, Original

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_WAIT_FOR_EXPIRY = 0.5

_KEPT = "c.used + c.keep >= ? AND c.used >= ?"
"""Conversation `c` is within its own retention period, and within this store's."""
_BOUNDARIES = (
    f"foldline_boundaries b JOIN foldline_conversations c ON c.id = b.conversation AND {_KEPT}"
)


class Conversation(Struct, frozen=True):
    id: str
    compactions: int
    updated: float
    """When it was last compacted, in seconds since the epoch."""
    used: float
    """When it was last used, to the minute."""
    tenant: str
    spent: float
    """US dollars at list prices, on summaries."""
    saved: float
    """Against never compacting, after all that compacting has cost."""


class Candidate(NamedTuple):
    """What a lookup tells of a boundary, so that only the likeliest are read."""

    id: str
    conversation: str
    covers: int
    depth: int
    created: float
    asked: str
    """Empty for a boundary of format 1."""
    system: str
    tenant: str
    used: float
    continued: bool
    """Its conversation has a later boundary."""


class Store:
    """Thread-safe. Every failure is a `StoreError`. `open_store` makes one."""

    def __init__(self, database: Database, *, retention_days: float | None = None) -> None:
        self._database = database
        self.additions = AdditionTable(database)
        self.jobs = JobTable(
            database,
            partial(rows.checked, database, kind=Draft, load=json.loads),
            lambda: self._keep,
        )
        self.retention_days = retention_days
        self._expired_at = self._touch_failed_at = 0.0
        self._expiring: Thread | None = None

    @property
    def location(self) -> str:
        """Where it is, without any password."""
        return self._database.name

    @property
    def durable(self) -> bool:
        return self._database.name != "memory"

    def size(self) -> int:
        """Bytes that it takes."""
        return self._database.size()

    def candidates(self, scope: str, fingerprints: Sequence[str]) -> list[Candidate]:
        batches = rows.batches(fingerprints, rows.MAX_PARAMETERS)
        return [found for some in batches for found in self._candidates(scope, "fingerprint", some)]

    def behind_brief(self, scope: str, brief_id: str) -> list[Candidate]:
        return self._candidates(scope, "brief_id", [key(brief_id)])

    def has_root(self, scope: str, root: str) -> bool:
        """False only if no boundary is of a history that starts so."""
        query = "SELECT 1 FROM foldline_boundaries WHERE root IN (?, '') AND scope = ? LIMIT 1"
        return bool(self._database.read(query, (root, key(scope))))

    def boundary(self, id: str) -> Boundary | None:
        found = self._read(f"SELECT record FROM {_BOUNDARIES} WHERE b.id = ?", id)
        return self._decode(found[0][0]) if found else None

    def stage(
        self, boundary: Boundary, originals: Sequence[Original], *, claimed: bool = False
    ) -> bool:
        """Archives the originals of a boundary that is still to come, unless its claim is gone."""

        def write(sql: Sql) -> bool:
            if claimed and not sql("SELECT 1 FROM foldline_jobs WHERE id = ?", (boundary.id,)):
                return False
            rows.stage(boundary, originals, self._keep, sql)
            return True

        return self._database.write(write)

    def add(
        self, boundary: Boundary, originals: Sequence[Original], *, staged: bool = False
    ) -> Boundary | None:
        """Stores all or nothing, and returns the boundary that holds its place.

        That is another if a race was lost, and None if it was forgotten after it was staged.
        """
        winner = self._database.write(partial(rows.add, boundary, originals, self._keep, staged))
        self._expire()
        return boundary if winner is True else self._decode(winner) if winner else None

    def unstage(self, boundary: Boundary) -> None:
        """Takes back the originals of a boundary that will not come."""
        self._database.write(partial(rows.unstage, boundary), alone=True)

    def claim(self, boundary: Boundary) -> None:
        """Records whose a boundary of format 1 has turned out to be."""
        self._database.write(partial(rows.claim, boundary))

    def touch(self, found: Candidate) -> None:
        """Notes a use, at most once a minute. A failure to do so costs no request."""
        now = time.time()
        if now - max(found.used, self._touch_failed_at) >= min(_MINUTE, self._keep / 100):
            try:
                self._database.write(partial(rows.touch, found.id, self._keep))
            except StoreError as error:
                self._touch_failed_at = now
                log.warning("A conversation's use was not recorded: %s", error)

    def conversations(self, limit: int = 2**62, *, tenant: str | None = None) -> list[Conversation]:
        """The most recently compacted first."""
        found = self._read(
            f"SELECT c.id, COUNT(*), MAX(created), c.used, c.tenant, c.spent, c.saved"
            f" FROM {_BOUNDARIES}"
            " WHERE ? = 1 OR c.tenant = ? GROUP BY c.id ORDER BY 3 DESC, 1 LIMIT ?",
            *(int(tenant is None), key(tenant or ""), limit),
        )
        read = rows.checked(
            self._database, found, list[tuple[str, int, float, float, str, float, float]]
        )
        return [Conversation(*row[:4], rows.text_of(row[4]), *row[5:]) for row in read]

    def note_savings(self, saved: Mapping[str, float]) -> None:
        statement = "UPDATE foldline_conversations SET saved = ? WHERE id = ?"
        self._database.write(
            lambda sql: [sql(statement, (saved[c], key(c))) for c in sorted(saved)]
        )

    def tenant_of(self, conversation: str) -> str | None:
        """None if there is no such conversation."""
        found = self._read(
            f"SELECT tenant FROM {_BOUNDARIES} WHERE c.id = ? LIMIT 1", key(conversation)
        )
        return rows.text_of(rows.checked(self._database, found[0][0], str)) if found else None

    def boundaries(self, conversation: str) -> list[Boundary]:
        """The oldest first."""
        query = f"SELECT record FROM {_BOUNDARIES} WHERE c.id = ? ORDER BY created, depth"
        return [self._decode(record) for (record,) in self._read(query, key(conversation))]

    def originals(
        self, *, conversation: str = "", boundary: str | None = None, ref: str | None = None
    ) -> list[Original]:
        """What `boundary`, or else `conversation`, and its ancestors archived, in order."""
        by, name = ("conversation", conversation) if boundary is None else ("id", boundary)
        found = self._read(
            f"""SELECT l.ref, o.format, o.data, l.position, b.depth FROM {_BOUNDARIES}
                JOIN foldline_links l ON l.boundary = b.id
                JOIN foldline_originals o ON o.ref = l.ref AND o.scope = b.scope
                WHERE b.id IN ({rows.LINE.format(by)}) {"" if ref is None else "AND l.ref = ?"}""",
            *(key(text) for text in (name, ref) if text is not None),
        )
        found.sort(key=lambda row: (row[4], row[3]))
        return list({row[0]: Original(*row[:4]) for row in found}.values())

    def index(
        self, *, conversation: str = "", boundary: str | None = None, tenant: str | None = None
    ) -> Index:
        """The search's view of what `originals` gives, or of all of a tenant's conversations."""
        by, name = ("conversation", conversation) if boundary is None else ("id", boundary)
        within = f"b.id IN ({rows.LINE.format(by)})" if tenant is None else "c.tenant = ?"
        query = f"SELECT b.id, b.scope, c.id FROM {_BOUNDARIES} WHERE {within} ORDER BY b.depth"
        return Index(self._database, self._read(query, key(name if tenant is None else tenant)))

    def index_staged(self, boundary: Boundary) -> Index:
        """Indexes a boundary that is still to come, so that no request has to."""
        index_boundary(self._database, boundary.id, final=False)
        owner = key(boundary.scope), key(boundary.conversation)
        return Index(self._database, [(boundary.id, *owner)])

    def forget(self, conversation: str) -> bool:
        """Removes a conversation and the originals that no other holds. False if it is unknown."""
        return bool(self._forget("c.id = ?", key(conversation)))

    def forget_tenant(self, tenant: str) -> list[str]:
        """Removes all of a tenant's conversations, and names them."""
        return self._forget("c.tenant = ?", key(tenant))

    def forget_older_than(self, seconds: float) -> list[str]:
        """Removes the conversations that were last used so long ago, and names them."""
        return self._forget("c.used <= ?", time.time() - seconds)

    def close(self) -> None:
        if self._expiring:
            self._expiring.join(_MINUTE)
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _keep(self) -> float:
        return self.retention_days * _DAY if self.retention_days else FOR_EVER

    def _read(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """A query that starts its parameters with those of `_KEPT`."""
        self._expire()
        now = time.time()
        return self._database.read(query, (now, now - self._keep, *parameters))

    def _candidates(self, scope: str, column: str, values: Sequence[str]) -> list[Candidate]:
        found = self._read(
            f"""SELECT b.id, c.id, covers, depth, created, asked, system_prompt, tenant, used,
            EXISTS (
                SELECT 1 FROM foldline_boundaries later
                WHERE later.conversation = b.conversation AND later.parent = b.id
            ) FROM {_BOUNDARIES} WHERE b.scope = ? AND {column} IN {rows.marks(len(values))}""",
            *(key(scope), *values),
        )
        flagged = [(*row[:-1], bool(row[-1])) for row in found]
        read = rows.checked(self._database, flagged, list[Candidate])
        return [candidate._replace(tenant=rows.text_of(candidate.tenant)) for candidate in read]

    def _forget(self, condition: str, *parameters: Any) -> list[str]:
        """Scrubs also when nothing was removed, so that a second try finishes the first."""
        removed = self._remove(condition, *parameters)
        if self._database.read("SELECT version FROM foldline_format"):
            try:
                self._database.scrub()
            except StoreError as error:
                message = f"deleted, but traces may remain: forget again ({error})"
                raise StoreError(message) from error
        return removed

    def _remove(self, condition: str, *parameters: Any) -> list[str]:
        query = f"SELECT id FROM foldline_conversations c WHERE ({condition})"

        def remove(name: str, sql: Sql) -> bool:
            """Asks again, since it may have been used a moment ago."""
            return bool(sql(f"{query} AND id = ?", (*parameters, name))) and rows.remove(name, sql)

        # A transaction each, so that other writers get their turns.
        names = [name for (name,) in self._database.read(query, parameters)]
        return [name for name in names if self._database.write(partial(remove, name), alone=True)]

    def _expire(self) -> None:
        """Reads pass over what has expired at once. This deletes it, at least once an hour."""
        now = time.time()
        if abs(now - self._expired_at) < min(_HOUR, self._keep / 10):
            return
        self._expired_at = now
        abandoned = f"c.used < ? AND NOT {rows.HAS_BOUNDARIES}"
        expired = (f"NOT ({_KEPT}) OR ({abandoned})", now, now - self._keep, now - 7 * _DAY)
        query = f"SELECT 1 FROM foldline_conversations c WHERE {expired[0]} LIMIT 1"
        if self._database.read(query, expired[1:]):
            # Rewriting a large file takes seconds, which no request should wait for.
            self._expiring = Thread(target=self._forget_expired, args=expired, name="foldline")
            self._expiring.start()
            self._expiring.join(_WAIT_FOR_EXPIRY)

    def _forget_expired(self, condition: str, *parameters: Any) -> None:
        try:
            self._forget(condition, *parameters)
        except StoreError as error:
            log.warning("Expired conversations were not removed: %s", error)

    def _decode(self, record: bytes) -> Boundary:
        return rows.checked(self._database, record, Boundary, json.loads)
