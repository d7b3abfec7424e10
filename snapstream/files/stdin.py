"""JSON lines on standard input, as a file."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from snapstream.errors import InputError

STDIN = Path("-")


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """The path itself or, for -, a copy of stdin, which can be checked whole before any of it is used."""
    if path != STDIN:
        yield path
        return
    with TemporaryDirectory(prefix="snapstream-") as folder:
        copy = Path(folder, "stdin.jsonl")
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), "Standard input")) from None
