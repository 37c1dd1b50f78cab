"""The compiled core: from tables of requests and nodes to a log of attempts. docs/engine.md walks through it."""
