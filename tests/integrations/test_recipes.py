"""The recipes for Codex and Claude Code, taken from the manual's page and run."""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest

from foldline.cli import main
from foldline.providers import read_messages
from foldline.transcripts import load_transcript
from tests.support.conversations import prose
from tests.support.corpus import CHECKOUT, each_corpus_file
from tests.support.hosts import Codex
from tests.support.provider import StandIn
from tests.support.replies import Reply
from tests.support.server import Server
from tests.transcripts.sessions import ClaudeLog, CodexLog, PiLog, item

PAGE = (CHECKOUT / "docs" / "codex-and-claude-code.md").read_text(encoding="utf-8")
RULE = "Never touch the billing tables."
CORRECTION = "Use port 6390 from now on, not 6379."


def recipe(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def hook(monkeypatch, capsys):
    """Runs the manual's hook as Claude Code would, and returns what it adds."""
    (entry,) = json.loads(recipe("json"))["hooks"]["SessionStart"]
    _, *arguments = shlex.split(entry["hooks"][0]["command"])

    def run(path, status=0, **changes):
        event = {"hook_event_name": "SessionStart", "session_id": "s1", "source": entry["matcher"]}
        data = json.dumps({**event, "transcript_path": str(path), **changes}).encode()
        with tempfile.TemporaryFile() as file:
            file.write(data)
            file.seek(0)
            monkeypatch.setattr(sys, "stdin", file)
            assert main(arguments) == status
        if not (printed := capsys.readouterr().out):
            return None
        output = json.loads(printed)["hookSpecificOutput"]
        assert output["hookEventName"] == "SessionStart"
        assert len(output["additionalContext"].encode("utf-16-le")) <= 2 * 10_000
        return output["additionalContext"]

    return run


def compacted_twice():
    log = ClaudeLog().user("u1", f"Fix the cache. {RULE}")
    edit = {"file_path": "/app/cache_pool.py", "old_string": "a", "new_string": "b"}
    log.reply("a1", {"type": "tool_use", "id": "c1", "name": "Edit", "input": edit}).result("c1")
    log.call("c2").result("c2", f"{prose(3_000)} the vault code is 7741 {prose(3_000, 1)}")
    log.reply("a2").compaction("A summary that lost the rule.")
    log.user("u2", CORRECTION).reply("a3")
    return log.compaction("A summary that lost everything.")


@pytest.mark.parametrize("unwritten", [0, 1, 2])
def test_the_hook_brings_back_the_users_words_and_the_ledger(hook, tmp_path, unwritten):
    log = compacted_twice()
    del log.records[len(log.records) - unwritten :]  # The file may lag behind the hook.
    path = tmp_path / "session.jsonl"
    path.write_bytes(log.data)
    added = hook(path)
    assert added.index(RULE) < added.index(CORRECTION)
    assert "cache_pool.py" in added
    assert "A summary that" not in added
    assert path.read_bytes() == log.data


def test_the_hook_keeps_a_message_that_has_no_reply_yet(hook, tmp_path):
    log = compacted_twice().user("u3", "And rename it to pool.py.").compaction("Another.")
    (tmp_path / "session.jsonl").write_bytes(log.data)
    assert "And rename it to pool.py." in hook(tmp_path / "session.jsonl")


def test_the_hook_leaves_out_the_listings_that_the_host_sends_again(hook, tmp_path):
    log = ClaudeLog().user("u1", RULE)
    log.row("s", "attachment", attachment={"type": "skill_listing", "content": "- deploy: ships"})
    (tmp_path / "session.jsonl").write_bytes(log.reply("a1").compaction("Summary.").data)
    assert "deploy" not in hook(tmp_path / "session.jsonl")


def test_the_hook_does_not_feed_on_its_own_output(hook, tmp_path):
    log, path = compacted_twice(), tmp_path / "session.jsonl"
    for turn in range(3):
        path.write_bytes(log.data)
        added = hook(path)
        assert added.count(RULE) == added.count("--file") == 1
        log.row(
            f"h{turn}",
            "attachment",
            attachment={"type": "hook_additional_context", "content": [added]},
        )
        log.user(f"go on {turn}").reply(f"r{turn}").compaction(f"Summary {turn}.")


def test_the_command_that_the_hook_offers_works_in_a_shell(hook, tmp_path):
    path = tmp_path / "it's $HOME `here`.jsonl"
    path.write_bytes(compacted_twice().data)
    command = hook(path).splitlines()[-1].replace("WORDS", "vault code")
    assert "the vault code is 7741" in subprocess.check_output(command, shell=True, text=True)


@pytest.mark.parametrize("filler", ["word ", "汉字", "🙂🙂🙂 "])
def test_the_hook_fits_however_much_the_user_said(hook, tmp_path, filler):
    log = ClaudeLog().user("task", RULE)
    for turn in range(60):
        log.reply(f"a{turn}").user(f"u{turn}", f"Step {turn}: {filler * 100}")
    (tmp_path / "session.jsonl").write_bytes(log.reply("end").compaction("Summary.").data)
    added = hook(tmp_path / "session.jsonl")
    assert RULE in added
    assert "Step 59" in added


@each_corpus_file("claude-code")
def test_the_hook_fits_on_real_sessions(hook, path):
    assert "<user" in hook(path)


def test_the_hook_adds_nothing_at_other_starts_or_when_it_fails(hook, tmp_path):
    assert hook(tmp_path / "absent.jsonl", source="startup") is None
    assert hook(tmp_path / "absent.jsonl", status=2) is None
    assert hook(tmp_path, status=2, transcript_path=None) is None


@pytest.mark.parametrize(
    "log",
    [
        ClaudeLog().user(RULE).reply("a").compaction("Summary.").user("next"),
        PiLog().user(RULE).reply("a").user("b").compaction("Summary.", firstKeptEntryId="b"),
        CodexLog()
        .user(RULE)
        .reply("a")
        .record("compacted", message="", replacement_history=[item("user", "Summary.")]),
    ],
)
def test_recall_reaches_behind_a_hosts_compaction(log, tmp_path, capsys):
    path = tmp_path / "session.jsonl"
    path.write_bytes(log.data)
    assert RULE not in json.dumps(log.read().request)
    assert main(["recall", "--file", str(path), "billing", "--json"]) == 0
    (hit,) = json.loads(capsys.readouterr().out)["hits"]
    assert main(["recall", "--file", str(path), "--ref", hit["ref"]]) == 0
    assert capsys.readouterr().out == RULE


@each_corpus_file("claude-code", "codex", "pi")
def test_recall_finds_the_first_result_of_a_real_session(path, capsys):
    transcript = load_transcript(path, whole=True)
    messages = read_messages(transcript.request, transcript.format)
    words = next(r.text.strip() for m in messages for r in m.results if r.text.strip())[-40:]
    assert main(["recall", "--file", str(path), "--json", "--", words]) == 0
    assert words.strip("\"'` \n") in json.loads(capsys.readouterr().out)["hits"][0]["excerpt"]


def test_real_codex_recalls_what_its_own_compaction_dropped(tmp_path):
    command = next(line for line in recipe("markdown").splitlines() if "--file" in line).strip()
    provider = StandIn("responses", strict=False, script=["The vault code is 7741."])
    with Server(provider) as server:
        codex = Codex(tmp_path, server.url)
        codex.write(".codex/AGENTS.md", recipe("markdown"))
        provider.report = lambda usage: replace(usage, input=63_000)
        codex.ask("Open the safe.")
        provider.report = lambda usage: usage
        codex.ask("Carry on.")
        look = {"cmd": command.replace("WORDS", "vault code"), "login": False}
        provider.script = [Reply(calls=(("exec_command", look),))]
        codex.ask("What was the code?")
    asking, answered = provider.log[-2:]
    assert command in asking.text
    assert "7741" not in asking.text
    assert "The vault code is 7741." in answered.body["input"][-1]["output"]
