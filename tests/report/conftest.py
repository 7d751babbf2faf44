import shutil

import pytest

import tracker
from tests.support.town import AWKWARD, STUDY_NAME, town_study
from tracker.store.database import Database


def od_study(**forest):
    survey = tracker.generate_travel_survey(households=250, zones=12, seed=1)
    names = dict(zip(survey.zones["zone"], AWKWARD, strict=False))

    def renamed(table):
        zone_columns = [column for column in table if column.endswith("zone")]
        labels = {c: table[c].map(lambda zone: names.get(zone, str(zone))) for c in zone_columns}
        return table.assign(**labels)

    tables = {name: renamed(getattr(survey, name)) for name in ("trips", "persons", "zones")}
    forest = {"trees": 12, "features_per_split": [1, 3], "min_leaf": [10], **forest}
    data = survey.study["data"] | tables
    return survey.study | {"name": f"{STUDY_NAME} trips", "data": data, "forest": forest}


@pytest.fixture(scope="session")
def searched_store(store_template, tmp_path_factory):
    """Searches 1 and 2 share data and objective, 3 has another objective, 4 and 5 are O-D."""
    folder = shutil.copytree(store_template, tmp_path_factory.mktemp("report") / "mlruns")
    options = {"store": folder, "jobs": 1}
    tracker.run(town_study(starts=3), note=" ".join(AWKWARD), **options)
    tracker.run(
        town_study(starts=[["root_jobs", "far"], ["noise"]], method="paper", never=["jobs"]),
        **options,
    )
    tracker.run(town_study(starts=2, objective="bic"), **options)
    tracker.run(od_study(), **options)
    tracker.run(od_study(trees=6, features_per_split=[2]), **options)
    return folder


@pytest.fixture
def db(searched_store):
    with Database.open(searched_store, write=False) as database:
        yield database
