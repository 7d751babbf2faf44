"""Saves a study as files, and reads back what a search logged."""

import json

import pandas as pd


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def save_study(study, folder):
    """Its DataFrames become CSV files beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    data = dict(study["data"])
    for key, table in data.items():
        if isinstance(table, pd.DataFrame):
            table.to_csv(folder / f"{key}.csv", index=False)
            data[key] = f"{key}.csv"
    lines = [f"{key} = {toml_value(value)}" for key, value in (study | {"data": data}).items()]
    path = folder / "study.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


RESULTS = {
    "selections": """SELECT draw, variables, status, admissible, log_likelihood, objective, max_p
        FROM tracker_selections WHERE search_id = {} ORDER BY draw, variables""",
    "coefficients": """SELECT draw, variables, term, estimate, std_error
        FROM tracker_selections JOIN tracker_coefficients USING (run_id)
        WHERE search_id = {} ORDER BY draw, variables, term""",
    "steps": """SELECT t.draw, start, step, move, variable, accepted, variables
        FROM tracker_steps t LEFT JOIN tracker_selections USING (run_id)
        WHERE t.search_id = {} ORDER BY t.draw, start, step""",
    "optima": """SELECT draw, start, variables, objective FROM tracker_optima
        WHERE search_id = {} ORDER BY draw, start""",
    "presence": """SELECT variable, q, drop_cost FROM tracker_presence
        WHERE search_id = {} ORDER BY 1""",
    "forests": """SELECT stage, model, features, features_per_split, min_leaf, oob_error, chosen
        FROM tracker_forests WHERE search_id = {} ORDER BY 1, 2, 3, 4, 5""",
    "matrices": """SELECT estimator, log_loss, srmse FROM tracker_matrices
        WHERE search_id = {} ORDER BY 1""",
}


def results(store, search_id):
    return {name: store.sql(query.format(search_id)) for name, query in RESULTS.items()}


def assert_same_results(found, expected):
    assert any(len(frame) for frame in expected.values())
    for name, frame in expected.items():
        pd.testing.assert_frame_equal(found[name], frame, rtol=1e-10, atol=1e-8, obj=name)
