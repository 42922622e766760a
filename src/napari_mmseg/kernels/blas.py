"""Keep NumPy's linear algebra on the calling thread while a fit computes.

Our products are small. BLAS's own threads spin while they wait for each other, so on a busy machine each product can
cost a whole time slice.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_controller = cache(ThreadpoolController)
_lock, _limit, _n_users = Lock(), ExitStack(), 0


def limit_blas_threads(steps: Iterable[T]) -> Iterator[T]:
    """Yield the steps of a run, with BLAS held to one thread while each is computed, and released in between."""
    steps = iter(steps)
    while True:
        with _one_thread():
            try:
                step = next(steps)
            except StopIteration:
                return
        yield step


@contextmanager
def _one_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit applies to the whole process, so only the last fit to leave lifts it."""
    global _n_users
    with _lock:
        if not _n_users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _limit.close()
