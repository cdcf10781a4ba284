"""Gemini CLI's session files: a header, messages by id, and records that edit those.

A message that is written again under its id replaces the earlier one, in its place. Older versions
wrote one document, with the messages in the header.

A compaction is a `$set` record, or for those older files a new document. The first message is kept
even where the host would drop it with its context.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from foldline.brief import SPACER
from foldline.messages.message import Hints, Json, Usage
from foldline.messages.values import strings_in
from foldline.transcripts.source import Source, get, objects
from foldline.transcripts.transcript import Compacted, Transcript
from foldline.transcripts.tree import Stamps
from foldline.view.restore import is_left_of

_TYPES = ("user", "gemini", "info", "warning", "error")
_COMMANDS = ("/", "?")
_CONTEXT = ("<session_context>", "<hook_context>")
"""The host leaves these out when it resumes, and makes its context anew."""
_COMPACTED = re.compile(rf"(?m)^(?:<state_snapshot>|<foldline-brief|{re.escape(SPACER)})")
_SPACER = {"role": "model", "parts": [{"text": SPACER}]}
"""The host may join a first message to its context, and then leave out both."""


def recognises(source: Source) -> bool:
    return any({"sessionId", "projectHash"} <= record.data.keys() for record in source.records[:1])


def read(source: Source, whole: bool) -> Transcript:
    session = _GeminiSession(whole)
    for record in source.records:
        session.apply(record.data)
        if record.data.get("content") and record.type not in _TYPES:
            source.fault("message in an unknown record", record.line)
    messages = list(session.messages.values())
    contents: list[Json] = []
    usage: dict[int, Usage] = {}
    for index, message in enumerate(messages):
        if message.get("type") == "user" and not _is_command(messages, index):
            _add_input(contents, _input(message))
        elif message.get("type") == "gemini" and (parts := _reply(message)):
            if parts == _SPACER["parts"]:
                continue
            if message["id"] not in session.stale and (counted := _usage(message)):
                usage[len(contents)] = counted
            contents.append({"role": "model", "parts": parts})
            _add_input(contents, list(_results_only_in(message, messages, index + 1)))
    model = next(filter(None, (get(message, "model", str) for message in reversed(messages))), "")
    request = {"model": model, "contents": contents}
    unread, is_joined = _unread(source, request), not source.document and _is_joined(messages)
    return Transcript(
        request=request,
        format="gemini",
        kind="gemini-cli",
        hints=Hints(
            host="gemini-cli",
            usage=usage,
            faults=tuple(source.faults),
            unread=unread,
            summaries=frozenset(session.summaries),
            announced_again=frozenset({"instructions"}),
        ),
        write=partial(_write, source, model),
        uncut=lambda: request | {"contents": list(map(session.uncut, contents))},
        mend=partial(_part_from_context, source, messages) if is_joined else None,
    )


class _GeminiSession:
    """What the host holds after each record. If `whole`, only a rewind takes anything away."""

    def __init__(self, whole: bool) -> None:
        self._whole = whole
        self.messages: dict[str, Json] = {}
        self.stale: set[str] = set()
        """The replies whose usage counted messages that are gone."""
        self.summaries: set[str] = set()
        """Those that were passed over, if `whole`."""
        self._results: dict[str, list[Json]] = {}
        """By the id of their call, as they were first written."""

    def apply(self, record: Json) -> None:
        if isinstance(target := record.get("$rewindTo"), str):
            kept = takewhile(
                lambda id: id != target, self.messages if target in self.messages else ()
            )
            self.messages = {id: self.messages[id] for id in kept}
        elif patch := get(record, "$patch", dict):
            self._patch({} if self._whole else patch)
        elif get(record, "id", str):
            self._add([record])
        elif isinstance(get(record, "$set", dict).get("messages"), list):
            self._replace(objects(record["$set"], "messages"))
        elif "sessionId" in record:
            self._add(objects(record, "messages"))

    def uncut(self, content: Json) -> Json:
        def whole(part: Json) -> Json:
            earlier = (one for id in _answers([part]) for one in self._results.get(id, ()))
            return next((one for one in earlier if is_left_of(part, one)), part)

        return content | {"parts": list(map(whole, content["parts"]))}

    def _add(self, messages: list[Json]) -> None:
        self.messages |= {m["id"]: m for m in messages if get(m, "id", str)}
        for part in (part for message in messages for part in _parts(message.get("content"))):
            for id in filter(None, _answers([part])):
                self._results.setdefault(id, []).append(part)

    def _replace(self, messages: list[Json]) -> None:
        if not (self._whole and self.messages):
            self.stale.update(self.messages)
            self.messages = {}
            self._add(messages)
        elif summaries := [text for text in _texts(messages) if _COMPACTED.search(text)]:
            self.summaries.update(summaries)  # The rest are copies.
        else:
            self._add([m for m in messages if get(m, "id", str) not in self.messages])

    def _patch(self, patch: Json) -> None:
        for update in (patch, *objects(patch, "updates")):
            if message := self.messages.get(get(update, "id", str)):
                results = {get(call, "id", str): call for call in objects(update, "toolCalls")}
                calls = [
                    c | results.get(get(c, "id", str), {}) for c in objects(message, "toolCalls")
                ]
                self._add([message | update | {"toolCalls": calls}])
        for id in self._known(patch, "removeIds"):
            self.stale.update(self.messages)
            self.messages.pop(id, None)
        for id in self._known(patch, "orderIds"):
            self.messages[id] = self.messages.pop(id)

    def _known(self, patch: Json, key: str) -> list[str]:
        return [id for id in get(patch, key, list) if isinstance(id, str) and id in self.messages]


def _parts(content: Any) -> list[Json]:
    items = content if isinstance(content, list) else [content]
    return [item if isinstance(item, dict) else {"text": str(item)} for item in items if item]


def _texts(messages: list[Json]) -> list[str]:
    return [get(p, "text", str) for message in messages for p in _parts(message.get("content"))]


def _answers(parts: list[Json]) -> list[str]:
    """The ids of the calls that they answer."""
    return [get(p["functionResponse"], "id", str) for p in parts if "functionResponse" in p]


def _input(message: Json) -> list[Json]:
    parts = _parts(message.get("content"))
    return [part for part in parts if not get(part, "text", str).lstrip().startswith(_CONTEXT)]


def _is_command(messages: list[Json], at: int) -> bool:
    """One for the host. What the model answered was none, however it starts."""
    parts = _input(messages[at])
    if not parts or not get(parts[0], "text", str).lstrip().startswith(_COMMANDS):
        return False
    for index in range(at + 1, len(messages)):
        if messages[index].get("type") == "gemini":
            return False
        if messages[index].get("type") == "user" and _input(messages[index]):
            break
    return True


def _add_input(contents: list[Json], parts: list[Json]) -> None:
    """A reply's results go in one message."""
    if not parts:
        return
    if contents and _answers(parts) and _answers(contents[-1]["parts"]):
        contents[-1]["parts"] += parts
    else:
        contents.append({"role": "user", "parts": parts})


def _reply(message: Json) -> list[Json]:
    """Its content has the calls, or else they are only in `toolCalls`."""
    parts = _parts(message.get("content"))
    if any("functionCall" in part for part in parts):
        return parts
    return parts + [
        {"functionCall": {key: call[key] for key in ("id", "name", "args") if key in call}}
        for call in objects(message, "toolCalls")
    ]


def _results_only_in(reply: Json, messages: list[Json], after: int) -> Iterator[Json]:
    """A result is kept beside its call. It may also be in a message, or beside another call."""
    later = (messages[index] for index in range(after, len(messages)))
    inputs = takewhile(lambda message: message.get("type") != "gemini", later)
    answered = {id for message in inputs for id in _answers(_parts(message.get("content")))}
    for call in objects(reply, "toolCalls"):
        id, result = get(call, "id", str), call.get("result")
        if isinstance(result, str):
            answer = {"id": id, "name": call.get("name"), "response": {"output": result}}
            result = {"functionResponse": answer}
        if id not in answered:
            parts = [part for part in _parts(result) if answered.isdisjoint(_answers([part]))]
            answered.update(filter(None, _answers(parts)))
            yield from parts


def _usage(message: Json) -> Usage | None:
    prompt, output, thoughts, cached = (
        get(message.get("tokens"), key, int) for key in ("input", "output", "thoughts", "cached")
    )
    return Usage(prompt, output + thoughts, cached) if prompt > 0 else None


def _unread(source: Source, request: Json) -> tuple[str, ...]:
    """An older file's messages are replaced, and with them their ids, thoughts and notices."""
    if not isinstance(source.document, dict):
        return ()
    held = set(strings_in(request["contents"]))
    texts = dict.fromkeys(strings_in(source.document.get("messages")))
    return tuple(text for text in texts if text.strip() and text not in held)


def _is_joined(messages: list[Json]) -> bool:
    """Whether the first message is one with the context, as after the host has shortened any."""
    opening = "".join(_texts(messages[:1])).lstrip()
    return opening.startswith(_CONTEXT) and bool(_input(messages[0]))


def _part_from_context(source: Source, messages: list[Json]) -> bytes:
    joined, own, stamps = messages[0], _input(messages[0]), Stamps(source, "")
    context = [part for part in _parts(joined["content"]) if part not in own]
    first = {"id": stamps.uuid(), "timestamp": stamps.time(), "type": "user", "content": own}
    order = [message["id"] for message in (joined, first, *messages[1:])]
    patch = {"id": joined["id"], "content": context, "orderIds": order}
    return source.with_records([first, {"$patch": patch}])


def _write(source: Source, model: str, result: Compacted) -> bytes:
    if not result.report.compacted:
        return source.data
    stamps = Stamps(source, result.brief)
    messages = [
        {"id": stamps.uuid(), "timestamp": stamps.time(), "content": content["parts"]}
        | ({"type": "gemini", "model": model} if content["role"] == "model" else {"type": "user"})
        for content in [_SPACER, *result.request["contents"]]
    ]
    if isinstance(source.document, dict):
        return source.with_document(source.document | {"messages": messages})
    return source.with_records([{"$set": {"messages": messages}}])
