"""SQL for what grid sites do to compare unlike machines: scaled durations and published benchmark scores."""

# Clocks and polling account for smaller differences.
_TOLERANCE_S = 60
# No two machines of one cluster differ by more.
_LARGEST_FACTOR = 10


def scale_factor(wall: str, span: str, known_scaled: str = "false") -> str:
    """By how much a site multiplied `wall`, or NULL if it did not. `span` is the end minus the start.

    Nothing else makes a job's wall time longer than its span, but suspension makes it shorter. So a factor
    below 1 counts only where durations are `known_scaled`.
    """
    return f"""CASE WHEN {span} > 0 AND {wall} / {span} BETWEEN {1 / _LARGEST_FACTOR} AND {_LARGEST_FACTOR} AND (
        {wall} > 1.02 * {span} + {_TOLERANCE_S} OR {known_scaled} AND abs({wall} - {span}) > 1
    ) THEN {wall} / {span} END"""


def overlong(wall: str, span: str) -> str:
    """The `suspect` of a wall time that no scaling explains."""
    return f"""CASE WHEN {span} >= 0 AND {wall} > {_LARGEST_FACTOR} * {span} + {_TOLERANCE_S}
        THEN 'wall time far longer than from start to end' END"""


def hs23(benchmark: str, score: str) -> str:
    """A score of 1 is what ARC and APEL write when none is configured. WLCG counts 250 SI2k as one HS06."""
    return f"""CASE WHEN try_cast({score} AS DOUBLE) > 1 THEN try_cast({score} AS DOUBLE) / CASE
        WHEN lower({benchmark}) IN ('hepspec', 'hepspec06', 'hepscore23') THEN 1
        WHEN lower({benchmark}) = 'si2k' THEN 250
    END END"""
