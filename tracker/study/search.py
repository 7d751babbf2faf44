"""The `[variables]` and `[search]` sections of a selection study."""

from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, PositiveInt, model_validator

from tracker.study.base import Settings

Share = Annotated[float, Field(gt=0, lt=1)]
Level = Annotated[float, Field(gt=0, le=1)]


class VariableSettings(Settings):
    """A candidate: a bare expression, or a table with its constraints."""

    expr: str
    sign: Literal["+", "-"] | None = None
    requires: tuple[str, ...] = ()
    fixed: FiniteFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_bare_expression(cls, value: Any) -> Any:
        return {"expr": value} if isinstance(value, str) else value


class Replications(Settings):
    """The first paper's estimation on samples of households and of alternatives."""

    households: Level = 1.0
    alternatives: Annotated[int, Field(ge=2)] | None = None
    first: PositiveInt = 2
    more: Annotated[int, Field(ge=0)] = 10


class SearchSettings(Settings):
    """How to search. `docs/studies.md` explains each key."""

    method: Literal["ils", "paper", "exhaustive", "lasso", "elastic_net"] = "ils"
    objective: str = "aic"
    starts: PositiveInt | Annotated[tuple[tuple[str, ...], ...], Field(min_length=1)] = 10
    start_from: str | None = None
    max_p: Level = 0.05
    start_max_p: Level = 0.10
    perturbations: Annotated[int, Field(ge=0)] = 3
    always: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    exclusive: tuple[tuple[str, ...], ...] = ()
    max_variables: Annotated[int, Field(ge=0)] | None = None
    holdout: Share = 0.25
    confirmation: Share | None = None
    resamples: Annotated[int, Field(ge=0)] = 0
    replications: Replications | None = None
    elasticities: bool = False
    l1_ratio: Level = 0.5
    path_length: Annotated[int, Field(ge=2)] = 100

    @property
    def holdout_share(self) -> float:
        """The share of cases set aside for the objective."""
        return self.holdout if self.objective == "holdout" else 0.0
