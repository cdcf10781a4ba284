"""Time and memory of each command that reads a host's session file, as a whole process.

    python -m benchmarks.files

A cell is the worst of the hosts' files, each by its median. The files are made from real sessions,
repeated with new ids and without their own compactions, so that all of each must be compacted.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.support.corpus import ABSENT, CORPUS

SESSIONS = {
    "claude-code/spotter-compaction.jsonl": ".claude/projects/work/session.jsonl",
    "codex/agentv-aborted.jsonl": ".codex/sessions/2027/01/01/rollout-session.jsonl",
    "pi/pimono-before-compaction.jsonl": ".pi/agent/sessions/work/session.jsonl",
}
COMMANDS = {
    "compact -o": "compact last -o out.jsonl --store store.db",
    "inspect": "inspect last",
    "recall --file": "recall --file last error",
    "hook": "hook claude-code",
    "sessions --search": "sessions --search error",
}
MB = 1_000_000
_ID = re.compile(r'"((?:toolu|call|msg|rs|fc)_\w+|[0-9a-f]{8}-[0-9a-f-]{27})"')


def grown(path, size):
    """The session as one unbroken conversation of about `size` bytes."""
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    records = [r for r in records if r["type"] not in ("compaction", "compacted")]
    for record in records:
        if record.pop("compactMetadata", None):
            record |= {"subtype": "informational", "parentUuid": record["logicalParentUuid"]}
    lines, total, last, copy = [], 0, None, 0
    while total < size:
        copy += 1
        for record in records[copy > 1 :]:
            record = json.loads(_ID.sub(rf'"\1x{copy}"', json.dumps(record)))
            if "uuid" in record:
                record["parentUuid"], last = record["parentUuid"] or last, record["uuid"]
            lines.append(json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode())
            total += len(lines[-1]) + 1
            if total >= size:
                break
    return b"\n".join(lines) + b"\n"


def measure(command, home, file):
    """Seconds on the clock and peak megabytes of one run, in a new folder."""
    event = json.dumps({"source": "compact", "transcript_path": str(file)}).encode()
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "foldline", *command.split()],
            cwd=folder,
            env={"HOME": home},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        with process.stdin as stdin:
            stdin.write(event)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"foldline {command} failed on {file}")
        return time.perf_counter() - started, usage.ru_maxrss * 1024 / MB


def medians(name, size, runs):
    """For each command, in a home folder that has this session alone."""
    with tempfile.TemporaryDirectory() as home:
        file = Path(home, SESSIONS[name])
        file.parent.mkdir(parents=True)
        with ProcessPoolExecutor(1) as pool:  # a child's peak starts at its parent's size
            pool.submit(write, file, name, size).result()
        results = ([measure(c, home, file) for _ in range(runs)] for c in COMMANDS.values())
        return [list(map(statistics.median, zip(*each, strict=True))) for each in results]


def write(file, name, size):
    file.write_bytes(grown(CORPUS / name, size))


def main():
    if not CORPUS.is_dir():
        sys.exit(ABSENT)
    print(f"| Seconds (peak MB) | {' | '.join(COMMANDS)} |\n|---|{'--:|' * len(COMMANDS)}")
    for size, runs in ((3 * MB, 3), (30 * MB, 1)):
        by_command = zip(*(medians(name, size, runs) for name in SESSIONS), strict=True)
        worst = (map(max, zip(*hosts, strict=True)) for hosts in by_command)
        cells = " | ".join("{:.1f} ({:.0f})".format(*figures) for figures in worst)
        print(f"| {size // MB} MB | {cells} |", flush=True)


if __name__ == "__main__":
    main()
