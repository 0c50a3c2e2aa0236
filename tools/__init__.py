"""Writes the parts of the repository that follow from the code. `make docs` runs it."""
