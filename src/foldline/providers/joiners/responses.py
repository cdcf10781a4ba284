"""Joins replies of OpenAI Responses."""

from collections.abc import Sequence
from typing import Any

from foldline.messages.message import Call, Json, Opaque, Part
from foldline.messages.values import as_blocks, as_object, without
from foldline.providers.joiners.base import Joiner, total_usage


class ResponsesJoiner(Joiner):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._items: list[Json] = []
        self._response: Json | None = None
        self._places: dict[Any, int | None] = {}
        """The index that the client knows each of this response's items by."""
        self._shown_items = self._shown_events = 0
        self._id: Any = None

    @staticmethod
    def allows(request: Json) -> bool:
        """A stored prompt may hold tools, which a list in the request would replace."""
        choice = request.get("tool_choice")
        forced = as_object(choice).get("mode", choice) == "required"
        return not (forced or request.get("background") or request.get("prompt"))

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": c.id, "output": t} for c, t in answers]

    def messages(self, reply: Json) -> list[Json]:
        """Reasoning that is neither stored nor spelled out cannot go back, nor ids tied to it."""
        items = as_blocks(reply.get("output"))
        lost = [i for i in items if i.get("type") == "reasoning" and not _has_reasoning(i)]
        if lost and reply.get("store") is False:
            return [without(item, "id") for item in items if item not in lost]
        return items

    def is_whole(self, reply: Json) -> bool:
        return reply.get("status") in (None, "completed")

    def awaits_answer(self, part: Part) -> bool:
        asks = isinstance(part, Opaque) and part.kind == "mcp_approval_request"
        return asks or super().awaits_answer(part)

    def joined(self, replies: Sequence[Json]) -> Json:
        items = [item for reply in replies for item in as_blocks(reply.get("output"))]
        output = [item for item in items if not self._is_served(item)]
        last = self._without_tool(replies[-1])
        if len(output) == len(items):
            return last
        usage = total_usage(replies, "output_tokens", "output_tokens_details")
        asked = {key: replies[0][key] for key in ("tool_choice",) if key in replies[0]}
        return {**last, **asked, "output": output, "usage": usage or None}

    def shown(self, event: Json) -> list[Json]:
        kind, index = event.get("type"), event.get("output_index")
        item, response = as_object(event.get("item")), as_object(event.get("response"))
        self._id = self._id or response.get("id")
        if item and index not in self._places:
            self._places[index] = None if self._is_served(item) else self._shown_items
            self._shown_items += not self._is_served(item)
        self.called |= any(map(self._is_served, [item, *as_blocks(response.get("output"))]))
        if kind == "response.output_item.done":
            self._items.append(item)
        if kind in ("response.completed", "response.incomplete") and self.called:
            self._response = response
            return []
        if self.called and index in self._places:
            if self._places[index] is None:
                return []
            event = {**event, "output_index": self._places[index]}
        named = {**response, "id": self._id} if response and self.called else response
        if (cleaned := self.joined([named])) is not response:
            event = {**event, "response": cleaned}
        return [self._numbered(event)]

    def assembled(self) -> Json | None:
        """Some servers leave the items out of their last event."""
        response, items = self._response, self._items
        self._response, self._items, self._places = None, [], {}
        return response and {**response, "output": items or response.get("output")}

    def ending(self, joined: Json) -> list[Json]:
        kind = "response.completed" if self.is_whole(joined) else "response.incomplete"
        return [self._numbered({"type": kind, "response": {**joined, "id": self._id}})]

    def _numbered(self, event: Json) -> Json:
        self._shown_events += 1
        return {**event, "sequence_number": self._shown_events - 1} if self.called else event

    def _without_tool(self, response: Json) -> Json:
        """A response repeats the tools of its request."""
        tools = as_blocks(response.get("tools"))
        others = [tool for tool in tools if tool.get("name") != self.tool]
        return response if len(others) == len(tools) else {**response, "tools": others}

    def _is_served(self, item: Json) -> bool:
        return item.get("type") == "function_call" and item.get("name") == self.tool


def _has_reasoning(item: Json) -> bool:
    return bool(item.get("encrypted_content") or item.get("content"))
