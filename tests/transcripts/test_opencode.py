"""An export of opencode's is read as the host would send it, and a compaction only adds to it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldline import InvalidInput
from foldline.transcripts import read_transcript
from tests.transcripts.sessions import long_file, said
from tests.transcripts.test_reading import as_json, places
from tests.transcripts.test_writing import compacted


def message(id, role, text, **info):
    part = text if isinstance(text, dict) else {"type": "text", "text": text}
    return {"info": {"id": id, "role": role, **info}, "parts": [part]}


def read(*messages, whole=False, **info):
    export = {"info": {"id": "ses_1", **info}, "messages": messages}
    return read_transcript(json.dumps(export).encode(), whole=whole)


TALK = [
    message(word, ("user", "assistant")[n % 2], word)
    for n, word in enumerate(["task", "plan", "go", "done"])
]


@pytest.mark.parametrize(
    ("tail", "ending", "now"),
    [
        ({}, {}, "summary next"),
        ({"tail_start_id": "go"}, {}, "summary go done next"),
        ({}, {"error": {"name": "Aborted"}}, "task plan go done summary next"),
    ],
)
def test_the_hosts_own_compaction_counts_if_it_came_to_its_end(tail, ending, now):
    asked = message("c", "user", {"type": "compaction", **tail})
    summary = message(
        "s", "assistant", "summary", summary=True, finish="stop", parentID="c", **ending
    )
    assert said(read(*TALK, asked, summary, message("n", "user", "next"))) == now.split()


def test_a_compaction_adds_later_messages_and_leaves_the_whole_as_it_was():
    data = long_file("opencode")
    written = compacted(data, budget=3_000)[1]
    before, after = (json.loads(one)["messages"] for one in (data, written))
    assert after[: len(before)] == before
    order = [(one["info"]["time"]["created"], one["info"]["id"]) for one in after]
    assert order == sorted(set(order))
    assert said(read_transcript(written, whole=True)) == said(read_transcript(data))


def test_a_session_with_an_undo_to_come_is_refused():
    with pytest.raises(InvalidInput, match="/undo"):
        read(*TALK, revert={"messageID": "go"})


@given(st.data())
def test_fields_of_the_wrong_type_are_read_past_or_refused_in_words(data):
    export = json.loads(long_file("opencode", 1_500, step=400))
    for _ in range(3):
        holder, key = data.draw(st.sampled_from(list(places(export))))
        holder[key] = data.draw(st.sampled_from([None, 7, "x", [None], {}]).map(as_json))
    try:
        assert read_transcript(compacted(json.dumps(export).encode(), budget=1_000)[1]).request
    except InvalidInput as error:
        assert "\n" not in str(error)
