"""Slurm's scheduling rules, from the output of scontrol and sacctmgr and from slurm.conf."""

from gridharvest.adapters.backends.slurm.rules import conf_file, tool_output
from gridharvest.adapters.rules import RulesFormat

RULES = [
    RulesFormat("the output of scontrol show or sacctmgr -P show", tool_output.recognises, tool_output.read),
    RulesFormat("slurm.conf", conf_file.recognises, conf_file.read),
]
