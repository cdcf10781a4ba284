"""CPU time of one more turn in a conversation that is under way, through each live interface.

    python -m benchmarks.turns [INPUT...]

All inputs but `small` have been compacted before. A cell is the median of a few turns, with the
client's and the upstream's own work, and in brackets the same turn without foldline.
"""

import json
import logging
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from statistics import median

import httpx2
from langchain.agents import create_agent
from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent
from pydantic_ai import messages as pydantic
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import foldline
from benchmarks.interfaces import INPUTS, WINDOW, cpu_ms, upstream
from foldline.integrations.langchain import FoldlineMiddleware
from foldline.integrations.pydantic_ai import Foldline
from tests.http import cloud_sdks, sdks
from tests.proxy.running import proxy
from tests.support.conversations import prose

TURNS = 5
USUAL = ("small", "large", "tiny")


def library(_, options, stack):
    if not options:
        return lambda request: lambda: None
    compactor = stack.enter_context(foldline.Compactor(**options))
    return lambda request: partial(compactor.prepare, request)


def wrapped(make, ask, name, url, options, stack):
    client = make(name, url)
    client = foldline.wrap(client, **options) if options else client
    stack.callback(client.close)
    return lambda request: partial(ask, client, name, request)


def proxied(url, options, stack):
    client = stack.enter_context(proxy(url, **options) if options else httpx2.Client(base_url=url))
    post = partial(client.post, "/v1/chat/completions")
    return lambda request: partial(post, content=json.dumps(request).encode())


def langchain(url, options, stack):
    middleware = [FoldlineMiddleware(**options)] if options else []
    agent = create_agent(ChatOpenAI(base_url=url, api_key="none"), middleware=middleware)
    history = []

    def turn(request):
        history.extend(convert_to_messages(request["messages"][len(history) :]))
        return partial(agent.invoke, {"messages": history})

    return turn


def pydantic_ai(url, options, stack):
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent, history = Agent(model, capabilities=[Foldline(**options)] if options else []), []

    def turn(request):
        history.extend(map(_for_pydantic, request["messages"][len(history) :]))
        return partial(agent.run_sync, message_history=history)

    return turn


def _for_pydantic(message):
    content = message["content"]
    if message["role"] == "tool":
        result = pydantic.ToolReturnPart("read", content, message["tool_call_id"])
        return pydantic.ModelRequest([result])
    if message["role"] != "assistant":
        return pydantic.ModelRequest([pydantic.UserPromptPart(content)])
    calls = [
        pydantic.ToolCallPart("read", call["function"]["arguments"], call["id"])
        for call in message.get("tool_calls", ())
    ]
    return pydantic.ModelResponse([pydantic.TextPart(content), *calls])


_sdk = partial(wrapped, sdks.sdk_client, sdks.ask)
_cloud = partial(wrapped, cloud_sdks.cloud_client, cloud_sdks.ask)
INTERFACES = {
    "library": ("chat", library),
    "proxy": ("chat", proxied),
    "wrap, OpenAI": ("responses", partial(_sdk, "responses")),
    "wrap, Anthropic": ("anthropic", partial(_sdk, "anthropic")),
    "wrap, Gemini": ("gemini", partial(_cloud, "gemini")),
    "wrap, Converse": ("converse", partial(_cloud, "converse")),
    "LangChain": ("chat", langchain),
    "pydantic-ai": ("chat", pydantic_ai),
}


def tool_round(talk, n):
    return talk.reply("Reading.", [("read", {"path": f"{n}.py"}, prose(100, n))])


def question(talk, n):
    return talk.reply("It is done.").user(f"What was said about {prose(6, n)}?")


def timed(talk, turn, step, turns):
    return median(cpu_ms(turn(step(talk, n).request)) for n in range(turns))


def cells(name, api, start, url):
    talk = INPUTS[name](api)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        options = {"store": f"{folder}/s.db", "window": WINDOW, "background": False}
        ours, alone = start(url, options, stack), start(url, {}, stack)
        timed(talk, ours, question, 2)
        times = [timed(talk, ours, step, TURNS) for step in (tool_round, question)]
        return "{:,.1f}, {:,.1f} ({:,.0f})".format(*times, timed(talk, alone, tool_round, 3))


def main():
    logging.disable()
    names = sys.argv[1:] or USUAL
    print(f"| A tool round, a question (without foldline) | {' | '.join(names)} |")
    print("|---|" + "--:|" * len(names))
    with upstream() as url:
        for interface, (api, start) in INTERFACES.items():
            row = (cells(name, api, start, url) for name in names)
            print(f"| {interface} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
