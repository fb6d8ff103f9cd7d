"""The one exception that users are meant to read."""


class DecocdrError(Exception):
    """Bad input or a bad state, with a one-line message that names the cause."""
