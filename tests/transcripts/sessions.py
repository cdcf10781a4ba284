"""Builds made-up session files, record by record."""

import json

from foldline.providers import read_messages
from foldline.transcripts import read_transcript
from tests.support.conversations import long_session

TIME = "2026-03-01T10:00:00.000Z"


def lines(records):
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return text.encode(errors="backslashreplace")


def said(transcript):
    """Each message as its text, or the ids of its calls and results."""
    return [
        " ".join([m.text, *(c.id for c in m.calls), *(r.call_id for r in m.results)]).strip()
        for m in read_messages(transcript.request, transcript.format)
    ]


def text(words):
    return {"type": "text", "text": words}


class Log:
    def __init__(self, *records):
        self.records = list(records)
        self.last = None

    @property
    def data(self):
        return lines(self.records)

    def read(self, **options):
        return read_transcript(self.data, **options)


class ClaudeLog(Log):
    """A row's uuid is its name. Its parent is the row before, unless one is given."""

    def row(self, name, kind, parent=..., **fields):
        links = {"uuid": name, "parentUuid": self.last if parent is ... else parent}
        envelope = {"sessionId": "s1", "cwd": "/app", "isSidechain": False, "timestamp": TIME}
        self.records.append({**links, **envelope, "type": kind, **fields})
        self.last = name
        return self

    def user(self, name, content=None, **fields):
        return self.row(
            name, "user", message={"role": "user", "content": content or name}, **fields
        )

    def reply(self, name, *blocks, id=None, tokens=100, **fields):
        usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 5}
        message = {"id": id or f"msg_{name}", "role": "assistant", "model": "claude-opus-4-5"}
        message |= {"content": list(blocks) or [text(name)], "usage": usage}
        return self.row(name, "assistant", message=message, **fields)

    def call(self, name, **fields):
        block = {"type": "tool_use", "id": name, "name": "Read", "input": {}}
        return self.reply(name, block, **fields)

    def result(self, call, content="ok", failed=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": failed}
        return self.user(f"after-{call}", [block], **fields)

    def compaction(self, summary, **metadata):
        fields = {"logicalParentUuid": self.last, "compactMetadata": metadata}
        self.row(f"before-{summary}", "system", None, subtype="compact_boundary", **fields)
        return self.user(summary, isCompactSummary=True)


class PiLog(Log):
    def __init__(self, version=3):
        header = {"type": "session", "id": "s1", "timestamp": TIME, "cwd": "/"}
        super().__init__(header | {"version": version} if version > 1 else header)
        self.linked = version > 1

    def entry(self, name, kind, parent=..., **fields):
        links = {"id": name, "parentId": self.last if parent is ... else parent}
        self.records.append({"type": kind, **(links if self.linked else {}), **fields})
        self.records[-1]["timestamp"], self.last = TIME, name
        return self

    def user(self, name, **fields):
        return self.entry(name, "message", message={"role": "user", "content": name}, **fields)

    def reply(self, name, tokens=100, **fields):
        message = {"role": "assistant", "content": [text(name)], "model": "gpt-5"}
        message |= {"stopReason": "stop", "usage": {"input": tokens, "output": 5}}
        return self.entry(name, "message", message=message, **fields)

    def compaction(self, summary, **fields):
        return self.entry(summary, "compaction", summary=summary, tokensBefore=1, **fields)


class CodexLog(Log):
    def __init__(self):
        super().__init__()
        self.record("session_meta", id="s1", base_instructions={"text": "Be brief."})
        self.record("turn_context", model="gpt-5")

    def record(self, kind, **payload):
        self.records.append({"timestamp": TIME, "type": kind, "payload": payload})
        return self

    def user(self, words):
        self.record("response_item", **item("user", words))
        return self.record("event_msg", type="user_message", message=words)

    def reply(self, words):
        return self.record("response_item", **item("assistant", words))

    def count(self, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
        return self.record("event_msg", type="token_count", info={"last_token_usage": usage})


def item(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": words}]}


def claude_file(messages):
    log = ClaudeLog()
    for index, message in enumerate(messages):
        content = message["content"]
        if isinstance(content, str):
            log.user(f"row-{index}", content)
        for number, block in enumerate(content if isinstance(content, list) else ()):
            if message["role"] == "user":
                log.user(f"row-{index}-{number}", [block])
            else:
                log.reply(f"row-{index}-{number}", block, id=f"msg_{index}", tokens=10)
                del log.records[-1]["message"]["usage"]
    return log.data


def pi_file(messages, version=3):
    log = PiLog(version)
    for index, message in enumerate(messages):
        log.entry(f"{index:08x}", "message", message=message)
    return log.data


def trajectory_file(messages):
    header, *entries = map(json.loads, pi_file(messages).splitlines())
    export = {"header": header, "leafId": entries[-1]["id"], "entries": entries}
    return json.dumps(export, indent=2).encode()


def codex_file(messages):
    log = CodexLog()
    for message in messages:
        log.record("response_item", **message)
    return log.data


def opencode_file(messages):
    blocks = [
        m["content"] if isinstance(m["content"], list) else [text(m["content"])] for m in messages
    ]
    results = {b.get("tool_use_id"): b.get("content") for each in blocks for b in each}

    def part(block):
        if block["type"] != "tool_use":
            return block
        state = {"status": "completed", "input": block["input"], "output": results[block["id"]]}
        return {"type": "tool", "tool": block["name"], "callID": block["id"], "state": state}

    rows = [
        {
            "info": {"id": f"msg_{n}", "role": message["role"], "time": {"created": n}},
            "parts": parts,
        }
        for n, message in enumerate(messages)
        if (parts := [part(block) for block in blocks[n] if block["type"] != "tool_result"])
    ]
    info = {"id": "ses_1", "directory": "."}
    return json.dumps({"info": info, "messages": rows}, indent=2).encode()


# Each kind of file: the format of its messages, and how it is made from them.
FILES = {
    "request": ("chat", lambda messages: json.dumps({"messages": messages}, indent=2).encode()),
    "list": ("responses", lambda messages: json.dumps(messages).encode()),
    "lines": ("anthropic", lines),
    "claude-code": ("anthropic", claude_file),
    "codex": ("responses", codex_file),
    "opencode": ("anthropic", opencode_file),
    "pi": ("pi", pi_file),
    "pi-1": ("pi", lambda messages: pi_file(messages, version=1)),
    "openclaw-trajectory": ("pi", trajectory_file),
}
SESSIONS = ("claude-code", "codex", "pi", "pi-1")


def long_file(kind, tokens=12_000, **shape):
    api, make = FILES[kind]
    return make(long_session(api, tokens, **shape).messages)


def collapsed(text):
    """An old result as Gemini CLI leaves it."""
    start = text.encode()[:2_048].decode(errors="ignore")
    gone = f"{len(text.encode()) - len(start.encode())} bytes omitted to conserve memory"
    ending = f"\n... [Tool output collapsed from previous turn: {gone}] ..."
    return text if start == text else start + ending
