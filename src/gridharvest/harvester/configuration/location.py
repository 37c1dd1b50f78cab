"""Find the configuration and its store without loading the back ends, so that a query starts quickly."""

from pathlib import Path

from gridharvest.harvester.errors import HarvesterError
from gridharvest.harvester.store.location import DEFAULT_STORE

DEFAULT_CONFIGURATION = Path("gridharvest.yaml")


def configured_store(configuration: Path) -> Path:
    import webencodings
    import yaml

    try:
        settings = yaml.load(webencodings.decode(configuration.read_bytes(), "utf-8")[0], yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise HarvesterError(f"{configuration} is not valid YAML; `gridharvest check` says where") from None
    entries = settings.items() if isinstance(settings, dict) else ()
    named = next((value for key, value in entries if key.casefold() == "store"), None)
    return configuration.parent / Path(str(named or DEFAULT_STORE)).expanduser()
