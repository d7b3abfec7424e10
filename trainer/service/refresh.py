"""A refresh, run in a process of its own: ingest goes on beside it, and its memory goes when it ends."""

import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec

from snapstream.model import Model
from trainer.service.metrics import TRAINING
from trainer.service.triggers import Kind

ORDER_FILE = "refresh.order"
OUTCOME_FILE = "refresh.outcome"


class Recipe(msgspec.Struct, frozen=True):
    communities: int | None = None
    teacher: str = "auto"
    guide: str | None = None
    seed: int = 0


class Order(msgspec.Struct):
    kind: Kind
    recipe: Recipe
    live_model: bytes | None


class Outcome(msgspec.Struct):
    verdict: Literal["passed", "rejected", "failed"]
    detail: str = ""
    reason: str = ""
    """The gate's stable code for a rejection."""
    model: bytes = b""


class Refresh:
    def __init__(self, state: Path, kind: Kind, recipe: Recipe, live: Model | None) -> None:
        self._order, self._outcome = state / ORDER_FILE, state / OUTCOME_FILE
        self._outcome.unlink(missing_ok=True)
        self._order.write_bytes(
            msgspec.msgpack.encode(Order(kind, recipe, live.to_bytes() if live else None))
        )
        # It ends when its stdin closes, so it cannot outlive a killed trainer.
        command = [sys.executable, "-P", "-m", "trainer.service.candidate", str(state)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        TRAINING.set(1)

    def poll(self) -> Outcome | None:
        status = self._process.poll()
        if status is None:
            return None
        if status:
            return Outcome(
                "failed", f"its process ended with status {status}; -9 may mean too little memory."
            )
        return msgspec.msgpack.decode(self._outcome.read_bytes(), type=Outcome)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._order.unlink(missing_ok=True)
        self._outcome.unlink(missing_ok=True)
        TRAINING.set(0)
