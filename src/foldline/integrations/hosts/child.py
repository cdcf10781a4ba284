"""Runs a host as if the shell had: on the same terminal, with its signals and its exit status."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from tempfile import TemporaryFile
from typing import Any

from foldline.errors import FoldlineError

_FROM_KEYS = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_INTERPRETER = re.compile(rb"#![ \t]*(?:\S*/env[ \t]+(?:-S[ \t]+)?(?=[\w.-]+\s)(?!-))?([^\s\0]+)")
_SECONDS_TO_ANSWER = 120


def program_named(name: str) -> str:
    if not (program := shutil.which(name)):
        raise FoldlineError(f"{name} is not on the PATH")
    with suppress(PermissionError), open(program, "rb") as file:
        script = _INTERPRETER.match(file.readline(1_000))
        if script and not shutil.which(interpreter := os.fsdecode(script[1])):
            raise FoldlineError(f"{program} is run by {interpreter}, which was not found")
    return program


def asked(*command: str, folder: str | None = None) -> subprocess.CompletedProcess[str]:
    """Its output goes to a file, since a host may end before a pipe has taken it all."""
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                env=os.environ | {"PWD": folder} if folder else None,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.PIPE,
                errors="replace",
                timeout=_SECONDS_TO_ANSWER,
            )
        except subprocess.TimeoutExpired:
            raise FoldlineError(f"{command[0]} did not answer in time") from None
        output.seek(0)
        done.stdout = output.read()
    return done


async def run_child(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """The exit status, which is 128 and the signal's number if one ended it."""
    loop = asyncio.get_running_loop()
    received: asyncio.Queue[signal.Signals] = asyncio.Queue()

    def on_signal(number: int, frame: object) -> None:
        loop.call_soon_threadsafe(received.put_nowait, signal.Signals(number))

    # What is ignored, as under nohup, stays so for the host.
    numbers = [n for n in signal.Signals if n.name in _PASSED_ON]
    heeded = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]
    with _handled(heeded, on_signal):
        child = await asyncio.create_subprocess_exec(*command, env={**os.environ, **variables})
        passing = asyncio.create_task(_pass_on(received, child))
        status = await child.wait()
        passing.cancel()
    return status if status >= 0 else 128 - status


def undisturbed() -> AbstractContextManager[None]:
    """The keys that quit the host, or its terminal's end, must not cut short what follows it."""
    numbers = [n for n in signal.Signals if n.name in (*_FROM_KEYS, "SIGHUP")]
    return _handled(numbers, signal.SIG_IGN)


@contextmanager
def _handled(numbers: Sequence[signal.Signals], by: Any) -> Iterator[None]:
    before = {number: signal.signal(number, by) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def _pass_on(
    received: asyncio.Queue[signal.Signals], child: asyncio.subprocess.Process
) -> None:
    while number := await received.get():
        # The terminal sends these to both, and a host takes a second Ctrl-C for "quit".
        if not (number.name in _FROM_KEYS and _in_the_foreground()):
            with suppress(ProcessLookupError):
                child.send_signal(number)


def _in_the_foreground() -> bool:
    if os.name == "nt":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
