from gridharvest.adapters.backends.htcondor import json_form, long_form
from gridharvest.adapters.contract import Format

LONG = Format("htcondor", long_form.recognises, long_form.read)
JSON = Format("htcondor", json_form.recognises, json_form.read)
FORMATS = [LONG, JSON]
