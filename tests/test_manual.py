"""The manual's examples run as they stand, its links lead somewhere, and it lists every option."""

import json
import re
import shlex
import shutil
import tomllib
from dataclasses import fields
from functools import wraps
from glob import glob
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest

import foldline
from foldline.cli import main
from tests.support.conversations import long_session
from tests.support.corpus import CHECKOUT
from tests.support.provider import StandIn
from tests.support.server import Server

PAGES = {page.name: page for page in [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]}
TESTED_WITH_THEIR_FRAMEWORKS = {"frameworks.md"}

ONLY_PARSED = {
    "run": "run",
    "serve": "serve",
    "install": "hosts",
    "hook": "hosts",
    "mcp": "archive",
}
"""The commands that need a host or never end, each with its module."""


def examples(name, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text("utf-8"), re.M | re.S)


def commands(name):
    """Those in shell and JSON examples, and those in the text that have real arguments."""
    shell = "".join(examples(name, "sh")).replace("\\\n", " ").splitlines()
    spans = re.findall(r"`((?:[^`\n]+\| )?foldline \w+ [^`\n]+)`", PAGES[name].read_text("utf-8"))
    lines = shell + [span for span in spans if not re.search(r" \[?[A-Z]+\b", span)]

    def note_command(setting):
        lines.append(" ".join([setting.get("command", ""), *setting.get("args", ())]))

    for example in examples(name, "json"):
        json.loads(example, object_hook=note_command)
    split = (shlex.split(line, comments=True) for line in lines)
    return [shlex.join(words) for words in split if "foldline" in words]


@pytest.fixture
def server():
    with Server(StandIn()) as server:
        yield server
    assert not server.provider.invalid


@pytest.fixture
def reader(monkeypatch, tmp_path, server):
    """The names and files that the examples take a reader to have."""
    request = (
        long_session("chat", 9_000).user("The upload ended in ECONNRESET.").work(6_000).request
    )
    (tmp_path / "session.jsonl").write_text("\n".join(map(json.dumps, request["messages"])))
    (tmp_path / "sessions").mkdir()
    (tmp_path / "sessions" / "one.jsonl").write_text(json.dumps({**request, "model": "gpt-5"}))
    (tmp_path / "examples").mkdir()
    shutil.copy(CHECKOUT / "examples" / "conversation.json", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    with foldline.Compactor() as compactor:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
        with foldline.Compactor(store=foldline.store.default_location(), tenant="alice") as earlier:
            earlier.compact(request)
        function = SimpleNamespace(name=foldline.RECALL_TOOL, arguments='{"query": "ECONNRESET"}')
        yield {
            "foldline": foldline,
            "request": request,
            "model": request["model"],
            "messages": request["messages"],
            "compactor": compactor,
            "result": compactor.compact(request),
            "send": server.provider,
            "call": SimpleNamespace(function=function),
        }


@pytest.mark.parametrize(
    "name", sorted(filter(examples, PAGES.keys() - TESTED_WITH_THEIR_FRAMEWORKS))
)
def test_the_python_examples_run(name, reader):
    for example in examples(name):
        exec(example, reader)
    for test in [value for key, value in reader.items() if key.startswith("test_")]:
        test()


@pytest.mark.parametrize("line", sorted({line for name in PAGES for line in commands(name)}))
def test_the_commands_run(line, reader, server, monkeypatch):
    compactor, conversation = reader["compactor"], reader["result"].report.conversation
    ref = compactor.recall("ECONNRESET", conversation=conversation).hits[0].ref
    line = re.sub(r"\b[0-9a-f]{16}\.\d\b", ref, line)
    words = shlex.split(re.sub(r"(?<=--summarizer-url )\S+", f"{server.url}/v1", line))
    start = words.index("foldline")
    for variable in (word for word in words[:start] if "=" in word):
        monkeypatch.setenv(*variable.split("=", 1))
    arguments = [found for word in words[start + 1 :] for found in glob(word) or [word]]
    if module := ONLY_PARSED.get(arguments[0]):
        command = f"foldline.cli.{module}.{arguments[0]}"
        monkeypatch.setattr(command, wraps(resolve_name(command))(lambda *_, **__: 0))
    with open("session.jsonl") as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert main(arguments) == 0
    assert bool(server.provider.summary_calls) == ("--summarizer-url" in arguments)


@pytest.mark.parametrize("name", sorted(name for name in PAGES if examples(name, "toml")))
def test_the_toml_examples_parse(name):
    assert all(map(tomllib.loads, examples(name, "toml")))


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_to_a_file_and_a_heading(name):
    page = PAGES[name]
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_every_option_is_described():
    manual = PAGES["library.md"].read_text("utf-8")
    assert [
        f.name for f in fields(foldline.Options) if not re.search(rf"\b{f.name}[`=]", manual)
    ] == []


def test_the_manual_stays_short():
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES.values()) <= 14_000
