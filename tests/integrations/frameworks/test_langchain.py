import asyncio
import copy
import random
import tracemalloc

import pytest

from tests.integrations.frameworks.loops import REASON, langchain_agent
from tests.support.conversations import png, prose

pytest.importorskip("langchain", reason=REASON)

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from foldline import Exchange
from foldline.integrations.langchain import FoldlineMiddleware


class Recorder(BaseChatModel):
    """Refuses more than `most` characters, in words that no provider uses."""

    most: int = 10**9
    requests: list = []  # noqa: RUF012 - pydantic copies it

    _llm_type = "recorder"

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, *args, **kwargs):
        if sum(len(message.text) for message in messages) > self.most:
            raise ContextOverflowError("zu viel")
        self.requests.append(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(prose(60)))])


def history(turns):
    return [
        message
        for n in range(turns)
        for message in (HumanMessage(f"Question {n}?"), AIMessage(prose(300, n)))
    ]


@pytest.mark.parametrize(
    ("result", "line"),
    [
        ("User rejected the tool call for `write_file` with reason: Ask Ana.", "refused: Ask Ana."),
        ("Updated schema required.", "failed: Updated schema required."),
    ],
)
def test_a_rejected_or_failed_call_changed_nothing_and_keeps_its_reason(result, line):
    start = [
        HumanMessage("Raise the prices."),
        AIMessage("", tool_calls=[{"id": "c1", "name": "write_file", "args": {"path": "a.csv"}}]),
        ToolMessage(result, tool_call_id="c1", status="error"),
        AIMessage("I will not."),
    ]
    model = Recorder()
    messages = [*start, *history(120), HumanMessage("Go on.")]
    langchain_agent(model, window=32_000, background=False).invoke({"messages": messages})
    sent = "".join(message.text for message in model.requests[-1])
    assert f"- edit a.csv → {line}" in sent and "changed:" not in sent


def test_kept_messages_reach_the_model_as_the_same_objects():
    image = {"type": "image", "base64": png(), "mime_type": "image/png"}
    newest = [
        HumanMessage([{"type": "text", "text": "And this?"}, image, {"type": "novel", "x": 1}]),
        AIMessage("", tool_calls=[{"id": "c1", "name": "page", "args": {"number": 1}}]),
        ToolMessage("A heron.", tool_call_id="c1", artifact=object()),
    ]
    model = Recorder()
    langchain_agent(model, window=32_000, background=False).invoke(
        {"messages": [*history(120), *newest]}
    )
    sent = model.requests[-1]
    assert len(sent) < 120
    assert list(map(id, sent[-3:])) == list(map(id, newest))


def test_a_clipped_result_keeps_its_other_fields():
    call = AIMessage("", tool_calls=[{"id": "c1", "name": "page", "args": {"number": 1}}])
    result = ToolMessage(prose(20_000), tool_call_id="c1", status="error", name="page")
    model = Recorder()
    langchain_agent(model, window=8_000, background=False).invoke(
        {"messages": ["Go.", call, result]}
    )
    sent = model.requests[-1][-1]
    assert len(sent.text) < len(result.text) / 2
    assert (sent.tool_call_id, sent.status, sent.name) == ("c1", "error", "page")


def test_langchains_overflow_error_counts_whatever_its_words():
    model = Recorder(most=20_000)
    langchain_agent(model).invoke({"messages": [*history(30), "Go on."]})
    assert model.requests[-1][-1].text == "Go on."


def test_an_overflow_that_nothing_mends_is_raised_as_it_was():
    with pytest.raises(ContextOverflowError, match="zu viel"):
        langchain_agent(Recorder(most=1)).invoke({"messages": ["Hello."]})


def test_a_new_middleware_on_the_same_store_sends_the_same_start():
    model, messages = Recorder(), [*history(30), "Go on."]
    state = langchain_agent(model, window=8_000, background=False).invoke({"messages": messages})
    before, calls = model.requests[-1], len(model.requests)
    agent = langchain_agent(model, window=8_000)
    asyncio.run(agent.ainvoke({"messages": [*state["messages"], "And on."]}))
    [after] = model.requests[calls:]
    assert after[: len(before)] == before


def test_the_brief_says_that_a_call_failed():
    call = AIMessage("", tool_calls=[{"id": "c1", "name": "page", "args": {"number": 1}}])
    result = ToolMessage("Shut.", tool_call_id="c1", status="error")
    model = Recorder()
    agent = langchain_agent(model, window=8_000, background=False)
    agent.invoke({"messages": ["Go.", call, result, *history(60)[1:], "Go on."]})
    assert "failed: Shut." in str(model.requests[-1][:2])


def mirroring():
    """A function that gives what one middleware shows its compactor of a history."""
    middleware, shown = FoldlineMiddleware(), []

    def exchange(body, forward, **facts):
        shown.append(body["messages"])
        return Exchange(ModelResponse(result=[]), lambda usage: None)

    def mirror(messages):
        middleware.wrap_model_call(ModelRequest(model=Recorder(), messages=messages), None)
        return shown.pop()

    middleware.compactor.exchange = exchange
    return mirror


def test_a_history_is_read_as_it_now_is_whatever_was_edited_in_place():
    def round_(n):
        call = {"id": f"c{n}", "name": "page", "args": {"numbers": [n]}}
        reply = AIMessage([{"type": "text", "text": "Reading."}], tool_calls=[call])
        return [reply, ToolMessage("A heron.", tool_call_id=f"c{n}")]

    edits = [
        lambda at: messages.extend(round_(len(messages))),
        lambda at: messages.__setitem__(slice(at + 2, None), []),
        lambda at: messages[at].content[0].update(text=str(chance.random())),
        lambda at: messages[at].tool_calls[0]["args"]["numbers"].append(7),
        lambda at: messages[at].invalid_tool_calls.append({"id": "x", "name": "n", "args": "{"}),
        lambda at: setattr(messages[at + 1], "content", str(chance.random())),
        lambda at: setattr(messages[at + 1], "tool_call_id", str(chance.random())),
        lambda at: setattr(messages[at + 1], "status", chance.choice(["error", "success"])),
    ]
    chance, mirror, messages = random.Random(0), mirroring(), [HumanMessage("Go."), *round_(0)]
    for _ in range(150):
        before = copy.deepcopy(messages)
        chance.choice(edits + edits[:1])(chance.randrange(1, len(messages), 2))
        for history_ in (before, messages):
            assert mirror(history_) == mirroring()(history_)


def test_the_middleware_holds_a_bounded_amount_of_the_histories_that_it_has_seen():
    mirror = mirroring()
    tracemalloc.start()
    for number in range(100):
        mirror([HumanMessage(f"{number:<1000000}")])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 40e6


def test_the_brief_names_who_spoke():
    model = Recorder()
    messages = [HumanMessage("I eat no pork.", name="Ana"), AIMessage("Noted."), *history(120)]
    agent = langchain_agent(model, window=32_000, background=False)
    agent.invoke({"messages": [*messages, HumanMessage("Go on.")]})
    assert "(by=Ana) I eat no pork." in model.requests[-1][1].text
