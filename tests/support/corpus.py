"""Finds the real conversations and provider errors, which are kept outside the repository.

The corpus is `$FOLDLINE_CORPUS`, or `../shared/corpus` beside the checkout. It holds the folders
`anthropic`, `claude-code`, `codex`, `openai-chat` and `pi`. The table of errors,
`overflow-errors.jsonl`, lies beside it.
"""

import json
import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
CORPUS = Path(os.environ.get("FOLDLINE_CORPUS") or CHECKOUT.parent / "shared" / "corpus")
ERRORS = CORPUS.parent / "overflow-errors.jsonl"
ABSENT = "no corpus of real conversations; set FOLDLINE_CORPUS to its folder"

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason=ABSENT)
needs_errors = pytest.mark.skipif(not ERRORS.is_file(), reason=ABSENT)


def corpus_files(*folders):
    """The conversations in `folders` ("pi", "codex", ...), or all of them; none if absent."""
    found = sorted(CORPUS.glob("*/*.json*"))
    return [path for path in found if not folders or path.parent.name in folders]


def corpus_file(name):
    """One conversation, such as "pi/openclaw-lru.jsonl". Skips the test if it is absent."""
    if not (CORPUS / name).is_file():
        pytest.skip(ABSENT)
    return CORPUS / name


def each_corpus_file(*folders):
    """A decorator that runs a test once for each conversation, passed as `path`."""
    cases = [pytest.param(p, id=f"{p.parent.name}/{p.name}") for p in corpus_files(*folders)]
    return pytest.mark.parametrize("path", cases or [pytest.param(None, marks=_SKIP)])


def error_rows():
    """Real provider errors, each with its right classification; none if absent."""
    lines = ERRORS.read_bytes().splitlines() if ERRORS.is_file() else []
    return [json.loads(line) for line in lines]


_SKIP = pytest.mark.skip(reason=ABSENT)
