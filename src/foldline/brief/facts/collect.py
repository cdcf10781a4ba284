"""One pass over a conversation that sorts what it holds by who said it.

What an earlier brief carried and what a host injected both become blocks of the grammar, so the
parts of a brief need not know which of the two they are handed.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from foldline.brief.facts import (
    INTERRUPTION,
    OUTPUT,
    AgentReply,
    Facts,
    FoundBlock,
    UserMessage,
    user_messages_in,
)
from foldline.brief.facts.answers import accepts, answered_by, is_plan, is_short_reply, marked_plan
from foldline.brief.facts.attachments import trace_of
from foldline.brief.facts.speakers import (
    RESULT,
    TYPED,
    UNATTRIBUTED,
    VOUCHED,
    Segment,
    Speakers,
    adopted_identity,
    announcement,
    earlier_brief,
    flagged_as,
    injected_skill,
    inside,
    interjections,
    introduces_output,
    system_notice,
    unattributed,
)
from foldline.brief.facts.text_calls import is_call, may_be_output
from foldline.brief.facts.tool_calls import ToolStep, ToolStepReader, argument, failed, refused
from foldline.brief.grammar import (
    ENGINE_PREFIX,
    SPACER,
    Block,
    Document,
    identity_in,
    number,
    parse,
)
from foldline.brief.notes import one_line
from foldline.brief.tables import TOOLS
from foldline.hosts import byline
from foldline.hosts.profile import HOSTS, hosts_of
from foldline.messages.message import Call, Hints, Message, Result, Text
from foldline.options import Options

_HOUSEKEEPING = {command for host in HOSTS.values() for command in host.housekeeping}
_RESULTS = TOOLS["results"]
_ANSWER_OPENING: re.Pattern[str] = re.compile(_RESULTS["answer_opening"])
_ANSWER_ENDING: str = _RESULTS["answer_ending"]
_OBJECTION: str = _RESULTS["objection"]


class FactCollector:
    def __init__(
        self,
        messages: Sequence[Message],
        options: Options,
        hints: Hints,
        system: str = "",
        tools: Sequence[str] = (),
    ) -> None:
        self.said: list[UserMessage] = []
        self.steps: list[ToolStep] = []
        self.replies: list[AgentReply] = []
        self.found: list[FoundBlock] = []
        self._hints = hints
        hosts = hosts_of(messages, hints.host, system, tools)
        self._speakers = Speakers(hosts, options.injected_patterns)
        self._step_reader = ToolStepReader(options.tool_names, hosts)
        self._awaiting: dict[str, ToolStep] = {}
        self._reply_count = 0
        self._number = 0
        self._numbers = [0]
        self._command = ""
        self._messages = messages
        self._plan = ""
        """The last that the agent proposed, until the user accepts it."""
        self._prompted = False
        """The user's latest message awaits the end of its turn."""
        previous = ""
        for at, message in enumerate(messages):
            if message.role == "assistant":
                self._reply(at, message, continues=previous == "assistant")
            elif message.role == "system":
                self._system(at, message)
            else:
                doubted = message.role == "user" and may_be_output(messages, at, tools)
                self._input(at, message, doubted=doubted)
            if message.role == "assistant" and (
                at + 1 == len(messages) or messages[at + 1].role != "assistant"
            ):
                self._end_reply(self.replies[-1])
            self._numbers.append(self._number)
            previous = message.role

    def facts(self, folded: range, kept: Sequence[Message], horizon: int) -> Facts:
        """What a brief of `folded` may know: nothing from `horizon` on."""
        shown = {p.text for message in kept for p in message.parts if isinstance(p, Call | Result)}
        steps = [
            step if step.answered_at < horizon else step.unanswered()
            for step in self.steps
            if step.at < horizon
        ]
        return Facts(
            folded=folded,
            said=[one for one in self.said if one.at in folded],
            numbers=range(self._numbers[folded.start] + 1, self._numbers[folded.stop] + 1),
            steps=steps,
            hidden=[
                step
                for step in steps
                if step.at in folded
                or step.call.text not in shown
                or (step.result and step.output not in shown)
            ],
            replies=[
                reply for reply in self.replies if reply.at < horizon and reply.text != SPACER
            ],
            found=[found for found in self.found if found.at < horizon],
        )

    def _reply(self, at: int, message: Message, *, continues: bool) -> None:
        if not continues:
            self._reply_count += 1
            self._command = ""
            self.replies.append(AgentReply(at, self._number))
        reply = self.replies[-1]
        for part in message.parts:
            if isinstance(part, Text):
                reply.text = f"{reply.text}\n{part.text}" if reply.text else part.text
            elif isinstance(part, Call):
                reply.closing = False
                self._awaiting[part.id] = step = self._step_reader.read(at, part)
                self.steps.append(step)
            elif isinstance(part, Result) and part.call_id in self._awaiting:
                self._step_reader.answer(self._awaiting[part.call_id], part)

    def _end_reply(self, reply: AgentReply) -> None:
        self._plan = marked_plan(reply.text) or self._plan
        if reply.closing and self._prompted and not is_call(reply.text):
            reply.short = is_short_reply(reply.text, self.said[-1].text)
            self._prompted = False

    def _system(self, at: int, message: Message) -> None:
        texts = (part.text for part in message.parts if isinstance(part, Text))
        self.found += [FoundBlock(at, system_notice(text)) for text in texts if text.strip()]

    def _input(self, at: int, message: Message, *, doubted: bool) -> None:
        typed: list[str] = []
        introduced = False
        for part in message.parts:
            if isinstance(part, Result):
                self._result(at, part)
            elif isinstance(part, Text) and message.role == "user":
                flagged = flagged_as(message, part)
                typed += self._text(at, part.text, flagged, doubted=doubted or introduced)
                introduced = introduces_output(part.text)
        trace = trace_of(message)
        if at == 0 and [(m.role, m.text) for m in self._messages[1:2]] == [("assistant", SPACER)]:
            typed = []  # opencode asks a question in the user's name before a compaction
        if text := "\n".join(typed):
            about = {"answering": self._answered(at, text), "attached": trace}
            self._say(at, text, {name: value for name, value in about.items() if value})
        elif trace and not adopted_identity(message):
            self._segment(at, Segment(RESULT if message.text else UNATTRIBUTED, f"[{trace}]"))

    def _answered(self, at: int, text: str) -> str:
        """What `text` answers. A plan that it accepts is filed."""
        reply = self.replies[-1] if self.replies else None
        asked = reply.text if reply and reply.closing and reply.after == self._number else ""
        plan = marked_plan(asked) or (asked if is_plan(asked) and not self._edited() else "")
        if (plan or self._plan) and accepts(text, directly=bool(plan)):
            self.found.append(FoundBlock(at, Block("approved-plan", plan or self._plan)))
            self._plan = ""
        return answered_by(text, asked, acting=bool(self.steps))

    def _edited(self) -> bool:
        """Since the user last spoke. A list of steps is then a report, not a plan."""
        since = self.said[-1].at if self.said else 0
        recent = takewhile(lambda step: step.at > since, reversed(self.steps))
        return any(step.kind == "edit" for step in recent)

    def _say(self, at: int, text: str, about: dict[str, str]) -> None:
        self._number += 1
        self._prompted = True
        line = byline(self._messages[at], self._hints.times)
        self.said.append(UserMessage(at, self._number, text, about, byline=line))

    def _result(self, at: int, result: Result) -> None:
        step = self._awaiting.get(result.call_id)
        if step:
            self._step_reader.answer(step, result)
            step.answered_at = at
        if answer := self._hints.answers.get(result.call_id) or (step and _answer(step, result)):
            self._take_answer(at, answer, _questions(step) if step else [])
        self.found += [FoundBlock(at, unattributed(text)) for text in interjections(result.text)]
        if step and step.kind == "plan" and not failed(step):
            self.found.append(
                FoundBlock(at, Block("approved-plan", argument(step.call.arguments, "plan")))
            )

    def _take_answer(self, at: int, answer: str, questions: Sequence[str]) -> None:
        """A host repeats the model's questions in the answer, and may add text of its own."""
        for question in questions:
            answer = answer.replace(f'"{question}"=', "")
        if typed := self._typed(at, self._speakers.split(answer)):
            asked = " ".join(one_line(question, 200) for question in questions)
            self._say(at, "\n".join(typed).removesuffix(_ANSWER_ENDING), {"answering": asked})

    def _text(self, at: int, text: str, flagged: str, *, doubted: bool) -> list[str]:
        """Files what is the host's in one block, and returns what is the user's."""
        recorded = flagged == "summary" or text in self._hints.summaries
        if flagged and not recorded:
            return self._typed(at, [Segment(flagged, text)] if text.strip() else [])
        injected = text in self._hints.injected
        document = earlier_brief(text, self._speakers, recorded=recorded)
        if document and (recorded or (not injected and self._is_in_place(document))):
            self._adopt(at, document)
            segments = self._beside(document)
        elif document and not (injected or doubted):
            # It quotes tools and the model, so pasting it does not make it the user's words.
            pasted = text.removeprefix(document.before).removesuffix(document.after)
            self.found.append(FoundBlock(at, unattributed(pasted)))
            segments = self._beside(document)
        else:
            segments = [Segment("summary", text)] if recorded else self._speakers.split(text)
        if injected:
            kind = "skill" if self._command else "context"
            segments = [Segment(kind, p.text) if p.kind in TYPED else p for p in segments]
        elif doubted:
            segments = [Segment(RESULT, p.text) if p.kind in VOUCHED else p for p in segments]
        return self._typed(at, segments)

    def _beside(self, document: Document) -> list[Segment]:
        sides = (document.before.strip(), document.after.strip())
        return [segment for side in sides for segment in self._speakers.split(side)]

    def _typed(self, at: int, segments: list[Segment]) -> list[str]:
        return [words for segment in _joined(segments) if (words := self._segment(at, segment))]

    def _is_in_place(self, document: Document) -> bool:
        """A host may have put the spacer first since the brief was written."""
        spaced = bool(self.replies) and self.replies[0].text == SPACER
        return identity_in(document).at in (self._reply_count, self._reply_count - spaced)

    def _adopt(self, at: int, document: Document) -> None:
        said = list(user_messages_in((b for b in document.blocks if b.tag == "user"), at))
        self.said += said
        last = max([number(document.fields.get("messages")), *(one.number for one in said)])
        self._number = max(self._number + len(said), last)
        self.found += [FoundBlock(at, block) for block in document.blocks if block.tag != "user"]

    def _segment(self, at: int, segment: Segment) -> str:
        if segment.kind == "words":
            return segment.text
        if segment.kind == "shell":
            return f"!{inside(segment.text)}"
        if segment.kind == "command":
            self._command = segment.text.split()[0]
            return "" if segment.text in _HOUSEKEEPING else segment.text
        if segment.kind in (UNATTRIBUTED, RESULT):  # Its names count, even if it finds no room.
            self.found.append(FoundBlock(at, Block(OUTPUT, segment.text)))
        if block := self._block(segment):
            self.found.append(FoundBlock(at, block))
        return ""

    def _block(self, segment: Segment) -> Block | None:
        match segment.kind:
            case "context" | "unattributed" | "result" if parse(segment.text):
                return None  # foldline's own text, as a hook's output, would otherwise pile up
            case "context":
                return announcement(segment.text) or unattributed(segment.text)
            case "unattributed":
                return unattributed(segment.text)
            case "result":
                return unattributed(segment.text, seems=RESULT)
            case "skill":
                return injected_skill(segment.text, self._command.removeprefix("/"))
            case "summary":
                return Block("model-summary", segment.text)
            case "plan":
                return Block("approved-plan", segment.text)
            case "interruption":
                return Block(INTERRUPTION, str(self._number))
            case "output":
                return Block(OUTPUT, segment.text)
        return None


def _joined(segments: list[Segment]) -> list[Segment]:
    """A slash command and its arguments as the one line that the user typed."""
    if len(segments) == 1 and segments[0].kind == "words":
        return segments
    line = [inside(p.text) for kind in ("command", "arguments") for p in segments if p.kind == kind]
    others = [segment for segment in segments if segment.kind not in ("command", "arguments")]
    typed = " ".join(line).strip()
    return [Segment("command", typed), *others] if typed else others


def _questions(step: ToolStep) -> list[str]:
    listed = step.call.arguments.get("questions")
    entries = listed if isinstance(listed, list) else [step.call.arguments]
    asked = (argument(entry, "question") for entry in entries if isinstance(entry, dict))
    return list(filter(None, asked)) or [step.call.name]


def _answer(step: ToolStep, result: Result) -> str:
    """The user's words in a result. Only the tool's name can vouch for them."""
    if step.kind not in ("question", "plan") or result.text.startswith(ENGINE_PREFIX):
        return ""
    if result.failed or step.kind == "plan":
        return result.text.partition(_OBJECTION)[2] if refused(step) else ""
    return _ANSWER_OPENING.sub("", result.text)
