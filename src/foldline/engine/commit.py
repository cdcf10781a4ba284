"""A boundary's place among the others, and the originals that go with it.

A clip of the newest input is a boundary of its own, whose fingerprint includes that input. A manual
compaction makes one boundary for both, so that a brief which the caller adopts leads to all its
originals.
"""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from foldline.engine import economy
from foldline.engine.carry_over import carried_over
from foldline.engine.decisions import Rewrite
from foldline.engine.report import report_on
from foldline.engine.state import LAST_TRY, Draft, State
from foldline.messages.message import Fault, Message, Rank
from foldline.messages.values import encode
from foldline.view.boundary import Boundary, Original, reference
from foldline.view.edits import without_reasoning
from foldline.view.recipe import Recipe
from foldline.view.report import Report
from foldline.view.sources import Sources, brief_id, extras_of, inherited, pieces_after
from foldline.view.view import View


def sources_of(state: State, covers: Rank) -> Sources:
    """What a boundary made from this view owes to its request, and to the boundary before."""
    history = state.view.history
    before = state.boundary.sources if state.boundary else None
    return Sources(
        root=history.fingerprints[min(covers, 1)],
        asked=history.fingerprints[-1],
        asked_rank=history.ranks[-1],
        newest=pieces_after(history, covers),
        system=state.preamble.marks.system,
        person=state.owner.person,
        preamble=before.preamble if before and not state.view.by_hand else frozenset(),
        extras=extras_of(history, covers) | inherited(before),
    )


def blank(
    state: State, covers: Rank, parent: Boundary | None, id: str, conversation: str
) -> Boundary:
    """The next boundary, still without its recipe."""
    covers = max(covers, state.boundary.covers) if state.boundary else covers
    fingerprint, sources = state.view.history.fingerprints[covers], sources_of(state, covers)
    return Boundary(
        id=id,
        scope=state.owner.scope,
        tenant=state.owner.tenant,
        fingerprint=fingerprint,
        brief_id=brief_id(fingerprint, sources.extras),
        covers=covers,
        parent=_stored_id(parent) if parent else "",
        depth=parent.depth + 1 if parent else 0,
        conversation=conversation,
        created=state.now,
        recipe=Recipe(),
        report=Report(conversation=conversation, trigger=state.trigger, tenant=state.owner.tenant),
        sources=sources,
        base=state.base,
        interim=state.interim,
    )


def _stored_id(boundary: Boundary) -> str:
    """The store has never heard of one that lives in memory alone."""
    return boundary.id if boundary.archived else boundary.parent


def covered_by(state: State, rewrite: Rewrite) -> Rank:
    end, recipe = state.view.history.ranks[-1], rewrite.recipe
    edited = (Rank(edit.rank + 1) for edit in recipe.edits)
    return end if state.view.by_hand else min(max([recipe.unsigned, *edited]), end)


def rewritten(state: State, rewrite: Rewrite, blank: Boundary) -> Draft:
    recipe, before = rewrite.recipe, state.boundary
    name = before.brief_id if before and state.borrowed else ""
    if before and before.conversation != blank.conversation and before.conversation in recipe.brief:
        brief = recipe.brief.replace(before.conversation, blank.conversation)
        recipe = replace(without_reasoning(state.view), brief=brief, edits=recipe.edits)
    interim = blank.interim or rewrite.interim
    report = replace(blank.report, notes=(rewrite.note,), reason=rewrite.reason, interim=interim)
    if rewrite.reason:
        report = replace(report, method="stubs")
    return Draft(replace(blank, recipe=recipe, report=report, brief_id=name, interim=interim))


def in_use(state: State, draft: Draft, faults: tuple[Fault, ...]) -> State:
    """The state under a draft, which may have been made some turns and boundaries ago."""
    boundary, view, lessons = draft.boundary, state.view, state.lessons
    covers = view.replied
    if (present := state.boundary) and state.job and state.job.draft is draft:
        boundary = replace(boundary, parent=_stored_id(present), depth=present.depth + 1)
        covers = max(covers, present.covers)
    if state.job and state.job.draft is draft:
        boundary = replace(boundary, waited=state.job.tries >= LAST_TRY)
    if covers > boundary.covers and boundary.brief_id and not state.borrowed:
        # The replies since then were signed after the old view, so they are part of this change.
        recipe = replace(boundary.recipe, unsigned=view.replied)
        assert boundary.sources
        now = sources_of(state, covers)
        extras = now.extras | inherited(boundary.sources)
        sources = replace(now, preamble=boundary.sources.preamble, extras=extras)
        fingerprint = view.history.fingerprints[covers]
        boundary = replace(
            boundary, covers=covers, fingerprint=fingerprint, recipe=recipe, sources=sources
        )
    boundary = carried_over(state, boundary)
    if draft.failure is not None:
        failures = lessons.failures + 1 if draft.failure else 0
        lessons = replace(lessons, failures=failures, failed_at=state.clock)
    after = replace(state, lessons=lessons, job=None, due=None).under(boundary)
    report = report_on(boundary.report, state, after.view, state.room)
    report = replace(
        report,
        repairs=faults + report.repairs,
        breaker="open" if after.breaker_is_open else "closed",
    )
    if state.interim and not boundary.interim:
        fits = after.load.within(after.room.threshold)
        note = "the summary has come, with the rounds since it began"
        note += "" if fits else "; they are too many to send, and are folded next"
        report = replace(report, notes=(*report.notes, note))
    account = economy.account(state)
    if report.reason not in ("", "asked"):
        saving = max(economy.saving(state, report.tokens_before, report.tokens_after), 0)
        report, account = (
            replace(report, saving_per_turn=saving),
            economy.account_after(state, report),
        )
    else:
        account = replace(account, spent=account.spent + report.summary_cost)
    boundary = replace(boundary, report=report, account=account, created=state.now)
    return replace(after, boundary=boundary)


def lacked_by(view: View) -> list[Message]:
    """The messages of the history that are not sent as they came."""
    sent = {message.origin for message in view.head + view.messages if not message.changed}
    return [message for message in view.history.messages if message.origin not in sent]


def reach_of(view: View, covers: Rank) -> range:
    """What a boundary archives from. A view made by hand may replace its history, ends and all."""
    history = view.history
    if not view.by_hand:
        return range(history.head, history.index_at(covers))
    end = len(history.messages) if covers == history.ranks[-1] else history.index_at(covers)
    return range(end if covers else 0)


def originals(view: View, covers: Rank, archived: Recipe | None = None) -> list[Original]:
    """All that the view lacks of the history up to `covers`, less what `archived` folded."""
    history, reach = view.history, reach_of(view, covers)
    held = history.folded_by(archived) if archived else range(0)

    def original(data: bytes, position: int) -> Original:
        return Original(reference(data), view.reader.format.name, data, position)

    def as_it_came(message: Message) -> bytes:
        if message.changed:  # it may hold lone surrogates, which only this encoder can write
            return json.dumps(history.copies[message.origin]).encode()
        return encode(message.raw)

    lacking = [
        original(as_it_came(message), message.origin)
        for message in lacked_by(view)
        if message.origin in reach and message.origin not in held
    ]
    return lacking + [original(encode(m.whole.raw), m.origin) for m in view.messages if m.whole]


def as_originals(texts: Sequence[str], position: int) -> list[Original]:
    """Text that was in no message, in a role that recall shows as the host's."""
    encoded = (json.dumps({"role": "function", "content": text}).encode() for text in texts)
    return [Original(reference(data), "chat", data, position) for data in encoded]
