"""A specification and a coefficients file for ActivitySim's interaction models."""

import ast
import csv
import io
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from tracker.report.exports.inputs import identifier
from tracker.report.exports.model import Model
from tracker.report.exports.notes import notes_text
from tracker.report.exports.translate import Translator, literal

UNAVAILABLE = -999
DISTANCE_SKIM = "DIST"


class SpecTranslator(Translator):
    def __init__(self) -> None:
        super().__init__()
        self.lookups: dict[str, str] = {}
        """The temporary variable that holds each skim look-up."""

    def read(self, name: str) -> ast.expr:
        return ast.Name(f"df[{name!r}]" if hasattr(pd.DataFrame, name) else f"df.{name}")

    def travel(self, skim: str | None, origin: str) -> ast.expr:
        meaning = f"the zone in the study's column {origin!r}, as in the skims; -1 where blank"
        zone = ast.unparse(self.read(self.inputs.supplied("households", origin, meaning)))
        meaning = (
            f"the study's skim {skim!r}"
            if skim
            else "the straight distance between centroids, in the units of the study's "
            "coordinates; within a zone, half the distance to the nearest other centroid"
        )
        core = self.inputs.supplied("skims", skim or DISTANCE_SKIM, meaning)
        key = ast.unparse(literal(core))
        lookup = f"skims.skim_dict.lookup({zone}, df[skims.dest_key], {key})"
        name = "_" + identifier(f"{core}_{origin}", [one[1:] for one in self.lookups.values()])
        return ast.Name(self.lookups.setdefault(lookup, name))


def activitysim_files(model: Model, stem: str) -> dict[str, str]:
    translator = SpecTranslator()
    rows: list[Sequence[object]] = []
    coefficients: list[Sequence[object]] = []
    labels = ["size_variable", "no_size"]
    for term in model.terms:
        labels.append(label := identifier(term.name, labels))
        code = ast.unparse(translator.term(term.expression))
        description = f"Term {term.name}: {term.expression}"
        rows.append([f"util_{label}", description, f"@{code}", f"coef_{label}"])
        coefficients.append([f"coef_{label}", term.coefficient, "T" if term.fixed else "F"])
    if model.size:
        size = ast.unparse(translator.term(model.size))
        logarithm = f"@np.log(np.where({size} > 0, {size}, 1))"
        rows.append(["util_size_variable", "Logarithm of size", logarithm, 1])
        rows.append(["util_no_size", "Unavailable at size 0", f"@{size} == 0", UNAVAILABLE])
    lookups = [
        [f"local{name}", "Skim look-up", f"{name}@{lookup}", 1]
        for lookup, name in translator.lookups.items()
    ]
    notes = _instructions(model, stem, bool(lookups))
    return {
        f"{stem}.csv": _csv(["Label", "Description", "Expression", "coefficient"], lookups + rows),
        f"{stem}_coefficients.csv": _csv(["coefficient_name", "value", "constrain"], coefficients),
        f"{stem}_README.txt": notes_text(model, translator.inputs, notes),
    }


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    # ActivitySim reads an unquoted # as the start of a comment.
    writer.writerows([str(cell).replace("#", "No.") for cell in row] for row in rows)
    return text.getvalue()


def _instructions(model: Model, stem: str, skims: bool) -> Iterator[str]:
    yield (
        f"In the component's settings, give SPEC: {stem}.csv and COEFFICIENTS: "
        f"{stem}_coefficients.csv. The specification has one coefficient column, as interaction "
        "models such as workplace_location expect."
    )
    if model.long_form:
        yield (
            "The columns are those of the joined table, which has a row for each chooser and "
            "available alternative."
        )
    yield (
        "The utility is for a choice among all alternatives, so it also serves as SAMPLE_SPEC. "
        "Where alternatives are sampled, add ActivitySim's correction to SPEC as a row with the "
        "expression @np.log(df.pick_count / df.prob) and the coefficient 1."
    )
    if model.size:
        yield (
            f"ln({model.size}) has the coefficient 1, so add no other size term. Leave out "
            "alternatives of size 0 if any of their values is blank or has no logarithm."
        )
    if skims:
        yield (
            "The skim look-ups start from a household column through skims.skim_dict, which "
            "exists when ActivitySim runs without Sharrow."
        )
