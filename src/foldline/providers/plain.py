"""For describing the messages that `Format.is_plain` lets pass at a glance."""

from typing import Annotated, TypeAlias

import msgspec

NotBlank: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"\S")]
NotEmpty = msgspec.Meta(min_length=1)


class PlainShape(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A message or a block in which every field is known to need no second look."""


def are_ids(ids: list[str]) -> bool:
    return all(ids) and len(set(ids)) == len(ids)
