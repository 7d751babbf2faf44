"""How long the query commands take, beside MLflow and as the store grows.

python -m benchmarks.queries
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.logging_runs import fill_store
from tracker.store.api import Store
from tracker.store.database import Database
from tracker.store.quiet_mlflow import quiet_mlflow

ONE_SEARCH = (("show", "1"), ("presence", "1"), ("optima", "1"), ("trace", "1"))
WHOLE_STORE = (
    ("list",),
    ("presence",),
    ("optima",),
    ("compare", "1", "2"),
    ("sql", "SELECT run_id, aic FROM tracker_selections ORDER BY aic LIMIT 10"),
)


class PresenceTimes(NamedTuple):
    """Seconds, within one process."""

    ours: float
    search_runs: float

    @property
    def ratio(self) -> float:
        return self.search_runs / self.ours


def quickest(action: Callable[[], object], repeats: int = 5) -> float:
    """The least of several timings, in seconds."""
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        timings.append(time.perf_counter() - started)
    return min(timings)


def time_process(*arguments: str) -> float:
    quiet = {**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    command = [sys.executable, *arguments]
    return quickest(partial(subprocess.run, command, env=quiet, capture_output=True, check=True))


def time_mlflow_import() -> float:
    return time_process("-c", "import mlflow")


def time_commands(
    location: str | Path, commands: Sequence[Sequence[str]] = ONE_SEARCH + WHOLE_STORE
) -> dict[str, float]:
    """Seconds for each command as a whole process. The store needs two searches or more."""
    return {
        " ".join(command): time_process("-m", "tracker", *command, "--store", str(location))
        for command in commands
    }


def presence_through_mlflow(uri: str, optima: Sequence[str]) -> pd.Series:
    """Pooled Q(v) as a user of MLflow's public API would get it, given each start's last run."""
    import mlflow

    mlflow.set_tracking_uri(uri)
    runs = pd.DataFrame(mlflow.search_runs(search_all_experiments=True, max_results=10**9))
    variables = runs.set_index("run_id").loc[list(optima), "params.variables"]
    return variables.str.get_dummies(",").mean()


def compare_presence(location: str | Path) -> PresenceTimes:
    """Times both ways to Q(v), imports aside, and checks that they agree."""
    store = Store(location)
    optima = store.optima(by_start=True)["run_id"].tolist()
    with Database.open(location, write=False) as db, quiet_mlflow():
        import mlflow

        uri = db.engine.url.render_as_string(hide_password=False)
        mlflow.MlflowClient(uri).search_experiments()
        started = time.perf_counter()
        theirs = presence_through_mlflow(uri, optima)
        seconds = time.perf_counter() - started
    ours = store.presence().set_index("variable")["q"]
    if ours.sub(theirs, fill_value=0).abs().max() > 1e-12:
        raise RuntimeError("The two ways to presence disagree.")
    return PresenceTimes(quickest(store.presence), seconds)


def time_growth(
    location: str | Path, sizes: Sequence[int] = (10_000, 1_000_000)
) -> dict[int, dict[str, float]]:
    """The commands on one search, timed as an empty store is filled to each size."""
    timings, filled = {}, 0
    for size in sizes:
        fill_store(location, size - filled)
        timings[size], filled = time_commands(location, ONE_SEARCH), size
    return timings


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill_store(folder, 100_000)
        for name, seconds in {
            "import mlflow": time_mlflow_import(),
            **time_commands(folder),
        }.items():
            print(f"{seconds:6.2f} s  {name}")
        presence = compare_presence(folder)
        print(f"presence: {presence.ours:.3f} s, {presence.ratio:.0f} times as fast as search_runs")
