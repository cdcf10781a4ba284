"""CPU time of each way in, on small, large and awkward conversations.

    python -m benchmarks.interfaces [INPUT...]

Each run meets its conversation for the first time and has a new store on disk. A cell is the worst
of the formats. All inputs but `small` exceed the window, so they are compacted. Start-up is left
out, except for the bridge.
"""

import gc
import io
import json
import logging
import os
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from anthropic import Anthropic
from openai import OpenAI

import foldline
from foldline.cli import main as foldline_command
from tests.integrations.hosts.plugin import job_for, run, summarised
from tests.proxy.running import proxy
from tests.support.conversations import Conversation, long_session, png, prose
from tests.support.provider import SUMMARY
from tests.support.replies import BODIES, Reply, Usage
from tests.support.strict import PATHS

WINDOW = 64_000
FORMATS = ("chat", "anthropic", "responses", "pi", "gemini")


def images(api):
    talk = Conversation(api)
    for turn in range(200):
        talk.user(prose(20, turn), [png(50_000, turn)]).reply(prose(40, -turn))
    return talk.user("Which of them is the sharpest?")


def huge(api):
    lines = (f"{n} {prose(12, n)}" for n in range(15_000))
    return Conversation(api).user("\n".join(lines)).reply("I have read it.").user("What failed?")


def tiny(api):
    talk = Conversation(api)
    for turn in range(10_000):
        talk.user(prose(5, turn)).reply(prose(5, -turn))
    return talk.user("Go on.")


INPUTS = {
    "small": lambda api: long_session(api, 5_000),
    "large": lambda api: long_session(api, 300_000),
    "Chinese": lambda api: long_session(api, 300_000, chinese=True),
    "images": images,
    "huge": huge,
    "tiny": tiny,
}


class Trial(NamedTuple):
    api: str
    request: dict
    folder: str
    upstream: str

    @property
    def file(self):
        return f"{self.folder}/request.json"

    def store(self, name):
        return f"{self.folder}/{name}.db"


def cpu_ms(work, *arguments, **options):
    def used():
        return time.process_time() + os.times().children_user + os.times().children_system

    gc.collect()
    start = used()
    work(*arguments, **options)
    return (used() - start) * 1_000


def command(*arguments):
    output, thresholds = io.TextIOWrapper(io.BytesIO()), gc.get_threshold()
    with redirect_stdout(output), redirect_stderr(output):
        status = foldline_command(list(map(str, arguments)))
    gc.set_threshold(*thresholds)  # a command tunes its process, which the library does not
    if status:
        sys.exit(f"foldline {arguments[0]} ended with status {status}")


def library(trial):
    with foldline.Compactor(
        store=trial.store("library"), window=WINDOW, threshold=0.8
    ) as compactor:
        return cpu_ms(compactor.prepare, trial.request, format=trial.api)


def wrap(trial):
    sdk = Anthropic if trial.api == "anthropic" else OpenAI
    with sdk(base_url=trial.upstream, api_key="none") as plain:
        client = foldline.wrap(
            plain, store=trial.store("wrap"), window=WINDOW, threshold=0.8, background=False
        )
        return cpu_ms(client.post, f"/v1{PATHS[trial.api]}", body=trial.request, cast_to=object)


def served(trial):
    body, headers = json.dumps(trial.request).encode(), {"content-type": "application/json"}
    options = {
        "store": trial.store("proxy"),
        "window": WINDOW,
        "threshold": 0.8,
        "background": False,
    }
    with proxy(trial.upstream, **options) as client:
        path = f"/v1{PATHS[trial.api]}"
        return cpu_ms(lambda: client.post(path, content=body, headers=headers).raise_for_status())


def compact(trial):
    places = "-o", f"{trial.folder}/out.json", "--store", trial.store("compact")
    return cpu_ms(command, "compact", trial.file, "--window", WINDOW, *places)


def inspect(trial):
    return cpu_ms(command, "inspect", trial.file)


def recall(trial):
    """In what `compact` archived."""
    return cpu_ms(command, "recall", prose(3, 1), "--store", trial.store("compact"))


def forget(trial):
    """What `compact` archived."""
    return cpu_ms(command, "forget", "--older-than", "0d", "--store", trial.store("compact"))


def replay(trial):
    return cpu_ms(
        command, "replay", trial.file, "--window", WINDOW, "--threshold", 0.8, "--model", "gpt-4o"
    )


def bridge(trial):
    job = job_for("pi", trial.request["messages"])
    return cpu_ms(run, job, summarised, "--store", trial.store("bridge"))


INTERFACES = {
    "library": (library, FORMATS),
    "wrap": (wrap, FORMATS[:3]),
    "proxy": (served, FORMATS[:3]),
    "compact": (compact, FORMATS),
    "inspect": (inspect, FORMATS),
    "recall": (recall, FORMATS),
    "forget": (forget, FORMATS),
    "replay": (replay, FORMATS),
    "bridge": (bridge, ["pi"]),
}


_APIS = {path: api for api, path in PATHS.items()} | {"Content": "gemini", "converse": "converse"}


class _Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        api = next(api for ending, api in _APIS.items() if self.path.endswith(ending))
        self._send(BODIES[api](Reply(SUMMARY), "1", Usage(0, 0, 0, 0), None) | {"model": "m"})

    def do_GET(self):
        self._send({})

    def _send(self, reply):
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Upstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def times(name, api, url):
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(api, INPUTS[name](api).request, folder, url)
        with open(trial.file, "w", encoding="utf-8") as file:
            json.dump(trial.request, file, ensure_ascii=False)
        return [take(trial) if api in apis else 0 for take, apis in INTERFACES.values()]


def main():
    logging.disable()
    with upstream() as url:
        for api in FORMATS[:2]:
            times("large", api, url)  # loads what is loaded on first use
        print(f"| CPU ms | {' | '.join(INTERFACES)} |\n|---|{'--:|' * len(INTERFACES)}")
        for name in sys.argv[1:] or INPUTS:
            worst = map(max, *(times(name, api, url) for api in FORMATS))
            print(f"| {name} | {' | '.join(f'{ms:,.0f}' for ms in worst)} |", flush=True)


if __name__ == "__main__":
    main()
