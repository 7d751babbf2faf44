"""Rewrites resolved expressions as NumPy arithmetic, which both UrbanSim and ActivitySim evaluate.

Both evaluate on one table with a row for each chooser and alternative.
"""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

from tracker.data.expressions.operations import band_labels
from tracker.data.expressions.syntax import listed, parse
from tracker.errors import TrackerError
from tracker.report.exports.inputs import Inputs
from tracker.spreadsheet import NUMBER

ONE, ZERO = ast.Constant(1), ast.Constant(0)
FALSE = ast.Compare(ZERO, [ast.Eq()], [ONE])
TESTS = (ast.Compare, ast.BoolOp, ast.Not)
FLAG_FUNCTIONS = ("np.isin", "np.isnan", "np.isinf", "np.logical_or")
NUMPY_NAMES = {"log": "log", "exp": "exp", "sqrt": "sqrt", "abs": "abs"}
NUMPY_NAMES |= {"min": "minimum", "max": "maximum"}


def numpy(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(f"np.{function}"), list(arguments), [])


def times(left: ast.expr, right: ast.expr) -> ast.expr:
    return ast.BinOp(left, ast.Mult(), right)


def minus(left: ast.expr, right: ast.expr) -> ast.expr:
    return ast.BinOp(left, ast.Sub(), right)


def literal(value: str) -> ast.expr:
    """Escaped, since the targets' readers give `#` and brackets a meaning even inside quotes."""
    escaped = re.sub(r"[#()]", lambda found: f"\\x{ord(found[0]):02x}", ascii(value))
    return ast.Name(escaped)


def _is_flag(code: ast.expr) -> bool:
    match code:
        case ast.Compare():
            return True
        case ast.BinOp(left, ast.Mult(), right):
            return _is_flag(left) and _is_flag(right)
    return _function(code) in FLAG_FUNCTIONS


def _number(code: ast.expr) -> ast.expr:
    """In NumPy, True + True is True; and patsy makes two columns of a flag."""
    return times(ONE, code) if _is_flag(code) else code


def _flag(code: ast.expr) -> ast.expr:
    return code if _is_flag(code) else ast.Compare(code, [ast.NotEq()], [ZERO])


def _any(flags: Sequence[ast.expr]) -> ast.expr:
    return reduce(lambda left, right: numpy("logical_or", left, right), flags) if flags else FALSE


def _is_one_of(code: ast.expr, members: Sequence[str | float]) -> ast.expr:
    """A code such as '3' matches as text and as a number, however the target reads the column."""
    texts = [member for member in members if isinstance(member, str)]
    numbers = [float(m) for m in members if not isinstance(m, str) or NUMBER.fullmatch(m)]
    lists: list[list[ast.expr]] = [
        [literal(text) for text in texts],
        [ast.Constant(int(number) if number.is_integer() else number) for number in numbers],
    ]
    return _any(
        [
            numpy("isin", code, ast.List(values))
            if len(values) > 1
            else ast.Compare(code, [ast.Eq()], values)
            for values in lists
            if values
        ]
    )


def _function(tree: ast.AST) -> str | None:
    return tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else None


def _operands(tree: ast.AST) -> list[ast.expr]:
    if isinstance(tree, ast.Call):
        return tree.args
    return [child for child in ast.iter_child_nodes(tree) if isinstance(child, ast.expr)]


def _is_text(tree: ast.expr) -> bool:
    if isinstance(tree, ast.List) or _function(tree) == "fill":
        return any(map(_is_text, _operands(tree)))
    is_label = isinstance(tree, ast.Constant) and isinstance(tree.value, str)
    return is_label or _function(tree) in ("cut", "category")


def _varies(tree: ast.expr) -> bool:
    return any(isinstance(part, ast.Attribute) for part in ast.walk(tree))


def _journeys(tree: ast.expr) -> Iterator[ast.expr]:
    if _function(tree) in ("distance", "skim"):
        yield tree
    else:
        for operand in _operands(tree):
            yield from _journeys(operand)


class Translator(ABC):
    """Each target says how it reads a column, and travel from a household's zone."""

    def __init__(self) -> None:
        self.inputs = Inputs()

    @abstractmethod
    def read(self, name: str) -> ast.expr:
        """A column of the joined table."""

    @abstractmethod
    def travel(self, skim: str | None, origin: str) -> ast.expr:
        """A skim, or the distance if None, from the zone in the household column `origin` to the
        alternative. It is NaN where that column is blank."""

    def term(self, expression: str) -> ast.expr:
        """A term's numbers. A household with no zone to travel from gets 0."""
        tree = parse(expression)
        code = _number(self._code(tree))
        journeys = {ast.dump(one): self._code(one) for one in _journeys(tree)}
        blanks = [numpy("isnan", journey) for journey in journeys.values()]
        return numpy("where", _any(blanks), ZERO, code) if blanks else code

    def _code(self, tree: ast.expr) -> ast.expr:
        match tree:
            case ast.Constant(value=str() as text):
                return literal(text)
            case ast.Constant():
                return tree
            case ast.Attribute(value=ast.Name(id=table), attr=column):
                return self.read(self.inputs.column(table, column))
            case ast.UnaryOp(ast.Not(), operand):
                return minus(ONE, _flag(self._code(operand)))
            case ast.UnaryOp(operator, operand):
                return ast.UnaryOp(operator, _number(self._code(operand)))
            case ast.BinOp(left, operator, right):
                return self._arithmetic(self._code(left), operator, self._code(right))
            case ast.BoolOp(operator, values):
                flags = [_flag(self._code(value)) for value in values]
                return reduce(times, flags) if isinstance(operator, ast.And) else _any(flags)
            case ast.Compare(left, operators, others):
                links = zip(pairwise([left, *others]), operators, strict=True)
                return reduce(times, [self._comparison(a, sign, b) for (a, b), sign in links])
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, tree)
        raise AssertionError("a resolved expression names every column's table")

    def _arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr:
        match operator:
            case ast.Mult():
                return times(left, right)
            case ast.Pow():  # Whole numbers would overflow, and refuse a negative power.
                return numpy("float_power", _number(left), _number(right))
            case ast.FloorDiv():
                return numpy("floor_divide", _number(left), _number(right))
            case ast.Mod():
                return numpy("mod", _number(left), _number(right))
        return ast.BinOp(_number(left), operator, _number(right))

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
        equality = isinstance(operator, ast.Eq | ast.NotEq)
        if equality and isinstance(left, ast.Constant):
            left, right = right, left
        if isinstance(operator, ast.In | ast.NotIn) or (
            equality and isinstance(right, ast.Constant)
        ):
            flag = self._holds(left, [ast.literal_eval(member) for member in listed(right)])
            return flag if isinstance(operator, ast.In | ast.Eq) else minus(ONE, flag)
        return ast.Compare(self._code(left), [operator], [self._code(right)])

    def _holds(self, tree: ast.expr, members: Sequence[str | float]) -> ast.expr:
        """Whether the value is among the members, without building an array of text."""
        match _function(tree), _operands(tree):
            case "category", [value, *_]:
                return self._holds(value, members)
            case "fill", [value, default]:
                choices = self._holds(default, members), self._holds(value, members)
                return numpy("where", self._missing(value), *map(_number, choices))
            case "cut", [value, ast.List(elts=edges)]:
                labels = band_labels([float(ast.literal_eval(edge)) for edge in edges])
                above = [self._comparison(value, ast.GtE(), edge) for edge in edges]
                below = [self._comparison(value, ast.Lt(), edge) for edge in edges]
                bands = [below[0], *map(times, above, below[1:]), above[-1]]
                return _any([b for b, label in zip(bands, labels, strict=True) if label in members])
        return _is_one_of(self._code(tree), members)

    def _call(self, name: str, tree: ast.Call) -> ast.expr:
        match name, tree.args:
            case "distance", [ast.Attribute(attr=origin)]:
                return self.travel(None, origin)
            case "skim", [ast.Constant(value=str() as skim), ast.Attribute(attr=origin)]:
                return self.travel(skim, origin)
            case "accessibility" | "zone_mean", _:
                meaning = f"the value of {ast.unparse(tree)}, which you must compute"
                if name == "zone_mean":
                    meaning += " (in the fit, each household was left out of its own zone's mean)"
                return self.read(self.inputs.supplied("zones", name, meaning))
            case "fill", [value, default]:
                choices = self._code(default), self._code(value)
                return numpy("where", self._missing(value), *map(_number, choices))
            case "category", [value, *_]:
                return self._code(value)
            case _, [first, *others] if name in NUMPY_NAMES:
                first, *others = (_number(self._code(one)) for one in [first, *others])
                if not others:
                    return numpy(NUMPY_NAMES[name], first)
                return reduce(lambda a, b: numpy(NUMPY_NAMES[name], a, b), others, first)
        raise TrackerError(
            f"Cannot export {ast.unparse(tree)}: UrbanSim and ActivitySim have no way to write it. "
            "Compute it as a column of your table, use that column in the study, and fit again."
        )

    def _missing(self, tree: ast.expr) -> ast.expr:
        """Where `fill` replaces the value."""
        if isinstance(tree, ast.BinOp | ast.UnaryOp) or _function(tree) in NUMPY_NAMES:
            return _any([self._blank(tree), numpy("isinf", self._code(tree))])
        return self._blank(tree)

    def _blank(self, tree: ast.expr) -> ast.expr:
        """Where the value is blank. Our comparisons pass a blank on, and NumPy's do not."""
        operands = _operands(tree)
        match tree:
            case ast.Attribute():
                return ast.Compare(self._code(tree), [ast.NotEq()], [self._code(tree)])
            case ast.Call() if _function(tree) == "fill":
                return times(self._missing(operands[0]), self._blank(operands[1]))
            case ast.Call() if _function(tree) in ("cut", "category"):
                return self._blank(operands[0])
            case ast.BoolOp(operator):
                # One false operand settles `and`, and one true operand `or`, even beside a blank.
                blanks = [self._blank(operand) for operand in operands]
                settles = ast.Eq() if isinstance(operator, ast.And) else ast.NotEq()
                settled = [
                    times(minus(ONE, blank), ast.Compare(self._code(operand), [settles], [ZERO]))
                    for operand, blank in zip(operands, blanks, strict=True)
                ]
                return times(_any(blanks), minus(ONE, _any(settled)))
            case ast.Compare() if not any(map(_is_text, operands)):
                return _any([self._blank(one) for one in operands if _varies(one)])
            case ast.Compare() | ast.Constant():
                return FALSE
        tests = [one for one in operands if any(isinstance(part, TESTS) for part in ast.walk(one))]
        tests = operands if isinstance(tree, ast.UnaryOp) else tests
        return _any([numpy("isnan", self._code(tree)), *map(self._blank, tests)])
