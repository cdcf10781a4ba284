"""What becomes of each request."""

import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from aiohttp import ClientConnectorError, ClientError, ClientSSLError, web
from multidict import CIMultiDict

from foldline.errors import WindowTooSmall
from foldline.http.bodies import BODY_HEADERS
from foldline.http.hosts import HistoryWanted
from foldline.http.reply import error_body
from foldline.http.served import ServingTurn
from foldline.http.turn import Turn, conversation_in, log_fault, route_to_compact
from foldline.providers import FORMATS, ApiRoute, format_of_headers, route_of
from foldline.proxy.access import Access, Refusal
from foldline.proxy.body import Lanes, decompressed, read_body
from foldline.proxy.metrics import CONTENT_TYPE, Metrics
from foldline.proxy.settings import Settings
from foldline.proxy.upstream import Connections, Endpoint, ModelLists, end_to_end
from foldline.runtime.async_compactor import AsyncCompactor
from foldline.runtime.tasks import permit

log = logging.getLogger("foldline")

_UPSTREAM_FAULTS: tuple[tuple[type[Exception], int, str, str], ...] = (
    (TimeoutError, 504, "upstream_timeout", "the upstream did not answer in time"),
    (ClientSSLError, 502, "upstream_unreachable", "no secure connection to the upstream"),
    (ClientConnectorError, 502, "upstream_unreachable", "the upstream cannot be reached"),
    (ClientError, 502, "upstream_cut", "the upstream broke off its reply"),
)


class Relay:
    def __init__(
        self,
        settings: Settings,
        compactor: AsyncCompactor,
        connections: Connections,
        metrics: Metrics,
        model_lists: ModelLists | None,
    ) -> None:
        self._settings, self._compactor, self._connections = settings, compactor, connections
        self._metrics, self._model_lists = metrics, model_lists
        self._access, self._lanes = Access(settings), Lanes()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        with self._metrics.in_flight.track_inprogress():
            try:
                response = await self._answer(request)
            except Exception as error:
                refusal, route = self._refusal(error), route_of(request.path)
                speaks = route.format if route else format_of_headers(request.headers).name
                body = error_body(speaks, refusal.status, refusal.code, refusal.message)
                response = web.Response(
                    status=refusal.status, body=body, content_type="application/json"
                )
                response.force_close()  # Part of the request may be unread.
        return response

    async def count(self, request: web.Request, response: web.StreamResponse) -> None:
        """As a response starts, since a client may hang up on a stream's last event."""
        route = route_of(request.path)
        self._metrics.answered(route.format if route else "other", response.status)

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        self._access.refuse_web_pages(request.headers)
        if request.path == "/health":
            return web.json_response({"status": "ok"})
        headers = end_to_end(request.headers)
        account = self._access.admit(headers, request.query.getall("key", []))
        if request.path == "/metrics":
            return web.Response(body=self._metrics.page(), headers={"Content-Type": CONTENT_TYPE})
        target = _target(request)
        body = await read_body(request, self._settings.max_body)
        route = route_to_compact(request.method, request.path, headers, self._compactor)
        if route and (turn := await self._turn(request, route, headers, body, account)):
            return await self._converse(request, turn)
        return await self._pass(request, target, headers, body)

    async def _turn(
        self,
        request: web.Request,
        route: ApiRoute,
        headers: CIMultiDict[str],
        body: bytes,
        account: str,
    ) -> Turn | None:
        encoding = headers.get("content-encoding", "")
        plain = await decompressed(body, encoding, self._settings.max_body)
        permit.set(partial(self._lanes.place, len(plain)))
        async with self._lanes.place(len(plain), new=True):
            conversation = conversation_in(plain, route)
        if conversation is None:
            return None
        window = None
        if self._model_lists and not route.counts:
            base = request.rel_url.raw_path.rstrip("/").removesuffix(route.suffix)
            model = FORMATS[route.format].model(conversation)
            window = await self._model_lists.window(base, model, headers)
        return ServingTurn(
            conversation,
            route,
            headers,
            compactor=self._compactor,
            upstream=Endpoint(self._connections, _target(request), headers, body),
            account=account,
            window=window,
            on_usage=self._metrics.usage,
        )

    async def _converse(self, request: web.Request, turn: Turn) -> web.StreamResponse:
        try:
            await turn.open()
            incoming = turn.reply.incoming
            headers = end_to_end(incoming.headers, without=BODY_HEADERS)
            response = web.StreamResponse(status=incoming.status, headers=headers)
            # Sent from here, the reply does not wait for the request's objects to be freed.
            with suppress(ConnectionResetError):  # The client has gone.
                if turn.reply.is_stream:
                    await response.prepare(request)
                    async for data in self._events(turn):
                        await response.write(data)
                else:
                    body = await turn.read()
                    response.content_length = len(body)
                    await response.prepare(request)
                    await response.write_eof(body)
            return response
        except HistoryWanted as wish:
            body = error_body(turn.format, 404, "thread_not_found", str(wish))
            return web.Response(status=404, body=body, content_type="application/json")
        finally:
            await turn.close()

    async def _events(self, turn: Turn) -> AsyncIterator[bytes]:
        """The upstream's events, then an error event if it stopped before the answer's end."""
        try:
            while data := await turn.read():
                yield data
            if not turn.reply.reading.answered:
                raise Refusal(502, "upstream_cut", "the upstream ended its stream too early")
        except Exception as error:
            if not turn.reply.reading.ended:
                refusal = self._refusal(error)
                yield turn.reply.reading.closing_error(
                    refusal.status, refusal.code, refusal.message
                )

    async def _pass(
        self, request: web.Request, target: str, headers: CIMultiDict[str], body: bytes
    ) -> web.StreamResponse:
        """Both ways byte for byte, compressed or not."""
        reply = await self._connections.request(
            request.method, target, headers=headers, data=body or None, auto_decompress=False
        )
        async with reply:
            response = web.StreamResponse(status=reply.status, headers=end_to_end(reply.headers))
            try:
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
            except (ClientError, TimeoutError, ConnectionResetError):
                # With the status sent, only a broken connection can say that the body is short.
                if request.transport:
                    request.transport.close()
            return response

    def _refusal(self, error: Exception) -> Refusal:
        refusal = _refusal_for(error)
        self._metrics.failed(refusal.code)
        log.log(logging.DEBUG if refusal.status == 426 else logging.WARNING, "%s", refusal.message)
        return refusal


def _refusal_for(error: Exception) -> Refusal:
    """What the client is told. The library's own words are left out: they may quote a header."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, WindowTooSmall):
        return Refusal(400, "window_too_small", str(error))
    for kind, status, code, message in _UPSTREAM_FAULTS:
        if isinstance(error, kind):
            return Refusal(status, code, f"{message} ({type(error).__name__})")
    log_fault("a request failed", error)
    return Refusal(500, "proxy_error", f"the proxy failed ({type(error).__name__}); see its log")


def _target(request: web.Request) -> str:
    """The path and query for the upstream, if the request is one that can be passed to it."""
    if request.headers.get("upgrade", "").lower() == "websocket":
        # Only this status makes Codex fall back to HTTP at once.
        raise Refusal(426, "websocket_unsupported", "WebSockets are not relayed; use HTTP")
    segments = unquote(request.rel_url.raw_path).replace("\\", "/").split("/")
    if not request.raw_path.startswith("/") or ".." in segments:
        raise Refusal(400, "bad_path", "the path must lie under the upstream's URL")
    return request.raw_path
