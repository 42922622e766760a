"""Run a task per region: on local threads, or on the dask.distributed cluster that the program is connected to."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_CLUSTER_BACKLOG = 1024


def run_all(work: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    """Results in the order of `items`. Closing the iterator cancels what has not started."""
    client = _current_client()
    if client is None:
        pool = ThreadPoolExecutor(threads, thread_name_prefix="mmseg")
        try:
            yield from _in_order(lambda item: pool.submit(work, item), items, 4 * threads)
        finally:
            pool.shutdown(cancel_futures=True)
        return
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError
    from distributed.protocol.pickle import dumps

    # Sent once, and as a task: scattered data would be lost with its worker.
    shared = client.submit(pickle.loads, dumps(work), pure=False)
    try:
        yield from _in_order(lambda item: client.submit(_call, shared, item, pure=False), items, _CLUSTER_BACKLOG)
    except KilledWorker as error:
        raise OSError("Several workers died on the same tile. Give each thread of a worker 1 GiB.") from error
    except FutureCancelledError as error:
        raise OSError("The connection to the dask scheduler was lost.") from error


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Inside this block, tiles go to the cluster."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A cluster needs dask.distributed. Install it with: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except OSError as error:
        raise OSError(f"No dask scheduler answers at {address}.") from error
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise OSError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
        yield


def _current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _in_order(submit: Callable[[T], Any], items: Sequence[T], backlog: int) -> Iterator[Any]:
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(submit(item))
            if len(waiting) >= backlog:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _call(work: Callable[[T], R], item: T) -> R:
    return work(item)
