"""What differs between SQLite and PostgreSQL."""

import os
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from tracker.errors import StoreError
from tracker.store.backends.base import Backend
from tracker.store.backends.postgres import PostgresBackend
from tracker.store.backends.sqlite import SqliteBackend

_FORMS = "Give a folder, sqlite:///path/mlflow.db or postgresql://user:password@host/database"


def choose_backend(location: str | Path | None, *, write: bool) -> Backend:
    """The backend for `location`, else for TRACKER_STORE, else for ./mlruns."""
    text = str(location or os.environ.get("TRACKER_STORE") or "mlruns")
    if "://" not in text:
        path = Path(text).expanduser().resolve()
        if path.is_file():
            return SqliteBackend(path, write=write)
        return SqliteBackend(path / SqliteBackend.FILE_NAME, write=write)
    # No message repeats the URL: in a malformed one the password could be anywhere.
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise StoreError(f"The store's URL cannot be read. {_FORMS}.") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return SqliteBackend(Path(str(url.database)).expanduser().resolve(), write=write)
    if url.get_backend_name() in ("postgresql", "postgres"):
        if text.count("@") > 1:
            raise StoreError("The store's URL has several @. Write one in a password as %40.")
        return PostgresBackend(url, write=write)
    if url.drivername in ("http", "https"):
        raise StoreError(
            f"A server cannot be a store. {_FORMS}; `tracker push` copies to a server."
        )
    raise StoreError(f"A store cannot be this {url.drivername}:// URL. {_FORMS}.")
