"""What a record may turn into. A module registers its records with `to_rows`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import Executable, Table

from tracker.records.search import SearchHeader


@dataclass(frozen=True)
class Context:
    """The search that a record belongs to."""

    search_id: int
    run_id: str
    header: SearchHeader


@dataclass(slots=True)
class Run:
    """An MLflow run under the search. Keys are ours: users' names go only in values."""

    run_id: str
    name: str
    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    """Those that are None are left out."""
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Stepped metrics."""
    first_step: int = 0
    tags: Mapping[str, str] = field(default_factory=dict)
    failed: bool = False
    prominent: bool = True
    """Shown beside its search in the UI, rather than among the candidates."""


class Insert(NamedTuple):
    """Rows of plain Python values, in the order of the table's columns."""

    table: Table
    rows: Sequence[tuple[Any, ...]]


class Promotion(NamedTuple):
    """Makes a candidate prominent, with `label` before its name."""

    run_id: str
    label: str


class InOrder(NamedTuple):
    """Statements and inserts that run one by one, after the transaction's other inserts."""

    steps: Sequence[Executable | Insert]


Change: TypeAlias = Run | Insert | Promotion | InOrder


@singledispatch
def to_rows(record: object, context: Context) -> Iterable[Change]:
    raise TypeError(f"The store has no rows for a {type(record).__name__}.")


def plain(value: Any) -> Any:
    """A value as the drivers need it: no NumPy scalar, and NULL for NaN."""
    if value != value:
        return None
    return value.item() if hasattr(value, "item") else value


def row(table: Table, **values: Any) -> Insert:
    """One row, by column name. Columns left out are NULL."""
    cells = tuple([plain(values.pop(name, None)) for name in table.columns.keys()])  # noqa: SIM118
    if values:
        raise TypeError(f"{table.name} has no column {', '.join(values)}.")
    return Insert(table, [cells])
