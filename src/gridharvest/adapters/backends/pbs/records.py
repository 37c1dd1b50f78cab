"""What the attributes of an end record mean."""

from gridharvest.adapters.backends.pbs.waiting import STAMP, STAMP_CHARS
from gridharvest.adapters.sql.host_lists import distinct_hosts
from gridharvest.adapters.sql.normalised_time import overlong, scale_factor
from gridharvest.adapters.sql.quoting import literal

_NUMBER = "try_cast({0} AS DOUBLE)"
# Some Torque releases write plain seconds in one field and hh:mm:ss in the next.
_DURATION = "clock_seconds({0})"
# '30b', '756960kb', '12.27M', or '4mw' in words of 8 bytes.
_SIZE = "binary_bytes(rtrim({0}, 'bBw'), 1) * CASE WHEN ends_with({0}, 'w') THEN 8 ELSE 1 END"
_MEASURES = {
    "ctime": ("ctime", _NUMBER),
    "start": ("start", _NUMBER),
    "finish": ("end", _NUMBER),
    "status": ("Exit_status", "try_cast({0} AS INTEGER)"),
    "wall": ("resources_used.walltime", _DURATION),
    "cpu": ("resources_used.cput", _DURATION),
    "rss": ("resources_used.mem", _SIZE),
    "time_limit": ("Resource_List.walltime", _DURATION),
    "memory": ("Resource_List.mem", _SIZE),
    "memory_each": ("Resource_List.pmem", _SIZE),
}
_LABELS = {"owner": "user", "queue_name": "queue", "account": "account", "name": "jobname", "exec_host": "exec_host"}
_LABELS |= {"node_requests": "Resource_List.nodes"}
# These may hold an equals sign.
_FREE_TEXT = ("jobname", "account", "Resource_List.nodes")
# Stands for a space inside a value.
_SPACE = "chr(1)"


def _value(key: str) -> str:
    """NULL where the key is absent. Of the `words`, only keys begin with a space."""
    value = f"words[list_position(words, ' {key}') + 1]"
    if key not in _FREE_TEXT:
        return value
    return f"CASE WHEN {value} IS NOT NULL THEN regexp_extract(body, ' {key}=([^ ]*)', 1) END"


def _text(name: str) -> str:
    return f"""CASE WHEN starts_with({name}, '"') THEN nullif(replace({name}[2:-2], {_SPACE}, ' '), '')
        WHEN {name} <> '' THEN {name} END"""


def _count(key: str) -> str:
    return f"try_cast({_value(key)} AS INTEGER)"


def _clock(text: str) -> str:
    return f"try_strptime({text}, ['%m/%d/%Y %H:%M:%S', '%m/%d/%Y_%H:%M:%S'])"


def _over_node_requests(resource: str, default: int) -> str:
    """The total of Torque's `nodes=2:ppn=8:gpus=1+bigmem:ppn=4`."""
    return f"""list_sum([
        coalesce(try_cast(before(request, ':') AS DOUBLE), 1)
            * coalesce(try_cast(before(string_split(request, ':{resource}=')[2], ':') AS DOUBLE), {default})
        FOR request IN string_split(node_requests, '+')
    ])"""


def job_records(timezone: str | None, *, scaled: bool) -> str:
    """SQL over the tables of `sort_lines`."""

    def instant(text: str) -> str:
        return f"epoch(timezone({literal(timezone or 'UTC')}, {_clock(text)}))"

    logged, queued = f"left(text, {STAMP_CHARS})", _value("queued")
    # With no zone configured, the Q record shows the clock's offset: it has the same moment in both forms.
    offset = "0" if timezone else f"coalesce({_NUMBER.format(_value('qtime'))} - {instant(queued)}, 0)"
    texts = ", ".join(f"{_value(key)} AS {name}_text" for name, (key, _) in _MEASURES.items())
    labels = ", ".join(f"{_value(key)} AS {name}" for name, key in _LABELS.items())
    measures = ", ".join(f"{reader.format(f'{name}_text')} AS {name}" for name, (_, reader) in _MEASURES.items())
    faults = " ".join(
        f"WHEN {name} IS NULL AND {name}_text <> '' THEN unreadable('{key}', {name}_text)"
        for name, (key, _) in _MEASURES.items()
    )
    return rf"""
        WITH split AS (
            SELECT position, text, regexp_matches(text, '^{STAMP};[A-Za-z];[^;]*;') AS is_record,
                string_split(text, ';') AS parts, parts[2] AS type, parts[3] AS full_id,
                ' ' || CASE WHEN len(parts) = 4 THEN parts[4] ELSE array_to_string(parts[4:], ';') END AS message,
                CASE WHEN contains(message, '"') AND regexp_matches(message, '="[^" ]* [^"]*"( |$)')
                    THEN array_to_string([
                        CASE WHEN place % 2 = 0 THEN replace(part, ' ', {_SPACE}) ELSE part END
                        FOR part, place IN string_split(message, '"')
                    ], '"')
                    ELSE message END AS body,
                string_split(replace(body, ' ', '= '), '=') AS words
            FROM ends WHERE regexp_matches(text, '^[ \t]*[^ \t]')
        ), attributes AS (
            SELECT position, text, is_record, type, full_id, body, words, {texts}, {labels},
                before(full_id, '.') AS short_id
            FROM split
        ), measured AS (
            SELECT *, {measures}, type IN ('D', 'A') AS deleted, coalesce(start > 0, false) AS ran,
                coalesce(nullif(finish, 0), CASE WHEN ran THEN start + wall END,
                    {instant(logged)} + CASE WHEN deleted THEN {offset} ELSE 0 END) AS ended,
                CASE WHEN ran THEN ended - start END AS span, {scale_factor("wall", "span", str(scaled))} AS factor,
                -- 'a/0+a/1', 'a/0-2,7' or 'a/0*8+b/0*8'
                CASE WHEN exec_host <> '' THEN string_split(exec_host, '+') END AS chunks,
                [before(chunk, '/') FOR chunk IN chunks] AS chunk_hosts,
                {distinct_hosts("chunk_hosts")} AS hosts,
                CASE WHEN NOT regexp_matches(exec_host, '\*|/\d+[-,]') THEN len(chunks) ELSE list_sum([
                    CASE WHEN contains(chunk, '*') THEN try_cast(string_split(chunk, '*')[2] AS DOUBLE)
                        ELSE coalesce(range_count(string_split(chunk, '/')[2]), 1) END
                    FOR chunk IN chunks
                ]) END AS slots,
                coalesce(nullif(slots, 0), {_over_node_requests("ppn", 1)}, {_count("Resource_List.ncpus")},
                    {_count("Resource_List.procs")}, {_count("resources_used.ncpus")}) AS cores
            FROM attributes
        ), judged AS (
            SELECT *, {_state()} AS state FROM measured
        )
        SELECT position, text AS raw,
            CASE
                WHEN NOT is_record THEN 'not an accounting record (date time;type;job id;attributes)'
                -- The server writes these after the requests, so the line was cut short.
                WHEN type = 'E' AND coalesce(finish_text, status_text, wall_text) IS NULL
                THEN 'an E record with no end or Exit_status'
                {faults}
            END AS problem,
            CASE
                WHEN ends_with(short_id, '[]') THEN 'summaries of job arrays, whose tasks have their own records'
                WHEN type = 'R' AND NOT ran THEN 'rerun notices that name no start'
            END AS skipped,
            CASE WHEN contains(short_id, '-') THEN regexp_replace(short_id, '^(\d+)-(\d+)$', '\1[\2]')
                ELSE short_id END AS job_id,
            state, type AS native_state, status AS exit_code,
            CASE
                WHEN deleted THEN CASE type WHEN 'D' THEN 'deleted' ELSE 'aborted' END || ' before its start'
                WHEN status > 256 THEN 'signal ' || status - 256
                WHEN status < 0 THEN 'PBS exit status ' || status
                WHEN status > 0 THEN 'exit code ' || status
            END AS failure_reason,
            {_text("owner")} AS user_name, queue_name AS queue,
            coalesce({_text("account")}, nullif({_text(_value("project"))}, '_pbs_project_default'),
                {_value("group")}) AS group_name,
            -- Torque does not quote a name with spaces.
            CASE WHEN regexp_matches(body, ' jobname=[^ ]* [^ =]+ ')
                THEN regexp_extract(body, ' jobname=([^ ]*(?: [^ =]+)*) ', 1) ELSE {_text("name")} END AS job_name,
            coalesce(nullif(ctime, 0), CASE WHEN deleted THEN {instant(queued)} END) AS submitted_at,
            CASE WHEN ran THEN start END AS started_at, ended AS ended_at,
            CASE WHEN ran THEN CASE WHEN factor IS NULL THEN wall ELSE span END END AS wall_s,
            CASE WHEN ran THEN cpu / coalesce(factor, 1) END AS cpu_s,
            nullif(time_limit, 0) / coalesce(factor, 1) AS time_limit_s, {overlong("wall", "span")} AS suspect,
            cores, hosts,
            CASE WHEN hosts IS NULL THEN try_cast(before({_value("Resource_List.nodect")}, ':') AS INTEGER) END
                AS nodes,
            coalesce(
                {_count("Resource_List.ngpus")}, {_count("Resource_List.gpus")}, {_count("Resource_List.gpu")},
                {_over_node_requests("gpus", 0)}
            ) AS gpus,
            nullif(rss, 0) AS max_rss_bytes,
            nullif(coalesce(memory, memory_each * cores), 0) AS requested_memory_bytes,
            without_nulls(json_object('server', nullif(full_id[strlen(short_id) + 2:], ''), 'time_scale', factor))
                AS extra
        FROM judged
        UNION ALL BY NAME
        SELECT position, 'records of other events (queued, started, ...)' AS skipped, n AS records FROM events"""


def _state() -> str:
    """A negative status is the server's own, and the two lines of descent number them differently."""
    return """CASE
        WHEN deleted THEN 'cancelled'
        WHEN type = 'R' THEN 'requeued'
        WHEN status = 0 THEN 'completed'
        WHEN status BETWEEN 1 AND 128 THEN 'failed'
        WHEN status IN (-26, -27) THEN 'out_of_memory'
        WHEN status IN (-28, -29) THEN 'timeout'
        WHEN status IN (-4, -5, -6) THEN 'node_fail'
        WHEN status IN (-10, -11, -12) AND NOT contains(body, ' exec_vnode=')
        THEN CASE status WHEN -10 THEN 'out_of_memory' ELSE 'timeout' END
        -- SIGKILL and SIGTERM, as the server and as a shell report them.
        WHEN status IN (137, 143, 265, 271) AND coalesce(wall, span) >= nullif(time_limit, 0) THEN 'timeout'
        WHEN status IN (265, 271) THEN 'cancelled'
        WHEN status IS NOT NULL THEN 'failed'
    END"""
