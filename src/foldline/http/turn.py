"""One request of a client: through the compactor, to the upstream, and back.

It is written as coroutines, which `wrap` runs without a loop for a blocking client.

An overflow at the start of a stream is resent too. OpenAI sends `response.created` before one. With
`store: false` that is relayed at once, and the new stream takes its id; otherwise it is held back
until the answer's first event.
"""

import logging
import re
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Protocol

from foldline.errors import InvalidInput, WindowTooSmall
from foldline.http.bodies import decode, encode
from foldline.http.hosts import HistoryWanted, is_aside, unstarved, unstarved_view, wants_history
from foldline.http.notes import HostNote, apart_from_note
from foldline.http.reply import Splice, Upstream, UpstreamReply, summary_sender
from foldline.messages.message import Json, Usage
from foldline.providers import FORMATS, ApiRoute, route_of
from foldline.providers.errors import ProviderError, diagnose
from foldline.providers.joiners import JOINERS
from foldline.runtime import tenants
from foldline.runtime.async_compactor import AsyncCompactor
from foldline.runtime.compactor import Compactor
from foldline.runtime.live import Exchange
from foldline.runtime.tasks import permit

log = logging.getLogger("foldline")

_UNREAD_APIS = {
    "Gemini Code Assist": r"/v1internal:(streamG|g)enerateContent",
    "Vertex AI's rawPredict": r":(streamR|r)awPredict",
    "Bedrock's Converse": r"/converse(-stream)?",
    "Bedrock's InvokeModel": r"/invoke(-with-response-stream)?",
    "Ollama's /api/chat": r"/api/chat",
}
"""How the paths end that take a conversation in a format that is not read."""


class Compacting(Protocol):
    """The part of `AsyncCompactor` that a turn needs."""

    async def view(
        self, request: Json, *, format: str, tenant: str | None, account: str, serves: bool
    ) -> Json: ...

    async def exchange(
        self,
        request: Json,
        forward: Callable[[Json], Awaitable[None]],
        *,
        send: Callable[[Json], Awaitable[Json]],
        format: str,
        tenant: str | None,
        account: str,
        window: int | None,
        serves: bool,
    ) -> Exchange: ...


def route_to_compact(
    method: str, path: str, headers: Mapping[str, str], compactor: Compactor | AsyncCompactor
) -> ApiRoute | None:
    """None for a request that passes untouched. If that is a conversation, it is said once."""
    if method != "POST":
        return None
    route = route_of(path)
    if route is None:
        for api, ending in _UNREAD_APIS.items():
            if re.search(f"{ending}/?$", path):
                compactor._core.relayed(f"{api} is not an API that foldline reads")
    elif headers.get("authorization", "").startswith("AWS4-"):
        compactor._core.relayed("its AWS signature covers the body")
        return None
    return route


def conversation_in(body: bytes, route: ApiRoute) -> Json | None:
    """The request in `body`, unless it has to pass untouched."""
    fields = decode(body)
    request = fields and route.request(fields)
    with suppress(InvalidInput):  # the compactor says that it cannot read this one
        format = FORMATS[route.format]
        if not request or not (format.server_holds_history(request) or format.messages(request)):
            return None
    return request


class Turn:
    """Call `open`, answer with the status and headers of `reply`, `read` to the end, `close`."""

    reply: UpstreamReply

    def __init__(
        self,
        request: Json,
        route: ApiRoute,
        headers: Mapping[str, str],
        *,
        compactor: Compacting,
        upstream: Upstream,
        account: str = "",
        window: int | None = None,
        on_usage: Callable[[str, Usage], None] = lambda call, usage: None,
    ) -> None:
        self._request = self._as_it_came = request
        self._route, self._headers = route, headers
        self._compactor, self._upstream = compactor, upstream
        self._account, self._window, self._on_usage = account, window, on_usage
        self._tenant = tenants.current.get()  # a stream may be read outside the caller's block
        self.format = route.format
        self._replies: list[UpstreamReply] = []
        self._sent: Json | None = None
        self._refused: tuple[Json | None, ProviderError] | None = None
        self._lost: Exception | None = None
        self._exchanged: Exchange | None = None
        self._splice, self._note = Splice(), HostNote(route.format)
        self._aside = self._settled = self._observed = False

    @property
    def serves(self) -> bool:
        """It answers the calls of a tool that foldline has declared."""
        return False

    async def open(self) -> None:
        """Raises `WindowTooSmall`, `HistoryWanted`, or the HTTP library's error for no reply."""
        try:
            await self._first_attempt()
        except ProviderError:
            self._settled = True
        except Exception as error:
            if error is self._lost or isinstance(error, WindowTooSmall | HistoryWanted):
                raise
            if not isinstance(error, InvalidInput):
                log_fault("a request goes on without compaction", error)
            self._settled = True
            if not self._replies:
                await self._open(None)
        self.reply = self._replies[-1]

    async def read(self) -> bytes:
        """The next bytes for the client; none at the end."""
        while await self.reply.wait():
            if not self._settled and (failure := self.reply.failure):
                await self._recover_in_stream(failure)
            if self.reply.reading.ended:
                self._observe()  # Before the client has it, and so before its next request.
            if data := self._splice.join(self.reply):
                return data
        self._observe()
        return b""

    async def chunks(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def close(self) -> None:
        while self._replies:
            await self._replies.pop().incoming.close()

    async def _first_attempt(self) -> None:
        if wants_history(self._request, self.format, self._headers) and not self._route.counts:
            raise HistoryWanted("send the whole history, so that it can be compacted")
        with suppress(LookupError, AttributeError, TypeError):  # the compactor names an odd shape
            self._request = unstarved(self._request, self.format)
            self._aside = is_aside(self._request, self.format, self._headers)
            self._request, self._note = apart_from_note(self._request, self.format)
        continues = FORMATS[self.format].continues_a_reply(self._request)
        if not (self._aside or self._route.counts or continues):
            return await self._exchange(self._request, self._account)
        async with permit.get()():
            view = await self._compactor.view(
                self._request,
                format=self.format,
                tenant=self._tenant,
                account=self._account,
                serves=self.serves,
            )
        wire, joiner = FORMATS[self.format], JOINERS.get(self.format)
        if joiner and self._aside and wire.preamble(view) != wire.preamble(self._request):
            view = joiner.without_calls(view)  # nobody would answer the served tool here
        try:
            await self._forward(view)
        except ProviderError as failure:
            if self._route.counts:
                raise
            await self._recover(failure)

    async def _recover(self, failure: ProviderError) -> None:
        """Gives the compactor a refusal that it did not see, without sending that body again."""
        self._refused = self._sent, failure
        if not self._aside:
            await self._exchange(self._request, self._account)
        elif self._sent and diagnose(failure).remedy != "none":
            # In a scope of its own, so that the conversation's boundaries stay as they are.
            await self._exchange(self._sent, f"{self._account}/aside")
        else:
            raise failure

    async def _recover_in_stream(self, failure: ProviderError) -> None:
        """The client has only a preamble, so another stream can still take this one's place."""
        self._settled = True
        with suppress(ProviderError, WindowTooSmall):
            await self._recover(failure)
            if self._replies[-1].is_stream:
                self.reply = self._replies[-1]

    async def _exchange(self, request: Json, account: str) -> None:
        summarise, note = summary_sender(self._upstream, self._route, self._on_usage), self._note

        async def send(body: Json) -> Json:
            # Only a summary with the turn's tools is on its cached prefix.
            return await summarise(note.put_back(body) if body.get("tools") else body)

        self._exchanged = await self._compactor.exchange(
            request,
            self._forward,
            send=send,
            format=self.format,
            tenant=self._tenant,
            account=account,
            window=self._window,
            serves=self.serves,
        )

    async def _forward(self, view: Json) -> None:
        refused, self._refused = self._refused, None
        if refused and refused[0] == view:
            raise refused[1]
        self._sent = view
        body = view if view is self._request else unstarved_view(view, self.format)
        body = self._note.request if body is self._note.rest else self._note.put_back(body)
        reply = await self._open(
            None if body is self._as_it_came else encode(self._route.body(body))
        )
        if failure := reply.failure:
            raise failure

    async def _open(self, body: bytes | None) -> UpstreamReply:
        try:
            incoming = await self._upstream.open(body)
            # What was changed for a retry is kept only if it is accepted, so that has to be known.
            self._replies.append(
                UpstreamReply(incoming, self._request, self.format, patient=bool(self._replies))
            )
            await self._replies[-1].wait()
        except Exception as error:
            self._lost = error
            raise
        return self._replies[-1]

    def _observe(self) -> None:
        if self._observed or self._route.counts or self.reply.failure:
            return
        self._observed = True
        usage = self.reply.reading.usage
        if self._exchanged:
            self._exchanged.observe(usage)
        if usage:
            self._on_usage("reply", usage)


def log_fault(outcome: str, error: Exception) -> None:
    """Logs where `error` arose, but not its message, which may quote a conversation or a key."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s after an unexpected %s\n%s", outcome, type(error).__name__, frames)
