"""Synthetic scans with known ground truth, for the demo, the examples and the tests."""
