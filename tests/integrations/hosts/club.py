"""A group's long chat through OpenClaw's gateway, played the same way whoever compacts it."""

import re
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise

from tests.integrations.hosts.chats import gateway, openclaw_with_gateway, write_small_plugin
from tests.integrations.hosts.script import ASKING, DETAIL, Model, Talk
from tests.support.prompt import texts
from tests.support.server import Server

NAME = "webchat:group:club"
TURNS, HEARTBEATS = 80, (2, 30, 60)
PEOPLE = ("Member1", "Member2", "Member3")

# No channel runs on loopback, so this records the senders as one would: PEOPLE speak in the first
# three steps, and then a fourth. It also serves `OpenClawChat.append`.
_PLUGIN = r"""
import { json } from "node:stream/consumers";

export default (api) => {
  api.on("before_message_write", ({ message }) => {
    const step = message.role === "user" && JSON.stringify(message.content).match(/"Step (\d+)/);
    if (!step) return;
    const senderName = `Member${Math.min(step[1], 4)}`;
    return { message: { ...message, __openclaw: { ...message.__openclaw, senderName } } };
  });
  async function handler(request, response) {
    const { SessionManager } = await import("openclaw/plugin-sdk/agent-sessions");
    const { sessionKey, messages } = await json(request);
    const { resolveStorePath, getSessionEntry } = api.runtime.agent.session;
    const agentId = sessionKey.split(":")[1];
    const place = { agentId, sessionKey, storePath: resolveStorePath(undefined, { agentId }) };
    const target = { ...place, sessionId: getSessionEntry(place).sessionId };
    for (const message of messages) {
      SessionManager.appendMessageToTranscript(target, { ...message, timestamp: Date.now() });
    }
    response.end();
    return true;
  }
  api.registerHttpRoute({ path: "/append", auth: "gateway", handler });
};
"""


class Hosted:
    """OpenClaw with its model. The gateway runs from the first `restart`."""

    def __init__(self, folder, model, url, running):
        self.model, self._running, self.log = model, running, folder / "openclaw.log"
        self.host = openclaw_with_gateway(
            folder,
            url,
            {"heartbeat": {"every": "24h", "target": "none"}},
            plugins=write_small_plugin(folder / "club", _PLUGIN),
            tools={"allow": ["read", "sessions_spawn"]},
        )

    def restart(self):
        self.stop()
        self.chat = self._running.enter_context(gateway(self.host))

    def stop(self):
        self._running.close()


@contextmanager
def hosted(folder):
    model = Model()
    with Server(model.provider) as server, ExitStack() as running:
        yield Hosted(folder, model, server.url, running)


@dataclass
class Findings:
    compactions: int
    """How often a request was a fifth smaller than the one before."""
    seconds: list
    """Of each turn but the first."""
    whole: int
    """The user's messages that the last request holds word for word."""
    people: int
    """Those whose name it has, beside their words and a date."""
    recalled: bool
    same_after_restart: bool


def play(live, seconds):
    """With summaries that take so many `seconds`. Gives the talk and what came of it."""
    model = live.model
    talk = Talk(live.chat(NAME), model, seconds)
    for number in range(1, TURNS + 1):
        talk.step(number)
        if number in HEARTBEATS:
            model.replies.append("NO_REPLY")
            talk.chat.wake()
            model.until(lambda: not model.replies)
    steps, timed = talk.said[:], talk.seconds[1:]
    model.reply_tokens = 20
    talk.until_settled()
    sent = ["\n".join(texts(message)) for message in model.last.body["messages"]]
    dated = [text for text in sent if re.search(r"20\d\d-\d\d-\d\d", text.partition("] ")[2])]
    return talk, Findings(
        compactions=sum(after < before * 0.8 for before, after in pairwise(talk.tokens)),
        seconds=timed,
        whole=sum(any(step in text for text in sent) for step in steps),
        people=sum(
            any(re.search(rf"{name}\W[^\n]*\s*{re.escape(step)}", text) for text in dated)
            for name, step in zip(PEOPLE, steps, strict=False)
        ),
        recalled=_is_recalled(talk),
        same_after_restart=_is_same_after_restart(live, talk),
    )


def _is_recalled(talk):
    assert DETAIL not in talk.model.last.text
    talk.say(ASKING)
    return DETAIL in talk.model.last.text and talk.model.last.text.count(ASKING) == 1


def _is_same_after_restart(live, talk):
    model = live.model
    talk.until_settled()
    before, asked = model.last.body["messages"][1:-2], len(model.summary_requests)
    live.restart()
    talk.say("Go on.")
    after = model.last.body["messages"][1:][: len(before)]
    return (after, len(model.summary_requests)) == (before, asked)
