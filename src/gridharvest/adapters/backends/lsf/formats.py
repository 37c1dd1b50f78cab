from gridharvest.adapters.backends.lsf import accounting, bjobs
from gridharvest.adapters.contract import Format

ACCOUNTING = Format("lsf", accounting.recognises, accounting.read)
FORMATS = [ACCOUNTING, Format("lsf", bjobs.recognises, bjobs.read)]
