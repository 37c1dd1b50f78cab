class InputError(Exception):
    """A file or a server's reply cannot be used. The message names the origin and the cause."""


class UnrecognisedInput(InputError):
    """A file is empty or of no known format."""
