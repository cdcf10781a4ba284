"""Answers the model's calls of the recall tool within one turn, unseen by the caller."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from foldline.effects import Ask, Send, Steps
from foldline.engine.state import State
from foldline.messages.load import Load
from foldline.messages.message import Call, Json, Message, Reasoning
from foldline.messages.tokens import Meter, excerpt
from foldline.messages.values import snapshot, without_surrogates
from foldline.options import RECALL_TOOL
from foldline.providers.errors import diagnose
from foldline.providers.joiners import JOINERS
from foldline.runtime.additions import Additions
from foldline.store import answer_recall
from foldline.store.recalled import fence
from foldline.view.addition import ServedReply
from foldline.view.overlay import is_signed, marks_of

MOST_ROUNDS = 5
"""Of calls that are answered in one turn. After the last, the model has to reply in words."""
_SHARE_OF_ROOM = 0.6
"""Of what is left of the window, what one round's results may take."""
_LEAST_TOKENS = 100
_NO_ROOM = "[foldline: recalled nothing. There is no room left in the context.]"


class Serving:
    """Give `after` each reply and send what it returns, until that is None. Then show `joined`."""

    def __init__(self, state: State, additions: Additions) -> None:
        self._state, self._additions, self._reader = state, additions, state.view.reader
        self.joiner = JOINERS[self._reader.format.name](RECALL_TOOL)
        self._replies: list[Json] = []
        self._hidden: list[Message] = []
        """The rounds that were answered, but for the results of the last."""
        self._answers: list[tuple[Call, str]] = []
        self._last_round = False

    def complete(self, response: Any, send: Send) -> Steps[Any]:
        """The whole turn, from its first reply. An SDK's reply object will do as well."""
        if not (isinstance(response, dict) or hasattr(response, "model_dump")):
            return response
        while body := self.after(reply := snapshot(response)):
            try:
                response = yield Ask(send, body)
            except Exception as failure:
                if not (body := self.after_refusal(failure)):
                    raise
                response = yield Ask(send, body)
        if (joined := self.joined()) is reply or reply.get("error"):
            return response
        return joined if isinstance(response, dict) else self.joiner.rebuilt(type(response), joined)

    def after(self, reply: Json) -> Json | None:
        """The next request, if the reply calls recall alone. It reads and writes the store."""
        self._replies.append(reply)
        messages = self._read(self.joiner.messages(reply))
        awaited = [p for message in messages for p in message.parts if self.joiner.awaits_answer(p)]
        calls = [part for part in awaited if isinstance(part, Call) and part.name == RECALL_TOOL]
        if not (calls or self._hidden) or reply.get("error"):
            return None
        alone = len(calls) == len(awaited)
        if not self.joiner.is_whole(reply) or (alone and self._last_round):
            calls, messages = [], self._shown([reply])
        self._hidden += self._results() + messages
        self._answers = []
        self._answers = self._answered(calls)
        if calls and alone:
            self._last_round = len(self._replies) >= MOST_ROUNDS
            return self._request()
        self._store()
        return None

    def after_refusal(self, failure: Exception) -> Json | None:
        """One more request, if the results made the last one too long."""
        if diagnose(failure, self._state.options.error_patterns).remedy == "none":
            return None
        self._answers, self._last_round = [(call, _NO_ROOM) for call, _ in self._answers], True
        return self._request()

    def joined(self) -> Json:
        return self.joiner.joined(self._replies)

    def _answered(self, calls: list[Call]) -> list[tuple[Call, str]]:
        state = self._grown()
        boundary, store = state.boundary, self._additions.store_of(state.boundary)
        left = (state.room.ceiling.tokens - state.load.tokens) * _SHARE_OF_ROOM

        def answer(call: Call) -> str:
            text = answer_recall(store, boundary.id if boundary else None, call.text)
            tokens = int(min(max(left / len(calls), _LEAST_TOKENS), 2**31))
            return _within(tokens, without_surrogates(text), self._reader.meter)

        return [(call, answer(call)) for call in calls]

    def _results(self) -> list[Message]:
        return self._read(self.joiner.results(self._answers)) if self._answers else []

    def _grown(self) -> State:
        """The state in which this turn's rounds take up room, as the tools do."""
        preamble = self._state.preamble
        tools = preamble.tools + Load.of(self._hidden + self._results())
        return replace(self._state, preamble=replace(preamble, tools=tools))

    def _request(self) -> Json:
        format, body = self._reader.format, self._grown().body()
        added = snapshot([message.raw for message in self._hidden + self._results()])
        body = format.with_messages(body, self.joiner.continued(format.messages(body), added))
        return self.joiner.without_calls(body) if self._last_round else body

    def _store(self) -> None:
        """Before the caller has the reply's end, and so before its next request."""
        hidden, history = list(self._hidden), self._state.view.history
        while hidden and all(isinstance(part, Reasoning) for part in hidden[-1].parts):
            hidden.pop()  # no API takes back a reply that holds nothing else
        if hidden and (shown := self._shown(self._replies)):
            served = ServedReply(
                rank=history.ranks[-1],
                fingerprint=history.fingerprints[-1],
                format=self._reader.format.name,
                marks=marks_of(shown),
                signed=is_signed(shown),
                messages=tuple(message.raw for message in hidden),
                results=tuple(message.raw for message in self._results()),
            )
            self._additions.add(self._state, served)

    def _shown(self, replies: Sequence[Json]) -> list[Message]:
        return self._read(self.joiner.messages(self.joiner.joined(replies)))

    def _read(self, raws: list[Json]) -> list[Message]:
        format = self._reader.format
        messages = (self._reader.read(format.repair(raw)[0]) for raw in without_surrogates(raws))
        return [message for message in messages if not format.is_empty(message)]


def _within(tokens: int, answer: str, meter: Meter) -> str:
    """A cut may take a fence's tag with it, so what is left is fenced again."""
    if meter.text(answer) <= tokens:
        return answer
    opening, _, rest = answer.partition("\n")
    room = tokens - meter.text(f"{opening}\n{fence('')}")
    return f"{opening}\n{fence(excerpt(rest, room, meter, _gap))}"


def _gap(missing: int) -> str:
    return f"\n[foldline: {missing:,} characters left out for lack of room]\n"
