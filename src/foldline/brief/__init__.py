"""The brief: the one message that stands in for the compacted rounds.

It is made from messages alone. Nothing here knows a wire format, chooses a cut or does I/O.

`facts` sorts a conversation by who said what. Each of the `parts` takes its share of the room.
`build` puts them together, and `grammar` writes the result in a form that it can read back.
"""

from foldline.brief.build import Brief, Briefing, repinned, without_topics
from foldline.brief.facts.requests import opens_request
from foldline.brief.facts.speakers import (
    ANY_HOST,
    LISTINGS,
    TYPED,
    adopted_identity,
    introduces_output,
    without_listings,
)
from foldline.brief.facts.text_calls import may_be_output
from foldline.brief.grammar import SPACER, Identity, identity_of
from foldline.brief.parts.pins import Pin
from foldline.brief.parts.standing import apart_from_notes

__all__ = [
    "ANY_HOST",
    "LISTINGS",
    "SPACER",
    "TYPED",
    "Brief",
    "Briefing",
    "Identity",
    "Pin",
    "adopted_identity",
    "apart_from_notes",
    "identity_of",
    "introduces_output",
    "may_be_output",
    "opens_request",
    "repinned",
    "without_listings",
    "without_topics",
]
