"""Keeping a state folder to one process."""

import fcntl
from pathlib import Path
from typing import IO

from snapstream.errors import SettingsError


def lock_folder(folder: Path, role: str) -> IO[str]:
    """Makes the folder if need be. The lock is held until the file is closed."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise SettingsError(f"Cannot use the state folder {folder}: {error.strerror}.") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise SettingsError(f"Another {role} is using {folder}; run only one.") from None
    return lock
