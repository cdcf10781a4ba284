"""Overflow never reaches the client. Any other failure does, honestly, and the proxy serves on."""

import json
import re

import anthropic
import httpx2
import openai
import pytest

from foldline import AsyncCompactor
from tests.http.sdks import ask, sdk_client
from tests.proxy.running import Scripted, proxy, until
from tests.support.conversations import TASK, Conversation, long_session, prose
from tests.support.provider import StandIn
from tests.support.real import free_port
from tests.support.replies import Reply
from tests.support.server import Server

APIS = ["chat", "anthropic", "responses"]
PREAMBLE = [
    b'event: response.created\ndata: {"type":"response.created","response":{"id":"first"}}\n\n',
    b'event: response.in_progress\ndata: {"type":"response.in_progress"}\n\n',
]


def failed(code, message):
    event = {"type": "response.failed", "response": {"error": {"code": code, "message": message}}}
    return f"event: response.failed\ndata: {json.dumps(event)}\n\n".encode()


TOO_LONG = failed("context_length_exceeded", "Your input exceeds the context window of this model.")


def assert_error(api, reply, status):
    body = reply.json()
    assert reply.status_code == status
    assert body["error"]["message"].startswith("foldline: ") and body["error"]["type"]
    assert (body.get("type") == "error") == (api == "anthropic")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("in_stream", [False, True])
def test_an_overflow_is_recovered_from_before_the_client_is_sent_anything(api, in_stream):
    provider = StandIn(window=8_000, script=["The answer."])
    with Server(provider, errors_in_stream=in_stream) as server, proxy(server.url) as client:
        reply = client.ask(api, long_session(api, 12_000, stream=True).request)
    assert reply.is_success and "The answer." in reply.text and '"error": {' not in reply.text
    assert provider.overflows and TASK in provider.main_calls[-1].text


@pytest.mark.parametrize("store", [True, False])
def test_an_overflow_after_the_preamble_of_a_stream_is_recovered_from(store):
    provider = StandIn(script=["The answer."])
    request = long_session("responses", 12_000, stream=True, store=store).request
    with Scripted(provider, streams=[[*PREAMBLE, TOO_LONG]]) as server, proxy(server.url) as client:
        text = client.ask("responses", request).text
    assert text.count("event: response.created") == text.count("event: response.completed") == 1
    assert "The answer." in text and "failed" not in text
    [call] = provider.main_calls
    assert call.tokens < 12_000
    ids = set(re.findall(r'"response": ?{"id": ?"(\w+)"', text))
    assert ids == {call.reply["id"] if store else "first"}


@pytest.mark.parametrize(
    "events",
    [
        [*PREAMBLE, PREAMBLE[1], failed("server_error", "Something broke.")],
        [*PREAMBLE, b'data: {"type":"response.output_item.added"}\n\n', TOO_LONG],
    ],
    ids=["another error", "after the answer began"],
)
@pytest.mark.parametrize("store", [True, False])
def test_an_error_in_a_stream_that_cannot_be_mended_is_relayed(events, store):
    request = long_session("responses", 12_000, stream=True, store=store).request
    with Scripted(streams=[events]) as server, proxy(server.url) as client:
        reply = client.ask("responses", request)
    assert reply.content == b"".join(events)
    assert not server.provider.log


@pytest.mark.parametrize("api", APIS)
def test_an_upstream_that_is_down_gives_a_502(api):
    with proxy(f"http://127.0.0.1:{free_port()}") as client:
        assert_error(api, client.ask(api, Conversation(api).user("Hi").request), 502)
        assert client.get("/v1/models").status_code == 502
        assert client.get("/health").is_success


@pytest.mark.parametrize("api", APIS)
def test_an_upstream_that_is_silent_gives_a_504(api):
    request = Conversation(api).user("Hi").request
    with (
        Server(StandIn(script=[Reply("Late.", delay=30)])) as server,
        proxy(server.url, timeout=0.5, window=8_000) as client,
    ):
        assert_error(api, client.ask(api, request), 504)
        assert client.ask(api, request).is_success


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_is_cut_ends_in_an_error_that_the_sdk_raises(api):
    request = Conversation(api).user("Hi").request
    with Server(cut_after=2) as server, proxy(server.url) as client:
        sdk = sdk_client(api, client.url)
        with pytest.raises((openai.APIError, anthropic.APIError), match="broke off its reply"):
            ask(sdk, api, request, stream=True)
        server.cut_after = None
        assert ask(sdk, api, request, stream=True)


def test_a_stream_that_ends_inside_an_event_is_not_passed_off_as_whole():
    whole = b'data: {"choices":[{"delta":{"content":"Hel"}}]}\n\n'
    with Scripted(streams=[[whole, whole[:20]]]) as server, proxy(server.url) as client:
        reply = client.ask("chat", Conversation("chat", stream=True).user("Hi").request)
    error = json.loads(reply.content.removeprefix(whole).removeprefix(b"data: "))
    assert error["error"]["code"] == "upstream_cut"


def test_a_client_that_leaves_before_the_reply_cancels_its_call():
    provider = StandIn(script=[Reply("Late.", delay=30)])
    with Server(provider) as server, proxy(server.url, window=8_000) as client:
        with pytest.raises(httpx2.ReadTimeout):
            client.ask("chat", Conversation("chat").user("Hi").request, timeout=0.5)
        until(lambda: provider.log and provider.log[0].cancelled, 10)


def test_a_client_that_leaves_a_stream_closes_the_upstreams():
    request = Conversation("chat", stream=True).user("Hi").request
    with Server(event_delay=30) as server, proxy(server.url) as client:
        with client.stream("POST", "/v1/chat/completions", json=request):
            assert server.open_streams == 1
        until(lambda: server.open_streams == 0, 10)
        assert client.metric('foldline_requests_total{api="chat"') == 1


def test_a_system_prompt_larger_than_the_window_is_an_error_with_its_size():
    request = Conversation("anthropic", system=prose(9_000)).user("Hi").request
    with Server(StandIn(window=4_000)) as server, proxy(server.url, window=4_000) as client:
        reply = client.ask("anthropic", request)
    assert_error("anthropic", reply, 400)
    assert "system prompt" in reply.text


def test_a_fault_in_the_compactor_costs_no_turn_and_logs_no_content(monkeypatch, caplog):
    async def broken(self, request, *arguments, **options):
        raise KeyError(request["messages"][-1]["content"])

    monkeypatch.setattr(AsyncCompactor, "exchange", broken)
    with Server() as server, proxy(server.url) as client:
        assert client.ask("chat", Conversation("chat").user("A secret.").request).is_success
    assert "KeyError" in caplog.text and "secret" not in caplog.text
