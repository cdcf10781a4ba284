"""A user's answer, and what it answers: a question, a list of choices or a plan.

An answer in a tool's result is trusted by its tool or a session's flags, never by its text.
"""

import re

from foldline.brief.notes import one_line
from foldline.brief.sentences import sentences
from foldline.brief.tables import load

_TABLE = load("replies")
_ANSWERS, _PLANS = _TABLE["answers"], _TABLE["plans"]


def _opening(cues: list[str]) -> re.Pattern[str]:
    return re.compile(rf"\W*?(?:{'|'.join(cues)})(?![\w'-])", re.IGNORECASE)


_ASSENT, _ORDER = _opening(_ANSWERS["assent"]), _opening(_PLANS["orders"])
_ANSWER = _opening(_ANSWERS["assent"] + _ANSWERS["other"] + _PLANS["orders"])
_RESERVATION = re.compile("|".join(_ANSWERS["reservation"]), re.IGNORECASE)
_PROPOSAL = re.compile("|".join(_ANSWERS["proposal"]), re.IGNORECASE)
_PLAN_NAME = re.compile("|".join(_PLANS["names"]), re.IGNORECASE)
_QUESTION_MARK = re.compile(r"\?(?![^\s*)\"'”»])|[？؟]")
_ITEM = re.compile(r"^[ \t#*-]*+(?:\w++ )?\(?(\d{1,2}|[A-Ha-h])[.):][ *][^\n]++", re.MULTILINE)
_CHOICE = re.compile(r"\b(?:\d{1,2}|[A-H])\b|(?<=\()[a-h]|\A[a-h]\Z|(?<=option )[a-h]\b")
_FEW_WORDS, _FEW_BYTES, _SHORT = 3, 24, 80
_ENDING, _QUOTED, _LEAST_QUOTED, _QUOTED_ITEM = 400, 200, 40, 100
_LEAST_STEPS = 3


def is_request(text: str, *, answering: bool) -> bool:
    """Whether `text` asks for something of its own, and does not just let the work go on."""
    if answering:
        return len(text) > _SHORT
    return not is_bare_answer(text)


def is_bare_answer(text: str) -> bool:
    """Such as "Yes." or "no, thanks", and no more."""
    return _is_terse(text) and bool(_ANSWER.match(text))


def is_short_reply(reply: str, text: str) -> bool:
    """Whether the agent's `reply` means little without the user's `text`."""
    answers = len(reply) <= _SHORT and (_QUESTION_MARK.search(text) or _ANSWER.match(reply))
    return bool(reply.strip()) and (_is_terse(reply) or bool(answers))


def answered_by(text: str, reply: str, *, acting: bool = False) -> str:
    """The words of `reply` without which `text` cannot be understood, if there are any.

    In a chat, a long "Yes, ..." says what it is about. To an `acting` agent it may be consent.
    """
    cued = (acting or len(text) <= _SHORT) and _ANSWER.match(text)
    short = len(text) <= _SHORT and not _QUESTION_MARK.search(text)
    labels = dict.fromkeys(map(str.lower, _CHOICE.findall(text[:_SHORT]))) if cued or short else {}
    items = {item[1].lower(): item[0] for item in _ITEM.finditer(reply)} if labels else {}
    chosen = [one_line(items[label], _QUOTED_ITEM) for label in labels if label in items]
    if not (cued or (short and _is_terse(text)) or (chosen and len(text) <= _SHORT // 2)):
        return ""
    ending = list(sentences(reply[-_ENDING:]))
    asking = [n for n, sentence in enumerate(ending) if _QUESTION_MARK.search(sentence)]
    if cued and not asking:
        asking = [n for n, sentence in enumerate(ending) if _PROPOSAL.search(sentence)]
    question = ""
    for n in range(asking[-1], -1, -1) if asking else ():
        # "Shall I?" says little without the sentence before it.
        wanted = n in asking or (len(question) < _LEAST_QUOTED and not chosen)
        if question and (not wanted or len(ending[n] + question) > _QUOTED):
            break
        question = ending[n] + question
    return " ".join([*chosen, one_line(question, _QUOTED)]).replace("**", "").strip()


def marked_plan(reply: str) -> str:
    """The plan that a host's mode has the agent put in tags."""
    plans = (reply.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0] for tag in _PLANS["tags"])
    return next(filter(None, plans), "").strip()


def is_plan(reply: str) -> bool:
    """Whether it calls itself one, and then lists steps."""
    steps = list(_ITEM.finditer(reply))
    return len(steps) >= _LEAST_STEPS and bool(_PLAN_NAME.search(reply, 0, steps[0].start()))


def accepts(text: str, *, directly: bool) -> bool:
    """Whether `text` accepts a plan. A mere yes does so only `directly` after it."""
    agrees = _ORDER.match(text) or (directly and _ASSENT.match(text) and len(text) <= _SHORT)
    return bool(agrees) and not (_QUESTION_MARK.search(text) or _RESERVATION.search(text))


def _is_terse(text: str) -> bool:
    fits = len(text[:_SHORT].encode(errors="replace")) <= _FEW_BYTES
    return fits and len(text.split()) <= _FEW_WORDS
