"""/metrics, /healthz and /readyz."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import REGISTRY, MetricsHandler

from snapstream.errors import SettingsError

log = logging.getLogger(__name__)

Check = Callable[[], str | None]
"""Says what is wrong, or None."""


@contextmanager
def monitored(host: str, port: int, health: Check, readiness: Check) -> Iterator[None]:
    """Serves from threads of its own, so it still answers when the service is stuck."""
    checks = {"/healthz": health, "/readyz": readiness}

    class Handler(MetricsHandler):
        registry = REGISTRY
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in checks:
                problem = checks[path]()
                self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(f"{problem or 'ok'}\n".encode())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {error.strerror}; choose another --metrics-port."
        ) from None
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
    log.info("Metrics are at http://%s:%d/metrics.", host, server.server_port)
    with server:
        try:
            yield
        finally:
            server.shutdown()
