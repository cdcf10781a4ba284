"""A Gemini CLI session is read as its records leave it, and compacted by one more record."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldline import Compactor, InvalidInput
from foldline.brief.grammar import SPACER, parse
from foldline.cli import main
from foldline.transcripts import read_transcript
from tests.support.conversations import TASK, prose
from tests.support.prompt import texts
from tests.support.strict import check
from tests.transcripts.sessions import collapsed

HEADER = {"sessionId": "s", "projectHash": "p"}
CONTEXT = {"text": "<session_context>\nToday is Monday.\n</session_context>"}


def user(id, content):
    return {"id": id, "type": "user", "content": content}


def reply(id, text, *calls, tokens=0):
    counted = {"tokens": {"input": tokens}, "model": "gemini-2.5-pro"}
    return {"id": id, "type": "gemini", "content": text, "toolCalls": list(calls), **counted}


def answer(id, text):
    return {"functionResponse": {"id": id, "name": "read", "response": {"output": text}}}


def call(id, result=None):
    return {"id": id, "name": "read", "args": {}, "result": result}


def file_of(*records):
    return "".join(json.dumps(record) + "\n" for record in (HEADER, *records)).encode()


def said(*records, whole=False):
    request = read_transcript(file_of(*records), whole=whole).request
    return [text for text in texts(request["contents"]) if text != "read"]


def test_a_message_that_is_written_again_keeps_its_place_and_notices_are_left_out():
    notice = {"id": "n", "type": "info", "content": "Saved."}
    records = user("a", "task"), reply("b", "dra"), user("c", "/stats"), notice, user("d", "next")
    assert said(*records, reply("b", "draft")) == ["task", "draft", "next"]


def test_the_context_is_left_out_but_not_a_task_that_was_joined_to_it():
    assert said(user("a", [CONTEXT]), user("b", [CONTEXT, {"text": "task"}])) == ["task"]


BOTH = [answer("x", "one"), answer("y", "two")]


@pytest.mark.parametrize(
    "records",
    [
        [reply("b", "", call("x", BOTH[:1]), call("y", "two"))],
        [reply("b", "", call("x", BOTH), call("y", BOTH))],
        [reply("b", "", call("x", BOTH[:1]), call("y", BOTH[1:])), user("c", BOTH)],
        [reply("b", "", call("x", BOTH[:1]), call("y")), user("c", BOTH[1:])],
    ],
)
def test_each_result_is_read_once_wherever_it_is_kept(records):
    check(read_transcript(file_of(user("a", "task"), *records)).request, "gemini")
    assert said(user("a", "task"), *records) == ["task", "one", "two"]


TALK = user("a", "task"), reply("b", "plan", tokens=90), user("c", "go"), reply("d", "done")


@pytest.mark.parametrize(
    ("edit", "now", "in_all"),
    [
        ({"$rewindTo": "c"}, "task plan", "task plan"),
        ({"$patch": {"id": "b", "content": "masked"}}, "task masked go done", None),
        ({"$patch": {"removeIds": ["a", "b"]}}, "go done", None),
        ({"$patch": {"orderIds": ["a", "b"]}}, "go done task plan", None),
        ({"$set": {"messages": [user("e", "<state_snapshot>")]}}, "<state_snapshot>", None),
        ({"$set": {"lastUpdated": "noon"}}, "task plan go done", None),
    ],
)
def test_an_edit_applies_and_only_a_rewind_is_gone_from_the_whole(edit, now, in_all):
    assert said(*TALK, edit) == now.split()
    assert said(*TALK, edit, whole=True) == (in_all or "task plan go done").split()


def test_usage_from_before_a_removal_is_not_used():
    assert read_transcript(file_of(*TALK)).hints.usage[1].input == 90
    assert not read_transcript(file_of(*TALK, {"$patch": {"removeIds": ["a"]}})).hints.usage


@pytest.mark.parametrize("older", [False, True])
def test_a_compacted_session_reads_back_as_the_result(older):
    work = [reply(f"r{n}", "", call(f"c{n}", prose(500, n))) for n in range(20)]
    records = [user("a", TASK), *work]
    data = json.dumps(HEADER | {"messages": records}).encode() if older else file_of(*records)
    transcript = read_transcript(data)
    result = Compactor().compact(transcript.request, budget=2_000, hints=transcript.hints)
    written = transcript.write(result)
    assert result.report.compacted and read_transcript(written).request == result.request
    assert older or written.startswith(data)


_KEYS = "id type content toolCalls result tokens $set $patch $rewindTo messages updates removeIds"
_values = st.recursive(
    st.sampled_from([None, 7, "a", "b", "user", "gemini"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*_KEYS.split(), "functionResponse"]), inner, max_size=4)
    ),
    max_leaves=8,
)


@given(st.sampled_from(_KEYS.split()), _values, st.sampled_from([{}, *TALK]))
def test_an_odd_record_is_read_past_or_refused_in_words(key, value, record):
    try:
        request = read_transcript(file_of(*TALK, record | {key: value})).request
        assert Compactor().inspect(request)
    except InvalidInput as error:
        assert "message" in str(error)


@pytest.mark.parametrize("text", ["/etc/app.conf must never be edited", "? Always use tabs"])
def test_a_message_that_the_model_answered_was_no_command(text):
    notice = {"id": "n", "type": "info", "content": "Saved."}
    records = user("a", "/stats"), user("b", text), notice, reply("c", "Yes."), user("d", "/quit")
    assert said(*records) == [text, "Yes."]


def test_what_an_older_file_loses_by_a_compaction_is_archived(tmp_path, capsys):
    work = [reply(f"r{n}", "", call(f"c{n}", prose(500, n))) for n in range(20)]
    work[0] |= {"timestamp": "2027-01-01T00:00:00Z", "thoughts": [{"subject": "Kestrel first"}]}
    records = [user("a", TASK), {"id": "n", "type": "info", "content": "Saved."}, *work]
    path, store = tmp_path / "session.json", ["--store", str(tmp_path / "store.db")]
    path.write_text(json.dumps(HEADER | {"messages": records}))
    assert main(["compact", str(path), "--budget", "2000", "-o", str(path), "--force", *store]) == 0
    assert "Kestrel" not in path.read_text() + capsys.readouterr().out
    assert main(["recall", "Kestrel", *store]) == 0
    assert "Kestrel first" in capsys.readouterr().out


def _resumed(compactor, line):
    """The request of a host that has put its context and `line` before a brief, and gone on."""
    work = [reply(f"r{n}", "", call(f"c{n}", f"zq_{n}_ {prose(500, n)}")) for n in range(40)]
    before = read_transcript(file_of(user("a", TASK), *work[:20])).request
    later = read_transcript(file_of(*work[20:])).request["contents"]
    opening = [{"role": "user", "parts": [CONTEXT]}, {"role": "model", "parts": [{"text": line}]}]
    compacted = compactor.compact(before, budget=2_000).request
    return before | {"contents": opening + compacted["contents"] + later}


@pytest.mark.parametrize(("line", "in_place"), [(SPACER, True), ("Hello.", False)])
def test_a_brief_is_in_its_place_after_the_spacer_and_is_never_the_users_words(line, in_place):
    compactor = Compactor(store=":memory:")
    request = _resumed(compactor, line)
    assert ("zq_3_" in compactor.answer_recall(request, {"query": "zq_3"})) == in_place
    blocks = parse(compactor.compact(request, budget=6_000).brief).blocks
    assert [block.body for block in blocks if block.tag == "user"] == [TASK] * in_place
    assert any(TASK in block.body for block in blocks)


def test_what_only_a_later_set_holds_is_in_the_whole_unless_that_is_a_compaction():
    more = {"$set": {"messages": [*TALK[2:], user("e", "more")]}}
    assert said(*TALK, more, whole=True) == ["task", "plan", "go", "done", "more"]
    summary = {"$set": {"messages": [user("e", "<state_snapshot>a"), user("f", "go")]}}
    assert said(*TALK, summary, whole=True) == ["task", "plan", "go", "done"]


def test_results_that_the_host_shortened_can_be_had_uncut():
    long, other = prose(900, 1), prose(900, 2)
    records = [user("a", "task")]
    for id, now in (("x", collapsed(long)), ("y", other)):
        records += [reply(f"r{id}", "", call(id)), user(id, [answer(id, long)])]
        records += [{"$patch": {"id": id, "content": [answer(id, now)]}}]
    transcript = read_transcript(file_of(*records))
    assert long not in texts(transcript.request["contents"])
    assert [text for text in texts(transcript.uncut()["contents"]) if text != "read"][1:] == [
        long,
        other,
    ]


def test_a_first_message_that_was_joined_to_the_context_is_parted_from_it():
    assert read_transcript(file_of(user("a", [CONTEXT]), user("b", "task"), *TALK[1:])).mend is None
    joined = read_transcript(file_of(user("a", [CONTEXT, {"text": "task"}]), *TALK[1:]))
    mended = read_transcript(joined.mend())
    assert mended.data.startswith(joined.data)
    assert mended.request == joined.request and mended.mend is None


def test_a_message_of_an_unknown_type_is_reported():
    notices = [{"id": kind, "type": kind, "content": "Hello."} for kind in ("info", "other")]
    [fault] = read_transcript(file_of(*TALK, *notices)).hints.faults
    assert (fault.kind, fault.where) == ("message in an unknown record", "line 7")
