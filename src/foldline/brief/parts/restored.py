"""The skills and files that the agent used last, in full. A stale copy is worse than none.

So a file that is not read from disk is left out once an edit, a move, a command, a script, a
sub-agent or an unknown tool has named it, or a command such as a formatter may have changed it. A
partial read is labelled. When the user's words fill their limit, no skill or file is restored.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import inf
from typing import Any

from foldline.brief.facts import Facts, FoundBlock, is_stub
from foldline.brief.facts.outcomes import bare_output
from foldline.brief.facts.shell import Paths, base_name
from foldline.brief.facts.speakers import SKILL_FILE, SKILL_TAG, folder_of, skill_block
from foldline.brief.facts.tool_calls import ToolStep, argument, failed
from foldline.brief.grammar import Block, weigh
from foldline.brief.parts.base import BriefInputs, Part, Space, fit, words_limit
from foldline.brief.tables import TOOLS, WORDING
from foldline.options import Options

_NEARLY = 0.9
_LAUNCHED = "Launching skill"
_FILE_TAG = "restored-file"
_CANDIDATES_PER_FILE = 4


class Skills(Part):
    name, tags = "skills", (SKILL_TAG,)

    def __init__(self, inputs: BriefInputs) -> None:
        super().__init__(inputs)
        self._copies = _skills(self.facts)

    def claim(self, space: Space) -> None:
        space.rest_wanted |= bool(self._copies)

    def fill(self, space: Space) -> None:
        options = self.inputs.options
        _restore(self, self._copies, space, options.skill_tokens, options.skills_tokens)

    def report(self, blocks: Sequence[Block]) -> dict[str, Any]:
        return {"skills_restored": tuple(block.fields.get("name", "") for block in blocks)}


class Files(Part):
    name, tags = "files", (_FILE_TAG,)

    def __init__(self, inputs: BriefInputs) -> None:
        super().__init__(inputs)
        copies = recent_files(self.facts, inputs.options)
        for path in copies.keys() & inputs.disk.keys():
            copies[path] = Block(_FILE_TAG, inputs.disk[path], {"path": path, "from": "disk"})
        self._copies = list(filter(None, copies.values()))

    def claim(self, space: Space) -> None:
        space.rest_wanted |= bool(self._copies)

    def fill(self, space: Space) -> None:
        options = self.inputs.options
        each, in_all = options.file_tokens, options.files_tokens
        _restore(self, self._copies, space, each, in_all, options.max_files)

    def report(self, blocks: Sequence[Block]) -> dict[str, Any]:
        return {"files_restored": tuple(block.fields.get("path", "") for block in blocks)}


def _restore(
    part: Part, copies: Sequence[Block], space: Space, each: int, in_all: int, most: float = inf
) -> None:
    """Skills and files can be read again, so they give way to words that fill their limit."""
    limit = words_limit(space.usable, tools=part.inputs.tools)
    crowded = space.words_cut and space.sizes["words"] > limit * _NEARLY
    shared = 0 if crowded else int(space.budget * part.inputs.options.restored_share)
    shared -= space.sizes.get(Skills.name, 0) + space.heading(part.name)
    left = min(shared, space.room_for(part), in_all)
    restored: list[Block] = []
    for copy in copies:
        if len(restored) < most and (
            block := fit(copy, min(left, each), part.meter, _ending(copy))
        ):
            restored.append(block)
            left -= weigh([block], part.meter)
    space.put(part, restored)


def _ending(copy: Block) -> str:
    """Says where to read the rest."""
    where = {key: copy.fields.get(key, "") for key in ("path", "name", "source")}
    marker = "file" if copy.tag == _FILE_TAG else "skill" if where["source"] else "skill_by_name"
    return WORDING["markers"][marker].format(**where)


def _skills(facts: Facts) -> list[Block]:
    """The latest text of each skill, unless the kept rounds show it."""
    gone = {id(step) for step in facts.hidden}
    uses = [(one, one.at in facts.folded) for one in facts.found if one.block.tag == SKILL_TAG]
    uses += [(one, id(step) in gone) for step in facts.steps for one in _loaded_by(step)]
    latest: dict[str, tuple[Block, bool]] = {}
    # An earlier brief lists the most recent first, and the sort keeps that order.
    for one, is_gone in sorted(uses, key=lambda use: -use[0].at):
        latest.setdefault(one.block.fields.get("name", ""), (one.block, is_gone))
    return [block for block, is_gone in latest.values() if is_gone]


def _loaded_by(step: ToolStep) -> Iterator[FoundBlock]:
    source = step.reads[0] if len(step.reads) == 1 else ""
    if step.kind != "skill" and not source.endswith(SKILL_FILE):
        return
    text = bare_output(step.output)
    # Some hosts only acknowledge the call, and send the text in the user role.
    if text and not (failed(step) or is_stub(text) or text.startswith(_LAUNCHED)):
        name = folder_of(source) if source else argument(step.call.arguments, "skill")
        yield FoundBlock(step.at, skill_block(text, name or step.call.name, source))


def recent_files(facts: Facts, options: Options) -> dict[str, Block | None]:
    """Most recently used first, without those that the kept rounds show.

    With each path stands its last read, if nothing may have changed the file since.
    """
    gone = {id(step) for step in facts.hidden}
    reads: dict[str, ToolStep] = {}
    same = Paths()
    for step in facts.steps:
        if len(step.reads) == 1 and (step.kind == "read" or _prints_only(step)):
            reads[same(step.reads[0])] = step
    earlier = {same(one.block.fields.get("path", "")): one for one in facts.blocks(_FILE_TAG)}
    recent: dict[str, Block | None] = {}
    for path in islice(_by_last_use(facts, same), options.max_files * _CANDIDATES_PER_FILE):
        read, carried = reads.get(path), earlier.get(path)
        if read and id(read) not in gone:
            continue
        if read and not (carried and carried.at > read.at):
            at, copy = read.at, _copy(path, read)
        else:
            at, copy = (carried.at, carried.block) if carried else (0, None)
        recent[path] = copy if copy and _unchanged(path, at, facts) else None
    return recent


def _by_last_use(facts: Facts, same: Paths) -> Iterator[str]:
    used = [path for step in reversed(facts.steps) for path in (*step.writes, *step.reads)]
    used += [one.block.fields.get("path", "") for one in facts.blocks(_FILE_TAG)]
    noted = reversed(facts.notes("ledger"))
    used += [note.subject for note in noted if note.section in ("changed", "read")]
    return (path for path in dict.fromkeys(map(same, used)) if not path.endswith(SKILL_FILE))


def _prints_only(step: ToolStep) -> bool:
    return step.effects.looks and not any(joint in step.command for joint in "|;&\n")


def _copy(path: str, read: ToolStep) -> Block | None:
    text = bare_output(read.output)
    if not read.result or read.result.media or not text or failed(read) or is_stub(text):
        return None
    arguments = read.call.arguments
    part = " ".join(f"{k}={arguments[k]}" for k in TOOLS["arguments"]["part"] if arguments.get(k))
    if read.command and not read.command.startswith("cat "):
        part = read.command
    return Block(_FILE_TAG, text, {"path": path, "part": part})


def _unchanged(path: str, read_at: int, facts: Facts) -> bool:
    """Whether nothing from `read_at` on can have changed the file. In doubt, something has."""
    name = base_name(path)
    scripts: set[str] = set()
    for step in facts.steps:
        if step.writes and name in step.call.text:
            scripts.update(map(base_name, step.writes))
        if step.at >= read_at and _may_change(step, path, scripts):
            return False
    return True


def _may_change(step: ToolStep, path: str, scripts: set[str]) -> bool:
    """`scripts` are the files written so far that mention this one."""
    name = base_name(path)
    if step.effects.sweeping or name in map(base_name, step.writes):
        return True
    if any(f"/{folder}/" in f"/{path}" for folder in step.effects.targets):
        return True
    if step.kind == "shell" and not step.effects.harmless:
        return name in step.command or any(script in step.command for script in scripts)
    if step.kind == "agent":
        return name in step.call.text or name in step.output
    return step.kind == "other" and name in step.call.text
