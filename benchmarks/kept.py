"""Kept at the cap: what a chat's brief still shows, with no model, beside a plain tail.

Chats and statements alternate between two halves; the ranking was tuned on the first alone.
A turn is shown if the brief holds half of its five-word runs.
"""

import tomllib
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import fmean

from benchmarks.chats import Chat, Question, Shown, Turn, filler, locomo, planted, prefeval, turn
from foldline import Compactor

CAP, FOLDS = 15_000, 5
SMALL_SHARE = 0.4
HALVES = ("tuned on", "held out")
STATEMENTS = tomllib.loads(Path(__file__).with_name("statements.toml").read_text("utf-8"))
_SEEDS = 4


def rules(folder: Path) -> Iterator[Chat]:
    """Each rule opens a longer message of the filler, in its first line or on a line of its own."""
    for seed in range(2 * _SEEDS):
        random, messages, stated = Random(seed), filler(folder), STATEMENTS["rules"][seed % 2 :: 2]
        longer = [m for m in messages[::2] if len(m["content"]) > 150 and m["content"].isascii()]
        for rule, message in zip(stated, random.sample(longer, len(stated)), strict=True):
            message["content"] = rule + random.choice([" ", "\n\n"]) + message["content"]
        yield Chat(messages, [Question("", [rule]) for rule in stated])


def facts(folder: Path) -> Iterator[Chat]:
    """One line in six is a fact. The others are short requests, and chat that answers nothing."""
    lines = [m["content"] for m in filler(folder)[::2]]
    for chat in locomo(folder):
        evidence = {text for question in chat.questions for text in question.evidence}
        lines += {m["content"] for m in chat.messages if m["role"] == "assistant"} - evidence
    lines = sorted(line for line in lines if len(line) < 100)
    for seed in range(2 * _SEEDS):
        random, stated = Random(seed), STATEMENTS["facts"][seed % 2 :: 2]
        drawn = random.sample(lines, 10 * len(stated))
        talk = [turn(("user", "assistant")[at % 2], line) for at, line in enumerate(drawn)]
        yield Chat(planted(stated, talk, random), [Question("", [fact]) for fact in stated])


def brief_of(messages: Sequence[Turn], cap: int, folds: int) -> str:
    brief = ""
    for start, end in pairwise(len(messages) * n // folds for n in range(folds + 1)):
        history = [*([turn("user", brief)] if brief else []), *messages[start:end]]
        with Compactor(format="chat") as compactor:
            brief = compactor.fold({"model": "gpt-4o", "messages": history}, max_chars=cap).brief
    return brief


def scores(chat: Chat, *, small: bool) -> list[float]:
    """Of a plain tail and of the brief, the share of questions whose evidence is all shown."""
    whole = "\n".join(message["content"] for message in chat.messages)
    cap, folds = (int(len(whole) * SMALL_SHARE), 1) if small else (CAP, FOLDS)
    return [
        fmean(all(text in shown for text in question.evidence) for question in chat.questions)
        for shown in (Shown(whole[-cap:]), Shown(brief_of(chat.messages, cap, folds)))
    ]


SETS: dict[str, Callable[[Path], Iterator[Chat]]] = {
    "LoCoMo": locomo,
    "PrefEval": prefeval,
    "rules": rules,
    "facts": facts,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the data; see benchmarks/chats.py")
    parser.add_argument("--half", choices=HALVES, help="only this one")
    arguments = parser.parse_args()
    print(f"{'data':<10}{'half':<10}{'chats':>6}{'plain tail':>12}{'foldline':>12}")
    for name, load in SETS.items():
        chats = list(load(arguments.folder))
        for half in [arguments.half] if arguments.half else HALVES:
            rows = [scores(chat, small=load is facts) for chat in chats[HALVES.index(half) :: 2]]
            means = "".join(f"{fmean(column):>12.3f}" for column in zip(*rows, strict=True))
            print(f"{name:<10}{half:<10}{len(rows):>6}{means}")


if __name__ == "__main__":
    main()
