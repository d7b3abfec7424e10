"""Processes of the resolver's own, which end when it does, even if it is killed."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from snapstream.monitoring.logs import start_logging


def start_child(module: str, orders: object, files: Collection[int] = ()) -> "subprocess.Popen[bytes]":
    """Runs the module's `main`. Orders can hold secrets, so they go through a pipe, which then stays open."""
    command = [sys.executable, "-P", "-c", f"from {module} import main; main()"]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=files)
    assert child.stdin
    with suppress(BrokenPipeError):
        child.stdin.write(pickle.dumps(orders))
        child.stdin.flush()
    return child


def end_child(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    child.wait()
    with suppress(BrokenPipeError):
        child.stdin and child.stdin.close()


def take_orders() -> Any:
    """The first thing that a child does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start_logging("warning")
    orders = pickle.load(sys.stdin.buffer)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    return orders
