"""Joins replies of Gemini's generateContent."""

from collections.abc import Sequence
from typing import Any

from foldline.messages.message import Call, Json
from foldline.messages.values import as_blocks, as_object, without
from foldline.providers.gemini import Gemini, candidate_in, field, settings_of, with_field
from foldline.providers.joiners.base import Joiner, total_usage

_UNSIGNED = {"thoughtSignature": "skip_thought_signature_validator"}
"""Google's documented mark for a call that the model did not sign."""


class GeminiJoiner(Joiner):
    def __init__(self, tool: str) -> None:
        super().__init__(tool)
        self._reply: Json = {}
        self._parts: list[Json] = []
        self._gap = False

    @staticmethod
    def allows(request: Json) -> bool:
        """An explicit cache holds the tools, and a function may not stand beside Google's own."""
        one = field(settings_of(request), "candidateCount") in (None, 1)
        return one and not field(request, "cachedContent") and Gemini().answers_freely(request)

    @staticmethod
    def with_tool(request: Json, tool: Json) -> Json:
        """Some models take only one entry with functions."""
        *others, last = as_blocks(request.get("tools")) or [{}]
        functions = [*(field(last, "functionDeclarations") or ()), *tool["functionDeclarations"]]
        return {**request, "tools": [*others, with_field(last, "functionDeclarations", functions)]}

    @staticmethod
    def without_calls(request: Json) -> Json:
        config = as_object(field(request, "toolConfig"))
        config = with_field(config, "functionCallingConfig", {"mode": "NONE"})
        return with_field(request, "toolConfig", config)

    def results(self, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        def answer(call: Call, text: str) -> Json:
            own_id = {} if call.id.startswith(f"{call.name}#") else {"id": call.id}
            return {"functionResponse": {**own_id, "name": call.name, "response": {"output": text}}}

        return [{"role": "user", "parts": [answer(*pair) for pair in answers]}]

    def messages(self, reply: Json) -> list[Json]:
        return [{"role": "model", "parts": _parts_in(reply)}]

    def is_whole(self, reply: Json) -> bool:
        return candidate_in(reply).get("finishReason") == "STOP"

    def joined(self, replies: Sequence[Json]) -> Json:
        if not any(self._is_served(part) for reply in replies for part in _parts_in(reply)):
            return replies[-1]
        parts: list[Json] = []
        for made in map(_parts_in, replies):
            shown = self._visible(made, [])
            parts += _after_a_gap(shown) if any(map(_says, parts)) else shown
        outputs = ("candidatesTokenCount", "thoughtsTokenCount")
        usage = total_usage(replies, *outputs, key="usageMetadata")
        if "totalTokenCount" in usage:
            last = replies[-1]["usageMetadata"]
            usage["totalTokenCount"] += sum(usage.get(key, 0) - last.get(key, 0) for key in outputs)
        return _holding({**replies[-1], "usageMetadata": usage}, parts)

    def rebuilt(self, kind: Any, reply: Json) -> Any:
        return kind.model_validate(reply)

    def shown(self, event: Json) -> list[Json]:
        if event.get("error"):
            return [event]
        made, candidate = _parts_in(event), candidate_in(event)
        parts = self._visible(made, self._parts)
        self._parts += made
        self._reply |= {**event, "candidates": [candidate_in(self._reply) | candidate]}
        self.called |= any(map(self._is_served, made))
        if not self.called:
            return [event]
        if self._gap and any(map(_says, parts)):
            parts, self._gap = _after_a_gap(parts), False
        going_on = {**event, "candidates": [without(candidate, "finishReason")]}
        return [_holding(going_on, parts)] if parts else []

    def assembled(self) -> Json | None:
        parts = [part for part in self._parts if part != {"text": ""}]
        reply, self._reply, self._parts = _holding(self._reply, parts), {}, []
        self._gap |= any(map(_says, parts))
        ended = candidate_in(reply).get("finishReason") or reply.get("promptFeedback")
        return reply if ended else None

    def ending(self, joined: Json) -> list[Json]:
        return [_holding(joined, [{"text": ""}])]

    def _visible(self, parts: list[Json], before: list[Json]) -> list[Json]:
        """Only a reply's first call is signed, and the API wants the first that it sees to be."""
        calls = [part for part in before + parts if "functionCall" in part]
        first = next((call for call in calls if not self._is_served(call)), None)
        lacks = bool(calls) and "thoughtSignature" in calls[0] and first is not calls[0]
        return [
            _UNSIGNED | part if lacks and part is first else part
            for part in parts
            if not self._is_served(part)
        ]

    def _is_served(self, part: Json) -> bool:
        return as_object(part.get("functionCall")).get("name") == self.tool


def _parts_in(reply: Json) -> list[Json]:
    return as_blocks(as_object(candidate_in(reply).get("content")).get("parts"))


def _holding(reply: Json, parts: list[Json]) -> Json:
    content = {"role": "model", "parts": parts}
    return {**reply, "candidates": [{**candidate_in(reply), "content": content}]}


def _says(part: Json) -> bool:
    return bool(part.get("text")) and not part.get("thought")


def _after_a_gap(parts: list[Json]) -> list[Json]:
    """Clients join a reply's texts with nothing between."""
    first = next(filter(_says, parts), None)
    return [{**part, "text": f"\n\n{part['text']}"} if part is first else part for part in parts]
