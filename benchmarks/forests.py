"""Times our forest beside scikit-learn's and ranger's on the Nantes survey, and weighs its memory.

Run `python -m benchmarks.forests`. ranger needs `Rscript` on the path, with the package installed.
"""

import argparse
import multiprocessing
import shutil
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tracker.data.survey import Survey
from tracker.od.chain import fit_chain
from tracker.od.sweep import Configuration, evaluate_forest
from tracker.records.od import ForestModel
from tracker.records.search import Zones

NANTES = Path(__file__).resolve().parents[2] / "shared" / "data" / "nantes"
FEATURES_PER_SPLIT = 4

_RANGER = """
arguments <- commandArgs(trailingOnly = TRUE)
settings <- as.integer(arguments[-1])
table <- read.csv(arguments[1])
x <- table[names(table) != "y"]
y <- factor(table$y)
seconds <- system.time(forest <- ranger::ranger(
  x = x, y = y, num.trees = settings[1], mtry = settings[2], num.threads = settings[3],
  min.node.size = 1, seed = 1, verbose = FALSE
))[["elapsed"]]
cat(seconds, forest$prediction.error)
"""


class Timing(NamedTuple):
    seconds: float
    oob_error: float


def load_nantes(zones: int) -> Survey:
    """The trips of the example study between the 123 sectors or the 801 fine zones."""
    key = {123: "zone", 801: "fine_zone"}[zones]
    names = tomllib.loads((NANTES / "od.toml").read_text(encoding="utf-8"))["data"]["features"]
    persons = pd.read_csv(NANTES / "persons.csv.gz", usecols=["person_id", *names])
    trips = pd.read_csv(NANTES / "trips.csv.gz").merge(persons, on="person_id")
    places = pd.read_csv(NANTES / f"{key}s.csv", index_col=key)
    texts = [name for name in names if not pd.api.types.is_numeric_dtype(trips[name])]
    for name in texts:
        trips[name] = trips[name].astype("category").cat.codes.where(trips[name].notna())
    survey = Survey(
        origin=places.index.get_indexer(pd.Index(trips[f"origin_{key}"])),
        destination=places.index.get_indexer(pd.Index(trips[f"destination_{key}"])),
        weight=trips["weight"].to_numpy(),
        group=trips["household_id"].to_numpy(),
        segment=np.zeros(len(trips), np.int64),
        features=trips[names].to_numpy(float),
        feature_names=tuple(names),
        feature_kinds=tuple("category" if name in texts else "number" for name in names),
        zones=Zones(tuple(map(str, places.index)), places[["x_km", "y_km"]].to_numpy()),
    )
    return survey.take((survey.origin >= 0) & (survey.destination >= 0))


def plain_problem(survey: Survey, model: ForestModel) -> tuple[Any, Any]:
    """What all three programs can take alike: numbers only, blanks as -1, an origin as x and y."""
    features = np.nan_to_num(survey.features, nan=-1)
    if model == "origin":
        return features, survey.origin
    assert survey.zones.coordinates is not None
    return np.hstack([features, survey.zones.coordinates[survey.origin]]), survey.destination


def time_ours(X: Any, y: Any, trees: int, threads: int) -> Timing:
    """Includes binning, and the out-of-bag error after every tree."""
    from tracker.od.classifier import ZoneForest

    ZoneForest(1).fit(X[:99], y[:99] % 2)  # Loads the compiled kernels.
    forest = ZoneForest(trees, max_features=FEATURES_PER_SPLIT, n_jobs=threads, random_state=1)
    return Timing(_seconds(lambda: forest.fit(X, y)), float(forest.oob_curve_[-1]))


def time_scikit_learn(X: Any, y: Any, trees: int, threads: int) -> Timing:
    """Only fitting is timed. Trees are grown a few at a time, as all would not fit in memory."""
    from sklearn.ensemble import RandomForestClassifier

    classes, y = np.unique(y, return_inverse=True)
    votes, seconds = np.zeros((len(y), len(classes)), np.float32), 0.0
    for first in range(0, trees, threads):
        forest = RandomForestClassifier(
            min(threads, trees - first),
            max_features=FEATURES_PER_SPLIT,
            n_jobs=threads,
            random_state=first,
        )
        seconds += _seconds(partial(forest.fit, X, y))
        for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            unseen = np.bincount(seen, minlength=len(y)) == 0
            votes[unseen] += tree.predict_proba(X[unseen])
    return Timing(seconds, float(np.mean((votes.argmax(axis=1) != y)[votes.any(axis=1)])))


def time_ranger(X: Any, y: Any, trees: int, threads: int) -> Timing:
    """Timed inside R, so neither its start nor the reading of the table counts.

    Its error is not quite ours: each tree casts one vote, and a node whose drawn features are all
    constant becomes a leaf.
    """
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder, "table.csv"), Path(folder, "forest.R")
        pd.DataFrame(X).assign(y=y).to_csv(table, index=False)
        script.write_text(_RANGER, encoding="utf-8")
        command = ["Rscript", script, table, trees, FEATURES_PER_SPLIT, threads]
        output = subprocess.check_output(list(map(str, command)), encoding="utf-8")
    return Timing(*map(float, output.split()))


def compare(zones: int, model: ForestModel, trees: int, threads: int) -> dict[str, Any]:
    """Each program's time per tree and OOB error, and our lead on the faster peer."""
    X, y = plain_problem(load_nantes(zones), model)
    programs = {"ours": time_ours, "scikit_learn": time_scikit_learn}
    if shutil.which("Rscript"):
        programs["ranger"] = time_ranger
    timings = {name: run(X, y, trees, threads) for name, run in programs.items()}
    row: dict[str, Any] = {"zones": zones, "model": model}
    row |= {f"{name}_ms": 1000 * timing.seconds / trees for name, timing in timings.items()}
    row |= {f"{name}_error": timing.oob_error for name, timing in timings.items()}
    ours = timings.pop("ours")
    return row | {"ratio": min(timing.seconds for timing in timings.values()) / ours.seconds}


def nantes_footprint(zones: int = 801, trees: int = 150, threads: int = 2) -> dict[str, float]:
    """Seconds and peak gigabytes of a process that fits and keeps Model II, with leaves of 1."""
    return _in_new_process(_fit_nantes, zones, trees, threads)


def scale_footprint(
    trips: int = 1_000_000, zones: int = 2000, trees: int = 150, threads: int = 2
) -> dict[str, float]:
    """The same for scoring Model II and chaining both models, on a generated survey."""
    return _in_new_process(_fit_generated, trips, zones, trees, threads)


def generated_survey(trips: int, zones: int) -> Survey:
    """Four trips a person, each from home to a zone nearby or back, with 13 features."""
    random = np.random.default_rng(0)
    side, persons = int(np.ceil(np.sqrt(zones))), trips // 4 + 1
    places = np.column_stack(np.divmod(np.arange(zones), side)) + random.random((zones, 2))
    home = random.integers(zones, size=persons)
    features = random.integers(5, size=(persons, 13)).astype(float)
    features[:, 0] = random.integers(90, size=persons)
    features[:, 1] = (home * 5 // zones + (random.random(persons) < 0.5)) % 5
    person = np.arange(trips) // 4
    steps = random.normal(size=(trips, 2)) * (1 + features[person, 2:3])
    away = (home[person] + steps.round().astype(np.int64) @ [side, 1]) % zones
    outward = np.arange(trips) % 2 == 0
    return Survey(
        origin=np.where(outward, home[person], away),
        destination=np.where(outward, away, home[person]),
        weight=random.uniform(10, 90, persons)[person],
        group=person // 2,
        segment=np.zeros(trips, np.int64),
        features=features[person],
        feature_names=tuple(f"feature_{number}" for number in range(13)),
        feature_kinds=("number", *("category",) * 12),
        zones=Zones(tuple(map(str, range(zones))), places),
    )


def _fit_nantes(zones: int, trees: int, threads: int) -> dict[str, float]:
    X, y = plain_problem(load_nantes(zones), "destination")
    return {"seconds": time_ours(X, y, trees, threads).seconds, "peak_gb": _peak_gigabytes()}


def _fit_generated(trips: int, zones: int, trees: int, threads: int) -> dict[str, float]:
    survey = generated_survey(trips, zones)
    swept = Configuration("destination", survey.feature_names, FEATURES_PER_SPLIT, 1, trees, 1)
    chained = replace(swept, min_leaf=10)
    train, test = survey.take(survey.group % 4 > 0), survey.take(survey.group % 4 == 0)
    return {
        "sweep_seconds": _seconds(lambda: evaluate_forest(train, test, swept, threads)),
        "chain_seconds": _seconds(
            lambda: fit_chain(
                survey, replace(chained, model="origin"), chained, threads
            ).oob_flows()
        ),
        "peak_gb": _peak_gigabytes(),
    }


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _peak_gigabytes() -> float:
    """Linux only. Unlike `getrusage`, this does not inherit the parent's peak."""
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def _in_new_process(work: Callable[..., dict[str, float]], *arguments: int) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=50)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    models: tuple[ForestModel, ...] = ("origin", "destination")
    rows = [
        compare(zones, model, options.trees, options.threads)
        for zones in (123, 801)
        for model in models
    ]
    print(pd.DataFrame(rows).round(3).to_string(index=False))
    print("150 trees at 801 zones:", nantes_footprint(threads=options.threads))
    for trips in 250_000, 1_000_000:
        footprint = scale_footprint(trips, trees=options.trees, threads=options.threads)
        print(f"{options.trees} trees, {trips:,} generated trips, 2,000 zones:", footprint)


if __name__ == "__main__":
    main()
