"""The store's writes, each within one transaction, and how values go into columns and come out."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar, cast

from msgspec import convert, to_builtins

from foldline.errors import StoreError
from foldline.store.database import Database, Sql
from foldline.store.search import tables
from foldline.view.boundary import Boundary, Original, reference

MAX_PARAMETERS = 990  # Older builds of SQLite take 999.
LINE = """
    WITH RECURSIVE line (id, parent) AS (
        SELECT id, parent FROM foldline_boundaries WHERE {} = ?
        UNION
        SELECT b.id, b.parent FROM foldline_boundaries b JOIN line ON b.id = line.parent
    ) SELECT id FROM line"""
ANCESTRY = LINE.format("id")
HAS_BOUNDARIES = "EXISTS (SELECT 1 FROM foldline_boundaries WHERE conversation = c.id)"
_SHARED = """
    SELECT b.id, c.tenant FROM foldline_conversations c
    JOIN foldline_boundaries own ON own.conversation = c.id
    JOIN foldline_boundaries b ON b.root = own.root AND b.scope = own.scope
    JOIN foldline_boundaries later ON later.conversation = b.conversation AND later.parent = b.id
    WHERE c.id = ?"""
"""The outlived boundaries that a conversation may have forked from, and filed additions under."""

T = TypeVar("T")


def checked(
    database: Database, value: Any, kind: type[T], load: Callable[[Any], Any] = lambda v: v
) -> T:
    try:
        return convert(load(value), kind)
    except (ValueError, TypeError, RecursionError) as error:
        raise StoreError(f"the store at {database.name} holds a damaged record") from error


def stage(boundary: Boundary, originals: Sequence[Original], keep: float, sql: Sql) -> None:
    scope, conversation = key(boundary.scope), key(boundary.conversation)
    row = (conversation, scope, key(boundary.tenant), boundary.created, keep, 0, 0)
    insert(sql, "foldline_conversations", [row])
    if not originals:
        return
    # All writers insert in one order, so two that share originals cannot deadlock.
    ordered = sorted(originals, key=lambda original: original.ref)
    insert(sql, "foldline_originals", [(scope, o.ref, o.format, o.data) for o in ordered])
    insert(sql, "foldline_links", [(boundary.id, o.ref, o.position, conversation) for o in ordered])
    # `|| ''` has each new link looked up by its ref, rather than every ancestor's links read.
    sql(
        f"""DELETE FROM foldline_links WHERE boundary = ? AND EXISTS (
            SELECT 1 FROM foldline_links held WHERE held.ref = foldline_links.ref
            AND held.conversation || '' = ? AND held.boundary || '' IN ({ANCESTRY}))""",
        (boundary.id, conversation, boundary.parent),
    )


def add(
    boundary: Boundary, originals: Sequence[Original], keep: float, staged: bool, sql: Sql
) -> bytes | bool:
    """True if it was stored; else the record of the one that was there first, if there is one."""
    conversation = key(boundary.conversation)
    if staged and not sql("SELECT 1 FROM foldline_conversations WHERE id = ?", (conversation,)):
        return False
    member = "SELECT 1 FROM foldline_boundaries WHERE id = ? AND conversation = ?"
    first = "SELECT record FROM foldline_boundaries WHERE conversation = ? AND parent = ?"
    if sql(member, (boundary.parent, conversation)):  # so a conversation is one line, never a tree
        place = f"{conversation} {boundary.parent}"
    elif boundary.archived and (taken := sql(first, (conversation, boundary.parent))):
        return cast(bytes, taken[0][0])
    else:
        # Whoever compacts by hand may adopt the result, so that one competes with no other.
        place = boundary.id if boundary.report.trigger == "manual" else place_of(boundary)
    record = as_json(boundary)
    names = (boundary.id, place, key(boundary.scope), conversation, boundary.parent)
    reach = (boundary.fingerprint, boundary.brief_id, boundary.covers, boundary.depth)
    row = (*names, *reach, boundary.created, *_search_keys(boundary), record)
    insert(sql, "foldline_boundaries", [row])
    query = "SELECT record FROM foldline_boundaries WHERE place = ? OR id = ?"
    winner: bytes = sql(query, (place, boundary.id))[0][0]
    if winner != record:
        return winner
    stage(boundary, originals, keep, sql)
    account = boundary.account
    sql(
        "UPDATE foldline_conversations SET used = ?, keep = ?, tenant = ?, spent = ?, saved = ?"
        " WHERE id = ?",
        (boundary.created, keep, key(boundary.tenant), account.spent, account.saved, conversation),
    )
    if boundary.base is None:  # what else was drafted can no longer be used
        sql("DELETE FROM foldline_jobs WHERE conversation = ?", (conversation,))
    return True


def place_of(boundary: Boundary, *more: object) -> str:
    """Equal for two that were made of the same request."""
    owner = (boundary.scope, boundary.tenant, boundary.parent, boundary.fingerprint)
    return reference(as_json(to_builtins([owner, boundary.sources, more], order="deterministic")))


def _search_keys(boundary: Boundary) -> tuple[str, str, str]:
    sources = boundary.sources
    return (sources.root, sources.asked, sources.system) if sources else ("", "", "")


def claim(boundary: Boundary, sql: Sql) -> None:
    sql(
        "UPDATE foldline_boundaries SET root = ?, asked = ?, system_prompt = ?, record = ?"
        " WHERE id = ? AND asked = ''",
        (*_search_keys(boundary), as_json(boundary), boundary.id),
    )
    sql(
        "UPDATE foldline_conversations SET tenant = ? WHERE id = ? AND tenant = ''",
        (key(boundary.tenant), key(boundary.conversation)),
    )


def touch(boundary: str, keep: float, sql: Sql) -> None:
    sql(
        f"""UPDATE foldline_conversations SET used = ?, keep = ? WHERE id IN (
            SELECT conversation FROM foldline_boundaries WHERE id IN ({ANCESTRY}))""",
        (time.time(), keep, boundary),
    )


def unstage(boundary: Boundary, sql: Sql) -> None:
    if not sql("SELECT 1 FROM foldline_boundaries WHERE id = ?", (boundary.id,)):
        _unlink("boundary", boundary.id, sql)
        sql("DELETE FROM foldline_jobs WHERE id = ?", (boundary.id,))
        if sql("SELECT 1 FROM foldline_batches WHERE boundary = ?", (boundary.id,)):
            tables.drop(key(boundary.conversation), sql)  # Its words are mixed with the others'.
        sql(
            """DELETE FROM foldline_conversations WHERE id = ?
                AND NOT EXISTS (SELECT 1 FROM foldline_boundaries WHERE conversation = ?)
                AND NOT EXISTS (SELECT 1 FROM foldline_links WHERE conversation = ?)
                AND NOT EXISTS (SELECT 1 FROM foldline_jobs WHERE conversation = ?)""",
            [key(boundary.conversation)] * 4,
        )


def remove(conversation: str, sql: Sql) -> bool:
    """With it go the same messages as they were staged for a first boundary that never came."""
    abandoned = sql(
        f"""SELECT c.id FROM foldline_conversations c WHERE NOT {HAS_BOUNDARIES} AND c.id IN (
            SELECT other.conversation FROM foldline_links l
            JOIN foldline_links other ON other.ref = l.ref WHERE l.conversation = ?
        ) AND (c.scope, c.tenant) IN (
            SELECT scope, tenant FROM foldline_conversations WHERE id = ?)""",
        (conversation, conversation),
    )
    for name in {conversation, *chain(*abandoned)}:
        _unlink("conversation", name, sql)
        tables.drop(name, sql)
        sql("DELETE FROM foldline_additions WHERE conversation = ?", (name,))
        sql(f"DELETE FROM foldline_additions WHERE (boundary, tenant) IN ({_SHARED})", (name,))
        sql("DELETE FROM foldline_jobs WHERE conversation = ?", (name,))
        sql("DELETE FROM foldline_boundaries WHERE conversation = ?", (name,))
        sql("DELETE FROM foldline_conversations WHERE id = ?", (name,))
    return True


def _unlink(column: str, name: str, sql: Sql) -> None:
    """Deletes the links of a boundary or a conversation, and the originals that only they hold."""
    sql(
        f"""DELETE FROM foldline_originals WHERE (ref, scope) IN (
            SELECT l.ref, c.scope FROM foldline_links l
            JOIN foldline_conversations c ON c.id = l.conversation
            WHERE l.{column} = ? AND NOT EXISTS (
                SELECT 1 FROM foldline_links shared
                JOIN foldline_conversations other ON other.id = shared.conversation
                WHERE shared.ref = l.ref AND other.scope = c.scope AND shared.{column} <> ?))""",
        (name, name),
    )
    sql(f"DELETE FROM foldline_links WHERE {column} = ?", (name,))


def insert(
    sql: Sql, table: str, rows: Sequence[tuple[Any, ...]], on_conflict: str = "DO NOTHING"
) -> None:
    """Many rows to a statement: each one is a round trip, or a wait to get the GIL back."""
    width = len(rows[0]) if rows else 1
    for batch in batches(rows, MAX_PARAMETERS // width):
        values = ",".join([marks(width)] * len(batch))
        sql(f"INSERT INTO {table} VALUES {values} ON CONFLICT {on_conflict}", [*chain(*batch)])


def as_json(value: object) -> bytes:
    """The standard library's JSON, because a brief may hold lone surrogates."""
    return json.dumps(to_builtins(value), separators=(",", ":")).encode()


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def marks(count: int) -> str:
    return f"({','.join('?' * count)})"


def key(name: str) -> str:
    """A caller's text as a text column takes it: without NULs or lone surrogates."""
    return name.encode("unicode_escape").decode()


def text_of(key: str) -> str:
    return key.encode().decode("unicode_escape")
