"""A request's body, within a limit on its size and on the bytes that are worked on at once.

A body that waits its turn takes no more memory than its size.
"""

import asyncio
import gzip
import sys
import zlib
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from io import BytesIO

from aiohttp import web

from foldline.proxy.access import Refusal

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": lambda data, most: gzip.GzipFile(fileobj=BytesIO(data)).read(most),
    "deflate": lambda data, most: zlib.decompressobj().decompress(data, most),
    "zstd": lambda data, most: zstd.ZstdFile(BytesIO(data)).read(most),
}
_LANES = {2**16: 16, 2**19: 2, sys.maxsize: 1}
"""For bodies of up to so many bytes, how many are worked on at once."""
_LONGEST_WAIT = 60


class Lanes:
    """A body queues only behind those of its own size. Waiting for the upstream takes no place."""

    def __init__(self) -> None:
        self._lanes = {most: (asyncio.Lock(), asyncio.Semaphore(n)) for most, n in _LANES.items()}

    @asynccontextmanager
    async def place(self, size: int, *, new: bool = False) -> AsyncIterator[None]:
        """After the longest wait, a new request is refused, and work that has begun goes on."""
        door, places = next(lane for most, lane in self._lanes.items() if size <= most)
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_WAIT):
                    if new:  # One at a time, so that what is parsed already gets done first.
                        await held.enter_async_context(door)
                    await held.enter_async_context(places)
            except TimeoutError:
                if new:
                    raise Refusal(503, "proxy_busy", "the proxy is busy; try again") from None
            yield


async def read_body(request: web.Request, limit: int) -> bytes:
    _check_size(request.content_length or 0, limit)
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        chunks.append(chunk)
        size += len(chunk)
        _check_size(size, limit)
    return b"".join(chunks)


async def decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    """`body` as it is if its encoding is unknown or broken: the upstream is the judge of that."""
    decompress = _DECOMPRESSORS.get(encoding.lower())
    if decompress is None:
        return body
    try:
        plain = await asyncio.to_thread(decompress, body, limit + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        return body
    _check_size(len(plain), limit)
    return plain


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        message = f"the body is over the proxy's limit of {limit / 2**20:g} MB (--max-body-mb)"
        raise Refusal(413, "request_too_large", message)
