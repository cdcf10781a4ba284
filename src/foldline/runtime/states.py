"""Makes the state of a request, reading only what has changed since the last."""

import re
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from foldline.effects import Send
from foldline.engine.commit import sources_of
from foldline.engine.glance import LEAST_MESSAGES, OPENING, glance
from foldline.engine.lessons import Lessons, lessons_for
from foldline.engine.state import Owner, Preamble, State
from foldline.errors import InvalidInput
from foldline.messages.load import Load
from foldline.messages.message import Hints, Json, Media, Message, Text
from foldline.messages.values import as_blocks, as_text, snapshot, without_surrogates
from foldline.options import RECALL_TOOL, Options
from foldline.providers import Format, format_of
from foldline.providers.joiners import JOINERS
from foldline.providers.limits import declared_limits
from foldline.providers.models import meter_for
from foldline.providers.reader import Reader
from foldline.runtime import tenants
from foldline.runtime.additions import Additions
from foldline.runtime.archive import Archive, Lookup, first_message
from foldline.runtime.files import read_pins
from foldline.runtime.memory import UNFOLDED, Memory, Seen
from foldline.store.tool import DEFINITION
from foldline.view.history import History
from foldline.view.restore import restored
from foldline.view.sources import Marks
from foldline.view.view import UNTOUCHED, View

_RECALL_TOOL = re.compile(rf'"name":"([\w.:-]{{0,80}}{RECALL_TOOL})"')


@dataclass(frozen=True, kw_only=True, slots=True)
class Route:
    """How one request reaches its provider, where that differs from the options."""

    send: Send | None = None
    format: str | None = None
    tenant: str | None = None
    account: str = ""
    window: int | None = None
    at: float | None = None
    """When a recorded request was made. Nobody edits its messages, so they need no copies."""
    hints: Hints = field(default_factory=Hints)
    """What the file of a recorded request knows of its messages."""
    serves: bool = False
    """Whoever sends the request answers the calls of a tool that foldline declares."""


class States:
    def __init__(
        self, options: Options, memory: Memory, archive: Archive, additions: Additions
    ) -> None:
        self.additions = additions
        self._options, self._memory, self._archive = options, memory, archive
        workspace = Path(options.workspace) if options.workspace else None
        self._place = options.scope or repr([*map(_named, options.pins), _named(workspace)])

    def named_tenant(self, route: Route) -> str | None:
        return route.tenant or tenants.current.get() or self._options.tenant

    def owner(self, request: Json, route: Route) -> Owner:
        return tenants.owner_of(request, self.named_tenant(route), route.account, self._place)

    def endpoint(self, state: State, route: Route) -> Hashable:
        return route.account, state.limits.model, state.limits.declared

    def open(self, request: Json, route: Route) -> State:
        format = format_of(request, route.format or self._options.format)
        return self._open(request, route, format, lazily=False)

    def open_live(self, request: Json, route: Route) -> State | None:
        """None if the server holds the history."""
        format = format_of(request, route.format or self._options.format)
        if format.server_holds_history(request):
            return None
        state = self._open(request, route, format, lazily=True)
        history = state.view.history
        if not (state.boundary or state.owner.tenant or _opening_brief(history)):
            # It may be another person's. A host may yet take back some of a first message.
            name = UNFOLDED + history.fingerprints[1] if state.view.replied else UNFOLDED
            self._memory.served("", name, *[UNFOLDED] * bool(state.view.replied))
        return state

    def _open(self, request: Json, route: Route, format: Format, *, lazily: bool) -> State:
        """`lazily`, a long history that is new here and far below the threshold is left unread."""
        memory, owner = self._memory, self.owner(request, route)
        model = format.model(request)
        reader, raws = Reader(format, meter_for(model)), format.messages(request)
        if owner.person and "hosts shorten old results" in format.rules:
            histories = (seen.view.history for seen in memory.seen(owner, format))
            if whole := restored(raws, histories):
                request, raws = format.with_messages(request, whole), whole
        last, same = memory.closest(owner, reader, raws)
        is_new = lazily and len(raws) >= LEAST_MESSAGES and same < OPENING
        if is_new and (
            glanced := self._glance(request, route, owner, History(reader, raws[:OPENING]))
        ):
            return glanced
        before = last.view.history if last else History(reader, [])
        history = before.continued(raws, same, copied=route.at is not None)
        preamble = _preamble(request, reader, history, last.preamble if last else None)
        earlier = memory.lessons(owner, history)
        since = min(last.searched, history.ranks[same]) if last else 0
        followed = earlier.boundary if earlier else ""
        found = self._find(owner, history, preamble, last, since, followed)
        recipe = found.boundary.recipe if found.boundary else UNTOUCHED
        view = last.view.continued(history, model, recipe) if last else View(history, model, recipe)
        complete = self._archive.readable
        if found.boundary:
            view, asked = self.additions.restored(view, found.boundary, owner, last, since)
            complete = complete and asked
        searched = view.replied if complete and not found.outgrown else 0
        memory.saw(Seen(owner, view, found.boundary, preamble, searched), last, same)
        return self._state(request, route, owner, view, preamble, found, earlier)

    def _glance(self, request: Json, route: Route, owner: Owner, opening: History) -> State | None:
        if (
            not opening.ranks[-1]
            or self._memory.meets_again(owner, opening)
            or _opening_brief(opening)
        ):
            return None
        view, preamble = (
            View(opening, opening.reader.format.model(request)),
            _preamble(request, opening.reader, opening, None),
        )
        state = self._state(request, route, owner, view, preamble, Lookup(), None)
        unread = glance(state)
        is_new = unread and not self._archive.has_root(owner, opening.fingerprints[1])
        return replace(state, unread=unread) if is_new else None

    def _state(
        self,
        request: Json,
        route: Route,
        owner: Owner,
        view: View,
        preamble: Preamble,
        found: Lookup,
        earlier: Lessons | None,
    ) -> State:
        options, clock = self._options, time.monotonic()
        window = options.window or route.window
        declared = declared_limits(view.model, window, options.max_bytes, options.max_images)
        shared = self._memory.stated((route.account, view.model, declared.declared))
        lessons = lessons_for(earlier, declared, shared, preamble.marks, clock)
        lessons = lessons.under(found.boundary.id if found.boundary else "")
        return State(
            request=request,
            options=options,
            owner=owner,
            preamble=preamble,
            view=view,
            boundary=found.boundary,
            borrowed=found.borrowed,
            lessons=replace(lessons, varying=True) if found.outgrown else lessons,
            now=time.time(),
            arrived=time.time() if route.at is None else route.at,
            clock=clock,
            hints=route.hints,
            pins=tuple(read_pins(options.pins)[0]) if options.scope and view.recipe.brief else None,
            budget=options.budget,
            tool_to_serve=DEFINITION if options.serve_recall else None,
            serves=route.serves and _may_serve(request, route, options, view, preamble),
            output_limit=view.reader.format.output_limit(request),
        )

    def claimed(self, state: State) -> State:
        """Ties a boundary of format 1 to the request that carries it on."""
        boundary = state.boundary
        if boundary is None or boundary.sources:
            return state
        sources = sources_of(state, boundary.covers)
        if "<model-summary" in boundary.recipe.brief:
            owed = state.preamble.marks.behind(
                boundary.recipe.brief, state.lessons.steady, state.now
            )
            sources = replace(sources, preamble=owed)
        boundary = replace(
            boundary, sources=sources, tenant=state.owner.tenant, brief_id=boundary.fingerprint
        )
        if not state.borrowed:
            self._archive.claim(boundary)
        return replace(state, boundary=boundary)

    def _find(
        self,
        owner: Owner,
        history: History,
        preamble: Preamble,
        last: Seen | None,
        since: int,
        followed: str,
    ) -> Lookup:
        known = last.boundary if last else None
        changed = last is not None and last.preamble.marks != preamble.marks
        if known and not (known.sources and history.has(known.covers, known.fingerprint)):
            known, since = None, 0
        since = 0 if changed and not known else since
        found = self._archive.find(
            owner, history, preamble.marks, known=known, since=since, followed=followed
        )
        used = found
        if not found.boundary and (brief := _opening_brief(history)):
            used = self._archive.adopted(
                owner, History(history.reader, [history.copies[brief.origin]])
            )
        if used.boundary and not used.borrowed:
            root = UNFOLDED + history.fingerprints[min(1, history.ranks[-1])]
            self._memory.served(owner.tenant, used.boundary.conversation, root, UNFOLDED)
        return found


def _may_serve(request: Json, route: Route, options: Options, view: View, fixed: Preamble) -> bool:
    """Not if the agent has recall of its own, nor after a prefill, nor in a guessed format."""
    format = view.reader.format
    if not options.serve_recall or options.recall not in (None, True) or fixed.recall_tool:
        return False
    told = route.format or options.format or view.head or fixed.system.size or fixed.tools.size
    guessed = not told and "plain text looks like another format's" in format.rules
    prefilled = any(message.role == "assistant" for message in view.messages[-1:])
    joiner = JOINERS.get(format.name)
    return bool(joiner and joiner.allows(request) and not guessed and not prefilled)


def _opening_brief(history: History) -> Message | None:
    first = first_message(history)
    texts = (part.text for part in (first.parts if first else ()) if isinstance(part, Text))
    return first if any("<foldline-brief" in text[:2_000] for text in texts) else None


def _named(pin: str | PathLike[str] | None) -> str | None:
    return str(Path(pin).resolve()) if isinstance(pin, PathLike) else pin


def _preamble(request: Json, reader: Reader, history: History, last: Preamble | None) -> Preamble:
    try:
        parts: list[Any] = [*reader.format.preamble(request), history.copies[: history.head]]
        # A tool that is loaded on demand is no part of the preamble, but the model can call it.
        parts.append([{"name": tool.get("name")} for tool in _deferred(request)])
        if last and parts == last.copy:
            return last
        copy = snapshot(parts)
        system, tools, _, deferred = without_surrogates(copy)
    except (AttributeError, TypeError, RecursionError) as error:
        raise InvalidInput("the system prompt or the tools are not plain JSON") from error
    texts = as_text(system), as_text(tools)
    system_load, tools_load = (Load(reader.meter.text(t), len(t.encode())) for t in texts)
    declared = texts[1] + as_text(deferred)
    found = _RECALL_TOOL.search(declared) if RECALL_TOOL in declared else None
    head = (part for message in history.messages[: history.head] for part in message.parts)
    said = (
        p.text for p in (*reader.format.read_content(system), *head) if not isinstance(p, Media)
    )
    prompt = "\n".join([*said, as_text(request.get("prompt"))])
    marks = Marks.of(prompt, tuple(map(_canonical, as_blocks(tools))))
    return Preamble(copy, system_load, tools_load, found[1] if found else "", marks)


def _deferred(request: Json) -> list[Json]:
    return [tool for tool in as_blocks(request.get("tools")) if tool.get("defer_loading")]


def _canonical(tool: Json) -> str:
    return msgspec.json.encode({**tool, "cache_control": None}, order="sorted").decode()
