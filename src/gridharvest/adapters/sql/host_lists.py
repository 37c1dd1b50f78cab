"""SQL for allocations that name a host once for each of its slots."""


def distinct_hosts(names: str) -> str:
    """The first host, where the job's script ran, then the others in order of name."""
    # No lambda may refer to the list: DuckDB would copy it for each element.
    ordered = f"list_sort(list_distinct({names}))"
    first = f"list_position({ordered}, {names}[1])"
    return f"""CASE WHEN len({names}) = 1 THEN {names} WHEN len({names}) > 1
        THEN list_concat({names}[:1], {ordered}[:{first} - 1], {ordered}[{first} + 1:]) END"""
