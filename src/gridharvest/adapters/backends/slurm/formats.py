from gridharvest.adapters.backends.slurm import json_jobs, parsable
from gridharvest.adapters.contract import Format

PARSABLE = Format("slurm", parsable.recognises, parsable.read)
JSON = Format("slurm", json_jobs.recognises, json_jobs.read)
FORMATS = [PARSABLE, JSON]
