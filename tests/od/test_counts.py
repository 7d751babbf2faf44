import numpy as np
import pytest

from tracker.od.counts import CountFit, compare_count, crossing_trips


def test_cordons_and_screenlines_by_hand():
    matrix = np.arange(1.0, 10).reshape(3, 3)
    first, _, last = np.eye(3, dtype=bool)

    assert crossing_trips(matrix, first, direction="out") == 2 + 3
    assert crossing_trips(matrix, first, direction="in") == 4 + 7
    assert crossing_trips(matrix, first) == 16
    assert crossing_trips(matrix, first, last) == 3 + 7


def test_geh_is_of_hourly_vehicles():
    # 125 vehicles against 75: sqrt(2 · 50² / 200) = 5.
    assert compare_count(150, 75, occupancy=1.2) == CountFit(125, 75, 125 / 75, 5)
    assert compare_count(1250, 750, hours=10).geh == pytest.approx(5)
    assert compare_count(0, 0) == CountFit(0, 0, None, 0)
