"""Where the page listens, and for whom."""

import ipaddress
import socket
from dataclasses import dataclass, field

from snapstream.errors import SettingsError

SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class PageSettings:
    host: str = "127.0.0.1"
    port: int = 0
    token: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise SettingsError(
                f"The page shows records and takes verdicts, so on {self.host!r} it needs a token; set "
                "SNAPSTREAM_PAGE_TOKEN or --page-token-file."
            )
        if 0 < len(self.token) < SHORTEST_TOKEN:
            raise SettingsError(f"The page's token needs {SHORTEST_TOKEN} characters at least.")

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise SettingsError(
                f"The page cannot listen on {self.host}:{self.port}: {cause}; choose another --page-port."
            ) from None

    def address(self, listener: socket.socket) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{listener.getsockname()[1]}/"
