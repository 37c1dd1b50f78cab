class SimulationError(Exception):
    """A site, scenario or policy cannot be simulated. The message names the cause."""
