from gridharvest.adapters.backends.slurm import jobcomp, json_jobs, parsable
from gridharvest.adapters.contract import Format

PARSABLE = Format("slurm", parsable.recognises, parsable.read)
JSON = Format("slurm", json_jobs.recognises, json_jobs.read)
JOBCOMP = Format("slurm", jobcomp.recognises, jobcomp.read)
FORMATS = [PARSABLE, JSON, JOBCOMP]
