"""Keeping a state folder to one process."""

import fcntl
from pathlib import Path
from typing import IO

from snapstream.errors import SettingsError
from snapstream.saving import make_state_folder


def lock_folder(folder: Path, role: str) -> IO[str]:
    """Makes the folder if need be. The lock is held until the file is closed."""
    make_state_folder(folder)
    try:
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise SettingsError(f"Cannot lock the state folder {folder}: {error.strerror}.") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise SettingsError(f"Another {role} is using {folder}; run only one.") from None
    return lock
