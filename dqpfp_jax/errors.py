"""The one error that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The command line prints the message alone and exits non-zero."""
