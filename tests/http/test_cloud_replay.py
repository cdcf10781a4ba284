"""Real conversations, restated in each cloud's format and sent turn by turn through its SDK."""

from itertools import pairwise

import pytest

import foldline
from foldline.messages.rounds import rounds
from foldline.providers import read_messages
from foldline.transcripts import load_transcript
from tests.http.cloud_sdks import CLOUDS, ask, cloud_client
from tests.promises.agent import of_kind, reports
from tests.support.clouds import CloudServer
from tests.support.conversations import Conversation, png
from tests.support.corpus import corpus_file, each_corpus_file
from tests.support.provider import StandIn
from tests.support.replies import reply_messages

WINDOW = 16_000
SETTINGS = {
    "anthropic": {"cache_control": {"type": "ephemeral"}},
    "converse": {"cached": True},
    "gemini": {"model": "gemini-3.1-pro"},  # which checks signatures
}


def restate(talk, messages, reply):
    """Appends a round. Its reasoning is the stand-in's, as the recorded one is bound elsewhere."""
    start = len(talk.messages)
    results = {r.call_id: r.text for message in messages for r in message.results}
    calls = [(c.name, c.arguments, results.get(c.id) or "-") for m in messages for c in m.calls]
    answer, said = (
        "\n".join(m.text for m in messages if m.role == role).strip()
        for role in ("assistant", "user")
    )
    if reply and (answer or calls):
        talk.reply(answer, calls, thinking=talk.api == "gemini")
        if talk.api != "gemini":
            talk.messages[start]["content"].insert(0, reply_messages(reply)[0]["content"][0])
    if said or not calls:
        talk.user(said or "Go on.", [png()] * sum(message.images for message in messages))


def replay(path, cloud):
    """Every other request is streamed."""
    transcript = load_transcript(str(path), whole=True)
    recorded = read_messages(transcript.request, transcript.format)
    api, events, reply = CLOUDS[cloud], [], None
    provider = StandIn(api, window=WINDOW, thinking=True)
    talk = Conversation(api, **SETTINGS[api]).user("Let us begin.")
    with CloudServer(provider) as server:
        client = foldline.wrap(
            cloud_client(cloud, server.url), window=WINDOW, on_event=events.append
        )
        for number, (span, _) in enumerate(pairwise(rounds(recorded))):
            restate(talk, recorded[span.start : span.stop], reply)
            assert ask(client, cloud, talk.request, stream=bool(number % 2))
            reply = provider.main_calls[-1].reply
        client.close()
    assert provider.invalid == [] and not of_kind(events, "relayed")
    return provider, reports(events)


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_real_conversation_is_compacted_in_time(cloud):
    provider, compactions = replay(corpus_file("claude-code/cclog-recorder.jsonl"), cloud)
    assert compactions and not provider.overflows


@pytest.mark.slow
@each_corpus_file()
@pytest.mark.parametrize("cloud", CLOUDS)
def test_no_request_is_invalid_and_no_overflow_is_seen(path, cloud):
    provider, compactions = replay(path, cloud)
    assert len(provider.summary_calls) <= 2 * len(compactions) + 1
