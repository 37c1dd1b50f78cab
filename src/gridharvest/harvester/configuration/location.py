"""Find the configuration and its store without loading the back ends, so that a query starts quickly."""

from pathlib import Path

from gridharvest.harvester.errors import HarvesterError

DEFAULT_CONFIGURATION = Path("gridharvest.yaml")
DEFAULT_STORE = Path("jobs.duckdb")


def configured_store(configuration: Path) -> Path:
    import yaml

    try:
        settings = yaml.safe_load(configuration.read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError):
        raise HarvesterError(f"{configuration} is not valid YAML; `gridharvest check` says where") from None
    named = settings.get("store") if isinstance(settings, dict) else None
    return configuration.parent / Path(str(named or DEFAULT_STORE)).expanduser()
