"""A view as a host's plugin gets it: by the places of the messages, which it already has."""

from foldline.errors import InvalidInput
from foldline.messages.message import Json
from foldline.providers import read_messages

_IDENTITY = ("role", "timestamp", "toolCallId")


def said(text: str) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": text}]}


def listing(view: list[Json], history: list[Json], prompt: str) -> list[Json]:
    """`at` for a message of the history, and `message` for what is new or goes in its place.

    With a `prompt`, the host adds that itself, so what was recalled for one stands before it.
    """
    places = {id(message): at for at, message in enumerate(history)}
    if prompt and view[-1]["role"] != "user":
        raise InvalidInput("the view does not end with the prompt")
    entries = _recalled_for(view[-1], prompt) if prompt else []
    end = len(history)
    for message in reversed(view[:-1] if prompt else view):
        if (at := places.get(id(message))) is not None:
            entries.append({"at": at})
        elif (at := _original_of(message, history, end)) is None:
            entries.append({"message": message})
        elif prompt and (recalled := _recalled_for(message, _words(history[at]))):
            entries += [{"at": at}, *recalled]
        else:
            entries.append({"at": at, "message": message})
        end = end if at is None else at
    return _dated(entries[::-1], history)


def _original_of(edited: Json, history: list[Json], end: int) -> int | None:
    """foldline's own messages have no time, but a brief may stand beside a folded one's images."""
    if not edited.get("timestamp") or _words(edited).startswith("<foldline-brief"):
        return None
    identity = [*map(edited.get, _IDENTITY)]
    earlier = reversed(range(end))
    return next((at for at in earlier if [*map(history[at].get, _IDENTITY)] == identity), None)


def _recalled_for(message: Json, words: str) -> list[Json]:
    text = _words(message)
    recalled = text.removeprefix(words).strip() if words and text.startswith(words) else ""
    return [{"message": said(recalled)}] if recalled else []


def _words(message: Json) -> str:
    """Of a user's message. The many stubs of results are not worth reading."""
    is_users = message["role"] == "user"
    return read_messages({"messages": [message]}, "pi")[0].text if is_users else ""


def _dated(entries: list[Json], history: list[Json]) -> list[Json]:
    """OpenClaw shows the model each message's time, and foldline's own would be of 1970."""
    first = next((entry["at"] for entry in entries if "at" in entry), -1)
    time = history[first].get("timestamp", 0) if history else 0
    for entry in entries:
        if "at" in entry:
            time = history[entry["at"]].get("timestamp") or time
        elif not entry["message"].get("timestamp"):
            entry["message"] = entry["message"] | {"timestamp": time}
    return entries
