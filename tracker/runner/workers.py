"""Spreads stateless calls over threads, processes or a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from tracker.errors import TrackerError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_process_data: dict[str, Any] = {}


def core_count(jobs: int | None) -> int:
    """The number of workers for `--jobs`: every core that this process may use, by default."""
    if jobs is None:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if jobs < 1:
        raise TrackerError(f"--jobs must be 1 or more, not {jobs}. Leave it out to use every core.")
    return jobs


@dataclass(frozen=True)
class Workers(Generic[Shared]):
    """An executor whose workers each hold one copy of the shared data."""

    executor: Executor
    shared: Any
    """The data itself, or what stands for it on the way to a worker."""

    def map(
        self, function: Callable[[Shared, Task], Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Result]]:
        """Yield each task with `function(shared, task)`, in the order in which they end."""
        pending = {self.executor.submit(_call, function, self.shared, task): task for task in tasks}
        try:
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def open_workers(
    shared: Shared, *, jobs: int | None, scheduler: str | None, processes: bool = False
) -> Iterator[Workers[Shared]]:
    """Threads suit our kernels, which release the GIL; `processes` suits users' Python code."""
    count = core_count(jobs)
    # A BLAS thread pool under each worker would oversubscribe the cores.
    with threadpool_limits(1):
        if scheduler is not None:
            with _cluster(shared, scheduler) as workers:
                yield workers
        elif processes and count > 1:
            with _processes(shared, count) as workers:
                yield workers
        else:
            with ThreadPoolExecutor(count) as executor:
                yield Workers(executor, shared)


class _HeldByProcess:
    """Stands for the data that a worker process got when it started."""


def _hold(shared: Any) -> None:
    _process_data["shared"] = shared
    threadpool_limits(1)


def _call(function: Callable[[Any, Task], Result], shared: Any, task: Task) -> Result:
    return function(_process_data["shared"] if shared is _HeldByProcess else shared, task)


@contextmanager
def _processes(shared: Shared, count: int) -> Iterator[Workers[Shared]]:
    # Unlike the standard pool, loky neither forks nor runs the user's script again.
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(count, initializer=_hold, initargs=(shared,))
    try:
        yield Workers(executor, _HeldByProcess)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _cluster(shared: Shared, address: str) -> Iterator[Workers[Shared]]:
    try:
        from distributed import Client
    except ImportError:
        raise TrackerError("--scheduler needs Dask: install the extra `dask`.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TrackerError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        # A task's result, unlike scattered data, comes back if every worker that held it dies.
        data = client.submit(_identity, shared, pure=False)
        yield Workers(client.get_executor(pure=False), data)


def _identity(value: Shared) -> Shared:
    return value
