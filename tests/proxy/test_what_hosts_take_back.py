"""Text or rounds that a host adds for one turn reach the model, and cost no summary."""

import pytest

from foldline import RECALL_TOOL
from tests.proxy.running import proxy
from tests.support.conversations import TASK, Conversation, long_session, prose
from tests.support.provider import StandIn
from tests.support.server import Server

WINDOW = 16_000
REMINDER = "<system-reminder>\nYour operational mode has changed. You may edit.\n</system-reminder>"
HEARTBEAT = "[Sat 2027-01-02 13:24 UTC] Follow the heartbeat monitor scratch context."
RUNTIME = "Runtime: agent=main | model=m1"
SUMMARY_WISH = "Your task is to create a detailed summary of the conversation so far."


def sent(api, requests, **options):
    provider = StandIn(window=WINDOW)
    options = {"window": WINDOW, "background": False, "threshold": 0.6} | options
    with Server(provider) as server, proxy(server.url, **options) as client:
        assert all(client.ask(api, request).is_success for request in requests)
    assert not any(call.failure for call in provider.log)
    return provider


def turns(api, note):
    """Six turns of tool calls, each with `note` after the user's words while it lasts."""
    talk = Conversation(api, **({"cache_control": {"type": "ephemeral"}} if "anth" in api else {}))
    kind = "input_text" if api == "responses" else "text"
    for turn in range(6):
        words, at = "Go on." if turn else TASK, len(talk.messages)
        talk.user(words)
        for step in range(8):
            noted = talk.fork()
            blocks = [{"type": kind, "text": text} for text in (words, *note)]
            noted.messages[at] = {**noted.messages[at], "content": blocks}
            yield noted.request
            talk.reply("", [("read", {"path": f"{turn}-{step}"}, prose(900, (turn, step)))])
        talk.reply("Done.")


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_a_reminder_that_is_gone_next_turn_is_sent_once_and_costs_no_summary(api):
    plain, reminded = sent(api, turns(api, [])), sent(api, turns(api, [REMINDER]))
    assert len(reminded.summary_calls) == len(plain.summary_calls) >= 3
    assert {call.text.count(REMINDER) for call in reminded.main_calls} == {1}
    assert all(call.cached_share > 0.8 for call in reminded.summary_calls[:1])


def test_a_reminder_that_no_host_is_known_to_take_back_is_left_where_it_is():
    requests = list(turns("chat", ["<system-reminder>Be brief.</system-reminder>"]))[:3]
    assert [call.body for call in sent("chat", requests).main_calls] == requests


@pytest.mark.parametrize(("tokens", "summaries"), [(3_000, 0), (12_000, 1)], ids=["fits", "not"])
def test_a_heartbeat_is_compacted_only_if_it_does_not_fit(tokens, summaries):
    beat = long_session("chat", 8_000).reply("Done.").user(HEARTBEAT).work(tokens)
    assert len(sent("chat", [beat.request]).summary_calls[:1]) == summaries


def test_the_turn_after_a_heartbeat_pays_for_one_summary():
    talk = long_session("chat", 10_500).reply("Done.")
    beat = talk.fork().user(HEARTBEAT)
    requests = [beat.fork().request, beat.work(600).request, talk.user("Go on.").request]
    assert len(sent("chat", requests[:2]).summary_calls) == 0
    assert len(sent("chat", requests).summary_calls) == 1


def test_the_runtime_line_outlasts_a_compaction():
    talk = Conversation("chat").user(f"{TASK}\n\n{RUNTIME}")
    requests = [talk.work(3_000).fork().request for _ in range(6)]
    provider = sent("chat", requests)
    assert "<foldline-brief" in provider.main_calls[-1].text
    assert {call.text.count(RUNTIME) for call in provider.main_calls} == {1}


def test_a_hosts_summary_request_may_end_in_a_system_message():
    talk = long_session("chat", 11_000).reply("Done.").user(SUMMARY_WISH)
    talk.add({"role": "system", "content": "The date has changed."})
    assert not sent("chat", [talk.request]).summary_calls


def test_the_brief_names_a_recall_tool_that_is_loaded_on_demand_and_does_not_quote_the_notice():
    talk = Conversation("anthropic", system="You are Claude Code.").user(TASK).reply("Loading.")
    request = talk.user("Tool loaded.").work(14_000).request
    name = f"mcp__foldline__{RECALL_TOOL}"
    tool = {"name": name, "input_schema": {"type": "object"}, "defer_loading": True}
    text = sent("anthropic", [request | {"tools": [*request["tools"], tool]}]).main_calls[-1].text
    assert f"recall={name}" in text and "Tool loaded." not in text


def test_a_summary_reads_the_cache_of_a_request_that_ended_in_a_system_message():
    talk = long_session("anthropic", 8_000).reply("Done.").user("Go on.")
    talk.settings.pop("cache_control", None)
    notice = {"type": "text", "text": "The date has changed."}
    marked = {"cache_control": {"type": "ephemeral"}}
    first = talk.fork().add({"role": "system", "content": [notice | marked]})
    talk.add({"role": "system", "content": [notice]}).reply("Yes.")
    talk.add({"role": "user", "content": [{"type": "text", "text": prose(2_500)} | marked]})
    [summary] = sent("anthropic", [first.request, talk.request]).summary_calls
    assert summary.cached_share > 0.9
