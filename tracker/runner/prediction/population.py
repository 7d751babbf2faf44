"""Applies an O-D search's stored chain to another population."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tracker.arrays import Floats
from tracker.data.hashing import digest
from tracker.data.problems import Problems
from tracker.data.travellers import Coder, Persons, Travellers
from tracker.data.trips import build_trips
from tracker.od.chain import Chain
from tracker.runner.prediction.source import Source, told, warn
from tracker.runner.workers import core_count
from tracker.study.od import ODStudy
from tracker.study.scenario import Scenario, read_like

_TOTALS_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class ChainFlows:
    """Both of shape (segments, zones, zones)."""

    before: Floats
    """Of the survey's own trips or persons."""
    after: Floats
    values_hash: str
    facts: dict[str, Any]


def chain_flows(source: Source, scenario: Scenario, *, vote: bool) -> ChainFlows:
    study = cast(ODStudy, source.study)
    with source.forests() as arrays:
        chain = Chain.from_arrays(dict(arrays), core_count(None))
    source.require_tables(study)
    trips = build_trips(study, Problems())
    if trips.inputs_hash != source.facts["inputs_hash"]:
        raise source.changed("--trips or --persons")
    if not study.data.zone_features:
        warn(
            "The study has no zone_features, such as the home zone, so the forests can only guess "
            "where this population lives. Add one, or balance to --trip-ends."
        )

    def flows(batches: Iterable[Travellers]) -> Floats:
        each = (chain.flows(batch.features, batch.weight, batch.segment) for batch in batches)
        return np.asarray(sum(both.vote if vote else both.expected for both in each))

    persons = scenario.persons and read_like(scenario.persons, study.data.persons)
    if scenario.trips:
        scenario.refuse(["survey_weight"], "a trip list needs no trip rates.")
        with told() as problems:
            listed = Coder(study, trips, problems).trip_list(
                read_like(scenario.trips, study.data.trips), persons, scenario.weight
            )
        before, facts = flows([Travellers.of(trips.survey)]), {"population": "trips"}
        return ChainFlows(before, flows([listed]), digest(vars(listed)), facts)

    from tracker.od.rates import TripRates  # Only this needs scikit-learn.

    assert persons is not None
    with told() as problems:
        coder = Coder(study, trips, problems)
        diaries = coder.diaries(scenario.survey_weight)
        others = coder.persons(persons, diaries, scenario.weight)
    surveyed = diaries.persons
    rates = TripRates.fit(trips.survey, surveyed, diaries.trip_person, diaries.personal)
    before, after = (flows(rates.trips(each, study.seed)) for each in (surveyed, others))
    if not np.isclose(before.sum(), trips.survey.weight.sum(), rtol=_TOTALS_TOLERANCE):
        warn(
            f"Weighted by {diaries.weight_expression}, the survey's persons make "
            f"{before.sum():,.0f} trips, but its matrix has {trips.survey.weight.sum():,.0f}. "
            "The prediction follows the persons' weights and their trips as reported."
        )
    travelled = surveyed.weight[np.unique(diaries.trip_person)].sum()
    rate_facts = {
        "population": "persons",
        "persons": float(others.weight.sum()),
        "trip_rate": _rate(after, others),
        "survey_trip_rate": _rate(before, surveyed),
        "survey_weight": diaries.weight_expression,
        "non_travellers": max(float(1 - travelled / surveyed.weight.sum()), 0.0),
    }
    return ChainFlows(before, after, digest(others), rate_facts)


def _rate(flows: Floats, persons: Persons) -> float:
    return float(flows.sum() / persons.weight.sum())
