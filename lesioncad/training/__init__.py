"""Trainers of every shipped model."""
