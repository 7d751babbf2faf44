import numpy as np
import pytest

from tracker.errors import DataError
from tracker.od.balance import balance_matrix

LABELS = ("north", "007", "south")


def totals(values):
    return None if values is None else np.array(values, dtype=float)


def test_two_zones_by_hand():
    # Balancing keeps the odds ratio of 4; with every total 3, x² / (3 - x)² = 4 gives x = 2.
    ends = totals([3, 3])
    balanced = balance_matrix(np.array([[4.0, 1.0], [1.0, 1.0]]), ends, ends, LABELS)

    np.testing.assert_allclose(balanced, [[2, 1], [1, 2]])


@pytest.mark.parametrize("seed", range(3))
def test_totals_are_met_and_empty_cells_stay_empty(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.lognormal(0, 3, (40, 40)) * (rng.random((40, 40)) < 0.3)
    other = rng.lognormal(8, 2, matrix.shape) * (matrix > 0)
    other[3] = other[:, 5] = 0
    balanced = balance_matrix(matrix, other.sum(axis=1), other.sum(axis=0), [""] * 40)

    for axis in (0, 1):
        np.testing.assert_allclose(balanced.sum(axis), other.sum(axis), rtol=1e-11)
    assert not balanced[matrix == 0].any()


def test_one_side_alone():
    matrix, ends = np.array([[1.0, 3.0], [2.0, 2.0]]), totals([6, 10])

    np.testing.assert_allclose(balance_matrix(matrix, ends, None, LABELS), [[1.5, 4.5], [5, 5]])
    np.testing.assert_allclose(balance_matrix(matrix, None, ends, LABELS), [[2, 6], [4, 4]])


@pytest.mark.parametrize(
    ("origins", "destinations", "message"),
    [
        ([1, 1, 0], [1, 2, 0], "origin totals sum to 2 and the destination totals to 3"),
        ([1, np.nan, -1], None, "origin totals of zones 007, south are blank"),
        ([1, 1, 1], [2, 1, 0], "origin totals of zone south cannot be met"),
        (None, [1, 1, 1], "destination totals of zone south cannot be met"),
        ([5, 1, 0], [2, 4, 0], "5 trips must leave zone north.* to zone north, where 2 must"),
        (None, None, "needs origin totals"),
    ],
)
def test_impossible_totals_are_named(origins, destinations, message):
    matrix = np.array([[1.0, 0, 0], [1, 1, 0], [0, 0, 0]])
    with pytest.raises(DataError, match=message):
        balance_matrix(matrix, totals(origins), totals(destinations), LABELS)
