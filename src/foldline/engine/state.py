"""All that is known of one request. It is never changed: each step makes a new one."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from foldline.brief import Pin
from foldline.engine.lessons import Lessons
from foldline.engine.room import Room, require_room, room_for
from foldline.messages.lazy import lazy
from foldline.messages.load import Counted, Load
from foldline.messages.message import Hints, Json
from foldline.messages.values import as_text, snapshot
from foldline.options import Options
from foldline.providers.errors import Diagnosis
from foldline.providers.joiners import JOINERS
from foldline.providers.limits import Limits
from foldline.view.boundary import Boundary
from foldline.view.report import FOR_MONEY, Reason, Trigger
from foldline.view.sources import Marks
from foldline.view.view import View


class Owner(Struct, frozen=True):
    scope: str
    """Names the provider's account, the pins and the workspace."""
    tenant: str
    person: str
    """Set where the caller vouches that all of this tenant's requests are one person's."""


class Preamble(Struct, frozen=True):
    """The system prompt and the tools."""

    copy: Any
    system: Load
    tools: Load
    recall_tool: str
    marks: Marks


class Draft(Struct, frozen=True):
    """A boundary that is not yet in use. It serves any request that goes on from its own."""

    boundary: Boundary
    failure: str | None = None
    """What the breaker counts: empty for a good summary, None if no model was asked."""


LAST_TRY = 3
"""Jobs that were lost twice die with their process or their loop, so this one is waited for."""


class Job(Struct, frozen=True):
    """A draft that needs a model. Until it is done, its boundary is a blank."""

    draft: Draft
    status: Literal["running", "done", "lost"] = "running"
    tries: int = 1


class Due(Struct, frozen=True):
    reason: Reason
    when: Literal["soon", "now", "at once"]
    """Start a job; use its draft too; or do not even send this request as it is."""
    by_clearing: bool = False

    @property
    def for_money(self) -> bool:
        return self.reason in FOR_MONEY


class State(Struct, frozen=True, kw_only=True, dict=True):
    request: Json
    options: Options
    owner: Owner
    preamble: Preamble
    view: View
    boundary: Boundary | None
    borrowed: bool = False
    """The boundary is that of another conversation, which starts alike."""
    lessons: Lessons
    now: float
    """Seconds since the epoch."""
    arrived: float
    """The same, unless it is a recorded request."""
    clock: float
    """Monotonic seconds, for what lasts a while."""
    hints: Hints = Hints()
    has_model: bool = False
    tool_to_serve: Json | None = None
    """What a new boundary records of the recall tool, with `serve_recall`."""
    serves: bool = False
    """foldline would answer that tool's calls for this request."""
    pins: tuple[Pin, ...] | None = None
    """The present pins, where they can have changed under the boundary."""
    unread: Load | None = None
    """Set when only a glance was taken: the size of the messages. `view` then has just a few."""
    due: Due | None = None
    job: Job | None = None
    budget: int | None = None
    output_limit: int | None = None
    done: tuple[str, ...] = ()
    """The steps taken since the request was last sent."""
    errors: tuple[Diagnosis, ...] = ()
    """What the provider has answered so far."""
    too_large: int = 0
    """How many of those errors were acted on as a limit."""
    unsaved: tuple[Boundary, ...] = ()
    """The boundaries made for retries."""

    @property
    def limits(self) -> Limits:
        return self.lessons.limits

    @property
    def base(self) -> str:
        """A job serves the requests that share this."""
        if self.boundary is None:
            return ""
        return self.boundary.id if self.boundary.base is None else self.boundary.base

    @property
    def interim(self) -> bool:
        return self.boundary is not None and self.boundary.interim

    @property
    def first_try(self) -> int:
        return LAST_TRY if self.boundary and self.boundary.waited else 1

    @property
    def may_be_warm(self) -> bool:
        """A warm summary ties its boundary to the system prompt, unless the person is known."""
        return self.options.warm and bool(self.owner.person or not self.lessons.varying)

    @property
    def trigger(self) -> Trigger:
        return "manual" if self.view.by_hand else "overflow" if self.too_large else "auto"

    @lazy
    def fixed(self) -> Load:
        """What no compaction takes out."""
        tool = as_text(self.served_tool)
        served = Load(self.view.reader.meter.text(tool), len(tool)) if tool else Load()
        return self.preamble.system + self.preamble.tools + served + Load.of(self.view.head)

    @property
    def served_tool(self) -> Json | None:
        tool = self.view.recipe.tool
        return self.view.reader.format.tool(**snapshot(tool)) if tool and self.serves else None

    def with_served_tool(self, request: Json) -> Json:
        joiner, tool = JOINERS.get(self.view.reader.format.name), self.served_tool
        return joiner.with_tool(request, tool) if joiner and tool else request

    @property
    def estimate(self) -> Load:
        return self.fixed + (self.unread or self.view.load)

    @property
    def counted(self) -> Counted:
        """The request's size, as well as it is known."""
        return Counted(round(self.limits.counted(self.estimate.tokens)))

    @lazy
    def load(self) -> Load:
        """`counted`, in the terms of a room."""
        return self.view.load.with_tokens(self.counted / self.limits.scale - self.fixed.tokens)

    @lazy
    def room(self) -> Room:
        return room_for(
            self.limits,
            self.fixed,
            self.output_limit,
            thinking=self.view.reader.format.thinking_budget(self.request),
            threshold=self.options.threshold,
            budget=self.budget,
            rejected=self.too_large > 0,
        )

    @property
    def breaker_is_open(self) -> bool:
        return self.lessons.failures >= self.options.breaker_failures

    def require_room(self) -> None:
        require_room(self.room, self.preamble.tools)

    def after(self, step: str) -> "State":
        return replace(self, done=(*self.done, step))

    def under(self, boundary: Boundary) -> "State":
        view, lessons = self.view.with_recipe(boundary.recipe), self.lessons.under(boundary.id)
        view = view.with_additions(boundary.recipe.additions)
        return replace(self, view=view, boundary=boundary, borrowed=False, lessons=lessons)

    def body(self) -> Json:
        """What is sent: `request` itself if nothing differs."""
        if self.unread:
            return self.request
        format, body = (
            self.view.reader.format,
            self.with_served_tool(self.view.request(self.request)),
        )
        asked, limit = format.output_limit(self.request), self.output_limit
        if limit and self.options.auto:
            least = format.thinking_budget(body) + 64
            limit = int(min(limit, max(self.limits.longest_reply(self.counted), least)))
        return format.with_output_limit(body, limit) if limit and limit != asked else body
