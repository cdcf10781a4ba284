"""What a host lends to foldline: its model, its files, and the summaries in its records."""

from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from foldline.brief import adopted_identity
from foldline.messages.message import Json
from foldline.providers import format_named, read_messages
from foldline.providers.models import meter_for
from foldline.providers.reader import Reader
from foldline.store import RECALL_TOOL
from foldline.view.stale import freshened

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


def without_stale_reasoning(history: list[Json], model: str) -> list[Json]:
    """The replies that a host keeps behind its summary were signed after what that replaced."""
    records = (message for message in history if message.get("role") == "compactionSummary")
    if not (compacted_at := next(records, {}).get("timestamp")):
        return history
    reader = Reader(format_named("pi"), meter_for(model))

    def fresh(raw: Json) -> list[Json]:
        if raw.get("role") != "assistant" or not 0 < (raw.get("timestamp") or 0) < compacted_at:
            return [raw]
        reply, _ = reader.admit(raw, 0)
        return [message.raw for message in freshened([reply], model, reader)]

    return [kept for message in history for kept in fresh(message)]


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
