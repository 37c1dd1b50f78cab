"""Tell the forms of Slurm's records apart, and refuse the output of its other tools with the command to run."""

import re

from gridharvest.adapters.backends.slurm import jobcomp, sacct_json, sacct_text, spreadsheet
from gridharvest.adapters.backends.slurm.cells import USED_FIELDS
from gridharvest.adapters.backends.slurm.headers import find_layout
from gridharvest.adapters.backends.table.formats import fits_job_table_better
from gridharvest.adapters.contract import Format, refuse_other_outputs
from gridharvest.adapters.inputs import Input

_SACCT_FIELDS = {"", *map(str.lower, USED_FIELDS)}
_YAML = {"Slurm's YAML": r"(?:%YAML|---|meta:|jobs:)(?s:.*)^\W*(?:allocation_nodes|data_parser|[Ss]lurm):"}
_OTHER_TOOLS = {
    "the output of squeue": r"(?:[A-Z_ |]*[ |])?JOBID[ |].*\b(?:ST|TIME_LEFT|MIN_MEMORY|NODELIST\(REASON\))(?:[ |]|$)",
    "the JSON of scontrol or squeue": r'\s*[\[{](?s:.*)"accrue_time"\s*:',
    "the output of scontrol": r"JobId=\d+ (?:\w+=\S+ )*JobName=",
    "the output of seff": r"Job ID: \d+\n(?:Array Job ID: .*\n)?Cluster: ",
    "the output of sreport": r"-{40,}\n(?:Cluster|Top \d+ Users|Job Sizes|Reservation)\b.* \d{4}-\d\d-\d\dT",
    "the output of sprio": r" *JOBID[ |]+(?:PARTITION[ |]+)?(?:USER[ |]+)?PRIORITY\b",
    "the output of sshare": r" *Account[ |]+User[ |]+(?:Partition[ |]+)?RawShares\b",
    "the output of sstat": r" *JobID[ |]+MaxVMSize[ |]+MaxVMSizeNode\b",
    "the JSON of sinfo": r'\{(?s:.*)"[Ss]lurm"\s*:\s*\{(?s:.*)"nodes"\s*:\s*\[|\{\s*"sinfo"\s*:',
    "the output of sinfo": r"PARTITION[ |]+AVAIL\b|NODELIST +NODES +PARTITION\b",
}
_FROM_SACCT = (
    "finished jobs come from `sacct --allusers --duplicates --parsable2 --starttime=DATE --format=ALL`, "
    "or from the shorter command in docs/sources/slurm.md"
)


def _is_sacct_text(source: Input) -> bool:
    """Return whether `source` is text as sacct printed it. Raises `UnrecognisedInput` for Slurm's other outputs."""
    refuse_other_outputs(source, _YAML, "run sacct again with --json")
    refuse_other_outputs(source, _OTHER_TOOLS, _FROM_SACCT)
    return sacct_text.recognises(source) and not spreadsheet.recognises(source) and not _is_other_table(source)


def _is_from_spreadsheet(source: Input) -> bool:
    return spreadsheet.recognises(source) and not _is_other_table(source)


def _is_other_table(source: Input) -> bool:
    """Return whether `source` is another tool's table, which may have a `submit` or an `elapsed` too, but no steps."""
    if (layout := find_layout(source.head)) and _SACCT_FIELDS.issuperset(layout.fields):
        return False
    return fits_job_table_better(source, USED_FIELDS) and not re.search(r"\b\d+\.(batch|extern)\b", source.head)


TEXT = Format("slurm", _is_sacct_text, sacct_text.read)
JSON = Format("slurm", sacct_json.recognises, sacct_json.read)
JOBCOMP = Format("slurm", jobcomp.recognises, jobcomp.read)
SPREADSHEET = Format("slurm", _is_from_spreadsheet, spreadsheet.read)
FORMATS = [TEXT, SPREADSHEET, JSON, JOBCOMP]
