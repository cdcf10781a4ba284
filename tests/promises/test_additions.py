"""What foldline adds to a view is repeated exactly, until a boundary changes the view's start."""

import itertools
import json

import pytest

from foldline import Compactor, StoreError
from foldline.runtime.auto_recall import AutoRecall
from foldline.store.additions import AdditionTable
from tests.promises.agent import (
    WINDOW,
    assert_summaries_were_warm,
    assert_went_on,
    new_talk,
    of_kind,
    reading_model,
    reports,
    rewrites,
    take_turns,
    turns_until,
)
from tests.support.conversations import long_session, prose
from tests.support.strict import messages_of

MARK = "ATTACHED"


@pytest.fixture(autouse=True)
def chosen(monkeypatch):
    """Attaches a text that is never the same twice, and every third time nothing."""
    texts = []

    def choose(_, state):
        texts.append("" if len(texts) % 3 == 2 else f"{MARK}{len(texts)}x {prose(40, len(texts))}")
        return texts[-1]

    monkeypatch.setattr(AutoRecall, "_chosen", choose)
    monkeypatch.setattr("foldline.runtime.auto_recall.asks_something", lambda _: True)
    return texts


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


class InTurn:
    def __init__(self, compactors):
        self._compactors = compactors

    def complete(self, request):
        return next(self._compactors).complete(request)


def compacted(api, store, **options):
    """A request whose boundary leaves room, and that ends in the user's words."""
    talk = long_session(api, tokens=7_000).reply("Done.").user("What now?")
    compactor = Compactor(store=store, window=WINDOW, **options)
    return compactor, talk, compactor.compact(talk.request).report.conversation


@pytest.mark.parametrize("servers", ["one", "replicas", "restarts"])
def test_the_start_changes_only_at_a_boundary(api, connect, events, store, servers):
    provider = reading_model(api)
    fresh = (connect(provider, store=store) for _ in itertools.count())
    some = itertools.islice(fresh, 1 if servers == "one" else 2)
    take_turns(InTurn(fresh if servers == "restarts" else itertools.cycle(some)), new_talk(api), 50)
    assert_went_on(provider)
    assert not any(call.failure for call in provider.log)
    assert rewrites(provider) == len(reports(events)) >= 2
    assert sum(MARK in call.text for call in provider.main_calls) > 15
    assert any(MARK in call.text for call in provider.summary_calls)
    assert_summaries_were_warm(provider)


def test_a_fork_keeps_what_was_attached_before_it(api, connect, events, store):
    provider, talk = reading_model(api), new_talk(api)
    compactor = connect(provider, store=store)
    turns_until(lambda: provider.log and MARK in provider.main_calls[-1].text, compactor, talk)
    take_turns(compactor, talk, 1, step=50)
    fork, before = talk.fork(), len(reports(events))
    shared = messages_of(provider.main_calls[-1].body)
    turns_until(lambda: len(reports(events)) > before, compactor, talk)
    for _ in range(3):  # the first of these makes the fork's own copy of the boundary
        take_turns(connect(provider, store=store), fork, 1, step=50, seed="fork")
        assert messages_of(provider.main_calls[-1].body)[: len(shared)] == shared
    assert not any(call.failure for call in provider.log)


def test_a_message_is_decided_on_once_even_if_it_gets_nothing(location_of_any_store, chosen):
    compactor, talk, _ = compacted("chat", location_of_any_store)
    for turn in range(3):
        with Compactor(store=location_of_any_store, window=WINDOW) as replica:
            assert compactor.prepare(talk.request) == replica.prepare(talk.request)
        talk.reply("Fine.").user(f"And {turn}?")
    assert len(chosen) == 3 and chosen[-1] == ""


@pytest.fixture(params=["sqlite", "postgres"])
def location_of_any_store(request, store):
    return store if request.param == "sqlite" else request.getfixturevalue("postgres_url")


def test_the_first_writer_wins(store, monkeypatch, chosen):
    compactor, talk, _ = compacted("chat", store)
    first = compactor.prepare(talk.request)
    monkeypatch.setattr(AdditionTable, "find", lambda *_: [])  # it looked a moment too early
    assert Compactor(store=store, window=WINDOW).prepare(talk.request) == first
    assert len(chosen) == 2


def test_an_attachment_is_in_neither_the_archive_nor_a_brief(api, store, events):
    provider = reading_model(api, summaries=lambda body: "fail")
    compactor = Compactor(provider, store=store, window=WINDOW, on_event=events.append)
    take_turns(compactor, new_talk(api), 50)
    name = reports(events)[-1].conversation
    assert MARK.encode() in b"".join(file.read_bytes() for file in store.parent.iterdir())
    assert not any(MARK.encode() in o.data for o in compactor.store.originals(conversation=name))
    assert not any(MARK in boundary.recipe.brief for boundary in compactor.store.boundaries(name))
    compactor.forget(name)
    assert MARK.encode() not in b"".join(file.read_bytes() for file in store.parent.iterdir())


def test_another_tenant_gets_none_of_it(store, chosen):
    compactor, talk, _ = compacted("chat", store)
    assert f"{MARK}0x" in json.dumps(compactor.prepare(talk.request))
    other = Compactor(store=store, window=WINDOW, tenant="bob")
    assert f"{MARK}0x" not in json.dumps(other.prepare(talk.request))


def test_when_the_store_fails_the_turn_goes_on_with_what_was_there(store, monkeypatch, events):
    def fail(*_):
        raise StoreError("the disk is gone")

    compactor, talk, _ = compacted("chat", store, on_event=events.append)
    first = compactor.prepare(talk.request)["messages"]
    talk.reply("Fine.").user("And then?")
    with monkeypatch.context() as patch:
        patch.setattr(AdditionTable, "find", fail)
        patch.setattr(AdditionTable, "add", fail)
        second = compactor.prepare(talk.request)["messages"]
    assert MARK in json.dumps(first) and second == [*first, *talk.messages[-2:]]
    assert of_kind(events, "store_failed")
    assert compactor.prepare(talk.reply("Ok.").user("Go.").request)["messages"][:-2] == second


def test_what_another_worker_attached_during_a_failure_is_found_after_it(store, monkeypatch):
    def fail(*_):
        raise StoreError("the disk is gone")

    (ours, talk, _), theirs = compacted("chat", store), Compactor(store=store, window=WINDOW)
    ours.prepare(talk.request)
    theirs.prepare(talk.reply("Well.").user("And then?").request)
    with monkeypatch.context() as patch:
        patch.setattr(AdditionTable, "find", fail)
        ours.prepare(talk.reply("", [("read", {}, "ok")]).reply("", [("read", {}, "ok")]).request)
    request = talk.reply("", [("read", {}, "ok")]).request
    assert json.dumps(ours.prepare(request)).count(MARK) == 2
