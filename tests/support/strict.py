"""Refuses every request that a provider, or a strict server with the same API, would refuse.

It shares no code with the engine. Where providers differ, the strictest rule holds.
"""

import json
import re
from itertools import groupby

APIS = ("chat", "anthropic", "responses")
PATHS = {"chat": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}
PROVIDERS = (*APIS, "gemini", "converse")
"""With those whose model is in the URL. Their stand-in over HTTP is in `clouds.py`."""
FORMATS = (*PROVIDERS, "pi")
SYSTEM_ROLES = ("system", "developer")
THINKING = ("thinking", "redacted_thinking")
PI_ROLES = {"system", "user", "assistant", "toolResult", "bashExecution", "custom"}
PI_SUMMARIES = {"branchSummary", "compactionSummary"}
MAX_BREAKPOINTS = 4
CLAUDE_UP_TO_4_5 = r"claude-\w+-4-[015]"


class Refused(AssertionError):
    """The request breaks a rule of its API."""


def check(request, api, *, open_end=False):
    """Raises `Refused` unless the messages are valid. They may end in a reply.

    With `open_end`, the calls of the last reply may still be waiting for their results.
    """
    _check_unicode(request)
    messages = messages_of(request)
    require(messages, "at least one message is required")
    require(all(isinstance(m, dict) for m in messages), "a message must be an object")
    calls = _Calls()
    _CHECKS[api](request, messages, calls)
    if not open_end:
        calls.require_answered("the end")


def check_sendable(request, api):
    """`check`, and also what a request needs in order to be answered."""
    require(request.get("modelId" if api == "converse" else "model"), "model: field required")
    check(request, api)
    if api == "gemini" and re.search("gemini-[3-9]", request["model"]):
        _check_signed_turn(request["contents"])
    if api in ("gemini", "converse"):
        require(messages_of(request)[-1]["role"] == "user", "it must end in a user turn")
        return
    if api == "anthropic":
        require(request.get("max_tokens", 0) >= 1, "max_tokens: field required")
        require(request["messages"][-1]["role"] != "assistant", "prefill is not supported")
    if api == "chat" and "stream_options" in request:
        require(request.get("stream"), "stream_options is only allowed with stream")
    _check_parameters(request)


def _check_parameters(request):
    background = request.get("background") or "background_options" not in request
    require(background, "background_options requires background: true")
    if re.search(CLAUDE_UP_TO_4_5, request["model"]):
        require("inference_geo" not in request, "this model does not support inference_geo")
        if (request.get("thinking") or {}).get("budget_tokens"):
            _check_open_turn(request["messages"])


def _check_open_turn(messages):
    """With a thinking budget, a turn that is still calling tools has to start with thinking."""
    turn = []
    for message in messages:
        kinds = [block["type"] for block in blocks_of(message.get("content"))]
        if message["role"] == "assistant":
            turn += kinds
        elif message["role"] == "user" and "tool_result" not in kinds:
            turn = []
    require(not turn or turn[0] in THINKING, "a final assistant turn must start with thinking")


def roles_alternate(messages):
    """What Mistral's templates demand of Chat messages. Tool rounds do not count."""
    roles = [m["role"] for m in messages if not m.get("tool_calls")]
    turns = [role for role in roles if role in ("user", "assistant")]
    return all((role == "user") == (number % 2 == 0) for number, role in enumerate(turns))


def require(condition, message):
    if not condition:
        raise Refused(message)


def messages_of(request):
    messages = request.get("messages", request.get("input", request.get("contents")))
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def blocks_of(content):
    """Content as a list of blocks: a string is one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class _Calls:
    """Pairs results with calls."""

    def __init__(self):
        self.seen, self.waiting, self.running = set(), set(), set()

    def make(self, call_id, where):
        require(call_id, f"{where}: a tool call needs an id")
        require(call_id not in self.seen, f"{where}: tool call id {call_id} is not unique")
        self.seen.add(call_id)
        self.waiting.add(call_id)

    def answer(self, call_id, where, *, still_running=False):
        is_open = call_id in self.waiting or call_id in self.running
        require(is_open, f"{where}: no tool call is waiting for result {call_id}")
        self.waiting.discard(call_id)
        self.running.discard(call_id)
        if still_running:
            self.running.add(call_id)

    def require_answered(self, where):
        require(not self.waiting, f"{where}: tool calls {sorted(self.waiting)} have no result")


def _check_unicode(request):
    try:
        json.dumps(request, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refused("the body is not valid JSON: lone surrogate in a string") from None


def _check_user_first(roles):
    first = next((role for role in roles if role not in SYSTEM_ROLES), None)
    require(first == "user", "the first message must have the user role")


def _has_content(content):
    return any("text" not in block or block["text"].strip() for block in blocks_of(content))


def _check_chat(request, messages, calls):
    _check_user_first(message.get("role") for message in messages)
    for index, message in enumerate(messages):
        where, role, content = f"messages.{index}", message.get("role"), message.get("content")
        if role == "tool":
            calls.answer(message.get("tool_call_id"), where)
            require(content is not None, f"{where}: content is required")
            only_text = all(block.get("type") == "text" for block in blocks_of(content))
            require(only_text, f"{where}: a tool message holds only text")
            continue
        require(role in (*SYSTEM_ROLES, "user", "assistant"), f"{where}: unknown role {role}")
        calls.require_answered(where)
        require(message.get("tool_calls") != [], f"{where}: tool_calls is an empty array")
        for call in message.get("tool_calls") or []:
            calls.make(call.get("id"), where)
            arguments = call.get("function", {}).get("arguments", "")
            require(isinstance(arguments, str), f"{where}: arguments must be a string")
        says_something = _has_content(content) or calls.waiting or message.get("refusal")
        require(says_something or role in SYSTEM_ROLES, f"{where}: content is empty")


def _check_anthropic(request, messages, calls):
    require(messages[0].get("role") == "user", "the first message must have the user role")
    _check_anthropic_settings(request, messages)
    _check_citations(messages)
    turns = [list(run) for _, run in groupby(enumerate(messages), lambda m: m[1].get("role"))]
    roles = [turn[0][1].get("role") for turn in turns]
    for number, (turn, role) in enumerate(zip(turns, roles, strict=True)):
        where = f"messages.{turn[0][0]}"
        require(role in ("system", "user", "assistant"), f"{where}: unknown role {role}")
        if role != "user":
            calls.require_answered(where)
        if role == "system":
            in_place = roles[number - 1] == "user" and "user" not in roles[number + 1 : number + 2]
            require(in_place, f"{where}: a system message goes between a user turn and a reply")
        else:
            _check_anthropic_turn(turn, role, calls)


def _check_citations(messages):
    """A citation gives its source's number among those of the request."""
    titles = {"document": [], "search_result": []}
    for block in (block for message in messages for block in blocks_of(message.get("content"))):
        inner = block.get("content") if block.get("type") == "tool_result" else None
        for source in (b for b in [block, *blocks_of(inner)] if b.get("type") in titles):
            titles[source["type"]].append(source.get("title"))
        for citation in block.get("citations") or [] if block.get("type") == "text" else []:
            if (at := citation.get("document_index")) is not None:
                found = titles["document"][at : at + 1] == [citation.get("document_title")]
                require(found, "Invalid document index in document citation")
            if (at := citation.get("search_result_index")) is not None:
                found = titles["search_result"][at : at + 1] == [citation.get("title")]
                require(found, "Could not find search result for citation index")


def _check_anthropic_turn(turn, role, calls):
    """Adjacent messages of one role are one turn."""
    past_results = role != "user"
    for index, message in turn:
        require(message.get("content"), f"messages.{index}: content must not be empty")
        for position, block in enumerate(blocks_of(message["content"])):
            where, kind = f"messages.{index}.content.{position}", block.get("type")
            _check_anthropic_block(block, role, where)
            if kind == "tool_result":
                require(not past_results, f"{where}: tool results must come first in a user turn")
                running = block.get("status") == "running"
                calls.answer(block.get("tool_use_id"), where, still_running=running)
                continue
            past_results = True
            if role == "user":
                calls.require_answered(where)
            if kind == "tool_use":
                calls.make(block.get("id"), where)


def _check_anthropic_block(block, role, where):
    kind = block.get("type")
    require(kind, f"{where}: type is required")
    if kind == "text":
        require(block["text"].strip(), f"{where}: a text block must not be blank")
        require(role != "user" or not block.get("citations"), f"{where}: citations in user text")
    if kind in (*THINKING, "tool_use"):
        require(role == "assistant", f"{where}: {kind} belongs in an assistant message")
    if kind in THINKING:
        require("cache_control" not in block, f"{where}: thinking cannot be a cache breakpoint")
    if kind == "tool_use":
        require(re.fullmatch(r"[\w-]+", block.get("id", ""), re.ASCII), f"{where}: malformed id")
        require(isinstance(block.get("input"), dict), f"{where}: input must be an object")


def _check_anthropic_settings(request, messages):
    holders = [*request.get("tools", []), *blocks_of(request.get("system"))]
    holders += [block for message in messages for block in blocks_of(message.get("content"))]
    marks = [h["cache_control"] for h in [*holders, request] if h.get("cache_control")]
    require(len(marks) <= MAX_BREAKPOINTS, f"{len(marks)} cache breakpoints; 4 are allowed")
    lives = [mark.get("ttl", "5m") for mark in marks]
    require(lives == sorted(lives), "a 1h cache breakpoint must not follow a 5m one")
    if budget := (request.get("thinking") or {}).get("budget_tokens"):
        require(request.get("max_tokens", budget + 1) > budget, "max_tokens must exceed the budget")


def _check_responses(request, items, calls):
    if request.get("previous_response_id") or request.get("conversation"):
        return  # The server holds the rest, so what looks like an orphan is not one.
    kinds = [item.get("role") or item.get("type") for item in items]
    opening = ["user" if kind == "compaction" else kind for kind in kinds]
    _check_user_first(k for k in opening if k not in ("configuration_update", "additional_tools"))
    ids = [item["id"] for item in items if item.get("id")]
    require(len(ids) == len(set(ids)), "duplicate item id")
    for index, (item, kind) in enumerate(zip(items, kinds, strict=True)):
        where = f"input.{index}"
        require(kind, f"{where}: an item needs a role or a type")
        twice = kinds[index : index + 2] == ["configuration_update"] * 2
        require(not twice, f"{where}: configuration updates must not be adjacent")
        if "role" in item and item.get("type", "message") == "message":
            _check_responses_message(item, where)
        elif kind == "reasoning":
            follower = kinds[index + 1] if index + 1 < len(kinds) else "user"
            stranded = follower in (*SYSTEM_ROLES, "user") or follower.endswith("_output")
            require(not stranded, f"{where}: reasoning without its required following item")
        elif kind.endswith("_output") and item.get("call_id"):
            calls.answer(item["call_id"], where)
        elif kind.endswith("_call") and item.get("call_id"):
            calls.make(item["call_id"], where)
            if item.get("async"):
                calls.answer(item["call_id"], where, still_running=True)


def _check_responses_message(item, where):
    role, content = item["role"], item.get("content")
    require(role in (*SYSTEM_ROLES, "user", "assistant"), f"{where}: unknown role {role}")
    require(role in SYSTEM_ROLES or _has_content(content), f"{where}: content is empty")
    wrong = ("text", "input_text" if role == "assistant" else "output_text")
    for block in content if isinstance(content, list) else []:
        require(block.get("type") not in wrong, f"{where}: {block.get('type')} in {role} content")


def _check_pi(request, messages, calls):
    # pi sends its own kinds of message in the user role, and leaves out replies that failed.
    sent = [m for m in messages if m.get("stopReason") not in ("error", "aborted")]
    roles = [message.get("role") for message in sent]
    _check_user_first(r if r in ("system", "assistant", "toolResult") else "user" for r in roles)
    for index, (message, role) in enumerate(zip(sent, roles, strict=True)):
        where = f"messages.{index}"
        require(role in PI_ROLES | PI_SUMMARIES, f"{where}: unknown role {role}")
        if role == "toolResult":
            calls.answer(message.get("toolCallId"), where)
            continue
        calls.require_answered(where)
        if role in ("user", "assistant"):
            require(_has_content(message.get("content")), f"{where}: content is empty")
        for block in blocks_of(message.get("content")):
            if block.get("type") == "toolCall":
                calls.make(block.get("id"), where)


def _check_gemini(request, contents, calls):
    _require_known(request, GEMINI_FIELDS, "the request")
    require(contents[0].get("role") == "user", "the first turn must be the user's")
    waiting = []
    for index, content in enumerate(contents):
        where, role, parts = f"contents[{index}]", content.get("role"), content.get("parts")
        _require_known(content, {"role", "parts"}, where)
        require(role in ("user", "model"), f"{where}: unknown role {role}")
        require(any(part != {"text": ""} for part in parts or ()), f"{where}: parts are empty")
        for part in parts:
            _require_known(part, GEMINI_PARTS, where)
        made, answers = (
            [part[kind] for part in parts if kind in part]
            for kind in ("functionCall", "functionResponse")
        )
        require(not (answers if role == "model" else made), f"{where}: a part in the wrong role")
        if role == "user":
            _answer_by_name(waiting, answers, where)
        waiting += made
    calls.waiting.update(call["name"] for call in waiting)


def _check_signed_turn(contents):
    """Since the user last spoke, the first call of each step has a signature."""
    unsigned, first = False, True
    for content in contents:
        for part in content["parts"]:
            if content["role"] == "user":
                unsigned, first = unsigned and "functionResponse" in part, True
            elif "functionCall" in part:
                unsigned, first = unsigned or (first and not part.get("thoughtSignature")), False
    require(not unsigned, "a function call is missing a thought_signature")


def _answer_by_name(waiting, answers, where):
    require(len(answers) == len(waiting), f"{where}: not as many function responses as calls")
    for answer in answers:
        require(isinstance(answer.get("response"), dict), f"{where}: response must be an object")
        named = [call for call in waiting if call["name"] == answer.get("name")]
        require(named, f"{where}: a function response must follow its call")
        waiting.remove(next((c for c in named if c.get("id") == answer.get("id")), named[0]))


def _require_known(fields, known, where):
    require(fields.keys() <= known, f"{where}: unknown names {sorted(fields.keys() - known)}")


def _check_converse(request, messages, calls):
    require(messages[0].get("role") == "user", "a conversation must start with a user message")
    tools = request.get("toolConfig", {}).get("tools", [])
    blocks = [*tools, *request.get("system", []), *(b for m in messages for b in m["content"])]
    require(all(len(block) == 1 for block in blocks), "a block must have exactly one key")
    require(sum("cachePoint" in b for b in blocks) <= MAX_BREAKPOINTS, "too many cache points")
    require(tools or not any("toolUse" in block for block in blocks), "toolConfig must be defined")
    for index, message in enumerate(messages):
        where, role = f"messages.{index}", message.get("role")
        require(role in ("user", "assistant"), f"{where}: unknown role {role}")
        require(any("cachePoint" not in b for b in message["content"]), f"{where}: it is empty")
        for block in message["content"]:
            require(block.get("text", "text").strip(), f"{where}: the text field is blank")
            if "toolUse" in block:
                calls.make(block["toolUse"].get("toolUseId"), where)
            elif "toolResult" in block:
                calls.answer(block["toolResult"].get("toolUseId"), where)
            elif role == "user" and "cachePoint" not in block:
                calls.require_answered(where)
        if role == "user":
            calls.require_answered(where)


GEMINI_FIELDS = {
    *("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig"),
    *("safetySettings", "labels", "cachedContent", "continuationToken"),
}
GEMINI_PARTS = {
    *("text", "thought", "thoughtSignature", "functionCall", "functionResponse", "inlineData"),
    *("fileData", "executableCode", "codeExecutionResult", "toolCall", "toolResponse"),
}
_CHECKS = {
    "gemini": _check_gemini,
    "converse": _check_converse,
    "chat": _check_chat,
    "anthropic": _check_anthropic,
    "responses": _check_responses,
    "pi": _check_pi,
}
