"""What the plugins do when the bridge's process ends, in Node, with a shell script for a bridge."""

import json
import subprocess

import pytest

from foldline.integrations.hosts.installer import write_plugin
from tests.support.real import tool

WARN = "echo 'foldline: Conversations are kept in a file' >&2"
READ = 'read job; read call; echo "$call" >> calls'
ANSWER = """echo '{"call": 0, "result": {"text": "answered"}}'"""


@pytest.fixture
def play(tmp_path):
    """Gives what `code` came to, and the calls that the bridges read."""

    def play(bridge, code="await ask(1)"):
        write_plugin("pi", folder := tmp_path / "plugin")
        installation = {"command": ["/bin/sh", "-c", bridge], "tool": {}}
        (folder / "installation.js").write_text(f"export default {json.dumps(installation)};")
        script = f"""
            import {{ Resident }} from "./resident.js";
            const resident = new Resident();
            const ask = (...messages) =>
              resident.ask({{ session: "one", messages }}, {{}})
                .then((result) => result.text, (error) => error.message);
            console.log({code});
        """
        command, env = [tool("node"), "--input-type=module"], {"HOME": str(tmp_path)}
        said = subprocess.check_output(command, input=script, cwd=folder, env=env, text=True)
        return said.strip(), [*map(json.loads, (tmp_path / "calls").read_text().splitlines())]

    return play


def test_a_turn_whose_process_dies_goes_whole_to_a_fresh_one(play):
    said, calls = play(f"{READ}; {ANSWER}; read call; kill -9 $$", "await ask(1), await ask(1, 2)")
    assert said == "answered answered"
    assert (calls[-1]["same"], calls[-1]["more"]) == (0, [1, 2])


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("kill -9 $$", "it was ended by SIGKILL"),
        ("exit 0", "exit 0"),
        ("exit 130", "exit 130"),
        ("echo 'foldline: The disk is full' >&2; exit 1", "The disk is full"),
    ],
)
def test_the_second_death_is_reported_with_its_own_cause(play, ending, cause):
    said, calls = play(f"{READ}; {WARN}; {ending}")
    assert (said, len(calls)) == (f"foldline failed: {cause}", 2)


@pytest.mark.parametrize("answer", ['{"call": 0, "error": "no"}', "nonsense"])
def test_a_turn_that_was_answered_badly_is_not_asked_again(play, answer):
    said, calls = play(f"{READ}; echo '{answer}'; read call")
    assert (said.startswith("foldline failed"), len(calls)) == (True, 1)


def test_a_host_that_has_closed_the_bridge_starts_no_other(play):
    said, calls = play(f"{READ}; read call", "await [ask(1), resident.close()][0]")
    assert (said.startswith("foldline failed"), len(calls)) == (True, 1)
