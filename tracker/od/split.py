"""Random parts of a survey that keep each household whole."""

import numpy as np

from tracker.arrays import Ints
from tracker.data.survey import Survey
from tracker.errors import DataError


def split_households(survey: Survey, test_share: float, seed: int) -> tuple[Survey, Survey]:
    """The training and the test trips; each side has at least one household."""
    ranks = _shuffled_households(survey, np.random.default_rng(seed))
    households = int(ranks.max(initial=-1)) + 1
    if households < 2:
        raise DataError(
            "The trips come from fewer than two households, so none can be held out. "
            "Check `household_id` and `where` in [data]."
        )
    held_out = ranks < min(max(round(test_share * households), 1), households - 1)
    return survey.take(~held_out), survey.take(held_out)


def deal_households(survey: Survey, parts: int, rng: np.random.Generator) -> Ints:
    """Each trip's part, from 0. The parts' numbers of households differ by one at most."""
    return _shuffled_households(survey, rng) % parts


def _shuffled_households(survey: Survey, rng: np.random.Generator) -> Ints:
    households, position = np.unique(survey.group, return_inverse=True)
    return rng.permutation(len(households))[position]
