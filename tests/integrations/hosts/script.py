"""One long chat, played the same way on each host, with foldline and without it."""

import re
import time
from dataclasses import dataclass, replace

from tests.support.conversations import prose
from tests.support.prompt import texts
from tests.support.provider import StandIn, output_limit
from tests.support.replies import Reply

RECALL = "foldline_recall"
RULES = [
    f"Rule {number}: {rule}."
    for number, rule in enumerate(
        [
            "never touch the billing table",
            "always answer in British English",
            "do not email anyone before nine",
            "keep every amount in euros",
            "ask me before you delete a file",
            "never push to the release branch",
            "call the client Norvale, not by its old name",
        ],
        start=1,
    )
]
FOCUS = "the invoice numbers"
# Both hosts show their summariser only the first 2,000 characters of a tool result.
FACT = "The voucher for order 58213 is PLUM-7741-KESTREL."
ORDERS = f"{prose(800, 'before')}\n{FACT}\n{prose(800, 'after')}\n"
DETAIL = "The ferry to Stavanger leaves from berth 17 at 06:45."
ASKING = "Which berth does the Stavanger ferry leave from?"
MOST_TURNS = 60


def faithful(body):
    """The best that a summariser can do: every rule that it is shown, under OpenClaw's headings."""
    shown = "\n".join(texts(body["messages"]))
    rules = "\n".join(rule for rule in RULES if rule in shown)
    return Reply(
        "## Decisions\nThe user and the agent are going through the project, one step a turn.\n\n"
        f"## Open TODOs\nGo on with the next step.\n\n## Constraints/Rules\n{rules}\n\n"
        "## Pending user asks\nNone.\n\n## Exact identifiers\nNone."
    )


def junk(_body):
    return Reply("JUNK")


class Model:
    """Answers a turn at length, unless `calls` or `replies` holds something to come first."""

    def __init__(self, summarizer=faithful, reply_tokens=3_000):
        self.summarizer, self.reply_tokens = summarizer, reply_tokens
        self.calls, self.replies = [], []
        self.provider = StandIn(window=64_000, script=self._answer, summaries=self._answer)

    def _answer(self, body):
        if not body.get("tools"):
            return self.summarizer(body)
        if 0 < output_limit(body) < 30:
            return Reply("I", cut_off=True)
        if self.calls:
            return Reply(calls=(self.calls.pop(0),))
        if self.replies:
            return Reply(self.replies.pop(0))
        return Reply(prose(self.reply_tokens, len(self.provider.log)))

    @property
    def last(self):
        """The latest request of the agent."""
        return next(call for call in reversed(self.provider.log) if call.body.get("tools"))

    @property
    def opening(self):
        """Its first user message: after a compaction, the summary."""
        return "\n".join(texts(next(m for m in self.last.body["messages"] if m["role"] == "user")))

    @property
    def summary_requests(self):
        return [call for call in self.provider.log if not call.body.get("tools")]

    def until(self, has_come):
        """For a turn that the host starts by itself."""
        deadline = time.monotonic() + 90
        while not has_come():
            assert time.monotonic() < deadline, "the turn did not come"
            time.sleep(0.2)

    def use(self, chat, tool, **arguments):
        """Has the agent call a tool in a turn of its own. Returns the result that it was sent."""
        self.calls.append((tool, arguments))
        assert chat.say("Look it up.")
        results = [m for m in self.last.body["messages"] if m["role"] == "tool"]
        return "\n".join(texts(results[-1:]))


@dataclass
class Outcome:
    rules: list
    """How many of the seven were sent after each compaction: five automatic, then a manual one."""
    lost_turns: int = 0
    recalled: bool = False
    focused: bool = False


def play(chat, model, workspace):
    (workspace / "today.txt").write_text(ORDERS)
    assert FACT in model.use(chat, "read", path="today.txt")
    (workspace / "today.txt").write_text("No orders yet.")
    outcome, summary = Outcome([]), None
    for turn in range(MOST_TURNS):
        rule = f"{prose(200, ('user', turn))} {RULES[turn]}" if turn < len(RULES) else "Go on."
        outcome.lost_turns += not chat.say(f"Step {turn + 1}. {rule}")
        compacted = "was compacted" in model.opening
        if compacted and (start := model.last.body["messages"][1:3]) != summary:
            summary = start
            outcome.rules.append(sum(rule in model.last.text for rule in RULES))
        if len(outcome.rules) == 5 or outcome.lost_turns == 3:
            break
    if outcome.lost_turns:
        return outcome
    assert FACT not in model.last.text
    outcome.recalled = FACT in model.use(chat, RECALL, query="order 58213")
    outcome.lost_turns += not chat.say("Go on.")
    before = len(model.summary_requests)
    chat.compact(FOCUS)
    outcome.focused = any(
        "invoice numbers" in call.text for call in model.summary_requests[before:]
    )
    outcome.lost_turns += not chat.say("Go on.")
    outcome.rules.append(sum(rule in model.last.text for rule in RULES))
    assert not model.provider.invalid
    return outcome


class Talk:
    """A chat whose summaries are slow, judged after each turn by what the model was sent."""

    def __init__(self, chat, model, seconds=12):
        self.chat, self.model = chat, model
        self.said, self.not_whole, self.briefs = [], [], set()
        self.overtaking = 0
        """Turns that were answered while a summary was being written."""
        self.seconds, self.tokens = [], []
        """Of each turn."""
        self._delay, self._written_at = seconds, 0
        model.summarizer = self._slowly
        model.replies.append(f"{prose(900, 'a')}\n{DETAIL}\n{prose(900, 'b')}")

    def _slowly(self, body):
        self._written_at = time.monotonic() + self._delay
        return replace(faithful(body), delay=self._delay)

    def step(self, number):
        """The user pauses for a summary, but only once a whole turn has overtaken it."""
        was_writing = time.monotonic() < self._written_at
        self.say(f"Step {number}. {prose(30, ('user', number))} {RULES[(number - 1) % len(RULES)]}")
        if was_writing:
            self._wait_for_the_summary()

    def until_compacted(self, times):
        for number in range(1, MOST_TURNS * 2):
            self.step(number)
            # A summary is asked for only once the one before it is in use.
            if len(self.briefs) >= times and len(self.model.summary_requests) > times:
                return
        raise AssertionError(f"Only {len(self.briefs)} compactions")

    def until_settled(self):
        """Until the summary under way has been written and a turn has seen that."""
        for _ in range(2):
            self._wait_for_the_summary()
            self.say("Go on.")

    def _wait_for_the_summary(self):
        time.sleep(max(self._written_at - time.monotonic(), 0))

    def say(self, text):
        started = time.monotonic()
        assert self.chat.say(text)
        self.seconds.append(time.monotonic() - started)
        self.tokens.append(self.model.last.tokens)
        self.overtaking += time.monotonic() < self._written_at
        self.said.append(text)
        sent = "\n".join(texts(self.model.last.body["messages"]))
        self.not_whole += [said for said in self.said if said not in sent]
        self.briefs |= set(re.findall(r"<foldline-brief v=\d+ id=(\w+)", self.model.opening))
