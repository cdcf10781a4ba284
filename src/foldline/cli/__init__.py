"""The command line: options in, text out. It holds no compaction logic.

A command is the function of its name, in a module that is imported only when it runs. It raises
`InvalidInput` for exit status 2 and any other `FoldlineError` for 1.
"""

import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

from foldline.cli.settings import settings, unset_empty_variables
from foldline.cli.terminal import tell
from foldline.errors import FoldlineError, InvalidInput

_MODULES = {
    "files": ("compact", "inspect"),
    "hosts": ("install", "bridge", "hook"),
    "archive": ("recall", "status", "forget", "mcp"),
}
COMMANDS = {
    "compact": "Compact a conversation file, or preview what that would do.",
    "inspect": "Show where a conversation's tokens are, and what a provider would reject.",
    "sessions": "List and search the hosts' sessions on this machine.",
    "run": "Start Claude Code, Codex, opencode, Gemini CLI or pi behind a private proxy.",
    "serve": "Run a proxy that compacts for any agent that uses it as its base URL.",
    "replay": "Play a conversation turn by turn, under foldline and the plain strategies.",
    "install": "Make OpenClaw or pi compact with foldline, or undo that.",
    "bridge": "Serve the OpenClaw or pi plugin, which starts it.",
    "recall": "Search what was compacted away, or read one message of it word for word.",
    "status": "Show the archive: its size, its conversations and their compactions.",
    "forget": "Delete conversations from the archive for good.",
    "mcp": "Serve recall to an MCP host, over standard input and output.",
    "hook": "Give back the user's words and what the tools did, after Claude Code has compacted.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has every character.
    gc.set_threshold(100_000)  # A conversation is very many objects, and none is garbage yet.
    unset_empty_variables()
    logging.lastResort = _Warnings(logging.WARNING)
    try:
        status = _app().meta(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CycloptsError, InvalidInput) as error:
        tell(str(error))
        return 2
    except (FoldlineError, OSError) as error:
        tell(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return status or 0


class _Warnings(logging.Handler):
    """For commands that set up no log of their own."""

    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _app() -> App:
    app = App(
        name="foldline",
        help="Keeps a long conversation with a language model inside the model's window.",
        default_parameter=Parameter(negative_iterable=(), negative_none=(), env_var_split=_whole),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(COMMANDS.items()):
        module = next((module for module, held in _MODULES.items() if name in held), name)
        app.command(f"foldline.cli.{module}:{name}", name=name, help=summary, sort_key=place)

    @app.meta.default
    def launch(
        *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
        config: Annotated[Path | None, Parameter(env_var="FOLDLINE_CONFIG")] = None,
    ) -> object:
        """
        Args:
            config: A TOML file of options. Without it, config.toml in the user's settings folder.
        """
        app.config = settings(config, app, COMMANDS)
        return app(tokens)

    return app


def _whole(_type: object, value: str, **_: object) -> list[str]:
    """A variable holds one value, so a pinned sentence is not split into words."""
    return [value]
