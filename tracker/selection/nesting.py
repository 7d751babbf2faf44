"""Tests between nested models. Queries use it, so it imports nothing slow."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tracker.arrays import Floats

Term: TypeAlias = tuple[str, int]
"""The hash of a variable's values, and a term's place in that variable."""


@dataclass(frozen=True)
class Estimates:
    """A fitted model, as far as a test needs it."""

    sample: tuple[object, ...]
    """Equal for two models of the same choices, draw and offset."""
    log_likelihood: float
    free: dict[Term, float]
    """In the order of `covariance`."""
    fixed: dict[Term, float]
    robust: bool
    covariance: Floats | None


@dataclass(frozen=True)
class Verdict:
    test: str | None = None
    statistic: float | None = None
    df: int | None = None
    p_value: float | None = None
    reason: str | None = None
    """Why there is no test."""


def chi_squared_tail(statistic: float, df: int) -> float:
    """The finite sum that holds for whole degrees of freedom; importing SciPy costs more."""
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    powers = (df / 2 - term for term in range(1, df // 2 + 1))
    series = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(series + (math.erfc(math.sqrt(half)) if df % 2 else 0.0), 1.0)


def restrictions(smaller: Estimates, larger: Estimates) -> dict[Term, float] | None:
    """The values that turn the larger model into the smaller. None if there are none."""
    unmatched = any(
        smaller.fixed.get(term, 0.0) != larger.fixed.get(term, 0.0)
        for term in {*smaller.fixed, *larger.fixed} - larger.free.keys()
    )
    if unmatched or not smaller.free.keys() <= larger.free.keys():
        return None
    return {term: smaller.fixed.get(term, 0.0) for term in larger.free if term not in smaller.free}


def wald_statistic(larger: Estimates, covariance: Floats, values: dict[Term, float]) -> float:
    places = [place for place, term in enumerate(larger.free) if term in values]
    block = covariance[np.ix_(places, places)]
    # In standard errors, so that the units of the variables do not affect the solution.
    scale = np.sqrt(np.diag(block))
    gaps = np.array([larger.free[term] - value for term, value in values.items()]) / scale
    return float(gaps @ np.linalg.pinv(block / np.outer(scale, scale)) @ gaps)


def nested_test(smaller: Estimates, larger: Estimates) -> Verdict:
    """Likelihood ratio where the likelihood is exact; robust Wald with weights or clusters."""
    if smaller.sample != larger.sample:
        return Verdict(reason="different data")
    values = restrictions(smaller, larger)
    if values is None:
        return Verdict(reason="not nested")
    if not values:
        return Verdict(reason="the same model")
    if larger.covariance is not None:
        test, statistic = "robust Wald", wald_statistic(larger, larger.covariance, values)
    elif larger.robust or smaller.robust:
        return Verdict(reason="the larger model has no robust covariance")
    else:
        test = "likelihood ratio"
        statistic = max(0.0, 2 * (larger.log_likelihood - smaller.log_likelihood))
    return Verdict(test, statistic, len(values), chi_squared_tail(statistic, len(values)))
