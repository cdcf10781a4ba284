"""Writing to a terminal, where text from a conversation must stay text."""

import json
import os
import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

# Controls other than tab and newline, the marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with all that a terminal would act on spelled out, as in `\\x1b`."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, length: int = 200) -> str:
    """The start of `text`, printable and with no line breaks."""
    line = printable(" ".join(text[: length * 4].split()))
    return line if len(line) <= length else line[: length - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tell(message: str) -> None:
    """One line on standard error. If nobody can read that any more, the work goes on."""
    try:
        print(f"foldline: {one_line(message, 1000)}", file=sys.stderr, flush=True)
    except OSError:  # Python would try again as it exits, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def print_text(text: str) -> None:
    """Exact in a pipe or a file, and printable on a terminal."""
    shown = printable(text) if sys.stdout.isatty() else text
    sys.stdout.flush()
    sys.stdout.buffer.write(shown.encode(errors="backslashreplace"))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def console() -> "Console":
    """A console that reads no markup in strings. Pass users' text through `printable` first."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)
