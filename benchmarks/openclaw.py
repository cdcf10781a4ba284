"""One group chat through OpenClaw's gateway: with OpenClaw alone, and with foldline.

    python -m benchmarks.openclaw

It needs `scripts/install_tools.py openclaw`. The script is tests/integrations/hosts/club.py. The
model is a stand-in, whose summaries take 12 s and keep nothing but the numbered rules.
"""

import json
import statistics
import tempfile
from pathlib import Path

from tests.integrations.hosts import club
from tests.integrations.hosts.chats import plug_in
from tests.support.conversations import long_session, prose
from tests.support.hosts import MODEL

SUMMARY_SECONDS = 12
LARGE_WINDOW, LARGE_TURNS = 1_000_000, 21

# Loaded in place of the plugin. It notes the time in all of an engine's methods, for each turn.
TIMER = """
import { appendFileSync } from "node:fs";
import register from "./index.js";

function timed(engine) {
  let spent = 0;
  const timing = (name) => async (params) => {
    const started = performance.now();
    const result = await engine[name](params);
    spent += performance.now() - started;
    if (name === "commitTurn") appendFileSync(FILE, `${spent}\\n`);
    return result;
  };
  const names = ["assemble", "compact", "commitTurn"];
  return { ...engine, ...Object.fromEntries(names.map((name) => [name, timing(name)])) };
}

export default (api) => {
  const registerContextEngine = (id, make) => api.registerContextEngine(id, () => timed(make()));
  register(Object.create(api, { registerContextEngine: { value: registerContextEngine } }));
};
"""


def plug_in_timed(host):
    """Gives the file of the milliseconds."""
    folder = plug_in(host, engine=True)
    (times := folder / "times").touch()
    (folder / "timed.js").write_text(TIMER.replace("FILE", json.dumps(str(times))))
    package = folder / "package.json"
    package.write_text(package.read_text().replace("./index.js", "./timed.js"))
    return times


def column(live):
    live.restart()
    _, found = club.play(live, SUMMARY_SECONDS)
    return {
        "Compactions": found.compactions,
        "Turns of over 6 s": sum(seconds > SUMMARY_SECONDS / 2 for seconds in found.seconds),
        "Slowest turn": f"{max(found.seconds):.1f} s",
        "User messages whole at the end": f"{found.whole} of {club.TURNS}",
        "An early reply's detail, with no tool call": "yes" if found.recalled else "no",
        "Early speakers with name and date": f"{found.people} of {len(club.PEOPLE)}",
        "Same request after a restart": "yes" if found.same_after_restart else "no",
    }


def added(times):
    return f"{statistics.median(map(float, times.read_text().split())):.0f} ms"


def added_in_a_large_window(live, times):
    """To a long history of tool calls, before it is compacted and after."""
    config = json.loads(live.host.config.read_text())
    [model] = [m for m in config["models"]["providers"]["test"]["models"] if m["id"] == MODEL]
    model["contextWindow"] = live.model.provider.window = LARGE_WINDOW
    live.host.config.write_text(json.dumps(config))
    live.restart()
    chat = live.chat("large")
    chat.say("Hello.")
    for total in ("500,000", "1,000,000"):
        chat.append(long_session("pi", 500_000).reply("Done.").messages)
        times.write_text("")
        for turn in range(LARGE_TURNS):
            assert chat.say(prose(30, (total, turn)))
        yield f"The same at {total} tokens, in a window of 1M", added(times)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        with club.hosted(Path(scratch, "alone")) as live:
            alone = column(live)
        with club.hosted(Path(scratch, "foldline")) as live:
            times = plug_in_timed(live.host)
            ours = column(live) | {"Median time that foldline adds to a turn": added(times)}
            ours.update(added_in_a_large_window(live, times))
    print("| | OpenClaw alone | With foldline |\n|---|---|---|")
    for row, figure in ours.items():
        print(f"| {row} | {alone.get(row, '')} | {figure} |")


if __name__ == "__main__":
    main()
