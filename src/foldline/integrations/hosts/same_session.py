"""Finds a proxy's cut in a host's session, and makes sure that the session is that conversation.

A file divides its messages otherwise than a request, so both go by content.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from foldline.brief import adopted_identity
from foldline.messages.message import Hints, Message, Text
from foldline.messages.rounds import leading_system, legal_cuts, reply_starts
from foldline.store.search.passages import typed
from foldline.view.boundary import Boundary

_START = 200
"""Characters by which a result is known. Hosts add notes to its end."""


def kept_of(
    messages: Sequence[Message], hints: Hints, boundary: Boundary, originals: Sequence[Message]
) -> range:
    """The messages that stay. None do if the boundary is not of these."""
    kept = _after_the_cut(messages, boundary, originals)
    return kept if _were_archived(messages[: kept.start], hints, originals) else range(0)


def _were_archived(folded: Sequence[Message], hints: Hints, originals: Sequence[Message]) -> bool:
    """All that the user typed, and most results. Agents at like jobs give the same replies."""
    inputs = (m for m in folded if m.role == "user" and not adopted_identity(m))
    texts = {p.text for m in inputs for p in m.parts if isinstance(p, Text) and not p.injected}
    words = (one for text in texts - hints.injected - hints.summaries for one in typed(text))
    said = _squeezed(message.text for message in originals if message.role != "assistant")
    read = _squeezed(result.text for message in originals for result in message.results)
    known = [_squeezed([r.text])[:_START] in read for m in folded for r in m.results]
    return all(_squeezed([one]) in said for one in words) and sum(known) >= len(known) * 2 / 3


def _squeezed(texts: Iterable[str]) -> str:
    return "".join(word for text in texts for word in text.split())


def _after_the_cut(
    messages: Sequence[Message], boundary: Boundary, originals: Sequence[Message]
) -> range:
    sent, end = boundary.report.folded[1], len(messages)
    archived = [piece for one in originals for piece in _pieces(one)]
    # A position may be from before an earlier hand-back. It is then too high, so more stays.
    last = [piece for one in originals if one.origin < sent for piece in _pieces(one)][-1:]
    replies = [index for index, message in enumerate(messages) if _pieces(message)]
    for index in takewhile(lambda i: all(p in archived for p in _pieces(messages[i])), replies):
        # Another session may have begun with the same reply.
        if _pieces(messages[index])[-1:] == last and index * 3 >= sent:
            return range(next((cut for cut in legal_cuts(messages) if cut > index), end), end)
    if not (replies and _results(messages) & _results(originals)):
        return range(0)
    # No reply is known to be folded, but a result that became a stub shows whose it is.
    start = reply_starts(messages)[0] if boundary.recipe.brief else leading_system(messages)
    return range(start, end)


def _pieces(message: Message) -> list[object]:
    """What a reply has in every format."""
    if message.role != "assistant":
        return []
    text = _squeezed([message.text])
    return [*filter(None, [text]), *(call.arguments for call in message.calls)]


def _results(messages: Sequence[Message]) -> set[tuple[str, str]]:
    """pi keeps a second id after a bar, and Gemini CLI puts the tool's name first."""
    results = (result for message in messages for result in message.results if result.call_id)
    return {(r.call_id.partition("|")[0].removeprefix(f"{r.name}__"), r.text) for r in results}
