"""The engine on a recording's clock: time is the file's, and a summary takes a number of turns."""

from collections import deque
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from foldline.effects import Send, Steps
from foldline.engine.state import Draft
from foldline.events import Event, Notify
from foldline.messages.message import Hints, Json
from foldline.runtime.core import Core
from foldline.runtime.live import Exchange
from foldline.runtime.states import Route
from foldline.runtime.threads import ThreadDriver


class Stepper:
    """Background jobs run between turns, so that every run of a recording is the same."""

    def __init__(
        self, send: Send, on_event: Notify, lag: int, options: dict[str, Any], hints: Hints
    ) -> None:
        self._hints = hints
        self._on_event, self._lag, self._turn = on_event, lag, 0
        self.jobs_started = 0
        self._jobs: deque[tuple[int, Steps[Draft], Future[Draft]]] = deque()
        self._driver = ThreadDriver()
        self.core = Core(self._start, send, None, self._notice, options)

    @property
    def jobs_running(self) -> int:
        return len(self._jobs)

    def exchange(self, request: Json, forward: Send, at: float = 0) -> Exchange:
        route = Route(at=at, hints=self._hints)
        return self._driver.run(self.core.exchange(request, forward, route))

    def end_turn(self) -> None:
        self._turn += 1
        while self._jobs and self._jobs[0][0] <= self._turn:
            self._finish_job()

    def close(self) -> None:
        with closing(self.core):
            self._driver.close()

    def _start(self, steps: Steps[Draft]) -> Future[Draft]:
        future: Future[Draft] = Future()
        self._jobs.append((self._turn + self._lag, steps, future))
        self.jobs_started += 1
        return future

    def _finish_job(self) -> None:
        _, steps, future = self._jobs.popleft()
        future.set_result(self._driver.run(steps))

    def _notice(self, event: Event) -> None:
        self._on_event(event)
        while event.kind == "waiting" and self._jobs:
            self._finish_job()
