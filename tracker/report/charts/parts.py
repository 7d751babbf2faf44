"""What the charts share. They are plain dictionaries, since every search ends by building some.

Users' text goes only into data values and titles, never into a field name or an expression.
"""

import json
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

Chart: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, then three more.
BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
PALETTE = [BLUE, ORANGE, GREEN, RED, PURPLE, "#56b4e9", "#6b4c9a", "#8c6d31", "#999933", "#444444"]
INK, GREY, PALE = "#1f2933", "#7b8794", "#c5ccd3"
KIND_COLOURS = {"zone": BLUE, "household": ORANGE, "pair": GREEN}
WIDTH = 760
WHOLE = {"format": ",.9~r", "labelExpr": "datum.value % 1 ? '' : datum.label", "tickMinStep": 1}
"""An axis of counts."""
POINTS = 3000
"""The most points of one kind that a picture draws."""

_AXIS_TEXT = {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal"}
THEME = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "concat": {"spacing": 30},
    "title": {
        **{"anchor": "start", "color": INK, "fontSize": 14, "offset": 10},
        **{"subtitleColor": "#52606d", "subtitleFontSize": 11.5, "subtitlePadding": 5},
    },
    "axis": {**_AXIS_TEXT, "gridColor": "#edf0f2", "domainColor": GREY, "tickColor": GREY},
    "axisY": {"minExtent": 38},
    "axisBand": {"ticks": False, "domain": False, "labelPadding": 6, "labelLimit": 240},
    "legend": {**_AXIS_TEXT, "labelLimit": 260, "symbolOpacity": 1, "layout": {"margin": 28}},
    "text": {"color": INK, "fontSize": 10.5},
    "range": {"category": PALETTE},
    "aria": False,  # A spoken description of each of thousands of points helps nobody.
}


def themed(chart: Chart) -> Chart:
    return {**chart, "config": THEME, "padding": 12}


def data(frame: pd.DataFrame, columns: Iterable[str] | None = None) -> Chart:
    """The rows, inline. What is missing or infinite becomes null."""
    kept = frame if columns is None else frame[list(dict.fromkeys(columns))]
    return {"values": json.loads(kept.to_json(orient="records"))}


def mark(kind: str, encoding: Chart, rows: Chart | None = None, **style: Any) -> Chart:
    chart = {"mark": {"type": kind, **style}, "encoding": encoding}
    return chart if rows is None else {**chart, "data": rows}


def number(field: str, title: str | None = None, **more: Any) -> Chart:
    return {"field": field, "type": "quantitative", "title": title, **more}


def label(field: str, title: str | None = None, **more: Any) -> Chart:
    """A field of names, which keep the order of the rows."""
    return {"field": field, "type": "nominal", "title": title, "sort": None, **more}


def among(field: str, names: Iterable[Any], title: str | None = None, **more: Any) -> Chart:
    """A field of names, in the given order."""
    return label(field, title, scale={"domain": list(dict.fromkeys(names))}, **more)


def coded(field: str, title: str | None, codes: Mapping[Any, Any], **more: Any) -> Chart:
    """A field whose every value has its own colour, shape or dash."""
    scale = {"domain": list(codes), "range": list(codes.values())}
    return label(field, title, scale=scale, **more)


def present(codes: Mapping[str, Any], values: Iterable[str]) -> dict[str, Any]:
    """The codes that occur, so that a legend lists no others."""
    occurring = set(values)
    return {name: code for name, code in codes.items() if name in occurring}


def hover(**fields: str) -> list[Chart]:
    """Details on hover. A value is a number format, or "" for text."""
    return [
        (number if form else label)(
            name, name.replace("_", " "), **({"format": form} if form else {})
        )
        for name, form in fields.items()
    ]


def heading(text: str, *notes: str, width: int = WIDTH) -> Chart:
    """A title, with the notes wrapped beneath it."""
    lines = textwrap.wrap(" ".join(filter(None, notes)), round(width / 5.4))
    return {"text": text, **({"subtitle": lines} if lines else {})}


def panel_title(text: str) -> Chart:
    return {"text": text, "fontSize": 12, "frame": "group"}


def stack(charts: Sequence[Chart], direction: str = "vconcat", **more: Any) -> Chart:
    """Charts above one another, or side by side, each with its own legends."""
    channels = ("color", "shape", "size", "strokeDash", "strokeWidth", "fill", "opacity")
    return {
        direction: list(charts),
        "resolve": {"scale": dict.fromkeys(channels, "independent")},
        **more,
    }


def objective_label(name: str) -> str:
    named = {
        "aic": "AIC",
        "bic": "BIC",
        "holdout": "hold-out loss",
        "calibration": "calibration RMSE",
    }
    return named.get(name, "objective")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def searches_label(searches: pd.DataFrame) -> str:
    """Such as "nantes, searches 1, 2"."""
    studies = ", ".join(dict.fromkeys(searches["study"]))
    studies = studies if len(studies) <= 70 else f"{studies[:69]}…"
    numbers = searches["search_id"].tolist()
    if len(numbers) > 6:
        return f"{studies}, {len(numbers)} searches"
    return f"{studies}, search{'es' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def thinned(frame: pd.DataFrame, keep: pd.Series, limit: int) -> pd.DataFrame:
    """The rows to keep, and an evenly spaced sample of the others up to about `limit`."""
    stride = math.ceil(len(frame) / limit)
    return frame if stride <= 1 else frame[keep | (np.arange(len(frame)) % stride == 0)]


@dataclass(frozen=True)
class GapScale:
    """Linear near 0 and logarithmic beyond `unit`: a search starts thousands of points above its
    best and ends on differences of one or two."""

    low: float
    high: float
    unit: float

    @classmethod
    def of(cls, gaps: pd.Series, unit: float | None = None) -> "GapScale":
        finite = gaps[np.isfinite(gaps.astype(float))]
        low, high = float(min([0, *finite.nsmallest(1)])), float(max([0, *finite.nlargest(1)]))
        unit = unit or 10.0 ** (math.floor(math.log10(max(high, -low) or 1)) - 2)
        return cls(low * 1.3 - unit * 0.2, max(high * 1.8, unit), unit)

    def position(self, gap: Any) -> Any:
        """From 0 at the low end to 1 at the high end."""
        low, high, at = (
            np.sign(value) * np.log1p(np.abs(value) / self.unit)
            for value in (self.low, self.high, gap)
        )
        return (at - low) / (high - low)

    def channel(self, field: str, title: str | None, **scale: Any) -> Chart:
        powers = [sign * self.unit * 10.0**power for sign in (-1, 1) for power in range(16)]
        ticks = [tick for tick in sorted([0, *powers]) if self.low <= tick <= self.high]
        if self.position(self.unit) - self.position(0) < 0.055:  # They would crowd out the 0.
            ticks = [tick for tick in ticks if abs(tick) != self.unit]
        domain = {"domain": [self.low, self.high], "nice": False}
        return number(
            field,
            title,
            scale={"type": "symlog", "constant": self.unit, **domain, **scale},
            axis={"values": ticks, "format": ",.12~r", "labelOverlap": "greedy"},
        )


def objective_scale(gaps: pd.Series, objective_name: str) -> GapScale:
    return GapScale.of(gaps, 1.0 if objective_name in ("aic", "bic") else None)
