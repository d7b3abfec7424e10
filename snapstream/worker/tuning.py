"""Settings of the interpreter and the allocator, for a process that handles one large batch after another."""

import ctypes
import gc
import platform

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    # Workers scale by the process; more BLAS threads would only spin.
    threadpool_limits(1)
    # What is loaded by now stays for good, and batches make millions of objects without cycles. The few
    # cycles that libraries leave can hold whole batches, so the worker collects on a timer instead.
    gc.freeze()
    gc.set_threshold(200_000)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each batch's buffers go back to the kernel, to be faulted in again for the next.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_ARENA_MAX, 1)
