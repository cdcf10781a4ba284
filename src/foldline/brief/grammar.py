"""How a brief is written down and read back.

    <foldline-brief v=2 id=... at=0>
    one line of introduction
    ## a heading
    <tag field=value other="a JSON string">
    any text, unescaped
    </tag>
    <user>
    #1 a message of the user's
    #2~74(field=value) …an excerpt, with the grades of its sentences
    </user>
    </foldline-brief>

Nothing is escaped. Instead, if any quoted text holds one of our tags, every real tag gets a mark
(`<user-1>`) that no quoted text has. A reader knows no list of tags, so it gets past the blocks of
a part that is newer than itself.

The user's messages are many and short, so they share one tag and each has a label. One that could
be misread in that form has a tag of its own, `<user n=3>`, as all had in version 1. A `user` tag
closes the one before it.

In the header, `id` is the fingerprint that leads back to the boundary, `at` counts the replies
before the brief, and `messages` the user's that it covers. `conversation` and `recall` are added
only if the agent has recall, so that otherwise the same input gives the same output.

After `~`, one digit grades each kept sentence. A label's fields are `by` and `on` (the speaker and
the day, in UTC for Unix times and session rows), `answering`, `attached` and `standing`. The other
tags are `pin`, `model-summary`, `approved-plan`, `digest`, `ledger`, `announcement`,
`restored-skill` and `restored-file`.

A brief counts only in a host's compaction record, or in a user message with exactly `at` replies
before it. It must open the text, or directly follow the host's own. Elsewhere it is ordinary text.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, pairwise

from msgspec import Struct

from foldline.brief.tables import WORDING
from foldline.messages.tokens import Meter

VERSIONS = ("1", "2")
"""All are read. The last is written."""
GAP = "[…] "
"""Stands where sentences were left out."""
HEADING = "##"
ENGINE_PREFIX = "[foldline:"
SPACER = f"{ENGINE_PREFIX} the conversation follows]"
"""Written where a host needs something to stand before the first message."""
_ROOT = "foldline-brief"
_TAG = r"[a-z]++(?:-[a-z]++)*+"
_BARE = r"[\w./@:+-]++"
_FIELD = rf' ([a-z]++)=({_BARE}|"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*+")'
_FIELDS = rf"(?P<fields>(?:{_FIELD})*+)"
_OPENING = re.compile(rf"<{_ROOT}(?P<mark>(?:-\d{{1,9}})?){_FIELDS}>\n(?P<introduction>[^\n]*+)")
_LABEL = re.compile(
    rf"\n#(?P<n>[0-9]++)(?:~(?P<excerpt>[0-9]++))?(?:\((?P<fields>(?: ?{_FIELD[1:]})++)\))? "
)
_DIGITS = re.compile("[0-9]+")
_EDGE = "…"
"""A gap at either end of a labelled excerpt."""
_LONGEST_WRAPPER = 1_000
_SAYS = WORDING["header"]


class Identity(Struct, frozen=True):
    """What the header of a brief says about it."""

    fingerprint: str
    at: int = 0
    """The number of model replies before the brief."""
    conversation: str = ""
    recall_tool: str = ""
    """Set, with `conversation`, only when the agent really has recall."""


class Block(Struct, frozen=True):
    tag: str
    body: str
    fields: Mapping[str, str] = {}


class Document(Struct, frozen=True):
    """A brief as it was read back."""

    fields: Mapping[str, str]
    introduction: str
    blocks: list[Block]
    """The headings too."""
    before: str
    after: str
    complete: bool
    """False when its end was cut off, or something in it is not of the grammar."""


def _mark_for(blocks: Sequence[Block], tags: Iterable[str]) -> str:
    """What sets the real tags apart from any in the quoted text."""
    ours = "|".join({_ROOT, *tags, *(block.tag for block in blocks)} - {HEADING})
    quoted = "\n".join(text for block in blocks for text in (block.body, *block.fields.values()))
    taken = set(re.findall(rf"</?(?:{ours})(?:-(\d+))?\b", quoted, re.IGNORECASE))
    return next(f"-{n}" for n in count(1) if str(n) not in taken) if taken else ""


def weigh(blocks: Iterable[Block], meter: Meter) -> int:
    """The tokens that `blocks` add to a brief."""
    written = (_labelled(b) or _written(b, "", closed=b.tag != "user") for b in blocks)
    return meter.text("".join(text + "\n" for text in written))


def parse(text: str) -> Document | None:
    """The brief at the start of `text`, or just after a host's own sentence."""
    start = text.find(f"<{_ROOT}", 0, _LONGEST_WRAPPER)
    opening = _OPENING.match(text, start) if start >= 0 else None
    if not opening or text.startswith(ENGINE_PREFIX):
        return None
    fields = _read_fields(opening["fields"])
    if fields.get("v") not in VERSIONS:
        return None
    blocks, end = _read_blocks(text, opening.end(), opening["mark"])
    before, after = text[:start], text[end:] if end else ""
    return Document(fields, opening["introduction"], blocks, before, after, complete=bool(end))


def _read_blocks(text: str, position: int, mark: str) -> tuple[list[Block], int]:
    """The blocks up to the first fault, and where the brief ends if there is none."""
    tags = re.compile(rf"\n<(?P<closes>/?)(?P<tag>{_TAG}){mark}{_FIELDS}>")
    blocks: list[Block] = []
    opened: re.Match[str] | None = None
    for found in tags.finditer(text, position):
        if opened and found["tag"] not in (opened["tag"], _ROOT):
            continue  # quoted markup
        between = text[position : found.start()]
        if opened:
            if found["tag"] == _ROOT:
                break
            blocks += _read_tag(opened, between)
        elif not all(line.startswith(HEADING) for line in between.split("\n")[1:]):
            break
        else:
            blocks += [Block(HEADING, line[len(HEADING) + 1 :]) for line in between.split("\n")[1:]]
            if found["tag"] == _ROOT:
                return blocks, found.end() if found["closes"] else 0
        opened, position = None if found["closes"] else found, found.end()
    # Of a tag that was cut off, only the last message is incomplete.
    return blocks + (_read_tag(opened, text[position:])[:-1] if opened else []), 0


def _read_tag(opened: re.Match[str], text: str) -> list[Block]:
    """`text` starts with the line break after the tag."""
    if opened["tag"] == "user" and not opened["fields"] and _LABEL.match(text):
        return _read_labelled(text)
    return [Block(opened["tag"], text[1:], _read_fields(opened["fields"]))]


def _read_labelled(text: str) -> list[Block]:
    labels = list(_LABEL.finditer(text))
    ends = [*(label.start() for label in labels[1:]), len(text)]
    blocks = []
    for label, end in zip(labels, ends, strict=False):
        body = text[label.end() : end]
        fields = {"n": label["n"], **_read_fields(f" {label['fields'] or ''}")}
        if label["excerpt"]:
            fields["excerpt"] = label["excerpt"]
            body = GAP + body[1:] if body.startswith(_EDGE) else body
            body = f"{body[:-1]} {GAP.strip()}" if body.endswith(_EDGE) else body
        blocks.append(Block("user", body, fields))
    return blocks


def _read_fields(text: str) -> dict[str, str]:
    pairs = re.findall(_FIELD, text)
    return {name: json.loads(value) if value[0] == '"' else value for name, value in pairs}


def _labelled(block: Block) -> str:
    """A message of the user's in the short form. Empty unless that reads back as the same block."""
    if block.tag != "user":
        return ""
    body, given = block.body, {name: value for name, value in block.fields.items() if value}
    if given.keys() == {"n"} and _DIGITS.fullmatch(given["n"]) and "\n#" not in body:
        return f"#{given['n']} {body}"  # The usual case, which needs no reading back.
    others = dict(given)
    label = f"#{others.pop('n', '')}"
    if grades := others.pop("excerpt", ""):
        label += f"~{grades}"
        body = _EDGE + body.removeprefix(GAP) if body.startswith(GAP) else body
        start = body.removesuffix(f" {GAP.strip()}")
        body = body if start == body else start + _EDGE
    line = f"{label}({_fields(others)[1:]}) {body}" if others else f"{label} {body}"
    return line if _read_labelled(f"\n{line}") == [Block("user", block.body, given)] else ""


def _lines(blocks: Sequence[Block], mark: str) -> Iterator[str]:
    sharing = False
    for block, following in pairwise([*blocks, Block("", "")]):
        line = _labelled(block)
        if line and not sharing:
            yield f"<user{mark}>"
        yield line or _written(block, mark, closed=block.tag != "user")
        sharing = bool(line) and following.tag == "user"
        if block.tag == "user" != following.tag:
            yield f"</user{mark}>"


def _written(block: Block, mark: str, *, closed: bool) -> str:
    if block.tag == HEADING:
        return f"{HEADING} {block.body}"
    ending = f"\n</{block.tag}{mark}>" if closed else ""
    return f"{_opening(block.tag + mark, block.fields)}\n{block.body}{ending}"


def _opening(tag: str, fields: Mapping[str, str]) -> str:
    return f"<{tag}{_fields(fields)}>"


def _fields(fields: Mapping[str, str]) -> str:
    return "".join(f" {name}={_value(value)}" for name, value in fields.items() if value)


def _value(value: str) -> str:
    bare = value.isalnum() or re.fullmatch(_BARE, value)
    return value if bare else json.dumps(value, ensure_ascii=False)


def enclose(
    blocks: Sequence[Block], identity: Identity, said: int, tags: Iterable[str], *, terse: bool
) -> str:
    """A whole brief. `said` is the number of the last user message that it covers.

    Quoted text may not pass for any of `tags`, even one that this brief does not use.
    """
    mark = _mark_for(blocks, tags)
    fields = {
        "v": VERSIONS[-1],
        "id": identity.fingerprint,
        "at": str(identity.at),
        "conversation": identity.conversation,
        "recall": identity.recall_tool,
        "messages": str(said or ""),
    }
    sentences = [_SAYS["terse" if terse else "record"]]
    if mark and not terse:
        sentences.append(_SAYS["marked"])
    if identity.recall_tool and not terse:
        sentences.append(_SAYS["recall"])
    introduction = " ".join(sentences).format(
        mark=mark, tool=identity.recall_tool, conversation=identity.conversation
    )
    header = [_opening(_ROOT + mark, fields), " ".join(introduction.split())]
    return "\n".join([*header, *_lines(blocks, mark), f"</{_ROOT}{mark}>"])


def with_blocks(document: Document, blocks: Sequence[Block], tags: Iterable[str]) -> str:
    """The text that `document` was read from, with other blocks under the same header."""
    said, terse = number(document.fields.get("messages")), document.introduction == _SAYS["terse"]
    brief = enclose(blocks, identity_in(document), said, tags, terse=terse)
    return document.before + brief + document.after


def identity_of(text: str) -> Identity | None:
    """The header of a brief, if `text` is one. A host may have wrapped it."""
    document = parse(text)
    return identity_in(document) if document else None


def identity_in(document: Document) -> Identity:
    field = document.fields.get
    return Identity(
        field("id", ""), number(field("at")), field("conversation", ""), field("recall", "")
    )


def number(field: str | None) -> int:
    return int(field) if field and field.isdecimal() and len(field) < 10 else 0
