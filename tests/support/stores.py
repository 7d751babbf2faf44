"""Fixtures that give tests a store."""
