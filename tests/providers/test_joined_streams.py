"""Servers stream calls in ways of their own, and the served one is hidden in all of them."""

import json

import pytest

from foldline.providers import FORMATS
from foldline.providers.joiners import JOINERS

TOOL = "served"


def chunk(delta, finish=None):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(index, id=None, **function):
    return chunk({"tool_calls": [{"index": index, "id": id, "function": function}]})


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_chat_calls_are_told_apart_by_index_or_id_and_a_name_may_be_late(indexes):
    joiner, (first, second) = JOINERS["chat"](TOOL), indexes
    stream = [
        piece(first, "a", arguments=""),
        piece(first, name=TOOL, arguments='{"q":'),
        piece(first, name="", arguments="1}"),
        piece(second, "b", name="read", arguments="{}"),
        chunk({}, "tool_calls"),
    ]
    shown = [e for event in stream for e in joiner.shown(event)]
    assert shown == [chunk({}), piece(0, "b", name="read", arguments="{}")]
    (message,) = joiner.messages(joiner.assembled())
    calls = [(call.id, call.name, call.text) for call in FORMATS["chat"].read(message).calls]
    assert calls == [("a", TOOL, '{"q":1}'), ("b", "read", "{}")]


def test_chat_reasoning_is_put_together_with_its_signature():
    joiner, block = JOINERS["chat"](TOOL), {"type": "reasoning.text", "index": 0}
    for fields in ({"text": "Let me "}, {"text": "look."}, {"signature": "sig"}):
        event = chunk({"reasoning_details": [block | fields]})
        assert joiner.shown(event)[0] is event
    joiner.shown(chunk({}, "stop"))
    (message,) = joiner.messages(joiner.assembled())
    assert message["reasoning_details"] == [block | {"text": "Let me look.", "signature": "sig"}]


def test_a_response_does_not_repeat_the_tool_and_may_leave_its_items_out():
    joiner = JOINERS["responses"](TOOL)
    response = {"id": "r", "tools": [{"name": "read"}, {"name": TOOL}], "output": []}
    call = {"type": "function_call", "name": TOOL, "call_id": "a", "arguments": "{}"}
    stream = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": call},
        {"type": "response.completed", "response": response},
    ]
    shown = [e for event in stream for e in joiner.shown(event)]
    reply = joiner.assembled()
    assert joiner.messages(reply) == [call]
    assert TOOL not in json.dumps(shown + joiner.ending(joiner.joined([reply])))
