"""What a prediction is asked to do. `docs/scenarios.md` explains each option."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError

from tracker.errors import StudyError
from tracker.study.base import Settings
from tracker.study.tables import FRAME, SkimSources, TableSource

Source = TypeVar("Source", bound=TableSource)
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Scenario(Settings):
    households: TableSource | None = None
    zones: TableSource | None = None
    skims: SkimSources = ()
    by: str | None = None
    targets: Literal["observed"] | TableSource | None = Field(None, union_mode="left_to_right")

    trips: TableSource | None = None
    persons: TableSource | None = None
    weight: str | None = None
    survey_weight: str | None = None
    estimator: str | None = None
    segment: str | None = None
    trip_ends: TableSource | None = None
    districts: TableSource | None = None
    intervals: Annotated[float, Field(gt=0, lt=1)] | None = None
    counts: TableSource | None = None
    occupancy: Positive | None = None
    hours: Positive | None = None

    rescale: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Paths become absolute, since they start from here and not from the study."""
        given = {name: value for name, value in options.items() if value is not None}
        try:
            scenario = cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[-1]
            fault = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
            fault += ", such as 0.9" * (first["loc"][0] == "intervals")
            raise StudyError(f"{option(str(first['loc'][0]))} {fault}.") from None
        scenario._check_pairs()
        return scenario.model_copy(update={name: _absolute(value) for name, value in scenario})

    def given(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(self, name)]

    def refuse(self, names: Iterable[str], reason: str) -> None:
        if given := self.given(names):
            raise StudyError(f"Leave out {' and '.join(map(option, given))}: {reason}")

    def settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def _check_pairs(self) -> None:
        for name, needs in _NEEDS.items():
            if not self.given(needs):
                self.refuse([name], f"it goes with {' or '.join(map(option, needs))}.")


LOCATION_OPTIONS = ("households", "zones", "skims", "by", "targets")
MATRIX_OPTIONS = tuple(
    name for name in Scenario.model_fields if name not in (*LOCATION_OPTIONS, "rescale")
)
_NEEDS = {
    "weight": ["trips", "persons"],
    "survey_weight": ["persons"],
    "occupancy": ["counts"],
    "hours": ["counts"],
    "rescale": ["targets", "trip_ends"],
}


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def table_sources(settings: Settings) -> Iterator[TableSource]:
    for _, value in settings:
        values = value if isinstance(value, tuple) else [value]
        yield from (each for each in values if isinstance(each, TableSource))


def read_like(source: Source, original: TableSource | None) -> Source:
    """`source` keeps the codes for blanks of the table that it replaces and, if it is the same
    kind of file, its other reading keys."""
    if original is None:
        return source
    keys = {key: value for key, value in original if key not in ("path", "last_row")}
    if _kind(source) != _kind(original):
        keys = {"missing": original.missing}
    return source.model_copy(update={k: v for k, v in keys.items() if getattr(source, k) is None})


def _kind(source: TableSource) -> str:
    return FRAME if source.is_frame or source.path == FRAME else PurePath(source.path).suffix


def _absolute(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_absolute, value))
    if not isinstance(value, TableSource) or value.is_frame or value.path == FRAME:
        return value
    path = Path(value.path.replace("\\", "/")).expanduser()
    if not path.exists():
        raise StudyError(
            f"There is no file {value.path}. Paths of options start from {Path.cwd()}."
        )
    return value.model_copy(update={"path": str(path.resolve())})
