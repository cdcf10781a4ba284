"""How each host is pointed at a proxy, and kept from compacting, for one run alone.

A host's key goes where the proxy sends it. So the upstream is the one that the host would have
used, and where that cannot be told, the run is refused.
"""

import json
import os
import re
import tomllib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from foldline.errors import InvalidInput
from foldline.integrations.hosts.child import asked
from foldline.integrations.hosts.keeping import InFiles, InOpenCode, Keeping
from foldline.messages.message import Json
from foldline.messages.values import as_blocks, as_object
from foldline.transcripts.sessions import host_folder

_BASE_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "openrouter": "https://openrouter.ai/api/v1",
}
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_CLAUDE_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_CLAUDE_CLOUDS = re.compile("CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)")
_NEVER = 10**9
"""A number of tokens."""
_GEMINI_MASKS_AT = 45758817
"""The flag for how many tokens of results Gemini CLI keeps before it masks older ones."""
_GEMINI_OPTIONS = {
    # Its compaction has no switch for one run. It starts at half of a million tokens, as reported.
    "window": 500_000,
    # The results that it shortens are put back only for a named person.
    "tenant": f"user-{Path.home().name}",
}


@dataclass(frozen=True)
class Wish:
    """What the user asked for."""

    program: str
    arguments: Sequence[str]
    upstream: str | None
    folder: Path
    """Private, and deleted after the run."""
    proxied: Callable[[str], Awaitable[str]]
    """Gives the URL by which a base URL is reached through a proxy."""


class Launch(NamedTuple):
    arguments: Sequence[str]
    variables: Mapping[str, str]
    sessions: Keeping


@dataclass(frozen=True)
class Launcher:
    launch: Callable[[Wish], Awaitable[Launch]]
    compact_command: str = "/compact"
    options: Mapping[str, Any] = field(default_factory=dict)
    """Defaults for the compactor."""
    needs_mending: bool = False
    """Its session may lose a message, even after a run that did not compact."""


async def _claude(wish: Wish) -> Launch:
    name = "ANTHROPIC_BASE_URL"
    arguments, given = _taken(wish.arguments, "--settings")
    settings: Json = {}
    for text in given[-1:]:
        is_file = os.path.isfile(text)
        settings = _read(Path(text)) if is_file else _parsed(text, "--settings")
    user = _read(host_folder("claude-code") / "settings.json")
    variables = {**os.environ, **_at(user, "env"), **_at(settings, "env")}
    for key, value in variables.items():
        if _CLAUDE_CLOUDS.fullmatch(key) and str(value).lower() not in ("", "0", "false"):
            raise InvalidInput(f"with {key}, Claude Code uses an API that the proxy cannot compact")
    for file in _naming(name, (Path(p, "managed-settings.json") for p in _CLAUDE_MANAGED)):
        raise InvalidInput(f"{file} sets {name}, and no other setting can override it")
    _check_unnamed(wish, name, _in_project(".claude/settings.json", ".claude/settings.local.json"))
    upstream = wish.upstream or variables.get(name) or _origin(_BASE_URLS["anthropic"])
    ours = {name: await wish.proxied(upstream), "DISABLE_AUTO_COMPACT": "1"}
    # The `env` of a settings file outranks the process's, and this flag outranks the files.
    settings |= {"env": _at(settings, "env") | ours}
    file = wish.folder / "settings.json"
    file.write_text(json.dumps(settings))
    sessions = InFiles("claude-code", _taken(arguments, "--resume", "-r")[1])
    return Launch(["--settings", str(file), *arguments], ours, sessions)


async def _codex(wish: Wish) -> Launch:
    if "--oss" in wish.arguments:
        raise InvalidInput("in place of --oss, name the server in Codex's model_providers")
    # Codex drops the overrides before a subcommand if there are any after it.
    arguments, overrides = _taken(wish.arguments, "--config", "-c")
    config = _codex_config(_taken(arguments, "--profile", "-p")[1], overrides)
    provider = config.get("model_provider", "openai")
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    upstream = wish.upstream or _value(config, *key.split("."))
    if not upstream and provider == "openai":
        login = asked(wish.program, *(f"-c{one}" for one in overrides), "login", "status")
        is_plan = "using ChatGPT" in login.stderr + login.stdout
        is_plan &= not os.environ.get("CODEX_API_KEY")
        upstream = _CHATGPT if is_plan else _BASE_URLS["openai"]
    if not upstream:
        raise InvalidInput(f"Codex's settings have no {key}; give that address as --upstream")
    overrides += [
        f"{key}={json.dumps(await wish.proxied(upstream))}",
        f"model_context_window={_NEVER}",
        f"model_auto_compact_token_limit={_NEVER}",
    ]
    flags = [word for one in overrides for word in ("-c", one)]
    return Launch([*flags, *arguments], {}, InFiles("codex"))


def _codex_config(profiles: Sequence[str], overrides: Sequence[str]) -> Json:
    folder = host_folder("codex")
    layers = [_read(Path("/etc/codex/config.toml")), _read(folder / "config.toml")]
    if profile := profiles[-1] if profiles else layers[-1].get("profile"):
        layers += [_at(layers[-1], "profiles", profile), _read(folder / f"{profile}.config.toml")]
    for key, _, value in (override.partition("=") for override in overrides):
        try:
            layers.append(tomllib.loads(f"{key}={value}"))
        except ValueError:  # Codex then takes it for a string.
            layers.append(_nested(key.strip().split("."), value.strip()))
    return reduce(_merged, layers)


async def _opencode(wish: Wish) -> Launch:
    name = "OPENCODE_CONFIG_CONTENT"
    config = _parsed(asked(wish.program, "debug", "config").stdout, "`opencode debug config`")
    urls = {
        provider: _value(config, "provider", provider, "options", "baseURL")
        or _value(config, "provider", provider, "api")
        or os.environ.get(f"{provider.upper()}_BASE_URL")
        or _BASE_URLS.get(provider)
        for provider in (*_BASE_URLS, *_at(config, "provider"))
    }
    model = [config.get("model") or "", *_taken(wish.arguments, "--model", "-m")[1]][-1]
    chosen = model.partition("/")[0]
    if wish.upstream and not chosen:
        raise InvalidInput("--upstream needs opencode's --model, to tell whose address it is")
    if chosen and not urls.setdefault(chosen, None) and not wish.upstream:
        raise InvalidInput(f"the address of {chosen} is not known; give it as --upstream")
    ours: Json = {"compaction": {"auto": False, "prune": False}, "provider": {}}
    for provider, url in (urls | ({chosen: wish.upstream} if wish.upstream else {})).items():
        with suppress(*[InvalidInput] * (provider != chosen)):
            ours["provider"][provider] = {"options": {"baseURL": await wish.proxied(url or "")}}
    theirs = _parsed(os.environ.get(name) or "{}", name)
    sessions = InOpenCode(wish.program, wish.folder)
    return Launch(wish.arguments, {name: json.dumps(_merged(theirs, ours))}, sessions)


async def _gemini(wish: Wish) -> Launch:
    name, home = "GOOGLE_GEMINI_BASE_URL", host_folder("gemini-cli")
    settings = home / ".gemini/settings.json"
    # The file may hold comments.
    found = re.search(r'"selectedType"\s*:\s*"([^"]*)"', _text(settings))
    if not found or found[1] != "gemini-api-key":
        raise InvalidInput("the proxy needs Gemini CLI to use an API key; choose that with /auth")
    if not os.environ.get(name):
        files = [*_in_project(".env", ".gemini/.env"), home / ".env", home / ".gemini/.env"]
        _check_unnamed(wish, name, files)
    upstream = wish.upstream or os.environ.get(name) or _origin(_BASE_URLS["google"])
    # The setting for this could be given only in a file that root owns.
    theirs = _read(Path(os.environ.get("GEMINI_EXP", "")))
    flags = [*as_blocks(theirs.get("flags")), {"flagId": _GEMINI_MASKS_AT, "intValue": str(_NEVER)}]
    file = wish.folder / "experiments.json"
    file.write_text(json.dumps(theirs | {"flags": flags}))
    variables = {name: await wish.proxied(upstream), "GEMINI_EXP": str(file)}
    return Launch(wish.arguments, variables, InFiles("gemini-cli"))


async def _pi(wish: Wish) -> Launch:
    folder = [host_folder("pi"), *map(Path, _taken(wish.arguments, "--agent-dir")[1])][-1]
    # The file may hold comments. The extension uses only the addresses that pi has itself.
    own = re.findall(r'"baseUrl"\s*:\s*"([^"]+)"', _text(folder / "models.json"))
    proxies = {}
    for url in (*_BASE_URLS.values(), *own, *filter(None, [wish.upstream])):
        with suppress(*[InvalidInput] * (url != wish.upstream)):
            proxy = await wish.proxied(url)
            proxies[_origin(url)] = _origin(proxy)
    return Launch(
        ["--extension", str(Path(__file__).with_name("redirect_pi.js")), *wish.arguments],
        {"FOLDLINE_PI_PROXIES": json.dumps(proxies)},
        InFiles("pi", _taken(wish.arguments, "--session")[1]),
    )


LAUNCHERS = {
    "claude": Launcher(_claude),
    "codex": Launcher(_codex),
    "opencode": Launcher(_opencode),
    "gemini": Launcher(_gemini, "/compress", _GEMINI_OPTIONS, needs_mending=True),
    "pi": Launcher(_pi),
}


def _taken(arguments: Sequence[str], *flags: str) -> tuple[list[str], list[str]]:
    """The arguments without an option, and the values that it was given."""
    rest, values, words = [], [], iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--":
            rest += [word, *words]
        elif flag not in flags:
            rest.append(word)
        elif given := value if equals else next(words, ""):
            values.append(given)
        else:
            rest.append(word)
    return rest, values


def _check_unnamed(wish: Wish, name: str, files: Iterable[Path]) -> None:
    """A project's files may be anyone's, so no upstream is taken from them."""
    for file in () if wish.upstream else _naming(name, files):
        raise InvalidInput(f"{file} sets {name}; give that address as --upstream")


def _naming(name: str, files: Iterable[Path]) -> list[Path]:
    return [file for file in files if re.search(rf"(?m)^[^#\n]*{name}", _text(file))]


def _in_project(*names: str) -> list[Path]:
    folders = (folder for folder in (Path.cwd(), *Path.cwd().parents) if folder != Path.home())
    return [folder / name for folder in folders for name in names]


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if os.path.isfile(file) else ""


def _read(file: Path) -> Json:
    text = _text(file)
    if file.suffix == ".toml":
        return _parsed(text, file, tomllib.loads)
    return _parsed(text.strip() or "{}", file)


def _parsed(text: str, source: object, parse: Callable[[str], Any] = json.loads) -> Json:
    try:
        return as_object(parse(text))
    except (ValueError, RecursionError):
        raise InvalidInput(f"the settings in {source} cannot be read") from None


def _value(table: Json, *path: str) -> Any:
    return _at(table, *path[:-1]).get(path[-1])


def _at(table: Json, *path: str) -> Json:
    return reduce(lambda inner, key: as_object(inner.get(key)), path, table)


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _origin(url: str) -> str:
    return "{}://{}".format(*urlsplit(url))
