"""The store in a PostgreSQL database, for several machines.

No setting outlives its transaction, which is what a pooler needs.
"""

import re
import time
from collections.abc import Sequence
from math import inf
from types import MappingProxyType
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from foldline.errors import StoreError
from foldline.store.database import Rows, SharedDatabase, Sql
from foldline.store.pool import PATIENCE, Connection
from foldline.store.search.tables import GIN, NAMES, POSTGRES_WORDS

_LOCK = int.from_bytes(b"foldline")
_PAUSE = 15
"""Seconds for which a silent server is left alone, or every request would wait for it."""
_LONGEST_STATEMENT = 15
"""Seconds. A frozen server's machine still answers keepalives, so only the client can give up."""
_DEFAULTS = {
    "application_name": "foldline",
    "connect_timeout": PATIENCE,
    "keepalives_idle": 10,
    "tcp_user_timeout": 10_000,
}
_TABLES = (
    "foldline_boundaries",
    "foldline_conversations",
    "foldline_originals",
    "foldline_links",
    "foldline_additions",
    *NAMES,
)
_WHOLE_TABLES = (
    "DELETE FROM foldline_passages",
    "VACUUM",
    "CREATE",
    "UPDATE foldline_links",
    "INSERT INTO foldline_boundaries_2",
)

# A bare @ or / in a password turns the rest of it into the host or the database, which errors name.
_UNAMBIGUOUS = re.compile(r"\w+://(?:[^@/]*@)?[^@]*")


class _Impatient(psycopg.Connection[Any]):
    deadline = inf

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        left = None if self.deadline == inf else max(self.deadline - time.monotonic(), 0)
        return super().wait(gen, interval, left)


class PostgresDatabase(SharedDatabase):
    failures = (psycopg.Error, UnicodeError)
    dialect = MappingProxyType({"bytes": "BYTEA", "clustered": "", **POSTGRES_WORDS})
    full_text = GIN

    def __init__(self, url: str) -> None:
        self._settings: dict[str, Any] = _DEFAULTS | _parse(url)
        host, port, database = (self._settings.get(key, "") for key in ("host", "port", "dbname"))
        super().__init__(f"postgresql://{host}{port and ':'}{port}/{database}", writers=4)
        self._next_attempt = 0.0

    def scrub(self) -> None:
        # Shrinking the files would lock out everyone else. Autovacuum does what is skipped.
        vacuum = f"VACUUM (SKIP_LOCKED, TRUNCATE false) {', '.join(_TABLES)}"
        self._run(self._writers, lambda sql: sql(vacuum))

    def size(self) -> int:
        sizes = ", ".join(f"pg_total_relation_size('{table}')" for table in _TABLES)
        return sum(size for row in self.read(f"SELECT {sizes}") for size in row)

    def _connect(self, *, create: bool) -> Connection:
        if time.monotonic() < self._next_attempt:
            raise psycopg.OperationalError("the server did not answer a moment ago")
        try:
            # Unprepared, since statements vary with their number of rows.
            connection = _Impatient.connect(
                autocommit=True, prepare_threshold=None, **self._settings
            )
        except psycopg.errors.ConnectionTimeout:
            self._next_attempt = time.monotonic() + _PAUSE
            raise
        return connection

    def _execute(
        self, connection: Connection, statement: str, parameters: Sequence[Any] = (), /
    ) -> Rows:
        assert isinstance(connection, _Impatient)
        slow = statement.startswith(_WHOLE_TABLES)
        patience = _LONGEST_STATEMENT * (40 if slow else 1)
        connection.deadline = time.monotonic() + patience
        try:
            cursor = connection.execute(statement.replace("?", "%s"), parameters)
        except psycopg.OperationalError:
            if time.monotonic() >= connection.deadline:
                self._next_attempt = time.monotonic() + _PAUSE
                self.close()  # Each idle connection would wait as long.
            raise
        return list(cursor) if cursor.description else []

    def _holds_store(self, sql: Sql) -> bool:
        # Not to_regclass(), whose cache can miss what was created while a lock was awaited.
        return bool(
            sql(
                "SELECT 1 FROM pg_tables WHERE tablename = 'foldline_format'"
                " AND schemaname = ANY (current_schemas(false))"
            )
        )

    def _begin(self, sql: Sql, *, alone: bool) -> None:
        # At this level the loser of a race to insert sees the winner's row.
        # A machine that vanishes in the middle of a write must not keep its locks. The settings
        # end with the transaction, since a pooler hands the session on to other programs.
        sql(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f" SET LOCAL lock_timeout = '{PATIENCE}s';"
            " SET LOCAL idle_in_transaction_session_timeout = '60s'"
        )
        sql(f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({_LOCK})")

    def _lost(self, connection: Connection) -> bool:
        return isinstance(connection, psycopg.Connection) and connection.broken


def _parse(url: str) -> dict[str, Any]:
    try:
        if _UNAMBIGUOUS.fullmatch(url):
            return conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        pass  # Its message quotes the URL.
    raise StoreError(
        "the store's PostgreSQL URL is malformed; in a name or password, "
        "write @ as %40, / as %2F and % as %25"
    )
