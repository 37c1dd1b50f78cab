"""Keep the daemon's forecasts, bounded in age and number."""

from gridharvest.store.forgotten_users import without_forgotten
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import Rows, load_rows

MOST_PER_SITE = 100_000
_KEPT_DAYS = 30
# A start that was forecast for years ahead must not stay for years.
_LONGEST_KEPT_DAYS = 90


def store_forecasts(draft: Draft, rows: Rows) -> None:
    """Add rows of `forecast_records`, and delete those whose intervals ended longest ago.

    A user or source that was removed while the forecasts were being made stays out.
    """
    connection = draft.connection
    load_rows(connection, rows, like="forecast_records", into="new_forecasts")
    like_staged_jobs = """
        (SELECT *, '' AS raw, '' AS problem FROM job_records LIMIT 0) UNION ALL BY NAME
        FROM new_forecasts WHERE source IN (SELECT source FROM live_records)"""
    columns = ", ".join(connection.table("forecast_records").columns)
    connection.execute(f"""
        INSERT INTO forecast_records SELECT {columns} FROM ({without_forgotten(connection, like_staged_jobs)});
        DELETE FROM forecast_records WHERE rowid IN (
            SELECT rowid FROM forecast_records
            QUALIFY row_number() OVER (PARTITION BY site ORDER BY start_high DESC) > {MOST_PER_SITE}
                OR start_high < now() - INTERVAL {_KEPT_DAYS} DAY
                OR forecast_at < now() - INTERVAL {_LONGEST_KEPT_DAYS} DAY
        )""")
    draft.changed = True
