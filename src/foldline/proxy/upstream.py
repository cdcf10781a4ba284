"""The proxy's connections to its one upstream, and the windows that it lists for its models.

Only a kept-alive connection that closes before any reply is tried again, once. The list of models
is asked for with the client's key, at most once a minute; Ollama's is `/api/ps`.
"""

import asyncio
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from cachetools import LRUCache, TTLCache
from multidict import CIMultiDict
from yarl import URL

from foldline.http.bodies import REWRITE_DROPS, decode
from foldline.messages.message import Json
from foldline.messages.values import as_object
from foldline.proxy.settings import Settings, is_loopback

_CONNECT_TIMEOUT = 15
_HOP_HEADERS = frozenset(
    {
        *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
        *("host", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    }
)
_WINDOW_FIELDS = (
    ("meta", "n_ctx"),  # llama.cpp
    ("max_model_len",),  # vLLM, SGLang
    ("max_input_tokens",),  # Anthropic, LiteLLM
    ("context_length",),  # OpenRouter, Ollama's running models
    ("context_window",),  # Groq
    ("max_context_length",),  # Mistral
)
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=2)
_FRESH_SECONDS = 60
_MOST_LISTS = 64

Windows = dict[str, int | None]


def end_to_end(headers: Mapping[str, str], *, without: Iterable[str] = ()) -> CIMultiDict[str]:
    """`headers` less those that concern only one connection."""
    named = (name.strip() for name in headers.get("connection", "").lower().split(","))
    dropped = _HOP_HEADERS.union(named, without)
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in dropped)


class Connections:
    """Follows no redirect and keeps no cookie, so nothing reaches another host or client."""

    def __init__(self, settings: Settings) -> None:
        url = URL(settings.upstream)
        self._base = str(url).rstrip("/")
        trace = aiohttp.TraceConfig()
        trace.on_connection_reuseconn.append(_note_reuse)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(
                sock_connect=min(_CONNECT_TIMEOUT, settings.timeout), sock_read=settings.timeout
            ),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            proxy=_network_proxy(url),
            trace_configs=[trace],
            max_field_size=2**16,
        )

    async def request(self, method: str, target: str, **options: Any) -> aiohttp.ClientResponse:
        """`target` is a path and query as the client spelled them."""
        url = URL(self._base + target, encoded=True)
        attempt = SimpleNamespace(reused=False)
        options.update(allow_redirects=False, trace_request_ctx=attempt)
        try:
            return await self._session.request(method, url, **options)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            if not attempt.reused:
                raise
        # The server closed an idle connection just as it was used; llama.cpp does after a stream.
        return await self._session.request(method, url, **options)

    async def close(self) -> None:
        await self._session.close()


class ProxyResponse:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status, self.headers = response.status, response.headers

    async def read(self) -> bytes:
        return await self._response.content.readany()

    async def close(self) -> None:
        # This closes the connection of an unfinished reply, which stops the model.
        self._response.release()


class Endpoint:
    """The upstream as one client's request addresses it."""

    def __init__(
        self, connections: Connections, target: str, headers: CIMultiDict[str], body: bytes
    ) -> None:
        self._connections, self.url, self._body = connections, target, body
        self._headers = headers.copy()
        # A compressor on the way would hold events back.
        self._headers["Accept-Encoding"] = "identity"

    async def open(self, body: bytes | None, *, summary_at: str = "") -> ProxyResponse:
        headers = self._headers
        if body is not None:
            headers = end_to_end(headers, without=REWRITE_DROPS)
            headers["Content-Type"] = "application/json"
        if summary_at:
            headers["Accept"] = "application/json"
        data = self._body if body is None else body
        return ProxyResponse(
            await self._connections.request(
                "POST", summary_at or self.url, headers=headers, data=data
            )
        )


class ModelLists:
    """Only the first request waits for a list. Later ones use the last while it is refreshed."""

    def __init__(self, connections: Connections) -> None:
        self._request = connections.request
        self._lookups: TTLCache[str, asyncio.Task[Windows]] = TTLCache(_MOST_LISTS, _FRESH_SECONDS)
        self._known: LRUCache[str, Windows] = LRUCache(_MOST_LISTS)

    async def window(self, base: str, model: str, headers: Mapping[str, str]) -> int | None:
        """`base` is the path that the API's endpoints hang from, such as `/v1`."""
        lookup = self._lookups.get(base)
        if lookup is None:
            lookup = self._lookups[base] = asyncio.create_task(self._fetch(base, headers))
        known = self._known.get(base)
        return _window_of(model, await asyncio.shield(lookup) if known is None else known)

    async def _fetch(self, base: str, headers: Mapping[str, str]) -> Windows:
        earlier = self._known.get(base, {})
        headers = end_to_end(headers, without={*REWRITE_DROPS, "accept", "accept-encoding"})
        models = await self._list(f"{base}/models", "data", headers)
        windows: Windows = {str(model.get("id")): _stated(model) for model in models}
        if any(model.get("owned_by") == "library" for model in models):
            # This is Ollama, which gives a window only for the models that it has loaded.
            running = await self._list(f"{base.removesuffix('/v1')}/api/ps", "models", headers)
            windows |= earlier | {str(model.get("name")): _stated(model) for model in running}
        self._known[base] = windows or earlier
        return self._known[base]

    async def _list(self, target: str, field: str, headers: Mapping[str, str]) -> list[Json]:
        try:
            reply = await self._request("GET", target, headers=headers, timeout=_LIST_TIMEOUT)
            listed = (decode(await reply.read()) or {}).get(field)
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return []
        return [m for m in listed if isinstance(m, dict)] if isinstance(listed, list) else []


def _stated(model: Json) -> int | None:
    for path in _WINDOW_FIELDS:
        value: Any = model
        for name in path:
            value = as_object(value).get(name)
        if type(value) is int and value > 0:
            return value
    return None


def _window_of(model: str, windows: Windows) -> int | None:
    if len(windows) == 1:
        return next(iter(windows.values()))  # A server of one model answers to any name.
    return windows.get(model) or windows.get(f"{model}:latest")


async def _note_reuse(session: object, context: SimpleNamespace, params: object) -> None:
    context.trace_request_ctx.reused = True


def _network_proxy(url: URL) -> str | None:
    """The HTTP proxy that the environment names for `url`."""
    host = url.host or ""
    return None if is_loopback(host) or proxy_bypass(host) else getproxies().get(url.scheme)
