"""Real pi goes on with its sessions after the extension is removed."""

from pathlib import Path

from tests.integrations.hosts.chats import foldline, install, pi_chat
from tests.integrations.hosts.script import Model, Talk
from tests.support.hosts import Pi
from tests.support.server import Server


def test_a_session_that_outgrew_its_window_is_compacted_and_a_short_one_is_left(tmp_path):
    model = Model()
    with Server(model.provider) as server:
        install(pi := Pi(tmp_path, server.url))
        with pi_chat(pi) as chat:
            chat.say("A short one.")
            short = Path(chat.command("get_state")["sessionFile"])
        with pi_chat(pi) as chat:
            chat.say("Never touch the table ledger_7.")
            Talk(chat, model, seconds=0).until_compacted(3)
            long = Path(chat.command("get_state")["sessionFile"])
        before = short.read_bytes(), long.read_bytes()
        said = foldline(pi, "install", "pi", "--remove", "--yes").stdout
        assert long.name in said and long.read_bytes().startswith(before[1])
        assert short.read_bytes() == before[0]
        with pi_chat(pi, "--session", long) as chat:
            assert chat.say("Go on.")
    assert "ledger_7" in model.last.text and model.provider.overflows == []
