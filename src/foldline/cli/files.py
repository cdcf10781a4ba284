"""The commands that work on one conversation file: `compact` and `inspect`."""

import json
import sys
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from foldline import Compaction, Compactor, Event, FoldlineError, InvalidInput
from foldline.cli.options import ConversationFile, Dashed, JsonFlag, StoreOption, Switch, takes
from foldline.cli.output import Output
from foldline.cli.terminal import print_json, printable, tell
from foldline.options import BRIEF, SUMMARIES
from foldline.store import Store, default_location
from foldline.transcripts import Transcript, load_transcript
from foldline.transcripts.sessions import file_named, how_to_resume
from foldline.transcripts.source import to_json
from foldline.transcripts.transcript import loses_text

Emit = Literal["same", "request", "brief"]
_STEPS = ("started", "summary_call", "summary_rejected", "overflow_retry")


@takes(BRIEF, SUMMARIES, "budget", "window", "focus", "format", "tenant")
def compact(
    file: ConversationFile,
    /,
    *,
    output: Annotated[Dashed, Parameter(alias="-o")] = None,
    force: Switch = False,
    emit: Emit = "same",
    handover: Switch = False,
    up_to: int | None = None,
    from_: Annotated[int | None, Parameter(name="--from")] = None,
    store: StoreOption = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Compact a conversation file, or preview what that would do.

    Args:
        output: Write the result here; - for standard output. Without it, nothing is written.
            With -, the --json report is the last line of standard error.
        force: Replace the output if it exists. It keeps only permissions that the input has too.
        emit: What to write: the input's own format, a request body, or the brief alone.
        handover: Write the whole conversation as one brief, for another agent. Stores nothing.
        up_to: Summarise the messages before this one, counted from 0, and keep the rest.
        from_: Keep the messages before this one, and summarise the rest.
    """
    if up_to is not None and from_ is not None:
        raise InvalidInput("give --up-to or --from, not both")
    if handover:
        if up_to is not None or from_ is not None:
            raise InvalidInput("--handover covers every message, so it takes no --up-to or --from")
        emit, output, store = "brief" if emit == "same" else emit, output or "-", ":memory:"
    file = file_named(file)
    destination = None if output is None else Output(output, force=force, source=file)
    transcript = load_transcript(file, options.get("format"), whole=handover)
    progress = _Progress(shown="summarizer" in options)
    in_place = bool(destination and destination.replaces(transcript.data))
    if in_place:
        _check_replaceable(transcript, emit)
    location = store or default_location()
    options |= {"format": transcript.format, "store": location if destination else None}
    with Compactor(on_event=progress, **options) as compactor:
        run = (
            compactor.handover if handover else partial(compactor.compact, up_to=up_to, from_=from_)
        )
        result = run(transcript.request, hints=transcript.hints)
        archived = not progress.store_failed and location != ":memory:"
        if destination:
            data = _emitted(transcript, result, emit)
            # An extract, or a copy without an archive, is no substitute: the input stays.
            if in_place or (archived and emit == "same"):
                _check_nothing_lost(transcript, data, result, compactor.store if archived else None)
            destination.write(data)
    if as_json or output == "-":
        _report(result, as_json, beside_output=output == "-")
    else:
        from foldline.cli.pages import show_compaction  # It loads rich.

        show_compaction(file, transcript, result, output, archived=archived)
        if output and emit == "same" and (command := how_to_resume(transcript.kind, file, output)):
            print(printable(f"To resume it: {command}"))


def _check_replaceable(transcript: Transcript, emit: Emit) -> None:
    if emit != "same":
        raise InvalidInput(f"--emit {emit} would replace the conversation; write another file")
    for fault in transcript.hints.faults:
        if transcript.kind == "lines" and fault.kind == "bad line":
            raise InvalidInput(f"{fault.where} is not JSON; mend it, or write another file")


def _check_nothing_lost(
    transcript: Transcript, output: bytes, result: Compaction, archive: Store | None
) -> None:
    conversation = result.report.conversation
    originals = archive.originals(conversation=conversation) if archive and conversation else []
    if loses_text(transcript, output, (original.data for original in originals)):
        raise FoldlineError("nothing was written, since some of the input was not archived")


@dataclass
class _Progress:
    """Follows a compaction's events. Warnings reach standard error through the log."""

    shown: bool
    store_failed: bool = False

    def __call__(self, event: Event) -> None:
        self.store_failed |= event.kind == "store_failed"
        if self.shown and event.kind in _STEPS:
            tell(event.message)


def _emitted(transcript: Transcript, result: Compaction, emit: Emit) -> bytes:
    if emit == "same":
        return transcript.write(result)
    if emit == "request":
        return to_json(result.request, indent=2)
    return f"{result.brief}\n".encode(errors="replace") if result.brief else b""


def _report(result: Compaction, as_json: bool, *, beside_output: bool) -> None:
    report = result.report
    if not beside_output:
        print_json(report.to_dict())
    elif as_json:
        print(json.dumps(report.to_dict()), file=sys.stderr)
    else:
        before, after = report.message_tokens_before, report.message_tokens_after
        tell(f"the messages took {before:,} tokens and now take {after:,}")


@takes("window", "format")
def inspect(
    file: ConversationFile, /, *, rounds: Switch = False, as_json: JsonFlag = False, **options: Any
) -> None:
    """Show where a conversation's tokens are, and what a provider would reject.

    Args:
        rounds: List every round, not only the largest.
    """
    file = file_named(file)
    transcript = load_transcript(file, options.pop("format", None))
    with Compactor(format=transcript.format, **options) as compactor:
        inspection = compactor.inspect(transcript.request, hints=transcript.hints)
    if as_json:
        print_json({"kind": transcript.kind, **inspection.to_dict()})
    else:
        from foldline.cli.pages import show_inspection  # It loads rich.

        show_inspection(file, transcript, inspection, every_round=rounds)
