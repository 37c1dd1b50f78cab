from gridharvest.adapters.backends.slurm import jobcomp, json_jobs, parsable, resaved
from gridharvest.adapters.contract import Format

PARSABLE = Format("slurm", lambda source: parsable.recognises(source) and not resaved.recognises(source), parsable.read)
JSON = Format("slurm", json_jobs.recognises, json_jobs.read)
JOBCOMP = Format("slurm", jobcomp.recognises, jobcomp.read)
RESAVED = Format("slurm", resaved.recognises, resaved.read)
FORMATS = [PARSABLE, RESAVED, JSON, JOBCOMP]
