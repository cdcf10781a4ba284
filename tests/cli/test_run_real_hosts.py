"""Through `foldline run`, real hosts work to three times the window, and then go on without it."""

import json
import re
from itertools import pairwise

import pytest

from foldline.store import RECALL_TOOL, open_store
from tests.support.clouds import CloudServer
from tests.support.conversations import TASK, prose
from tests.support.hosts import ClaudeCode, Codex, GeminiCli, Host, OpenCode
from tests.support.provider import SUMMARY, StandIn
from tests.support.replies import Reply

pytestmark = pytest.mark.slow

WINDOW = 100_000
TURNS, FILES, FILE_TOKENS = 4, 26, 3_500
INSTRUCTION = "Every migration needs a rollback script."
DETAIL = "the hatch code is 48213"
RULES = [f"Never touch the table ledger_{turn}." for turn in range(TURNS)]


class UsualClaudeCode(ClaudeCode):
    instructions = "CLAUDE.md"

    def __init__(self, folder, url):
        super().__init__(folder, url)
        del self.env["DISABLE_AUTO_COMPACT"]
        settings = {"env": {"ANTHROPIC_BASE_URL": url}}
        self.config = self.write(".claude/settings.json", json.dumps(settings))

    def reading(self, path):
        return "Read", {"file_path": str(path)}


class UsualCodex(Codex):
    instructions = "AGENTS.md"

    def __init__(self, folder, url):
        super().__init__(folder, url)
        own_choice = re.sub(r"(?m)^model(_context_window)? = .*\n", "", self.config.read_text())
        self.config.write_text(own_choice)

    def reading(self, path):
        return "exec", f'text((await tools.exec_command({{cmd: "cat {path.name}"}})).output)'


class UsualOpenCode(OpenCode):
    instructions = "AGENTS.md"

    def reading(self, path):
        return "read", {"filePath": str(path)}


class UsualGeminiCli(GeminiCli):
    instructions = "GEMINI.md"

    def reading(self, path):
        return "read_file", {"file_path": path.name}


class UsualPi(Host):
    name, instructions = "pi", "AGENTS.md"

    def __init__(self, folder, url):
        super().__init__(folder)
        self.env["ANTHROPIC_API_KEY"] = "test"
        providers = {"providers": {"anthropic": {"baseUrl": url}}}
        self.config = self.write(".pi/agent/models.json", json.dumps(providers))

    def ask(self, prompt):
        return self.run("--offline", "--continue", "-p", prompt).stdout

    def reading(self, path):
        return "read", {"path": path.name}


def is_routing(body):
    """Gemini CLI first asks a small model which should answer, and may start with a reply there."""
    return "contents" in body and not body.get("tools")


def answering(steps):
    routing = json.dumps({"complexity_reasoning": "It is long.", "complexity_score": 90})
    return lambda body: routing if is_routing(body) else steps.pop(0)


def files_for(host, turn):
    paths = [host.workspace / f"{turn}-{n}.txt" for n in range(FILES)]
    for path in paths:
        path.write_text(re.sub(r"(.{80,}?) ", "\\1\n", prose(FILE_TOKENS, path.name)))
    if not turn:
        lines = paths[0].read_text().splitlines()
        paths[0].write_text("\n".join([*lines[:60], DETAIL, *lines[60:]]))
    return paths


def work(host, provider, turn, *options):
    paths = files_for(host, turn)
    steps = [*(Reply(calls=(host.reading(path),)) for path in paths), f"Part {turn} is read."]
    provider.script = answering(steps)
    prompt = f"{'Go on.' if turn else TASK} {RULES[turn]}"
    assert f"Part {turn} is read." in host.ask(prompt, *options)


def behind_foldline(kind, folder, url):
    host = kind(folder, url)
    host.through = ["foldline", "run", host.name, "--window", WINDOW, "--"]
    (host.workspace / host.instructions).write_text(INSTRUCTION)
    return host


def turns_of(provider):
    return [call for call in provider.main_calls if not is_routing(call.body)]


def assert_paid_once(provider, host):
    with open_store(host.env["FOLDLINE_STORE"]) as store:
        chains = [store.boundaries(one.id) for one in store.conversations()]
        last = max((chain[-1] for chain in chains), key=lambda boundary: boundary.created)
        # A summary may be in the store, for the next turn to use.
        waiting = [draft.boundary for draft in store.jobs.finished(last.conversation, last.id)]
    reports = [boundary.report for chain in (*chains, waiting) for boundary in chain]
    # A hand-back may compact the file once more, as by hand, which calls no model.
    folds = [r for r in reports if r.reason not in ("", "asked") and not r.interim]
    assert [report.method for report in folds] == ["model"] * len(provider.summary_calls)
    assert len(folds) >= 3
    assert min(shares := [call.cached_share for call in provider.summary_calls]) > 0.9, shares


@pytest.mark.parametrize(
    "kind",
    [UsualClaudeCode, UsualCodex, UsualOpenCode, UsualPi, UsualGeminiCli],
    ids=lambda k: k.name,
)
def test_a_host_works_to_three_times_its_window(tmp_path, kind):
    provider = StandIn(window=WINDOW, thinking=True)
    with CloudServer(provider) as server:
        host = behind_foldline(kind, tmp_path, server.url)
        settings, accounts = host.config.read_bytes(), ""
        for turn in range(TURNS):
            asked = len(turns_of(provider))
            work(host, provider, turn)
            accounts += host.last.stderr
            for call in turns_of(provider)[asked:]:
                sent = json.dumps(call.body)
                assert [t for t in (TASK, INSTRUCTION, *RULES[: turn + 1]) if t not in sent] == []
        calls = turns_of(provider)
        assert len(calls) == TURNS * (FILES + 1), "the host made a request of its own"
        grown = sum(max(b.tokens - a.tokens, 0) for a, b in pairwise(calls))
        assert calls[0].tokens + grown > 3 * WINDOW
        assert not any(call.failure for call in provider.log)
        assert_paid_once(provider, host)
        assert host.config.read_bytes() == settings and "took out" in accounts

        provider.script = answering(
            [Reply(calls=((RECALL_TOOL, {"query": "hatch code"}),)), "Found."]
        )
        assert "Found." in host.ask("What did you read first?")
        assert len(turns_of(provider)) == len(calls) + 2
        assert [DETAIL in call.text for call in turns_of(provider)[-2:]] == [False, True]

        host.through, provider.script = (), answering(["On my own."])
        assert "On my own." in host.ask("Go on.")
    alone = json.dumps(turns_of(provider)[-1].body)
    assert all(text in alone for text in (TASK, INSTRUCTION, SUMMARY, *RULES))
    assert kind is UsualClaudeCode or alone.count(INSTRUCTION) == 1
    assert alone.count("What did we do so far?") == (kind is UsualOpenCode)
    # Reasoning that was signed beside the recall tool is refused once, and Claude Code drops it.
    refused = [call for call in provider.log if call.failure and not is_routing(call.body)]
    assert not provider.overflows and len(refused) <= (kind is UsualClaudeCode)


def test_opencodes_plan_mode_costs_no_summary(tmp_path):
    provider = StandIn(window=WINDOW)
    with CloudServer(provider) as server:
        host = behind_foldline(UsualOpenCode, tmp_path, server.url)
        for turn in range(2):
            work(host, provider, turn, "--agent", "plan")
    assert {call.text.count("# Plan Mode - System Reminder") for call in turns_of(provider)} == {1}
    assert_paid_once(provider, host)
    with open_store(host.env["FOLDLINE_STORE"]) as store:
        assert len(store.conversations()) == 1


def test_claude_code_resumes_a_copy_as_compact_says(tmp_path):
    provider = StandIn()
    with CloudServer(provider) as server:
        host = UsualClaudeCode(tmp_path, server.url)
        provider.script = [prose(3_000)]
        host.ask(TASK)
        host.ask("Go on.")
        shorten = ["compact", "last", "--budget", 1_500, "-o", "copy.jsonl"]
        advice = host.run(*shorten, program="foldline").stdout.partition("To resume it: ")[2]
        host.run(*advice.split()[1:], "-p", "And now?")
    assert "<foldline-brief" in provider.main_calls[-1].text


def test_gemini_cli_keeps_its_first_message_after_a_run_that_did_not_compact(tmp_path):
    provider = StandIn()
    with CloudServer(provider) as server:
        host = UsualGeminiCli(tmp_path, server.url)
        host.through = ["foldline", "run", "gemini", "--threshold", 400_000, "--"]
        work(host, provider, 0)
        assert "no compaction" in host.last.stderr and DETAIL in turns_of(provider)[-1].text
        host.through, provider.script = (), answering(["On my own."])
        host.ask("Go on.")
    assert turns_of(provider)[-1].text.count(TASK) == 1


def test_gemini_cli_masks_no_result(tmp_path):
    provider = StandIn()
    with CloudServer(provider) as server:
        host = UsualGeminiCli(tmp_path, server.url)
        host.through = ["foldline", "run", "gemini", "--threshold", 400_000, "--"]
        calls = tuple(map(host.reading, files_for(host, 0) + files_for(host, 1)))
        provider.script = answering([Reply(calls=calls), Reply(calls=calls[1:2]), "Read."])
        host.ask(TASK)
    assert DETAIL in turns_of(provider)[-1].text
