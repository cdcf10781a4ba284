"""Codex's rollout files, read as input items of the Responses API.

A compaction is a `compacted` record, and a token count so that Codex does not compact again.
"""

from functools import partial
from itertools import takewhile

from foldline.messages.message import Fault, Hints, Json, Usage
from foldline.transcripts.source import Source, get, objects
from foldline.transcripts.transcript import Compacted, Transcript
from foldline.transcripts.tree import Stamps

_OWN_RECORDS = frozenset({"session_meta", "response_item", "compacted"})
_NEVER_SENT = frozenset({"ghost_snapshot", "other"})


def recognises(source: Source) -> bool:
    return any(
        record.type in _OWN_RECORDS and "payload" in record.data for record in source.records
    )


def read(source: Source, whole: bool) -> Transcript:
    history = _CodexHistory()
    for record in source.records:
        kind, payload = record.type, get(record.data, "payload", dict)
        if kind == "event_msg":
            kind = get(payload, "type", str)
        if kind in _STEPS and not (whole and kind == "compacted"):
            history.now = get(record.data, "timestamp", str)
            _STEPS[kind](history, payload)
    return Transcript(
        request={**history.settings, "input": history.items},
        format="responses",
        kind="codex",
        hints=history.hints(tuple(source.faults)),
        write=partial(_write, source, history),
    )


class _CodexHistory:
    """What Codex holds in memory after each record."""

    def __init__(self) -> None:
        self.settings: Json = {}
        self.items: list[Json] = []
        self.counts: Json = {}
        self.now = ""
        """The time of the record that is being read."""
        self._context: dict[str, str] = {}
        """What Codex has told the model of its setting: the newest text with each first line."""
        self._told: list[tuple[str, Json]] = []
        self._turn: Json = {}
        self._times: list[str] = []
        self._summaries: set[str] = set()
        self._typed: list[int] = []
        self._usage: dict[int, Usage] = {}
        self._early: Usage | None = None
        self._unmeasured: int | None = None

    def hints(self, faults: tuple[Fault, ...]) -> Hints:
        return Hints(
            host="codex",
            usage=self._usage,
            times={i: time for i, time in enumerate(self._times) if time},
            injected=frozenset(text for item in self.items for text in _injected(item)),
            summaries=frozenset(self._summaries),
            faults=faults,
        )

    def session(self, payload: Json) -> None:
        if text := get(get(payload, "base_instructions", dict), "text", str):
            self.settings["instructions"] = text

    def told(self, items: list[Json]) -> list[tuple[str, Json]]:
        """The records that keep Codex from sending its context again, if `items` hold it."""
        held = "".join(text for item in items for text in _texts(item))
        is_held = all(text.strip() in held for text in self._context.values())
        return [*self._told, ("turn_context", self._turn)] if self._told and is_held else []

    def world(self, payload: Json) -> None:
        """It follows the items that tell it, and is whole or a change to the last."""
        context = takewhile(
            lambda i: i.get("role") == "developer" or _injected(i), reversed(self.items)
        )
        texts = [text for item in list(context)[::-1] for text in _texts(item)]
        self._context |= {text.partition("\n")[0]: text for text in texts}
        if payload.get("full"):
            self._told = [("world_state", payload)]
        elif self._told:
            self._told.append(("world_state", payload))

    def turn(self, payload: Json) -> None:
        self._unmeasured, self._turn = None, payload
        if model := get(payload, "model", str):
            self.settings["model"] = model

    def typed(self, event: Json) -> None:
        kinds = get(event, "type", str), get(get(event, "item", dict), "type", str)
        if ("user_message" in kinds or "UserMessage" in kinds) and self.items:
            self._typed.append(len(self.items) - 1)

    def item(self, item: Json) -> None:
        if not item or get(item, "type", str) in _NEVER_SENT:
            return
        last = len(self.items)
        self.items.append(item)
        self._times.append(self.now)
        if not _is_reply(item):
            return
        if last and _is_reply(self.items[-2]) and not self._early:
            self._early = self._usage.pop(last - 1, None)
        if self._early:
            self._usage[last], self._early, self._unmeasured = self._early, None, None
        else:
            self._unmeasured = last

    def count(self, payload: Json) -> None:
        """Older versions log a reply's usage before the reply, and all repeat it now and then."""
        counts, before = get(payload, "info", dict), self.counts
        self.counts = counts or before
        last = get(counts, "last_token_usage", dict)
        if counts == before or not get(last, "input_tokens", int):
            return
        keys = ("input_tokens", "output_tokens", "cached_input_tokens")
        usage = Usage(*(get(last, key, int) for key in keys))
        if self._unmeasured is None:
            self._early = usage
        else:
            self._usage[self._unmeasured], self._unmeasured = usage, None

    def compacted(self, payload: Json) -> None:
        summary = get(payload, "message", str)
        if isinstance(payload.get("replacement_history"), list):
            items = objects(payload, "replacement_history")
        else:
            items = [item for item in self.items if self._is_kept_by_codex(item)]
            content = [{"type": "input_text", "text": summary}]
            items.append({"type": "message", "role": "user", "content": content})
        items = [item for item in items if get(item, "type", str) not in _NEVER_SENT]
        self.items, self._times = items, self._times_of(items)
        self._summaries |= {summary} - {""}
        self._typed = [i for i, item in enumerate(self.items) if self._is_kept_by_codex(item)]
        self._usage, self._early, self._unmeasured, self._told = {}, None, None, []

    def rolled_back(self, payload: Json) -> None:
        turns = min(get(payload, "num_turns", int), len(self._typed))
        if turns > 0:
            del self.items[self._typed[-turns] :], self._typed[-turns:]
            del self._times[len(self.items) :]
            while self._usage and next(reversed(self._usage)) >= len(self.items):
                self._usage.popitem()
            self._early, self._unmeasured, self._told = None, None, []

    def _times_of(self, kept: list[Json]) -> list[str]:
        """The user's messages keep their times through a compaction, which keeps the newest."""
        times: dict[str, list[str]] = {}
        for item, time in zip(self.items, self._times, strict=True):
            if words := _words(item):
                times.setdefault(words, []).append(time)
        return [(times.get(_words(item)) or [""]).pop() for item in reversed(kept)][::-1]

    def _is_kept_by_codex(self, item: Json) -> bool:
        return item.get("role") == "user" and self._summaries.isdisjoint(_texts(item))


_STEPS = {
    "session_meta": _CodexHistory.session,
    "world_state": _CodexHistory.world,
    "turn_context": _CodexHistory.turn,
    "user_message": _CodexHistory.typed,
    "item_completed": _CodexHistory.typed,
    "response_item": _CodexHistory.item,
    "token_count": _CodexHistory.count,
    "compacted": _CodexHistory.compacted,
    "thread_rolled_back": _CodexHistory.rolled_back,
}


def _texts(item: Json) -> list[str]:
    return [get(block, "text", str) for block in objects(item, "content")]


def _words(item: Json) -> str:
    return "".join(_texts(item)) if item.get("role") == "user" else ""


def _is_reply(item: Json) -> bool:
    kind = get(item, "type", str)
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _injected(item: Json) -> list[str]:
    """Newer versions label each block, as in `user.text` or `environments.environment_context`."""
    labels = get(item, "internal_chat_message_metadata_passthrough", dict)
    blocks = zip(objects(item, "content"), get(labels, "content_item_kinds", list), strict=False)
    return [
        get(block, "text", str)
        for block, label in blocks
        if item.get("role") == "user" and str(label).partition(".")[0] not in ("user", "unknown")
    ]


def _write(source: Source, history: _CodexHistory, result: Compacted) -> bytes:
    if not result.report.compacted:
        return source.data
    replacement = {"message": result.brief, "replacement_history": result.request["input"]}
    steps = [("compacted", replacement), *history.told(result.request["input"])]
    if history.counts:
        # Left with its old count, Codex would compact again as soon as it resumes.
        size = dict.fromkeys(get(history.counts, "last_token_usage", dict), 0)
        size["total_tokens"] = result.report.tokens_after
        counts = {**history.counts, "last_token_usage": size}
        steps.append(("event_msg", {"type": "token_count", "info": counts}))
    steps.append(("event_msg", {"type": "context_compacted"}))
    stamps, last = Stamps(source, result.brief), source.records[-1].data
    records = []
    for ordinal, (kind, payload) in enumerate(steps, get(last, "ordinal", int) + 1):
        numbered = {"ordinal": ordinal} if "ordinal" in last else {}
        records.append({"timestamp": stamps.time(), **numbered, "type": kind, "payload": payload})
    return source.with_records(records)
