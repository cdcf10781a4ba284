"""What `opencode export` writes, read as a request of the Messages API, without its media.

A compaction only adds messages, since `opencode import` leaves those that it has as they are.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

from foldline.brief import SPACER
from foldline.errors import InvalidInput
from foldline.messages.message import Hints, Json
from foldline.messages.values import as_blocks, without
from foldline.transcripts.source import Source, get, objects
from foldline.transcripts.transcript import Compacted, Transcript
from foldline.transcripts.tree import Stamps

_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
_OUTPUTS = {"completed": "output", "error": "error"}
"""Where a call in this state has its result."""
_NO_RESULT = "[foldline: the call was interrupted]"
_OURS = "foldline"
"""Ends the ids of a brief and of the copies after it."""
_IDS_A_MILLISECOND, _ID_TIMES = 2**12, 2**48


def recognises(source: Source) -> bool:
    info = get(source.document, "info", dict)
    return get(info, "id", str).startswith("ses_") and "messages" in source.document


def read(source: Source, whole: bool) -> Transcript:
    if source.document["info"].get("revert"):
        raise InvalidInput("the session has an /undo that its next message will carry out")
    every = objects(source.document, "messages")
    held = _uncompacted(every) if whole else _since_compaction(every)
    turns = [(message, turn) for message in held for turn in _turns(message)]
    summaries = (_part_texts(message) for message in every if _is_summary(message))
    return Transcript(
        request={
            "model": get(_newest(every, "assistant"), "modelID", str),
            "messages": [turn for _, turn in turns],
        },
        format="anthropic",
        kind="opencode",
        hints=Hints(host="opencode", summaries=frozenset(map("\n".join, summaries)) - {SPACER}),
        write=partial(_write, source, [message for message, _ in turns]),
    )


def _info(message: Json) -> Json:
    return get(message, "info", dict)


def _parts(message: Json, kind: str) -> list[Json]:
    return [part for part in objects(message, "parts") if part.get("type") == kind]


def _part_texts(message: Json) -> list[str]:
    texts = (get(part, "text", str) for part in _parts(message, "text") if not part.get("ignored"))
    return list(filter(None, texts))


def _newest(messages: list[Json], role: str) -> Json:
    return next((i for i in map(_info, reversed(messages)) if i.get("role") == role), {})


def _is_summary(message: Json) -> bool:
    info = _info(message)
    return info.get("summary") is True and bool(info.get("finish")) and not info.get("error")


def _since_compaction(messages: list[Json]) -> list[Json]:
    """The last summary, the messages that it points at, and those after it."""
    ids = [_info(message).get("id") for message in messages]
    for end in reversed(range(len(messages))):
        if _is_summary(messages[end]) and (parent := _info(messages[end]).get("parentID")) in ids:
            start = ids.index(parent)
            tails = [part.get("tail_start_id") for part in _parts(messages[start], "compaction")]
            kept = next((ids.index(tail) for tail in tails if tail and tail in ids), start)
            return [messages[end], *messages[kept:start], *messages[end + 1 :]]
    return messages


def _uncompacted(messages: list[Json]) -> list[Json]:
    return [m for m in messages if not (_is_summary(m) or _is_ours(m))]


def _is_ours(message: Json) -> bool:
    return get(_info(message), "id", str).endswith(_OURS)


def _turns(message: Json) -> Iterator[Json]:
    texts = [{"type": "text", "text": text} for text in _part_texts(message) if text != SPACER]
    calls = _parts(message, "tool")
    is_reply = _info(message).get("role") == "assistant" and not _is_summary(message)
    if content := texts + list(map(_call, calls)):
        yield {"role": "assistant" if is_reply else "user", "content": content}
    if calls:
        yield {"role": "user", "content": list(map(_result, calls))}


def _call(part: Json) -> Json:
    named = {"id": get(part, "callID", str), "name": get(part, "tool", str)}
    return {"type": "tool_use", **named, "input": get(part.get("state"), "input", dict)}


def _result(part: Json) -> Json:
    status = get(part.get("state"), "status", str)
    text = get(part["state"], _OUTPUTS[status], str) if status in _OUTPUTS else _NO_RESULT
    result = {"type": "tool_result", "tool_use_id": get(part, "callID", str), "content": text}
    return result | ({} if status == "completed" else {"is_error": True})


def _write(source: Source, owners: list[Json], result: Compacted) -> bytes:
    """The brief is a message of its own, since opencode's next compaction skips its last one."""
    if not result.report.compacted:
        return source.data
    added = _Added(source, result.brief)
    added.message("user", [{"type": "compaction", "auto": False}])
    summary = {"summary": True, "finish": "stop", "mode": "compaction", "agent": "compaction"}
    added.message("assistant", [{"type": "text", "text": SPACER}], summary)
    turns = result.request["messages"]
    answers = [as_blocks(turn["content"]) for turn in turns[1:]]
    for turn, origin, after in zip(turns, result.origins, [*answers, []], strict=True):
        content, owner = turn["content"], owners[origin] if origin >= 0 else {}
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if parts := [part for block in blocks for part in _written(block, owner, after)]:
            own = _info(owner) if _info(owner).get("role") == turn["role"] else {}
            added.message(turn["role"], parts + _parts(owner, "file"), without(own, "summary"))
    messages = [*source.document["messages"], *added.messages]
    return source.with_document(source.document | {"messages": messages})


def _written(block: Json, owner: Json, answers: list[Json]) -> Iterator[Json]:
    """A result is in the part of its call."""
    if block["type"] == "text":
        same = (part for part in _parts(owner, "text") if part.get("text") == block["text"])
        yield without(next(same, block | {"synthetic": not owner}), "metadata")
    for part in _parts(owner, "tool") if block["type"] == "tool_use" else ():
        if _call(part)["id"] == block["id"]:
            state = get(part, "state", dict) | {"input": block["input"]}
            answer = next((a for a in answers if a.get("tool_use_id") == block["id"]), {})
            key = _OUTPUTS.get(get(state, "status", str))
            if key and answer.get("content") not in (None, state.get(key)):
                state = without(state, "attachments") | {key: answer["content"]}
            yield part | {"state": state}


class _Added:
    """opencode orders messages by time and then by id, and an id begins with the time."""

    def __init__(self, source: Source, brief: str) -> None:
        earlier = objects(source.document, "messages")
        times = (get(_info(message), "time", dict) for message in earlier)
        self._time = 1 + max(get(t, key, int) for t in times for key in ("created", "completed"))
        self._numbers = count(self._time * _IDS_A_MILLISECOND)
        self._stamps, self._session = Stamps(source, brief), source.document["info"]["id"]
        self._usual = {
            role: without(_newest(earlier, role), "summary", "error")
            for role in ("user", "assistant")
        }
        if not all(self._usual.values()):
            raise InvalidInput("opencode cannot mark a compaction before the first reply")
        self.messages: list[Json] = []

    def message(self, role: str, parts: list[Json], own: Json | None = None) -> None:
        id, now = self._id("msg"), {"created": self._time}
        info = self._usual[role] | (own or {}) | {"id": id, "time": now}
        if role == "assistant":  # Its cost has been counted.
            info |= {"parentID": _newest(self.messages, "user")["id"], "cost": 0}
            info |= {"tokens": _NO_TOKENS, "time": now | {"completed": self._time}}
        place = {"sessionID": self._session, "messageID": id}
        parts = [part | place | {"id": self._id("prt")} for part in parts]
        self.messages.append({"info": info, "parts": parts})

    def _id(self, prefix: str) -> str:
        return f"{prefix}_{next(self._numbers) % _ID_TIMES:012x}{self._stamps.uuid()[:6]}{_OURS}"
