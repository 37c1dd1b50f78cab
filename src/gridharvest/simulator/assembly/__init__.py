"""Turn a site and its jobs into the engine's tables. `build.build_state` calls the other modules in turn."""
