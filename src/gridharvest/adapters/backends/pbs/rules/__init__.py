"""The scheduling rules of PBS Pro, OpenPBS and Torque, from qmgr, pbsnodes and the scheduler's own files."""

from gridharvest.adapters.backends.pbs.rules import listings
from gridharvest.adapters.rules import RulesFormat

RULES = [
    RulesFormat("PBS's qmgr or pbsnodes output, sched_config or resource_group", listings.recognises, listings.read)
]
