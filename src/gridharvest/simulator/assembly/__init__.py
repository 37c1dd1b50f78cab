"""Turn a site and its jobs into the engine's tables."""
