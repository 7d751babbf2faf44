"""Keeps MLflow off the network and off the terminal."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


@contextmanager
def quiet_mlflow() -> Iterator[None]:
    """Import and call MLflow only inside this."""
    os.environ.update(OFFLINE)
    before = logging.root.manager.disable
    # MLflow sets its loggers' levels as it is imported, so they cannot be lowered beforehand.
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
