"""Converts public datasets from their published layouts to case tables, without importing torch."""
