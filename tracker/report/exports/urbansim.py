"""YAML for UrbanSim's MNLDiscreteChoiceModel and for UrbanSim Templates' large logit step."""

import ast
import json
from collections.abc import Iterator, Mapping
from typing import Any

from tracker.errors import TrackerError
from tracker.report.exports.model import Model
from tracker.report.exports.notes import notes_text
from tracker.report.exports.translate import ONE, Translator, minus, numpy, times

INTERACTIONS = "interaction_terms"
UNSET_STEP_KEYS = (
    *("choice_column", "chooser_filters", "chooser_sample_size"),
    *("out_choosers", "out_alternatives", "out_column", "out_chooser_filters"),
    *("alt_capacity", "chooser_size", "max_iter", "mct_intx_ops", "summary_table"),
)


class FormulaTranslator(Translator):
    def read(self, name: str) -> ast.expr:
        return ast.Name(name)

    def travel(self, skim: str | None, origin: str) -> ast.expr:
        if skim is not None:
            meaning = f"the skim {skim!r} from the zone in {origin!r} to the alternative"
            return self.read(self.inputs.supplied(INTERACTIONS, f"{skim}_from_{origin}", meaning))
        gaps = [minus(self._centroid(axis), self._origin(axis, origin)) for axis in "xy"]
        meaning = "half the distance from the zone's centroid to the nearest other one"
        within = self.read(self.inputs.supplied("zones", "intrazonal_distance", meaning))
        # No other zone is nearer than that, so the maximum changes only a zone's own distance.
        return numpy("maximum", numpy("hypot", *gaps), within)

    def _centroid(self, axis: str) -> ast.expr:
        meaning = f"the {axis} coordinate of the zone's centroid, as in the study"
        return self.read(self.inputs.supplied("zones", f"centroid_{axis}", meaning))

    def _origin(self, axis: str, origin: str) -> ast.expr:
        meaning = f"the {axis} coordinate of the zone in {origin!r}; NaN where that is blank"
        return self.read(self.inputs.supplied("households", f"{origin}_{axis}", meaning))

    def factor(self, expression: str) -> str:
        """A patsy term, spelled as patsy names its column."""
        code = _Separate().visit(self.term(expression))
        bare = isinstance(code, ast.Name | ast.Call)
        return ast.unparse(code) if bare else f"I({ast.unparse(code)})"


class _Separate(ast.NodeTransformer):
    """UrbanSim finds a formula's columns by cutting it at arithmetic signs, and misses those that
    only a comma or a comparison parts from a bracket. Multiplying by 1 puts a sign between."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Call(node.func, self._apart(node.args), [])

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, *others = self._apart([node.left, *node.comparators])
        return ast.Compare(left, node.ops, others)

    def _apart(self, operands: list[ast.expr]) -> list[ast.expr]:
        parted = []
        for position, operand in enumerate(operands):
            code = self.visit(operand)
            if "(" in ast.unparse(code) or isinstance(code, ast.Compare):
                code = times(ONE, code) if position > 0 else code
                code = times(code, ONE) if position < len(operands) - 1 else code
            parted.append(code)
        return parted


def urbansim_files(model: Model, stem: str) -> dict[str, str]:
    translator = FormulaTranslator()
    parts = [(term.expression, term.coefficient) for term in model.terms]
    parts += [(f"log({model.size})", 1.0)] if model.size else []
    if not parts:
        raise TrackerError("This model has no terms, and UrbanSim cannot read an empty formula.")
    coefficients: dict[str, float] = {}
    for expression, coefficient in parts:  # Patsy keeps one column for equal terms.
        factor = translator.factor(expression)
        coefficients[factor] = coefficients.get(factor, 0.0) + coefficient
    size = ast.unparse(translator.term(model.size)) if model.size else ""
    filters = [f"{size} > 0"] if size.isidentifier() else None
    skims = bool(translator.inputs.names(INTERACTIONS))
    step = _yaml(_template_step(model, stem, coefficients, filters))
    if skims:
        files = {f"{stem}.yaml": step}
    else:
        classic = _yaml(_classic_model(model, stem, coefficients, filters))
        files = {f"{stem}.yaml": classic, f"{stem}_template.yaml": step}
    notes = notes_text(model, translator.inputs, _instructions(model, stem, skims, filters))
    return {**files, f"{stem}_README.txt": notes}


def _formula(coefficients: Mapping[str, float]) -> str:
    return f"{' + '.join(coefficients)} - 1"


def _classic_model(
    model: Model, name: str, coefficients: Mapping[str, float], filters: list[str] | None
) -> dict[str, Any]:
    return {
        "name": name,
        "model_type": "discretechoice",
        "model_expression": _formula(coefficients),
        "sample_size": model.facts["alternatives"],
        "probability_mode": "full_product",
        "choice_mode": "individual",
        "alts_fit_filters": filters,
        "alts_predict_filters": filters,
        "fitted": True,
        "log_likelihoods": {
            "null": model.facts["null_log_likelihood"],
            "convergence": model.fit.log_likelihood,
            "ratio": model.fit.rho_squared,
        },
        "fit_parameters": {"Coefficient": dict(coefficients)},
    }


def _template_step(
    model: Model, stem: str, coefficients: Mapping[str, float], filters: list[str] | None
) -> dict[str, Any]:
    step = {
        "name": stem,
        "template": "LargeMultinomialLogitStep",
        "template_version": "0.2",
        "tags": ["luti-tracker"],
        "choosers": "households",
        "alternatives": "alternatives" if model.long_form else "zones",
        "model_expression": _formula(coefficients),
        "fitted_parameters": list(coefficients.values()),
        "alt_filters": filters,
        "out_alt_filters": filters,
        "alt_sample_size": model.facts["alternatives"],  # The step cannot run without one.
        "constrained_choices": False,
    }
    return {"modelmanager_version": "0.2", "saved_object": step | dict.fromkeys(UNSET_STEP_KEYS)}


def _yaml(document: Mapping[str, Any]) -> str:
    import yaml

    # Through JSON, so that values are plain and none is written as an alias of another.
    return yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, width=100)


def _instructions(model: Model, stem: str, skims: bool, filters: list[str] | None) -> Iterator[str]:
    if skims:
        yield (
            "UrbanSim's MNLDiscreteChoiceModel cannot look up a skim, so there is no file for it. "
            f"Pass each of the {INTERACTIONS} to run({INTERACTIONS}=...) as a named Series, "
            "indexed by the household's zone column and the alternatives' id."
        )
    else:
        yield f"{stem}.yaml is for urbansim.models.MNLDiscreteChoiceModel.from_yaml()."
    yield (
        f"{stem}{'' if skims else '_template'}.yaml is a LargeMultinomialLogitStep for UrbanSim "
        "Templates. Put it in the folder that modelmanager.initialize() reads, and set choosers, "
        "alternatives and out_column to your Orca tables and the column to fill. The step always "
        "samples alternatives; lower alt_sample_size to save memory."
    )
    if model.long_form:
        yield (
            "The study's table has a row for each chooser and alternative. Put each of its "
            "columns with the choosers or the alternatives if it varies by only one of them. Pass "
            f"the others to the template step's run({INTERACTIONS}=...); MNLDiscreteChoiceModel "
            "has no place for them. UrbanSim offers every alternative to every chooser, whereas "
            "a missing row was unavailable in the study."
        )
    if model.size:
        left_out = "The filters leave out" if filters else "You must leave out"
        yield (
            f"ln({model.size}) has the coefficient 1. {left_out} alternatives of size 0. If your "
            "alternatives are single dwellings and not zones, remove that term."
        )
    yield "Do not call fit(): it would replace these coefficients, the fixed ones included."
