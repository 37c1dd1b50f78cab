"""The errors that users are meant to read. The command line prints each as one message, with no traceback."""


class InputError(Exception):
    """A file or a server's reply cannot be used. The message names the origin and the cause."""


class UnrecognisedInput(InputError):
    """A file is empty or of no known format."""


class HarvesterError(Exception):
    """The configuration, the store or a query is at fault. The message says what to do."""


class AnalysisError(Exception):
    """The store cannot answer the question. The message says what is missing."""


class SimulationError(Exception):
    """A site, scenario or policy cannot be simulated. The message names the cause."""
