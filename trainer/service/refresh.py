"""A refresh, run in a process of its own: ingest goes on beside it, and its memory goes when it ends."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from snapstream.closing import Closing
from snapstream.model.made import Made
from trainer.service.backlog import Waiting
from trainer.service.metrics import TRAINING

ORDER_FILE = "refresh.order"
OUTCOME_FILE = "refresh.outcome"

Kind = Literal["light", "full"]


class Recipe(msgspec.Struct, frozen=True):
    communities: int | None = None
    teacher: str = "auto"
    guide: str | None = None
    seed: int = 0
    ignore: tuple[str, ...] = ()
    space: str | None = None


class Order(msgspec.Struct):
    kind: Kind
    recipe: Recipe
    live_model: bytes | None = None
    made: Made | None = None
    """How the live model was made, as far as the trainer knows."""
    waiting: Waiting | None = None
    """What to learn from, in place of the store's entities."""


class Outcome(msgspec.Struct):
    verdict: Literal["passed", "rejected", "failed", "nothing valid"]
    detail: str = ""
    reason: str = ""
    """The gate's stable code for a rejection."""
    model: bytes = b""
    same_homes: bool = False
    """Whether the model is sure to place every entity where the live one does."""
    warning: str = ""


class Refresh(Closing):
    """Without an order, the process loads what training needs, and then waits for `begin`."""

    def __init__(self, state: Path, order: Order | None = None) -> None:
        self._order, self._outcome = state / ORDER_FILE, state / OUTCOME_FILE
        self._outcome.unlink(missing_ok=True)
        # It ends when its stdin closes, so it cannot outlive a killed trainer.
        command = [sys.executable, "-P", "-m", "trainer.service.candidate", str(state)]
        self._process = subprocess.Popen(
            command if order else [*command, "--early"], 0, stdin=subprocess.PIPE, start_new_session=True
        )
        if order:
            self.begin(order)

    def begin(self, order: Order) -> None:
        assert self._process.stdin
        self._order.write_bytes(msgspec.msgpack.encode(order))
        with suppress(BrokenPipeError):  # `poll` tells how it ended.
            self._process.stdin.write(b"\n")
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
