"""Writing and reading of result directories."""
