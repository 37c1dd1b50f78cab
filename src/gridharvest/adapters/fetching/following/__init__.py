"""Follow log files: which to read (`files`), where to cut them (`pieces`), and the base `source`."""
