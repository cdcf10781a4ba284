"""The ledger claims only what it knows."""

import json
import random

import pytest

from foldline.messages.message import Hints
from foldline.view.repair import NO_RESULT
from tests.brief.building import again, bodies, brief, reply, section, step, user

CLAUDE_CODE = Hints(host="claude-code")
REFUSAL = "The user doesn't want to proceed with this tool use. To go on, the user said:\n"
PATCH = "*** Begin Patch\n*** Update File: src/a.py\n@@\n-x\n+y\n*** End Patch"
PATCHING = f"const patch = {json.dumps(PATCH)};\ntext(await tools.apply_patch(patch));"
COMPLETED = "Script completed\nWall time 0.1 seconds\nOutput:\n"
CHANGES = [
    ("Edit", {"file_path": "src/a.py"}),
    ("edit", {"filePath": "src/a.py"}),
    ("apply_patch", {"input": PATCH}),
    ("exec", {"input": PATCHING}),
    ("bash", {"command": "sed -i s/x/y/ src/a.py && make"}),
    ("exec_command", {"cmd": "make > src/a.py"}),
    ("book_flight", {"number": "HA12"}),
]
NO_SUCCESS = [
    "",
    NO_RESULT,
    "patch rejected by user",
    "Denied by user",
    REFUSAL + "Exit code 0 is not enough.",
    "The user rejected permission to use this specific tool call.",
    "Exit code: 3\nOutput:\nSuccess. Updated 2 files\nExit code: 0",
    "Process running with session ID 7\nOutput:\nworker exited with code 0",
    "Script failed\nWall time 0.1 seconds\nOutput:\nScript error:\nno such hunk",
    "Script terminated\nWall time 9.0 seconds\nOutput:\n",
    "Traceback (most recent call last):\nKeyError: 'x'",
    "oldString not found in content",
    "The file src/a.py was not updated",
    "Updated 0 files",
    "Keine Berechtigung",
    "写入失败",
    "Command timed out after 120 seconds",
]


def ledger(messages, **settings):
    return "\n".join(bodies(brief(messages, **settings), "ledger"))


@pytest.mark.parametrize("seed", range(12))
def test_a_call_that_failed_was_refused_or_is_unknown_is_never_a_success(seed):
    rng = random.Random(seed)
    for _ in range(20):
        messages = [user("Go.")]
        for tool, arguments in rng.choices(CHANGES, k=rng.randint(1, 4)):
            flagged = rng.random() < 0.3
            output = rng.choice(NO_SUCCESS + ["Successfully wrote it", "Exit code 0"] * 4 * flagged)
            made = step(tool, output, failed=flagged, **arguments)
            messages += made[:1] if rng.random() < 0.1 else made
        hints = Hints(host=rng.choice(["", "claude-code", "codex"]))
        written = brief([*messages, reply()], hints=hints)
        for each in (written, again(written)):
            assert bodies(each, "ledger")
            assert not any(claim in each.text for claim in ("→ ok", "→ ran", "Files changed"))


@pytest.mark.parametrize(
    ("tool", "command", "output", "outcome"),
    [
        ("Bash", "make", "built", "ok: built"),
        ("bash", "make", "built", "returned: built"),
        ("bash", "make", "", "returned nothing"),
        ("bash", "exit 3", "(no output)", "returned: (no output)"),
        ("Bash", "make | tail", "built", "ran: built"),
        ("Bash", "make; echo done", "done", "ran: done"),
        ("Bash", "mk | tail", "mk: command not found", "returned: mk: command not found"),
        ("Bash", "make || true", "", "ran"),
        ("Bash", "ls | sort && make", "", "ok"),
        ("Bash", "./logs", "db: exit status 128", "ok: db: exit status 128"),
        ("bash", "make", "no rule\n\nCommand exited with code 2", "exit 2: no rule"),
    ],
)
def test_ok_needs_a_status(tool, command, output, outcome):
    written = brief(step(tool, output, command=command), hints=CLAUDE_CODE)
    assert section(written, "Commands,") == f"- `{command}` → {outcome}"


def test_an_edit_with_no_evidence_is_quoted_and_a_failed_read_is_no_read():
    messages = [
        *step("edit", "Edit applied successfully.", filePath="a.py"),
        *step("edit", "Hm.", filePath="b.py"),
        *step("read", "File not found: c.py", filePath="c.py"),
    ]
    assert ledger(messages) == (
        "Files changed:\n- a.py\nFiles that may have changed:\n- b.py → returned: Hm."
    )


def test_a_file_that_was_moved_is_gone_until_it_is_written_again():
    written = brief(step("Bash", command="cd /r && mv a.py b.py"), hints=CLAUDE_CODE)
    assert section(written, "Files changed") == "- /r/a.py → removed\n- /r/b.py"
    written = again(written, *step("Write", "File created.", path="/r/a.py"))
    assert section(written, "Files changed") == "- /r/b.py\n- /r/a.py"


def test_a_file_that_git_restored_is_no_longer_the_agents_change():
    messages = [
        *step(
            "Edit", "The file a.py has been updated. (There is no need to read it.)", path="a.py"
        ),
        *step("Bash", command="git checkout fix/export && git checkout a.py"),
    ]
    written = again(brief(messages, hints=CLAUDE_CODE))
    assert section(written, "Files changed") == "- a.py → restored from git"


def test_only_a_projects_own_names_are_listed():
    code = "rows.push(x.toString()); console.log(strings.TrimSpace(ownName)); top: 100px; #1a2b3c"
    messages = [
        *step("Read", code, path="a.js"),
        *step("find_shop", json.dumps({"shop_name": "x" * 900, "ref": "shop_4417"}), near="me"),
        *step(
            "web_search",
            " ".join(f"Part {n} is here." for n in range(900))
            + " AcmeCorp and GitHub offer `fetchAll` in a kit.",
            q="kit",
        ),
    ]
    messages.append(reply("TuneShop sells it."))
    lines = brief(messages, room=700, options={"max_files": 0}).text.split("\n")
    listed = {n for line in lines if line.startswith("  names: ") for n in line[9:].split(", ")}
    assert {"ownName", "fetchAll"} <= listed <= {"ownName", "fetchAll", "shop_4417"}


def test_a_refusal_keeps_its_reason_beside_a_summary_and_after_a_later_try():
    made = step("Edit", REFUSAL + "Keep debug off.", failed=True, path="prod.yml")
    written = again(brief(made, summary="Work goes on."))
    assert bodies(written, "ledger") == [
        "Refused, so not run:\n- edit prod.yml → refused: Keep debug off."
    ]
    written = again(again(written, *step("Edit", "ok", path="prod.yml")))
    assert section(written, "Refused").endswith(
        "→ (a later try was allowed) refused: Keep debug off."
    )


def test_a_refused_plan_is_no_longer_refused_once_one_is_approved():
    written = brief(step("ExitPlanMode", REFUSAL + "Add tests.", failed=True, plan="A"))
    assert section(written, "Refused")
    written = again(written, *step("ExitPlanMode", "Approved: mend KeyError: x", plan="B"))
    assert not section(written, "Refused")


def test_a_record_that_speaks_of_a_refusal_is_none():
    assert "Refused" not in ledger(step("get_order", '{"status": "rejected by user"}', id=1))


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize(
    ("later", "outcome"),
    [
        (step("write_stdin", "Process exited with code 0\nOutput:\n", session_id=42), "ok: up"),
        (step("write_stdin", "Unknown process id 42", session_id=42), "stopped: up"),
        (step("KillShell", "Killed", shell_id="42"), "stopped: up"),
        (
            step("BashOutput", "<status>failed</status>\n<exit_code>2</exit_code>", bash_id=42),
            "exit 2: up",
        ),
        (
            [
                user(
                    "<task-notification>\n<task-id>42</task-id>\n<status>completed</status>\n"
                    "<summary>Done (exit code 0)</summary>\n</task-notification>"
                )
            ],
            "ok: up",
        ),
        (
            step("write_stdin", "write_stdin failed: closed", session_id=42),
            "still running, id 42: up",
        ),
        (
            step("write_stdin", "Process exited with code 0\n", session_id=7),
            "still running, id 42: up",
        ),
    ],
)
def test_a_job_keeps_its_handle_until_something_ends_it(later, outcome, carried):
    start = step("exec_command", "Process running with session ID 42\nOutput:\nup", cmd="./serve")
    written = again(brief(start), *later) if carried else brief([*start, *later])
    assert section(written, "Jobs") + section(written, "Commands,") == f"- `./serve` → {outcome}"


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize(
    ("first", "then", "output", "mended"),
    [
        ("python run.py", "python3 run.py", "", True),
        ("pytest a.py", "ruff check && .venv/bin/pytest", "", True),
        ("go test ./db -run TestX", "go test ./...", "", True),
        ("python -c 'a'", "python -c 'b'", "", True),
        ("pytest", "pytest | tail", "9 passed", True),
        ("pytest", "pytest | tail", "2 failed", False),
        ("pytest", "pytest a.py", "", False),
        ("pytest", "pytest --version", "", False),
        ("ruff check && pytest", "ruff check", "", False),
        ("make deploy", "make", "", False),
    ],
)
def test_an_error_closes_only_when_its_work_was_done(first, then, output, mended, carried):
    start = step("Bash", "Exit code 1", failed=True, command=first)
    later = step("Bash", output, command=then)
    write = (lambda: again(brief(start), *later, hints=CLAUDE_CODE)) if carried else None
    written = write() if write else brief([*start, *later], hints=CLAUDE_CODE)
    assert bool(section(written, "Errors")) != mended


def test_a_failed_edit_is_mended_by_any_change_of_the_file():
    messages = [
        *step("Edit", "No match", failed=True, path="/repo/src/a.py"),
        *step("Bash", "Exit code 1", failed=True, command="make"),
        *step("Bash", command="sed -i s/x/y/ src/a.py"),
    ]
    errors = section(brief(messages, hints=CLAUDE_CODE), "Errors")
    assert errors == "- `make` → (files were edited since) exit 1"


@pytest.mark.parametrize(
    "cause",
    [
        "E   assert 3 == 4",
        "db_test.go:62: no rows",
        "a.ts(3,1): error TS2304: no x",
        "KeyError: 'x'",
    ],
)
def test_a_failure_shows_the_line_that_says_why(cause):
    noise = ["checking error handling of one more part"] * 90
    output = "\n".join(["Exit code 1", *noise, cause, *noise, "1 failed"])
    assert f"exit 1: {' '.join(cause.split())} / 1 failed" in ledger(
        step("Bash", output, command="./check")
    )


def test_a_list_is_updated_in_parts_and_a_cut_is_marked():
    todos = [{"id": n, "content": f"Move table {n}", "status": "completed"} for n in range(60)]
    written = brief(step("todo_write", todos=todos), room=40_000)
    update = step("todo_write", merge=True, todos=[{"id": 59, "status": "in_progress"}])
    written = again(written, *update, room=900)
    items = section(written, "To-do").split("\n")
    assert items[:2] == ["- #59 Move table 59 → in_progress", "- #0 Move table 0 → completed"]
    cut = f"- to-do list (0 open items, {60 - len(items)} finished)"
    assert section(written, "Lists cut") == cut
    assert "to-do list" in section(again(written, room=40_000), "Lists cut")


def test_records_name_their_fields_once_and_a_repeated_result_stands_once():
    flights = json.dumps([{"flight_no": f"HA{n}", "price": {"eco": n}} for n in range(100, 120)])
    text = ledger(
        [*step("find", "", x=1), *step("flights", flights, day=1), *step("flights", flights, day=2)]
    )
    assert text.count("flight_no") == 1 and text.count("HA119 | 119;") == 1
    assert "- flights(day=1) → the same as flights(day=2)" in text


@pytest.mark.parametrize(
    ("script", "output", "expected"),
    [
        (PATCHING, COMPLETED + "{}", "Files changed:\n- src/a.py"),
        (f"try {{ {PATCHING} }} catch {{}}", COMPLETED, "may have changed:\n- src/a.py"),
        (
            "const r = await tools.exec_command({cmd: 'python \\'a.py\\''}); text(r.output)",
            COMPLETED + "Traceback (most recent call last):\n" + "  in a\n" * 50 + "KeyError: 1",
            "- `python 'a.py'` → returned: KeyError: 1",
        ),
        (
            "text(await tools.exec_command({ cmd: `make`, yield_time_ms: 1000 }))",
            COMPLETED + '{"chunk_id":"a","exit_code":2,"output":"no rule"}',
            "- `make` → exit 2: no rule",
        ),
        (
            'text(await tools.exec_command({"cmd": "./serve"}))',
            COMPLETED + '{"chunk_id":"a","session_id":77,"output":""}',
            "- `./serve` → still running, id 77",
        ),
        (
            "await tools.update_plan({plan: [{step: 'Ship', status: 'pending'}]})",
            COMPLETED,
            "- Ship → pending",
        ),
    ],
)
def test_the_calls_in_a_script_are_read(script, output, expected):
    assert expected in ledger(step("exec", output, input=script))


def test_a_script_that_is_cut_short_anywhere_is_still_read():
    script = PATCHING + "await tools.update_plan({plan: [[[[[[[[[[{step: 'a'}]]]]]]]]]]})"
    for end in range(len(script)):
        assert "→ ok" not in ledger(step("exec", "Script failed\n", input=script[:end]))
