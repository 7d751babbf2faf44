"""A small generated town, with names that look like markup, formulas and patterns."""

import numpy as np
import pandas as pd

AWKWARD = ["<b>", "</script>", "=1+1", "a_b%"]
STUDY_NAME = "<b>=1+1 a_b%</script>"
TENURES = [*AWKWARD, "flat (2) #3", "owner"]


def town_tables(cases=600, size=14, seed=5):
    """Households, zones and a long table of travel times. Zone 1 has no dwellings."""
    random = np.random.default_rng(seed)
    zones = pd.DataFrame(
        {
            "zone": np.arange(1, size + 1),
            "x": random.uniform(0, 30, size),
            "y": random.uniform(0, 12, size),
            "dwellings": [0, *random.integers(50, 400, size - 1)],
            "jobs": random.integers(0, 900, size),
            "median rent": random.uniform(5, 15, size),
            "income": random.uniform(20, 60, size),
            "noise": random.normal(size=size),
        }
    )
    households = pd.DataFrame(
        {
            "income": random.uniform(10, 90, cases),
            "cars": random.integers(0, 4, cases),
            "age": np.where(random.random(cases) < 0.15, np.nan, random.integers(18, 85, cases)),
            "tenure": random.choice(TENURES, cases),
            "work": np.where(
                random.random(cases) < 0.3, np.nan, random.integers(1, size + 1, cases)
            ),
        }
    )
    minutes = 3 + 2 * distances(zones) * random.uniform(0.7, 1.4, (size, size))
    commute = np.nan_to_num(pd.DataFrame(minutes, zones["zone"]).reindex(households["work"]))
    rent = zones["median rent"].to_numpy()
    utility = 0.4 * np.log1p(zones["jobs"].to_numpy()) - 0.05 * commute
    utility -= np.outer(6 / households["income"] + 0.4 * (households["tenure"] == "=1+1"), rent)
    utility = utility[:, 1:] + np.log(zones["dwellings"][1:].to_numpy())
    households["home"] = 2 + np.argmax(utility + random.gumbel(size=utility.shape), axis=1)
    origin, destination = np.indices(minutes.shape).reshape(2, -1) + 1
    times = pd.DataFrame({"origin": origin, "destination": destination, "time": minutes.ravel()})
    return households, zones, times


def distances(zones, x="x", y="y"):
    points = zones[[x, y]].to_numpy()
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    np.fill_diagonal(apart, np.inf)
    np.fill_diagonal(apart, apart.min(axis=1) / 2)
    return apart


def town_study(variables=None, **search):
    households, zones, times = town_tables()
    return {
        "name": STUDY_NAME,
        "kind": "selection",
        "generated": True,
        "data": {
            "households": households,
            "zones": zones,
            "skims": times,
            "zone_id": "zone",
            "choice": "home",
            "size": "dwellings",
            "coordinates": ["x", "y"],
        },
        "variables": variables
        or {
            "jobs": "log(1 + jobs)",
            "root_jobs": "sqrt(jobs)",
            "noise": "noise",
            "burden": "`median rent` / households.income",
            "tenure_rent": "category(tenure, 'owner') * `median rent`",
            "commute": "skim('time', work)",
            "far": "distance(work)",
            "cars_noise": "cars * noise",
        },
        "search": search,
    }
