"""Harvest a source into a scratch store, as a user's configuration would."""

import yaml

import gridharvest


def configure(store, *sources, **settings):
    path = store.folder / "gridharvest.yaml"
    path.write_text(yaml.safe_dump({"store": str(store.path), "sources": list(sources), **settings}))
    return path


def harvest(store, source, **settings):
    """The outcome of one pass: `added`, `updated`, `rejected`, `gaps`, and `error` (None on success)."""
    (outcome,) = gridharvest.harvest(configure(store, source, **settings))
    return outcome


def check(store, source):
    """The outcome of `check`: `ok` and `message`."""
    (outcome,) = gridharvest.check(configure(store, source))
    return outcome
