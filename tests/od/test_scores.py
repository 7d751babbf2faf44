from math import log, sqrt

import numpy as np
import pytest

from tests.support.travel import listed_survey
from tracker.od.scores import score_matrices


def test_scores_by_hand():
    # Held-out shares are [[0.5, 0.25], [0.25, 0]]; estimated ones [[0.4, 0.4], [0, 0.2]].
    test = listed_survey([0, 0, 1], [0, 1, 0], 2, weight=[1, 0.5, 0.5], distance=[[1, 5], [7, 2]])
    scores = score_matrices({"survey": np.array([[[40.0, 40], [0, 20]]])}, test, seed=0)
    (score,) = scores.overall

    assert score.log_loss == pytest.approx(-0.75 * log(0.3996 + 0.00025) - 0.25 * log(0.00025))
    assert score.srmse == pytest.approx(sqrt((0.1**2 + 0.15**2 + 0.25**2 + 0.2**2) / 4) / 0.25)
    assert score.cpc == pytest.approx(0.65)
    assert score.empty_cell_share == pytest.approx(0.25)
    assert score.mean_distance == pytest.approx(2.8)
    assert score.intrazonal_share == pytest.approx(0.6)
    assert scores.held_out_mean_distance == pytest.approx(3.5)
    assert scores.held_out_intrazonal_share == pytest.approx(0.5)
    assert scores.by_segment == ()

    lengths = scores.trip_lengths
    for shares, trips in (
        (lengths.held_out, [1, 1, 5, 7]),
        (lengths.estimated["survey"], [1, 1, 5, 5, 2]),
    ):
        np.testing.assert_allclose(shares, np.histogram(trips, lengths.edges)[0] / len(trips))


def test_intervals_are_paired_and_resample_whole_households():
    origin = np.random.default_rng(0).integers(2, size=400)
    estimates = {"survey": np.array([[[3.0, 0], [1, 0]]]), "pooled": np.array([[[1.0, 0], [1, 0]]])}
    # Each household makes its trip five times, which must not narrow the interval.
    test = listed_survey(origin.repeat(5), [0] * 2000, 2, group=np.arange(400).repeat(5))
    survey, pooled = score_matrices(estimates, test, seed=0).overall

    gaps = np.where(origin == 0, log(0.5 / 0.75), log(0.5 / 0.25))
    margin = 1.96 * gaps.std() / sqrt(400)
    difference = survey.log_loss_difference
    assert difference.value == pytest.approx(survey.log_loss - pooled.log_loss)
    assert difference.low == pytest.approx(gaps.mean() - margin, abs=margin / 8)
    assert difference.high == pytest.approx(gaps.mean() + margin, abs=margin / 8)
    assert pooled.log_loss_difference.low == pooled.log_loss_difference.high == 0
    srmse = survey.srmse_difference
    assert 0 < srmse.low < survey.srmse - pooled.srmse < srmse.high


def test_a_segment_missing_from_either_side_has_no_score():
    test = listed_survey([0, 1], [0, 1], 2, segment=[0, 2])
    estimate = np.stack([np.eye(2), np.eye(2), np.zeros((2, 2))])
    scores = score_matrices({"pooled": estimate}, test, seed=0)

    assert [(score.segment, score.test_trips, score.cpc) for score in scores.by_segment] == [
        ("s0", 1, 0.5),
        ("s1", 0, None),
        ("s2", 1, None),
    ]
    assert scores.overall[0].cpc == 1
    assert scores.overall[0].mean_distance is scores.trip_lengths is None
