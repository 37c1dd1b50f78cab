"""Turn the ids that recorded jobs waited for into links between positions."""

import duckdb
import numpy as np
import pyarrow as pa

from gridharvest.simulator.jobs import Integers

# An array's tasks are submitted within this time, and its id comes round again much later.
_ARRAY_SPAN_S = 86_400
# Two large arrays, of which one waits for the other, would otherwise fill the memory with their pairs.
_MOST_LINKS = 10_000_000


def dependency_links(connection: duckdb.DuckDBPyConnection, rows: pa.Table) -> Integers:
    """Return rows of two positions in `rows`: a job, and one that it waited for.

    `rows` has `job_id`, `array_id`, `depends_on`, `first_submit_s`, and `id_scope`, within which ids count. An array's
    id stands for all of its tasks, and a repeated id for the latest such job that was not submitted later. An id
    that matches no row gives no link.
    """
    with connection.cursor() as cursor:
        cursor.register("replayed", rows.append_column("position", pa.array(np.arange(len(rows)))))
        cursor.execute(f"""
            CREATE TEMP TABLE wanted AS
            SELECT position, id_scope, first_submit_s, unnest(depends_on) AS id FROM replayed;

            CREATE TEMP TABLE known AS
            FROM (
                SELECT position, id_scope, first_submit_s, job_id AS id, 0 AS span_s FROM replayed
                UNION ALL SELECT position, id_scope, first_submit_s, array_id, {_ARRAY_SPAN_S} FROM replayed
            ) WHERE id IN (SELECT id FROM wanted);

            CREATE TEMP TABLE matched AS
            SELECT wanted.position, wanted.id_scope, wanted.id, known.first_submit_s AS latest_s
            FROM wanted ASOF JOIN known ON wanted.id = known.id AND wanted.id_scope = known.id_scope
                AND wanted.first_submit_s >= known.first_submit_s;

            -- An array's last tasks come first here: they are the likeliest to end last.
            CREATE TEMP TABLE meant AS
            SELECT id_scope, id, latest_s, waiters, position,
                row_number() OVER (PARTITION BY id_scope, id, latest_s ORDER BY position DESC) AS from_last
            FROM (SELECT id_scope, id, latest_s, count(*) AS waiters FROM matched GROUP BY ALL)
                JOIN known USING (id_scope, id)
            WHERE first_submit_s BETWEEN latest_s - span_s AND latest_s""")
        links_by_depth = cursor.execute("SELECT sum(waiters) FROM meant GROUP BY from_last ORDER BY from_last")
        totals = np.cumsum([count for (count,) in links_by_depth.fetchall()])
        depth = max(int(np.count_nonzero(totals <= _MOST_LINKS)), 1)
        links = cursor.execute(f"""
            SELECT DISTINCT matched.position AS job, meant.position AS awaited
            FROM matched JOIN meant USING (id_scope, id, latest_s) WHERE from_last <= {depth} ORDER BY ALL
        """).fetchnumpy()
    return np.column_stack([links["job"], links["awaited"]]).astype(np.int64)


def without_circles(links: Integers) -> Integers:
    """Return the links less those that form a circle, in which no job could ever start."""
    job, awaited = links.T
    if (awaited < job).all():
        return links
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = links.max() + 1
    _, circle = connected_components(coo_array((np.ones(len(job)), (job, awaited)), (size, size)), connection="strong")
    kept: Integers = links[circle[job] != circle[awaited]]
    return kept
