"""A store written by any release opens, whole, in this one.

`format_N.sql` holds our tables and MLflow's rows as the first release of that format wrote them,
for generated data. Never edit one: append a migration, and add the next file.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import tracker
from tracker.store.formats import FORMAT
from tracker.store.schema import metadata


def connect(folder):
    return closing(sqlite3.connect(folder / "mlflow.db"))


def layout(connection):
    return {
        name: [column[1:4] for column in connection.execute(f"PRAGMA table_info({name})")]
        for name in metadata.tables
    }


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_store_opens_whole(number, store_folder, tmp_path):
    with connect(store_folder) as connection:
        current = layout(connection)
        for name in metadata.tables:
            connection.execute(f"DROP TABLE {name}")
        dump = Path(__file__).with_name(f"format_{number}.sql")
        connection.executescript(dump.read_text(encoding="utf-8"))

    store = tracker.Store(store_folder)
    assert store.list()["kind"].tolist() == ["selection", "od", "prediction"]
    with connect(store_folder) as connection:
        assert layout(connection) == current
    assert store.optima(1)["objective"].min() == pytest.approx(843.6790257980646)
    assert store.flows(2)["trips"].sum() == pytest.approx(12447.021518611695)
    assert store.prediction(3)["predicted"].sum() == pytest.approx(650)
    assert store.report(1, 2, 3, output=tmp_path / "report.html").stat().st_size > 10_000

    search = tracker.run(tracker.generate_region(200, 20).study, store=store_folder)
    assert search.search_id == 4
