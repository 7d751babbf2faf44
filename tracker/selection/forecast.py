"""What the gradient and information of all candidates, at one fit, say of its neighbours."""

import numpy as np

from tracker.arrays import Floats, Ints
from tracker.records.selection import Correlation, Selection
from tracker.selection.asks import Forecast
from tracker.selection.likelihood import Layout, Moments, columns_of

_SWAPS = 64
_REDUNDANT = 1e-9
_ALIKE = 0.5


def standardise(information: Floats) -> tuple[Floats, Floats]:
    spread = np.sqrt(np.maximum(information.diagonal(), 0))
    spread[spread == 0] = 1
    return information / np.outer(spread, spread), spread


def forecast_moves(
    layout: Layout,
    present: Selection,
    absent: Selection,
    at: Floats,
    moments: Moments,
    penalty: float,
) -> Forecast:
    """Score statistics for additions, Wald statistics for removals, and both for swaps.

    A variable's terms are treated one by one and summed, which is close enough to order moves.
    """
    inside, outside = columns_of(layout, present), columns_of(layout, absent)
    correlation, spread = standardise(moments.information)
    estimates, scores = (at * spread)[inside], (moments.gradient / spread)[outside]
    covariance = np.linalg.pinv(correlation[inside][:, inside], hermitian=True)
    across = correlation[inside][:, outside]
    loadings = covariance @ across
    unexplained = correlation.diagonal()[outside] - (across * loadings).sum(axis=0)
    variances = np.maximum(covariance.diagonal(), _REDUNDANT)

    def gain(score: Floats, information: Floats) -> Floats:
        return np.where(information > _REDUNDANT, score**2 / np.maximum(information, _REDUNDANT), 0)

    leaving, entering = _membership(layout, present), _membership(layout, absent)
    removals = leaving @ (estimates**2 / variances - penalty)
    additions = entering @ (penalty - gain(scores, unexplained))
    after_removal = gain(
        scores + leaving @ (loadings * (estimates / variances)[:, None]),
        unexplained + leaving @ (loadings**2 / variances[:, None]),
    )
    swaps = np.round(removals[:, None] + (penalty - after_removal) @ entering.T, 4)
    best = np.argsort(swaps, axis=None, kind="stable")[:_SWAPS]
    return Forecast(
        dict(zip(present + absent, [*removals.tolist(), *additions.tolist()], strict=True)),
        [
            (float(swaps[out, into]), absent[into], present[out])
            for out, into in (divmod(cell, len(absent)) for cell in best.tolist())
        ],
    )


def _membership(layout: Layout, names: Selection) -> Floats:
    """Shape (variables, their columns): 1 where the column is the variable's."""
    counts = np.array([len(layout[name]) for name in names], np.int64)
    return np.repeat(np.eye(len(names)), counts, axis=1)


def warm_start(at: Floats, free: Ints, dropped: Ints, information: Floats, pull: Floats) -> Floats:
    """The top of the quadratic model around `at`, with the `dropped` coefficients held at 0.

    This is the neighbour's first Newton step, taken without a pass over the data.
    """
    correlation, spread = standardise(information[free][:, free])
    pull = pull[free] + information[free][:, dropped] @ at[dropped]
    correlation.flat[:: len(free) + 1] += _REDUNDANT
    guess = at.copy()
    guess[free] += np.linalg.solve(correlation, pull / spread) / spread
    return guess


def correlations(layout: Layout, information: Floats) -> list[Correlation]:
    """Each pair of alike variables, both ways round, by their most alike terms."""
    correlation, _ = standardise(information)
    owners = [name for name, columns in layout.items() for _ in columns]
    strongest: dict[tuple[str, str], float] = {}
    for column, other in np.argwhere(np.abs(correlation) >= _ALIKE).tolist():
        pair, value = (owners[column], owners[other]), float(correlation[column, other])
        if pair[0] != pair[1] and abs(value) > abs(strongest.get(pair, 0)):
            strongest[pair] = max(-1.0, min(value, 1.0))
    return [Correlation(*pair, value) for pair, value in strongest.items()]
