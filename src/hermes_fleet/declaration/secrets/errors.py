"""Kept apart, so that catching it does not load the cryptography."""


class SecretError(Exception):
    """Its message never holds a secret."""

    def __init__(self, message: str, concerns_all: bool = False) -> None:
        super().__init__(message)
        # Whether every secret of the store fails for the same reason.
        self.concerns_all = concerns_all
