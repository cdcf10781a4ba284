"""A strict provider that runs in the test's own process.

    provider = StandIn("anthropic", window=8_000, summaries=["empty", "good"])
    with Compactor(provider, window=8_000) as compactor:    # AsyncCompactor(provider.asend)
        compactor.complete(request)
    assert not provider.invalid

Every setting is an attribute, and may be changed between requests.
"""

import asyncio
import json
import re
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tests.support.prompt import Prompt, count_text, texts
from tests.support.replies import BODIES, Failure, Reply, Usage, reply_messages
from tests.support.strict import Refused, check_sendable, messages_of, require, roles_alternate

SUMMARY = (
    "The agent is partway through the user's task. It has read the main modules, changed two of "
    "them and run the checks. One check still fails; mending it is the next step."
)
JUNK = "JUNK"
"""Stands in every bad summary that has text, so that a test can look for it."""
SUMMARIES = {
    "good": Reply(SUMMARY),
    "slow": Reply(SUMMARY, delay=0.5),
    "hang": Reply(f"{JUNK} that came too late. {SUMMARY}", delay=60),
    "empty": Reply(""),
    "length": Reply(f"{JUNK} that was cut off. {SUMMARY} After that it", cut_off=True),
    "tool_call": Reply(f"{JUNK} before a call. {SUMMARY}", calls=(("read", {"path": "a.py"}),)),
    "loop": Reply(f"The task: {JUNK} the constraints: " * 40),
    "fail": Failure(500, f"{JUNK}: the server had an error while processing the request."),
    "rate_limit": Failure(
        429, "Rate limit reached for requests.", "rate_limit_exceeded", {"retry-after": "1"}
    ),
}
TOO_LONG = {
    "gemini": "The input token count ({tokens}) exceeds the maximum number of tokens allowed "
    "({window}).",
    "converse": "Input is too long for requested model.",
    "chat": "This model's maximum context length is {window} tokens. "
    "However, your messages resulted in {tokens} tokens.",
    "anthropic": "prompt is too long: {tokens} tokens > {window} maximum",
    "responses": "Input tokens exceed the configured limit of {window} tokens. "
    "Your messages resulted in {tokens} tokens.",
}
TOO_LONG_NO_NUMBERS = "Your input exceeds the context window of this model."
RESERVE_TOO_LARGE = (
    "input length and `max_tokens` exceed context limit: {tokens} + {reserve} > {window}, "
    "decrease input length or `max_tokens` and try again"
)
NO_MAX_TOKENS = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. "
    "Use 'max_completion_tokens' instead."
)
NO_PREFIX_CHECK = r"claude-\w+-4|claude-opus-5(?![.-]\d\b)"
OVERFLOW = "context_length_exceeded"
INVALID = "invalid_request"


@dataclass
class Call:
    """One request that the stand-in received, and what became of it."""

    api: str
    body: dict
    is_summary: bool
    tokens: int = 0
    cached: int = 0
    """Tokens read from the cache."""
    repeated: int = 0
    """Tokens that repeat the start of an earlier request, with or without a breakpoint."""
    reply: dict | None = None
    failure: Failure | None = None
    delay: float = 0
    cancelled: bool = False
    headers: dict = field(default_factory=dict)
    """Over HTTP only, as is `raw`. The names are in lower case."""
    raw: bytes = b""

    @property
    def text(self):
        return "\n".join(texts(messages_of(self.body)))

    @property
    def cached_share(self):
        return self.cached / self.tokens


@dataclass
class StandIn:
    api: str = "chat"
    """For bodies with `messages`; one with `input` is always taken as Responses."""
    window: int = 128_000
    numbers: bool = True
    """Whether an overflow error gives the sizes."""
    shares_window: bool = False
    """Whether the request's output limit counts against the window."""
    density: float = 1.0
    """Scales the token count, as another tokenizer would."""
    max_bytes: int | None = None
    max_images: int | None = None
    strict: bool = True
    alternates: bool = False
    """Whether Chat roles have to alternate. As llama.cpp does, it answers 500 if they do not."""
    refuses_max_tokens: bool = False
    thinking: bool = False
    """Whether replies start with reasoning. Anthropic's is signed and checked on its return."""
    script: list | Callable = field(default_factory=list)
    """The next answers to ordinary requests (text, `Reply` or `Failure`), after which the model
    just says that it is done; or a function of the body."""
    summaries: str | list | Callable = "good"
    """The answer to summary requests: a name from `SUMMARIES`, a `Reply` or a `Failure`; a list
    of those, whose last entry repeats; or a function of the body."""
    report: Callable = lambda usage: usage
    """Changes the `Usage` that a reply reports."""
    log: list = field(default_factory=list, repr=False)
    most_summaries_at_once: int = 0

    def __post_init__(self):
        self._lock, self._released = threading.RLock(), threading.Event()
        self._cache, self._seen = set(), set()
        self._summaries_now = 0
        self._threads = {}

    def __call__(self, body):
        call = self.receive(body)
        with self._working_on(call):
            self._released.wait(call.delay)
        return _outcome(call)

    async def asend(self, body):
        call = self.receive(body)
        await self.work_on(call)
        return _outcome(call)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.release()

    def release(self):
        """Ends every delay, present and future."""
        self._released.set()

    @property
    def main_calls(self):
        return [call for call in self.log if not call.is_summary]

    @property
    def summary_calls(self):
        return [call for call in self.log if call.is_summary]

    @property
    def invalid(self):
        """Why each request that broke a rule of its API was refused."""
        return [c.failure.message for c in self.log if c.failure and c.failure.code == INVALID]

    @property
    def overflows(self):
        return [call for call in self.log if call.failure and call.failure.code == OVERFLOW]

    def count(self, body, api=None):
        return Prompt(body, api or self._api_of(body), self.density).tokens

    def receive(self, body, api=None):
        """Logs a request and decides its answer, without waiting or raising."""
        wire = json.dumps(body)
        call = Call(api or self._api_of(body), json.loads(wire), is_summary_request(body))
        with self._lock:
            self.log.append(call)
            try:
                self._answer(call, len(wire))
            except Refused as refusal:
                call.failure = Failure(400, str(refusal), INVALID)
        return call

    async def work_on(self, call):
        """Takes as long as the answer is meant to."""
        clock = asyncio.get_running_loop().time
        end = clock() + call.delay
        with self._working_on(call):
            while clock() < end and not self._released.is_set():
                await asyncio.sleep(min(end - clock(), 0.05))

    @contextmanager
    def _working_on(self, call):
        with self._lock:
            self._summaries_now += call.is_summary
            self.most_summaries_at_once = max(self.most_summaries_at_once, self._summaries_now)
        try:
            yield
        except asyncio.CancelledError:
            call.cancelled = True
            raise
        finally:
            with self._lock:
                self._summaries_now -= call.is_summary

    def _api_of(self, body):
        return "responses" if "input" in body else self.api

    def _answer(self, call, size):
        thread = call.body.get("thread") or {}
        held = self._threads.get(thread.get("previous_message_id"))
        whole = {**call.body, "messages": held + call.body["messages"]} if held else call.body
        if self.strict:
            check_sendable(whole, call.api)
        prompt = Prompt(whole, call.api, self.density)
        call.tokens = prompt.tokens
        drops = "drop_block" in str(call.body.get("thinking"))  # in place of a refusal
        model = call.body.get("model") or call.body.get("modelId")
        if not (drops or re.search(NO_PREFIX_CHECK, str(model))):
            prompt.require_bound_thinking()
        require(not (self.refuses_max_tokens and "max_tokens" in call.body), NO_MAX_TOKENS)
        if self.alternates and not roles_alternate(call.body["messages"]):
            call.failure = Failure(500, "Jinja Exception: roles must alternate", INVALID)
            return
        answer = self._too_large(call, prompt, size) or self._next_answer(call)
        call.delay = answer.delay
        if isinstance(answer, Failure):
            call.failure = answer
            return
        limit = output_limit(call.body)
        if limit and count_text(answer.text) > limit:
            answer = replace(answer, text=answer.text[: limit * 3], cut_off=True)
        written = self._use_cache(call, prompt)
        output = count_text(answer.text) + sum(count_text(json.dumps(c)) for c in answer.calls)
        usage = self.report(Usage(call.tokens, call.cached, written, output))
        signature = prompt.signature() if self.thinking else None
        tag = f"{prompt.positions[-1].cache_key.hex()[:8]}{len(self.log)}"
        body = BODIES[call.api](answer, tag, usage, signature)
        call.reply = {**body, "model": call.body.get("model")}
        if thread:
            self._threads[body["id"]] = whole["messages"] + reply_messages(body)

    def _too_large(self, call, prompt, size):
        reserve = output_limit(call.body) if self.shares_window else 0
        if self.max_bytes and size > self.max_bytes:
            return Failure(413, "Request exceeds the maximum size", "request_too_large")
        if self.max_images is not None and prompt.images > self.max_images:
            message = f"Too many images in request: {prompt.images}, maximum {self.max_images}."
            return Failure(400, message)
        if prompt.tokens + reserve <= self.window:
            return None
        wording = TOO_LONG[call.api] if prompt.tokens > self.window else RESERVE_TOO_LARGE
        message = wording.format(tokens=prompt.tokens, window=self.window, reserve=reserve)
        return Failure(400, message if self.numbers else TOO_LONG_NO_NUMBERS, OVERFLOW)

    def _next_answer(self, call):
        plan = self.summaries if call.is_summary else self.script
        if callable(plan):
            answer = plan(call.body)
        elif not isinstance(plan, list):
            answer = plan
        elif call.is_summary:
            answer = plan.pop(0) if len(plan) > 1 else plan[0]
        else:
            answer = plan.pop(0) if plan else f"Done with request {len(self.log)}."
        if not isinstance(answer, str):
            return answer
        return SUMMARIES[answer] if call.is_summary else Reply(answer)

    def _use_cache(self, call, prompt):
        """Sets what the call read from the cache, and returns how many tokens it wrote."""
        call.cached = _longest(prompt.readable(), self._cache)
        call.repeated = _longest(prompt.positions, self._seen)
        self._cache.update(position.cache_key for position in prompt.writable())
        self._seen.update(position.cache_key for position in prompt.positions)
        return max(0, _longest(prompt.writable(), self._cache) - call.cached)


def _longest(positions, keys):
    return max((p.tokens for p in positions if p.cache_key in keys), default=0)


def _outcome(call):
    from foldline.providers.errors import ProviderError

    if call.failure:
        raise ProviderError(call.failure.status, call.failure.body(call.api), call.failure.headers)
    return call.reply


def output_limit(body):
    if settings := body.get("generationConfig") or body.get("inferenceConfig"):
        return settings.get("maxOutputTokens") or settings.get("maxTokens") or 0
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    return next((body[name] for name in names if body.get(name)), 0)


def is_summary_request(body):
    """Its last input has a line of foldline's own about a summary."""
    last = (messages_of(body) or [{}])[-1]
    text = "".join(texts(last.get("content", last))[-1:]) if last.get("role") != "assistant" else ""
    return bool(re.search(r"^\[foldline:.*summary", text, re.MULTILINE))


def unseen_share(history, provider):
    """The share of messages that reached neither an answered summary request nor the last request.

    A message counts as seen if the start, the middle and the end of each of its texts were sent.
    The middle is not asked of a text too long to be sent whole.
    """
    sent = [*(call for call in provider.summary_calls if call.reply), provider.main_calls[-1]]
    seen = " ".join(_letters(call.text) for call in sent)

    def was_seen(text):
        letters = _letters(text)
        starts = [0, max(0, len(letters) - 30)]
        if count_text(text) < provider.window // 2:
            starts.append(len(letters) // 2)
        return all(letters[start : start + 30] in seen for start in starts)

    messages = messages_of(history)
    return sum(not all(map(was_seen, texts(message))) for message in messages) / len(messages)


def _letters(text):
    """Leaves out spacing, punctuation and JSON's escapes, which a rendering may change."""
    return re.sub(r"\\[nrt]|\W", "", text)
