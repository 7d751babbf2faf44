"""The part of `check` that needs the logit. It never loads a user's objective function."""

import time

from tracker.data.design import Choices
from tracker.data.problems import Problems
from tracker.errors import TrackerError
from tracker.runner.steering import bench_of, standards_of
from tracker.runner.workers import core_count
from tracker.selection.likelihood import Likelihood
from tracker.selection.logit import fit_logit
from tracker.study.selection import SelectionStudy

# Rough figures from searches on real and generated regions.
_FITS_PER_START_AND_VARIABLE = 2
_PASSES_PER_FIT = 2
_LOGGING_SECONDS = 0.001
_BASE_BYTES = 300e6


def diagnose(study: SelectionStudy, choices: Choices, problems: Problems) -> None:
    try:
        standards = standards_of(study)
        in_play = tuple(sorted({*standards.rules.free, *standards.rules.forced}))
        likelihood = bench_of(study, standards, choices, in_play, problems).likelihood(0)
    except TrackerError as error:
        if not problems.errors:
            problems.error("search", str(error))
        return
    while (fit := fit_logit(likelihood, in_play, standards.fixed)).reason is not None:
        if standards.rules.forced.issuperset(fit.at_fault):
            problems.error("search.always", f"No selection can be fitted; {fit.reason}.")
            return
        message = f"Selections with all of these will be logged as failed; {fit.reason}."
        problems.warning("variables", message)
        culprit = max(set(fit.at_fault) - standards.rules.forced)
        in_play = tuple(name for name in in_play if name != culprit)
    problems.note("search", _expected_cost(study, likelihood))


def _expected_cost(study: SelectionStudy, likelihood: Likelihood) -> str:
    began = time.perf_counter()
    likelihood.whole.moments(0 * likelihood.observed)
    fit_seconds = (time.perf_counter() - began) * _PASSES_PER_FIT
    search = study.search
    starts = search.starts if isinstance(search.starts, int) else len(search.starts)
    fits = _FITS_PER_START_AND_VARIABLE * starts * len(likelihood.layout) * (1 + search.resamples)
    seconds = 1 + fits * (fit_seconds / core_count(None) + _LOGGING_SECONDS)
    memory = f"about {(_BASE_BYTES + 2 * likelihood.nbytes) / 1e9:.1f} GB of memory"
    if search.method not in ("ils", "paper") or search.replications or ":" in search.objective:
        return f"Expect about {fit_seconds:.2g} s for each exact fit, and {memory}."
    return f"Expect roughly {fits:,} fits, {seconds:,.0f} s and {memory}."
