"""The proxy's resident memory as conversations of 400 KB pass through it. Linux only.

One in ten is compacted, and is for a model that has to be looked up in the full model table.
Then its peak under bodies of 2 MB, each burst in a new process.
"""

import asyncio
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web

from benchmarks.peers.histories import Writer
from benchmarks.peers.proxies import memory_mb
from tests.proxy.running import Client, command
from tests.support.conversations import long_session
from tests.support.provider import SUMMARY
from tests.support.server import Server

CONVERSATIONS = 200


class _Quick(Server):
    seconds = 0

    async def _handle(self, request: web.Request) -> web.Response:
        usage = {"prompt_tokens": len(await request.read()) // 5}
        await asyncio.sleep(self.seconds)
        choice = {"message": {"role": "assistant", "content": SUMMARY}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})


def steady() -> None:
    body = json.dumps(long_session("chat", 95_000, model="MODEL").request)
    with (
        tempfile.TemporaryDirectory() as folder,
        _Quick() as upstream,
        command(upstream.url, "--store", f"{folder}/store.db") as proxy,
    ):

        def converse(number: int) -> None:
            own = body.replace("MODEL", "gpt-4.1" if number % 10 else "gpt-4-32k")
            own = own.replace("Move the", f"Task {number}. Move the", 1)
            proxy.post("/v1/chat/completions", content=own).raise_for_status()

        def show(stage: str) -> None:
            time.sleep(3)  # The proxy gives memory back every two seconds.
            resident = proxy.metric("process_resident_memory_bytes") / 2**20
            compactions = proxy.metric("foldline_compactions_total")
            print(f"{stage:<36}{resident:>5.0f} MB{compactions:>5.0f} compactions")

        show("at the start")
        for stage, at_once in enumerate((1, 1, 20)):
            with ThreadPoolExecutor(at_once) as pool:
                first = stage * CONVERSATIONS
                list(pool.map(converse, range(first, first + CONVERSATIONS)))
            show(f"{CONVERSATIONS} more, {at_once} at a time")


def burst(kind: str, at_once: int, upstream_seconds: int) -> None:
    def body(seed: int) -> str:
        roles = ("user", "assistant")
        short = [{"role": roles[n % 2], "content": f"Line {n} of {seed}."} for n in range(38_001)]
        messages = short if kind == "short" else Writer(seed).turns(2_500)
        return json.dumps({"model": "gpt-4o", "messages": messages})

    bodies = list(map(body, range(at_once)))
    with (
        tempfile.TemporaryDirectory() as folder,
        _Quick() as upstream,
        command(
            upstream.url, "--store", f"{folder}/store.db", "--window", 200_000, "--threshold", 0.8
        ) as proxy,
        ThreadPoolExecutor(at_once) as pool,
    ):
        upstream.seconds, proxy.timeout = upstream_seconds, 600
        start = memory_mb(proxy.process.pid, "VmRSS")
        refused = sum(pool.map(partial(refusals, proxy), bodies))
        peak = memory_mb(proxy.process.pid, "VmHWM")
    times = (peak - start) * 2**20 / sum(map(len, bodies))
    stage = f"{at_once} of {kind} messages, upstream {upstream_seconds} s"
    figures = f"{peak:>5.0f} MB at the peak, {times:.1f} times the bodies, {refused} sent again"
    print(f"{stage:<40}{figures}", flush=True)


def refusals(proxy: Client, body: str) -> int:
    """A request that has queued for too long is sent again, as SDKs do."""
    reply = proxy.post("/v1/chat/completions", content=body)
    if reply.status_code == 503:
        return 1 + refusals(proxy, body)
    reply.raise_for_status()
    return 0


if __name__ == "__main__":
    steady()
    for kind in ("ordinary", "short"):
        for at_once, upstream_seconds in ((1, 0), (12, 0), (12, 10)):
            burst(kind, at_once, upstream_seconds)
