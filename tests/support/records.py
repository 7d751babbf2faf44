"""Small made-up records for tests of the store."""

from dataclasses import replace

from tracker.records.search import SearchHeader, new_run_id
from tracker.records.selection import Coefficient, Evaluation, Fit


def header(**changes):
    settings = {"name": "homes", "search": {"starts": 2}, "variables": {"a:b": "log(jobs)"}}
    usual = SearchHeader("homes", "selection", "ils", "aic", 1, "data", "study", settings, None)
    return replace(usual, **changes)


def evaluation(*variables, objective=10.0, **changes):
    estimates = tuple(Coefficient(name, name, 0.5, 0.1, 0.01, 0.02) for name in variables)
    fit = Fit(variables, "ok", len(variables), -4.0, objective, 12.0, 0.3, 0.02, estimates)
    return replace(
        Evaluation(new_run_id(), 0, fit, "+".join(variables), objective, None), **changes
    )
