"""The rows with which Claude Code marks a compaction: a boundary, then the summary.

The boundary points at the kept messages as its preserved segment; versions of the host without
those would see only the brief. If a kept message was shortened or lies on a broken line, and with
`--from`, copies with zero usage are appended instead.
"""

from collections.abc import Iterator, Sequence

from foldline.messages.message import Json
from foldline.messages.values import as_blocks
from foldline.transcripts.claude_code.branch import answered_calls, uuid
from foldline.transcripts.claude_code.turns import SessionMessage
from foldline.transcripts.source import Record, Source, get
from foldline.transcripts.transcript import Compacted
from foldline.transcripts.tree import Stamps, intact

_ENVELOPE = (
    *("isSidechain", "userType", "entrypoint", "cwd", "sessionId"),
    *("version", "gitBranch", "agentId", "slug"),
)


def write(
    source: Source, rows: list[Record], turns: list[SessionMessage], result: Compacted
) -> bytes:
    if not result.report.compacted:
        return source.data
    last = next(row for row in reversed(rows) if row.type in ("user", "assistant", "attachment"))
    chain = _NewRows(last, Stamps(source, result.brief))
    kept = {row for turn in turns[result.report.folded[1] :] for row in turn.rows}
    segment = [row for row in rows if row in kept]
    boundary = chain.add(_boundary(result, last))
    if result.brief_at == 0 and not result.report.shortened and intact(segment):
        _preserve(boundary, chain.add(_summary(result.brief)), [uuid(row) for row in segment])
    else:
        copies = [chain.add(row) for row in _restated(turns, result)]
        if result.brief_at == 0:
            _preserve(boundary, copies[0], [row["uuid"] for row in copies[1:]])
    return source.with_records(chain.rows)


class _NewRows:
    """New rows, each the child of the one before."""

    def __init__(self, last: Record, stamps: Stamps) -> None:
        self.rows: list[Json] = []
        self._envelope = {key: last.data[key] for key in _ENVELOPE if key in last.data}
        self._stamps = stamps
        self._renamed: dict[str, str] = {}

    def add(self, fields: Json) -> Json:
        row = {"parentUuid": None, **self._envelope, **fields}
        row["parentUuid"] = self.rows[-1]["uuid"] if self.rows else None
        row["uuid"] = self._renamed[get(fields, "uuid", str)] = self._stamps.uuid()
        row["timestamp"] = self._stamps.time()
        if caller := get(row, "sourceToolAssistantUUID", str):
            row["sourceToolAssistantUUID"] = self._renamed.get(caller, row["parentUuid"])
        if row["type"] == "assistant":
            row["message"] = self._new_reply(get(row, "message", dict))
        self.rows.append(row)
        return row

    def _new_reply(self, message: Json) -> Json:
        """Under its old id a copy would be merged with its original, and counted twice."""
        old = get(message, "id", str)
        new = self._renamed.setdefault(
            f"reply {old}", "msg_" + self._stamps.uuid().replace("-", "")
        )
        usage = {"input_tokens": 0, "output_tokens": 0}
        return {**message, "id": new, "usage": usage} if old else {**message, "usage": usage}


def _boundary(result: Compacted, last: Record) -> Json:
    report = result.report
    return {
        "logicalParentUuid": uuid(last),
        "type": "system",
        "subtype": "compact_boundary",
        "content": "Conversation compacted",
        "isMeta": False,
        "level": "info",
        "compactMetadata": {
            "trigger": "manual" if report.trigger == "manual" else "auto",
            "preTokens": report.tokens_before,
            "postTokens": report.tokens_after,
            "preCompactDiscoveredTools": list(report.discovered_tools),
        },
    }


def _summary(brief: str) -> Json:
    return {
        "type": "user",
        "message": {"role": "user", "content": brief},
        "isVisibleInTranscriptOnly": True,
        "isCompactSummary": True,
    }


def _preserve(boundary: Json, anchor: Json, names: Sequence[str]) -> None:
    if names:
        after = {"anchorUuid": anchor["uuid"]}
        boundary["compactMetadata"] |= {
            "preservedSegment": {"headUuid": names[0], **after, "tailUuid": names[-1]},
            "preservedMessages": {**after, "uuids": names, "allUuids": names},
        }


def _restated(turns: list[SessionMessage], result: Compacted) -> Iterator[Json]:
    """The whole compacted conversation as rows, for when pointing at the old ones will not do."""
    for index, message in enumerate(result.request["messages"]):
        origin = result.origins[index]
        turn = turns[origin] if origin >= 0 and turns[origin].role == message["role"] else None
        if index == result.brief_at:
            yield _summary(result.brief)
        elif turn is None:
            yield {"type": message["role"], "message": message}
        elif turn.content == message["content"]:
            yield from (row.data for row in turn.rows)
        else:
            yield from _rewritten(turn, message)


def _rewritten(turn: SessionMessage, message: Json) -> Iterator[Json]:
    """A changed message, with a row for each result so that each keeps the host's notes on it."""
    first = turn.rows[0]
    holders = {call: row.data for row in turn.rows for call in answered_calls(row)}
    if holders:
        for block in as_blocks(message["content"]):
            holder = holders.get(get(block, "tool_use_id", str), {"type": "user"})
            yield {**holder, "message": {"role": "user", "content": [block]}}
    elif first.type == turn.role:
        yield {**first.data, "message": get(first.data, "message", dict) | message}
    else:
        yield {"type": "user", "message": message, "isMeta": turn.injected}
