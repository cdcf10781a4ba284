"""The compactor for blocking code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from foldline.effects import Send
from foldline.engine.inspection import Inspection
from foldline.engine.manual import Compaction
from foldline.events import Event
from foldline.messages.message import Hints, Json
from foldline.runtime.core import Core
from foldline.runtime.live import Exchange
from foldline.runtime.states import Route
from foldline.runtime.threads import ThreadDriver
from foldline.store import Recalled, Store


class Compactor:
    """Keeps conversations inside a model's window. One serves any number, from any thread.

    `send` takes a request body and returns the reply body. Without it no model is called.
    Without `store`, state is kept in memory. `foldline.Options` lists the other options.
    Every `request` holds the caller's full history, and is never changed.
    """

    def __init__(
        self,
        send: Send | None = None,
        *,
        store: Store | str | Path | None = None,
        on_event: Callable[[Event], object] | None = None,
        **options: Any,
    ) -> None:
        self._driver = ThreadDriver()
        self._core = Core(self._driver.start, send, store, on_event, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives a summary under way 15 s to reach a durable store, and the search index 60 s.

        Closes a store that was opened here.
        """
        self._driver.run(self._core.jobs.linger())
        self._driver.close()
        self._core.close()

    @property
    def store(self) -> Store:
        return self._core.archive.store

    def complete(self, request: Json, *, format: str | None = None) -> Any:
        """Prepares, sends and observes. If the request is too long, compacts and sends again."""
        return self._driver.run(self._core.complete(request, format))

    def prepare(self, request: Json, *, format: str | None = None) -> Json:
        """The request to send: `request` itself if nothing changes."""
        return self._driver.run(self._core.prepare(request, format))

    def observe(self, request: Json, reply: Any, *, format: str | None = None) -> None:
        """Takes the usage figures from the reply to what `prepare(request)` gave."""
        self._core.observe(request, reply, format)

    def compact(
        self,
        request: Json,
        *,
        focus: str | None = None,
        budget: int | None = None,
        up_to: int | None = None,
        from_: int | None = None,
        format: str | None = None,
        hints: Hints | None = None,
    ) -> Compaction:
        """Compacts now, from the originals. Later calls with this history use the result.

        The default budget is also at most 30% of the conversation. `up_to` folds the messages
        before that index. `from_` keeps those, and so the cached prefix, and folds the rest but for
        the newest input. Both count from 0 and move to the nearest legal cut. The side that they
        keep stays whole, outside the budget.
        """
        steps = self._core.compact(
            request, format, budget, hints, focus=focus, up_to=up_to, from_=from_
        )
        return self._driver.run(steps)

    def fold(
        self,
        request: Json,
        *,
        budget: int | None = None,
        max_chars: int | None = None,
        focus: str | None = None,
        format: str | None = None,
        hints: Hints | None = None,
    ) -> Compaction:
        """Folds every message into one brief, for a host that keeps a tail of its own."""
        steps = self._core.compact(
            request, format, budget, hints, focus=focus, max_chars=max_chars, everything=True
        )
        return self._driver.run(steps)

    def handover(
        self,
        request: Json,
        *,
        budget: int | None = None,
        max_chars: int | None = None,
        focus: str | None = None,
        format: str | None = None,
        hints: Hints | None = None,
    ) -> Compaction:
        """Every message in one brief, for another agent. Nothing is stored, and this conversation
        goes on as it was."""
        order = {"focus": focus, "max_chars": max_chars, "everything": True, "handover": True}
        return self._driver.run(self._core.compact(request, format, budget, hints, **order))

    def inspect(
        self, request: Json, *, format: str | None = None, hints: Hints | None = None
    ) -> Inspection:
        """Where the tokens are, the rounds, and what a provider would reject."""
        return self._core.inspect(request, format, hints)

    def view(
        self,
        request: Json,
        *,
        format: str | None = None,
        tenant: str | None = None,
        account: str = "",
        serves: bool = False,
    ) -> Json:
        """The request under its present boundary. It starts no compaction."""
        route = Route(format=format, tenant=tenant, account=account, serves=serves)
        return self._core.view(request, route)

    def exchange(
        self,
        request: Json,
        forward: Send,
        *,
        send: Send | None = None,
        format: str | None = None,
        tenant: str | None = None,
        account: str = "",
        window: int | None = None,
        serves: bool = False,
    ) -> Exchange:
        """`complete` for transports: `forward` sends the view, and may return anything.

        `send` makes this request's summary calls. `window` counts where the option is not set.
        `account` names the provider's key, where callers have several. With `serves`, the
        transport promises to run the result's `serving`, as `wrap` and the proxy do.
        """
        route = Route(
            send=send, format=format, tenant=tenant, account=account, window=window, serves=serves
        )
        return self._driver.run(self._core.exchange(request, forward, route))

    def recall(
        self,
        query: str | None = None,
        *,
        ref: str | None = None,
        conversation: str | None = None,
        page: int = 1,
    ) -> Recalled:
        """Searches what left a conversation, or reads one reference.

        Without `conversation` it is the only one that this compactor has served for the present
        tenant, and none or several are an error. Where requests name no user, conversations that
        were never compacted count too.
        """
        return self._core.recall(query, ref, conversation, page)

    def answer_recall(
        self,
        request: Json,
        arguments: Json | str,
        *,
        format: str | None = None,
        tenant: str | None = None,
        account: str = "",
    ) -> str:
        """The result for a call of the recall tool. It reaches only the history of `request`."""
        return self._core.answer_recall(
            request, arguments, Route(format=format, tenant=tenant, account=account)
        )

    def forget(self, conversation: str | None = None, *, tenant: str | None = None) -> list[str]:
        """Deletes one conversation, or all of a tenant's, for good. Gives their ids."""
        return self._core.forget(conversation, tenant)
