"""Find the job of each incoming record. Only temporary tables are written.

Most records have an id that nothing else has, or come again exactly as they are stored. SQL sets those aside, and only
the others are compared one by one.

A record is known by its `serial`. A job is known by its key: its stored row, or `-1 - serial` of its first record if it
is new.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from math import ceil
from operator import itemgetter
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from gridharvest.adapters.conform import register_table
from gridharvest.adapters.parsing.arrays import from_lines, to_arrow
from gridharvest.adapters.record import COLUMNS, TABLE_BACKENDS, Basis
from gridharvest.store.database import first_row, first_value, has_rows
from gridharvest.store.identity.comparing import WIDEST_SHIFT_S, ZONE_STEP_S, Origin, Record
from gridharvest.store.identity.matching import Job, Matches, match
from gridharvest.store.identity.origins import OriginTables
from gridharvest.store.identity.readings import ID_MADE, SITE_BASIS, readings_of, stored_rows

_RECORDS_AT_ONCE = 100_000
_TIMES = ("submitted_at", "started_at", "ended_at")
_DETAILS = (
    *("nullif(state, 'unknown')", "cores", "nodes", "gpus", "job_name", "queue", "group_name", "exit_code"),
    *("lower(split_part(host, '.', 1))", "round(cpu_s)", "round(energy_j)", "work_units"),
)
# Unlike a job's runs, the commands that probes measure inside one job may overlap. Exact times tell them apart.
_RAN_IN = "if(backend = 'probe', concat_ws(' ', epoch_ms(started_at), wall_s), cluster)"
_DIGEST = f"hash({', '.join(name for name in COLUMNS if name != 'attempt')}, site_basis, time_basis, zone)"
# Where the fields of a `Record` lie among the columns of `_compared`, after the origin.
_SCALARS = slice(1, 14)
_INSTANTS = slice(14, 17)
_CLOCKS = slice(17, 20)
_OTHER_VALUES = slice(20, None)


@dataclass(frozen=True)
class Placement:
    """The names of the temporary tables that say what each incoming record is. A record in none is a new job.

    `twin_sites` counts, by the other site, the records that equal a job of another site and were kept apart from it.
    """

    twin_sites: Counter[str]
    # The `serial` of each record that is stored as it is, with its `stored_row`, `origin` and `stored_origin`.
    unchanged: str = "unchanged"
    # The `serial` and `job` of each record whose job has other records too, stored or incoming.
    joined: str = "joined"
    # The `serial` of each record that may or may not be a stored job, with the `reason`.
    doubtful: str = "doubtful"
    # The hash of each id that more than one record or row has.
    repeated_ids: str = "repeated_ids"
    # The `stored_row` of each row that has the id of an incoming record.
    same_id_rows: str = "same_id_rows"


def place(connection: duckdb.DuckDBPyConnection, incoming: str, origins: OriginTables) -> Placement:
    """Match the records in the view `incoming` with the stored jobs and with each other."""
    matcher = _Matcher(connection, incoming, origins.known)
    _find_repeated_ids(connection, incoming)
    if has_rows(connection, "repeated_ids"):
        matcher.run(_candidates_by_id(connection, incoming), same_id=True)
    if candidates := _candidates_by_time(connection, incoming, origins.arriving):
        matcher.run(candidates, same_id=False)
    connection.execute("""
        CREATE OR REPLACE TEMP TABLE joined AS
        FROM placed WHERE job >= 0 OR job IN (SELECT job FROM placed WHERE job <> -1 - serial)""")
    return Placement(matcher.twin_sites)


def place_stored(connection: duckdb.DuckDBPyConnection, condition: str) -> str:
    """Match the stored rows that meet `condition` with each other; a later row is newer.

    Return a query for each matched `stored_row` and the `first_row` of its job.
    """
    connection.execute(f"""
        CREATE OR REPLACE TEMP VIEW rows_as_records AS
        SELECT rowid AS serial, rowid AS arrival, * FROM job_records WHERE {condition}""")
    repeated = "job_id IN (SELECT job_id FROM rows_as_records GROUP BY job_id HAVING count(*) > 1)"
    matcher = _Matcher(connection, "rows_as_records", "origins")
    matcher.run(_arrivals_by_id(f"rows_as_records WHERE {repeated}"), same_id=True)
    return "SELECT serial AS stored_row, -1 - job AS first_row FROM placed"


def _find_repeated_ids(connection: duckdb.DuckDBPyConnection, incoming: str) -> None:
    """Fill `same_id_rows` and `repeated_ids`, and make `unchanged` empty."""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE same_id_rows AS
        SELECT rowid AS stored_row, hash(job_id) AS id_hash FROM job_records
        WHERE job_id IN (SELECT job_id FROM {incoming});

        CREATE OR REPLACE TEMP TABLE repeated_ids AS
        SELECT id_hash
        FROM (SELECT hash(job_id) AS id_hash FROM {incoming} UNION ALL SELECT id_hash FROM same_id_rows)
        GROUP BY id_hash HAVING count(*) > 1;

        CREATE OR REPLACE TEMP TABLE unchanged (
            serial BIGINT, stored_row BIGINT, origin INTEGER, stored_origin INTEGER
        )""")


def _candidates_by_id(connection: duckdb.DuckDBPyConnection, incoming: str) -> str:
    """Fill `unchanged`, and return a query for the records and readings of the ids that need comparing."""
    outline = f"""
        hash(job_id) AS id_hash, {_DIGEST} AS digest, origin, hash(source) AS source, source = 'import' AS imported,
        CASE WHEN {SITE_BASIS} > {Basis.ASSUMED:d} THEN hash(site) END AS site,
        CASE WHEN cluster IS NOT NULL THEN hash(cluster) END AS cluster,
        coalesce(started_at, ended_at, submitted_at) AS began"""
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE new_outlines AS
        SELECT serial, {outline} FROM {incoming} WHERE hash(job_id) IN (FROM repeated_ids);

        CREATE OR REPLACE TEMP TABLE old_outlines AS
        SELECT rowid AS stored_row, job_key, {outline}
        FROM job_records WHERE {stored_rows(connection, "same_id_rows")};

        INSERT INTO unchanged
        SELECT serial, stored_row, new.origin, old.origin
        FROM new_outlines new JOIN old_outlines old USING (id_hash, digest) WHERE job_key IS NULL;

        -- Records that all differ in cluster, or all in site, time and source, are different jobs without comparing.
        CREATE OR REPLACE TEMP TABLE ambiguous_ids AS
        SELECT id_hash FROM (FROM new_outlines UNION ALL BY NAME FROM old_outlines)
        WHERE id_hash IN (SELECT id_hash FROM new_outlines ANTI JOIN unchanged USING (serial))
        GROUP BY id_hash
        HAVING list_unique(list(cluster)) < count(*) AND count(*) > least(
            list_unique(list(site)), list_unique(list(began)), list_unique(list(if(imported, site, source)))
        ) OR count(job_key) > 0;

        DELETE FROM unchanged
        WHERE serial IN (SELECT serial FROM new_outlines WHERE id_hash IN (FROM ambiguous_ids));

        CREATE OR REPLACE TEMP TABLE compared_rows AS
        SELECT stored_row FROM same_id_rows WHERE id_hash IN (FROM ambiguous_ids);
        DROP TABLE new_outlines;
        DROP TABLE old_outlines""")
    stored = f"""
        SELECT job_hash AS block, stored_row AS key, -1 AS arrival, newness AS serial, NULL::INTEGER[] AS listed_by,
            {_compared("false")}
        FROM ({readings_of(stored_rows(connection, "compared_rows"), "hash(job_id) AS job_hash")})"""
    arrivals = _arrivals_by_id(f"{incoming} WHERE hash(job_id) IN (FROM ambiguous_ids)")
    return f"{stored} UNION ALL {arrivals}"


def _candidates_by_time(connection: duckdb.DuckDBPyConnection, incoming: str, origins: str) -> str | None:
    """Return a query for the new and stored jobs that share a time, where one has no id of its own, or None."""
    slack = f"INTERVAL {2 * WIDEST_SHIFT_S} SECOND"
    new = f"""{incoming} WHERE serial NOT IN (
        SELECT serial FROM unchanged UNION ALL SELECT serial FROM doubtful
        UNION ALL SELECT serial FROM placed WHERE job <> -1 - serial)"""
    times = ", ".join(_TIMES)
    summary = f"""
        SELECT count(*), bool_or({ID_MADE}), count(DISTINCT origin), min(least({times})) - {slack},
            max(greatest({times})) + {slack}
        FROM {new}"""
    count, any_made, origin_count, first, last = first_row(connection, summary)
    if not count:
        return None
    if first:
        in_period = " OR ".join(f"{time} BETWEEN '{first}' AND '{last}'" for time in _TIMES)
    else:
        in_period = f"coalesce({times}) IS NULL"
    nearby = f"({in_period})" if any_made else f"({in_period}) AND {ID_MADE}"
    may_match_each_other = any_made and origin_count > 1
    if not may_match_each_other and not has_rows(connection, f"job_records WHERE {nearby}"):
        return None

    anchor = _anchor(connection, new, nearby)
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE listings AS
        SELECT job, list(DISTINCT origin) AS listed_by FROM (
            SELECT job, origin FROM placed JOIN {incoming} USING (serial)
            UNION ALL SELECT stored_row, origin FROM unchanged
        ) GROUP BY job;

        CREATE OR REPLACE TEMP TABLE anchors AS
        SELECT -1 - serial AS key, {anchor} AS anchor, origin, {ID_MADE} AS id_made, coalesce(zone, '') AS zone
        FROM {new}
        UNION ALL
        SELECT rowid, {anchor}, -1, {ID_MADE}, if(time_basis IS NULL, '?', coalesce(zone, '')) FROM job_records
        WHERE {nearby} AND rowid NOT IN (
            SELECT job FROM listings WHERE len(listed_by) = (SELECT count(*) FROM {origins})
        )""")
    in_one_zone = first_value(connection, "SELECT min(zone) = max(zone) FROM anchors")
    block = "anchor" if in_one_zone else f"anchor % {ZONE_STEP_S}"
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE blocks AS
        SELECT key, hash({block}) AS block FROM anchors WHERE {block} IN (
            SELECT {block} FROM anchors GROUP BY ALL HAVING min(origin) < max(origin) AND bool_or(id_made)
        );
        CREATE OR REPLACE TEMP TABLE compared_rows AS SELECT key AS stored_row FROM blocks WHERE key >= 0""")
    return f"""
        SELECT block, key, arrival, serial, listed_by, compared.* EXCLUDE (key, arrival, serial) FROM (
            SELECT stored_row AS key, -1 AS arrival, newness AS serial, {_compared("job_id_made")}
            FROM ({readings_of(stored_rows(connection, "compared_rows"), f"{ID_MADE} AS job_id_made")})
            UNION ALL SELECT -1 - serial, arrival, serial, {_compared(ID_MADE)} FROM {incoming}
        ) compared JOIN blocks USING (key) LEFT JOIN listings ON job = key"""


def _anchor(connection: duckdb.DuckDBPyConnection, new: str, nearby: str) -> str:
    """Return SQL for a time, in seconds, that all the tables concerned have, or else for the run time."""
    counts = ", ".join(f"count({time}) > 0" for time in _TIMES)
    tables = connection.sql(f"""
        SELECT {counts} FROM {new} GROUP BY origin
        UNION SELECT {counts} FROM job_records WHERE {nearby} GROUP BY origin""").fetchall()
    dated_tables = [has_time for has_time in tables if any(has_time)]
    common = [f"epoch({time})" for place, time in enumerate(_TIMES) if all(has[place] for has in dated_tables)]
    return f"floor(coalesce({', '.join([*common, 'wall_s'])}))::BIGINT"


def _arrivals_by_id(rows: str) -> str:
    """Return a query for the incoming `rows` as candidates, in one block for each id."""
    return f"""
        SELECT hash(job_id) AS block, -1 - serial AS key, arrival, serial, NULL::INTEGER[] AS listed_by,
            {_compared("false")}
        FROM {rows}"""


def _compared(id_made: str) -> str:
    """Return SQL for the fields of a `Record`, with its tuples laid flat, as the columns c0, c1, ..."""
    instants = [f"floor(epoch({time}))::BIGINT" for time in _TIMES]
    clocks = [
        f"CASE WHEN zone <> 'UTC' THEN floor(epoch(timezone(zone, {time})))::BIGINT ELSE {instant} END"
        for time, instant in zip(_TIMES, instants, strict=True)
    ]
    columns = [
        *("origin", "source", "backend", "kind", "attempt", id_made, "site", SITE_BASIS, _RAN_IN, "user_name"),
        *("time_basis", "zone", "try_cast(wall_s AS BIGINT)", _DIGEST, *instants, *clocks, *_DETAILS),
    ]
    return ", ".join(f"{column} AS c{place}" for place, column in enumerate(columns))


class _Matcher:
    """Runs `match` on blocks of candidates, and keeps the outcome in the temporary tables `placed` and `doubtful`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, incoming: str, known_origins: str) -> None:
        connection.execute("""
            CREATE OR REPLACE TEMP TABLE placed (serial BIGINT, job BIGINT);
            CREATE OR REPLACE TEMP TABLE doubtful (serial BIGINT, reason VARCHAR)""")
        self.twin_sites: Counter[str] = Counter()
        self._connection = connection
        self._incoming = incoming
        self._known_origins = known_origins
        self._origins: dict[int, Origin] = {}
        self._is_edit = cache(self._find_whether_edit)

    def run(self, candidates: str, *, same_id: bool) -> None:
        """Match the rows of the query `candidates`. Only rows with the same `block` are compared with each other."""
        connection = self._connection
        count = first_value(connection, f"CREATE OR REPLACE TEMP TABLE candidates AS {candidates}")
        if not count:
            return
        known = connection.sql(f"""
            SELECT origin, source, file, coalesce(rows, 0), first_end, last_end, shares_ids IS TRUE
            FROM {self._known_origins} WHERE origin IN (SELECT c0 FROM candidates)""").fetchall()
        self._origins = {row[0]: Origin(*row) for row in known} | self._origins
        parts = ceil(count / _RECORDS_AT_ONCE)
        for part in range(parts):
            matches = Matches(twin_sites=self.twin_sites)
            for jobs, arrivals in self._blocks(f"candidates WHERE block % {parts} = {part}"):
                match(jobs, arrivals, matches, is_edit=self._is_edit, same_id=same_id)
            self._save(matches)
        connection.execute("DROP TABLE candidates")

    def _blocks(self, candidates: str) -> Iterator[tuple[list[Job], list[Job]]]:
        """Yield the stored jobs and the arriving records of each block, oldest first."""
        rows = self._connection.sql(f"FROM {candidates} ORDER BY block, arrival, serial").fetchall()
        for _, block in groupby(rows, itemgetter(0)):
            jobs: dict[int, Job] = {}
            arrivals = []
            for row in block:
                _, key, arrival, _, listed_by = row[:5]
                listed = {self._origins[number] for number in listed_by or () if number in self._origins}
                if arrival < 0:
                    jobs.setdefault(key, Job(key, [], listed)).records.append(self._record(row[5:]))
                else:
                    arrivals.append(Job(key, [self._record(row[5:])], listed))
            yield list(jobs.values()), arrivals

    def _record(self, row: tuple[Any, ...]) -> Record:
        # Format 1 did not note where a row came from, so no two are known to share an origin.
        origin = Origin(None) if row[0] is None else self._origins[row[0]]
        return Record._make((origin, *row[_SCALARS], row[_INSTANTS], row[_CLOCKS], row[_OTHER_VALUES]))

    def _save(self, matches: Matches) -> None:
        """Write `matches` to `placed` and `doubtful`. A record that was placed before follows the first record of its
        job.
        """
        connection = self._connection
        outcome = {
            "key": to_arrow(np.array([*matches.jobs, *matches.doubts], np.int64)),
            "found": to_arrow(np.array([*matches.jobs.values(), *matches.doubts], np.int64)),
            "reason": from_lines([""] * len(matches.jobs) + list(matches.doubts.values())),
        }
        register_table(connection, "outcome_stream", pa.table(outcome))
        connection.execute("""
            CREATE OR REPLACE TEMP TABLE outcome AS FROM outcome_stream;
            INSERT INTO placed SELECT -1 - key, key FROM outcome WHERE -1 - key NOT IN (SELECT serial FROM placed);
            INSERT INTO doubtful SELECT serial, reason FROM placed JOIN outcome ON job = key WHERE reason <> '';
            DELETE FROM placed WHERE job IN (SELECT key FROM outcome WHERE reason <> '');
            UPDATE placed SET job = found FROM outcome WHERE job = key AND found <> key""")
        connection.unregister("outcome_stream")

    def _find_whether_edit(self, new: Origin, old: Origin) -> bool:
        """Return whether the table `new` is a later version of the table `old`.

        Half of the smaller one must recur: by its times at the same path, and row for row at another.
        """
        if new is old:
            return False
        if old.number is None:
            return new.source != "import"
        if new.succeeds(old):
            marks = "hash(coalesce(submitted_at, started_at, ended_at))"
        elif min(new.rows, old.rows) > 1:
            marks = "hash(job_id, ended_at, user_name)"
        else:
            return False
        versions = f"origin IN (SELECT origin FROM {self._known_origins} WHERE file = ?)"
        recurring: int = first_value(
            self._connection,
            f"""SELECT count(*) FROM {self._incoming} WHERE origin = {new.number} AND {marks} IN (
                SELECT {marks} FROM job_records WHERE backend IN {TABLE_BACKENDS} AND {versions}
                UNION ALL SELECT {marks} FROM job_readings WHERE {versions}
                UNION ALL SELECT {marks} FROM {self._incoming} WHERE origin = {old.number})""",
            old.file,
            old.file,
        )
        return 2 * recurring >= max(1, min(new.rows, old.rows))
