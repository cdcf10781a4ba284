"""Adds foldline to a host and takes it out again, in steps that can be shown before they run.

A host's settings are changed through its own commands alone.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from foldline.errors import FoldlineError
from foldline.integrations.hosts import openclaw_trial
from foldline.integrations.hosts.outgrown import outgrown_sessions, shorten
from foldline.store import RECALL_TOOL, recall_tool
from foldline.transcripts.sessions import host_folder

PLUGINS = Path(__file__).with_name("plugins")
# By its full path, since the host's PATH may not have it. -P keeps the current folder, and any
# module that lies in it, out of the import path.
BRIDGE = (sys.executable, "-P", "-m", "foldline", "bridge")

_TIMEOUT = 300


class SetupStep(NamedTuple):
    description: str
    run: Callable[[], object]


class Setup(NamedTuple):
    steps: Sequence[SetupStep]
    outcome: str
    warnings: Sequence[str] = ()


class Program:
    """A command that never gets to ask the user anything."""

    def __init__(self, name: str, *arguments: str) -> None:
        found = shutil.which(name)
        if not found:
            raise FoldlineError(f"{name} is not on the PATH")
        self._name, self._command = Path(name).name, [found, *arguments]

    def attempt(
        self, *arguments: str, input: str = "", variables: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        # A host that starts elsewhere will not have this shell's PYTHONPATH.
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        try:
            return subprocess.run(
                [*self._command, *arguments],
                input=input,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=env | (variables or {}),
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise FoldlineError(f"{self._spelled(arguments)} did not finish in time") from None

    def run(self, *arguments: str, input: str = "") -> str:
        ended = self.attempt(*arguments, input=input)
        if ended.returncode:
            said = (ended.stderr.strip() or ended.stdout.strip())[-600:]
            raise FoldlineError(f"{self._spelled(arguments)} failed: {said}")
        return ended.stdout

    def _spelled(self, arguments: Sequence[str]) -> str:
        return f"`{shlex.join([self._name, *self._command[1:], *arguments])}`"


def _check_bridge() -> SetupStep:
    return SetupStep(
        f"Check that `{shlex.join(BRIDGE)}` answers",
        lambda: Program(*BRIDGE).run(input=json.dumps({"job": "check"})),
    )


def write_plugin(host: str, folder: Path) -> None:
    """A copy that needs nothing of this package to load, so the host outlives foldline."""
    shutil.copytree(PLUGINS / host, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for shared in PLUGINS.glob("*.js"):
        shutil.copyfile(shared, folder / shared.name)
    installation = json.dumps({"command": BRIDGE, "tool": recall_tool("pi")}, indent=2)
    (folder / "installation.js").write_text(f"export default {installation};\n")


_PI_HEADLESS = ("--mode", "rpc", "--no-session", "--offline", "--no-mcp")


def _install_pi() -> Setup:
    pi, folder = Program("pi"), _pi_folder()
    steps = [
        _check_bridge(),
        SetupStep(f"Write the extension to {folder}", lambda: write_plugin("pi", folder)),
        SetupStep(
            "Add it to pi's packages with `pi install`", lambda: pi.run("install", str(folder))
        ),
        SetupStep("Start pi, and check that it loads the extension", lambda: _verify_pi(pi)),
    ]
    return Setup(steps, "pi now compacts with foldline. In a running pi, type /reload.")


def _remove_pi() -> Setup:
    pi, folder = Program("pi"), _pi_folder()
    steps = []
    if str(folder) in pi.run("list"):
        described = "Take the extension out of pi's packages with `pi remove`"
        steps.append(SetupStep(described, lambda: pi.run("remove", str(folder))))
    if folder.exists():
        steps.append(SetupStep(f"Delete {folder}", lambda: shutil.rmtree(folder)))
    # First, so that a failure leaves the extension in place.
    steps[:0] = [
        SetupStep(f"Compact {one.path}, which is too long for pi alone", partial(shorten, one))
        for one in (outgrown_sessions() if steps else ())
    ]
    return Setup(steps, "pi compacts without foldline.")


def _pi_folder() -> Path:
    return host_folder("pi").absolute() / "packages" / "foldline"


def _verify_pi(pi: Program) -> None:
    """The extension's command is listed only if pi has loaded it."""
    listed = pi.run(*_PI_HEADLESS, input=json.dumps({"type": "get_commands"}) + "\n")
    if '"name":"foldline"' not in listed:
        raise FoldlineError("pi does not load the extension. Is it switched off in `pi config`?")


# OpenClaw's name for the plugin, and its settings.
NAME = "foldline"
PROVIDER = "agents.defaults.compaction.provider"
ENTRY = f"plugins.entries.{NAME}"
ALLOWED_TOOLS = "tools.allow"
ENGINE = "plugins.slots.contextEngine"


def _install_openclaw() -> Setup:
    openclaw = Program("openclaw")
    provider, allowed, engine = (_get(openclaw, key) for key in (PROVIDER, ALLOWED_TOOLS, ENGINE))
    changes: dict[str, Any] = {
        PROVIDER: NAME,
        f"{ENTRY}.enabled": True,
        # Without these, every chat would be summarised by the default agent's model.
        f"{ENTRY}.llm.allowAgentIdOverride": True,
        f"{ENTRY}.llm.allowModelOverride": True,
    }
    if provider not in (None, NAME):
        changes[f"{ENTRY}.config.replaced"] = provider
    if allowed and RECALL_TOOL not in allowed:
        changes[ALLOWED_TOOLS] = [*allowed, RECALL_TOOL]
    steps = [
        _check_bridge(),
        SetupStep(
            f"Add an engine, a compaction provider, the tool {RECALL_TOOL} and a skill, with "
            "`openclaw plugins install --force --accept-capabilities`",
            lambda: _add_plugin(openclaw),
        ),
        _change(openclaw, changes),
        SetupStep(
            "Check that OpenClaw loads the plugin and selects it",
            lambda: _verify_openclaw(openclaw),
        ),
    ]
    if engine not in (None, "legacy", "none", NAME):
        warning = (
            f"The context engine {engine} stays selected. If it compacts by itself, as most do, "
            f"OpenClaw never calls foldline. To change that, unset {ENGINE} and install again."
        )
        return Setup(steps, "foldline is OpenClaw's compaction provider.", [warning])
    described = "Check that the engine runs, in a turn with scratch settings and no model"
    steps += [
        SetupStep(described, lambda: _try_engine(openclaw)),
        _change(openclaw, {ENGINE: NAME}),
    ]
    return Setup(steps, "foldline is OpenClaw's context engine.")


def _remove_openclaw() -> Setup:
    openclaw = Program("openclaw")
    provider, allowed, entry = (_get(openclaw, key) for key in (PROVIDER, ALLOWED_TOOLS, ENTRY))
    changes: dict[str, Any] = {ENGINE: None} if _get(openclaw, ENGINE) == NAME else {}
    if provider == NAME:
        changes[PROVIDER] = (entry or {}).get("config", {}).get("replaced")
    # An empty list would allow every tool.
    if allowed and RECALL_TOOL in allowed and len(allowed) > 1:
        changes[ALLOWED_TOOLS] = [tool for tool in allowed if tool != RECALL_TOOL]
    steps = [_change(openclaw, changes)] if changes else []
    installed = openclaw.attempt("plugins", "inspect", NAME, "--json").returncode == 0
    if installed:
        described = "Remove the plugin with `openclaw plugins uninstall`"
        steps.append(
            SetupStep(described, lambda: openclaw.run("plugins", "uninstall", NAME, "--force"))
        )
    if installed or entry:
        steps.append(_change(openclaw, {ENTRY: None}))
    return Setup(steps, "OpenClaw compacts without foldline.")


def _get(openclaw: Program, key: str) -> Any:
    """None for a setting that is unset."""
    command = ("config", "get", key, "--json")
    ended = openclaw.attempt(*command)
    if ended.returncode and "unset" in ended.stdout:
        return None
    return _parsed(openclaw.run(*command) if ended.returncode else ended.stdout)


def _change(openclaw: Program, changes: dict[str, Any]) -> SetupStep:
    """One write, which OpenClaw validates. None unsets."""
    patch: dict[str, Any] = {}
    for key, value in changes.items():
        *path, last = key.split(".")
        reduce(lambda table, name: table.setdefault(name, {}), path, patch)[last] = value
    lines = (
        f"\n  {key}: {'unset' if value is None else json.dumps(value)}"
        for key, value in changes.items()
    )
    return SetupStep(
        "Change these settings with `openclaw config patch`" + "".join(lines),
        lambda: openclaw.run("config", "patch", "--stdin", input=json.dumps(patch)),
    )


def _add_plugin(openclaw: Program) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / NAME
        write_plugin("openclaw", folder)
        openclaw.run("plugins", "install", str(folder), "--force", "--accept-capabilities")


def _verify_openclaw(openclaw: Program) -> None:
    plugin = _parsed(openclaw.run("plugins", "inspect", NAME, "--runtime", "--json"))["plugin"]
    if plugin["status"] != "loaded" or RECALL_TOOL not in plugin["toolNames"]:
        reason = plugin.get("error") or plugin.get("activationReason") or plugin["status"]
        raise FoldlineError(f"OpenClaw does not load the plugin: {reason}")
    if _get(openclaw, PROVIDER) != NAME:
        raise FoldlineError(f"OpenClaw has not taken over the setting {PROVIDER}")


def _try_engine(openclaw: Program) -> None:
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        write_plugin("openclaw", folder / NAME)
        with openclaw_trial.environment(folder, folder / NAME) as variables:
            ended = openclaw.attempt(*openclaw_trial.ARGUMENTS, variables=variables)
        if not openclaw_trial.engine_ran(folder):
            raise FoldlineError(
                "foldline is installed as the compaction provider, but this OpenClaw did not run "
                f"it as the context engine: {ended.stderr.strip()[-600:]}"
            )


def _parsed(output: str) -> Any:
    try:
        return json.loads(output)
    except ValueError:
        raise FoldlineError(f"OpenClaw did not answer in JSON: {output[:200]}") from None


INSTALLERS = {
    ("openclaw", "install"): _install_openclaw,
    ("openclaw", "remove"): _remove_openclaw,
    ("pi", "install"): _install_pi,
    ("pi", "remove"): _remove_pi,
}
