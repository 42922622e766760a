"""Run a task per region: on local threads, or on the dask.distributed cluster that the program is connected to."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_POLL_SECONDS = 1
_TASKS_PER_THREAD = 2  # in flight; a result waits in memory until those before it have been taken

_client: ContextVar[Any] = ContextVar("client", default=None)


def run_all(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Yield `work(item)` for each item, in order. Closing the iterator cancels the work that has not started."""
    client = _current_client()
    return run_locally(work, items, threads) if client is None else _on_cluster(work, items, client)


def has_cluster() -> bool:
    """Tell whether `run_all` sends its tasks to other processes."""
    return _current_client() is not None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Inside this block, the tiles of this thread go to the cluster. Other dask work, such as napari's, does not."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A cluster needs dask.distributed. Install it with: pip install ".[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(f"No dask scheduler answers at {address}.") from error
    before = _client.get()
    _client.set(client)
    try:
        _wait_for_a_worker(client)
        yield
    finally:
        _client.set(before)
        client.close()


def _current_client() -> Any:
    """Return the client that `connected` opened, or else one that the user has made, or None."""
    if _client.get() is not None or "distributed" not in sys.modules:
        return _client.get()
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def run_locally(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """As `run_all`, but never on a cluster, whose workers could not read this machine's temporary files."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="mmseg")
    try:
        yield from _in_order(lambda item: pool.submit(work, item), items, lambda: threads, lambda task: task.result())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _on_cluster(work: Callable[[T], R], items: Iterable[T], client: Any) -> Iterator[R]:
    import dask
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError
    from distributed.protocol.pickle import dumps

    def submit(item: T) -> Any:
        # A task may carry the labels of its block on purpose, which dask would warn of every time.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GiB"}):
            return client.submit(_call, shared, item, pure=False)

    def result(task: Any) -> R:
        while True:
            try:
                return task.result(_POLL_SECONDS)
            except TimeoutError:
                if task.status == "error":
                    raise
                _wait_for_a_worker(client)

    # The function is sent once. It goes as a task, since scattered data would be lost with its worker.
    shared = client.submit(pickle.loads, dumps(work), pure=False)
    try:
        yield from _in_order(submit, items, lambda: sum(client.nthreads().values()), result)
    except KilledWorker as error:
        raise OSError("Several workers died on the same tile. Give each thread of a worker 1 GiB.") from error
    except (FutureCancelledError, CommClosedError, ConnectionError) as error:
        raise OSError("The connection to the dask scheduler was lost.") from error


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, _WORKER_SECONDS)
    except TimeoutError:
        address = client.scheduler.address
        raise OSError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None


def _in_order(
    submit: Callable[[T], Any], items: Iterable[T], threads: Callable[[], int], result: Callable[[Any], R]
) -> Iterator[R]:
    """Keep a few tasks per thread in flight, and yield their results in order. `threads` grows with a cluster."""
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(submit(item))
            if len(waiting) >= _TASKS_PER_THREAD * threads():
                yield result(waiting.popleft())
        while waiting:
            yield result(waiting.popleft())
    finally:
        for task in waiting:
            task.cancel()


def _call(work: Callable[[T], R], item: T) -> R:
    return work(item)
