"""Settings of the interpreter and the allocator, for a process that handles one large batch after another."""

import ctypes
import gc
import platform
import threading
import time

from threadpoolctl import threadpool_limits

_COLLECT_SECONDS = 5
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    # Services scale by the process; more BLAS threads would only spin.
    threadpool_limits(1)
    # What is loaded by now stays for good, and batches make millions of objects without cycles.
    gc.freeze()
    gc.set_threshold(200_000)
    threading.Thread(target=_collect_garbage, name="gc", daemon=True).start()
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each batch's buffers go back to the kernel, to be faulted in again for the next.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_ARENA_MAX, 1)


def _collect_garbage() -> None:
    """The few cycles that libraries leave can hold whole batches. This takes 1% of the time at most."""
    while True:
        began = time.thread_time()
        gc.collect()
        time.sleep(max(_COLLECT_SECONDS, 100 * (time.thread_time() - began)))
