"""foldline as the context engine of real OpenClaw.

A gateway starts slowly, so one serves all, and the tests that end or change a chat come last.
"""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from foldline.integrations.hosts.installer import write_plugin
from foldline.store import open_store
from tests.integrations.hosts import club
from tests.integrations.hosts.chats import foldline, install, plug_in
from tests.integrations.hosts.script import FACT, FOCUS, ORDERS, RECALL, RULES, faithful
from tests.support.conversations import prose

pytestmark = pytest.mark.slow

RELEASE = "f9194d6"


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("openclaw")
    with club.hosted(folder) as live:
        (live.host.workspace / "orders.txt").write_text(ORDERS)
        without_foldline = live.host.config.read_text()
        live.released = compacted_by_the_release(live, folder / "release")
        live.host.config.write_text(without_foldline)
        live.pid = folder / "pid"
        install(live.host)
        file = live.host.home / ".openclaw/extensions/foldline/installation.js"
        noting = json.dumps(["sh", "-c", f'echo $$ > {live.pid}; exec "$@"', "sh"])[:-1]
        file.write_text(file.read_text().replace('"command": [', f'"command": {noting},'))
        live.restart()
        yield live


def compacted_by_the_release(live, folder):
    """The name of that chat, if this checkout has the release in its history."""
    command = ["git", "archive", RELEASE, "src"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True)
    if archive.returncode:
        return None
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")

    def write(host, plugin):
        code = f"from {write_plugin.__module__} import *; write_plugin({host!r}, Path(sys.argv[1]))"
        live.host.run("-c", code, plugin, program=sys.executable)

    live.host.env["PYTHONPATH"] = str(folder / "src")
    assert not (plug_in(live.host, engine=False, write=write) / "engine.js").exists()
    live.restart()
    chat = live.chat("released")
    live.model.use(chat, "read", path="orders.txt")
    for rule in RULES + ["Go on."] * 2:
        chat.say(rule)
    assert chat.compact()["summary"].startswith("<foldline-brief v=1 ")
    live.stop()
    del live.host.env["PYTHONPATH"]
    return "released"


@pytest.fixture(scope="module")
def played(live):
    """A group's chat of five windows, with heartbeats, and what came of it."""
    live.model.provider.log.clear()
    earlier = len(live.log.read_text())
    assert FACT in live.model.use(live.chat(club.NAME), "read", path="orders.txt")
    (live.host.workspace / "orders.txt").write_text(ORDERS.replace(FACT, ""))
    talk, findings = club.play(live, seconds=4)
    live.model.summarizer = faithful
    calls, log = [*live.model.provider.log], live.log.read_text()[earlier:]
    return SimpleNamespace(
        talk=talk, findings=findings, calls=calls, log=log, opening=live.model.opening
    )


@pytest.fixture
def talk(played):
    return played.talk


def test_a_chat_with_heartbeats_goes_on_for_many_windows_with_no_wait_no_cap_and_every_word(played):
    assert played.talk.not_whole == []
    assert played.findings.compactions >= 5
    assert played.talk.overtaking >= 10
    assert not any(call.failure for call in played.calls)
    assert "one step a turn" in played.opening
    assert "1970" not in played.opening[:40]
    assert "foldline: " in played.log
    signs = ("waits for its summary", "foldline folded", "manages this turn's context")
    assert [sign for sign in signs if sign in played.log] == []


def test_no_request_is_starved_of_output_and_no_summary_is_thrown_away(played):
    turns = [call for call in played.calls if call.body.get("tools")]
    assert {call.body["max_completion_tokens"] for call in turns} == {4096}
    assert len(played.calls) - len(turns) <= played.findings.compactions


def test_three_people_keep_their_names_and_dates(played):
    assert played.findings.people == 3


def test_a_detail_of_an_early_reply_comes_back_when_asked_about(played):
    assert played.findings.recalled


def test_a_restart_changes_nothing(played):
    assert played.findings.same_after_restart


def test_the_tool_recalls_for_its_own_chat_alone(live, talk):
    assert FACT in live.model.use(talk.chat, RECALL, query="order 58213")
    other = live.chat("other")
    other.say(live.model.opening.replace(FACT, ""))
    assert FACT not in live.model.use(other, RECALL, query="order 58213")


def test_a_bridge_that_dies_and_cannot_start_costs_no_turn_and_is_back_later(live, talk):
    chat = live.chat("broken")
    os.kill(int(live.pid.read_text()), signal.SIGKILL)
    settings = live.host.write(".config/foldline/config.toml", "This is not TOML.")
    try:
        assert chat.say("Hello.")
    finally:
        settings.unlink()
    talk.say("Go on.")
    assert "<foldline-brief" in live.model.opening
    assert talk.not_whole == []


def test_a_short_chat_outlasts_heartbeats_that_crowd_it_out_of_what_openclaw_hands_over(live):
    chat, asked = live.chat("idle"), len(live.model.summary_requests)
    chat.say(RULES[0])
    call = {"type": "toolCall", "id": "call", "name": "read", "arguments": {"path": "inbox"}}
    inbox = [{"type": "text", "text": prose(4_000)}]
    heartbeat = [
        {"role": "user", "content": "[OpenClaw heartbeat poll]"},
        {"role": "assistant", "content": [call], "stopReason": "toolUse"},
        {"role": "toolResult", "toolCallId": "call", "toolName": "read", "content": inbox},
        {"role": "assistant", "content": [{"type": "text", "text": "NO_REPLY"}]},
    ]
    chat.append(heartbeat * 50)
    for _turn in range(2):
        assert chat.say("Go on.")
        assert RULES[0] in live.model.opening
        assert "<foldline-brief" not in live.model.last.text
    assert len(live.model.summary_requests) == asked


def test_a_cron_job_gets_nothing_of_a_chat(live, talk):
    model = live.model
    model.calls, model.replies = [(RECALL, {"query": "order 58213"})], ["NO_REPLY"]
    talk.chat.run_cron_job("Tidy up.")
    model.until(lambda: not model.replies)
    assert "Tidy up." in model.opening
    assert all(text not in model.last.text for text in (FACT, RULES[0]))


@pytest.mark.parametrize("context", ["isolated", "fork"])
def test_a_sub_agent_has_the_users_words_only_as_a_fork_and_its_parent_goes_on(live, talk, context):
    model, task = live.model, f"Count the {context} orders."
    spawn = {"id": "sessions_spawn", "args": {"task": task, "context": context}}
    before = len(model.provider.log)
    model.calls = [("tool_call", spawn)]
    talk.say(f"Delegate that, {context}.")
    # The parent's two requests, the sub-agent's, and the parent's about the result.
    model.until(lambda: len(model.provider.log) >= before + 4)
    [own] = [call for call in model.provider.log[before:] if "[Subagent Task]" in call.text]
    assert not own.failure
    assert (talk.said[0] in own.text) == (context == "fork")
    talk.say("Go on.")
    assert talk.not_whole == []


def test_a_chat_that_the_release_compacted_goes_on_with_its_archive(live, talk, monkeypatch):
    if not live.released:
        pytest.skip(f"{RELEASE} is not in this checkout's history")
    model, chat = live.model, live.chat(live.released)
    assert FACT in model.use(chat, RECALL, query="order 58213")
    monkeypatch.setattr(model, "reply_tokens", 3_000)
    for _turn in range(16):
        assert chat.say("Go on.")
    assert "<foldline-brief v=1 " not in model.opening
    assert all(rule in model.opening for rule in RULES)
    assert FACT in model.use(chat, RECALL, query="order 58213")


def test_a_tool_loop_runs_until_the_window_is_full_and_the_next_turn_has_every_word(live, talk):
    model, earlier = live.model, len(live.log.read_text())
    model.calls = [("read", {"path": "orders.txt", "limit": 900 + n}) for n in range(40)]
    talk.say("Read the orders again and again.")
    # OpenClaw itself ends the turn so, with or without foldline.
    assert (model.last.body["max_completion_tokens"], model.last.tokens > 50_000) == (1, True)
    model.calls = []
    talk.say("Go on.")
    assert talk.not_whole == []
    assert "foldline folded" not in live.log.read_text()[earlier:]


def test_an_incognito_chat_is_compacted_and_leaves_nothing_in_the_store(live, monkeypatch):
    def stored():
        with open_store(live.host.env["FOLDLINE_STORE"]) as store:
            return {conversation.id for conversation in store.conversations()}

    chat, before = live.chat("dashboard:incognito-one"), stored()
    monkeypatch.setattr(live.model, "reply_tokens", 3_500)
    for rule in RULES * 2:
        assert chat.say(rule)
    assert "<foldline-brief" in live.model.opening
    chat.compact()
    assert stored() == before


def test_a_tool_loop_that_overflows_goes_on_with_its_rules(live, monkeypatch):
    model, chat = live.model, live.chat("loop")
    chat.say(RULES[0])
    monkeypatch.setattr(model.provider, "window", model.last.tokens + 30_000)
    monkeypatch.setattr(model.provider, "log", [])
    model.calls = [("read", {"path": "orders.txt", "limit": 900 + n}) for n in range(20)]
    assert chat.say(f"Read the orders again and again. {RULES[1]}")
    assert model.provider.overflows
    assert "<foldline-brief" in model.opening
    assert all(rule in model.last.text for rule in RULES[:2])


def test_compact_takes_a_focus_and_keeps_the_archive_and_new_drops_it(live):
    model, chat = live.model, live.chat("manual")
    (live.host.workspace / "today.txt").write_text(ORDERS)
    model.use(chat, "read", path="today.txt")
    (live.host.workspace / "today.txt").unlink()
    model.reply_tokens = 3_500
    for rule in RULES * 2:
        chat.say(rule)
    model.reply_tokens = 20
    chat.compact(FOCUS)
    assert FOCUS in model.summary_requests[-1].text
    assert FACT in model.use(chat, RECALL, query="order 58213")
    assert all(rule in model.last.text for rule in RULES)
    chat.reset()
    assert FACT not in model.use(chat, RECALL, query="order 58213")


def test_after_removal_a_chat_longer_than_the_window_goes_on(live, monkeypatch):
    chat = live.chat("removed")
    monkeypatch.setattr(live.model, "reply_tokens", 3_500)
    for rule in RULES * 4:
        assert chat.say(rule)
    live.stop()
    foldline(live.host, "install", "openclaw", "--remove", "--yes")
    live.restart()
    assert chat.say("Go on without it.")
    assert "Go on without it." in live.model.last.text
    assert "<foldline-brief" not in live.model.opening
