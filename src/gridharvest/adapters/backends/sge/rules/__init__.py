"""Grid Engine's scheduling rules, from the output of qconf."""

from gridharvest.adapters.backends.sge.rules import cell
from gridharvest.adapters.rules import RulesFormat

RULES = [RulesFormat("the output of Grid Engine's qconf", cell.recognises, cell.read)]
