"""Joins a study to a method and a store."""
