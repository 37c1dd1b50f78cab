"""HTCondor's scheduling rules, from its configuration and the output of condor_status and condor_userprio."""

from gridharvest.adapters.backends.htcondor.rules import pool
from gridharvest.adapters.rules import RulesFormat

RULES = [
    RulesFormat(
        "the output of condor_config_val -dump, condor_status -long or condor_userprio -long",
        pool.recognises,
        pool.read,
    )
]
