import asyncio
import base64
import re

import pytest

from tests.integrations.frameworks.loops import REASON, pydantic_agent
from tests.support.conversations import png, prose

pytest.importorskip("pydantic_ai", reason=REASON)

from pydantic_ai import messages as m
from pydantic_ai.exceptions import ModelContextWindowExceededError, ModelRetry
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from foldline.integrations.pydantic_ai import Foldline


def recorder(requests, most=10**9):
    """Refuses more than `most` characters, in words that no provider uses."""

    def reply(messages, info):
        if sum(len(str(getattr(p, "content", ""))) for x in messages for p in x.parts) > most:
            raise ModelContextWindowExceededError("recorder", "zu viel")
        requests.append((messages, info))
        if info.output_tools:
            return m.ModelResponse([m.ToolCallPart(info.output_tools[0].name, {"response": 7})])
        return m.ModelResponse([m.TextPart(prose(60))])

    return FunctionModel(reply)


def history(turns):
    return [
        message
        for n in range(turns)
        for message in (
            m.ModelRequest([m.UserPromptPart(f"Question {n}?")]),
            m.ModelResponse([m.TextPart(prose(300, n))]),
        )
    ]


def run(model, prompt, messages=(), output_type=str, **options):
    agent = pydantic_agent(model, **options)
    return asyncio.run(agent.run(prompt, message_history=messages, output_type=output_type))


def test_kept_messages_reach_the_model_as_the_same_objects():
    requests, messages = [], history(120)
    system = m.SystemPromptPart(m.OperatorText("You are a heron."))
    messages[0] = m.ModelRequest([system, *messages[0].parts])
    image = m.BinaryContent(base64.b64decode(png()), media_type="image/png")
    run(recorder(requests), ["And this?", image], messages, window=32_000, background=False)
    sent, info = requests[-1]
    assert len(sent) < 120
    assert info.instructions == "Be brief."
    assert [p for p in sent[0].parts if p.part_kind == "system-prompt"] == [system]
    assert sent[-2] is messages[-1]
    assert sent[-1].parts[0].content[1] is image


def test_a_denied_call_did_not_run_and_keeps_its_reason():
    requests, reason = [], "Updated prices go through Ana."
    call = m.ToolCallPart("write_file", {"path": "prices.csv"}, "c1")
    denial = m.ToolReturnPart("write_file", reason, "c1", outcome="denied")
    start = [*history(1), m.ModelRequest([m.UserPromptPart("Raise them.")])]
    start += [
        m.ModelResponse([call]),
        m.ModelRequest([denial]),
        m.ModelResponse([m.TextPart("No.")]),
    ]
    run(recorder(requests), "Go on.", [*start, *history(120)], window=32_000, background=False)
    brief = requests[-1][0][0].parts[0].content
    assert f"- edit prices.csv → refused: {reason}" in brief and "changed:" not in brief


def test_an_agent_with_a_forced_output_gets_its_summary_as_text():
    requests = []
    result = run(
        recorder(requests),
        "How many?",
        history(30),
        output_type=int,
        window=8_000,
        background=False,
    )
    *summaries, (sent, _) = requests
    assert result.output == 7
    assert not any(info.output_tools or info.function_tools for _, info in summaries)
    assert prose(60).strip() in sent[0].parts[0].content


def test_pydantic_ais_overflow_error_counts_whatever_its_words():
    requests = []
    run(recorder(requests, most=20_000), "Go on.", history(30), background=False)
    assert requests[-1][0][-1].parts[-1].content == "Go on."


def test_an_overflow_that_nothing_mends_is_raised_as_it_was():
    with pytest.raises(ModelContextWindowExceededError, match="zu viel"):
        run(recorder([], most=1), "Hello.")


def test_concurrent_runs_of_one_agent_each_recall_only_their_own():
    async def reply(messages, info):
        last = messages[-1].parts[-1]
        await asyncio.sleep(0.01)
        if last.content == "Recall.":
            return m.ModelResponse([m.ToolCallPart("foldline_recall", {"query": "password"})])
        return m.ModelResponse(
            [m.TextPart(last.content if last.part_kind == "tool-return" else "")]
        )

    agent = pydantic_agent(FunctionModel(reply), window=8_000)

    async def recalled(password):
        messages = history(30)
        messages[1].parts = [m.TextPart(f"The password is {password}.")]
        return (await agent.run("Recall.", message_history=messages)).output

    async def both():
        return await asyncio.gather(recalled("heron"), recalled("otter"))

    found = [("heron" in text, "otter" in text) for text in asyncio.run(both())]
    assert found == [(True, False), (False, True)]


def test_a_tool_that_was_revealed_stays_revealed():
    revealed = m.ToolAvailabilityDeltaPart(tools_added=["page"])
    requests, messages = [], history(30)
    messages[2].parts = [*messages[2].parts, revealed]
    messages.append(m.ModelRequest([m.UserPromptPart("Go on.")]))

    class Revealing(WrapperModel):
        async def request(self, messages, *settings):
            requests.append(messages)
            return m.ModelResponse([m.TextPart(prose(60))])

    model = Foldline(window=8_000, background=False).get_wrapper_model(Revealing(recorder([])))
    asyncio.run(model.request(messages, None, ModelRequestParameters()))
    sent = requests[-1]
    assert len(sent) < 30
    assert sum(part is revealed for message in sent for part in message.parts) == 1


@pytest.mark.parametrize("outcome", ["failed", "denied", "retried"])
def test_the_brief_says_that_a_call_did_not_succeed(outcome):
    requests = []
    call = m.ModelResponse([m.ToolCallPart("page", {"number": 1}, "c1")])
    result = m.ModelRequest([m.ToolReturnPart("page", "Shut.", "c1", outcome=outcome)])
    messages = [history(1)[0], call, result, *history(30)[1:]]
    run(recorder(requests), "Go on.", messages, window=8_000, background=False)
    status = "refused" if outcome == "denied" else "failed"
    assert f"{status}: Shut." in str(requests[-1][0][0])


def test_a_validators_feedback_is_folded_and_is_not_taken_for_the_users_words():
    requests, failures = [], ["That total is wrong."]
    agent = pydantic_agent(recorder([]), window=32_000)

    @agent.output_validator
    def check(output: str) -> str:
        if failures:
            raise ModelRetry(failures.pop())
        return output

    start = asyncio.run(agent.run("Add them up.")).all_messages()
    run(recorder(requests), "Go on.", start + history(120), window=32_000, background=False)
    parts = [part for message in requests[-1][0] for part in message.parts]
    (said,) = re.findall(r"(?s)<user\b.*?</user>", brief := parts[0].content)
    assert "Add them up." in said and "That total" not in said, brief
    assert not any("That total" in str(part) for part in parts[1:])
