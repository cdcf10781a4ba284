"""The bridge's end of the pipe to a host: one JSON value a line.

    host    the job
    bridge  {"completion": {"id", "system", "messages"}}    any number, several at a time
    host    {"id", "text", "stop", "error"}                 one for each, in any order
    bridge  {"result": {...}}

After the job "stay" there is no such end, and completions also name an "agent" and a "model":

    host    {"call", "turn", "session", "same", "more"}     any number, several at a time
    bridge  {"call", "result"} or {"call", "error"}         one for each, in any order
    bridge  {"log"}

A turn's history is the first `same` messages of its session's last one, and then `more`. A call may
also name a session to "forget".

The standard `json` is used because JavaScript writes lone surrogates, which msgspec refuses.
"""

import json
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from threading import Lock
from typing import IO

from foldline.effects import Send, T
from foldline.errors import FoldlineError, InvalidInput
from foldline.messages.message import Json
from foldline.providers.errors import ProviderError
from foldline.runtime.steps import in_a_thread

_PATIENCE = 30
"""Seconds that the host has to send the job, and to take a line."""
_FINISH_REASONS = {"stop": "stop", "length": "length", "toolUse": "tool_calls"}
_LEFT = {"stop": "error", "error": "The host has stopped answering"}


def in_time(work: Callable[[], T], failure: str, seconds: float = _PATIENCE) -> T:
    try:
        return in_a_thread(work).result(seconds)
    except TimeoutError:
        raise FoldlineError(f"The host {failure} for {seconds:g} seconds") from None


class Channel:
    def __init__(
        self, incoming: IO[bytes], outgoing: IO[bytes], seconds: float = _PATIENCE
    ) -> None:
        self._seconds = seconds
        self._incoming, self._outgoing = incoming, outgoing
        self._lock = Lock()

    def read_job(self) -> Json:
        return in_time(self.read, "sent no job", self._seconds)

    def read(self) -> Json:
        """Has no limit, so it is for a thread that nobody waits for."""
        try:
            value = json.loads(self._incoming.readline())
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise InvalidInput("The bridge reads one JSON object a line from standard input")
        return value

    def write(self, value: Json) -> None:
        in_time(lambda: self._write(value), "read nothing", self._seconds)

    def _write(self, value: Json) -> None:
        with self._lock:
            self._outgoing.write(json.dumps(value).encode() + b"\n")
            self._outgoing.flush()


class HostModel:
    """Has the host answer Chat Completions bodies, for as long as a thread is in `listen`."""

    def __init__(self, channel: Channel) -> None:
        self.last_error: ProviderError | None = None
        self.host_left = False
        self._channel, self._numbers = channel, count()
        self._answers: dict[int, Future[Json]] = {}
        self._lock = Lock()

    def sender(self, seconds: float, **whose: str | None) -> Send:
        return partial(self._send, seconds, whose)

    def listen(self, on_call: Callable[[Json], object] = lambda _: None) -> None:
        try:
            while True:
                if "call" in (line := self._channel.read()):
                    on_call(line)
                elif waiting := self._answers.pop(line["id"], None):
                    waiting.set_result(line)
        except (InvalidInput, LookupError):
            pass  # The input has ended, or is no longer the protocol.
        finally:
            with self._lock:
                self.host_left = True
            for waiting in list(self._answers.values()):
                waiting.set_result(_LEFT)

    def _send(self, seconds: float, whose: Json, body: Json) -> Json:
        answer = self._ask(body["messages"], whose, seconds)
        stop = answer.get("stop") or "stop"
        if stop not in _FINISH_REASONS:
            self.last_error = ProviderError(None, answer.get("error") or "the model call failed")
            raise self.last_error
        message = {"role": "assistant", "content": answer.get("text")}
        return {"choices": [{"message": message, "finish_reason": _FINISH_REASONS[stop]}]}

    def _ask(self, messages: list[Json], whose: Json, seconds: float) -> Json:
        with self._lock:
            if self.host_left:
                return _LEFT
            number = next(self._numbers)
            answer = self._answers[number] = Future()
        system = "\n\n".join(m["content"] for m in messages if m["role"] == "system")
        others = [m for m in messages if m["role"] != "system"]
        completion = {"id": number, "system": system, "messages": others, **whose}
        self._channel.write({"completion": completion})
        return answer.result(seconds)
