"""The commands for hosts: `install`, and the two that a host starts, `bridge` and `hook`."""

import json
import shlex
import sys
from typing import IO, Annotated, Any, Literal

from cyclopts import Parameter
from msgspec.structs import replace

from foldline import Compactor
from foldline.brief import LISTINGS
from foldline.cli.options import StoreOption, Switch, takes
from foldline.cli.terminal import print_json, printable, tell
from foldline.errors import FoldlineError, InvalidInput
from foldline.messages.tokens import utf16_length
from foldline.options import BRIEF, SUMMARIES
from foldline.store import default_location


def install(
    host: Annotated[Literal["openclaw", "pi"], Parameter(allow_config=False)],
    /,
    *,
    yes: Annotated[Switch, Parameter(alias="-y")] = False,
    remove: Switch = False,
) -> None:
    """Make OpenClaw or pi compact with foldline.

    Args:
        host: The host, whose command must be on the PATH.
        yes: Do not ask first.
        remove: Undo the installation. Sessions stay usable, and the archive stays.
    """
    from foldline.integrations.hosts.installer import INSTALLERS

    plan = INSTALLERS[host, "remove" if remove else "install"]()
    if not plan.steps:
        print(f"foldline is not installed in {host}.")
        return
    print("This will:")
    for step in plan.steps:
        print(printable(f"- {step.description}"), flush=True)
    for warning in plan.warnings:
        tell(warning)
    if not yes and not _agrees():
        raise FoldlineError("Nothing was changed. Answer y, or pass --yes")
    for step in plan.steps:
        step.run()
    print(plan.outcome)


def _agrees() -> bool:
    print("Go ahead? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


# The host says how long a summary may take.
@takes(BRIEF, SUMMARIES, "tenant", "threshold", "auto_recall", "embedder", summary_timeout=None)
def bridge(*, store: StoreOption = None, **options: Any) -> None:
    """Serve a host's plugin, in JSON lines over standard input and output."""
    from foldline.integrations.hosts.bridge import serve
    from foldline.integrations.hosts.channel import Channel

    serve(
        Channel(_own(sys.stdin, "rb"), _own(sys.stdout, "wb")), store or default_location(), options
    )


def _own(stream: IO[str], mode: str) -> IO[bytes]:
    """Python aborts at exit if a thread is still using sys.stdin or sys.stdout themselves."""
    return open(stream.fileno(), mode, closefd=False)


_MOST = 10_000
"""Claude Code's cap on what a hook adds, in UTF-16 units as JavaScript counts."""
_HOW_TO_RECALL = (
    "\nTo look up anything from before the compaction, run this in the shell, or put "
    "--ref REF --page 1 in place of the words to read one result in full:\n{command} WORDS"
)


@takes(BRIEF, max_files=0, skills_tokens=0)  # The host restores files and skills itself.
def hook(
    host: Annotated[Literal["claude-code"], Parameter(allow_config=False)], /, **options: Any
) -> None:
    """Add the user's words and the ledger back after a host has compacted.

    Args:
        host: The host that runs this as its SessionStart hook, with its JSON on standard input.
    """
    from foldline.integrations.hosts.channel import in_time

    if path := _compacted_session(in_time(_own(sys.stdin, "rb").read, "sent no event")):
        context = _context(path, options)
        output = {"hookEventName": "SessionStart", "additionalContext": context}
        print_json({"hookSpecificOutput": output})


def _compacted_session(data: bytes) -> str | None:
    """The session's file; None if the session starts for another reason than a compaction."""
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        event = None
    match event:
        case {"source": "compact", "transcript_path": str(path)}:
            return path
        case {"source": str(), "transcript_path": str()}:
            return None
    raise InvalidInput("expected the JSON of a SessionStart hook on standard input")


def _context(path: str, options: dict[str, Any]) -> str:
    from foldline.transcripts import load_transcript

    transcript = load_transcript(path, whole=True)
    # The host's shell may not have foldline on its PATH. -P keeps the project's files off ours.
    command = shlex.join([sys.executable, "-Pm", "foldline", "recall", "--file", path])
    ending = _HOW_TO_RECALL.format(command=command)
    room = _MOST - utf16_length(ending)
    hints = replace(transcript.hints, announced_again=frozenset(LISTINGS))
    with Compactor(format=transcript.format, recall=False, **options) as compactor:
        folded = compactor.fold(transcript.request, max_chars=room, hints=hints)
    return folded.brief + ending
