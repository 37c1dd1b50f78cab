from gridharvest.adapters.backends.slurm.rest_source import SlurmRest
from gridharvest.adapters.backends.slurm.sacct_source import Sacct

SOURCES = [Sacct, SlurmRest]
