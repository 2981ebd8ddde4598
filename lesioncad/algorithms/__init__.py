"""The papers' algorithms, as functions on arrays."""
