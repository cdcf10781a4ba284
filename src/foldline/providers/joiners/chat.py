"""Joins replies of Chat Completions."""

from collections.abc import Sequence

from foldline.messages.message import Call, Json
from foldline.messages.values import as_blocks, as_object, as_text, without
from foldline.providers.chat import ENDINGS, REASONING_KEYS, choice_in, message_in
from foldline.providers.joiners.base import Joiner, total_usage

_STREAMED = (
    *REASONING_KEYS,
    "content",
    "refusal",
    "arguments",
    "input",
    "text",
    "summary",
    "thinking",
)
"""Strings that come in pieces. Any other is whole each time."""


class _StreamedCall:
    def __init__(self) -> None:
        self.whole: Json = {}
        self.held: list[Json] = []
        """Its pieces, until its name has come."""
        self.place: int | None = None


class ChatJoiner(Joiner):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._first: Json = {}
        self._reply: Json = {}
        self._message: Json = {}
        self._calls: list[_StreamedCall] = []
        self._finish = self._gap = ""
        self._is_later = False

    @staticmethod
    def allows(request: Json) -> bool:
        choice = request.get("tool_choice")
        mode = as_object(as_object(choice).get("allowed_tools")).get("mode", choice)
        return (
            mode not in ("required", "any")
            and request.get("n") in (None, 1)
            and not any(map(request.get, ("functions", "audio", "prediction")))
            and request.get("web_search_options") is None
        )

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": c.id, "content": text} for c, text in answers]

    def messages(self, reply: Json) -> list[Json]:
        fields = {k: v for k, v in message_in(reply).items() if v is not None and v != []}
        return [{"content": None, **fields, "role": "assistant"}]

    def is_whole(self, reply: Json) -> bool:
        return as_text(choice_in(reply).get("finish_reason")) not in ENDINGS

    def joined(self, replies: Sequence[Json]) -> Json:
        messages, last = list(map(message_in, replies)), replies[-1]
        made = [call for message in messages for call in as_blocks(message.get("tool_calls"))]
        calls = [call for call in made if _read_name(call) != self.tool]
        if len(calls) == len(made):
            return last
        message = without(messages[-1], "tool_calls") | ({"tool_calls": calls} if calls else {})
        for key in ("content", *REASONING_KEYS):
            if pieces := [each[key] for each in messages if each.get(key)]:
                texts = all(isinstance(piece, str) for piece in pieces)
                blocks = [block for piece in pieces for block in as_blocks(piece)]
                message[key] = "\n\n".join(pieces) if texts else blocks
        choice = {**choice_in(last), "message": message}
        if choice.get("finish_reason") == "tool_calls" and not calls:
            choice["finish_reason"] = "stop"
        usage = total_usage(replies, "completion_tokens", "completion_tokens_details")
        return {**last, "choices": [choice], **({"usage": usage} if usage else {})}

    def shown(self, event: Json) -> list[Json]:
        if event.get("error") or not isinstance(event.get("choices"), list):
            return [event]
        choice = choice_in(event)
        delta = as_object(choice.get("delta"))
        self._first = self._first or {key: event[key] for key in ("id",) if event.get(key)}
        self._reply |= {key: value for key, value in event.items() if value}
        self._reply |= {"usage": choice["usage"]} if choice.get("usage") else {}
        self._finish = choice.get("finish_reason") or self._finish
        _accumulate(self._message, without(delta, "tool_calls"))
        given = as_blocks(delta.get("tool_calls"))
        pieces = [shown for piece in given for shown in self._shown_pieces(piece)]
        if not self.called and pieces == given:
            return [event]
        delta = without(delta, "tool_calls", "role" if self._is_later else "")
        delta |= {"tool_calls": pieces} if pieces else {}
        if self._gap and isinstance(delta.get("content"), str) and delta["content"]:
            delta["content"], self._gap = self._gap + delta["content"], ""
        if not self.called:
            return [{**event, "choices": [{**choice, "delta": delta}]}]
        choice = {**without(choice, "usage"), "delta": delta, "finish_reason": None}
        chunk = {**without(event, "usage"), **self._first, "choices": [choice]}
        return [chunk] if any(delta.values()) else []

    def assembled(self) -> Json | None:
        message, calls = self._message, [without(call.whole, "index") for call in self._calls]
        message |= {"tool_calls": calls} if calls else {}
        choice = {"index": 0, "message": message, "finish_reason": self._finish}
        reply = {**self._reply, "choices": [choice]} if self._finish else None
        self._gap = "\n\n" if message.get("content") else self._gap
        self._reply, self._message, self._calls, self._finish = {}, {}, [], ""
        self._is_later = True
        return reply

    def ending(self, joined: Json) -> list[Json]:
        chunk = {**without(joined, "usage"), **self._first}
        choice = {"index": 0, "delta": {}, "finish_reason": choice_in(joined)["finish_reason"]}
        counted = [{**chunk, "choices": [], "usage": joined["usage"]}] if "usage" in joined else []
        return [{**chunk, "choices": [choice]}, *counted]

    def _shown_pieces(self, piece: Json) -> list[Json]:
        call = self._call_of(piece)
        _accumulate(call.whole, piece)
        call.held.append(piece)
        name = _read_name(call.whole)
        self.called |= name == self.tool
        if name in ("", self.tool):
            return []
        if call.place is None:
            call.place = sum(other.place is not None for other in self._calls)
        held, call.held = call.held, []
        return [{**each, "index": call.place} for each in held] if self.called else held

    def _call_of(self, piece: Json) -> _StreamedCall:
        """Some servers give all calls one index, or none. A new id then starts a new call."""
        for call in reversed(self._calls):
            ids = {call.whole.get("id"), piece.get("id")} - {None, ""}
            if call.whole.get("index") == piece.get("index") and len(ids) < 2:
                return call
        self._calls.append(_StreamedCall())
        return self._calls[-1]


def _read_name(call: Json) -> str:
    return as_text(as_object(call.get("function") or call.get("custom") or call).get("name"))


def _accumulate(whole: Json, delta: Json) -> None:
    for key, piece in delta.items():
        if isinstance(piece, dict):
            whole[key] = as_object(whole.get(key))
            _accumulate(whole[key], piece)
        elif isinstance(piece, list):
            whole[key] = blocks = as_blocks(whole.get(key) or None)
            for block in as_blocks(piece):
                if not (blocks and _continues(blocks[-1], block)):
                    blocks.append({})
                _accumulate(blocks[-1], block)
        elif isinstance(piece, str) and key in _STREAMED and isinstance(whole.get(key), str):
            whole[key] += piece
        elif piece or whole.get(key) is None:
            whole[key] = piece


def _continues(block: Json, piece: Json) -> bool:
    """Reasoning comes in pieces until its signature."""
    alike = all(block.get(key) == piece.get(key) for key in ("type", "index"))
    return alike and not block.get("signature") and any(key in block for key in _STREAMED)
