"""What a search over variables records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tracker.arrays import Floats

Selection: TypeAlias = tuple[str, ...]
"""Variable names, sorted."""

VariableKind = Literal["zone", "household", "pair"]
FitStatus = Literal["ok", "collinear", "separated", "not_converged", "objective_failed"]
Move = Literal["start", "add", "remove", "swap", "prune", "perturb", "path", "branch"]

CONFIRMATION_DRAW = -1
"""The draw of the winner's refit on the untouched confirmation sample."""


def names_in(joined: str | None) -> Selection:
    """From names joined by commas, as a selection is stored."""
    return tuple(joined.split(",")) if joined else ()


@dataclass(frozen=True)
class Candidate:
    """A variable on offer in a search."""

    variable: str
    expression: str
    kind: VariableKind
    values_hash: str
    terms: Mapping[str, str]
    """Each term's resolved expression, by term name."""
    forced: Literal["in", "out"] | None = None


@dataclass(frozen=True)
class Coefficient:
    """A term's estimate. One fixed at a value has no standard error and no p-values."""

    variable: str
    term: str
    estimate: float
    std_error: float | None
    p_value: float | None
    variable_p_value: float | None
    """The joint test of all the variable's terms, which the gates use."""


@dataclass(frozen=True)
class Fit:
    """One estimated selection. Figures are None where the estimation failed."""

    variables: Selection
    status: FitStatus
    n_parameters: int
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    rho_squared: float | None = None
    max_p: float | None = None
    coefficients: tuple[Coefficient, ...] = ()
    robust_covariance: Floats | None = field(default=None, compare=False)
    """Of the estimated coefficients, in their order; only for weighted or clustered fits."""
    at_fault: Selection = ()
    reason: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """A fit with its objective and its standing under the search's rules: one run."""

    run_id: str
    draw: int
    fit: Fit
    fit_key: str
    objective: float | None
    rejection: str | None
    """Why it cannot be an optimum: a failed fit, a gate or a constraint. None if admissible."""
    reused_from: str | None = None


@dataclass(frozen=True)
class Step:
    """A tested move. It is accepted if it lies on the path to the start's optimum."""

    draw: int
    start: int
    step: int
    run_id: str
    move: Move
    variable: str | None
    """What entered or left; several names are comma-joined."""
    replaced: str | None
    """What left in a swap or a perturbation."""
    accepted: bool
    objective: float | None
    best_objective: float | None
    """The best admissible objective that the start had settled on after this step."""


@dataclass(frozen=True)
class Optimum:
    """Where a start ended."""

    draw: int
    start: int
    run_id: str
    variables: Selection
    objective: float
    start_variables: Selection


@dataclass(frozen=True)
class Presence:
    """How a candidate fared in a search."""

    variable: str
    q: float
    inclusion: float | None
    """The share of resamples whose best selection holds it."""
    drop_cost: float | None
    """The rise in the objective when it alone leaves the best selection."""


@dataclass(frozen=True)
class Correlation:
    """How alike two candidates are within choice sets, at the best selection's probabilities."""

    variable: str
    other: str
    correlation: float


@dataclass(frozen=True)
class Elasticity:
    """The mean % change in an alternative's probability when its own attribute rises by 1%."""

    run_id: str
    attribute: str
    elasticity: float
