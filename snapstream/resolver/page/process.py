"""Keeps the page's process running beside the resolver."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from snapstream.kafka.connection import Connection
from snapstream.resolver.page.settings import PageSettings
from snapstream.resolver.service.children import end_child, start_child

log = logging.getLogger(__name__)

INDEX_FILE, ADDRESS_FILE = "page.sqlite", "page.url"
_RESTART_SECONDS = 5


class PageOrders(NamedTuple):
    connection: Connection
    folder: Path
    token: str
    listener: int


def remove_index(folder: Path) -> None:
    for path in folder.glob(f"{INDEX_FILE}*"):
        path.unlink()


@contextmanager
def page_served(connection: Connection, folder: Path, settings: PageSettings | None) -> Iterator[None]:
    if settings is None:
        remove_index(folder)  # Nothing would erase deleted records from it.
        yield
        return
    with settings.listen() as listener:
        # A copy, since a connection that has been used holds a TLS context, which cannot be pickled.
        orders = PageOrders(replace(connection), folder, settings.token, listener.fileno())
        closed = threading.Event()

        def keep_running() -> None:
            while not closed.is_set():
                child = start_child("snapstream.resolver.page.server", orders, [orders.listener])
                while child.poll() is None and not closed.is_set():
                    closed.wait(1)
                end_child(child)
                if not closed.is_set():
                    log.error("The page ended with status %d; starting it again.", child.returncode)
                    closed.wait(_RESTART_SECONDS)

        keeper = threading.Thread(target=keep_running, name="page", daemon=True)
        keeper.start()
        (folder / ADDRESS_FILE).write_text(f"{settings.address(listener)}\n")
        log.info("The page is at %s", settings.address(listener))
        try:
            yield
        finally:
            closed.set()
            keeper.join()
            (folder / ADDRESS_FILE).unlink(missing_ok=True)
