"""`snapstream`, as a supervisor starts it: it stops when its stdin closes, and so with its parent."""

import os
import signal
import threading

from snapstream.cli.main import main


def _stop_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    main()
