"""Starts the proxy, and stops it gracefully."""

import asyncio
import ctypes
import gc
import logging
import platform
import signal
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import web
from yarl import URL

from foldline.errors import FoldlineError
from foldline.proxy.metrics import Metrics
from foldline.proxy.relay import Relay
from foldline.proxy.settings import Settings
from foldline.proxy.upstream import Connections, ModelLists
from foldline.runtime.async_compactor import AsyncCompactor

log = logging.getLogger("foldline")

_SILENT = logging.Logger("foldline.http", logging.CRITICAL)
"""aiohttp's reports of malformed requests quote their headers, and so their keys."""
_MALLOC_OPTIONS = {
    -8: 1,  # M_ARENA_MAX: each thread's own heap would keep its peak size
    -3: 2**22,  # M_MMAP_THRESHOLD and
    -1: 2**24,  # M_TRIM_THRESHOLD: a body reuses the pages of the one before
}
_TRIM_SECONDS = 2
_THREADS = 256


@asynccontextmanager
async def serving(
    settings: Settings, metrics: Metrics | None = None, **options: Any
) -> AsyncIterator[str]:
    """Runs the proxy and gives its URL. `options` are those of `AsyncCompactor`.

    On the way out it stops listening, lets requests finish, then cancels background summaries.
    """
    metrics = metrics or Metrics()
    async with AsyncExitStack() as stack:
        connections = Connections(settings)
        stack.push_async_callback(connections.close)
        compactor = AsyncCompactor(on_event=metrics.event, **options)
        await stack.enter_async_context(compactor)
        lists = None if options.get("window") else ModelLists(connections)
        app = web.Application()
        relay = Relay(settings, compactor, connections, metrics, lists)
        app.router.add_route("*", "/{path:(?s:.*)}", relay.handle)
        app.on_response_prepare.append(relay.count)
        runner = web.AppRunner(
            app,
            handler_cancellation=True,
            shutdown_timeout=settings.grace,
            auto_decompress=False,
            max_field_size=2**16,
            access_log=None,
            logger=_SILENT,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        yield await _listen(runner, settings)


async def serve_until_stopped(settings: Settings, **options: Any) -> None:
    """Serves until SIGTERM or SIGINT. A second signal ends the process at once."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    _tune_process(loop)
    async with serving(settings, **options) as url:
        log.info("listening on %s, in place of %s", url, settings.upstream)
        await stop.wait()
        log.info("stopping once the requests in flight are answered")


async def _listen(runner: web.AppRunner, settings: Settings) -> str:
    try:
        await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
    except OSError as error:
        reason = error.strerror or type(error).__name__
        raise FoldlineError(f"cannot listen on port {settings.port}: {reason}") from error
    host, port = runner.addresses[0][:2]
    return str(URL.build(scheme="http", host=host, port=port))


def _tune_process(loop: asyncio.AbstractEventLoop) -> None:
    """For a process that is the proxy and nothing else."""
    # With asyncio's few threads, a handful of compactions would leave none for other requests.
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    # The event loop gives up the interpreter at every read and write. While a compaction runs in
    # a thread, each of those would otherwise cost a stream 5 ms.
    sys.setswitchinterval(0.0005)
    # A request is thousands of objects that reference counting frees; scanning them is waste.
    gc.freeze()
    gc.set_threshold(20_000)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in _MALLOC_OPTIONS.items():
            libc.mallopt(option, value)
        _keep_trimming(loop, libc)


def _keep_trimming(loop: asyncio.AbstractEventLoop, libc: ctypes.CDLL) -> None:
    """Gives back what a burst of requests took."""
    libc.malloc_trim(0)
    loop.call_later(_TRIM_SECONDS, _keep_trimming, loop, libc)
