"""What is sent: a history with a recipe applied to it, and repaired."""

from collections.abc import Sequence
from copy import copy
from itertools import groupby, takewhile

from msgspec import Struct

from foldline.messages.lazy import lazy
from foldline.messages.load import Load
from foldline.messages.message import Fault, Json, Message, Rank, Text
from foldline.messages.rounds import latest_reply
from foldline.messages.values import snapshot
from foldline.view.addition import Addition
from foldline.view.history import History
from foldline.view.overlay import overlay
from foldline.view.provider_state import precedes_brief
from foldline.view.recipe import Edit, Recipe
from foldline.view.repair import EMPTY, Repairer
from foldline.view.request_media import brief_message
from foldline.view.shorten import key_of, replaced_parts, with_texts
from foldline.view.stale import after_thought, freshened, is_thought

UNTOUCHED = Recipe()
_STARTS_WITH_A_REPLY = "[foldline: the conversation starts with the reply below]"
_UNSETTLED_ROUNDS = 3
"""Hosts move cache markers and decorations within the last few rounds."""


class _Settled(Struct, frozen=True):
    """The work done on the history before `end`, which the next request need not repeat."""

    end: int
    messages: list[Message]
    load: Load
    repairer: Repairer


class View:
    """`messages` is all but the leading system messages. Only `sent` and `load` hold additions."""

    additions: tuple[Addition, ...] = ()

    def __init__(
        self,
        history: History,
        model: str,
        recipe: Recipe = UNTOUCHED,
        *,
        by_hand: bool = False,
        earlier: "View | None" = None,
    ) -> None:
        self.history, self.recipe, self.reader = history, recipe, history.reader
        self.model = model
        self.by_hand = by_hand
        self._settled = self._settle(earlier)
        repairer = Repairer(self.reader, self._settled.repairer)
        recent = self._process(history.messages[self._settled.end :], repairer)
        self.messages = self._settled.messages + recent
        self.load = self._settled.load + Load.of(recent)
        self._repairs = repairer.faults
        self._open_with_the_user()
        self.reply = self._latest_reply()
        self._overlay: dict[int, list[Message]] = {}
        self._bare_load = self.load

    @property
    def faults(self) -> list[Fault]:
        return self.history.faults + self._repairs

    @property
    def head(self) -> list[Message]:
        return self.history.messages[: self.history.head]

    @property
    def differs(self) -> bool:
        return self.recipe is not UNTOUCHED or bool(self.history.mended or self._repairs)

    @property
    def newest_input(self) -> list[Message]:
        return self.messages[self.reply.stop :]

    @property
    def replied(self) -> Rank:
        """Where the newest input starts."""
        return self.rank_at(self.reply.stop)

    def continued(self, history: History, model: str, recipe: Recipe) -> "View":
        if history is self.history and model == self.model and recipe is self.recipe:
            return self
        return View(history, model, recipe, earlier=self)

    def with_recipe(self, recipe: Recipe) -> "View":
        """Additions go when the start changes, since the cache and the reasoning go with it."""
        view = View(self.history, self.model, recipe, by_hand=self.by_hand)
        return view.with_additions(self.additions) if recipe.starts_like(self.recipe) else view

    def with_additions(self, additions: Sequence[Addition]) -> "View":
        ordered = tuple(sorted(additions, key=lambda addition: (addition.rank, addition.key)))
        if ordered == self.additions:
            return self
        view = copy(self)
        view.additions = ordered
        if [a for a in ordered if not a.is_empty] == [a for a in self.additions if not a.is_empty]:
            return view
        view._overlay = overlay(self.messages, self.history, ordered)
        added = [message for sent in view._overlay.values() for message in sent]
        replaced = [self.messages[index] for index in view._overlay]
        view.load = self._bare_load + Load.of(added) - Load.of(replaced)
        return view

    def sent(self, start: int = 0, end: int | None = None) -> list[Message]:
        """`messages[start:end]` with their additions."""
        messages = self.messages[start:end]
        if not self._overlay:
            return messages
        return [m for at, own in enumerate(messages, start) for m in self._overlay.get(at, (own,))]

    def request(self, original: Json) -> Json:
        """`original` itself if nothing differs. Unchanged messages are the caller's own objects."""
        if not self.differs:
            return original
        raws = self.reader.format.messages(original)
        messages = [
            snapshot(message.raw) if message.changed else raws[message.origin]
            for message in self.head + self.sent()
        ]
        return self.holding(messages, original)

    def holding(self, messages: list[Json], original: Json) -> Json:
        format = self.reader.format
        return format.with_spent(format.with_messages(original, messages), self._folded_in_turn)

    def _folded_in_turn(self) -> float:
        """The tokens that were folded since the user last spoke."""
        if not self.recipe.brief:
            return 0
        messages, folded = self.history.messages, self.history.folded_by(self.recipe)
        turn = takewhile(lambda m: m.role != "user" or m.results, reversed(messages))
        return sum(message.tokens for message in turn if message.origin in folded)

    def rank_at(self, index: int) -> Rank:
        """The rank of the first of the caller's messages from this index on."""
        origins = (m.origin for m in self.messages[index:] if m.origin >= 0)
        return self.history.ranks[next(origins, -1)]

    def index_at(self, rank: Rank) -> int:
        origin = self.history.index_at(rank)
        later = (index for index, m in enumerate(self.messages) if m.origin >= origin)
        return next(later, len(self.messages))

    def edits_in(self, messages: Sequence[Message]) -> tuple[Edit, ...]:
        return tuple(
            Edit(self.history.ranks[message.origin], key_of(part), text)
            for message in messages
            if message.whole
            for part, text in replaced_parts(message)
        )

    def _settle(self, earlier: "View | None") -> _Settled:
        messages = self.history.messages
        opening: list[Message] = []
        if earlier and self._continues(earlier):
            done = earlier._settled
        else:
            cut, opening = self._opening()
            done = _Settled(cut, [], Load(), Repairer(self.reader))
        end = len(messages)
        for _ in range(_UNSETTLED_ROUNDS):
            end = latest_reply(messages, end).start
        end = max(end, done.end)
        if end == done.end and not opening:
            return done
        if end == done.end:  # the brief and the input after it are repaired as one round
            end = next((m.origin for m in messages[end:] if m.role == "assistant"), len(messages))
        repairer = Repairer(self.reader, done.repairer)
        fresh = self._process(opening + messages[done.end : end], repairer, messages[end:])
        return _Settled(end, done.messages + fresh, done.load + Load.of(fresh), repairer)

    def _continues(self, earlier: "View") -> bool:
        end = earlier._settled.end
        ours, theirs = self.history.messages[end : end + 1], earlier.history.messages[end : end + 1]
        same_history = bool(ours and theirs) and ours[0] is theirs[0] and end > self.history.head
        return same_history and earlier.recipe is self.recipe and earlier.model == self.model

    def _opening(self) -> tuple[int, list[Message]]:
        """Where the kept messages resume after the brief, and all that is sent before them."""
        history, recipe = self.history, self.recipe
        if not recipe.brief:
            return history.head, []
        folded = history.folded_by(recipe)
        source = [] if recipe.media is None else [history.messages[history.index_at(recipe.media)]]
        brief = brief_message(recipe.brief, source, self.reader)
        added = [brief, *map(self.reader.read, recipe.carried)]
        added.sort(key=lambda message: not precedes_brief(message))
        resumes = folded.stop
        if is_thought(added[-1]):
            thought = added.pop()
            if first := history.messages[resumes : resumes + 1]:
                added.append(after_thought(thought, first[0], self.reader))
                resumes += 1
        return resumes, history.messages[history.head : folded.start] + added

    def _process(
        self, messages: list[Message], repairer: Repairer, later: Sequence[Message] = ()
    ) -> list[Message]:
        if self.recipe.unsigned:
            runs = groupby(messages, self._is_stale)
            messages = [m for stale, run in runs for m in (self._fresh([*run]) if stale else run)]
        repaired = repairer.feed(messages, later)
        return list(map(self._edited, repaired)) if self.recipe.edits else repaired

    def _is_stale(self, message: Message) -> bool:
        rank = self.history.ranks[message.origin]
        return message.role == "assistant" and self.recipe.signed <= rank < self.recipe.unsigned

    def _fresh(self, reply: list[Message]) -> list[Message]:
        return freshened(reply, self.model, self.reader, refused=self.recipe.refused)

    @lazy
    def _edits(self) -> dict[int, dict[str, str]]:
        by_rank: dict[int, dict[str, str]] = {}
        for edit in self.recipe.edits:
            by_rank.setdefault(edit.rank, {})[edit.key] = edit.text
        return by_rank

    def _edited(self, message: Message) -> Message:
        edits = self._edits.get(self.history.ranks[message.origin])
        if not edits:
            return message
        keys = enumerate(map(key_of, message.parts))
        return with_texts(message, {i: edits[key] for i, key in keys if key in edits}, self.reader)

    def _latest_reply(self) -> range:
        """Text at the end of a live request is a prefill: input, which the next one replaces."""
        reply = latest_reply(self.messages)
        if self.by_hand or not reply or reply.start < len(self.messages) - 1:
            return reply
        is_prefill = all(isinstance(part, Text) for part in self.messages[-1].parts)
        return latest_reply(self.messages, reply.start) if is_prefill else reply

    def _open_with_the_user(self) -> None:
        """OpenAI takes a greeting as the first message, so a live one is left as it is."""
        first = self.messages[0] if self.messages else None
        rules = self.reader.format.rules
        wanted = self.by_hand or self.recipe.brief or "the user speaks first" in rules
        if wanted and first and first.role == "assistant" and not precedes_brief(first):
            self._open_with(_STARTS_WITH_A_REPLY)
            self._repairs.append(Fault("starts with a reply", f"message {first.origin}"))
        elif not first and self._repairs:
            self._open_with(EMPTY)

    def _open_with(self, text: str) -> None:
        marker = self.reader.read(self.reader.format.user(text))
        self.messages.insert(0, marker)
        self.load += Load.of([marker])
