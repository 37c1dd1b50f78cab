"""The compiled core: from tables of requests and nodes to a log of attempts. docs/architecture.md walks through it."""
