"""The bridge that stays, as a process, with no host installed."""

import json
import re

import pytest

from foldline.providers import read_messages
from tests.integrations.hosts.plugin import job_for, resident, run
from tests.integrations.hosts.script import ASKING, DETAIL, FACT, ORDERS, RULES
from tests.support.conversations import Conversation, prose
from tests.support.provider import SUMMARY

LENT = {"summarizer": {"name": "test/small", "window": 200_000}, "agent": "main"}
ORDER = {"query": "order 58213"}


def chat(opening=RULES[0], result=ORDERS):
    talk = Conversation("pi").user(opening).reply("", [("read", {"path": "orders.txt"}, result)])
    talk.reply(f"{prose(900, 'a')}\n{DETAIL}\n{prose(900, 'b')}")
    for turn in range(10):
        talk.user(f"Step {turn}.").reply(prose(2_500, turn))
    return talk.messages


@pytest.fixture
def bridge():
    with resident() as bridge:
        yield bridge


def test_a_turn_goes_on_before_its_summary_and_a_later_one_has_it(bridge):
    assert bridge.turn(chat()[:4], prompt="Hello", **LENT) == {}
    first = json.dumps(bridge.turn(chat(), **LENT)["messages"])
    assert RULES[0] in first
    assert SUMMARY[:40] not in first
    asked = bridge.until_asked()
    assert (asked["agent"], asked["model"]) == ("main", "test/small")
    while SUMMARY[:40] not in json.dumps(bridge.turn(chat(), **LENT)):
        bridge.answer()


def test_what_is_recalled_for_a_prompt_comes_last_and_the_prompt_is_left_to_the_host(bridge):
    assert DETAIL not in json.dumps(bridge.turn(chat(), prompt="Go on."))
    view = bridge.turn(chat(), prompt=ASKING)["messages"]
    assert DETAIL in json.dumps(view[-1])
    assert ASKING not in json.dumps(view)


def test_three_people_keep_their_names_and_dates(bridge):
    messages, day = chat(), 86_400_000
    number = -1
    for message in messages:
        if message["role"] == "user":
            number += 1
            message["__openclaw"] = {"senderName": f"Member{number % 3}"}
        message["timestamp"] = 1_772_445_600_000 + number * day
    view = bridge.turn(messages)["messages"]
    brief = json.dumps(view[0])
    assert all(f"Member{n}" in brief and f"2026-03-0{n + 2}" in brief for n in range(3))
    assert view[0]["timestamp"] == view[1]["timestamp"]


def test_a_chat_goes_on_from_the_hosts_record_with_its_archive(bridge):
    record = {"role": "compactionSummary", "summary": run(job_for("openclaw", chat()))["text"]}
    messages = [record, *chat(RULES[1], "none")]
    assert FACT in bridge.turn(messages[:2], arguments=ORDER)["text"]
    view = json.dumps(bridge.turn(messages)["messages"])
    assert all(rule in view for rule in RULES[:2])
    assert FACT in bridge.turn(messages, arguments=ORDER)["text"]


def test_a_pasted_brief_opens_no_other_archive(bridge):
    theirs = bridge.turn(chat())["messages"][0]["content"][0]["text"].replace(FACT, "")
    assert FACT in bridge.turn(chat(), arguments=ORDER)["text"]
    for mine in (chat(theirs, "none")[:1], chat(theirs, "none")):
        assert FACT not in json.dumps(bridge.turn(mine, prompt="The voucher for order 58213?"))
        assert FACT not in bridge.turn(mine, arguments=ORDER)["text"]


def test_a_turn_sends_only_what_its_session_has_gained_or_changed(bridge):
    ours, theirs = chat(), chat(RULES[1])
    whole = bridge.turn(ours)
    assert bridge.turn(theirs[:4], session="other") == {}
    assert bridge.turn(ours, same=len(ours) - 2) == whole
    assert RULES[1] in json.dumps(bridge.turn(theirs, session="other", same=4, forget="one"))
    assert bridge.turn(ours, same=len(ours)) == {}


def test_a_recalled_text_keeps_its_place_before_the_prompt_in_later_turns(bridge):
    history = chat()
    recalled = bridge.turn(history, prompt=ASKING)["messages"][-1]
    history += Conversation("pi").user(ASKING).reply("Berth 17.").messages
    assert bridge.turn(history, prompt="Go on.")["messages"][-3:] == [recalled, *history[-2:]]


def test_a_boundary_that_was_made_for_a_long_prompt_outlasts_the_process():
    history, prompt = chat(), prose(5_000, "pasted")
    with resident() as bridge:
        brief = bridge.turn(history, prompt=prompt)["messages"][0]
    history += Conversation("pi").user(prompt).reply("Read.").messages
    with resident() as bridge:
        assert bridge.turn(history, prompt="Go on.")["messages"][0] == brief


@pytest.mark.parametrize(
    ("ratio", "is_compacted"), [(0, False), (1, False), (1.6, True), (9, False)]
)
def test_usage_figures_that_can_be_believed_correct_the_estimate(bridge, ratio, is_compacted):
    messages, system_prompt = chat()[:14], 30_000
    for at, message in enumerate(messages):
        sent = sum(read.tokens for read in read_messages({"messages": messages[:at]}, "pi"))
        message["usage"] = {"input": system_prompt + round(sent * ratio)}
    window = round(sent * 2)
    assert bool(bridge.turn(messages, model={"name": "stand-in", "window": window})) == is_compacted


def test_a_turn_that_cannot_be_read_fails_alone(bridge):
    assert "error" in bridge.turn(chat(), model="no object")
    assert "messages" in bridge.turn(chat())


def test_a_summary_that_the_host_left_behind_is_asked_for_again():
    views = []
    for _process in range(2):
        with resident() as bridge:
            views.append(bridge.turn(chat(), **LENT))
            assert RULES[0] in json.dumps(bridge.until_asked())
    assert views[0] == views[1]


def test_what_gives_way_to_a_long_prompt_is_back_in_the_next_turn(bridge):
    talk, paste = Conversation("pi"), prose(20_000, "pasted")
    said = [prose(200, turn).replace("\n", " ") for turn in range(20)]
    for text in said:
        talk.user(text).reply(prose(500, text))
    squeezed = bridge.turn(talk.messages, prompt=paste, model={"window": 8_000})["messages"]
    assert sum(m.tokens for m in read_messages({"messages": squeezed}, "pi")) < 8_000
    talk.user(paste).reply("Read.")
    view = json.dumps(bridge.turn(talk.messages, prompt="Go on.", model={"window": 34_000}))
    assert "<foldline-brief" in view and [text for text in said if text not in view] == []


@pytest.mark.parametrize(
    ("model", "compacted_at", "thinking"),
    [
        ("claude-opus-5-5", 20, [False, True]),
        ("claude-sonnet-4-5", 20, [True, True]),
        ("claude-opus-5-5", None, [True, True]),
    ],
)
def test_reasoning_from_before_pis_compaction_goes_where_it_would_be_refused(
    bridge, model, compacted_at, thinking
):
    talk = Conversation("pi").user("One.").reply("Kept.", thinking=True)
    talk.user("Two.").reply("New.", thinking=True)
    record = {"role": "compactionSummary", "summary": "So far.", "timestamp": compacted_at}
    history = [record, *(m | {"timestamp": 8 * n} for n, m in enumerate(talk.messages, 1))]
    fields = {"host": "pi", "model": {"name": model, "window": 20_000}}
    earlier, view = (bridge.turn(h, **fields).get("messages", h) for h in (history[:4], history))
    assert ["thinkingSignature" in json.dumps(reply) for reply in view[2::2]] == thinking
    assert view[:4] == earlier
    assert "Kept." in json.dumps(view[2])


def test_a_late_summary_that_frees_nothing_is_not_logged_as_a_compaction(bridge):
    talk = Conversation("pi")
    talk.messages += chat()
    bridge.turn(talk.messages, **LENT)
    bridge.until_asked()
    for turn in range(10, 20):
        talk.user(f"Step {turn}.").reply(prose(2_500, turn))
        bridge.turn(talk.messages, **LENT)
    while SUMMARY[:40] not in json.dumps(bridge.turn(talk.messages, **LENT)):
        bridge.answer()
    sizes = re.findall(r"(\d+) -> (\d+) tokens", "\n".join(bridge.log).replace(",", ""))
    assert sizes
    assert all(int(after) < int(before) for before, after in sizes)
