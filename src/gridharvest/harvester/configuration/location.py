"""Find the configuration and its store without loading the back ends, so that a query starts quickly."""

from pathlib import Path

from gridharvest.common.errors import HarvesterError
from gridharvest.store.location import DEFAULT_STORE

DEFAULT_CONFIGURATION = Path("gridharvest.yaml")


def configured_store(configuration: Path) -> Path:
    import yaml

    from gridharvest.common.yaml_files.text import yaml_text

    try:
        settings = yaml.load(yaml_text(configuration), yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError):
        raise HarvesterError(f"{configuration} is not valid YAML; `gridharvest check` says where") from None
    entries = settings.items() if isinstance(settings, dict) else ()
    named = next((value for key, value in entries if key.casefold() == "store"), None)
    return configuration.parent / Path(str(named or DEFAULT_STORE)).expanduser()
