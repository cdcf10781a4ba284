"""A boundary's additions. A row is never changed, and goes with its conversation."""

import json
from collections.abc import Container, Sequence
from typing import cast

from foldline.store import rows
from foldline.store.database import Database, Sql
from foldline.view.addition import Addition

_OWN = "FROM foldline_additions WHERE boundary = ? AND tenant = ?"


class AdditionTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(
        self, boundary: str, tenant: str, fingerprints: Sequence[str], known: Container[str]
    ) -> list[Addition]:
        """Those at these places, but for the ones whose key is `known`."""

        def select(column: str, by: str, values: Sequence[str]) -> list[tuple[str, bytes]]:
            return [
                row
                for some in rows.batches(values, rows.MAX_PARAMETERS)
                for row in self._database.read(
                    f"SELECT name, {column} {_OWN} AND {by} IN {rows.marks(len(some))}",
                    (boundary, rows.key(tenant), *some),
                )
            ]

        new = [name for name, _ in select("1", "fingerprint", fingerprints) if name not in known]
        return [self._decode(record) for _, record in select("record", "name", new)]

    def add(self, boundary: str, tenant: str, addition: Addition) -> Addition | None:
        """The one that holds its place, as the first writer wins. None if the boundary is gone."""
        own = boundary, rows.key(tenant)
        record = rows.as_json(addition)

        def write(sql: Sql) -> list[tuple[bytes]]:
            found = sql("SELECT conversation FROM foldline_boundaries WHERE id = ?", (boundary,))
            for (conversation,) in found:
                sql(
                    f"INSERT INTO foldline_additions VALUES {rows.marks(6)} ON CONFLICT DO NOTHING",
                    (*own, addition.fingerprint, addition.key, conversation, record),
                )
            return sql(f"SELECT record {_OWN} AND name = ?", (*own, addition.key))

        return next((self._decode(winner) for (winner,) in self._database.write(write)), None)

    def _decode(self, record: bytes) -> Addition:
        return rows.checked(self._database, record, cast(type[Addition], Addition), json.loads)
