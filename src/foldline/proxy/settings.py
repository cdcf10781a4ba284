"""What the proxy is told, checked before it listens. Each option is one of `foldline serve`."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated

from foldline.errors import InvalidInput
from foldline.options import Seconds, check_fields, number, option

SERVER = "The server"
_SHORTEST_TOKEN = 16


@dataclass(frozen=True, kw_only=True)
class Settings:
    upstream: str
    host: str = option(
        "127.0.0.1", SERVER, "The address to listen on. Any but loopback needs access tokens."
    )
    port: Annotated[int, number("from 0 to 65535", lambda n: 0 <= n <= 65_535)] = option(
        8787, SERVER, "The port; 0 picks a free one."
    )
    access_tokens: Sequence[str] = option(
        (),
        SERVER,
        "Tokens that clients must show, separated by commas. Best given as "
        "FOLDLINE_ACCESS_TOKENS, since other users can read a command line.",
        secret=True,
    )
    allow_host: Sequence[str] = option(
        (), SERVER, "Another name that clients reach loopback by, such as host.docker.internal."
    )
    allow_origin: Sequence[str] = option(
        (), SERVER, "An Origin header to accept, as some desktop apps send one."
    )
    separate_keys: bool = option(
        True,
        SERVER,
        "Keep each provider key's conversations apart. Short-lived login tokens are no keys.",
    )
    max_body_mb: Annotated[float, number("above 0 and below 1e6", lambda n: 0 < n < 1e6)] = option(
        128, SERVER, "The largest request, as sent and after gzip, deflate or zstd is undone."
    )
    timeout: Annotated[float, number("a number above 0", lambda n: n > 0)] = option(
        600, SERVER, "Seconds that the upstream may stay silent."
    )
    grace: Seconds = option(
        30,
        SERVER,
        "Seconds that a stop waits for the requests in flight. Summaries then get 15 more.",
    )

    def __post_init__(self) -> None:
        from foldline.http.endpoint import split_url  # Other commands read this file, without HTTP.

        check_fields(self)
        tokens = tuple(",".join(self.access_tokens).replace(",", " ").split())
        object.__setattr__(self, "access_tokens", tokens)
        url = split_url(self.upstream)
        if url.username or url.password or url.query or url.fragment:
            raise InvalidInput("the upstream URL may hold no password, query or fragment")
        if any(len(token) < _SHORTEST_TOKEN for token in tokens):
            raise InvalidInput(f"an access token needs at least {_SHORTEST_TOKEN} characters")
        if not tokens and not is_loopback(self.host):
            raise InvalidInput(
                f"listening on {self.host!r} needs access tokens: set FOLDLINE_ACCESS_TOKENS"
            )

    @property
    def max_body(self) -> int:
        return int(self.max_body_mb * 2**20)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
