"""The bridge that stays: it gives each turn its view, and has summaries written meanwhile."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from foldline import Compactor, Summarizer
from foldline.events import Event
from foldline.hosts.profile import HOSTS
from foldline.integrations.hosts.channel import Channel, HostModel
from foldline.integrations.hosts.lent import HostChat, NamedModel, without_stale_reasoning
from foldline.integrations.hosts.listing import listing, said
from foldline.integrations.hosts.undercount import undercount
from foldline.messages.message import Json
from foldline.messages.tokens import Meter
from foldline.runtime.steps import in_a_thread
from foldline.store import open_store

_MOST_COMPACTORS = 32
_PROMPT_END = 4_000
"""Its two ends are enough to recall by, and to know it again. The host has made room for all."""
_HOSTS_MARGIN, _LEAST_WINDOW = 1.2, 6_000
_LOGGED = ("compacted", "waiting", "summary_rejected", "breaker_opened", "store_failed", "relayed")


class HostTurn(HostChat, kw_only=True):
    """`messages` are the session's whole history, and `model.window` is the room for them."""

    host: Literal["openclaw", "pi"]
    agent: str | None = None
    """Whose credentials pay for the summaries."""
    prompt: str = ""
    """What the user has just said, where the host leaves that out of `messages`."""
    arguments: Any = None
    """Of a call of the recall tool, which is then answered in place of giving a view."""


class _HostLeft(BaseException):
    """Gives a job up for the next bridge to take. An `Exception` would end it with a digest."""


class Resident:
    def __init__(self, channel: Channel, store: str, settings: dict[str, Any]) -> None:
        self._channel, self._settings, self._store = channel, settings, open_store(store)
        self._model, self._memory = HostModel(channel), open_store(None)
        self._histories: dict[str, list[Json]] = {}
        self._compactor_for = lru_cache(_MOST_COMPACTORS)(self._compactor)

    def serve(self) -> None:
        """Until the host closes its end."""
        self._model.listen(self._take)

    def _take(self, call: Json) -> None:
        """Calls come here in their order, as each builds on the history of the last."""
        history = self._histories.get(call["session"], [])[: call["same"]] + call["more"]
        self._histories[call["session"]] = history
        self._histories.pop(call.get("forget", ""), None)
        in_a_thread(partial(self._reply, call, history))

    def _reply(self, call: Json, history: list[Json]) -> None:
        try:
            turn = msgspec.convert({**call["turn"], "messages": []}, HostTurn)
            outcome: Json = {"result": self._answer(replace(turn, messages=history))}
        except Exception as error:  # One chat's trouble is no reason to drop the others.
            outcome = {"error": str(error) or type(error).__name__}
        self._channel.write({"call": call["call"], **outcome})

    def _answer(self, turn: HostTurn) -> Json:
        compactor = self._compactor_for(_setting_of(turn))
        history, prompt = turn.history(), _ends_of(turn.prompt.strip())
        fresh = history
        if turn.host == "pi":
            fresh = without_stale_reasoning(history, turn.model.name or "")
        request = {
            "model": turn.model.name,
            "systemPrompt": HOSTS[turn.host].signs.system_prompt[0],
            "messages": fresh + [said(prompt)] * bool(prompt),
        }
        if turn.arguments is not None:
            return {"text": compactor.answer_recall(request, turn.arguments)}
        left_out = _charged_for(turn.prompt.strip()) - _charged_for(prompt)
        room, scale = turn.model.window, undercount(history)
        window = room and max(int((room + left_out) / scale), 1)
        view = compactor.exchange(request, lambda body: body, window=window).response
        if room and left_out:
            view = _for_one_turn(view, max(int(room / scale), _LEAST_WINDOW))
        if view is request and fresh == history:
            return {}
        return {"view": listing(view["messages"], turn.messages, prompt)}

    def _compactor(self, setting: bytes) -> Compactor:
        turn = msgspec.json.decode(setting, type=HostTurn)
        options = turn.options(self._settings)
        options.update(warm=False, summarizer=self._writer(turn))
        store = self._memory if turn.incognito else self._store
        return Compactor(store=store, scope=turn.host, on_event=self._log, **options)

    def _writer(self, turn: HostTurn) -> Summarizer | None:
        chosen: Summarizer | None = self._settings.get("summarizer")
        if chosen and chosen.send:
            return chosen
        if not (lent := turn.summarizer):
            return None
        send = self._model.sender(turn.seconds, agent=turn.agent, model=lent.name)
        return Summarizer(partial(self._while_there, send), lent.name, "chat", lent.window or None)

    def _while_there(self, send: Callable[[Json], Json], body: Json) -> Json:
        try:
            return send(body)
        except Exception as error:
            if self._model.host_left:
                raise _HostLeft from None
            self._log(Event("summary_rejected", f"the host said: {str(error) or 'nothing'}"))
            raise

    def _log(self, event: Event) -> None:
        if event.kind in _LOGGED and not _frees_nothing(event):
            with suppress(OSError):
                self._channel.write({"log": f"foldline: {event.message}"})


def _frees_nothing(event: Event) -> bool:
    """As when a late summary brings back the rounds since it began. To a user, no compaction."""
    report = event.report if event.kind == "compacted" else None
    return report is not None and report.tokens_after >= report.tokens_before


def _setting_of(turn: HostTurn) -> bytes:
    """All that a compactor is made from. Chats that agree in it share one."""
    setting = replace(turn, messages=[], prompt="", arguments=None, model=NamedModel())
    return msgspec.json.encode(setting)


def _charged_for(prompt: str) -> float:
    """What OpenClaw takes off a turn's room for it, near enough."""
    return max(len(prompt) / 4, Meter().text(prompt)) * _HOSTS_MARGIN


def _for_one_turn(view: Json, window: int) -> Json:
    """A long prompt leaves less room only once, so what gives way for it is not stored."""
    with Compactor(window=window, threshold=1.0, auto_recall=0, format="pi") as passing:
        return passing.prepare(view)


def _ends_of(prompt: str) -> str:
    return prompt[:_PROMPT_END] + prompt[_PROMPT_END:][-_PROMPT_END:]
