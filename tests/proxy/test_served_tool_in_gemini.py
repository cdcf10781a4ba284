"""With `serve_recall`, Gemini gets what was folded, and its client sees one ordinary reply."""

import json
from functools import partial

import pytest

import foldline
from foldline.runtime.serving import MOST_ROUNDS
from foldline.store import RECALL_TOOL
from tests.http.cloud_sdks import ask, cloud_client
from tests.http.test_served_tool import OUTPUT, READ, RECALL, SECRET
from tests.promises.agent import WINDOW, new_talk, rewrites
from tests.proxy.running import proxy
from tests.proxy.test_gemini import METHODS, events_of, post
from tests.support.clouds import CloudServer
from tests.support.conversations import calls_in, prose
from tests.support.provider import StandIn
from tests.support.replies import Failure, Reply, reply_messages
from tests.support.strict import check_sendable

MODEL = "gemini-3.1-pro"
each_method = pytest.mark.parametrize("method", METHODS[:2])


@pytest.fixture
def provider():
    return StandIn("gemini", window=WINDOW, thinking=True)


@pytest.fixture
def client(provider):
    options = {"window": WINDOW, "background": False, "serve_recall": True}
    with CloudServer(provider) as server, proxy(server.url, **options) as client:
        yield client


@pytest.fixture
def talk():
    talk = new_talk("gemini").reply("", [("bash", {"command": "env"}, OUTPUT)])
    talk.settings["model"] = MODEL
    return talk.work(7_000).reply("Done.").user("Go on.")


def reply_to(client, method, request):
    *_, last = events = events_of(post(client, method, request))
    candidates = [event["candidates"][0] for event in events]
    assert [bool(c.get("finishReason")) for c in candidates] == [e is last for e in events]
    parts = [part for c in candidates for part in c["content"]["parts"] if part != {"text": ""}]
    return last | {"candidates": [{"content": {"role": "model", "parts": parts}}]}


@each_method
def test_a_call_is_answered_and_the_client_sees_one_reply(provider, client, talk, method):
    provider.script = [Reply("Let me look.", (RECALL,)), Reply(calls=(RECALL,) * 2), "It is there."]
    reply = reply_to(client, method, talk.request)
    first, second, last = provider.main_calls
    assert SECRET not in first.text and SECRET in second.text and len(first.body["tools"]) == 1
    (message,) = reply_messages(reply)
    assert "".join(part["text"] for part in message["parts"]) == "Let me look.\n\nIt is there."
    written = sum(c.reply["usageMetadata"]["candidatesTokenCount"] for c in provider.main_calls)
    assert reply["usageMetadata"]["totalTokenCount"] == last.tokens + written

    reply_to(client, method, talk.receive(reply).user("Thanks.").request)
    assert rewrites(provider) == 0 and not any(call.failure for call in provider.log)


@each_method
@pytest.mark.parametrize("calls", [(RECALL, READ), (READ, RECALL, READ)])
def test_beside_the_clients_tools_the_result_goes_with_theirs(
    provider, client, talk, method, calls
):
    provider.script = [Reply("Both.", calls)]
    reply = reply_to(client, method, talk.request)
    assert [name for _, name in calls_in(reply_messages(reply))] == ["read"] * (len(calls) - 1)
    check_sendable(talk.receive(reply).request, "gemini")  # so it holds without foldline too
    reply_to(client, method, talk.request)
    assert SECRET in provider.main_calls[-1].text
    assert rewrites(provider) == 0 and not any(call.failure for call in provider.log)


@each_method
def test_a_model_that_never_stops_calling_is_stopped(provider, client, talk, method):
    provider.script = [Reply("Again.", (RECALL,))] * (MOST_ROUNDS + 1)
    assert RECALL_TOOL not in repr(reply_to(client, method, talk.request))
    assert provider.log[-1].body["toolConfig"] == {"functionCallingConfig": {"mode": "NONE"}}


@each_method
def test_an_error_after_a_call_reaches_the_client(provider, client, talk, method):
    provider.script = [Reply("Let me look.", (RECALL,)), Failure(429, "Slow down.")]
    assert events_of(post(client, method, talk.request))[-1]["error"]["message"] == "Slow down."


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (METHODS[2], {}),
        (METHODS[0], {"cachedContent": "cachedContents/1"}),
        (METHODS[0], {"tools": [{"googleSearch": {}}]}),
        (METHODS[0], {"generationConfig": {"candidateCount": 2}}),
        (METHODS[0], {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}),
    ],
)
def test_it_is_declared_only_where_it_can_be_answered(provider, client, talk, method, settings):
    post(client, method, talk.request | settings).raise_for_status()
    assert "<foldline-brief" in provider.log[-1].text
    assert RECALL_TOOL not in json.dumps(provider.log[-1].body["tools"])


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_chat_calls_its_own_function_beside_it(provider, talk, stream):
    def read(path: str) -> str:
        """Reads a file."""
        return prose(10)

    provider.script = [Reply("Both.", (RECALL, READ)), Reply(calls=(RECALL,)), "Found.", "Bye."]
    with CloudServer(provider) as server:
        options = {"window": WINDOW, "background": False, "serve_recall": True}
        client = foldline.wrap(cloud_client("gemini", server.url), **options)
        chat = client.chats.create(
            model=MODEL, config={"tools": [read]}, history=talk.messages[:-1]
        )
        for text in ("Go on.", "Thanks."):
            list(chat.send_message_stream(text)) if stream else chat.send_message(text)
    assert RECALL_TOOL not in repr(chat.get_history()) and "Found." in repr(chat.get_history())
    assert provider.main_calls[-1].text.count(SECRET) == 2
    assert rewrites(provider) == 0 and not any(call.failure for call in provider.log)


def test_send_may_return_the_sdks_object(provider, talk):
    provider.script = [Reply("Looking.", (RECALL,)), "Found."]
    with CloudServer(provider) as server:
        send = partial(ask, cloud_client("gemini", server.url), "gemini")
        compactor = foldline.Compactor(send, window=WINDOW, background=False, serve_recall=True)
        assert compactor.complete(talk.request).text == "Looking.\n\nFound."
