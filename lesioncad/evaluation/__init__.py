"""Measures accuracy against reference labels."""
