"""What a host lends to foldline: its model, its files, and the summaries in its records."""

from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from foldline.brief import adopted_identity
from foldline.messages.message import Json
from foldline.providers import read_messages
from foldline.store import RECALL_TOOL

_NO_EARLIER = "Nothing came before this chat."


class NamedModel(Struct, frozen=True):
    name: str | None = None
    window: int | None = None


class HostChat(Struct, kw_only=True, rename="camel"):
    messages: list[Json]
    model: NamedModel = NamedModel()
    summarizer: NamedModel | None = None
    """The model that the host lends, and for how many `seconds`."""
    seconds: float = 120
    workspace: str | None = None
    pins: tuple[str, ...] = ()
    recall: bool = False
    """Whether the agent has the recall tool."""
    incognito: bool = False
    """The host keeps it off the disk, so foldline does too."""

    def history(self, previous: str | None = None) -> list[Json]:
        # The user has kept the output of a `!!` command from the model.
        messages = [message for message in self.messages if not message.get("excludeFromContext")]
        return ([record(previous)] if previous else _before_a_pasted_brief(messages)) + messages

    def options(self, settings: dict[str, Any]) -> dict[str, Any]:
        """For a `Compactor`, on top of the user's `settings`."""
        workspace = self.workspace
        return {"summary_timeout": self.seconds, **settings} | {
            "format": "pi",
            "pins": [*settings.get("pins", ()), *_inside_their_folder(self.pins)],
            "workspace": workspace if workspace and Path(workspace).is_dir() else None,
            "recall": self.recall and RECALL_TOOL,
        }


def record(summary: str) -> Json:
    return {"role": "compactionSummary", "summary": summary}


def _before_a_pasted_brief(messages: list[Json]) -> list[Json]:
    """The first user message links a chat to an archive, so a pasted brief may not stand there."""
    others = ("assistant", "toolResult", "system")
    opening = [*islice((m for m in messages if m.get("role") not in others), 1)]
    typed = [message for message in opening if message.get("role") != "compactionSummary"]
    pasted = any(adopted_identity(m) for m in read_messages({"messages": typed}, "pi"))
    return [record(_NO_EARLIER)] if pasted else []


def _inside_their_folder(pins: tuple[str, ...]) -> list[Path]:
    """A link must not bring in a file that the host itself would refuse to read."""
    files = filter(Path.is_file, map(Path, pins))
    return [p for p in files if p.resolve().is_relative_to(p.parent.resolve())]
