"""What a job asked for. Accounting keeps some options only in its command line, of which no text is stored."""

_FLAGS = (
    "-[hHkOQsvW]+|--(?:parsable|hold|wait|quiet|verbose|(?:no-)?requeue|exclusive|over(?:subscribe|commit)|contiguous"
    "|spread-job|use-min-nodes|nice|no-kill|reboot|get-user-env|ignore-pbs|propagate|pty|x11|no-shell|label|unbuffered)"
)
# The command and its options, up to the script, whose arguments are its own.
_OPTIONS = rf"^\S+\s+(?:(?:{_FLAGS}|--[\w-]+=\S*|-\w\S+|--[\w-]+\s+\S+|-\w\s+\S+)\s+)*"
_DEPENDENCY = r"(?s).*\s(?:(?:-d\s*|--dep[a-z]*[=\s])((?:after|singleton)\S*)|--dep[a-z]*[=\s](\d\S*))"
_ARRAY_LIMIT = r"\s(?:-a\s*|--ar[a-z]*[=\s])\d[-,:\d]*%(\d+)"
_QUEUES = r"\s(?:-p\s*|--part[a-z]*[=\s])([\w.,-]+)\s"
_TASKS = r"\s(?:-n\s*|--ntasks[=\s])(\d+)\s"
_NODE_COUNT = r"\s(?:-N|--nodes\b|--ntasks-per-node|-w|--nodelist)"
_LICENCES = r"\s(?:-L\s*|--lic[a-z]*[=\s])([\w.@:*,-]+)\s"
_UNTYPED_GPUS = r"\s(?:--gres[=\s](?:\S+,)?gpu(?::\d+)?[,\s]|(?:-G\s*|--gpus(?:-per-[a-z]+)?[=\s])\d+\s)"


def submit_line_dependencies(line: str, was_kept: str) -> str:
    """Return SQL for the job ids that --dependency names in the command `line`.

    Slurm drops the line's quotes, so an option after --wrap may be part of the wrapped command. It counts only if
    `was_kept`, which is SQL for whether the job became eligible later than it was submitted.
    """
    options = f"regexp_extract({line} || ' ', '{_OPTIONS}')"
    own = rf"""CASE WHEN {was_kept} AND contains({options}, ' --wrap')
        THEN regexp_replace({line}, '(?s)[\s=(/](sbatch|srun|salloc)\s.*', '')
        ELSE before({options}, ' --wrap') END"""
    value = rf"regexp_replace(regexp_extract({own}, '{_DEPENDENCY}'), '(?s).*[\s=]', '')"
    return rf"""CASE WHEN contains({line}, ' -d') OR contains({line}, ' --dep')
        THEN regexp_extract_all({value}, '(?:^|[:,])(\d+(?:_\d+)?)', 1) END"""


def submit_line_array_limit(line: str) -> str:
    """Return SQL for the number after the percent sign of --array in the command `line`."""
    return f"CASE WHEN contains({line}, '%') THEN try_cast(regexp_extract({line}, '{_ARRAY_LIMIT}', 1) AS INTEGER) END"


def submit_line_options(line: str) -> str:
    """Return SQL for the command `line` up to its script or wrapped command, with a space at the end."""
    options = f"regexp_extract({line} || ' ', '{_OPTIONS}')"
    return f"CASE WHEN contains({line}, ' -') THEN before({options}, ' --wrap') || ' ' END"


def looser_requests() -> dict[str, str]:
    """Return SQL for the keys of `extra` that say where a job asked for less, or for something else, than it got.

    It reads the allocation's columns, `asked_cores`, `asked_nodes`, `asked_gpus`, `asked_gpu_model`,
    `asked_licences`, the `submit_line` and its `options`.
    """
    queues = f"regexp_extract(options, '{_QUEUES}', 1)"
    tasks = f"try_cast(regexp_extract(options, '{_TASKS}', 1) AS BIGINT)"
    # A script may have further options, which accounting does not keep.
    has_no_script = "(contains(submit_line, ' --wrap') OR NOT contains(before(submit_line, ' '), 'sbatch'))"
    counts_only_tasks = f"{has_no_script} AND {tasks} > 1 AND NOT regexp_matches(submit_line, '{_NODE_COUNT}')"
    return {
        "requested_queues": f"""CASE WHEN contains(options, ',') AND {queues} <> queue
            AND list_contains(string_split({queues}, ','), queue) THEN {queues} END""",
        "requested_cores": "CASE WHEN asked_cores > 0 AND asked_cores < cores THEN try_cast(asked_cores AS BIGINT) END",
        # GPUs are mostly asked for by the node, so that more nodes would mean more of them.
        "least_nodes": f"""CASE WHEN asked_nodes > 0 AND coalesce(gpus, 0) = 0
            AND (asked_nodes < nodes OR {counts_only_tasks}) THEN try_cast(asked_nodes AS BIGINT) END""",
        "task_cores": f"""CASE WHEN {tasks} > 1 AND asked_cores > {tasks} AND asked_cores % {tasks} = 0
            THEN try_cast(asked_cores / {tasks} AS BIGINT) END""",
        "even_nodes": f"""CASE WHEN nodes > 1 AND asked_nodes = nodes AND options IS NOT NULL
            AND (contains(options, ' --ntasks-per-node') OR {has_no_script} AND {tasks} IS NULL) THEN true END""",
        # TRES has only the licences that the site counts there.
        "licences": f"""coalesce(CASE WHEN contains(options, ' -L') OR contains(options, ' --lic')
            THEN nullif(replace(regexp_extract(options, '{_LICENCES}', 1), '*', ':'), '') END,
            nullif(asked_licences, ''))""",
        "whole_nodes": "CASE WHEN contains(options, ' --exclusive ') THEN true END",
        # A site that does not count GPUs by model shows none in either list.
        "any_gpu_model": f"""CASE WHEN asked_gpus > 0 AND asked_gpu_model IS NULL
            AND (gpu_model IS NOT NULL OR regexp_matches(options, '{_UNTYPED_GPUS}')) THEN true END""",
    }
