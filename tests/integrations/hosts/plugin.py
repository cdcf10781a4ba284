"""Plays a host's plugin against a real bridge process."""

import json
import subprocess
from contextlib import contextmanager

from foldline.integrations.hosts.installer import BRIDGE
from tests.support.provider import SUMMARY


def summarised(_request):
    return {"text": SUMMARY, "stop": "stop"}


def run(job, complete=summarised, *arguments):
    """The job's result. A request for which `complete` gives None is never answered."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*BRIDGE, *arguments], **pipes) as bridge:

        def write(value):
            bridge.stdin.write(json.dumps(value).encode() + b"\n")
            bridge.stdin.flush()

        write(job)
        for line in map(json.loads, bridge.stdout):
            if "result" in line:
                # With its input still open, as a plugin may leave it.
                assert bridge.wait(timeout=20) == 0
                return line["result"]
            if answer := complete(line["completion"]):
                write({"id": line["completion"]["id"], **answer})
    raise AssertionError(f"The bridge ended with status {bridge.returncode} and no result")


class Resident:
    """The bridge that stays. What it asks of the model is in `asked` until `answer` is called."""

    def __init__(self, process):
        self.process, self.asked, self.log = process, [], []
        self._write({"job": "stay"})

    def turn(self, messages, *, same=0, session="one", forget="", **fields):
        """A view comes as `messages`, which the plugins too make from it."""
        usual = {"model": {"name": "stand-in", "window": 20_000}, "recall": True}
        turn = {"host": "openclaw", **usual, **fields}
        history = {"session": session, "same": same, "more": messages[same:], "forget": forget}
        self._write({"call": 0, "turn": turn, **history})
        while "call" not in (line := self._read()):
            pass
        result = line.get("result", line)
        if "view" in result:
            result["messages"] = [e.get("message") or messages[e["at"]] for e in result["view"]]
        return result

    def until_asked(self):
        while not self.asked:
            self._read()
        return self.asked[0]

    def answer(self):
        while self.asked:
            request = self.asked.pop()
            self._write({"id": request["id"], **summarised(request)})

    def _read(self):
        line = json.loads(self.process.stdout.readline())
        self.asked += [line["completion"]] if "completion" in line else []
        self.log += [line["log"]] if "log" in line else []
        return line

    def _write(self, value):
        print(json.dumps(value), file=self.process.stdin, flush=True)


@contextmanager
def resident():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(BRIDGE, **pipes) as process:
        yield Resident(process)
        process.stdin.close()
        assert process.wait(timeout=60) == 0


def job_for(host, messages, **fields):
    model = {"name": "stand-in", "window": 200_000}
    usual = {"model": model, "summarizer": model, "seconds": 60, "recall": True}
    return {"job": host, "messages": messages, **usual, **fields}
