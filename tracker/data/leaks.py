"""Warnings of inputs that were computed from the very choices they are meant to explain.

A true attribute of a zone differs from what its choosers add up to by sampling noise. One that
agrees far more closely than that noise allows was made from them.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from tracker.arrays import Flags, Floats, Ints
from tracker.data.cases import Form
from tracker.data.expressions.evaluate import TableEvaluator
from tracker.data.expressions.nodes import (
    CHOICES,
    HOUSEHOLDS,
    ZONES,
    Column,
    Node,
    text_factors,
    walk,
    write,
)
from tracker.data.location import Location
from tracker.data.variables import subject_of

NOISE_SHARE = 0.02
"""The share of the expected squared sampling error below which agreement is no accident."""
FEWEST_ZONES = 8
ZONES_COMPARED = 60


def check_leaks(form: Form, variables: Mapping[str, Node]) -> None:
    choice = form.table.find(form.study.data.choice)
    for name, node in variables.items():
        columns = (part for part in walk(node) if isinstance(part, Column))
        if any(part.table in (HOUSEHOLDS, CHOICES) and part.name == choice for part in columns):
            message = f"It uses {choice}, the choice itself, which gives away the answer."
            form.problems.warning(subject_of(name), f"{message} Remove it.")
    if isinstance(form, Location) and (homes := form.places()) is not None:
        _check_zones(form, homes, variables)


def _check_zones(form: Location, homes: Ints, variables: Mapping[str, Node]) -> None:
    choosers, housed = form.kept & (homes >= 0), homes >= 0
    weightings = [np.ones(len(homes)), *([] if form.weights is None else [form.weights])]
    n_zones = int(form.available.sum())
    totals = [_Totals(homes[choosers], weights[choosers], n_zones) for weights in weightings]
    # A mean over the whole table holds the choosers too.
    groups = [choosers] if (choosers == housed).all() else [choosers, housed]
    means = [_Means(form, homes, rows, weights) for rows in groups for weights in weightings]

    if form.sizes is not None and any(total.match(form.sizes[form.available]) for total in totals):
        form.problems.warning(
            "data.size",
            f"{form.study.data.size} follows the choosers' own totals per zone, which leaves zone "
            "variables nothing to explain. Use a measure of supply, such as dwellings.",
        )
    for name, node in variables.items():
        attributes = _household_attributes(node)
        for column in _number_columns(node, ZONES):
            values = form.geography.table.numbers(column.name)[form.available]
            found = f"{write(column)} appears to be computed from the choosers themselves"
            if any(total.match(values) for total in totals):
                message = f"{found}: it follows their totals per zone. Use an earlier source."
                form.problems.warning(subject_of(name), message)
            for attribute in attributes:
                if any(mean.match(attribute, values) for mean in means):
                    form.problems.warning(
                        subject_of(name),
                        f"{found}: it follows their mean of {write(attribute)} per zone, and so "
                        "predicts their choice even if it means nothing. Use "
                        f"zone_mean({write(attribute)}), which leaves the chooser out.",
                    )
                    break


def _number_columns(node: Node, table: str) -> list[Column]:
    columns = (part for part in walk(node) if isinstance(part, Column))
    return list(dict.fromkeys(c for c in columns if c.table == table and not c.as_labels))


def _household_attributes(node: Node) -> list[Node]:
    """The numbers in a variable that describe the household alone, the widest first."""
    parts = (part for part in walk(node) if part.tables == {HOUSEHOLDS})
    return list(dict.fromkeys(part for part in parts if not text_factors(part)))


class _Totals:
    def __init__(self, homes: Ints, weights: Floats, n_zones: int) -> None:
        self._totals = np.bincount(homes, weights, n_zones)
        self._noise = NOISE_SHARE * float(weights @ weights)

    def match(self, values: Floats) -> bool:
        """Whether the values are in proportion to the totals."""
        usable = np.isfinite(values).all() and values.sum() > 0 and np.ptp(values) > 0
        if not usable or np.count_nonzero(self._totals) < FEWEST_ZONES:
            return False
        errors = self._totals - values * (self._totals.sum() / values.sum())
        return bool(errors @ errors < self._noise)


class _Means:
    """Household attributes' means in a spread of zones; a few zones tell as well as all."""

    def __init__(self, form: Location, homes: Ints, rows: Flags, weights: Floats) -> None:
        rows = rows & np.isfinite(weights) & (weights > 0)
        occupied = np.flatnonzero(np.bincount(homes[rows]))
        self._zones = occupied[:: max(1, len(occupied) // ZONES_COMPARED)]
        self._rows = np.flatnonzero(rows & np.isin(homes, self._zones))
        self._places = np.searchsorted(self._zones, homes[self._rows])
        self._weights = weights[self._rows]
        self._evaluator = TableEvaluator(form.table.take(self._rows))
        self._moments = cache(self._compute_moments)

    def _compute_moments(self, attribute: Node) -> tuple[Floats, Floats, float]:
        """Each zone's mean, its effective number of households, and the variance within zones."""
        values = self._evaluator.number_rows(attribute)
        known = np.isfinite(values)
        values, weights, places = values[known], self._weights[known], self._places[known]
        total, squares, weighted = (
            np.bincount(places, part, len(self._zones))
            for part in (weights, weights**2, weights * values)
        )
        means = weighted / total
        variance = weights @ (values - means[places]) ** 2 / weights.sum()
        return means, total**2 / squares, float(variance)

    def match(self, attribute: Node, values: Floats) -> bool:
        """Whether the zones' values are a straight-line function of the attribute's means."""
        with np.errstate(all="ignore"):
            means, counts, variance = self._moments(attribute)
            values = values[self._zones]
            known = np.isfinite(means + values)
            if known.sum() < FEWEST_ZONES:
                return False
            counts = counts[known]
            x, y = (part - counts @ part / counts.sum() for part in (values[known], means[known]))
            explained = (counts @ (x * y)) ** 2 / (counts @ x**2)
            residual = counts @ y**2 - explained
        return bool(residual < min(NOISE_SHARE * variance * (len(x) - 2), explained))
