"""SQL from the lines of sacct's text to job records."""

from collections.abc import Mapping

from gridharvest.adapters.backends.slurm import resources
from gridharvest.adapters.backends.slurm.cells import COUNT, DURATION, MIB, USED_FIELDS, read_cells, reject_text
from gridharvest.adapters.backends.slurm.layout import Layout
from gridharvest.adapters.backends.slurm.records import STATE_WORDS, job_records
from gridharvest.adapters.backends.slurm.requests import submit_line_array_limit, submit_line_dependencies
from gridharvest.adapters.backends.slurm.resources import tres_number, tres_value
from gridharvest.adapters.backends.slurm.steps import MEASURES, folded_steps, is_lifelong, job_usage
from gridharvest.adapters.contract import ORIGIN_STRIDE
from gridharvest.common.quoting import literal

# Slurm 16 and 17 leak their "per CPU" flag, the top bit of a 32-bit count of MiB, into ReqMem.
_PER_CPU_FLAG = 2**31 * MIB
# Until slurmdbd has all of a very short job's record, ReqMem is the 64-bit code for "no value".
_MEMORY_NOT_SET = 2.0**62 * MIB

_ESSENTIAL = ("Submit", "Start", "End", "Elapsed", "ElapsedRaw", "AllocCPUS", "NCPUS")
# The fields from which each measure of a step can come.
_MEASURED_BY = {
    "cpu": ("TotalCPU", "UserCPU", "SystemCPU", "TRESUsageInTot"),
    "memory": ("MaxRSS", "AveRSS", "TRESUsageInTot", "TRESUsageInMax"),
    "disk_read": ("TRESUsageInTot", "MaxDiskRead"),
    "disk_write": ("TRESUsageOutTot", "MaxDiskWrite"),
    "energy": ("ConsumedEnergyRaw", "ConsumedEnergy", "TRESUsageInTot"),
    "gpu_memory": ("TRESUsageInTot",),
    "gpu_percent": ("TRESUsageInTot",),
}
# Amounts within the lists of usage. The totals cover all tasks; the Max fields cover only one.
_AMOUNTS = {
    "all_cpu": ("TRESUsageInTot", "cpu", DURATION),
    "all_memory": ("TRESUsageInTot", "mem", COUNT),
    "all_read": ("TRESUsageInTot", "fs/disk", COUNT),
    "all_written": ("TRESUsageOutTot", "fs/disk", COUNT),
    "all_energy": ("TRESUsageInTot", "energy", COUNT),
    "gpu_memory": ("TRESUsageInTot", "gres/gpumem", COUNT),
    "gpu_percent": ("TRESUsageInTot", "gres/gpuutil", COUNT),
    "largest_memory": ("TRESUsageInMax", "mem", COUNT),
}
_STEP_FIELDS = (
    *("JobID", "JobIDRaw", "Start", "End", "Elapsed", "ElapsedRaw", "NTasks", "AllocCPUS", "NCPUS", "NNodes"),
    *dict.fromkeys(field for fields in _MEASURED_BY.values() for field in fields),
)


def lines_query(layout: Layout, zones: Mapping[str, str]) -> str:
    """Return SQL for job records from the tables `job_lines` and `step_lines`. `zones` has abbreviations' offsets."""
    jobs = read_cells("job_lines", layout, USED_FIELDS, _ESSENTIAL, zones)
    steps = f"""
        SELECT *, before(id, '.') AS owner, {is_lifelong("substr(id, instr(id, '.') + 1)")} AS lifelong
        FROM ({read_cells("step_lines", layout, _STEP_FIELDS)})"""
    if layout.fields[0] == layout.id_field:
        # The usual order, which spares splitting each job's line a second time.
        owners = f"SELECT position, before(text, {literal(layout.delimiter)}) AS id FROM job_lines"
    else:
        owners = f"SELECT position, id FROM ({read_cells('job_lines', layout, ('JobID', 'JobIDRaw'))})"
    measures = [measure for measure, fields in _MEASURED_BY.items() if layout.has(*fields)]
    # An extern step has a task on each node.
    one_task = "lifelong AND (NOT contains(id, '.e') OR coalesce(NNodes_value, 1) = 1)"
    return f"""
        WITH owners AS MATERIALIZED ({owners}),
        -- A requeued job has several lines, each followed by its own steps.
        placed AS MATERIALIZED (
            SELECT step.position, problem, flaw, owner, nearest.position AS nearest, lifelong,
                CASE WHEN NOT lifelong THEN nullif(Start, '') END AS began,
                CASE WHEN NOT lifelong THEN nullif("End", '') END AS ended,
                coalesce(ElapsedRaw_value, Elapsed_value) AS elapsed, task_memory, {", ".join(MEASURES)}
            FROM ({_with_usage(steps, layout, one_task)}) step
            LEFT JOIN owners nearest ON nearest.position = above AND nearest.id = owner
        ),
        -- In a file that was sorted afterwards, a step goes to the last line with its id.
        strays AS MATERIALIZED (
            SELECT step.position, max(owners.position) AS elsewhere
            FROM owners JOIN (FROM placed WHERE nearest IS NULL) step
                ON owners.id = owner AND owners.position // {ORIGIN_STRIDE} = step.position // {ORIGIN_STRIDE}
            GROUP BY ALL
        ),
        steps AS NOT MATERIALIZED (
            SELECT *, coalesce(nearest, elsewhere) AS job_position FROM placed LEFT JOIN strays USING (position)
        ),
        folded AS ({folded_steps("(FROM steps WHERE problem IS NULL)", measures)})
        ({job_records(_job_fields(jobs, layout))})
        UNION ALL BY NAME
        SELECT min(position) AS position, 'steps, folded into their jobs' AS skipped, count(*) AS records
        FROM steps WHERE job_position IS NOT NULL AND problem IS NULL GROUP BY position // {ORIGIN_STRIDE}
        UNION ALL BY NAME
        SELECT position, {reject_text(layout)} AS raw, problem FROM step_lines JOIN (
            SELECT position, coalesce(problem, 'a step with no line for its job') AS problem
            FROM steps WHERE job_position IS NULL OR problem IS NOT NULL
        ) USING (position)"""


def _if_present(layout: Layout, field: str, value: str) -> str:
    """Return the SQL `value`, or NULL if the dump lacks `field`, which spares each batch the planning of it."""
    return value if layout.has(field) else "NULL"


def _with_usage(lines: str, layout: Layout, one_task: str = "false") -> str:
    """Return the query `lines` with what each line consumed added, as the columns that `folded_steps` takes.

    `one_task` is SQL for whether a line that does not count its tasks is known to have only one.
    """
    texts = ["*"]
    amounts = ["*"]
    for name, (field, resource, reader) in _AMOUNTS.items():
        if layout.has(field):
            texts.append(f"{tres_value(field, resource)} AS {name}_text")
        amounts.append(f"{_if_present(layout, field, reader.format(f'{name}_text'))}::DOUBLE AS {name}")
    alone = f"coalesce(NTasks_value = 1, {one_task} OR coalesce(AllocCPUS_value, NCPUS_value) = 1)"
    return f"""
        SELECT *, coalesce(nullif(TotalCPU_value, 0), nullif(UserCPU_value + SystemCPU_value, 0), all_cpu) AS cpu,
            coalesce(MaxRSS_value, largest_memory) AS task_memory,
            coalesce(all_memory, CASE WHEN {alone} THEN task_memory END, AveRSS_value * NTasks_value) AS memory,
            coalesce(all_read, MaxDiskRead_value) AS disk_read, coalesce(all_written, MaxDiskWrite_value) AS disk_write,
            nullif(coalesce(ConsumedEnergyRaw_value, ConsumedEnergy_value, all_energy), 0) AS energy
        FROM (SELECT {", ".join(amounts)} FROM (SELECT {", ".join(texts)} FROM ({lines})))"""


def _gpus(layout: Layout) -> str:
    """Return SQL for `gpus` and `gpu_model`. A site need not count GPUs as TRES, and before 20.11 GRES listed them."""
    counts = [resources.tres_gpus("tres")]
    models = [resources.tres_gpu_model("tres")]
    if layout.has("AllocGRES"):
        counts.append(resources.gres_gpus("AllocGRES"))
        models.append(resources.gres_gpu_model("AllocGRES"))
    if layout.has("ReqGRES", "ReqTRES"):
        # One of XDMoD's lists has ReqGRES where another has ReqTRES.
        asked = "coalesce(ReqGRES, CASE WHEN NOT contains(ReqTRES, '=') THEN ReqTRES END)"
        per_node = f"if(contains({asked}, 'PER_JOB'), 1, coalesce(nodes, 1))"
        counts.append(f"CASE WHEN {asked} <> '' THEN {resources.gres_gpus(asked)} * {per_node} END")
        models.append(f"CASE WHEN {asked} <> '' THEN {resources.gres_gpu_model(asked)} END")
    counts.append("CASE WHEN coalesce(tres, AllocGRES, ReqGRES) IS NOT NULL THEN 0 END")
    return f"coalesce({', '.join(counts)}) AS gpus, coalesce({', '.join(models)}) AS gpu_model"


def _job_fields(jobs: str, layout: Layout) -> str:
    """Return SQL for the columns that `job_records` takes, from the query `jobs` and the table `folded`."""

    def count(resource: str, allocated: tuple[str, ...], requested: str) -> str:
        counts = [*(f"nullif({name}_value, 0)" for name in allocated), tres_number("tres", resource)]
        return f"coalesce({', '.join(counts)}, {requested}_value)"

    whole_states = f"[word FOR word IN {list(STATE_WORDS)} IF starts_with(word, before(State[:-2], ' '))]"
    depends_on = submit_line_dependencies("SubmitLine", "Eligible <> Submit")
    return rf"""
        SELECT job.position, {reject_text(layout)} AS raw, problem, id, JobIDRaw AS raw_id, JobName AS job_name,
            CASE WHEN folded.flaw IS NULL THEN job.flaw ELSE concat_ws('; ', job.flaw, folded.flaw) END AS flaw,
            coalesce(nullif("User", ''), UID) AS user_name, coalesce(nullif(Account, ''), "Group") AS group_name,
            "Partition" AS queue, QOS AS qos, Cluster AS cluster, Comment AS comment, NodeList AS node_list,
            Reservation AS reservation, Constraints AS constraints,
            CASE WHEN ends_with(State, '+') AND len({whole_states}) = 1 THEN {whole_states}[1] ELSE State END
                AS native_state,
            ExitCode_value::INTEGER AS exit_status,
            if(ends_with(ExitCode, ':0'), 0, try_cast(split_part(ExitCode, ':', 2) AS INTEGER)) AS exit_signal,
            Submit_value AS submitted_at, Eligible_value AS eligible_at, Start_value AS started_at,
            End_value AS ended_at, "End" IS DISTINCT FROM 'Unknown' AS ended,
            Start IS NOT NULL AND Start_value IS NULL AS never_started,
            coalesce(ElapsedRaw_value, Elapsed_value) AS wall_s, Suspended_value AS suspended_s,
            coalesce(Timelimit_value, 60 * TimelimitRaw_value) AS time_limit_s,
            {count("cpu", ("AllocCPUS", "NCPUS"), "ReqCPUS")} AS cores,
            {count("node", ("AllocNodes", "NNodes"), "ReqNodes")} AS nodes,
            {_gpus(layout)}, {tres_number("AllocTRES_value", "billing")} AS billing,
            {_if_present(layout, "SubmitLine", depends_on)}::VARCHAR[] AS depends_on,
            {_if_present(layout, "SubmitLine", submit_line_array_limit("SubmitLine"))}::INTEGER AS array_limit,
            SubmitLine AS submit_line, coalesce({tres_number("requested_tres", "cpu")}, ReqCPUS_value) AS asked_cores,
            coalesce({tres_number("requested_tres", "node")}, ReqNodes_value) AS asked_nodes,
            {resources.tres_gpus("requested_tres")} AS asked_gpus,
            {resources.tres_gpu_model("requested_tres")} AS asked_gpu_model,
            {resources.tres_licences("requested_tres")} AS asked_licences,
            ends_with(ReqMem, 'n') AND ReqMem_value < {_PER_CPU_FLAG} AS memory_is_per_node,
            CASE
                WHEN ReqMem_value IS NULL OR ReqMem_value >= {_MEMORY_NOT_SET}
                THEN binary_bytes({tres_value("coalesce(requested_tres, tres)", "mem")}, {MIB})
                WHEN ReqMem_value >= {_PER_CPU_FLAG} THEN (ReqMem_value - {_PER_CPU_FLAG}) * cores
                WHEN ends_with(ReqMem, 'c') THEN ReqMem_value * cores
                ELSE ReqMem_value
            END AS requested_memory_bytes,
            binary_bytes({tres_value("AllocTRES_value", "mem")}, {MIB}) AS allocated_memory_bytes,
            -- The job's line repeats the sum of its steps' CPU time, and has no memory of its own.
            coalesce(job.cpu, folded.cpu) AS cpu_s,
            {job_usage("coalesce(ElapsedRaw_value, Elapsed_value)")},
            CASE WHEN folded.task_memory IS NULL THEN coalesce(steps_memory, job.memory) ELSE steps_memory END
                AS max_rss_bytes,
            greatest(job.task_memory, folded.task_memory) AS max_task_rss_bytes,
            coalesce(folded.disk_read, job.disk_read) AS disk_read_bytes,
            coalesce(folded.disk_write, job.disk_write) AS disk_write_bytes,
            coalesce(job.energy, nullif({tres_number("AllocTRES_value", "energy")}, 0), folded.energy) AS energy_j
        FROM (
            SELECT *, CASE WHEN contains(ReqTRES, '=') THEN ReqTRES END AS requested_tres,
                coalesce(AllocTRES_value, requested_tres) AS tres
            FROM ({_with_usage(jobs, layout)})
        ) job
        LEFT JOIN folded ON job_position = job.position"""
