"""`wrap`: stands in for the HTTP client of an SDK, and compacts.

The SDK builds, signs and retries requests as always, and the caller's own HTTP client sends them.
That client may be of `httpx2` or of `httpx`, so neither is imported: new requests and responses
are made from the classes of those that pass.
"""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import Any, TypeVar, cast

from foldline.errors import InvalidInput, WindowTooSmall
from foldline.http import bedrock, google_genai, middleware
from foldline.http.bodies import BODY_HEADERS, REWRITE_DROPS
from foldline.http.hosts import HistoryWanted
from foldline.http.reply import error_body
from foldline.http.served import ServingTurn
from foldline.http.turn import Compacting, Turn, conversation_in, route_to_compact
from foldline.messages.message import Json
from foldline.runtime.async_compactor import AsyncCompactor
from foldline.runtime.compactor import Compactor
from foldline.runtime.live import Exchange
from foldline.store import default_location

Client = TypeVar("Client")


def wrap(client: Client, **options: Any) -> Client:
    """A copy of `client` whose conversations are compacted on their way to the model.

    `options` are those of `Compactor`; `store` defaults to `FOLDLINE_STORE` or the user's data
    folder. As with `client.with_options()`, the copy shares the original's connections.
    A client that is already wrapped comes back as it is, unless there are new options.

    Summaries go through the client's own `http_client`, and its `timeout` applies to each request
    to the server. A wrapped google-genai client's `aio` sends with httpx.
    """
    if not options and _compactor_in(client):
        return client
    options.setdefault("store", default_location())
    if bedrock.is_client(client):
        return cast(Client, bedrock.wrapped(client, Compactor(**options)))
    if google_genai.is_client(client):
        return cast(Client, google_genai.wrapped(client, partial(_stand_in, options=options)))
    http = _stand_in(_http_of(client), options)
    if middleware.is_needed(client):
        return cast(Client, middleware.wrapped(client, http))
    return cast(Client, cast(Any, client).copy(http_client=http))


def compactor_of(client: object) -> Any:
    """The `Compactor` or `AsyncCompactor` of a wrapped client, for recall and manual compaction."""
    if compactor := _compactor_in(client):
        return compactor
    raise InvalidInput("this client is not wrapped; use the one that foldline.wrap returned")


def _compactor_in(client: object) -> Any:
    if bedrock.is_client(client):
        return bedrock.compactor_in(client)
    http = _http_of(client)
    return http.compactor if isinstance(http, CompactingHttp) else None


def _http_of(client: object) -> Any:
    if google_genai.is_client(client):
        return google_genai.http_of(client)
    http = getattr(client, "_client", None)
    if not (hasattr(http, "send") and hasattr(client, "with_options")):
        raise InvalidInput(
            "wrap takes a client of the openai, anthropic or google-genai SDK, "
            f"or boto3's bedrock-runtime, not {type(client).__name__}"
        )
    return http


def _stand_in(http: Any, options: Mapping[str, Any]) -> "CompactingHttp":
    http = http.http if isinstance(http, CompactingHttp) else http
    if hasattr(http, "aclose"):
        return AsyncHttp(http, AsyncCompactor(**options))
    return SyncHttp(http, Compactor(**options))


_JSON = {"content-type": "application/json"}
_SUMMARY_READ_TIMEOUT = 600.0
"""A caller's timeout is chosen for its own replies. The compactor has its own for summaries."""


T = TypeVar("T")


def run(steps: Awaitable[T]) -> T:
    """Lets a synchronous client use the coroutines of this package, so that they are written once.

    All that they await is then a blocking call behind `async def`, so none of them ever suspends.
    """
    try:
        next(steps.__await__())
    except StopIteration as finished:
        return cast(T, finished.value)
    raise RuntimeError("a synchronous call tried to wait on an event loop")


class BlockingCompactor:
    """A `Compactor` with the signatures of an `AsyncCompactor`."""

    def __init__(self, compactor: Compactor) -> None:
        self._compactor = compactor

    async def view(self, request: Json, **where: Any) -> Json:
        return self._compactor.view(request, **where)

    async def exchange(
        self,
        request: Json,
        forward: Callable[[Json], Awaitable[None]],
        *,
        send: Callable[[Json], Awaitable[Json]],
        **where: Any,
    ) -> Exchange:
        return self._compactor.exchange(
            request, lambda view: run(forward(view)), send=lambda body: run(send(body)), **where
        )


class _SdkResponse:
    def __init__(self, response: Any) -> None:
        self.response = response
        self.status: int = response.status_code
        self.headers: Mapping[str, str] = response.headers


class _SyncResponse(_SdkResponse):
    def __init__(self, response: Any) -> None:
        super().__init__(response)
        self._chunks: Iterator[bytes] = response.iter_bytes()

    async def read(self) -> bytes:
        return next(self._chunks, b"")

    async def close(self) -> None:
        self.response.close()


class _AsyncResponse(_SdkResponse):
    def __init__(self, response: Any) -> None:
        super().__init__(response)
        self._chunks: AsyncIterator[bytes] = response.aiter_bytes()

    async def read(self) -> bytes:
        return await anext(self._chunks, b"")

    async def close(self) -> None:
        await self.response.aclose()


class _SdkUpstream:
    def __init__(self, request: Any, send: Callable[[Any], Awaitable[Any]]) -> None:
        self._request, self._send, self.url = request, send, str(request.url)

    async def open(self, body: bytes | None, *, summary_at: str = "") -> Any:
        request = self._request
        if body is None:
            return await self._send(request)
        headers, extensions = request.headers.copy(), dict(request.extensions)
        for name in REWRITE_DROPS:
            headers.pop(name, None)
        if summary_at:
            headers["accept"] = "application/json"
            extensions["timeout"] = extensions.get("timeout", {}) | {"read": _SUMMARY_READ_TIMEOUT}
        url = summary_at or request.url
        return await self._send(
            type(request)("POST", url, headers=headers, content=body, extensions=extensions)
        )


class CompactingHttp:
    """Passes for the HTTP client that it holds, whose every other attribute shows through."""

    compacts = True

    def __init__(self, http: Any, compactor: Any) -> None:
        self.http, self.compactor = http, compactor

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "http"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # The SDKs check it with isinstance.
        return type(self.http)

    def _turn(self, request: Any, compactor: Compacting, options: Any) -> Turn | None:
        if not self.compacts:
            return None
        route = route_to_compact(request.method, request.url.path, request.headers, self.compactor)
        if route is None or "transfer-encoding" in request.headers:  # A streamed upload.
            return None
        body = conversation_in(request.read(), route)
        if body is None:
            return None
        upstream = _SdkUpstream(request, partial(self._open, options))
        return ServingTurn(body, route, request.headers, compactor=compactor, upstream=upstream)

    async def _answer(self, request: Any, turn: Turn, chunks: Any) -> Any:
        """The response for the SDK, with `chunks` as its body."""
        started, build = monotonic(), _response_class(request)
        try:
            await turn.open()
        except (WindowTooSmall, HistoryWanted) as error:
            # An exception from here would be taken for a lost connection, and retried.
            await turn.close()
            wanted = isinstance(error, HistoryWanted)
            status, code = (404, "thread_not_found") if wanted else (400, "window_too_small")
            body = error_body(turn.format, status, code, str(error))
            return build(status, headers=_JSON, content=body, request=request)
        except BaseException:
            await turn.close()
            raise
        incoming: Any = turn.reply.incoming
        headers = [h for h in incoming.headers.multi_items() if h[0] not in BODY_HEADERS]
        response = build(
            incoming.status,
            headers=headers,
            content=chunks,
            request=request,
            extensions=incoming.response.extensions,
            history=incoming.response.history,
        )

        async def close() -> None:
            response.elapsed = timedelta(seconds=monotonic() - started)
            await turn.close()

        response.stream.aclose, response.stream.close = close, lambda: run(close())
        return response


class SyncHttp(CompactingHttp):
    compactor: Compactor

    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        turn = self._turn(request, BlockingCompactor(self.compactor), options)
        if turn is None:
            return self.http.send(request, stream=stream, **options)
        response = run(self._answer(request, turn, iter(lambda: run(turn.read()), b"")))
        if not stream:
            response.read()
        return response

    def close(self) -> None:
        self.compactor.close()
        self.http.close()

    async def _open(self, options: Any, request: Any) -> _SyncResponse:
        return _SyncResponse(self.http.send(request, stream=True, **options))


class AsyncHttp(CompactingHttp):
    compactor: AsyncCompactor

    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        turn = self._turn(request, self.compactor, options)
        if turn is None:
            return await self.http.send(request, stream=stream, **options)
        response = await self._answer(request, turn, turn.chunks())
        if not stream:
            await response.aread()
        return response

    async def aclose(self) -> None:
        await self.compactor.close()
        await self.http.aclose()

    async def _open(self, options: Any, request: Any) -> _AsyncResponse:
        return _AsyncResponse(await self.http.send(request, stream=True, **options))


def _response_class(request: Any) -> Any:
    return sys.modules[type(request).__module__].Response
