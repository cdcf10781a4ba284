"""A message as the engine sees it: a role and a few kinds of parts, beside the original."""

from collections.abc import Mapping
from typing import Any, Literal, NewType, TypeAlias

from msgspec import Struct

Json: TypeAlias = dict[str, Any]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
Index = NewType("Index", int)
"""A place in the caller's list of messages."""
Rank = NewType("Rank", int)
"""A place that counts only the messages which the fingerprint sees."""


class Text(Struct, frozen=True):
    text: str
    injected: bool = False
    """The format itself says that the host wrote this, not the user."""


class Media(Struct, frozen=True):
    kind: Literal["image", "document", "audio", "video"]
    data: str = ""
    """Base64, bare or as a `data:` URL. Empty when the provider fetches the content itself."""
    media_type: str = ""
    name: str = ""
    """A file name, URL or file id."""
    detail: str = ""


class Call(Struct, frozen=True, gc=False):
    id: str
    name: str
    arguments: Json
    """Free-form input, such as a patch, stands under the key `input`."""
    text: str
    """The arguments as the model wrote them."""
    awaited: bool = True
    """The next input must answer it. Not so when the server runs it, or it is asynchronous."""


class Result(Struct, frozen=True):
    call_id: str
    text: str
    failed: bool = False
    media: tuple[Media, ...] = ()
    loads: tuple[str, ...] = ()
    """Deferred tools that stay loaded only while this result is in the request."""
    running: bool = False
    """More results for the same call may follow."""
    sealed: bool = False
    """The provider made it or checks its shape, so it is kept whole or not at all."""
    name: str = ""
    """The tool's, in a format that may pair by that."""
    denied: bool = False
    """A framework says that the call was not allowed to run. The text is the reason."""


class Reasoning(Struct, frozen=True):
    text: str
    signature: str = ""
    """The signature or the encrypted content."""
    bound: bool = False
    """Valid only after the exact messages that it was written after."""


class Opaque(Struct, frozen=True):
    """A block that is passed through unread."""

    kind: str
    text: str
    """Its JSON, for size and search."""
    lasting: bool = False
    """It sets state that ends when it leaves the request."""


Part: TypeAlias = Text | Media | Call | Result | Reasoning | Opaque


class Message(Struct, gc=False):
    role: Role
    """`tool` when it holds results and nothing else, whatever the format calls that."""
    parts: tuple[Part, ...]
    raw: Json
    tokens: int = 0
    size: int = 0
    """Bytes of JSON."""
    images: int = 0
    origin: int = -1
    """The index in the history that it stands for; -1 for a brief and what is carried with it."""
    changed: bool = False
    """`raw` is not the caller's own message."""
    whole: "Message | None" = None
    """The message before it was shortened."""
    is_answer: bool = False
    """It answers the reply before it, though it has no id to pair it with a call."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def results(self) -> list[Result]:
        return [part for part in self.parts if isinstance(part, Result)]

    @property
    def media(self) -> list[Media]:
        found = [part for part in self.parts if isinstance(part, Media)]
        return found + [media for result in self.results for media in result.media]


class Usage(Struct, frozen=True):
    """What a provider counted. `input` is the whole prompt, cached or not."""

    input: int
    output: int = 0
    cached: int = 0


class Fault(Struct, frozen=True):
    """Something in the input that a provider or a host would refuse."""

    kind: str
    where: str
    """Such as `message 12` or `line 40`."""


class Hints(Struct, frozen=True, kw_only=True):
    """What a session file knows about its messages that a request body does not say."""

    host: str = ""
    """The name of its profile in `foldline/hosts`, such as `claude-code`."""
    usage: Mapping[int, Usage] = {}
    """By the index of a reply's last message. Only figures from after the last compaction."""
    times: Mapping[int, str] = {}
    """When each message was written, by its index, in ISO 8601."""
    injected: frozenset[str] = frozenset()
    """Texts in the user role that the host's records flag as its own."""
    summaries: frozenset[str] = frozenset()
    """Texts in the user role that are the host's record of a compaction."""
    answers: Mapping[str, str] = {}
    """The user's own words inside a tool result, by call id, where the records vouch for them."""
    discovered_tools: tuple[str, ...] = ()
    """Deferred tools that were loaded before the last compaction."""
    announced_again: frozenset[str] = frozenset()
    """The topics of announcements that the host makes again itself after a compaction."""
    verbatim: bool = False
    """The host points at kept messages instead of copying them, so they are best left whole."""
    faults: tuple[Fault, ...] = ()
    """What was wrong with the file itself."""
    unread: tuple[str, ...] = ()
    """Text of the file that is in no message. It is archived if the file has to be written anew."""
