"""Who may call the service."""

import hmac
import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from earmark.errors import EarmarkError

SHORTEST_TOKEN = 16
MAKE_TOKEN = "Make one with: export EARMARK_TOKEN=$(openssl rand -hex 16)"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")


@dataclass(frozen=True)
class Access:
    """Without a token, only this machine. It cannot be made for any other `host`."""

    host: str  # The address to listen on.
    token: str | None = field(default=None, repr=False)
    names: tuple[str, ...] = ()  # What else clients call this machine.

    def __post_init__(self) -> None:
        if self.token is None and not is_loopback(self.host):
            raise EarmarkError(f"--host {self.host}: lets other machines in, so it needs a token. {MAKE_TOKEN}")
        if self.token is None and self.names:
            raise EarmarkError(f"--allow-host: lets other machines in, so it needs a token. {MAKE_TOKEN}")
        if self.token is not None and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", self.token):
            raise EarmarkError(f"The token needs {SHORTEST_TOKEN} or more ASCII characters and no space. {MAKE_TOKEN}")

    def check_site(self, headers: Headers, *, is_link: bool) -> None:
        """Refuse what another site's page sends. It may only lead the user to ours, which `is_link` allows."""
        host = headers.get("host", "").lower()
        if not ((match := _HOST.fullmatch(host)) and self._answers_to(match[1] or match[2])):
            raise HTTPException(403, "The service does not answer to this host name. Use its address, or --allow-host.")
        origin = headers.get("origin", f"http://{host}").lower()
        own = is_link or headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        if not own or origin not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "Pages of other sites may not call the service. Call it from your own server.")

    def check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self.token.encode())):
            message = "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _answers_to(self, name: str) -> bool:
        """Another site can point its own name at this machine, but it cannot take an address as its name."""
        if self.token is None:
            return is_loopback(name)
        return _address(name) is not None or name in map(str.lower, ("localhost", self.host, *self.names))


def is_loopback(host: str) -> bool:
    """No name is looked up, since its answer could change."""
    return host.lower() == "localhost" or ((address := _address(host)) is not None and address.is_loopback)


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
