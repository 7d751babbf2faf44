import json
import pickle

import numpy as np
import pandas as pd
import pytest

from tests.support.small_city import build, design
from tracker.errors import DataError


def trips():
    """Three cases with unequal choice sets. One alternative is numbered 0."""
    return pd.DataFrame(
        {
            "case": [1, 1, 1, 2, 2, 3, 3, 3],
            "alt": [0, 2, 10, 0, 10, 10, 2, 0],
            "chosen": [1.0, 0, 0, 0, 1, 0, 1, 0],
            "cost": [1.0, 2, 3, 4, 5, 6, 7, 8],
            "income": [9.0, 9, 9, 5, 5, 7, 7, 7],
            "seats": [1.0, 1, 2, 2, 1, 3, 1, 1],
        }
    )


def study(table, variables=None, search=None, **data):
    keys = {"case": "case", "alternative": "alt", "choice": "chosen"}
    variables = variables or {"cost": "cost"}
    return {
        "data": {"choices": table, **keys, **data},
        "variables": variables,
        "search": search or {},
    }


def changed(row, **values):
    table = trips()
    table.loc[row, list(values)] = list(values.values())
    return table


def cases(choices):
    """Each case as (chosen cost, all its alternatives and costs), whatever the order."""
    costs, labels = design(choices)["cost"], np.array(choices.alternatives.labels)
    rows = np.split(np.arange(len(costs)), choices.case_starts[1:-1])
    sets = [dict(zip(labels[choices.row_alternatives[r]], costs[r], strict=True)) for r in rows]
    return dict(zip(costs[choices.chosen], sets, strict=True))


EXPECTED = {1: {"0": 1, "2": 2, "10": 3}, 5: {"0": 4, "10": 5}, 7: {"10": 6, "2": 7, "0": 8}}


@pytest.mark.parametrize("seed", range(5))
def test_rows_may_come_in_any_order(seed):
    choices, _ = build(study(trips().sample(frac=1, random_state=seed), weight="income"))
    assert cases(pickle.loads(pickle.dumps(choices))) == EXPECTED
    assert choices.alternatives.labels == ("0", "2", "10")
    assert dict(zip(cases(choices), choices.weights, strict=True)) == {1: 9, 5: 5, 7: 7}


def test_grouped_columns_are_not_copied():
    table = trips()
    choices, _ = build(study(table))
    assert np.shares_memory(design(choices)["cost"], table["cost"].to_numpy())


@pytest.mark.parametrize("words", [(True, False), ("TRUE", "false"), ("Yes", "no"), ("1", "0")])
def test_ways_to_write_the_choice(words):
    table = trips().assign(chosen=lambda table: np.where(table["chosen"], *words))
    assert cases(build(study(table))[0]) == EXPECTED


def test_constants_and_interactions_of_alternatives():
    table = trips()
    choices, _ = build(study(table, {"asc": "category(alt, 2)", "inc": "income * category(alt)"}))
    values = design(choices)
    assert list(values) == ["asc[0]", "asc[10]", "inc[2]", "inc[10]"]
    assert (values["inc[10]"] == table["income"] * (table["alt"] == 10)).all()
    assert [variable.kind for variable in choices.variables] == ["zone", "pair"]


def test_size_zero_makes_a_row_unavailable_and_its_blanks_harmless():
    choices, _ = build(study(changed(1, seats=0, cost=np.nan), size="seats"))
    assert cases(choices) == {**EXPECTED, 1: {"0": 1, "10": 3}}
    np.testing.assert_allclose(np.exp(choices.offset), [1, 2, 2, 1, 3, 1, 1])


def test_where_removes_alternatives_and_the_cases_that_chose_them():
    choices, (warning,) = build(study(trips(), where="alt != 2"))
    assert cases(choices) == {1: {"0": 1, "10": 3}, 5: EXPECTED[5]}
    assert "some cases chose" in warning


@pytest.mark.parametrize("column", ["cost", "alt", "chosen", "seats"])
def test_a_blank_drops_its_whole_case(column):
    table = changed(1, **{column: np.nan})
    choices, (warning,) = build(study(table, size="seats", drop_incomplete=True))
    assert cases(choices) == {5: EXPECTED[5], 7: EXPECTED[7]}
    assert f"{column} is blank" in warning
    assert choices.facts["rows_dropped"] == 3


def test_a_blank_case_is_never_dropped_since_its_choice_set_is_unknown():
    with pytest.raises(DataError, match="case is blank"):
        build(study(changed(1, case=np.nan), drop_incomplete=True))


def test_the_split_does_not_depend_on_row_order():
    samples = []
    for table in (trips(), trips()[::-1]):
        choices, _ = build(study(table, search={"objective": "holdout"}))
        samples.append(dict(zip(cases(choices), choices.sample, strict=True)))
    assert samples[0] == samples[1]
    assert sorted(samples[0].values()) == [0, 0, 1]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (changed(4, chosen=0), {}, r"no chosen alternative.*\(row 4\)"),
        (changed(3, chosen=1), {}, r"more than one chosen alternative.*\(row 4\)"),
        (changed(3, chosen=2), {}, r"neither 0 nor 1.*\(row 4\)"),
        (changed(3, alt=10), {}, r"same alternative twice.*\(2 rows: 4, 5\)"),
        (changed(3, cost=np.nan), {}, r"variables.cost: .*cost is blank.*\(row 4\)"),
        (changed(4, seats=0), {"size": "seats"}, r"chosen alternative has size 0.*\(row 5\)"),
        (trips(), {"weight": "cost"}, "weight varies within a case"),
        (trips(), {"cluster": "alt"}, "cluster varies within a case"),
        (trips(), {"case": "cas"}, "data.case: .*Did you mean 'case'"),
        (trips().query("chosen == 1"), {}, "Every case has one row"),
        (trips(), {"variables": {"v": "income"}}, r'case alone.*"income \* category\(alt\)"'),
    ],
)
def test_faults_are_named(table, settings, message):
    with pytest.raises(DataError, match=message):
        build(study(table, **settings))


@pytest.mark.parametrize("name", ["travelmode", "heating", "fishing", "japanese_fdi"])
def test_textbook_designs_give_the_reference_likelihood(shared_data, name):
    reference = json.loads((shared_data / "choice" / "reference.json").read_text("utf-8"))[name]
    (path,) = (shared_data / "choice").glob(f"{name}.csv*")
    choices, warnings = build(study(path, {column: column for column in reference["estimate"]}))
    utility = sum(reference["estimate"][term] * values for term, values in design(choices).items())
    totals = np.add.reduceat(np.exp(utility), choices.case_starts[:-1])
    likelihood = (utility[choices.chosen] - np.log(totals)).sum()
    assert likelihood == pytest.approx(reference["log_likelihood"], abs=1e-6)
    assert warnings == []
