"""The runs that an interrupted origin-destination search has already logged."""

import math
from typing import Any, NamedTuple

from sqlalchemy import select

from tracker.store.database import Database
from tracker.store.schema import od


class ForestKey(NamedTuple):
    """What tells a search's forests apart; named as the columns of `tracker_forests`."""

    stage: str
    model: str
    features: str
    features_per_split: int
    min_leaf: int


def logged_forests(db: Database, search_id: int) -> dict[ForestKey, tuple[str, float]]:
    """Each forest's run id and out-of-bag score."""
    statement = select(*od.forests.c["run_id", "oob_score", *ForestKey._fields])
    return {
        ForestKey(*key): (run_id, _nan_for_null(score))
        for run_id, score, *key in db.rows(statement.filter_by(search_id=search_id))
    }


def logged_matrices(db: Database, search_id: int) -> dict[str, tuple[str, float]]:
    """Each estimator's run id and held-out log-loss."""
    statement = select(*od.matrices.c["estimator", "run_id", "log_loss"])
    rows = db.rows(statement.filter_by(search_id=search_id))
    return {estimator: (run_id, _nan_for_null(loss)) for estimator, run_id, loss in rows}


def _nan_for_null(value: Any) -> float:
    return math.nan if value is None else float(value)
