"""The database: the only package that knows MLflow or SQL."""
