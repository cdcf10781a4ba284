"""Summaries are written while the conversation goes on."""

import threading

import pytest

from tests.promises.agent import (
    assert_went_on,
    new_talk,
    of_kind,
    reading_model,
    reports,
    take_turns,
    turns_until,
    wait_for,
)
from tests.support.provider import SUMMARY
from tests.support.replies import Reply

HELD = Reply(SUMMARY, delay=40)
"""Does not come until the test releases the provider."""


@pytest.fixture
def provider(api):
    return reading_model(api, window=32_000, summaries=HELD)


@pytest.fixture
def compactor(connect, provider):
    return connect(provider, background=True, threshold=0.8)


@pytest.fixture
def talk(compactor, provider, api, events):
    """A conversation whose summary has been asked for and has not come."""
    talk = new_talk(api).work(21_000, step=1_000)
    turns_until(lambda: of_kind(events, "started"), compactor, talk)
    wait_for(lambda: provider.summary_calls)
    return talk


def until_summarised(compactor, talk):
    wait_for(lambda: SUMMARY in str(compactor.prepare(talk.request)))


def test_no_turn_waits_for_a_summary_ten_turns_long(compactor, provider, talk, events):
    for _ in range(10):
        request = talk.request
        take_turns(compactor, talk, 1, step=200)  # All ten stay well within the window.
        assert provider.main_calls[-1].body == request
    provider.release()
    until_summarised(compactor, talk)
    take_turns(compactor, talk, 2)
    assert_went_on(provider)
    assert len(provider.summary_calls) == len(reports(events)) == 1
    assert of_kind(events, "waiting") == []


def test_a_request_that_would_not_fit_goes_on_beside_the_running_summary(
    compactor, provider, talk, events
):
    take_turns(compactor, talk.work(7_000, step=1_000), 1)
    assert_went_on(provider)
    assert [report.interim for report in reports(events)] == [True]
    assert provider.overflows == of_kind(events, "waiting") == []
    assert provider.most_summaries_at_once == 1


def test_callers_at_the_same_time_share_one_summary(compactor, provider, talk):
    callers = [
        threading.Thread(target=take_turns, args=(compactor, talk.fork(), 2)) for _ in range(4)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert len(provider.summary_calls) == 1


def test_another_conversation_is_not_held_up(compactor, provider, talk, api):
    other = new_talk(api)
    other.messages[0]["content"] += " Start with the tests."
    take_turns(compactor, other.work(29_000, step=1_000), 1)
    wait_for(lambda: len(provider.summary_calls) == 2)


def test_closing_cancels_it(compactor, provider, talk, mode, events):
    compactor.close()
    if mode == "async":  # A thread that is inside `send` can only be abandoned.
        wait_for(lambda: provider.summary_calls[0].cancelled)
    assert reports(events) == []
    assert len(provider.summary_calls) == 1


def test_it_is_discarded_if_its_history_has_changed(compactor, provider, talk):
    provider.summaries = Reply(SUMMARY.replace("partway", "halfway"))
    provider.release()
    talk.messages[0]["content"] += " On second thoughts, leave the export alone."
    talk.work(3_000)
    wait_for(lambda: "[foldline:" in str(compactor.prepare(talk.request)))
    assert SUMMARY not in str(compactor.prepare(talk.request))
