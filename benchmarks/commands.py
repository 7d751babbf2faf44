"""Every other command, on a small and a large generated input: `python -m benchmarks.commands`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tracker
from benchmarks.harness import command
from tests.support.studies import save_study
from tracker.store.database import Database

SMALL = (5_000, 100, 2_000, 50)
LARGE = (50_000, 572, 20_000, 400)
"""Households and zones of the region, then of the travel survey."""


def _write_inputs(folder: Path, size: tuple[int, ...]) -> tuple[Path, Path]:
    region = tracker.generate_region(*size[:2], seed=21)
    random, people, zones = np.random.default_rng(21), region.households, region.zones
    people["weight"] = random.uniform(10, 90, len(people)).round(2)
    people["work_zone"] = random.choice(
        zones["zone"], len(people), p=zones["jobs"] / zones["jobs"].sum()
    )
    people.to_excel(folder / "households.xlsx", index=False)
    zones.assign(rent=zones["rent"] * 1.1 ** (zones["x_km"] > 0)).to_csv(
        folder / "dear.csv", index=False
    )
    travel = tracker.generate_travel_survey(*size[2:], seed=21).study
    return save_study(region.study, folder), save_study(travel, folder / "travel")


def _commands(folder: Path, homes: Path, travel: Path) -> Iterator[tuple[str, list[object]]]:
    def run(*settings: str) -> list[object]:
        return ["run", homes, "--fresh", *(part for each in settings for part in ("--set", each))]

    yield "`run`", run()
    yield "`run`, O-D", ["run", travel]
    yield "`run`, O-D with 5 segments", ["run", travel, "--set", "data.segments=purpose"]
    yield "`run`, weights", run("data.weight=weight")
    yield "`run`, a term that does not factor", run("variables.gap=abs(income - mean_income)")
    yield "`run`, a skim from the workplace", run("variables.commute=skim('minutes', work_zone)")
    yield "`run`, 5 resamples", run("search.resamples=5")
    yield "`run`, lasso", run("search.method=lasso")
    yield "`run`, holdout", run("search.objective=holdout")
    yield "`fit`", ["fit", homes, "--fresh"]
    yield "`fit`, from Excel", ["fit", homes, "--fresh", "--set", "data.households=households.xlsx"]
    yield "`fit`, elasticities", ["fit", homes, "--fresh", "--set", "search.elasticities=true"]
    yield "`check`", ["check", homes]
    yield "`check`, O-D", ["check", travel]
    yield "`init`", ["init", folder / "households.csv", folder / "zones.csv"]
    yield "`predict`", ["predict", 1, "--zones", folder / "dear.csv", "--output", folder / "p.csv"]
    persons = travel.with_name("persons.csv")
    yield "`predict`, O-D", ["predict", 2, "--persons", persons, "--output", folder / "p.omx"]
    yield "`report`", ["report", 1, 2, "--output", folder / "report.html"]
    yield "`trace --plot`, PNG", ["trace", 1, "--plot", folder / "trace.png"]
    yield "`export`", ["export", 1, "--to", "activitysim", "--output", folder / "model"]
    yield "`oob`", ["oob", 2]
    yield "`matrix --output`, CSV", ["matrix", 2, "--output", folder / "od.csv"]
    yield "`reproduce`", ["reproduce", 1]


def _time(size: tuple[int, ...]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        folder, timings = Path(name), {}
        Database.open(folder / "store", write=True).close()
        for title, arguments in _commands(folder, *_write_inputs(folder, size)):
            done = command(*arguments, TRACKER_STORE=str(folder / "store"))
            timings[title] = f"{done.seconds:.1f} s, {done.peak_gb:.1f} GB"
        return timings


if __name__ == "__main__":
    small, large = _time(SMALL), _time(LARGE)
    print("| Command | Small | Large |\n|---|---|---|")
    for title in small:
        print(f"| {title} | {small[title]} | {large[title]} |")
