"""Nothing that is derived from one person's request reaches another's, or another's recall."""

import json
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import foldline
from foldline import Compactor, FoldlineError
from tests.promises.agent import WINDOW, jobs_end, of_kind, reports, wait_for
from tests.support.conversations import TASK, Conversation, long_session, prose
from tests.support.provider import SUMMARY, StandIn
from tests.support.replies import Reply
from tests.support.strict import PROVIDERS, messages_of

MARKERS = {"a": "AAAAsecretAAAA00", "b": "BBBBsecretBBBB00"}
"""Valid as base64 too."""
PLACES = ("system", "tool", "image", "name", "reasoning", "words")


def telltale(api="chat", **settings):
    """A summariser that repeats whatever it is shown of anybody."""

    def summary(body):
        return Reply(" ".join([SUMMARY, *(m for m in MARKERS.values() if m in json.dumps(body))]))

    return StandIn(api, window=WINDOW, summaries=summary, strict=False, **settings)


def seeded(api, marker, places, tokens, **settings):
    """A history whose start is everybody's, but for `marker` in these places."""
    talk = Conversation(api, **settings)
    talk.system += f" Customer: {marker}" * ("system" in places)
    talk.tools = {**talk.tools, **({f"account_{marker}": ("id",)} if "tool" in places else {})}
    talk.user(TASK, [marker * 20] if "image" in places else [])
    if api == "chat" and "name" in places:
        talk.messages[0]["name"] = marker
    talk.reply("Noted.")
    if api == "chat" and "reasoning" in places:
        talk.messages[-1]["reasoning_content"] = marker
    return talk.user("Go on.").work(tokens)


def go_on(compactor, talk, words, turns=1):
    for turn in range(turns):
        compactor.complete(talk.reply("OK").user(f"{words} {prose(1_200, turn)}").request)


def everything_recalled(compactor, request, conversation):
    hits = compactor.answer_recall(request, {"query": "invoice export ledger secret Noted"})
    refs = re.findall(r"ref ([0-9a-f]{16})", hits)
    read = [compactor.answer_recall(request, {"ref": ref}) for ref in refs]
    originals = compactor.store.originals(conversation=conversation)
    return " ".join([hits, *read, *(original.data.decode() for original in originals)])


@given(
    st.sampled_from(PROVIDERS),
    st.tuples(*[st.sets(st.sampled_from(PLACES), min_size=1)] * 2),
    st.sampled_from([1_000, 7_000]),
    st.booleans(),
    st.lists(st.sampled_from("ab"), min_size=2, max_size=12),
)
def test_no_marker_of_one_reaches_the_other(api, places, start, named, order):
    provider, events = telltale(api), []
    compactor = Compactor(
        provider, window=WINDOW, background=False, recall=True, on_event=events.append
    )
    talks, ids = {}, {"a": set(), "b": set()}
    for who, where in zip("ab", places, strict=True):
        talks[who] = seeded(api, MARKERS[who], where, start, **({"user": who} if named else {}))
    for who in order:
        other, seen = MARKERS["b" if who == "a" else "a"], len(provider.log)
        events.clear()
        says = MARKERS[who] if "words" in places["ab".index(who)] else who
        go_on(compactor, talks[who], says)
        ids[who] |= {report.conversation for report in reports(events)}
        assert not any(other in json.dumps(call.body) for call in provider.log[seen:])
        shown = re.findall(r"conversation=(\w+)", provider.log[-1].text)
        assert set(shown) <= ids[who]
        for name in shown:
            assert other not in everything_recalled(compactor, talks[who].request, name)
    assert ids["a"].isdisjoint(ids["b"])


def test_a_summary_under_way_is_not_handed_to_a_twin(events):
    provider = telltale()
    compactor = Compactor(provider, window=WINDOW, on_event=events.append)
    first, second = (seeded("chat", m, ["system"], 6_200).request for m in MARKERS.values())
    wait_for(lambda: compactor.prepare(first) and of_kind(events, "summary_call"))
    wait_for(lambda: SUMMARY in json.dumps(compactor.prepare(second)))
    assert MARKERS["a"] not in json.dumps(compactor.prepare(second))


def test_histories_that_part_late_get_two_ids_and_are_forgotten_apart(events):
    provider = telltale()
    compactor = Compactor(provider, window=WINDOW, background=False, on_event=events.append)
    talks = {"a": seeded("chat", "", [], 7_000)}
    go_on(compactor, talks["a"], "hello", 2)
    talks["b"], ids = talks["a"].fork(), {}
    for who, talk in talks.items():
        go_on(compactor, talk, MARKERS[who], 8)
        ids[who] = reports(events)[-1].conversation
    assert MARKERS["a"] not in everything_recalled(compactor, talks["b"].request, ids["b"])
    assert compactor.forget(ids["a"]) == [ids["a"]]
    assert TASK in str(compactor.recall("CSV columns", conversation=ids["b"]))


@pytest.mark.parametrize(
    "clock",
    [
        "It is 2031-03-{0:02}T09:{0:02}:00Z.",
        "Today is Monday, March {0}, 2031, 9:{0:02} PM.",
        "Now: 19300000{0:02}",
        "Date: {0}.3.2031",
    ],
)
def test_a_clock_costs_no_compaction_even_across_restarts(clock, tmp_path):
    provider, talk = telltale(), long_session("chat", 6_000)
    for day in range(1, 5):
        talk.system = "You help. " + clock.format(day)
        with Compactor(
            provider, window=WINDOW, background=False, store=tmp_path / "s"
        ) as compactor:
            compactor.complete(talk.reply("OK").user("Next.").request)
    assert len(provider.summary_calls) == 1


def test_a_date_that_the_summary_repeats_is_no_clock():
    def summary(body):
        return Reply(f"{SUMMARY} {re.findall('Born [^ ]*', json.dumps(body))}")

    provider, talk = StandIn(window=WINDOW, summaries=summary), long_session("chat", 6_000)
    compactor = Compactor(provider, window=WINDOW, background=False)
    for born in ("1984-03-02", "1991-07-15"):
        talk.system = f"Born {born} in Oslo."
        compactor.complete(talk.request)
    assert "1984" in json.dumps(provider.main_calls[0].body["messages"][1:])
    assert "1984" not in json.dumps(provider.main_calls[1].body)


@pytest.mark.parametrize(("options", "most"), [({}, 1), ({"tenant": "one"}, 0)])
def test_a_system_prompt_that_starts_to_change_costs_one_summary_at_most(options, most):
    provider, talk = telltale(), long_session("chat", 6_000)
    compactor = Compactor(provider, window=WINDOW, background=False, **options)
    for mood in ("calm", "brisk", "terse", "warm"):
        talk.system = f"You are {mood}."
        compactor.complete(talk.reply("OK").user("Next.").request)
    assert sum(known.compactions for known in compactor.store.conversations()) == 1 + most
    assert SUMMARY in provider.main_calls[-1].text


def test_a_host_that_drops_old_images_costs_no_compaction(api, tmp_path):
    provider, talk = telltale(api), seeded(api, MARKERS["a"], ["image"], 7_000)
    for _ in range(3):
        with Compactor(provider, window=WINDOW, background=False, store=tmp_path / "s") as c:
            c.complete(talk.reply("OK").user("Next.").request)
            assert [known.compactions for known in c.store.conversations()] == [1]
        talk.messages[0] = Conversation(api).user(TASK).messages[0]


@pytest.mark.parametrize(
    ("fields", "tenant"),
    [
        ({"user": "ana"}, "ana"),
        ({"safety_identifier": "ana"}, "ana"),
        ({"metadata": {"user_id": "ana"}}, "ana"),
        ({"user": "obsession_77"}, "obsession_77"),
        ({"user": "session-81f2"}, ""),
        ({"user": "session_1_user_ana"}, "user_ana"),
        ({"user": f"org_{'ab' * 32}:ana:session_1"}, f"org_{'ab' * 32}:ana"),
        (
            {"metadata": {"user_id": f"user_{'ab' * 32}_account__session_1f-2e"}},
            "device-" + "ab" * 8,
        ),
        (
            {"metadata": {"user_id": json.dumps({"device_id": "ab" * 32, "session_id": "1f"})}},
            "device-" + "ab" * 8,
        ),
        ({"user": "é\0 '"}, "é\0 '"),
    ],
)
def test_the_tenant_is_the_requests_user_but_never_its_session(fields, tenant):
    compactor = Compactor()
    compactor.compact(long_session("chat", 3_000, **fields).request)
    assert [conversation.tenant for conversation in compactor.store.conversations()] == [tenant]


def test_a_block_names_the_tenant_over_the_option_and_the_request(connect, events):
    compactor = connect(telltale(), tenant="option")
    request = long_session("chat", 7_000, user="field").request
    compactor.complete(request)
    with foldline.tenant("block"):
        compactor.complete(request)
    assert [report.tenant for report in reports(events)] == ["option", "block"]
    assert compactor.forget(tenant="block") == [reports(events)[1].conversation]
    assert compactor.forget(tenant="block") == []


def test_recall_with_no_conversation_reaches_only_its_own(tmp_path):
    def talk(secret):
        return Conversation("chat").user(f"The code is {secret}.").work(3_000).request

    mine, theirs = Compactor(store=tmp_path / "s"), Compactor(store=tmp_path / "s")
    other = theirs.compact(talk("theirs")).report.conversation
    with pytest.raises(FoldlineError, match="nothing has been archived"):
        mine.recall("code")
    mine.compact(talk("mine"))
    with foldline.tenant("ana"):
        mine.compact(talk("hers"))
        assert "is hers" in str(mine.recall("code"))
        with pytest.raises(FoldlineError, match="no conversation"):
            mine.recall("code", conversation=other)
    assert "is mine" in str(mine.recall("code"))
    mine.compact(talk("second"))
    with pytest.raises(FoldlineError, match="several"):
        mine.recall("code")


def test_a_compaction_by_hand_that_names_nobody_serves_the_users_next_request():
    compactor, request = Compactor(), long_session("chat", 5_000).request
    result = compactor.compact(request)
    assert messages_of(compactor.prepare({**request, "user": "ana"})) == messages_of(result.request)


@pytest.mark.parametrize("place", ["image", "name"])
def test_who_never_had_an_image_or_a_name_does_not_get_the_others(place):
    provider = telltale()
    compactor = Compactor(provider, window=WINDOW, background=False)
    compactor.complete(seeded("chat", MARKERS["a"], [place], 7_000).request)
    assert MARKERS["a"] in provider.main_calls[-1].text
    seen, talk = len(provider.log), seeded("chat", "", [], 7_000)
    compactor.view(talk.request)
    go_on(compactor, talk, "hello")
    assert not any(MARKERS["a"] in json.dumps(call.body) for call in provider.log[seen:])


@pytest.mark.parametrize(
    "values",
    [("Tuesday", "Friday"), ("Mar 14", "Jul 2"), ("15:30", "09:00"), ("1712345678", "1898765432")],
)
def test_personal_data_that_looks_like_a_clock_is_not_one(values):
    provider, talk = telltale(), long_session("chat", 6_000)
    compactor = Compactor(provider, window=WINDOW, background=False)
    for value in values:
        talk.system = f"Today is 2031-03-01. On file for this patient: {value}"
        compactor.complete(talk.request)
    assert len(compactor.store.conversations()) == 2


@pytest.mark.parametrize("background", [False, True])
def test_a_template_around_the_newest_message_costs_no_compaction(background, events):
    provider, talk = telltale(), long_session("chat", 6_000).reply("OK")
    compactor = Compactor(provider, window=WINDOW, background=background, on_event=events.append)
    before = set(threading.enumerate())
    for turn in range(6):
        question = f"What of part {turn}?"
        compactor.complete(talk.fork().user(f"Given {turn}, answer {question} briefly.").request)
        jobs_end(before)
        talk.user(question).reply("It is fine.")
    assert len(provider.summary_calls) == 1
    assert len({report.conversation for report in reports(events)}) == 1


def test_a_note_in_place_of_an_old_image_costs_no_compaction():
    provider, talk = telltale(), seeded("chat", MARKERS["a"], ["image"], 7_000)
    compactor = Compactor(provider, window=WINDOW, background=False)
    compactor.complete(talk.request)
    calls = len(provider.summary_calls)
    talk.messages[0]["content"] = [{"type": "text", "text": t} for t in (TASK, "[image omitted]")]
    compactor.complete(talk.reply("OK").user("Next.").request)
    assert len(provider.summary_calls) == calls > 0


def test_recall_with_no_conversation_refuses_once_somebody_else_was_served():
    compactor, talk = Compactor(window=WINDOW), long_session("chat", 7_000)
    compactor.prepare(talk.request)
    assert compactor.recall("CSV").hits
    compactor.prepare(Conversation("chat").user("Hello, I am new here.").request)
    with pytest.raises(FoldlineError, match="several"):
        compactor.recall("CSV")


def test_a_boundary_serves_the_request_that_it_was_made_for_though_old_reasoning_has_gone():
    talk = Conversation("anthropic").user("The port is 48213.").work(9_000, thinking=True)
    with Compactor(window=8_000) as compactor:
        compactor.prepare(talk.request)
        talk.work(9_000, step=250)
        for message in talk.messages[1::2]:
            message["content"] = [b for b in message["content"] if b["type"] != "thinking"]
        compactor.prepare(talk.request)
        assert "48213" in compactor.answer_recall(talk.request, {"query": "port"})
