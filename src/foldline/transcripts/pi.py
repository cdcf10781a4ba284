"""Session files of pi and OpenClaw, and OpenClaw's exported trajectory, read as pi messages.

All three versions of the file are read. A compaction is a `compaction` entry, or with `--from` a
`branch_summary`. It points at the kept messages, unless one was shortened or lies on a broken line;
then copies with zero usage are appended. Where the brief cannot open the context, a note does.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from foldline.brief import SPACER
from foldline.messages.message import Hints, Json, Usage
from foldline.providers import FORMATS
from foldline.transcripts.source import Record, Source, get, objects
from foldline.transcripts.transcript import Compacted, Transcript
from foldline.transcripts.tree import Stamps, Tree, intact

# Entries that pi shows as messages: the role, and the fields that carry over.
AS_MESSAGE = {
    "compaction": ("compactionSummary", ("summary", "tokensBefore")),
    "branch_summary": ("branchSummary", ("summary", "fromId")),
    "custom_message": ("custom", ("customType", "content", "display", "details")),
}
_CUTS = ("compaction", "reset")
_EDITABLE = ("user", "assistant", "toolResult", "custom")


@dataclass(frozen=True)
class Session:
    branch: list[Record]
    context: list[tuple[Record, Json]]
    """Each message that would be sent, beside its entry."""
    fresh: set[Record]
    """The entries after the last rewrite of the context."""
    model: str
    linked: bool
    """Entries have ids. In the first version of the format they are known by their place."""


def read_session(source: Source, leaf: str, whole: bool) -> Session:
    entries = [record for record in source.records if record.type != "session"]
    linked = any("id" in entry.data for entry in entries)
    branch = _active_branch(source, entries, leaf) if linked else entries
    sent = (
        [e for e in branch if e.type not in _CUTS] if whole else _after_compaction(source, branch)
    )
    edits = {
        get(entry.data, "targetId", str): entry.data
        for entry in sent
        if entry.type == "context_edit" and not whole
    }
    context = [
        (entry, edited)
        for entry in sent
        for message in _messages(entry)
        if (edited := _edited(message, edits.get(get(entry.data, "id", str))))
    ]
    rewrites = [i for i, entry in enumerate(branch) if entry.type in (*_CUTS, "context_edit")]
    fresh = set(branch if whole else branch[max(rewrites, default=0) :])
    return Session(branch, context, fresh, _model(branch), linked)


def readable(source: Source) -> list[Record]:
    """The records that the first version's `firstKeptEntryIndex` counts."""
    return [record for record in source.records if not record.damaged]


def _active_branch(source: Source, entries: list[Record], chosen: str) -> list[Record]:
    tree = Tree(source)
    leaf = ""
    for entry in entries:
        if name := get(entry.data, "id", str):
            # OpenClaw moves the leaf with an entry that points at it, and logs some aside.
            link = "targetId" if entry.type == "leaf" else "parentId"
            tree.add(name, get(entry.data, link, str) if link in entry.data else leaf, entry)
            if entry.type == "leaf" or entry.data.get("appendMode") != "side":
                leaf = name
    return [tree.records[name] for name in tree.branch(chosen if chosen in tree.records else leaf)]


def _after_compaction(source: Source, branch: list[Record]) -> list[Record]:
    """The last compaction, the entries that it kept, and what followed it."""
    at = max((i for i, entry in enumerate(branch) if entry.type in _CUTS), default=None)
    if at is None:
        return branch
    cut = branch[at].data
    index = cut.get("firstKeptEntryIndex")
    if isinstance(index, int) and index >= 0:
        named = readable(source)[index : index + 1]
    else:
        name = get(cut, "firstKeptEntryId", str)
        named = [entry for entry in branch if name and entry.data.get("id") == name]
    first = next((i for i, entry in enumerate(branch[:at]) if entry in named), at)
    kept = [
        entry
        for entry in branch[first:at]
        if entry.type not in _CUTS and get(entry.data, "message", dict).get("role") != "system"
    ]
    return [branch[at], *kept, *branch[at + 1 :]]


def _messages(entry: Record) -> list[Json]:
    if entry.type in AS_MESSAGE:
        role, keys = AS_MESSAGE[entry.type]
        fields = {key: entry.data[key] for key in keys if key in entry.data}
        message = {"role": role, **fields, "timestamp": _milliseconds(entry)}
        system = get(entry.data, "systemMessage", dict)
        return [{**system, "role": "system"}, message] if system else [message]
    message = get(entry.data, "message", dict)
    if (
        entry.type != "message"
        or not get(message, "role", str)
        or message.get("excludeFromContext")
    ):
        return []
    return [{**message, "role": "custom"} if message["role"] == "hookMessage" else message]


def _edited(message: Json, edit: Json | None) -> Json | None:
    if edit is None:
        return message
    if edit.get("replacement") is None:
        return None
    if message["role"] not in _EDITABLE:
        return message
    content = get(edit, "replacement", dict).get("content", "")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {**message, "content": blocks}


def _milliseconds(entry: Record) -> int:
    with suppress(ValueError):
        time = datetime.fromisoformat(get(entry.data, "timestamp", str))
        return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
    return 0


def _model(branch: list[Record]) -> str:
    for entry in reversed(branch):
        message = get(entry.data, "message", dict)
        # OpenClaw logs its own deliveries as replies from a model that does not exist.
        replied = "" if message.get("provider") == "openclaw" else get(message, "model", str)
        if model := get(entry.data, "modelId", str) or replied:
            return model
    return ""


def recognises(source: Source) -> bool:
    return _is_export(source.document) or any(
        "role" not in record.data
        and (record.type == "session" or (record.type == "message" and "message" in record.data))
        for record in source.records
    )


def read(source: Source, whole: bool) -> Transcript:
    export: Json = source.document if _is_export(source.document) else {}
    if export:
        source.records = [Record(entry, 1) for entry in objects(export, "entries")]
    source.note_messages_outside("message")
    session = read_session(source, get(export, "leafId", str), whole)
    messages = [message for _, message in session.context]

    def write(result: Compacted) -> bytes:
        if not result.report.compacted:
            return source.data
        entries = new_entries(source, session, result)
        if not export:
            return source.with_records(entries)
        grown = {"leafId": entries[-1].get("id"), "entries": [*export["entries"], *entries]}
        return source.with_document(export | grown)

    summaries = [get(m, "summary", str) for m in messages if m["role"].endswith("Summary")]
    return Transcript(
        request={"model": session.model, "messages": messages}
        if session.model
        else {"messages": messages},
        format="pi",
        kind="openclaw-trajectory" if export else "pi",
        hints=Hints(
            host="openclaw" if export else "pi",
            usage=_usage(session),
            summaries=frozenset(summaries),
            verbatim=True,
            faults=tuple(source.faults),
        ),
        write=write,
    )


def _is_export(document: object) -> bool:
    keys = document.keys() if isinstance(document, dict) else set()
    return "entries" in keys and not keys.isdisjoint({"header", "leafId"})


def _usage(session: Session) -> dict[int, Usage]:
    return {
        index: usage
        for index, (entry, message) in enumerate(session.context)
        if message["role"] == "assistant"
        and entry in session.fresh
        and message.get("stopReason") not in ("aborted", "error")
        and (usage := FORMATS["pi"].usage(message))
        and usage.input
    }


_AS_ENTRY = {
    role: (kind, keys) for kind, (role, keys) in AS_MESSAGE.items() if kind != "compaction"
}


def new_entries(source: Source, session: Session, result: Compacted) -> list[Json]:
    chain = _NewEntries(session, Stamps(source, result.brief))
    messages = _compacted_messages(session, result)
    if fork := _fork(session, result):
        chain.parent = fork
        return [chain.add(_entry(message)) for message in messages[result.brief_at :]]
    spoken = [message for message in messages if message["role"] != "system"]
    summary = (
        spoken.pop(0).get("summary", "") if spoken[0]["role"] == "compactionSummary" else SPACER
    )
    if first := _first_kept(session, result):
        copies, name, index = [], first.data.get("id"), readable(source).index(first)
    else:
        copies = [chain.add(_entry(message)) for message in spoken]
        name, index = copies[0].get("id") if copies else None, len(readable(source))
    compaction = chain.add(_compaction(summary, session, result))
    if session.linked:
        compaction["firstKeptEntryId"] = name or compaction["id"]
    else:
        compaction["firstKeptEntryIndex"] = index
    return [*copies, compaction]


def _compaction(summary: str, session: Session, result: Compacted) -> Json:
    entry = {"type": "compaction", "summary": summary, "tokensBefore": result.report.tokens_before}
    system = _system_message(m for _, m in session.context if m["role"] == "system")
    return {**entry, "fromHook": True, **({"systemMessage": system} if system else {})}


class _NewEntries:
    """New entries, each the child of the one before."""

    def __init__(self, session: Session, stamps: Stamps) -> None:
        self.parent = next(
            (e.data.get("id") for e in reversed(session.branch) if not e.damaged), None
        )
        self._linked = session.linked
        self._stamps = stamps

    def add(self, fields: Json) -> Json:
        name = self._stamps.uuid()[:8]
        links = {"id": name, "parentId": self.parent} if self._linked else {}
        self.parent = name
        return {"type": fields["type"], **links, "timestamp": self._stamps.time(), **fields}


def _compacted_messages(session: Session, result: Compacted) -> list[Json]:
    """The compacted conversation, with the brief in the role that pi has for its place."""
    messages = list(result.request["messages"])
    if result.brief_at is not None:
        role = "compactionSummary" if _opens(result) else "branchSummary"
        left = session.branch[-1].data.get("id", "root")
        messages[result.brief_at] = {"role": role, "summary": result.brief, "fromId": left}
    return messages


def _opens(result: Compacted) -> bool:
    """Whether the brief comes first, system messages aside."""
    before = result.request["messages"][: result.brief_at]
    return result.brief_at is not None and all(message["role"] == "system" for message in before)


def _first_kept(session: Session, result: Compacted) -> Record | None:
    """The entry to point at, if pi will make the kept messages from it and what follows."""
    after = session.context[result.report.folded[1] :]
    kept = [entry for entry, message in after if message["role"] != "system"]
    if not kept or result.report.shortened or not _opens(result):
        return None
    return kept[0] if intact(session.branch[session.branch.index(kept[0]) :]) else None


def _fork(session: Session, result: Compacted) -> str:
    """The entry to branch from, when the start of the conversation stays as it is.

    A compaction always comes first, so a later brief is the summary of an abandoned branch.
    """
    if result.brief_at is None or _opens(result) or not session.linked:
        return ""
    start = result.report.folded[0]
    last_kept, first_folded = session.context[start - 1][0], session.context[start][0]
    untouched = min(result.report.shortened, default=start) >= start
    # A branch from before an edit or a compaction would undo that.
    sound = {last_kept, first_folded} <= session.fresh and intact(session.branch)
    return get(last_kept.data, "id", str) if untouched and sound else ""


def _entry(message: Json) -> Json:
    if message["role"] in _AS_ENTRY:
        kind, keys = _AS_ENTRY[message["role"]]
        return {"type": kind, **{key: message[key] for key in keys if key in message}}
    if "usage" in message:
        # A copy cost nothing, and pi must not take the old size for the present one.
        message = {**message, "usage": _zeroed(message["usage"])}
    return {"type": "message", "message": message}


def _zeroed(figures: object) -> object:
    if isinstance(figures, dict):
        return {key: _zeroed(value) for key, value in figures.items()}
    return 0 if isinstance(figures, int | float) else figures


def _system_message(messages: Iterable[Json]) -> Json:
    """The prompt and the tools as they stand now: pi drops system messages before a compaction."""
    texts: list[str] = []
    sections: Json = {}
    tools: Json = {}
    snapshot: Json = {}
    for message in messages:
        snapshot = {"role": "system", "timestamp": message.get("timestamp", 0)}
        blocks = [get(block, "text", str) for block in objects(message, "content")]
        texts += filter(None, [get(message, "content", str), *blocks])
        sections |= get(message, "sections", dict)
        for tool in objects(message, "toolsRemoved"):
            tools.pop(get(tool, "name", str), None)
        tools |= {get(tool, "name", str): tool for tool in objects(message, "toolsAdded")}
    state = {
        "sections": {name: text for name, text in sections.items() if text is not None},
        "toolsAdded": list(tools.values()),
    }
    present = {key: value for key, value in state.items() if value}
    return snapshot and {**snapshot, "content": "\n\n".join(texts), **present}
