"""From rows to messages: one reply is many rows, and so are its results.

A file lacks the headings of its attachments, so foldline words them itself.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from foldline.messages.message import Json, Usage
from foldline.messages.values import as_blocks
from foldline.providers import FORMATS
from foldline.transcripts.claude_code.branch import (
    answered_calls,
    blocks,
    calls,
    is_boundary,
    reply_id,
)
from foldline.transcripts.source import Record, get, objects

_REFUSAL = "The user doesn't want to proceed with this tool use."
_BEFORE_WORDS = "the user said:"
_COPYING = timedelta(seconds=5)
"""Copies are stamped a millisecond apart, from their boundary on."""


@dataclass(eq=False)
class SessionMessage:
    """One message, and the rows that it is made of."""

    role: Literal["user", "assistant"]
    content: str | list[Json] = ""
    rows: list[Record] = field(default_factory=list)
    injected: bool = False
    summary: bool = False
    model: str = ""
    usage: Usage | None = None
    answers: dict[str, str] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        return [get(block, "text", str) for block in as_blocks(self.content) if "text" in block]

    def add(self, row: Record) -> None:
        if not isinstance(self.content, list):
            self.content = []
        self.content += as_blocks(_content(row))
        self.rows.append(row)


def turns_of(rows: Iterable[Record]) -> list[SessionMessage]:
    turns: list[SessionMessage] = []
    replies: dict[str, int] = {}
    callers: dict[str, int] = {}
    for row in rows:
        if row.type == "assistant" and not row.data.get("isApiErrorMessage"):
            if not reply_id(row) or reply_id(row) not in replies:
                # Results belong right after their reply, whatever was logged in between.
                replies[reply_id(row)] = len(turns)
                turns += SessionMessage("assistant"), SessionMessage("user")
            _add_piece(turns[replies[reply_id(row)]], row)
            callers.update(dict.fromkeys(calls(row), replies[reply_id(row)]))
        elif places := [callers[call] for call in answered_calls(row) if call in callers]:
            _add_results(turns[max(places) + 1], row)
        elif content := _content(row):
            summary = bool(row.data.get("isCompactSummary"))
            turns.append(SessionMessage("user", content, [row], _is_injected(row), summary))
    for turn in turns:
        if len(turn.rows) > 1 and isinstance(turn.content, list):
            turn.content.sort(key=lambda block: block.get("type") != "tool_result")
    return [turn for turn in turns if turn.rows]


def times_of(turns: Sequence[SessionMessage], records: Iterable[Record]) -> dict[int, str]:
    """Of the user's turns. A row that a compaction copied has the time of its original."""
    times: dict[Record, str] = {}
    by_content: dict[str, str] = {}
    compacted = datetime.min.replace(tzinfo=UTC)
    for row in records:
        stamp = get(row.data, "timestamp", str)
        with suppress(ValueError, TypeError):
            if is_boundary(row):
                compacted = datetime.fromisoformat(stamp)
            elif row.type in ("user", "attachment"):
                content = repr(answered_calls(row) or _content(row))
                if abs(datetime.fromisoformat(stamp) - compacted) < _COPYING:
                    stamp = by_content.get(content, stamp)
                times[row] = by_content[content] = stamp
    return {i: times[turn.rows[0]] for i, turn in enumerate(turns) if turn.rows[0] in times}


def _add_results(results: SessionMessage, row: Record) -> None:
    results.add(row)
    if words := _users_words(row):
        results.answers[answered_calls(row)[0]] = words


def _add_piece(reply: SessionMessage, row: Record) -> None:
    reply.add(row)
    message = get(row.data, "message", dict)
    if message.get("model") != "<synthetic>":
        reply.model = get(message, "model", str)
    usage = FORMATS["anthropic"].usage(message)
    if usage and usage.input:
        reply.usage = usage


def _content(row: Record) -> str | list[Json]:
    if row.type == "attachment":
        return shown(get(row.data, "attachment", dict))
    if row.data.get("subtype") == "local_command":
        return get(row.data, "content", str)
    if row.type not in ("user", "assistant") or row.data.get("isApiErrorMessage"):
        return ""
    message = get(row.data, "message", dict)
    return get(message, "content", str) or objects(message, "content")


def _is_injected(row: Record) -> bool:
    flags = row.data
    if row.type == "attachment":
        flags = get(row.data, "attachment", dict)
        if flags.get("type") != "queued_command" or flags.get("commandMode", "prompt") != "prompt":
            return True
    return bool(flags.get("isMeta")) or get(flags, "origin", dict).get("kind", "human") != "human"


def _users_words(row: Record) -> str:
    """Answers to the question tool, and what the user typed on refusing a call.

    The host's own `toolUseResult` vouches for them. A tool's output alone could be imitating.
    """
    outcome = row.data.get("toolUseResult")
    if get(outcome, "questions", list):
        answers = get(outcome, "answers", dict).items()
        return "\n".join(f"{question} {answer}" for question, answer in answers)
    failed = any(block.get("is_error") for block in blocks(row, "tool_result"))
    if failed and isinstance(outcome, str) and outcome.removeprefix("Error: ").startswith(_REFUSAL):
        return outcome.partition(_BEFORE_WORDS)[2].strip()
    return ""


# By the kind of attachment: a heading, and the field that holds its text or its lines.
# Kinds that are not listed never reach the model.
_LISTINGS = {
    "skill_listing": ("The following skills are available for use with the Skill tool:", "content"),
    "agent_listing_delta": ("Available agent types for the Agent tool:", "addedLines"),
    "deferred_tools_delta": (
        "The following deferred tools are now available via ToolSearch:",
        "addedLines",
    ),
    "mcp_instructions_delta": ("# MCP Server Instructions", "addedBlocks"),
    "hook_additional_context": ("Additional context from a hook:", "content"),
    "edited_text_file": ("{filename} was modified outside this conversation:", "snippet"),
    "plan_file_reference": ("The plan in {filename}:", "planContent"),
    "nested_memory": ("Contents of {filename}:", "content"),
    "file": ("Contents of {filename}:", "content"),
}


def shown(attachment: Json) -> str | list[Json]:
    """The content of the user message that it becomes; empty if there is none."""
    kind = get(attachment, "type", str)
    if kind == "queued_command":
        return get(attachment, "prompt", str) or objects(attachment, "prompt")
    if kind == "invoked_skills":
        return [{"type": "text", "text": _skill(skill)} for skill in objects(attachment, "skills")]
    heading, key = _LISTINGS.get(kind, ("", ""))
    text = _text(attachment.get(key))
    if not text:
        return ""
    path = next(filter(None, (get(attachment, key, str) for key in _PATH_KEYS)), "a file")
    return f"<system-reminder>\n{heading.format(filename=path)}\n\n{text}\n</system-reminder>"


_PATH_KEYS = ("filename", "path", "planFilePath")


def _skill(skill: Json) -> str:
    content = get(skill, "content", str)
    opening = "Base directory for this skill:"
    return content if content.startswith(opening) else f"{opening} {skill.get('name')}\n\n{content}"


def _text(value: object) -> str:
    if isinstance(value, dict):
        return _text(value.get("file", value.get("content")))
    if isinstance(value, list):
        return "\n".join(line for line in value if isinstance(line, str))
    return value if isinstance(value, str) else ""
