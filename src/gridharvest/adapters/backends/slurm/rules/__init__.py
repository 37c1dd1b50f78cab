"""Slurm's scheduling rules, from the output of scontrol, sacctmgr and slurmrestd, and from slurm.conf."""

from gridharvest.adapters.backends.slurm.rules import conf_file, json_output, tool_output
from gridharvest.adapters.rules import RulesFormat

RULES = [
    RulesFormat("Slurm's JSON", json_output.recognises, json_output.read),
    RulesFormat("the output of scontrol show or sacctmgr -P show", tool_output.recognises, tool_output.read),
    RulesFormat("slurm.conf", conf_file.recognises, conf_file.read),
]
