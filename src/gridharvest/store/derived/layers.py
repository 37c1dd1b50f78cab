"""Link the records that several layers keep of one piece of work, and count it once.

A payload runs in a pilot, which a CE hands to a batch system, whose node may be a virtual machine. Where
payloads are known they are counted, since they are the work. Otherwise the batch job is.
"""

import duckdb

from gridharvest.store.database import first_row
from gridharvest.store.derived.hardware import short_name
from gridharvest.store.publication import Draft

CLOCK_SLACK = "INTERVAL 10 MINUTE"
# An id this long is random, and so names one job whatever the site or time.
_UNIQUE_ID_CHARS = 16


def batch_id(text: str) -> str:
    """Return SQL for the bare number in the job id `text`: '41.server' and HTCondor's '41.0' are both job 41."""
    return rf"regexp_replace({text}, '(\.0)?(\.\D.*)?$', '')"


def _last_segment(text: str) -> str:
    return f"regexp_replace({text}, '^.*/', '')"


def same_period(connection: duckdb.DuckDBPyConnection, scope: str) -> str:
    """Return a condition that holds for at least the rows that ran at the same time as those that meet `scope`."""
    period = f"""
        SELECT min(coalesce(started_at, ended_at)) - {CLOCK_SLACK}, max(ended_at) + {CLOCK_SLACK},
            bool_or(ended_at IS NULL)
        FROM job_records WHERE {scope}"""
    first, last, undated = first_row(connection, period)
    if undated or not first:
        return "true"
    return f"(ended_at >= '{first}' AND coalesce(started_at, ended_at) <= '{last}' OR ended_at IS NULL)"


def link_layers(draft: Draft, scope: str = "true") -> None:
    """Set `layer_parent` and `layer_role` of the rows that meet `scope`, and of all that ran at the same time."""
    connection = draft.connection
    if scope == "true":
        connection.execute(
            "UPDATE job_records SET layer_parent = NULL, layer_role = NULL "
            "WHERE coalesce(layer_parent, layer_role) IS NOT NULL"
        )
    around = same_period(connection, scope)
    nested = "kind = 'vm' OR contains(extra, '\"local_job_id\"') OR contains(extra, '\"pilot_reference\"')"
    layer = "(source, backend, kind, contains(extra, '\"routed_from_job_id\"') IS TRUE)"
    layers, may_nest = first_row(
        connection, f"SELECT count(DISTINCT {layer}), bool_or({nested}) FROM job_records WHERE {around}"
    )
    if layers > 1 and may_nest:
        connection.execute(_links(around))
        connection.execute(_MARK_RECORDS)


def _links(around: str) -> str:
    """Return SQL that fills the table `links` with each child and parent among the rows that meet `around`."""

    def joined(key: str, condition: str, rank: int) -> str:
        return f"""
            SELECT child.stored_row AS child, child.kind AS child_kind, parent.stored_row AS parent,
                parent.kind AS parent_kind, parent.job_id AS parent_id, {rank} AS rank
            FROM records child JOIN records parent ON {key}
            WHERE parent.kind <> 'payload' AND child.kind <> 'vm' AND child.stored_row <> parent.stored_row
                AND ({condition})
            QUALIFY row_number() OVER (
                PARTITION BY child.stored_row
                ORDER BY parent.local_id IS NULL, (child.site = parent.site) IS NOT TRUE,
                    abs(epoch(child.began) - epoch(parent.began))
            ) = 1"""

    overlap = f"(child.began <= parent.ended_at + {CLOCK_SLACK} AND child.ended_at >= parent.began - {CLOCK_SLACK})"
    # Sources may call one site by different names, so a shared host or start counts as well.
    same_place = "(child.site = parent.site OR child.node = parent.node)"
    same_start = "abs(epoch(child.began) - epoch(parent.began)) < 120 AND (child.node <> parent.node) IS NOT TRUE"
    in_pilot = f"""length(parent.grid_id) >= {_UNIQUE_ID_CHARS} AND {overlap} IS NOT FALSE
        OR {overlap} AND (child.site = parent.site OR (child.node <> parent.node) IS NOT TRUE)"""
    in_batch_job = f"""parent.local_id IS NULL AND parent.kind <> 'vm'
        AND (child.local_cluster <> lower(parent.cluster)) IS NOT TRUE
        AND ({same_place} AND {overlap} IS NOT FALSE OR {same_start})"""
    # An accounting record repeats what the CE knows.
    republished = f"""child.backend = 'apel' AND parent.backend <> 'apel' AND {overlap}
        AND ({same_place} OR child.grid_id = parent.grid_id)"""
    return f"""
        CREATE OR REPLACE TEMP TABLE links AS
        WITH records AS MATERIALIZED (
            SELECT rowid AS stored_row, backend, kind, site, job_id, coalesce(started_at, ended_at) AS began,
                coalesce(ended_at, CASE WHEN kind = 'vm' THEN 'infinity'::TIMESTAMPTZ END) AS ended_at,
                {short_name("host")} AS node, CASE WHEN kind = 'vm' THEN {short_name("job_name")} END AS vm_name,
                {_last_segment("job_id")} AS grid_id, {_last_segment("extra ->> 'pilot_reference'")} AS pilot_id,
                {batch_id("job_id")} AS batch_id,
                {batch_id("coalesce(copy_local_id, extra ->> 'local_job_id')")} AS local_id,
                cluster, lower(coalesce(copy_local_cluster, extra ->> 'local_cluster')) AS local_cluster
            FROM job_records LEFT JOIN (
                -- An HTCondor-CE knows another batch system's id only on its routed copy of the job.
                SELECT site AS copy_site, job_id AS copy_id, extra ->> 'routed_from_job_id' AS copy_of,
                    any_value(extra ->> 'local_job_id') AS copy_local_id,
                    any_value(extra ->> 'local_cluster') AS copy_local_cluster
                FROM job_records WHERE {around} AND contains(extra, '"routed_from_job_id"') GROUP BY ALL
            ) ON job_id = copy_of AND (extra ->> 'local_job_id') = copy_id AND site IS NOT DISTINCT FROM copy_site
            WHERE {around} AND backend <> 'probe'
        )
        {joined("child.pilot_id = parent.grid_id", in_pilot, 1)}
        UNION ALL {joined("child.local_id = parent.batch_id", in_batch_job, 2)}
        UNION ALL {joined("child.local_id = parent.local_id", republished, 3)}
        UNION ALL {joined("child.node = parent.vm_name", overlap, 4)}"""


_MARK_RECORDS = """
    UPDATE job_records SET layer_parent = parent_id
    FROM (SELECT child, arg_min(parent_id, rank) AS parent_id FROM links GROUP BY child)
    WHERE job_records.rowid = child AND layer_parent IS DISTINCT FROM parent_id;

    UPDATE job_records SET layer_role = role
    FROM (
        WITH carriers AS (SELECT parent FROM links WHERE child_kind = 'payload' AND parent_kind <> 'vm'),
        batch_links AS (FROM links WHERE rank IN (2, 3) AND child_kind <> 'payload'),
        pilots AS (
            FROM carriers
            UNION SELECT parent FROM batch_links WHERE child IN (FROM carriers)
            UNION SELECT child FROM batch_links WHERE parent IN (FROM carriers)
        )
        SELECT stored_row, max(role) AS role FROM (
            SELECT parent AS stored_row, 'pilot' AS role FROM pilots
            UNION ALL SELECT child, 'duplicate' FROM batch_links
            UNION ALL SELECT parent, 'host' FROM links WHERE parent_kind = 'vm'
        ) GROUP BY stored_row
    )
    WHERE job_records.rowid = stored_row AND layer_role IS DISTINCT FROM role AND layer_role IS DISTINCT FROM 'pilot'
"""
