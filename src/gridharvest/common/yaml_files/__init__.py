"""Read YAML as people type it."""
