"""Reads and checks the tables of an origin-destination study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tracker.arrays import Floats, Ints
from tracker.data.giveaways import check_features
from tracker.data.hashing import digest
from tracker.data.labels import BLANK, UNKNOWN, describe_unknown, match_labels
from tracker.data.limits import LEVELS, VARIABLES, Limit
from tracker.data.problems import Problems
from tracker.data.segments import find_segments
from tracker.data.survey import FeatureKind, Survey
from tracker.data.trip_rows import TripRows, reported
from tracker.data.trip_table import combined_codes
from tracker.data.trip_zones import in_natural_order, listed_zones, seen_zones, zone_distances
from tracker.errors import DataError
from tracker.records.search import Zones
from tracker.study.od import ODStudy

CELLS = Limit(200_000_000, "cells (segments × zones²)", "Use fewer segments, or merge zones.")


@dataclass(frozen=True, eq=False)
class Trips:
    """A study's survey, with what is needed to name and to recognise it."""

    survey: Survey
    levels: Mapping[str, tuple[str, ...]]
    """The labels behind the codes of each category feature."""
    data_hash: str
    """Over the trips, their weights and the held-out split; features and segments may differ."""


@dataclass(frozen=True, eq=False)
class _Feature:
    kind: FeatureKind
    values: Floats
    levels: tuple[str, ...] = ()


def build_trips(study: ODStudy, problems: Problems) -> Trips:
    """Raises one error that lists every mistake; warnings and notes stay in `problems`."""
    data = study.data
    zones = None
    if data.zones is not None:
        with reported("data.zones", problems):
            zones = listed_zones(study, problems)
    VARIABLES.check(len(data.all_features), "data.features")
    rows = TripRows(study, problems)
    weight = rows.weights()
    rows.keep_where(weight)
    ends = [rows.ids(getattr(data, end), f"data.{end}") for end in ("origin", "destination")]
    segments = {text: rows.categories(text, "data.segments") for text in data.segments or ["'all'"]}
    households = rows.households()
    if zones is not None:
        for key, end in zip(("data.origin", "data.destination"), ends, strict=True):
            rows.drop_unknown_zones(key, end, zones)
    rows.drop_weightless(weight)
    features = {name: _feature(name, rows, zones) for name in data.all_features}
    rows.finish(weight)

    kept, distance = rows.kept, None
    if data.zones is None:
        zones = seen_zones([end[kept] for end in ends], problems)
    if zones is not None and zones.labels:
        with reported("data.skims", problems):
            distance = zone_distances(study, zones, problems)
    problems.raise_errors()
    assert zones is not None

    segments = {text: column[kept] for text, column in segments.items()}
    segment, segment_names = find_segments(segments, study.columns)
    CELLS.check(len(segment_names) * len(zones.labels) ** 2, "The matrix")
    origin, destination = (match_labels(end[kept], zones.labels) for end in ends)
    survey = Survey(
        origin=origin,
        destination=destination,
        weight=weight[kept],
        group=combined_codes(households[kept]),
        segment=segment,
        features=np.column_stack([feature.values for feature in features.values()]),
        feature_names=tuple(features),
        feature_kinds=tuple(feature.kind for feature in features.values()),
        zones=zones,
        distance=distance,
        segment_names=segment_names,
    )
    levels = {name: each.levels for name, each in features.items() if each.kind == "category"}
    return _finish(_in_standard_order(survey, study), levels, study, problems)


def _finish(
    survey: Survey, levels: Mapping[str, tuple[str, ...]], study: ODStudy, problems: Problems
) -> Trips:
    if survey.group.max() < 1:
        message = "All trips come from one household, so none can be held out. Check the column."
        raise DataError(f"data.household_id: {message}")
    check_features(survey, problems)
    if survey.distance is None:
        message = "There are no coordinates or skims, so gravity and shrinkage are left out."
        problems.note("data", message)
    trips = (survey.origin, survey.destination, survey.weight, survey.group)
    data_hash = digest(trips, survey.zones.labels, study.seed, study.forest.test_share)
    if (total := study.data.expand_to) is not None:
        survey = replace(survey, weight=survey.weight * (total / survey.weight.sum()))
    return Trips(survey, levels, data_hash)


def _feature(name: str, rows: TripRows, zones: Zones | None) -> _Feature:
    """A feature's values for the rows kept. A blank is a value of its own."""
    is_zone = name in rows.study.data.zone_features
    values = rows.evaluate(name, "data.features", labels=is_zone)[rows.kept]
    if not isinstance(values, pd.Categorical):
        return _Feature("number", values)
    if is_zone and zones is not None:
        return _Feature("zone", _blank_if_negative(_zone_feature(name, values, rows, zones)))
    values = in_natural_order(values)
    if not is_zone:
        with reported("data.features", rows.problems):
            LEVELS.check(len(values.categories), f"The feature '{name}'")
    return _Feature("category", _blank_if_negative(values.codes), tuple(values.categories))


def _zone_feature(name: str, labels: pd.Categorical, rows: TripRows, zones: Zones) -> Ints:
    positions = match_labels(labels, zones.labels)
    if (unknown := positions == UNKNOWN).any():
        names = describe_unknown(labels[unknown].unique(), zones.labels)
        subject, numbers = f"data.zone_features, '{name}'", rows.numbers[rows.kept][unknown]
        if (positions >= 0).any():
            message = f"Zones that are not in the zones table count as blanks: {names}."
            rows.problems.warning(subject, message, numbers)
        else:
            message = f"No value is in the zones table: {names}. Name a column of zone ids."
            rows.problems.error(subject, message, numbers)
    return positions


def _blank_if_negative(codes: Ints) -> Floats:
    return np.where(codes <= BLANK, np.nan, codes)


def _in_standard_order(survey: Survey, study: ODStudy) -> Survey:
    """Sorted by content, so that the order of the files' rows changes no result."""
    independent = study.forest.resample == "trip"
    rest = pd.DataFrame(survey.features, copy=False).assign(segment=survey.segment)
    households = 0 if independent else survey.group
    cells = (households * survey.n_zones + survey.origin) * survey.n_zones + survey.destination
    ties = pd.util.hash_pandas_object(rest, index=False).to_numpy()
    survey = survey.take(np.lexsort((ties, survey.weight, cells)))
    return replace(survey, group=np.arange(len(survey))) if independent else survey
