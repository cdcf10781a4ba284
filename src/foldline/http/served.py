"""A turn in which foldline answers the recall tool, and the client gets one reply."""

import asyncio
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from foldline.http.bodies import decode, encode
from foldline.http.framing import ServerSentEvents
from foldline.http.turn import Turn, log_fault
from foldline.messages.message import Json
from foldline.messages.values import as_object
from foldline.providers import FORMATS
from foldline.providers.errors import ProviderError
from foldline.runtime.async_compactor import AsyncCompactor
from foldline.runtime.serving import Serving

T = TypeVar("T")
_EVENTS = ServerSentEvents()


class ServingTurn(Turn):
    """Without `serve_recall`, or before the first boundary, it is a plain turn."""

    _serving: Serving | None = None
    _whole = b""
    _trailer = b""
    """What follows the last event of a stream, such as `[DONE]`."""
    _finished = False

    @property
    def serves(self) -> bool:
        """Not in a stream that is one JSON array, which no SDK or host asks for."""
        format = FORMATS[self.format]
        may_be_array = "a stream may be a JSON array" in format.rules
        return not (may_be_array and format.streams(self._request)) or (
            "alt=sse" in self._upstream.url
        )

    async def open(self) -> None:
        """A reply that is not streamed takes its status from the last round, so all are run."""
        await super().open()
        if (serving := self._present_serving()) and not self.reply.is_stream:
            self._whole = await self._all_rounds(serving)

    async def read(self) -> bytes:
        if self._whole:
            whole, self._whole = self._whole, b""
            return whole
        while True:
            data = await super().read()
            serving = self._present_serving()
            if not serving or self._finished or not self.reply.is_stream:
                return data
            shown = self._shown(data, serving)
            if serving.joiner.called and (self.reply.reading.ended or not data):
                try:
                    shown += await self._end_round(serving)
                except Exception as error:
                    shown += self._broken_off(error)
            elif not data:
                return b""
            if shown:
                return shown

    def _present_serving(self) -> Serving | None:
        """An overflow within a stream leads to another exchange, under another boundary."""
        if self._exchanged:
            self._serving = self._exchanged.serving
        return self._serving

    async def _all_rounds(self, serving: Serving) -> bytes:
        while True:
            data = await super().read()
            if self.reply.failure or (reply := decode(data)) is None:
                return data
            if not (body := await self._off_the_loop(serving.after, reply)):
                return data if (joined := serving.joined()) is reply else encode(joined)
            try:
                await self._next_round(serving, body)
            except ProviderError:
                self._take_newest()

    def _shown(self, data: bytes, serving: Serving) -> bytes:
        edges = [0, *_EVENTS.ends(bytearray(data), 0), len(data)]
        return b"".join(self._shown_event(data[a:b], serving) for a, b in pairwise(edges))

    def _shown_event(self, raw: bytes, serving: Serving) -> bytes:
        data = _EVENTS.data(raw)
        if (event := decode(data)) is not None:
            events = serving.joiner.shown(event)
            return b"".join(raw if shown is event else _EVENTS.last([shown]) for shown in events)
        if data.strip() and serving.joiner.called:
            self._trailer = raw
            return b""
        return raw

    async def _end_round(self, serving: Serving) -> bytes:
        """Starts the next round, or gives the end of the stream."""
        self._finished = True
        if (reply := serving.joiner.assembled()) is None:
            return self._trailer
        if not (body := await self._off_the_loop(serving.after, reply)):
            return _EVENTS.last(serving.joiner.ending(serving.joined())) + self._trailer
        try:
            await self._next_round(serving, body)
        except ProviderError:
            return self._refusal(serving)
        if not self.reply.is_stream:
            return self.reply.reading.closing_error(
                502, "upstream_cut", "the upstream stopped streaming"
            )
        self._finished, self._trailer = False, b""
        return b""

    async def _next_round(self, serving: Serving, body: Json) -> None:
        # What the compactor learns from a usage figure is of the view alone, so of the first round.
        self._exchanged, self._settled = None, True
        await self.reply.incoming.close()
        try:
            await self._forward(body)
        except ProviderError as failure:
            if not (shorter := await self._off_the_loop(serving.after_refusal, failure)):
                raise
            await self._forward(shorter)
        self._take_newest()

    def _broken_off(self, error: Exception) -> bytes:
        """The last round has ended and its end was held back, so only this tells the client."""
        if error is not self._lost:
            log_fault("a stream was ended", error)
        reason = f"the reply broke off after a recall ({type(error).__name__})"
        return self.reply.reading.closing_error(502, "upstream_cut", reason)

    def _take_newest(self) -> None:
        self.reply, self._observed = self._replies[-1], False

    def _refusal(self, serving: Serving) -> bytes:
        """The upstream's error, as an event of the stream that has begun."""
        refused = self._replies[-1]
        data = self._splice.join(refused)
        if refused.is_stream:
            return self._shown(data, serving) + self._trailer
        if as_object((body := decode(data) or {}).get("error")):
            return _EVENTS.last(FORMATS[self.format].error_events(body))
        status = refused.incoming.status
        return self.reply.reading.closing_error(
            status, "upstream_error", f"the upstream answered {status}"
        )

    async def _off_the_loop(self, work: Callable[[T], Json | None], given: T) -> Json | None:
        if isinstance(self._compactor, AsyncCompactor):
            return await asyncio.to_thread(work, given)
        return work(given)
