"""One estimated model."""

from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, Row, Select, select

from tracker.errors import StoreError
from tracker.records.selection import CONFIRMATION_DRAW
from tracker.store.database import Database
from tracker.store.lookup import Reference, find_run, find_search, is_active
from tracker.store.schema.selection import coefficients, elasticities, optima, selections

OPTIMISM = (
    "These variables were chosen on the same data that estimated them, so their p-values are "
    "optimistic."
)


def first_row(db: Database, statement: Select[Any]) -> Row[Any] | None:
    return next(iter(db.rows(statement.limit(1))), None)


def selections_where(*conditions: ColumnElement[bool]) -> Select[Any]:
    return select(selections).where(*conditions, is_active(selections.c.run_id))


def model_of_run(db: Database, run_id: str | None) -> Row[Any] | None:
    return first_row(db, selections_where(selections.c.run_id == run_id))


def best_model(db: Database, search: Row[Any]) -> Row[Any] | None:
    """The winner; if it was deleted in MLflow, the best optimum that is left."""
    if search.method == "fit":
        return first_row(db, selections_where(selections.c.search_id == search.search_id))
    runners_up = (
        selections_where(optima.c.search_id == search.search_id, optima.c.draw == 0)
        .join(optima, optima.c.run_id == selections.c.run_id)
        .order_by(optima.c.objective, selections.c.n_variables, selections.c.variables)
    )
    return model_of_run(db, search.best_run_id) or first_row(db, runners_up)


def find_model(db: Database, ref: Reference) -> Row[Any]:
    """The row of tracker_selections for a run, or for a search's best model."""
    run = find_run(db, ref)
    if run.is_search:
        model = best_model(db, find_search(db, run.search_id))
    else:
        model = model_of_run(db, run.run_id)
    if model is None:
        subject = f"Search {run.search_id} has" if run.is_search else f"Run {run.run_id} is"
        raise StoreError(
            f"{subject} no estimated choice model. Name a finished selection search, or one of "
            "the runs that `tracker optima` lists."
        )
    return model


def confirmation_of(db: Database, model: Row[Any]) -> Row[Any] | None:
    """The model's refit on the untouched confirmation sample, if it has one."""
    if model.draw == CONFIRMATION_DRAW:
        return None
    return first_row(
        db,
        selections_where(
            selections.c.search_id == model.search_id,
            selections.c.draw == CONFIRMATION_DRAW,
            selections.c.variables == model.variables,
        ),
    )


def coefficient_table(db: Database, run_id: str) -> pd.DataFrame:
    """A coefficient that was fixed at its value has no standard error."""
    return db.frame(
        select(
            *coefficients.c[
                "variable", "term", "estimate", "std_error", "p_value", "variable_p_value"
            ]
        )
        .where(coefficients.c.run_id == run_id)
        .order_by(coefficients.c.position)
    )


def elasticity_table(db: Database, run_id: str) -> pd.DataFrame:
    return db.frame(
        select(*elasticities.c["attribute", "elasticity"])
        .where(elasticities.c.run_id == run_id)
        .order_by(elasticities.c.attribute)
    )
