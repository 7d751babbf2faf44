import numpy as np
import pytest

from tracker.errors import DataError
from tracker.od.forest.coding import MAX_BINS, distinct_rows, encode, learn_columns


def coded(kind, seen, values, coordinates=None):
    columns = learn_columns(np.array(seen, float)[:, None], [kind], coordinates)
    return encode(columns, np.array(values, float)[:, None]).T.tolist()


def test_numbers_are_cut_midway_and_a_blank_is_a_value_of_its_own():
    values = [np.nan, -1e300, 1.9, 2.1, 50]
    assert coded("number", [3, 1, np.nan, 10], values) == [[0, 1, 1, 2, 3]]


def test_neighbouring_floats_stay_apart():
    values = [1.0, np.nextafter(1, 2)]
    assert coded("number", values, values) == [[1, 2]]


def test_many_values_share_even_bins():
    values = np.exp(np.linspace(0, 30, 10 * MAX_BINS))
    assert set(np.bincount(coded("number", values, values)[0])[1:]) == {10}


def test_categories_are_numbered_as_they_appear_and_unseen_ones_are_zero():
    assert coded("category", [5, np.nan, 2], [2, 5, np.nan, 3, 99]) == [[3, 1, 2, 0, 0]]


def test_a_zone_is_its_coordinates_even_if_no_training_row_has_it():
    coordinates = np.array([(0, 9), (10, 0), (9, 8.0)])
    assert coded("zone", [0, 1], [0, 1, 2, np.nan], coordinates) == [[1, 2, 2, 0], [2, 1, 2, 0]]


def test_an_id_is_refused_as_a_category():
    with pytest.raises(DataError, match="70,000 categories"):
        coded("category", range(70_000), [0])


def test_distinct_rows_survive_keys_that_overflow():
    table = np.random.default_rng(0).integers(60_000, size=(50, 12))[np.arange(200) % 50]
    first, position = distinct_rows(table.T)
    np.testing.assert_array_equal(table[first], np.unique(table, axis=0))
    np.testing.assert_array_equal(table[first][position], table)
