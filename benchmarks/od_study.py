"""Times the whole Nantes O-D study beside scikit-learn's fits of its 24 forests.

Run `python -m benchmarks.od_study`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.forests import NANTES, load_nantes, plain_problem
from tracker.od.split import split_households
from tracker.runner.od_forests import sweep_configurations
from tracker.study.load import load_study
from tracker.study.od import ODStudy

STUDY = NANTES / "od.toml"


def time_study(threads: int) -> float:
    """Seconds of `tracker run` on a new store, from the interpreter's start to its exit."""
    with tempfile.TemporaryDirectory() as store:
        command = [sys.executable, "-m", "tracker", "run", str(STUDY), "--store", store]
        started = time.perf_counter()
        subprocess.run([*command, "--jobs", str(threads)], check=True, capture_output=True)
        return time.perf_counter() - started


def time_scikit_learn(trees: int, threads: int) -> Iterator[float]:
    """Seconds for each forest on the training households, scaled up from this many trees."""
    study = load_study(STUDY)
    assert isinstance(study, ODStudy)
    train, _ = split_households(load_nantes(123), study.forest.test_share, study.seed)
    features, _ = plain_problem(train, "origin")
    assert train.zones.coordinates is not None
    given_destination = np.hstack([features, train.zones.coordinates[train.destination]])
    problems: dict[str, tuple[Any, Any]] = {
        "origin": (features, train.origin),
        "destination": plain_problem(train, "destination"),
        "origin_given_destination": (given_destination, train.origin),
    }
    for tried in sweep_configurations(study, train.feature_names):
        forest = RandomForestClassifier(
            trees,
            max_features=tried.features_per_split,
            min_samples_leaf=tried.min_leaf,
            n_jobs=threads,
            random_state=tried.seed,
        )
        started = time.perf_counter()
        forest.fit(*problems[tried.model], sample_weight=train.weight)
        yield (time.perf_counter() - started) * tried.trees / trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=30, help="that scikit-learn really grows")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    ours = time_study(options.threads)
    theirs = list(time_scikit_learn(options.trees, options.threads))
    print(f"The whole study: {ours:.0f} s")
    print(
        f"scikit-learn's {len(theirs)} fits, scaled up from {options.trees} trees each: "
        f"{sum(theirs):.0f} s, {sum(theirs) / ours:.1f} times as long"
    )


if __name__ == "__main__":
    main()
