"""The columns of MLflow's tables that we use. MLflow creates and migrates the tables."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, MetaData, Table, Text

metadata = MetaData()

experiments = Table(
    "experiments",
    metadata,
    Column("experiment_id", Integer, primary_key=True),
    Column("name", Text),
    Column("artifact_location", Text),
    Column("lifecycle_stage", Text),
    Column("creation_time", BigInteger),
    Column("last_update_time", BigInteger),
)

experiment_tags = Table(
    "experiment_tags",
    metadata,
    Column("key", Text),
    Column("value", Text),
    Column("experiment_id", Integer),
)

runs = Table(
    "runs",
    metadata,
    Column("run_uuid", Text, primary_key=True),
    Column("name", Text),
    Column("source_type", Text),
    Column("source_name", Text),
    Column("entry_point_name", Text),
    Column("user_id", Text),
    Column("status", Text),
    Column("start_time", BigInteger),
    Column("end_time", BigInteger),
    Column("source_version", Text),
    Column("lifecycle_stage", Text),
    Column("artifact_uri", Text),
    Column("experiment_id", Integer),
)


def _texts(name: str) -> Table:
    return Table(
        name, metadata, Column("key", Text), Column("value", Text), Column("run_uuid", Text)
    )


def _numbers(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("key", Text),
        Column("value", Double),
        Column("timestamp", BigInteger),
        Column("step", BigInteger),
        Column("is_nan", Boolean),
        Column("run_uuid", Text),
    )


params = _texts("params")
tags = _texts("tags")
metrics = _numbers("metrics")
latest_metrics = _numbers("latest_metrics")

RUN_DETAILS = (params, tags, metrics, latest_metrics)
"""The tables with a foreign key to `runs`."""
