"""Predictions: where they differ from their base, from what was observed, and from counts."""

import numpy as np
import pandas as pd

from tracker.records.search import Zones
from tracker.report.charts import parts
from tracker.report.charts.matrices import ESTIMATOR_COLOURS, map_axes, map_frame, map_windows
from tracker.report.charts.parts import Chart, coded, data, heading, hover, label, mark, number

MOST_BARS = 20
_SIGNS = {"more": parts.BLUE, "fewer": parts.RED}


def zone_chart(rows: pd.DataFrame, zones: Zones, title: str, subject: str, points: int) -> Chart:
    """The change by zone, or without a base the totals: a map if there are centroids."""
    figure = "change" if "change" in rows else "predicted"
    rows = rows.assign(
        size=rows[figure].abs(), sign=np.where(rows[figure] < 0, "fewer", "more")
    ).sort_values("size", ascending=False)
    details = {name: ",.1f" for name in ("predicted", "base", "change") if name in rows}
    shared = {"tooltip": hover(zone="", **details), "color": {"value": parts.BLUE}}
    if figure == "change":
        shared["color"] = coded("sign", None, _SIGNS, legend={"orient": "bottom"})
    if zones.coordinates is None:
        bars = {"y": label("zone"), "x": number(figure, parts.capitalised(figure)), **shared}
        note = f"The {MOST_BARS} largest of {len(rows):,}." * (len(rows) > MOST_BARS)
        return mark("bar", bars, data(rows.head(MOST_BARS).round(3))) | {
            "title": heading(title, f"{subject}.", note),
            "width": parts.WIDTH - 120,
            "height": 20 * min(len(rows), MOST_BARS),
        }
    places = pd.DataFrame(zones.coordinates, columns=["x", "y"]).assign(zone=zones.labels)
    rows = rows.merge(places.dropna()).head(points).round(dict.fromkeys([*details, "size"], 3))
    leading = rows.loc[rows["size"] >= rows["size"].median(), ["x", "y"]].to_numpy()
    windows = map_windows(rows[["x", "y"]].to_numpy(), leading)
    largest = float(np.clip(60_000 / len(rows), 250, 1200))
    size = number(
        "size",
        "Size of the change" if figure == "change" else "Predicted",
        scale={"domain": [0, rows["size"].max() or 1], "range": [0, largest]},
        legend={"orient": "bottom", "tickCount": 4, "symbolFillColor": parts.GREY},
    )
    panels = []
    for place, window in enumerate(windows):
        dots = map_axes(window)
        layers = [
            mark("circle", dots, color=parts.PALE, size=5, opacity=1, clip=True),
            mark("circle", {**dots, **shared, "size": size}, opacity=0.65, clip=True),
        ]
        panels.append(map_frame(layers, window, windows[place + 1 :]))
    note = "The right panel enlarges the square." * (len(windows) > 1)
    return {
        "title": heading(title, f"{subject}. Both axes have the same scale.", note),
        "data": data(rows),
        "hconcat": panels,
        "resolve": {"scale": {"size": "shared", "color": "shared"}},
    }


def observed_chart(rows: pd.DataFrame, unit: str, subject: str, points: int) -> Chart:
    top = float(rows[["predicted", "observed"]].max().max()) * 1.04
    axes = {
        axis: number(
            name,
            f"{name.capitalize()} {unit}",
            scale={"domain": [0, top], "nice": False},
            axis={"tickCount": 6},
        )
        for axis, name in (("x", "observed"), ("y", "predicted"))
    }
    shown = parts.thinned(rows, rows["observed"] >= rows["observed"].quantile(0.99), points)
    dots = axes | {"tooltip": hover(zone="", observed=",.1f", predicted=",.1f")}
    line = pd.DataFrame({"observed": [0, top], "predicted": [0, top]})
    return {
        "title": heading(
            "Observed against predicted", f"{subject}. On the line, the two are equal.", width=420
        ),
        "layer": [
            mark("line", axes, data(line), color=parts.GREY, strokeWidth=1),
            mark("circle", dots, data(shown.round(3)), color=parts.BLUE, opacity=0.55, size=30),
        ],
        "width": 380,
        "height": 380,
    }


def counts_chart(counts: pd.DataFrame, subject: str) -> Chart:
    colours = parts.present({**ESTIMATOR_COLOURS, "prediction": parts.INK}, counts["estimator"])
    details = hover(
        line="", estimator="", observed=",.0f", estimated=",.0f", ratio=".3f", geh=".1f"
    )
    offset = {"type": "point", "domain": list(colours), "padding": 1}
    encoding = {
        "y": label("line"),
        "yOffset": label("estimator", scale=offset),
        "x": number("ratio", "Estimated over counted vehicles", scale={"zero": False}),
        "color": coded("estimator", None, colours),
        "tooltip": details,
    }
    stems = {"x2": {"datum": 1}}
    return {
        "title": heading("Matrices against traffic counts", f"{subject}. At 1 they agree."),
        "data": data(counts),
        "layer": [
            mark("rule", {"x": {"datum": 1}}, {"values": [{}]}, color=parts.GREY),
            mark("rule", encoding | stems),
            mark("circle", encoding, size=50, opacity=1),
        ],
        "width": parts.WIDTH - 200,
        "height": counts["line"].nunique() * (14 + 8 * len(colours)),
    }
