"""`wrap` around google-genai, AnthropicBedrock, AnthropicVertex and boto3."""

import asyncio
import copy
import gc
import json

import anthropic
import pytest
from botocore.exceptions import ClientError, EventStreamError
from google import genai

import foldline
from tests.http.cloud_sdks import CLOUDS, ask, cloud_client, with_bytes
from tests.promises.agent import WINDOW, assert_went_on, new_talk, of_kind, reading_model, reports
from tests.support.clouds import CloudServer
from tests.support.conversations import TASK, Conversation, long_session, png, prose
from tests.support.provider import SUMMARY, StandIn
from tests.support.replies import Failure, tool_loop

each_cloud = pytest.mark.parametrize("cloud", CLOUDS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
ERRORS = {"gemini": genai.errors.ClientError, "converse": ClientError}


def talk_in(cloud):
    return (
        Conversation("converse", cached=True).user(TASK)
        if cloud == "converse"
        else new_talk(CLOUDS[cloud])
    )


def go_on(talk, provider):
    talk.receive(provider.main_calls[-1].reply, prose(700, len(talk.messages)))
    if talk.ends_in_a_reply:
        talk.user("Go on.")


def assert_compacted_in_time(provider):
    assert_went_on(provider)
    assert not provider.overflows and SUMMARY in provider.main_calls[-1].text


@each_cloud
@streamed_or_not
def test_an_agent_works_to_three_times_its_window(cloud, stream):
    provider, talk, events = reading_model(CLOUDS[cloud]), talk_in(cloud), []
    with CloudServer(provider) as server:
        client = foldline.wrap(
            cloud_client(cloud, server.url), window=WINDOW, on_event=events.append
        )
        gc.collect()  # google-genai closes a client that nothing refers to.
        while provider.count(talk.request) < 3 * WINDOW:
            assert ask(client, cloud, talk.request, stream=stream)
            go_on(talk, provider)
        assert foldline.compactor_of(client).recall("part_1.py").hits
        client.close()
    assert_compacted_in_time(provider)
    assert provider.summary_calls[0].cached
    assert not of_kind(events, "relayed")


@pytest.mark.parametrize("cloud", ["gemini", "bedrock", "vertex"])
@streamed_or_not
def test_so_does_an_asynchronous_one(cloud, stream):
    provider, talk = reading_model(CLOUDS[cloud]), talk_in(cloud)

    async def work(url):
        client = foldline.wrap(cloud_client(cloud, url, asynchronous=True), window=WINDOW)
        async with client.aio if cloud == "gemini" else client as client:
            assert isinstance(foldline.compactor_of(client), foldline.AsyncCompactor)
            while provider.count(talk.request) < 3 * WINDOW:
                assert await ask(client, cloud, talk.request, stream=stream)
                go_on(talk, provider)

    with CloudServer(provider) as server:
        asyncio.run(work(server.url))
    assert_compacted_in_time(provider)


@each_cloud
@pytest.mark.parametrize(("stream", "in_stream"), [(False, False), (True, False), (True, True)])
def test_an_overflow_is_not_seen_by_the_caller(cloud, stream, in_stream):
    provider = StandIn(CLOUDS[cloud], window=WINDOW)
    with CloudServer(provider, in_stream) as server:
        client = foldline.wrap(cloud_client(cloud, server.url), window=4 * WINDOW)
        reply = ask(client, cloud, long_session(CLOUDS[cloud], 2 * WINDOW).request, stream=stream)
    assert provider.overflows and "Done with request" in str(reply)
    assert_went_on(provider)


@each_cloud
@streamed_or_not
def test_usage_corrects_the_estimate(cloud, stream):
    provider, talk = reading_model(CLOUDS[cloud], density=1.8), talk_in(cloud)
    with CloudServer(provider) as server:
        client = foldline.wrap(cloud_client(cloud, server.url), window=WINDOW, background=False)
        while provider.count(talk.request) < 2 * WINDOW:
            ask(client, cloud, talk.request, stream=stream)
            go_on(talk, provider)
    assert_compacted_in_time(provider)


@each_cloud
@streamed_or_not
def test_another_error_is_the_sdks_own(cloud, stream):
    provider = StandIn(CLOUDS[cloud], script=[Failure(400, "That will not do.")])
    with CloudServer(provider) as server:
        client = foldline.wrap(cloud_client(cloud, server.url))
        with pytest.raises(ERRORS.get(cloud, anthropic.BadRequestError), match="That will not do"):
            ask(client, cloud, talk_in(cloud).request, stream=stream)
    assert len(provider.log) == 1


@each_cloud
def test_a_window_that_is_too_small_is_an_error_that_says_so(cloud):
    request = long_session(CLOUDS[cloud], 500, system=prose(3 * WINDOW)).request
    kind = {**ERRORS, "converse": foldline.WindowTooSmall}.get(cloud, anthropic.BadRequestError)
    with CloudServer() as server, pytest.raises(kind, match="8,000"):
        ask(foldline.wrap(cloud_client(cloud, server.url), window=WINDOW), cloud, request)


@each_cloud
def test_the_original_is_left_alone_and_a_second_wrap_replaces_the_first(cloud):
    request, first = long_session(CLOUDS[cloud], 2 * WINDOW).request, []
    with CloudServer(StandIn(CLOUDS[cloud])) as server:
        original = cloud_client(cloud, server.url)
        client = foldline.wrap(original, window=WINDOW, on_event=first.append)
        assert foldline.wrap(client) is client and isinstance(client, type(original))
        ask(foldline.wrap(client, window=20 * WINDOW), cloud, request)
        del client
        gc.collect()
        ask(original, cloud, request)
    wrapped, plain = server.provider.log
    assert json.loads(wrapped.raw) == json.loads(plain.raw) and not first


@each_cloud
@streamed_or_not
def test_recall_is_served_but_in_converse_where_it_is_not_offered(cloud, stream):
    served = cloud != "converse"
    script = tool_loop("foldline_recall", {"query": "part_1"}, served, "Found it.")
    with CloudServer(provider := StandIn(window=WINDOW, script=script)) as server:
        client = foldline.wrap(cloud_client(cloud, server.url), window=WINDOW, serve_recall=True)
        reply = ask(client, cloud, long_session(CLOUDS[cloud], 2 * WINDOW).request, stream=stream)
    assert "Found it." in str(reply) and "foldline_recall" not in str(reply)
    assert ("foldline_recall" in json.dumps(provider.main_calls[-1].body)) == served
    assert_went_on(provider)


@streamed_or_not
def test_a_chat_with_automatic_function_calling(stream):
    def read(path: str) -> str:
        """Reads a file."""
        return prose(900, len(provider.log))

    script = tool_loop("read", {"path": "a.py"}, 8, prose(40)) * 3
    provider, events = StandIn("gemini", window=WINDOW, script=script, thinking=True), []
    with CloudServer(provider) as server:
        client = foldline.wrap(
            cloud_client("gemini", server.url), window=WINDOW, on_event=events.append
        )
        chat = client.chats.create(model="gemini-3.1-pro", config={"tools": [read]})
        for text in (TASK, "Go on.", "And on."):
            list(chat.send_message_stream(text)) if stream else chat.send_message(text)
    assert_compacted_in_time(provider)
    assert not script and not any(report.repairs for report in reports(events))
    assert "foldline" not in str(chat.get_history())


def test_gemini_on_vertex_ai_with_options_for_one_call():
    request = long_session("gemini", 2 * WINDOW).request
    with CloudServer(StandIn(window=WINDOW)) as server:
        client = foldline.wrap(
            cloud_client("gemini", server.url, vertexai=True), window=WINDOW, background=False
        )
        config = {"http_options": {"headers": {"x-trace": "7"}}}
        client.models.generate_content(
            model="gemini-x", contents=request["contents"], config=config
        )
    assert_compacted_in_time(server.provider)
    assert all("/publishers/google/" in path for _, path, _ in server.requests)
    assert server.provider.log[-1].headers["x-trace"] == "7"


def test_the_callers_middleware_sees_the_whole_history_once_and_reply_objects_may_be_in_it():
    seen, talk = [], long_session("anthropic", 2 * WINDOW)

    def note(call, call_next):
        seen.append(len(call.json["messages"]))
        return call_next(call)

    with CloudServer(StandIn(window=WINDOW)) as server:
        client = foldline.wrap(
            cloud_client("bedrock", server.url, middleware=[note]), window=WINDOW, background=False
        )
        reply = client.messages.create(**talk.request)
        talk.add({"role": "assistant", "content": reply.content}).user("Go on.")
        with client.messages.stream(**talk.request) as stream:
            assert stream.get_final_text().startswith("Done")
    assert seen == [len(talk.messages) - 2, len(talk.messages)]
    assert_compacted_in_time(server.provider)


def test_boto3s_bytes_arrive_as_they_were_in_a_shortened_message_and_in_a_summary_call():
    image, provider = png(300), StandIn(window=WINDOW)
    talk = Conversation("converse", cached=True).user(TASK, [image])
    with CloudServer(provider) as server:
        client = foldline.wrap(
            cloud_client("converse", server.url), window=WINDOW, background=False
        )
        ask(client, "converse", talk.work(4_000).request)
        parameters = with_bytes(talk.reply("Yes.").user(prose(2 * WINDOW), [image]).request)
        before = copy.deepcopy(parameters)
        client.converse(**parameters)
    assert parameters == before and "characters left out" in provider.log[-1].text
    for call in (provider.summary_calls[0], provider.main_calls[-1]):
        assert image in json.dumps(call.body)
    assert_compacted_in_time(provider)


def test_the_library_does_not_turn_bytes_into_text():
    talk, events = long_session("converse", 2 * WINDOW).reply("Yes.").user("See.", [png()]), []
    request = with_bytes(talk.request)
    assert foldline.Compactor(window=WINDOW, on_event=events.append).prepare(request) is request
    assert "bytes" in of_kind(events, "relayed")[0].message


def test_an_error_inside_a_stream_of_boto3_is_met_in_reading_it():
    provider = StandIn(script=[Failure(429, "Slow down.")])
    with CloudServer(provider, errors_in_stream=True) as server:
        client = foldline.wrap(cloud_client("converse", server.url))
        reply = client.converse_stream(**talk_in("converse").request)
        with pytest.raises(EventStreamError, match="Slow down"):
            list(reply["stream"])


def test_invoke_model_goes_on_untouched_and_that_is_said_once():
    events, body = [], new_talk("anthropic").request | {"anthropic_version": "bedrock-2023-05-31"}
    with CloudServer() as server:
        client = foldline.wrap(cloud_client("converse", server.url), on_event=events.append)
        model = body.pop("model")
        for _ in range(2):
            client.invoke_model(modelId=model, body=json.dumps(body))
    assert len(of_kind(events, "relayed")) == 1 and server.provider.invalid == []
