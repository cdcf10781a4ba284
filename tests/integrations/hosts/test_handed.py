"""How the OpenClaw plugin joins a view of the transcript with what OpenClaw hands it, in Node."""

import json
import subprocess

import pytest

from foldline.integrations.hosts.installer import write_plugin
from tests.support.real import tool

MODULES = {
    "handed": "Handed",
    "history": "withoutNoise",
    "sessions": "hasHistoryLimit, isOwnHeartbeat",
}
API = "{ runtime: { config: { current: () => config } } }"


@pytest.fixture(scope="module")
def js(tmp_path_factory):
    write_plugin("openclaw", folder := tmp_path_factory.mktemp("plugin"))

    def evaluate(expression, **values):
        lines = [f'import {{ {name} }} from "./{file}.js";' for file, name in MODULES.items()]
        lines += [f"const {name} = {json.dumps(value)};" for name, value in values.items()]
        code = "\n".join([*lines, f"console.log(JSON.stringify({expression}));"])
        command = [tool("node"), "--input-type=module"]
        output = subprocess.check_output(command, input=code, cwd=folder, env={}, text=True)
        return json.loads(output)

    return evaluate


def message(role, time, *blocks, **fields):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return {"role": role, "timestamp": time, "content": content, **fields}


def call(id, name="read", **arguments):
    return {"type": "toolCall", "id": id, "name": name, "arguments": arguments}


def turn(time, id="call_1"):
    return [
        message("user", time, f"Step {time}"),
        message("assistant", time + 1, call(id, path="a long path")),
        message("toolResult", time + 2, "A long result", toolCallId=id),
        message("assistant", time + 3, "Done"),
    ]


HISTORY = turn(10) + turn(20) + turn(30)
BRIEF = message("user", 0, "The brief")


def view(cut):
    return [{"message": BRIEF}, *({"at": at} for at in range(cut, len(HISTORY)))]


def sent(js, handed, view):
    return js("new Handed(handed, history).under(view)", handed=handed, history=HISTORY, view=view)


def test_the_start_comes_from_the_transcript_and_the_rest_from_openclaw(js):
    handed = turn(20, "call1")[2:] + turn(30, "call2")
    assert sent(js, handed, None) == HISTORY[:7] + handed[1:]
    assert sent(js, handed, view(5)) == [BRIEF, *HISTORY[5:7], *handed[1:]]
    assert sent(js, handed, view(9)) == [BRIEF, *handed[3:]]


@pytest.mark.parametrize("start", [0, 4])
def test_it_is_known_whether_openclaw_has_cut_the_start(js, start):
    values = {"handed": HISTORY[start:], "history": HISTORY}
    assert js("new Handed(handed, history).lacksStart", **values) == bool(start)


def test_what_openclaw_drops_edits_or_adds_is_sent_as_it_has_it(js):
    edited, added = message("user", 30, "From elsewhere: Step 30"), message("user", 99, "A note")
    handed = [*turn(10), *turn(20)[:3], edited, *turn(30)[1:], added]
    assert sent(js, handed, view(5)) == [BRIEF, *handed[5:]]


def test_a_users_message_that_is_not_in_the_transcript_is_not_taken_for_folded(js):
    stray = message("user", 15, "Never stored")
    handed = [*turn(10), stray, *HISTORY[4:]]
    assert sent(js, handed, view(9)) == [BRIEF, stray, *HISTORY[9:]]


def test_a_stub_and_a_clip_get_openclaws_ids(js):
    edits = view(9)
    edits[1]["message"] = message("assistant", 31, call("call_1", path="a"))
    edits[2]["message"] = message("toolResult", 32, "A stub", toolCallId="call_1")
    assert sent(js, turn(30, "call1"), edits)[1:3] == [
        message("assistant", 31, call("call1", path="a")),
        message("toolResult", 32, "A stub", toolCallId="call1"),
    ]


@pytest.mark.parametrize(
    ("handed", "fits"),
    [
        (turn(30), True),
        (turn(40), False),
        ([{"role": "compactionSummary", "timestamp": 50}, *turn(30)], False),
    ],
)
def test_messages_of_another_history_are_not_joined_to_it(js, handed, fits):
    assert js("new Handed(handed, history).isOfHistory", handed=handed, history=HISTORY) == fits


@pytest.mark.parametrize(
    ("opening", "reply", "stays"),
    [
        ("[OpenClaw heartbeat poll]", "HEARTBEAT_OK", False),
        ("[OpenClaw heartbeat poll]", call("1", "heartbeat_respond", notify=False), False),
        ("[OpenClaw heartbeat poll]", call("1", "heartbeat_respond", notify=True), True),
        ("[OpenClaw heartbeat poll]", "The ferry is late.", True),
        ("Say nothing.", "NO_REPLY", True),
    ],
)
def test_only_a_heartbeat_with_nothing_to_say_is_left_out(js, opening, reply, stays):
    beat = [message("user", 1, opening), *turn(1)[1:3], message("assistant", 4, reply)]
    assert js("withoutNoise(messages)", messages=beat + HISTORY) == beat * stays + HISTORY


def test_a_history_limit_counts_only_for_its_own_kind_of_chat(js):
    config = {"channels": {"telegram": {"accounts": {"work": {"historyLimit": 20}}}}}
    keys = ["agent:main:telegram:group:1", "agent:main:telegram:direct:1", "agent:main:main"]
    limited = f"keys.map((sessionKey) => hasHistoryLimit({API}, {{ sessionKey }}))"
    assert js(limited, config=config, keys=keys) == [True, False, False]


def test_a_heartbeat_in_the_users_own_words_is_known_for_one(js):
    config = {"agents": {"entries": {"main": {"heartbeat": {"prompt": "Check the post."}}}}}
    prompts = ["Check the post.\nIt is noon.", "Check the post. Then call me.", "Hello"]
    known = f"prompts.map((prompt) => isOwnHeartbeat({API}, {{ agentId: 'main' }}, prompt))"
    assert js(known, config=config, prompts=prompts) == [True, False, False]
