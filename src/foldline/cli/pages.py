"""The pages of `compact` and `inspect`, and the pieces that they are drawn from."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from itertools import groupby, islice
from typing import Literal

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from foldline import Compaction, Inspection
from foldline.cli.terminal import console, counted, one_line
from foldline.engine.inspection import RoundSize
from foldline.messages.message import Fault, Message
from foldline.providers import FORMATS, read_messages
from foldline.transcripts import Transcript
from foldline.view.report import Report

_STYLES = {"kept": "green", "folded": "magenta"}


def show_compaction(
    file: str, transcript: Transcript, result: Compaction, output: str | None, *, archived: bool
) -> None:
    page, report = console(), result.report
    _title(page, file, transcript)
    section(page, "", _sizes(report))
    if report.compacted:
        messages = read_messages(transcript.request, transcript.format)
        section(page, "Messages", _fates(messages, report))
    if result.brief:
        made = "with a model's summary" if report.method == "model" else "made without a model"
        section(page, f"The brief: {counted(report.brief_tokens, 'token')}, {made}", _parts(report))
    if report.repairs:
        section(page, "Repaired", _fault_list(report.repairs))
    if report.notes and report.compacted:
        section(page, "Notes", Text("\n".join(one_line(note, 500) for note in report.notes)))
    page.print()
    if not report.compacted:
        page.print(*(f"{note.capitalize()}." for note in report.notes))
    page.print(
        f"Written to {one_line(output)}." if output else "A preview: add -o OUT to write it.",
        soft_wrap=True,
    )
    if output and archived and (report.compacted or report.repairs) and report.conversation:
        recall = f"foldline recall QUERY --conversation {report.conversation}"
        page.print(Text(f"To search the originals: {recall}", "dim"), soft_wrap=True)


def _sizes(report: Report) -> Table:
    """Of the messages alone, since that is what the budget limits."""
    before, after = report.message_tokens_before, report.message_tokens_after
    whole = max(before, after, report.budget)
    change = Text(f"{after / max(before, 1) - 1:+.0%}" if report.compacted else "", "bold")
    table = _grid("left", "left", "right", "right")
    for name, tokens, messages, style, remark in (
        ("before", before, report.messages_before, "magenta", Text()),
        ("after", after, report.messages_after, "green", change),
    ):
        figures = counted(tokens, "token"), counted(messages, "message")
        table.add_row(name, bar(tokens, whole, style), *figures, remark)
    budget = bar(report.budget, whole, ""), counted(report.budget, "token")
    table.add_row("budget", *budget, style="dim")
    return table


def _fates(messages: Sequence[Message], report: Report) -> Table:
    table = _grid("right", "left")
    folded = range(*report.folded)
    for is_folded, group in groupby(messages, lambda message: message.origin in folded):
        run, fate = list(group), "folded" if is_folded else "kept"
        calls = sum(len(message.calls) for message in run)
        facts = [counted(len(run), "message"), *([counted(calls, "tool call")] if calls else [])]
        if shortened := sum(run[0].origin <= i <= run[-1].origin for i in report.shortened):
            facts.append(f"{shortened:,} shortened")
        place = _span(run[0].origin, run[-1].origin)
        table.add_row(place, Text(fate, _STYLES[fate]), ", ".join(facts))
        for opening in dict.fromkeys((_gist(run), _gist(run[::-1]))):
            table.add_row("", "", opening, style="dim")
    return table


def _parts(report: Report) -> Table:
    words = {
        "verbatim": report.user_messages_kept,
        "shortened": report.user_messages_shortened,
        "left out": report.user_messages_dropped,
    }
    details = {
        "words": [f"{number:,} {fate}" for fate, number in words.items() if number],
        "files": [path.rpartition("/")[2] for path in report.files_restored],
        "skills": report.skills_restored,
        "announcements": report.discovered_tools,
    }
    table = _grid("left", "right")
    for part, tokens in report.brief_parts.items():
        if tokens:
            name = "digest" if part == "summary" and report.method != "model" else part
            table.add_row(
                name, f"{tokens:,}", Text(one_line(", ".join(details.get(part, ()))), "dim")
            )
    return table


_ROWS = 10


def show_inspection(
    file: str, transcript: Transcript, inspection: Inspection, *, every_round: bool
) -> None:
    page, rounds = console(), inspection.rounds
    _title(page, file, transcript)
    section(page, "", _size(inspection))
    section(page, "Tokens by kind", _shares(inspection.by_kind, inspection.tokens))
    if inspection.by_tool:
        section(page, "Tokens by tool", _shares(inspection.by_tool, inspection.tokens))
    if every_round or len(rounds) <= _ROWS:
        section(page, "Rounds", _rounds(transcript, rounds))
    else:
        largest = sorted(nlargest(_ROWS, rounds, lambda r: r.tokens), key=lambda r: r.first)
        heading = f"The largest of {len(rounds):,} rounds (--rounds lists them all)"
        section(page, heading, _rounds(transcript, largest))
    if inspection.faults:
        section(
            page, "Faults, which `foldline compact` works around", _fault_list(inspection.faults)
        )
    else:
        page.print("\nNo faults found.")


def _size(inspection: Inspection) -> Text:
    tokens, window = inspection.tokens, inspection.window
    style = "red" if tokens > window else "yellow" if tokens >= inspection.threshold else "green"
    facts = [counted(inspection.messages, "message"), f"{inspection.bytes / 1000:,.0f} kB"]
    if inspection.images:
        facts.append(counted(inspection.images, "image"))
    return Text.assemble(
        bar(tokens, window, style),
        (f"  {counted(tokens, 'token')}", "bold"),
        f", {tokens / window:.0%} of a window of {window:,}\n",
        (f"{', '.join(facts)}; compaction is due at {inspection.threshold:,} tokens", "dim"),
    )


def _shares(sizes: Mapping[str, int], whole: int) -> Table:
    table = _grid("left", "right", "right")
    for name, tokens in islice(sizes.items(), _ROWS):
        share = f"{tokens / max(whole, 1):.0%}"
        table.add_row(bar(tokens, whole, "cyan"), f"{tokens:,}", Text(share, "dim"), one_line(name))
    return table


def _rounds(transcript: Transcript, rounds: Sequence[RoundSize]) -> Table:
    messages = read_messages(transcript.request, transcript.format)
    table = _grid("right", "right")
    table.add_row("messages", "tokens", style="dim")
    for round in rounds:
        opening = _gist(messages[round.first : round.last + 1])
        table.add_row(_span(round.first, round.last), f"{round.tokens:,}", opening)
    return table


_BAR_WIDTH = 20
_KINDS = {
    "request": "request body",
    "list": "list of messages",
    "lines": "JSON Lines of messages",
    "claude-code": "Claude Code session",
    "codex": "Codex session",
    "gemini-cli": "Gemini CLI session",
    "opencode": "opencode export",
    "pi": "pi or OpenClaw session",
    "openclaw-trajectory": "OpenClaw trajectory",
}


def _title(page: Console, file: str, transcript: Transcript) -> None:
    model = FORMATS[transcript.format].model(transcript.request)
    facts = [_KINDS[transcript.kind], transcript.format, model]
    page.print(Text(one_line("standard input" if file == "-" else file), "bold"), soft_wrap=True)
    page.print(Text(one_line(" · ".join(str(fact) for fact in facts if fact)), "dim"))


def section(page: Console, heading: str, body: RenderableType) -> None:
    page.print()
    if heading:
        page.print(Text(heading, "bold"))
    for segments in page.render_lines(body, page.options.update_width(page.width - 2)):
        line = Text.assemble("  ", *((s.text, s.style or "") for s in segments))
        line.rstrip()
        page.print(line, soft_wrap=True)


def _grid(*sides: Literal["left", "right"]) -> Table:
    """Columns that stay whole, and a last one that is cut where the terminal ends."""
    table = Table.grid(padding=(0, 2), expand=True)
    for side in sides:
        table.add_column(justify=side, no_wrap=True)
    table.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    return table


def bar(part: int, whole: int, style: str) -> Text:
    filled = min(_BAR_WIDTH, -(-part * _BAR_WIDTH // max(whole, 1)))
    return Text.assemble(("█" * filled, style), ("░" * (_BAR_WIDTH - filled), "dim"))


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _gist(messages: Sequence[Message]) -> str:
    """The first words or calls of some messages, in one line."""
    for message in messages:
        if text := one_line(message.text):
            return f"{message.role}: {text}"
        if message.calls:
            calls = (f"{call.name} {call.text[:200]}" for call in message.calls[:5])
            return one_line(", ".join(calls))
    results = [result for message in messages for result in message.results]
    return f"result: {one_line(results[0].text)}" if results else ""


def _fault_list(faults: Iterable[Fault]) -> Table:
    places: dict[str, list[str]] = {}
    for fault in faults:
        places.setdefault(fault.kind, []).append(fault.where)
    table = _grid("right", "left")
    for kind, where in places.items():
        shown = ", ".join(dict.fromkeys(where[:100]))
        table.add_row(f"{len(where):,}", Text(one_line(kind), "yellow"), one_line(shown))
    return table
