"""Import and harvest synthetic PBS, Grid Engine and LSF accounting logs.

uv run python benchmarks/import_batch_logs.py [JOBS] [--only FORMAT]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from support.measuring import GRIDHARVEST, measure

# A tenth of the jobs are array tasks, a tenth span several nodes, and one in thirty fails.
_JOBS = """
    CREATE MACRO draw(job, salt, count) AS (hash(job * 31 + salt) % count)::BIGINT;
    CREATE MACRO span(s) AS printf('%02d:%02d:%02d', s // 3600, s % 3600 // 60, s % 60);
    CREATE MACRO stamp(second) AS strftime(make_timestamp(second * 1000000), '%m/%d/%Y %H:%M:%S');
    CREATE VIEW jobs AS
    SELECT range + 1000000 AS n, if(n % 1000 < 100, n % 1000 + 1, 0) AS task, if(task > 0, n // 1000 * 1000, n) AS id,
        'user' || draw(n, 1, 300) AS owner, 'project' || draw(n, 1, 300) % 40 AS project,
        'app' || draw(n, 9, 200) || '_' || draw(n, 10, 50) AS name,
        ['short', 'long', 'gpu'][1 + draw(n, 11, 3)] AS queue,
        1735689600 + range * 30 AS submitted, submitted + draw(n, 3, 7200) AS started,
        1 + draw(n, 4, 100000) AS wall, started + wall AS ended,
        if(draw(n, 5, 10) = 0, 2 + draw(n, 6, 7), 1) AS nodes, 1 << draw(n, 7, 6) AS each, nodes * each AS cores,
        [printf('n%03d', draw(n, 8, 900) + place) FOR place IN range(nodes)] AS hosts,
        wall * cores * (50 + draw(n, 14, 50)) // 100 AS cpu, 1000 + draw(n, 13, 2000000) AS rss_kb,
        (draw(n, 12, 30) = 0)::INTEGER AS status
    FROM range(getvariable('jobs'))"""

_LINES = {
    # As in a real log, each job has a Q and an S line besides its E line.
    "pbs": """
        SELECT id || if(task > 0, '[' || task || ']', '') || '.server' AS full_id,
            format('user={} group=staff account="{}" project=_pbs_project_default jobname={} queue={} ctime={} '
                'qtime={} etime={} ', owner, project, name, queue, submitted, submitted, submitted) AS who,
            format('Resource_List.mem={}gb Resource_List.ncpus={} Resource_List.nodect={} Resource_List.place=scatter '
                'Resource_List.select={}:ncpus={} Resource_List.walltime=48:00:00', 2 * cores, cores, nodes, nodes,
                each) AS asked,
            format('start={} exec_host={} exec_vnode={} ', started,
                array_to_string([host || '/0*' || each FOR host IN hosts], '+'),
                array_to_string([format('({}:ncpus={})', host, each) FOR host IN hosts], '+')) AS placed,
            unnest([
                format('{};Q;{};{}{}', stamp(submitted), full_id, who, asked),
                format('{};S;{};{}{}{}', stamp(started), full_id, who, placed, asked),
                format('{};E;{};{}{}{} session=9716 end={} Exit_status={} resources_used.cpupercent=98 '
                    'resources_used.cput={} resources_used.mem={}kb resources_used.ncpus={} resources_used.vmem={}kb '
                    'resources_used.walltime={} run_count=1', stamp(ended), full_id, who, placed, asked, ended, status,
                    span(cpu), rss_kb, cores, 2 * rss_kb, span(wall))
            ]) AS line
        FROM jobs""",
    "sge": """
        SELECT format('{}.q:{}:staff:{}:{}:{}:sge:0:{}:{}:{}:0:{}:{}:{}.076421:0.145688:{}:0:0:0:0:27515:1:0:256:24:0:'
            '0:0:276:68:{}:defaultdepartment:{}:{}:{}:{}.222109:0.000008:0.002004:-l h_rt=172800,h_vmem=2G{}:0.000000:'
            'NONE:{}:0:0', queue, hosts[1], owner, name, id, submitted, started, ended, status, wall, cpu, rss_kb,
            project, if(cores > 1, 'mpi', 'NONE'), cores, task, cpu, if(cores > 1, ' -pe mpi ' || cores, ''),
            2048 * rss_kb) AS line
        FROM jobs""",
    # A fifth of the commands hold quotes.
    "lsf": """
        SELECT array_to_string([format('"{}*{}"', each, host) FOR host IN hosts], ' ') AS slots,
            format('"JOB_FINISH" "10.108" {} {} 1501 33554450 {} {} 0 0 {} "{}" "{}" "rusage[mem=2048]" "" "" "login1" '
                '"/home/{}" "" "out/%J.txt" "" "{}.{}" 0 {} {} {} 60.0 "{}" "{}" {}.172267 1.259018 {} 0 -1 0 0 769684 '
                '4 0 936 32 -1 0 0 0 87 4 -1 "" "{}" {} {} "" "" {} {} 0 "" "" "" "" 0 "" 0 "" -1 "" "" "" "" -1 "" "" '
                '6160 "" {} "" "" 4 1110 "default" 1041 "jfincache" 1032 "0" 1033 "0" 0 172800 4194304 {} '
                '"select[type == any] order[r15s:pg] rusage[mem=2048.00] " "" -1 "" -1 0 "" 0 0 "" {} "/home/{}" 0 "" '
                '0.000000 0.00 0.00 0.00 0.00 {} {} -1 0 0 0 0 1 "schedulingOverhead" "0.00"',
                ended, id, cores, submitted, started, owner, queue, owner, submitted, id, nodes, slots, 64 >> status,
                name, if(n % 5 = 0, './run --label ""a b""', './run input.dat'), cpu, rss_kb, project, 256 * status,
                cores, task, rss_kb, started, rss_kb // 2, wall, owner, nodes, slots) AS line
        FROM jobs""",
}


def write_log(path: Path, format: str, jobs: int) -> None:
    with duckdb.connect() as connection:
        connection.execute(f"SET VARIABLE jobs = {jobs}; {_JOBS}")
        connection.execute(
            f"COPY (SELECT line FROM ({_LINES[format]})) TO '{path}' (HEADER false, DELIMITER '\t', QUOTE '')"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--only", choices=_LINES)
    arguments = parser.parse_args()
    for format in [arguments.only] if arguments.only else _LINES:
        with TemporaryDirectory() as folder:
            log, store, settings = (Path(folder, name) for name in ("log", "jobs.duckdb", "gridharvest.yaml"))
            write_log(log, format, arguments.jobs)
            settings.write_text(f"sources: [{{name: cluster, type: {format}, path: log}}]")
            for command in (["import", log], ["harvest", "--config", settings]):
                store.unlink(missing_ok=True)
                run = measure(GRIDHARVEST, *command, "--store", store)
                with duckdb.connect(store, read_only=True) as connection:
                    ((stored,),) = connection.sql("SELECT count(*) FROM jobs").fetchall()
                print(
                    f"{format} {command[0]}: {stored:,} of {arguments.jobs:,} synthetic jobs "
                    f"({log.stat().st_size / 1e6:,.0f} MB) stored in {run.seconds:.1f} s ({run.cpu_seconds:.1f} s of "
                    f"CPU), {stored / run.seconds:,.0f} jobs/s, peak {run.peak_mb:,.0f} MB"
                )


if __name__ == "__main__":
    main()
