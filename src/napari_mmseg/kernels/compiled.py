"""How the hot loops are compiled and threaded.

Kernels are serial and release the GIL; threads come from an ordinary pool. numba's own `parallel=True` can abort the
process when napari runs one of its parallel kernels at the same time.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from typing import Any, TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")


def _cached(**options: Any) -> Callable[[Any], Any]:
    """Return a decorator that compiles a function with numba, and caches it on disk if there is a writable folder."""

    def compiled(function: Any) -> Any:
        jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
        try:
            return jit(cache=True)
        except RuntimeError:
            return jit()

    return compiled


# `kernel` may reorder sums, so that they vectorise, and assumes that no value is NaN or infinite. It divides exactly,
# which is faster here than the refined reciprocal that the flag arcp would bring.
_FAST = {"nnan", "ninf", "nsz", "contract", "reassoc"}
kernel = _cached(fastmath=_FAST)
# `inner_kernel` is for small steps that kernels call in loops. It skips reference counting, so it cannot allocate.
inner_kernel = numba.njit(fastmath=_FAST, error_model="numpy", forceinline=True, _nrt=False)
exact_kernel = _cached()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_threads(work: Callable[[T], R], items: Sequence[T], threads: int | None) -> list[R]:
    """Return the results in the order of `items`, so that sums over them do not depend on the thread count."""
    threads = min(threads or available_cores(), len(items))
    if threads <= 1:
        return [work(item) for item in items]
    # The caller works too, and each thread takes the next item itself: a future per item costs as much as a band.
    places, results = count(), {}

    def work_through() -> None:
        while (place := next(places)) < len(items):
            results[place] = work(items[place])

    helpers = [_pool(os.getpid()).submit(work_through) for _ in range(threads - 1)]
    work_through()
    for helper in helpers:
        if not helper.cancel():  # on a busy machine it may not have started, and is then not waited for
            helper.result()
    return [results[place] for place in range(len(items))]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's thread pool. A forked process needs its own, since threads do not survive a fork."""
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="kernels")
