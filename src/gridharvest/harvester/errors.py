class HarvesterError(Exception):
    """The configuration, the store or a query is at fault. The message says what to do."""
