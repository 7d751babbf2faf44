"""A draft for households that choose among zones."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from tracker.drafting import candidates
from tracker.drafting.candidates import MOST_LEVELS, reference
from tracker.drafting.draft import Draft
from tracker.drafting.inputs import Inputs
from tracker.drafting.profiles import HOME, WEIGHT, ZONE, Link, Profile, best_named, mentions
from tracker.drafting.zones import draft_coordinates, draft_skims, is_coordinate, skim_ends
from tracker.errors import DataError

_SIZES = (r"dwellings?|housing|units|homes|logements|wohnungen", r"households|menages|haushalte")
_ELSEWHERE = r"work\w*|job|school|study|travail|emploi|arbeit\w*|prev\w*|former|old"
_NOT_A_COUNT = r"share|pct|percent|part|rate|mean|median|density|per|sampled?"


def draft_households(inputs: Inputs) -> Draft | None:
    found = max(_choices(inputs), key=lambda pair: _plausibility(pair[1]), default=None)
    if found is None:
        return None
    households, choice = found
    zones = choice.target
    draft = Draft("selection", "location-choice", inputs)
    draft.table("households", households)
    draft.table("zones", zones)
    draft.guess("zone_id", choice.key, "the id of each zone")
    draft.guess("choice", choice.column, "the zone that each household chose")
    weight = draft.weight(households)
    size = inputs.column("size", zones, _size(choice))
    draft.guess("size", size, "the number of dwellings in each zone")
    has_coordinates = draft_coordinates(draft, zones)
    skims = draft_skims(draft, [p for p in inputs.tables if p not in (households, zones)])
    draft.drop_incomplete(int((choice.rows < 0).sum()))
    draft.offer("data", "where", "moved == 1", "keep some households only, such as recent movers")

    anchors = _other_zones(households, choice)
    taken = {choice.column, weight, *(link.column for link in anchors)}
    _draft_attributes(draft, households, choice, taken, size)
    _draft_travel(draft, anchors, has_coordinates, skims)
    if not draft.variables:
        raise DataError(f"{zones.table.name} has no complete column that varies. Add attributes.")
    draft.search()
    return draft


def _choices(inputs: Inputs) -> Iterator[tuple[Profile, Link]]:
    """Every column that mostly holds the ids of another table."""
    tables = [profile for profile in inputs.tables if not skim_ends(profile)]
    for households, zones in permutations(tables, 2):
        # A repeated id is for `tracker check` to name, so a key need not be unique here.
        keys = [*zones.keys[:3], *(c for c in list(zones.labels)[:1] if mentions(c, ZONE))]
        for key in inputs.options("zone_id", zones, dict.fromkeys(keys)):
            if len(zones.table) > 1.1 * len(zones.table.labels(key).categories):
                continue
            columns = [column for column in households.labels if column not in households.keys]
            for column in inputs.options("choice", households, columns):
                link = Link.between(households, column, zones, key)
                if link.matched > 0.5 and ("choice" in inputs.given or _is_zonal(link)):
                    yield households, link


def _is_zonal(link: Link) -> bool:
    """Small counts also match zones numbered from 1, but cover few of them."""
    return link.is_named_alike or mentions(link.column, HOME) or link.coverage > 0.7


def _plausibility(link: Link) -> float:
    names = (
        link.is_named_alike
        + mentions(link.column, HOME)
        + 2 * mentions(link.key, ZONE)
        - mentions(link.column, _ELSEWHERE)
    )
    return 3 * link.matched + link.coverage + names


def _size(choice: Link) -> str | None:
    chosen = choice.rows[choice.rows >= 0]
    counts = [
        column
        for column, values in choice.target.full_numbers.items()
        if values.min() >= 0 and values[chosen].min() >= 1 and not mentions(column, _NOT_A_COUNT)
    ]
    return next(filter(None, (best_named(counts, pattern) for pattern in _SIZES)), None)


def _other_zones(households: Profile, choice: Link) -> list[Link]:
    """Columns such as the workplace, in which every id is a zone."""
    links = (
        Link.between(households, column, choice.target, choice.key)
        for column in households.labels
        if column != choice.column and column not in households.keys
    )
    return [
        link
        for link in links
        if (link.is_named_alike or (mentions(link.column, _ELSEWHERE) and link.coverage > 0.7))
        and link.matched_where_given == 1
        and (link.rows == choice.rows).mean() < 0.9 * link.matched
    ]


def _is_attribute(profile: Profile, column: str) -> bool:
    is_first_key = profile.keys[:1] == [column] == list(profile.table.columns[:1])
    return not (
        is_first_key
        or profile.looks_like_id(column)
        or is_coordinate(column)
        or mentions(column, f"{WEIGHT}|sampled?")
    )


def _draft_attributes(
    draft: Draft, households: Profile, choice: Link, taken: set[str | None], size: str | None
) -> None:
    zones = choice.target
    usable = [c for c in zones.table.columns if _is_attribute(zones, c)]
    usable = [column for column in usable if column not in (choice.key, size)]
    numbers = zones.full_numbers
    attributes = candidates.zone_attributes(zones, [c for c in usable if c in numbers], households)
    draft.explain("variables", "Attributes of zones. Long-tailed counts enter as logarithms.")
    for attribute in attributes:
        draft.variable(attribute.name, attribute.expression)
    for column in usable:
        if column in zones.texts and _suits_dummies(choice, column):
            draft.variable(column, reference(column, "zones", households), "dummies")
        elif column in zones.numbers and np.isnan(zones.numbers[column]).any():
            zones.faults[column] = f"{zones.table.name}, column '{column}' has blanks; see fill()."

    columns = [c for c in households.table.columns if _is_attribute(households, c)]
    traits = candidates.household_traits(households, [c for c in columns if c not in taken], zones)
    if products := candidates.strongest_products(traits, attributes, choice.rows):
        draft.explain(
            "variables",
            "Households × zones. These pairs go together most in this survey, so their p-values "
            "will flatter them. Replace them with the pairs that your theory suggests.",
        )
    for trait, attribute in products:
        draft.variable(
            f"{trait.name}_x_{attribute.name}", f"{trait.expression} * {attribute.expression}"
        )


def _suits_dummies(choice: Link, column: str) -> bool:
    """A few levels, each chosen by someone."""
    labels = choice.target.texts[column]
    chosen = np.unique(labels.codes[choice.rows[choice.rows >= 0]])
    return 1 < len(labels.categories) == len(chosen) <= MOST_LEVELS and labels.codes.min() >= 0


def _draft_travel(draft: Draft, anchors: list[Link], has_distance: bool, skims: list[str]) -> None:
    if anchors and (has_distance or skims or draft.inputs.matrices):
        draft.explain("variables", "Travel from another zone of the household to each zone.")
    for link in anchors:
        column = reference(link.column, "households", link.target)
        if has_distance:
            draft.variable(f"distance_{link.column}", f"log(1 + distance({column}))")
        for skim in skims[:3]:
            draft.variable(f"{skim}_{link.column}", f"skim({skim!r}, {column})")
        if draft.inputs.matrices:
            draft.offer("variables", "travel", f"skim('name', {column})", "name one of the skims")
