"""The primitive changes that steps are made of, each with its undo."""
