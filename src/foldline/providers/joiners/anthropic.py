"""Joins replies of Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from foldline.messages.message import Call, Json
from foldline.messages.values import as_blocks, as_object, as_text, snapshot, without
from foldline.providers.joiners.base import Joiner, total_usage
from foldline.providers.parts import read_call


class AnthropicJoiner(Joiner):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._events: list[Json] = []
        self._places: dict[Any, int | None] = {}
        """The index that the client knows each of this reply's blocks by."""
        self._blocks = 0
        self._delta: Json = {}

    @staticmethod
    def allows(request: Json) -> bool:
        return as_object(request.get("tool_choice")).get("type") != "any"

    @staticmethod
    def without_calls(request: Json) -> Json:
        return {**request, "tool_choice": {"type": "none"}}

    def continued(self, sent: list[Json], added: list[Json]) -> list[Json]:
        """The caller's last breakpoint moves to the end, since a fifth would be an error."""
        marked = [at for at, raw in enumerate(sent) if _is_marked(raw)][-1:]
        if not marked:
            return sent + added
        messages, at = sent + added, marked[0]
        raw, last = snapshot(messages[at]), snapshot(messages[-1])
        block = [b for b in raw["content"] if as_object(b).get("cache_control")][-1]
        last["content"][-1]["cache_control"] = block.pop("cache_control")
        messages[at], messages[-1] = raw, last
        return messages

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        blocks = [{"type": "tool_result", "tool_use_id": c.id, "content": t} for c, t in answers]
        return [{"role": "user", "content": blocks}]

    def messages(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": as_blocks(reply.get("content"))}]

    def is_whole(self, reply: Json) -> bool:
        return reply.get("stop_reason") in ("tool_use", "end_turn")

    def joined(self, replies: Sequence[Json]) -> Json:
        blocks = [block for reply in replies for block in as_blocks(reply.get("content"))]
        content = [block for block in blocks if not self._is_served(block)]
        if len(content) == len(blocks):
            return replies[-1]
        usage = total_usage(replies, "output_tokens", "output_tokens_details", "server_tool_use")
        joined = {**replies[-1], "content": content, "usage": usage}
        calls = any(block.get("type") == "tool_use" for block in content)
        if joined.get("stop_reason") == "tool_use" and not calls:
            joined["stop_reason"] = "end_turn"
        return joined

    def shown(self, event: Json) -> list[Json]:
        kind, index = event.get("type"), event.get("index")
        self._events.append(event)
        if kind in ("message_start", "message_delta", "message_stop"):
            return [] if self.called else [event]
        if kind == "content_block_start":
            served = self._is_served(as_object(event.get("content_block")))
            self._places[index] = None if served else self._blocks
            self._blocks += not served
            self.called |= served
        if not self.called or index not in self._places:
            return [event]
        return [] if (place := self._places[index]) is None else [{**event, "index": place}]

    def assembled(self) -> Json | None:
        reply: Json = {}
        blocks: dict[Any, Json] = {}
        for event in self._events:
            kind, delta = event.get("type"), as_object(event.get("delta"))
            if kind == "message_start":
                reply = dict(as_object(event.get("message")))
            elif kind == "content_block_start":
                blocks[event.get("index")] = dict(as_object(event.get("content_block")))
            elif kind == "content_block_delta":
                _extend(blocks.get(event.get("index"), {}), delta)
            elif kind == "message_delta":
                counts = {k: n for k, n in as_object(event.get("usage")).items() if n is not None}
                reply |= {**delta, "usage": as_object(reply.get("usage")) | counts}
                self._delta = event
        self._events, self._places = [], {}
        content = list(map(_with_input, blocks.values()))
        return {**reply, "content": content} if reply.get("stop_reason") else None

    def ending(self, joined: Json) -> list[Json]:
        delta = {**self._delta["delta"], "stop_reason": joined["stop_reason"]}
        return [{**self._delta, "delta": delta, "usage": joined["usage"]}, {"type": "message_stop"}]

    def _is_served(self, block: Json) -> bool:
        return block.get("type") == "tool_use" and block.get("name") == self.tool


def _is_marked(raw: Json) -> bool:
    return any(block.get("cache_control") for block in as_blocks(snapshot(raw).get("content")))


def _extend(block: Json, delta: Json) -> None:
    for key, piece in without(delta, "type").items():
        if key == "citation":
            block["citations"] = [*(block.get("citations") or ()), piece]
        else:
            block[key] = as_text(block.get(key)) + piece if isinstance(piece, str) else piece


def _with_input(block: Json) -> Json:
    if written := block.pop("partial_json", ""):
        block["input"] = read_call("", "", written).arguments
    return block
