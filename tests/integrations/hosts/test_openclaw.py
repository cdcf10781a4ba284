"""Real OpenClaw alone, with foldline as its compaction provider, and the installer."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from foldline.integrations.hosts.installer import PLUGINS
from tests.integrations.hosts.chats import (
    foldline,
    gateway,
    install,
    openclaw_with_gateway,
    plug_in,
    write_small_plugin,
)
from tests.integrations.hosts.script import (
    FACT,
    ORDERS,
    RECALL,
    RULES,
    Model,
    Outcome,
    faithful,
    junk,
    play,
)
from tests.support.conversations import prose
from tests.support.server import Server

pytestmark = pytest.mark.slow

CONDUCT, SECRET = "Sign every message as Otter.", "The safe opens with 31-41-59."


@contextmanager
def serving(folder, *, installed=True, **settings):
    model = Model()
    with Server(model.provider) as server:
        host = openclaw_with_gateway(folder, server.url, **settings)
        files = {"orders.txt": ORDERS, "AGENTS.md": CONDUCT, "MEMORY.md": SECRET}
        for name, text in files.items():
            (host.workspace / name).write_text(text)
        if installed:
            plug_in(host, engine=False)
        with gateway(host) as chat:
            yield SimpleNamespace(host=host, model=model, chat=chat, url=server.url)


class TestWithoutFoldline:
    @pytest.fixture(scope="class")
    @classmethod
    def live(cls, tmp_path_factory):
        with serving(tmp_path_factory.mktemp("openclaw"), installed=False) as live:
            yield live

    def test_installing_into_the_running_gateway_frees_a_chat_that_junk_has_blocked(self, live):
        live.model.summarizer = junk
        chat = live.chat("blocked")
        assert play(chat, live.model, live.host.workspace).lost_turns
        install(live.host)
        assert chat.say("Go on.")
        assert all(rule in live.model.last.text for rule in RULES)


class TestWithDefaultSettings:
    @pytest.fixture(scope="class")
    @classmethod
    def live(cls, tmp_path_factory):
        with serving(tmp_path_factory.mktemp("openclaw")) as live:
            yield live

    @pytest.mark.parametrize("summarizer", [faithful, junk])
    def test_rules_turns_and_tool_results_outlast_six_compactions(self, live, summarizer):
        model = live.model
        model.summarizer = summarizer
        outcome = play(live.chat(summarizer.__name__), model, live.host.workspace)
        assert outcome == Outcome([7] * 6, recalled=True, focused=True)
        assert ("one step a turn" in model.opening) == (summarizer is faithful)
        assert "JUNK" not in model.opening
        assert [model.last.text.count(text) for text in (CONDUCT, SECRET)] == [1, 1]
        assert "foldline-recall" in model.last.text, "the skill is listed"


class TestWithOtherSettings:
    """No workspace files in the prompt, a short tail, little time, and a second agent."""

    @pytest.fixture(scope="class")
    @classmethod
    def live(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("openclaw")
        compaction = {"keepRecentTokens": 500, "timeoutSeconds": 40}
        other = {"workspace": str(folder / "other"), "model": "test/other"}
        with serving(
            folder,
            defaults={"contextInjection": "never", "compaction": compaction},
            agents={
                "entries": {
                    "main": {"default": True, "workspace": str(folder / "workspace")},
                    "other": other,
                }
            },
            tools={"allow": ["read"]},
        ) as live:
            yield live

    @pytest.fixture(autouse=True)
    def good_summaries(self, live):
        live.model.summarizer = faithful

    def test_a_chat_recalls_its_own_text_and_no_other_chat_does(self, live):
        model, owner, other = live.model, live.chat("owner"), live.chat("other")
        model.use(owner, "read", path="orders.txt")
        other.say(owner.compact()["summary"].replace(FACT, ""))
        assert FACT in model.use(owner, RECALL, query="order 58213")
        for _before_and_after_its_own_compaction in range(2):
            assert FACT not in model.use(other, RECALL, query="order 58213", sessionKey=owner.key)
            other.compact()
        owner.reset()
        assert FACT not in model.use(owner, RECALL, query="order 58213")

    def test_each_of_several_chats_at_once_gets_only_the_files_and_model_that_are_its(self, live):
        chats = [live.chat("private"), live.chat("webchat:group:club"), live.chat("x", "other")]
        for chat in chats:
            chat.say(f"This is {chat.key}.")
            chat.say("Go on.")
        live.model.summarizer = lambda body: replace(faithful(body), delay=3)
        with ThreadPoolExecutor() as pool:
            briefs = [result["summary"] for result in pool.map(lambda c: c.compact(), chats)]
        carried = [(CONDUCT in brief, SECRET in brief) for brief in briefs]
        assert carried == [(True, True), (True, False), (False, False)]
        asked = [call for call in live.model.summary_requests if chats[2].key in call.text]
        assert {call.body["model"] for call in asked} == {"other"}

    def test_a_summariser_that_hangs_is_given_up_before_openclaw_gives_up(self, live):
        chat = live.chat("hang")
        chat.say(RULES[0])
        chat.say("Go on.")
        live.model.summarizer = lambda body: replace(faithful(body), delay=120)
        brief = chat.compact()["summary"]
        assert RULES[0] in brief
        assert brief.startswith("<foldline-brief")
        assert live.model.summary_requests[-1].delay == 120

    def test_a_tool_loop_that_overflows_goes_on_with_its_rule(self, live, monkeypatch):
        model, chat = live.model, live.chat("loop")
        chat.say(RULES[0])
        monkeypatch.setattr(model.provider, "window", model.last.tokens + 12_000)
        model.calls = [("read", {"path": "orders.txt", "limit": 900 + n}) for n in range(8)]
        assert chat.say(f"Read the orders again and again. {RULES[1]}")
        assert model.provider.overflows
        assert all(text in model.opening for text in ("<foldline-brief", RULES[0], SECRET))
        assert RULES[1] in model.last.text

    def test_openclaw_compacts_by_itself_when_foldline_fails(self, live):
        chat = live.chat("broken")
        chat.say(RULES[0])
        settings = live.host.write(".config/foldline/config.toml", "This is not TOML.")
        try:
            summary = chat.compact()["summary"]
        finally:
            settings.unlink()
        assert "## Constraints/Rules" in summary
        assert "<foldline-brief" not in summary
        assert chat.say("Go on.")

    @pytest.mark.parametrize("calls", [0, 12])
    def test_a_full_brief_is_stored_whole_beside_what_openclaw_appends(self, live, calls):
        chat = live.chat(f"full{calls}")
        for turn in range(8):
            names = ("orders.txt", f"missing/{turn}/{'long-name-' * 12}.txt")
            live.model.calls = [("read", {"path": names[n % 2]}) for n in range(calls * (turn > 6))]
            chat.say(f"{prose(600, turn)}\n{'🙂' * 200}\n{RULES[turn % 7]}")
        summary = chat.compact()["summary"]
        assert 12_000 < len(summary.encode("utf-16-le")) // 2 <= 16_000
        assert "</foldline-brief>" in summary
        assert all(rule in summary for rule in RULES)


def install_an_engine_that_openclaw_passes_over(host, folder):
    """As it would after a change to its contract."""
    engine = shutil.copytree(PLUGINS, folder) / "openclaw/engine.js"
    engine.write_text(engine.read_text().replace("atomic-idempotent-v1", "atomic-idempotent-v0"))
    code = (
        "import sys, foldline.cli, foldline.integrations.hosts.installer as installer\n"
        f"installer.PLUGINS = installer.Path({str(folder)!r})\n"
        "sys.exit(foldline.cli.main())"
    )
    command = ["-c", code, "install", "openclaw", "--yes"]
    return host.run(*command, program=sys.executable, check=False, timeout=900)


def test_installing_tries_the_engine_keeps_other_settings_and_can_be_repeated_and_undone(tmp_path):
    with Server() as server:
        compaction = {"provider": "another", "keepRecentTokens": 9_000}
        plugins = {"entries": {"browser": {"enabled": False}}}
        host = openclaw_with_gateway(
            tmp_path, server.url, {"compaction": compaction}, plugins=plugins
        )

    def settings():
        config = json.loads(host.config.read_text())
        return {key: config[key] for key in ("agents", "tools", "models", "gateway", "plugins")}

    before = settings()
    unanswered = foldline(host, "install", "openclaw", check=False)
    assert (unanswered.returncode, settings()) == (1, before)
    assert 'compaction.provider: "foldline"' in unanswered.stdout
    failed = install_an_engine_that_openclaw_passes_over(host, tmp_path / "plugins")
    assert (failed.returncode, "did not run it as the context engine" in failed.stderr) == (1, True)
    assert "contextEngine" not in settings()["plugins"]["slots"]
    install(host)
    once = settings()
    assert once["agents"]["defaults"]["compaction"] == {**compaction, "provider": "foldline"}
    assert once["plugins"]["slots"]["contextEngine"] == "foldline"
    install(host)
    assert settings() == once
    foldline(host, "install", "openclaw", "--remove", "--yes")
    assert settings() == before
    assert not (host.home / ".openclaw/extensions/foldline").exists()
    assert "not installed" in foldline(host, "install", "openclaw", "--remove").stdout


def test_another_context_engine_stays_selected(tmp_path):
    other = write_small_plugin(
        tmp_path / "other", "export default () => {};", kind="context-engine"
    )
    plugins = {**other, "slots": {"contextEngine": "other"}}
    with Server() as server:
        host = openclaw_with_gateway(tmp_path, server.url, plugins=plugins)
    assert "other stays selected" in install(host).stderr
    config = json.loads(host.config.read_text())
    assert config["plugins"]["slots"]["contextEngine"] == "other"
    assert config["plugins"]["entries"]["other"] == {"enabled": True}
    assert config["agents"]["defaults"]["compaction"]["provider"] == "foldline"


def test_a_plugin_that_openclaw_does_not_load_is_reported(tmp_path):
    with Server() as server:
        host = openclaw_with_gateway(tmp_path, server.url, plugins={"enabled": False})
    ended = foldline(host, "install", "openclaw", "--yes", check=False)
    assert ended.returncode == 1
    assert "does not load the plugin" in ended.stderr
