"""Fixtures that give tests a store."""

import shutil
import uuid

import pytest

from tests.support.postgres import find_programs, temporary_server
from tracker.store.database import Database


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
    return postgres_server.create_database(f"store_{uuid.uuid4().hex}", template="empty_store")


@pytest.fixture(params=["sqlite", "postgresql"])
def store_location(request):
    fixture = {"sqlite": "store_folder", "postgresql": "postgres_store"}[request.param]
    return str(request.getfixturevalue(fixture))
