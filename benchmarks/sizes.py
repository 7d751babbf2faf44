"""The demo, and studies far beyond the papers' size, on generated data."""

from collections.abc import Iterator
from pathlib import Path

import tracker
from benchmarks.harness import Process, Row, command
from tests.support.studies import save_study

MEMORY_GB = 8
SLACK = 1.1
"""Timings of one run vary by about a tenth."""


def _demo(scratch: Path) -> Iterator[Row]:
    caches = {"NUMBA_CACHE_DIR": str(scratch / "numba"), "XDG_CACHE_HOME": str(scratch / "cache")}
    for name, when, limit in ("cold", "first run, compiling", 60), ("warm", "later, new store", 20):
        took = command("demo", scratch / name, **caches).seconds
        yield Row(f"`tracker demo`, {when}", f"{took:.1f} s", "", f"{limit} s", took < limit)


def _run(study: dict, scratch: Path) -> Process:
    return command("run", save_study(study, scratch / "large"), "--store", scratch / "store")


def _growth(work: str, small: Process, large: Process, of: str, factor: float) -> Row:
    ratio = large.seconds / small.seconds
    return Row(
        work,
        f"{large.seconds:.0f} s, {large.peak_gb:.1f} GB: {ratio:.1f}× as long",
        f"ours at {of}: {small.seconds:.1f} s",
        f"{MEMORY_GB} GB; at most {factor:.0f}×, as the work",
        large.peak_gb < MEMORY_GB and ratio <= factor * SLACK,
    )


def _travel_study(households: int) -> dict:
    study = tracker.generate_travel_survey(households, 2000, seed=11).study
    return study | {"forest": {"trees": 150, "features_per_split": 2, "min_leaf": 10}}


def rows(scratch: Path) -> Iterator[Row]:
    yield from _demo(scratch)
    small, large = (
        _run(tracker.generate_region(*size, seed=11).study, scratch)
        for size in ((50_000, 572), (500_000, 2000))
    )
    work = "Ten-start search, 500,000 households, 2,000 zones"
    yield _growth(work, small, large, "50,000 and 572", 10 * 2000 / 572)
    studies = [_travel_study(households) for households in (43_000, 172_000)]
    small, large = (_run(study, scratch) for study in studies)
    few, many = (len(study["data"]["trips"]) for study in studies)
    work = f"O-D study, {many:,} trips, 2,000 zones, 3 forests of 150 trees, 6 estimators"
    yield _growth(work, small, large, f"{few:,} trips", many / few)
