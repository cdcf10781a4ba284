"""Runs the examples of docs/frameworks.md as they stand."""

import asyncio
import re

import pytest

from tests.integrations.frameworks.loops import REASON
from tests.support.conversations import prose
from tests.support.corpus import CHECKOUT
from tests.support.provider import SUMMARY, StandIn
from tests.support.replies import Reply
from tests.support.server import Server

PAGE = (CHECKOUT / "docs" / "frameworks.md").read_text()
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n(?:(?!^#).)*?```python\n(.*?)```", PAGE, re.M | re.S))
NEEDS = {
    "LangChain": "langchain_openai",
    "deepagents": "deepagents",
    "pydantic-ai": "pydantic_ai",
    "OpenAI Agents SDK": "agents",
}


def test_no_example_is_left_out():
    assert EXAMPLES.keys() == {"The tool in these examples", *NEEDS}
    assert len(EXAMPLES) == PAGE.count("```python")


@pytest.mark.parametrize("heading", NEEDS)
def test_an_example_reads_three_times_what_the_model_takes(heading, monkeypatch, tmp_path):
    pytest.importorskip(NEEDS[heading], reason=REASON)
    (tmp_path / "notes.txt").write_text(prose(3_000))
    script = [*[Reply(calls=(("read", {"path": "notes.txt"}),))] * 12, "Done."]
    with Server(StandIn(window=12_000, script=script)) as server, asyncio.Runner() as runner:
        runner.get_loop()  # for `run_sync`
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        names = {}
        exec(EXAMPLES["The tool in these examples"] + EXAMPLES[heading], names)
    assert names["answer"] == "Done."
    assert not server.provider.invalid
    assert SUMMARY in server.provider.main_calls[-1].text


def test_the_agents_sdk_recalls_its_first_result_after_three_compactions(monkeypatch, tmp_path):
    pytest.importorskip("agents", reason=REASON)
    secret = "The gateway's port is 48213."
    (tmp_path / "first.txt").write_text(f"{prose(1_500, 1)}\n{secret}\n{prose(1_500, 2)}")
    (tmp_path / "notes.txt").write_text(prose(3_000))
    reads = [Reply(calls=(("read", {"path": f"{n}.txt"}),)) for n in ["first", *["notes"] * 12]]
    script = [*reads, Reply(calls=(("foldline_recall", {"query": "gateway's port"}),)), "Done."]
    with Server(StandIn(window=12_000, script=script)) as server, asyncio.Runner() as runner:
        runner.get_loop()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        names = {}
        exec(EXAMPLES["The tool in these examples"] + EXAMPLES["OpenAI Agents SDK"], names)
    assert names["answer"] == "Done." and not server.provider.invalid
    assert len(server.provider.summary_calls) >= 3
    assert secret in server.provider.main_calls[-1].body["input"][-1]["output"]
