"""The hosts' sessions are listed and searched, and `last` or an id stands for a file."""

import json
import os

import pytest

from foldline.cli import main
from tests.support.conversations import TASK
from tests.transcripts.sessions import long_file
from tests.transcripts.test_gemini_cli import TALK, file_of, user

IDS = {
    "claude-code": "aaaa1111-0000-4000-8000-000000000001",
    "codex": "bbbb2222-0000-7000-8000-000000000002",
    "pi": "bbbb2222-0001-7000-8000-000000000003",
}
PLACES = {
    "claude-code": ".claude/projects/-shop/{}.jsonl",
    "codex": ".codex/sessions/2027/01/02/rollout-2027-01-02T10-00-00-{}.jsonl",
    "pi": ".pi/agent/sessions/--shop--/2027-01-02T10-00-00-000Z_{}.jsonl",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    paths = {kind: tmp_path / PLACES[kind].format(id) for kind, id in IDS.items()}
    for age, (kind, path) in enumerate(paths.items()):
        path.parent.mkdir(parents=True)
        data = long_file(kind)
        path.write_bytes(data.replace(b"src/", b"Kestrel/") if kind == "codex" else data)
        os.utime(path, (10**9 - age, 10**9 - age))
    return paths


def printed(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    return capsys.readouterr().out


def test_sessions_are_listed_newest_first_with_the_users_first_words(files, capsys):
    (files["claude-code"].parent / "broken.jsonl").write_bytes(b"\x00\x01")
    os.utime(files["claude-code"].parent / "broken.jsonl", (1, 1))
    rows = json.loads(printed(capsys, "sessions", "--json"))
    assert [(row["host"], row["id"]) for row in rows] == list(IDS.items())
    assert all(row["opening"] == TASK for row in rows)
    shown = [line.split()[0] for line in printed(capsys, "sessions").splitlines()]
    assert shown == ["aaaa1111", "bbbb2222-0000", "bbbb2222-0001"]
    assert len(json.loads(printed(capsys, "sessions", "--json", "--limit", 1))) == 1


def test_it_is_said_whose_sessions_are_not_listed(capsys):
    assert main(["sessions"]) == 0
    assert "opencode's and OpenClaw's" in capsys.readouterr().err


def test_a_search_looks_in_tool_calls_in_any_case(capsys):
    [row] = json.loads(printed(capsys, "sessions", "--search", "kestrel/", "--json"))
    assert row["host"] == "codex" and "Kestrel/" in row["match"]


@pytest.mark.parametrize(
    "command",
    [["inspect"], ["compact"], ["replay", "--window", 8_000], ["recall", "value", "--file"]],
    ids=lambda command: command[0],
)
def test_last_and_an_id_stand_for_the_file(files, capsys, command):
    def shown(name):
        return printed(capsys, *command, name)

    assert shown("last") == shown(files["claude-code"]) != shown("bbbb2222-0001")
    assert shown("bbbb2222-0001") == shown(files["pi"])


@pytest.mark.parametrize(("name", "why"), [("bbbb2222", "fits 2"), ("cccc", "no such file")])
def test_an_id_that_fits_no_one_session_is_refused(capsys, name, why):
    assert main(["inspect", name]) == 2
    assert why in capsys.readouterr().err


def test_a_file_outranks_a_session_of_its_name(tmp_path, capsys):
    (tmp_path / "last").write_text('[{"role": "user", "content": "Hello."}]')
    assert json.loads(printed(capsys, "inspect", "last", "--json"))["kind"] == "list"


def test_compact_says_how_to_resume(files, tmp_path, capsys):
    def advice(kind, *output):
        return printed(capsys, "compact", IDS[kind], *output).partition("To resume it: ")[2].strip()

    codex = f"codex resume {IDS['codex']}"
    assert advice("codex") == ""
    copy, own = tmp_path / "a", files["codex"]
    assert advice("codex", "-o", "a") == f"test {copy} -nt {own} && cp {copy} {own} && {codex}"
    assert advice("codex", "-o", files["codex"], "--force") == codex
    assert advice("pi", "-o", "b c") == f"pi --session '{tmp_path / 'b c'}'"
    assert advice("pi", "-o", "d", "--emit", "brief") == ""


@pytest.mark.parametrize("content", [None, [{"functionResponse": "x"}]], ids=["empty", "malformed"])
def test_a_session_that_cannot_be_read_is_neither_listed_nor_named(
    files, tmp_path, capsys, content
):
    header = {"sessionId": "aaaa9999", "projectHash": "p"}
    messages = [{"id": id, "type": "user", "content": content} for id in "ab"]
    messages[0]["content"] = content and "Hello."
    path = tmp_path / ".gemini/tmp/p/chats/session-1.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(header | {"messages": messages}))
    rows = json.loads(printed(capsys, "sessions", "--json"))
    assert [row["id"] for row in rows] == list(IDS.values())
    newest = printed(capsys, "inspect", files["claude-code"])
    assert printed(capsys, "inspect", "last") == printed(capsys, "inspect", "aaaa") == newest


@pytest.mark.parametrize("text", ["Osprey", "<state_snapshot>\nOsprey"])
def test_a_search_finds_what_only_a_later_set_holds(tmp_path, capsys, text):
    path = tmp_path / ".gemini/tmp/p/chats/session-1.jsonl"
    path.parent.mkdir(parents=True)
    path.write_bytes(file_of(*TALK, {"$set": {"messages": [user("e", text)]}}))
    [row] = json.loads(printed(capsys, "sessions", "--search", "osprey", "--json"))
    assert row["host"] == "gemini-cli" and "Osprey" in row["match"]
