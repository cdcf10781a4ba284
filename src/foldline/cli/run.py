"""`foldline run`."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from foldline.cli.options import StoreOption, Typed, takes
from foldline.cli.terminal import counted, tell
from foldline.errors import FoldlineError, InvalidInput
from foldline.events import Event
from foldline.http.endpoint import split_url
from foldline.integrations.hosts.child import program_named, run_child, undisturbed
from foldline.integrations.hosts.hand_back import hand_back, mend
from foldline.integrations.hosts.keeping import Keeping
from foldline.integrations.hosts.launchers import LAUNCHERS, Launch, Launcher, Wish
from foldline.options import BRIEF, SUMMARIES, TIMING
from foldline.proxy.metrics import Metrics
from foldline.proxy.server import serving
from foldline.proxy.settings import Settings
from foldline.store import Store, default_location, open_store
from foldline.view.report import Report

HostName = Literal["claude", "codex", "opencode", "gemini", "pi"]
_MOST_WARNINGS = 5


@takes(TIMING, SUMMARIES, BRIEF, "serve_recall", serve_recall=True)
def run(
    host: Annotated[HostName, Parameter(allow_config=False)],
    /,
    *arguments: Annotated[str, Parameter(allow_config=False)],
    upstream: Typed = None,
    store: StoreOption = None,
    **options: Any,
) -> int:
    """Start a host behind a private proxy, which compacts for it and gives it recall.

    Args:
        host: Its command, which must be on the PATH.
        arguments: The host's own, after --.
        upstream: The provider's base URL, as the host would take it. Default: the host's own.
    """
    launcher, program = LAUNCHERS[host], program_named(host)
    tally, started = _Tally(), time.time()
    with open_store(store or default_location()) as archive, ExitStack() as ending:
        options = {**launcher.options, **options, "store": archive}
        folder = Path(ending.enter_context(TemporaryDirectory(prefix="foldline-")))

        async def behind_proxies() -> tuple[Launch, int]:
            async with _Proxies(tally, options) as proxies:
                launch = await launcher.launch(
                    Wish(program, arguments, upstream, folder, proxies.proxied)
                )
                status = await run_child([program, *launch.arguments], launch.variables)
                ending.enter_context(undisturbed())
                return launch, status

        with _HeldLog():
            launch, status = asyncio.run(behind_proxies())
        tell(tally.account(archive))
        if tally.reports or (tally.requests and launcher.needs_mending):
            _hand_back(host, launcher, launch.sessions, tally, options, started)
    return status


class _Tally(Metrics):
    """What the proxies of one run did."""

    def __init__(self) -> None:
        super().__init__()
        self.reports: list[Report] = []
        self._calls: Counter[str] = Counter()

    @property
    def conversations(self) -> set[str]:
        return {report.conversation for report in self.reports}

    @property
    def requests(self) -> int:
        return self._calls["request"]

    def event(self, event: Event) -> None:
        if event.kind == "compacted" and event.report and event.report.reason:
            self.reports.append(event.report)
        self._calls["summary"] += event.kind == "summary_call"

    def answered(self, api: str, status: int) -> None:
        self._calls["request"] += api != "other"

    def account(self, store: Store) -> str:
        if not self.requests:
            return "no request for a model came through the proxy"
        requests = counted(self.requests, "request")
        if not self.reports:
            return f"{requests}, and no compaction was needed"
        freed = sum(max(one.tokens_before - one.tokens_after, 0) for one in self.reports)
        compactions = counted(len(self.reports), "compaction")
        calls = counted(self._calls["summary"], "summary call")
        line = f"{requests}; {compactions} took out {freed:,} tokens, for {calls}"
        saved = sum(one.saved for one in store.conversations() if one.id in self.conversations)
        return f"{line}; ${saved:,.2f} saved so far at list prices" if saved >= 0.005 else line


class _Proxies(AsyncExitStack):
    """One for each server that a host may call."""

    def __init__(self, tally: _Tally, options: dict[str, Any]) -> None:
        super().__init__()
        self._tally, self._options = tally, options
        self._urls: dict[str, str] = {}

    async def proxied(self, url: object) -> str:
        if not isinstance(url, str):
            raise InvalidInput("the base URL in the host's settings is not a string")
        parts = split_url(url)
        origin = f"{parts.scheme}://{parts.netloc}"
        if origin not in self._urls:
            # The host has ended when they stop, so nobody waits for a reply. It is one person's,
            # whose archive must outlast a key and be reached by the hand-back, which has none.
            settings = Settings(upstream=origin, port=0, grace=0.1, separate_keys=False)
            proxy = serving(settings, self._tally, **self._options)
            self._urls[origin] = await self.enter_async_context(proxy)
        return self._urls[origin] + url[len(origin) :]


class _HeldLog(logging.Handler):
    """Keeps warnings until the host has given the terminal back."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines[record.getMessage()] += 1

    def __enter__(self) -> None:
        logging.root.addHandler(self)

    def __exit__(self, *_: object) -> None:
        logging.root.removeHandler(self)
        for line, times in self._lines.most_common(_MOST_WARNINGS):
            tell(line if times == 1 else f"{line} ({times:,} times)")


def _hand_back(
    command: str,
    launcher: Launcher,
    keeping: Keeping,
    tally: _Tally,
    options: dict[str, Any],
    started: float,
) -> None:
    places = []
    try:
        used = keeping.changed_since(started)
        places = [
            at for one in tally.conversations if (at := hand_back(one, used, keeping, options))
        ]
        if not places:
            mend(used, keeping)
    except (FoldlineError, OSError) as error:
        tell(f"the session could not be written for {command}: {error}")
    if places:
        where = ", ".join(places)
        tell(f"the compaction is in {where}, so the session also goes on without foldline")
    elif tally.reports:
        tell(
            f"the session may have outgrown its window: resume it with `foldline run {command}`, "
            f"and use {launcher.compact_command} there before you go on without foldline"
        )
