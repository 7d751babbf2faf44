"""The MLflow UI on a store, served by this process alone."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tracker.errors import StoreError
from tracker.store.database import Database
from tracker.store.experiments import our_experiments
from tracker.store.quiet_mlflow import quiet_mlflow

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 5000
_COLUMNS = (
    "metrics.`objective`",
    "metrics.`oob_error`",
    "metrics.`log_loss`",
    "params.`variables`",
)


def serve_ui(
    location: str | Path | None, port: int | None, announce: Callable[[str], None]
) -> None:
    """Serve on loopback until interrupted. `announce` gets the link once it works."""
    # Opening for writing refuses a schema that MLflow would migrate, and follows a moved folder.
    with Database.open(location, write=True, create=False) as db, db.setup() as connection:
        experiment = our_experiments(connection, db.backend.artifact_root).searches
    with _listen(port) as listener, quiet_mlflow():
        import uvicorn

        config = uvicorn.Config(_application(db), log_level="error", timeout_graceful_shutdown=2)
        view = urlencode(
            {"workflowType": "machine_learning", "selectedColumns": ",".join(_COLUMNS)}
        )
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        announce(f"{address}/#/experiments/{experiment}/runs?{view}")
        uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((_LOOPBACK, _USUAL_PORT))
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except OSError as error:
        raise StoreError(
            f"Port {port} cannot be used: {error.strerror}. Try another --port."
        ) from None


def _application(db: Database) -> Any:
    """What `mlflow server` would start, without its worker and job processes."""
    uri, root = db.backend.mlflow_uri, db.backend.artifact_root.as_uri()
    os.environ.update(db.backend.credentials, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    from mlflow import MlflowException, server

    os.environ[server.BACKEND_STORE_URI_ENV_VAR] = os.environ[server.REGISTRY_STORE_URI_ENV_VAR] = (
        uri
    )
    os.environ[server.ARTIFACT_ROOT_ENV_VAR] = root
    try:
        server.handlers.initialize_backend_stores(uri, uri, root)
    except MlflowException as error:
        raise StoreError(f"The installed MLflow cannot open {db.location}: {error}") from None
    from mlflow.server.fastapi_app import app

    return app
