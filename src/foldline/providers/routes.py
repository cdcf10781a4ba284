"""What a URL says of a request: its format, and in some APIs its model and whether it streams.

Those facts become part of the request, so that nothing below `http` deals in URLs.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from foldline.messages.message import Json
from foldline.messages.values import without
from foldline.providers.base import Format


class ApiRoute(NamedTuple):
    suffix: str
    format: str
    counts: bool
    """It counts a request's tokens and calls no model."""
    implied: Json
    """The fields of the request that stand in the path, and not in the body."""

    def request(self, body: Json) -> Json:
        return body | self.implied if self.implied else body

    def body(self, request: Json) -> Json:
        return without(request, *self.implied) if self.implied else request


def route_in(format: Format, path: str) -> ApiRoute | None:
    for template in format.paths + format.streaming_paths + format.counting_paths:
        if found := _find(template, path):
            implied: Json = {format.model_key: unquote(found[1])} if found.groups() else {}
            implied |= {"stream": True} if template in format.streaming_paths else {}
            return ApiRoute(found[0], format.name, template in format.counting_paths, implied)
    return None


def path_for(template: str, model: str) -> str:
    """A model may be named by its resource, as in `models/NAME`."""
    return template.format(model=quote(model.rpartition("/")[2], safe="@"))


def summary_url(format: Format, url: str, model: str) -> str:
    """Where a client that called `url` gets an answer from `model`, and not as a stream."""
    path, _, query = url.partition("?")
    twins = zip(format.paths * 2, format.paths + format.streaming_paths, strict=False)
    for unstreamed, template in twins:
        if "{model}" in template and (found := _find(template, path)):
            query = "&".join(field for field in query.split("&") if field != "alt=sse")
            return path[: found.start()] + path_for(unstreamed, model) + (query and f"?{query}")
    return url


def _find(template: str, path: str) -> re.Match[str] | None:
    pattern = re.escape(template).replace(r"\{model\}", "([^/]+)").replace(":", "(?::|%3[Aa])")
    return re.search(f"{pattern}$", path.rstrip("/"))
