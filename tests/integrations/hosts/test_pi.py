"""Real pi, judged by the requests that its model receives."""

import json
from pathlib import Path

import pytest

from foldline.integrations.hosts.installer import write_plugin
from tests.integrations.hosts.chats import foldline, install, pi_chat
from tests.integrations.hosts.script import (
    ASKING,
    DETAIL,
    FACT,
    FOCUS,
    ORDERS,
    RECALL,
    RULES,
    Model,
    Outcome,
    Talk,
    faithful,
    junk,
    play,
)
from tests.support.conversations import prose
from tests.support.hosts import Pi
from tests.support.provider import StandIn, output_limit
from tests.support.replies import Failure, Reply
from tests.support.server import Server

SHORT_TAIL = {"compaction": {"keepRecentTokens": 500}}


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def url(model):
    with Server(model.provider) as server:
        yield server.url


@pytest.fixture
def pi(tmp_path, url):
    """With foldline, and compactable after a turn or two."""
    pi = Pi(tmp_path, url, settings={**SHORT_TAIL, "packages": ["packages/foldline"]})
    write_plugin("pi", pi.home / ".pi/agent/packages/foldline")
    (pi.workspace / "orders.txt").write_text(ORDERS)
    return pi


def settings_of(pi):
    return json.loads((pi.home / ".pi/agent/settings.json").read_text())


def test_five_compactions_keep_every_message_and_a_detail_and_outlast_a_restart(pi, model):
    with pi_chat(pi) as chat:
        talk = Talk(chat, model, seconds=1)
        model.use(chat, "read", path="orders.txt")
        (pi.workspace / "orders.txt").unlink()
        talk.until_compacted(5)
        model.reply_tokens = 20
        for _ in range(20):  # A view that is still at its threshold has no room for recalled text.
            talk.until_settled()
            if talk.tokens[-1] < 0.8 * max(talk.tokens):
                break
        assert DETAIL not in model.last.text
        talk.say(ASKING)
        assert DETAIL in model.last.text
        assert FACT in model.use(chat, RECALL, query="order 58213")
        session, before = chat.command("get_state")["sessionFile"], model.last.body["messages"]
    assert (talk.not_whole, model.provider.invalid, model.provider.overflows) == ([], [], [])
    assert talk.overtaking >= 5
    kinds = {json.loads(line)["type"] for line in Path(session).read_text().splitlines()}
    assert kinds & {"usage", "compaction"} == {"usage"}, (
        "pi counts the summaries, and waits for none"
    )
    with pi_chat(pi, "--session", session) as chat:
        chat.say("Go on.")
        assert model.last.body["messages"][: len(before)] == before
        chat.compact(FOCUS)
        assert FOCUS in model.summary_requests[-1].text
        assert FACT in model.use(chat, RECALL, query="order 58213")
        assert all(rule in model.last.text for rule in RULES)


def test_a_long_tool_loop_is_compacted_before_it_overflows_whatever_the_summariser(pi, model):
    model.summarizer = junk
    model.calls = [("read", {"path": "orders.txt", "limit": 900 + n}) for n in range(45)]
    with pi_chat(pi) as chat:
        assert chat.say(f"Read the orders again and again. {RULES[0]}")
    assert RULES[0] in model.last.text
    assert model.last.text.count(FACT) < 45
    assert "JUNK" not in model.last.text
    assert not (model.provider.overflows or model.provider.invalid)


@pytest.mark.parametrize(("summarizer", "kept"), [(faithful, 7), (junk, 0)])
def test_without_foldline_the_rules_depend_on_the_summariser(
    tmp_path, url, model, summarizer, kept
):
    model.summarizer = summarizer
    pi = Pi(tmp_path, url)
    with pi_chat(pi) as chat:
        assert play(chat, model, pi.workspace) == Outcome([kept] * 6, focused=True)


def test_recall_follows_the_session_and_nothing_that_the_model_passes(pi, model):
    with pi_chat(pi) as chat:
        model.use(chat, "read", path="orders.txt")
        first = chat.compact()
        owner = chat.command("get_state")["sessionFile"]
        chat.command("new_session")
        (pi.workspace / "orders.txt").unlink()
        chat.say(first["summary"].replace(FACT, ""))
        theirs = {"conversation": first["details"]["foldline"]["conversation"]}
        assert FACT not in model.use(chat, RECALL, query="order 58213", **theirs)
        chat.compact()
        assert FACT not in model.use(chat, RECALL, query="order 58213", **theirs)
    with pi_chat(pi, "--session", owner) as chat:
        assert FACT in model.use(chat, RECALL, query="order 58213")
    assert first["usage"]["totalTokens"] > 0, "pi's totals count the summary"


def test_a_tool_loop_that_overflows_goes_on_with_the_rule_that_began_it(pi, model):
    model.provider.window = 12_000
    model.summarizer = lambda _body: Failure(500, "The summariser is down.")
    model.calls = [("read", {"path": "orders.txt", "limit": 900 + n}) for n in range(8)]
    with pi_chat(pi) as chat:
        assert chat.say(f"Read the orders again and again. {RULES[0]}")
    assert model.provider.overflows
    assert "foldline" in model.opening
    assert RULES[0] in model.opening
    assert not model.provider.invalid


def test_a_long_session_is_summarised_in_requests_that_pi_leaves_room_to_answer(pi, model):
    with pi_chat(pi) as chat:
        for step in range(45):
            assert chat.say(f"Step {step}.")
        chat.compact()
    assert {output_limit(call.body) for call in model.summary_requests} == {4096}


def test_compacting_by_hand_keeps_the_words_that_an_automatic_brief_has_room_for(
    tmp_path, url, model
):
    pi = Pi(tmp_path, url, settings={"packages": ["packages/foldline"]})
    write_plugin("pi", pi.home / ".pi/agent/packages/foldline")
    said = [" ".join(prose(250, ("user", n)).split()) for n in range(32)]
    with pi_chat(pi) as chat:
        assert all(map(chat.say, said))
        brief = chat.compact()["summary"]
    assert [text for text in said[:25] if text not in brief] == []


def test_signed_reasoning_that_pi_keeps_after_compacting_is_not_refused(tmp_path):
    provider = StandIn("anthropic", thinking=True, script=lambda _: Reply(prose(400, "reply")))
    with Server(provider) as server:
        settings = {**SHORT_TAIL, "packages": ["packages/foldline"]}
        pi = Pi(tmp_path, server.url, api="anthropic", settings=settings)
        write_plugin("pi", pi.home / ".pi/agent/packages/foldline")
        with pi_chat(pi) as chat:
            assert all(chat.say(rule) for rule in RULES[:4])
            chat.compact()
            assert all(chat.say(rule) for rule in RULES[4:])
    assert not provider.invalid


def test_the_command_says_that_foldline_answers(pi):
    with pi_chat(pi) as chat:
        chat.command("prompt", message="/foldline")
    assert chat.notices == ["foldline is answering."]


def test_recall_is_not_promised_to_an_agent_without_the_tool(pi):
    with pi_chat(pi, "--tools", "read") as chat:
        chat.say(RULES[0])
        brief = chat.compact()["summary"]
    assert RULES[0] in brief
    assert RECALL not in brief


@pytest.mark.parametrize("bridge", [["/no/such/python"], ["false"], ["echo", "{}"]])
def test_pi_compacts_by_itself_when_foldline_fails_or_is_gone(pi, model, bridge):
    file = pi.home / ".pi/agent/packages/foldline/installation.js"
    file.write_text(
        file.read_text().replace('"tool":', f'"command": {json.dumps(bridge)}, "tool":')
    )
    with pi_chat(pi) as chat:
        chat.say("x " * 50_000)  # more than a pipe holds
        assert "one step a turn" in chat.compact()["summary"]
        assert "pi sends the history as it is" in chat.notices[0]
        assert "pi writes this summary itself" in chat.notices[-1]
        assert chat.say("Go on.")


def test_installing_asks_first_can_be_repeated_and_can_be_undone(tmp_path, url):
    other = tmp_path / "other.js"
    other.write_text("export default () => {};")
    before = {"theme": "light", "packages": [str(other)], **SHORT_TAIL}
    pi = Pi(tmp_path / "a folder", url, settings=before)
    unanswered = foldline(pi, "install", "pi", check=False)
    assert (unanswered.returncode, settings_of(pi)) == (1, before)
    assert "pi install" in unanswered.stdout
    install(pi)
    once = settings_of(pi)
    install(pi)
    assert settings_of(pi) == once == {**before, "packages": [str(other), "packages/foldline"]}
    foldline(pi, "install", "pi", "--remove", "--yes")
    assert settings_of(pi) == before
    assert not (pi.home / ".pi/agent/packages/foldline").exists()
    assert "not installed" in foldline(pi, "install", "pi", "--remove").stdout


def test_an_extension_that_pi_does_not_load_is_reported(tmp_path, url):
    switched_off = {"packages": [{"source": "packages/foldline", "extensions": []}]}
    pi = Pi(tmp_path, url, settings=switched_off)
    ended = foldline(pi, "install", "pi", "--yes", check=False)
    assert ended.returncode == 1
    assert "does not load the extension" in ended.stderr
