"""The bill at default settings on models with a window of 1M tokens, against being left alone.

`python -m benchmarks.bill [--no-peers] [MODEL ...]`

A summary is priced with 2,000 tokens of output, and a system prompt that only a file's usage shows
is counted. The peers act by size, so they are given each session's last request alone: LangChain
has no default trigger, and the others act at 85% of the window.
"""

import argparse
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.peers.environments import PEERS, install, measure
from foldline.messages.message import Hints, Json, Message, Reasoning, Text
from foldline.replay.folding import Folding
from foldline.replay.recording import Recording, size
from foldline.replay.records import StrategyScore
from foldline.replay.scoring import score, total
from foldline.replay.strategies import nothing
from foldline.transcripts import load_transcript
from tests.support.conversations import Conversation, prose
from tests.support.corpus import ABSENT, corpus_files

MODELS = ("claude-sonnet-4-6", "claude-opus-4-8", "gpt-5.4")
WINDOW, LONG, DOCUMENT, QUESTIONS = 1_000_000, 200_000, 300_000, 40
SUMMARY = prose(2_000)


class Run(NamedTuple):
    name: str
    recording: Recording
    folding: Folding
    ours: StrategyScore
    alone: StrategyScore

    def worst(self) -> tuple[float, str]:
        """The highest ratio, had the conversation ended at any turn."""
        bills = zip(accumulate(self.ours.costs), accumulate(self.alone.costs), strict=True)
        ratio, turn = max((ours / alone, turn) for turn, (ours, alone) in enumerate(bills, 1))
        return ratio, f"{self.name}, turn {turn}"


def run(name: str, recording: Recording) -> Run:
    folding = Folding(recording, {"window": WINDOW}, SUMMARY)
    needed = recording.needed_beyond(100_000)
    ours = score("foldline", recording, folding.changes, WINDOW, needed)
    return Run(name, recording, folding, ours, score("", recording, nothing(recording), WINDOW, {}))


def variants(path: Path, model: str) -> dict[str, Recording]:
    transcript = load_transcript(path, whole=True)
    recorded = Recording.of(transcript, model)
    request, untimed = recorded.request, replace(transcript.hints, usage={})
    return {
        "As recorded": recorded,
        "With a cache that never expires": Recording(request, transcript.format, untimed, {}),
    }


def corpus_rows(model: str, *, peers: bool) -> Iterator[list[str]]:
    sessions = {f"{path.parent.name}/{path.stem}": variants(path, model) for path in corpus_files()}
    long = {name for name, each in sessions.items() if size(each["As recorded"].messages) >= LONG}
    for variant in next(iter(sessions.values())):
        runs = [run(name, each[variant]) for name, each in sessions.items()]
        chosen = [one for one in runs if one.name in long]
        ours, alone = total([one.ours for one in chosen]), total([one.alone for one in chosen])
        ratios = [sum(one.ours.costs) / sum(one.alone.costs) for one in chosen]
        worst, where = max(one.worst() for one in runs)
        yield [
            f"{model}, {len(chosen)} sessions",
            variant,
            f"${alone.cost:,.2f}",
            f"{(ours.cost or 0) / (alone.cost or 1):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            str(ours.compactions),
            f"{ours.recall:.2f}",
            f"{worst:.3f}" + f" ({where})" * (worst > 1.0005),
        ]
    if peers:
        for name, acts in peers_act([sessions[name]["As recorded"] for name in long]).items():
            outcome = ["not priced", f"in {sum(acts)} sessions"] if any(acts) else ["1.00", "0"]
            yield ["", name, "", *outcome, "", ""]


def peers_act(recordings: Sequence[Recording]) -> dict[str, list[bool]]:
    """Each acts by size alone, so one that leaves a session's last request has left them all."""
    histories = [
        ([chat for m in one.messages[: one.turns[-1]] for chat in as_chat(m)], one.tokens)
        for one in recordings
    ]
    with TemporaryDirectory() as folder:

        def acts(window: int) -> dict[str, list[bool]]:
            job = {"window": window, "histories": histories}
            Path(folder, "histories.json").write_text(json.dumps(job))
            return measure("defaults", Path(folder), PEERS)

        control = acts(LONG)
        if not all(any(control[name]) for name in PEERS if name != "LangChain"):
            raise RuntimeError("a peer that has a default trigger did not act in a small window")
        return acts(WINDOW)


def as_chat(message: Message) -> Iterator[Json]:
    for result in message.results:
        yield {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
    text = "\n".join(part.text for part in message.parts if isinstance(part, Text | Reasoning))
    if message.role == "assistant":
        calls = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
            }
            for c in message.calls
        ]
        yield {"role": "assistant", "content": text, "tool_calls": calls}
    elif text:
        yield {"role": "user", "content": text}


def document_rows(model: str) -> Iterator[list[str]]:
    sample = Recording(
        Conversation("chat", model=model).user(prose(9_000)).request, "chat", Hints(), {}
    )
    text = prose(DOCUMENT * 9_000 // sample.messages[-1].tokens, "document")
    for answer, pause in ((500, 30), (500, 4_000), (8_000, 30), (8_000, 4_000)):
        talk = Conversation("chat", model=model).user(text)
        for number in range(QUESTIONS):
            talk.reply(prose(answer, number)).user(f"What does part {number} say?")
        times = {index: 1.0 + index // 2 * pause for index in range(len(talk.messages) + 2)}
        one = run("", Recording(talk.request, "chat", Hints(), times))
        whole = sum(any(text in message.text for message in view) for view in views(one.folding))
        yield [
            model,
            f"{answer:,}",
            f"{pause:,}",
            f"{whole} of {len(one.recording.turns)}",
            str(one.ours.compactions),
            f"{sum(one.ours.costs) / sum(one.alone.costs):.2f}",
            f"{one.worst()[0]:.3f}",
        ]


def views(folding: Folding) -> Iterator[list[Message]]:
    view: list[Message] = []
    for change in folding.changes:
        view[change.same :] = change.added
        yield view


def show(headings: str, rows: Iterator[list[str]]) -> None:
    print(f"\n| {headings} |\n" + "|---" * (headings.count("|") + 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bill", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=MODELS)
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    given = parser.parse_args()
    logging.disable()
    if not corpus_files():
        sys.exit(ABSENT)
    if given.peers:
        install()
    show(
        "Model | Case | Left alone | Bill (by session) | Compactions | Recall | Worst",
        (row for model in given.models for row in corpus_rows(model, peers=given.peers)),
    )
    show(
        "Model | Answer, tokens | Pause, s | Requests with it whole | Compactions | Bill | Worst",
        (row for model in given.models for row in document_rows(model)),
    )


if __name__ == "__main__":
    main()
