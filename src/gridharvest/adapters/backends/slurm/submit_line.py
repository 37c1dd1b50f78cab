"""SQL for the options that accounting keeps only in a job's command line. Nothing else of that line is kept."""

_FLAGS = (
    "-[hHkOQsvW]+|--(?:parsable|hold|wait|quiet|verbose|(?:no-)?requeue|exclusive|over(?:subscribe|commit)|contiguous"
    "|spread-job|use-min-nodes|nice|no-kill|reboot|get-user-env|ignore-pbs|propagate|pty|x11|no-shell|label|unbuffered)"
)
# The command and its options, up to the script, whose arguments are its own.
_OPTIONS = rf"^\S+\s+(?:(?:{_FLAGS}|--[\w-]+=\S*|-\w\S+|--[\w-]+\s+\S+|-\w\s+\S+)\s+)*"
_DEPENDENCY = r"(?s).*\s(?:(?:-d\s*|--dep[a-z]*[=\s])((?:after|singleton)\S*)|--dep[a-z]*[=\s](\d\S*))"
_ARRAY_LIMIT = r"\s(?:-a\s*|--ar[a-z]*[=\s])\d[-,:\d]*%(\d+)"


def depends_on(line: str, was_kept: str) -> str:
    """The ids that --dependency names. `was_kept` is SQL for whether the job became eligible after its submission.

    Slurm drops the line's quotes, so an option after --wrap may be part of the wrapped command.
    It counts only for a job that was kept waiting.
    """
    options = f"regexp_extract({line} || ' ', '{_OPTIONS}')"
    own = rf"""CASE WHEN {was_kept} AND contains({options}, ' --wrap')
        THEN regexp_replace({line}, '(?s)[\s=(/](sbatch|srun|salloc)\s.*', '')
        ELSE before({options}, ' --wrap') END"""
    value = rf"regexp_replace(regexp_extract({own}, '{_DEPENDENCY}'), '(?s).*[\s=]', '')"
    return rf"""CASE WHEN contains({line}, ' -d') OR contains({line}, ' --dep')
        THEN regexp_extract_all({value}, '(?:^|[:,])(\d+(?:_\d+)?)', 1) END"""


def array_limit(line: str) -> str:
    """The number after the percent sign of --array."""
    return f"CASE WHEN contains({line}, '%') THEN try_cast(regexp_extract({line}, '{_ARRAY_LIMIT}', 1) AS INTEGER) END"
