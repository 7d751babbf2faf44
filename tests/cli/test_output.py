import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tracker.cli.layout import table_text
from tracker.cli.output import print_object, print_sections, print_table

NAMES = st.text("abc_é漢", min_size=1, max_size=14)


def test_json_is_strict_and_exact(capsys):
    frame = pd.DataFrame(
        {
            "x": [0.1 + 0.2, np.nan, np.inf],
            "n": pd.array([1, None, 3], dtype="Int64"),
            "when": pd.to_datetime(["2026-03-31", None, None], utc=True),
            "text": ["=1+1", None, "é"],
        }
    )
    print_table(frame, "json", columns=["x"])
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail) == [
        {"x": 0.1 + 0.2, "n": 1, "when": "2026-03-31T00:00:00+00:00", "text": "=1+1"},
        {"x": None, "n": None, "when": None, "text": None},
        {"x": None, "n": 3, "when": None, "text": "é"},
    ]


@pytest.mark.parametrize("dtype", [str, object, "category"])
def test_csv_keeps_text_as_text_and_numbers_as_numbers(capsys, dtype):
    texts = pd.Series(["=1+1", "-log(x)", " @sum", "-5", "a,\nb", None], dtype=dtype)
    print_table(pd.DataFrame({"+name": texts, "x": -(0.1 + 0.2)}), "csv")
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'+name", "x"]
    assert [text for text, _ in rows] == ["'=1+1", "'-log(x)", "' @sum", "-5", "a,\nb", ""]
    assert {float(number) for _, number in rows} == {-(0.1 + 0.2)}


def test_tables_show_markup_and_control_codes_literally():
    text = table_text(pd.DataFrame({"note": ["[red]<b>[/red]", "\x1b[2J"]}), 80)
    assert text.splitlines()[2:] == ["[red]<b>[/red]", r"\x1b[2J"]


def test_small_and_large_numbers_keep_their_digits():
    text = table_text(pd.DataFrame({"x": [123456789.126, 1.5e-12, -0.0123, np.nan]}), 80)
    assert text.split()[2:] == ["123456789.13", "1.5e-12", "-0.012"]


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(NAMES, min_size=1, max_size=12), min_size=1, max_size=9))
def test_a_table_fits_its_width_and_cuts_nothing(cells):
    row = {"id": "f" * 32} | {f"c{i}": ",".join(names) for i, names in enumerate(cells)}
    text = table_text(pd.DataFrame([row]), 80)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert {"f" * 32}.union(*cells) <= set(re.split(r"[\s,]+", text))


def test_sections_are_one_table_in_csv(capsys):
    print_sections({"a": pd.DataFrame({"n": [1]}), "b": pd.DataFrame({"x": [0.5]})}, "csv")
    assert capsys.readouterr().out.splitlines() == ["section,n,x", "a,1,", "b,,0.5"]


def test_an_object_keeps_its_tables_in_every_format(capsys):
    fields = {"run_id": "abc", "aic": np.float64(1.5), "coefficients": [{"term": "jobs"}]}
    print_object(fields, "json")
    assert json.loads(capsys.readouterr().out) == fields
    for format in ("table", "csv"):
        print_object(fields, format)
        assert {"abc", "1.5", "jobs"} <= set(re.split(r"[\s,]+", capsys.readouterr().out))
