"""Fixtures that give tests a store."""

import shutil
import uuid
from pathlib import Path

import pytest
from sqlalchemy import func, select

from tests.support.postgres import find_programs, temporary_server
from tracker.store.database import Database

REPOSITORY = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def store_template(tmp_path_factory):
    """An empty store. Copy it; never write to it."""
    folder = tmp_path_factory.mktemp("template") / "mlruns"
    Database.open(folder, write=True).close()
    return folder


@pytest.fixture
def store_folder(store_template, tmp_path):
    return shutil.copytree(store_template, tmp_path / "mlruns")


@pytest.fixture(scope="session")
def postgres_server():
    """Each test process has a server of its own."""
    if find_programs() is None:
        pytest.skip("PostgreSQL is not installed")
    with temporary_server() as server:
        Database.open(server.create_database("empty_store"), write=True).close()
        yield server


@pytest.fixture
def postgres_store(postgres_server, tmp_path, monkeypatch):
    """The URL, password included, of an empty store."""
    monkeypatch.setenv("TRACKER_ARTIFACTS", str(tmp_path / "artifacts"))
    name = f"store_{uuid.uuid4().hex}"
    yield postgres_server.create_database(name, template="empty_store")
    postgres_server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def store_location(request):
    fixture = {"sqlite": "store_folder", "postgresql": "postgres_store"}[request.param]
    return str(request.getfixturevalue(fixture))


@pytest.fixture
def db(store_location):
    """An empty store, open for writing, on each kind of database."""
    with Database.open(store_location, write=True) as database:
        yield database


def mlflow_client(db):
    """MLflow's own client, on the same database."""
    from mlflow import MlflowClient

    return MlflowClient(db.engine.url.render_as_string(hide_password=False))


def count(db, table):
    return db.rows(select(func.count()).select_from(table))[0][0]
