"""One long-lived process of each real host, driven the way its own clients drive it."""

import json
import os
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2

from foldline.integrations.hosts.installer import write_plugin
from foldline.store import RECALL_TOOL
from tests.support.hosts import MODEL, OpenClaw
from tests.support.real import answers, free_port, running

TOKEN = "test"


def foldline(host, *arguments, check=True):
    return host.run("-m", "foldline", *arguments, program=sys.executable, check=check, timeout=900)


def install(host):
    """Installs with foldline's own folder off the PATH, where it stays."""
    folders = host.env["PATH"].split(":")
    host.env["PATH"] = ":".join(f for f in folders if f != sys.executable.rpartition("/")[0])
    return foldline(host, "install", host.name, "--yes")


def write_small_plugin(folder, code, **manifest):
    """For OpenClaw. Its id is the folder's name. Gives the settings that load it."""
    folder.mkdir(parents=True)
    manifest |= {"id": folder.name, "activation": {"onStartup": True}, "configSchema": {}}
    (folder / "openclaw.plugin.json").write_text(json.dumps(manifest))
    package = {"name": folder.name, "type": "module", "openclaw": {"extensions": ["./index.js"]}}
    (folder / "package.json").write_text(json.dumps(package))
    (folder / "index.js").write_text(code)
    return {"load": {"paths": [str(folder)]}, "entries": {folder.name: {"enabled": True}}}


def plug_in(openclaw, *, engine, write=write_plugin):
    """What `install` comes to, without its dozen slow commands. Gives the plugin's folder."""
    write("openclaw", folder := openclaw.home / "foldline")
    config = json.loads(openclaw.config.read_text())
    llm = {"allowAgentIdOverride": True, "allowModelOverride": True}
    config["plugins"].setdefault("load", {"paths": []})["paths"].append(str(folder))
    config["plugins"].setdefault("entries", {})["foldline"] = {"enabled": True, "llm": llm}
    config["plugins"]["slots"] |= {"contextEngine": "foldline"} if engine else {}
    config["agents"]["defaults"].setdefault("compaction", {})["provider"] = "foldline"
    config["tools"]["allow"].append(RECALL_TOOL)
    openclaw.config.write_text(json.dumps(config))
    return folder


class PiChat:
    def __init__(self, process):
        self._process = process
        self.notices = []

    def say(self, text):
        """Whether the turn ended in a reply."""
        events = self._send({"type": "prompt", "message": text}, until="agent_settled")
        last = [e["message"] for e in events if e["type"] == "message_end"][-1]
        return last.get("stopReason") == "stop"

    def compact(self, focus=None):
        asked = {"customInstructions": focus} if focus else {}
        return self.command("compact", **asked)

    def command(self, name, **fields):
        response = self._send({"type": name, **fields}, until="response")[-1]
        assert response["success"], response
        return response.get("data")

    def _send(self, command, until):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        events = []
        while not events or events[-1]["type"] != until:
            events.append(json.loads(self._process.stdout.readline()))
        self.notices += [e["message"] for e in events if e.get("method") == "notify"]
        return events


@contextmanager
def pi_chat(pi, *options):
    command = [pi.program, "--mode", "rpc", "--no-mcp", "--provider", "test", "--model", MODEL]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*command, *options], cwd=pi.workspace, env=pi.env, **pipes) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            yield PiChat(process)
        finally:
            watchdog.cancel()
            process.kill()


def openclaw_with_gateway(folder, url, defaults=None, **settings):
    """`defaults` go into `agents.defaults`."""
    gateway = {
        "mode": "local",
        "bind": "loopback",
        "port": free_port(),
        "auth": {"mode": "token", "token": TOKEN},
        "controlUi": {"enabled": False},
        "tailscale": {"mode": "off"},
        "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
    }
    agents = settings.pop("agents", {})
    agents["defaults"] = {"heartbeat": {"every": "0m"}, **(defaults or {})}
    quiet = {"cron": {"enabled": False}, "browser": {"enabled": False}}
    return OpenClaw(
        folder, url, settings={"gateway": gateway, "agents": agents, **quiet, **settings}
    )


@contextmanager
def gateway(openclaw):
    """Yields a function from a session's name to its chat."""
    url = f"http://127.0.0.1:{json.loads(openclaw.config.read_text())['gateway']['port']}"
    command = [openclaw.program, "gateway", "run"]
    place = {"cwd": openclaw.workspace, "env": openclaw.env, "start_new_session": True}
    with running(command, lambda: answers(f"{url}/readyz"), timeout=300, **place) as launcher:
        try:
            yield lambda name, agent="main": OpenClawChat(openclaw, url, f"agent:{agent}:{name}")
        finally:
            # The gateway is a child of the launcher, and would outlive it if that were killed.
            os.killpg(launcher.pid, signal.SIGTERM)
            launcher.wait(timeout=120)


@dataclass
class OpenClawChat:
    openclaw: OpenClaw
    url: str
    key: str

    def say(self, text):
        """Whether the turn ended in a reply."""
        agent = self.key.split(":")[1]
        response = httpx2.post(
            f"{self.url}/v1/chat/completions",
            json={"model": f"openclaw/{agent}", "messages": [{"role": "user", "content": text}]},
            headers={"authorization": f"Bearer {TOKEN}", "x-openclaw-session-key": self.key},
            timeout=180,
            trust_env=False,
        )
        return response.is_success

    def compact(self, focus=None):
        if focus:
            return self._type(f"/compact {focus}")
        answer = json.loads(self.openclaw.run("sessions", "compact", self.key, "--json").stdout)
        assert answer["compacted"], answer
        return answer["result"]

    def reset(self):
        self.openclaw.run("agent", "--session-key", self.key, "-m", "/new")

    def wake(self):
        """Asks for a heartbeat, which comes within half a minute."""
        self._call("wake", mode="now", text="Look around.", sessionKey=self.key)

    def run_cron_job(self, task):
        """Starts it, in a session of its own."""
        job = self._call(
            "cron.add",
            name="test",
            schedule={"kind": "every", "everyMs": 86_400_000},
            sessionTarget="isolated",
            wakeMode="now",
            payload={"kind": "agentTurn", "message": task},
            delivery={"mode": "none"},
        )
        self._call("cron.run", id=job["id"], mode="force")

    def append(self, messages):
        """Writes them into the transcript, with no turn. Needs the plugin of `club.py`."""
        headers = {"authorization": f"Bearer {TOKEN}"}
        body = {"sessionKey": self.key, "messages": messages}
        options = {"timeout": 600, "trust_env": False}
        httpx2.post(f"{self.url}/append", json=body, headers=headers, **options).raise_for_status()

    def _type(self, command):
        """A slash command, which only a chat client can send."""
        run = uuid.uuid4().hex
        self._call("chat.send", sessionKey=self.key, message=command, idempotencyKey=run)
        self._call("agent.wait", runId=run, timeoutMs=60_000)

    def _call(self, method, **params):
        options = ["--json", "--timeout", 90_000, "--params", json.dumps(params)]
        return json.loads(self.openclaw.run("gateway", "call", method, *options).stdout)
