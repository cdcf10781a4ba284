"""Drafts a fold: the plan of what goes, then its summary, then its brief.

A draft is not yet a boundary. Replies that come meanwhile are signed after the old view, and only
the request that uses the draft knows where that reasoning ends.

A job belongs to the last fold that was no interim (`Boundary.base`), so it outlives the boundaries
that are made while it runs. The next summary starts where the last ended, so a summariser sees
every message.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from foldline.brief import Brief, Briefing, Identity, Pin
from foldline.effects import Send, Steps
from foldline.engine.decisions import Fold
from foldline.engine.layout import Layout, Planner
from foldline.engine.report import report_on, with_brief
from foldline.engine.state import Draft, State
from foldline.events import Notify
from foldline.messages.load import Load
from foldline.messages.message import Message, Rank, Text
from foldline.messages.rounds import reply_starts
from foldline.messages.values import as_blocks, as_object, as_text, snapshot
from foldline.options import RECALL_TOOL, Summarizer
from foldline.providers import format_named
from foldline.providers.limits import declared_limits
from foldline.providers.models import facts_of
from foldline.summary.caller import Caller
from foldline.summary.ladder import Ladder, Summary
from foldline.summary.prompt import Prompt
from foldline.view.boundary import Boundary
from foldline.view.edits import clipped
from foldline.view.provider_state import precedes_brief
from foldline.view.recipe import Recipe
from foldline.view.stale import opening_thought
from foldline.view.view import View


class Plan(Struct, frozen=True):
    state: State
    fold: Fold
    briefing: Briefing
    layout: Layout
    recipe: Recipe
    """All but the brief."""
    after: View
    """With a placeholder for the brief."""
    clip_to: Load | None
    """What a fold by hand has to clip the newest input to."""

    @property
    def covers(self) -> Rank:
        view = self.state.view
        return view.history.ranks[-1] if self.clip_to else max(view.replied, self.recipe.cut)

    @property
    def folded(self) -> range:
        view, recipe = self.state.view, self.recipe
        start = view.index_at(recipe.start) if recipe.start else 0
        return range(start, view.index_at(recipe.cut)) if self.layout.folded else range(0)

    @property
    def kept(self) -> list[Message]:
        return [m for m in self.after.messages[: self.after.reply.stop] if m.origin >= 0]

    def wanted_files(self) -> list[str]:
        return self.briefing.wanted_files(self.folded, self.kept) if self.folded else []

    def futility(self) -> str:
        """Why this fold frees too little, if it does."""
        view, room, budget = self.state.view, self.fold.room, self.layout.budget
        seen = (view.load - Load.of(view.newest_input)).tokens
        enough = (
            seen < room.threshold.tokens / 2 or seen - budget > (seen + room.fixed.tokens) * 0.15
        )
        if view.by_hand or enough:
            return ""
        if room.fixed.tokens > budget:
            cause = f"the system prompt and the tools take {room.counted(0):,} tokens"
        elif self.layout.raised:
            cause = f"the pins raise the budget to {budget * room.scale:,.0f} tokens"
        else:
            cause = "the budget is too close to the threshold"
        return f"compaction frees little, because {cause}"


def plan_for(state: State, fold: Fold, pins: Sequence[Pin] | None) -> Plan:
    view, room, order = state.view, fold.room, fold.order
    briefing = _briefing(state, fold, pins)
    newest = Load.of(view.messages[view.reply.start :])
    if room.guessed and not newest.within(room.limit * 0.75):  # the provider has yet to object
        room = replace(room, limit=room.limit + newest)
    layout = Planner(view, briefing, room, order).lay_out(
        summarised=fold.ask_model, interim=fold.interim
    )
    if layout.folded and view.reader.format.thinking_budget(state.request):
        spare = (room.threshold - layout.load).tokens
        folded = view.messages[: layout.folded.stop]
        thought = opening_thought(folded, layout.kept, spare / 2, view.model, view.reader)
        layout = replace(layout, carried=layout.carried + thought)
    recipe = _recipe(view, layout)
    after = view.with_recipe(replace(recipe, brief="-", carried=()) if layout.folded else recipe)
    target = room.limit.with_tokens(layout.budget) if room.strict else room.limit * 0.97
    clips = view.by_hand and not order.partial and not layout.load.within(target)
    return Plan(state, fold, briefing, layout, recipe, after, target if clips else None)


def summarise(
    plan: Plan, send: Send | None, other: Summarizer | None, notify: Notify
) -> Steps[Summary]:
    """`send` reaches the conversation's own model."""
    state, view, options = plan.state, plan.state.view, plan.state.options
    format, model, limits = view.reader.format, view.model, state.limits
    routing = {} if other and other.send else format.routing(state.request)
    if other and routing.keys() & facts_of(other.model).refuses:
        other = None  # where the conversation may be processed matters more than by which model
    if other:
        format = format_named(other.format) if other.format else format
        model, send = other.model or model, other.send or send
        window = other.window or (None if other.model else options.window)
        limits = declared_limits(model, window, options.max_bytes, options.max_images)
    assert send
    if plan.fold.only_warm:
        options = dataclasses.replace(options, max_summary_calls=1)
    room = min(plan.layout.brief_room, (plan.fold.order.max_chars or 2**40) // 4)
    tokens = plan.briefing.summary_room(room)
    caller = Caller(send, format, model, limits, options, notify, tokens, routing)
    prompt = Prompt(options.prompt, plan.fold.order.focus)
    ladder = Ladder(
        view, plan.layout.folded, plan.layout.kept, caller, prompt, plan.fold.hints.times
    )
    try:
        cached = None
        if state.may_be_warm and not (other or state.interim):
            messages = snapshot([message.raw for message in view.head + view.sent()])
            request = view.holding(messages, state.with_served_tool(state.request))
            cached = format.for_warm_summary(request)
        return (yield from ladder.climb(cached, state.fixed))
    except Exception as error:  # whatever a reply holds, the digest is still there
        return Summary(calls=len(caller.calls), failure=f"it ended in {type(error).__name__}")


def written(
    plan: Plan, blank: Boundary, summary: Summary, disk: Mapping[str, str], notes: Sequence[str]
) -> Draft:
    state, view, layout = plan.state, plan.state.view, plan.layout
    recipe, brief = plan.recipe, Brief(text="")
    if plan.folded:
        brief = _brief(plan, blank, summary, disk)
        recipe = replace(recipe, brief=brief.text, unsigned=view.replied)
    elif recipe.edits != view.recipe.edits:
        recipe = replace(recipe, signed=Rank(0), unsigned=view.replied)
    after = view.with_recipe(recipe)
    if plan.clip_to and not after.load.within(plan.clip_to):
        after = view.with_recipe(clipped(after, plan.clip_to))
    futile = plan.futility()
    report = report_on(blank.report, state, after, plan.fold.room)
    report = replace(report, notes=(*notes, *filter(None, [futile])))
    report = with_brief(report, brief, summary, layout, plan.fold.room)
    interim = plan.fold.interim
    report = replace(report, reason=plan.fold.reason, interim=interim)
    base = blank.base if interim else None
    boundary = replace(blank, recipe=after.recipe, report=report, base=base, interim=interim)
    if boundary.sources and (summary.warm or boundary.sources.preamble):
        owed = state.preamble.marks.behind(recipe.brief, state.lessons.steady, state.now)
        boundary = replace(boundary, sources=replace(boundary.sources, preamble=owed))
    asked = plan.fold.ask_model and (summary.text or summary.failure)
    return Draft(boundary, futile or ("" if summary.text else summary.failure) if asked else None)


def _briefing(state: State, fold: Fold, pins: Sequence[Pin] | None) -> Briefing:
    view, reader = state.view, state.view.reader
    messages = [m.whole or m for m in view.messages]
    if view.newest_input and messages[-1].role == "assistant":
        # Taken for a reply, a prefill would let the input before it into the brief.
        prefill = Text(messages[-1].text, injected=True)
        messages[-1] = replace(messages[-1], role="user", parts=(prefill,))
    summaries = {m.text for m in messages if reader.format.is_summary(m)}
    hints = replace(fold.hints, summaries=fold.hints.summaries | summaries)
    system, tools = reader.format.preamble(state.request)
    return Briefing(
        messages,
        options=state.options,
        meter=reader.meter,
        pins=pins,
        hints=hints,
        whole_words=fold.order.whole_words,
        system=as_text(system) + "".join(message.text for message in view.head),
        tools=[str((as_object(t.get("function")) or t).get("name")) for t in as_blocks(tools)],
    )


def _recipe(view: View, layout: Layout) -> Recipe:
    folded, recipe = layout.folded, view.recipe
    if folded:
        start = view.rank_at(folded.start) if folded.start else Rank(0)
        carried = tuple(message.raw for message in layout.carried)
        signed = min(start, recipe.signed) if recipe.unsigned else start
        recipe = Recipe(start=start, cut=view.rank_at(folded.stop), carried=carried, signed=signed)
        recipe = replace(recipe, media=layout.media)
    return replace(recipe, edits=view.edits_in(layout.kept))


def _brief(plan: Plan, blank: Boundary, summary: Summary, disk: Mapping[str, str]) -> Brief:
    state, view, order = plan.state, plan.state.view, plan.fold.order
    carried = list(map(view.reader.read, plan.recipe.carried))
    before = view.messages[: plan.folded.start] + list(filter(precedes_brief, carried))
    recall = state.serves or state.options.recall
    tool = (
        state.preamble.recall_tool if recall is None else RECALL_TOOL if recall is True else recall
    )
    offered = (blank.conversation, tool) if tool and blank.archived else ()
    return plan.briefing.write(
        plan.folded,
        plan.kept,
        room=plan.layout.brief_room,
        budget=int(plan.layout.budget),
        identity=Identity(blank.brief_id, len(reply_starts(before)), *offered),
        summary=summary.text,
        unsummarised=summary.unsummarised,
        disk=disk,
        carried=carried,
        focus=order.focus,
        max_chars=order.max_chars,
    )
