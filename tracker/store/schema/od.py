"""Tables of origin-destination searches."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from tracker.store.schema.searches import RunId, metadata

forests = Table(
    "tracker_forests",
    metadata,
    Column("run_id", RunId, primary_key=True),
    Column("search_id", Integer, nullable=False, index=True),
    Column("model", Text, nullable=False),
    Column("features", Text, nullable=False),
    Column("features_per_split", Integer, nullable=False),
    Column("min_leaf", Integer, nullable=False),
    Column("trees", Integer, nullable=False),
    Column("oob_error", Double),
    Column("test_error", Double),
    Column("oob_score", Double),  # the proper score that picks the chain's forests
    Column("r_squared", Double),
    Column("slope", Double),
    Column("trees_to_settle", Integer),
    Column("rho", Double),
    Column("sigma_squared", Double),
    Column("chosen", Boolean, nullable=False),
)

oob_curves = Table(
    "tracker_oob_curves",
    metadata,
    Column("run_id", RunId, primary_key=True),
    Column("trees", Integer, primary_key=True),
    Column("oob_error", Double),
    Column("test_error", Double),
    sqlite_with_rowid=False,
)

matrices = Table(
    "tracker_matrices",
    metadata,
    Column("run_id", RunId, primary_key=True),
    Column("search_id", Integer, nullable=False, index=True),
    Column("estimator", Text, nullable=False),
    Column("log_loss", Double),
    Column("srmse", Double),
    Column("cpc", Double),
    Column("mean_distance", Double),
    Column("intrazonal_share", Double),
    Column("empty_cell_share", Double),
)
