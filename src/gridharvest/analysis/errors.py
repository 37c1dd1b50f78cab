class AnalysisError(Exception):
    """The store cannot answer the question. The message says what is missing."""
