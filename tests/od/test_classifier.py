import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support.forests import town
from tracker import DataError, ZoneForest

EXCUSED = {"check_sample_weight_equivalence_on_dense_data"}
"""scikit-learn's own forests fail it too: a bootstrap of repeated rows is another bootstrap."""


@pytest.fixture(scope="module")
def trips():
    survey = town()
    table = pd.DataFrame(survey.features, columns=survey.feature_names)
    table["job"] = table["job"].map({1: "clerk", 2: "nurse", 3: "pupil"})
    table["origin"] = survey.origin
    return table, survey


def fitted(table, survey, trees=10, **settings):
    forest = ZoneForest(trees, max_features=2, random_state=0, **settings)
    return forest.fit(table, survey.destination, survey.weight, survey.group)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@parametrize_with_checks([ZoneForest(5)])
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check is skipped.
    if check.func.__name__ in EXCUSED:
        with pytest.raises(AssertionError, match="not equivalent"):
            check(estimator)
    else:
        check(estimator)


@pytest.mark.parametrize(("split", "leaf"), [(1, 1), (3, 10)])
def test_oob_error_is_within_seed_noise_of_scikit_learns(split, leaf):
    survey = town(500)
    X = np.column_stack([np.nan_to_num(survey.features, nan=-1), survey.origin])
    settings = {"n_estimators": 30, "max_features": split, "min_samples_leaf": leaf}
    ours, theirs = (
        np.array(
            [
                kind(random_state=seed, **settings, **extra).fit(X, survey.destination).oob_score_
                for seed in range(6)
            ]
        )
        for kind, extra in [(ZoneForest, {}), (RandomForestClassifier, {"oob_score": True})]
    )
    noise = np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 6)
    assert abs(ours.mean() - theirs.mean()) < 3 * noise < 0.02


def test_threads_change_nothing():
    survey = town(2500, zones=900)
    one, three = (fitted(survey.features, survey, 5, n_jobs=jobs) for jobs in (1, 3))
    np.testing.assert_array_equal(one.oob_curve_, three.oob_curve_)
    np.testing.assert_array_equal(*(each.predict_proba(survey.features) for each in (one, three)))


def test_the_test_curve_is_the_weighted_error_of_each_smaller_forest(trips):
    table, survey = trips
    known, new = slice(800), slice(800, None)
    y, weight = survey.destination.copy(), survey.weight
    y[-5:] = 99
    forests = [
        ZoneForest(trees, min_samples_leaf=9, random_state=0).fit(
            table[known], y[known], weight[known], eval_set=(table[new], y[new], weight[new])
        )
        for trees in (1, 2, 3)
    ]
    errors = [1 - forest.score(table[new], y[new], weight[new]) for forest in forests]
    np.testing.assert_allclose(forests[-1].test_curve_, errors)


def test_groups_stop_a_forest_from_recognising_its_rows():
    person = np.repeat(np.arange(200), 6)
    y = np.random.default_rng(0).integers(20, size=200)[person]
    forest = ZoneForest(20, random_state=0)
    assert forest.fit(person[:, None], y).oob_curve_[-1] < 0.05
    assert forest.fit(person[:, None], y, groups=person.astype(str)).oob_curve_[-1] > 0.85


def test_categories_are_ordered_without_the_rows_that_are_out_of_bag():
    y = np.random.default_rng(0).integers(2, size=1000)
    forest = ZoneForest(20, categorical_features=[0], random_state=0)
    assert forest.fit(np.arange(1000)[:, None], y).oob_curve_[-1] > 0.42


def test_renaming_categories_zones_and_groups_changes_nothing(trips):
    table, survey = trips
    names = np.random.default_rng(0).permutation(list("abcdefghijkl"))
    renamed = table.assign(job=table["job"].str[::-1], origin=names[survey.origin])
    before = fitted(table, survey, zone_features=["origin"])
    after = ZoneForest(**before.get_params())
    after.fit(renamed, names[survey.destination], survey.weight, -survey.group)
    np.testing.assert_array_equal(before.oob_curve_, after.oob_curve_)
    np.testing.assert_allclose(
        before.predict_proba(table)[:, np.argsort(names)], after.predict_proba(renamed)
    )


@pytest.mark.parametrize("dtype", ["category", object, "string"])
def test_text_may_come_in_any_type(trips, dtype):
    table, survey = trips
    expected = fitted(table, survey).oob_curve_
    np.testing.assert_array_equal(fitted(table.astype({"job": dtype}), survey).oob_curve_, expected)
    np.testing.assert_array_equal(fitted(table.to_numpy().tolist(), survey).oob_curve_, expected)


@pytest.mark.parametrize("column", [[0, 1, None], ["a", "b", None], [True, False, None]])
def test_a_blank_is_a_value_of_its_own(column):
    X = pd.DataFrame({"x": pd.array(column * 30)})
    forest = ZoneForest(5, random_state=0).fit(X, ["p", "q", "blank"] * 30)
    assert forest.predict(X[:3]).tolist() == ["p", "q", "blank"]


def test_an_unseen_category_still_gets_probabilities(trips):
    table, survey = trips
    probabilities = fitted(table, survey).predict_proba(table.assign(job="diver"))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_an_unseen_zone_is_predicted_like_its_neighbours():
    places = {"west": (0, 0), "east": (9, 0), "new": (8, 0)}
    forest = ZoneForest(5, zone_features=["home"], coordinates=places, random_state=0)
    forest.fit(pd.DataFrame({"home": ["west", "east"] * 20}), ["w", "e"] * 20)
    assert forest.predict(pd.DataFrame({"home": ["new"]})).tolist() == ["e"]
    with pytest.raises(DataError, match="'home' holds the zone 'moon'"):
        forest.predict(pd.DataFrame({"home": ["moon"]}))


def test_both_coordinates_of_a_zone_are_tried_as_one_feature():
    random = np.random.default_rng(0)
    places = pd.DataFrame(random.random((300, 2)))
    north = (places[1] > 0.5).to_numpy()
    forest = ZoneForest(10, max_features=1, min_samples_leaf=60, random_state=0)
    forest.set_params(zone_features=[0], coordinates=places).fit(np.arange(300)[:, None], north)
    assert set(forest.predict_proba([[places[1].idxmax()]])[0]) == {0, 1}
    assert forest.feature_importances_.shape == (1,)


def test_weights_set_the_shares_whatever_their_scale():
    X, y = np.zeros((3000, 1)), np.arange(3000) % 3
    for scale in 1e-200, 1, 1e200:
        forest = ZoneForest(20, random_state=0).fit(X, y, scale * np.array([0.25, 0.75, 0])[y])
        np.testing.assert_allclose(forest.predict_proba(X[:1]), [[0.25, 0.75, 0]], atol=0.01)
        assert forest.oob_curve_[-1] == pytest.approx(0.25)


def test_importance_finds_the_feature_that_matters_and_follows_a_refit():
    X = np.random.default_rng(0).integers(4, size=(600, 3))
    forest = ZoneForest(10, max_features=None, random_state=0)
    for column in 0, 2:
        importances = forest.fit(X, X[:, column]).feature_importances_
        np.testing.assert_allclose(importances, 0.75 * np.eye(3)[column], atol=0.03)


def test_one_group_is_never_out_of_bag():
    forest = ZoneForest(3).fit([[0], [1]], [0, 1], groups=[7, 7])
    assert np.isnan(forest.oob_curve_).all()
    assert forest.predict([[0], [1]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("settings", "arguments", "error", "message"),
    [
        ({"n_estimators": 0}, {}, ValueError, "n_estimators"),
        ({"min_samples_leaf": 0}, {}, ValueError, "min_samples_leaf"),
        ({"max_features": 1.5}, {}, ValueError, "max_features"),
        ({"max_features": "all"}, {}, ValueError, "max_features"),
        ({"zone_features": ["home"]}, {}, DataError, "'home', which is no column"),
        ({"coordinates": pd.DataFrame([[0, 0], [1, 1]], index=[4, 4])}, {}, DataError, "twice"),
        ({}, {"groups": [1, None]}, DataError, "blank at position 1"),
        ({}, {"groups": [1]}, ValueError, "inconsistent"),
        ({}, {"sample_weight": [1, -1]}, ValueError, "Negative"),
    ],
)
def test_mistakes_are_named(settings, arguments, error, message):
    with pytest.raises(error, match=message):
        ZoneForest(**settings).fit([[0], [1]], [0, 1], **arguments)
