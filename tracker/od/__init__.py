"""Forests and matrix estimators. Knows no file, database or terminal."""
