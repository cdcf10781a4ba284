"""What a host's plugin can ask for, and one such job, done with a `Compactor`."""

import time
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, TypeAlias

import msgspec
from msgspec import Struct

from foldline import Compactor, ProviderError, Summarizer
from foldline.brief import identity_of
from foldline.effects import Send
from foldline.errors import InvalidInput
from foldline.integrations.hosts import openclaw_summary
from foldline.integrations.hosts.channel import Channel, HostModel
from foldline.integrations.hosts.lent import HostChat, record
from foldline.integrations.hosts.resident import Resident
from foldline.messages.message import Hints, Json
from foldline.runtime.steps import in_a_thread
from foldline.view.report import Report


class _Tagged(Struct, tag_field="job", rename="camel"):
    pass


class CheckJob(_Tagged, tag="check"):
    pass


class StayJob(_Tagged, tag="stay"):
    pass


class RecallJob(_Tagged, tag="recall"):
    host: Literal["openclaw", "pi"]
    briefs: list[str]
    """The summaries in the calling session's own records, oldest first."""
    arguments: Any
    """The only part that the model chooses."""


class CompactJob(HostChat, tag_field="job", kw_only=True):
    """`messages` leave the context. A split turn makes them end, and the next start, mid-turn."""

    previous: str | None = None
    instructions: str | None = None

    def window(self) -> int:
        """0 if the host does not know it."""
        return self.model.window or 0

    def fold_arguments(self) -> dict[str, Any]:
        return {"focus": self.instructions}


class PiJob(CompactJob, tag="pi", kw_only=True):
    host: ClassVar = "pi"
    reserved_tokens: int = 0

    def window(self) -> int:
        """As for a turn, so that the brief has the room of an automatic compaction."""
        whole = super().window()
        return max(whole - self.reserved_tokens, whole // 2)


class OpenClawJob(CompactJob, tag="openclaw", kw_only=True):
    host: ClassVar = "openclaw"
    repeated_turns: int = 3
    repeats_rules: bool = False

    def fold_arguments(self) -> dict[str, Any]:
        room = openclaw_summary.room(self.messages, self.repeated_turns, self.repeats_rules)
        return {"focus": openclaw_summary.focus_in(self.instructions or ""), "max_chars": room}


BridgeJob: TypeAlias = CheckJob | StayJob | RecallJob | PiJob | OpenClawJob


def serve(channel: Channel, store: str, options: dict[str, Any]) -> None:
    """`options` are the user's settings for the `Compactor`."""
    try:
        job = msgspec.convert(channel.read_job(), BridgeJob)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"This is no job for the bridge: {error}") from None
    match job:
        case CheckJob():
            result = {"text": "foldline is answering."}
        case StayJob():
            Resident(channel, store, options).serve()
            return
        case RecallJob():
            result = _recall(job, store, options.get("tenant"))
        case _:
            result = _compact(job, channel, store, options)
    channel.write({"result": result})


def _recall(job: RecallJob, store: str, tenant: str | None) -> Json:
    # A host writes a summary itself when foldline fails. An earlier brief still leads back.
    briefs = [brief for brief in job.briefs if identity_of(brief)]
    request = {"messages": [record(brief) for brief in briefs[-1:]]}
    with Compactor(store=store, format="pi", scope=job.host, tenant=tenant) as compactor:
        return {"text": compactor.answer_recall(request, job.arguments or {})}


def _compact(
    job: PiJob | OpenClawJob, channel: Channel, store: str, options: dict[str, Any]
) -> Json:
    request = {"model": job.model.name, "messages": job.history(job.previous)}
    host_model = HostModel(channel)
    in_a_thread(host_model.listen)
    options = job.options(options) | {
        "summarizer": _summarizer(job, host_model.sender(job.seconds), options.get("summarizer")),
        "window": job.window() or None,
    }
    # Named, so that a chat keeps its archive when its pins or its folder change.
    with Compactor(store=None if job.incognito else store, scope=job.host, **options) as compactor:
        folded = compactor.fold(request, hints=Hints(host=job.host), **job.fold_arguments())
    line = _line(folded.report, host_model.last_error)
    return {"text": folded.brief, "line": line, "report": folded.report.to_dict()}


def _summarizer(
    job: PiJob | OpenClawJob, host_model: Send, chosen: Summarizer | None
) -> Summarizer | None:
    if chosen and chosen.send:
        return replace(chosen, send=_within(job.seconds, chosen.send))
    if not job.summarizer:
        return None
    send = _within(job.seconds, host_model)
    return Summarizer(send, job.summarizer.name, "chat", job.summarizer.window or None)


def _within(seconds: float, send: Send) -> Send:
    """Makes all calls share one deadline, so the digest is ready before the host gives up."""
    deadline = time.monotonic() + seconds

    def timed(body: Json) -> Any:
        if (seconds_left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return in_a_thread(partial(send, body)).result(seconds_left)

    return timed


def _line(report: Report, error: ProviderError | None) -> str:
    """For the host's log."""
    method = "with" if report.method == "model" else "without"
    sizes = f"{report.message_tokens_before:,} tokens into a brief of {report.brief_tokens:,}"
    notes = [*report.notes, f"the host said: {error}"] if error else report.notes
    clauses = [f"foldline folded {sizes}, {method} a model's summary", *notes]
    return "; ".join(clause.rstrip(".") for clause in clauses)
