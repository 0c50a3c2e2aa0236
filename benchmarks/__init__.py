"""Times whole commands beside their peers, in one run. docs/speed.md has the method."""
