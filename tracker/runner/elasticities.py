"""How a fitted model responds to each attribute of an alternative.

The elasticity to attribute a is the mean, over cases and alternatives and weighted by expected
choices, of ∂ln P_ij / ∂ln a_j = (1 − P_ij) ∂u_ij / ∂ln a_j. It is taken on the column itself, not
on the terms built from it, so `log(rent)` and `rent / income` both count towards `rent`.
"""

import ast

import numpy as np

from tracker.arrays import Floats
from tracker.data.choices import Population, build_population
from tracker.data.design import Choices, Sample
from tracker.data.expressions.syntax import parse, quote_name
from tracker.data.problems import Problems
from tracker.records.selection import Elasticity, Evaluation
from tracker.selection.logit import estimates
from tracker.selection.samples import case_blocks, keep_variables, probabilities, utilities
from tracker.study.selection import SelectionStudy

_STEP = 1e-6
_DERIVED_ATTRIBUTES = ("accessibility", "distance", "skim", "zone_mean")


class _Raise(ast.NodeTransformer):
    """Lists the attributes on which a term depends smoothly, and raises one by a small step."""

    def __init__(self, raised: str | None = None) -> None:
        self._raised = raised
        self.attributes: dict[str, str | None] = {}
        """Each with its column, if it is one."""

    def rewrite(self, expression: str) -> str:
        tree = parse(expression)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                node.column, node.attr = node.attr, quote_name(node.attr)  # type: ignore[attr-defined]
        return ast.unparse(self.visit(tree))

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Attribute(value=ast.Name(id="zones" | "choices")):
                name = column = node.column  # type: ignore[attr-defined]
            case ast.Call(func=ast.Name(id=function)) if function in _DERIVED_ATTRIBUTES:
                name, column = ast.unparse(node), None
            case ast.Compare() | ast.Call(func=ast.Name(id="cut" | "category")):
                return node
            case _:
                return self.generic_visit(node)
        self.attributes[name] = column
        return (
            ast.BinOp(node, ast.Mult(), ast.Constant(1 + _STEP)) if name == self._raised else node
        )


def elasticities(
    study: SelectionStudy, choices: Choices, evaluation: Evaluation
) -> list[Elasticity]:
    selected = keep_variables(choices, evaluation.fit.variables).variables
    terms = {each.name: each.resolved_terms for each in selected}

    def population(rewriter: _Raise) -> Population:
        rewritten = {
            name: {term: rewriter.rewrite(text) for term, text in own.items()}
            for name, own in terms.items()
        }
        return build_population(study, rewritten, Problems())

    finder = _Raise()
    base = population(finder)
    table = base.households if base.zones is None else base.zones
    names = [
        name
        for name, column in finder.attributes.items()
        # One per cent more of an indicator means nothing.
        if column is None or not np.isin(table.numbers(column), (0, 1)).all()
    ]
    raised = [population(_Raise(name)).choices for name in names]
    responses = _responses(base.choices, raised, estimates(evaluation.fit)).tolist()
    return [Elasticity(evaluation.run_id, *each) for each in zip(names, responses, strict=True)]


def _responses(base: Choices, raised: list[Choices], coefficients: Floats) -> Floats:
    weights = base.case_weights
    weights = weights * (base.sample == Sample.ESTIMATION)
    totals = np.zeros(len(raised))
    for cases in case_blocks(base):
        shares, before = (
            probabilities(base, coefficients, cases),
            utilities(base, coefficients, cases),
        )
        sensitivity = weights[cases, None] * shares * (1 - shares)
        totals += [np.vdot(sensitivity, utilities(r, coefficients, cases) - before) for r in raised]
    totals /= weights.sum() * _STEP
    return totals
