"""SQL for the addresses by which grid services name themselves."""


def host_of(address: str) -> str:
    """The host in lower case, from 'https://host:443/arex', 'host:8443/queue' or 'host'."""
    return rf"nullif(lower(regexp_extract({address}, '^(?:\w+://)?([^:/\s]*)', 1)), '')"
