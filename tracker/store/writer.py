"""Buffers changes and commits them from a background thread."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Table

from tracker.store.backends.base import Backend
from tracker.store.rows.base import InOrder, Insert
from tracker.store.schema import mlflow

Changes = Sequence[Insert | InOrder]

_FLUSH_SECONDS = 0.4
_ROWS_PER_BATCH = 30_000


def apply_changes(
    backend: Backend, connection: Connection, changes: Iterable[Insert | InOrder]
) -> int:
    """Make the changes in the caller's transaction. Returns how many runs they add."""
    # Runs come first, because MLflow's other tables refer to them.
    rows: defaultdict[Table, list[tuple[Any, ...]]] = defaultdict(list, {mlflow.runs: []})
    in_order = []
    for change in changes:
        if isinstance(change, Insert):
            rows[change.table] += change.rows
        else:
            in_order += change.steps
    for step in (*map(Insert._make, rows.items()), *in_order):
        if not isinstance(step, Insert):
            connection.execute(step)
        elif step.rows:
            backend.insert(connection, step.table, step.rows)
    return len(rows[mlflow.runs])


class BufferedWriter:
    """Only its thread calls `commit`, so Ctrl-C, which reaches the main thread, splits nothing.

    After a failure nothing more is committed, and every call raises that failure.
    """

    def __init__(self, commit: Callable[[Changes], None]) -> None:
        self._commit = commit
        self._pending: deque[Changes | threading.Event] = deque()
        self._rows = 0
        self._failure: Exception | None = None
        self._closing = False
        self._wake = threading.Event()
        self._previous_batch = self._request_commit()
        self._thread = threading.Thread(target=self._work, name="tracker-writer", daemon=True)
        self._thread.start()

    def add(self, changes: Changes) -> None:
        """Queue changes for one transaction. Waits if the database is a whole batch behind."""
        self._raise_failure()
        self._pending.append(changes)
        self._rows += sum([len(c.rows) if isinstance(c, Insert) else 1 for c in changes])
        if self._rows >= _ROWS_PER_BATCH:
            self._rows = 0
            self._previous_batch.wait()
            self._previous_batch = self._request_commit()

    def flush(self) -> None:
        self._request_commit().wait()
        self._raise_failure()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()
        self._raise_failure()

    def _request_commit(self) -> threading.Event:
        done = threading.Event()
        self._pending.append(done)
        self._wake.set()
        return done

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _work(self) -> None:
        while not self._closing or self._pending:
            if not self._closing:
                self._wake.wait(_FLUSH_SECONDS)
                self._wake.clear()
            self._drain()

    def _drain(self) -> None:
        changes: list[Insert | InOrder] = []
        waiting = []
        for _ in range(len(self._pending)):
            item = self._pending.popleft()
            if isinstance(item, threading.Event):
                waiting.append(item)
            else:
                changes += item
        if changes and self._failure is None:
            try:
                self._commit(changes)
            except Exception as error:
                self._failure = error
        for event in waiting:
            event.set()
