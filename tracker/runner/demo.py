"""Runs both example studies on generated data, and holds the results against the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from tracker.data.region import generate_region
from tracker.data.travel import TravelSurvey, generate_travel_survey
from tracker.errors import TrackerError
from tracker.examples import example_text
from tracker.files import atomic_path
from tracker.od.scores import common_part, srmse
from tracker.records.search import Search
from tracker.runner.api import run
from tracker.store.api import Store


@dataclass(frozen=True)
class Demo:
    location: Search
    travel: Search
    recovered: pd.DataFrame
    """Each true or selected variable, with its true coefficient and its estimate."""
    estimators: pd.DataFrame
    """Each estimator's distance from the true matrix."""
    report: Path


def demo(
    folder: str | Path = "tracker-demo",
    *,
    store: str | Path | None = None,
    households: int = 50_000,
    zones: int = 572,
    jobs: int | None = None,
    progress: bool = False,
) -> Demo:
    """Write generated tables and the example studies into `folder`, run them, write a report.

    The store is `folder`/mlruns unless another is given.
    """
    folder = Path(folder)
    store = store or folder / "mlruns"
    region, survey = generate_region(households, zones), generate_travel_survey()
    tables = {"households": region.households, "zones": region.zones}
    tables["travel_times"] = region.travel_times
    location_study = _write_study(folder / "location", "demo-location", tables)
    tables = {"trips": survey.trips, "persons": survey.persons, "zones": survey.zones}
    travel_study = _write_study(folder / "travel", "demo-od", tables)
    location, travel = (
        run(study, store=store, jobs=jobs, progress=progress)
        for study in (location_study, travel_study)
    )
    answers = Store(store)
    return Demo(
        location,
        travel,
        _recovered(answers, location, region.truth),
        _against_truth(answers, travel, survey),
        answers.report(location, travel, output=folder / "report.html"),
    )


def _write_study(folder: Path, name: str, tables: Mapping[str, pd.DataFrame]) -> Path:
    study = folder / f"{name}.toml"
    files = {study: example_text(name).encode()}
    for role, table in tables.items():
        sink = pa.BufferOutputStream()
        columns = pa.Table.from_pandas(table, preserve_index=False)
        csv.write_csv(columns, sink, csv.WriteOptions(quoting_style="none"))
        files[folder / f"{role}.csv"] = sink.getvalue().to_pybytes()
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise TrackerError(
                f"The demo would overwrite {path}, which is not as it wrote it. "
                "Name another folder: tracker demo DIR."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        with atomic_path(path) as draft:
            draft.write_bytes(content)
    return study


def _recovered(store: Store, search: Search, truth: Mapping[str, float]) -> pd.DataFrame:
    found = store.show(search, "coefficients").set_index("variable")
    names = list(dict.fromkeys([*truth, *found.index]))
    table = found.reindex(names)[["estimate", "std_error"]]
    table.insert(0, "true", [truth.get(name, 0.0) for name in names])
    table["q"] = store.presence(search).set_index("variable")["q"]
    return table.reset_index()


def _against_truth(store: Store, search: Search, survey: TravelSurvey) -> pd.DataFrame:
    truth, labels = survey.true_matrix, survey.zones["zone"].astype(str)
    rows = []
    for estimator, log_loss in store.matrix(search)[["estimator", "log_loss"]].to_numpy():
        flows = store.flows(search, estimator=estimator)
        matrix = flows.pivot(index="origin", columns="destination", values="trips")
        estimate = matrix.reindex(index=labels, columns=labels).fillna(0).to_numpy()
        shares = estimate / estimate.sum(), truth / truth.sum()
        rows.append((estimator, log_loss, srmse(*shares), common_part(*shares)))
    return pd.DataFrame(rows, columns=["estimator", "held_out_log_loss", "true_srmse", "true_cpc"])
