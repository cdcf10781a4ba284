"""Prints the comparison as Markdown. It needs Linux.

    python -m benchmarks.peers [check compaction imports proxy scale stress words]

Each peer is installed under `~/.cache/foldline-benchmarks`, and runs offline, with telemetry off
and a scratch home. The foldline that is measured is that of this checkout.

- Histories are made from Python's own source and documentation. The stand-in model counts o200k
  tokens, checks the pairing of tool calls, and returns a fixed summary.
- Converting a history to a peer's own messages is not timed, and peers are given the last reply's
  usage. "foldline in LangChain" is the middleware, and includes reading LangChain's messages.
- foldline has `threshold=0.8`, since the default would compact where a check is timed.
- LangChain acts at 85% of the window, keeps 30% and summarises all that it removes. deepagents is
  as it comes. pydantic-ai acts at 85%, keeps 30% and all the user's messages, and falls back on a
  sliding window; it is timed at quicker settings than those. LiteLLM only routes.
- A ratio is the peer's figure over foldline's.
- A timed compaction is at 88% of the window, or 105% for "over", and runs in the background. On a
  request's thread, the dearer of two requests counts: the one that starts the job, and the one that
  puts it to use. In the agent loops foldline waits for its summaries, as the peers do.
- For the busy proxy, twelve clients each send three new histories of 2 MB, all over the window.
  Meanwhile a request of 8 KB goes out every 40 ms on a new connection, answered or not.
- A message counts as seen only if its start, middle and end all reached the model.
"""

import argparse
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.peers.environments import (
    CHECKOUT,
    CONTENDERS,
    PEERS,
    install,
    measure,
    run_python,
    version,
)
from benchmarks.peers.proxies import measure_proxies

CHECKS = {
    "again": "The same objects again",
    "growing": "One round longer each time",
    "parsed": "The same history, parsed anew",
    "first": "A history never seen before",
    "second": "Its second sight, one round longer",
    "third": "Its third",
    "three": "Those three together",
}
COMPACTIONS = {
    ("running", "request"): "Running conversation: the most on a request's thread",
    ("running", "total"): "Running conversation: all threads",
    ("first", "request"): "Never seen before: the most on a request's thread",
    ("first", "total"): "Never seen before: all threads",
    ("over", "request"): "Over the window: the most on a request's thread",
}
PROXY = {
    "growing": "Added ms, one round longer each time",
    "stream": "Added ms to a stream's first event",
    "first": "Added ms, a history never seen before",
    "second": "Added ms, its second sight",
    "memory": "Resident MB afterwards",
    "busy_median": "A small request beside twelve of 2 MB: median ms",
    "busy_p95": "Its 95th percentile",
    "busy_most": "Its slowest",
    "peak": "Peak resident MB under that load",
}


def check(scratch: Path) -> Iterator[str]:
    """Check below the threshold: 2,000 messages, median CPU ms"""
    found = measure("check", scratch)
    yield _compared(found, CHECKS, "LangChain")
    blind = [name for name, figures in found.items() if not figures["notices"]]
    yield f"An edit in place goes unnoticed by: {', '.join(blind) or 'none'}."


def compaction(scratch: Path) -> Iterator[str]:
    """One compaction: 2,000 messages, a free summariser, median CPU ms"""
    found = {
        name: {(case, cost): figures[case][cost] for case, cost in COMPACTIONS}
        for name, figures in measure("compaction", scratch).items()
    }
    yield _compared(found, COMPACTIONS, "deepagents")
    yield "foldline and deepagents write an archive to disk in that time; the others keep none."


def imports(scratch: Path) -> Iterator[str]:
    """Import: median CPU ms of five new processes"""
    code = "import time; t = time.process_time(); {}; print((time.process_time() - t) * 1000)"
    found = {
        name: median(
            float(run_python(c.environment, scratch, "-c", code.format(c.imports)))
            for _ in range(5)
        )
        for name, c in CONTENDERS.items()
    }
    fastest = min(PEERS, key=found.__getitem__)
    yield _compared({name: {"ms": ms} for name, ms in found.items()}, {"ms": "Import"}, fastest)


def proxy(scratch: Path) -> Iterator[str]:
    """Proxy: 400 KB requests, median wall time over that of a direct call"""
    found = measure_proxies(scratch)
    yield _compared(found, PROXY, "LiteLLM")
    ours = found["foldline"]
    yield (
        f"Under that load foldline made {ours['compactions']:.0f} compactions beside "
        f"{ours['busy_samples']} small requests. LiteLLM only routes."
    )


def scale(scratch: Path) -> Iterator[str]:
    """Ten times the history: from 2,000 messages to 20,000"""
    found = measure("scale", scratch)
    titles = {
        "check": "Check of the same objects, CPU ms",
        "compaction": "One compaction, CPU ms",
        "memory": "Its peak of Python allocations, MB",
    }
    rows = {title: _cells(found, lambda f, k=key: _growth(*f[k])) for key, title in titles.items()}
    yield _table(found, rows)


def stress(scratch: Path) -> Iterator[str]:
    """Stress: one step of each agent loop, with a declared window of 128,000 tokens"""
    found = measure("stress", scratch)
    views = {
        "Messages that reached neither a good summary nor the final request:": "{unseen:.1%}",
        "The user's rules, word for word in the final request:": "{rules[0]} of {rules[1]}",
        "Tokens in the final request (and requests that overflowed):": "{tokens:,} ({rejected})",
    }
    for caption, form in views.items():
        yield caption
        yield _table(
            found,
            {c: [_outcome(f[c], form) for f in found.values()] for c in found["foldline"]},
        )


def words(scratch: Path) -> Iterator[str]:
    """The user's words: 60 turns in a window of 32,000 tokens"""
    found = measure("words", scratch)
    forms = {
        "Rules in the last request": "{rules[0]} of {rules[1]}",
        "User messages whole in it": "{words[0]} of {words[1]}",
        "Summary calls": "{summaries}",
        "Mean tokens a request": "{mean_tokens:,.0f}",
    }
    yield _table(
        found, {title: [_outcome(f, form) for f in found.values()] for title, form in forms.items()}
    )
    yield (
        "The summariser returns a fixed text, so this counts what code carries over. "
        "A real model's summary would keep some rules for every contender."
    )


PARTS = {part.__name__: part for part in (check, compaction, imports, proxy, scale, stress, words)}


def _table(columns: Iterable[str], rows: dict[str, list[str]]) -> str:
    heads = ["", *columns]
    lines = [heads, ["---"] * len(heads), *([title, *cells] for title, cells in rows.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(found: dict[str, Any], form: Callable[..., str]) -> list[str]:
    return list(map(form, found.values()))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _growth(small: float, large: float) -> str:
    return f"{_figure(small)} to {_figure(large)} ({large / small:.1f}x)"


def _compared(found: dict[str, Any], titles: dict[Any, str], peer: str) -> str:
    """The figures, then the peer's as a multiple of foldline's: above 1x, foldline takes less."""
    ours = [name for name in found if name.startswith("foldline")]
    rows = {
        title: [_figure(figures[key]) for figures in found.values()]
        + [f"{found[peer][key] / found[name][key]:.2f}x" for name in ours]
        for key, title in titles.items()
    }
    return _table([*found, *(f"{peer} / {name}" for name in ours)], rows)


def _outcome(found: dict[str, Any], form: str) -> str:
    return "**raises**" if "error" in found else form.format(**found)


def _setting(scratch: Path) -> str:
    installed = {c.distribution: c.environment for c in map(CONTENDERS.get, PEERS)}
    versions = [
        f"{name} {version(environment, name, scratch)}"
        for name, environment in {**installed, "litellm": "litellm"}.items()
    ]
    machine = f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    code = "import foldline; print(foldline.__path__[0])"
    for environment in ("foldline", "langchain"):
        if not Path(run_python(environment, scratch, "-c", code)).is_relative_to(CHECKOUT):
            raise RuntimeError(f"the {environment} environment imports another checkout's foldline")
    measured = f"foldline from {CHECKOUT}, {', '.join(versions)}"
    return f"Python {platform.python_version()} on {machine}; {measured}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"no part {', '.join(unknown)}: choose from {', '.join(PARTS)}")
    install()
    with TemporaryDirectory() as folder:
        print(_setting(Path(folder)))
        for name in chosen:
            print(f"\n### {PARTS[name].__doc__}", flush=True)
            for block in PARTS[name](Path(folder)):
                print(f"\n{block}", flush=True)


if __name__ == "__main__":
    main()
