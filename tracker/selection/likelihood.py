"""The logit's log-likelihood and its derivatives, whatever the layout of the data.

    LL(β) = Σ_i w_i (u_i,chosen − log Σ_j exp u_ij),   u_ij = offset_j + x_ij · β
    gradient = Σ_i w_i (x_i,chosen − x̄_i),             x̄_i = Σ_j P_ij x_ij
    information = Σ_i w_i (Σ_j P_ij x_ij x_ij' − x̄_i x̄_i')

A *column* is a term's place among all the candidates' terms.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from tracker.arrays import Floats, Ints
from tracker.data.design import Choices

Layout = Mapping[str, range]
"""Each variable's columns."""


def lay_out(choices: Choices) -> Layout:
    ends = accumulate(len(variable.terms) for variable in choices.variables)
    return {
        variable.name: range(end - len(variable.terms), end)
        for variable, end in zip(choices.variables, ends, strict=True)
    }


def columns_of(layout: Layout, names: Iterable[str]) -> Ints:
    return np.array([column for name in names for column in layout[name]], np.int64)


@dataclass(frozen=True)
class Moments:
    """The log-likelihood and its derivatives at one point."""

    log_likelihood: float
    gradient: Floats
    information: Floats
    means: Floats | None = None
    """x̄ per row of the surface; kept only when sandwich errors need it."""

    def part(self, kept: Ints) -> "Moments":
        """With the coefficients of all but the `kept` columns held where they are."""
        information = self.information[kept][:, kept]
        return Moments(self.log_likelihood, self.gradient[kept], information, self.means)


@dataclass(frozen=True)
class Tally:
    """What a pass adds up."""

    derivatives: bool
    second: Floats
    """Σ w P x x', with each pair of columns on one side of the diagonal only."""
    totals: Floats
    """Σ w P, per zone or, in long form, per row."""


class Likelihood(ABC):
    """One sample of cases, prepared once for any number of fits."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.terms = choices.terms
        self.layout = lay_out(choices)
        given = choices.case_weights
        self.weight_scale = float(given.sum() / (given @ given))
        self.weights: Floats = given * self.weight_scale
        self.effective_cases = float(self.weights.sum())
        self.robust = choices.weights is not None or choices.clusters is not None
        # Σ w x and Σ w offset over the chosen alternatives; a layout fills them in.
        self.observed: Floats = np.zeros(len(self.terms))
        self.observed_offset = 0.0

    @cached_property
    def whole(self) -> "Surface":
        """The surface over every column."""
        return self.surface(np.arange(len(self.terms)))

    @cached_property
    def null(self) -> Moments:
        """The moments of every column when all coefficients are 0."""
        return self.whole.moments(np.zeros(len(self.terms)))

    @abstractmethod
    def surface(self, columns: Ints) -> "Surface":
        """The log-likelihood as a function of these columns' coefficients."""

    @abstractmethod
    def chosen_values(self, columns: Ints) -> Floats | float:
        """x_i,chosen, shape (cases, columns), from the origin that `Moments.means` uses."""

    @abstractmethod
    def per_alternative(self, totals: Floats) -> Floats:
        """Sum a tally's totals by alternative."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly the memory held."""


class Surface(ABC):
    """The log-likelihood over some columns. Cases that they cannot tell apart share a row."""

    def __init__(self, likelihood: Likelihood, columns: Ints, n_totals: int) -> None:
        self.likelihood = likelihood
        self.columns = columns
        self._n_totals = n_totals

    @abstractmethod
    def _sweep(self, coefficients: Floats, tally: Tally) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield the weights, log-sums and means of successive blocks of rows."""

    @abstractmethod
    def _case_rows(self) -> Ints | slice:
        """The row of each case."""

    def _tally(self, *, derivatives: bool) -> Tally:
        size = len(self.columns)
        return Tally(derivatives, np.zeros((size, size)), np.zeros(self._n_totals))

    def _chosen_utility(self, coefficients: Floats) -> float:
        likelihood = self.likelihood
        return likelihood.observed_offset + float(likelihood.observed[self.columns] @ coefficients)

    def moments(self, coefficients: Floats, *, keep_means: bool = False) -> Moments:
        tally = self._tally(derivatives=True)
        log_likelihood = self._chosen_utility(coefficients)
        gradient = self.likelihood.observed[self.columns]
        squared_means = np.zeros_like(tally.second)
        kept = []
        for weights, log_sums, means in self._sweep(coefficients, tally):
            log_likelihood -= float(weights @ log_sums)
            gradient -= weights @ means
            rooted = means * np.sqrt(weights)[:, None]
            squared_means += rooted.T @ rooted
            if keep_means:
                kept.append(means)
        information = tally.second + tally.second.T - squared_means
        information.flat[:: len(gradient) + 1] -= tally.second.diagonal()
        return Moments(log_likelihood, gradient, information, np.vstack(kept) if kept else None)

    def predict(self, coefficients: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and the expected choosers per alternative in the given weights."""
        tally = self._tally(derivatives=False)
        log_sum = sum(float(w @ log_sums) for w, log_sums, _ in self._sweep(coefficients, tally))
        expected = self.likelihood.per_alternative(tally.totals) / self.likelihood.weight_scale
        return self._chosen_utility(coefficients) - log_sum, expected

    def score_products(self, means: Floats) -> Floats:
        """The filling of the sandwich: Σ s s' over the weighted scores of cases or clusters."""
        likelihood = self.likelihood
        scores = likelihood.chosen_values(self.columns) - means[self._case_rows()]
        scores *= likelihood.weights[:, None]
        if likelihood.choices.clusters is None:
            return scores.T @ scores
        labels, clusters = np.unique(likelihood.choices.clusters, return_inverse=True)
        summed = np.zeros((len(labels), len(self.columns)))
        np.add.at(summed, clusters, scores)
        return summed.T @ summed * (len(labels) / max(len(labels) - 1, 1))
