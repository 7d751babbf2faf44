"""The second paper's figures: errors by number of trees, and predicted against observed totals."""

import numpy as np
import pandas as pd

from tracker.report.charts import parts
from tracker.report.charts.parts import Chart, among, coded, data, heading, hover, mark, number

MODELS = {
    "origin": "Model I: origin",
    "destination": "Model II: destination, given the origin",
    "origin_given_destination": "Model III: origin, given the destination",
}
ERRORS = {"oob_error": "Out-of-bag error", "test_error": "Test error"}
DASHES = ([1, 0], [5, 3], [1, 2], [8, 3, 1, 3])
SIDE = 225
FEWEST_CURVE_POINTS = 12
DETAILS = {"search_id": "d", "features_per_split": "d", "min_leaf": "d", "trees": "d"}
DETAILS |= dict.fromkeys(ERRORS, ".2%")


def oob_chart(curves: pd.DataFrame, searches: pd.DataFrame, points: int) -> Chart:
    """Of searches on the same data: a row of panels for each model."""
    most = int(curves["trees"].max())
    per_curve = max(2 * points // curves["run_id"].nunique(), FEWEST_CURVE_POINTS)
    is_end = curves["trees"] == curves.groupby("run_id")["trees"].transform("max")
    counts = np.geomspace(1, most, per_curve).round() if per_curve < most else curves["trees"]
    shown = curves[curves["trees"].isin(counts) | is_end].round(dict.fromkeys(ERRORS, 5))
    several = len(searches) > 1
    coloured, name = (
        ("search_id", "Search") if several else ("features_per_split", "Features per split, s")
    )
    leaves = sorted(set(curves["min_leaf"].tolist()))
    dashes = {leaf: DASHES[place % len(DASHES)] for place, leaf in enumerate(leaves)}
    legend = {"legend": {"orient": "top", "symbolType": "stroke", "symbolSize": 500}}
    style = {
        "color": among(coloured, sorted(set(curves[coloured].tolist())), name, **legend),
        "strokeDash": coded("min_leaf", "Smallest leaf", dashes, **legend),
    }
    rows = [
        _model_row(shown[shown["model"] == model], style)
        | {"title": {"text": title, "fontSize": 12.5}}
        for model, title in MODELS.items()
        if (shown["model"] == model).any()
    ]
    return {
        "title": heading(
            "How many trees, and how many features per split",
            f"{parts.searches_label(searches)}. The error is the share of trips whose zone the "
            "majority",
            "vote misses. The forest chosen for each model, on its out-of-bag score, is bold and "
            "ringed.",
            "Curves are drawn through fewer tree counts than were grown."
            if len(shown) < len(curves)
            else "",
        ),
        "vconcat": rows,
        "resolve": {"scale": {"color": "shared", "strokeDash": "shared"}},
    }


def _model_row(curves: pd.DataFrame, style: Chart) -> Chart:
    errors = curves[list(ERRORS)].astype(float)
    scale = {"domain": [errors.min(axis=None), errors.max(axis=None)], "nice": True}
    if errors.isna().all(axis=None):
        scale = {"domain": [0, 1]}
    percent = {"format": "%", "tickCount": 5}
    panels = []
    for error, title in ERRORS.items():
        place = {
            "x": number("trees", "Trees", axis={"tickCount": 5}, scale={"nice": False}),
            "y": number(error, title, scale=scale, axis=percent),
        }
        bold = {"strokeWidth": {"condition": {"test": "datum.chosen", "value": 2.6}, "value": 1.1}}
        lines = mark("line", {**place, **style, **bold, "detail": parts.label("forest")})
        targets = mark("circle", {**place, "tooltip": hover(**DETAILS)}, opacity=0, size=40)
        panels.append({"layer": [lines, targets]})
    # One record a forest, which the chart unfolds, is a fifth of the size of one a point.
    keys = ["search_id", "features_per_split", "min_leaf", "chosen"]
    series = ["trees", *ERRORS]
    forests = pd.DataFrame(
        {
            "forest": forest,
            **{key: curve[key].iloc[0] for key in keys},
            **curve[series].to_dict("list"),
        }
        for forest, (_, curve) in enumerate(curves.groupby("run_id", sort=False))
    )
    panels.append(_final_errors(curves.drop_duplicates("run_id", keep="last"), style, percent))
    return {
        "data": data(forests),
        "transform": [{"flatten": series}],
        "hconcat": [panel | {"width": SIDE, "height": 160} for panel in panels],
    }


def _final_errors(ends: pd.DataFrame, style: Chart, percent: Chart) -> Chart:
    tried = sorted(set(ends["features_per_split"].tolist()))
    padded = {"zero": False, "nice": False, "padding": 12}
    place = {
        "x": number(
            "features_per_split",
            "Features per split, s",
            scale=padded,
            axis={"values": tried, "format": "d"},
        ),
        "y": number("oob_error", "Final out-of-bag error", scale=padded, axis=percent),
    }
    line = {**place, "strokeDash": style["strokeDash"], "detail": parts.label("search_id")}
    ring = mark("point", place, size=190, color=parts.INK, strokeWidth=1.2, opacity=1)
    return {
        "data": data(ends, ["chosen", *DETAILS]),
        "layer": [
            mark("line", line, color=parts.GREY, strokeWidth=1),
            ring | {"transform": [{"filter": "datum.chosen"}]},
            mark(
                "circle",
                {**place, "color": style["color"], "tooltip": hover(**DETAILS)},
                size=60,
                opacity=1,
            ),
        ],
    }


def totals_chart(totals: pd.DataFrame) -> Chart:
    """Each model's predicted trips per zone against those of the held-out households."""
    panels = [
        _totals_panel(totals[totals["model"] == model], title)
        for model, title in MODELS.items()
        if (totals["model"] == model).any()
    ]
    note = (
        "One dot a zone: held-out trips, placed by majority vote. The dashed line is equality, "
        "the solid one "
        "the least-squares fit."
    )
    return {"title": heading("Predicted against observed trips per zone", note), "hconcat": panels}


def _totals_panel(totals: pd.DataFrame, title: str) -> Chart:
    top = 1.04 * float(totals[["observed", "predicted"]].to_numpy().max())
    ticks = {"tickCount": 4, "labelExpr": "format(datum.value, '~s')"}
    same = {"scale": {"domain": [0, top], "nice": False}, "axis": ticks}
    place = {
        "x": number("observed", "Observed trips", **same),
        "y": number("predicted", "Predicted trips", **same),
    }
    r_squared, slope = totals[["r_squared", "slope"]].astype(float).iloc[0]
    intercept = totals["predicted"].mean() - slope * totals["observed"].mean()

    def line(at_zero: float, at_top: float, **style: object) -> Chart:
        ends = pd.DataFrame({"observed": [0, top], "predicted": [at_zero, at_top]})
        return mark("line", place, data(ends), clip=True, strokeWidth=1.2, **style)

    details = {"zone": "", "observed": ",.0f", "predicted": ",.0f"}
    dots = data(totals.round({"observed": 2, "predicted": 2}), details)
    figures = f"R² = {r_squared:.2f}, slope = {slope:.2f}".replace("nan", "undefined")
    return {
        "title": {**parts.panel_title(title), "fontSize": 11.5, "subtitle": figures},
        "layer": [
            line(0, top, color=parts.GREY, strokeDash=[4, 3]),
            mark(
                "circle",
                {**place, "tooltip": hover(**details)},
                dots,
                size=22,
                opacity=0.6,
                color=parts.BLUE,
            ),
            line(intercept, intercept + slope * top, color=parts.RED),
        ],
        "width": SIDE,
        "height": SIDE,
    }
