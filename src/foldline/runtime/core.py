"""Every operation of a compactor, written once, as steps for a driver to run."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import fields
from dataclasses import replace as changed
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from foldline.effects import Send, Steps
from foldline.engine.inspection import Inspection, inspection_of
from foldline.engine.layout import Order
from foldline.engine.manual import Compaction, by_hand
from foldline.engine.state import Draft, State
from foldline.errors import FoldlineError, InvalidInput
from foldline.events import Event
from foldline.messages.message import Hints, Json
from foldline.messages.values import as_object
from foldline.options import Options, Summarizer, check_budget, check_tenant
from foldline.providers import format_named
from foldline.runtime import manual
from foldline.runtime.additions import Additions
from foldline.runtime.archive import Archive
from foldline.runtime.auto_recall import AutoRecall
from foldline.runtime.held import Held
from foldline.runtime.jobs import Jobs
from foldline.runtime.live import Exchange, Live
from foldline.runtime.memory import MOST_CONVERSATIONS, UNFOLDED, Memory
from foldline.runtime.recorder import Recorder
from foldline.runtime.spend import usage_of
from foldline.runtime.states import Route, States
from foldline.store import Recalled, Store, answer_recall, open_store, recall

log = logging.getLogger("foldline")
_LEVELS = {
    "compacted": logging.INFO,
    "overflow": logging.INFO,
    "reasoning_dropped": logging.INFO,
    "breaker_closed": logging.INFO,
    "summary_rejected": logging.INFO,
    "breaker_opened": logging.WARNING,
    "futile": logging.WARNING,
    "store_failed": logging.WARNING,
    "truncated": logging.WARNING,
    "relayed": logging.WARNING,
}
_NO_HINTS = Hints()
_MOST_WARNINGS = 100


class Core:
    def __init__(
        self,
        start: Callable[[Steps[Draft]], "Future[Draft]"],
        send: Send | None,
        store: Store | str | Path | None,
        on_event: Callable[[Event], object] | None,
        options: dict[str, Any],
    ) -> None:
        if unknown := options.keys() - {option.name for option in fields(Options)}:
            raise TypeError(f"foldline has no option {min(unknown)!r}")
        self._options, self._send, self._on_event = Options(**options), send, on_event
        if (workspace := self._options.workspace) is not None and not Path(workspace).is_dir():
            raise InvalidInput(f"the workspace {workspace} is not a folder")
        self._owns_store = not isinstance(store, Store)
        store = store if isinstance(store, Store) else open_store(store)
        store.retention_days = self._options.retention_days or store.retention_days
        self.archive = archive = Archive(store, self._notify)
        self._memory = memory = Memory(self._options.cache_bytes)
        self._additions = Additions(archive, memory, self._notify)
        self._states = States(self._options, memory, archive, self._additions)
        summarizer = _as_summarizer(self._options.summarizer)
        self.jobs = jobs = Jobs(start, archive, self._options.summary_timeout)
        self._auto_recall = recalling = AutoRecall(self._options, archive, self._additions)
        self._recorder = Recorder(jobs, summarizer, memory, archive, self._notify, recalling.staged)
        self._live = Live(
            self._states, self._recorder, jobs, archive, memory, self._notify, recalling.attach
        )
        self._held = Held(self._options, self.relayed)
        self._warned: set[str] = set()

    def close(self) -> None:
        self.jobs.close()
        self._auto_recall.close()
        self.archive.flush()
        self.archive.spare.close()
        if self._owns_store:
            self.archive.store.close()

    def compact(
        self,
        request: Json,
        format: str | None,
        budget: int | None,
        hints: Hints | None,
        **order: Any,
    ) -> Steps[Compaction]:
        check_budget(budget)
        hints = hints or _NO_HINTS
        order["focus"] = order["focus"] or self._options.focus
        state = self._states.open(request, Route(format=format))
        state = replace(state, budget=budget or state.budget)
        asked = Order(verbatim=hints.verbatim, **order)
        result = yield from manual.compact(
            state, asked, hints, self._send, self._recorder, self.archive
        )
        self._memory.search_again()
        return result

    def inspect(self, request: Json, format: str | None, hints: Hints | None) -> Inspection:
        hints = hints or _NO_HINTS
        state = by_hand(self._states.open(request, Route(format=format)), hints)
        return inspection_of(state.view, state.room, int(state.counted), hints.faults)

    def view(self, request: Json, route: Route) -> Json:
        state = self._open_live(request, route)
        if state is None or state.unread:
            return request
        return state.with_served_tool(state.view.request(state.request))

    def prepare(self, request: Json, format: str | None) -> Steps[Json]:
        route = Route(send=self._send, format=format)
        if not (state := self._open_live(request, route)):
            return self._held.untouched(request, route)
        return (yield from self._live.settle(state, route)).body()

    def observe(self, request: Json, reply: Any, format: str | None) -> None:
        if state := self._open_live(request, route := Route(format=format)):
            self._live.observe(state, route, usage_of(reply, state.view.reader.format))

    def complete(self, request: Json, format: str | None) -> Steps[Any]:
        if self._send is None:
            raise InvalidInput("complete() needs a way to reach the model: Compactor(send=...)")
        route = Route(send=self._send, format=format, serves=not as_object(request).get("stream"))
        if not (state := self._open_live(request, route)):
            return (yield from self._held.send(request, route, self._send))
        exchange = yield from self._live.exchange(state, route, self._send)
        exchange.observe(usage_of(exchange.response, state.view.reader.format))
        if exchange.serving:
            return (yield from exchange.serving.complete(exchange.response, self._send))
        return exchange.response

    def exchange(self, request: Json, forward: Send, route: Route) -> Steps[Exchange]:
        route = changed(route, send=route.send or self._send)
        if state := self._open_live(request, route):
            return (yield from self._live.exchange(state, route, forward))
        return Exchange((yield from self._held.send(request, route, forward)), lambda _: None)

    def recall(
        self, query: str | None, ref: str | None, conversation: str | None, page: int
    ) -> Recalled:
        tenant = self._states.named_tenant(Route())
        conversation = (
            self._only_conversation(tenant or "") if conversation is None else conversation
        )
        spare = self.archive.spare
        store = self.archive.store if spare.tenant_of(conversation) is None else spare
        if tenant and store.tenant_of(conversation) not in (tenant, None):
            raise FoldlineError(f"no conversation {conversation[:80]!r} is archived")
        return recall(store, query, ref=ref, conversation=conversation, page=page)

    def answer_recall(self, request: Json, arguments: Json | str, route: Route) -> str:
        state = self._states.open(request, route)
        owner, history = state.owner, state.view.history
        boundary = (
            self.archive.find(owner, history, None, followed=state.lessons.boundary).boundary
            or self.archive.adopted(owner, history).boundary
        )
        return answer_recall(
            self.archive.holding(boundary), boundary.id if boundary else None, arguments
        )

    def forget(self, conversation: str | None, tenant: str | None) -> list[str]:
        if (conversation is None) == (tenant is None):
            raise InvalidInput("give a conversation or a tenant to forget, one of the two")
        stores = self.archive.spare, self.archive.store
        if conversation is not None:
            self._memory.forget(self.archive.store.tenant_of(conversation) or "")
            return [conversation] if any([store.forget(conversation) for store in stores]) else []  # noqa: C419
        check_tenant(tenant)
        assert tenant
        self._memory.forget(tenant)
        return sorted({name for store in stores for name in store.forget_tenant(tenant)})

    def _only_conversation(self, tenant: str) -> str:
        served, stores = (
            self._memory.conversations(tenant),
            (self.archive.spare, self.archive.store),
        )
        own = [name for name in served if any(s.tenant_of(name) is not None for s in stores)]
        whose = f"the tenant {tenant[:80]!r}" if tenant else "requests that name no user"
        others = any(name.startswith(UNFOLDED) for name in served)
        several = len(own) + others > 1 or len(served) >= MOST_CONVERSATIONS
        if not (own or several):
            raise FoldlineError(
                f"nothing has been archived by this compactor for {whose}: "
                "name a conversation, or a tenant with foldline.tenant()"
            )
        if several:
            raise InvalidInput(f"this compactor has several conversations for {whose}: name one")
        return own[0]

    def _open_live(self, request: Json, route: Route) -> State | None:
        """None for a request that has to go on untouched."""
        if not isinstance(request, dict):
            raise InvalidInput("a request is a dict, such as {'model': ..., 'messages': [...]}")
        if route.format:
            format_named(route.format)
        try:
            return self._states.open_live(request, route)
        except InvalidInput as error:
            self.relayed(str(error))
        return None

    def relayed(self, cause: str) -> None:
        """Says once that requests like this one are not compacted."""
        kind = re.sub(r"\d+", "", cause)
        if kind not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(kind)
            self._notify(Event("relayed", f"a request goes on untouched: {cause}"))

    def _notify(self, event: Event) -> None:
        log.log(_LEVELS.get(event.kind, logging.DEBUG), "%s", event.message)
        if self._on_event:
            try:
                self._on_event(event)
            except Exception:
                log.exception("on_event failed")


def _as_summarizer(given: Summarizer | Send | str | Literal[False] | None) -> Summarizer | None:
    if isinstance(given, str):
        return Summarizer(model=given)
    return Summarizer(send=given) if callable(given) else given or None
