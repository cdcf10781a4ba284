"""A Codex rollout is read as what the host would send now."""

import json

import pytest

from foldline import Compactor
from tests.support.conversations import prose
from tests.transcripts.sessions import CodexLog, item, said


def prompts(log):
    return {index: usage.input for index, usage in log.read().hints.usage.items()}


def test_the_request_has_the_latest_model_and_the_instructions():
    log = CodexLog().user("task").record("turn_context", model="gpt-5.5")
    log.record("response_item", type="ghost_snapshot")
    expected = {"model": "gpt-5.5", "instructions": "Be brief.", "input": [item("user", "task")]}
    assert log.read().request == expected


def test_usage_finds_its_reply_whether_it_is_logged_before_or_after():
    after = CodexLog().user("a").reply("b").count(100).count(100).user("c").reply("d").count(200)
    before = CodexLog().user("a").count(100).reply("b").user("c").count(100).count(200).reply("d")
    assert prompts(after) == prompts(before) == {1: 100, 3: 200}


def test_a_compaction_replaces_the_history_and_its_usage():
    log = CodexLog().user("task").reply("plan").count(90_000)
    history = [item("user", "kept"), item("user", "summary")]
    log.record("compacted", message="summary", replacement_history=history)
    log.count(90_000).reply("done").count(700)
    assert said(log.read()) == ["kept", "summary", "done"]
    assert log.read().hints.summaries == {"summary"}
    assert prompts(log) == {2: 700}
    assert said(log.read(whole=True)) == ["task", "plan", "done"]


def test_an_old_compaction_keeps_the_users_messages():
    log = CodexLog().user("task").reply("plan").record("compacted", message="one")
    log.user("next").reply("done").record("compacted", message="two")
    assert said(log.read()) == ["task", "next", "two"]


def test_a_rollback_drops_whole_turns():
    log = CodexLog().user("task").reply("plan").count(100).user("wrong").reply("lost").count(200)
    log.record("event_msg", type="thread_rolled_back", num_turns=1).user("right").reply("done")
    assert said(log.read()) == ["task", "plan", "right", "done"]
    assert prompts(log) == {1: 100}


def test_labels_tell_the_hosts_blocks_from_the_users():
    log = CodexLog()
    for words, label in [
        ("setup", "environments.context"),
        ("task", "user.text"),
        ("?", "unknown"),
    ]:
        labels = {"internal_chat_message_metadata_passthrough": {"content_item_kinds": [label]}}
        log.record("response_item", **item("user", words), **labels)
    assert log.read().hints.injected == {"setup"}


@pytest.mark.parametrize(("tokens", "is_held"), [(20, True), (3_000, False)])
def test_codex_is_told_that_it_has_sent_its_context_only_if_that_is_still_whole(tokens, is_held):
    rules = item("user", f"# AGENTS.md instructions for /shop\n{prose(tokens)}")
    labels = {"content_item_kinds": ["agents_md.instructions"]}
    log = CodexLog().record("response_item", **item("developer", "Be careful."))
    log.record("response_item", **rules, internal_chat_message_metadata_passthrough=labels)
    log.record("world_state", full=True, state={"day": 1}).record("turn_context", model="gpt-5.5")
    log.record("world_state", full=False, state={"day": 2})
    for turn in range(8):
        log.user(f"Step {turn}.").reply(prose(800, turn))
    transcript = log.read()
    result = Compactor().compact(transcript.request, budget=2_500, hints=transcript.hints)
    added = map(json.loads, transcript.write(result).removeprefix(transcript.data).splitlines())
    told = [r["payload"] for r in added if r["type"] in ("world_state", "turn_context")]
    days = [{"full": day == 1, "state": {"day": day}} for day in (1, 2)]
    assert told == [*days, {"model": "gpt-5.5"}] * is_held
