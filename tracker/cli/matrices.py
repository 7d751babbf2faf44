"""Commands about origin-destination searches."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracker.cli.options import (
    Format,
    FormatOption,
    PlotOption,
    SearchArgument,
    SearchesArgument,
    StoreOption,
)
from tracker.cli.output import print_table, print_title, remark
from tracker.cli.queries import draw, reading

if TYPE_CHECKING:
    import pandas as pd

SCORE_COLUMNS = (
    "segment",
    "estimator",
    "log_loss",
    "gap",
    "95% interval",
    "srmse",
    "cpc",
    "empty",
    "distance",
    "intrazonal",
)


def oob(
    searches: SearchesArgument = None,
    every_tree: Annotated[
        bool, typer.Option("--every-tree", help="List every tree, as csv and json do.")
    ] = False,
    plot: PlotOption = None,
    store: StoreOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Out-of-bag and test error by number of trees and features per split."""
    from tracker.store.queries.od import oob_table

    with reading(store) as db:
        curves = oob_table(db, searches or (), every_tree or format != Format.table)
        draw(db, "oob", searches or (), plot)
    if format != Format.table or every_tree or curves.empty:
        print_table(curves, format, list(curves.loc[:, :"test_error"]))
    else:
        print_curves(curves)


def print_curves(curves: pd.DataFrame) -> None:
    """One table for each model of each search, and one line for each forest."""
    models = curves.groupby(["search_id", "model"], sort=False)
    for position, ((search_id, model), rows) in enumerate(models):
        print_title(f"Search {search_id}, model {model}", first=position == 0)
        rows = rows.rename(columns={"features_per_split": "s", "min_leaf": "leaf"})
        errors = rows.pivot(index=["s", "leaf"], columns="trees", values="oob_error")
        ends = rows.drop_duplicates("run_id", keep="last").set_index(["s", "leaf"])
        table = errors.add_prefix("oob@").assign(
            test=ends["test_error"],
            oob_score=ends["oob_score"],
            chosen=ends["chosen"].map({True: "*", False: ""}),
        )
        print_table(table.reset_index(), Format.table)
    remark(
        "oob@N is the out-of-bag error after N trees, and test the whole forest's held-out error. "
        "The lowest oob_score is chosen."
    )


def matrix(
    search: SearchArgument,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the matrix, as .csv, .parquet or .omx."),
    ] = None,
    estimator: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The estimator to write or draw. Default: pooled."),
    ] = None,
    segment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this segment's scores and trips.")
    ] = None,
    by_segment: Annotated[
        bool, typer.Option("--by-segment", help="Show the scores of every segment.")
    ] = False,
    plot: PlotOption = None,
    store: StoreOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Held-out scores of each estimator, and its matrix as a file."""
    from tracker.report.matrix_files import write_matrix
    from tracker.store.queries import od

    with reading(store) as db:
        od.estimator_run(db, search, estimator)
        scores = od.matrix_scores(db, search, segment, by_segment)
        if output is not None:
            flows = od.stored_matrix(db, search, estimator, segment)
            write_matrix(flows, output)
            remark(
                f"Wrote {output}: {flows.total.sum():,.0f} trips between {len(flows.total):,} "
                f"zones, by the {flows.estimator} estimator refitted on all households."
            )
        draw(db, "matrix", [search], plot, estimator=estimator, segment=segment)
    if format == Format.table:
        print_scores(scores)
    else:
        print_table(scores, format)


def print_scores(scores: pd.DataFrame) -> None:
    """The estimators, with the held-out trips' own figures on a line below them."""
    import pandas as pd

    own = {"mean_distance": "distance", "intrazonal_share": "intrazonal"}
    estimators = scores.rename(columns={**own, "log_loss_gap": "gap", "empty_cell_share": "empty"})
    compared = scores[~scores["default"]].dropna(subset="gap_low")
    estimators["95% interval"] = compared["gap_low"].combine(
        compared["gap_high"], "{:+.3f} to {:+.3f}".format
    )
    names = {"segment": "segment", **{f"held_out_{name}": short for name, short in own.items()}}
    held_out = scores[scores["default"]].filter(list(names)).rename(columns=names)
    table = pd.concat([estimators, held_out.assign(estimator="(held out)")])
    print_table(table.sort_index(kind="stable").round(3), Format.table, SCORE_COLUMNS)
    remark(
        "Scored on held-out households. Log-loss decides: lower is better, and gap is an "
        "estimator's less that of pooled, the default. Empty is the share of held-out trips in "
        "cells estimated as zero; distance is the mean."
    )


COMMANDS = {"oob": oob, "matrix": matrix}
