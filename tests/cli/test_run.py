"""`foldline run`, with small programs in the hosts' places. Only the stand-in is ever called."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from foldline.cli import main
from foldline.transcripts import load_transcript
from tests.support.conversations import TASK, long_session, prose
from tests.support.provider import BODIES, SUMMARY, StandIn
from tests.support.server import Server
from tests.support.strict import check
from tests.transcripts import test_gemini_cli as gemini
from tests.transcripts.sessions import claude_file, opencode_file

TELLS = "json.dump({'arguments': sys.argv[1:], **os.environ}, open('told.json', 'w'))"
ASKS = """
from urllib.request import ProxyHandler, Request, build_opener
url = os.environ['ANTHROPIC_BASE_URL'] + '/v1/messages'
request = Request(url, open('request.json', 'rb').read(), {'x-api-key': 'test'})
build_opener(ProxyHandler({})).open(request).read()
for session in sys.argv[3:]:
    os.utime(session, (time.time() + 1,) * 2)
"""
OPENCODE = f"""
match sys.argv[1:]:
    case ['debug', 'config']:
        print('{{}}')
    case ['session', *_]:
        now = int(time.time() * 1e3)
        print(json.dumps([dict(id='ses_1', updated=now), dict(id='old', updated=1)]))
    case ['export', 'ses_1']:
        print(open('export.json').read())
    case ['import', file]:
        os.replace(file, 'export.json')
    case ['run']:
        config = json.loads(os.environ['OPENCODE_CONFIG_CONTENT'])
        os.environ['ANTHROPIC_BASE_URL'] = config['provider']['anthropic']['options']['baseURL']
        exec({ASKS!r})
    case _:
        sys.exit(1)
"""
COUNTS_SIGNALS = """
seen = []
signal.signal(signal.SIGINT, lambda *_: (seen.append(1), print('interrupted', flush=True)))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(40 + len(seen)))
print('ready', os.isatty(0), flush=True)
while True:
    time.sleep(0.01)
"""


@pytest.fixture
def server():
    with Server(StandIn(window=8_000)) as server:
        yield server


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch, server):
    for folder in ("bin", "home", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.chdir(tmp_path / "project")

    def install(name, code):
        program = tmp_path / "bin" / name
        program.write_text(f"#!{sys.executable}\nimport json, os, signal, sys, time\n{code}\n")
        program.chmod(0o755)

    return install


def write(name, data):
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def told():
    return json.loads(Path("told.json").read_text())


@pytest.mark.parametrize(("code", "status"), [("sys.exit(7)", 7), ("os.abort()", 134)])
def test_arguments_and_the_exit_status_are_passed_on(host, capsys, code, status):
    host("claude", f"{TELLS}\n{code}")
    own = ["--help", "--version", "--config", "x", "--window", "--", "-p", "two words", ""]
    assert main(["run", "claude", "--window", "9000", "--", *own]) == status
    assert told()["arguments"][2:] == own and told()["DISABLE_AUTO_COMPACT"] == "1"
    assert "no request" in capsys.readouterr().err


@pytest.mark.parametrize("from_keys", [True, False])
def test_the_host_has_the_terminal_and_gets_each_signal_once(host, from_keys):
    host("claude", COUNTS_SIGNALS)
    keys, terminal = pty.openpty()
    start = "import os, sys; os.login_tty(0)" if from_keys else "import os, sys; os.setsid()"
    start += "; os.execv(sys.executable, [sys.executable, '-m', 'foldline', 'run', 'claude'])"
    with subprocess.Popen([sys.executable, "-c", start], stdin=terminal, stdout=terminal) as run:
        os.close(terminal)
        with open(keys) as screen:
            assert "ready True" in screen.readline()
            os.write(keys, b"\x03") if from_keys else run.send_signal(signal.SIGINT)
            assert "interrupted" in screen.readline()
            run.terminate()
            assert run.wait(60) == 41


def test_the_users_own_settings_name_the_upstream_and_are_kept(host, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{server.url}/outranked")
    write("~/.claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{server.url}/a"}}))
    write("request.json", json.dumps(long_session("anthropic", 500).request))
    host("claude", f"{ASKS}\nopen('told.json', 'w').write(open(sys.argv[2]).read())")
    assert main(["run", "claude", "--", "--settings", '{"model": "m", "env": {"A": "1"}}']) == 0
    assert [path for method, path, _ in server.requests if method == "POST"] == ["/a/v1/messages"]
    assert (told()["model"], told()["env"]["A"]) == ("m", "1")


def test_codex_keeps_its_provider_its_path_and_the_users_overrides(host, server):
    write("~/.codex/config.toml", f'[model_providers.own]\nbase_url = "{server.url}/a/v1"')
    host("codex", TELLS)
    assert main(["run", "codex", "--", "exec", "-c", "model_provider=own", "Hello"]) == 0
    _, theirs, _, url, *_, command, prompt = told()["arguments"]
    assert (theirs, command, prompt) == ("model_provider=own", "exec", "Hello")
    assert url.startswith('model_providers.own.base_url="http://127.0.0.1:')
    assert url.endswith('/a/v1"') and server.url not in url


@pytest.mark.parametrize(
    ("name", "file", "text", "why"),
    [
        ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "x"}}', "--upstream"),
        ("claude", "~/.claude/settings.json", '{"env": {"CLAUDE_CODE_USE_VERTEX": 1}}', "VERTEX"),
        ("claude", "~/.claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": 5}}', "not a string"),
        ("codex", "~/.codex/config.toml", "openai_base_url = [5]", "not a string"),
        ("claude", "~/.claude/settings.json", "{", "cannot be read"),
        ("codex", "~/.codex/config.toml", 'model_provider = "other"', "--upstream"),
        ("gemini", "~/.gemini/settings.json", '{"selectedType": "oauth-personal"}', "API key"),
        ("opencode", "resolved.json", '{"model": "other/m"}', "--upstream"),
    ],
)
def test_an_upstream_that_cannot_be_told_is_not_guessed(host, capsys, name, file, text, why):
    write(file, text)
    host(name, f"if 'debug' in sys.argv: print(open('resolved.json').read())\nelse: {TELLS}")
    assert main(["run", name]) == 2
    assert why in capsys.readouterr().err and not Path("told.json").exists()


def test_a_host_that_is_not_installed_is_named(capsys):
    assert main(["run", "pi"]) == 1
    assert "pi is not on the PATH" in capsys.readouterr().err


@pytest.mark.parametrize("line", ["/usr/bin/env node", "/usr/bin/env -S node --a", "/gone/node"])
def test_an_interpreter_that_is_not_installed_is_named(capsys, line):
    write("../bin/pi", f"#!{line}\n").chmod(0o755)
    assert main(["run", "pi"]) == 1
    assert "node, which was not found" in capsys.readouterr().err


def test_gemini_cli_keeps_the_users_own_experiments(host, server, monkeypatch):
    write("~/.gemini/settings.json", '{"selectedType": "gemini-api-key"}')
    monkeypatch.setenv("GEMINI_EXP", str(write("own.json", '{"flags": [{"flagId": 1}]}')))
    host("gemini", "open('told.json', 'w').write(open(os.environ['GEMINI_EXP']).read())")
    assert main(["run", "gemini", "--upstream", server.url]) == 0
    theirs, ours = told()["flags"]
    assert theirs == {"flagId": 1} and int(ours["intValue"]) > 10**6


@pytest.mark.parametrize("failing", ["", "session", "export", "import"])
def test_opencode_gets_its_compaction_through_its_own_commands(host, capsys, failing):
    talk = long_session("anthropic", 12_000)
    write("request.json", json.dumps(talk.request))
    before = write("export.json", opencode_file(talk.messages)).read_bytes()
    host("opencode", f"if sys.argv[1] == {failing!r}: sys.exit(1)\n{OPENCODE}")
    assert main(["run", "opencode", "--window", "8000", "--", "run"]) == 0
    said = capsys.readouterr().err
    if failing:
        assert "status 1" in said and "use /compact there" in said
        assert Path("export.json").read_bytes() == before
    else:
        assert "opencode's session ses_1" in said
        assert SUMMARY in json.dumps(load_transcript("export.json").request["messages"][0])


@pytest.mark.parametrize("twins", [0, 1], ids=["one fits", "two fit"])
def test_a_compaction_goes_only_into_the_one_session_that_it_is_of(host, capsys, twins):
    talk = long_session("anthropic", 12_000)
    other = talk.fork(1).reply("Something else.").user("Go on.").work(12_000, step=250)
    write("request.json", json.dumps(talk.request))
    before = [claude_file(one.messages) for one in (other, talk, *[talk] * twins)]
    paths = [write(f"~/.claude/projects/a/{n}.jsonl", data) for n, data in enumerate(before)]
    host("claude", ASKS)
    assert main(["run", "claude", "--window", "8000", "--", *map(str, paths)]) == 0
    said, after = capsys.readouterr().err, [path.read_bytes() for path in paths]
    assert "took out" in said and after[0] == before[0]
    if twins:
        assert after == before and "use /compact there" in said
    else:
        messages = load_transcript(paths[1]).request["messages"]
        assert after[1].startswith(before[1]) and SUMMARY in json.dumps(messages[0])
        assert messages[-1] == talk.messages[-1] and str(paths[1]) in said


def test_a_summary_call_counts_even_if_its_reply_has_no_usage(host, capsys, monkeypatch):
    body = BODIES["anthropic"]
    monkeypatch.setitem(BODIES, "anthropic", lambda *parts: body(*parts) | {"usage": None})
    write("request.json", json.dumps(long_session("anthropic", 12_000).request))
    host("claude", ASKS)
    assert main(["run", "claude", "--window", "8000"]) == 0
    assert re.search(r"for [1-9]\d* summary call", capsys.readouterr().err)


def session_after_a_run(host, talk, file):
    write("request.json", json.dumps(talk.request))
    path = write("~/.claude/projects/a/0.jsonl", file)
    host("claude", ASKS)
    assert main(["run", "claude", "--window", "8000", "--", str(path)]) == 0
    return path


@pytest.mark.parametrize("differs", ["prompt", "results"])
def test_a_session_whose_model_gave_the_same_replies_gets_nothing(host, capsys, differs):
    talk = long_session("anthropic", 12_000)
    theirs = json.loads(json.dumps(talk.messages))
    for message in theirs[1:] if differs == "results" else ():
        for block in message["content"] if isinstance(message["content"], list) else ():
            block |= {"content": "Another file."} if block["type"] == "tool_result" else {}
    theirs[0] |= {"content": "Audit another project."} if differs == "prompt" else {}
    file = claude_file(theirs)
    assert session_after_a_run(host, talk, file).read_bytes() == file
    assert "use /compact there" in capsys.readouterr().err


def test_what_does_not_fit_beside_the_brief_is_archived_and_the_users_words_stay(host, capsys):
    talk = long_session("anthropic", 12_000)
    paste = f"{prose(400, 1)} The total was 77123 crowns. {prose(400, 2)}"
    later = talk.fork().reply("Yes?").user(paste).work(9_000, step=1_500).reply("Noted.")
    path = session_after_a_run(host, talk, claude_file(later.messages))
    request = load_transcript(path).request
    sent = json.dumps(request)
    check(request, "anthropic")
    assert (
        SUMMARY in sent and TASK in sent and json.dumps(paste)[1:-1] in sent and len(sent) < 30_000
    )
    for ref in re.findall(r"; ref ([0-9a-f.]+)", sent):
        assert main(["recall", "--ref", ref]) == 0
    for at in (2, len(talk.messages) + 3):  # folded by the proxy, and by the hand-back
        line = later.messages[at]["content"][0]["content"].splitlines()[3]
        assert line not in sent and main(["recall", f'"{line}"']) == 0
        assert line in capsys.readouterr().out


def test_a_session_is_handed_back_though_its_terminal_has_closed(host):
    talk = long_session("anthropic", 12_000)
    write("request.json", json.dumps(talk.request))
    path = write("~/.claude/projects/a/0.jsonl", claude_file(talk.messages))
    host("claude", f"{ASKS}\nprint('asked', flush=True)\ntime.sleep(60)")
    keys, terminal = pty.openpty()
    command = [sys.executable, "-m", "foldline", "run", "claude", "--window", "8000", "--", path]
    start = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", start, *command], stdin=terminal) as run:
        os.close(terminal)
        with open(keys) as screen:
            assert "asked" in screen.readline()
        assert run.wait(60) == 128 + signal.SIGHUP
    assert SUMMARY in json.dumps(load_transcript(path).request["messages"][0])


def test_a_late_ctrl_c_does_not_stop_the_hand_back(host, capsys):
    talk = long_session("anthropic", 12_000)
    write("request.json", json.dumps(talk.request))
    write("export.json", opencode_file(talk.messages))
    interrupts = "if sys.argv[1] == 'export': os.kill(os.getppid(), signal.SIGINT)"
    host("opencode", f"{interrupts}\n{OPENCODE}")
    assert main(["run", "opencode", "--window", "8000", "--", "run"]) == 0
    assert "opencode's session ses_1" in capsys.readouterr().err


def test_gemini_clis_first_message_is_kept_in_this_folders_session_alone(host, server):
    write("~/.gemini/settings.json", '{"selectedType": "gemini-api-key"}')
    write("request.json", json.dumps(long_session("anthropic", 500).request))
    joined = gemini.file_of(gemini.user("a", [gemini.CONTEXT, {"text": "task"}]))
    ours = joined.replace(b'"p"', b'"%s"' % sha256(os.getcwdb()).hexdigest().encode())
    paths = [
        write(f"~/.gemini/tmp/{n}/chats/session-1.jsonl", f) for n, f in enumerate([joined, ours])
    ]
    host("gemini", ASKS.replace("ANTHROPIC", "GOOGLE_GEMINI").replace("[3:]", "[1:]"))
    assert main(["run", "gemini", "--upstream", server.url, "--", *map(str, paths)]) == 0
    assert paths[0].read_bytes() == joined and load_transcript(paths[1]).mend is None
